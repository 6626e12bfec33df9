//! Keeps the CA Secret current, and this replica's server certificate with it.

use std::{
    fmt,
    sync::{Arc, PoisonError, RwLock},
    time::Duration,
};

use k8s_openapi::jiff::Timestamp;
use rustls::{
    crypto::ring,
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};
use serde_json::{Value, json};

use super::{authority::Authorities, backoff::Backoff, provisioning, state::Shared};
use crate::{
    api::{Kind, ObjectKey},
    client::{
        Mode, {self},
    },
    flags::Installation,
    json::text,
    model::keys,
};

pub fn secret_key(installation: &Installation) -> ObjectKey {
    ObjectKey::new(
        &installation.namespace,
        &format!("{}-ca", installation.name),
    )
}

/// A deleted or damaged Secret changes nothing in memory, so the leader writes the same CA back.
pub fn on_secret(shared: &Shared, secret: Option<&Value>) {
    let stored = secret.map(Authorities::decode).unwrap_or_default();
    let mut state = shared.state();
    state.ca_secret = secret.map(|secret| {
        (
            text(secret, &["metadata", "resourceVersion"]).to_owned(),
            !stored.is_empty(),
        )
    });
    if !stored.is_empty() && stored != state.authorities {
        state.authorities = stored;
        provisioning::revisit_all(shared, &state);
    }
    shared.trust_changed.notify_one();
}

#[derive(Default)]
pub struct Resolver(RwLock<Option<Arc<CertifiedKey>>>);

impl Resolver {
    fn current(&self) -> Option<Arc<CertifiedKey>> {
        self.0
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }

    pub fn is_ready(&self) -> bool {
        self.current().is_some()
    }
}

impl fmt::Debug for Resolver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Resolver")
    }
}

impl ResolvesServerCert for Resolver {
    fn resolve(&self, _: ClientHello) -> Option<Arc<CertifiedKey>> {
        self.current()
    }
}

pub fn acceptor(resolver: Arc<Resolver>) -> Result<tokio_rustls::TlsAcceptor, rustls::Error> {
    // Deprecated for its lack of post-quantum key exchange; the alternative needs a C toolchain and a second crypto library.
    #[allow(deprecated)]
    let provider = Arc::new(ring::default_provider());
    let builder = rustls::ServerConfig::builder_with_provider(provider)
        .with_protocol_versions(&[&rustls::version::TLS13])?;
    let mut config = builder.with_no_client_auth().with_cert_resolver(resolver);
    config.alpn_protocols = vec![b"h2".to_vec()];
    config.send_tls13_tickets = 0;
    Ok(Arc::new(config).into())
}

pub async fn run(shared: Arc<Shared>, resolver: Arc<Resolver>) {
    let mut issued_by = None;
    let mut backoff = Backoff::default();
    loop {
        let now = Timestamp::now().as_second();
        let signer = shared.state().authorities.signer(now).cloned();
        if let Some(signer) = signer.filter(|signer| Some(signer) != issued_by.as_ref()) {
            let issued = signer.issue(&shared.installation.xds_name(), now).ok();
            match issued.and_then(|(certificate, key)| {
                Some(CertifiedKey::new(
                    vec![certificate],
                    ring::sign::any_supported_type(&key).ok()?,
                ))
            }) {
                Some(certified) => {
                    *resolver.0.write().unwrap_or_else(PoisonError::into_inner) =
                        Some(Arc::new(certified))
                }
                None => tracing::error!(
                    "cannot issue an xDS certificate; delete Secret {} and restart",
                    secret_key(&shared.installation)
                ),
            }
            shared.metrics.certificate_expiry.set(signer.expires);
            issued_by = Some(signer);
        }
        match renew(&shared, now).await {
            // The watch has yet to show someone's write.
            Err(error) if error.code() != 409 => backoff.fail("write the CA Secret", &error).await,
            _ => drop(
                tokio::time::timeout(
                    (shared.options.ca_lifetime / 50).min(Duration::from_secs(600)),
                    shared.trust_changed.notified(),
                )
                .await,
            ),
        }
    }
}

/// Only writes: the watch brings the result to every replica, this one included.
async fn renew(shared: &Shared, now: i64) -> client::Result<()> {
    let (current, secret) = {
        let state = shared.state();
        (state.authorities.clone(), state.ca_secret.clone())
    };
    if !shared.client.is_leader() {
        return Ok(());
    }
    let next = current
        .renewed(now, shared.options.ca_lifetime.as_secs() as i64)
        .map_err(|error| client::Error::Transport(error.to_string()))?;
    if next == current && secret.as_ref().is_some_and(|(_, is_intact)| *is_intact) {
        return Ok(());
    }
    let key = secret_key(&shared.installation);
    let version = secret.map(|(version, _)| version);
    let metadata = json!({ "name": key.name, "namespace": key.namespace, "resourceVersion": version, "labels": { keys::MANAGED_BY: "gatewright" } });
    let secret = json!({ "apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": next.encode() });
    if version.is_some() {
        shared.client.replace(Kind::Secret, &secret).await
    } else {
        shared
            .client
            .create(Kind::Secret, &secret, Mode::Write)
            .await
    }?;
    tracing::info!("wrote Secret {key}");
    Ok(())
}
