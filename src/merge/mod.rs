//! Kubernetes' strategic merge patch, for the kinds that we generate.
//!
//! No crate has it with directives and null deletion. An e2e test checks it against kubectl. It
//! differs in one way: kubectl knows a port by its number alone, and so cannot patch one for both
//! TCP and UDP.
//!
//! Walking the patch and the target once is free. Whatever could happen more often is paid for in
//! [`Work`]: a patch can name one item again and again, or give many items the same key.

mod json_path;
mod list;
mod operations;
mod work;

use std::{collections::HashSet, mem};

use serde_json::{Map, Value};

use self::list::{Index, find, interleave, is_same, selects};
pub use self::work::Work;
pub(crate) use self::{json_path::Dialect, operations::apply_operation};
use crate::{
    field_error::FieldError,
    json::{items, weight},
};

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
    Ok(apply_within(target, patch, &mut Work::new(usize::MAX))?)
}

/// Applies `patch` to `target`. The error's path starts inside the patch.
pub(crate) fn apply_within(
    target: &mut Value,
    patch: &Value,
    work: &mut Work,
) -> Result<(), FieldError> {
    let Some(patch) = patch.as_object() else {
        return Err(FieldError::new("", "must be an object"));
    };
    *target = Value::Object(merge_maps(into_map(target.take()), patch, "", work)?);
    Ok(())
}

fn into_list(value: Value) -> Vec<Value> {
    if let Value::Array(list) = value {
        list
    } else {
        Vec::new()
    }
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
    work: &mut Work,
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
        let kept: HashSet<_> = items(kept).iter().filter_map(Value::as_str).collect();
        target.retain(|key, _| kept.contains(key.as_str()));
    }
    for (directive, unwanted) in patch {
        if let Some(field) = directive.strip_prefix(DELETE_FROM_LIST)
            && let Some(Value::Array(list)) = target.get_mut(field)
        {
            let unwanted: HashSet<_> = items(unwanted).iter().collect();
            list.retain(|item| !unwanted.contains(item));
        }
    }
    for (field, change) in patch {
        if is_directive(field) {
            continue;
        }
        let old = target.remove(field).unwrap_or_default();
        let new =
            merge_field(old, change, parent, field, work).map_err(|error| error.within(field))?;
        if let Some(new) = new {
            target.insert(field.clone(), new);
        }
    }
    for (directive, order) in patch {
        if let Some(field) = directive.strip_prefix(SET_ORDER)
            && let Some(key) = merge_key(parent, field)
            && let Some(Value::Array(list)) = target.get_mut(field)
        {
            *list = list::reorder(mem::take(list), items(order), key, work)
                .map_err(|error| error.within(directive))?;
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
    work: &mut Work,
) -> Result<Option<Value>, FieldError> {
    let new = match change {
        Value::Null => return Ok(None),
        Value::Object(_) if change[PATCH] == "delete" && !old.is_object() => return Ok(None),
        Value::Object(fields) => Value::Object(merge_maps(into_map(old), fields, field, work)?),
        Value::Array(changes) if parent == "metadata" && field == "finalizers" => {
            Value::Array(list::unite(into_list(old), changes))
        }
        Value::Array(changes) => match merge_key(parent, field) {
            Some(key) => Value::Array(merge_lists(into_list(old), changes, field, key, work)?),
            None => change.clone(),
        },
        scalar => scalar.clone(),
    };
    Ok(Some(new))
}

/// Merges a list whose items are identified by `key`.
fn merge_lists(
    old: Vec<Value>,
    changes: &[Value],
    field: &str,
    key: &str,
    work: &mut Work,
) -> Result<Vec<Value>, FieldError> {
    let (directives, changes): (Vec<_>, Vec<_>) =
        changes.iter().partition(|change| !change[PATCH].is_null());
    let old = follow_directives(old, &directives, key, work)?;
    let old_index = Index::of(&old, key);
    let mut merged: Vec<Value> = Vec::new();
    let mut merged_index = Index::of(&[], key);
    for change in changes {
        let fields = match change {
            Value::Object(fields) if !change[key].is_null() => fields,
            _ => return Err(FieldError::new(key, "every item needs one")),
        };
        let in_old = old_index.candidates(change, work)?;
        let in_merged = merged_index.candidates(change, work)?;
        // A port with no protocol means the TCP one, if there is one, and otherwise any.
        let is_exact = |item: &Value| is_same(change, item, key);
        let has_exact_match =
            find(&old, in_old, is_exact).is_some() || find(&merged, in_merged, is_exact).is_some();
        let is_target = |item: &Value| {
            if has_exact_match {
                is_exact(item)
            } else {
                selects(change, item, key)
            }
        };
        if let Some(at) = find(&merged, in_merged, is_target) {
            work.spend(weight(&merged[at]))?;
            let item = into_map(merged[at].take());
            merged[at] = Value::Object(merge_maps(item, fields, field, work)?);
        } else {
            let item = match find(&old, in_old, is_target) {
                Some(at) => into_map(work.copy(&old[at])?),
                None => Map::new(),
            };
            merged_index.add(change, merged.len());
            merged.push(Value::Object(merge_maps(item, fields, field, work)?));
        }
    }
    let origins = list::origins(&old, &old_index, &merged, work)?;
    Ok(interleave(old, merged, &origins))
}

/// The items that are left after a list's `$patch` directives.
fn follow_directives(
    list: Vec<Value>,
    directives: &[&Value],
    key: &str,
    work: &mut Work,
) -> Result<Vec<Value>, FieldError> {
    if directives.is_empty() {
        return Ok(list);
    }
    let index = Index::of(&list, key);
    let mut is_replaced = false;
    let mut is_deleted = vec![false; list.len()];
    for directive in directives {
        match directive[PATCH].as_str() {
            Some("replace") => is_replaced = true,
            Some("delete") if !directive[key].is_null() => {
                for &at in index.candidates(directive, work)? {
                    is_deleted[at] |= selects(directive, &list[at], key);
                }
            }
            _ => {
                let message = format!("must be replace, or delete with a {key}");
                return Err(FieldError::new(PATCH, message));
            }
        }
    }
    let mut kept = Vec::new();
    for (item, is_deleted) in list.into_iter().zip(is_deleted) {
        if !is_replaced && !is_deleted {
            kept.push(item);
        }
    }
    Ok(kept)
}
