//! Envoy's bootstrap, and the files beside it in the proxy's ConfigMap.

mod base;
mod clusters;
mod json_patches;
mod listeners;
mod metric_sinks;
mod overrides;
mod parts;
mod xds;

use serde_json::{Value, json};

pub use self::xds::{CONFIG_DIRECTORY, FILES, TOKEN_DIRECTORY, files, uses_our_xds};
use crate::{
    api::envoy_proxy::Bootstrap,
    field_error::FieldError,
    flags::Installation,
    json::{digest, items_mut, without_nulls},
    merge::Work,
    model::{Blueprint, Settings, ports},
};

/// What the bootstrap is mounted as, in [`CONFIG_DIRECTORY`].
pub const FILE_NAME: &str = "bootstrap.json";

/// The ConfigMap's key for a bootstrap. It depends on the content, so that old pods keep theirs.
pub fn key(content: &str) -> String {
    format!("bootstrap-{}.json", digest(content, 12))
}

pub fn build(
    installation: &Installation,
    settings: &Settings,
    blueprint: &Blueprint,
    work: &mut Work,
) -> Result<Value, FieldError> {
    let earlier_key = &blueprint.earlier_bootstrap;
    // The first release served metrics on IPv4 whatever the cluster's family, and an upgrade must
    // replace no pod.
    if settings.inherits_ipv6 && !earlier_key.is_empty() {
        // Only one of the two is kept, so what passed the check can afford either.
        let as_released = with_metrics_on(
            "0.0.0.0",
            installation,
            settings,
            blueprint,
            &mut work.clone(),
        )?;
        if key(&as_released.to_string()) == *earlier_key {
            return Ok(as_released);
        }
    }
    with_metrics_on(
        settings.bind_address(),
        installation,
        settings,
        blueprint,
        work,
    )
}

fn with_metrics_on(
    address: &str,
    installation: &Installation,
    settings: &Settings,
    blueprint: &Blueprint,
    work: &mut Work,
) -> Result<Value, FieldError> {
    work.spend(settings.spec.telemetry.metrics.sinks.len() * metric_sinks::WEIGHT)
        .map_err(|error| error.within("spec.telemetry.metrics.sinks"))?;
    let base = without_nulls(base::build(installation, settings, blueprint, address));
    let mut bootstrap =
        overrides::apply(base, settings, work).map_err(|error| error.within("spec.bootstrap"))?;
    follow_admin_port(&mut bootstrap);
    Ok(bootstrap)
}

/// Metrics come from the admin interface, wherever the user has moved it.
fn follow_admin_port(bootstrap: &mut Value) {
    let Some(admin) = bootstrap["admin"]["address"]["socket_address"]["port_value"].as_u64() else {
        return;
    };
    for cluster in items_mut(bootstrap, clusters::STATIC) {
        if cluster["name"] == clusters::METRICS
            && let Some(port) = clusters::port_mut(cluster)
            && *port == ports::ADMIN
        {
            *port = admin.into();
        }
    }
}

/// How Envoy is told its bootstrap. It merges the two.
pub struct Arguments {
    /// For `--config-path`.
    pub path: Option<String>,
    /// For `--config-yaml`. The kubelet fills in each `$(NAME)` here, and not in a file.
    pub inline: String,
}

/// Envoy Gateway passes the whole bootstrap as an argument. A user's bootstrap that counts on this,
/// by naming a variable, goes the same way; any other stays text in its file.
pub fn arguments(installation: &Installation, settings: &Settings, bootstrap: &Value) -> Arguments {
    let listener = listeners::readiness(settings, uses_our_xds(installation, bootstrap));
    let readiness = json!({ "static_resources": { "listeners": [listener] } });
    if settings.spec.bootstrap.as_ref().is_some_and(names_variable) {
        Arguments {
            path: None,
            inline: overrides::protobuf_merge(bootstrap.clone(), readiness).to_string(),
        }
    } else {
        Arguments {
            path: Some(format!("{CONFIG_DIRECTORY}/{FILE_NAME}")),
            inline: readiness.to_string(),
        }
    }
}

/// Whether `$(` occurs in anything that the user wrote.
fn names_variable(spec: &Bootstrap) -> bool {
    let mut written = vec![json!(spec.value)];
    for patch in &spec.json_patches {
        written.push(json!([
            patch.op,
            patch.path,
            patch.json_path,
            patch.from,
            patch.value
        ]));
    }
    written.iter().any(|part| part.to_string().contains("$("))
}
