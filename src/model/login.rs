//! What an OpenID Connect login needs from outside its policy.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::ca::CaBundle;

/// An identity provider to ask for its endpoints.
#[derive(Clone, Debug, PartialEq)]
pub struct Issuer {
    /// Of the policy. No namespace gets an answer that was found for another.
    pub namespace: Arc<str>,
    pub url: String,
    /// `None` trusts the controller's own roots.
    pub ca: Option<Arc<CaBundle>>,
}

impl Issuer {
    /// What its endpoints are stored under.
    pub fn id(&self) -> String {
        let ca = self.ca.as_ref().map_or("", |ca| &ca.name);
        format!("{} {} {ca}", self.namespace, self.url)
    }
}

/// A part of a provider's `openid-configuration`, and a stored format.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[expect(clippy::struct_field_names, reason = "OpenID Connect names them")]
pub struct LoginEndpoints {
    pub authorization_endpoint: String,
    pub token_endpoint: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end_session_endpoint: Option<String>,
}

/// What sessions' cookies are signed with. It has no `Debug`, so that it cannot reach a log.
#[derive(Clone, PartialEq)]
pub struct SessionKeys {
    pub own: Vec<u8>,
    pub inherited: Option<InheritedKey>,
}

/// Envoy Gateway's.
#[derive(Clone, PartialEq)]
pub struct InheritedKey {
    pub key: Vec<u8>,
    /// When it was taken over. RFC 3339 in UTC, so it sorts as text.
    pub since: String,
}

impl SessionKeys {
    /// Each policy has its own, or a session of one would do for another, and whoever runs a proxy
    /// could forge all. Those from before a takeover keep the one that their sessions have.
    pub fn of_policy(&self, uid: &str, created: &str) -> Vec<u8> {
        match &self.inherited {
            Some(InheritedKey { key, since }) if created <= since.as_str() => key.clone(),
            _ => {
                let key = ring::hmac::Key::new(ring::hmac::HMAC_SHA256, &self.own);
                ring::hmac::sign(&key, uid.as_bytes()).as_ref().to_vec()
            }
        }
    }
}

pub fn random_key() -> Vec<u8> {
    let key = ring::rand::generate::<[u8; 32]>(&ring::rand::SystemRandom::new());
    key.expect("the system has random numbers").expose().into()
}
