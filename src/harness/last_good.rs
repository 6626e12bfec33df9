//! A listener whose Secret turns bad.

use serde_json::{Value, json};

use super::objects::{Harness, certificate, merged};
use crate::{api::Kind, model::Listener};

fn broken() -> Value {
    merged(
        certificate(),
        json!({ "stringData": { "tls.key": "lost" } }),
    )
}

fn https(harness: &Harness) -> &Listener {
    &harness.engine.proxies().next().unwrap().frame.listeners[1]
}

/// Its Secret is in another namespace, and has just turned bad.
fn serving_last_good() -> Harness {
    let mut harness = Harness::new();
    let from = json!({ "group": Kind::Gateway.group(), "kind": "Gateway", "namespace": "ns" });
    let grant = json!({ "spec": { "from": [from], "to": [{ "group": "", "kind": "Secret" }] } });
    harness.put(Kind::ReferenceGrant, "keys/grant", grant);
    harness.put(Kind::Secret, "keys/tls", certificate());
    use_granted_secret(&mut harness);
    let before = harness.envoy().secrets;
    harness.put(Kind::Secret, "keys/tls", broken());
    assert_eq!(harness.envoy().secrets, before);
    harness
}

fn use_granted_secret(harness: &mut Harness) {
    let tls = json!({ "certificateRefs": [{ "namespace": "keys", "name": "tls" }] });
    let listeners = json!([
        { "name": "http", "protocol": "HTTP", "port": 80 },
        { "name": "https", "protocol": "HTTPS", "port": 443, "tls": tls },
    ]);
    harness.put(
        Kind::Gateway,
        "eg",
        json!({ "spec": { "gatewayClassName": "class", "listeners": listeners } }),
    );
}

#[test]
fn it_says_so_until_the_secret_is_mended() {
    let mut harness = serving_last_good();
    let message = &https(&harness).unresolved.as_ref().unwrap().message;
    assert!(
        message.starts_with("tls.certificateRefs[0]: Secret keys/tls: tls.key"),
        "{message}"
    );
    assert!(
        message.ends_with("at most until 4096-01-01T00:00:00Z"),
        "{message}"
    );
    harness.put(Kind::Secret, "keys/tls", certificate());
    assert_eq!(https(&harness).unresolved, None);
    assert!(harness.engine.last_good_certificates().is_empty());
}

#[test]
fn it_stops_with_the_certificates_validity_the_secret_or_the_grant() {
    let made_again = merged(broken(), json!({ "metadata": { "uid": "another" } }));
    let endings: [&dyn Fn(&mut Harness); 4] = [
        &|harness| harness.engine.expire_certificates(i64::MAX),
        &|harness| drop(harness.put(Kind::Secret, "keys/tls", Value::Null)),
        &|harness| drop(harness.put(Kind::Secret, "keys/tls", made_again.clone())),
        &|harness| drop(harness.put(Kind::ReferenceGrant, "keys/grant", Value::Null)),
    ];
    for end in endings {
        let mut harness = serving_last_good();
        harness.engine.expire_certificates(0);
        harness.settle();
        assert!(https(&harness).is_serving());
        end(&mut harness);
        harness.settle();
        assert!(!https(&harness).is_serving() && harness.envoy().secrets.is_empty());
    }
}

#[test]
fn another_process_serves_the_same_from_what_is_stored() {
    let first = serving_last_good();
    let mut second = serving_last_good();
    second.gateway(json!({}));
    use_granted_secret(&mut second);
    assert!(!https(&second).is_serving());

    second.gateway(json!({}));
    second
        .engine
        .restore_certificates(first.engine.last_good_certificates());
    use_granted_secret(&mut second);
    assert_eq!(second.envoy().secrets, first.envoy().secrets);
}
