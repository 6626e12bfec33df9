//! The Secrets that policies rest on. Every replica takes in what they hold, and the leader writes
//! them. One that is deleted or damaged changes nothing in memory, so it is written back.

pub mod endpoints;
mod limit_credentials;
mod session_keys;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use super::{backoff::Backoff, certificates::Resolver, own_secret, state::Shared};
use crate::{
    api::{Kind, Metadata, ObjectKey, backend::Material},
    client,
};

const INTERVAL: Duration = Duration::from_secs(1);

/// A Secret's values, all of which are text.
type Entries = BTreeMap<String, String>;

trait Content: Send {
    /// What the Secret's name ends with.
    fn suffix(&self) -> &'static str;

    fn take_in(&mut self, shared: &Shared, stored: &Entries);

    /// What the Secret should hold. While that is nothing, none is made.
    fn wanted(&mut self, shared: &Shared) -> Entries;
}

struct Secret {
    key: ObjectKey,
    content: Box<dyn Content>,
    /// As it was last read.
    stored: Entries,
    version: Option<String>,
    is_stale: bool,
}

pub struct Kept(Vec<Secret>);

impl Kept {
    /// Takes in what is stored. That comes before any proxy is served.
    pub async fn restore(shared: &Shared, resolver: Arc<Resolver>) -> Self {
        let mut all: Vec<Box<dyn Content>> = vec![
            Box::new(session_keys::Keys::new(shared).await),
            Box::new(endpoints::Endpoints::default()),
        ];
        if shared.installation.enable_rate_limit {
            all.push(Box::new(limit_credentials::Credentials::new(resolver)));
        }
        let (mut secrets, mut backoff) = (Vec::new(), Backoff::default());
        for content in all {
            let mut secret = Secret {
                key: shared.installation.own_key(content.suffix()),
                content,
                stored: Entries::new(),
                version: None,
                is_stale: true,
            };
            while let Err(error) = secret.read(shared).await {
                backoff
                    .fail(&format!("read Secret {}", secret.key), &error)
                    .await;
            }
            secrets.push(secret);
        }
        Self(secrets)
    }

    pub async fn keep(mut self, shared: Arc<Shared>) {
        let mut backoff = Backoff::default();
        loop {
            let changed = std::mem::take(&mut shared.state().changed_secrets);
            for secret in &mut self.0 {
                secret.is_stale |= changed.contains(&secret.key.name);
                // After a conflict, the other write is read next.
                if let Err(error) = secret.sync(&shared).await
                    && !error.is_conflict()
                {
                    backoff
                        .fail(&format!("keep Secret {}", secret.key), &error)
                        .await;
                }
            }
            tokio::time::sleep(INTERVAL).await;
        }
    }
}

impl Secret {
    async fn read(&mut self, shared: &Shared) -> client::Result<()> {
        let live = shared.client.get(Kind::Secret, &self.key).await?;
        self.version = live
            .as_ref()
            .map(|live| Metadata::of(live).version().into());
        let stored = live.map(|live| Material::of(&live, true).others);
        self.stored = stored.unwrap_or_default();
        self.is_stale = false;
        self.content.take_in(shared, &self.stored);
        shared.dirty.notify_one();
        Ok(())
    }

    async fn sync(&mut self, shared: &Shared) -> client::Result<()> {
        if self.is_stale {
            self.read(shared).await?;
        }
        if !shared.client.is_leader() {
            return Ok(());
        }
        let wanted = self.content.wanted(shared);
        if wanted == self.stored {
            return Ok(());
        }
        let encoded = |(name, value)| (name, Value::from(BASE64_STANDARD.encode(value)));
        let data = wanted.into_iter().map(encoded).collect();
        self.is_stale = true;
        own_secret::write(
            shared,
            &self.key,
            self.version.as_deref(),
            Value::Object(data),
        )
        .await?;
        self.read(shared).await
    }
}
