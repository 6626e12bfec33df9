//! Compact copies of the objects that resolution reads.

use std::{
    collections::{BTreeMap, HashMap},
    hash::Hash,
    sync::Arc,
};

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::dependencies::{Input, Token};
use crate::{
    api::{
        Kind, Labels, Meta, Object, ObjectKey,
        backend::{EndpointSlice, Material, Service},
        decode,
        gateway::{Gateway, GatewayClass, GrantSpec, ListenerSet},
        policy::{Policy, PolicySpec},
        route::{Route, RouteSpec},
    },
    json,
};

/// The outcome of reading a referenced Secret or ConfigMap.
#[derive(Clone, PartialEq)]
pub enum Fetched {
    Found(Material),
    Missing,
    Unreadable(String),
}

#[derive(Default)]
pub struct Store {
    pub classes: HashMap<ObjectKey, GatewayClass>,
    pub gateways: HashMap<ObjectKey, Arc<Gateway>>,
    pub sets: Grouped<ListenerSet>,
    pub routes: HashMap<(Kind, ObjectKey), Arc<Route>>,
    pub parameters: HashMap<ObjectKey, Value>,
    pub grants: BTreeMap<ObjectKey, GrantSpec>,
    pub policies: BTreeMap<(ObjectKey, Kind), Arc<Policy>>,
    /// The policies that can have targets outside their own namespace.
    pub far_policies: BTreeMap<(ObjectKey, Kind), Arc<Policy>>,
    pub namespaces: HashMap<ObjectKey, Labels>,
    pub services: HashMap<ObjectKey, Service>,
    pub slices: Grouped<EndpointSlice>,
    /// Only the referenced ones; `None` until it has been read.
    pub materials: BTreeMap<(Kind, ObjectKey), Option<Fetched>>,
    /// Objects whose latest version did not decode. The last good version, if any, stays above.
    pub undecodable: HashMap<(Kind, ObjectKey), String>,
}

/// Objects that are looked up by the object that they belong to.
pub struct Grouped<T> {
    groups: HashMap<ObjectKey, Vec<(ObjectKey, T)>>,
    group_of: HashMap<ObjectKey, ObjectKey>,
}

impl<T> Default for Grouped<T> {
    fn default() -> Self {
        Self {
            groups: HashMap::new(),
            group_of: HashMap::new(),
        }
    }
}

impl<T: PartialEq> Grouped<T> {
    pub fn members(&self, group: &ObjectKey) -> impl Iterator<Item = &T> + use<'_, T> {
        self.groups
            .get(group)
            .into_iter()
            .flatten()
            .map(|(_, member)| member)
    }

    pub fn group_of(&self, key: &ObjectKey) -> Option<&ObjectKey> {
        self.group_of.get(key)
    }

    /// Returns the groups that changed.
    fn put(&mut self, key: &ObjectKey, new: Option<(ObjectKey, T)>) -> Vec<ObjectKey> {
        let old = self.group_of.remove(key).and_then(|group| {
            let members = self.groups.get_mut(&group)?;
            let index = members.iter().position(|(member, _)| member == key)?;
            let (_, member) = members.swap_remove(index);
            if members.is_empty() {
                self.groups.remove(&group);
            }
            Some((group, member))
        });
        let changed = if old == new {
            Vec::new()
        } else {
            old.iter()
                .chain(&new)
                .map(|(group, _)| group.clone())
                .collect()
        };
        if let Some((group, member)) = new {
            self.group_of.insert(key.clone(), group.clone());
            self.groups
                .entry(group)
                .or_insert_with(|| Vec::with_capacity(1))
                .push((key.clone(), member));
        }
        changed
    }
}

fn put<K: Eq + Hash, V: PartialEq>(map: &mut HashMap<K, V>, key: K, new: Option<V>) -> bool {
    let changed = map.get(&key) != new.as_ref();
    match new {
        Some(value) if changed => map.insert(key, value),
        Some(_) => None,
        None => map.remove(&key),
    };
    changed
}

fn put_sorted<K: Ord, V: PartialEq>(map: &mut BTreeMap<K, V>, key: K, new: Option<V>) -> bool {
    let changed = map.get(&key) != new.as_ref();
    match new {
        Some(value) => map.insert(key, value),
        None => map.remove(&key),
    };
    changed
}

fn meta(key: &ObjectKey, object: &Value) -> Meta {
    // Sharing the key's strings saves two allocations for each object.
    Meta {
        key: key.clone(),
        ..Meta::of(object)
    }
}

fn typed<S: DeserializeOwned>(
    key: &ObjectKey,
    object: Option<&Value>,
) -> Result<Option<Object<S>>, String> {
    object
        .map(|object| {
            Ok(Object {
                meta: meta(key, object),
                spec: decode(&object["spec"], "spec")?,
            })
        })
        .transpose()
}

fn route(key: &ObjectKey, object: &Value) -> Arc<Route> {
    let spec = decode(&object["spec"], "spec").unwrap_or_else(|error| RouteSpec {
        parent_refs: decode(&object["spec"]["parentRefs"], "").unwrap_or_default(),
        undecodable: Some(error.into()),
        ..RouteSpec::default()
    });
    Arc::new(Route {
        meta: meta(key, object),
        spec,
    })
}

impl Store {
    /// Stores or removes an object, and returns what that changed.
    pub fn put(&mut self, kind: Kind, key: &ObjectKey, object: Option<&Value>) -> Vec<Token> {
        let result = self.try_put(kind, key, object);
        let error = result.as_ref().err().cloned();
        let mut changed = result.unwrap_or_default();
        if put(&mut self.undecodable, (kind, key.clone()), error) {
            changed.push(Input::Object(kind, key).token());
        }
        changed
    }

    fn try_put(
        &mut self,
        kind: Kind,
        key: &ObjectKey,
        object: Option<&Value>,
    ) -> Result<Vec<Token>, String> {
        let own = key.clone();
        let mut input = Input::Object(kind, key);
        let changed = match kind {
            Kind::GatewayClass => put(&mut self.classes, own, typed(key, object)?),
            Kind::Gateway => put(&mut self.gateways, own, typed(key, object)?.map(Arc::new)),
            Kind::EnvoyProxy => put(
                &mut self.parameters,
                own,
                object.map(|object| object["spec"].clone()),
            ),
            Kind::Namespace => put(
                &mut self.namespaces,
                own,
                object.map(|object| Meta::of(object).labels),
            ),
            Kind::Service => put(
                &mut self.services,
                own,
                object
                    .map(|object| decode(&object["spec"], "spec"))
                    .transpose()?,
            ),
            Kind::ListenerSet => {
                let set = typed(key, object)?
                    .map(|set: ListenerSet| (set.spec.parent_ref.key(&key.namespace), set));
                return Ok(self
                    .sets
                    .put(key, set)
                    .iter()
                    .map(|gateway| Input::SetsOf(gateway).token())
                    .collect());
            }
            Kind::EndpointSlice => {
                let slice = object.map(|slice| {
                    let name =
                        json::text(slice, &["metadata", "labels", "kubernetes.io/service-name"])
                            .into();
                    (
                        ObjectKey {
                            namespace: key.namespace.clone(),
                            name,
                        },
                        EndpointSlice::of(slice),
                    )
                });
                return Ok(self
                    .slices
                    .put(key, slice)
                    .iter()
                    .map(|service| Input::SlicesOf(service).token())
                    .collect());
            }
            Kind::ReferenceGrant => {
                input = Input::GrantsIn(&key.namespace);
                put_sorted(
                    &mut self.grants,
                    own,
                    typed(key, object)?.map(|grant| grant.spec),
                )
            }
            _ if Kind::ROUTES.contains(&kind) => put(
                &mut self.routes,
                (kind, own),
                object.map(|object| route(key, object)),
            ),
            _ if Kind::POLICIES.contains(&kind) => {
                input = Input::PoliciesIn(&key.namespace);
                let policy = object
                    .map(|object| {
                        PolicySpec::of(kind, &object["spec"]).map(|spec| {
                            Arc::new(Policy {
                                meta: meta(key, object),
                                spec,
                            })
                        })
                    })
                    .transpose()?;
                put_sorted(
                    &mut self.far_policies,
                    (own.clone(), kind),
                    policy.clone().filter(|policy| policy.spec.reaches_far()),
                );
                put_sorted(&mut self.policies, (own, kind), policy)
            }
            _ => false,
        };
        Ok(changed.then(|| input.token()).into_iter().collect())
    }
}
