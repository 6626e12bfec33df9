//! Envoy's bootstrap. Its lists are in Envoy Gateway's order, which users' patches index into.

use serde_json::{Value, json};

use super::overrides;
use crate::{
    api::{
        envoy_proxy::{IpFamily, MatchType, OtelMetrics},
        units::quantity,
    },
    flags::Installation,
    json::{items, items_mut, without_nulls},
    model::{Collector, READY_TABLE, Settings, XDS_PORT, ports},
};

pub const CONFIG_DIRECTORY: &str = "/etc/gatewright";
pub const TOKEN_DIRECTORY: &str = "/var/run/secrets/gatewright";
const METRICS_CLUSTER: &str = "prometheus_stats";

/// The ConfigMap's keys besides the bootstraps. Envoy reloads them when they change.
pub const FILES: [&str; 3] = ["ca.crt", "xds-ca.json", "xds-token.json"];

fn typed(name: &str, mut config: Value) -> Value {
    config["@type"] = format!("type.googleapis.com/envoy.{name}").into();
    config
}

fn socket(host: &str, port: u16) -> Value {
    json!({ "socket_address": { "address": host, "port_value": port, "ipv4_compat": (host == "::").then_some(true) } })
}

fn from_ads() -> Value {
    json!({ "ads": {}, "initial_fetch_timeout": "0s", "resource_api_version": "V3" })
}

pub fn files(
    installation: &Installation,
    ca_bundle: &str,
) -> impl Iterator<Item = (String, String)> {
    let secret = |body| {
        json!({ "resources": [typed("extensions.transport_sockets.tls.v3.Secret", body)] })
            .to_string()
    };
    let ca = secret(json!({ "name": "xds_trusted_ca", "validation_context": {
        "trusted_ca": { "filename": format!("{CONFIG_DIRECTORY}/ca.crt") },
        "match_typed_subject_alt_names": [{ "san_type": "DNS", "matcher": { "exact": installation.xds_name() } }],
    }}));
    let token = secret(
        json!({ "name": "xds_token", "generic_secret": { "secret": { "filename": format!("{TOKEN_DIRECTORY}/token") } } }),
    );
    FILES
        .into_iter()
        .map(str::to_owned)
        .zip([ca_bundle.to_owned(), ca, token])
}

/// `earlier_key` names the bootstrap that the proxy has now, if any.
pub fn build(
    installation: &Installation,
    settings: &Settings,
    earlier_key: &str,
) -> Result<Value, String> {
    // The first release served metrics on IPv4 whatever the cluster's family, and an upgrade must replace no pod.
    if settings.inherits_ipv6 {
        let as_released = with_metrics_on("0.0.0.0", installation, settings)?;
        if super::bootstrap_key(&as_released.to_string()) == earlier_key {
            return Ok(as_released);
        }
    }
    with_metrics_on(settings.bind_address(), installation, settings)
}

fn with_metrics_on(
    address: &str,
    installation: &Installation,
    settings: &Settings,
) -> Result<Value, String> {
    let base = without_nulls(base(installation, settings, address));
    let mut bootstrap =
        overrides::bootstrap(base, settings).map_err(|error| format!("spec.bootstrap.{error}"))?;
    follow_admin_port(&mut bootstrap);
    Ok(bootstrap)
}

/// Metrics come from the admin interface, wherever the user has moved it.
fn follow_admin_port(bootstrap: &mut Value) {
    let Some(admin) = bootstrap["admin"]["address"]["socket_address"]["port_value"].as_u64() else {
        return;
    };
    for cluster in items_mut(bootstrap, "/static_resources/clusters")
        .iter_mut()
        .filter(|cluster| cluster["name"] == METRICS_CLUSTER)
    {
        let port = cluster.pointer_mut("/load_assignment/endpoints/0/lb_endpoints/0/endpoint/address/socket_address/port_value");
        if let Some(port) = port.filter(|port| **port == ports::ADMIN) {
            *port = admin.into();
        }
    }
}

fn base(installation: &Installation, settings: &Settings, metrics_address: &str) -> Value {
    let metrics = &settings.spec.telemetry.metrics;
    let loopback = if settings.spec.ip_family == IpFamily::IPv6 {
        "::1"
    } else {
        "127.0.0.1"
    };
    let (mut listeners, mut clusters, mut sinks) = (Vec::new(), Vec::new(), Vec::new());
    if !metrics.prometheus.disable {
        listeners.push(metrics_listener(settings, metrics_address));
        clusters.push(cluster(METRICS_CLUSTER, "STATIC", loopback, ports::ADMIN));
    }
    for (index, sink) in metrics.sinks.iter().enumerate() {
        let Some(collector) = Collector::at(
            &sink.open_telemetry.location(),
            &installation.cluster_domain,
        ) else {
            continue;
        };
        let name = format!("otel_metric_sink_{index}");
        let mut cluster = cluster(&name, "STRICT_DNS", &collector.host, collector.port);
        cluster["typed_extension_protocol_options"] = http2(json!({}), Value::Null);
        clusters.push(cluster);
        sinks.push(metric_sink(&name, &collector, &sink.open_telemetry));
    }
    clusters.push(xds_cluster(installation));

    let patterns = metrics.matches.iter().map(|pattern| match pattern.r#type {
        MatchType::Exact => json!({ "exact": pattern.value }),
        MatchType::Prefix => json!({ "prefix": pattern.value }),
        MatchType::Suffix => json!({ "suffix": pattern.value }),
        MatchType::RegularExpression => json!({ "safe_regex": { "regex": pattern.value } }),
    });
    let matcher = (!metrics.matches.is_empty())
        .then(|| json!({ "inclusion_list": { "patterns": patterns.collect::<Vec<_>>() } }));

    let discard = typed(
        "extensions.access_loggers.file.v3.FileAccessLog",
        json!({ "path": "/dev/null" }),
    );
    json!({
        "admin": { "address": socket(loopback, ports::ADMIN), "access_log": [{ "name": "envoy.access_loggers.file", "typed_config": discard }] },
        "node": {},
        "stats_config": { "use_all_default_tags": true, "stats_matcher": matcher },
        "stats_sinks": (!sinks.is_empty()).then_some(sinks),
        "layered_runtime": { "layers": [{ "name": "global_config", "static_layer": {
            "re2.max_program_size.error_level": u32::MAX,
            "re2.max_program_size.warn_level": 1000,
        }}]},
        "dynamic_resources": {
            "ads_config": {
                "api_type": "DELTA_GRPC",
                "transport_api_version": "V3",
                "grpc_services": [{ "envoy_grpc": {
                    "cluster_name": "xds_cluster",
                    // Envoy's own pause between attempts grows to 30 s, and endpoints are stale meanwhile.
                    "retry_policy": { "retry_back_off": { "base_interval": "0.25s", "max_interval": "3s" } },
                }}],
                "set_node_on_first_message_only": true,
            },
            "lds_config": from_ads(),
            "cds_config": from_ads(),
        },
        "static_resources": { "listeners": listeners, "clusters": clusters },
        "overload_manager": overload_manager(settings),
    })
}

fn cluster(name: &str, r#type: &str, host: &str, port: u16) -> Value {
    let endpoints =
        json!([{ "lb_endpoints": [{ "endpoint": { "address": socket(host, port) } }] }]);
    json!({ "name": name, "type": r#type, "connect_timeout": "5s", "load_assignment": { "cluster_name": name, "endpoints": endpoints } })
}

fn http2(options: Value, filters: Value) -> Value {
    let config = json!({ "explicit_http_config": { "http2_protocol_options": options }, "http_filters": filters });
    json!({ "envoy.extensions.upstreams.http.v3.HttpProtocolOptions": typed("extensions.upstreams.http.v3.HttpProtocolOptions", config) })
}

fn xds_cluster(installation: &Installation) -> Value {
    let from_file = |name: &str, file: &str| json!({ "name": name, "sds_config": { "path_config_source": { "path": format!("{CONFIG_DIRECTORY}/{file}") }, "resource_api_version": "V3" } });
    let token = typed(
        "extensions.http.injected_credentials.generic.v3.Generic",
        json!({ "credential": from_file("xds_token", FILES[2]) }),
    );
    let injector = json!({ "overwrite": true, "credential": { "name": "envoy.http.injected_credentials.generic", "typed_config": token } });
    let filters = json!([
        { "name": "envoy.filters.http.credential_injector", "typed_config": typed("extensions.filters.http.credential_injector.v3.CredentialInjector", injector) },
        { "name": "envoy.filters.http.upstream_codec", "typed_config": typed("extensions.filters.http.upstream_codec.v3.UpstreamCodec", json!({})) },
    ]);
    let tls = json!({ "sni": installation.xds_name(), "common_tls_context": {
        "alpn_protocols": ["h2"],
        "tls_params": { "tls_minimum_protocol_version": "TLSv1_3", "tls_maximum_protocol_version": "TLSv1_3" },
        "validation_context_sds_secret_config": from_file("xds_trusted_ca", FILES[1]),
    }});
    let mut cluster = cluster(
        "xds_cluster",
        "STRICT_DNS",
        &format!(
            "{}.{}.",
            installation.xds_name(),
            installation.cluster_domain
        ),
        XDS_PORT,
    );
    cluster["transport_socket"] = json!({ "name": "envoy.transport_sockets.tls", "typed_config": typed("extensions.transport_sockets.tls.v3.UpstreamTlsContext", tls) });
    cluster["typed_extension_protocol_options"] = http2(
        json!({ "connection_keepalive": { "interval": "10s", "timeout": "10s" } }),
        filters,
    );
    // Each new stream gets a new connection, and so a new pick among the controller's replicas.
    let options = &mut cluster["typed_extension_protocol_options"]["envoy.extensions.upstreams.http.v3.HttpProtocolOptions"];
    options["common_http_protocol_options"] = json!({ "max_requests_per_connection": 1 });
    cluster
}

fn metric_sink(cluster: &str, collector: &Collector, spec: &OtelMetrics) -> Value {
    let headers: Vec<_> =
        spec.headers.iter().map(|header| json!({ "key": header.name.to_lowercase(), "value": header.value.replace('%', "%%") })).collect();
    let detector = typed(
        "extensions.tracers.opentelemetry.resource_detectors.v3.StaticConfigResourceDetectorConfig",
        json!({ "attributes": spec.resource_attributes }),
    );
    let detectors = json!([{ "name": "envoy.tracers.opentelemetry.resource_detectors.static_config", "typed_config": detector }]);
    let config = json!({
        "grpc_service": { "envoy_grpc": { "cluster_name": cluster, "authority": collector.host.trim_end_matches('.') }, "initial_metadata": headers },
        "report_counters_as_deltas": spec.report_counters_as_deltas,
        "report_histograms_as_deltas": spec.report_histograms_as_deltas,
        "resource_detectors": (!spec.resource_attributes.is_empty()).then_some(detectors),
    });
    json!({ "name": "envoy.stat_sinks.open_telemetry", "typed_config": typed("extensions.stat_sinks.open_telemetry.v3.SinkConfig", config) })
}

/// A listener that answers one route.
fn helper_listener(name: &str, address: Value, route: Value, filter: Option<Value>) -> Value {
    let router = json!({ "name": "envoy.filters.http.router", "typed_config": typed("extensions.filters.http.router.v3.Router", json!({})) });
    let manager = json!({
        "stat_prefix": name,
        "normalize_path": true,
        "route_config": { "virtual_hosts": [{ "name": name, "domains": ["*"], "routes": [route] }] },
        "http_filters": filter.into_iter().chain([router]).collect::<Vec<_>>(),
    });
    let manager = typed(
        "extensions.filters.network.http_connection_manager.v3.HttpConnectionManager",
        manager,
    );
    let chain = json!({ "filters": [{ "name": "envoy.filters.network.http_connection_manager", "typed_config": manager }] });
    json!({ "name": name, "address": address, "bypass_overload_manager": true, "ignore_global_conn_limit": true, "filter_chains": [chain] })
}

fn metrics_listener(settings: &Settings, address: &str) -> Value {
    let compressor = settings.spec.telemetry.metrics.prometheus.compression.as_ref().map(|compression| {
        let codec = format!("{:?}", compression.r#type);
        let library = typed(&format!("extensions.compression.{}.compressor.v3.{codec}", codec.to_lowercase()), json!({}));
        let config = json!({
            "compressor_library": { "name": "text_optimized", "typed_config": library },
            "response_direction_config": { "common_config": { "min_content_length": quantity(&compression.min_content_length).map(|bytes| bytes as u32) } },
        });
        json!({ "name": "envoy.filters.http.compressor", "typed_config": typed("extensions.filters.http.compressor.v3.Compressor", config) })
    });
    let route = json!({
        "match": { "path": "/stats/prometheus", "headers": [{ "name": ":method", "string_match": { "exact": "GET" } }] },
        "route": { "cluster": METRICS_CLUSTER },
    });
    helper_listener(
        "gatewright-metrics",
        socket(address, settings.metrics_port()),
        route,
        compressor,
    )
}

/// Envoy accepts on it only once its first configuration is complete. Envoy counts a rejected
/// resource as delivered, so with our own server the route comes last, by xDS. It is bound to the pod's
/// own address, which is the one that the kubelet probes, whatever its family.
pub fn readiness_listener(
    installation: &Installation,
    settings: &Settings,
    bootstrap: &Value,
) -> Value {
    let route = json!({ "match": { "path": "/ready" }, "direct_response": { "status": 200 } });
    let mut listener = helper_listener(
        "gatewright-readiness",
        socket("$(ENVOY_POD_IP)", settings.readiness_port()),
        route,
        None,
    );
    if uses_our_xds(installation, bootstrap) {
        let manager = &mut listener["filter_chains"][0]["filters"][0]["typed_config"];
        manager["route_config"] = Value::Null;
        manager["rds"] = json!({ "route_config_name": READY_TABLE, "config_source": from_ads() });
    }
    without_nulls(listener)
}

pub fn uses_our_xds(installation: &Installation, bootstrap: &Value) -> bool {
    let dynamic = &bootstrap["dynamic_resources"];
    let server = &dynamic["ads_config"]["grpc_services"][0]["envoy_grpc"]["cluster_name"];
    let is_ours = |cluster: &Value| {
        cluster["name"] == *server
            && overrides::host_of(cluster).starts_with(&installation.xds_name())
    };
    items(&bootstrap["static_resources"]["clusters"])
        .iter()
        .any(is_ours)
        && ["lds_config", "cds_config"]
            .iter()
            .all(|source| dynamic[source]["ads"].is_object())
}

fn overload_manager(settings: &Settings) -> Value {
    let connections = typed(
        "extensions.resource_monitors.downstream_connections.v3.DownstreamConnectionsConfig",
        json!({ "max_active_downstream_connections": 50000 }),
    );
    let mut monitors = vec![
        json!({ "name": "envoy.resource_monitors.global_downstream_max_connections", "typed_config": connections }),
    ];
    let mut actions = None;
    if let Some(limit) = quantity(&settings.workload().container.resources["limits"]["memory"])
        .filter(|limit| *limit >= 2.0)
    {
        let name = "envoy.resource_monitors.fixed_heap";
        let heap = typed(
            "extensions.resource_monitors.fixed_heap.v3.FixedHeapConfig",
            json!({ "max_heap_size_bytes": (limit * 0.8) as u64 }),
        );
        monitors.push(json!({ "name": name, "typed_config": heap }));
        let at = |action: &str, share: f64| json!({ "name": format!("envoy.overload_actions.{action}"), "triggers": [{ "name": name, "threshold": { "value": share } }] });
        actions = Some([at("shrink_heap", 0.95), at("stop_accepting_requests", 0.98)]);
    }
    json!({ "refresh_interval": "0.25s", "resource_monitors": monitors, "actions": actions })
}
