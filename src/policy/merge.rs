//! A route's policy laid over its parent's. This works on raw specs, so no feature has code for it.

use serde_json::Value;

use super::object::{Policy, PolicyKey};
use crate::json;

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
    /// Objects merge field by field, and lists are replaced. The two merge types differ only for
    /// lists with merge keys, and no feature has one.
    pub fn new(own: &'a Policy, parent: Option<&'a Policy>) -> Self {
        // A null is a field left blank. In a merge it would remove the parent's.
        let mut body = json::without_nulls(own.body());
        if let Some(parent) = parent {
            let patch = std::mem::replace(&mut body, json::without_nulls(parent.body()));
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        api::{Kind, ObjectKey},
        policy::Restriction,
    };

    #[test]
    fn an_inherited_field_keeps_its_owners_namespace_and_a_blank_one_removes_nothing() {
        let policy = |namespace, spec: Value| {
            let key = PolicyKey {
                kind: Kind::SecurityPolicy,
                object: ObjectKey::new(namespace, "policy"),
            };
            Policy::new(key, &json!({ "spec": spec }), Restriction::Denies)
        };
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
