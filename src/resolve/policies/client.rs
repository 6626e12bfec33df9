//! The ClientTrafficPolicy of a listener.

use std::sync::Arc;

use super::{Applicable, Candidate, note_not_enforced, waiver_name};
use crate::{
    api::{Kind, policy::ClientTraffic},
    features,
    model::{Effects, Listener, Problem, ports::Protocol, reason},
    policy::{Policy, status},
    resolve::{reader::Reader, shared_port},
};

pub struct ClientPolicy {
    pub effects: Arc<Effects>,
    pub as_written: Option<Arc<ClientTraffic>>,
    /// Why the listener is closed, if its port leaves no room for what a policy strips.
    pub locked: Option<Problem>,
    /// It has to do without a policy's client validation.
    pub is_closed: bool,
}

impl<'a> Applicable<'a> {
    /// `senior` is the first listener on the same port, if that is another.
    pub fn client_traffic(
        &self,
        reader: &mut Reader,
        listener: &Listener,
        senior: Option<&Listener>,
    ) -> ClientPolicy {
        const KIND: Kind = Kind::ClientTrafficPolicy;
        let valid = || {
            self.of_kind(KIND).filter_map(|candidate| {
                Some((candidate, candidate.compiled.effects.as_ref().ok()?))
            })
        };
        let guards = |candidate: &Candidate| {
            candidate.compiled.restriction.guards() && !self.waives(candidate.policy)
        };
        // Or the first tenant on a port could take it from those that come later.
        let gateways_guard = valid()
            .find(|(candidate, _)| candidate.rank.is_inherited())
            .filter(|(candidate, _)| {
                guards(candidate) && listener.protocol == Some(Protocol::Http)
            });
        let objection =
            |_: &mut Reader, _: &Candidate, effects: &Effects| match (senior, gateways_guard) {
                (Some(senior), _) if !shared_port::suits(effects, senior) => {
                    Some(status::conflicted_on_port(&senior.id))
                }
                (None, Some((_, guard)))
                    if !effects.listener.is_alike_without_tls(&guard.listener) =>
                {
                    Some(status::conflicted_with_gateway())
                }
                _ => None,
            };
        let winners = self.winners(reader, KIND, objection);
        let winner = winners.first();
        if let Some((nearest, wider)) = winners.split_first() {
            self.set_relations(reader, nearest, wider, None);
        }
        let mut client = ClientPolicy {
            effects: winner
                .and_then(|winner| winner.compiled.effects.clone().ok())
                .unwrap_or_else(features::listener_defaults),
            as_written: winner.and_then(|winner| winner.compiled.as_written.clone()),
            locked: None,
            is_closed: false,
        };
        let validates = |candidate: &Candidate| {
            listener.terminates_tls()
                && candidate.compiled.restriction.may_validate()
                && !self.waives(candidate.policy)
        };
        let lost = valid()
            .take_while(|(candidate, _)| {
                winner.is_none_or(|winner| candidate.policy.key != winner.policy.key)
            })
            .find(|(candidate, _)| {
                (guards(candidate) && listener.speaks_http()) || validates(candidate)
            });
        let mut in_force = winner.copied();
        if let Some((candidate, effects)) = lost {
            if let Some(fitted) = senior.and_then(|senior| shared_port::fitted(effects, senior)) {
                client.effects = fitted;
                client.as_written.clone_from(&candidate.compiled.as_written);
                in_force = Some(candidate);
            } else {
                client.locked = Some(Problem {
                    reason: reason::CONFLICTED,
                    ..status::locked(&[waiver_name(candidate.policy)])
                });
            }
        }
        let unvalidated = self.lost_validation(in_force);
        if listener.terminates_tls() && !unvalidated.is_empty() {
            for policy in &unvalidated {
                note_not_enforced(reader, self.gateway, policy);
            }
            let names: Vec<_> = unvalidated.into_iter().map(waiver_name).collect();
            client.locked = Some(status::locked(&names));
            client.is_closed = true;
        }
        client
    }

    /// The ClientTrafficPolicies that validate clients, and that are neither in force nor replaced
    /// by a more specific one.
    fn lost_validation(&self, in_force: Option<Candidate>) -> Vec<&'a Policy> {
        const KIND: Kind = Kind::ClientTrafficPolicy;
        let is_lost = |candidate: &Candidate| {
            candidate.compiled.restriction.may_validate()
                && in_force.is_none_or(|winner| {
                    candidate.rank <= winner.rank && candidate.policy.key != winner.policy.key
                })
        };
        let sure = self.of_kind(KIND).filter(is_lost).map(|each| each.policy);
        let doubtful = self.doubtful.iter().map(|each| &**each.policy);
        sure.chain(
            doubtful.filter(|policy| policy.key.kind == KIND && policy.if_lost.may_validate()),
        )
        .filter(|policy| !self.waives(policy))
        .collect()
    }
}
