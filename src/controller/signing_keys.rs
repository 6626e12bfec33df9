//! The keys that the cluster signs ServiceAccount tokens with, as it last published them.

use std::time::{Duration, Instant};

use jsonwebtoken::{Algorithm, DecodingKey, Header, Validation, jwk::Jwk};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;

use crate::json::items;

/// An unknown key ID makes us ask the API server no more often than this.
const MIN_AGE: Duration = Duration::from_secs(2);
/// After this long, a key that the cluster has withdrawn stops working.
const MAX_AGE: Duration = Duration::from_mins(10);

/// Whether the key that a token names is among those that we have.
#[derive(Clone, Copy)]
pub enum Lookup {
    Hit,
    Miss,
}

#[derive(Default)]
pub struct SigningKeys {
    keys: Vec<Jwk>,
    asked: Option<Instant>,
}

impl SigningKeys {
    pub fn find(&self, id: Option<&str>) -> Option<DecodingKey> {
        let key = self
            .keys
            .iter()
            .find(|key| key.common.key_id.as_deref() == id)?;
        DecodingKey::from_jwk(key).ok()
    }

    pub fn is_refresh_due(&self, lookup: Lookup, now: Instant) -> bool {
        let age = match lookup {
            Lookup::Hit => MAX_AGE,
            Lookup::Miss => MIN_AGE,
        };
        self.asked
            .is_none_or(|asked| now.duration_since(asked) >= age)
    }

    /// Takes in a JSON Web Key Set. A key of a type that we do not know does not spoil the others.
    pub fn replace(&mut self, set: &Value, now: Instant) {
        self.asked = Some(now);
        self.keys = items(&set["keys"])
            .iter()
            .filter_map(|key| Jwk::deserialize(key).ok())
            .collect();
    }

    /// The keys stay, so that proxies can connect while the API server is down.
    pub fn note_failed_refresh(&mut self, now: Instant) {
        self.asked = Some(now);
    }
}

/// The token's header, if it names an algorithm that we can check with a published key.
pub fn checkable_header(token: &str) -> Option<Header> {
    let header = jsonwebtoken::decode_header(token).ok()?;
    match header.alg {
        Algorithm::RS256 | Algorithm::ES256 | Algorithm::ES384 => Some(header),
        _ => None,
    }
}

/// Checks a token's signature, expiry and audience.
pub fn check(
    token: &str,
    header: &Header,
    key: &DecodingKey,
    audience: &str,
) -> Result<(), String> {
    let mut validation = Validation::new(header.alg);
    validation.set_audience(&[audience]);
    validation.set_required_spec_claims(&["aud", "exp"]);
    match jsonwebtoken::decode::<IgnoredAny>(token, key, &validation) {
        Ok(_) => Ok(()),
        Err(_) => Err(format!(
            "its token has expired, is not for {audience}, or has a wrong signature"
        )),
    }
}

#[cfg(test)]
mod tests {
    use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
    use jsonwebtoken::EncodingKey;
    use rcgen::KeyPair;
    use serde_json::json;

    use super::*;

    const FAR_FUTURE: u64 = 10_000_000_000;

    struct Signer {
        id: &'static str,
        pair: KeyPair,
    }

    impl Signer {
        fn new(id: &'static str) -> Self {
            Self {
                id,
                pair: KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap(),
            }
        }

        fn published(&self) -> Value {
            // A P-256 point is a byte for its format, and then two coordinates.
            let (x, y) = self.pair.public_key_raw()[1..].split_at(32);
            json!({
                "kty": "EC",
                "crv": "P-256",
                "kid": self.id,
                "x": BASE64_URL_SAFE_NO_PAD.encode(x),
                "y": BASE64_URL_SAFE_NO_PAD.encode(y),
            })
        }

        fn sign(&self, claims: &Value) -> String {
            let mut header = Header::new(Algorithm::ES256);
            header.kid = Some(self.id.into());
            let key = EncodingKey::from_ec_der(&self.pair.serialize_der());
            jsonwebtoken::encode(&header, claims, &key).unwrap()
        }

        fn token(&self) -> String {
            self.sign(&json!({ "aud": ["us"], "exp": FAR_FUTURE }))
        }
    }

    fn accepts(keys: &SigningKeys, token: &str) -> bool {
        let header = checkable_header(token).unwrap();
        keys.find(header.kid.as_deref())
            .is_some_and(|key| check(token, &header, &key, "us").is_ok())
    }

    #[test]
    fn a_key_works_from_when_it_is_published_until_it_is_withdrawn() {
        let (old, new) = (Signer::new("old"), Signer::new("new"));
        let mut keys = SigningKeys::default();
        let mut publish = |published: Value| {
            keys.replace(&json!({ "keys": published }), Instant::now());
            [accepts(&keys, &old.token()), accepts(&keys, &new.token())]
        };
        assert_eq!(publish(json!([old.published()])), [true, false]);
        let unknown_type = json!({ "kty": "future" });
        assert_eq!(
            publish(json!([unknown_type, old.published(), new.published()])),
            [true, true]
        );
        assert_eq!(publish(json!([new.published()])), [false, true]);
    }

    #[test]
    fn a_token_must_be_current_for_us_and_signed_by_the_key_that_it_names() {
        let signer = Signer::new("key");
        let mut keys = SigningKeys::default();
        keys.replace(&json!({ "keys": [signer.published()] }), Instant::now());
        assert!(accepts(&keys, &signer.token()));
        assert!(!accepts(&keys, &Signer::new("key").token()));
        for claims in [
            json!({ "aud": ["us"], "exp": 1 }),
            json!({ "aud": ["us"] }),
            json!({ "aud": ["the API server"], "exp": FAR_FUTURE }),
            json!({ "exp": FAR_FUTURE }),
        ] {
            assert!(!accepts(&keys, &signer.sign(&claims)), "{claims}");
        }
    }

    #[test]
    fn an_unknown_key_brings_a_refresh_forward_and_a_failed_one_keeps_the_keys() {
        let start = Instant::now();
        let signer = Signer::new("key");
        let mut keys = SigningKeys::default();
        let due = |keys: &SigningKeys, age: Duration| {
            [Lookup::Miss, Lookup::Hit].map(|lookup| keys.is_refresh_due(lookup, start + age))
        };
        assert_eq!(due(&keys, Duration::ZERO), [true, true]);
        keys.replace(&json!({ "keys": [signer.published()] }), start);
        assert_eq!(due(&keys, MIN_AGE / 2), [false, false]);
        assert_eq!(due(&keys, MIN_AGE), [true, false]);
        assert_eq!(due(&keys, MAX_AGE), [true, true]);
        keys.note_failed_refresh(start + MAX_AGE);
        assert_eq!(due(&keys, MAX_AGE), [false, false]);
        assert!(accepts(&keys, &signer.token()));
    }
}
