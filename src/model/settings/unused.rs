//! Fields that are accepted but have no effect, whatever their value.

use serde_json::Value;

use crate::json;

/// Envoy Gateway has the field because one type serves both directions, and does nothing with it.
pub const FINGERPRINTS: &str = "spec.backendTLS.fingerprints (only clients are fingerprinted: use \
                                a ClientTrafficPolicy's tls.fingerprints)";

const UNUSED: &[&str] = &["provider.host"];

/// These have an effect only where each rule has a cluster.
const FOR_RULES_CLUSTERS: &[&str] = &["mergeBackends", "telemetry.metrics.clusterStatName"];

/// The paths of those that `spec` sets.
pub fn fields_in(spec: &Value) -> Vec<String> {
    find(UNUSED, spec)
}

pub fn cluster_naming_in(spec: &Value) -> Vec<String> {
    find(FOR_RULES_CLUSTERS, spec)
}

fn find(paths: &[&str], spec: &Value) -> Vec<String> {
    let mut found = Vec::new();
    for path in paths {
        let steps: Vec<_> = path.split('.').collect();
        if !json::get(spec, &steps).is_null() {
            found.push(format!("spec.{path}"));
        }
    }
    found
}
