//! Checks that a ServiceAccount token is genuine.
//!
//! The cluster's published keys come first. A TokenReview refuses the running pods of a healed
//! ServiceAccount, whose UID is new, and needs the API server to be up, so it is only for tokens whose
//! key is not published.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
    time::{Duration, Instant},
};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use jsonwebtoken::{Algorithm, DecodingKey, Validation, jwk::Jwk};
use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Semaphore;

use super::state::Shared;
use crate::{
    api::ObjectKey,
    client::TokenReviewStatus,
    json::{digest, items},
};

/// An unknown key ID makes us ask the API server no more often than this.
const MIN_REFRESH: Duration = Duration::from_secs(2);
/// After this long, a key that the cluster has withdrawn stops working.
const MAX_AGE: Duration = Duration::from_secs(600);
/// Reviews share a connection with heals.
const CONCURRENT_REVIEWS: usize = 2;

/// What a token says of itself.
#[derive(Debug, PartialEq)]
pub struct Claims {
    pub pod: ObjectKey,
    pub pod_uid: String,
    pub account: ObjectKey,
    /// Unix time.
    expires: i64,
}

impl Claims {
    /// Verifies nothing.
    pub fn read(token: &str) -> Option<Self> {
        let payload: Value = serde_json::from_slice(
            &BASE64_URL_SAFE_NO_PAD
                .decode(token.split('.').nth(1)?)
                .ok()?,
        )
        .ok()?;
        let bound = &payload["kubernetes.io"];
        let namespace = bound["namespace"].as_str()?;
        Some(Self {
            pod: ObjectKey::new(namespace, bound["pod"]["name"].as_str()?),
            pod_uid: bound["pod"]["uid"].as_str()?.into(),
            account: ObjectKey::new(namespace, bound["serviceaccount"]["name"].as_str()?),
            expires: payload["exp"].as_i64()?,
        })
    }

    /// Another of the cluster's authenticators may accept a token too, so the review must be about this pod.
    fn confirm(&self, review: &TokenReviewStatus, audience: &str) -> Result<(), String> {
        if !review.authenticated {
            return Err(format!(
                "the API server's TokenReview refuses its token: {}",
                review.error
            ));
        }
        let ObjectKey { namespace, name } = &self.account;
        let is_this_pod = review.user.username
            == format!("system:serviceaccount:{namespace}:{name}")
            && review.user.extra.pod_uids.first() == Some(&self.pod_uid);
        let is_for_us = review.audiences.iter().any(|granted| granted == audience);
        if is_this_pod && is_for_us {
            Ok(())
        } else {
            Err("the API server's TokenReview names another pod or audience".into())
        }
    }
}

#[derive(Default)]
struct Known {
    keys: Vec<Jwk>,
    keys_asked: Option<Instant>,
    /// The expiry of each token that has passed a review, by digest.
    reviewed: HashMap<String, i64>,
    /// By pod UID, while that pod has a review under way.
    turns: HashMap<String, Weak<tokio::sync::Mutex<()>>>,
    has_logged_fallback: bool,
}

pub struct Verifier {
    shared: Arc<Shared>,
    known: Mutex<Known>,
    refreshing: tokio::sync::Mutex<()>,
    reviews: Semaphore,
}

impl Verifier {
    pub fn new(shared: Arc<Shared>) -> Arc<Self> {
        Arc::new(Self {
            shared,
            known: Mutex::default(),
            refreshing: Default::default(),
            reviews: Semaphore::new(CONCURRENT_REVIEWS),
        })
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn verify(self: &Arc<Self>, token: &str, claims: &Claims) -> Result<(), String> {
        let audience = self.shared.installation.xds_name();
        if self
            .known()
            .reviewed
            .get(&digest(token, 64))
            .is_some_and(|expires| *expires > Timestamp::now().as_second())
        {
            return Ok(());
        }
        let header = jsonwebtoken::decode_header(token).ok();
        if let Some(header) = header.filter(|header| {
            matches!(
                header.alg,
                Algorithm::RS256 | Algorithm::ES256 | Algorithm::ES384
            )
        }) && let Some(key) = self.key(header.kid.as_deref()).await
        {
            let mut validation = Validation::new(header.alg);
            validation.set_audience(&[&audience]);
            validation.set_required_spec_claims(&["aud", "exp"]);
            let decoded = jsonwebtoken::decode::<serde::de::IgnoredAny>(token, &key, &validation);
            return decoded.map(drop).map_err(|_| {
                format!("its token has expired, is not for {audience}, or has a wrong signature")
            });
        }
        self.review(token, claims, &audience).await
    }

    /// A token whose key is known never waits for the API server.
    async fn key(self: &Arc<Self>, id: Option<&str>) -> Option<DecodingKey> {
        let find = || {
            DecodingKey::from_jwk(
                self.known()
                    .keys
                    .iter()
                    .find(|key| key.common.key_id.as_deref() == id)?,
            )
            .ok()
        };
        if let Some(key) = find() {
            let verifier = self.clone();
            tokio::spawn(async move { verifier.refresh_if_older_than(MAX_AGE).await });
            return Some(key);
        }
        self.refresh_if_older_than(MIN_REFRESH).await;
        find()
    }

    async fn refresh_if_older_than(&self, age: Duration) {
        let _one_at_a_time = self.refreshing.lock().await;
        if self
            .known()
            .keys_asked
            .is_some_and(|asked| asked.elapsed() < age)
        {
            return;
        }
        let published = self.shared.client.read("/openid/v1/jwks").await;
        let mut known = self.known();
        known.keys_asked = Some(Instant::now());
        match published {
            Ok(set) => {
                known.keys = items(&set.unwrap_or_default()["keys"])
                    .iter()
                    .filter_map(|key| Jwk::deserialize(key).ok())
                    .collect()
            }
            Err(error) => {
                tracing::debug!("cannot read the cluster's token keys at /openid/v1/jwks: {error}")
            }
        }
    }

    /// Each pod has one place in the line for reviews, however many tokens are sent in its name.
    fn turn_of(&self, pod_uid: &str) -> Arc<tokio::sync::Mutex<()>> {
        let turns = &mut self.known().turns;
        turns.retain(|_, turn| turn.strong_count() > 0);
        let turn = turns
            .get(pod_uid)
            .and_then(Weak::upgrade)
            .unwrap_or_default();
        turns.insert(pod_uid.into(), Arc::downgrade(&turn));
        turn
    }

    async fn review(&self, token: &str, claims: &Claims, audience: &str) -> Result<(), String> {
        let turn = self.turn_of(&claims.pod_uid);
        let _turn = turn.lock().await;
        let _slot = self.reviews.acquire().await;
        let review = self.shared.client.review_token(token, audience).await;
        let review = review.map_err(|error| {
            format!("its token's key is not at /openid/v1/jwks, and a TokenReview failed: {error}")
        })?;
        claims.confirm(&review, audience)?;
        let (mut known, now) = (self.known(), Timestamp::now().as_second());
        known.reviewed.retain(|_, expires| *expires > now);
        known.reviewed.insert(digest(token, 64), claims.expires);
        if !known.has_logged_fallback {
            known.has_logged_fallback = true;
            tracing::info!(
                "the key of a proxy's token is not at /openid/v1/jwks; using TokenReview for such tokens"
            );
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn token(payload: &Value) -> String {
        format!(
            "header.{}.signature",
            BASE64_URL_SAFE_NO_PAD.encode(payload.to_string())
        )
    }

    fn bound() -> Value {
        json!({ "exp": 1, "kubernetes.io": { "namespace": "ns", "pod": { "name": "p", "uid": "1" }, "serviceaccount": { "name": "a" } } })
    }

    #[test]
    fn only_a_token_that_is_bound_to_a_pod_has_claims() {
        assert_eq!(
            Claims::read(&token(&bound())).unwrap().account,
            ObjectKey::new("ns", "a")
        );
        let mut unbound = bound();
        unbound["kubernetes.io"]["pod"] = Value::Null;
        for text in [
            token(&unbound),
            token(&json!([])),
            String::new(),
            "a.%.c".into(),
        ] {
            assert_eq!(Claims::read(&text), None);
        }
    }

    #[test]
    fn a_review_must_be_about_this_pod_and_this_audience() {
        let claims = Claims::read(&token(&bound())).unwrap();
        let confirmed = |change: Value| {
            let user = json!({ "username": "system:serviceaccount:ns:a", "extra": { "authentication.kubernetes.io/pod-uid": ["1"] } });
            let mut review = json!({ "authenticated": true, "audiences": ["us"], "user": user });
            json_patch::merge(&mut review, &change);
            claims
                .confirm(&TokenReviewStatus::deserialize(&review).unwrap(), "us")
                .is_ok()
        };
        assert!(confirmed(json!({})));
        for change in [
            json!({ "authenticated": null }),
            json!({ "audiences": ["the API server"] }),
            json!({ "user": { "username": "someone" } }),
            json!({ "user": { "extra": { "authentication.kubernetes.io/pod-uid": ["2"] } } }),
        ] {
            assert!(!confirmed(change.clone()), "{change}");
        }
    }
}
