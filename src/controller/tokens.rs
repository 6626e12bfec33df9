//! Checks that a ServiceAccount token is genuine.
//!
//! The cluster's published keys come first. A TokenReview refuses the running pods of a healed
//! ServiceAccount, whose UID is new, and needs the API server to be up, so it is only for tokens
//! whose key is not published.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
    time::Instant,
};

use jsonwebtoken::DecodingKey;
use k8s_openapi::jiff::Timestamp;
use tokio::sync::{Mutex as AsyncMutex, Semaphore};

use super::{
    claims::Claims,
    signing_keys::{self, Lookup, SigningKeys},
    state::Shared,
};
use crate::json::digest;

const KEYS_PATH: &str = "/openid/v1/jwks";

/// Reviews share a connection with heals.
const CONCURRENT_REVIEWS: usize = 2;

/// The tokens that have passed a review: each one's expiry in Unix time, by its digest.
#[derive(Default)]
struct Reviewed(HashMap<String, i64>);

impl Reviewed {
    /// The whole of a SHA-256.
    const DIGITS: usize = 64;

    fn contains(&self, token: &str, now: i64) -> bool {
        let expires = self.0.get(&digest(token, Self::DIGITS));
        expires.is_some_and(|expires| *expires > now)
    }

    fn insert(&mut self, token: &str, expires: i64, now: i64) {
        self.0.retain(|_, expires| *expires > now);
        self.0.insert(digest(token, Self::DIGITS), expires);
    }
}

#[derive(Default)]
struct Cache {
    keys: SigningKeys,
    reviewed: Reviewed,
    /// By pod UID, while that pod has a review under way.
    pod_locks: HashMap<String, Weak<AsyncMutex<()>>>,
    has_logged_fallback: bool,
}

pub struct Verifier {
    shared: Arc<Shared>,
    cache: Mutex<Cache>,
    refreshing: AsyncMutex<()>,
    reviews: Semaphore,
}

impl Verifier {
    pub fn new(shared: Arc<Shared>) -> Arc<Self> {
        Arc::new(Self {
            shared,
            cache: Mutex::default(),
            refreshing: AsyncMutex::default(),
            reviews: Semaphore::new(CONCURRENT_REVIEWS),
        })
    }

    fn cache(&self) -> MutexGuard<'_, Cache> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn verify(self: &Arc<Self>, token: &str, claims: &Claims) -> Result<(), String> {
        let audience = self.shared.installation.xds_name();
        let now = Timestamp::now().as_second();
        if self.cache().reviewed.contains(token, now) {
            return Ok(());
        }
        if let Some(header) = signing_keys::checkable_header(token)
            && let Some(key) = self.key(header.kid.as_deref()).await
        {
            return signing_keys::check(token, &header, &key, &audience);
        }
        self.review(token, claims, &audience).await
    }

    /// A token whose key is known never waits for the API server.
    async fn key(self: &Arc<Self>, id: Option<&str>) -> Option<DecodingKey> {
        let known = self.cache().keys.find(id);
        if known.is_some() {
            let verifier = self.clone();
            tokio::spawn(async move { verifier.refresh_if_due(Lookup::Hit).await });
            return known;
        }
        self.refresh_if_due(Lookup::Miss).await;
        self.cache().keys.find(id)
    }

    async fn refresh_if_due(&self, lookup: Lookup) {
        let _one_at_a_time = self.refreshing.lock().await;
        if !self.cache().keys.is_refresh_due(lookup, Instant::now()) {
            return;
        }
        let published = self.shared.client.read(KEYS_PATH).await;
        let keys = &mut self.cache().keys;
        match published {
            Ok(set) => keys.replace(&set.unwrap_or_default(), Instant::now()),
            Err(error) => {
                keys.note_failed_refresh(Instant::now());
                tracing::debug!("cannot read the cluster's token keys at {KEYS_PATH}: {error}");
            }
        }
    }

    /// Each pod has one place in the line for reviews, however many tokens are sent in its name.
    fn pod_lock(&self, pod_uid: &str) -> Arc<AsyncMutex<()>> {
        let locks = &mut self.cache().pod_locks;
        locks.retain(|_, lock| lock.strong_count() > 0);
        let lock = locks
            .get(pod_uid)
            .and_then(Weak::upgrade)
            .unwrap_or_default();
        locks.insert(pod_uid.into(), Arc::downgrade(&lock));
        lock
    }

    async fn review(&self, token: &str, claims: &Claims, audience: &str) -> Result<(), String> {
        let pod_lock = self.pod_lock(&claims.pod_uid);
        let _one_for_each_pod = pod_lock.lock().await;
        let _slot = self.reviews.acquire().await;
        let review = self.shared.client.review_token(token, audience).await;
        let review = review.map_err(|error| {
            format!("its token's key is not at {KEYS_PATH}, and a TokenReview failed: {error}")
        })?;
        claims.confirm(&review, audience)?;
        let mut cache = self.cache();
        let now = Timestamp::now().as_second();
        cache.reviewed.insert(token, claims.expires, now);
        if !cache.has_logged_fallback {
            cache.has_logged_fallback = true;
            tracing::info!(
                "the key of a proxy's token is not at {KEYS_PATH}; using TokenReview for such tokens"
            );
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_review_counts_for_that_token_alone_and_until_it_expires() {
        let mut reviewed = Reviewed::default();
        reviewed.insert("first", 100, 0);
        assert!(reviewed.contains("first", 99));
        assert!(!reviewed.contains("first", 100));
        assert!(!reviewed.contains("rotated", 0));
        reviewed.insert("rotated", 200, 100);
        assert_eq!(reviewed.0.len(), 1);
    }
}
