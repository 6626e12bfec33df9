//! Routes as one listener serves them, and the backends that they reach.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use super::{Certificate, ProxyId};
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
}

impl Binding {
    pub fn clusters(&self) -> impl Iterator<Item = &Arc<Cluster>> {
        self.rules
            .iter()
            .flat_map(|rule| rule.action.iter())
            .flat_map(|action| {
                action
                    .backends
                    .iter()
                    .flatten()
                    .chain(action.mirrors.iter().map(|(cluster, _)| cluster))
            })
    }
}

#[derive(Debug, PartialEq)]
pub struct Rule {
    /// Its place in the route's spec.
    pub index: usize,
    /// Stands in for matches that Envoy would reject, where the rule must not just be dropped.
    pub widened: Option<Box<[Match]>>,
    /// `None` answers 500, or closes the connection.
    pub action: Option<Action>,
}

#[derive(Debug, PartialEq)]
pub struct Action {
    /// One for each `backendRefs` entry; `None` fails its share. UDP has one for all entries.
    pub backends: Box<[Option<Arc<Cluster>>]>,
    /// With the share of requests, per million.
    pub mirrors: Box<[(Arc<Cluster>, u32)]>,
    pub traffic: Option<Box<Traffic>>,
}

/// A rule's timeouts and retries, from the rule and from policy.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Traffic {
    pub request_timeout: Option<Duration>,
    pub attempt_timeout: Option<Duration>,
    pub idle_timeout: Option<Duration>,
    pub max_duration: Option<Duration>,
    pub retries: Option<u32>,
    pub retry_on: Vec<String>,
    pub retry_codes: Vec<u32>,
    pub backoff: Option<Duration>,
    pub max_backoff: Option<Duration>,
}

/// A Service and its port, if the reference resolves, and a weight.
pub type Member = (Option<(ObjectKey, u16)>, u32);

/// Named after all that it holds, so a cluster never changes: a new one is warmed up beside it.
#[derive(Debug, PartialEq)]
pub struct Cluster {
    pub name: Arc<str>,
    /// Only UDP has several, since Envoy cannot split it between clusters.
    pub members: Box<[Member]>,
    pub upstream: Option<Box<Upstream>>,
}

/// How a cluster differs from plain HTTP/1.1 or TCP.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Upstream {
    pub udp: bool,
    pub http2: bool,
    pub tls: Option<UpstreamTls>,
    pub connect_timeout: Option<Duration>,
    pub idle_timeout: Option<Duration>,
    pub max_connection_duration: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct UpstreamTls {
    pub hostname: String,
    /// PEM; `None` trusts the image's own bundle.
    pub ca: Option<String>,
    pub dns_names: Vec<String>,
    pub uris: Vec<String>,
    /// The name of a [`Certificate`] to present.
    pub client_certificate: Option<Arc<str>>,
}

impl UpstreamTls {
    pub fn presenting(self, certificate: Option<&Certificate>) -> Self {
        Self {
            client_certificate: certificate.map(|certificate| certificate.name.clone()),
            ..self
        }
    }
}

/// The addresses of each member of a cluster.
pub type Endpoints = Box<[Box<[SocketAddr]>]>;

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
