//! A listener is not served without what its ClientTrafficPolicy strips or rejects.

use serde_json::{Value, json};

use crate::{
    api::Kind,
    harness::objects::{Harness, certificate, merged},
    model::Condition,
};

const CLIENT: Kind = Kind::ClientTrafficPolicy;
const GATEWAY: (Kind, &str) = (Kind::Gateway, "eg");

fn stripping() -> Value {
    json!({ "headers": { "earlyRequestHeaders": { "remove": ["x-user"] } } })
}

fn invalid(spec: Value) -> Value {
    merged(
        spec,
        json!({ "timeout": { "http": { "idleTimeout": "soon" } } }),
    )
}

#[test]
fn an_invalid_policy_closes_its_listeners_only_if_it_strips_or_rejects() {
    let header = json!([{ "name": "x-user", "value": "nobody" }]);
    for (spec, closes) in [
        (stripping(), true),
        (
            json!({ "headers": { "lateResponseHeaders": { "remove": ["x-debug"] } } }),
            true,
        ),
        (
            json!({ "headers": { "earlyRequestHeaders": { "set": header } } }),
            true,
        ),
        (
            json!({ "headers": { "earlyRequestHeaders": ["x-user"] } }),
            true,
        ),
        (
            json!({ "headers": { "withUnderscoresAction": "DropHeader" } }),
            true,
        ),
        (
            json!({ "path": { "escapedSlashesAction": "RejectRequest" } }),
            true,
        ),
        (
            json!({ "clientIPDetection": { "customHeader": { "name": "x", "failClosed": true } } }),
            true,
        ),
        (
            json!({ "headers": { "earlyRequestHeaders": { "add": header, "remove": [] } } }),
            false,
        ),
        (json!({ "healthCheck": { "path": "/lb" } }), false),
    ] {
        let mut harness = Harness::with_policy(CLIENT, invalid(spec.clone()));
        assert_eq!(harness.envoy().is_closed("app"), closes, "{spec}");
        assert_ne!(harness.envoy().listener(9000).filter_chains[0].filters, []);
        harness.gateway(json!({ "annotations": { "gatewright.dev/waive-policies": "ClientTrafficPolicy/ns/policy" } }));
        assert!(!harness.envoy().is_closed("app"));
    }
}

#[test]
fn one_that_loses_to_an_equal_closes_unless_both_do_the_same() {
    let mut harness = Harness::with_policy(CLIENT, stripping());
    harness.policy(CLIENT, "second", GATEWAY, stripping());
    assert!(!harness.envoy().is_closed("app"));
    harness.policy(CLIENT, "policy", GATEWAY, json!({}));
    assert!(harness.envoy().is_closed("app"));
    assert!(
        harness
            .route_message("app", Condition::LOCKED)
            .contains("ClientTrafficPolicy/ns/second")
    );
}

#[test]
fn one_that_a_more_specific_policy_replaces_closes_nothing_there() {
    let mut harness = Harness::with_policy(CLIENT, invalid(stripping()));
    let listener = json!({ "kind": "Gateway", "name": "eg", "sectionName": "http" });
    harness.put(CLIENT, "own", json!({ "spec": { "targetRef": listener } }));
    assert!(!harness.envoy().is_closed("app"));
}

/// Namespaces `a` and `b` each have a ListenerSet `set` with one listener on port 8000.
fn with_tenants(protocol: &str) -> Harness {
    let mut harness = Harness::new();
    let spec = json!({
        "gatewayClassName": "class",
        "allowedListeners": { "namespaces": { "from": "All" } },
        "listeners": [{ "name": "http", "protocol": "HTTP", "port": 80 }],
    });
    harness.put(Kind::Gateway, "eg", json!({ "spec": spec }));
    for tenant in ["a", "b"] {
        let listener = json!({
            "name": "web",
            "protocol": protocol,
            "port": 8000,
            "hostname": format!("{tenant}.test"),
            "tls": { "certificateRefs": [{ "name": "tls" }] },
        });
        let spec =
            json!({ "parentRef": { "namespace": "ns", "name": "eg" }, "listeners": [listener] });
        harness.put(Kind::Secret, &format!("{tenant}/tls"), certificate());
        harness.put(
            Kind::ListenerSet,
            &format!("{tenant}/set"),
            json!({ "spec": spec }),
        );
        let spec =
            json!({ "parentRefs": [{ "kind": "ListenerSet", "name": "set" }], "rules": [{}] });
        harness.put(
            Kind::HTTPRoute,
            &format!("{tenant}/app"),
            json!({ "spec": spec }),
        );
    }
    harness
}

fn locked_tenants(harness: &Harness) -> [bool; 2] {
    ["a/app", "b/app"].map(|route| !harness.route_message(route, Condition::LOCKED).is_empty())
}

#[test]
fn a_tenants_invalid_policy_closes_only_its_own_listener() {
    let mut harness = with_tenants("HTTP");
    harness.policy(
        CLIENT,
        "a/policy",
        (Kind::ListenerSet, "set"),
        invalid(stripping()),
    );
    assert_eq!(locked_tenants(&harness), [true, false]);
}

const SET: (Kind, &str) = (Kind::ListenerSet, "set");

#[test]
fn a_policy_that_cannot_strip_on_anothers_plain_port_closes_its_own_listener() {
    let mut harness = with_tenants("HTTP");
    harness.policy(CLIENT, "b/policy", SET, stripping());
    assert_eq!(locked_tenants(&harness), [false, true]);
    harness.policy(
        CLIENT,
        "b/policy",
        SET,
        json!({ "healthCheck": { "path": "/lb" } }),
    );
    assert_eq!(locked_tenants(&harness), [false, false]);
}

#[test]
fn the_first_tenant_on_a_plain_port_cannot_take_the_gateways_stripping_from_the_next() {
    let mut harness = with_tenants("HTTP");
    harness.policy(CLIENT, "policy", GATEWAY, stripping());
    harness.policy(
        CLIENT,
        "a/policy",
        SET,
        json!({ "healthCheck": { "path": "/lb" } }),
    );
    assert_eq!(locked_tenants(&harness), [false, false]);
    assert_eq!(harness.accepted(CLIENT, "a/policy").reason, "Conflicted");
    assert_eq!(
        harness
            .envoy()
            .manager(8000)
            .early_header_mutation_extensions
            .len(),
        1
    );
}

#[test]
fn behind_tls_a_policy_keeps_stripping_whatever_the_first_tenant_does_to_the_port() {
    let mut harness = with_tenants("HTTPS");
    harness.policy(CLIENT, "b/policy", SET, stripping());
    let chains = |harness: &Harness| harness.envoy().listener(8000).filter_chains.clone();
    let before = chains(&harness);
    harness.policy(
        CLIENT,
        "a/policy",
        SET,
        json!({ "enableProxyProtocol": true }),
    );
    assert_eq!(locked_tenants(&harness), [false, false]);
    assert!(chains(&harness) == before);
}
