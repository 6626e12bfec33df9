//! The certificate authorities that proxies trust the xDS server by, and their schedule.
//!
//! A successor is made at half a CA's life and starts to sign at three quarters, so proxies have a
//! quarter of the life to load it. The Secret is a stored format: `ca.crt` holds the certificates,
//! oldest first, and `ca.key` their keys in the same order.

use base64::{Engine, prelude::BASE64_STANDARD};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use serde_json::{Value, json};
use time::OffsetDateTime;

use crate::json::text;

/// Certificates are backdated by this many seconds, for nodes whose clocks are behind.
const SKEW: i64 = 600;

/// How many quarters of its life a CA has lived when its successor is made, and when that takes
/// over.
const QUARTERS_TO_RENEWAL: i64 = 2;
const QUARTERS_TO_HANDOVER: i64 = 3;

#[derive(Clone, PartialEq)]
pub struct Authority {
    certificate: String,
    key: String,
    /// Unix time.
    created: i64,
    pub expires: i64,
}

#[derive(Clone, Default, PartialEq)]
pub struct Authorities(Vec<Authority>);

fn parameters(
    names: Vec<String>,
    common_name: &str,
    from: i64,
    until: i64,
) -> Result<CertificateParams, rcgen::Error> {
    let time = |unix| OffsetDateTime::from_unix_timestamp(unix).map_err(|_| rcgen::Error::Time);
    let mut parameters = CertificateParams::new(names)?;
    parameters
        .distinguished_name
        .push(DnType::CommonName, common_name);
    parameters.not_before = time(from - SKEW)?;
    parameters.not_after = time(until)?;
    parameters.use_authority_key_identifier_extension = true;
    Ok(parameters)
}

impl Authority {
    fn new(now: i64, lifetime: i64) -> Result<Self, rcgen::Error> {
        let key = KeyPair::generate()?;
        let mut parameters = parameters(
            Vec::new(),
            &format!("Gatewright xDS CA {now}"),
            now,
            now + lifetime,
        )?;
        parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        Ok(Self {
            certificate: parameters.self_signed(&key)?.pem(),
            key: key.serialize_pem(),
            created: now,
            expires: now + lifetime,
        })
    }

    fn parse(certificate: String, key: String) -> Option<Self> {
        let der = CertificateDer::from_pem_slice(certificate.as_bytes()).ok()?;
        let (_, parsed) = x509_parser::parse_x509_certificate(&der).ok()?;
        let is_its_key = KeyPair::from_pem(&key).ok()?.public_key_raw()
            == &*parsed.public_key().subject_public_key.data;
        if !is_its_key {
            return None;
        }
        Some(Self {
            certificate,
            key,
            created: parsed.validity().not_before.timestamp() + SKEW,
            expires: parsed.validity().not_after.timestamp(),
        })
    }

    fn is_past(&self, quarters: i64, now: i64) -> bool {
        now >= self.created + (self.expires - self.created) * quarters / 4
    }

    /// A server certificate that lasts as long as this authority. Its key never leaves memory.
    pub fn issue(
        &self,
        name: &str,
        now: i64,
    ) -> Result<(CertificateDer<'static>, PrivateKeyDer<'static>), rcgen::Error> {
        let issuer = Issuer::from_ca_cert_pem(&self.certificate, KeyPair::from_pem(&self.key)?)?;
        let key = KeyPair::generate()?;
        let mut parameters = parameters(vec![name.into()], "Gatewright xDS", now, self.expires)?;
        parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        Ok((
            parameters.signed_by(&key, &issuer)?.der().clone(),
            PrivateKeyDer::Pkcs8(key.serialize_der().into()),
        ))
    }
}

impl Authorities {
    /// Whatever in the Secret is a certificate with its key.
    pub fn decode(secret: &Value) -> Self {
        let blocks = |key| {
            let pem = BASE64_STANDARD
                .decode(text(secret, &["data", key]))
                .ok()
                .and_then(|bytes| String::from_utf8(bytes).ok())
                .unwrap_or_default();
            pem.split("-----BEGIN")
                .skip(1)
                .map(|block| format!("-----BEGIN{block}"))
                .collect::<Vec<_>>()
        };
        Self(
            blocks("ca.crt")
                .into_iter()
                .zip(blocks("ca.key"))
                .filter_map(|(certificate, key)| Authority::parse(certificate, key))
                .collect(),
        )
    }

    /// The Secret's `data`.
    pub fn encode(&self) -> Value {
        let keys: String = self
            .0
            .iter()
            .map(|authority| authority.key.as_str())
            .collect();
        json!({ "ca.crt": BASE64_STANDARD.encode(self.bundle()), "ca.key": BASE64_STANDARD.encode(keys) })
    }

    pub fn bundle(&self) -> String {
        self.0
            .iter()
            .map(|authority| authority.certificate.as_str())
            .collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Without the expired ones, and with a successor if one is due.
    pub fn renewed(&self, now: i64, lifetime: i64) -> Result<Self, rcgen::Error> {
        let mut all: Vec<_> = self
            .0
            .iter()
            .filter(|authority| now < authority.expires)
            .cloned()
            .collect();
        if all
            .last()
            .is_none_or(|newest| newest.is_past(QUARTERS_TO_RENEWAL, now))
        {
            all.push(Authority::new(now, lifetime)?);
        }
        Ok(Self(all))
    }

    pub fn signer(&self, now: i64) -> Option<&Authority> {
        self.0
            .iter()
            .find(|authority| !authority.is_past(QUARTERS_TO_HANDOVER, now))
            .or(self.0.last())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_signer_has_always_been_trusted_for_a_quarter_of_a_lifetime() {
        let (start, lifetime) = (1_800_000_000, 400);
        let mut history = vec![Authorities::default().renewed(start, lifetime).unwrap()];
        for second in 1..1500 {
            let all = history
                .last()
                .unwrap()
                .renewed(start + second, lifetime)
                .unwrap();
            let signer = all.signer(start + second).unwrap();
            assert!(signer.expires >= start + second + lifetime / 4 && all.0.len() <= 2);
            assert!(
                history[usize::try_from(second - lifetime / 4).unwrap_or(0)]
                    .0
                    .contains(signer),
                "at {second}"
            );
            history.push(all);
        }
        assert!(history[0].0[0] != history[1499].0[0]);
    }

    #[test]
    fn the_secret_round_trips_and_a_damaged_one_is_empty() {
        let all = Authorities::default()
            .renewed(1_800_000_000, 400)
            .unwrap()
            .renewed(1_800_000_300, 400)
            .unwrap();
        assert!(Authorities::decode(&json!({ "data": all.encode() })) == all);
        assert!(
            Authorities::decode(
                &json!({ "data": { "ca.crt": all.encode()["ca.crt"], "ca.key": "AAAA" } })
            )
            .is_empty()
        );
    }
}
