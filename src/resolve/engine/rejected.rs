//! Sets aside what Envoy rejects or a patch cannot do, and keeps the certificates that serve in place of bad ones.

use std::{collections::HashSet, sync::Arc};

use super::Engine;
use crate::{
    api::{Kind, ObjectKey},
    model::{PatchResult, ProxyId, Rejection},
    resolve::{
        certificates::LastGood,
        dependencies::{Input, Unit},
    },
};

impl Engine {
    /// Takes in what the Envoy in the pod `witness` has rejected.
    pub(crate) fn set_aside(
        &mut self,
        id: &ProxyId,
        witness: &ObjectKey,
        rejections: Vec<Rejection>,
    ) {
        let mut shared = Vec::new();
        for rejection in rejections {
            let entry = self.store.rejections.insert(id, witness, rejection);
            // It goes again if no unit takes it up.
            self.dropped_reads.push(entry.token);
            match entry.route() {
                Some((kind, key)) => {
                    self.dirty.insert(Unit::Route(kind, key));
                }
                None => shared.push(entry),
            }
        }
        if shared.is_empty() {
            return;
        }
        self.dirty.insert(Unit::Frame(id.clone()));
        for ((kind, key), route) in &self.routes {
            let mut bindings = route.bindings.iter().filter(|binding| binding.proxy == *id);
            if bindings.any(|binding| {
                shared
                    .iter()
                    .any(|entry| entry.rejection.culprit.is_in(binding))
            }) {
                self.dirty.insert(Unit::Route(*kind, key.clone()));
            }
        }
    }

    /// For a pod that is gone. What it rejected is tried again, since the next may take it. Returns
    /// whether there was any.
    pub(crate) fn forget_witness(&mut self, pod: &ObjectKey) -> bool {
        let entries = self
            .store
            .rejections
            .iter()
            .filter(|entry| entry.witness == *pod);
        let tokens: Vec<_> = entries.map(|entry| entry.token).collect();
        for token in &tokens {
            self.store.rejections.remove(*token);
            self.touch(*token);
        }
        !tokens.is_empty()
    }

    /// Takes in what translation made of a proxy's patches. Returns whether that is news.
    pub(crate) fn put_patch_results(&mut self, id: &ProxyId, results: Vec<PatchResult>) -> bool {
        let known = &mut self.store.patch_results;
        let is_news = known.swap_remove(id).unwrap_or_default() != results;
        if !results.is_empty() {
            known.insert(id.clone(), results);
        }
        if is_news {
            self.touch(Input::PatchResults(id).token());
        }
        is_news
    }

    pub(crate) fn has_set_aside(&self, id: &ProxyId) -> bool {
        self.store.rejections.of(id).is_some()
    }

    pub(crate) fn count_set_aside(&self) -> usize {
        self.store.rejections.iter().count()
    }

    /// A last good certificate serves only while it is valid. `now` is in seconds since 1970.
    pub(crate) fn expire_certificates(&mut self, now: i64) {
        for secret in self.store.certificates.expire(now) {
            self.touch(Input::Object(Kind::Secret, &secret).token());
        }
    }

    /// What another process would need to serve as this one does.
    pub(crate) fn last_good_certificates(&self) -> Vec<LastGood> {
        let listeners = self.proxies().flat_map(|proxy| &proxy.frame.listeners);
        let in_use: HashSet<_> = listeners
            .flat_map(|listener| &listener.last_good)
            .map(Arc::as_ptr)
            .collect();
        let certificates = &self.store.certificates;
        certificates.last_good(|certificate| in_use.contains(&Arc::as_ptr(certificate)))
    }

    /// This has to come before their Secrets are read.
    pub(crate) fn restore_certificates(&mut self, stored: Vec<LastGood>) {
        self.store.certificates.restore(stored);
    }
}
