//! Takes objects in, and decides how much of each is held.
//!
//! An ordinary object is held whole. A large one needs room in its namespace's budget, and an
//! EnvoyProxy, a policy's body, a Secret or a ConfigMap also needs a unit that reads it. What is not
//! held is asked for through [`Outcome::fetch`](super::Outcome::fetch) once it has both.

use std::sync::Arc;

use serde_json::Value;

use super::Engine;
use crate::{
    api::{Kind, Metadata, ObjectKey, UNREAD, backend::Material},
    json::MAX_STORED_DEPTH,
    limits::Size,
    model::{Certificate, Culprit, Problem, reason},
    resolve::{
        budget::{Claim, Tier},
        claims,
        dependencies::{Token, Unit},
        holdings::{Large, token},
        ledger::Subject,
        provided::Provided,
        store::{Fetched, Keep, Store},
    },
};

fn is_material((kind, _): &Subject) -> bool {
    matches!(kind, Kind::Secret | Kind::ConfigMap)
}

impl Engine {
    /// From now on, holds large objects only as they are needed and as `limits.large_objects`
    /// allows. [`Outcome::fetch`](super::Outcome::fetch) then also names objects to [`Self::put`]
    /// again.
    pub fn hold_sparingly(&mut self) {
        self.holding.is_sparing = true;
        self.store.provided = Provided::by_controller();
    }

    /// Takes in an object's new version, or its deletion.
    pub fn put(&mut self, kind: Kind, key: &ObjectKey, object: Option<&Value>) {
        let subject = (kind, key.clone());
        let unread = object.and_then(|object| self.why_cut_down(kind, object));
        let large = object
            .filter(|_| self.holding.is_sparing && unread.is_none())
            .and_then(|object| {
                Some(Large {
                    claim: claims::of_object(kind, object)?,
                    version: Metadata::of(object).version().into(),
                })
            });
        let keep = self.admit(&subject, large);
        let keep = unread.map_or(keep, Keep::Stub);
        self.change(&subject, |engine| {
            engine.store.put(kind, key, object, &keep)
        });
    }

    /// Takes in a Secret or ConfigMap, if something refers to it. A failed read never replaces a
    /// good one.
    pub fn put_material(&mut self, kind: Kind, key: &ObjectKey, fetched: Fetched) {
        let subject = (kind, key.clone());
        let Some(slot) = self.store.materials.get(&subject) else {
            return;
        };
        let claim = match &fetched {
            Fetched::Unreadable(_) if slot.is_some() => return,
            Fetched::Found(material) if self.holding.is_sparing => claims::of_material(material),
            _ => None,
        };
        let large = claim.map(|claim| Large {
            claim,
            version: "".into(),
        });
        if let keep @ Keep::Stub(_) = self.admit(&subject, large) {
            return self.shed(&subject, &keep);
        }
        self.change(&subject, |engine| {
            let mut changed = engine.store.put_problem(kind, key, None);
            let new = Some(fetched);
            if engine.store.materials.get(&subject) != Some(&new) {
                engine.read_certificates(&subject, new.as_ref());
                engine.store.materials.insert(subject.clone(), new);
                changed.push(token(&subject));
            }
            changed
        });
    }

    fn read_certificates(&mut self, subject: &Subject, fetched: Option<&Fetched>) {
        let Store {
            certificates,
            rejections,
            ..
        } = &mut self.store;
        let is_rejected = |certificate: &Arc<Certificate>| {
            let culprit = Culprit::Certificate(certificate.clone());
            rejections
                .iter()
                .any(|entry| entry.rejection.culprit == culprit)
        };
        match fetched {
            Some(Fetched::Found(material)) => certificates.put(subject, material, is_rejected),
            Some(Fetched::Unreadable(_)) => {}
            Some(Fetched::Missing) | None => certificates.remove(subject),
        }
    }

    /// Takes in the answer to a fetch. Returns whether that settles it.
    pub(crate) fn put_fetched(&mut self, subject: &Subject, object: Option<&Value>) -> bool {
        let (kind, key) = subject;
        if !self.wants(subject) {
            return true;
        }
        if !is_material(subject) {
            // Any other version is for the watch to bring, so that none overtakes a later one.
            let expected = &*self.holding.large[subject].version;
            let is_expected = object.is_some_and(|new| Metadata::of(new).version() == expected);
            if is_expected {
                self.put(*kind, key, object);
            }
            return is_expected;
        }
        if let Some(problem) = object.and_then(|object| self.why_cut_down(*kind, object)) {
            self.admit(subject, None);
            self.shed(subject, &Keep::Stub(problem));
            return true;
        }
        let found = |object| Fetched::Found(Material::of(object, *kind == Kind::Secret));
        self.put_material(*kind, key, object.map_or(Fetched::Missing, found));
        true
    }

    /// Lets the units that wait for an object go on without it. It is still wanted.
    pub(crate) fn fail_fetch(&mut self, subject: &Subject, error: String) {
        let (kind, key) = subject;
        if is_material(subject) {
            self.put_material(*kind, key, Fetched::Unreadable(error));
        } else if self.wants(subject) {
            let problem = Problem::new(reason::PENDING, format!("cannot be read: {error}"));
            self.shed(subject, &Keep::Stub(problem));
        }
    }

    /// Whether a fetch of this object would be taken in.
    pub(crate) fn wants(&self, subject: &Subject) -> bool {
        self.store.materials.contains_key(subject) || self.holding.awaited.contains(subject)
    }

    /// For what a unit lacks.
    pub(super) fn ask_for(&mut self, subject: Subject) {
        if is_material(&subject) {
            if !self.store.materials.contains_key(&subject) {
                self.store.materials.insert(subject.clone(), None);
                self.holding.hold_on_demand(&subject);
                self.outcome.fetch.insert(subject);
            }
        } else if let Some(large) = self.holding.large.get(&subject) {
            let claim = large.claim;
            self.holding.hold_on_demand(&subject);
            self.set_claim(&subject, Some(claim));
            self.follow_budget(&subject);
        }
    }

    /// Lets go of what was held for the readers of `token`, of which none is left.
    pub(super) fn release(&mut self, token: Token) {
        for subject in self.holding.on_demand.remove(&token).unwrap_or_default() {
            let (kind, key) = &subject;
            if is_material(&subject) {
                self.admit(&subject, None);
                self.store.materials.remove(&subject);
                self.read_certificates(&subject, None);
                self.store.put_problem(*kind, key, None);
            } else if let Some(large) = self.holding.large.get(&subject)
                && large.claim.tier != Tier::Always
            {
                self.holding.awaited.remove(&subject);
                self.set_claim(&subject, None);
                self.shed(&subject, &Keep::NoBody);
            }
        }
    }

    /// Notes whether the version at hand is large, and says how much of it to keep.
    fn admit(&mut self, subject: &Subject, large: Option<Large>) -> Keep {
        self.holding.awaited.remove(subject);
        let Some(large) = large else {
            self.holding.large.remove(subject);
            self.set_claim(subject, None);
            return Keep::Whole;
        };
        let claim = large.claim;
        self.holding.large.insert(subject.clone(), large);
        if claim.tier != Tier::Always {
            if !is_material(subject) && !self.dependencies.is_read(token(subject)) {
                self.set_claim(subject, None);
                return Keep::NoBody;
            }
            self.holding.hold_on_demand(subject);
        }
        self.set_claim(subject, Some(claim));
        if self.holding.budget.refuses(subject) {
            Keep::Stub(self.no_room(subject))
        } else {
            Keep::Whole
        }
    }

    fn set_claim(&mut self, subject: &Subject, claim: Option<Claim>) {
        for other in self.holding.budget.set(subject, claim) {
            self.follow_budget(&other);
        }
    }

    /// For a large object that is not at hand, and has just got or lost its room.
    fn follow_budget(&mut self, subject: &Subject) {
        if self.holding.budget.refuses(subject) {
            self.holding.awaited.remove(subject);
            self.shed(subject, &Keep::Stub(self.no_room(subject)));
        } else if self.holding.awaited.insert(subject.clone()) {
            self.outcome.fetch.insert(subject.clone());
        }
    }

    fn shed(&mut self, subject: &Subject, keep: &Keep) {
        let (kind, key) = subject;
        self.store.certificates.remove(subject);
        self.change(subject, |engine| engine.store.shed(*kind, key, keep));
    }

    /// Edits one object in the store, and marks what follows from that.
    fn change(&mut self, subject: &Subject, edit: impl FnOnce(&mut Self) -> Vec<Token>) {
        let old_problem = self.store.undecodable.get(subject).cloned();
        let changed = edit(self);
        self.mark(subject, changed);
        let problem = self.store.undecodable.get(subject);
        if problem != old_problem.as_ref() {
            self.outcome.report.insert(subject.clone());
            if problem.is_some() {
                self.outcome.refused.insert(subject.clone());
            }
        }
        if matches!(subject, (Kind::Gateway | Kind::ListenerSet, _)) {
            self.bound_last_good(subject);
        }
    }

    fn mark(&mut self, (kind, key): &Subject, changed: Vec<Token>) {
        if changed.is_empty() {
            return;
        }
        for token in changed {
            self.touch(token);
        }
        self.report_policies_naming(&(*kind, key.clone()));
        let own_unit = match kind {
            Kind::GatewayClass => Unit::Class(key.clone()),
            Kind::Gateway => Unit::Gateway(key.clone()),
            _ if Kind::ROUTES.contains(kind) => Unit::Route(*kind, key.clone()),
            _ => return,
        };
        self.dirty.insert(own_unit);
    }

    /// Or a tenant could pile up old versions, each pushed out by a smaller object.
    fn bound_last_good(&mut self, subject: &Subject) {
        let holding = &mut self.holding;
        let is_outdated = self.store.undecodable.contains_key(subject);
        if !is_outdated {
            match holding.large.get(subject) {
                Some(large) => holding.stored_parents.insert(subject.clone(), large.claim),
                None => holding.stored_parents.remove(subject),
            };
        }
        let claim = holding.stored_parents.get(subject).filter(|_| is_outdated);
        let mut dropped = holding.last_good.set(subject, claim.copied());
        dropped.push(subject.clone());
        dropped.retain(|other| holding.last_good.refuses(other));
        for other in dropped {
            let (kind, key) = &other;
            self.holding.last_good.set(&other, None);
            self.holding.stored_parents.remove(&other);
            let changed = self.store.drop_last_good(*kind, key);
            self.mark(&other, changed);
        }
    }

    fn no_room(&self, subject: &Subject) -> Problem {
        let (_, key) = subject;
        let message = format!(
            "it needs {} of the {} that the large objects of namespace {} share, and there is no \
             room; the installer can raise limits.largeObjects",
            Size(self.holding.large[subject].claim.bytes),
            self.installation.limits.large_objects,
            key.namespace,
        );
        Problem::new(reason::LIMIT_EXCEEDED, message)
    }

    fn why_cut_down(&self, kind: Kind, object: &Value) -> Option<Problem> {
        // These are used as far as they were read. Without them, a policy could miss its targets.
        if !kind.is_namespaced() || kind == Kind::ReferenceGrant {
            return None;
        }
        let values = object.get(UNREAD)?.as_u64()?;
        let limit = self.installation.limits.object_values;
        let message = if values > limit as u64 {
            format!(
                "it consists of {values} values, and the limit is {limit}; the installer can raise \
                 limits.objectValues"
            )
        } else {
            format!("it is nested more than {MAX_STORED_DEPTH} levels deep")
        };
        Some(Problem::new(reason::LIMIT_EXCEEDED, message))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::flags::Installation;

    #[test]
    fn material_that_is_cut_down_is_refused_for_its_count_or_its_depth() {
        for kind in [Kind::Secret, Kind::ConfigMap] {
            let installation = Installation::from_flags(&[]).unwrap();
            let mut engine = Engine::new(Arc::new(installation), |_, _| Ok(()));
            let subject = (kind, ObjectKey::new("ns", "a"));
            engine.ask_for(subject.clone());
            for (values, expected) in [(40_001, "40001 values"), (40_000, "120 levels deep")] {
                engine.put_fetched(&subject, Some(&json!({ "data": { "a": "YQ==" } })));
                let held = &engine.store.materials[&subject];
                assert!(matches!(held, Some(Fetched::Found(_))));

                engine.put_fetched(&subject, Some(&json!({ UNREAD: values })));
                let held = &engine.store.materials[&subject];
                assert!(matches!(held, Some(Fetched::Unreadable(why)) if why.contains(expected)));
            }
        }
    }
}
