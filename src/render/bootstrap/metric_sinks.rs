//! The sinks that statistics are pushed to. Envoy takes them only from its bootstrap.

use serde_json::{Value, json};

use super::{clusters, parts::extension};
use crate::{
    api::envoy_proxy::OtelMetrics,
    flags::Installation,
    model::{
        Blueprint, Collector,
        settings::{Signal, reference_id},
    },
};

/// What one adds, as work: its cluster and configuration, and a copy of each.
pub const WEIGHT: usize = 1000;

pub struct Sink {
    pub cluster: Value,
    pub config: Value,
}

pub fn build(
    installation: &Installation,
    blueprint: &Blueprint,
    index: usize,
    spec: &OtelMetrics,
) -> Sink {
    let name = format!("otel_metric_sink_{index}");
    let location = spec.location();
    let first = Collector::at(&location, &installation.cluster_domain);
    let resolved = location.references.first().and_then(|reference| {
        let authorities = &blueprint.metric_authorities;
        authorities.get(&reference_id(reference))
    });
    let cluster = match &first {
        Some(first) if location.is_plain() && resolved.is_none() => by_name(&name, first),
        _ => leading_to(&name, &Signal::Metrics { sink: index }.cluster_name()),
    };
    let of_first = first.as_ref().map(Collector::authority);
    let authority = resolved.map(String::as_str).or(of_first);
    Sink {
        cluster,
        config: config(&name, authority.unwrap_or_default(), spec),
    }
}

/// A sink's cluster has to be static. This one stands for a cluster that comes by xDS, so that
/// endpoints and certificates can change while the pods stay.
fn leading_to(name: &str, dynamic: &str) -> Value {
    json!({
        "name": name,
        "connect_timeout": "5s",
        "lb_policy": "CLUSTER_PROVIDED",
        "cluster_type": extension(
            "envoy.clusters.aggregate",
            "extensions.clusters.aggregate.v3.ClusterConfig",
            json!({ "clusters": [dynamic] }),
        ),
    })
}

fn by_name(name: &str, collector: &Collector) -> Value {
    let mut cluster = clusters::build(name, "STRICT_DNS", &collector.host, collector.port);
    let http2 = json!({ "explicit_http_config": { "http2_protocol_options": {} } });
    clusters::set_http_options(&mut cluster, http2);
    cluster
}

fn config(cluster: &str, authority: &str, spec: &OtelMetrics) -> Value {
    let mut headers = Vec::new();
    for header in &spec.headers {
        // Envoy would read a single percent sign as the start of a command operator.
        let value = header.value.replace('%', "%%");
        headers.push(json!({ "key": header.name.to_lowercase(), "value": value }));
    }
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
