//! RFC 6902 patches of the bootstrap. Errors' paths start inside `spec.bootstrap`.

use serde_json::{Value, json};

use super::clusters;
use crate::{
    api::envoy_proxy::JsonPatch,
    field_error::{FieldError, require},
    json::map_at,
    merge::{Dialect, Work, apply_operation},
    yaml,
};

const TOO_LARGE: &str = "the bootstrap grows too large";

/// Envoy Gateway has a cluster for zone-aware routing just before `xds_cluster`. A stand-in keeps
/// the positions the same while the patches run.
pub fn apply(
    mut bootstrap: Value,
    patches: &[JsonPatch],
    work: &mut Work,
) -> Result<Value, FieldError> {
    let stand_in = json!({ "name": "local-cluster" });
    if let Some(Value::Array(clusters)) = bootstrap.pointer_mut(clusters::STATIC) {
        clusters.insert(clusters.len().saturating_sub(1), stand_in.clone());
    }
    for (index, patch) in patches.iter().enumerate() {
        apply_operation(&mut bootstrap, patch, Dialect::Bootstrap, work)
            .map_err(|error| error.within(&format!("jsonPatches[{index}]")))?;
    }
    require(yaml::is_modest(&bootstrap), "jsonPatches", TOO_LARGE)?;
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
