//! Writes a Secret of the controller's own.

use serde_json::{Value, json};

use super::state::Shared;
use crate::{
    api::{Kind, ObjectKey},
    client::{self, Mode},
    model::keys,
};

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
