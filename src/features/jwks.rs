//! Whether Envoy can use a JSON Web Key Set. Our own check can name the field, and needs no
//! proxy.

use base64::{
    Engine,
    prelude::{BASE64_URL_SAFE, BASE64_URL_SAFE_NO_PAD},
};
use rustls::crypto::{SupportedKxGroup, ring::kx_group};
use serde::Deserialize;
use serde_json::Value;

/// In bytes. That is room for about 60 keys with their certificates.
const MAX_SIZE: usize = 128 << 10;
/// To check a point takes up to a millisecond, and one good key is enough.
const MAX_POINTS_CHECKED: usize = 4;
/// In bytes: 1024 to 8192 bits.
const RSA_MODULUS: std::ops::RangeInclusive<usize> = 128..=1024;
/// 65537 and 3, big-endian.
const RSA_EXPONENTS: [&[u8]; 2] = [&[1, 0, 1], &[3]];
const ED25519_KEY: usize = 32;
const P521_COORDINATE: usize = 66;
/// SEC 1's first byte for a point with both coordinates.
const UNCOMPRESSED_POINT: u8 = 4;

#[derive(Deserialize)]
struct KeySet {
    keys: Vec<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Key {
    kty: String,
    alg: String,
    crv: String,
    n: String,
    e: String,
    x: String,
    y: String,
    k: String,
}

/// Returns the set as plain JSON, which Envoy's parser reads as ours does. Envoy skips the keys
/// that it cannot load, so one good key is enough. The errors are fixed text, since a key may be a
/// secret.
pub fn checked(text: &str) -> Result<String, &'static str> {
    if text.len() > MAX_SIZE {
        return Err("is larger than the limit of 128 KiB");
    }
    let KeySet { keys } = serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .map_err(|_| "not a JSON object with a list of keys")?;
    let keys: Vec<_> = keys.into_iter().filter_map(plain_fields).collect();
    let (points, others): (Vec<_>, Vec<_>) = keys
        .iter()
        .filter_map(|key| Key::deserialize(key).ok())
        .partition(|key| key.kty == "EC" && matches!(&*key.crv, "P-256" | "P-384"));
    let mut to_check = others.iter().chain(points.iter().take(MAX_POINTS_CHECKED));
    if !to_check.any(is_usable) {
        return Err("has no valid RSA, P-256, P-384, P-521, Ed25519 or HMAC key");
    }
    Ok(serde_json::json!({ "keys": keys }).to_string())
}

/// Envoy reads only a key's strings.
fn plain_fields(key: Value) -> Option<Value> {
    let Value::Object(mut fields) = key else {
        return None;
    };
    fields.retain(|_, value| value.is_string());
    Some(fields.into())
}

fn is_usable(key: &Key) -> bool {
    let allows = |algorithms: &[&str]| key.alg.is_empty() || algorithms.contains(&key.alg.as_str());
    let is_on_curve = |curve: &dyn SupportedKxGroup| {
        let point = [vec![UNCOMPRESSED_POINT], bytes(&key.x), bytes(&key.y)].concat();
        bytes(&key.x).len() == bytes(&key.y).len() && curve.start_and_complete(&point).is_ok()
    };
    match (key.kty.as_str(), key.crv.as_str()) {
        ("RSA", _) => {
            allows(&["RS256", "RS384", "RS512", "PS256", "PS384", "PS512"])
                && is_modulus(&bytes(&key.n))
                && RSA_EXPONENTS.contains(&&*bytes(&key.e))
        }
        ("EC", "P-256") => allows(&["ES256"]) && is_on_curve(kx_group::SECP256R1),
        ("EC", "P-384") => allows(&["ES384"]) && is_on_curve(kx_group::SECP384R1),
        // ring lacks this curve, so whether the point is on it is left to Envoy.
        ("EC", "P-521") => {
            allows(&["ES512"])
                && [&key.x, &key.y].map(|each| bytes(each).len()) == [P521_COORDINATE; 2]
        }
        ("OKP", "Ed25519") => allows(&["EdDSA"]) && bytes(&key.x).len() == ED25519_KEY,
        ("oct", _) => allows(&["HS256", "HS384", "HS512"]) && !bytes(&key.k).is_empty(),
        _ => false,
    }
}

/// Empty if it is not base64. Envoy takes all of the padding or none of it.
fn bytes(text: &str) -> Vec<u8> {
    BASE64_URL_SAFE_NO_PAD
        .decode(text)
        .or_else(|_| BASE64_URL_SAFE.decode(text))
        .unwrap_or_default()
}

fn is_modulus(big_endian: &[u8]) -> bool {
    let significant = big_endian.iter().skip_while(|byte| **byte == 0).count();
    RSA_MODULUS.contains(&significant) && big_endian.last().is_some_and(|last| last % 2 == 1)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{api::Kind, harness::Harness};

    fn point(curve: &dyn SupportedKxGroup, name: &str) -> Value {
        let exchange = curve.start().unwrap();
        let coordinates = &exchange.pub_key()[1..];
        let (x, y) = coordinates.split_at(coordinates.len() / 2);
        json!({ "kty": "EC", "crv": name, "x": BASE64_URL_SAFE_NO_PAD.encode(x), "y": BASE64_URL_SAFE_NO_PAD.encode(y) })
    }

    fn rsa(modulus: &[u8]) -> Value {
        json!({ "kty": "RSA", "n": BASE64_URL_SAFE_NO_PAD.encode(modulus), "e": "AQAB" })
    }

    fn with(mut key: Value, field: &str, value: impl Into<Value>) -> Value {
        key[field] = value.into();
        key
    }

    #[test]
    fn envoy_takes_each_set_that_passes() {
        let keys = [
            rsa(&[0xff; 128]),
            with(rsa(&[0xff; 1024]), "alg", "PS512"),
            with(rsa(&[0xff; 256]), "e", "Aw"),
            with(rsa(&[0xff; 256]), "kid", 7),
            point(kx_group::SECP256R1, "P-256"),
            point(kx_group::SECP384R1, "P-384"),
            json!({ "kty": "OKP", "crv": "Ed25519", "x": BASE64_URL_SAFE_NO_PAD.encode([7; 32]) }),
            json!({ "kty": "oct", "k": "eA==", "alg": "" }),
        ];
        let provider = |key: &Value| {
            let set = json!({ "keys": [{ "kty": "unknown" }, 1, key, { "kty": "RSA" }] });
            json!({ "name": "id", "localJWKS": { "inline": set.to_string() } })
        };
        let providers: Vec<_> = keys.iter().map(provider).collect();
        let harness = Harness::with_policy(
            Kind::SecurityPolicy,
            json!({ "jwt": { "providers": providers } }),
        );
        assert!(
            !harness.envoy().is_closed("app"),
            "{}",
            harness.refusal(Kind::SecurityPolicy)
        );
    }

    #[test]
    fn a_set_with_no_usable_key_is_refused() {
        let p256 = point(kx_group::SECP256R1, "P-256");
        for key in [
            rsa(&[0xfe; 256]),
            rsa(&[0xff; 16]),
            with(rsa(&[0xff; 256]), "e", "BQ"),
            with(rsa(&[0xff; 256]), "alg", "ES256"),
            with(p256.clone(), "y", BASE64_URL_SAFE_NO_PAD.encode([1; 32])),
            with(p256, "alg", "ES384"),
            json!({ "kty": "oct", "k": "" }),
            json!({ "kty": "oct", "k": "eA=" }),
            json!({ "kty": "oct", "k": "not base64!" }),
        ] {
            assert!(
                checked(&json!({ "keys": [key] }).to_string()).is_err(),
                "{key}"
            );
        }
    }
}
