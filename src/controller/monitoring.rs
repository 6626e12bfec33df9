//! `/healthz`, `/readyz` and `/metrics`.

use std::{
    convert::Infallible,
    net::IpAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use http_body_util::Full;
use hyper::{Response, StatusCode, body::Bytes, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{
    net::{TcpListener, TcpStream},
    time::timeout,
};

use super::{
    metrics::{PROVISION_QUEUE, STATUS_QUEUE},
    state::{Shared, State},
};
use crate::{
    accept::{self, Hangup, Rules, Seats},
    model::reason,
};

/// For a connection's one request, and its answer.
const TIMEOUT: Duration = Duration::from_secs(10);

/// For a request's line and headers. No body is read.
const MAX_REQUEST: usize = 32 * 1024;

fn gauge_value(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

fn blocked_recreates(state: &State) -> usize {
    state
        .progress
        .values()
        .flat_map(|progress| &progress.report.problems)
        .filter(|problem| {
            matches!(
                problem.reason,
                reason::RECREATE_HELD | reason::RECREATE_FAILED
            )
        })
        .count()
}

fn scrape(shared: &Shared) -> String {
    let metrics = &shared.metrics;
    for (queue, depth) in [
        (PROVISION_QUEUE, shared.provisioning.depth()),
        (STATUS_QUEUE, shared.reporting.depth()),
    ] {
        metrics
            .queue_depth
            .get_or_create(&vec![("queue", queue)])
            .set(gauge_value(depth));
    }
    let state = shared.state();
    if shared.client.is_leader() {
        metrics.leader.set(1);
        metrics
            .blocked_recreates
            .set(gauge_value(blocked_recreates(&state)));
    } else {
        metrics.leader.set(0);
        // What a standby remembers of its last term is out of date.
        metrics.blocked_recreates.set(0);
    }
    for ((kind, role), age) in state.freshness.ages(Instant::now()) {
        metrics
            .watch_age
            .get_or_create(&vec![("kind", kind.name()), ("role", role.label())])
            .set(gauge_value(age.as_secs()));
    }
    metrics
        .stale_watches
        .set(gauge_value(state.freshness.stale_count()));
    metrics
        .set_aside
        .set(gauge_value(state.engine.count_set_aside()));
    metrics.encode()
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
    let rules = Rules {
        limit: "http-connections",
        capacity: shared.installation.limits.http_connections.max(1),
        share: usize::MAX,
        // A probe is answered at once, so an older connection is one that is idle.
        grace: Duration::ZERO,
    };
    let seats = Seats::new(rules, &shared.metrics.alarms);
    accept::serve_each(listener, move |socket, client| {
        let (shared, hangup) = (shared.clone(), Hangup::default());
        let seat = seats.take(&client, &hangup, Instant::now());
        async move {
            tokio::select! {
                biased;
                () = serve_one(&shared, socket, client) => {}
                () = hangup.requested() => {}
            }
            drop(seat);
        }
    })
    .await;
}

async fn serve_one(shared: &Shared, socket: TcpStream, client: IpAddr) {
    let service = service_fn(|request: hyper::Request<_>| {
        std::future::ready(Ok::<_, Infallible>(answer(shared, request.uri().path())))
    });
    let connection = http1::Builder::new()
        .keep_alive(false)
        .header_read_timeout(None)
        .max_buf_size(MAX_REQUEST)
        .serve_connection(TokioIo::new(socket), service);
    let (limit, why) = match timeout(TIMEOUT, connection).await {
        Err(_) => ("http-request-time", "took too long"),
        Ok(Err(error)) if error.is_parse_too_large() => ("http-request-size", "is too large"),
        Ok(_) => return,
    };
    let what = format_args!("closed a connection of {client}: its request {why}");
    shared.metrics.alarms.ring(limit, what);
}
