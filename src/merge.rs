//! Kubernetes' strategic merge patch, for the kinds that we generate.
//!
//! No crate has it with directives and null deletion. An e2e test checks it against kubectl. It differs
//! in one way: kubectl knows a port by its number alone, and so cannot patch one for both TCP and UDP.

use serde_json::{Map, Value};

use crate::json::items;

const DIRECTIVE: &str = "$patch";

/// The field that identifies an item of the list `field` inside `parent`. Other lists are replaced whole.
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
        ) => "name",
        ("envoyDeployment", "initContainers") | (_, "env") => "name",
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
    let patch = patch.as_object().ok_or("must be an object")?;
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

fn merge_maps(
    mut target: Map<String, Value>,
    patch: &Map<String, Value>,
    parent: &str,
) -> Result<Map<String, Value>, String> {
    match patch
        .get(DIRECTIVE)
        .map(|directive| directive.as_str().unwrap_or_default())
    {
        Some("replace") => target.clear(),
        Some("delete") => return Ok(Map::new()),
        Some(other) => {
            return Err(format!(
                "{DIRECTIVE}: {other:?} is neither replace nor delete"
            ));
        }
        None => {}
    }
    if let Some(kept) = patch.get("$retainKeys") {
        target.retain(|key, _| items(kept).iter().any(|kept| kept == key));
    }
    for (field, change) in patch {
        if let Some(list) = field
            .strip_prefix("$deleteFromPrimitiveList/")
            .and_then(|field| target.get_mut(field)?.as_array_mut())
        {
            list.retain(|item| !items(change).contains(item));
        }
    }
    let is_directive = |field: &str| {
        [
            DIRECTIVE,
            "$retainKeys",
            "$deleteFromPrimitiveList/",
            "$setElementOrder/",
        ]
        .iter()
        .any(|directive| field.starts_with(directive))
    };
    for (field, change) in patch.iter().filter(|(field, _)| !is_directive(field)) {
        let old = target.remove(field).unwrap_or_default();
        let within = |error: String| format!("{field}.{error}");
        let new = match (change, merge_key(parent, field)) {
            (Value::Null, _) => continue,
            (Value::Object(change), _)
                if !old.is_object()
                    && change.contains_key(DIRECTIVE)
                    && change[DIRECTIVE] == "delete" =>
            {
                continue;
            }
            (Value::Object(change), _) => {
                Value::Object(merge_maps(into_map(old), change, field).map_err(within)?)
            }
            (Value::Array(changes), Some(key)) => {
                Value::Array(merge_lists(items(&old), changes, field, key).map_err(within)?)
            }
            (Value::Array(changes), None)
                if (parent, field.as_str()) == ("metadata", "finalizers") =>
            {
                Value::Array(interleave(items(&old), changes.clone(), |one, other| {
                    one == other
                }))
            }
            _ => change.clone(),
        };
        target.insert(field.clone(), new);
    }
    for (field, order) in patch
        .iter()
        .filter_map(|(field, order)| Some((field.strip_prefix("$setElementOrder/")?, items(order))))
    {
        if let (Some(key), Some(Value::Array(list))) =
            (merge_key(parent, field), target.get_mut(field))
        {
            let mut unordered = list.clone();
            let take = |entry| {
                Some(
                    unordered.remove(
                        unordered
                            .iter()
                            .position(|item| selects(entry, item, key))?,
                    ),
                )
            };
            let ordered = order.iter().filter_map(take).collect();
            *list = interleave(list, ordered, |one, other| is_same(one, other, key));
        }
    }
    Ok(target)
}

fn merge_lists(
    old: &[Value],
    changes: &[Value],
    field: &str,
    key: &str,
) -> Result<Vec<Value>, String> {
    let (directives, changes): (Vec<_>, Vec<_>) = changes
        .iter()
        .partition(|change| !change[DIRECTIVE].is_null());
    let mut old = old.to_vec();
    for directive in directives {
        match directive[DIRECTIVE].as_str() {
            Some("replace") => old.clear(),
            Some("delete") if !directive[key].is_null() => {
                old.retain(|item| !selects(directive, item, key))
            }
            _ => {
                return Err(format!(
                    "{DIRECTIVE}: must be replace, or delete with a {key}"
                ));
            }
        }
    }
    let mut merged: Vec<Value> = Vec::new();
    for change in changes {
        let fields = change
            .as_object()
            .filter(|_| !change[key].is_null())
            .ok_or_else(|| format!("{key}: every item needs one"))?;
        let has_exact_match = old
            .iter()
            .chain(&merged)
            .any(|item| is_same(change, item, key));
        let same = |item: &Value| {
            if has_exact_match {
                is_same(change, item, key)
            } else {
                selects(change, item, key)
            }
        };
        let index = merged.iter().position(same).unwrap_or_else(|| {
            merged.push(
                old.iter()
                    .find(|item| same(item))
                    .cloned()
                    .unwrap_or_default(),
            );
            merged.len() - 1
        });
        merged[index] = Value::Object(merge_maps(into_map(merged[index].take()), fields, field)?);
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
    let [protocol, other_protocol] =
        [one, other].map(|item| item["protocol"].as_str().unwrap_or("TCP"));
    one[key] == other[key] && protocol == other_protocol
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
