//! A shared filter gets its new parts before the routes move, and loses its old ones after.

use std::sync::Arc;

use super::Stream;
use crate::xds::{
    filter_row::SharedFilter, held::Held, resource::Type, response::Response, snapshot::Snapshot,
};

impl Stream {
    /// Gives each filter its new parts, and keeps those that routes may still name. Returns the
    /// filters to send.
    pub(super) fn extend_filters(&mut self, config: &Snapshot) -> Vec<Arc<str>> {
        let subscription = &mut self.subscriptions[Type::Filter];
        subscription.retired.clear();
        if subscription.rejected.is_empty() {
            self.earlier_filters.clone_from(&self.filters);
        }
        let mut changed = Vec::new();
        for (name, held) in subscription.held.iter() {
            let Some(wanted) = config.filter(name) else {
                continue;
            };
            let mut filter = wanted.clone();
            if let Some(earlier) = self.filters.get(name) {
                let is_rejected = subscription.rejected.contains_key(name);
                let is_kept = earlier.is_better_kept_than(wanted) && !is_rejected;
                if filter.keep_parts_of(earlier) && !is_kept {
                    subscription.retired.push(name.clone());
                }
            }
            if held != Held::Version(filter.encode().version()) {
                changed.push(name.clone());
            }
            if !filter.is_bare() || self.filters.contains_key(name) {
                self.filters.insert(name.clone(), filter);
            }
        }
        changed
    }

    /// Those with no parts hold nothing of a user's, so one response has them all. A burst of
    /// responses and their answers would enlarge the connection's buffers for good.
    pub(super) fn respond_with_filters(
        &mut self,
        config: &Snapshot,
        changed: Vec<Arc<str>>,
        gone: &[Arc<str>],
    ) -> Vec<Response> {
        let is_bare = |name: &Arc<str>| self.filters.get(name).is_none_or(SharedFilter::is_bare);
        let (bare, others): (Vec<_>, _) = changed.into_iter().partition(is_bare);
        let mut responses = Vec::new();
        if !bare.is_empty() {
            responses.push(self.respond(Type::Filter, config, bare, &[]));
        }
        responses.extend(self.respond_singly(Type::Filter, config, others, gone));
        responses
    }

    /// Sends the filters that have retired parts without them.
    pub(super) fn trim_filters(&mut self, config: &Snapshot) -> Vec<Response> {
        let mut retired = std::mem::take(&mut self.subscriptions[Type::Filter].retired);
        for name in &retired {
            match config.filter(name) {
                Some(wanted) => self.filters.insert(name.clone(), wanted.clone()),
                None => self.filters.remove(name),
            };
        }
        // Envoy may have unsubscribed meanwhile.
        retired.retain(|name| self.subscriptions[Type::Filter].held.get(name).is_some());
        self.respond_singly(Type::Filter, config, retired, &[])
    }
}
