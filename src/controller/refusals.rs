//! The xDS clients that were refused, for status and the log. Envoy tries again every few seconds, so
//! each refusal is told once, and forgotten when it stops being repeated.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::{Duration, Instant},
};

use super::state::Shared;
use crate::{
    api::ObjectKey,
    model::{Problem, ProxyId, reason},
    xds::Peer,
};

/// A pod that has not been refused for this long is gone, or has been let in by another replica.
const MEMORY: Duration = Duration::from_secs(30);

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
}

pub fn note(shared: &Shared, peer: &Peer, reason: &str) {
    let mut state = shared.state();
    let refusal = Refusal {
        reason: reason.into(),
        last: Instant::now(),
    };
    let earlier = state
        .refusals
        .pods
        .insert((peer.proxy.clone(), peer.pod.clone()), refusal);
    if earlier.is_none_or(|earlier| earlier.reason != reason) {
        tracing::warn!(proxy = %peer.proxy, pod = %peer.pod, "refused a proxy: {reason}");
        shared.report_proxy(&state, &peer.proxy);
    }
}

pub fn clear(shared: &Shared, peer: &Peer) {
    let mut state = shared.state();
    if state
        .refusals
        .pods
        .remove(&(peer.proxy.clone(), peer.pod.clone()))
        .is_some()
    {
        shared.report_proxy(&state, &peer.proxy);
    }
}

/// Nothing that a stranger says is logged, or reaches anyone's status.
pub fn note_stranger(shared: &Shared, reason: &'static str) {
    let strangers = &mut shared.state().refusals.strangers;
    if strangers
        .get(reason)
        .is_none_or(|logged| logged.elapsed() > 10 * MEMORY)
    {
        strangers.insert(reason, Instant::now());
        tracing::warn!("refused an xDS client: {reason}");
    }
}

pub async fn expire(shared: Arc<Shared>) {
    loop {
        tokio::time::sleep(MEMORY / 6).await;
        let mut state = shared.state();
        let expired: Vec<_> = state
            .refusals
            .pods
            .extract_if(.., |_, refusal| refusal.last.elapsed() > MEMORY)
            .collect();
        for ((proxy, _), _) in expired {
            shared.report_proxy(&state, &proxy);
        }
    }
}
