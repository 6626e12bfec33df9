//! The DNS names that the controller looks up itself. Envoy can check where a name has led only
//! for an HTTP request, so for all else it is given addresses.

use std::{net::IpAddr, sync::Arc, time::Duration};

use super::{
    dependencies::{Input, Token},
    questions::Question,
};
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
}

impl Question for Name {
    type Answer = Answer;

    fn token(&self) -> Token {
        Input::Name(&self.namespace, &self.host, self.interval).token()
    }

    fn is_failure(answer: &Answer) -> bool {
        *answer == Answer::Unknown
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
