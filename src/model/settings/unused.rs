//! Fields that are accepted but have no effect, whatever their value.

use serde_json::Value;

use crate::json;

/// `*` stands for each item of a list.
const UNUSED: &[&str] = &[
    "provider.host",
    "backendTLS.fingerprints",
    "mergeBackends.selector",
    "telemetry.requestID",
    "telemetry.metrics.enableGRPCStats",
    "telemetry.metrics.enableVirtualHostStats",
    "telemetry.metrics.sinks.*.openTelemetry.backendSettings",
    "telemetry.accessLog.settings.*.matches",
    "telemetry.accessLog.settings.*.sinks.*.als",
    "telemetry.accessLog.settings.*.sinks.*.openTelemetry.backendSettings",
    "telemetry.tracing.provider.backendSettings",
    "telemetry.tracing.provider.openTelemetry.sampler",
];

/// These have an effect only where each rule has a cluster.
const FOR_RULES_CLUSTERS: &[&str] = &["mergeBackends", "telemetry.metrics.clusterStatName"];

/// The paths of those that `spec` sets.
pub fn fields_in(spec: &Value) -> Vec<String> {
    find(UNUSED, spec)
}

pub fn cluster_naming_in(spec: &Value) -> Vec<String> {
    find(FOR_RULES_CLUSTERS, spec)
}

fn find(patterns: &[&str], spec: &Value) -> Vec<String> {
    let mut found = Vec::new();
    for pattern in patterns {
        let steps: Vec<_> = pattern.split('.').collect();
        collect(spec, &steps, "spec", &mut found);
    }
    found
}

/// Follows `steps` down from `value`, which sits at the path `at`.
fn collect(value: &Value, steps: &[&str], at: &str, found: &mut Vec<String>) {
    if value.is_null() || *value == false {
        return;
    }
    match steps {
        [] => found.push(at.to_owned()),
        ["*", rest @ ..] => {
            for (index, item) in json::items(value).iter().enumerate() {
                collect(item, rest, &format!("{at}[{index}]"), found);
            }
        }
        [field, rest @ ..] => collect(&value[*field], rest, &format!("{at}.{field}"), found),
    }
}
