//! What a policy's status says, and about whom.

use serde_json::{Value, json};

use super::objects::{Harness, key};
use crate::api::Kind;

const BACKEND: Kind = Kind::BackendTrafficPolicy;
const APP: (Kind, &str) = (Kind::HTTPRoute, "app");

fn retry() -> Value {
    json!({ "retry": {} })
}

/// Each entry as `KIND/NAME/SECTION`, with its conditions' reasons.
fn entries(harness: &Harness, policy: &str) -> Vec<String> {
    let mut lines = Vec::new();
    for entry in harness.engine.ancestors(BACKEND, &key(BACKEND, policy)) {
        let (kind, key) = &entry.subject;
        let section = entry.section.unwrap_or_default();
        let reasons: Vec<_> = entry.conditions.iter().map(|each| each.reason).collect();
        lines.push(format!(
            "{kind}/{}/{section} {}",
            key.name,
            reasons.join(" ")
        ));
    }
    lines
}

fn on_section(harness: &mut Harness, policy: &str, (kind, name): (Kind, &str), section: &str) {
    let target = json!({ "kind": kind, "name": name, "sectionName": section });
    harness.put(
        BACKEND,
        policy,
        json!({ "spec": { "targetRef": target, "retry": {} } }),
    );
}

#[test]
fn an_ancestor_has_the_section_of_the_target_or_of_the_routes_parent() {
    let mut harness = Harness::new();
    on_section(&mut harness, "listener", (Kind::Gateway, "eg"), "tcp");
    assert_eq!(entries(&harness, "listener"), ["Gateway/eg/tcp Accepted"]);

    harness.policy(BACKEND, "route", APP, retry());
    assert_eq!(entries(&harness, "route"), ["Gateway/eg/ Accepted"]);
    let parents = ["http", "https"].map(|section| json!({ "name": "eg", "sectionName": section }));
    let spec = json!({ "parentRefs": parents, "rules": [{}] });
    harness.put(Kind::HTTPRoute, "app", json!({ "spec": spec }));
    assert_eq!(
        entries(&harness, "route"),
        ["Gateway/eg/http Accepted", "Gateway/eg/https Accepted"]
    );
}

#[test]
fn a_wider_policy_says_what_overrides_it_or_is_merged_with_it() {
    let mut harness = Harness::with_policy(BACKEND, retry());
    harness.policy(BACKEND, "own", APP, retry());
    assert_eq!(
        entries(&harness, "policy"),
        ["Gateway/eg/ Accepted Overridden"]
    );
    let ancestors = harness.engine.ancestors(BACKEND, &key(BACKEND, "policy"));
    assert_eq!(
        ancestors[0].conditions[1].message,
        "it is overridden by the policy of HTTPRoute ns/app"
    );

    harness.policy(BACKEND, "own", APP, json!({ "mergeType": "JSONMerge" }));
    for policy in ["policy", "own"] {
        assert_eq!(entries(&harness, policy), ["Gateway/eg/ Accepted Merged"]);
    }
    harness.put(BACKEND, "own", Value::Null);
    assert_eq!(entries(&harness, "policy"), ["Gateway/eg/ Accepted"]);
    on_section(&mut harness, "listener", (Kind::Gateway, "eg"), "tcp");
    assert_eq!(
        entries(&harness, "policy"),
        ["Gateway/eg/ Accepted Overridden"]
    );
}

#[test]
fn a_missing_target_is_reported_until_it_comes() {
    let mut harness = Harness::new();
    let subject = (BACKEND, key(BACKEND, "early"));
    harness.policy(BACKEND, "early", (Kind::HTTPRoute, "late"), retry());
    assert_eq!(
        entries(&harness, "early"),
        ["HTTPRoute/late/ TargetNotFound"]
    );
    assert!(harness.route("late", json!({})).report.contains(&subject));
    assert_eq!(entries(&harness, "early"), ["Gateway/eg/ Accepted"]);

    on_section(&mut harness, "slip", (Kind::Gateway, "eg"), "htp");
    assert_eq!(entries(&harness, "slip"), ["Gateway/eg/htp TargetNotFound"]);
    on_section(&mut harness, "slip", APP, "first");
    assert_eq!(
        entries(&harness, "slip"),
        ["HTTPRoute/app/first TargetNotFound"]
    );

    let foreign = json!({ "spec": { "parentRefs": [{ "name": "theirs" }] } });
    harness.put(Kind::HTTPRoute, "late", foreign);
    assert_eq!(entries(&harness, "early"), [""; 0]);
    assert!(
        harness
            .put(Kind::HTTPRoute, "late", Value::Null)
            .report
            .contains(&subject)
    );
}

#[test]
fn a_missing_target_is_reported_only_where_something_is_ours() {
    let mut harness = Harness::new();
    harness.policy(BACKEND, "other/early", (Kind::HTTPRoute, "late"), retry());
    assert_eq!(entries(&harness, "other/early"), [""; 0]);
    let route = json!({ "spec": { "parentRefs": [{ "namespace": "ns", "name": "eg" }] } });
    for (route, count) in [(route, 1), (Value::Null, 0)] {
        let outcome = harness.put(Kind::HTTPRoute, "other/app", route);
        assert!(
            outcome
                .report
                .contains(&(BACKEND, key(BACKEND, "other/early")))
        );
        assert_eq!(entries(&harness, "other/early").len(), count);
    }
}

#[test]
fn under_compatibility_a_stream_route_inherits_its_parents_fields() {
    for (mode, inherits) in [("none", false), ("envoy-gateway", true)] {
        let mut harness = Harness::with_flags(&["--compatibility", mode]);
        harness.policy(BACKEND, "wide", (Kind::Gateway, "eg"), retry());
        harness.policy(BACKEND, "own", (Kind::TCPRoute, "stream"), json!({}));
        assert_eq!(
            entries(&harness, "own") == ["Gateway/eg/ Accepted Merged"],
            inherits
        );
    }
}
