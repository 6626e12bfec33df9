//! The ReferenceGrants, and which namespaces' policies they let in.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use super::dependencies::{Input, Token};
use crate::api::{
    Kind, ObjectKey,
    gateway::{GrantEntry, GrantSpec},
};

#[derive(Default)]
pub struct Grants {
    all: BTreeMap<ObjectKey, GrantSpec>,
    /// For each namespace, those whose policies its grants name, and how many grants do.
    policy_homes: HashMap<Arc<str>, BTreeMap<Arc<str>, usize>>,
}

impl Grants {
    pub fn of<'a>(&'a self, namespace: &str) -> impl Iterator<Item = &'a GrantSpec> {
        let from_first = self.all.range(ObjectKey::new(namespace, "")..);
        from_first
            .take_while(move |(key, _)| *key.namespace == *namespace)
            .map(|(_, grant)| grant)
    }

    pub fn policy_homes(&self, namespace: &str) -> Vec<Arc<str>> {
        let homes = self.policy_homes.get(namespace).into_iter();
        homes.flat_map(BTreeMap::keys).cloned().collect()
    }

    /// Stores or removes a grant, and returns what that changed.
    pub fn put(&mut self, key: &ObjectKey, new: Option<GrantSpec>) -> Vec<Token> {
        if self.all.get(key) == new.as_ref() {
            return Vec::new();
        }
        let namespace = &key.namespace;
        let old = self.all.remove(key);
        let (before, after) = (policy_homes(old.as_ref()), policy_homes(new.as_ref()));
        let counts = self.policy_homes.entry(namespace.clone()).or_default();
        for home in after.difference(&before) {
            *counts.entry(home.clone()).or_default() += 1;
        }
        for home in before.difference(&after) {
            if let Some(count @ 2..) = counts.remove(home) {
                counts.insert(home.clone(), count - 1);
            }
        }
        if counts.is_empty() {
            self.policy_homes.remove(namespace);
        }
        self.all.extend(new.map(|grant| (key.clone(), grant)));
        let mut changed = vec![Input::GrantsIn(namespace).token()];
        if before != after {
            changed.push(Input::PolicyGrantsIn(namespace).token());
        }
        changed
    }
}

fn policy_homes(grant: Option<&GrantSpec>) -> BTreeSet<Arc<str>> {
    let is_policy = |entry: &&GrantEntry| {
        Kind::find(&entry.group, &entry.kind).is_some_and(|kind| Kind::POLICIES.contains(&kind))
    };
    let entries = grant.into_iter().flat_map(|grant| &grant.from);
    entries
        .filter(is_policy)
        .filter_map(|entry| entry.namespace.as_deref().map(Arc::from))
        .collect()
}
