//! Maps a ServiceAccount token to its pod, and the pod to its proxy.
//!
//! The signature is checked here, against the cluster's published keys. A TokenReview would refuse
//! the running pods of a healed ServiceAccount, whose UID is new, and would need the API server to
//! be up for every reconnect.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use jsonwebtoken::{Algorithm, DecodingKey, Validation, jwk::Jwk};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Mutex;

use super::state::Shared;
use crate::{
    api::{Kind, ObjectKey},
    model::{
        ProxyId,
        json::{items, text},
    },
    xds::{Gatekeeper, Peer, PodState},
};

/// An unknown key ID makes us ask the API server no more often than this.
const MIN_REFRESH: Duration = Duration::from_secs(2);
/// After this long, a key that the cluster has withdrawn stops working.
const MAX_AGE: Duration = Duration::from_secs(600);

pub struct Authenticator {
    shared: Arc<Shared>,
    keys: Mutex<(Vec<Jwk>, Option<Instant>)>,
}

impl Authenticator {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self { shared, keys: Mutex::default() }
    }

    async fn key(&self, id: Option<&str>) -> Option<DecodingKey> {
        let (keys, asked) = &mut *self.keys.lock().await;
        let is_it = |key: &&Jwk| key.common.key_id.as_deref() == id;
        let patience = if keys.iter().any(|key| is_it(&key)) { MAX_AGE } else { MIN_REFRESH };
        if asked.is_none_or(|asked| asked.elapsed() > patience) {
            match self.shared.client.read("/openid/v1/jwks").await {
                Ok(set) => *keys = items(&set.unwrap_or_default()["keys"]).iter().filter_map(|key| Jwk::deserialize(key).ok()).collect(),
                Err(error) => tracing::warn!("cannot read the cluster's token keys at /openid/v1/jwks: {error}"),
            }
            *asked = Some(Instant::now());
        }
        DecodingKey::from_jwk(keys.iter().find(is_it)?).ok()
    }

    async fn claims(&self, token: &str) -> Option<Value> {
        let header = jsonwebtoken::decode_header(token)
            .ok()
            .filter(|header| matches!(header.alg, Algorithm::RS256 | Algorithm::ES256 | Algorithm::ES384))?;
        let mut validation = Validation::new(header.alg);
        validation.set_audience(&[self.shared.installation.xds_name()]);
        validation.set_required_spec_claims(&["aud", "exp"]);
        jsonwebtoken::decode(token, &self.key(header.kid.as_deref()).await?, &validation).ok().map(|token| token.claims)
    }
}

#[tonic::async_trait]
impl Gatekeeper for Authenticator {
    async fn authenticate(&self, token: &str) -> Result<Peer, String> {
        let claims = self.claims(token).await.ok_or("no valid ServiceAccount token for this audience")?;
        let claim = |path: &[&str]| text(&claims["kubernetes.io"], path);
        let namespace = claim(&["namespace"]);
        let (key, account) =
            (ObjectKey::new(namespace, claim(&["pod", "name"])), ObjectKey::new(namespace, claim(&["serviceaccount", "name"])));

        let state = self.shared.state();
        // A pod that the watch has yet to show just tries again.
        let (id, pod) = state
            .inventory
            .find(Kind::Pod, &key)
            .filter(|(_, pod)| *pod.uid == *claim(&["pod", "uid"]))
            .ok_or("the token is not bound to a proxy's pod")?;
        let record = state
            .records
            .get(id)
            .filter(|record| record.service_accounts.contains(&account))
            .ok_or("the pod does not run as its proxy's ServiceAccount")?;
        // Proxies may share an account, so the pod must also descend from this one's workload.
        let is_ours = |uid: &str| record.holds(uid) || record.is_anchor(uid);
        let parent = state.inventory.of(id).iter().find(|parent| pod.controller.as_ref() == Some(&parent.uid));
        let descends = [pod].into_iter().chain(parent.map(Arc::as_ref)).any(|object| {
            let is_marked = object.kind != Kind::Pod && object.marked_for.as_deref() == Some(&record.owner);
            is_marked || object.controller.iter().chain(&object.other_owners).any(|owner| is_ours(owner))
        });
        if descends { Ok(Peer { proxy: id.clone(), pod: key }) } else { Err("the pod does not belong to its proxy's workload".into()) }
    }

    fn pod_state(&self, peer: &Peer) -> PodState {
        match self.shared.state().inventory.find(Kind::Pod, &peer.pod) {
            Some((id, pod)) if *id == peer.proxy && pod.deleting => PodState::Stopping,
            Some((id, _)) if *id == peer.proxy => PodState::Running,
            _ => PodState::Gone,
        }
    }

    fn rejection_changed(&self, proxy: &ProxyId) {
        self.shared.report_proxy(&self.shared.state(), proxy);
    }

    fn is_leader(&self) -> bool {
        self.shared.client.is_leader()
    }
}
