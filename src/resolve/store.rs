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
        gateway::{Gateway, GatewayClass, GrantSpec, ListenerSet},
        parse,
        route::{Route, RouteSpec},
    },
    field_error::FieldError,
    json,
    model::{Problem, reason},
    policy::{Index, Policy, PolicyKey},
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
    pub policies: Index,
    pub namespaces: HashMap<ObjectKey, Labels>,
    pub services: HashMap<ObjectKey, Service>,
    pub slices: Grouped<EndpointSlice>,
    /// Only the referenced ones; `None` until it has been read.
    pub materials: BTreeMap<(Kind, ObjectKey), Option<Fetched>>,
    /// Objects whose latest version did not decode. The last good version, if any, stays above.
    pub undecodable: HashMap<(Kind, ObjectKey), Problem>,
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
        let old = self.remove(key);
        let mut changed = Vec::new();
        if old != new {
            changed.extend(old.iter().chain(&new).map(|(group, _)| group.clone()));
        }
        if let Some((group, member)) = new {
            self.group_of.insert(key.clone(), group.clone());
            self.groups
                .entry(group)
                .or_insert_with(|| Vec::with_capacity(1))
                .push((key.clone(), member));
        }
        changed
    }

    /// Returns the object with its group.
    fn remove(&mut self, key: &ObjectKey) -> Option<(ObjectKey, T)> {
        let group = self.group_of.remove(key)?;
        let members = self.groups.get_mut(&group)?;
        let index = members.iter().position(|(member, _)| member == key)?;
        let (_, member) = members.swap_remove(index);
        if members.is_empty() {
            self.groups.remove(&group);
        }
        Some((group, member))
    }
}

/// Returns whether the map changed. An equal value is not stored, so that the old one stays shared.
fn put<K: Eq + Hash, V: PartialEq>(map: &mut HashMap<K, V>, key: K, new: Option<V>) -> bool {
    if map.get(&key) == new.as_ref() {
        return false;
    }
    match new {
        Some(value) => map.insert(key, value),
        None => map.remove(&key),
    };
    true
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
) -> Result<Option<Object<S>>, FieldError> {
    let Some(object) = object else {
        return Ok(None);
    };
    Ok(Some(Object {
        meta: meta(key, object),
        spec: parse(&object["spec"], "spec")?,
    }))
}

/// What is kept of a route that does not decode: its parents, so that its status can say why.
fn undecodable_route(key: &ObjectKey, object: &Value, error: &FieldError) -> Route {
    let spec = RouteSpec {
        parent_refs: parse(&object["spec"]["parentRefs"], "").unwrap_or_default(),
        undecodable: Some(error.to_string().into()),
        ..RouteSpec::default()
    };
    Route {
        meta: meta(key, object),
        spec,
    }
}

impl Store {
    pub fn grants_in<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = &'a GrantSpec> {
        let from_first = self.grants.range(ObjectKey::new(namespace, "")..);
        from_first
            .take_while(move |(key, _)| *key.namespace == *namespace)
            .map(|(_, grant)| grant)
    }

    /// Stores or removes an object, and returns what that changed.
    pub fn put(&mut self, kind: Kind, key: &ObjectKey, object: Option<&Value>) -> Vec<Token> {
        let (mut is_changed, mut changed, mut problem) = (false, Vec::new(), None);
        match self.try_put(kind, key, object) {
            Ok(tokens) => changed = tokens,
            Err(error) => {
                if Kind::ROUTES.contains(&kind) {
                    let route =
                        object.map(|object| Arc::new(undecodable_route(key, object, &error)));
                    is_changed = put(&mut self.routes, (kind, key.clone()), route);
                }
                problem = Some(Problem::in_field(reason::INVALID, error));
            }
        }
        if put(&mut self.undecodable, (kind, key.clone()), problem) || is_changed {
            changed.push(Input::Object(kind, key).token());
        }
        changed
    }

    fn try_put(
        &mut self,
        kind: Kind,
        key: &ObjectKey,
        object: Option<&Value>,
    ) -> Result<Vec<Token>, FieldError> {
        let own = key.clone();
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
                typed(key, object)?.map(|service| service.spec),
            ),
            _ if Kind::ROUTES.contains(&kind) => put(
                &mut self.routes,
                (kind, own),
                typed(key, object)?.map(Arc::new),
            ),
            Kind::ListenerSet => return self.put_listener_set(key, object),
            Kind::EndpointSlice => return Ok(self.put_slice(key, object)),
            Kind::ReferenceGrant => return self.put_grant(key, object),
            _ if Kind::POLICIES.contains(&kind) => return self.put_policy(kind, key, object),
            _ => false,
        };
        Ok(if changed {
            vec![Input::Object(kind, key).token()]
        } else {
            Vec::new()
        })
    }

    fn put_listener_set(
        &mut self,
        key: &ObjectKey,
        object: Option<&Value>,
    ) -> Result<Vec<Token>, FieldError> {
        let set = typed(key, object)?
            .map(|set: ListenerSet| (set.spec.parent_ref.key(&key.namespace), set));
        Ok(self
            .sets
            .put(key, set)
            .iter()
            .map(|gateway| Input::SetsOf(gateway).token())
            .collect())
    }

    fn put_slice(&mut self, key: &ObjectKey, object: Option<&Value>) -> Vec<Token> {
        let slice = object.map(|slice| {
            let name =
                json::text(slice, &["metadata", "labels", "kubernetes.io/service-name"]).into();
            (
                ObjectKey {
                    namespace: key.namespace.clone(),
                    name,
                },
                EndpointSlice::of(slice),
            )
        });
        self.slices
            .put(key, slice)
            .iter()
            .map(|service| Input::SlicesOf(service).token())
            .collect()
    }

    fn put_grant(
        &mut self,
        key: &ObjectKey,
        object: Option<&Value>,
    ) -> Result<Vec<Token>, FieldError> {
        let new = typed(key, object)?.map(|grant| grant.spec);
        if self.grants.get(key) == new.as_ref() {
            return Ok(Vec::new());
        }
        match new {
            Some(grant) => self.grants.insert(key.clone(), grant),
            None => self.grants.remove(key),
        };
        Ok(vec![Input::GrantsIn(&key.namespace).token()])
    }

    fn put_policy(
        &mut self,
        kind: Kind,
        key: &ObjectKey,
        object: Option<&Value>,
    ) -> Result<Vec<Token>, FieldError> {
        let policy = object
            .map(|object| Policy::new(kind, meta(key, object), &object["spec"]))
            .transpose()?;
        let change = self.policies.put(
            &PolicyKey {
                kind,
                object: key.clone(),
            },
            policy,
        );
        let mut changed: Vec<_> = change
            .lookups
            .iter()
            .map(|lookup| Input::Policies(lookup).token())
            .collect();
        if change.is_new_version {
            changed.push(Input::Object(kind, key).token());
        }
        Ok(changed)
    }
}
