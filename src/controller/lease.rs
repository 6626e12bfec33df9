//! Leader election. A Lease is judged by when this replica last saw it change, never by the time
//! written in it, so clocks need not agree.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures::StreamExt;
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::MicroTime, jiff::Timestamp};
use serde_json::{Value, json};

use super::{
    provisioning,
    state::Shared,
    watch::{self, Complaint},
};
use crate::{
    api::{Kind, ObjectKey},
    client::{self, Mode},
    model::json::{map_at, set, text},
};

fn key(shared: &Shared) -> ObjectKey {
    ObjectKey::new(&shared.installation.namespace, &shared.installation.name)
}

/// The same after a container restarts, so that it can resume at once.
fn identity() -> String {
    let host = std::env::var("HOSTNAME").or_else(|_| std::fs::read_to_string("/proc/sys/kernel/hostname")).unwrap_or_default();
    format!("{}_{}", host.trim(), std::process::id())
}

struct Elector<'a> {
    shared: &'a Shared,
    identity: String,
    /// The Lease's `spec`, and when it was first seen so.
    seen: (Value, Instant),
}

pub async fn run(shared: Arc<Shared>) {
    let duration = shared.options.lease_duration;
    let mut elector = Elector { shared: &shared, identity: identity(), seen: (Value::Null, Instant::now()) };
    let only_ours = kube::runtime::watcher::Config::default().fields(&format!("metadata.name={}", shared.installation.name));
    let mut changes = watch::events(&shared, Kind::Lease, Some(&shared.installation.namespace), only_ours, false);
    let mut complaint = Complaint::default();
    loop {
        let started = Instant::now();
        let attempt = tokio::time::timeout(duration / 3, elector.attempt())
            .await
            .unwrap_or(Err(client::Error::Transport("no answer in time".into())));
        let was_leading = shared.client.is_leader();
        match attempt {
            Ok(true) => {
                // Writes stop well before a rival may start.
                shared.client.lead_until(Some(started + duration * 2 / 3));
                if !was_leading {
                    tracing::info!("leading");
                    provisioning::start_term(&shared);
                }
            }
            Ok(false) if was_leading => {
                shared.client.lead_until(None);
                tracing::warn!("lost the Lease");
            }
            Ok(false) => {}
            Err(error) => {
                complaint.make("hold the Lease", &error).await;
                continue;
            }
        }
        // A long pause after one more error could cost the Lease.
        complaint = Complaint::default();
        let pause = tokio::time::sleep(duration / 7);
        tokio::pin!(pause);
        // A standby wakes at each change, so that a released Lease is taken at once.
        loop {
            tokio::select! {
                () = &mut pause => break,
                Some(change) = changes.next() => match change {
                    Ok(_) if shared.client.is_leader() => {}
                    Ok(_) => break,
                    Err(_) => break pause.await,
                },
            }
        }
    }
}

impl Elector<'_> {
    /// Takes or renews the Lease. Returns whether we hold it.
    async fn attempt(&mut self) -> client::Result<bool> {
        let (client, key) = (&self.shared.client, key(self.shared));
        let live = client.get(Kind::Lease, &key).await?;
        let is_new = live.is_none();
        let mut lease = live.unwrap_or_else(|| json!({ "apiVersion": Kind::Lease.api_version(), "kind": "Lease", "metadata": key }));
        // A deleted Lease frees nothing: its holder may not have noticed yet.
        if !is_new && lease["spec"] != self.seen.0 {
            self.seen = (lease["spec"].clone(), Instant::now());
        }
        let (spec, since) = &self.seen;
        let holder = text(spec, &["holderIdentity"]);
        let duration = Duration::from_secs(spec["leaseDurationSeconds"].as_u64().unwrap_or_default());
        if !holder.is_empty() && holder != self.identity && since.elapsed() < duration {
            return Ok(false);
        }
        let now = json!(MicroTime(Timestamp::now()));
        let fields = map_at(&mut lease, &["spec"]);
        if holder != self.identity {
            fields.insert("acquireTime".into(), now.clone());
            fields.insert("leaseTransitions".into(), (spec["leaseTransitions"].as_i64().unwrap_or(-1) + 1).into());
        }
        fields.insert("holderIdentity".into(), self.identity.as_str().into());
        fields.insert("leaseDurationSeconds".into(), self.shared.options.lease_duration.as_secs().into());
        fields.insert("renewTime".into(), now);
        // The resourceVersion that was read makes a rival's simultaneous write a conflict.
        match if is_new { client.create(Kind::Lease, &lease, Mode::Write).await } else { client.replace(Kind::Lease, &lease).await } {
            Err(error) if error.code() == 409 => Ok(false),
            result => result.map(|_| true),
        }
    }
}

/// Hands over at once, instead of making the next leader wait the Lease out.
pub async fn release(shared: &Shared) {
    if !shared.client.is_leader() {
        return;
    }
    shared.client.lead_until(None);
    let release = async {
        let mut lease = shared.client.get(Kind::Lease, &key(shared)).await?.unwrap_or_default();
        if lease["spec"]["holderIdentity"] == identity() {
            set(&mut lease, &["spec", "holderIdentity"], "");
            shared.client.replace(Kind::Lease, &lease).await?;
        }
        client::Result::Ok(())
    };
    if !matches!(tokio::time::timeout(Duration::from_secs(3), release).await, Ok(Ok(()))) {
        tracing::warn!("could not release the Lease; it will expire");
    }
}
