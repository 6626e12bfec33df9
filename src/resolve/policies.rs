//! The policies on a rule or a listener: which is in force, and which close it.

mod client;
mod report;

use std::{collections::HashSet, sync::Arc};

use super::reader::Reader;
use crate::{
    api::{Kind, Meta},
    model::{Condition, Effects, Listener, Problem, keys, reason},
    policy::{self, Attached, Compiled, Policy, Rank, Restriction, Target, status},
};

/// The policies on a chain of targets that runs from the most specific to the Gateway.
pub struct Applicable<'a> {
    chain: Vec<Target<'a>>,
    gateway: &'a Meta,
    /// By rank, then by age.
    candidates: Vec<Candidate<'a>>,
    /// Those that may be meant for a target in the chain, by an entry that cannot be read.
    doubtful: Vec<Attached<'a>>,
}

#[derive(Clone, Copy)]
struct Candidate<'a> {
    policy: &'a Policy,
    compiled: &'a Compiled,
    rank: Rank,
    is_on_route: bool,
}

/// What the restricting policies make of a target.
pub enum Protection {
    /// With the effects of the one in force of each kind, if there is any.
    Served(Vec<Arc<Effects>>),
    Locked(Problem),
}

impl<'a> Applicable<'a> {
    pub fn to<'store: 'a>(
        reader: &mut Reader<'store>,
        chain: &[Target<'a>],
        gateway: &'a Meta,
    ) -> Self {
        let (mut candidates, mut doubtful) = (Vec::new(), Vec::new());
        for attached in policy::attached(&reader.store.policies, chain, reader) {
            let policy = attached.policy;
            if policy.key.kind == Kind::EnvoyPatchPolicy {
                note_not_enforced(reader, gateway, policy);
            } else if attached.is_doubtful {
                doubtful.push(attached);
            } else if let Some(compiled) = reader.compiled(policy, None, &gateway.key) {
                candidates.push(Candidate {
                    policy,
                    compiled,
                    rank: attached.rank,
                    is_on_route: attached.is_on_route,
                });
            }
        }
        Self {
            gateway,
            candidates,
            doubtful,
            chain: chain.to_vec(),
        }
    }

    /// Whether the chain starts at a route. Then its listener reports on its parents' policies.
    fn is_for_route(&self) -> bool {
        let first = self.chain.first();
        first.is_some_and(|target| Kind::ROUTES.contains(&target.kind))
    }

    /// The policy that `nearest` is to be merged into, if it is to be: the closest that is not the
    /// route's.
    fn merge_parent(
        &self,
        reader: &Reader,
        nearest: &Candidate,
        all: &[Candidate<'a>],
    ) -> Option<Candidate<'a>> {
        let is_stream = |target: &Target| !matches!(target.kind, Kind::HTTPRoute | Kind::GRPCRoute);
        let always_merges = nearest.policy.key.kind == Kind::BackendTrafficPolicy
            && reader.installation.compatibility.streams_inherit_fields()
            && self.chain.first().is_some_and(is_stream);
        if nearest.is_on_route && (nearest.compiled.asks_to_merge || always_merges) {
            all.iter().copied().find(|candidate| !candidate.is_on_route)
        } else {
            None
        }
    }

    /// The most specific policy replaces the others, unless a route's asks to be merged into its
    /// parent's.
    pub fn backend_traffic(&self, reader: &mut Reader) -> Option<Arc<Effects>> {
        let kind = Kind::BackendTrafficPolicy;
        let valid: Vec<_> = self
            .of_kind(kind)
            .filter(|each| each.compiled.effects.is_ok())
            .collect();
        let fails_merged = |reader: &mut Reader, candidate: &Candidate, _: &Effects| {
            let parent = self.merge_parent(reader, candidate, &valid)?;
            let merged =
                reader.compiled(candidate.policy, Some(parent.policy), &self.gateway.key)?;
            merged.effects.clone().err()
        };
        let winners = self.winners(reader, kind, fails_merged);
        let (nearest, wider) = winners.split_first()?;
        let parent = self.merge_parent(reader, nearest, wider);
        self.set_relations(reader, nearest, wider, parent.as_ref());
        reader
            .compiled(
                nearest.policy,
                parent.map(|parent| parent.policy),
                &self.gateway.key,
            )?
            .effects
            .clone()
            .ok()
    }

    /// The oldest valid policy of each rank, for a kind that skips invalid ones. It also sets each
    /// policy's status.
    fn winners(
        &self,
        reader: &mut Reader,
        kind: Kind,
        objection: impl Fn(&mut Reader, &Candidate, &Effects) -> Option<Problem>,
    ) -> Vec<Candidate<'a>> {
        let mut winners: Vec<Candidate> = Vec::new();
        for candidate in self.of_kind(kind) {
            let key = &candidate.policy.key.object;
            let mut refusal = match &candidate.compiled.effects {
                Ok(effects) => objection(reader, &candidate, effects),
                Err(problem) => Some(problem.clone()),
            };
            let failure = refusal.clone();
            if refusal.is_none()
                && winners
                    .last()
                    .is_some_and(|winner| winner.rank == candidate.rank)
            {
                refusal = Some(status::conflicted(kind));
            }
            if refusal.is_none() {
                winners.push(candidate);
            }
            if self.reports_on(candidate.is_on_route) {
                let failure = failure.iter().map(|problem| &problem.message);
                let warnings = candidate.compiled.warnings.iter().map(ToString::to_string);
                for what in failure
                    .chain(&candidate.compiled.unknown)
                    .cloned()
                    .chain(warnings)
                {
                    reader.note_unsupported(&self.gateway.key, format!("{kind} {key}: {what}"));
                }
                self.set_status(reader, &candidate, candidate.compiled, refusal);
            }
        }
        winners
    }

    /// Features protect with HTTP filters, so a target that does not speak HTTP can only be closed.
    pub fn protection(&self, reader: &mut Reader, speaks_http: bool) -> Protection {
        let (mut effects, mut closing) = (Vec::new(), Vec::new());
        for kind in Kind::POLICIES {
            let restricting = self.restricting(reader, kind);
            match self.enforce(reader, &restricting, speaks_http) {
                Ok(enforced) => effects.extend(enforced),
                Err(denying) => closing.extend(denying),
            }
        }
        if speaks_http {
            closing.extend(self.lost_guards());
        }
        closing.extend(self.closing_in_doubt(reader, speaks_http));
        if closing.is_empty() {
            return Protection::Served(effects);
        }
        let mut seen = HashSet::new();
        closing.retain(|policy| seen.insert(&policy.key));
        for policy in &closing {
            note_not_enforced(reader, self.gateway, policy);
        }
        let names: Vec<_> = closing.into_iter().map(waiver_name).collect();
        Protection::Locked(status::locked(&names))
    }

    /// The ClientTrafficPolicies that strip or reject something, and that the listener has to do
    /// without. One that a more specific policy replaces is not lost.
    fn lost_guards(&self) -> Vec<&'a Policy> {
        let (mut winner, mut lost) = (None::<Candidate>, Vec::new());
        for candidate in self.of_kind(Kind::ClientTrafficPolicy) {
            let Compiled {
                effects,
                restriction,
                ..
            } = candidate.compiled;
            match winner {
                _ if candidate.is_on_route => {}
                None if effects.is_ok() => winner = Some(candidate),
                Some(winner) if winner.rank < candidate.rank => break,
                Some(winner) if winner.compiled.effects == *effects => {}
                _ if !restriction.guards() || self.waives(candidate.policy) => {}
                _ => lost.push(candidate.policy),
            }
        }
        lost
    }

    /// The doubtful policies that close the target. It also sets the status of all doubtful ones.
    fn closing_in_doubt(&self, reader: &mut Reader, speaks_http: bool) -> Vec<&'a Policy> {
        let mut closing = Vec::new();
        for Attached {
            policy,
            rank,
            is_on_route,
            ..
        } in &self.doubtful
        {
            if self.reports_on(*is_on_route) {
                let problem = policy.doubt.as_ref().map(|doubt| doubt.problem.clone());
                let conditions = vec![Condition::unless(Condition::ACCEPTED, problem)];
                reader.add_verdict(self.verdict(policy, *rank, conditions));
            }
            let is_guard = policy.if_lost.guards() && speaks_http && !is_on_route;
            if (is_guard || policy.if_lost.limits_who_is_served()) && !self.waives(policy) {
                closing.push(&***policy);
            }
        }
        closing
    }

    /// Whether a restricting policy that is not waived targets the route or the rule itself.
    pub fn route_is_restricted(&self) -> bool {
        let restricts = |policy: &Policy, restriction: Restriction| {
            restriction.limits_who_is_served() && !self.waives(policy)
        };
        let mut sure = self.candidates.iter().filter(|each| each.is_on_route);
        let mut doubtful = self.doubtful.iter().filter(|each| each.is_on_route);
        sure.any(|each| restricts(each.policy, each.compiled.restriction))
            || doubtful.any(|each| restricts(each.policy, each.policy.if_lost))
    }

    fn waives(&self, policy: &Policy) -> bool {
        let waivers = self
            .gateway
            .annotations
            .get(keys::WAIVE)
            .map_or("", String::as_str);
        let name = waiver_name(policy);
        waivers.split([',', ' ', '\n']).any(|waiver| waiver == name)
    }

    /// The policies of a kind that limit who is served, without those that the Gateway waives.
    fn restricting(&self, reader: &mut Reader, kind: Kind) -> Vec<Candidate<'a>> {
        let mut restricting = Vec::new();
        for candidate in self
            .of_kind(kind)
            .filter(|candidate| candidate.compiled.restriction.limits_who_is_served())
        {
            if self.waives(candidate.policy) {
                note_not_enforced(reader, self.gateway, candidate.policy);
                self.set_restricting_status(
                    reader,
                    &candidate,
                    candidate.compiled,
                    Some(status::waived()),
                );
            } else {
                restricting.push(candidate);
            }
        }
        restricting
    }

    /// The effects of the most specific of `restricting`, which are of one kind; or the policies
    /// that close the target.
    fn enforce(
        &self,
        reader: &mut Reader,
        restricting: &[Candidate<'a>],
        speaks_http: bool,
    ) -> Result<Option<Arc<Effects>>, Vec<&'a Policy>> {
        let Some(nearest) = restricting.first() else {
            return Ok(None);
        };
        let parent = self.merge_parent(reader, nearest, restricting);
        let Some(merged) = reader.compiled(
            nearest.policy,
            parent.map(|parent| parent.policy),
            &self.gateway.key,
        ) else {
            return Ok(None);
        };
        let decides =
            |rank: Rank| rank == nearest.rank || parent.is_some_and(|parent| parent.rank == rank);

        let (mut has_conflict, mut wider) = (false, Vec::new());
        for peers in restricting.chunk_by(|one, next| one.rank == next.rank) {
            let (oldest, younger) = (&peers[0], &peers[1..]);
            let compiled = if oldest.rank == nearest.rank {
                merged
            } else {
                wider.push(*oldest);
                oldest.compiled
            };
            let refusal = match &compiled.effects {
                Err(problem) => Some(problem.clone()),
                Ok(_) if !speaks_http => Some(status::only_for_http()),
                Ok(_) => None,
            };
            self.set_restricting_status(reader, oldest, compiled, refusal);
            for candidate in younger {
                let conflict = status::conflicted(candidate.policy.key.kind);
                self.set_restricting_status(reader, candidate, candidate.compiled, Some(conflict));
                // Left out, the younger policy would leave the target more open than its author
                // meant.
                if decides(candidate.rank) {
                    has_conflict = true;
                }
            }
        }
        if merged.restriction == Restriction::Enforced && speaks_http && !has_conflict {
            self.set_relations(reader, nearest, &wider, parent.as_ref());
            return Ok(merged.effects.clone().ok());
        }
        // The wider ones too, if they would close it next, so that one waiver can name them all.
        let closes = |candidate: &&Candidate| {
            decides(candidate.rank)
                || candidate.compiled.restriction == Restriction::Denies
                || !speaks_http
        };
        Err(restricting
            .iter()
            .filter(closes)
            .map(|candidate| candidate.policy)
            .collect())
    }

    fn of_kind(&self, kind: Kind) -> impl Iterator<Item = Candidate<'a>> {
        self.candidates
            .iter()
            .copied()
            .filter(move |candidate| candidate.policy.key.kind == kind)
    }
}

/// The one lock of a listener that its routes cannot work out from their own policies.
pub fn port_lock(listener: &Listener) -> Option<&Problem> {
    listener
        .locked
        .as_ref()
        .filter(|problem| problem.reason == reason::CONFLICTED || listener.is_closed)
}

fn waiver_name(policy: &Policy) -> String {
    format!("{}/{}", policy.key.kind, policy.key.object)
}

pub fn note_not_enforced(reader: &mut Reader, gateway: &Meta, policy: &Policy) {
    reader.note_unsupported(
        &gateway.key,
        format!("{} {} is not enforced", policy.key.kind, policy.key.object),
    );
}
