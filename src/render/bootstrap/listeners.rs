//! The two listeners that are not a Gateway's: metrics and readiness.

use serde_json::{Value, json};

use super::{
    clusters,
    parts::{extension, from_ads, socket},
};
use crate::{
    api::{envoy_proxy::Compression, units::quantity},
    json::without_nulls,
    model::{READY_TABLE, Settings},
};

pub fn metrics(settings: &Settings, host: &str) -> Value {
    let route = json!({
        "match": {
            "path": "/stats/prometheus",
            "headers": [{ "name": ":method", "string_match": { "exact": "GET" } }],
        },
        "route": { "cluster": clusters::METRICS },
    });
    let mut filters = Vec::new();
    if let Some(compression) = &settings.spec.telemetry.metrics.prometheus.compression {
        filters.push(compressor(compression));
    }
    let address = socket(host, settings.metrics_port());
    with_one_route("gatewright-metrics", &address, &route, filters)
}

fn compressor(compression: &Compression) -> Value {
    let codec = compression.r#type.name();
    let package = codec.to_lowercase();
    let library = format!("extensions.compression.{package}.compressor.v3.{codec}");
    #[expect(
        clippy::cast_possible_truncation,
        clippy::cast_sign_loss,
        reason = "the cast rounds down and saturates, which suits a threshold"
    )]
    let min_length = quantity(&compression.min_content_length).map(|bytes| bytes as u32);
    extension(
        "envoy.filters.http.compressor",
        "extensions.filters.http.compressor.v3.Compressor",
        json!({
            "compressor_library": extension("text_optimized", &library, json!({})),
            "response_direction_config": { "common_config": { "min_content_length": min_length } },
        }),
    )
}

/// Envoy accepts on it only once its first configuration is complete. Envoy counts a rejected
/// resource as delivered, so with our own server the route comes last, by xDS.
pub fn readiness(settings: &Settings, uses_our_xds: bool) -> Value {
    let route = json!({ "match": { "path": "/ready" }, "direct_response": { "status": 200 } });
    // The pod's own address is the one that the kubelet probes, whatever its family.
    let address = socket("$(ENVOY_POD_IP)", settings.readiness_port());
    let mut listener = with_one_route("gatewright-readiness", &address, &route, Vec::new());
    if uses_our_xds {
        let manager = &mut listener["filter_chains"][0]["filters"][0]["typed_config"];
        manager["route_config"] = Value::Null;
        manager["rds"] = json!({ "route_config_name": READY_TABLE, "config_source": from_ads() });
    }
    without_nulls(listener)
}

fn with_one_route(name: &str, address: &Value, route: &Value, mut filters: Vec<Value>) -> Value {
    filters.push(extension(
        "envoy.filters.http.router",
        "extensions.filters.http.router.v3.Router",
        json!({}),
    ));
    let host = json!({ "name": name, "domains": ["*"], "routes": [route] });
    let manager = extension(
        "envoy.filters.network.http_connection_manager",
        "extensions.filters.network.http_connection_manager.v3.HttpConnectionManager",
        json!({
            "stat_prefix": name,
            "normalize_path": true,
            "route_config": { "virtual_hosts": [host] },
            "http_filters": filters,
        }),
    );
    json!({
        "name": name,
        "address": address,
        "bypass_overload_manager": true,
        "ignore_global_conn_limit": true,
        "filter_chains": [{ "filters": [manager] }],
    })
}
