//! Policies by target, so that an object finds its own without reading the others.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use super::object::{Policy, PolicyKey};
use crate::api::{Kind, Meta, ObjectKey, Reference, targets::Targets};

/// A question to the index.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Lookup {
    /// The policies that name this object.
    Naming(Kind, ObjectKey),
    /// Those of this namespace that select objects of this kind by label.
    SelectingIn(Kind, Arc<str>),
    /// Those of them that may reach other namespaces.
    SelectingFrom(Kind, Arc<str>),
}

/// A label's key and value.
type Label<'a> = (&'a str, &'a str);

/// Policies by the value that they ask of one label.
type ByValue = BTreeMap<String, Vec<Arc<Policy>>>;

#[derive(Default)]
pub struct Index {
    policies: HashMap<PolicyKey, Arc<Policy>>,
    /// Those that ask for no particular label. Each list is sorted by key.
    answers: HashMap<Lookup, Vec<Arc<Policy>>>,
    /// The others, by one label that their targets must have.
    labelled: HashMap<Lookup, BTreeMap<String, ByValue>>,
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

    pub fn keys_in(&self, namespace: &str) -> impl Iterator<Item = &PolicyKey> {
        let keys = self.policies.keys();
        keys.filter(move |key| *key.object.namespace == *namespace)
    }

    /// Without those that need a label.
    pub fn find(&self, lookup: &Lookup) -> &[Arc<Policy>] {
        self.answers.get(lookup).map_or(&[], Vec::as_slice)
    }

    /// With those that this object's labels may suit. A policy can come more than once.
    pub fn find_for(&self, lookup: &Lookup, object: &Meta) -> Vec<&Arc<Policy>> {
        let mut found: Vec<_> = self.find(lookup).iter().collect();
        for (key, by_value) in self.labelled.get(lookup).into_iter().flatten() {
            if object.has_unknown_labels() {
                found.extend(by_value.values().flatten());
            } else if let Some(value) = object.labels.get(key) {
                found.extend(by_value.get(value).into_iter().flatten());
            }
        }
        found
    }

    /// Stores or removes a policy.
    pub fn put(&mut self, key: &PolicyKey, new: Option<Policy>) -> Change {
        if self.policies.get(key).map(Arc::as_ref) == new.as_ref() {
            return Change::default();
        }
        let old = self.policies.remove(key);
        let is_alike = match (&old, &new) {
            (Some(old), Some(new)) => attaches_alike(old, new),
            _ => false,
        };
        let mut changed = BTreeSet::new();
        for (lookup, label) in old.iter().flat_map(|old| places(old)) {
            self.edit(&lookup, label, |list| {
                if let Ok(index) = list.binary_search_by_key(&key, |policy| &policy.key) {
                    list.remove(index);
                }
            });
            changed.insert(lookup);
        }
        if let Some(new) = new.map(Arc::new) {
            for (lookup, label) in places(&new) {
                self.edit(&lookup, label, |list| {
                    let index = list.partition_point(|policy| policy.key < *key);
                    list.insert(index, new.clone());
                });
                changed.insert(lookup);
            }
            self.policies.insert(key.clone(), new);
        }
        if is_alike {
            changed.clear();
        }
        Change {
            is_new_version: true,
            lookups: changed,
        }
    }

    /// Leaves nothing empty behind.
    fn edit(
        &mut self,
        lookup: &Lookup,
        label: Option<Label>,
        change: impl FnOnce(&mut Vec<Arc<Policy>>),
    ) {
        let for_one = || Vec::with_capacity(1);
        let Some((key, value)) = label else {
            let list = self.answers.entry(lookup.clone()).or_insert_with(for_one);
            change(list);
            if list.is_empty() {
                self.answers.remove(lookup);
            }
            return;
        };
        let by_key = self.labelled.entry(lookup.clone()).or_default();
        let by_value = by_key.entry(key.into()).or_default();
        let list = by_value.entry(value.into()).or_insert_with(for_one);
        change(list);
        if list.is_empty() {
            by_value.remove(value);
        }
        if by_value.is_empty() {
            by_key.remove(key);
        }
        if by_key.is_empty() {
            self.labelled.remove(lookup);
        }
    }
}

/// Compares all that a target reads without compiling the policy.
fn attaches_alike(old: &Policy, new: &Policy) -> bool {
    (&old.targets, &old.created, &old.doubt) == (&new.targets, &new.created, &new.doubt)
        && old.is_mandatory == new.is_mandatory
        && (old.doubt.is_none() || old.if_lost == new.if_lost)
}

/// The lookups that find this policy, each with the label that it needs there.
fn places(policy: &Policy) -> BTreeSet<(Lookup, Option<Label<'_>>)> {
    let doubtful = policy.doubt.as_ref().map(|doubt| &doubt.targets);
    let mut places = BTreeSet::new();
    for Targets {
        references,
        selectors,
    } in doubtful.into_iter().chain([&policy.targets])
    {
        for reference in references {
            if let Some((kind, key)) = named_target(policy, reference) {
                places.insert((Lookup::Naming(kind, key), None));
            }
        }
        for selector in selectors {
            let Some(kind) = kind_called(&selector.kind) else {
                continue;
            };
            let home = &policy.key.object.namespace;
            let label = selector.labels.match_labels.first_key_value();
            let label = label.map(|(key, value)| (key.as_str(), value.as_str()));
            places.insert((Lookup::SelectingIn(kind, home.clone()), label));
            if selector.selects_elsewhere() {
                places.insert((Lookup::SelectingFrom(kind, home.clone()), label));
            }
        }
    }
    places
}

/// The group is not compared, so that a slip in it leaves no target unprotected.
fn kind_called(name: &str) -> Option<Kind> {
    Kind::ALL.iter().copied().find(|kind| kind.name() == name)
}

/// The object that one of a policy's `targetRefs` names. It cannot name another namespace.
fn named_target(policy: &Policy, reference: &Reference) -> Option<(Kind, ObjectKey)> {
    let kind = named_kind(policy, reference)?;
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

pub(super) fn named_kind(policy: &Policy, reference: &Reference) -> Option<Kind> {
    if policy.key.kind == Kind::BackendTLSPolicy {
        reference.kind_or(Kind::Service)
    } else {
        kind_called(reference.kind.as_deref()?)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::policy::Restriction;

    fn key(name: &str) -> PolicyKey {
        PolicyKey {
            kind: Kind::BackendTrafficPolicy,
            object: ObjectKey::new("ns", name),
        }
    }

    fn put(index: &mut Index, name: &str, spec: &Value) -> Change {
        let policy = Policy::new(key(name), &json!({ "spec": spec }), Restriction::None);
        index.put(&key(name), Some(policy))
    }

    #[test]
    fn only_a_change_of_targets_concerns_the_targets() {
        let naming = |route: &str| Lookup::Naming(Kind::HTTPRoute, ObjectKey::new("ns", route));
        let mut index = Index::default();
        let mut put = |route: &str, retry: Value| {
            let spec =
                json!({ "targetRef": { "kind": "HTTPRoute", "name": route }, "retry": retry });
            let change = put(&mut index, "policy", &spec);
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
        index.put(&key("policy"), None);
        assert!(index.answers.is_empty() && index.policies.is_empty());
    }

    #[test]
    fn an_object_is_offered_only_the_selectors_that_ask_for_its_label() {
        let mut index = Index::default();
        for app in ["a", "b", "c"] {
            let selector = json!({ "kind": "HTTPRoute", "matchLabels": { "app": app } });
            put(&mut index, app, &json!({ "targetSelectors": [selector] }));
        }
        let route = Meta::of(&json!({ "metadata": { "labels": { "app": "b" } } }));
        let found = index.find_for(&Lookup::SelectingIn(Kind::HTTPRoute, "ns".into()), &route);
        let keys: Vec<_> = found.iter().map(|policy| &policy.key).collect();
        assert_eq!(keys, [&key("b")]);
        for app in ["a", "b", "c"] {
            index.put(&key(app), None);
        }
        assert!(index.labelled.is_empty());
    }
}
