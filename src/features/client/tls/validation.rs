//! Which certificates clients must present.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use envoy_types::pb::envoy::extensions::transport_sockets::tls::v3::{
    CertificateValidationContext, Secret, SubjectAltNameMatcher,
    certificate_validation_context::TrustChainVerification, subject_alt_name_matcher::SanType,
};

use crate::{
    api::{
        Reference, choice,
        envoy_proxy::{MatchType, StringMatch},
        schema, section,
    },
    envoy::{Rope, encode},
    features::{context::Context, numbers::at_most, pattern::string_matcher},
    field_error::{FieldError, require},
    model::{CaEntry, ClientValidation, Shared, SharedKey},
};

const FIELD: &str = "tls.clientValidation";
const PATH: &[&str] = &["tls", "clientValidation"];

/// As in Envoy Gateway's CRD.
const MAX_REFERENCES: usize = 8;
/// Of all kinds of names together. Each has to be compiled.
const MAX_EXPRESSIONS: usize = 64;
const SHA256_LENGTH: usize = 32;

// The numbers of `Secret.validation_context`, of its `trusted_ca` and `crl`, and of
// `DataSource.inline_string`.
const VALIDATION_CONTEXT: u32 = 4;
const TRUSTED_CA: u32 = 1;
const CRL: u32 = 7;
const INLINE_STRING: u32 = 3;

section! {
    /// Ask clients for certificates. A listener that cannot do as this says takes no connections.
    Validation {
        /// Default: RequireAndVerify. Request and RequireAny accept untrusted certificates.
        mode: Option<Mode>,
        /// The older way to write `mode: VerifyIfGiven`.
        optional: bool,
        /// Secrets or ConfigMaps with a `ca.crt`, or ClusterTrustBundles. At most 8.
        #[schemars(schema_with = "schema::objects")]
        ca_certificate_refs: Vec<Reference>,
        /// SHA-256 hashes of the public keys to accept, in base64.
        spki_hashes: Vec<String>,
        /// SHA-256 hashes of the certificates to accept, in hexadecimal.
        certificate_hashes: Vec<String>,
        subject_alt_names: Names,
        crl: Option<Revocation>,
        /// Accept a certificate that has expired.
        allow_expired_certificate: bool,
    }
}

choice!(Mode: RequireAndVerify | VerifyIfGiven | RequireAny | Request);

section! {
    /// A certificate needs a name that one of these patterns matches.
    Names {
        /// For DNS names.
        dns_names: Vec<StringMatch>,
        /// For email addresses.
        email_addresses: Vec<StringMatch>,
        /// For IP addresses.
        ip_addresses: Vec<StringMatch>,
        /// For URIs.
        uris: Vec<StringMatch>,
        /// For names of other types.
        other_names: Vec<OtherName>,
    }
}

section! {
    /// A pattern for names of one type.
    OtherName {
        /// The type, such as 1.3.6.1.4.1.311.20.2.3.
        oid: String,
        /// Default: Exact.
        r#type: MatchType,
        /// The text or expression.
        value: String,
    }
}

section! {
    /// Certificate revocation lists.
    Revocation {
        /// Secrets or ConfigMaps with a `ca.crl`. At most 8.
        #[schemars(schema_with = "schema::objects")]
        refs: Vec<Reference>,
        /// Check only the client's own certificate. Otherwise each CA in its chain needs a list.
        only_verify_leaf_certificate: bool,
    }
}

impl Validation {
    pub fn compile(&self, context: &mut Context) -> Result<ClientValidation, FieldError> {
        // No Secret's name has a colon.
        let name: Arc<str> = format!("client-validation:{}", context.identity()).into();
        let secret = self
            .secret(&name, context)
            .map_err(|error| error.within(FIELD))?;
        if !self.verifies() && self.has_rules() {
            let message =
                "accepts any certificate, whatever the hashes, names and revocation lists";
            context.warn(FieldError::new("mode", message).within(FIELD));
        }
        if self.mode() == Mode::RequireAny && self.ca_certificate_refs.is_empty() {
            let message =
                "without caCertificateRefs, Envoy also serves clients with no certificate";
            context.warn(FieldError::new("mode", message).within(FIELD));
        }
        Ok(ClientValidation {
            name,
            secret: Arc::new(secret),
            requires_certificate: matches!(self.mode(), Mode::RequireAndVerify | Mode::RequireAny),
            namespace: context.namespace_of(PATH).into(),
        })
    }

    fn mode(&self) -> Mode {
        match self.mode {
            Some(mode) => mode,
            None if self.optional => Mode::VerifyIfGiven,
            None => Mode::RequireAndVerify,
        }
    }

    fn verifies(&self) -> bool {
        matches!(self.mode(), Mode::RequireAndVerify | Mode::VerifyIfGiven)
    }

    fn has_rules(&self) -> bool {
        self.needs_issuer() || !self.spki_hashes.is_empty() || !self.certificate_hashes.is_empty()
    }

    /// Whether it has a rule that means nothing unless a CA vouches for the certificate.
    fn needs_issuer(&self) -> bool {
        self.subject_alt_names != Names::default() || self.crl.is_some()
    }

    fn secret(&self, name: &Arc<str>, context: &mut Context) -> Result<Shared, FieldError> {
        let rules = self.rules()?;
        let cas = read_all(
            "caCertificateRefs",
            &self.ca_certificate_refs,
            |reference| context.ca(PATH, reference),
        );
        let references = self.crl.as_ref().map_or(&[][..], |crl| &crl.refs);
        let lists = read_all("crl.refs", references, |reference| {
            context.revocation_lists(PATH, reference)
        });
        let sources = [source(TRUSTED_CA, &cas?), source(CRL, &lists?)];
        let validation = Rope::field(
            VALIDATION_CONTEXT,
            &encode(&rules),
            sources.into_iter().flatten().collect(),
        );
        let named = Secret {
            name: name.to_string(),
            r#type: None,
        };
        Ok(Shared {
            key: SharedKey::Secret(name.clone()),
            bytes: Rope::new(encode(&named), vec![validation]),
        })
    }

    /// All but its CAs and revocation lists.
    fn rules(&self) -> Result<CertificateValidationContext, FieldError> {
        if self.ca_certificate_refs.is_empty() {
            let message = format!("required in mode {}", self.mode().name());
            require(!self.verifies(), "caCertificateRefs", &message)?;
            let message = "required with subjectAltNames or crl";
            require(!self.needs_issuer(), "caCertificateRefs", message)?;
        }
        require(
            self.verifies() || !self.allow_expired_certificate,
            "allowExpiredCertificate",
            "needs mode VerifyIfGiven or RequireAndVerify",
        )?;
        let crl = self.crl.as_ref();
        let has_lists = crl.is_none_or(|crl| !crl.refs.is_empty());
        require(has_lists, "crl.refs", "required")?;
        let verification = if self.verifies() {
            TrustChainVerification::VerifyTrustChain
        } else {
            TrustChainVerification::AcceptUntrusted
        };
        let names = self.subject_alt_names.matchers();
        Ok(CertificateValidationContext {
            trust_chain_verification: verification.into(),
            verify_certificate_spki: hashes("spkiHashes", &self.spki_hashes, in_base64)?,
            verify_certificate_hash: hashes("certificateHashes", &self.certificate_hashes, in_hex)?,
            match_typed_subject_alt_names: names
                .map_err(|error| error.within("subjectAltNames"))?,
            allow_expired_certificate: self.allow_expired_certificate,
            only_verify_leaf_cert_crl: crl.is_some_and(|crl| crl.only_verify_leaf_certificate),
            ..Default::default()
        })
    }
}

impl Names {
    fn matchers(&self) -> Result<Vec<SubjectAltNameMatcher>, FieldError> {
        let mut all = Vec::new();
        let mut expressions = 0;
        let mut add = |field: &str, san_type: SanType, pattern: &StringMatch, oid: &str| {
            expressions += usize::from(pattern.r#type == MatchType::RegularExpression);
            if expressions > MAX_EXPRESSIONS {
                let message = format!("can have at most {MAX_EXPRESSIONS} regular expressions");
                return Err(FieldError::new("", message));
            }
            all.push(SubjectAltNameMatcher {
                san_type: san_type.into(),
                matcher: Some(string_matcher(field, pattern)?),
                oid: oid.into(),
            });
            Ok(())
        };
        for (field, san_type, patterns) in [
            ("dnsNames", SanType::Dns, &self.dns_names),
            ("emailAddresses", SanType::Email, &self.email_addresses),
            ("ipAddresses", SanType::IpAddress, &self.ip_addresses),
            ("uris", SanType::Uri, &self.uris),
        ] {
            for (index, pattern) in patterns.iter().enumerate() {
                add(&format!("{field}[{index}]"), san_type, pattern, "")?;
            }
        }
        for (index, name) in self.other_names.iter().enumerate() {
            let field = format!("otherNames[{index}]");
            let message = "is not an object identifier, such as 1.2.3.4";
            require(is_oid(&name.oid), &format!("{field}.oid"), message)?;
            let pattern = StringMatch {
                r#type: name.r#type,
                value: name.value.clone(),
            };
            add(&field, SanType::OtherName, &pattern, &name.oid)?;
        }
        Ok(all)
    }
}

/// It reads on after an error, so that all objects are asked for at once.
fn read_all(
    field: &str,
    references: &[Reference],
    read: impl FnMut(&Reference) -> Result<Arc<CaEntry>, String>,
) -> Result<Vec<Arc<CaEntry>>, FieldError> {
    at_most(field, references.len(), MAX_REFERENCES, "entries")?;
    let results: Vec<_> = references.iter().map(read).collect();
    let locate = |(index, result): (usize, Result<_, String>)| {
        result.map_err(|message| FieldError::new(format!("{field}[{index}]"), message))
    };
    results.into_iter().enumerate().map(locate).collect()
}

/// The field `number`, as a `DataSource` that shares the entries' text.
fn source(number: u32, entries: &[Arc<CaEntry>]) -> Option<Rope> {
    let texts = entries.iter().map(|entry| entry.pem.clone()).collect();
    let text = Rope::field(INLINE_STRING, &[], texts);
    (!entries.is_empty()).then(|| Rope::field(number, &[], vec![text]))
}

fn hashes(
    field: &str,
    written: &[String],
    clean: fn(&str) -> Result<String, &'static str>,
) -> Result<Vec<String>, FieldError> {
    let read = |(index, hash): (usize, &String)| {
        clean(hash.trim()).map_err(|message| FieldError::new(format!("{field}[{index}]"), message))
    };
    written.iter().enumerate().map(read).collect()
}

fn in_base64(hash: &str) -> Result<String, &'static str> {
    match BASE64_STANDARD.decode(hash) {
        Ok(bytes) if bytes.len() == SHA256_LENGTH => Ok(hash.into()),
        _ => Err("is not a SHA-256 hash in base64"),
    }
}

fn in_hex(hash: &str) -> Result<String, &'static str> {
    let digits = hash.replace(':', "");
    if digits.len() == 2 * SHA256_LENGTH && digits.bytes().all(|c| c.is_ascii_hexdigit()) {
        Ok(digits)
    } else {
        Err("is not a SHA-256 hash in hexadecimal")
    }
}

fn is_oid(text: &str) -> bool {
    let number = |arc: &str| arc.parse::<u64>().ok().filter(|it| it.to_string() == arc);
    let numbers: Option<Vec<_>> = text.split('.').map(number).collect();
    matches!(numbers.as_deref(), Some([0 | 1, ..40, ..] | [2, _, ..]))
}
