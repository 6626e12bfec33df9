//! The configuration of every proxy, shared between translation and streams.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use indexmap::IndexMap;
use prometheus_client::metrics::{
    counter::Counter,
    gauge::Gauge,
    histogram::{Histogram, exponential_buckets},
};
use tokio::sync::watch;

use super::{config::Config, limits::Limits};
use crate::{
    api::ObjectKey,
    model::{Answer, Answers, Changes, PatchResult, Proxy, ProxyId},
};

pub struct Meters {
    pub encode_time: Histogram,
    pub connected: Gauge,
    pub pushes: Counter,
    pub rejections: Counter,
    pub refused: Counter,
}

impl Meters {
    /// Buckets from 50 µs to 13 s.
    pub fn timer() -> Histogram {
        Histogram::new(exponential_buckets(0.000_05, 2.0, 19))
    }
}

impl Default for Meters {
    fn default() -> Self {
        Self {
            encode_time: Self::timer(),
            connected: Gauge::default(),
            pushes: Counter::default(),
            rejections: Counter::default(),
            refused: Counter::default(),
        }
    }
}

#[derive(Default)]
pub struct Hub {
    proxies: Mutex<IndexMap<ProxyId, Published>>,
    limits: Mutex<Limits>,
    pub meters: Meters,
}

#[derive(Default)]
pub(super) struct Published {
    pub config: Config,
    /// Wakes the proxy's streams. Dropping it ends them.
    pub changed: watch::Sender<()>,
    /// By pod.
    rejections: BTreeMap<ObjectKey, Arc<str>>,
    /// What `config` was made with, and what the connected pods have said to that.
    pub answers: Answers,
    /// How many streams were closed to look for the leader, since the last culprit was found.
    pub hand_overs: u32,
}

impl Published {
    /// Returns whether that is news.
    pub fn set_rejection(&mut self, pod: &ObjectKey, rejection: Option<&Arc<str>>) -> bool {
        let old = match rejection {
            Some(message) => self.rejections.insert(pod.clone(), message.clone()),
            None => self.rejections.remove(pod),
        };
        old.as_ref() != rejection
    }

    /// Returns whether that is news.
    pub fn set_answer(&mut self, answer: Answer) -> bool {
        if self.answers.pods.contains(&answer) {
            return false;
        }
        self.forget_answer(&answer.pod);
        self.answers.pods.push(answer);
        true
    }

    pub fn forget_answer(&mut self, pod: &ObjectKey) {
        self.answers.pods.retain(|answer| answer.pod != *pod);
    }
}

impl Hub {
    fn proxies(&self) -> MutexGuard<'_, IndexMap<ProxyId, Published>> {
        self.proxies.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn limits(&self) -> MutexGuard<'_, Limits> {
        self.limits.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs `action` under the hub's lock, if the proxy is published. It must not call the
    /// gatekeeper, which may lock the hub.
    pub(super) fn with<T>(
        &self,
        id: &ProxyId,
        action: impl FnOnce(&mut Published) -> T,
    ) -> Option<T> {
        self.proxies().get_mut(id).map(action)
    }

    /// A proxy that is withdrawn, or has no settings, keeps what it has: it is never sent an empty
    /// configuration.
    pub fn publish(&self, id: &ProxyId, update: Option<(&Proxy, Changes)>, cluster_domain: &str) {
        let has_same_limits = |changes: &Changes| !changes.everything && changes.shared.is_empty();
        if !update
            .as_ref()
            .is_some_and(|(_, changes)| has_same_limits(changes))
        {
            self.limits()
                .set(id, update.as_ref().map(|(proxy, _)| *proxy));
        }
        let mut proxies = self.proxies();
        if let Some((proxy, changes)) = update
            && let Some(settings) = &proxy.frame.settings
        {
            let published = proxies.entry(id.clone()).or_default();
            let has_new_settings = published
                .answers
                .settings
                .as_ref()
                .is_none_or(|old| !Arc::ptr_eq(old, settings));
            if has_new_settings {
                published.answers = Answers {
                    settings: Some(settings.clone()),
                    pods: Vec::new(),
                };
            }
            let has_new_config = published
                .config
                .update(proxy, settings, &changes, cluster_domain);
            if has_new_config || has_new_settings {
                published.changed.send_replace(());
            }
        } else {
            proxies.swap_remove(id);
        }
    }

    /// For a proxy whose other changes are still being resolved.
    pub(crate) fn publish_endpoints(&self, proxy: &Proxy, clusters: &BTreeSet<Arc<str>>) {
        self.with(&proxy.frame.blueprint.id, |published| {
            if published.config.update_endpoints(proxy, clusters) {
                published.changed.send_replace(());
            }
        });
    }

    #[cfg(test)]
    pub(crate) fn revision(&self, id: &ProxyId, r#type: super::Type) -> u64 {
        self.proxies()[id].config.revision(r#type)
    }

    pub(crate) fn patch_results(&self, id: &ProxyId) -> Vec<PatchResult> {
        let results = self.with(id, |published| published.config.patch_results());
        results.unwrap_or_default()
    }

    pub(crate) fn answers(&self, id: &ProxyId) -> Answers {
        self.proxies()
            .get(id)
            .map(|published| published.answers.clone())
            .unwrap_or_default()
    }

    /// Envoy keeps its configuration, and reconnects.
    pub(crate) fn end_streams(&self) {
        self.limits().end_streams();
        for published in self.proxies().values_mut() {
            published.changed = watch::Sender::default();
        }
    }

    /// Makes the proxy's streams look at their pods again.
    pub fn wake(&self, id: &ProxyId) {
        if let Some(published) = self.proxies().get(id) {
            published.changed.send_replace(());
        }
    }

    pub fn rejection(&self, id: &ProxyId) -> Option<Arc<str>> {
        self.proxies().get(id)?.rejections.values().next().cloned()
    }
}
