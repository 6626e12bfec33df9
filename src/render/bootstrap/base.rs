//! The bootstrap before the user's changes. Its lists are in Envoy Gateway's order, which users'
//! patches index into.

use serde_json::{Value, json};

use super::{
    clusters, listeners, metric_sinks,
    parts::{extension, socket},
    xds,
};
use crate::{
    api::{
        envoy_proxy::{IpFamily, MatchType, StringMatch},
        units::quantity,
    },
    flags::Installation,
    model::{Blueprint, Settings, ports},
};

const MAX_CONNECTIONS: u32 = 50_000;

/// The share of the container's memory limit that Envoy's heap may take.
const HEAP_SHARE: f64 = 0.8;
/// The shares of the heap at which Envoy frees what it can, and then turns requests away.
const SHRINK_HEAP_AT: f64 = 0.95;
const REFUSE_REQUESTS_AT: f64 = 0.98;

/// Unset fields are null.
pub fn build(
    installation: &Installation,
    settings: &Settings,
    blueprint: &Blueprint,
    metrics_host: &str,
) -> Value {
    let metrics = &settings.spec.telemetry.metrics;
    let loopback = if settings.spec.ip_family == IpFamily::IPv6 {
        "::1"
    } else {
        "127.0.0.1"
    };
    let mut static_listeners = Vec::new();
    let mut static_clusters = Vec::new();
    let mut sinks = Vec::new();
    if !metrics.prometheus.disable {
        static_listeners.push(listeners::metrics(settings, metrics_host));
        let admin = clusters::build(clusters::METRICS, "STATIC", loopback, ports::ADMIN);
        static_clusters.push(admin);
    }
    for (index, spec) in metrics.sinks.iter().enumerate() {
        let sink = metric_sinks::build(installation, blueprint, index, &spec.open_telemetry);
        static_clusters.push(sink.cluster);
        sinks.push(sink.config);
    }
    static_clusters.push(xds::cluster(installation));

    let discard = extension(
        "envoy.access_loggers.file",
        "extensions.access_loggers.file.v3.FileAccessLog",
        json!({ "path": "/dev/null" }),
    );
    let mut bootstrap = json!({
        "admin": { "address": socket(loopback, ports::ADMIN), "access_log": [discard] },
        "node": {},
        "stats_config": { "use_all_default_tags": true },
        "layered_runtime": { "layers": [{ "name": "global_config", "static_layer": {
            "re2.max_program_size.error_level": u32::MAX,
            "re2.max_program_size.warn_level": 1000,
        }}]},
        "dynamic_resources": xds::dynamic_resources(),
        "static_resources": { "listeners": static_listeners, "clusters": static_clusters },
        "overload_manager": overload_manager(settings),
    });
    if !metrics.matches.is_empty() {
        let patterns: Vec<_> = metrics.matches.iter().map(string_matcher).collect();
        bootstrap["stats_config"]["stats_matcher"] =
            json!({ "inclusion_list": { "patterns": patterns } });
    }
    if !sinks.is_empty() {
        bootstrap["stats_sinks"] = sinks.into();
    }
    bootstrap
}

fn string_matcher(pattern: &StringMatch) -> Value {
    match pattern.r#type {
        MatchType::Exact => json!({ "exact": pattern.value }),
        MatchType::Prefix => json!({ "prefix": pattern.value }),
        MatchType::Suffix => json!({ "suffix": pattern.value }),
        MatchType::RegularExpression => json!({ "safe_regex": { "regex": pattern.value } }),
    }
}

fn overload_manager(settings: &Settings) -> Value {
    const HEAP_MONITOR: &str = "envoy.resource_monitors.fixed_heap";
    let connections = extension(
        "envoy.resource_monitors.global_downstream_max_connections",
        "extensions.resource_monitors.downstream_connections.v3.DownstreamConnectionsConfig",
        json!({ "max_active_downstream_connections": MAX_CONNECTIONS }),
    );
    let Some(max_heap) = max_heap_bytes(settings) else {
        return json!({ "refresh_interval": "0.25s", "resource_monitors": [connections] });
    };
    let heap = extension(
        HEAP_MONITOR,
        "extensions.resource_monitors.fixed_heap.v3.FixedHeapConfig",
        json!({ "max_heap_size_bytes": max_heap }),
    );
    let action = |name: &str, share: f64| {
        json!({
            "name": format!("envoy.overload_actions.{name}"),
            "triggers": [{ "name": HEAP_MONITOR, "threshold": { "value": share } }],
        })
    };
    json!({
        "refresh_interval": "0.25s",
        "resource_monitors": [connections, heap],
        "actions": [
            action("shrink_heap", SHRINK_HEAP_AT),
            action("stop_accepting_requests", REFUSE_REQUESTS_AT),
        ],
    })
}

#[expect(
    clippy::cast_possible_truncation,
    clippy::cast_sign_loss,
    reason = "the limit is positive, and the cast rounds down and saturates"
)]
fn max_heap_bytes(settings: &Settings) -> Option<u64> {
    // Envoy refuses a heap of no bytes, which is what a smaller limit could round down to.
    const LEAST_LIMIT: f64 = 2.0;
    let limit = quantity(&settings.workload().container.resources["limits"]["memory"])?;
    if limit < LEAST_LIMIT {
        return None;
    }
    Some((limit * HEAP_SHARE) as u64)
}
