//! Reads the Secrets and ConfigMaps that something refers to. No others are ever held.

use std::sync::Arc;

use super::{
    queue::{Requeue, Slots},
    state::{Shared, Subject},
};
use crate::{
    api::{Kind, backend::Material},
    resolve::Fetched,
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

async fn fetch(shared: Arc<Shared>, (kind, key): Subject) -> Requeue {
    if !shared.state().engine.refers_to(kind, &key) {
        return Requeue::No;
    }
    let result = shared.client.get(kind, &key).await;
    let mut state = shared.state();
    let requeue = if result.is_ok() {
        Requeue::No
    } else {
        Requeue::WithBackoff
    };
    let fetched = match result {
        Ok(Some(object)) => Fetched::Found(Material::of(&object, kind == Kind::Secret)),
        Ok(None) => Fetched::Missing,
        Err(error) => {
            tracing::warn!("cannot read {kind} {key}: {error}");
            // Proxies may be serving with it, and a replica that started without it would take it
            // from them. So start-up waits, unless no attempt can ever succeed.
            if !state.is_complete && !error.is_bad_request() {
                return requeue;
            }
            Fetched::Unreadable(error.to_string())
        }
    };
    state.engine.put_material(kind, &key, fetched);
    shared.dirty.notify_one();
    requeue
}
