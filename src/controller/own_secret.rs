//! Writes a Secret of the controller's own.

use serde_json::{Value, json};

use super::state::Shared;
use crate::{
    api::{Kind, ObjectKey},
    client::{self, Mode},
    model::keys,
};

/// A Secret holds 1 MiB.
pub const MAX_STORED: usize = 1_000_000;

/// The smallest first, so that one tenant's large entries cannot take the room of the others'.
pub fn fitting<T>(mut all: Vec<T>, size: impl Fn(&T) -> usize) -> Vec<T> {
    all.sort_by_cached_key(&size);
    let mut total = 0;
    all.retain(|entry| {
        total += size(entry);
        total <= MAX_STORED
    });
    all
}

/// `data` is in base64. `version` is that of the Secret to replace, if there is one.
pub async fn write(
    shared: &Shared,
    key: &ObjectKey,
    version: Option<&str>,
    data: Value,
) -> client::Result<()> {
    let mut secret = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {
            "name": key.name,
            "namespace": key.namespace,
            "labels": { keys::MANAGED_BY: "gatewright" },
        },
        "data": data,
    });
    if let Some(version) = version {
        secret["metadata"]["resourceVersion"] = version.into();
        shared.client.replace(Kind::Secret, &secret).await?;
    } else {
        let client = &shared.client;
        client.create(Kind::Secret, &secret, Mode::Write).await?;
    }
    Ok(())
}
