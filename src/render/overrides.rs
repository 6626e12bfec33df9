//! Users' changes to objects and to the bootstrap.

use serde_json::{Value, json};

use super::bootstrap::{CONFIG_DIRECTORY, readiness_listener};
use crate::{
    api::envoy_proxy::{BootstrapType, JsonPatch, Patch},
    flags::Installation,
    json::{items, items_mut, map_at, set, text},
    merge,
    model::Settings,
    yaml,
};

const SECTIONS: &[&str] = &[
    "admin",
    "application_log_config",
    "bootstrap_extensions",
    "certificate_provider_instances",
    "cluster_manager",
    "config_sources",
    "default_config_source",
    "default_regex_engine",
    "default_socket_interface",
    "deferred_stat_options",
    "dns_resolution_config",
    "dynamic_resources",
    "enable_dispatcher_stats",
    "enable_worker_cpu_affinity",
    "fatal_actions",
    "flags_path",
    "grpc_async_client_manager_config",
    "hds_config",
    "header_prefix",
    "inline_headers",
    "layered_runtime",
    "listener_manager",
    "memory_allocator_manager",
    "node",
    "node_context_params",
    "overload_manager",
    "perf_tracing_file_path",
    "static_resources",
    "stats_config",
    "stats_eviction_interval",
    "stats_flush_interval",
    "stats_flush_on_admin",
    "stats_server_version_override",
    "stats_sinks",
    "tracing",
    "typed_dns_resolver_config",
    "use_tcp_for_dns_lookups",
    "watchdog",
    "watchdogs",
    "xds_config_tracker_extension",
    "xds_delegate_extension",
];

const CLUSTERS: &str = "/static_resources/clusters";
const XDS_CLUSTER: &str = "xds_cluster";

pub fn patch(object: &mut Value, patch: &Patch) -> Result<(), String> {
    match patch.r#type.as_deref() {
        _ if !patch.value.is_object() => Err("patch.value: must be an object".into()),
        None | Some("StrategicMerge") => {
            merge::strategic(object, &patch.value).map_err(|error| format!("patch.value.{error}"))
        }
        Some("JSONMerge") => {
            json_patch::merge(object, &patch.value);
            Ok(())
        }
        Some(other) => Err(format!(
            "patch.type: {other:?} is neither StrategicMerge nor JSONMerge"
        )),
    }
}

pub fn bootstrap(base: Value, settings: &Settings) -> Result<Value, String> {
    let Some(spec) = &settings.spec.bootstrap else {
        return Ok(base);
    };
    let parse = || match yaml::parse(spec.value.as_deref().unwrap_or_default()) {
        Ok(value) if value.is_object() => Ok(snake_case(value)),
        Ok(_) => Err("value: must be a YAML mapping".to_owned()),
        Err(error) => Err(format!("value: line {}: {}", error.line, error.message)),
    };
    let (field, result) = match spec.r#type {
        BootstrapType::Merge => ("value", protobuf_merge(base, parse()?)),
        BootstrapType::Replace => ("value", redirect(parse()?, &base)),
        BootstrapType::JSONPatch => (
            "jsonPatches",
            snake_case(patch_by_position(base, &spec.json_patches)?),
        ),
    };
    check(&result, settings).map_err(|error| format!("{field}: {error}"))?;
    Ok(result)
}

/// The values of `--config-path` and `--config-yaml`, which Envoy merges.
///
/// Envoy Gateway passes the whole bootstrap as an argument, where the kubelet fills in `$(NAME)`.
/// A user's bootstrap that counts on this goes the same way; any other stays text in its file.
pub fn split_bootstrap(
    installation: &Installation,
    settings: &Settings,
    bootstrap: &Value,
) -> (Option<String>, String) {
    let readiness = json!({ "static_resources": { "listeners": [readiness_listener(installation, settings, bootstrap)] } });
    let written = settings
        .spec
        .bootstrap
        .as_ref()
        .map(|spec| format!("{:?}{:?}", spec.value, spec.json_patches))
        .unwrap_or_default();
    if written.contains("$(") {
        (
            None,
            protobuf_merge(bootstrap.clone(), readiness).to_string(),
        )
    } else {
        (
            Some(format!("{CONFIG_DIRECTORY}/bootstrap.json")),
            readiness.to_string(),
        )
    }
}

/// Protobuf's JSON allows either spelling of a field, but not both at once. The maps and packed
/// messages inside are left as written.
fn snake_case(value: Value) -> Value {
    const OPAQUE: &[&str] = &[
        "typed_config",
        "static_layer",
        "metadata",
        "typed_extension_protocol_options",
        "typed_per_filter_config",
        "certificate_provider_instances",
        "dynamic_parameters",
    ];
    match value {
        Value::Object(fields) => (fields.into_iter())
            .map(|(key, field)| {
                let key: String = key
                    .chars()
                    .flat_map(|c| {
                        c.is_ascii_uppercase()
                            .then_some('_')
                            .into_iter()
                            .chain([c.to_ascii_lowercase()])
                    })
                    .collect();
                let field = if OPAQUE.contains(&key.as_str()) {
                    field
                } else {
                    snake_case(field)
                };
                (key, field)
            })
            .collect(),
        Value::Array(items) => items.into_iter().map(snake_case).collect(),
        scalar => scalar,
    }
}

fn protobuf_merge(base: Value, overlay: Value) -> Value {
    match (base, overlay) {
        (Value::Object(mut base), Value::Object(overlay)) if !overlay.contains_key("@type") => {
            for (key, value) in overlay {
                let below = base.remove(&key).unwrap_or_default();
                base.insert(key, protobuf_merge(below, value));
            }
            Value::Object(base)
        }
        (Value::Array(base), Value::Array(overlay)) => base.into_iter().chain(overlay).collect(),
        (base, Value::Null) => base,
        (_, overlay) => overlay,
    }
}

pub fn host_of(cluster: &Value) -> &str {
    let host = cluster.pointer(
        "/load_assignment/endpoints/0/lb_endpoints/0/endpoint/address/socket_address/address",
    );
    host.and_then(Value::as_str).unwrap_or_default()
}

fn dials_envoy_gateway(cluster: &Value) -> bool {
    host_of(cluster).split('.').next() == Some("envoy-gateway")
}

/// A bootstrap copied from Envoy Gateway dials its controller: point it at ours. Any other xDS
/// server is the user's own, and stays.
fn redirect(mut bootstrap: Value, base: &Value) -> Value {
    let ours = base
        .pointer(CLUSTERS)
        .and_then(|clusters| items(clusters).last());
    let theirs = items_mut(&mut bootstrap, CLUSTERS)
        .iter_mut()
        .find(|cluster| cluster["name"] == XDS_CLUSTER && dials_envoy_gateway(cluster));
    let (Some(theirs), Some(ours)) = (theirs, ours) else {
        return bootstrap;
    };
    *theirs = ours.clone();
    set(
        &mut bootstrap,
        &["dynamic_resources"],
        base["dynamic_resources"].clone(),
    );
    if let Some(Value::Array(clusters)) = bootstrap.pointer_mut(CLUSTERS) {
        clusters.retain(|cluster| !dials_envoy_gateway(cluster));
    }
    bootstrap
}

/// The JSON pointer of each match. Unions, repeated descents and queries from the root inside a
/// filter each multiply the work, and one tenant's query must not stall the controller.
fn locate(query: &str, bootstrap: &Value) -> Result<Vec<String>, &'static str> {
    let relative = query.strip_prefix('$').unwrap_or(query);
    if relative.matches("..").count() > 1
        || relative.contains([',', '$'])
        || relative.matches(['(', '[']).count() > 16
    {
        return Err("may have one .., 16 brackets, and no comma or inner $");
    }
    let dot = if relative.is_empty() || relative.starts_with(['.', '[']) {
        ""
    } else {
        "."
    };
    let query = serde_json_path::JsonPath::parse(&format!("${dot}{relative}"))
        .map_err(|_| "is not an RFC 9535 query")?;
    let matches = query.query_located(bootstrap);
    match matches.len() {
        1..=100 => Ok(matches
            .locations()
            .map(|location| location.to_json_pointer())
            .collect()),
        _ => Err("must match between 1 and 100 places"),
    }
}

/// Envoy Gateway has a cluster for zone-aware routing just before `xds_cluster`. A stand-in keeps
/// the positions the same while the patches run.
fn patch_by_position(mut bootstrap: Value, patches: &[JsonPatch]) -> Result<Value, String> {
    let stand_in = json!({ "name": "local-cluster" });
    if let Some(Value::Array(clusters)) = bootstrap.pointer_mut(CLUSTERS) {
        clusters.insert(clusters.len().saturating_sub(1), stand_in.clone());
    }
    for (index, patch) in patches.iter().enumerate() {
        let refuse = |error: String| format!("jsonPatches[{index}]: {error}");
        let bases = match &patch.json_path {
            Some(query) => {
                locate(query, &bootstrap).map_err(|error| refuse(format!("jsonPath {error}")))?
            }
            None => vec![String::new()],
        };
        // From the back, so that a removal does not move the later matches.
        for base in bases.iter().rev() {
            let relative = patch.path.as_deref().unwrap_or_default();
            let path = if base.is_empty() || relative.is_empty() || relative.starts_with('/') {
                format!("{base}{relative}")
            } else {
                format!("{base}/{relative}")
            };
            let operation =
                json!({ "op": patch.op, "path": path, "from": patch.from, "value": patch.value });
            let operation =
                serde_json::from_value(operation).map_err(|error| refuse(error.to_string()))?;
            json_patch::patch(&mut bootstrap, &[operation])
                .map_err(|error| refuse(format!("{path}: {}", error.kind)))?;
            // Copies can double the size, or the depth, at each step.
            if patch.op != "test" && !yaml::is_modest(&bootstrap) {
                return Err(refuse("the bootstrap grows too large".into()));
            }
        }
    }
    if let Some(Value::Array(clusters)) = bootstrap.pointer_mut(CLUSTERS) {
        clusters.retain(|cluster| *cluster != stand_in);
        if clusters
            .iter()
            .any(|cluster| cluster["name"] == stand_in["name"])
        {
            return Err("jsonPatches: they change the position of Envoy Gateway's local cluster, which does not exist here; select the cluster with jsonPath".into());
        }
    }
    map_at(&mut bootstrap, &[]);
    Ok(bootstrap)
}

fn check(bootstrap: &Value, settings: &Settings) -> Result<(), String> {
    if let Some((section, _)) = bootstrap
        .as_object()
        .into_iter()
        .flatten()
        .find(|(section, _)| !SECTIONS.contains(&section.as_str()))
    {
        return Err(format!("{section} is not a field of Envoy's bootstrap"));
    }
    let clusters = bootstrap.pointer(CLUSTERS).map_or(&[][..], items);
    let count = |name: &Value| {
        clusters
            .iter()
            .filter(|cluster| cluster["name"] == *name)
            .count()
    };
    if let Some(cluster) = clusters.iter().find(|cluster| count(&cluster["name"]) > 1) {
        return Err(format!(
            "two clusters are named {}; Merge appends to lists",
            cluster["name"]
        ));
    }
    let servers = items(&bootstrap["dynamic_resources"]["ads_config"]["grpc_services"]);
    if let Some(name) = servers
        .iter()
        .map(|server| &server["envoy_grpc"]["cluster_name"])
        .find(|name| !name.is_null() && count(name) == 0)
    {
        return Err(format!(
            "dynamic_resources.ads_config uses the cluster {name}, which is not defined"
        ));
    }
    if bootstrap["dynamic_resources"].is_null()
        && items(&bootstrap["static_resources"]["listeners"]).is_empty()
    {
        return Err("has neither dynamic_resources nor listeners; to add to the default bootstrap, set type to Merge".into());
    }
    let whole = bootstrap.to_string();
    let workload = settings.workload();
    let is_mounted = |directory: &str| {
        let patched = workload
            .patch
            .is_some_and(|patch| patch.value.to_string().contains(directory));
        patched
            || workload
                .container
                .volume_mounts
                .iter()
                .any(|mount| text(mount, &["mountPath"]).starts_with(directory))
    };
    match ["/sds", "/certs"]
        .into_iter()
        .find(|directory| whole.contains(&format!("\"{directory}/")) && !is_mounted(directory))
    {
        Some(directory) => Err(format!(
            "refers to files under {directory}, which only Envoy Gateway's pods have"
        )),
        None => Ok(()),
    }
}
