//! Kubernetes' strategic merge patch, for the kinds that we generate.
//!
//! No crate has it with directives and null deletion. An e2e test checks it against kubectl. It
//! differs in one way: kubectl knows a port by its number alone, and so cannot patch one for both
//! TCP and UDP.

use serde_json::{Map, Value};

use crate::{field_error::FieldError, json::items};

const PATCH: &str = "$patch";
const RETAIN_KEYS: &str = "$retainKeys";
// These two are followed by the name of a list.
const DELETE_FROM_LIST: &str = "$deleteFromPrimitiveList/";
const SET_ORDER: &str = "$setElementOrder/";

/// The field that identifies an item of the list `field` inside `parent`. Other lists are replaced
/// whole.
pub fn merge_key(parent: &str, field: &str) -> Option<&'static str> {
    Some(match (parent, field) {
        (
            "spec" | "pod",
            "containers"
            | "initContainers"
            | "ephemeralContainers"
            | "volumes"
            | "imagePullSecrets"
            | "schedulingGates"
            | "resourceClaims",
        )
        | ("envoyDeployment", "initContainers")
        | (_, "env") => "name",
        (_, "volumeMounts") => "mountPath",
        (_, "volumeDevices") => "devicePath",
        (_, "hostAliases") => "ip",
        (_, "topologySpreadConstraints") => "topologyKey",
        ("metadata", "ownerReferences") => "uid",
        ("spec", "ports") => "port",
        (_, "ports") => "containerPort",
        _ => return None,
    })
}

/// Applies `patch` to `target`. The error names the place in the patch.
pub fn strategic(target: &mut Value, patch: &Value) -> Result<(), String> {
    Ok(apply(target, patch)?)
}

/// Applies `patch` to `target`. The error's path starts inside the patch.
pub(crate) fn apply(target: &mut Value, patch: &Value) -> Result<(), FieldError> {
    let Some(patch) = patch.as_object() else {
        return Err(FieldError::new("", "must be an object"));
    };
    *target = Value::Object(merge_maps(into_map(target.take()), patch, "")?);
    Ok(())
}

fn into_map(value: Value) -> Map<String, Value> {
    if let Value::Object(map) = value {
        map
    } else {
        Map::new()
    }
}

/// `parent` is the name of the field that holds the map.
fn merge_maps(
    mut target: Map<String, Value>,
    patch: &Map<String, Value>,
    parent: &str,
) -> Result<Map<String, Value>, FieldError> {
    if let Some(directive) = patch.get(PATCH) {
        match directive.as_str().unwrap_or_default() {
            "replace" => target.clear(),
            "delete" => return Ok(Map::new()),
            other => {
                let message = format!("{other:?} is neither replace nor delete");
                return Err(FieldError::new(PATCH, message));
            }
        }
    }
    if let Some(kept) = patch.get(RETAIN_KEYS) {
        target.retain(|key, _| items(kept).iter().any(|kept| kept == key));
    }
    for (directive, unwanted) in patch {
        if let Some(field) = directive.strip_prefix(DELETE_FROM_LIST)
            && let Some(Value::Array(list)) = target.get_mut(field)
        {
            list.retain(|item| !items(unwanted).contains(item));
        }
    }
    for (field, change) in patch {
        if is_directive(field) {
            continue;
        }
        let old = target.remove(field).unwrap_or_default();
        let new = merge_field(old, change, parent, field).map_err(|error| error.within(field))?;
        if let Some(new) = new {
            target.insert(field.clone(), new);
        }
    }
    for (directive, order) in patch {
        if let Some(field) = directive.strip_prefix(SET_ORDER)
            && let Some(key) = merge_key(parent, field)
            && let Some(Value::Array(list)) = target.get_mut(field)
        {
            *list = reorder(list, items(order), key);
        }
    }
    Ok(target)
}

fn is_directive(field: &str) -> bool {
    [PATCH, RETAIN_KEYS, DELETE_FROM_LIST, SET_ORDER]
        .iter()
        .any(|directive| field.starts_with(directive))
}

/// The field's new value, or `None` if it is to be left out.
fn merge_field(
    old: Value,
    change: &Value,
    parent: &str,
    field: &str,
) -> Result<Option<Value>, FieldError> {
    let new = match change {
        Value::Null => return Ok(None),
        Value::Object(_) if change[PATCH] == "delete" && !old.is_object() => return Ok(None),
        Value::Object(fields) => Value::Object(merge_maps(into_map(old), fields, field)?),
        Value::Array(changes) if parent == "metadata" && field == "finalizers" => {
            Value::Array(interleave(items(&old), changes.clone(), Value::eq))
        }
        Value::Array(changes) => match merge_key(parent, field) {
            Some(key) => Value::Array(merge_lists(items(&old), changes, field, key)?),
            None => change.clone(),
        },
        scalar => scalar.clone(),
    };
    Ok(Some(new))
}

fn reorder(list: &[Value], order: &[Value], key: &str) -> Vec<Value> {
    let mut unordered = list.to_vec();
    let mut ordered = Vec::new();
    for entry in order {
        if let Some(index) = unordered.iter().position(|item| selects(entry, item, key)) {
            ordered.push(unordered.remove(index));
        }
    }
    interleave(list, ordered, |one, other| is_same(one, other, key))
}

/// Merges a list whose items are identified by `key`.
fn merge_lists(
    old: &[Value],
    changes: &[Value],
    field: &str,
    key: &str,
) -> Result<Vec<Value>, FieldError> {
    let (directives, changes): (Vec<_>, Vec<_>) =
        changes.iter().partition(|change| !change[PATCH].is_null());
    let mut old = old.to_vec();
    for directive in directives {
        match directive[PATCH].as_str() {
            Some("replace") => old.clear(),
            Some("delete") if !directive[key].is_null() => {
                old.retain(|item| !selects(directive, item, key));
            }
            _ => {
                let message = format!("must be replace, or delete with a {key}");
                return Err(FieldError::new(PATCH, message));
            }
        }
    }
    let mut merged: Vec<Value> = Vec::new();
    for change in changes {
        let fields = match change {
            Value::Object(fields) if !change[key].is_null() => fields,
            _ => return Err(FieldError::new(key, "every item needs one")),
        };
        // A port with no protocol means the TCP one, if there is one, and otherwise any.
        let has_exact_match = old
            .iter()
            .chain(&merged)
            .any(|item| is_same(change, item, key));
        let is_target = |item: &Value| {
            if has_exact_match {
                is_same(change, item, key)
            } else {
                selects(change, item, key)
            }
        };
        if let Some(item) = merged.iter_mut().find(|item| is_target(item)) {
            *item = Value::Object(merge_maps(into_map(item.take()), fields, field)?);
        } else {
            let item = old.iter().find(|item| is_target(item));
            let item = into_map(item.cloned().unwrap_or_default());
            merged.push(Value::Object(merge_maps(item, fields, field)?));
        }
    }
    Ok(interleave(&old, merged, |one, other| {
        is_same(one, other, key)
    }))
}

/// Whether an entry of a patch is about `item`. One that names no protocol is about a port of any.
fn selects(entry: &Value, item: &Value, key: &str) -> bool {
    if entry["protocol"].is_null() {
        entry[key] == item[key]
    } else {
        is_same(entry, item, key)
    }
}

fn is_same(one: &Value, other: &Value, key: &str) -> bool {
    one[key] == other[key] && protocol(one) == protocol(other)
}

fn protocol(item: &Value) -> &str {
    item["protocol"].as_str().unwrap_or("TCP")
}

/// Kubernetes' order: patched items as the patch has them, and each untouched item before the
/// first patched one that it used to precede.
fn interleave(
    old: &[Value],
    patched: Vec<Value>,
    is_same: impl Fn(&Value, &Value) -> bool,
) -> Vec<Value> {
    let position = |item: &Value| old.iter().position(|candidate| is_same(candidate, item));
    let touched: Vec<usize> = patched.iter().filter_map(position).collect();
    let mut untouched = old
        .iter()
        .enumerate()
        .filter(|(index, _)| !touched.contains(index))
        .peekable();
    let mut result = Vec::new();
    for item in patched {
        let before = position(&item).unwrap_or(0);
        while let Some((_, earlier)) = untouched.next_if(|(index, _)| *index < before) {
            result.push(earlier.clone());
        }
        result.push(item);
    }
    result.extend(untouched.map(|(_, item)| item.clone()));
    result
}
