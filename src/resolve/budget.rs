//! Which of a namespace's large objects fit its limit. The answer depends on the claims alone, and
//! never on the order that they came in.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use super::ledger::Subject;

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
    namespaces: HashMap<Arc<str>, [Line; TIERS]>,
}

/// One tier's claims, the smallest first and then by name. The admitted are as many of the first as
/// fit.
#[derive(Default)]
struct Line {
    admitted: BTreeSet<(usize, Subject)>,
    refused: BTreeSet<(usize, Subject)>,
    used: usize,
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
            line.refused.contains(&(claim.bytes, subject.clone()))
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
            lines[new.tier as usize].insert((new.bytes, subject.clone()));
            self.claims.insert(subject.clone(), new);
        }
        let (mut room, mut moved) = (self.limit, Vec::new());
        for line in lines.iter_mut() {
            line.fit(room, &mut moved);
            room -= line.used;
        }
        if lines.iter().all(Line::is_empty) {
            self.namespaces.remove(&key.namespace);
        }
        moved.retain(|other| other != subject);
        moved
    }
}

impl Line {
    fn is_empty(&self) -> bool {
        self.admitted.is_empty() && self.refused.is_empty()
    }

    fn insert(&mut self, entry: (usize, Subject)) {
        if self.refused.first().is_some_and(|first| *first < entry) {
            self.refused.insert(entry);
        } else {
            let (bytes, _) = entry;
            self.used += bytes;
            self.admitted.insert(entry);
        }
    }

    fn remove(&mut self, entry: &(usize, Subject)) {
        let (bytes, _) = entry;
        if self.admitted.remove(entry) {
            self.used -= bytes;
        }
        self.refused.remove(entry);
    }

    fn fit(&mut self, room: usize, moved: &mut Vec<Subject>) {
        while self.used > room
            && let Some((bytes, subject)) = self.admitted.pop_last()
        {
            self.used -= bytes;
            moved.push(subject.clone());
            self.refused.insert((bytes, subject));
        }
        while let Some((bytes, _)) = self.refused.first()
            && self.used + bytes <= room
            && let Some((bytes, subject)) = self.refused.pop_first()
        {
            self.used += bytes;
            moved.push(subject.clone());
            self.admitted.insert((bytes, subject));
        }
    }
}
