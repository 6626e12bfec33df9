//! One request for a provider's `openid-configuration`, at a URL that any tenant may have chosen.
//!
//! It goes to an address that was checked, follows no redirect, and quotes nothing of the answer.

use std::{net::SocketAddr, time::Duration};

use http::{Request, StatusCode, Uri, header};
use http_body_util::{BodyExt, Empty, Limited};
use hyper::{body::Bytes, client::conn::http1};
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    time::timeout,
};

use crate::{
    controller::outbound::{connect, connector},
    features::Server,
    model::{Issuer, LoginEndpoints},
};

const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_ANSWER: usize = 64 << 10;
const MAX_URL: usize = 2048;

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
    let stream = connector(issuer.ca.as_deref())?.connect(name, stream).await;
    get(
        stream.map_err(|error| format!("TLS failed: {error}"))?,
        &url,
    )
    .await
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
