//! What the controller does for `oidc`. A whole login is among the tests that need no cluster.

use gatewright_e2e::*;
use jsonwebtoken::{Algorithm, EncodingKey, crypto};

use crate::*;

const PASSWORD: &str = "the-proxys-password";

/// Adds a route for `NAME.test`, and returns its policy.
pub fn protect(gateway: &Gateway, name: &str, provider: Value) -> Value {
    let secret = json!({ "stringData": { "client-secret": PASSWORD } });
    api::apply("Secret", &gateway.ns, "client", secret);
    let login = json!({ "provider": provider, "clientID": "app", "clientSecret": { "name": "client" }, "disableTokenEncryption": true });
    let spec = json!({ "targetRefs": [target("HTTPRoute", name)], "oidc": login });
    let policy = api::apply("SecurityPolicy", &gateway.ns, name, json!({ "spec": spec }));
    gateway.route(name, json!({ "hostnames": [format!("{name}.test")] }));
    policy
}

/// The header of a browser that has logged in, with Envoy Gateway's names for the cookies.
pub fn session(policy: &Value, host: &str, key: &str) -> String {
    let fnv = |hash: u32, byte: u8| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    let id = uid(policy).bytes().fold(0x811c_9dc5, fnv);
    let (expires, token) = ("4000000000", "token");
    let signed = format!("{host}\n{expires}\n{token}\n\n");
    let key = EncodingKey::from_secret(key.as_bytes());
    let hmac = crypto::sign(signed.as_bytes(), &key, Algorithm::HS256).unwrap();
    let hmac = hmac.replace('-', "+").replace('_', "/");
    format!(
        "Cookie: OauthHMAC-{id:x}={hmac}=; OauthExpires-{id:x}={expires}; AccessToken-{id:x}={token}"
    )
}

#[test]
fn a_providers_outage_closes_no_working_route_even_over_a_restart() {
    let world = World::new("login");
    let issuer = format!("http://id.{}.svc.cluster.local", world.ns);
    let provide = |page: &str| {
        let endpoints = json!({ "authorization_endpoint": format!("https://id.test/{page}"), "token_endpoint": format!("{issuer}/token") });
        servers::answering(&world, "id", &endpoints.to_string());
    };
    provide("login");
    let gateway = world.serving(json!({}));
    let leads_to = |host: &str, page: &str| {
        let location = format!("location: https://id.test/{page}?");
        gateway
            .request(&format!("{host}.test/"))
            .headers
            .contains(&location)
    };
    protect(&gateway, "admin", json!({ "issuer": issuer }));
    wait_until("the login", || leads_to("admin", "login"));
    wait_until("the endpoints to be stored", || {
        api::get("Secret", &world.system, "gatewright-identity-providers")["data"].is_object()
    });

    let seen = protection::statuses_during(&gateway.address(), &[], || {
        servers::stop(&world, "id");
        // The control: this one has never answered.
        let unknown = json!({ "issuer": format!("{issuer}/other") });
        world.while_stopped(|| drop(protect(&gateway, "late", unknown)));
        gateway.wait_status("late.test/", 500);
        let message = gateway.wait_entry("SecurityPolicy", "late", "Accepted", "Invalid");
        assert!(message.contains("oidc.provider.issuer"), "{message}");
        gateway.wait_entry("SecurityPolicy", "admin", "Accepted", "Accepted");
        assert!(leads_to("admin", "login"));

        provide("moved");
        wait_until("both to be asked again", || {
            leads_to("admin", "moved") && leads_to("late", "moved")
        });
    });
    assert_eq!(seen, [302]);
    assert!(!world.logs().contains(PASSWORD));
}
