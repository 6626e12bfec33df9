//! RFC 6902 patches of the bootstrap. Errors' paths start inside `spec.bootstrap`.

use json_patch::PatchOperation;
use serde_json::{Value, json};

use super::{clusters, json_path};
use crate::{
    api::envoy_proxy::JsonPatch,
    field_error::{FieldError, require},
    json::{items, map_at, text_weight, weight},
    merge::Work,
    yaml,
};

/// The work of an operation, besides its pointers and its value.
const OPERATION: usize = 20;
/// Making or closing a gap in a list moves this many items for one unit of work.
const SHIFTS_PER_UNIT: usize = 32;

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
        apply_one(&mut bootstrap, patch, work)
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

fn apply_one(bootstrap: &mut Value, patch: &JsonPatch, work: &mut Work) -> Result<(), FieldError> {
    let bases = match &patch.json_path {
        Some(query) => json_path::locate(query, bootstrap, work)?,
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
        admit(bootstrap, patch, &pointer, work)?;
        json_patch::patch_unsafe(bootstrap, &[operation(patch, &pointer)?])
            .map_err(|error| FieldError::new("", format!("{pointer}: {}", error.kind)))?;
    }
    Ok(())
}

/// Pays for one operation at `pointer`, and refuses it if the result would be too deep to walk.
fn admit(
    bootstrap: &Value,
    patch: &JsonPatch,
    pointer: &str,
    work: &mut Work,
) -> Result<(), FieldError> {
    let from = patch.from.as_deref().unwrap_or_default();
    let steps = |pointer: &str| pointer.matches('/').count();
    work.spend(OPERATION)?;
    for pointer in [pointer, from] {
        work.spend(steps(pointer) + text_weight(pointer))?;
        let parent = pointer.rsplit_once('/').map_or("", |(parent, _)| parent);
        work.spend(
            bootstrap
                .pointer(parent)
                .map_or(0, |list| items(list).len())
                / SHIFTS_PER_UNIT,
        )?;
    }
    let value = match patch.op.as_str() {
        "copy" | "move" => bootstrap.pointer(from),
        "remove" => None,
        _ => patch.value.as_ref(),
    };
    let Some(value) = value else {
        return Ok(());
    };
    work.spend(weight(value))?;
    let depth = steps(pointer) + yaml::depth(value);
    require(
        patch.op == "test" || depth <= yaml::MAX_DEPTH,
        "",
        TOO_LARGE,
    )
}

fn operation(patch: &JsonPatch, pointer: &str) -> Result<PatchOperation, FieldError> {
    // Decoding would copy the value twice more, even for an operation that has no use for one.
    let operation = json!({ "op": patch.op, "path": pointer, "from": patch.from, "value": null });
    let mut operation = serde_json::from_value(operation)
        .map_err(|error| FieldError::new("", error.to_string()))?;
    let value = match &mut operation {
        PatchOperation::Add(add) => &mut add.value,
        PatchOperation::Replace(replace) => &mut replace.value,
        PatchOperation::Test(test) => &mut test.value,
        _ => return Ok(operation),
    };
    *value = patch.value.clone().unwrap_or_default();
    Ok(operation)
}
