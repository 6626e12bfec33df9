//! The policies on a rule or a listener: which is in force, and which close it.

mod client;
mod report;
mod restricting;

use std::sync::Arc;

use super::{
    frame::patches,
    reader::{Reader, Role},
};
use crate::{
    api::{Kind, Meta},
    compatibility::Compatibility,
    model::{Condition, Effects, Listener, Problem, keys, reason},
    policy::{self, Attached, Compiled, Policy, Rank, Target, status},
};

/// The policies on a chain of targets that runs from the most specific to the Gateway.
pub struct Applicable<'a> {
    chain: Vec<Target<'a>>,
    gateway: &'a Meta,
    compatibility: Compatibility,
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
    /// It applies beside a more specific one.
    is_mandatory: bool,
}

impl Candidate<'_> {
    /// `parent` is what it is to be merged into.
    fn role<'a>(&self, parent: Option<&Candidate<'a>>) -> Role<'a> {
        match parent {
            Some(parent) => Role::MergedInto(parent.policy),
            None if self.is_mandatory => Role::Mandatory,
            None => Role::Alone,
        }
    }
}

/// What a target carries.
#[derive(Clone, Copy, PartialEq)]
pub enum Carries {
    Http,
    Tcp,
    Udp,
}

/// What the restricting policies make of a target.
pub enum Protection {
    /// With the effects of those in force: one of each kind, and then a mandatory one.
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
            let is_mandatory =
                policy.is_mandatory && attached.rank.target(chain).kind == Kind::Gateway;
            let role = if is_mandatory {
                Role::Mandatory
            } else {
                Role::Alone
            };
            if policy.key.kind == Kind::EnvoyPatchPolicy {
                // Those on a Gateway belong to its proxy's frame.
                if attached.rank.target(chain).kind != Kind::Gateway {
                    let refused =
                        Condition::unless(Condition::ACCEPTED, Some(patches::wrong_target()));
                    let subject = (policy.key.kind, &policy.key.object);
                    reader.set_status(subject, (Kind::Gateway, &gateway.key), vec![refused]);
                }
            } else if attached.is_doubtful {
                doubtful.push(attached);
            } else if let Some(compiled) = reader.compiled(policy, role, &gateway.key) {
                candidates.push(Candidate {
                    policy,
                    compiled,
                    rank: attached.rank,
                    is_on_route: attached.is_on_route,
                    is_mandatory,
                });
            }
        }
        Self {
            gateway,
            compatibility: reader.installation.compatibility,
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
    fn merge_parent(&self, nearest: &Candidate, all: &[Candidate<'a>]) -> Option<Candidate<'a>> {
        let is_stream = |target: &Target| !matches!(target.kind, Kind::HTTPRoute | Kind::GRPCRoute);
        let always_merges = nearest.policy.key.kind == Kind::BackendTrafficPolicy
            && self.compatibility.streams_inherit_fields()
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
            let parent = self.merge_parent(candidate, &valid)?;
            let merged = reader.compiled(
                candidate.policy,
                Role::MergedInto(parent.policy),
                &self.gateway.key,
            )?;
            merged.effects.clone().err()
        };
        let winners = self.winners(reader, kind, fails_merged);
        let (nearest, wider) = winners.split_first()?;
        let parent = self.merge_parent(nearest, wider);
        self.set_relations(reader, nearest, wider, parent.as_ref());
        reader
            .compiled(
                nearest.policy,
                nearest.role(parent.as_ref()),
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

    fn waives(&self, policy: &Policy) -> bool {
        let waivers = self
            .gateway
            .annotations
            .get(keys::WAIVE)
            .map_or("", String::as_str);
        let name = waiver_name(policy);
        waivers.split([',', ' ', '\n']).any(|waiver| waiver == name)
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

fn note_not_enforced(reader: &mut Reader, gateway: &Meta, policy: &Policy) {
    reader.note_unsupported(
        &gateway.key,
        format!("{} {} is not enforced", policy.key.kind, policy.key.object),
    );
}
