//! The targets that policies name and that do not exist. No unit reads these, so they are worked
//! out when a status is.

use std::sync::Arc;

use super::Engine;
use crate::{
    api::{Kind, ObjectKey, Reference, gateway::Listener},
    features,
    model::{Condition, Problem, reason},
    policy::{Lookup, PolicyKey},
    resolve::{ancestors::Ancestor, ledger::Subject, ownership::Ownership},
};

/// Gateway API's limit on a policy's ancestors.
const MAX_ANCESTORS: usize = 16;

fn has_status(kind: Kind) -> bool {
    features::has_features(kind) || kind == Kind::EnvoyPatchPolicy
}

impl Engine {
    pub(crate) fn missing_targets(&self, kind: Kind, key: &ObjectKey) -> Vec<Ancestor> {
        let policy = self.store.policies.get(&PolicyKey {
            kind,
            object: key.clone(),
        });
        // Elsewhere the policy is most likely another controller's.
        let is_ours = has_status(kind) && self.served.contains_key(&key.namespace);
        let policy = policy.filter(|_| is_ours);
        let references = policy.iter().flat_map(|policy| &policy.targets.references);
        let entry = |reference: &Reference| {
            let kind = Kind::ALL
                .iter()
                .find(|kind| reference.kind.as_deref() == Some(kind.name()))?;
            let subject = (*kind, ObjectKey::new(&key.namespace, &reference.name));
            let message = self.why_missing(&subject, reference.section_name.as_deref())?;
            let problem = Problem::new(reason::TARGET_NOT_FOUND, message);
            Some(Ancestor {
                subject,
                section: reference.section_name.clone(),
                conditions: vec![Condition::unless(Condition::ACCEPTED, Some(problem))],
            })
        };
        let mut missing: Vec<_> = references.filter_map(entry).take(MAX_ANCESTORS).collect();
        missing.dedup();
        missing
    }

    /// The sections of another controller's objects are for it to judge.
    fn why_missing(&self, subject: &Subject, section: Option<&str>) -> Option<String> {
        let (kind, key) = subject;
        let store = &self.store;
        if store.undecodable.contains_key(subject) {
            return None;
        }
        let names =
            |listeners: &[Listener]| listeners.iter().any(|each| Some(&*each.name) == section);
        let lacks_section = match kind {
            Kind::Gateway => match self.ownership(key) {
                Ownership::Gone => None,
                Ownership::Ours(member) => Some(!names(&member.gateway.spec.listeners)),
                _ => Some(false),
            },
            Kind::ListenerSet => {
                let is_ours = self.proxy_of(*kind, key).is_some();
                let set = store.sets.get(key);
                set.map(|set| is_ours && !names(&set.spec.listeners))
            }
            _ if Kind::ROUTES.contains(kind) => store.routes.get(subject).map(|route| {
                let mut rules = route.spec.rules.iter();
                self.routes.contains_key(subject)
                    && !rules.any(|rule| rule.name.as_deref() == section)
            }),
            _ => Some(false),
        };
        match (lacks_section, section) {
            (None, _) => Some(format!("{kind} {key} does not exist")),
            (Some(true), Some(section)) => Some(format!("{kind} {key} has no section {section}")),
            _ => None,
        }
    }

    /// For a Gateway or route that has become ours, or is no longer.
    pub(super) fn count_served(&mut self, namespace: &Arc<str>, is_ours: bool) {
        let count = self.served.entry(namespace.clone()).or_default();
        *count = if is_ours { *count + 1 } else { *count - 1 };
        let is_first_or_last = *count == usize::from(is_ours);
        if *count == 0 {
            self.served.remove(namespace);
        }
        if is_first_or_last {
            let here = self.store.policies.keys_in(namespace);
            let here = here.filter(|policy| has_status(policy.kind));
            self.outcome
                .report
                .extend(here.map(|policy| (policy.kind, policy.object.clone())));
        }
    }

    /// For an object that has come, gone or changed.
    pub(super) fn report_policies_naming(&mut self, (kind, key): &Subject) {
        for policy in self
            .store
            .policies
            .find(&Lookup::Naming(*kind, key.clone()))
        {
            let PolicyKey { kind, object } = &policy.key;
            if has_status(*kind) {
                self.outcome.report.insert((*kind, object.clone()));
            }
        }
    }
}
