//! The requests for a module. Each redirect is checked as the first URL is.

use std::{
    io::{self, Write},
    net::SocketAddr,
    sync::Arc,
    time::Duration,
};

use http::{Request, StatusCode, Uri, header, uri::PathAndQuery};
use http_body_util::{BodyExt, Empty};
use hyper::{
    body::{Bytes, Incoming},
    client::conn::http1,
};
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    time::timeout,
};

use super::archive::Unpacker;
use super::disk::{Disk, Stored, aside};
use crate::{
    controller::outbound::{connect, connector},
    features::Server,
    model::ModuleSource,
};

pub const NO_TLS: &str = "it does not speak TLS";
const BROKEN: &str = "its answer is not HTTP, or broke off";
const SILENT: &str = "it has gone silent";

/// For an answer to start, and then for each piece.
const SILENCE: Duration = Duration::from_secs(10);
const MAX_REDIRECTS: usize = 5;
const MAX_BUFFER: usize = 64 << 10;
/// A registry sends only the kinds of manifest that are named.
const ACCEPT: &str = "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, \
    application/vnd.docker.distribution.manifest.v2+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, */*";

pub type Response = http::Response<Incoming>;
pub type Allows<'a> = &'a (dyn Fn(SocketAddr) -> bool + Sync);

pub struct Web<'a> {
    pub source: &'a ModuleSource,
    pub disk: &'a Arc<Disk>,
    pub allows: Allows<'a>,
}

impl Web<'_> {
    pub fn unpacker(&self) -> Unpacker {
        Unpacker {
            disk: self.disk.clone(),
            namespace: self.source.name.namespace.clone(),
        }
    }

    /// `authorization` follows no redirect to another server.
    pub async fn get(
        &self,
        url: &str,
        mut authorization: Option<&str>,
    ) -> Result<Response, String> {
        let mut url: Uri = url.parse().map_err(|_| "not a URL")?;
        for _ in 0..=MAX_REDIRECTS {
            let response = timeout(SILENCE, self.ask(&url, authorization)).await;
            let response = response.map_err(|_| SILENT)??;
            if !response.status().is_redirection() {
                return Ok(response);
            }
            let location = response.headers().get(header::LOCATION);
            let next = location.and_then(|location| redirected(&url, location.to_str().ok()?));
            let next = next.ok_or("it redirects to no URL, or from https to http")?;
            if (next.scheme(), next.authority()) != (url.scheme(), url.authority()) {
                authorization = None;
            }
            url = next;
        }
        Err(format!("it redirects more than {MAX_REDIRECTS} times"))
    }

    async fn ask(&self, url: &Uri, authorization: Option<&str>) -> Result<Response, String> {
        let (scheme, host) = (url.scheme_str(), url.authority());
        let host = host.map_or("", |host| host.as_str());
        let server = Server::at(&format!("{}://{host}", scheme.unwrap_or_default()));
        let server = server.map_err(|_| "it leads to no http or https URL")?;
        let mut request = Request::get(url.path_and_query().map_or("/", PathAndQuery::as_str))
            .header(header::HOST, host)
            .header(header::ACCEPT, ACCEPT)
            .header(header::USER_AGENT, "gatewright")
            .header(header::CONNECTION, "close");
        if let Some(value) = authorization {
            request = request.header(header::AUTHORIZATION, value);
        }
        let request = request.body(Empty::new()).map_err(|_| BROKEN)?;
        let stream = connect(&server, self.allows).await?;
        if !server.uses_tls {
            return exchange(stream, request).await;
        }
        let name = ServerName::try_from(server.host).map_err(|error| error.to_string())?;
        let connector = connector(self.source.access.ca.as_deref())?;
        let stream = connector.connect(name, stream).await;
        exchange(stream.map_err(|error| tls_failure(&error))?, request).await
    }

    /// Only one piece is in memory at a time.
    pub async fn save(&self, response: Response) -> Result<Stored, String> {
        let (disk, namespace) = (self.disk.clone(), self.source.name.namespace.clone());
        let mut draft = aside(move || disk.create(&namespace)).await?;
        let mut body = response.into_body();
        while let Some(frame) = timeout(SILENCE, body.frame()).await.map_err(|_| SILENT)? {
            let piece = frame.map_err(|_| BROKEN)?.into_data().unwrap_or_default();
            draft = aside(move || draft.write_all(&piece).map(|()| draft)).await?;
        }
        Ok(draft.finish())
    }
}

pub fn successful(response: Response) -> Result<Response, String> {
    match response.status() {
        StatusCode::OK => Ok(response),
        status => Err(format!("it answers {}", status.as_u16())),
    }
}

fn tls_failure(error: &io::Error) -> String {
    match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::InvalidMessage(_)) => NO_TLS.into(),
        _ => format!("TLS failed: {error}"),
    }
}

async fn exchange(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    request: Request<Empty<Bytes>>,
) -> Result<Response, String> {
    let mut http = http1::Builder::new();
    let handshake = http
        .max_buf_size(MAX_BUFFER)
        .handshake(TokioIo::new(stream));
    let (mut sender, connection) = handshake.await.map_err(|_| BROKEN)?;
    // It ends when the response has been read or dropped.
    tokio::spawn(connection);
    Ok(sender.send_request(request).await.map_err(|_| BROKEN)?)
}

fn redirected(from: &Uri, location: &str) -> Option<Uri> {
    let (scheme, host) = (from.scheme_str()?, from.authority()?);
    let (folder, _) = from.path().rsplit_once('/')?;
    let next = match location {
        _ if location.starts_with("https://") || location.starts_with("http://") => location.into(),
        _ if location.starts_with("//") => format!("{scheme}:{location}"),
        _ if location.starts_with('/') => format!("{scheme}://{host}{location}"),
        _ => format!("{scheme}://{host}{folder}/{location}"),
    };
    let is_downgrade = scheme == "https" && !next.starts_with("https:");
    next.parse().ok().filter(|_| !is_downgrade)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_location_is_read_from_where_it_was_given_and_never_leaves_tls() {
        let from = "https://a.test/b/c?d".parse().unwrap();
        let to = |location| redirected(&from, location).map(|url| url.to_string());
        assert_eq!(to("e?f").unwrap(), "https://a.test/b/e?f");
        assert_eq!(to("/e").unwrap(), "https://a.test/e");
        assert_eq!(to("//e.test/f").unwrap(), "https://e.test/f");
        assert_eq!(to("http://a.test/e"), None);
    }
}
