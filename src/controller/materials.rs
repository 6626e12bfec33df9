//! Reads the Secrets and ConfigMaps that something refers to. No others are ever held.

use std::sync::Arc;

use super::{
    queue::Outcome,
    state::{Shared, Subject},
};
use crate::{
    api::{Kind, backend::Material},
    resolve::Fetched,
};

pub async fn run(shared: Arc<Shared>) {
    shared
        .fetching
        .clone()
        .run([1, 8, 2], |subject| fetch(shared.clone(), subject))
        .await;
}

async fn fetch(shared: Arc<Shared>, (kind, key): Subject) -> Outcome {
    if !shared.state().engine.refers_to(kind, &key) {
        return Outcome::Done;
    }
    let result = shared.client.get(kind, &key).await;
    let mut state = shared.state();
    let (fetched, outcome) = match result {
        Ok(Some(object)) => (
            Fetched::Found(Material::of(&object, kind == Kind::Secret)),
            Outcome::Done,
        ),
        Ok(None) => (Fetched::Missing, Outcome::Done),
        Err(error) => {
            tracing::warn!("cannot read {kind} {key}: {error}");
            // Proxies may be serving with it. A replica that starts without it would take it from them.
            if !state.is_complete && error.code() != 400 {
                return Outcome::Failed;
            }
            (Fetched::Unreadable(error.to_string()), Outcome::Failed)
        }
    };
    state.engine.put_material(kind, &key, fetched);
    shared.dirty.notify_one();
    outcome
}
