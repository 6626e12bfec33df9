//! The bootstrap before the user's changes. Its lists are in Envoy Gateway's order, which users'
//! patches index into.

use serde_json::{Value, json};

use super::{
    clusters, listeners,
    parts::{extension, socket},
    xds,
};
use crate::{
    api::{
        envoy_proxy::{IpFamily, MatchType, OtelMetrics, StringMatch},
        units::quantity,
    },
    flags::Installation,
    model::{Collector, Settings, ports},
};

/// What a metric sink adds, as work: its cluster and configuration, and a copy of each.
pub const SINK_WEIGHT: usize = 1000;

const MAX_CONNECTIONS: u32 = 50_000;

/// The share of the container's memory limit that Envoy's heap may take.
const HEAP_SHARE: f64 = 0.8;
/// The shares of the heap at which Envoy frees what it can, and then turns requests away.
const SHRINK_HEAP_AT: f64 = 0.95;
const REFUSE_REQUESTS_AT: f64 = 0.98;

/// Unset fields are null.
pub fn build(installation: &Installation, settings: &Settings, metrics_host: &str) -> Value {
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
    for (index, sink) in metrics.sinks.iter().enumerate() {
        let sink = &sink.open_telemetry;
        if let Some(collector) = Collector::at(&sink.location(), &installation.cluster_domain) {
            let name = format!("otel_metric_sink_{index}");
            static_clusters.push(collector_cluster(&name, &collector));
            sinks.push(metric_sink(&name, &collector, sink));
        }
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

fn collector_cluster(name: &str, collector: &Collector) -> Value {
    let mut cluster = clusters::build(name, "STRICT_DNS", &collector.host, collector.port);
    let http2 = json!({ "explicit_http_config": { "http2_protocol_options": {} } });
    clusters::set_http_options(&mut cluster, http2);
    cluster
}

fn metric_sink(cluster: &str, collector: &Collector, spec: &OtelMetrics) -> Value {
    let mut headers = Vec::new();
    for header in &spec.headers {
        // Envoy would read a single percent sign as the start of a command operator.
        let value = header.value.replace('%', "%%");
        headers.push(json!({ "key": header.name.to_lowercase(), "value": value }));
    }
    let authority = collector.host.trim_end_matches('.');
    let mut config = json!({
        "grpc_service": {
            "envoy_grpc": { "cluster_name": cluster, "authority": authority },
            "initial_metadata": headers,
        },
        "report_counters_as_deltas": spec.report_counters_as_deltas,
        "report_histograms_as_deltas": spec.report_histograms_as_deltas,
    });
    if !spec.resource_attributes.is_empty() {
        let detector = extension(
            "envoy.tracers.opentelemetry.resource_detectors.static_config",
            "extensions.tracers.opentelemetry.resource_detectors.v3.StaticConfigResourceDetectorConfig",
            json!({ "attributes": spec.resource_attributes }),
        );
        config["resource_detectors"] = json!([detector]);
    }
    extension(
        "envoy.stat_sinks.open_telemetry",
        "extensions.stat_sinks.open_telemetry.v3.SinkConfig",
        config,
    )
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
