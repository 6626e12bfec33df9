//! Which policies apply to a rule or a listener, and in what order.

use std::sync::Arc;

use super::{
    index::{Index, Lookup, named_target},
    object::Policy,
};
use crate::api::{Kind, Meta, policy::TargetSelector};

/// An object, and the listener or rule in it.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub kind: Kind,
    pub meta: &'a Meta,
    pub section: Option<&'a str>,
}

impl Target<'_> {
    /// Where its policies are found.
    pub fn lookups(&self) -> [Lookup; 3] {
        let key = &self.meta.key;
        [
            Lookup::Naming(self.kind, key.clone()),
            Lookup::SelectingIn(key.namespace.clone()),
            Lookup::SelectingAnywhere,
        ]
    }
}

/// The lesser is the more specific.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    /// The target's place in the chain.
    depth: usize,
    scope: Scope,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Scope {
    Section,
    WholeObject,
}

pub struct Attached<'a> {
    pub policy: &'a Arc<Policy>,
    pub rank: Rank,
    /// It targets the route or its rule, and not a parent.
    pub is_on_route: bool,
}

/// The policies on a chain of targets that runs from the most specific to the Gateway, by rank and
/// then by age.
///
/// `may_reach` says whether a selector whose kind and labels match is allowed into the target's
/// namespace.
pub fn attached<'a>(
    index: &'a Index,
    chain: &[Target],
    mut may_reach: impl FnMut(&Policy, &TargetSelector, &Target) -> bool,
) -> Vec<Attached<'a>> {
    let mut all: Vec<Attached> = Vec::new();
    for (depth, target) in chain.iter().enumerate() {
        for policy in target
            .lookups()
            .iter()
            .flat_map(|lookup| index.find(lookup))
        {
            let mut selects = |selector: &TargetSelector| {
                selector.kind == target.kind.name()
                    && selector.labels.matches(&target.meta.labels)
                    && may_reach(policy, selector, target)
            };
            let scope = if target.section.is_some() && policy_names(policy, target, target.section)
            {
                Scope::Section
            } else if policy_names(policy, target, None)
                || policy.targets.selectors.iter().any(&mut selects)
            {
                Scope::WholeObject
            } else {
                continue;
            };
            all.push(Attached {
                policy,
                rank: Rank { depth, scope },
                is_on_route: Kind::ROUTES.contains(&target.kind),
            });
        }
    }
    all.sort_by_key(|attached| {
        (
            attached.rank,
            attached.policy.seniority(),
            attached.policy.key.kind,
        )
    });
    // A policy that has both names and selectors is found twice.
    all.dedup_by(|later, earlier| {
        later.rank == earlier.rank && later.policy.key == earlier.policy.key
    });
    all
}

fn policy_names(policy: &Policy, target: &Target, section: Option<&str>) -> bool {
    policy.targets.references.iter().any(|reference| {
        reference.section_name.as_deref() == section
            && named_target(policy, reference)
                .is_some_and(|(kind, key)| kind == target.kind && key == target.meta.key)
    })
}
