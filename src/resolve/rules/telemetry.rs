//! What a rule has only so that the EnvoyProxy's logs and statistics can tell of it.

use std::sync::Arc;

use super::RuleResolver;
use crate::{
    api::Kind,
    features::{ext_auth, grpc_stats},
    model::{Effects, settings::Resource},
    resolve::{backends::Destination, policies::Carries},
};

impl RuleResolver<'_, '_> {
    pub(super) fn telemetry_effects(&self) -> Vec<Arc<Effects>> {
        let place = self.place;
        let defaults = &place.gateway.backend_defaults;
        let mut effects = Vec::new();
        if defaults.counts_grpc_routes && place.kind == Kind::GRPCRoute {
            effects.push(grpc_stats::counting_calls());
        }
        if defaults.metadata_use.routes && place.carries() == Carries::Http {
            let rule = self.rule.spec.name.as_deref();
            effects.push(ext_auth::route_metadata(place.kind, place.route, rule));
        }
        effects
    }

    /// For a cluster that is the rule's own. `None` if no format reads a cluster's metadata.
    pub(super) fn naming_rule(&self, destination: &Destination) -> Option<Destination> {
        let place = self.place;
        if !place.gateway.backend_defaults.metadata_use.clusters {
            return None;
        }
        let rule = Resource {
            kind: place.kind,
            key: &place.route.key,
            section: self.rule.spec.name.as_deref(),
            annotations: Some(&place.route.annotations),
        };
        let upstream = destination.upstream.clone();
        Some(Destination {
            upstream: upstream
                .with_cluster_fields(|fields| fields.metadata = Some(rule.metadata())),
            ..destination.clone()
        })
    }
}
