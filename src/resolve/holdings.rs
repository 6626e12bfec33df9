//! The engine's books on large objects, and on what it holds only for its readers.

use std::collections::{BTreeSet, HashMap};

use super::{
    budget::{Budget, Claim},
    dependencies::{Input, Token},
    ledger::Subject,
};
use crate::limits::{Limits, Size};

pub struct Holdings {
    /// If not, no object counts as large.
    pub is_sparing: bool,
    pub large: HashMap<Subject, Large>,
    pub budget: Budget,
    /// What is held only while a unit reads it, by the token that the unit notes.
    pub on_demand: HashMap<Token, Vec<Subject>>,
    /// Large objects that have room, and have been asked for.
    pub awaited: BTreeSet<Subject>,
    /// The stored versions of large Gateways and ListenerSets.
    pub stored_parents: HashMap<Subject, Claim>,
    /// Those of them that serve on while the latest is refused. They have room of their own, which
    /// keeps history out of what the live objects get.
    pub last_good: Budget,
}

pub struct Large {
    pub claim: Claim,
    /// The resourceVersion that was last put.
    pub version: Box<str>,
}

impl Holdings {
    pub fn new(limits: &Limits) -> Self {
        let Size(limit) = limits.large_objects;
        Self {
            is_sparing: false,
            large: HashMap::new(),
            budget: Budget::new(limit),
            on_demand: HashMap::new(),
            awaited: BTreeSet::new(),
            stored_parents: HashMap::new(),
            last_good: Budget::new(limit),
        }
    }

    pub fn hold_on_demand(&mut self, subject: &Subject) {
        let subjects = self.on_demand.entry(token(subject));
        let subjects = subjects.or_insert_with(|| Vec::with_capacity(1));
        if !subjects.contains(subject) {
            subjects.push(subject.clone());
        }
    }
}

/// What the readers of an object note.
pub fn token((kind, key): &Subject) -> Token {
    Input::Object(*kind, key).token()
}
