//! What OpenID Connect sessions are signed with. The Secret is a stored format.

use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::jiff::Timestamp;

use super::{Content, Entries};
use crate::{
    api::{Kind, ObjectKey},
    controller::{backoff::Backoff, state::Shared},
    json::text,
    model::{InheritedKey, SessionKeys, random_key},
};

// The keys are in base64, inside the Secret's own.
const OWN: &str = "key";
const INHERITED: &str = "inherited-key";
const SINCE: &str = "inherited-at";

pub struct Keys {
    /// What the Envoy Gateway that is being taken over has.
    theirs: Option<Vec<u8>>,
    known: Option<SessionKeys>,
}

impl Keys {
    pub async fn new(shared: &Shared) -> Self {
        let theirs = match &shared.installation.take_over_from {
            Some(namespace) => envoy_gateways(shared, namespace).await,
            None => None,
        };
        Self {
            theirs,
            known: None,
        }
    }

    /// The key that has yet to be inherited.
    fn lacking(&self, keys: &SessionKeys) -> Option<&Vec<u8>> {
        let inherited = keys.inherited.as_ref().map(|inherited| &inherited.key);
        self.theirs
            .as_ref()
            .filter(|theirs| inherited != Some(theirs))
    }
}

async fn envoy_gateways(shared: &Shared, namespace: &str) -> Option<Vec<u8>> {
    let key = ObjectKey::new(namespace, "envoy-oidc-hmac");
    let mut backoff = Backoff::default();
    loop {
        match shared.client.get(Kind::Secret, &key).await {
            Ok(secret) => return decoded(text(&secret?, &["data", "hmac-secret"])),
            // Roles that were written by hand for an earlier release lack this right.
            Err(error) if error.is_forbidden() => {
                tracing::warn!("Envoy Gateway's OIDC sessions will end: {error}");
                return None;
            }
            Err(error) => backoff.fail(&format!("read Secret {key}"), &error).await,
        }
    }
}

fn decoded(text: &str) -> Option<Vec<u8>> {
    BASE64_STANDARD
        .decode(text)
        .ok()
        .filter(|key| !key.is_empty())
}

fn decode(stored: &Entries) -> Option<SessionKeys> {
    let key = |name| decoded(stored.get(name)?);
    let inherited = key(INHERITED).zip(stored.get(SINCE).cloned());
    Some(SessionKeys {
        own: key(OWN)?,
        inherited: inherited.map(|(key, since)| InheritedKey { key, since }),
    })
}

fn encode(keys: SessionKeys) -> Entries {
    let mut entries = Entries::from([(OWN.into(), BASE64_STANDARD.encode(keys.own))]);
    if let Some(InheritedKey { key, since }) = keys.inherited {
        entries.extend([
            (INHERITED.into(), BASE64_STANDARD.encode(key)),
            (SINCE.into(), since),
        ]);
    }
    entries
}

impl Content for Keys {
    fn suffix(&self) -> &'static str {
        "session-keys"
    }

    fn take_in(&mut self, shared: &Shared, stored: &Entries) {
        let Some(keys) = decode(stored) else { return };
        // Until then logins cannot be enforced, which holds the takeover back.
        if self.lacking(&keys).is_none() {
            shared.state().engine.put_session_keys(keys.clone());
        }
        self.known = Some(keys);
    }

    fn wanted(&mut self, _: &Shared) -> Entries {
        let mut keys = self.known.clone().unwrap_or_else(|| SessionKeys {
            own: random_key(),
            inherited: None,
        });
        if let Some(key) = self.lacking(&keys) {
            keys.inherited = Some(InheritedKey {
                key: key.clone(),
                since: Timestamp::now().strftime("%FT%TZ").to_string(),
            });
        }
        encode(keys)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_format_opens_and_only_older_policies_have_the_inherited_key() {
        let stored = [
            (OWN, "b3du"),
            (INHERITED, "dGhlaXJz"),
            (SINCE, "2026-01-02T03:04:05Z"),
        ];
        let stored = Entries::from(stored.map(|(name, value)| (name.into(), value.into())));
        let keys = decode(&stored).unwrap();
        assert_eq!(keys.of_policy("a", "2026-01-02T03:04:05Z"), b"theirs");
        let [one, other] = ["a", "b"].map(|uid| keys.of_policy(uid, "2026-01-02T03:04:06Z"));
        assert_eq!(
            BASE64_STANDARD.encode(&one),
            "wRhPW8h9n8RP0aMKVU8bPHMmVjoNECVvJltBw0jigsE="
        );
        assert_ne!(one, other);
        assert_eq!(encode(keys), stored);
        assert!(decode(&Entries::from([(OWN.into(), String::new())])).is_none());
    }
}
