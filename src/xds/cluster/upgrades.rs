//! The second route of a rule whose upgrades go to other clusters than its other requests.

use std::collections::BTreeMap;

use envoy_types::pb::envoy::config::route::v3::{
    self as pb, header_matcher::HeaderMatchSpecifier, route_action::ClusterSpecifier,
};
use http::StatusCode;

use crate::{envoy::number, model::Rule};

/// By the name of a backend's cluster, that of the composite which ends its attempts there.
pub struct Detours<'a>(BTreeMap<&'a str, &'a str>);

impl<'a> Detours<'a> {
    /// `None` if the rule needs no second route.
    pub fn of(rule: &'a Rule) -> Option<Self> {
        let effects = rule.action.as_ref()?.effects.iter();
        let mut names = BTreeMap::new();
        for cluster in effects.flat_map(|effects| &effects.backends) {
            if let Some(last) = cluster.settings().http.attempts.last() {
                names.insert(&**last, &*cluster.name);
            }
        }
        (!names.is_empty()).then_some(Self(names))
    }

    /// From the rule's ordinary route.
    pub fn action(&self, mut route: pb::Route) -> pb::Route {
        let Some(pb::route::Action::Route(action)) = &mut route.action else {
            return route;
        };
        let names = match &mut action.cluster_specifier {
            Some(ClusterSpecifier::Cluster(name)) => vec![name],
            Some(ClusterSpecifier::WeightedClusters(split)) => {
                let clusters = split.clusters.iter_mut();
                clusters.map(|cluster| &mut cluster.name).collect()
            }
            _ => Vec::new(),
        };
        for name in names {
            if let Some(detour) = self.0.get(name.as_str()) {
                (*detour).clone_into(name);
            }
        }
        // How servers that speak only HTTP/2 answer HTTP/1.1.
        action.retry_policy = Some(pb::RetryPolicy {
            retry_on: "reset,retriable-status-codes".into(),
            retriable_status_codes: vec![StatusCode::BAD_REQUEST.as_u16().into()],
            num_retries: number(1),
            ..Default::default()
        });
        route
    }
}

pub fn only_upgrades(mut r#match: pb::RouteMatch) -> pb::RouteMatch {
    r#match.headers.push(pb::HeaderMatcher {
        name: "upgrade".into(),
        header_match_specifier: Some(HeaderMatchSpecifier::PresentMatch(true)),
        ..Default::default()
    });
    r#match
}
