//! TLS towards clients and towards backends.

use envoy_types::pb::envoy::{
    config::core::v3::TransportSocket,
    extensions::transport_sockets::tls::v3::{
        self as tls, certificate_validation_context::TrustChainVerification,
        downstream_tls_context::SessionTicketKeysType, subject_alt_name_matcher::SanType,
    },
};

use crate::{
    envoy::{Trust, any, flag, inline, tls_context, tls_socket, upstream_tls},
    model::{Certificate, ClientCa, Listener, UpstreamTls, ports::Protocol},
};

pub fn secret(certificate: &Certificate) -> tls::Secret {
    let pair = tls::TlsCertificate {
        certificate_chain: Some(inline(&certificate.chain)),
        private_key: Some(inline(&certificate.key)),
        ..Default::default()
    };
    tls::Secret {
        name: certificate.name.to_string(),
        r#type: Some(tls::secret::Type::TlsCertificate(pair)),
    }
}

pub fn downstream(listener: &Listener) -> TransportSocket {
    let certificates: Vec<_> = listener
        .certificates
        .iter()
        .map(|certificate| &*certificate.name)
        .collect();
    let alpn: &[&str] = if listener.protocol == Some(Protocol::Https) {
        &["h2", "http/1.1"]
    } else {
        &[]
    };
    tls_socket(any(&tls::DownstreamTlsContext {
        common_tls_context: Some(tls_context(
            &certificates,
            listener.client_ca.as_ref().map(client_validation),
            alpn,
        )),
        require_client_certificate: flag(
            listener.client_ca.as_ref().is_some_and(|ca| !ca.optional),
        ),
        // A resumed session would skip another listener's client validation.
        disable_stateful_session_resumption: true,
        session_ticket_keys_type: Some(SessionTicketKeysType::DisableStatelessSessionResumption(
            true,
        )),
        ..Default::default()
    }))
}

fn client_validation(ca: &ClientCa) -> tls::CertificateValidationContext {
    let verification = if ca.optional {
        TrustChainVerification::AcceptUntrusted
    } else {
        TrustChainVerification::VerifyTrustChain
    };
    tls::CertificateValidationContext {
        trusted_ca: Some(inline(&ca.pem)),
        trust_chain_verification: verification.into(),
        ..Default::default()
    }
}

pub fn upstream(settings: &UpstreamTls, http2: bool) -> TransportSocket {
    let dns_names = settings
        .dns_names
        .iter()
        .map(|name| (SanType::Dns, name.as_str()));
    let uris = settings.uris.iter().map(|uri| (SanType::Uri, uri.as_str()));
    let trust = Trust {
        ca: settings.ca.as_deref(),
        names: dns_names.chain(uris).collect(),
    };
    let alpn: &[&str] = if http2 { &["h2"] } else { &[] };
    upstream_tls(
        &settings.hostname,
        &trust,
        settings.client_certificate.as_deref(),
        alpn,
    )
}
