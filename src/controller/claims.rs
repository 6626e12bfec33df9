//! What a ServiceAccount token says of itself.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde::Deserialize;

use crate::{api::ObjectKey, client::TokenReviewStatus};

#[derive(Debug, PartialEq)]
pub struct Claims {
    pub pod: ObjectKey,
    pub pod_uid: String,
    pub account: ObjectKey,
    /// Unix time.
    pub expires: i64,
}

#[derive(Deserialize)]
struct Payload {
    exp: i64,
    #[serde(rename = "kubernetes.io")]
    binding: Binding,
}

#[derive(Deserialize)]
struct Binding {
    namespace: String,
    pod: Pod,
    serviceaccount: ServiceAccount,
}

#[derive(Deserialize)]
struct Pod {
    name: String,
    uid: String,
}

#[derive(Deserialize)]
struct ServiceAccount {
    name: String,
}

impl Claims {
    /// Verifies nothing. `None` unless the token is bound to a pod.
    pub fn read(token: &str) -> Option<Self> {
        let payload = BASE64_URL_SAFE_NO_PAD
            .decode(token.split('.').nth(1)?)
            .ok()?;
        let Payload { exp, binding } = serde_json::from_slice(&payload).ok()?;
        Some(Self {
            pod: ObjectKey::new(&binding.namespace, &binding.pod.name),
            pod_uid: binding.pod.uid,
            account: ObjectKey::new(&binding.namespace, &binding.serviceaccount.name),
            expires: exp,
        })
    }

    /// Another of the cluster's authenticators may accept a token too, so the review must be about
    /// this pod.
    pub fn confirm(&self, review: &TokenReviewStatus, audience: &str) -> Result<(), String> {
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

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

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
