//! Leader election. A Lease is judged by when this replica last saw it change, never by the time
//! written in it, so clocks need not agree.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures::StreamExt;
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::MicroTime, jiff::Timestamp};
use serde_json::{Value, json};
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};

use super::{
    backoff::{Backoff, jittered},
    provisioning,
    state::Shared,
};
use crate::{
    api::{Kind, ObjectKey},
    client::{
        Client, Mode, Selection, {self},
    },
    json::{map_at, set, text},
};

fn key(shared: &Shared) -> ObjectKey {
    ObjectKey::new(&shared.installation.namespace, &shared.installation.name)
}

/// The same after a container restarts, so that it can resume at once.
fn identity() -> String {
    let host = std::env::var("HOSTNAME")
        .or_else(|_| std::fs::read_to_string("/proc/sys/kernel/hostname"))
        .unwrap_or_default();
    format!("{}_{}", host.trim(), std::process::id())
}

struct Elector<'a> {
    shared: &'a Shared,
    client: &'a Client,
    identity: String,
    /// The Lease's `spec`, and when it was first seen so.
    seen: (Value, Instant),
}

/// `client` has a connection to itself, so that slow writes cannot cost the Lease.
pub async fn run(shared: Arc<Shared>, client: Client) {
    let changed = Notify::new();
    let elector = Elector {
        shared: &shared,
        client: &client,
        identity: identity(),
        seen: (Value::Null, Instant::now()),
    };
    tokio::join!(
        elector.run(&changed),
        announce_changes(&shared, &client, &changed)
    );
}

/// Wakes a standby at each change, so that a released Lease is taken at once. It polls as well, so a
/// failure here costs only that haste.
async fn announce_changes(shared: &Shared, client: &Client, changed: &Notify) {
    let key = key(shared);
    let ours = Selection {
        name: Some(key.name.to_string()),
        ..Selection::all(Kind::Lease, Some(key.namespace.to_string()))
    };
    loop {
        if let Ok(mut events) = client.watch(&ours, "0", Duration::from_secs(290)).await {
            while let Some(Ok(_)) = events.next().await {
                if !shared.client.is_leader() {
                    changed.notify_one();
                }
            }
        }
        sleep(jittered(Duration::from_secs(2))).await;
    }
}

impl Elector<'_> {
    async fn run(mut self, changed: &Notify) {
        let shared = self.shared;
        let interval = shared.options.lease_duration / 7;
        let mut backoff = Backoff::default();
        loop {
            if shared.is_blind() {
                if shared.client.is_leader() {
                    tracing::warn!("giving up the Lease, because watches are stale");
                    release(shared, self.client).await;
                }
                sleep(interval).await;
            } else if let Err(error) = self.contend().await {
                backoff.fail("hold the Lease", &error).await;
            } else {
                // A long pause after one more error could cost the Lease.
                backoff = Backoff::default();
                let _ = timeout(interval, changed.notified()).await;
            }
        }
    }

    /// Makes one attempt, and opens or closes the leadership gate.
    async fn contend(&mut self) -> client::Result<()> {
        let shared = self.shared;
        let (started, duration) = (Instant::now(), shared.options.lease_duration);
        let holds = timeout(duration / 3, self.attempt())
            .await
            .map_err(|_| client::Error::Transport("no answer in time".into()))??;
        let was_leading = shared.client.is_leader();
        if holds {
            // Writes stop well before a rival may start.
            shared.client.lead_until(Some(started + duration * 2 / 3));
            if !was_leading {
                tracing::info!("leading");
                provisioning::start_term(shared);
            }
        } else if was_leading {
            shared.client.lead_until(None);
            tracing::warn!("lost the Lease");
        }
        Ok(())
    }

    /// Takes or renews the Lease. Returns whether we hold it.
    async fn attempt(&mut self) -> client::Result<bool> {
        let (client, key) = (self.client, key(self.shared));
        let live = client.get(Kind::Lease, &key).await?;
        let is_new = live.is_none();
        let mut lease = live.unwrap_or_else(
            || json!({ "apiVersion": Kind::Lease.api_version(), "kind": "Lease", "metadata": key }),
        );
        // A deleted Lease frees nothing: its holder may not have noticed yet.
        if !is_new && lease["spec"] != self.seen.0 {
            self.seen = (lease["spec"].clone(), Instant::now());
        }
        let (spec, since) = &self.seen;
        let holder = text(spec, &["holderIdentity"]);
        let duration =
            Duration::from_secs(spec["leaseDurationSeconds"].as_u64().unwrap_or_default());
        if !holder.is_empty() && holder != self.identity && since.elapsed() < duration {
            return Ok(false);
        }
        let now = json!(MicroTime(Timestamp::now()));
        let fields = map_at(&mut lease, &["spec"]);
        if holder != self.identity {
            fields.insert("acquireTime".into(), now.clone());
            fields.insert(
                "leaseTransitions".into(),
                (spec["leaseTransitions"].as_i64().unwrap_or(-1) + 1).into(),
            );
        }
        fields.insert("holderIdentity".into(), self.identity.as_str().into());
        fields.insert(
            "leaseDurationSeconds".into(),
            self.shared.options.lease_duration.as_secs().into(),
        );
        fields.insert("renewTime".into(), now);
        // The resourceVersion that was read makes a rival's simultaneous write a conflict.
        match if is_new {
            client.create(Kind::Lease, &lease, Mode::Write).await
        } else {
            client.replace(Kind::Lease, &lease).await
        } {
            Err(error) if error.code() == 409 => Ok(false),
            result => result.map(|_| true),
        }
    }
}

/// Hands over at once, instead of making the next leader wait the Lease out.
pub async fn release(shared: &Shared, client: &Client) {
    if !shared.client.is_leader() {
        return;
    }
    shared.client.lead_until(None);
    let release = async {
        let mut lease = client
            .get(Kind::Lease, &key(shared))
            .await?
            .unwrap_or_default();
        if lease["spec"]["holderIdentity"] == identity() {
            set(&mut lease, &["spec", "holderIdentity"], "");
            client.replace(Kind::Lease, &lease).await?;
        }
        client::Result::Ok(())
    };
    if !matches!(timeout(Duration::from_secs(3), release).await, Ok(Ok(()))) {
        tracing::warn!("could not release the Lease; it will expire");
    }
}
