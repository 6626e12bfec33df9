//! Routes as one listener serves them.

use std::sync::Arc;

use super::{
    backend::Cluster,
    effects::{Effects, Traffic},
    identity::ProxyId,
    rule_body::RuleBody,
};
use crate::api::{
    Kind, ObjectKey,
    route::{Match, Route},
};

pub const ANY_HOST: &str = "*";

/// Whether every name that `inner` matches is also matched by `outer`.
pub fn covers(outer: &str, inner: &str) -> bool {
    outer == inner
        || outer
            .strip_prefix('*')
            .is_some_and(|suffix| inner.ends_with(suffix))
}

/// `host` and every pattern that covers it, the most specific first.
pub fn covering_hosts(host: &str) -> Vec<String> {
    let wildcards = host
        .match_indices('.')
        .map(|(index, _)| format!("*{}", &host[index..]));
    let mut hosts: Vec<String> = [host.to_owned()]
        .into_iter()
        .chain(wildcards)
        .chain([ANY_HOST.to_owned()])
        .collect();
    hosts.dedup();
    hosts
}

/// One route on one listener.
#[derive(Debug, PartialEq)]
pub struct Binding {
    pub kind: Kind,
    pub route: Arc<Route>,
    pub proxy: ProxyId,
    pub listener: Arc<str>,
    pub hosts: Box<[Arc<str>]>,
    /// Whether it counts in `attachedRoutes`. A route that is not accepted may still answer 500.
    pub accepted: bool,
    pub rules: Box<[Rule]>,
    /// The routes of a wildcard are copied under each narrower hostname. If that would cost too
    /// much, these stand there instead.
    pub(crate) under_narrower_hosts: Option<Box<[Rule]>>,
}

impl Binding {
    pub fn clusters(&self) -> impl Iterator<Item = &Arc<Cluster>> {
        self.actions().flat_map(|action| {
            let mirrors = action.mirrors.iter().map(|(cluster, _)| cluster);
            let called = action.effects.iter().flat_map(|effects| &effects.backends);
            action
                .backends
                .iter()
                .flatten()
                .chain(mirrors)
                .chain(called)
        })
    }

    pub(crate) fn effects(&self) -> impl Iterator<Item = &Arc<Effects>> {
        self.actions().flat_map(|action| &action.effects)
    }

    pub(crate) fn policies(&self) -> impl Iterator<Item = &Arc<Effects>> {
        self.actions().flat_map(|action| &action.policies)
    }

    pub(crate) fn actions(&self) -> impl Iterator<Item = &RuleAction> {
        self.rules.iter().filter_map(|rule| rule.action.as_ref())
    }

    pub(crate) fn route_key(&self) -> &ObjectKey {
        &self.route.meta.key
    }

    /// How closely the route's own hostnames name `host`, which may be its listener's. The greater
    /// wins.
    pub(crate) fn closeness(&self, host: &str) -> (bool, usize) {
        let written = self.route.spec.hostnames.iter();
        written
            .filter(|pattern| covers(pattern, host))
            .map(|pattern| (!pattern.starts_with('*'), pattern.len()))
            .max()
            .unwrap_or_default()
    }

    /// Of two routes that tie, the one with the lesser value wins.
    pub(crate) fn seniority(&self) -> (&str, &ObjectKey) {
        self.route.meta.seniority()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    /// Its place in the route's spec.
    pub index: usize,
    /// Stands in for matches that Envoy would reject, where the rule must not just be dropped.
    pub widened: Option<Box<[Match]>>,
    pub(crate) body: Arc<RuleBody>,
    /// `None` answers 500, or closes the connection.
    pub action: Option<RuleAction>,
}

impl Rule {
    /// Whether it takes CONNECT requests, which have no path, and no others.
    pub(crate) fn matches_connect(&self) -> bool {
        let mut effects = self.action.iter().flat_map(|action| &action.effects);
        effects.any(|effects| effects.route.matches_connect)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct RuleAction {
    /// One for each `backendRefs` entry; `None` fails its share. UDP has one for all entries.
    pub backends: Box<[Option<Arc<Cluster>>]>,
    /// With the share of requests, per million.
    pub mirrors: Box<[(Arc<Cluster>, u32)]>,
    /// The timeouts and retries that `effects` hold.
    pub traffic: Option<Box<Traffic>>,
    /// Of the policy in force of each kind, and of the rule's own features.
    pub(crate) effects: Box<[Arc<Effects>]>,
    /// Of those policies alone, to tell their faults from the rule's.
    pub(crate) policies: Box<[Arc<Effects>]>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wildcard_covers_any_depth_but_not_its_own_domain() {
        assert!(
            covers("*.example.com", "a.b.example.com")
                && covers("*.example.com", "*.a.example.com")
                && covers("*", "*.com")
        );
        assert!(
            !covers("*.example.com", "example.com")
                && !covers("*.example.com", "*")
                && !covers("a.com", "*.com")
        );
        assert_eq!(covering_hosts("*.a.com"), ["*.a.com", "*.com", "*"]);
        assert_eq!(covering_hosts("*"), ["*"]);
    }
}
