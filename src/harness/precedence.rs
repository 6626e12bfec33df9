//! Which policy is in force, and how far an edit reaches.

mod cost;

use serde_json::{Value, json};

use super::objects::Harness;
use crate::{api::Kind, model::Condition, resolve::Outcome};

const BACKEND: Kind = Kind::BackendTrafficPolicy;
const GATEWAY: (Kind, &str) = (Kind::Gateway, "eg");
const APP: (Kind, &str) = (Kind::HTTPRoute, "app");

fn timeout(limit: &str) -> Value {
    json!({ "timeout": { "http": { "requestTimeout": limit } } })
}

/// The routes that were resolved again, which is when their status is looked at.
fn rerun_routes(outcome: &Outcome) -> Vec<&str> {
    outcome
        .report
        .iter()
        .filter(|(kind, _)| *kind == Kind::HTTPRoute)
        .map(|(_, key)| &*key.name)
        .collect()
}

#[test]
fn an_edit_reaches_only_the_policys_own_routes_and_one_of_no_effect_reaches_none() {
    let mut harness = Harness::new();
    harness.route("other", json!({}));
    harness.policy(BACKEND, "others", (Kind::HTTPRoute, "other"), timeout("5s"));
    assert_eq!(
        rerun_routes(&harness.policy(BACKEND, "own", APP, timeout("1s"))),
        ["app"]
    );
    assert_eq!(
        rerun_routes(&harness.policy(BACKEND, "own", APP, timeout("2s"))),
        ["app"]
    );
    let respelt = harness.policy(BACKEND, "own", APP, timeout("2000ms"));
    assert!(rerun_routes(&respelt).is_empty() && respelt.translate.is_empty());
}

#[test]
fn all_rules_share_one_compiled_policy() {
    let mut harness = Harness::with_policy(BACKEND, timeout("1s"));
    harness.route("other", json!({}));
    let proxy = harness.engine.proxies().next().unwrap();
    let effects: Vec<_> = proxy
        .hosts
        .values()
        .flatten()
        .flat_map(|binding| binding.effects())
        .collect();
    assert_eq!(effects.len(), 5);
    assert!(
        effects
            .iter()
            .all(|one| std::sync::Arc::ptr_eq(one, effects[0]))
    );
}

#[test]
fn a_routes_policy_replaces_the_gateways_unless_it_merges_or_is_invalid() {
    let mut harness = Harness::with_policy(BACKEND, timeout("1s"));
    for (spec, has_timeout, has_retries) in [
        (json!({ "retry": {} }), false, true),
        (json!({ "retry": {}, "mergeType": "JSONMerge" }), true, true),
        (json!({ "retry": { "numRetries": -1 } }), true, false),
    ] {
        harness.policy(BACKEND, "own", APP, spec);
        let action = harness.envoy().action("app");
        assert_eq!(
            (action.timeout.is_some(), action.retry_policy.is_some()),
            (has_timeout, has_retries)
        );
    }
    assert!(
        harness
            .accepted(BACKEND, "own")
            .message
            .starts_with("spec.retry.numRetries: ")
    );
}

#[test]
fn a_restriction_that_no_feature_has_closes_its_targets_until_it_is_waived() {
    for (kind, spec) in [
        (Kind::SecurityPolicy, json!({ "fromTheFuture": {} })),
        (Kind::SecurityPolicy, json!({})),
        (Kind::EnvoyExtensionPolicy, json!({ "fromTheFuture": {} })),
    ] {
        let mut harness = Harness::new();
        harness.policy(kind, "guard", GATEWAY, spec);
        let name = format!("{kind}/ns/guard");
        assert!(
            harness.envoy().is_closed("app")
                && harness
                    .route_message("app", Condition::LOCKED)
                    .contains(&name)
        );
        harness.gateway(json!({ "annotations": { "gatewright.dev/waive-policies": name } }));
        assert!(!harness.envoy().is_closed("app"));
    }
}
