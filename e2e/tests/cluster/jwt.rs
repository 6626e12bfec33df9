//! SecurityPolicy's `jwt`, and that it comes and goes without touching other routes.

use std::io::Read;

use gatewright_e2e::*;
use jsonwebtoken::{EncodingKey, Header};

use crate::{
    protection::{admin, statuses_during},
    routing::{assert_echoes, websocket},
    *,
};

/// Two HMAC keys, each as its bytes and in base64.
const OLD_KEY: (&str, &str) = ("old-secret", "b2xkLXNlY3JldA");
const NEW_KEY: (&str, &str) = ("new-secret", "bmV3LXNlY3JldA");

fn key_set(keys: &[(&str, &str)]) -> String {
    let keys: Vec<_> = keys
        .iter()
        .map(|(_, encoded)| json!({ "kty": "oct", "k": encoded }))
        .collect();
    json!({ "keys": keys }).to_string()
}

fn bearer((secret, _): (&str, &str), issuer: &str) -> String {
    let claims = json!({ "iss": issuer, "sub": "subject" });
    let token = jsonwebtoken::encode(
        &Header::default(),
        &claims,
        &EncodingKey::from_secret(secret.as_bytes()),
    );
    format!("Authorization: Bearer {}", token.unwrap())
}

fn protect(world: &World, keys: Value) {
    let provider = json!({ "name": "id", "issuer": "id", "claimToHeaders": [{ "header": "x-user", "claim": "sub" }] });
    let spec = json!({ "targetRefs": [target("HTTPRoute", "admin")], "jwt": { "providers": [merged(provider, keys)] } });
    world.apply("SecurityPolicy", "login", json!({ "spec": spec }));
}

#[test]
fn a_policy_comes_changes_and_goes_without_opening_its_route_or_closing_a_connection() {
    let world = World::new("jwt");
    let gateway =
        world.serving(json!({ "shutdown": { "drainTimeout": "3s", "minDrainDuration": "1s" } }));
    gateway.route("admin", json!({ "hostnames": ["admin.test"] }));
    let address = gateway.address();
    let (old, new) = (bearer(OLD_KEY, "id"), bearer(NEW_KEY, "id"));
    let store = |keys: &[(&str, &str)]| {
        world.apply(
            "ConfigMap",
            "keys",
            json!({ "data": { "jwks": key_set(keys) } }),
        )
    };
    let (mut socket, load) = (websocket(&gateway), Load::start(&address));

    // No request with a good token meets a route whose provider has not come yet.
    store(&[OLD_KEY]);
    let with_token = statuses_during(&address, &[&old], || {
        protect(
            &world,
            json!({ "localJWKS": { "type": "ValueRef", "valueRef": { "name": "keys" } } }),
        );
        gateway.wait_status("admin.test/", 401);
    });
    assert_eq!(with_token, [200]);
    gateway.wait_entry("SecurityPolicy", "login", "Accepted", "Accepted");
    assert_eq!(
        admin(&address, &[&old, "X-User: forged"]).json()["headers"]["X-User"],
        json!(["subject"])
    );
    assert_eq!(
        [&new, &bearer(OLD_KEY, "other")].map(|token| admin(&address, &[token]).status),
        [401, 401]
    );

    let without_token = statuses_during(&address, &[], || {
        store(&[NEW_KEY]);
        wait_until("the new key to replace the old", || {
            [&old, &new].map(|token| admin(&address, &[token]).status) == [401, 200]
        });
        world.while_stopped(|| {
            drop(gateway.route(
                "again",
                json!({ "hostnames": ["again.test"], "rules": [{}] }),
            ));
        });
        gateway.wait_status("again.test/", 500);
        world.delete("ConfigMap", "keys");
        gateway.wait_status("admin.test/", 500);
        assert!(
            gateway
                .wait_entry("SecurityPolicy", "login", "Accepted", "Invalid")
                .contains("localJWKS.valueRef")
        );
        store(&[NEW_KEY]);
        gateway.wait_status("admin.test/", 401);
    });
    assert_eq!(without_token, [401, 500]);

    // A new stream cannot know which providers the old routes name, so it may refuse them with 403
    // for a moment.
    let mut without_token = statuses_during(&address, &[], || {
        world.while_stopped(|| world.delete("ConfigMap", "keys"));
        gateway.wait_status("admin.test/", 500);
        store(&[NEW_KEY]);
        gateway.wait_status("admin.test/", 401);
    });
    without_token.retain(|status| *status != 403);
    assert_eq!(without_token, [401, 500]);

    let with_token = statuses_during(&address, &[&new], || {
        world.delete("SecurityPolicy", "login");
        gateway.wait_status("admin.test/", 200);
    });
    assert_eq!(with_token, [200]);
    load.assert_no_failure();
    assert_echoes(&mut socket);
    assert_eq!(world.metric("xds_rejections"), 0.0);

    // The control: an edit of the listener does close the connection.
    let spec =
        json!({ "targetRefs": [target("Gateway", "eg")], "path": { "disableMergeSlashes": true } });
    world.apply("ClientTrafficPolicy", "edge", json!({ "spec": spec }));
    assert_eq!(socket.0.read(&mut [0]).unwrap(), 0);
}

#[test]
fn each_supported_envoy_starts_protected_and_fetches_keys_by_url_or_from_a_service() {
    let world = World::new("jwks");
    servers::answering(&world, "keys", &key_set(&[NEW_KEY]));
    let gateway = world.serving(json!({}));
    gateway.route("admin", json!({ "hostnames": ["admin.test"] }));
    let (address, token) = (gateway.address(), bearer(NEW_KEY, "id"));
    let by_url =
        json!({ "remoteJWKS": { "uri": format!("http://keys.{}.svc.cluster.local/", world.ns) } });
    let by_service =
        json!({ "remoteJWKS": { "uri": "http://id.test/", "backendRefs": to("keys") } });
    // Another tenant's claim header is the one that this route's token comes in.
    let provider = json!({ "name": "id", "localJWKS": { "inline": key_set(&[OLD_KEY]) } });
    let provider = merged(
        provider,
        json!({ "claimToHeaders": [{ "header": "authorization", "claim": "sub" }] }),
    );
    let spec = json!({ "targetRefs": [target("HTTPRoute", "echo")], "jwt": { "optional": true, "providers": [provider] } });
    world.apply("SecurityPolicy", "other", json!({ "spec": spec }));
    protect(&world, by_url.clone());
    gateway.wait_status("admin.test/", 401);

    let without_token = statuses_during(&address, &[], || {
        for image in envoy_images() {
            gateway.set_parameters(deployment(json!({ "container": { "image": image } })));
            gateway.wait_pods(1, |pod| pod["spec"]["containers"][0]["image"] == image);
            for keys in [&by_service, &by_url] {
                // Keys that do not fit come between, so that each source is seen to work.
                protect(
                    &world,
                    json!({ "localJWKS": { "inline": key_set(&[OLD_KEY]) } }),
                );
                wait_until("the token to be refused", || {
                    admin(&address, &[&token]).status == 401
                });
                protect(&world, keys.clone());
                wait_until("the fetched key to be used", || {
                    admin(&address, &[&token]).status == 200
                });
            }
            let seen = admin(&address, &[&token, "X-User: forged"]).json();
            assert_eq!(seen["headers"]["X-User"], json!(["subject"]));
            assert!(!seen.to_string().contains("Gatewright-Claim"), "{seen}");
            let anonymous = http::get(&address, 80, "/", &["Authorization: forged"]);
            assert_eq!(
                (
                    anonymous.status,
                    &anonymous.json()["headers"]["Authorization"]
                ),
                (200, &Value::Null)
            );
        }
    });
    assert_eq!(without_token, [401]);
    assert_eq!(world.metric("xds_rejections"), 0.0);
}

#[test]
fn a_slip_in_a_target_is_refused_rather_than_leaving_it_open() {
    let world = World::uninstalled("slip");
    for (spec, field) in [
        (
            json!({ "targetRefs": [{ "kind": "HTTPRoute", "nmae": "admin" }] }),
            "spec.targetRefs[0].name",
        ),
        (
            json!({ "targetRef": { "kind": "HttpRoute", "name": "admin" } }),
            "spec.targetRef.kind",
        ),
        (
            json!({ "targetSelectors": [{ "kind": "HTTPRoute", "matchLabels": { "login": true } }] }),
            "matchLabels.login",
        ),
    ] {
        let policy = api::object(
            "SecurityPolicy",
            &world.ns,
            "login",
            json!({ "spec": spec }),
        );
        let (_, message) = api::try_apply("test", &policy).unwrap_err();
        assert!(message.contains(field), "{message}");
    }
}
