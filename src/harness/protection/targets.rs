//! Targets that cannot be read.

use serde_json::{Value, json};

use super::{SECURITY, enforced, login};
use crate::{
    api::Kind,
    harness::objects::{Harness, key, merged},
};

/// Route `app` has the label `mtls`, and route `other` has none.
fn labelled() -> Harness {
    let mut harness = Harness::new();
    harness.route("other", json!({}));
    let rule = json!({ "backendRefs": [{ "name": "app", "port": 80 }] });
    let spec = json!({ "parentRefs": [{ "name": "eg" }], "rules": [rule] });
    let metadata = json!({ "labels": { "mtls": "true" } });
    harness.put(
        Kind::HTTPRoute,
        "app",
        json!({ "metadata": metadata, "spec": spec }),
    );
    harness
}

fn selecting(selector: Value) -> Value {
    json!({ "targetSelectors": [merged(json!({ "kind": "HTTPRoute" }), selector)] })
}

fn closed(harness: &Harness) -> [bool; 2] {
    let envoy = harness.envoy();
    ["app", "other"].map(|route| envoy.is_closed(route))
}

#[test]
fn a_target_that_cannot_be_read_closes_all_that_it_could_mean_and_is_named() {
    let equals = json!([{ "key": "mtls", "operator": "Equals", "values": ["true"] }]);
    for (targets, field, expected) in [
        (
            selecting(json!({ "matchLabels": { "mtls": true } })),
            "targetSelectors[0].matchLabels.mtls",
            [true, false],
        ),
        (
            selecting(json!({ "matchExpressions": equals })),
            "targetSelectors[0].matchExpressions[0]",
            [true, true],
        ),
        (
            selecting(json!({ "kind": 5, "matchLabels": { "mtls": "true" } })),
            "targetSelectors[0].kind",
            [true, false],
        ),
        (
            selecting(json!({ "namespaces": { "from": "Some" } })),
            "targetSelectors[0].namespaces.from",
            [true, true],
        ),
        (
            json!({ "targetRefs": [{ "name": "other" }] }),
            "targetRefs[0].kind",
            [false, true],
        ),
        (
            json!({ "targetRef": { "kind": "HTTPRoute", "name": 7 } }),
            "targetRef.name",
            [true, true],
        ),
        (
            json!({ "targetRefs": "app" }),
            "targetRefs[0]",
            [true, true],
        ),
    ] {
        let mut harness = labelled();
        let outcome = harness.put(
            SECURITY,
            "policy",
            json!({ "spec": merged(login(), targets) }),
        );
        assert_eq!(closed(&harness), expected, "{field}");
        let refusal = harness.refusal(SECURITY);
        assert!(refusal.starts_with(&format!("spec.{field}: ")), "{refusal}");
        assert!(
            outcome
                .refused
                .contains(&(SECURITY, key(SECURITY, "policy")))
        );
        harness.gateway(json!({ "annotations": { "gatewright.dev/waive-policies": "SecurityPolicy/ns/policy" } }));
        assert_eq!(closed(&harness), [false, false]);
    }
}

#[test]
fn the_readable_targets_beside_it_are_served_with_the_policy() {
    let mut harness = labelled();
    let references = json!([{ "kind": "HTTPRoute", "name": "app" }, { "name": "other" }]);
    let spec = merged(login(), json!({ "targetRefs": references }));
    harness.put(SECURITY, "policy", json!({ "spec": spec }));
    assert_eq!(enforced(&harness), "SecurityPolicy/ns/policy");
    assert!(harness.envoy().is_closed("other"));
    assert!(harness.refusal(SECURITY).starts_with("spec.targetRefs[1]"));
}

#[test]
fn it_closes_nothing_if_the_policy_does_not_restrict_or_has_no_grant() {
    let mut harness = labelled();
    let anywhere = json!({ "matchLabels": 1, "namespaces": { "from": "All" } });
    let policy = json!({ "spec": selecting(anywhere) });
    harness.put(Kind::BackendTrafficPolicy, "policy", policy.clone());
    harness.put(SECURITY, "stranger/policy", policy);
    assert_eq!(closed(&harness), [false, false]);
    assert!(
        harness
            .refusal(Kind::BackendTrafficPolicy)
            .contains("matchLabels")
    );

    let from = json!({ "group": SECURITY.group(), "kind": SECURITY, "namespace": "stranger" });
    let to = json!({ "group": Kind::HTTPRoute.group(), "kind": "HTTPRoute", "name": "other" });
    harness.put(
        Kind::ReferenceGrant,
        "grant",
        json!({ "spec": { "from": [from], "to": [to] } }),
    );
    assert_eq!(closed(&harness), [false, true]);
}

#[test]
fn a_backend_tls_policy_with_such_a_target_does_not_leave_its_service_in_plain_text() {
    for target in [
        json!({ "kind": "Service", "name": "app", "sectionName": 443 }),
        json!({ "kind": "Service", "name": 7 }),
    ] {
        let mut harness = Harness::new();
        let validation = json!({ "hostname": "app.test", "wellKnownCACertificates": "System" });
        let spec = json!({ "targetRefs": [target], "validation": validation });
        harness.put(Kind::BackendTLSPolicy, "policy", json!({ "spec": spec }));
        assert!(harness.envoy().is_closed("app"));
        assert!(
            harness
                .refusal(Kind::BackendTLSPolicy)
                .starts_with("spec.targetRefs[0].")
        );
    }
}
