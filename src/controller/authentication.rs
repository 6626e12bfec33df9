//! What the xDS server asks of the cluster: whose proxy a token's pod is, and how that pod is doing.

use std::{sync::Arc, time::Duration};

use k8s_openapi::jiff::Timestamp;

use super::{
    queue::Lane,
    refusals,
    state::Shared,
    tokens::{Claims, Verifier},
};
use crate::{
    api::Kind,
    model::ProxyId,
    provision::Detail,
    xds::{Gatekeeper, Peer, PodState},
};

pub struct Authenticator {
    shared: Arc<Shared>,
    verifier: Arc<Verifier>,
}

impl Authenticator {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self {
            verifier: Verifier::new(shared.clone()),
            shared,
        }
    }

    /// The proxy whose pod the token claims to be from. This comes before the token is verified, so that
    /// a stranger cannot make us call the API server.
    fn identify(&self, claims: &Claims) -> Result<Peer, &'static str> {
        let state = self.shared.state();
        // A pod that the watch has yet to show just tries again.
        let found = state
            .inventory
            .find(Kind::Pod, &claims.pod)
            .filter(|(_, pod)| *pod.uid == claims.pod_uid);
        let (id, pod) = found.ok_or("the token is not bound to a proxy's pod")?;
        let record = state
            .records
            .get(id)
            .ok_or("the pod's proxy is not one of this installation's")?;
        // Proxies may share an account, so the pod must also descend from this one's workload.
        let is_ours = |uid: &str| record.holds(uid) || record.is_anchor(uid);
        let parent = state
            .inventory
            .of(id)
            .iter()
            .find(|parent| pod.controller.as_ref() == Some(&parent.uid));
        let descends = [pod]
            .into_iter()
            .chain(parent.map(Arc::as_ref))
            .any(|object| {
                let is_marked =
                    object.kind != Kind::Pod && object.marked_for.as_deref() == Some(&record.owner);
                is_marked
                    || object
                        .controller
                        .iter()
                        .chain(&object.other_owners)
                        .any(|owner| is_ours(owner))
            });
        // Anyone can put the marks on a workload in a namespace of their own.
        let is_at_home = record
            .service_accounts
            .iter()
            .any(|account| account.namespace == pod.key.namespace);
        if descends && is_at_home {
            Ok(Peer {
                proxy: id.clone(),
                pod: pod.key.clone(),
            })
        } else {
            Err("the pod does not belong to its proxy's workload")
        }
    }

    async fn verify(&self, token: &str, claims: &Claims, peer: &Peer) -> Result<(), String> {
        self.verifier.verify(token, claims).await?;
        if self
            .shared
            .state()
            .records
            .get(&peer.proxy)
            .is_some_and(|record| record.service_accounts.contains(&claims.account))
        {
            Ok(())
        } else {
            Err(format!(
                "it runs as ServiceAccount {}, which is not its proxy's",
                claims.account
            ))
        }
    }
}

#[tonic::async_trait]
impl Gatekeeper for Authenticator {
    async fn authenticate(&self, token: &str) -> Result<Peer, String> {
        let refuse_stranger = |reason: &'static str| {
            refusals::note_stranger(&self.shared, reason);
            reason
        };
        let claims = Claims::read(token).ok_or_else(|| {
            refuse_stranger("it has no ServiceAccount token that is bound to a pod")
        })?;
        let peer = self.identify(&claims).map_err(refuse_stranger)?;
        let verified = self.verify(token, &claims, &peer).await;
        match &verified {
            Ok(()) => refusals::clear(&self.shared, &peer),
            Err(reason) => refusals::note(&self.shared, &peer, reason),
        }
        verified.map(|()| peer)
    }

    fn pod_state(&self, peer: &Peer) -> PodState {
        match self.shared.state().inventory.find(Kind::Pod, &peer.pod) {
            Some((id, pod)) if *id == peer.proxy && pod.deleting => PodState::Stopping,
            Some((id, _)) if *id == peer.proxy => PodState::Running,
            _ => PodState::Gone,
        }
    }

    fn time_stopping(&self, peer: &Peer) -> Duration {
        match self
            .shared
            .state()
            .inventory
            .find(Kind::Pod, &peer.pod)
            .map(|(_, pod)| &pod.detail)
        {
            Some(Detail::Pod {
                stopping_since: Some(since),
                ..
            }) => Timestamp::now()
                .duration_since(*since)
                .try_into()
                .unwrap_or_default(),
            _ => Duration::ZERO,
        }
    }

    fn rejection_changed(&self, proxy: &ProxyId) {
        self.shared.report_proxy(&self.shared.state(), proxy);
    }

    fn answer_changed(&self, proxy: &ProxyId) {
        if self
            .shared
            .state()
            .records
            .get(proxy)
            .is_some_and(|record| record.heeds_answers())
        {
            self.shared.provisioning.push(proxy.clone(), Lane::Urgent);
        }
    }

    fn is_on_trial(&self, proxy: &ProxyId) -> bool {
        self.shared
            .state()
            .records
            .get(proxy)
            .is_some_and(|record| record.is_on_trial())
    }

    fn is_leader(&self) -> bool {
        self.shared.client.is_leader()
    }
}
