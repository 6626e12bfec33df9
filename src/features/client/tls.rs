//! The TLS handshake with clients.

#[cfg(test)]
#[path = "tls/tests.rs"]
mod tests;
#[path = "tls/validation.rs"]
mod validation;

use std::sync::Arc;

use envoy_types::pb::envoy::extensions::{
    filters::listener::tls_inspector::v3::TlsInspector,
    transport_sockets::tls::v3::{
        CommonTlsContext, DownstreamTlsContext, downstream_tls_context::SessionTicketKeysType,
    },
};

use self::validation::Validation;
use crate::{
    api::{Kind, choice, section},
    envoy::{Encoded, flag},
    features::{
        context::Context,
        feature::{Feature, OnFailure, PolicyFields, PolicyPart},
        output::Output,
    },
    field_error::FieldError,
    model::{ListenerTls, TlsParameters, check_alpn},
};

pub const FEATURE: Feature = Feature {
    policy: Some(PolicyPart::of::<Fields>()),
    ..Feature::NONE
};

section! {
    Fields {
        tls: Tls,
    }
}

section! {
    /// The handshake, on listeners that terminate TLS.
    Tls {
        client_validation: Option<Validation>,
        /// The oldest version to accept. Default: 1.2.
        #[schemars(extend("enum" = ["Auto", "1.0", "1.1", "1.2", "1.3"]))]
        min_version: Option<String>,
        /// The newest version to accept. Default: 1.3.
        #[schemars(extend("enum" = ["Auto", "1.0", "1.1", "1.2", "1.3"]))]
        max_version: Option<String>,
        /// The ciphers for TLS 1.0 to 1.2, under OpenSSL's or IANA's names. Default: Envoy's.
        ciphers: Vec<String>,
        /// The groups for key exchange. Default: X25519 and P-256.
        ecdh_curves: Vec<String>,
        /// Such as rsa_pss_rsae_sha256. Default: Envoy's.
        signature_algorithms: Vec<String>,
        /// The protocols to offer. Default: h2 and http/1.1 for HTTPS, and none for TLS.
        alpn_protocols: Option<Vec<String>>,
        /// The fingerprints to take of a client's hello, for logs and headers.
        fingerprints: Vec<Fingerprint>,
        session: Session,
    }
}

choice!(Fingerprint: JA3 | JA4);

section! {
    /// TLS sessions.
    Session {
        resumption: Resumption,
    }
}

section! {
    /// How a client may resume a session, which only the same pod knows. Default: not at all.
    Resumption {
        stateless: Option<ByTicket>,
        stateful: Option<BySessionId>,
    }
}

section! {
    /// Resume by ticket.
    ByTicket {}
}

section! {
    /// Resume by session ID, up to TLS 1.2.
    BySessionId {}
}

impl PolicyFields for Fields {
    const KIND: Kind = Kind::ClientTrafficPolicy;
    const NAMES: &[&str] = &["tls"];
    // The loss of `clientValidation` closes only the listeners that terminate TLS.
    const ON_FAILURE: OnFailure = OnFailure::Skip;

    fn compile(self, context: &mut Context, output: &mut Output) -> Result<(), FieldError> {
        let tls = self.tls;
        let handshake = tls.handshake().map_err(|error| error.within("tls"))?;
        if tls.min_version.as_deref() == Some("1.3") && !tls.ciphers.is_empty() {
            context.warn(FieldError::new("tls.ciphers", "has no effect on TLS 1.3"));
        }
        let validation = tls.client_validation.as_ref();
        let validation = validation.map(|spec| spec.compile(context)).transpose()?;
        if let Some(validation) = &validation {
            output.needs.encoded.push(validation.secret.clone());
        }
        output.listener.tls = ListenerTls {
            context: Encoded::of(&handshake),
            validation: validation.map(Arc::new),
            inspector: Encoded::of(&tls.inspector()),
            alpn: tls.alpn_protocols.map(Into::into),
            offers_http3: false,
        };
        Ok(())
    }

    #[cfg(test)]
    fn example() -> serde_json::Value {
        serde_json::json!({ "tls": {
            "minVersion": "1.1",
            "maxVersion": "1.3",
            "ciphers": ["ECDHE-ECDSA-AES256-GCM-SHA384"],
            "ecdhCurves": ["P-256"],
            "signatureAlgorithms": ["ecdsa_secp256r1_sha256"],
            "alpnProtocols": ["http/1.1"],
            "fingerprints": ["JA3", "JA4"],
            "session": { "resumption": { "stateless": {}, "stateful": {} } },
        } })
    }
}

impl Tls {
    fn handshake(&self) -> Result<DownstreamTlsContext, FieldError> {
        let parameters = TlsParameters {
            min_version: self.min_version.as_deref(),
            max_version: self.max_version.as_deref(),
            ciphers: &self.ciphers,
            ecdh_curves: &self.ecdh_curves,
            signature_algorithms: &self.signature_algorithms,
        };
        check_alpn(self.alpn_protocols.as_deref().unwrap_or_default())?;
        let resumption = &self.session.resumption;
        let no_tickets = SessionTicketKeysType::DisableStatelessSessionResumption(true);
        Ok(DownstreamTlsContext {
            common_tls_context: Some(CommonTlsContext {
                tls_params: Some(parameters.check()?),
                ..Default::default()
            }),
            disable_stateful_session_resumption: resumption.stateful.is_none(),
            session_ticket_keys_type: resumption.stateless.is_none().then_some(no_tickets),
            ..Default::default()
        })
    }

    fn inspector(&self) -> TlsInspector {
        let if_asked = |kind| flag(true).filter(|_| self.fingerprints.contains(&kind));
        TlsInspector {
            enable_ja3_fingerprinting: if_asked(Fingerprint::JA3),
            enable_ja4_fingerprinting: if_asked(Fingerprint::JA4),
            ..Default::default()
        }
    }
}
