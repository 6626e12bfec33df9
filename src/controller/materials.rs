//! Reads what the engine asks for: the Secrets and ConfigMaps that something refers to, and large
//! objects that it did not hold when the watch brought them.

use std::sync::Arc;

use serde_json::Value;

use super::{
    queue::{Requeue, Slots},
    state::{Shared, Subject},
};
use crate::{
    api::Kind,
    client::{self, Client},
};

const SLOTS: Slots = Slots {
    urgent: 1,
    normal: 8,
    later: 2,
};

pub async fn run(shared: Arc<Shared>) {
    let queue = shared.fetching.clone();
    queue
        .run(SLOTS, |subject| fetch(shared.clone(), subject))
        .await;
}

async fn fetch(shared: Arc<Shared>, subject: Subject) -> Requeue {
    if !shared.state().engine.wants(&subject) {
        return Requeue::No;
    }
    let result = read(&shared.client, &subject).await;
    let mut state = shared.state();
    let is_done = match result {
        Ok(object) => state.engine.put_fetched(&subject, object.as_ref()),
        Err(error) => {
            let (kind, key) = &subject;
            tracing::warn!("cannot read {kind} {key}: {error}");
            // Proxies may be serving with it, and a replica that started without it would take it
            // from them. So start-up waits, unless no attempt can ever succeed.
            if state.is_complete || error.is_bad_request() {
                state.engine.fail_fetch(&subject, error.to_string());
            }
            false
        }
    };
    shared.dirty.notify_one();
    if is_done {
        Requeue::No
    } else {
        Requeue::WithBackoff
    }
}

async fn read(client: &Client, (kind, key): &Subject) -> client::Result<Option<Value>> {
    if matches!(kind, Kind::Secret | Kind::ConfigMap) {
        return client.get(*kind, key).await;
    }
    // Our roles allow only list and watch on most kinds.
    let by_name = format!("metadata.name={}", key.name);
    let selector = Some(("fieldSelector", by_name.as_str()));
    Ok(client.list(*kind, &key.namespace, selector).await?.pop())
}
