//! TLS towards clients and towards backends.

use std::{collections::BTreeMap, sync::Arc};

use envoy_types::pb::envoy::{
    config::core::v3::TransportSocket,
    extensions::transport_sockets::tls::v3::{
        self as tls, certificate_validation_context::TrustChainVerification,
        common_tls_context::ValidationContextType, downstream_tls_context::SessionTicketKeysType,
        subject_alt_name_matcher::SanType,
    },
};

use crate::{
    envoy::{
        Rope, Trust, any, encode, flag, inline, tls_context, tls_socket, trusting, upstream_tls,
    },
    model::{
        CaBundle, Certificate, ClientCa, Listener, Proxy, Shared, SharedKey, UpstreamTls,
        ports::Protocol,
    },
};

/// What an SDS secret is made from.
#[derive(Clone, PartialEq)]
pub enum Secret {
    ServerCertificate(Arc<Certificate>),
    ClientCertificate(Arc<Certificate>),
    CaBundle(Arc<CaBundle>),
    OfPolicy(Arc<Shared>),
}

impl Secret {
    pub fn encode(&self) -> Rope {
        match self {
            Self::ServerCertificate(certificate) | Self::ClientCertificate(certificate) => {
                Rope::of(&tls::Secret {
                    name: certificate.name.to_string(),
                    r#type: Some(tls::secret::Type::TlsCertificate(pair(certificate))),
                })
            }
            Self::CaBundle(bundle) => ca_secret(bundle),
            Self::OfPolicy(shared) => shared.bytes.clone(),
        }
    }
}

/// Bundles that have an entry in common share its text.
fn ca_secret(bundle: &CaBundle) -> Rope {
    // The numbers of `Secret.validation_context`, its `trusted_ca` and that one's `inline_string`.
    const PATH: [u32; 3] = [4, 1, 3];
    let mut content: Vec<_> = bundle
        .entries
        .iter()
        .map(|entry| entry.pem.clone())
        .collect();
    for number in PATH.into_iter().rev() {
        content = vec![Rope::field(number, &[], content)];
    }
    let named = tls::Secret {
        name: bundle.name.to_string(),
        r#type: None,
    };
    Rope::new(encode(&named), content)
}

/// All that a proxy needs, by name.
pub fn secrets(proxy: &Proxy) -> BTreeMap<Arc<str>, Secret> {
    let frame = &proxy.frame;
    let mut secrets = BTreeMap::new();
    for parent in &frame.parents {
        if let Ok(Some(certificate)) = &parent.client_certificate {
            let secret = Secret::ClientCertificate(certificate.clone());
            secrets.insert(certificate.name.clone(), secret);
        }
    }
    let serving = || {
        frame
            .listeners
            .iter()
            .filter(|listener| listener.is_serving())
    };
    for certificate in serving().flat_map(|listener| &listener.certificates) {
        let secret = Secret::ServerCertificate(certificate.clone());
        secrets.insert(certificate.name.clone(), secret);
    }
    let for_clients = serving().filter_map(|listener| Some(&listener.client_ca.as_ref()?.bundle));
    let clusters = proxy.clusters.values();
    let for_backends = clusters.filter_map(|used| used.cluster.tls()?.bundle.as_ref());
    for bundle in for_clients.chain(for_backends) {
        secrets.insert(bundle.name.clone(), Secret::CaBundle(bundle.clone()));
    }
    for shared in proxy.shared.iter() {
        if let SharedKey::Secret(name) = &shared.key {
            secrets.insert(name.clone(), Secret::OfPolicy(shared.clone()));
        }
    }
    secrets
}

pub fn pair(certificate: &Certificate) -> tls::TlsCertificate {
    tls::TlsCertificate {
        certificate_chain: Some(inline(&certificate.chain)),
        private_key: Some(inline(&certificate.key)),
        ..Default::default()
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

fn client_validation(ca: &ClientCa) -> ValidationContextType {
    let verification = if ca.optional {
        TrustChainVerification::AcceptUntrusted
    } else {
        TrustChainVerification::VerifyTrustChain
    };
    let rules = tls::CertificateValidationContext {
        trust_chain_verification: verification.into(),
        ..Default::default()
    };
    trusting(&ca.bundle.name, rules)
}

pub fn upstream(settings: &UpstreamTls, http2: bool) -> TransportSocket {
    let dns_names = settings
        .dns_names
        .iter()
        .map(|name| (SanType::Dns, name.as_str()));
    let uris = settings.uris.iter().map(|uri| (SanType::Uri, uri.as_str()));
    let trust = Trust {
        ca: settings.bundle.as_ref().map(|bundle| &*bundle.name),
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
