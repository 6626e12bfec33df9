//! What one Envoy has asked for of one type, what it was sent, and what it said to that.

use std::{
    cmp::Ordering,
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use super::{
    held::{CommonList, Held, HeldResources},
    request::{InitialVersion, Request},
    resource::{ByName, Phase, Type},
    snapshot::Snapshot,
};
use crate::{envoy::Rope, model::envoy_error};

/// The version of a resource that is subscribed to but does not exist.
pub const ABSENT: u64 = 0;

/// No resource has a longer name.
const MAX_NAME: usize = 512;

#[derive(Default)]
pub struct Subscription {
    pub is_open: bool,
    /// A wildcard subscription waits for a first response, even an empty one.
    pub has_responded: bool,
    pub held: HeldResources,
    /// The configuration's revision that `held` was last compared with.
    pub synced_revision: Option<u64>,
    /// Resources that are no longer wanted, in whole or in part, but that routes may still use.
    pub retired: Vec<Arc<str>>,
    /// The responses that Envoy has yet to answer, by nonce.
    pub unanswered: BTreeMap<u64, Sent>,
    /// Envoy's reason, by the name of each resource in a response that it rejected.
    pub rejected: BTreeMap<Arc<str>, Arc<str>>,
    /// The revision of the first rejected response whose cause nobody has looked for yet.
    pub unexamined: Option<u64>,
}

pub struct Sent {
    pub names: Vec<Arc<str>>,
    /// Of the configuration that they came from.
    pub revision: u64,
}

#[derive(Default)]
pub struct Difference {
    /// Envoy wants these, and has another version or none.
    pub changed: BTreeSet<Arc<str>>,
    /// Envoy has or wants these, and the configuration lacks them.
    pub surplus: Vec<(Arc<str>, Held)>,
}

impl Subscription {
    /// Returns whether the request rejects a response.
    pub fn receive(&mut self, r#type: Type, request: &Request, common: &CommonList) -> bool {
        self.is_open = true;
        let rejects = self.note_answer(r#type, &request.response_nonce, request.error());
        let count = request.subscribe.len().max(request.initial_versions.len());
        let mut named = HashMap::with_capacity(count);
        if !r#type.is_wildcard() {
            for name in request.unsubscribe.iter().filter_map(|name| as_name(name)) {
                self.held.remove(name);
                self.rejected.remove(name);
            }
            let subscribed = request.subscribe.iter().filter_map(|name| as_name(name));
            named.extend(subscribed.map(|name| (name, Held::Nothing)));
        }
        for InitialVersion { name, version } in &request.initial_versions {
            let Some(name) = as_name(name) else {
                continue;
            };
            let version = Held::Version(as_version(version).unwrap_or(ABSENT));
            if let Some(held) = named.get_mut(name) {
                *held = version;
            } else if r#type.is_wildcard() || self.held.get(name).is_some() {
                named.insert(name, version);
            }
        }
        if !named.is_empty() {
            self.held.insert_all(named, common);
            self.synced_revision = None;
        }
        rejects
    }

    fn note_answer(&mut self, r#type: Type, nonce: &str, error: Option<&str>) -> bool {
        let Some(sent) = nonce
            .parse()
            .ok()
            .and_then(|nonce| self.unanswered.remove(&nonce))
        else {
            return false;
        };
        if self.unanswered.is_empty() {
            // An emptied map would keep its node.
            self.unanswered.clear();
        }
        let Some(error) = error else {
            for name in &sent.names {
                self.rejected.remove(name);
            }
            return false;
        };
        self.unexamined.get_or_insert(sent.revision);
        let of_all = reason(r#type, error);
        for name in sent.names {
            let own = if r#type == Type::Listener {
                line_of(&name, error)
            } else {
                None
            };
            self.rejected
                .insert(name, own.unwrap_or_else(|| of_all.clone()));
        }
        true
    }

    /// Returns how Envoy differs from `config`, which the caller is to make up for.
    pub fn catch_up(&mut self, r#type: Type, config: &Snapshot, phase: Phase) -> Difference {
        let earlier = self.synced_revision.replace(config.revision(r#type));
        // A rejection also falls on resources that have not changed.
        let earlier = earlier.filter(|_| self.rejected.is_empty());
        match earlier.and_then(|revision| config.changed_since(r#type, revision)) {
            Some(names) => self.compare_some(names, config.of_type(r#type, phase)),
            None => self.compare(r#type, config.versions(r#type, phase)),
        }
    }

    /// For a type that Envoy asks for by name.
    fn compare_some(&self, names: BTreeSet<&Arc<str>>, wanted: &ByName<Rope>) -> Difference {
        let mut difference = Difference::default();
        for name in names {
            match (self.held.get(name), wanted.get(name)) {
                (Some(held), Some(resource)) if held != Held::Version(resource.version()) => {
                    difference.changed.insert(name.clone());
                }
                (Some(held), None) => difference.surplus.push((name.clone(), held)),
                _ => {}
            }
        }
        difference
    }

    /// `wanted` is sorted by name, as `held` is, so one pass compares them.
    fn compare<'a>(
        &self,
        r#type: Type,
        wanted: impl Iterator<Item = (&'a Arc<str>, u64)>,
    ) -> Difference {
        let mut difference = Difference::default();
        let mut held = self.held.iter().peekable();
        for (name, version) in wanted {
            // Most are the same string, which need not be read.
            let order = |other: &Arc<str>| {
                if Arc::ptr_eq(other, name) {
                    Ordering::Equal
                } else {
                    other.cmp(name)
                }
            };
            while let Some((earlier, state)) = held.next_if(|(other, _)| order(other).is_lt()) {
                difference.surplus.push((earlier.clone(), state));
            }
            let differs = match held.next_if(|(other, _)| order(other).is_eq()) {
                Some((_, state)) => state != Held::Version(version),
                None => r#type.is_wildcard(),
            };
            if differs {
                difference.changed.insert(name.clone());
            }
        }
        difference
            .surplus
            .extend(held.map(|(name, state)| (name.clone(), state)));
        difference
    }

    pub fn rejection(&self) -> Option<&Arc<str>> {
        self.rejected.values().next()
    }
}

/// `None` for what no resource is called, which is ignored.
fn as_name(bytes: &[u8]) -> Option<&str> {
    let name = str::from_utf8(bytes).ok();
    name.filter(|name| name.len() <= MAX_NAME)
}

fn as_version(bytes: &[u8]) -> Option<u64> {
    u64::from_str_radix(str::from_utf8(bytes).ok()?, 16).ok()
}

/// Envoy's message may quote a secret, or the whole of a filter's configuration with every tenant's
/// keys.
fn reason(r#type: Type, message: &str) -> Arc<str> {
    match r#type {
        Type::Secret => "a certificate or its key".into(),
        _ => envoy_error::concise(message).into(),
    }
}

/// Envoy gives each listener that it rejects a line, which here starts with its name.
fn line_of(listener: &str, message: &str) -> Option<Arc<str>> {
    let start = message.find(&format!("{listener}: "))?;
    let line = message[start..].lines().next()?;
    Some(envoy_error::concise(line).into())
}
