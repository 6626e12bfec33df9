//! Other writers' labels and annotations, carried from an object to its successor.
//!
//! Having written them, we own them. So they are listed in an annotation, and later applies repeat
//! them instead of dropping them.

use serde_json::{Value, json};

use super::fields;
use crate::{
    json::{annotation, get, set},
    model::keys,
};

/// A path in an object, and the value there. The stored record has it in this shape.
pub type PathValue = (Vec<String>, Value);

const OBJECT_PLACES: [&[&str]; 2] = [&["metadata", "labels"], &["metadata", "annotations"]];
const TEMPLATE_PLACES: [&[&str]; 2] = [
    &["spec", "template", "metadata", "labels"],
    &["spec", "template", "metadata", "annotations"],
];

/// Prefixes of the keys that describe one particular object, and so are never carried.
const BOOKKEEPING: [&str; 6] = [
    keys::PREFIX,
    keys::OWNING_PREFIX,
    "deployment.kubernetes.io/",
    "deprecated.daemonset.",
    "kubectl.kubernetes.io/last-applied",
    "pod-template-hash",
];

fn borrowed(path: &[String]) -> Vec<&str> {
    path.iter().map(String::as_str).collect()
}

/// The paths that the annotation lists. Anyone can edit it, so only labels and annotations count.
fn listed_paths(object: &Value) -> Vec<Vec<String>> {
    let mut paths: Vec<Vec<String>> =
        serde_json::from_str(annotation(object, keys::CARRIED)).unwrap_or_default();
    paths.retain(|path| {
        let Some((_, parents)) = path.split_last() else {
            return false;
        };
        let mut places = OBJECT_PLACES.iter().chain(&TEMPLATE_PLACES);
        places.any(|place| *place == parents)
    });
    paths
}

/// Adds the values that `object` does not set itself, and lists them.
pub fn carry(object: &mut Value, values: impl IntoIterator<Item = PathValue>) {
    let mut paths = listed_paths(object);
    for (path, value) in values {
        if !value.is_null() && get(object, &borrowed(&path)).is_null() {
            set(object, &borrowed(&path), value);
            paths.push(path);
        }
    }
    if !paths.is_empty() {
        set(
            object,
            &["metadata", "annotations", keys::CARRIED],
            json!(paths).to_string(),
        );
    }
}

/// Repeats the values that `live` lists as carried.
pub fn repeat(object: &mut Value, live: &Value) {
    let values = listed_paths(live).into_iter().map(|path| {
        let value = get(live, &borrowed(&path)).clone();
        (path, value)
    });
    carry(object, values);
}

/// The labels and annotations of a pod template, leaving out bookkeeping.
pub fn template_values(object: &Value) -> Vec<PathValue> {
    values_at(object, &TEMPLATE_PLACES)
}

/// What other writers added to the live object's labels and annotations, and to its pods'.
pub fn foreign_values(live: &Value) -> Vec<PathValue> {
    let listed = listed_paths(live);
    let mut values = values_at(live, &OBJECT_PLACES);
    values.extend(template_values(live));
    values.retain(|(path, _)| !fields::we_own(live, &borrowed(path)) || listed.contains(path));
    values
}

fn values_at(object: &Value, places: &[&[&str]]) -> Vec<PathValue> {
    let mut values = Vec::new();
    for place in places {
        for (key, value) in get(object, place).as_object().into_iter().flatten() {
            // In an edited copy, a label of the selector is the edit that is being undone.
            let is_in_selector = place.last() == Some(&"labels")
                && !object["spec"]["selector"]["matchLabels"][key].is_null();
            let is_bookkeeping = BOOKKEEPING.iter().any(|prefix| key.starts_with(prefix));
            if !is_in_selector && !is_bookkeeping {
                let mut path: Vec<_> = place.iter().map(ToString::to_string).collect();
                path.push(key.clone());
                values.push((path, value.clone()));
            }
        }
    }
    values
}
