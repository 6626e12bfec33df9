//! Compact copies of the objects that resolution reads.

use std::{collections::BTreeMap, hash::Hash, sync::Arc};

use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{
    certificates::Certificates,
    dependencies::{Input, Token},
    grants::Grants,
    grouped::Grouped,
    ledger::Subject,
    names::Name,
    provided::Provided,
    proxy_pods,
    questions::Questions,
    rejections::Rejections,
    stubs,
};
use crate::{
    api::{
        Kind, Labels, Meta, Object, ObjectKey, Reference, UNREAD,
        backend::{EndpointSlice, Material, Service},
        gateway::{Gateway, GatewayClass, ListenerSet},
        parse,
        route::Route,
    },
    features,
    field_error::FieldError,
    json,
    model::{
        EnvoyVersion, ExtensionRules, GeoDatabases, PatchResult, Problem, ProxyId, ProxyPod, reason,
    },
    policy::{Body, Index, Policy, PolicyKey},
};

/// The outcome of reading a referenced Secret or ConfigMap.
#[derive(Clone, PartialEq)]
pub enum Fetched {
    Found(Material),
    Missing,
    Unreadable(String),
}

/// How much of an object is held.
pub enum Keep {
    Whole,
    /// An EnvoyProxy's or a policy's body is left out until something needs it.
    NoBody,
    /// Only what it takes to refuse it. A Gateway's or ListenerSet's last good version stays.
    Stub(Problem),
}

#[derive(Default)]
pub struct Store {
    pub classes: IndexMap<ObjectKey, GatewayClass>,
    pub gateways: IndexMap<ObjectKey, Arc<Gateway>>,
    pub sets: Grouped<ListenerSet>,
    pub routes: IndexMap<(Kind, ObjectKey), Arc<Route>>,
    pub parameters: IndexMap<ObjectKey, Body>,
    pub grants: Grants,
    pub policies: Index,
    pub namespaces: IndexMap<ObjectKey, Labels>,
    pub services: IndexMap<ObjectKey, Service>,
    pub slices: Grouped<EndpointSlice>,
    pub(super) proxy_pods: Grouped<Box<[ProxyPod]>>,
    pub(super) names: Questions<Name>,
    pub(super) provided: Provided,
    /// The specs of [`Kind::REFERENTS`], as JSON text.
    pub specs: IndexMap<Subject, Box<str>>,
    /// Only the referenced ones; `None` until it has been read.
    pub materials: BTreeMap<(Kind, ObjectKey), Option<Fetched>>,
    pub certificates: Certificates,
    pub rejections: Rejections,
    /// Of the proxies whose image says which Envoy it is.
    pub envoys: IndexMap<ProxyId, EnvoyVersion>,
    pub(super) geo_databases: IndexMap<ProxyId, GeoDatabases>,
    /// Of the proxies that have any.
    pub(super) patch_results: IndexMap<ProxyId, Vec<PatchResult>>,
    /// Of the proxies that do not have the defaults.
    pub(super) extension_rules: IndexMap<ProxyId, ExtensionRules>,
    /// Objects whose latest version is refused or did not decode. A stub or the last good version,
    /// if any, stays above.
    pub undecodable: IndexMap<(Kind, ObjectKey), Problem>,
    /// The class of each refused Gateway, and the Gateway of each refused ListenerSet.
    pub parents_of_refused: IndexMap<Subject, ObjectKey>,
}

/// Returns whether the map changed. An equal value is not stored, so that the old one stays shared.
fn put<K: Eq + Hash, V: PartialEq>(map: &mut IndexMap<K, V>, key: K, new: Option<V>) -> bool {
    if map.get(&key) == new.as_ref() {
        return false;
    }
    match new {
        Some(value) => map.insert(key, value),
        None => map.swap_remove(&key),
    };
    true
}

fn token_if(is_changed: bool, kind: Kind, key: &ObjectKey) -> Vec<Token> {
    Vec::from_iter(is_changed.then(|| Input::Object(kind, key).token()))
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

fn policy_key(kind: Kind, key: &ObjectKey) -> PolicyKey {
    PolicyKey {
        kind,
        object: key.clone(),
    }
}

fn read_policy(key: PolicyKey, object: &Value, keep: &Keep) -> Policy {
    if let Keep::Stub(problem) = keep
        && !object[UNREAD].is_null()
    {
        let if_lost = features::if_unread(key.kind);
        return Policy::unread(key, object, if_lost, problem);
    }
    let if_lost = features::if_lost(key.kind, &object["spec"]);
    let whole = Policy::new(key, object, if_lost);
    cut_down(&whole, keep).unwrap_or(whole)
}

fn cut_down(policy: &Policy, keep: &Keep) -> Option<Policy> {
    match keep {
        Keep::Whole => None,
        Keep::NoBody => Some(policy.without_body()),
        Keep::Stub(problem) => Some(policy.refused(problem)),
    }
}

/// The class that a Gateway names, or the Gateway that a ListenerSet does.
fn parent_in(kind: Kind, key: &ObjectKey, spec: &Value) -> Option<ObjectKey> {
    if kind == Kind::Gateway {
        return spec["gatewayClassName"].as_str().map(ObjectKey::global);
    }
    let parent: Reference = parse(&spec["parentRef"], "").ok()?;
    Some(parent.key(&key.namespace))
}

impl Store {
    /// Stores or removes an object, and returns what that changed.
    pub fn put(
        &mut self,
        kind: Kind,
        key: &ObjectKey,
        object: Option<&Value>,
        keep: &Keep,
    ) -> Vec<Token> {
        let subject = (kind, key.clone());
        if Kind::POLICIES.contains(&kind) {
            let policy = object.map(|object| read_policy(policy_key(kind, key), object, keep));
            return self.put_policy(kind, key, policy);
        }
        let (mut changed, problem) = match (object, keep) {
            (Some(object), Keep::Stub(problem)) => {
                let changed = self.put_stub(kind, key, object, problem);
                (changed, Some(problem.clone()))
            }
            (Some(_), Keep::NoBody) => return self.shed(kind, key, keep),
            _ => {
                self.parents_of_refused.swap_remove(&subject);
                self.put_whole(kind, key, object)
            }
        };
        changed.extend(self.put_problem(kind, key, problem));
        changed
    }

    /// Cuts a stored object down to what [`Self::put`] would have kept of it.
    pub fn shed(&mut self, kind: Kind, key: &ObjectKey, keep: &Keep) -> Vec<Token> {
        if let Some(policy) = self.policies.get(&policy_key(kind, key)) {
            let stub = cut_down(policy, keep);
            return stub.map_or_else(Vec::new, |stub| self.put_policy(kind, key, Some(stub)));
        }
        let (mut changed, problem) = match keep {
            Keep::Whole => return Vec::new(),
            Keep::NoBody => (self.put_parameters(key, Some(Body::NotHeld)), None),
            Keep::Stub(problem) => (self.refuse(kind, key, problem), Some(problem.clone())),
        };
        changed.extend(self.put_problem(kind, key, problem));
        changed
    }

    /// Returns whether that is a change.
    pub fn put_envoy(
        &mut self,
        proxy: &ProxyId,
        version: Option<EnvoyVersion>,
        databases: Option<GeoDatabases>,
        rules: Option<ExtensionRules>,
    ) -> bool {
        let has_new_databases = put(&mut self.geo_databases, proxy.clone(), databases);
        let has_new_rules = put(&mut self.extension_rules, proxy.clone(), rules);
        put(&mut self.envoys, proxy.clone(), version) || has_new_databases || has_new_rules
    }

    /// Why a route is only a stub, as its status says it.
    pub fn route_refusal(&self, kind: Kind, key: &ObjectKey) -> Option<Problem> {
        let problem = self.undecodable.get(&(kind, key.clone()))?;
        Some(match problem.reason {
            reason::INVALID => Problem::new(reason::UNSUPPORTED_VALUE, &problem.message),
            _ => problem.clone(),
        })
    }

    /// Lets go of the last good version of a Gateway or ListenerSet.
    pub fn drop_last_good(&mut self, kind: Kind, key: &ObjectKey) -> Vec<Token> {
        self.try_put(kind, key, None).unwrap_or_default()
    }

    pub fn put_problem(&mut self, kind: Kind, key: &ObjectKey, new: Option<Problem>) -> Vec<Token> {
        let is_changed = put(&mut self.undecodable, (kind, key.clone()), new);
        token_if(is_changed, kind, key)
    }

    fn put_whole(
        &mut self,
        kind: Kind,
        key: &ObjectKey,
        object: Option<&Value>,
    ) -> (Vec<Token>, Option<Problem>) {
        let problem = match self.try_put(kind, key, object) {
            Ok(changed) => return (changed, None),
            Err(error) => Problem::in_field(reason::INVALID, error),
        };
        let changed = match object {
            Some(object) if Kind::ROUTES.contains(&kind) => {
                self.put_stub(kind, key, object, &problem)
            }
            _ => Vec::new(),
        };
        (changed, Some(problem))
    }

    fn put_stub(
        &mut self,
        kind: Kind,
        key: &ObjectKey,
        object: &Value,
        problem: &Problem,
    ) -> Vec<Token> {
        let spec = &object["spec"];
        if Kind::ROUTES.contains(&kind) {
            let stub = stubs::of_object(meta(key, object), spec, problem);
            self.put_route(kind, key, Some(stub))
        } else if matches!(kind, Kind::Gateway | Kind::ListenerSet) {
            let parent = parent_in(kind, key, spec);
            put(&mut self.parents_of_refused, (kind, key.clone()), parent);
            Vec::new()
        } else {
            self.refuse(kind, key, problem)
        }
    }

    /// Refuses what is stored.
    fn refuse(&mut self, kind: Kind, key: &ObjectKey, problem: &Problem) -> Vec<Token> {
        let subject = (kind, key.clone());
        let parent = match kind {
            Kind::Gateway => {
                let gateway = self.gateways.get(key);
                gateway.map(|gateway| ObjectKey::global(&gateway.spec.gateway_class_name))
            }
            Kind::ListenerSet => self.sets.group_of(key).cloned(),
            Kind::EnvoyProxy => {
                let refused = Body::Refused(Box::new(problem.clone()));
                return self.put_parameters(key, Some(refused));
            }
            Kind::Secret | Kind::ConfigMap => {
                let refused = Fetched::Unreadable(problem.message.clone());
                self.materials.insert(subject, Some(refused));
                return Vec::new();
            }
            _ if matches!(kind, Kind::Service | Kind::EndpointSlice)
                || Kind::REFERENTS.contains(&kind) =>
            {
                return self.try_put(kind, key, None).unwrap_or_default();
            }
            _ => {
                let route = self.routes.get(&subject);
                let stub = route.map(|route| stubs::of_route(route, problem));
                return self.put_route(kind, key, stub);
            }
        };
        if let Some(parent) = parent {
            self.parents_of_refused.entry(subject).or_insert(parent);
        }
        Vec::new()
    }

    fn try_put(
        &mut self,
        kind: Kind,
        key: &ObjectKey,
        object: Option<&Value>,
    ) -> Result<Vec<Token>, FieldError> {
        let own = key.clone();
        let is_changed = match kind {
            Kind::GatewayClass => put(&mut self.classes, own, typed(key, object)?),
            Kind::Gateway => put(&mut self.gateways, own, typed(key, object)?.map(Arc::new)),
            Kind::Namespace => put(
                &mut self.namespaces,
                own,
                object.map(|object| Meta::of(object).labels),
            ),
            Kind::Service => put(
                &mut self.services,
                own,
                typed::<Service>(key, object)?.map(Service::from),
            ),
            Kind::EnvoyProxy => {
                let body = object.map(|object| Body::Text(object["spec"].to_string().into()));
                return Ok(self.put_parameters(key, body));
            }
            Kind::ListenerSet => return self.put_listener_set(key, object),
            Kind::EndpointSlice => return Ok(self.put_slice(key, object)),
            Kind::ReferenceGrant => {
                let grant = typed(key, object)?.map(|grant| grant.spec);
                return Ok(self.grants.put(key, grant));
            }
            _ if Kind::ROUTES.contains(&kind) => {
                return Ok(self.put_route(kind, key, typed(key, object)?));
            }
            _ if Kind::REFERENTS.contains(&kind) => {
                let spec = object.map(|object| object["spec"].to_string().into());
                let is_changed = put(&mut self.specs, (kind, own), spec);
                if is_changed && kind == Kind::ClusterTrustBundle {
                    self.certificates.put_trust_bundle(key, object.is_some());
                }
                is_changed
            }
            _ => false,
        };
        Ok(token_if(is_changed, kind, key))
    }

    fn put_route(&mut self, kind: Kind, key: &ObjectKey, route: Option<Route>) -> Vec<Token> {
        let is_changed = put(&mut self.routes, (kind, key.clone()), route.map(Arc::new));
        token_if(is_changed, kind, key)
    }

    fn put_parameters(&mut self, key: &ObjectKey, body: Option<Body>) -> Vec<Token> {
        let is_changed = put(&mut self.parameters, key.clone(), body);
        token_if(is_changed, Kind::EnvoyProxy, key)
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
            let name = json::text(slice, &["metadata", "labels", "kubernetes.io/service-name"]);
            let service = ObjectKey {
                namespace: key.namespace.clone(),
                name: name.into(),
            };
            let stored = self.services.get_key_value(&service);
            let service = stored.map_or(service, |(shared, _)| shared.clone());
            (service, EndpointSlice::of(slice))
        });
        let new = slice.as_ref().map(|(_, slice)| slice);
        let mut versions = self.slices.get(key).into_iter().chain(new);
        let has_names = versions.any(|slice| !slice.names.is_empty());
        let mut changed = Vec::new();
        for service in self.slices.put(key, slice) {
            changed.push(Input::SlicesOf(&service).token());
            changed.extend(has_names.then(|| Input::NamesOf(&service).token()));
        }
        let pods = object.and_then(|slice| proxy_pods::of_slice(key, slice));
        let proxies = self.proxy_pods.put(key, pods);
        changed.extend(proxies.iter().map(|proxy| Input::PodsOf(proxy).token()));
        changed
    }

    fn put_policy(&mut self, kind: Kind, key: &ObjectKey, policy: Option<Policy>) -> Vec<Token> {
        let problem = policy.as_ref().and_then(Policy::problem).cloned();
        put(&mut self.undecodable, (kind, key.clone()), problem);
        let change = self.policies.put(&policy_key(kind, key), policy);
        let mut changed = token_if(change.is_new_version, kind, key);
        let lookups = change.lookups.iter();
        changed.extend(lookups.map(|lookup| Input::Policies(lookup).token()));
        changed
    }
}
