//! Which units read what.

use std::{
    collections::{BTreeSet, HashMap},
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
    time::Duration,
};

use indexmap::IndexMap;

use crate::{
    api::{Kind, ObjectKey},
    model::{HostKey, ProxyId},
    policy::{Lookup, PolicyKey},
};

/// Units run in this order, so that each finds the results of the earlier kinds in place.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Unit {
    Class(ObjectKey),
    Gateway(ObjectKey),
    Policy(Arc<CompileKey>),
    Frame(ProxyId),
    Route(Kind, ObjectKey),
    Endpoints(ProxyId, Arc<str>),
}

impl Unit {
    /// No other comes before it.
    pub fn first() -> Self {
        Self::Class(ObjectKey::default())
    }
}

/// A policy alone, or merged into a parent's.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CompileKey {
    pub own: PolicyKey,
    pub parent: Option<PolicyKey>,
    /// It is to apply beside another.
    pub is_mandatory: bool,
    /// The one whose EnvoyProxy has rules of its own for the policy's extensions.
    pub proxy: Option<ProxyId>,
}

/// Something that can be read.
#[derive(Clone, Copy, Hash)]
pub enum Input<'a> {
    Object(Kind, &'a ObjectKey),
    SlicesOf(&'a ObjectKey),
    /// Those of a Service's EndpointSlices that have DNS names.
    NamesOf(&'a ObjectKey),
    /// The addresses of a namespace's DNS name, as looked up at some interval.
    Name(&'a str, &'a str, Duration),
    /// The endpoints of the identity provider with this ID.
    Issuer(&'a str),
    /// The download with this ID.
    Module(&'a str),
    SessionKeys,
    LimitCredentials,
    /// The zones of a proxy's pods.
    PodsOf(&'a ObjectKey),
    SetsOf(&'a ObjectKey),
    GrantsIn(&'a str),
    /// The namespaces whose policies those grants name.
    PolicyGrantsIn(&'a str),
    Policies(&'a Lookup),
    Compiled(&'a CompileKey),
    Record(&'a ProxyId),
    /// The version of Envoy that a proxy runs, its databases, and its rules for extensions.
    Envoy(&'a ProxyId),
    /// What has come of a proxy's EnvoyPatchPolicies.
    PatchResults(&'a ProxyId),
    /// The records that list the Gateway with this UID.
    RostersWith(&'a str),
    /// The resolved listeners of a Gateway or ListenerSet.
    Parent(Kind, &'a ObjectKey),
    /// How many narrower hostnames a wildcard has on a listener.
    HostsUnder(&'a ProxyId, &'a HostKey),
    /// Something that Envoy has rejected, by its number.
    Rejection(u64),
}

/// An [`Input`]'s hash, which never leaves the process. A collision only reruns a unit for nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Token(u64);

impl Input<'_> {
    pub fn token(&self) -> Token {
        let mut hasher = DefaultHasher::new();
        self.hash(&mut hasher);
        Token(hasher.finish())
    }
}

/// A route has more than ten, so they are small. The unit's own reads have the whole token.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Edge {
    half_token: u32,
    /// In [`Dependencies::reads`].
    position: u32,
}

impl Edge {
    fn new(Token(token): Token, position: usize) -> Self {
        Self {
            half_token: (token >> u32::BITS) as u32,
            position: u32::try_from(position).expect("so many units do not fit in memory"),
        }
    }
}

#[derive(Default)]
pub struct Dependencies {
    /// Each unit's are sorted.
    reads: IndexMap<Unit, Box<[Token]>>,
    edges: BTreeSet<Edge>,
    /// What some units read, and cannot do without.
    awaited: HashMap<Unit, BTreeSet<Token>>,
}

impl Dependencies {
    /// Replaces a unit's reads. Returns those that it no longer has.
    pub fn set(&mut self, unit: &Unit, tokens: &BTreeSet<Token>) -> Vec<Token> {
        self.awaited.remove(unit);
        let old = self.reads.get(unit).map_or(&[][..], AsRef::as_ref);
        if old.iter().eq(tokens) {
            return Vec::new();
        }
        let dropped = old.iter().filter(|token| !tokens.contains(token));
        let dropped = dropped.copied().collect();
        let position = self.reads.get_index_of(unit).unwrap_or(self.reads.len());
        self.unlink(position);
        if tokens.is_empty() {
            // The last unit takes its position.
            self.unlink(self.reads.len() - 1);
            self.reads.swap_remove_index(position);
        } else {
            let tokens = tokens.iter().copied().collect();
            self.reads.insert(unit.clone(), tokens);
        }
        self.link(position);
        dropped
    }

    fn link(&mut self, position: usize) {
        self.edges.extend(edges_at(&self.reads, position));
    }

    fn unlink(&mut self, position: usize) {
        for edge in edges_at(&self.reads, position) {
            self.edges.remove(&edge);
        }
    }

    /// Until its reads are next set, the unit waits for the last of these. Or a frame would be
    /// resolved again as each of a thousand certificates is read.
    pub fn wait_for_all(&mut self, unit: &Unit, tokens: BTreeSet<Token>) {
        if tokens.len() > 1 && self.reads.contains_key(unit) {
            self.awaited.insert(unit.clone(), tokens);
        }
    }

    /// For an input that has changed or come: the units that are to run again.
    pub fn wake(&mut self, token: Token) -> Vec<Unit> {
        let mut readers: Vec<Unit> = self.readers(token).cloned().collect();
        readers.retain(|unit| {
            let awaited = self.awaited.get_mut(unit);
            awaited.is_none_or(|tokens| !tokens.remove(&token) || tokens.is_empty())
        });
        readers
    }

    pub fn is_read(&self, token: Token) -> bool {
        self.readers(token).next().is_some()
    }

    fn readers(&self, token: Token) -> impl Iterator<Item = &Unit> {
        let range = Edge::new(token, 0)..Edge::new(token, self.reads.len());
        let edges = self.edges.range(range);
        edges.filter_map(move |edge| {
            let (unit, tokens) = self.reads.get_index(edge.position as usize)?;
            tokens.binary_search(&token).is_ok().then_some(unit)
        })
    }
}

fn edges_at(reads: &IndexMap<Unit, Box<[Token]>>, position: usize) -> impl Iterator<Item = Edge> {
    let tokens = reads.get_index(position).map(|(_, tokens)| tokens);
    let edge = move |token: &Token| Edge::new(*token, position);
    tokens.into_iter().flatten().map(edge)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::{collection, prelude::*};

    use super::*;

    /// Few, and alike in their halves.
    fn all_tokens() -> Vec<Token> {
        let with_half = |half: u64| (0..3).map(move |rest| Token(half << u32::BITS | rest));
        (0..3).flat_map(with_half).collect()
    }

    fn reads() -> impl Strategy<Value = (Unit, BTreeSet<Token>)> {
        let unit = "[a-e]".prop_map(|name| Unit::Class(ObjectKey::global(&name)));
        let token = prop::sample::select(all_tokens());
        (unit, collection::btree_set(token, 0..4))
    }

    proptest! {
        #![proptest_config(crate::harness::seeded())]

        #[test]
        fn a_token_wakes_exactly_the_units_that_last_read_it(
            history in collection::vec(reads(), 1..30),
        ) {
            let (mut dependencies, mut latest) = (Dependencies::default(), BTreeMap::new());
            for (unit, tokens) in history {
                let dropped = BTreeSet::from_iter(dependencies.set(&unit, &tokens));
                let old = latest.insert(unit, tokens.clone()).unwrap_or_default();
                prop_assert_eq!(dropped, &old - &tokens);
                for token in all_tokens() {
                    let mut woken = dependencies.wake(token);
                    woken.sort();
                    let readers = latest.iter().filter(|(_, reads)| reads.contains(&token));
                    let readers: Vec<_> = readers.map(|(unit, _)| unit.clone()).collect();
                    prop_assert_eq!(woken, readers);
                }
            }
            for unit in latest.keys() {
                dependencies.set(unit, &BTreeSet::new());
            }
            prop_assert!(dependencies.reads.is_empty() && dependencies.edges.is_empty());
        }
    }

    #[test]
    fn a_unit_runs_again_with_the_last_input_that_it_lacks_or_when_another_changes() {
        let (mut dependencies, unit) = (Dependencies::default(), Unit::first());
        let [first, second, other] = [1, 2, 3].map(Token);
        let mut woken_by = |awaited: &[Token], touched: [Token; 2]| {
            dependencies.set(&unit, &[first, second, other].into());
            dependencies.wait_for_all(&unit, awaited.iter().copied().collect());
            touched.map(|token| dependencies.wake(token).len())
        };
        assert_eq!(woken_by(&[first, second], [first, second]), [0, 1]);
        assert_eq!(woken_by(&[first, second], [other, first]), [1, 0]);
        assert_eq!(woken_by(&[], [second, first]), [1, 1]);
    }
}
