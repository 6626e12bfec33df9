//! A collector's `backendSettings`, which are compiled as those of a policy's service are.

use serde_json::json;

use super::{
    compile::backend_settings,
    context::{Context, Sources},
};
use crate::{
    api::{Kind, ObjectKey, envoy_proxy::BackendSettings},
    field_error::FieldError,
    json::without_nulls,
    model::Effects,
    policy::{Merged, Policy, PolicyKey, Restriction},
};

/// They belong to a route, and Envoy's exporters have none.
const FOR_REQUESTS: [&str; 2] = ["retry", "timeout/http/requestTimeout"];

pub struct CollectorSettings {
    pub effects: Effects,
    /// Paths start at `backendSettings`.
    pub warnings: Vec<FieldError>,
}

/// The error's path starts inside the settings.
pub fn collector_settings(
    settings: &BackendSettings,
    sources: &mut dyn Sources,
) -> Result<CollectorSettings, FieldError> {
    // Features compile in the name of a policy. No other shares a collector's cluster.
    let key = PolicyKey {
        kind: Kind::EnvoyProxy,
        object: ObjectKey::global("collector"),
    };
    let author = Policy::new(key, &json!({}), Restriction::None);
    let merged = Merged::new(&author, None);
    let mut context = Context::new(&merged, sources, backend_settings);
    let settings = without_nulls(json!(settings));
    let effects = context.settings("backendSettings", &settings)?;

    let mut warnings = context.warnings;
    for warning in &mut warnings {
        warning.path = warning.path.trim_start_matches("spec.").into();
    }
    for field in FOR_REQUESTS {
        if settings.pointer(&format!("/{field}")).is_some() {
            let path = format!("backendSettings.{}", field.replace('/', "."));
            warnings.push(FieldError::new(path, "does not apply to exports"));
        }
    }
    Ok(CollectorSettings { effects, warnings })
}
