//! The secrets of TLS.

use std::{collections::BTreeMap, sync::Arc};

use envoy_types::pb::envoy::{
    config::core::v3::data_source::Specifier, extensions::transport_sockets::tls::v3 as tls,
};

use crate::{
    envoy::{Rope, encode, inline, is_foreign_secret, source},
    model::{CaBundle, Certificate, Proxy, Shared, SharedKey, Staple},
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
    let to_backends = clusters.flat_map(|used| used.cluster.all_tls());
    for certificate in to_backends.clone().flat_map(|tls| &tls.own_certificate) {
        // A listener may have it too, and then has the last good one.
        let secret = Secret::ClientCertificate(certificate.clone());
        secrets.entry(certificate.name.clone()).or_insert(secret);
    }
    let for_backends = to_backends.flat_map(|tls| &tls.bundle);
    for bundle in for_clients.chain(for_backends) {
        secrets.insert(bundle.name.clone(), Secret::CaBundle(bundle.clone()));
    }
    for shared in proxy.shared.iter() {
        if let SharedKey::Secret(name) = &shared.key {
            secrets.insert(name.clone(), Secret::OfPolicy(shared.clone()));
        }
    }
    secrets.retain(|name, _| !is_foreign_secret(name));
    secrets
}

pub fn pair(certificate: &Certificate) -> tls::TlsCertificate {
    tls::TlsCertificate {
        certificate_chain: Some(inline(&certificate.chain)),
        private_key: Some(inline(&certificate.key)),
        ocsp_staple: match &certificate.details.staple {
            Staple::Response(der) => Some(source(Specifier::InlineBytes(der.to_vec()))),
            Staple::Absent | Staple::Unusable => None,
        },
        ..Default::default()
    }
}
