//! Nodes' external addresses. A pod shows only its node's internal one.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{api::ObjectKey, json::items};

/// Only those that have an external address.
#[derive(Default)]
pub struct Nodes(BTreeMap<ObjectKey, Addresses>);

#[derive(PartialEq)]
struct Addresses {
    internal: Vec<String>,
    external: Vec<String>,
}

impl Addresses {
    fn of(node: &Value) -> Self {
        let of_type = |r#type: &str| {
            let all = items(&node["status"]["addresses"]).iter();
            all.filter(|entry| entry["type"] == r#type)
                .filter_map(|entry| entry["address"].as_str().map(Into::into))
                .collect()
        };
        Self {
            internal: of_type("InternalIP"),
            external: of_type("ExternalIP"),
        }
    }
}

impl Nodes {
    /// Returns whether any published address may differ.
    pub fn put(&mut self, key: &ObjectKey, node: Option<&Value>) -> bool {
        let new = node
            .map(Addresses::of)
            .filter(|new| !new.external.is_empty());
        let is_changed = self.0.get(key) != new.as_ref();
        match new {
            Some(new) => self.0.insert(key.clone(), new),
            None => self.0.remove(key),
        };
        is_changed
    }

    /// `addresses`, with each node's external ones in place of its internal one.
    pub fn published(&self, addresses: &[String]) -> Vec<String> {
        let mut all = Vec::new();
        for address in addresses {
            match self.0.values().find(|node| node.internal.contains(address)) {
                Some(node) => all.extend_from_slice(&node.external),
                None => all.push(address.clone()),
            }
        }
        all
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_node_is_published_at_its_external_address_if_it_has_one() {
        let (mut nodes, key) = (Nodes::default(), ObjectKey::global("a"));
        let internal = json!({ "type": "InternalIP", "address": "10.0.0.1" });
        let external = json!({ "type": "ExternalIP", "address": "192.0.2.1" });
        let hosts = ["10.0.0.1".to_owned(), "10.0.0.2".to_owned()];
        assert!(!nodes.put(
            &key,
            Some(&json!({ "status": { "addresses": [internal] } }))
        ));
        let node = json!({ "status": { "addresses": [internal, external] } });
        assert!(nodes.put(&key, Some(&node)) && !nodes.put(&key, Some(&node)));
        assert_eq!(nodes.published(&hosts), ["192.0.2.1", "10.0.0.2"]);
        assert!(nodes.put(&key, None));
        assert_eq!(nodes.published(&hosts), hosts);
    }
}
