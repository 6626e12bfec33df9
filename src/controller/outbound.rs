//! Connections to servers that any tenant may have chosen. Each goes to an address that was checked.

use std::{
    net::SocketAddr,
    sync::{Arc, LazyLock},
    time::Duration,
};

use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};
use tokio::{
    net::{TcpStream, lookup_host},
    time::timeout,
};
use tokio_rustls::TlsConnector;

use super::certificates::crypto;
use crate::{
    api::backend::local,
    client::{ApiServer, Client},
    features::Server,
    model::CaBundle,
};

/// So that one dead address leaves time for the next.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

/// Says where the controller may be sent.
pub struct Guard(ApiServer);

impl From<ApiServer> for Guard {
    fn from(api_server: ApiServer) -> Self {
        Self(api_server)
    }
}

impl Guard {
    pub async fn of(client: &Client) -> Result<Self, String> {
        let found = client.api_server().await.map(Self::from);
        found.map_err(|error| format!("cannot tell where the API server is: {error}"))
    }

    pub fn allows(&self, address: SocketAddr) -> bool {
        let (Self(api_server), ip) = (self, address.ip().to_canonical());
        // Its node may run other servers too, on other ports.
        let is_endpoint = api_server.endpoints.contains(&(ip, address.port()).into());
        !(local::is_local(ip) || api_server.service.contains(&ip) || is_endpoint)
    }
}

pub async fn connect(
    server: &Server,
    allows: impl Fn(SocketAddr) -> bool,
) -> Result<TcpStream, String> {
    let found = lookup_host((&*server.host, server.port)).await;
    let found = found.map_err(|_| "its name does not resolve")?;
    let mut failure = "it leads to loopback, a link-local address or the API server";
    for address in found.filter(|address| allows(*address)) {
        match timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await {
            Ok(Ok(stream)) => return Ok(stream),
            // One reason for both, or status would tell a tenant which ports are open.
            Ok(Err(_)) | Err(_) => failure = "it cannot be reached",
        }
    }
    Err(failure.into())
}

/// `None` trusts the controller's own roots.
pub fn connector(ca: Option<&CaBundle>) -> Result<TlsConnector, String> {
    static SYSTEMS: LazyLock<Arc<RootCertStore>> =
        LazyLock::new(|| roots(rustls_native_certs::load_native_certs().certs));
    let trusted = match ca {
        Some(bundle) => {
            let pem: Vec<_> = bundle
                .entries
                .iter()
                .flat_map(|entry| entry.pem.to_vec())
                .collect();
            roots(CertificateDer::pem_slice_iter(&pem).flatten().collect())
        }
        None => SYSTEMS.clone(),
    };
    let builder =
        ClientConfig::builder_with_provider(crypto()).with_safe_default_protocol_versions();
    let builder = builder.map_err(|error| error.to_string())?;
    Ok(Arc::new(
        builder
            .with_root_certificates(trusted)
            .with_no_client_auth(),
    )
    .into())
}

fn roots(certificates: Vec<CertificateDer>) -> Arc<RootCertStore> {
    let mut store = RootCertStore::empty();
    store.add_parsable_certificates(certificates);
    Arc::new(store)
}
