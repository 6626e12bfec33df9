//! Certificates that serve in place of a Secret that has turned bad. They are made known, and
//! stored, or a restart would close their listeners.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    backoff::Backoff,
    events, own_secret,
    state::{Shared, State},
};
use crate::{
    api::{Kind, Metadata, ObjectKey, backend::Material},
    client,
    flags::Installation,
    resolve::LastGood,
};

const INTERVAL: Duration = Duration::from_secs(1);

/// The Secret's one key. Another format would get another name.
const ENTRY: &str = "certificates-v1.json";

pub fn secret_key(installation: &Installation) -> ObjectKey {
    installation.own_key("last-good")
}

/// Gives the engine what an earlier process stored.
pub(super) async fn restore(shared: &Shared) {
    let key = secret_key(&shared.installation);
    let mut backoff = Backoff::default();
    loop {
        match shared.client.get(Kind::Secret, &key).await {
            Ok(secret) => {
                return shared
                    .state()
                    .engine
                    .restore_certificates(decode(secret.as_ref()));
            }
            Err(error) => backoff.fail(&format!("read Secret {key}"), &error).await,
        }
    }
}

pub fn decode(secret: Option<&Value>) -> Vec<LastGood> {
    let material = secret
        .map(|secret| Material::of(secret, true))
        .unwrap_or_default();
    let text = material.others.get(ENTRY).map_or("", String::as_str);
    serde_json::from_str(text).unwrap_or_default()
}

/// Ends each certificate's service when it expires, and tells of each that starts.
pub(super) async fn follow(shared: Arc<Shared>) {
    let mut told = BTreeSet::new();
    loop {
        let (warnings, is_dirty) = {
            let mut state = shared.state();
            state
                .engine
                .expire_certificates(Timestamp::now().as_second());
            (warnings(&state), state.engine.is_dirty())
        };
        if is_dirty {
            shared.dirty.notify_one();
        }
        let count = warnings.len().try_into().unwrap_or(i64::MAX);
        shared.metrics.last_good_certificates.set(count);
        told.retain(|listener| warnings.contains_key(listener));
        for (listener, Warning { gateway, message }) in warnings {
            if shared.client.is_leader() && told.insert(listener) {
                tracing::warn!("{message}");
                events::warn(&shared, &gateway, events::LAST_GOOD_CERTIFICATE, &message);
            }
        }
        tokio::time::sleep(INTERVAL).await;
    }
}

struct Warning {
    gateway: ObjectKey,
    message: String,
}

/// By the ID of each listener that has a last good certificate.
fn warnings(state: &State) -> BTreeMap<Arc<str>, Warning> {
    let mut warnings = BTreeMap::new();
    for listener in state
        .engine
        .proxies()
        .flat_map(|proxy| &proxy.frame.listeners)
    {
        if let Some(problem) = listener
            .unresolved
            .as_ref()
            .filter(|_| !listener.last_good.is_empty())
        {
            let warning = Warning {
                gateway: listener.gateway.clone(),
                message: format!("listener {}: {}", listener.id, problem.message),
            };
            warnings.insert(listener.id.clone(), warning);
        }
    }
    warnings
}

/// Keeps the Secret up to date, as long as this replica leads.
pub(super) async fn store(shared: Arc<Shared>) {
    let (mut stored, mut backoff) = (None, Backoff::default());
    loop {
        tokio::time::sleep(INTERVAL).await;
        if !shared.client.is_leader() {
            stored = None;
            continue;
        }
        let wanted = fitting(shared.state().engine.last_good_certificates());
        if stored.as_ref() == Some(&wanted) {
            continue;
        }
        match write(&shared, &wanted).await {
            Ok(()) => stored = Some(wanted),
            Err(error) => backoff.fail("store last good certificates", &error).await,
        }
    }
}

fn fitting(all: Vec<LastGood>) -> Vec<LastGood> {
    own_secret::fitting(all, |certificate| json!(certificate).to_string().len() + 1)
}

async fn write(shared: &Shared, wanted: &[LastGood]) -> client::Result<()> {
    let key = secret_key(&shared.installation);
    let live = shared.client.get(Kind::Secret, &key).await?;
    if decode(live.as_ref()) == wanted {
        return Ok(());
    }
    let data = json!({ ENTRY: BASE64_STANDARD.encode(json!(wanted).to_string()) });
    let version = live.as_ref().map(|live| Metadata::of(live).version());
    own_secret::write(shared, &key, version, data).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_format_opens_and_a_long_chain_leaves_room_for_short_ones() {
        let text =
            r#"[{"secret":{"namespace":"ns","name":"tls"},"uid":"1","chain":"C","key":"K"}]"#;
        let short = decode(Some(
            &json!({ "data": { ENTRY: BASE64_STANDARD.encode(text) } }),
        ));
        assert_eq!(json!(short), serde_json::from_str::<Value>(text).unwrap());
        let long = LastGood {
            chain: "C".repeat(own_secret::MAX_STORED - 100),
            ..short[0].clone()
        };
        assert!(fitting(vec![long, short[0].clone()]) == short);
    }
}
