//! What a stream does about a rejection.

use std::{collections::BTreeMap, sync::Arc};

use super::{IN_ROUNDS, Stream};
use crate::xds::{held::Held, resource::Type, snapshot::Snapshot, subscription::ABSENT};

/// The resources of one type that Envoy has rejected, with its reason for each.
pub struct Rejected {
    pub r#type: Type,
    pub reasons: BTreeMap<Arc<str>, Arc<str>>,
    /// Of the configuration that they came from, as [`Snapshot::revision_but_for_endpoints`].
    pub revision: u64,
    /// Whether the configuration still has them as they were sent.
    pub is_current: bool,
}

impl Stream {
    pub(in crate::xds) fn has_unexamined(&self) -> bool {
        self.subscriptions
            .iter()
            .any(|subscription| subscription.unexamined.is_some())
    }

    /// A rejection whose cause has not been looked for. A bad secret comes first, since it also
    /// fails whatever uses it.
    pub(in crate::xds) fn take_unexamined(&mut self, latest: &Snapshot) -> Option<Rejected> {
        for r#type in [Type::Secret, Type::Endpoints].into_iter().chain(IN_ROUNDS) {
            let subscription = &mut self.subscriptions[r#type];
            // Envoy rejects these only once, so that counts even if they have been sent again.
            let is_told_once = matches!(r#type, Type::Secret | Type::Filter);
            if let Some(revision) = subscription.unexamined.take()
                && (is_told_once || !subscription.rejected.is_empty())
            {
                return Some(Rejected {
                    r#type,
                    reasons: subscription.rejected.clone(),
                    revision,
                    is_current: subscription.synced_revision == Some(latest.revision(r#type)),
                });
            }
        }
        None
    }

    /// For when the cause of a rejection may have left the configuration. The rest of the round is
    /// dropped, since it relied on what was rejected, and all that failed is sent again.
    pub(in crate::xds) fn start_again(&mut self) {
        self.round = None;
        if !self.subscriptions[Type::Filter].rejected.is_empty() {
            self.filters.clone_from(&self.earlier_filters);
        }
        for r#type in Type::ALL {
            let subscription = &mut self.subscriptions[r#type];
            for name in std::mem::take(&mut subscription.rejected).into_keys() {
                if subscription.held.get(&name).is_some() {
                    subscription.held.insert(name, Held::Version(ABSENT));
                }
            }
            subscription.synced_revision = None;
        }
    }

    /// Notes a cluster that Envoy was sent by other means, so that the next round removes it.
    pub(in crate::xds) fn note_stray_cluster(&mut self, name: Arc<str>) {
        let clusters = &mut self.subscriptions[Type::Cluster];
        clusters.held.insert(name, Held::Version(ABSENT));
        clusters.synced_revision = None;
    }
}
