//! Which units read what.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
};

use crate::{
    api::{Kind, ObjectKey},
    model::ProxyId,
};

/// Units run in this order, so that each finds the results of the earlier kinds in place.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Unit {
    Class(ObjectKey),
    Gateway(ObjectKey),
    Frame(ProxyId),
    Route(Kind, ObjectKey),
    Endpoints(ProxyId, Arc<str>),
}

/// Something that can be read.
#[derive(Hash)]
pub enum Input<'a> {
    Object(Kind, &'a ObjectKey),
    SlicesOf(&'a ObjectKey),
    SetsOf(&'a ObjectKey),
    GrantsIn(&'a str),
    PoliciesIn(&'a str),
    Record(&'a ProxyId),
    /// The records that list the Gateway with this UID.
    RostersWith(&'a str),
    /// The resolved listeners of a Gateway or ListenerSet.
    Parent(Kind, &'a ObjectKey),
}

/// An [`Input`]'s hash. A collision only reruns a unit for nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Token(u64);

impl Input<'_> {
    pub fn token(&self) -> Token {
        let mut hasher = DefaultHasher::new();
        self.hash(&mut hasher);
        Token(hasher.finish())
    }
}

#[derive(Default)]
pub struct Dependencies {
    /// Units are numbered so that an edge is 16 bytes.
    edges: BTreeSet<(Token, u64)>,
    units: BTreeMap<u64, Arc<Unit>>,
    reads: HashMap<Arc<Unit>, (u64, Box<[Token]>)>,
    next: u64,
}

impl Dependencies {
    pub fn set(&mut self, unit: &Unit, tokens: BTreeSet<Token>) {
        if let Some((number, old)) = self.reads.remove(unit) {
            self.units.remove(&number);
            for token in old {
                self.edges.remove(&(token, number));
            }
        }
        if !tokens.is_empty() {
            self.next += 1;
            let unit = Arc::new(unit.clone());
            self.edges
                .extend(tokens.iter().map(|token| (*token, self.next)));
            self.units.insert(self.next, unit.clone());
            self.reads
                .insert(unit, (self.next, tokens.into_iter().collect()));
        }
    }

    pub fn readers(&self, token: Token) -> impl Iterator<Item = &Unit> {
        self.edges
            .range((token, 0)..=(token, u64::MAX))
            .filter_map(|(_, number)| self.units.get(number).map(Arc::as_ref))
    }

    pub fn units(&self) -> impl Iterator<Item = &Unit> {
        self.units.values().map(Arc::as_ref)
    }
}
