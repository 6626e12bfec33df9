//! Where modules come from: a web server for the controller, and the controller for Envoy.

use std::{
    collections::HashMap,
    convert::Infallible,
    fs::File,
    net::{Ipv4Addr, SocketAddr},
    sync::{Arc, Mutex},
};

use http::{Request, Response};
use http_body_util::Full;
use hyper::{
    body::{Bytes, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use rustls::{ServerConfig, pki_types::PrivateKeyDer};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use crate::{
    api::ObjectKey,
    controller::{
        certificates::crypto,
        modules::{
            disk::{Disk, Stored},
            download,
        },
    },
    harness::{Authority, Identity, Live, runtime},
    model::{Module, ProxyId, XDS_PORT},
    xds::{self, Gatekeeper, Peer, PodState},
};

pub type Page = Response<Full<Bytes>>;

pub fn page(status: u16, headers: &[(&str, &str)], body: &[u8]) -> Page {
    let mut page = Response::builder().status(status);
    for (name, value) in headers {
        page = page.header(*name, *value);
    }
    page.body(body.to_vec().into()).unwrap()
}

/// Starts a web server, over TLS if it has an identity.
pub fn site(
    host: Ipv4Addr,
    identity: Option<&Identity>,
    answer: impl Fn(&Request<Incoming>) -> Page + Send + Sync + 'static,
) -> SocketAddr {
    let listener = runtime().block_on(TcpListener::bind((host, 0))).unwrap();
    let address = listener.local_addr().unwrap();
    let (tls, answer) = (identity.map(acceptor), Arc::new(answer));
    runtime().spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let (tls, answer) = (tls.clone(), answer.clone());
            let handler = service_fn(move |request| {
                std::future::ready(Ok::<_, Infallible>(answer(&request)))
            });
            tokio::spawn(async move {
                let http = http1::Builder::new();
                let Some(tls) = tls else {
                    let connection = http.serve_connection(TokioIo::new(socket), handler);
                    return connection.await.ok();
                };
                let stream = TokioIo::new(tls.accept(socket).await.ok()?);
                http.serve_connection(stream, handler).await.ok()
            });
        }
    });
    address
}

fn acceptor(identity: &Identity) -> TlsAcceptor {
    let key = PrivateKeyDer::try_from(identity.key.serialize_der()).unwrap();
    let config = ServerConfig::builder_with_provider(crypto())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![identity.certificate.der().clone()], key);
    Arc::new(config.unwrap()).into()
}

/// The controller's downloads and its port, for a live Envoy. It takes any token.
#[derive(Default)]
pub struct Depot(Mutex<HashMap<String, Stored>>);

impl Depot {
    pub fn start(live: &Live) -> Arc<Self> {
        let depot = Arc::new(Self::default());
        let listener = runtime().block_on(TcpListener::bind((live.host, XDS_PORT)));
        let tls = acceptor(&Authority::new("ca").issue("gatewright", 1));
        runtime().spawn(xds::serve(
            listener.unwrap(),
            tls,
            Arc::default(),
            depot.clone(),
        ));
        depot
    }

    /// Downloads what policies name, from the Envoy's own address alone, and waits for Envoy.
    pub fn download(&self, live: &mut Live, renewal: u64) {
        let (host, harness) = (live.host, &mut live.harness);
        let disk = Disk::new(harness.installation.limits.modules);
        let allows = |address: SocketAddr| address.ip() == host;
        for source in harness.engine.modules().cloned().collect::<Vec<_>>() {
            let result = runtime().block_on(download::module(&source, &disk, &allows));
            let answer = result.map(|stored| {
                let sha256 = stored.sha256.clone();
                self.0.lock().unwrap().insert(sha256.clone(), stored);
                Module {
                    sha256,
                    renewal,
                    failure: None,
                }
            });
            harness.engine.put_module(&source, answer);
        }
        harness.settle();
        live.sync();
    }
}

#[tonic::async_trait]
impl Gatekeeper for Depot {
    async fn authenticate(&self, _: &str) -> Result<Peer, String> {
        Ok(Peer {
            proxy: ProxyId::Gateway(ObjectKey::default()),
            pod: ObjectKey::default(),
        })
    }

    fn module(&self, _: &Peer, sha256: &str) -> Option<Arc<File>> {
        Some(self.0.lock().unwrap().get(sha256)?.file.clone())
    }

    fn pod_state(&self, _: &Peer) -> PodState {
        PodState::Running
    }

    fn rejection_changed(&self, _: &ProxyId) {}

    fn is_leader(&self) -> bool {
        true
    }
}
