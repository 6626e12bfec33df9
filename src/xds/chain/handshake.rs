//! TLS towards clients, over TCP and over QUIC.

use envoy_types::pb::envoy::{
    config::core::v3::{TransportSocket, transport_socket::ConfigType},
    extensions::transport_sockets::{
        quic::v3::QuicDownstreamTransport,
        tls::v3::{
            CertificateValidationContext, CommonTlsContext, DownstreamTlsContext, Secret,
            certificate_validation_context::TrustChainVerification,
            common_tls_context::ValidationContextType, secret,
        },
    },
};
use prost::Message;

use crate::{
    envoy::{any, by_sds, flag, tls_socket, trusting},
    model::{ClientValidation, Listener, ListenerTls, ports::Protocol},
};

pub fn over_tcp(listener: &Listener) -> TransportSocket {
    let protocols = match &listener.effects.listener.tls.alpn {
        Some(protocols) => protocols.to_vec(),
        None if listener.protocol == Some(Protocol::Https) => vec!["h2".into(), "http/1.1".into()],
        None => Vec::new(),
    };
    let mut context = presenting(listener, protocols);
    let (validation, is_required) = validation(listener).unzip();
    let common = context.common_tls_context.get_or_insert_default();
    common.validation_context_type = validation;
    context.require_client_certificate = flag(is_required == Some(true));
    tls_socket(any(&context))
}

/// For a listener that validates no clients.
pub fn over_quic(listener: &Listener) -> TransportSocket {
    let transport = QuicDownstreamTransport {
        downstream_tls_context: Some(presenting(listener, vec!["h3".into()])),
        // A request in early data can be replayed.
        enable_early_data: flag(false),
        ..Default::default()
    };
    TransportSocket {
        name: "envoy.transport_sockets.quic".into(),
        config_type: Some(ConfigType::TypedConfig(any(&transport))),
    }
}

/// A policy's part of a handshake, with nothing left to come by SDS.
pub fn of_policy(tls: &ListenerTls) -> CommonTlsContext {
    let mut common = tls.context.decode().common_tls_context.unwrap_or_default();
    if let Some(validation) = &tls.validation
        && let Ok(secret) = Secret::decode(&*validation.secret.bytes.to_vec())
        && let Some(secret::Type::ValidationContext(rules)) = secret.r#type
    {
        common.validation_context_type = Some(ValidationContextType::ValidationContext(rules));
    }
    common
}

fn presenting(listener: &Listener, protocols: Vec<String>) -> DownstreamTlsContext {
    let mut context = listener.effects.listener.tls.context.decode();
    let common = context.common_tls_context.get_or_insert_default();
    let certificates = listener.certificates.iter();
    common.tls_certificate_sds_secret_configs = certificates.map(|it| by_sds(&it.name)).collect();
    common.alpn_protocols = protocols;
    context
}

/// The policy's, or else the Gateway's, and whether a client has to present a certificate.
fn validation(listener: &Listener) -> Option<(ValidationContextType, bool)> {
    if let Some(ClientValidation {
        name,
        requires_certificate,
        ..
    }) = listener.effects.listener.tls.validation.as_deref()
    {
        let whole = ValidationContextType::ValidationContextSdsSecretConfig(by_sds(name));
        return Some((whole, *requires_certificate));
    }
    let ca = listener.client_ca.as_ref()?;
    let verification = if ca.optional {
        TrustChainVerification::AcceptUntrusted
    } else {
        TrustChainVerification::VerifyTrustChain
    };
    let rules = CertificateValidationContext {
        trust_chain_verification: verification.into(),
        ..Default::default()
    };
    Some((trusting(&ca.bundle.name, rules), !ca.optional))
}
