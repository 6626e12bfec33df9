//! One RFC 6902 operation, at a path or at each match of a `jsonPath`.

use json_patch::PatchOperation;
use serde_json::{Value, json};

use super::{
    json_path::{self, Dialect},
    work::Work,
};
use crate::{
    api::envoy_proxy::JsonPatch,
    field_error::{FieldError, require},
    json::{items, text_weight, weight},
    yaml,
};

/// The work of an operation, besides its pointers and its value.
const OPERATION: usize = 20;
/// Making or closing a gap in a list moves this many items for one unit of work.
const SHIFTS_PER_UNIT: usize = 32;

pub fn apply_operation(
    document: &mut Value,
    patch: &JsonPatch,
    dialect: Dialect,
    work: &mut Work,
) -> Result<(), FieldError> {
    let bases = match &patch.json_path {
        Some(query) => json_path::locate(query, document, dialect, work)?,
        None => vec![String::new()],
    };
    let relative = patch.path.as_deref().unwrap_or_default();
    // From the back, so that a removal does not move the later matches.
    for base in bases.iter().rev() {
        let mut pointer = if base.is_empty() || relative.is_empty() || relative.starts_with('/') {
            format!("{base}{relative}")
        } else {
            format!("{base}/{relative}")
        };
        admit(document, patch, &pointer, dialect, work)?;
        if dialect == Dialect::Resource {
            pointer = prepare(document, &pointer, patch.op == "add");
        }
        json_patch::patch_unsafe(document, &[operation(patch, &pointer)?])
            .map_err(|error| FieldError::new("", format!("{pointer}: {}", error.kind)))?;
    }
    Ok(())
}

/// Returns `pointer` with its negative positions counted from the end. If the operation `adds`, it
/// makes the objects and lists that are missing on the way.
fn prepare(document: &mut Value, pointer: &str, adds: bool) -> String {
    let Some(steps) = pointer.strip_prefix('/') else {
        return pointer.into();
    };
    let mut steps = steps.split('/').peekable();
    let mut prepared = String::new();
    while let Some(step) = steps.next() {
        let from_end = step
            .strip_prefix('-')
            .and_then(|it| it.parse::<usize>().ok());
        let length = document
            .pointer(&prepared)
            .and_then(Value::as_array)
            .map(Vec::len);
        // What is added at -1 becomes the last.
        let end = length.map(|length| length + usize::from(adds && steps.peek().is_none()));
        let position = end
            .zip(from_end)
            .and_then(|(end, back)| end.checked_sub(back));
        prepared.push('/');
        prepared.push_str(&position.map_or(step.into(), |at| at.to_string()));

        if let Some(next) = steps.peek().filter(|_| adds)
            && document.pointer(&prepared).is_none()
        {
            let is_list = *next == "-" || next.parse::<isize>().is_ok();
            let empty = if is_list { json!([]) } else { json!({}) };
            let add = json!({ "op": "add", "path": prepared, "value": empty });
            // If this fails, so does the operation, which then says where.
            if let Ok(add) = serde_json::from_value(add) {
                let _ = json_patch::patch_unsafe(document, &[add]);
            }
        }
    }
    prepared
}

/// Pays for one operation at `pointer`, and refuses it if the result would be too deep to walk.
fn admit(
    document: &Value,
    patch: &JsonPatch,
    pointer: &str,
    dialect: Dialect,
    work: &mut Work,
) -> Result<(), FieldError> {
    let from = patch.from.as_deref().unwrap_or_default();
    let steps = |pointer: &str| pointer.matches('/').count();
    work.spend(OPERATION)?;
    for pointer in [pointer, from] {
        work.spend(steps(pointer) + text_weight(pointer))?;
        let parent = pointer.rsplit_once('/').map_or("", |(parent, _)| parent);
        work.spend(document.pointer(parent).map_or(0, |list| items(list).len()) / SHIFTS_PER_UNIT)?;
    }
    let value = match patch.op.as_str() {
        "copy" | "move" => document.pointer(from),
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
        &format!("the {} grows too large", dialect.noun()),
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
