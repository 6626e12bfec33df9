//! A route's policy laid over its parent's. This works on raw specs, so no feature has code for it.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::object::{Policy, PolicyKey};
use crate::json;

/// The lists that a strategic merge joins, by their entries' `type`.
const KEYED_LISTS: [&str; 3] = ["compression", "compressor", "httpUpgrade"];

/// The lists of which a strategic merge keeps both sides' entries.
const JOINED_LISTS: [&str; 2] = ["/rateLimit/local/rules", "/rateLimit/global/rules"];

/// As those, but an entry replaces one with its `name`.
const NAMED_LIST: &str = "/extAuth/contextExtensions";

/// What features are compiled from: one policy, or two merged.
pub struct Merged<'a> {
    pub body: Value,
    own: &'a Policy,
    /// Only if there is a parent.
    own_body: Value,
    parent: Option<&'a Policy>,
    /// It is to apply beside another.
    pub is_mandatory: bool,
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
        let mut own_body = Value::Null;
        if let Some(parent) = parent {
            own_body = std::mem::replace(&mut body, json::without_nulls(parent.body()));
            let mut patch = own_body.clone();
            if patch["mergeType"] == "StrategicMerge" {
                join_lists(&mut patch, &body);
            }
            json_patch::merge(&mut body, &patch);
        }
        Self {
            body,
            own,
            own_body,
            parent,
            is_mandatory: false,
        }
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

    /// The policy that the field at `path` was written in. Its references start in that one's
    /// namespace.
    pub fn author_of(&self, path: &[&str]) -> &'a Policy {
        match self.parent {
            Some(parent) if json::get(&self.own_body, path).is_null() => parent,
            _ => self.own,
        }
    }

    /// As [`Self::author_of`], for an entry of the list at `path`. It also gives the entry's place
    /// among its author's.
    pub fn author_of_entry(&self, path: &[&str], index: usize) -> (&'a Policy, usize) {
        let own = json::items(json::get(&self.own_body, path)).len();
        match self.parent {
            Some(parent) if index >= own => (parent, index - own),
            _ => (self.own, index),
        }
    }
}

/// Adds to the lists in `patch` what they keep of their parent's.
fn join_lists(patch: &mut Value, parent: &Value) {
    for field in KEYED_LISTS {
        if let Some(Value::Array(own)) = patch.get_mut(field) {
            inherit_entries(own, json::items(&parent[field]));
        }
    }
    let inherited = |pointer| parent.pointer(pointer).map_or(&[][..], json::items);
    for pointer in JOINED_LISTS {
        if let Some(Value::Array(own)) = patch.pointer_mut(pointer) {
            own.extend_from_slice(inherited(pointer));
        }
    }
    if let Some(Value::Array(own)) = patch.pointer_mut(NAMED_LIST) {
        let names: HashSet<_> = own.iter().map(|entry| entry["name"].to_string()).collect();
        let is_new = |entry: &&Value| !names.contains(&entry["name"].to_string());
        own.extend(inherited(NAMED_LIST).iter().filter(is_new).cloned());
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
        let namespaces = [&["a", "kept"][..], &["a", "list"], &["b"]]
            .map(|path| merged.author_of(path).namespace());
        assert_eq!(namespaces, ["platform", "team", "platform"]);
    }
}
