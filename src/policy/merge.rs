//! A route's policy laid over its parent's. This works on raw specs, so no feature has code for it.

use std::collections::HashMap;

use serde_json::Value;

use super::object::{Policy, PolicyKey};
use crate::json;

/// The lists that a strategic merge joins, by their entries' `type`.
const KEYED_LISTS: [&str; 3] = ["compression", "compressor", "httpUpgrade"];

/// What features are compiled from: one policy, or two merged.
pub struct Merged<'a> {
    pub body: Value,
    own: &'a Policy,
    parent: Option<&'a Policy>,
}

pub fn asks_to_merge(body: &Value) -> bool {
    body["mergeType"]
        .as_str()
        .is_some_and(|merge_type| merge_type != "Replace")
}

impl<'a> Merged<'a> {
    /// Objects merge field by field, and lists are replaced, but for those that a strategic merge
    /// joins.
    pub fn new(own: &'a Policy, parent: Option<&'a Policy>) -> Self {
        // A null is a field left blank. In a merge it would remove the parent's.
        let mut body = json::without_nulls(own.body());
        if let Some(parent) = parent {
            let mut patch = std::mem::replace(&mut body, json::without_nulls(parent.body()));
            if patch["mergeType"] == "StrategicMerge" {
                for field in KEYED_LISTS {
                    if let Some(Value::Array(own)) = patch.get_mut(field) {
                        inherit_entries(own, json::items(&body[field]));
                    }
                }
            }
            json_patch::merge(&mut body, &patch);
        }
        Self { body, own, parent }
    }

    pub fn key(&self) -> &PolicyKey {
        &self.own.key
    }

    /// Unique among compiled policies, and the same after an edit.
    pub fn identity(&self) -> String {
        let PolicyKey { kind, object } = &self.own.key;
        match self.parent {
            Some(parent) => format!("{kind}/{object}+{}", parent.key.object),
            None => format!("{kind}/{object}"),
        }
    }

    /// The namespace that references under `path` were written in. An inherited field keeps its
    /// owner's.
    pub fn namespace_of(&self, path: &[&str]) -> &'a str {
        match self.parent {
            Some(parent) if json::get(&self.own.body(), path).is_null() => parent.namespace(),
            _ => self.own.namespace(),
        }
    }
}

/// The policy's own come first.
fn inherit_entries(own: &mut Vec<Value>, inherited: &[Value]) {
    let place = |(index, entry): (usize, &Value)| (entry["type"].to_string(), index);
    let places: HashMap<_, _> = own.iter().enumerate().map(place).collect();
    for entry in inherited {
        match places.get(&entry["type"].to_string()) {
            Some(&index) => {
                let patch = std::mem::replace(&mut own[index], entry.clone());
                json_patch::merge(&mut own[index], &patch);
            }
            None => own.push(entry.clone()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        api::{Kind, ObjectKey},
        policy::Restriction,
    };

    fn policy(namespace: &str, spec: Value) -> Policy {
        let key = PolicyKey {
            kind: Kind::SecurityPolicy,
            object: ObjectKey::new(namespace, "policy"),
        };
        let mut object = json!({});
        object["spec"] = spec;
        Policy::new(key, &object, Restriction::Denies)
    }

    #[test]
    fn only_a_strategic_merge_joins_lists_by_type() {
        let inherited = json!([{ "type": "Gzip", "gzip": {} }, { "type": "Zstd" }]);
        let parent = policy("ns", json!({ "compressor": inherited }));
        let own = json!([{ "type": "Brotli" }, { "type": "Gzip", "minContentLength": 99 }]);
        let merged = |merge_type: &str| {
            let own = policy("ns", json!({ "mergeType": merge_type, "compressor": own }));
            Merged::new(&own, Some(&parent)).body["compressor"].take()
        };
        assert_eq!(merged("JSONMerge"), own);
        let gzip = json!({ "type": "Gzip", "gzip": {}, "minContentLength": 99 });
        assert_eq!(
            merged("StrategicMerge"),
            json!([own[0], gzip, inherited[1]])
        );
    }

    #[test]
    fn an_inherited_field_keeps_its_owners_namespace_and_a_blank_one_removes_nothing() {
        let parent = policy(
            "platform",
            json!({ "a": { "kept": 1, "list": [1, 2] }, "b": 1 }),
        );
        let own = policy(
            "team",
            json!({ "a": { "list": [3] }, "b": null, "targetRefs": [] }),
        );
        let merged = Merged::new(&own, Some(&parent));
        assert_eq!(
            merged.body,
            json!({ "a": { "kept": 1, "list": [3] }, "b": 1 })
        );
        let namespaces =
            [&["a", "kept"][..], &["a", "list"], &["b"]].map(|path| merged.namespace_of(path));
        assert_eq!(namespaces, ["platform", "team", "platform"]);
    }
}
