//! What the xDS server asks of the cluster: whose proxy a token's pod is, and how that pod is
//! doing.

use std::{
    collections::HashMap,
    fs::File,
    sync::Arc,
    time::{Duration, Instant},
};

use k8s_openapi::jiff::Timestamp;
use sha2::{Digest, Sha256};

use super::{claims::Claims, modules::Shelf, queue::Lane, state::Shared, tokens::Verifier};
use crate::{
    api::Kind,
    model::{ProxyId, Rejection},
    provision::{Detail, Inventory, Observed, Record},
    xds::{Gatekeeper, Peer, PodState},
};

/// How often refusals that are no longer repeated are taken out of status.
const EXPIRY_INTERVAL: Duration = Duration::from_secs(5);

/// The proxy whose pod the token claims to be from. This comes before the token is verified, so
/// that a stranger cannot make us call the API server.
fn identify(
    inventory: &Inventory,
    records: &HashMap<ProxyId, Arc<Record>>,
    claims: &Claims,
) -> Result<Peer, &'static str> {
    // A pod that the watch has yet to show just tries again.
    let (id, pod) = inventory
        .find(Kind::Pod, &claims.pod)
        .filter(|(_, pod)| *pod.uid == claims.pod_uid)
        .ok_or("the token is not bound to a proxy's pod")?;
    let record = records
        .get(id)
        .ok_or("the pod's proxy is not one of this installation's")?;
    // Anyone can put the marks on a workload in a namespace of their own.
    let is_in_its_namespace = record
        .service_accounts
        .iter()
        .any(|account| account.namespace == pod.key.namespace);
    // Proxies may share an account, so the pod must also descend from this one's workload.
    if !is_in_its_namespace || !descends_from(record, pod, inventory.of(id)) {
        return Err("the pod does not belong to its proxy's workload");
    }
    Ok(Peer {
        proxy: id.clone(),
        pod: pod.key.clone(),
    })
}

/// Whether a pod, or the ReplicaSet or DaemonSet that controls it, is this record's.
fn descends_from(record: &Record, pod: &Observed, objects: &[Arc<Observed>]) -> bool {
    let has_our_owner = |object: &Observed| {
        let mut owners = object.controller.iter().chain(&object.other_owners);
        owners.any(|owner| record.holds(owner) || record.is_anchor(owner))
    };
    if has_our_owner(pod) {
        return true;
    }
    let controller = objects
        .iter()
        .find(|object| pod.controller.as_ref() == Some(&object.uid));
    let Some(controller) = controller else {
        return false;
    };
    let is_marked =
        controller.kind != Kind::Pod && controller.marked_for.as_deref() == Some(&record.owner);
    is_marked || has_our_owner(controller)
}

fn check_account(record: Option<&Record>, claims: &Claims) -> Result<(), String> {
    if record.is_some_and(|record| record.service_accounts.contains(&claims.account)) {
        Ok(())
    } else {
        Err(format!(
            "it runs as ServiceAccount {}, which is not its proxy's",
            claims.account
        ))
    }
}

pub async fn expire_refusals(shared: Arc<Shared>) {
    loop {
        tokio::time::sleep(EXPIRY_INTERVAL).await;
        let mut state = shared.state();
        for proxy in state.refusals.expire(Instant::now()) {
            shared.report_proxy(&state, &proxy);
        }
    }
}

pub struct Authenticator {
    shared: Arc<Shared>,
    verifier: Arc<Verifier>,
    shelf: Arc<Shelf>,
}

impl Authenticator {
    pub fn new(shared: Arc<Shared>, shelf: Arc<Shelf>) -> Self {
        Self {
            verifier: Verifier::new(shared.clone()),
            shared,
            shelf,
        }
    }

    async fn verify(&self, token: &str, claims: &Claims, peer: &Peer) -> Result<(), String> {
        self.verifier.verify(token, claims).await?;
        let state = self.shared.state();
        check_account(state.records.get(&peer.proxy).map(Arc::as_ref), claims)
    }

    /// `reason` is our own text: nothing that a stranger says is logged, or reaches anyone's
    /// status.
    fn refuse_stranger(&self, reason: &'static str) -> String {
        if self
            .shared
            .state()
            .refusals
            .insert_stranger(reason, Instant::now())
        {
            tracing::warn!("refused an xDS client: {reason}");
        }
        reason.into()
    }

    fn note_refused(&self, peer: &Peer, reason: &str) {
        let mut state = self.shared.state();
        if state.refusals.insert(peer, reason, Instant::now()) {
            tracing::warn!(proxy = %peer.proxy, pod = %peer.pod, "refused a proxy: {reason}");
            self.shared.report_proxy(&state, &peer.proxy);
        }
    }

    fn note_admitted(&self, peer: &Peer) {
        let mut state = self.shared.state();
        if state.refusals.remove(peer) {
            self.shared.report_proxy(&state, &peer.proxy);
        }
    }
}

#[tonic::async_trait]
impl Gatekeeper for Authenticator {
    async fn authenticate(&self, token: &str) -> Result<Peer, String> {
        let Some(claims) = Claims::read(token) else {
            return Err(
                self.refuse_stranger("it has no ServiceAccount token that is bound to a pod")
            );
        };
        let identified = {
            let state = self.shared.state();
            identify(&state.inventory, &state.records, &claims)
        };
        let peer = identified.map_err(|reason| self.refuse_stranger(reason))?;
        if let Err(reason) = self.verify(token, &claims, &peer).await {
            self.note_refused(&peer, &reason);
            return Err(reason);
        }
        self.note_admitted(&peer);
        Ok(peer)
    }

    fn is_limit_service(&self, token: &str) -> bool {
        // Of digests, so that the time of the comparison tells nothing.
        let expected = self.shared.state().limit_token.as_ref().map(Sha256::digest);
        expected == Some(Sha256::digest(token))
    }

    fn pod_state(&self, peer: &Peer) -> PodState {
        match self.shared.state().inventory.find(Kind::Pod, &peer.pod) {
            Some((id, pod)) if *id == peer.proxy && pod.deleting => PodState::Stopping,
            Some((id, _)) if *id == peer.proxy => PodState::Running,
            _ => PodState::Gone,
        }
    }

    fn time_stopping(&self, peer: &Peer) -> Duration {
        let state = self.shared.state();
        if let Some((_, pod)) = state.inventory.find(Kind::Pod, &peer.pod)
            && let Detail::Pod {
                stopping_since: Some(since),
                ..
            } = &pod.detail
        {
            // Negative if the API server's clock is ahead of ours.
            let elapsed = Timestamp::now().duration_since(*since);
            return elapsed.try_into().unwrap_or_default();
        }
        Duration::ZERO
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

    async fn set_aside(&self, peer: &Peer, rejections: Vec<Rejection>) {
        let Peer { proxy, pod } = peer;
        tracing::warn!(%proxy, %pod, "setting aside {} of what Envoy rejected; their status says why", rejections.len());
        self.shared.caught_up().await;
        {
            let mut state = self.shared.state();
            // What a pod has rejected goes with it.
            if state.inventory.find(Kind::Pod, pod).is_some() {
                state.engine.set_aside(proxy, pod, rejections);
            }
        }
        drop(self.shared.settled().await);
    }

    fn has_set_aside(&self, proxy: &ProxyId) -> bool {
        self.shared.state().engine.has_set_aside(proxy)
    }

    fn module(&self, peer: &Peer, sha256: &str) -> Option<Arc<File>> {
        let state = self.shared.state();
        let is_its = state.engine.proxy(&peer.proxy)?.shared.has_module(sha256);
        self.shelf.file(sha256).filter(|_| is_its)
    }

    fn is_leader(&self) -> bool {
        self.shared.client.is_leader()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{api::ObjectKey, model::keys, provision::Entry};

    const INSTALLATION: &str = "system/gatewright";

    fn proxy() -> ProxyId {
        ProxyId::Gateway(ObjectKey::new("home", "eg"))
    }

    /// Its Gateway has the UID "gateway", and its Deployment "deployment".
    fn record() -> Record {
        let mut record = Record::new(proxy(), "gateway".into());
        let name = ObjectKey::new("home", "envoy");
        record.objects = vec![Entry::new(Kind::Deployment, name.clone(), "deployment")];
        record.service_accounts = vec![name];
        record
    }

    fn claims(namespace: &str) -> Claims {
        Claims {
            pod: ObjectKey::new(namespace, "pod"),
            pod_uid: "pod".into(),
            account: ObjectKey::new(namespace, "envoy"),
            expires: 0,
        }
    }

    /// An object with the proxy's labels, whose UID is its name.
    fn object(namespace: &str, name: &str, controller: &str) -> Value {
        json!({
            "metadata": {
                "namespace": namespace,
                "name": name,
                "uid": name,
                "labels": proxy().labels(),
                "ownerReferences": [{ "uid": controller, "controller": true }],
            },
        })
    }

    fn marked(mut object: Value) -> Value {
        object["metadata"]["annotations"] =
            json!({ keys::INSTALLATION: INSTALLATION, keys::OWNER: "gateway" });
        object
    }

    fn is_identified(claims: &Claims, pod: &Value, replica_set: &Value) -> bool {
        let mut inventory = Inventory::default();
        for (kind, object) in [(Kind::Pod, pod), (Kind::ReplicaSet, replica_set)] {
            inventory.put(kind, &ObjectKey::of(object), Some(object), INSTALLATION);
        }
        let records = HashMap::from([(proxy(), Arc::new(record()))]);
        identify(&inventory, &records, claims).is_ok_and(|peer| peer.proxy == proxy())
    }

    #[test]
    fn a_pod_must_descend_from_its_proxys_workload() {
        let claims = claims("home");
        let pod = object("home", "pod", "set");
        let owned = object("home", "set", "deployment");
        let foreign = object("home", "set", "other");
        assert!(is_identified(&claims, &pod, &owned));
        assert!(is_identified(&claims, &pod, &marked(foreign.clone())));
        assert!(!is_identified(&claims, &pod, &foreign));
        assert!(!is_identified(&claims, &marked(pod), &foreign));
    }

    #[test]
    fn copied_marks_count_for_nothing_in_another_namespace() {
        let pod = object("tenant", "pod", "set");
        let replica_set = marked(object("tenant", "set", "deployment"));
        assert!(!is_identified(&claims("tenant"), &pod, &replica_set));
    }

    #[test]
    fn the_token_of_an_earlier_pod_of_the_same_name_is_refused() {
        let mut claims = claims("home");
        claims.pod_uid = "earlier".into();
        let pod = object("home", "pod", "set");
        assert!(!is_identified(
            &claims,
            &pod,
            &object("home", "set", "deployment")
        ));
    }

    #[test]
    fn a_pod_must_run_as_one_of_its_proxys_accounts() {
        let mut claims = claims("home");
        assert!(check_account(Some(&record()), &claims).is_ok());
        assert!(check_account(None, &claims).is_err());
        claims.account = ObjectKey::new("home", "default");
        assert!(check_account(Some(&record()), &claims).is_err());
    }
}
