//! One proxy's delta ADS conversation, as a pure state machine.
//!
//! It makes before it breaks. Envoy acknowledges clusters only once they are warm, so listeners and
//! routes wait for that; and a cluster is removed only after the routes that used it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use envoy_types::pb::{
    envoy::{
        config::{endpoint::v3::ClusterLoadAssignment, route::v3::RouteConfiguration},
        service::discovery::v3::{DeltaDiscoveryRequest, DeltaDiscoveryResponse, Resource},
    },
    google::protobuf::Any,
};
use prost::Message;

use super::{
    config::{Config, Phase, Type},
    hosts,
};
use crate::model::READY_TABLE;

/// A client that does not answer is not sent more than this of a type.
const MAX_UNANSWERED: usize = 64;

/// The version of a resource that is subscribed to but does not exist.
const ABSENT: u64 = 0;

#[derive(Default)]
pub struct Stream {
    subscriptions: [Subscription; 5],
    nonce: u64,
    phase: Phase,
}

#[derive(Default)]
struct Subscription {
    open: bool,
    greeted: bool,
    /// What Envoy has asked for or holds, and the version that it was last sent.
    known: BTreeMap<Arc<str>, Option<u64>>,
    /// The revision that `known` was last brought level with.
    level_with: Option<u64>,
    /// Clusters that are no longer wanted, but that routes may still use.
    retired: Vec<Arc<str>>,
    unanswered: BTreeMap<u64, Vec<Arc<str>>>,
    rejected: BTreeMap<Arc<str>, Arc<str>>,
}

fn is_wildcard(r#type: Type) -> bool {
    matches!(r#type, Type::Cluster | Type::Listener)
}

impl Stream {
    /// Returns true if the request rejects a response.
    pub fn receive(&mut self, request: DeltaDiscoveryRequest) -> bool {
        let Some(r#type) = Type::ALL
            .into_iter()
            .find(|r#type| r#type.url() == request.type_url)
        else {
            return false;
        };
        let subscription = &mut self.subscriptions[r#type as usize];
        subscription.open = true;
        // Envoy's message about a secret may quote it.
        let error: Option<Arc<str>> = request.error_detail.map(|error| {
            if r#type == Type::Secret {
                "a certificate or its key".into()
            } else {
                error.message.into()
            }
        });
        let answered = request
            .response_nonce
            .parse()
            .ok()
            .and_then(|nonce| subscription.unanswered.remove(&nonce));
        let rejects = answered.is_some() && error.is_some();
        for name in answered.into_iter().flatten() {
            match &error {
                Some(error) => subscription.rejected.insert(name, error.clone()),
                None => subscription.rejected.remove(&name),
            };
        }
        if !is_wildcard(r#type) {
            for name in &request.resource_names_unsubscribe {
                subscription.known.remove(name.as_str());
                subscription.rejected.remove(name.as_str());
            }
            for name in request.resource_names_subscribe {
                subscription.known.insert(name.into(), None);
                subscription.level_with = None;
            }
        }
        for (name, version) in request.initial_resource_versions {
            if is_wildcard(r#type) || subscription.known.contains_key(name.as_str()) {
                subscription.known.insert(
                    name.into(),
                    Some(u64::from_str_radix(&version, 16).unwrap_or(ABSENT)),
                );
            }
        }
        rejects
    }

    pub fn start_draining(&mut self) {
        self.enter(Phase::Draining);
    }

    /// A pod never goes back to an earlier phase.
    pub(super) fn enter(&mut self, phase: Phase) {
        if phase > self.phase {
            self.phase = phase;
            self.subscriptions[Type::Listener as usize].level_with = None;
        }
    }

    /// What Envoy has said to the current clusters and listeners, once it has answered to both.
    pub(super) fn answer(&self, config: &Config) -> Option<Result<(), &Arc<str>>> {
        let types = [Type::Cluster, Type::Listener];
        if !types.iter().all(|r#type| self.is_settled(*r#type, config)) {
            return None;
        }
        Some(
            types
                .iter()
                .find_map(|r#type| {
                    self.subscriptions[*r#type as usize]
                        .rejected
                        .values()
                        .next()
                })
                .map_or(Ok(()), Err),
        )
    }

    /// Why Envoy refuses part of what it was last sent.
    pub fn rejection(&self) -> Option<&Arc<str>> {
        self.subscriptions
            .iter()
            .find_map(|subscription| subscription.rejected.values().next())
    }

    /// What can be sent now.
    pub fn responses(&mut self, config: &Config) -> Vec<DeltaDiscoveryResponse> {
        let mut responses = Vec::new();
        for r#type in Type::ALL {
            let subscription = &self.subscriptions[r#type as usize];
            let room = if matches!(r#type, Type::Endpoints | Type::Secret) {
                MAX_UNANSWERED
            } else {
                1
            };
            let waits_for_clusters =
                r#type >= Type::Listener && !self.is_settled(Type::Cluster, config);
            if subscription.open
                && !waits_for_clusters
                && subscription.unanswered.len() < room
                && subscription.level_with != Some(config.revision(r#type))
            {
                self.bring_level(r#type, config, &mut responses);
            }
        }
        if !self.subscriptions[Type::Cluster as usize]
            .retired
            .is_empty()
            && self.routes_are_current(config)
        {
            let retired = std::mem::take(&mut self.subscriptions[Type::Cluster as usize].retired);
            responses.push(self.respond(Type::Cluster, config, Vec::new(), retired));
        }
        let awaits_readiness = self.subscriptions[Type::Routes as usize]
            .known
            .get(READY_TABLE)
            == Some(&None);
        let is_answered = || {
            self.subscriptions
                .iter()
                .all(|subscription| subscription.unanswered.is_empty())
        };
        if awaits_readiness
            && is_answered()
            && self.rejection().is_none()
            && self.routes_are_current(config)
        {
            responses.push(self.respond(
                Type::Routes,
                config,
                vec![READY_TABLE.into()],
                Vec::new(),
            ));
        }
        responses
    }

    fn is_settled(&self, r#type: Type, config: &Config) -> bool {
        let subscription = &self.subscriptions[r#type as usize];
        subscription.unanswered.is_empty()
            && subscription.level_with == Some(config.revision(r#type))
    }

    fn routes_are_current(&self, config: &Config) -> bool {
        let (listeners, routes) = (
            &self.subscriptions[Type::Listener as usize],
            &self.subscriptions[Type::Routes as usize],
        );
        self.is_settled(Type::Cluster, config)
            && self.is_settled(Type::Listener, config)
            && routes.unanswered.is_empty()
            && listeners.rejected.is_empty()
            && routes.rejected.is_empty()
            && config
                .versions(Type::Routes, false)
                .all(|(name, version)| routes.known.get(name) == Some(&Some(version)))
    }

    fn bring_level(
        &mut self,
        r#type: Type,
        config: &Config,
        responses: &mut Vec<DeltaDiscoveryResponse>,
    ) {
        let phase = self.phase;
        let subscription = &mut self.subscriptions[r#type as usize];
        subscription.level_with = Some(config.revision(r#type));
        let (mut changed, mut gone) = (BTreeSet::new(), Vec::new());
        // Both sides are sorted by name, so one pass compares them.
        let mut known = subscription.known.iter().peekable();
        let mut extra = Vec::new();
        for (name, version) in config.versions_in(r#type, phase) {
            extra.extend(std::iter::from_fn(|| {
                known.next_if(|(known, _)| *known < name)
            }));
            match known.next_if(|(known, _)| *known == name) {
                Some((_, sent)) if *sent == Some(version) => {}
                None if !is_wildcard(r#type) => {}
                _ => drop(changed.insert(name.clone())),
            }
        }
        for (name, sent) in extra.into_iter().chain(known) {
            match r#type {
                Type::Cluster | Type::Listener => gone.push(name.clone()),
                // Envoy keeps what it has until it unsubscribes, but waits for ever for a first answer.
                _ if sent.is_some() || **name == *READY_TABLE => {}
                Type::Secret => gone.push(name.clone()),
                _ => drop(changed.insert(name.clone())),
            }
        }
        // A rejection falls on all of a response. If one of those is no longer wanted, the rest may be innocent.
        let mut retries_suspects = false;
        if r#type == Type::Cluster {
            for name in &gone {
                retries_suspects |= subscription.rejected.remove(name).is_some();
            }
            subscription.retired = std::mem::take(&mut gone);
        }
        let greets = is_wildcard(r#type) && !std::mem::replace(&mut subscription.greeted, true);
        if changed.is_empty() && gone.is_empty() && !greets && !retries_suspects {
            return;
        }
        if matches!(r#type, Type::Routes | Type::Secret) {
            // One each: Envoy stops reading a response at the first of these that it rejects.
            responses.extend(
                changed
                    .into_iter()
                    .map(|name| self.respond(r#type, config, vec![name], Vec::new())),
            );
            responses
                .extend((!gone.is_empty()).then(|| self.respond(r#type, config, Vec::new(), gone)));
        } else {
            // Sending the suspects again makes an acknowledgement mean that all is well.
            changed.extend(
                subscription
                    .rejected
                    .keys()
                    .filter(|name| config.version_in(r#type, phase, name).is_some())
                    .cloned(),
            );
            responses.push(self.respond(r#type, config, changed.into_iter().collect(), gone));
        }
    }

    fn respond(
        &mut self,
        r#type: Type,
        config: &Config,
        changed: Vec<Arc<str>>,
        gone: Vec<Arc<str>>,
    ) -> DeltaDiscoveryResponse {
        if r#type == Type::Cluster {
            // A changed cluster warms up again, and waits for endpoints without asking for them.
            let endpoints = &mut self.subscriptions[Type::Endpoints as usize];
            for name in &changed {
                if let Some(sent) = endpoints.known.get_mut(name) {
                    (*sent, endpoints.level_with) = (None, None);
                }
            }
        }
        self.nonce += 1;
        let subscription = &mut self.subscriptions[r#type as usize];
        let mut resources = Vec::new();
        for name in &changed {
            let version = config
                .version_in(r#type, self.phase, name)
                .unwrap_or(ABSENT);
            let value = config
                .bytes_in(r#type, self.phase, name)
                .unwrap_or_else(|| stand_in(r#type, name));
            subscription.known.insert(name.clone(), Some(version));
            let resource = Some(Any {
                type_url: r#type.url().into(),
                value,
            });
            resources.push(Resource {
                name: name.to_string(),
                version: format!("{version:x}"),
                resource,
                ..Default::default()
            });
        }
        for name in &gone {
            subscription.rejected.remove(name);
            if is_wildcard(r#type) {
                subscription.known.remove(name)
            } else {
                subscription.known.insert(name.clone(), Some(ABSENT))
            };
        }
        subscription.unanswered.insert(self.nonce, changed);
        DeltaDiscoveryResponse {
            type_url: r#type.url().into(),
            nonce: self.nonce.to_string(),
            resources,
            removed_resources: gone.iter().map(ToString::to_string).collect(),
            ..Default::default()
        }
    }
}

/// The readiness table, or an empty resource for one that went before Envoy asked for it.
fn stand_in(r#type: Type, name: &str) -> Vec<u8> {
    match r#type {
        Type::Routes if name == READY_TABLE => hosts::ready_table().encode_to_vec(),
        Type::Endpoints => ClusterLoadAssignment {
            cluster_name: name.into(),
            ..Default::default()
        }
        .encode_to_vec(),
        _ => RouteConfiguration {
            name: name.into(),
            ..Default::default()
        }
        .encode_to_vec(),
    }
}
