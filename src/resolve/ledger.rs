//! What units say about objects other than their own.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::dependencies::Unit;
use crate::{
    api::{Kind, ObjectKey},
    model::Condition,
};

/// An object of any kind.
pub type Subject = (Kind, ObjectKey);

/// What a policy's or an EnvoyProxy's status should say about one of its users.
#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    pub subject: (Kind, ObjectKey),
    pub ancestor: (Kind, ObjectKey),
    pub(crate) section: Section,
    pub conditions: Vec<Condition>,
}

/// The part of an ancestor that a verdict is about.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Section {
    Whole,
    Listener(Box<str>),
    /// Where a route was resolved. It stands for that route's `parentRefs`, once those are settled.
    OfRoute(Box<str>),
}

impl Verdict {
    /// If not, it only says that another policy overrides this one, or is merged with it.
    pub(crate) fn is_decisive(&self) -> bool {
        let mut conditions = self.conditions.iter();
        conditions.any(|condition| condition.r#type == Condition::ACCEPTED)
    }
}

/// Something that works for a Gateway under Envoy Gateway, and does not under us.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Unsupported {
    pub gateway: ObjectKey,
    pub what: String,
}

#[derive(Default)]
pub struct Ledger {
    verdicts: BTreeMap<Subject, BTreeMap<Unit, Vec<Verdict>>>,
    subjects: HashMap<Unit, BTreeSet<Subject>>,
    unsupported: HashMap<Unit, BTreeSet<Unsupported>>,
    /// The same by Gateway, with how many units say each.
    losses: HashMap<ObjectKey, BTreeMap<String, usize>>,
}

impl Ledger {
    /// Replaces a unit's verdicts. Returns the subjects of the old and the new.
    pub fn set_verdicts(&mut self, unit: &Unit, verdicts: Vec<Verdict>) -> BTreeSet<Subject> {
        let mut affected = self.subjects.remove(unit).unwrap_or_default();
        let mut earlier = BTreeMap::new();
        for subject in &affected {
            let Some(by_unit) = self.verdicts.get_mut(subject) else {
                continue;
            };
            earlier.extend(by_unit.remove(unit).map(|old| (subject.clone(), old)));
            if by_unit.is_empty() {
                self.verdicts.remove(subject);
            }
        }
        for verdict in verdicts {
            let subject = verdict.subject.clone();
            let by_unit = self.verdicts.entry(subject.clone()).or_default();
            by_unit
                .entry(unit.clone())
                .or_insert_with(|| Vec::with_capacity(1))
                .push(verdict);
            self.subjects
                .entry(unit.clone())
                .or_default()
                .insert(subject.clone());
            affected.insert(subject);
        }
        // A Gateway's policy hears from each route that overrides it, so its status is long to make.
        for (subject, old) in earlier {
            let new = self.verdicts.get(&subject).and_then(|all| all.get(unit));
            if new == Some(&old) && !old.iter().any(Verdict::is_decisive) {
                affected.remove(&subject);
            }
        }
        affected
    }

    /// Replaces what a unit found unsupported. Returns the Gateways for which that changed.
    pub fn set_unsupported(
        &mut self,
        unit: &Unit,
        new: BTreeSet<Unsupported>,
    ) -> BTreeSet<ObjectKey> {
        let old = self.unsupported.remove(unit).unwrap_or_default();
        let affected = old
            .symmetric_difference(&new)
            .map(|entry| entry.gateway.clone())
            .collect();
        for Unsupported { gateway, what } in new.difference(&old) {
            let losses = self.losses.entry(gateway.clone()).or_default();
            *losses.entry(what.clone()).or_default() += 1;
        }
        for Unsupported { gateway, what } in old.difference(&new) {
            let losses = self.losses.entry(gateway.clone()).or_default();
            if let Some((what, count @ 2..)) = losses.remove_entry(what) {
                losses.insert(what, count - 1);
            }
            if losses.is_empty() {
                self.losses.remove(gateway);
            }
        }
        if !new.is_empty() {
            self.unsupported.insert(unit.clone(), new);
        }
        affected
    }

    pub fn verdicts(&self, subject: &Subject) -> impl Iterator<Item = &Verdict> + use<'_> {
        self.verdicts
            .get(subject)
            .into_iter()
            .flat_map(BTreeMap::values)
            .flatten()
    }

    pub fn unsupported(&self, gateway: &ObjectKey) -> BTreeSet<&str> {
        let losses = self.losses.get(gateway).into_iter();
        losses
            .flat_map(BTreeMap::keys)
            .map(String::as_str)
            .collect()
    }
}
