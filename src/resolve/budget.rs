//! Which of a namespace's large objects fit its limit. The answer depends on the claims alone, and
//! never on the order that they came in.

use std::{collections::HashMap, sync::Arc};

use super::{ledger::Subject, line::Line};

/// Each tier has the room that the earlier ones leave. Whether an object is needed depends only on
/// earlier tiers, so none can push out the object that needs it, and then lose its own place.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tier {
    /// Held whether or not anything needs it.
    Always,
    Parameters,
    PolicyBody,
    Material,
}

const TIERS: usize = Tier::Material as usize + 1;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Claim {
    pub tier: Tier,
    pub bytes: usize,
}

pub struct Budget {
    limit: usize,
    claims: HashMap<Subject, Claim>,
    /// Each tier's claims, the smallest first and then by name.
    namespaces: HashMap<Arc<str>, [Line<(usize, Subject)>; TIERS]>,
}

impl Budget {
    pub fn new(limit: usize) -> Self {
        Self {
            limit,
            claims: HashMap::new(),
            namespaces: HashMap::new(),
        }
    }

    pub fn refuses(&self, subject: &Subject) -> bool {
        let (_, key) = subject;
        self.claims.get(subject).is_some_and(|claim| {
            let line = &self.namespaces[&key.namespace][claim.tier as usize];
            line.refuses(&(claim.bytes, subject.clone()))
        })
    }

    /// Makes, changes or gives up a claim. Returns the others that this admits or refuses.
    pub fn set(&mut self, subject: &Subject, new: Option<Claim>) -> Vec<Subject> {
        if self.claims.get(subject) == new.as_ref() {
            return Vec::new();
        }
        let (_, key) = subject;
        let lines = self.namespaces.entry(key.namespace.clone()).or_default();
        if let Some(old) = self.claims.remove(subject) {
            lines[old.tier as usize].remove(&(old.bytes, subject.clone()));
        }
        if let Some(new) = new {
            lines[new.tier as usize].insert((new.bytes, subject.clone()), new.bytes);
            self.claims.insert(subject.clone(), new);
        }
        let (mut room, mut moved) = (self.limit, Vec::new());
        for line in lines.iter_mut() {
            moved.extend(line.fit(room).into_iter().map(|(_, other)| other));
            room -= line.used;
        }
        if lines.iter().all(Line::is_empty) {
            self.namespaces.remove(&key.namespace);
        }
        moved.retain(|other| other != subject);
        moved
    }
}
