//! `/healthz`, `/readyz` and `/metrics`. No label holds a user's name, so their number is bounded.

use std::{convert::Infallible, sync::Arc, time::Instant};

use http_body_util::Full;
use hyper::{Response, StatusCode, body::Bytes, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram},
    registry::Registry,
};
use tokio::net::TcpListener;

use super::state::Shared;
use crate::{accept, xds::Meters};

type Labelled<M> = Family<Vec<(&'static str, &'static str)>, M>;

pub struct Metrics {
    registry: Registry,
    pub heals: Labelled<Counter>,
    pub recreates: Labelled<Counter>,
    pub errors: Labelled<Counter>,
    pub reconcile_time: Histogram,
    pub resolve_time: Histogram,
    pub translate_time: Histogram,
    pub certificate_expiry: Gauge,
    blocked_recreates: Gauge,
    queue_depth: Labelled<Gauge>,
    leader: Gauge,
    watch_age: Labelled<Gauge>,
    stale_watches: Gauge,
}

impl Metrics {
    pub fn new(xds: &Meters) -> Self {
        let mut registry = Registry::with_prefix("gatewright");
        macro_rules! metric {
            ($name:literal, $help:literal, $metric:expr) => {{
                let metric = $metric;
                registry.register($name, $help, metric.clone());
                metric
            }};
        }
        let timer = Meters::timer;
        metric!(
            "xds_encode_duration_seconds",
            "Time to put together the responses for one stream",
            xds.encode_time.clone()
        );
        metric!(
            "xds_connected_proxies",
            "Envoy pods connected to this replica",
            xds.connected.clone()
        );
        metric!("xds_pushes", "xDS responses sent", xds.pushes.clone());
        metric!(
            "xds_rejections",
            "xDS responses that Envoy rejected",
            xds.rejections.clone()
        );
        metric!(
            "xds_refused_clients",
            "xDS streams that failed to authenticate",
            xds.refused.clone()
        );
        Self {
            heals: metric!(
                "heals",
                "Objects put right, by kind and cause",
                Labelled::<Counter>::default()
            ),
            recreates: metric!(
                "recreates",
                "Objects deleted and created anew, by kind and cause",
                Labelled::<Counter>::default()
            ),
            errors: metric!(
                "reconcile_errors",
                "Jobs that failed and will be retried, by queue",
                Labelled::<Counter>::default()
            ),
            reconcile_time: metric!(
                "reconcile_duration_seconds",
                "Time for one pass over a proxy's objects",
                timer()
            ),
            resolve_time: metric!(
                "resolve_duration_seconds",
                "Time to bring the model up to date after a change",
                timer()
            ),
            translate_time: metric!(
                "translate_duration_seconds",
                "Time to turn a change of the model into encoded Envoy resources",
                timer()
            ),
            certificate_expiry: metric!(
                "xds_certificate_expiry_timestamp_seconds",
                "When this replica's xDS certificate and its CA expire",
                Gauge::default()
            ),
            blocked_recreates: metric!(
                "blocked_recreates",
                "Recreates that are due but held back or given up",
                Gauge::default()
            ),
            queue_depth: metric!(
                "queue_depth",
                "Jobs waiting, by queue",
                Labelled::<Gauge>::default()
            ),
            leader: metric!(
                "leader",
                "1 if this replica holds the Lease",
                Gauge::default()
            ),
            watch_age: metric!(
                "watch_age_seconds",
                "Time since a watch was last known to be current",
                Labelled::<Gauge>::default()
            ),
            stale_watches: metric!(
                "stale_watches",
                "Watches that have failed and not yet caught up",
                Gauge::default()
            ),
            registry,
        }
    }
}

fn scrape(shared: &Shared) -> String {
    let metrics = &shared.metrics;
    for (queue, depth) in [
        ("provision", shared.provisioning.depth()),
        ("status", shared.reporting.depth()),
    ] {
        metrics
            .queue_depth
            .get_or_create(&vec![("queue", queue)])
            .set(depth as i64);
    }
    let state = shared.state();
    let problems = state
        .progress
        .values()
        .flat_map(|progress| &progress.report.problems);
    metrics.blocked_recreates.set(
        problems
            .filter(|problem| shared.client.is_leader() && problem.reason.starts_with("Recreate"))
            .count() as i64,
    );
    metrics.leader.set(shared.client.is_leader().into());
    for ((kind, role), age) in state.freshness.ages(Instant::now()) {
        metrics
            .watch_age
            .get_or_create(&vec![("kind", kind.name()), ("role", role.label())])
            .set(age.as_secs() as i64);
    }
    metrics
        .stale_watches
        .set(state.freshness.stale_count() as i64);
    let mut text = String::new();
    let _ = prometheus_client::encoding::text::encode(&mut text, &metrics.registry);
    text
}

fn answer(shared: &Shared, path: &str) -> Response<Full<Bytes>> {
    let (status, body) = match path {
        "/metrics" => (StatusCode::OK, scrape(shared)),
        "/readyz" if !shared.state().is_serving => (
            StatusCode::SERVICE_UNAVAILABLE,
            "waiting for caches and the CA\n".into(),
        ),
        "/readyz" if shared.is_cut_off() => (
            StatusCode::SERVICE_UNAVAILABLE,
            "cannot reach the API server\n".into(),
        ),
        "/healthz" | "/readyz" => (StatusCode::OK, "ok\n".into()),
        _ => (StatusCode::NOT_FOUND, "not found\n".into()),
    };
    let mut response = Response::new(Full::from(body));
    *response.status_mut() = status;
    let content_type = if path == "/metrics" {
        "application/openmetrics-text; version=1.0.0; charset=utf-8"
    } else {
        "text/plain"
    };
    response
        .headers_mut()
        .insert("content-type", http::HeaderValue::from_static(content_type));
    response
}

pub async fn serve(listener: TcpListener, shared: Arc<Shared>) {
    accept::serve_each(listener, move |socket| {
        let shared = shared.clone();
        let service = service_fn(move |request: hyper::Request<_>| {
            std::future::ready(Ok::<_, Infallible>(answer(&shared, request.uri().path())))
        });
        http1::Builder::new()
            .timer(TokioTimer::new())
            .serve_connection(TokioIo::new(socket), service)
    })
    .await;
}
