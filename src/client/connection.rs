//! One connection to the API server. It notices when it has died in silence, and heeds
//! `Retry-After`.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use anyhow::{Context, ensure};
use http::{Response, StatusCode, header::RETRY_AFTER};
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{self, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use kube::client::ConfigExt;
use tokio::time::Instant;
use tower::{BoxError, ServiceBuilder};

/// A dead connection is found out within the sum of these two.
const PING_INTERVAL: Duration = Duration::from_secs(4);
const PING_TIMEOUT: Duration = Duration::from_secs(8);

/// TCP keepalive spreads this many probes over `PING_TIMEOUT`.
const KEEPALIVE_PROBES: u32 = 4;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Bounds what one response can buffer before it is read.
const STREAM_WINDOW: u32 = 256 * 1024;

/// A list is read as it is used, and those that wait must leave room for the other responses.
const CONNECTION_WINDOW: u32 = 64 * STREAM_WINDOW;

/// A longer `Retry-After` is more likely a mistake than a need.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(30);

/// Spreads the requests that waited out a `Retry-After`, which would otherwise all arrive at once.
const MAX_JITTER_MILLIS: u64 = 250;

/// When the server is willing to hear from us again.
#[derive(Default)]
pub struct Throttle(Mutex<Option<Instant>>);

impl Throttle {
    fn heed<B>(&self, response: &Response<B>) {
        if let Some(pause) = retry_after(response) {
            let mut until = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            *until = (*until).max(Some(Instant::now() + pause));
        }
    }

    pub async fn wait(&self) {
        let until = *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(until) = until
            && until > Instant::now()
        {
            let jitter = Duration::from_millis(fastrand::u64(..MAX_JITTER_MILLIS));
            tokio::time::sleep_until(until + jitter).await;
        }
    }
}

fn retry_after<B>(response: &Response<B>) -> Option<Duration> {
    if !matches!(
        response.status(),
        StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE
    ) {
        return None;
    }
    let seconds = response
        .headers()
        .get(RETRY_AFTER)?
        .to_str()
        .ok()?
        .parse()
        .ok()?;
    Some(Duration::from_secs(seconds).min(MAX_RETRY_AFTER))
}

/// kube's own stack speaks only HTTP/1.1, which has no pings. This one never retries: a retry could
/// start a write after the Lease is lost.
pub fn open(config: &kube::Config, throttle: Arc<Throttle>) -> anyhow::Result<kube::Client> {
    ensure!(
        config.proxy_url.is_none(),
        "a proxy to the API server is not supported; unset proxy-url and HTTPS_PROXY"
    );
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    // For a server, or a load balancer before it, that offers no HTTP/2.
    tcp.set_keepalive(Some(PING_INTERVAL));
    tcp.set_keepalive_interval(Some(PING_TIMEOUT / KEEPALIVE_PROBES));
    tcp.set_keepalive_retries(Some(KEEPALIVE_PROBES));

    let mut tls = HttpsConnectorBuilder::new()
        .with_tls_config(config.rustls_client_config()?)
        .https_or_http();
    if let Some(name) = config.tls_server_name.clone() {
        tls = tls.with_server_name_resolver(FixedServerNameResolver::new(
            name.try_into().context("tls-server-name")?,
        ));
    }
    let http = legacy::Client::builder(TokioExecutor::new())
        .timer(TokioTimer::new())
        .pool_idle_timeout(None)
        .http2_initial_stream_window_size(STREAM_WINDOW)
        .http2_initial_connection_window_size(CONNECTION_WINDOW)
        .http2_keep_alive_interval(PING_INTERVAL)
        .http2_keep_alive_timeout(PING_TIMEOUT)
        .http2_keep_alive_while_idle(true)
        .build(tls.enable_all_versions().wrap_connector(tcp));

    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .map_response(move |response| {
            throttle.heed(&response);
            response
        })
        .service(http);
    Ok(kube::Client::new(service, &config.default_namespace))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_overloaded_or_starting_server_pauses_us_and_not_for_ever() {
        let pause = |status: u16, value: &str| {
            let response = Response::builder()
                .status(status)
                .header(RETRY_AFTER, value)
                .body(())
                .unwrap();
            retry_after(&response).map(|pause| pause.as_secs())
        };
        assert_eq!(
            [pause(429, "2"), pause(503, "5"), pause(429, "86400")],
            [Some(2), Some(5), Some(30)]
        );
        assert_eq!(
            [pause(409, "1"), pause(429, "soon"), pause(429, "-1")],
            [None; 3]
        );
    }
}
