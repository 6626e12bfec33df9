//! Counts what a pass did, and says it in Events.

use std::{sync::Arc, time::Duration};

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::state::Shared;
use crate::{
    api::{Kind, ObjectKey},
    client::Mode,
    json::digest,
    model::Problem,
    provision::{Action, Cause},
};

/// In seconds. They add up to a minute, which outlasts a lapse of the Lease and keeps the backlog bounded.
const PAUSES: [u64; 6] = [1, 2, 4, 8, 15, 30];

/// `gateways` come with their UIDs.
pub fn announce(shared: &Arc<Shared>, gateways: &[(ObjectKey, Box<str>)], action: &Action) {
    let (reason, counted) = match action.cause {
        Cause::Deleted => ("Healed", Some((&shared.metrics.heals, "deleted"))),
        Cause::Edited => ("Healed", Some((&shared.metrics.heals, "edited"))),
        Cause::Immutable => (
            "Recreated",
            Some((&shared.metrics.recreates, "immutable_field")),
        ),
        Cause::Unwanted => ("Pruned", None),
        Cause::Takeover => ("Adopted", None),
        Cause::AddressLost => ("AddressChanged", None),
    };
    if let Some((counter, cause)) = counted {
        counter
            .get_or_create(&vec![("kind", action.kind.name()), ("cause", cause)])
            .inc();
    }
    let now = Timestamp::now();
    for (key, uid) in gateways {
        // Not a generated name: trying again after a lost answer must not make a second Event.
        let name = format!(
            "gatewright-{}",
            digest(format!("{uid} {now} {}", action.message), 16)
        );
        let event = json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": { "namespace": key.namespace, "name": name },
            "involvedObject": { "apiVersion": Kind::Gateway.api_version(), "kind": "Gateway", "namespace": key.namespace, "name": key.name, "uid": uid },
            "type": if action.cause == Cause::AddressLost { "Warning" } else { "Normal" },
            "reason": reason,
            "message": Problem::new(reason, &action.message).message,
            "source": { "component": "gatewright" },
            "count": 1,
            "firstTimestamp": format!("{now:.0}"),
            "lastTimestamp": format!("{now:.0}"),
        });
        // Apart from the pass, so that the next heal does not wait for it.
        tokio::spawn(write(shared.clone(), key.clone(), event));
    }
}

async fn write(shared: Arc<Shared>, gateway: ObjectKey, event: Value) {
    for attempt in 0..=PAUSES.len() {
        match shared.client.create(Kind::Event, &event, Mode::Write).await {
            // It is there already, or its namespace is gone.
            Err(error) if matches!(error.code(), 404 | 409) => return,
            Err(error) if attempt == 0 => {
                tracing::warn!("cannot write an Event for Gateway {gateway}: {error}")
            }
            Err(_) => {}
            Ok(_) => return,
        }
        tokio::time::sleep(Duration::from_secs(
            PAUSES.get(attempt).copied().unwrap_or_default(),
        ))
        .await;
    }
}
