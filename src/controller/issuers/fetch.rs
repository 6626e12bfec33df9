//! One request for a provider's `openid-configuration`, at a URL that any tenant may have chosen.
//!
//! It goes to an address that was checked, follows no redirect, and quotes nothing of the answer.

use std::{
    net::SocketAddr,
    sync::{Arc, LazyLock},
    time::Duration,
};

use http::{Request, StatusCode, Uri, header};
use http_body_util::{BodyExt, Empty, Limited};
use hyper::{body::Bytes, client::conn::http1};
use hyper_util::rt::TokioIo;
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, ServerName, pem::PemObject},
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpStream, lookup_host},
    time::timeout,
};
use tokio_rustls::TlsConnector;

use crate::{
    api::backend::local,
    client::ApiServer,
    controller::certificates::crypto,
    features::Server,
    model::{Issuer, LoginEndpoints},
};

const TIMEOUT: Duration = Duration::from_secs(5);
/// So that one dead address leaves time for the next.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_ANSWER: usize = 64 << 10;
const MAX_URL: usize = 2048;

/// Says where the controller may be sent.
pub struct Guard(ApiServer);

impl From<ApiServer> for Guard {
    fn from(api_server: ApiServer) -> Self {
        Self(api_server)
    }
}

impl Guard {
    pub fn allows(&self, address: SocketAddr) -> bool {
        let (Self(api_server), ip) = (self, address.ip().to_canonical());
        // Its node may run other servers too, on other ports.
        let is_endpoint = api_server.endpoints.contains(&(ip, address.port()).into());
        !(local::is_local(ip) || api_server.service.contains(&ip) || is_endpoint)
    }
}

pub async fn endpoints(
    issuer: &Issuer,
    allows: impl Fn(SocketAddr) -> bool,
) -> Result<LoginEndpoints, String> {
    let late = |_| format!("it gave no answer within {} s", TIMEOUT.as_secs());
    let body = timeout(TIMEOUT, configuration(issuer, allows))
        .await
        .map_err(late)??;
    let endpoints: LoginEndpoints = serde_json::from_slice(&body).map_err(
        |_| "its answer is not JSON with an authorization_endpoint and a token_endpoint",
    )?;
    let required = [&endpoints.authorization_endpoint, &endpoints.token_endpoint];
    let optional = endpoints
        .end_session_endpoint
        .iter()
        .filter(|url| !url.is_empty());
    // Or a provider's bad day would replace endpoints that work.
    let is_url = |url: &String| url.len() <= MAX_URL && Server::at(url).is_ok();
    if !required.into_iter().chain(optional).all(is_url) {
        return Err("one of its endpoints is not an http or https URL".into());
    }
    Ok(endpoints)
}

async fn configuration(
    issuer: &Issuer,
    allows: impl Fn(SocketAddr) -> bool,
) -> Result<Bytes, String> {
    let server = Server::at(&issuer.url)?;
    let url: Uri = format!("{}/.well-known/openid-configuration", issuer.url)
        .parse()
        .map_err(|_| "not a URL")?;
    let stream = connect(&server, allows).await?;
    if !server.uses_tls {
        return get(stream, &url).await;
    }
    let name = ServerName::try_from(server.host).map_err(|error| error.to_string())?;
    let stream = connector(issuer)?.connect(name, stream).await;
    get(
        stream.map_err(|error| format!("TLS failed: {error}"))?,
        &url,
    )
    .await
}

async fn connect(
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

fn connector(issuer: &Issuer) -> Result<TlsConnector, String> {
    static SYSTEMS: LazyLock<Arc<RootCertStore>> =
        LazyLock::new(|| roots(rustls_native_certs::load_native_certs().certs));
    let trusted = match &issuer.ca {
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

async fn get(stream: impl AsyncRead + AsyncWrite + Unpin, url: &Uri) -> Result<Bytes, String> {
    let broken = |_| String::from("its answer is not HTTP, or broke off");
    let request = Request::get(url.path())
        .header(header::HOST, url.authority().map_or("", |it| it.as_str()))
        .header(header::ACCEPT, "application/json")
        .header(header::USER_AGENT, "gatewright")
        .header(header::CONNECTION, "close")
        .body(Empty::<Bytes>::new())
        .map_err(|_| "not a URL")?;
    let mut http = http1::Builder::new();
    let handshake = http
        .max_buf_size(MAX_ANSWER)
        .handshake(TokioIo::new(stream));
    let (mut sender, connection) = handshake.await.map_err(broken)?;
    let exchange = async move {
        let response = sender.send_request(request).await.map_err(broken)?;
        if response.status() != StatusCode::OK {
            return Err(format!("it answers {}", response.status().as_u16()));
        }
        let body = Limited::new(response.into_body(), MAX_ANSWER)
            .collect()
            .await;
        Ok(body
            .map_err(|_| "its answer is longer than 64 KiB, or broke off")?
            .to_bytes())
    };
    // The connection ends once the exchange has.
    let (result, _) = tokio::join!(exchange, connection);
    result
}

#[cfg(test)]
mod tests;
