//! From units' verdicts to the entries of a policy's or an EnvoyProxy's status.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    attach::ResolvedRoute,
    ledger::{Section, Subject, Verdict},
};
use crate::{
    api::{Kind, Reference},
    model::Condition,
    policy::status,
};

/// So that a status is not written again for each further route.
const MAX_NAMED: usize = 5;

#[derive(Debug, PartialEq)]
pub(crate) struct Ancestor {
    pub subject: Subject,
    pub section: Option<Box<str>>,
    pub conditions: Vec<Condition>,
}

impl Ancestor {
    pub fn reference(&self) -> Reference {
        let (kind, key) = &self.subject;
        Reference {
            section_name: self.section.clone(),
            ..Reference::to(*kind, key)
        }
    }
}

/// A route's policy has an entry for each of the route's accepted `parentRefs`.
pub fn follow_parent_refs(verdicts: &mut Vec<Verdict>, resolved: &ResolvedRoute) {
    let is_of_route = |verdict: &mut Verdict| matches!(verdict.section, Section::OfRoute(_));
    let of_route: Vec<_> = verdicts.extract_if(.., is_of_route).collect();
    if of_route.is_empty() {
        return;
    }
    let mut sections: BTreeMap<Subject, BTreeSet<Option<&str>>> = BTreeMap::new();
    for (index, _) in &resolved.parents {
        let reference = &resolved.route.spec.parent_refs[*index];
        let kind = reference.kind_or(Kind::Gateway).unwrap_or(Kind::Gateway);
        let parent = (kind, reference.key(&resolved.route.meta.key.namespace));
        sections
            .entry(parent)
            .or_default()
            .insert(reference.section_name.as_deref());
    }
    for (parent, sections) in sections {
        let on_parent: Vec<_> = of_route
            .iter()
            .filter(|each| each.ancestor == parent)
            .collect();
        for section in sections {
            let here = section.map(|name| Section::OfRoute(name.into()));
            let is_here = |verdict: &Verdict| Some(&verdict.section) == here.as_ref();
            // Listeners that treat a route alike share the verdicts of the first.
            let has_its_own = on_parent.iter().any(|verdict| is_here(verdict));
            for verdict in on_parent
                .iter()
                .filter(|each| !has_its_own || is_here(each))
            {
                verdicts.push(Verdict {
                    section: section.map_or(Section::Whole, |name| Section::Listener(name.into())),
                    ..Verdict::clone(verdict)
                });
            }
        }
    }
}

/// What the verdicts say about one ancestor.
#[derive(Default)]
struct Gathered<'a> {
    best: Option<&'a [Condition]>,
    /// By the condition's type, the first targets of the other policies.
    others: BTreeMap<&'static str, BTreeSet<&'a str>>,
}

/// One for each ancestor. A policy that is in force anywhere under it counts as accepted.
pub fn gather<'a>(verdicts: impl Iterator<Item = &'a Verdict>) -> Vec<Ancestor> {
    let failures = |conditions: &[Condition]| conditions.iter().filter(|each| !each.status).count();
    let mut all: BTreeMap<_, Gathered> = BTreeMap::new();
    for verdict in verdicts {
        let gathered = all
            .entry((&verdict.ancestor, &verdict.section))
            .or_default();
        let conditions = &verdict.conditions;
        if !verdict.is_decisive() {
            for relation in conditions {
                let targets = gathered.others.entry(relation.r#type).or_default();
                targets.insert(&relation.message);
                if targets.len() > MAX_NAMED + 1 {
                    targets.pop_last();
                }
            }
        } else if gathered
            .best
            .is_none_or(|best| failures(conditions) < failures(best))
        {
            gathered.best = Some(conditions);
        }
    }
    let mut ancestors = Vec::new();
    for ((subject, section), Gathered { best, others }) in all {
        let Some(best) = best else {
            continue;
        };
        let relations = others
            .into_iter()
            .map(|(r#type, targets)| relation(r#type, &targets));
        ancestors.push(Ancestor {
            subject: subject.clone(),
            section: match section {
                Section::Whole => None,
                Section::Listener(name) | Section::OfRoute(name) => Some(name.clone()),
            },
            conditions: best.iter().cloned().chain(relations).collect(),
        });
    }
    ancestors
}

fn relation(r#type: &'static str, targets: &BTreeSet<&str>) -> Condition {
    let verb = if r#type == Condition::MERGED {
        "merged with"
    } else {
        "overridden by"
    };
    let named: Vec<_> = targets.iter().copied().take(MAX_NAMED).collect();
    let more = if targets.len() > MAX_NAMED {
        " and more"
    } else {
        ""
    };
    status::relation(
        r#type,
        format!("it is {verb} the policy of {}{more}", named.join(", ")),
    )
}
