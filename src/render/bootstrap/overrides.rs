//! The user's changes to the bootstrap. Errors' paths start inside `spec.bootstrap`.

use serde_json::{Map, Value, json};
use serde_json_path::{JsonPath, NormalizedPath};

use super::clusters;
use crate::{
    api::envoy_proxy::{BootstrapType, JsonPatch},
    field_error::{FieldError, require},
    json::{items, items_mut, map_at, set, text},
    model::Settings,
    yaml,
};

/// The top-level fields of Envoy's bootstrap.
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

pub fn apply(base: Value, settings: &Settings) -> Result<Value, FieldError> {
    let Some(spec) = &settings.spec.bootstrap else {
        return Ok(base);
    };
    let value = spec.value.as_deref().unwrap_or_default();
    let (field, result) = match spec.r#type {
        BootstrapType::Merge => ("value", protobuf_merge(base, parse(value)?)),
        BootstrapType::Replace => ("value", redirect(parse(value)?, &base)),
        BootstrapType::JSONPatch => (
            "jsonPatches",
            snake_case(apply_json_patches(base, &spec.json_patches)?),
        ),
    };
    check(&result, settings).map_err(|error| error.within(field))?;
    Ok(result)
}

fn parse(text: &str) -> Result<Value, FieldError> {
    let value = yaml::parse(text).map_err(|yaml::Error { line, message }| {
        FieldError::new("value", format!("line {line}: {message}"))
    })?;
    require(value.is_object(), "value", "must be a YAML mapping")?;
    Ok(snake_case(value))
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
        Value::Object(fields) => {
            let mut renamed = Map::new();
            for (name, field) in fields {
                let name = snake_case_name(&name);
                if OPAQUE.contains(&name.as_str()) {
                    renamed.insert(name, field);
                } else {
                    renamed.insert(name, snake_case(field));
                }
            }
            Value::Object(renamed)
        }
        Value::Array(items) => items.into_iter().map(snake_case).collect(),
        scalar => scalar,
    }
}

fn snake_case_name(name: &str) -> String {
    let mut renamed = String::new();
    for character in name.chars() {
        if character.is_ascii_uppercase() {
            renamed.push('_');
        }
        renamed.push(character.to_ascii_lowercase());
    }
    renamed
}

/// As protobuf merges messages: lists are appended to, and a packed message is replaced whole.
pub fn protobuf_merge(base: Value, overlay: Value) -> Value {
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

fn dials_envoy_gateway(cluster: &Value) -> bool {
    clusters::host(cluster).split('.').next() == Some("envoy-gateway")
}

/// A bootstrap copied from Envoy Gateway dials its controller: point it at ours. Any other xDS
/// server is the user's own, and stays.
fn redirect(mut bootstrap: Value, base: &Value) -> Value {
    let ours = base
        .pointer(clusters::STATIC)
        .and_then(|clusters| items(clusters).last());
    let theirs = items_mut(&mut bootstrap, clusters::STATIC)
        .iter_mut()
        .find(|cluster| cluster["name"] == clusters::XDS && dials_envoy_gateway(cluster));
    let (Some(theirs), Some(ours)) = (theirs, ours) else {
        return bootstrap;
    };
    *theirs = ours.clone();
    set(
        &mut bootstrap,
        &["dynamic_resources"],
        base["dynamic_resources"].clone(),
    );
    if let Some(Value::Array(clusters)) = bootstrap.pointer_mut(clusters::STATIC) {
        clusters.retain(|cluster| !dials_envoy_gateway(cluster));
    }
    bootstrap
}

/// The JSON pointer of each match. Unions, repeated descents and queries from the root inside a
/// filter each multiply the work, and one tenant's query must not stall the controller.
fn locate(query: &str, bootstrap: &Value) -> Result<Vec<String>, FieldError> {
    const MAX_BRACKETS: usize = 16;
    const MAX_MATCHES: usize = 100;
    let relative = query.strip_prefix('$').unwrap_or(query);
    if relative.matches("..").count() > 1
        || relative.contains([',', '$'])
        || relative.matches(['(', '[']).count() > MAX_BRACKETS
    {
        return Err(mistake(format!(
            "jsonPath may have one .., {MAX_BRACKETS} brackets, and no comma or inner $"
        )));
    }
    let absolute = if relative.is_empty() || relative.starts_with(['.', '[']) {
        format!("${relative}")
    } else {
        format!("$.{relative}")
    };
    let query =
        JsonPath::parse(&absolute).map_err(|_| mistake("jsonPath is not an RFC 9535 query"))?;
    let matches = query.query_located(bootstrap);
    if matches.is_empty() || matches.len() > MAX_MATCHES {
        return Err(mistake(format!(
            "jsonPath must match between 1 and {MAX_MATCHES} places"
        )));
    }
    Ok(matches
        .locations()
        .map(NormalizedPath::to_json_pointer)
        .collect())
}

/// Envoy Gateway has a cluster for zone-aware routing just before `xds_cluster`. A stand-in keeps
/// the positions the same while the patches run.
fn apply_json_patches(mut bootstrap: Value, patches: &[JsonPatch]) -> Result<Value, FieldError> {
    let stand_in = json!({ "name": "local-cluster" });
    if let Some(Value::Array(clusters)) = bootstrap.pointer_mut(clusters::STATIC) {
        clusters.insert(clusters.len().saturating_sub(1), stand_in.clone());
    }
    for (index, patch) in patches.iter().enumerate() {
        apply_json_patch(&mut bootstrap, patch)
            .map_err(|error| error.within(&format!("jsonPatches[{index}]")))?;
    }
    if let Some(Value::Array(clusters)) = bootstrap.pointer_mut(clusters::STATIC) {
        clusters.retain(|cluster| *cluster != stand_in);
        // If it is still there, a patch has changed it.
        require(
            clusters
                .iter()
                .all(|cluster| cluster["name"] != stand_in["name"]),
            "jsonPatches",
            "they change the position of Envoy Gateway's local cluster, which does not exist \
             here; select the cluster with jsonPath",
        )?;
    }
    // A patch may have replaced the whole with something that is not an object.
    map_at(&mut bootstrap, &[]);
    Ok(bootstrap)
}

fn apply_json_patch(bootstrap: &mut Value, patch: &JsonPatch) -> Result<(), FieldError> {
    let bases = match &patch.json_path {
        Some(query) => locate(query, bootstrap)?,
        None => vec![String::new()],
    };
    let relative = patch.path.as_deref().unwrap_or_default();
    // From the back, so that a removal does not move the later matches.
    for base in bases.iter().rev() {
        let pointer = if base.is_empty() || relative.is_empty() || relative.starts_with('/') {
            format!("{base}{relative}")
        } else {
            format!("{base}/{relative}")
        };
        let operation =
            json!({ "op": patch.op, "path": pointer, "from": patch.from, "value": patch.value });
        let operation =
            serde_json::from_value(operation).map_err(|error| mistake(error.to_string()))?;
        json_patch::patch(bootstrap, &[operation])
            .map_err(|error| mistake(format!("{pointer}: {}", error.kind)))?;
        // Copies can double the size, or the depth, at each step.
        if patch.op != "test" && !yaml::is_modest(bootstrap) {
            return Err(mistake("the bootstrap grows too large"));
        }
    }
    Ok(())
}

/// Catches the usual ways in which a changed bootstrap would keep Envoy from starting.
fn check(bootstrap: &Value, settings: &Settings) -> Result<(), FieldError> {
    for section in bootstrap.as_object().into_iter().flat_map(Map::keys) {
        if !SECTIONS.contains(&section.as_str()) {
            return Err(mistake(format!(
                "{section} is not a field of Envoy's bootstrap"
            )));
        }
    }
    check_clusters(bootstrap)?;
    if bootstrap["dynamic_resources"].is_null()
        && items(&bootstrap["static_resources"]["listeners"]).is_empty()
    {
        return Err(mistake(
            "has neither dynamic_resources nor listeners; to add to the default bootstrap, \
             set type to Merge",
        ));
    }
    let whole = bootstrap.to_string();
    for directory in ["/sds", "/certs"] {
        if whole.contains(&format!("\"{directory}/")) && !is_mounted(directory, settings) {
            return Err(mistake(format!(
                "refers to files under {directory}, which only Envoy Gateway's pods have"
            )));
        }
    }
    Ok(())
}

fn check_clusters(bootstrap: &Value) -> Result<(), FieldError> {
    let clusters = items(&bootstrap["static_resources"]["clusters"]);
    let names: Vec<_> = clusters.iter().map(|cluster| &cluster["name"]).collect();
    for (index, name) in names.iter().enumerate() {
        if names[index + 1..].contains(name) {
            return Err(mistake(format!(
                "two clusters are named {name}; Merge appends to lists"
            )));
        }
    }
    for server in items(&bootstrap["dynamic_resources"]["ads_config"]["grpc_services"]) {
        let name = &server["envoy_grpc"]["cluster_name"];
        if !name.is_null() && !names.contains(&name) {
            return Err(mistake(format!(
                "dynamic_resources.ads_config uses the cluster {name}, which is not defined"
            )));
        }
    }
    Ok(())
}

/// A patch that so much as mentions the directory is taken to mount it.
fn is_mounted(directory: &str, settings: &Settings) -> bool {
    let workload = settings.workload();
    let is_in_patch = workload
        .patch
        .is_some_and(|patch| patch.value.to_string().contains(directory));
    let mut mounts = workload.container.volume_mounts.iter();
    is_in_patch || mounts.any(|mount| text(mount, &["mountPath"]).starts_with(directory))
}

/// A mistake in a value as a whole. The caller says which field holds it.
fn mistake(message: impl Into<String>) -> FieldError {
    FieldError::new("", message)
}
