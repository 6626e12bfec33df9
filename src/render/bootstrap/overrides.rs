//! The user's changes to the bootstrap. Errors' paths start inside `spec.bootstrap`.

use std::collections::HashSet;

use serde_json::{Map, Value};

use super::{clusters, json_patches};
use crate::{
    api::envoy_proxy::BootstrapType,
    field_error::{FieldError, require},
    json::{Builder, items, items_mut, set, text, weight},
    merge::Work,
    model::{Settings, XDS_CLUSTER},
    yaml::{self, Duplicates},
};

// The work of reading YAML, which is several times slower than copying the result.
const YAML_BYTES_PER_UNIT: usize = 8;
const UNITS_PER_YAML_NODE: usize = 8;
/// The finished file is printed, searched and hashed, and escaped again inside its ConfigMap.
const FILE_BYTES_PER_UNIT: usize = 8;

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

pub fn apply(base: Value, settings: &Settings, work: &mut Work) -> Result<Value, FieldError> {
    let Some(spec) = &settings.spec.bootstrap else {
        return Ok(base);
    };
    let value = spec.value.as_deref().unwrap_or_default();
    let in_value = |error: FieldError| error.within("value");
    let (field, result) = match spec.r#type {
        BootstrapType::Merge => (
            "value",
            protobuf_merge(base, parse(value, work).map_err(in_value)?),
        ),
        BootstrapType::Replace => (
            "value",
            redirect(parse(value, work).map_err(in_value)?, &base),
        ),
        BootstrapType::JSONPatch => (
            "jsonPatches",
            snake_case(json_patches::apply(base, &spec.json_patches, work)?),
        ),
    };
    check(&result, settings, work).map_err(|error| error.within(field))?;
    Ok(result)
}

fn parse(text: &str, work: &mut Work) -> Result<Value, FieldError> {
    let invalid = |yaml::Error { line, message }| mistake(format!("line {line}: {message}"));
    work.spend(text.len() / YAML_BYTES_PER_UNIT)?;
    let outline = yaml::outline(text, work.left() / UNITS_PER_YAML_NODE).map_err(invalid)?;
    work.spend(outline.effort.saturating_mul(UNITS_PER_YAML_NODE))?;
    let value =
        yaml::decode(text, &mut Builder::new(usize::MAX), Duplicates::Error).map_err(invalid)?;
    require(value.is_object(), "", "must be a YAML mapping")?;
    work.spend(weight(&value))?;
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
    if let Some(Value::Array(clusters)) = bootstrap.pointer_mut(clusters::STATIC) {
        clusters.retain(|cluster| !dials_envoy_gateway(cluster));
    }
    bootstrap
}

/// Catches the usual ways in which a changed bootstrap would keep Envoy from starting.
fn check(bootstrap: &Value, settings: &Settings, work: &mut Work) -> Result<(), FieldError> {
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
    work.spend(whole.len() / FILE_BYTES_PER_UNIT)?;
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
    let mut names = HashSet::new();
    for name in clusters.iter().map(|cluster| &cluster["name"]) {
        if !names.insert(name) {
            return Err(mistake(format!(
                "two clusters are named {name}; Merge appends to lists"
            )));
        }
    }
    for server in items(&bootstrap["dynamic_resources"]["ads_config"]["grpc_services"]) {
        let name = &server["envoy_grpc"]["cluster_name"];
        if !name.is_null() && !names.contains(name) {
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
