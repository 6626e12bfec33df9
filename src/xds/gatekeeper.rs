//! What the xDS server needs from the cluster.

use std::{fs::File, sync::Arc, time::Duration};

use crate::{
    api::ObjectKey,
    model::{ProxyId, Rejection},
};

#[derive(Clone, Debug)]
pub struct Peer {
    pub proxy: ProxyId,
    pub pod: ObjectKey,
}

#[derive(Clone, Copy, PartialEq)]
pub enum PodState {
    Running,
    Stopping,
    Gone,
}

#[tonic::async_trait]
pub trait Gatekeeper: Send + Sync + 'static {
    async fn authenticate(&self, token: &str) -> Result<Peer, String>;
    fn pod_state(&self, peer: &Peer) -> PodState;
    /// Called when `Hub::rejection` may have changed.
    fn rejection_changed(&self, proxy: &ProxyId);
    fn is_leader(&self) -> bool;
    /// Whether the token is the rate limit service's.
    fn is_limit_service(&self, _: &str) -> bool {
        false
    }
    /// The module with this SHA-256, if the pod's proxy runs it.
    fn module(&self, _: &Peer, _: &str) -> Option<Arc<File>> {
        None
    }
    /// How long ago a stopping pod was told to stop.
    fn time_stopping(&self, _: &Peer) -> Duration {
        Duration::ZERO
    }
    /// Whether the proxy's parameters wait for Envoy to take them.
    fn is_on_trial(&self, _: &ProxyId) -> bool {
        false
    }
    /// Called when a pod has answered to the proxy's settings, or has changed its answer.
    fn answer_changed(&self, _: &ProxyId) {}
    /// Takes what a pod's Envoy has rejected out of its proxy's configuration. It returns once that
    /// is published.
    async fn set_aside(&self, _: &Peer, _: Vec<Rejection>) {}
    /// Whether anything is set aside for the proxy.
    fn has_set_aside(&self, _: &ProxyId) -> bool {
        false
    }
}
