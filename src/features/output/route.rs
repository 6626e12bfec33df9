//! What features set on a rule's routes.

use std::collections::BTreeMap;

use envoy_types::pb::{
    envoy::config::route::v3::{Route, RouteAction},
    google::protobuf::Any,
};

use crate::{
    envoy::Encoded,
    model::{RouteEffects, Traffic},
};

#[derive(Default)]
pub struct RouteOutput {
    /// All but its match, action and filters.
    pub fields: Route,
    pub action: RouteAction,
    /// By the name of a filter in the row. Giving it a configuration turns it on.
    pub filters: BTreeMap<&'static str, Any>,
    /// Timeouts and retries depend on each other, and a rule can override each of a policy's.
    pub traffic: Traffic,
    /// The rule takes CONNECT requests, which have no path, and no others.
    pub matches_connect: bool,
}

impl RouteOutput {
    pub(in crate::features) fn from_effects(effects: &RouteEffects) -> Self {
        Self {
            fields: effects.fields.decode(),
            action: effects.action.decode(),
            filters: effects.filters.clone(),
            traffic: effects.traffic.clone(),
            matches_connect: effects.matches_connect,
        }
    }

    pub(in crate::features) fn finish(self) -> RouteEffects {
        RouteEffects {
            fields: Encoded::of(&self.fields),
            action: Encoded::of(&self.action),
            filters: self.filters,
            traffic: self.traffic,
            matches_connect: self.matches_connect,
            connection_rules: None,
        }
    }
}
