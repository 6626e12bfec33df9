//! The xDS clients that were refused, for status and the log. Envoy tries again every few seconds,
//! so each refusal is told once, and forgotten when it stops being repeated.

use std::{
    collections::{BTreeMap, HashMap},
    time::{Duration, Instant},
};

use crate::{
    api::ObjectKey,
    model::{Problem, ProxyId, reason},
    xds::Peer,
};

/// A pod that has not been refused for this long is gone, or has been let in by another replica.
const EXPIRY: Duration = Duration::from_secs(30);

/// Each reason for refusing an unknown client is logged no more often than this.
const LOG_INTERVAL: Duration = Duration::from_mins(5);

#[derive(Default)]
pub struct Refusals {
    pods: BTreeMap<(ProxyId, ObjectKey), Refusal>,
    /// When each reason for refusing an unknown client was last logged.
    strangers: HashMap<&'static str, Instant>,
}

struct Refusal {
    reason: String,
    last: Instant,
}

impl Refusals {
    pub fn problem(&self, id: &ProxyId) -> Option<Problem> {
        let ((_, pod), refusal) = self.pods.iter().find(|((proxy, _), _)| proxy == id)?;
        Some(Problem::new(
            reason::PROXY_REFUSED,
            format!("pod {pod} gets no configuration: {}", refusal.reason),
        ))
    }

    /// Returns whether the refusal or its reason is new.
    pub fn insert(&mut self, peer: &Peer, reason: &str, now: Instant) -> bool {
        let refusal = Refusal {
            reason: reason.into(),
            last: now,
        };
        let earlier = self
            .pods
            .insert((peer.proxy.clone(), peer.pod.clone()), refusal);
        earlier.is_none_or(|earlier| earlier.reason != reason)
    }

    /// Returns whether the pod had been refused.
    pub fn remove(&mut self, peer: &Peer) -> bool {
        self.pods
            .remove(&(peer.proxy.clone(), peer.pod.clone()))
            .is_some()
    }

    /// For a client that is no proxy's pod. Returns whether this reason is due to be logged.
    pub fn insert_stranger(&mut self, reason: &'static str, now: Instant) -> bool {
        let logged = self.strangers.get(reason);
        let is_due = logged.is_none_or(|logged| now.duration_since(*logged) > LOG_INTERVAL);
        if is_due {
            self.strangers.insert(reason, now);
        }
        is_due
    }

    /// Forgets the refusals that are no longer repeated, and returns their proxies.
    pub fn expire(&mut self, now: Instant) -> Vec<ProxyId> {
        self.pods
            .extract_if(.., |_, refusal| now.duration_since(refusal.last) > EXPIRY)
            .map(|((proxy, _), _)| proxy)
            .collect()
    }
}
