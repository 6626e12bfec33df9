//! TLS towards clients and towards backends. Keys travel only as SDS secrets.

use envoy_types::pb::envoy::{
    config::core::v3::{TransportSocket, data_source::Specifier, transport_socket::ConfigType},
    extensions::transport_sockets::tls::v3 as tls,
};
use tls::{
    certificate_validation_context::TrustChainVerification,
    common_tls_context::ValidationContextType, subject_alt_name_matcher::SanType,
    tls_parameters::TlsProtocol,
};

use super::proto::{ads, any, exactly, flag, inline, source};
use crate::model::{Certificate, Listener, UpstreamTls, ports::Protocol};

const SYSTEM_BUNDLE: &str = "/etc/ssl/certs/ca-certificates.crt";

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

fn common<'a>(
    certificates: impl Iterator<Item = &'a str>,
    validation: Option<tls::CertificateValidationContext>,
    alpn: &[&str],
) -> Option<tls::CommonTlsContext> {
    Some(tls::CommonTlsContext {
        tls_params: Some(tls::TlsParameters {
            tls_minimum_protocol_version: TlsProtocol::TlSv12.into(),
            tls_maximum_protocol_version: TlsProtocol::TlSv13.into(),
            ..Default::default()
        }),
        tls_certificate_sds_secret_configs: certificates
            .map(|name| tls::SdsSecretConfig {
                name: name.into(),
                sds_config: ads(),
            })
            .collect(),
        validation_context_type: validation.map(ValidationContextType::ValidationContext),
        alpn_protocols: alpn.iter().map(|protocol| (*protocol).to_owned()).collect(),
        ..Default::default()
    })
}

fn socket(context: envoy_types::pb::google::protobuf::Any) -> TransportSocket {
    TransportSocket {
        name: "envoy.transport_sockets.tls".into(),
        config_type: Some(ConfigType::TypedConfig(context)),
    }
}

pub fn downstream(listener: &Listener) -> TransportSocket {
    let validation = listener
        .client_ca
        .as_ref()
        .map(|ca| tls::CertificateValidationContext {
            trusted_ca: Some(inline(&ca.pem)),
            trust_chain_verification: if ca.optional {
                TrustChainVerification::AcceptUntrusted
            } else {
                TrustChainVerification::VerifyTrustChain
            }
            .into(),
            ..Default::default()
        });
    let alpn: &[&str] = if listener.protocol == Some(Protocol::Https) {
        &["h2", "http/1.1"]
    } else {
        &[]
    };
    socket(any(tls::DownstreamTlsContext {
        common_tls_context: common(
            listener
                .certificates
                .iter()
                .map(|certificate| &*certificate.name),
            validation,
            alpn,
        ),
        require_client_certificate: flag(
            listener.client_ca.as_ref().is_some_and(|ca| !ca.optional),
        ),
        // A resumed session would skip another listener's client validation.
        disable_stateful_session_resumption: true,
        session_ticket_keys_type: Some(
            tls::downstream_tls_context::SessionTicketKeysType::DisableStatelessSessionResumption(
                true,
            ),
        ),
        ..Default::default()
    }))
}

pub fn upstream(settings: &UpstreamTls, http2: bool) -> TransportSocket {
    let names = settings
        .dns_names
        .iter()
        .map(|name| (SanType::Dns, name))
        .chain(settings.uris.iter().map(|uri| (SanType::Uri, uri)));
    let validation = tls::CertificateValidationContext {
        trusted_ca: Some(
            settings
                .ca
                .as_deref()
                .map_or_else(|| source(Specifier::Filename(SYSTEM_BUNDLE.into())), inline),
        ),
        match_typed_subject_alt_names: names
            .map(|(san_type, name)| tls::SubjectAltNameMatcher {
                san_type: san_type.into(),
                matcher: Some(exactly(name)),
                ..Default::default()
            })
            .collect(),
        ..Default::default()
    };
    socket(any(tls::UpstreamTlsContext {
        common_tls_context: common(
            settings.client_certificate.as_deref().into_iter(),
            Some(validation),
            if http2 { &["h2"] } else { &[] },
        ),
        sni: settings.hostname.clone(),
        ..Default::default()
    }))
}
