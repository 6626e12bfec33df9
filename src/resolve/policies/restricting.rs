//! The policies that limit who is served: which are enforced, and which close their target.

use std::{collections::HashSet, sync::Arc};

use super::{Applicable, Candidate, Carries, Protection, note_not_enforced, waiver_name};
use crate::{
    api::Kind,
    model::{Condition, Effects, Rules},
    policy::{Attached, Compiled, Policy, Rank, Restriction, status},
    resolve::reader::Reader,
};

impl<'a> Applicable<'a> {
    pub fn protection(&self, reader: &mut Reader, carries: Carries) -> Protection {
        let speaks_http = carries == Carries::Http;
        let (mut effects, mut closing) = (Vec::new(), Vec::new());
        for kind in Kind::POLICIES {
            let restricting = self.restricting(reader, kind).into_iter();
            let (mandatory, usual): (Vec<_>, _) = restricting.partition(|each| each.is_mandatory);
            for rivals in [usual, mandatory] {
                match self.enforce(reader, &rivals, carries) {
                    // Extensions see only HTTP, so nothing else loses by a broken one.
                    _ if kind == Kind::EnvoyExtensionPolicy && !speaks_http => {}
                    Ok(enforced) => effects.extend(enforced),
                    Err(denying) => closing.extend(denying),
                }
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
            let is_spared = policy.key.kind == Kind::EnvoyExtensionPolicy && !speaks_http;
            let restricts = policy.if_lost.limits_who_is_served() && !is_spared;
            if (is_guard || restricts) && !self.waives(policy) {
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

    /// The policies of a kind that limit who is served, without those that the Gateway waives.
    fn restricting(&self, reader: &mut Reader, kind: Kind) -> Vec<Candidate<'a>> {
        let mut restricting = Vec::new();
        for candidate in self.of_kind(kind) {
            let compiled = candidate.compiled;
            if !compiled.restriction.limits_who_is_served() {
                // It takes the place of a wider one, whose rate limit may be broken.
                if kind == Kind::BackendTrafficPolicy
                    && compiled.effects.is_ok()
                    && !compiled.asks_to_merge
                {
                    break;
                }
                continue;
            }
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

    /// Whether all that the effects of `candidate` ask can be enforced on the target.
    fn suits(&self, effects: &Effects, candidate: &Candidate, carries: Carries) -> bool {
        let Some(checks) = effects.checks.as_ref().filter(|_| carries != Carries::Http) else {
            return true;
        };
        let is_for_all_listeners =
            !candidate.is_on_route && candidate.rank.target(&self.chain).section.is_none();
        let is_spared = is_for_all_listeners
            && !candidate.is_mandatory
            && self.compatibility.spares_streams_from_logins();
        let has_fit_rules = match checks.rules {
            Rules::None => true,
            Rules::OfAddresses(_) => carries == Carries::Tcp,
            Rules::OfRequests => false,
        };
        has_fit_rules && (!checks.has_login || is_spared)
    }

    /// The effects of the most specific of `restricting`, which are of one kind; or the policies
    /// that close the target.
    fn enforce(
        &self,
        reader: &mut Reader,
        restricting: &[Candidate<'a>],
        carries: Carries,
    ) -> Result<Option<Arc<Effects>>, Vec<&'a Policy>> {
        let Some(nearest) = restricting.first() else {
            return Ok(None);
        };
        let parent = self.merge_parent(nearest, restricting);
        let Some(merged) = reader.compiled(
            nearest.policy,
            nearest.role(parent.as_ref()),
            &self.gateway.key,
        ) else {
            return Ok(None);
        };
        let suits = |candidate: &Candidate, compiled: &Compiled| {
            let effects = compiled.effects.as_ref();
            effects.is_ok_and(|effects| self.suits(effects, candidate, carries))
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
                Ok(_) if !suits(oldest, compiled) => Some(status::only_for_http()),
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
        if merged.restriction == Restriction::Enforced && suits(nearest, merged) && !has_conflict {
            self.set_relations(reader, nearest, &wider, parent.as_ref());
            return Ok(merged.effects.clone().ok());
        }
        // The wider ones too, if they would close it next, so that one waiver can name them all.
        let closes = |candidate: &&Candidate| {
            decides(candidate.rank)
                || candidate.compiled.restriction == Restriction::Denies
                || !suits(candidate, candidate.compiled)
        };
        Err(restricting
            .iter()
            .filter(closes)
            .map(|candidate| candidate.policy)
            .collect())
    }
}
