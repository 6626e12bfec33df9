//! What is held of large objects, and that refusing one opens nothing.

use serde_json::{Value, json};

use super::{APP, SECURITY, enforced, login};
use crate::{
    api::{Kind, ObjectKey, UNREAD},
    harness::objects::{Harness, certificate, key, merged},
    model::Condition,
    resolve::Ownership,
};

/// One object of 80 KiB fits, and two do not.
fn tight() -> Harness {
    Harness::with_flags(&["--limit-large-objects=100Ki"])
}

fn text(kibibytes: usize) -> String {
    "x".repeat(kibibytes << 10)
}

fn padding(kibibytes: usize) -> Value {
    json!({ "labels": { "padding": text(kibibytes) } })
}

fn parameters(kibibytes: usize) -> Value {
    let env = json!([{ "name": "A", "value": text(kibibytes) }]);
    let workload = json!({ "envoyDeployment": { "container": { "env": env } } });
    json!({ "spec": { "provider": { "kubernetes": workload } } })
}

fn gateway_with(parameters: &str) -> Value {
    json!({ "spec": {
        "gatewayClassName": "class",
        "infrastructure": { "parametersRef": { "name": parameters } },
        "listeners": [{ "name": "http", "protocol": "HTTP", "port": 80 }],
    } })
}

fn large_login(kibibytes: usize) -> Value {
    let mut spec = login();
    spec["jwt"]["providers"][0]["issuer"] = text(kibibytes).into();
    spec
}

/// Another controller's route, which takes up room all the same.
fn fill(harness: &mut Harness, name: &str, kibibytes: usize) {
    let route = json!({ "metadata": padding(kibibytes), "spec": {} });
    harness.put(Kind::HTTPRoute, name, route);
}

fn is_refused(harness: &Harness, kind: Kind, name: &str) -> bool {
    let problem = harness.engine.decode_problem(kind, &key(kind, name));
    problem.is_some_and(|problem| {
        problem.reason == "LimitExceeded" && problem.message.contains("limits.largeObjects")
    })
}

fn eg() -> ObjectKey {
    key(Kind::Gateway, "eg")
}

fn size_of_parameters(harness: &Harness, gateway: &str) -> usize {
    let member = harness.engine.member(&key(Kind::Gateway, gateway)).unwrap();
    member.candidate.clone().unwrap().unwrap().source.len() >> 10
}

#[test]
fn large_parameters_are_read_when_they_are_needed_and_let_go_afterwards() {
    let mut harness = tight();
    for name in ["a", "b"] {
        assert!(
            harness
                .put(Kind::EnvoyProxy, name, parameters(80))
                .fetch
                .is_empty()
        );
    }
    for name in ["a", "b", "a"] {
        let outcome = harness.put(Kind::Gateway, "eg", gateway_with(name));
        assert_eq!(
            Vec::from_iter(outcome.fetch),
            [(Kind::EnvoyProxy, key(Kind::EnvoyProxy, name))]
        );
        assert_eq!(size_of_parameters(&harness, "eg"), 80);
    }
}

#[test]
fn while_they_are_being_read_nothing_changes_and_start_up_waits() {
    let mut harness = tight();
    let versioned = |version: &str| {
        merged(
            parameters(80),
            json!({ "metadata": { "resourceVersion": version } }),
        )
    };
    harness.put(Kind::EnvoyProxy, "large", versioned("2"));
    harness.is_cut_off = true;
    let outcome = harness.put(Kind::Gateway, "eg", gateway_with("large"));
    assert!(outcome.translate.is_empty() && outcome.provision.is_empty());
    harness.put(Kind::Gateway, "new", gateway_with("large"));
    assert_eq!(
        *harness.engine.ownership(&key(Kind::Gateway, "new")),
        Ownership::Unknown
    );

    let subject = (Kind::EnvoyProxy, key(Kind::EnvoyProxy, "large"));
    for (version, is_taken) in [("1", false), ("2", true)] {
        assert_eq!(
            harness
                .engine
                .put_fetched(&subject, Some(&versioned(version))),
            is_taken
        );
        harness.settle();
        assert_eq!(
            harness.engine.materials().all(|(_, is_read)| is_read),
            is_taken
        );
    }
    assert_eq!(size_of_parameters(&harness, "new"), 80);
}

#[test]
fn parameters_without_room_are_invalid_until_there_is_some() {
    let mut harness = tight();
    harness.put(Kind::EnvoyProxy, "policy", parameters(80));
    harness.put(Kind::Gateway, "eg", gateway_with("policy"));
    fill(&mut harness, "filler", 80);
    assert_eq!(
        harness.accepted(Kind::EnvoyProxy, "policy").reason,
        "LimitExceeded"
    );
    assert!(harness.engine.member(&eg()).unwrap().candidate.is_err());
    harness.put(Kind::HTTPRoute, "filler", Value::Null);
    assert_eq!(size_of_parameters(&harness, "eg"), 80);
}

#[test]
fn a_classs_and_a_gateways_parameters_do_not_take_turns_at_the_same_room() {
    let mut harness = tight();
    harness.put(Kind::EnvoyProxy, "own", parameters(70));
    harness.put(Kind::EnvoyProxy, "shared", parameters(80));
    harness.put(Kind::Gateway, "eg", gateway_with("own"));
    let reference = json!({ "namespace": "ns", "name": "shared" });
    let spec = json!({ "controllerName": "gatewright.dev/controller", "parametersRef": reference });
    harness.put(Kind::GatewayClass, "class", json!({ "spec": spec }));
    assert!(is_refused(&harness, Kind::EnvoyProxy, "shared"));
}

#[test]
fn the_smallest_get_the_room_and_other_namespaces_have_their_own() {
    let mut harness = tight();
    fill(&mut harness, "larger", 90);
    fill(&mut harness, "smaller", 80);
    fill(&mut harness, "other/larger", 90);
    let refused = |harness: &Harness| {
        ["larger", "smaller", "other/larger"].map(|name| is_refused(harness, Kind::HTTPRoute, name))
    };
    assert_eq!(refused(&harness), [true, false, false]);
    fill(&mut harness, "smaller", 1);
    assert_eq!(refused(&harness), [false; 3]);
}

#[test]
fn a_restricting_policy_without_room_closes_its_target_and_an_unused_one_takes_none() {
    let mut harness = tight();
    harness.policy(
        SECURITY,
        "unused",
        (Kind::HTTPRoute, "foreign"),
        large_login(70),
    );
    harness.policy(SECURITY, "policy", APP, large_login(80));
    assert_eq!(enforced(&harness), "SecurityPolicy/ns/policy");
    fill(&mut harness, "filler", 80);
    assert!(harness.envoy().is_closed("app"));
    assert_eq!(harness.accepted(SECURITY, "policy").reason, "LimitExceeded");
    harness.put(Kind::HTTPRoute, "filler", Value::Null);
    assert_eq!(enforced(&harness), "SecurityPolicy/ns/policy");
}

#[test]
fn a_policy_that_cannot_be_read_closes_its_target() {
    let mut harness = tight();
    harness.is_cut_off = true;
    harness.policy(SECURITY, "policy", APP, large_login(80));
    let subject = (SECURITY, key(SECURITY, "policy"));
    harness.engine.fail_fetch(&subject, "no answer".into());
    harness.settle();
    assert!(harness.envoy().is_closed("app") && harness.engine.wants(&subject));
}

#[test]
fn a_policy_whose_targets_are_too_many_to_keep_closes_all_that_they_could_be() {
    let references: Vec<_> = (0..2000)
        .map(|index| json!({ "kind": "HTTPRoute", "name": format!("route-{index}") }))
        .collect();
    for (policy, limit) in [
        (
            json!({ "spec": { "targetRefs": references } }),
            "limits.largeObjects",
        ),
        (json!({ UNREAD: 60_000, "spec": {} }), "limits.objectValues"),
    ] {
        let mut harness = tight();
        harness.put(SECURITY, "stranger/policy", policy.clone());
        assert!(!harness.envoy().is_closed("app"));
        harness.put(SECURITY, "policy", policy);
        assert!(harness.envoy().is_closed("app"));
        assert!(harness.refusal(SECURITY).ends_with(limit));
    }
}

#[test]
fn a_refused_route_keeps_what_policies_find_it_by() {
    let mut harness = tight();
    let spec = json!({ "parentRefs": [{ "name": "eg" }], "hostnames": ["a.test"], "rules": [{ "name": "admin" }] });
    let large = json!({ "metadata": padding(90), "spec": spec });
    // The first is pushed out, and the second never gets in.
    harness.put(Kind::HTTPRoute, "first", large.clone());
    fill(&mut harness, "filler", 80);
    harness.put(Kind::HTTPRoute, "second", large);
    for name in ["first", "second"] {
        let resolved = harness
            .engine
            .route(Kind::HTTPRoute, &key(Kind::HTTPRoute, name));
        let (_, conditions) = &resolved.unwrap().parents[0];
        assert_eq!(conditions[0].reason, "LimitExceeded");
        let stub = &resolved.unwrap().route;
        assert!(stub.meta.has_unknown_labels() && stub.meta.size() < 100);
        assert_eq!(
            (&*stub.spec.hostnames[0], &*stub.spec.rule_names[0]),
            ("a.test", "admin")
        );
    }
}

#[test]
fn a_refused_gateway_serves_on_but_old_versions_do_not_pile_up() {
    let mut harness = tight();
    harness.gateway(padding(90));
    let large = |kibibytes| {
        merged(
            gateway_with("none"),
            json!({ "metadata": padding(kibibytes) }),
        )
    };
    harness.put(Kind::Gateway, "second", large(85));
    assert!(is_refused(&harness, Kind::Gateway, "eg"));
    assert!(harness.engine.member(&eg()).is_some() && !harness.envoy().is_closed("app"));

    harness.put(Kind::Gateway, "third", large(80));
    assert_eq!(*harness.engine.ownership(&eg()), Ownership::Unknown);
    assert!(
        harness
            .engine
            .refusal_of_parent(&(Kind::Gateway, eg()))
            .is_some()
    );
}

#[test]
fn what_refers_to_a_refused_service_or_secret_names_the_limit() {
    let mut harness = tight();
    let ports = json!([{ "port": 80, "name": text(200) }]);
    harness.put(Kind::Service, "app", json!({ "spec": { "ports": ports } }));
    assert!(
        harness
            .route_message("app", Condition::RESOLVED_REFS)
            .ends_with("limits.largeObjects")
    );

    let secret = merged(
        certificate(),
        json!({ "stringData": { "padding": text(80) } }),
    );
    fill(&mut harness, "filler", 80);
    harness.put(Kind::Secret, "tls", secret);
    assert!(is_refused(&harness, Kind::Secret, "tls"));
    harness.put(Kind::HTTPRoute, "filler", Value::Null);
    assert!(!is_refused(&harness, Kind::Secret, "tls"));
    assert_eq!(harness.envoy().secrets.len(), 1);
}

#[test]
fn the_labels_of_what_was_cut_down_keep_no_policy_away() {
    let mut harness = tight();
    let spec = json!({ "parentRefs": [{ "name": "eg" }] });
    harness.put(
        Kind::HTTPRoute,
        "cut",
        json!({ UNREAD: 60_000, "spec": spec }),
    );
    assert!(
        harness
            .route_message("cut", Condition::ACCEPTED)
            .ends_with("limits.objectValues")
    );
    let resolved = harness
        .engine
        .route(Kind::HTTPRoute, &key(Kind::HTTPRoute, "cut"));
    assert!(resolved.unwrap().route.meta.has_unknown_labels());

    let namespaces = json!({ "from": "Selector", "selector": { "matchLabels": { "tier": "a" } } });
    let selector = json!({ "kind": "HTTPRoute", "namespaces": namespaces });
    harness.put(
        SECURITY,
        "policy",
        json!({ "spec": { "targetSelectors": [selector] } }),
    );
    assert!(!harness.envoy().is_closed("app"));
    harness.put(Kind::Namespace, "ns", json!({ UNREAD: 60_000 }));
    assert!(harness.envoy().is_closed("app"));
}
