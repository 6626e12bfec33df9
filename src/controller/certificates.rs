//! Keeps the CA Secret current, and this replica's server certificate with it.

use std::{
    fmt,
    sync::{Arc, PoisonError, RwLock},
    time::Duration,
};

use k8s_openapi::jiff::Timestamp;
use rustls::{
    crypto::{CryptoProvider, ring},
    pki_types::{CertificateDer, PrivateKeyDer},
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};

use super::{authority::Authority, backoff::Backoff, own_secret, state::Shared};
use crate::{api::ObjectKey, client, flags::Installation};

/// The CA's schedule is looked at this often in its life, and at least once in
/// `MAX_CHECK_INTERVAL`.
const CHECKS_PER_LIFETIME: u32 = 50;
const MAX_CHECK_INTERVAL: Duration = Duration::from_mins(10);

pub fn secret_key(installation: &Installation) -> ObjectKey {
    installation.own_key("ca")
}

/// The name that the rate limit service asks for. It reads its CA only as it starts, so it has a
/// certificate of its own, which is never renewed.
pub const FOR_LIMIT_SERVICE: &str = "limits.gatewright.internal";

#[derive(Default)]
pub struct Resolver {
    for_proxies: Slot,
    pub for_limit_service: Slot,
}

#[derive(Default)]
pub struct Slot(RwLock<Option<Arc<CertifiedKey>>>);

impl Slot {
    fn current(&self) -> Option<Arc<CertifiedKey>> {
        self.0
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }

    pub fn set(&self, certificate: CertifiedKey) {
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = Some(Arc::new(certificate));
    }
}

impl Resolver {
    pub fn is_ready(&self) -> bool {
        self.for_proxies.current().is_some()
    }
}

impl fmt::Debug for Resolver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Resolver")
    }
}

impl ResolvesServerCert for Resolver {
    fn resolve(&self, hello: ClientHello) -> Option<Arc<CertifiedKey>> {
        match hello.server_name() {
            Some(FOR_LIMIT_SERVICE) => self.for_limit_service.current(),
            _ => self.for_proxies.current(),
        }
    }
}

pub fn crypto() -> Arc<CryptoProvider> {
    // Deprecated for its lack of post-quantum key exchange; the alternative needs a C toolchain and
    // a second crypto library.
    #[allow(deprecated)]
    Arc::new(ring::default_provider())
}

pub fn acceptor(resolver: Arc<Resolver>) -> Result<tokio_rustls::TlsAcceptor, rustls::Error> {
    let builder = rustls::ServerConfig::builder_with_provider(crypto())
        .with_protocol_versions(&[&rustls::version::TLS13])?;
    let mut config = builder.with_no_client_auth().with_cert_resolver(resolver);
    config.alpn_protocols = vec![b"h2".to_vec()];
    config.send_tls13_tickets = 0;
    Ok(Arc::new(config).into())
}

pub async fn run(shared: Arc<Shared>, resolver: Arc<Resolver>) {
    let interval = (shared.options.ca_lifetime / CHECKS_PER_LIFETIME).min(MAX_CHECK_INTERVAL);
    let mut issued_by = None;
    let mut backoff = Backoff::default();
    loop {
        let now = Timestamp::now().as_second();
        let signer = shared.state().authorities.signer(now).cloned();
        if let Some(signer) = signer
            && issued_by.as_ref() != Some(&signer)
        {
            if let Some(certificate) = issue(&signer, &shared.installation.xds_name(), now) {
                resolver.for_proxies.set(certificate);
            } else {
                tracing::error!(
                    "cannot issue an xDS certificate; delete Secret {} and restart",
                    secret_key(&shared.installation)
                );
            }
            shared.metrics.certificate_expiry.set(signer.expires);
            issued_by = Some(signer);
        }
        // After a conflict, the watch is about to bring the other write.
        if let Err(error) = renew(&shared, now).await
            && !error.is_conflict()
        {
            backoff.fail("write the CA Secret", &error).await;
        } else {
            let _ = tokio::time::timeout(interval, shared.trust_changed.notified()).await;
        }
    }
}

fn issue(signer: &Authority, name: &str, now: i64) -> Option<CertifiedKey> {
    let (certificate, key) = signer.issue(name, now).ok()?;
    certified(certificate, &key)
}

pub fn certified(
    certificate: CertificateDer<'static>,
    key: &PrivateKeyDer,
) -> Option<CertifiedKey> {
    let key = ring::sign::any_supported_type(key).ok()?;
    Some(CertifiedKey::new(vec![certificate], key))
}

/// Only writes: the watch brings the result to every replica, this one included.
async fn renew(shared: &Shared, now: i64) -> client::Result<()> {
    let (current, stored) = {
        let state = shared.state();
        (state.authorities.clone(), state.ca_secret.clone())
    };
    if !shared.client.is_leader() {
        return Ok(());
    }
    let next = current
        .renewed(now, shared.options.ca_lifetime.as_secs().cast_signed())
        .map_err(|error| client::Error::Transport(error.to_string()))?;
    if next == current && stored.as_ref().is_some_and(|stored| stored.is_intact) {
        return Ok(());
    }
    let key = secret_key(&shared.installation);
    let version = stored.as_ref().map(|stored| &*stored.resource_version);
    own_secret::write(shared, &key, version, next.encode()).await?;
    tracing::info!("wrote Secret {key}");
    Ok(())
}
