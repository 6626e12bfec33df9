//! One proxy's delta ADS conversation, as a pure state machine.
//!
//! It makes before it breaks: clusters, secrets, filter configurations, listeners, routes, and
//! removal in reverse. Envoy acknowledges clusters only once they are warm, so what uses them waits
//! for that. One such round delivers one snapshot, so later changes cannot hold it up. Endpoints
//! and secrets wait for nothing, and are always the latest.

mod filters;
mod holders;
mod recovery;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use envoy_types::pb::envoy::{
    config::{endpoint::v3::ClusterLoadAssignment, route::v3::RouteConfiguration},
    service::discovery::v3::{DeltaDiscoveryRequest, DeltaDiscoveryResponse},
};

pub(super) use self::recovery::Rejected;
use super::{
    config::Config,
    filter_row::SharedFilter,
    held::{CommonLists, Held},
    request::Request,
    resource::{ByType, Phase, Type},
    response::{Named, Response},
    snapshot::Snapshot,
    subscription::{ABSENT, Difference, Sent, Subscription},
    tables,
};
use crate::{
    envoy::Rope,
    model::{BEFORE_VERSION, MODULE_HOLDER, READY_TABLE, SECRET_HOLDER},
};

/// The types that a round delivers, in its order.
const IN_ROUNDS: [Type; 4] = [Type::Cluster, Type::Filter, Type::Listener, Type::Routes];

/// A proxy that reconnects may hold many resources that have gone meanwhile, but not more than
/// this.
const MAX_UNKNOWN_NAMES: usize = 30_000;

/// A client that does not answer is not sent more than this of endpoints or secrets. Other types go
/// one at a time.
const MAX_UNANSWERED: usize = 64;

/// Of the clusters that are no longer wanted, and stay for the requests that may be in flight.
const MAX_IDLE_HOLDERS: usize = 256;

#[derive(Default)]
pub struct Stream {
    subscriptions: ByType<Subscription>,
    /// The shared filters as Envoy has them, which may be with parts that the configuration has
    /// dropped. One that has never had a part is left out.
    filters: BTreeMap<Arc<str>, SharedFilter>,
    /// The same before the last change, for when Envoy rejects that.
    earlier_filters: BTreeMap<Arc<str>, SharedFilter>,
    /// What is being delivered, until Envoy has answered to all of it.
    round: Option<Snapshot>,
    /// The clusters that have made Envoy fetch a module, and still have it.
    full_holders: BTreeSet<Arc<str>>,
    /// Those of the latest configuration.
    common_lists: Arc<CommonLists>,
    nonce: u64,
    phase: Phase,
}

/// What Envoy has said to the clusters and listeners.
pub(super) enum Reply<'a> {
    Pending,
    Accepted,
    Rejected(&'a str),
}

impl Stream {
    /// Returns true if the request rejects a response.
    pub fn receive(&mut self, request: DeltaDiscoveryRequest) -> bool {
        self.take(&request.into())
    }

    pub(super) fn take(&mut self, request: &Request) -> bool {
        match Type::ALL
            .into_iter()
            .find(|r#type| r#type.url() == request.type_url)
        {
            Some(r#type) => {
                self.subscriptions[r#type].receive(r#type, request, self.common_lists.of(r#type))
            }
            None => false,
        }
    }

    pub fn start_draining(&mut self) {
        self.enter(Phase::Draining);
    }

    /// A pod never goes back to an earlier phase.
    pub(super) fn enter(&mut self, phase: Phase) {
        if phase > self.phase {
            self.phase = phase;
            self.subscriptions[Type::Listener].synced_revision = None;
        }
    }

    pub(super) fn reply(&self, config: &Snapshot) -> Reply<'_> {
        let types = [Type::Cluster, Type::Listener];
        if !types.iter().all(|r#type| self.is_settled(*r#type, config)) {
            return Reply::Pending;
        }
        match types
            .iter()
            .find_map(|r#type| self.subscriptions[*r#type].rejection())
        {
            Some(reason) => Reply::Rejected(reason),
            None => Reply::Accepted,
        }
    }

    /// Why Envoy refuses part of what it was last sent.
    pub fn rejection(&self) -> Option<&Arc<str>> {
        self.subscriptions.iter().find_map(Subscription::rejection)
    }

    /// What can be sent now.
    pub fn responses(&mut self, config: &Config) -> Vec<DeltaDiscoveryResponse> {
        let responses = self.advance(&config.snapshot);
        responses.iter().map(Response::to_message).collect()
    }

    pub(super) fn advance(&mut self, latest: &Snapshot) -> Vec<Response> {
        self.common_lists = latest.common_lists.clone();
        let mut responses = Vec::new();
        if let Some(round) = self.round.clone() {
            responses.extend(self.deliver(&round));
        }
        if !self.awaits_an_answer() {
            self.round = None;
            responses.extend(self.deliver(latest));
            self.round = self.awaits_an_answer().then(|| latest.clone());
        }
        responses.extend(self.endpoints_and_secrets(latest));
        responses
    }

    /// These go on while the rest is held back.
    pub(super) fn endpoints_and_secrets(&mut self, latest: &Snapshot) -> Vec<Response> {
        let mut responses = Vec::new();
        for r#type in [Type::Endpoints, Type::Secret] {
            if self.is_due(r#type, latest) {
                responses.extend(self.sync(r#type, latest));
            }
        }
        responses
    }

    /// Whether a round is under way.
    pub(super) fn awaits_an_answer(&self) -> bool {
        IN_ROUNDS
            .iter()
            .any(|r#type| !self.subscriptions[*r#type].unanswered.is_empty())
    }

    /// Whether Envoy has answered to all that it was sent, endpoints and secrets too.
    pub(super) fn is_answered(&self) -> bool {
        let mut all = self.subscriptions.iter();
        all.all(|subscription| subscription.unanswered.is_empty())
    }

    /// A new Envoy asks for listeners only once it has its clusters, and ignores any until then.
    pub(super) fn takes_listeners(&self) -> bool {
        self.subscriptions[Type::Listener].is_open
    }

    /// Whether the client names far more resources than there are.
    pub(super) fn is_overgrown(&self, latest: &Snapshot) -> bool {
        let unknown = |r#type: &Type| {
            let held = self.subscriptions[*r#type].held.len();
            held.saturating_sub(latest.of_type(*r#type, self.phase).len())
        };
        Type::ALL.iter().map(unknown).sum::<usize>() > MAX_UNKNOWN_NAMES
    }

    /// The next step of a round.
    fn deliver(&mut self, config: &Snapshot) -> Vec<Response> {
        let mut responses = Vec::new();
        for r#type in IN_ROUNDS {
            if self.is_due(r#type, config) {
                responses.extend(self.sync(r#type, config));
            }
        }
        // Filters first, since a retired part may use a retired cluster.
        if self.may_remove(Type::Filter, config) {
            responses.extend(self.trim_filters(config));
        }
        if self.may_remove(Type::Cluster, config) {
            let retired = std::mem::take(&mut self.subscriptions[Type::Cluster].retired);
            responses.push(self.respond(Type::Cluster, config, Vec::new(), &retired));
        }
        responses.extend(self.empty_holders(config));
        if self.may_become_ready(config) {
            responses.push(self.respond(Type::Routes, config, vec![READY_TABLE.into()], &[]));
        }
        responses
    }

    fn is_due(&self, r#type: Type, config: &Snapshot) -> bool {
        let subscription = &self.subscriptions[r#type];
        if !subscription.is_open || subscription.synced_revision == Some(config.revision(r#type)) {
            return false;
        }
        let is_answered = subscription.unanswered.is_empty();
        match r#type {
            Type::Cluster => is_answered,
            Type::Endpoints | Type::Secret => subscription.unanswered.len() < MAX_UNANSWERED,
            Type::Filter | Type::Listener => is_answered && self.is_settled(Type::Cluster, config),
            // A listener may strip what a route must not get, so routes wait for those too.
            Type::Routes => {
                is_answered
                    && self.is_settled(Type::Cluster, config)
                    && self.is_settled_if_open(Type::Filter, config)
                    && self.is_settled_if_open(Type::Listener, config)
            }
        }
    }

    /// Whether Envoy has been sent the current resources of a type, and has answered.
    fn is_settled(&self, r#type: Type, config: &Snapshot) -> bool {
        let subscription = &self.subscriptions[r#type];
        subscription.unanswered.is_empty()
            && subscription.synced_revision == Some(config.revision(r#type))
    }

    /// A proxy with no HTTP listener, for one, never asks for a filter.
    fn is_settled_if_open(&self, r#type: Type, config: &Snapshot) -> bool {
        !self.subscriptions[r#type].is_open || self.is_settled(r#type, config)
    }

    /// Whether Envoy runs the current listeners and routes, and so uses nothing that is retired.
    fn routes_are_current(&self, config: &Snapshot) -> bool {
        let (listeners, routes) = (
            &self.subscriptions[Type::Listener],
            &self.subscriptions[Type::Routes],
        );
        self.is_settled(Type::Cluster, config)
            && self.is_settled_if_open(Type::Filter, config)
            && self.is_settled(Type::Listener, config)
            && routes.unanswered.is_empty()
            && listeners.rejected.is_empty()
            && routes.rejected.is_empty()
            && config
                .used_tables()
                .all(|(name, version)| routes.held.get(name) == Some(Held::Version(version)))
    }

    fn may_remove(&self, r#type: Type, config: &Snapshot) -> bool {
        !self.subscriptions[r#type].retired.is_empty() && self.routes_are_current(config)
    }

    fn may_become_ready(&self, config: &Snapshot) -> bool {
        self.subscriptions[Type::Routes].held.get(READY_TABLE) == Some(Held::Nothing)
            && self.is_answered()
            && [Type::Endpoints, Type::Secret].into_iter().all(|r#type| {
                let mut held = self.subscriptions[r#type].held.iter();
                held.all(|(_, held)| held != Held::Nothing)
            })
            && self.rejection().is_none()
            && self.routes_are_current(config)
    }

    /// Sends what differs between Envoy and the configuration.
    fn sync(&mut self, r#type: Type, config: &Snapshot) -> Vec<Response> {
        let subscription = &mut self.subscriptions[r#type];
        let Difference {
            mut changed,
            surplus,
        } = subscription.catch_up(r#type, config, self.phase);
        let is_in_round = |name: &str| {
            let round = self.round.as_ref();
            round.is_some_and(|round| round.get(r#type, self.phase, name).is_some())
        };
        let mut gone = Vec::new();
        let mut holders = 0;
        for (name, held) in surplus {
            // Envoy keeps what it has asked for until it unsubscribes, but waits for ever for a
            // first answer.
            let awaits_an_answer = held == Held::Nothing && *name != *READY_TABLE;
            let may_stay =
                name.starts_with(SECRET_HOLDER) && !subscription.rejected.contains_key(&name);
            match r#type {
                Type::Cluster if may_stay && holders < MAX_IDLE_HOLDERS => holders += 1,
                Type::Cluster | Type::Listener => gone.push(name),
                Type::Secret if awaits_an_answer && is_in_round(&name) => {
                    changed.insert(name);
                }
                Type::Secret | Type::Filter if awaits_an_answer => gone.push(name),
                Type::Endpoints | Type::Routes if awaits_an_answer => {
                    changed.insert(name);
                }
                _ => {
                    subscription.rejected.remove(&name);
                }
            }
        }
        let changed = changed.into_iter().collect();
        let responses = match r#type {
            Type::Cluster | Type::Endpoints | Type::Listener => self
                .respond_together(r#type, config, changed, gone)
                .into_iter()
                .collect(),
            Type::Secret | Type::Routes => self.respond_singly(r#type, config, changed, &gone),
            Type::Filter => {
                let changed = self.extend_filters(config);
                self.respond_with_filters(config, changed, &gone)
            }
        };
        let held = &mut self.subscriptions[r#type].held;
        held.compact(
            config.common_lists.of(r#type),
            config.of_type(r#type, self.phase),
        );
        responses
    }

    fn respond_together(
        &mut self,
        r#type: Type,
        config: &Snapshot,
        mut changed: Vec<Arc<str>>,
        mut gone: Vec<Arc<str>>,
    ) -> Option<Response> {
        let subscription = &mut self.subscriptions[r#type];
        let mut is_needed = r#type.is_wildcard() && !subscription.has_responded;
        if r#type == Type::Cluster {
            // A rejection falls on all of a response. If one of those is no longer wanted, the rest
            // may be innocent.
            for name in &gone {
                if subscription.rejected.remove(name).is_some() {
                    is_needed = true;
                }
            }
            subscription.retired = std::mem::take(&mut gone);
        }
        if changed.is_empty() && gone.is_empty() && !is_needed {
            return None;
        }
        // Sending the rejected ones again makes an acknowledgement mean that all is well.
        let rejected = subscription
            .rejected
            .keys()
            .filter(|name| config.get(r#type, self.phase, name).is_some());
        changed.extend(rejected.cloned());
        changed.sort();
        changed.dedup();
        Some(self.respond(r#type, config, changed, &gone))
    }

    /// For the types of which Envoy stops reading a response at the first resource that it rejects.
    fn respond_singly(
        &mut self,
        r#type: Type,
        config: &Snapshot,
        changed: Vec<Arc<str>>,
        gone: &[Arc<str>],
    ) -> Vec<Response> {
        let mut responses: Vec<_> = changed
            .into_iter()
            .map(|name| self.respond(r#type, config, vec![name], &[]))
            .collect();
        if !gone.is_empty() {
            responses.push(self.respond(r#type, config, Vec::new(), gone));
        }
        responses
    }

    fn respond(
        &mut self,
        r#type: Type,
        config: &Snapshot,
        changed: Vec<Arc<str>>,
        gone: &[Arc<str>],
    ) -> Response {
        if r#type == Type::Cluster {
            self.resend_endpoints(config, &changed);
            let holders = changed
                .iter()
                .filter(|name| name.starts_with(MODULE_HOLDER));
            self.full_holders.extend(holders.cloned());
        }
        let mut resources = Vec::new();
        for name in &changed {
            let resource = self.content(r#type, config, name);
            self.subscriptions[r#type]
                .held
                .insert(name.clone(), Held::Version(resource.version));
            resources.push(resource);
        }
        let subscription = &mut self.subscriptions[r#type];
        for name in gone {
            subscription.rejected.remove(name);
            if r#type.is_wildcard() {
                subscription.held.remove(name);
            } else {
                subscription
                    .held
                    .insert(name.clone(), Held::Version(ABSENT));
            }
        }
        self.nonce += 1;
        let sent = Sent {
            names: changed,
            revision: config.revision_but_for_endpoints(),
        };
        subscription.unanswered.insert(self.nonce, sent);
        subscription.has_responded = true;
        Response {
            r#type,
            nonce: self.nonce.to_string(),
            resources,
            removed: gone.iter().map(ToString::to_string).collect(),
        }
    }

    /// A changed cluster warms up again, and waits for endpoints without asking for them.
    fn resend_endpoints(&mut self, config: &Snapshot, clusters: &[Arc<str>]) {
        let (endpoints, phase) = (&mut self.subscriptions[Type::Endpoints], self.phase);
        for cluster in clusters {
            let versions = format!("{cluster}{BEFORE_VERSION}");
            let is_its = |name: &str| name == &**cluster || name.starts_with(&versions);
            let following = endpoints.held.iter_from(cluster.clone());
            let its_own = following
                .map(|(name, _)| name)
                .take_while(|name| is_its(name));
            for name in its_own.cloned().collect::<Vec<_>>() {
                // An earlier version still serves, and must keep the endpoints that it has.
                if config.get(Type::Endpoints, phase, &name).is_some() {
                    endpoints.held.insert(name, Held::Nothing);
                    endpoints.synced_revision = None;
                }
            }
        }
    }

    fn content(&self, r#type: Type, config: &Snapshot, name: &Arc<str>) -> Named {
        if r#type == Type::Filter
            && let Some(filter) = self.filters.get(name)
        {
            return Named::new(name.clone(), filter.encode());
        }
        // The round's routes may still lead to a cluster that has gone since.
        let mut snapshots = [config].into_iter().chain(&self.round);
        match snapshots.find_map(|snapshot| snapshot.get(r#type, self.phase, name)) {
            Some(content) => Named::new(name.clone(), content.clone()),
            None => Named {
                name: name.clone(),
                version: ABSENT,
                content: stand_in(r#type, name),
            },
        }
    }
}

/// The readiness table, or an empty resource for one that went before Envoy asked for it.
fn stand_in(r#type: Type, name: &str) -> Rope {
    match r#type {
        Type::Routes if name == READY_TABLE => tables::ready_table(),
        Type::Endpoints => Rope::of(&ClusterLoadAssignment {
            cluster_name: name.into(),
            ..Default::default()
        }),
        _ => Rope::of(&RouteConfiguration {
            name: name.into(),
            ..Default::default()
        }),
    }
}
