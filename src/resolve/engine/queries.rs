//! Questions about the model.

use std::collections::BTreeSet;

use super::Engine;
use crate::{
    api::{Kind, ObjectKey},
    model::{Condition, Problem, Proxy, ProxyId},
    resolve::{
        ancestors::{self, Ancestor},
        attach::ResolvedRoute,
        ledger::{Subject, Verdict},
        ownership::{Member, Ownership},
    },
};

impl Engine {
    pub fn proxies(&self) -> impl Iterator<Item = &Proxy> {
        self.proxies.values()
    }

    pub fn proxy(&self, id: &ProxyId) -> Option<&Proxy> {
        self.proxies.get(id)
    }

    /// The proxy that serves a Gateway or ListenerSet.
    pub fn proxy_of(&self, kind: Kind, key: &ObjectKey) -> Option<&Proxy> {
        self.proxies_of(kind, key).next()
    }

    /// That proxy, and then the one that it is moving to, if any.
    pub(super) fn proxies_of(&self, kind: Kind, key: &ObjectKey) -> impl Iterator<Item = &Proxy> {
        let gateway = if kind == Kind::ListenerSet {
            self.store.sets.group_of(key)
        } else {
            Some(key)
        };
        let ids = gateway
            .and_then(|gateway| self.member(gateway))
            .into_iter()
            .flat_map(Member::proxies);
        ids.filter_map(|id| self.proxies.get(id))
            .filter(move |proxy| proxy.frame.parent(kind, key).is_some())
    }

    pub fn member(&self, gateway: &ObjectKey) -> Option<&Member> {
        if let Ownership::Ours(member) = self.owners.get(gateway)? {
            Some(member)
        } else {
            None
        }
    }

    pub fn ownership(&self, gateway: &ObjectKey) -> &Ownership {
        match self.owners.get(gateway) {
            Some(ownership) => ownership,
            None if self.installation.serves(gateway) => &Ownership::Gone,
            None => &Ownership::Unknown,
        }
    }

    pub fn gateway_uid(&self, key: &ObjectKey) -> Option<&str> {
        self.store
            .gateways
            .get(key)
            .map(|gateway| &*gateway.meta.uid)
    }

    /// The Gateways that name a class, whoever's they are.
    pub fn gateways_of<'a>(&'a self, class: &'a str) -> impl Iterator<Item = &'a ObjectKey> {
        self.store
            .gateways
            .iter()
            .filter(move |(_, gateway)| gateway.spec.gateway_class_name == class)
            .map(|(key, _)| key)
    }

    /// Whether status entries about this parent or ancestor are this instance's to write and
    /// remove.
    pub fn speaks_for(&self, kind: Kind, key: &ObjectKey) -> bool {
        match kind {
            Kind::Gateway => match self.ownership(key) {
                Ownership::Ours(_) => self.proxy_of(kind, key).is_some(),
                ownership => *ownership != Ownership::Unknown,
            },
            Kind::ListenerSet => match self.store.sets.group_of(key) {
                Some(gateway) => self.speaks_for(Kind::Gateway, gateway),
                None => {
                    self.installation.watches(&key.namespace)
                        && !self.store.undecodable.contains_key(&(kind, key.clone()))
                }
            },
            Kind::GatewayClass => self.classes.contains_key(key),
            // As the missing target of a policy.
            _ => Kind::ROUTES.contains(&kind),
        }
    }

    /// The Accepted condition of a class of ours.
    pub fn class(&self, key: &ObjectKey) -> Option<&Condition> {
        self.classes.get(key)
    }

    pub fn route(&self, kind: Kind, key: &ObjectKey) -> Option<&ResolvedRoute> {
        self.routes.get(&(kind, key.clone()))
    }

    pub fn verdicts(&self, kind: Kind, key: &ObjectKey) -> impl Iterator<Item = &Verdict> {
        let all = self.ledger.verdicts(&(kind, key.clone()));
        all.filter(|verdict| verdict.is_decisive())
    }

    /// The entries of a policy's or an EnvoyProxy's status.
    pub(crate) fn ancestors(&self, kind: Kind, key: &ObjectKey) -> Vec<Ancestor> {
        // These come first, since a list that is too long is cut.
        let mut all = self.missing_targets(kind, key);
        all.extend(ancestors::gather(
            self.ledger.verdicts(&(kind, key.clone())),
        ));
        all
    }

    /// What worked for this Gateway under Envoy Gateway and does not under us.
    pub fn losses(&self, gateway: &ObjectKey) -> BTreeSet<&str> {
        self.ledger.unsupported(gateway)
    }

    pub fn refers_to(&self, kind: Kind, key: &ObjectKey) -> bool {
        self.store.materials.contains_key(&(kind, key.clone()))
    }

    /// The referenced Secrets and ConfigMaps, and whether each has been read yet; and the large
    /// objects that are still to be read.
    pub fn materials(&self) -> impl Iterator<Item = (&Subject, bool)> {
        let (materials, awaited) = (&self.store.materials, &self.holding.awaited);
        let others = awaited
            .iter()
            .filter(|subject| !materials.contains_key(subject));
        materials
            .iter()
            .map(|(subject, fetched)| (subject, fetched.is_some() && !awaited.contains(subject)))
            .chain(others.map(|subject| (subject, false)))
    }

    /// Why a Gateway or ListenerSet is refused, if it would be ours. No proxy may know of it.
    pub(crate) fn refusal_of_parent(&self, subject: &Subject) -> Option<&Problem> {
        let (kind, key) = subject;
        let parent = self.store.parents_of_refused.get(subject)?;
        let is_ours = if *kind == Kind::Gateway {
            self.installation.serves(key) && self.classes.contains_key(parent)
        } else {
            self.member(parent).is_some()
        };
        self.decode_problem(*kind, key).filter(|_| is_ours)
    }

    /// Why an object's latest version is refused, or could not be read.
    pub fn decode_error(&self, kind: Kind, key: &ObjectKey) -> Option<&str> {
        self.decode_problem(kind, key)
            .map(|problem| problem.message.as_str())
    }

    pub(crate) fn decode_problem(&self, kind: Kind, key: &ObjectKey) -> Option<&Problem> {
        self.store.undecodable.get(&(kind, key.clone()))
    }
}
