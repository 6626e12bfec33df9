//! A Gateway's mandatory policy applies beside a route's own.

use serde_json::{Value, json};

use super::{APP, SECURITY};
use crate::{
    api::Kind,
    harness::{Harness, Live, merged, security},
};

fn put(harness: &mut Harness, name: &str, target: (Kind, &str), annotation: &str, spec: Value) {
    let (kind, target) = target;
    let spec = merged(
        spec,
        json!({ "targetRefs": [{ "kind": kind, "name": target }] }),
    );
    let metadata = json!({ "annotations": { "gatewright.dev/mandatory": annotation } });
    harness.put(
        SECURITY,
        name,
        json!({ "metadata": metadata, "spec": spec }),
    );
}

const GATEWAY: (Kind, &str) = (Kind::Gateway, "eg");

fn needing(claim: &str) -> Value {
    let token = json!({ "provider": "id", "claims": [{ "name": claim, "values": ["yes"] }] });
    json!({ "jwt": { "providers": [security::provider()] }, "authorization": { "rules": [{ "action": "Allow", "principal": { "jwt": token } }] } })
}

#[test]
fn a_routes_policy_adds_to_it_and_cannot_remove_it() {
    let Some((mut live, _)) = security::serve(needing("team")) else {
        return;
    };
    // A Gateway's policy would close it, which does change its listener.
    live.harness.put(Kind::TCPRoute, "stream", Value::Null);
    live.sync();
    let drains = live.statistic("listener_modified");
    let statuses = |live: &mut Live| {
        live.sync();
        let tokens = [
            json!({ "team": "yes", "staff": "yes" }),
            json!({ "team": "yes" }),
            json!({ "staff": "yes" }),
        ];
        let [both, team, staff] = tokens.map(|claims| security::bearer(&claims));
        [both, team, staff, "a: b".into()]
            .map(|header| live.curl("http://a.test/app", &["-H", &header]).status)
    };
    // The control: the route's replaces one that is not mandatory.
    put(
        &mut live.harness,
        "platform",
        GATEWAY,
        "false",
        needing("staff"),
    );
    assert_eq!(statuses(&mut live), [200, 200, 403, 401]);
    put(
        &mut live.harness,
        "platform",
        GATEWAY,
        "true",
        needing("staff"),
    );
    assert_eq!(statuses(&mut live), [200, 403, 403, 401]);

    // Neither a merge nor the annotation gives a route's policy its place.
    let open = json!({ "jwt": { "failOpen": true, "providers": [security::provider()] }, "authorization": { "defaultAction": "Allow" } });
    for spec in [
        merged(open.clone(), json!({ "mergeType": "JSONMerge" })),
        open,
    ] {
        put(&mut live.harness, "policy", APP, "true", spec);
        assert_eq!(statuses(&mut live), [200, 403, 200, 401]);
    }
    assert_eq!(live.statistic("listener_modified"), drains);

    live.harness.gateway(
        json!({ "annotations": { "gatewright.dev/waive-policies": "SecurityPolicy/ns/platform" } }),
    );
    assert_eq!(statuses(&mut live), [200; 4]);
    assert_eq!(live.harness.accepted(SECURITY, "platform").reason, "Waived");
}

#[test]
fn a_broken_one_closes_even_a_route_that_has_its_own() {
    let mut harness = security::with_policy(&[], security::basic());
    let broken = json!({ "basicAuth": { "users": { "name": "gone" } } });
    put(&mut harness, "platform", GATEWAY, "", broken.clone());
    assert!(!harness.envoy().is_closed("app"));
    put(&mut harness, "platform", GATEWAY, "True", broken);
    assert!(harness.envoy().is_closed("app"));
}

#[test]
fn it_does_not_conflict_with_a_default_on_the_same_gateway() {
    let mut harness = security::harness(&[]);
    put(&mut harness, "platform", GATEWAY, "true", needing("staff"));
    put(&mut harness, "default", GATEWAY, "", security::basic());
    let filters = harness
        .envoy()
        .routes("app")
        .remove(0)
        .typed_per_filter_config;
    assert!(
        filters.contains_key("mandatory.envoy.filters.http.jwt_authn")
            && filters.contains_key("envoy.filters.http.basic_auth")
    );
    put(&mut harness, "default", GATEWAY, "true", security::basic());
    assert!(harness.envoy().is_closed("app"));
}

#[test]
fn a_route_allows_more_origins_than_its_cors_and_no_fewer() {
    let allowing = |origin: &str| json!({ "cors": { "allowOrigins": [origin] } });
    let Some((mut live, _)) = security::serve(allowing("https://team.test")) else {
        return;
    };
    for (annotation, expected) in [
        ("false", [false, true, false]),
        ("true", [true, true, false]),
    ] {
        let spec = merged(allowing("https://staff.test"), security::basic());
        put(&mut live.harness, "platform", GATEWAY, annotation, spec);
        live.sync();
        let is_allowed = |name: &str| {
            let (origin, method) = (
                format!("origin: https://{name}.test"),
                "access-control-request-method: GET",
            );
            let answer = live.curl(
                "http://a.test/app",
                &["-X", "OPTIONS", "-H", &origin, "-H", method],
            );
            !answer.header("access-control-allow-origin").is_empty()
        };
        assert_eq!(["staff", "team", "other"].map(is_allowed), expected);
    }
}
