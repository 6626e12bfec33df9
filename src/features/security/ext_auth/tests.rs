use serde_json::json;

use super::*;
use crate::harness::{
    Live, merged,
    security::{self, Judge},
};

fn over_http(more: Value) -> Value {
    let http =
        json!({ "backendRef": { "name": "auth", "port": 80 }, "headersToBackend": ["x-user"] });
    json!({ "extAuth": merged(json!({ "http": http }), more) })
}

fn ask(live: &Live, arguments: &[&str]) -> crate::harness::Answer {
    live.curl("http://a.test/app", arguments)
}

#[test]
fn a_grpc_service_is_told_what_the_policy_says_and_decides() {
    for image in security::all_images() {
        let mut spec = Fields::example();
        let from_secret = json!({ "name": "key", "type": "ValueRef", "valueRef": { "kind": "Secret", "name": "clients", "key": "client" } });
        spec["extAuth"]["contextExtensions"]
            .as_array_mut()
            .unwrap()
            .push(from_secret);
        let Some((mut live, backend)) = security::serve_with(&["--proxy-image", &image], spec)
        else {
            return;
        };
        assert_eq!(ask(&live, &[]).status, 503);
        let judge = Judge::start(&mut live);
        assert_eq!(
            (
                ask(&live, &["-H", "x-token: bad"]).status,
                backend.requests()
            ),
            (403, 0)
        );
        let seen = ask(
            &live,
            &[
                "-H",
                "x-token: good",
                "-H",
                "x-user: forged",
                "--data",
                "body",
            ],
        )
        .json();
        assert_eq!(seen["headers"]["x-user"], "judged");
        let told = judge.last();
        let request = told.request.unwrap().http.unwrap();
        assert_eq!(
            (&*request.body, request.headers.get("x-user")),
            ("body", None)
        );
        assert_eq!(
            ["tier", "key"].map(|name| &*told.context_extensions[name]),
            ["gold", "old"]
        );
        let metadata = format!(
            "{:?}",
            told.route_metadata_context.unwrap().filter_metadata[METADATA_NAMESPACE]
        );
        assert!(
            metadata.contains(r#""HTTPRoute""#) && metadata.contains(r#""app""#),
            "{metadata}"
        );
        assert_eq!(
            ask(&live, &["-H", "x-token: good", "--data", &"x".repeat(65)]).status,
            413
        );
    }
}

#[test]
fn an_http_service_decides_and_only_fail_open_serves_without_it() {
    let Some((mut live, backend)) =
        security::serve(over_http(json!({ "http": { "path": "/check" } })))
    else {
        return;
    };
    assert_eq!(ask(&live, &[]).status, 403);
    security::change(&mut live, over_http(json!({ "failOpen": true })));
    assert_eq!(ask(&live, &[]).status, 200);

    let service = live.echo("auth", "auth");
    let seen = live.get("http://a.test/app?header=x-user:real").json();
    assert_eq!(
        (&seen["name"], &seen["headers"]["x-user"]),
        (&json!("app"), &json!("real"))
    );
    service.set_status(401);
    let before = backend.requests();
    for (http, path) in [
        (json!({ "path": "/check" }), "/check/app"),
        (json!({ "pathOverride": "/check" }), "/check"),
    ] {
        security::change(&mut live, over_http(json!({ "http": http })));
        let refusal = ask(&live, &[]);
        assert_eq!(
            (refusal.status, &refusal.json()["path"]),
            (401, &json!(path))
        );
    }
    security::change(
        &mut live,
        over_http(json!({ "timeout": "50ms", "statusOnError": 504 })),
    );
    assert_eq!(
        live.get("http://a.test/app?status=200&delay=30000").status,
        504
    );
    assert_eq!(backend.requests(), before);
}

#[test]
fn a_service_can_have_the_route_found_again_by_headers_but_not_by_another_path() {
    let spec = merged(
        Fields::example(),
        json!({ "extAuth": { "recomputeRoute": true, "headersToExtAuth": null } }),
    );
    let Some((mut live, _)) = security::serve(spec) else {
        return;
    };
    Judge::start(&mut live);
    let r#match = json!({ "headers": [{ "name": "x-user", "value": "judged" }], "path": { "value": "/app" } });
    let redirect =
        json!({ "type": "RequestRedirect", "requestRedirect": { "hostname": "b.test" } });
    live.harness.route(
        "judged",
        json!({ "matches": [r#match], "filters": [redirect], "backendRefs": [] }),
    );
    live.sync();
    let answer = ask(&live, &["-H", "x-token: good", "-H", "x-path: /app/other"]);
    assert_eq!(
        (answer.status, answer.header("location")),
        (302, "http://b.test/app")
    );
}

#[test]
fn several_services_share_a_cluster_that_has_the_settings() {
    let references = json!([{ "name": "auth", "port": 80, "weight": 3 }, { "name": "app", "port": 80, "fallback": true }]);
    let settings =
        json!({ "timeout": { "tcp": { "connectTimeout": "3s" } }, "faultInjection": {} });
    let spec = json!({ "extAuth": { "grpc": { "backendRefs": references, "backendSettings": settings } } });
    let harness = security::with_policy(&["--compatibility", "envoy-gateway"], spec);
    let envoy = harness.envoy();
    let is_it = |name: &str| name == "securitypolicy/ns/policy/extauth/0";
    let cluster = envoy
        .clusters
        .iter()
        .find(|cluster| is_it(&cluster.alt_stat_name))
        .unwrap();
    assert_eq!(cluster.connect_timeout.unwrap().seconds, 3);
    let called = harness.policies()[0].backends[0].clone();
    assert_eq!(
        called
            .members
            .iter()
            .map(|(_, weight)| *weight)
            .collect::<Vec<_>>(),
        [3, 1]
    );
    assert!(called.member_plans()[1].is_fallback);
    assert_eq!(
        harness.warnings(Fields::KIND),
        "spec.extAuth.grpc.backendSettings.faultInjection: has no effect"
    );
}

#[test]
fn a_mistake_closes_the_route_even_with_fail_open() {
    for (more, error) in [
        (json!({ "grpc": {} }), ": needs exactly one of"),
        (
            json!({ "http": { "backendRef": null } }),
            ".http.backendRefs: required",
        ),
        (
            json!({ "http": { "backendRef": { "name": "gone" } } }),
            ".http.backendRef: Service ns/gone does not exist",
        ),
        (json!({ "http": { "path": "/a\nb" } }), ".http.path: "),
        (json!({ "statusOnError": 299 }), ".statusOnError: "),
        (
            json!({ "headersToExtAuth": ["a b"] }),
            ".headersToExtAuth: ",
        ),
        (
            json!({ "bodyToExtAuth": {} }),
            ".bodyToExtAuth.maxRequestBytes: ",
        ),
    ] {
        let harness =
            security::with_policy(&[], over_http(merged(more, json!({ "failOpen": true }))));
        let refusal = harness.refusal(Fields::KIND);
        assert!(
            refusal.starts_with(&format!("spec.extAuth{error}")),
            "{refusal}"
        );
        assert!(harness.envoy().is_closed("app"));
    }
}
