//! What routes could take in memory once each is on all of its listeners.

use std::collections::HashMap;

use super::{budget, manifests::Manifests};
use crate::{
    api::Kind,
    json::{items, text},
};

// The bytes of one route on one listener, and of each of its hostnames and rules there.
const BINDING: usize = 200;
const HOSTNAME: usize = 100;
const RULE: usize = 200;

/// Fails at the route that takes the files past the budget.
pub fn admit(manifests: &Manifests) -> anyhow::Result<()> {
    // By name alone, which is enough for an upper bound.
    let mut listeners: HashMap<&str, usize> = HashMap::new();
    for ((_, key), manifest) in &manifests.objects {
        let count = items(&manifest.object["spec"]["listeners"]).len();
        if count > 0 {
            let most = listeners.entry(&key.name).or_default();
            *most = count.max(*most);
        }
    }
    let mut bytes: usize = 0;
    for ((kind, _), manifest) in &manifests.objects {
        if !Kind::ROUTES.contains(kind) {
            continue;
        }
        let spec = &manifest.object["spec"];
        let each = BINDING
            + items(&spec["hostnames"]).len() * HOSTNAME
            + items(&spec["rules"]).len() * RULE;
        for parent in items(&spec["parentRefs"]) {
            let count = if parent["sectionName"].is_null() {
                listeners.get(text(parent, &["name"])).copied()
            } else {
                Some(1)
            };
            bytes = bytes.saturating_add(each * count.unwrap_or(0));
        }
        budget::check_bindings(bytes).map_err(|error| manifest.error(None, &error.to_string()))?;
    }
    Ok(())
}
