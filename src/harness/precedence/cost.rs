//! A policy causes work only where it can apply.

use serde_json::{Value, json};

use super::{BACKEND, GATEWAY, rerun_routes, timeout};
use crate::{
    api::Kind,
    harness::objects::{Harness, key, merged},
};

fn on_route(name: &str, limit: &str) -> Value {
    let target = json!({ "targetRef": { "kind": "HTTPRoute", "name": name } });
    json!({ "spec": merged(timeout(limit), target) })
}

#[test]
fn editing_one_of_many_routes_policies_concerns_that_route_and_that_policy() {
    let mut harness = Harness::new();
    harness.policy(BACKEND, "wide", GATEWAY, timeout("9s"));
    for index in 0..3000 {
        let name = format!("r{index}");
        let spec = json!({ "parentRefs": [{ "name": "eg", "sectionName": "http" }], "hostnames": [format!("{name}.test")], "rules": [{}] });
        let key = key(BACKEND, &name);
        harness
            .engine
            .put(Kind::HTTPRoute, &key, Some(&json!({ "spec": spec })));
        harness
            .engine
            .put(BACKEND, &key, Some(&on_route(&name, "1s")));
    }
    harness.settle();
    // Each unit that runs reports its route, or the policies that it has a verdict on.
    let outcome = harness.put(BACKEND, "r7", on_route("r7", "2s"));
    let expected = [
        (Kind::Gateway, "eg"),
        (Kind::HTTPRoute, "r7"),
        (BACKEND, "r7"),
    ];
    assert_eq!(
        Vec::from_iter(outcome.report),
        expected.map(|(kind, name)| (kind, key(kind, name)))
    );
    assert_eq!(
        harness
            .engine
            .verdicts(BACKEND, &key(BACKEND, "wide"))
            .count(),
        1
    );
}

#[test]
fn a_selector_for_other_namespaces_concerns_only_those_that_grant_it_access() {
    let mut harness = Harness::new();
    let selector = json!({ "kind": "HTTPRoute", "namespaces": { "from": "All" } });
    let policy = json!({ "spec": { "targetSelectors": [selector] } });
    assert!(
        harness
            .put(BACKEND, "team/first", policy.clone())
            .report
            .is_empty()
    );

    let mut grant = |kind: Kind| {
        let from = json!({ "group": kind.group(), "kind": kind, "namespace": "team" });
        let to = json!({ "group": Kind::HTTPRoute.group(), "kind": "HTTPRoute" });
        harness.put(
            Kind::ReferenceGrant,
            "grant",
            json!({ "spec": { "from": [from], "to": [to] } }),
        )
    };
    assert!(grant(Kind::HTTPRoute).report.is_empty());
    assert_eq!(rerun_routes(&grant(BACKEND)), ["app"]);
    assert!(harness.accepted(BACKEND, "team/first").status);
    assert!(
        harness
            .put(BACKEND, "stranger/second", policy)
            .report
            .is_empty()
    );
}

#[test]
fn a_policy_on_a_class_counts_only_if_envoy_gateway_applied_it_to_a_fleet() {
    let mut harness = Harness::new();
    let policy = |accepted: &str| {
        json!({
            "spec": { "targetRef": { "kind": "GatewayClass", "name": "class" } },
            "status": { "ancestors": [{ "conditions": [{ "type": "Accepted", "status": accepted }] }] },
        })
    };
    let losses = |harness: &Harness| harness.engine.losses(&key(Kind::Gateway, "eg")).len();
    harness.put(Kind::SecurityPolicy, "stranger/other-kind", policy("True"));
    harness.put(Kind::EnvoyPatchPolicy, "stranger/disabled", policy("False"));
    harness.put(Kind::EnvoyPatchPolicy, "stranger/applied", policy("True"));
    assert_eq!(losses(&harness), 0);

    harness.put(
        Kind::EnvoyProxy,
        "fleet",
        json!({ "spec": { "mergeGateways": true } }),
    );
    let reference = json!({ "namespace": "ns", "name": "fleet" });
    let spec = json!({ "controllerName": "gatewright.dev/controller", "parametersRef": reference });
    harness.put(Kind::GatewayClass, "class", json!({ "spec": spec }));
    assert_eq!(losses(&harness), 1);
}
