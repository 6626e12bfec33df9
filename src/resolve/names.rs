//! The DNS names that the controller looks up itself. Envoy can check where a name has led only
//! for an HTTP request, so for all else it is given addresses.

use std::{collections::HashMap, net::IpAddr, sync::Arc, time::Duration};

use super::dependencies::{Input, Token};
use crate::{api::backend::local, model::Discovery};

const DEFAULT_REFRESH: Duration = Duration::from_secs(30);
/// A lookup does not tell a record's TTL, but the cluster's name server caches for that long.
const FOLLOWS_TTL: Duration = Duration::from_secs(5);
const MAX_ADDRESSES: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Name {
    /// Of the object that has it, whose names take turns.
    pub namespace: Arc<str>,
    pub host: String,
    /// Between lookups.
    pub interval: Duration,
}

impl Name {
    pub fn new(namespace: &Arc<str>, host: &str, discovery: Discovery) -> Self {
        let mut interval = discovery.dns_refresh_rate.unwrap_or(DEFAULT_REFRESH);
        if discovery.respects_dns_ttl.unwrap_or(true) {
            interval = interval.min(FOLLOWS_TTL);
        }
        Self {
            namespace: namespace.clone(),
            host: host.into(),
            interval,
        }
    }

    pub fn token(&self) -> Token {
        Input::Name(&self.namespace, &self.host, self.interval).token()
    }
}

#[derive(Debug, PartialEq)]
pub enum Answer {
    Awaited,
    /// Lookups fail, or are slow. A proxy may still have addresses from an earlier controller.
    Unknown,
    Addresses(Box<[IpAddr]>),
}

impl Answer {
    /// Leaves local addresses out.
    pub fn of(addresses: &[IpAddr]) -> Self {
        let mut usable: Vec<_> = addresses.iter().map(IpAddr::to_canonical).collect();
        usable.retain(|address| !local::is_local(*address));
        usable.sort();
        usable.dedup();
        usable.truncate(MAX_ADDRESSES);
        Self::Addresses(usable.into())
    }
}

/// Only those that some unit reads.
#[derive(Default)]
pub struct Names(HashMap<Token, (Arc<Name>, Answer)>);

impl Names {
    pub fn get(&self, name: &Name) -> &Answer {
        let entry = self.0.get(&name.token());
        entry.map_or(&Answer::Awaited, |(_, answer)| answer)
    }

    /// Gives the name back if it is new, and so has to be looked up.
    pub fn want(&mut self, name: Name) -> Option<Arc<Name>> {
        let token = name.token();
        if self.0.contains_key(&token) {
            return None;
        }
        let name = Arc::new(name);
        self.0.insert(token, (name.clone(), Answer::Awaited));
        Some(name)
    }

    /// One that was forgotten and is wanted again is another, with lookups of its own.
    pub fn wants(&self, name: &Arc<Name>) -> bool {
        let entry = self.0.get(&name.token());
        entry.is_some_and(|(wanted, _)| Arc::ptr_eq(wanted, name))
    }

    /// Returns whether that is news. [`Answer::Unknown`] replaces no addresses.
    pub fn put(&mut self, name: &Name, new: Answer) -> bool {
        let Some((_, old)) = self.0.get_mut(&name.token()) else {
            return false;
        };
        let is_news = *old != new && (new != Answer::Unknown || *old == Answer::Awaited);
        if is_news {
            *old = new;
        }
        is_news
    }

    pub fn forget(&mut self, token: Token) {
        self.0.remove(&token);
    }

    pub fn are_answered(&self) -> bool {
        self.0
            .values()
            .all(|(_, answer)| *answer != Answer::Awaited)
    }
}
