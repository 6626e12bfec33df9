//! Takes Envoy Gateway's finalizer off a GatewayClass after a takeover. Nothing else ever would,
//! and the class could not be deleted.

use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};

use super::{
    backoff::Backoff,
    state::{Shared, State},
};
use crate::{
    api::{Kind, Metadata, ObjectKey},
    client,
    provision::takeover,
    resolve::Ownership,
};

const FINALIZER: &str = "gateway-exists-finalizer.gateway.networking.k8s.io";

const INTERVAL: Duration = Duration::from_secs(2);

pub fn is_on(class: &Value) -> bool {
    Metadata::of(class).finalizers.contains(&FINALIZER)
}

/// `origin` is the namespace that Envoy Gateway ran in.
pub async fn run(shared: Arc<Shared>, origin: String) {
    let mut backoff = Backoff::default();
    loop {
        tokio::time::sleep(INTERVAL).await;
        let due: Vec<_> = {
            let state = shared.settled().await;
            state
                .finalized_classes
                .iter()
                .filter(|class| is_taken_over(&shared, &state, class))
                .cloned()
                .collect()
        };
        for class in due {
            if let Err(error) = remove(&shared, &origin, &class).await {
                backoff
                    .fail(
                        &format!("remove Envoy Gateway's finalizer from GatewayClass {class}"),
                        &error,
                    )
                    .await;
            }
        }
    }
}

/// Whether all of a class's proxies have been adopted. Until then the class owns Envoy Gateway's
/// objects, and the finalizer keeps them from going with it.
fn is_taken_over(shared: &Shared, state: &State, class: &ObjectKey) -> bool {
    let is_adopted = |gateway: &ObjectKey| match state.engine.ownership(gateway) {
        Ownership::Ours(member) => member.proxies().all(|id| {
            takeover::is_complete(
                &shared.installation,
                id,
                state.records.get(id).map(Arc::as_ref),
                state.inventory.of(id),
            )
        }),
        _ => false,
    };
    shared.client.is_leader()
        && state.freshness.stale_since(|_| true).is_none()
        && state.engine.class(class).is_some()
        && state.engine.gateways_of(&class.name).all(is_adopted)
}

async fn remove(shared: &Shared, origin: &str, key: &ObjectKey) -> client::Result<()> {
    if takeover::is_running(&shared.client, origin).await? {
        return Ok(());
    }
    let Some(class) = shared.client.get(Kind::GatewayClass, key).await? else {
        return Ok(());
    };
    if !is_on(&class) {
        return Ok(());
    }
    let mut metadata = Metadata::of(&class);
    metadata
        .finalizers
        .retain(|finalizer| *finalizer != FINALIZER);
    let patch = json!({
        "metadata": {
            "resourceVersion": metadata.version(),
            "finalizers": metadata.finalizers,
        },
    });
    shared.client.merge(Kind::GatewayClass, key, &patch).await?;
    tracing::info!("removed Envoy Gateway's finalizer from GatewayClass {key}");
    Ok(())
}
