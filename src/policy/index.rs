//! Policies by target, so that an object finds its own without reading the others.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use super::object::{Policy, PolicyKey};
use crate::api::{Kind, ObjectKey, Reference};

/// A question to the index.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Lookup {
    /// The policies that name this object.
    Naming(Kind, ObjectKey),
    /// Those that select by label, only in this namespace, which is their own.
    SelectingIn(Arc<str>),
    /// Those that select by label, and may reach other namespaces.
    SelectingAnywhere,
}

#[derive(Default)]
pub struct Index {
    policies: HashMap<PolicyKey, Arc<Policy>>,
    answers: HashMap<Lookup, Vec<Arc<Policy>>>,
}

/// What storing a policy changed.
#[derive(Debug, Default, PartialEq)]
pub struct Change {
    pub is_new_version: bool,
    /// The lookups whose policies, or their order, may differ. An edit of only the body has none.
    pub lookups: BTreeSet<Lookup>,
}

impl Index {
    pub fn get(&self, key: &PolicyKey) -> Option<&Arc<Policy>> {
        self.policies.get(key)
    }

    pub fn find(&self, lookup: &Lookup) -> &[Arc<Policy>] {
        self.answers.get(lookup).map_or(&[], Vec::as_slice)
    }

    /// Stores or removes a policy.
    pub fn put(&mut self, key: &PolicyKey, new: Option<Policy>) -> Change {
        if self.policies.get(key).map(Arc::as_ref) == new.as_ref() {
            return Change::default();
        }
        let old = self.policies.remove(key);
        let attaches_as_before = match (&old, &new) {
            (Some(old), Some(new)) => old.targets == new.targets && old.created == new.created,
            _ => false,
        };
        let mut changed = BTreeSet::new();
        for lookup in old.iter().flat_map(|old| lookups(old)) {
            self.forget(&lookup, key);
            changed.insert(lookup);
        }
        if let Some(new) = new.map(Arc::new) {
            for lookup in lookups(&new) {
                let answers = self
                    .answers
                    .entry(lookup.clone())
                    .or_insert_with(|| Vec::with_capacity(1));
                answers.push(new.clone());
                changed.insert(lookup);
            }
            self.policies.insert(key.clone(), new);
        }
        if attaches_as_before {
            changed.clear();
        }
        Change {
            is_new_version: true,
            lookups: changed,
        }
    }

    fn forget(&mut self, lookup: &Lookup, key: &PolicyKey) {
        let Some(answers) = self.answers.get_mut(lookup) else {
            return;
        };
        answers.retain(|policy| policy.key != *key);
        if answers.is_empty() {
            self.answers.remove(lookup);
        }
    }
}

/// The lookups that find this policy.
fn lookups(policy: &Policy) -> BTreeSet<Lookup> {
    let named = policy
        .targets
        .references
        .iter()
        .filter_map(|reference| named_target(policy, reference));
    let mut lookups: BTreeSet<_> = named.map(|(kind, key)| Lookup::Naming(kind, key)).collect();
    if policy.targets.selects_elsewhere() {
        lookups.insert(Lookup::SelectingAnywhere);
    } else if !policy.targets.selectors.is_empty() {
        lookups.insert(Lookup::SelectingIn(policy.key.object.namespace.clone()));
    }
    lookups
}

/// The object that one of a policy's `targetRefs` names. It cannot name another namespace.
pub(super) fn named_target(policy: &Policy, reference: &Reference) -> Option<(Kind, ObjectKey)> {
    let kind = if policy.key.kind == Kind::BackendTLSPolicy {
        reference.kind_or(Kind::Service)?
    } else {
        // The group is not compared, so that a slip in it leaves no target unprotected.
        *Kind::ALL
            .iter()
            .find(|kind| reference.kind.as_deref() == Some(kind.name()))?
    };
    let namespace = if kind.is_namespaced() {
        policy.key.object.namespace.clone()
    } else {
        "".into()
    };
    Some((
        kind,
        ObjectKey {
            namespace,
            name: (*reference.name).into(),
        },
    ))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::api::Meta;

    #[test]
    fn only_a_change_of_targets_concerns_the_targets() {
        let key = PolicyKey {
            kind: Kind::BackendTrafficPolicy,
            object: ObjectKey::new("ns", "policy"),
        };
        let naming = |route: &str| Lookup::Naming(Kind::HTTPRoute, ObjectKey::new("ns", route));
        let mut index = Index::default();
        let mut put = |route: &str, retry: Value| {
            let meta = Meta {
                key: key.object.clone(),
                ..Meta::default()
            };
            let spec =
                json!({ "targetRef": { "kind": "HTTPRoute", "name": route }, "retry": retry });
            let change = index.put(&key, Some(Policy::new(key.kind, meta, &spec).unwrap()));
            (change.is_new_version, Vec::from_iter(change.lookups))
        };
        assert_eq!(put("a", json!({})), (true, vec![naming("a")]));
        assert_eq!(put("a", json!({})), (false, vec![]));
        assert_eq!(put("a", json!({ "numRetries": 1 })), (true, vec![]));
        assert_eq!(put("b", json!({})), (true, vec![naming("a"), naming("b")]));
        assert_eq!(
            [
                index.find(&naming("a")).len(),
                index.find(&naming("b")).len()
            ],
            [0, 1]
        );
        index.put(&key, None);
        assert!(index.answers.is_empty() && index.policies.is_empty());
    }
}
