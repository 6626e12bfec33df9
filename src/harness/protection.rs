//! A restricting policy never leaves its target more open than its author meant.

mod client;
mod edits;
mod holding;
mod mandatory;
mod streams;
mod targets;

use envoy_types::pb::envoy::{
    config::route::v3::route::Action,
    extensions::filters::http::jwt_authn::v3::{
        PerRouteConfig, per_route_config::RequirementSpecifier,
    },
};
use serde_json::{Value, json};

use super::{objects::Harness, output::unpack};
use crate::{api::Kind, model::Condition};

const SECURITY: Kind = Kind::SecurityPolicy;
const APP: (Kind, &str) = (Kind::HTTPRoute, "app");

fn login() -> Value {
    json!({ "jwt": { "providers": [{ "name": "id", "remoteJWKS": { "uri": "https://id.example" } }] } })
}

/// The policy whose tokens route `app` asks for.
fn enforced(harness: &Harness) -> String {
    let config: PerRouteConfig = unpack(
        &harness.envoy().routes("app")[0].typed_per_filter_config["envoy.filters.http.jwt_authn"],
    );
    let Some(RequirementSpecifier::RequirementName(name)) = config.requirement_specifier else {
        panic!("{config:?}")
    };
    name.split('@').next().unwrap().into()
}

#[test]
fn the_most_specific_policy_wins_and_a_broken_one_does_not_fall_back() {
    let mut harness = Harness::with_policy(SECURITY, login());
    assert_eq!(enforced(&harness), "SecurityPolicy/ns/policy");
    harness.policy(SECURITY, "own", APP, login());
    assert_eq!(enforced(&harness), "SecurityPolicy/ns/own");
    harness.policy(SECURITY, "own", APP, json!({ "jwt": { "providers": [] } }));
    assert!(harness.envoy().is_closed("app"));
    assert!(
        !harness
            .route_message("app", Condition::LOCKED)
            .contains("ns/policy")
    );
}

#[test]
fn two_policies_on_one_target_close_it() {
    let mut harness = Harness::new();
    harness.policy(SECURITY, "first", APP, login());
    harness.policy(SECURITY, "second", APP, login());
    assert!(harness.envoy().is_closed("app"));
    assert_eq!(harness.accepted(SECURITY, "second").reason, "Conflicted");
}

#[test]
fn a_merged_policy_inherits_its_parents_providers_and_its_unknown_fields() {
    let mut harness = Harness::with_policy(SECURITY, login());
    harness.policy(
        SECURITY,
        "own",
        APP,
        json!({ "mergeType": "StrategicMerge", "jwt": { "optional": true } }),
    );
    assert_eq!(enforced(&harness), "SecurityPolicy/ns/own+ns/policy");
    assert!(harness.accepted(SECURITY, "own").status);

    let mut unknown = login();
    unknown["fromTheFuture"] = json!({});
    harness.policy(SECURITY, "policy", (Kind::Gateway, "eg"), unknown);
    assert!(harness.envoy().is_closed("app"));
}

#[test]
fn a_protected_route_refuses_connections_whose_chain_lacks_its_filter() {
    let envoy = Harness::with_policy(SECURITY, login()).envoy();
    let [protected, refusal] = &envoy.routes("app")[..] else {
        panic!("not two routes")
    };
    let mut guarded = protected.r#match.clone().unwrap();
    // One for `jwt`, and one for the guard against rerouted requests.
    assert_eq!(std::mem::take(&mut guarded.filter_state).len(), 2);
    assert_eq!(refusal.r#match, Some(guarded));
    assert!(
        matches!(&refusal.action, Some(Action::DirectResponse(answer)) if answer.status == 500)
    );
}

#[test]
fn a_tcp_route_is_closed_since_a_connection_has_no_token() {
    let envoy = Harness::with_policy(SECURITY, login()).envoy();
    assert_eq!(envoy.listener(9000).filter_chains[0].filters, []);
}

#[test]
fn a_rule_that_cannot_be_matched_is_closed_only_for_a_policy_that_the_next_route_lacks() {
    let mut harness = Harness::with_policy(SECURITY, login());
    let path = json!({ "type": "RegularExpression", "value": "/(v1|v2" });
    harness.route("app", json!({ "matches": [{ "path": path }] }));
    assert_eq!(harness.envoy().routes("app"), []);
    harness.policy(SECURITY, "own", APP, login());
    assert!(harness.envoy().is_closed("app"));
}

#[test]
fn a_waived_policy_is_not_applied_and_says_so() {
    let mut harness = Harness::with_policy(SECURITY, login());
    harness.gateway(
        json!({ "annotations": { "gatewright.dev/waive-policies": "SecurityPolicy/ns/policy" } }),
    );
    assert!(
        harness.envoy().routes("app")[0]
            .typed_per_filter_config
            .is_empty()
    );
    assert_eq!(harness.accepted(SECURITY, "policy").reason, "Waived");
}

#[test]
fn a_policy_that_nothing_of_ours_uses_has_nothing_read_for_it() {
    let mut harness = Harness::new();
    let keys = json!({ "type": "ValueRef", "valueRef": { "name": "keys" } });
    let spec = json!({ "jwt": { "providers": [{ "name": "id", "localJWKS": keys }] } });
    let config_maps = |harness: &Harness| {
        harness
            .engine
            .materials()
            .filter(|((kind, _), _)| *kind == Kind::ConfigMap)
            .count()
    };
    for (route, expected) in [
        ("another-controllers", 0),
        ("app", 1),
        ("another-controllers", 0),
    ] {
        harness.policy(SECURITY, "policy", (Kind::HTTPRoute, route), spec.clone());
        assert_eq!(config_maps(&harness), expected);
    }
}
