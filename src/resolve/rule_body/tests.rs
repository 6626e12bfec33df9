use serde_json::{Value, json};

use crate::{
    api::Kind,
    harness::{Harness, Live, extension_ref, key},
};

const WARNING: &str = "gatewright.dev/Warning";

fn put_filter(harness: &mut Harness, name: &str, spec: &Value) {
    harness.put(Kind::HTTPRouteFilter, name, json!({ "spec": spec }));
}

/// A route for `/NAME`, with a filter of the same name.
fn filtered(harness: &mut Harness, name: &str, spec: &Value) {
    put_filter(harness, name, spec);
    harness.route(name, json!({ "filters": [extension_ref(name)] }));
}

fn rewriting_host(host: &str) -> Value {
    json!({ "type": "URLRewrite", "urlRewrite": { "hostname": host } })
}

fn rewriting_path(pattern: &str, substitution: &str) -> Value {
    let regex = json!({ "pattern": pattern, "substitution": substitution });
    json!({ "urlRewrite": { "path": { "type": "ReplaceRegexMatch", "replaceRegexMatch": regex } } })
}

fn mirror(service: &str) -> Value {
    json!({ "type": "RequestMirror", "requestMirror": { "backendRef": { "name": service, "port": 80 } } })
}

/// The status, reason and message of a condition.
fn condition(
    harness: &Harness,
    kind: Kind,
    name: &str,
    r#type: &str,
) -> (bool, &'static str, String) {
    let (_, all) = &harness
        .engine
        .route(kind, &key(kind, name))
        .unwrap()
        .parents[0];
    let found = all.iter().find(|each| each.r#type == r#type).unwrap();
    (found.status, found.reason, found.message.to_string())
}

#[test]
fn hosts_and_paths_are_rewritten_and_the_old_host_is_forwarded() {
    let mut harness = Harness::new();
    let from_header = json!({ "type": "Header", "header": "x-host" });
    filtered(
        &mut harness,
        "header",
        &json!({ "urlRewrite": { "hostname": from_header } }),
    );
    let regex = json!({ "pattern": "^/tenant/([^/]+).*", "substitution": r"\1.inner" });
    let from_path = json!({ "hostname": { "type": "PathRegex", "pathRegex": regex }, "appendXForwardedHost": false });
    filtered(&mut harness, "tenant", &json!({ "urlRewrite": from_path }));
    put_filter(
        &mut harness,
        "swap",
        &rewriting_path("^/both/([^/]+)(/.*)$", r"\2/of/\1"),
    );
    harness.route(
        "both",
        json!({ "filters": [extension_ref("swap"), rewriting_host("rule.inner")] }),
    );
    let backend =
        json!({ "name": "app", "port": 80, "filters": [rewriting_host("backend.inner")] });
    harness.route("backend", json!({ "backendRefs": [backend] }));
    filtered(
        &mut harness,
        "dns",
        &json!({ "urlRewrite": { "hostname": { "type": "Backend" } } }),
    );
    let by_dns = harness.envoy().action("dns").host_rewrite_specifier;
    assert!(format!("{by_dns:?}").contains("AutoHostRewrite(BoolValue { value: true })"));

    let Some(mut live) = Live::start(harness) else {
        return;
    };
    live.echo("app", "one");
    for (sent, expected) in [
        ("/header", json!(["/header", "asked", "a.test"])),
        ("/tenant/b/c", json!(["/tenant/b/c", "b.inner", null])),
        (
            "/both/a/b?c=d",
            json!(["/b/of/a?c=d", "rule.inner", "a.test"]),
        ),
        ("/backend", json!(["/backend", "backend.inner", "a.test"])),
        ("/app", json!(["/app", "a.test", null])),
    ] {
        let seen = live
            .curl(
                &format!("http://a.test{sent}"),
                &["--header", "x-host: asked"],
            )
            .json();
        let headers = &seen["headers"];
        assert_eq!(
            json!([seen["path"], headers["host"], headers["x-forwarded-host"]]),
            expected
        );
    }
}

#[test]
fn a_direct_response_has_its_status_headers_and_a_body_of_any_size() {
    let mut harness = Harness::with_flags(&["--compatibility", "envoy-gateway"]);
    let header = json!({ "add": [{ "name": "x-a", "value": "%PROTOCOL%" }], "set": [{ "name": "x-b", "value": "b" }] });
    let body = json!({ "inline": "%REQ(:METHOD)% 100% %ENVIRONMENT(PATH)%" });
    filtered(
        &mut harness,
        "inline",
        &json!({ "directResponse": { "body": body, "header": header } }),
    );
    assert!(harness.route_message("inline", WARNING).contains(
        "HTTPRouteFilter ns/inline: spec.directResponse.body: %ENVIRONMENT(PATH)% stays text"
    ));
    filtered(
        &mut harness,
        "empty",
        &json!({ "directResponse": { "statusCode": 401 } }),
    );
    let page = "<p style='width: 50%'>é</p>\r\n".repeat(4000);
    harness.put(
        Kind::ConfigMap,
        "page",
        json!({ "data": { "response.body": page, "other": "" } }),
    );
    let body = json!({ "type": "ValueRef", "valueRef": { "group": "", "kind": "ConfigMap", "name": "page" } });
    filtered(
        &mut harness,
        "page",
        &json!({ "directResponse": { "contentType": "text/html", "body": body } }),
    );
    harness.envoy();

    let Some(mut live) = Live::start(harness) else {
        return;
    };
    let answer = live.get("http://a.test/inline");
    assert_eq!(
        (answer.status, answer.text()),
        (200, "GET 100% %ENVIRONMENT(PATH)%".into())
    );
    assert_eq!(
        ["x-a", "x-b", "content-type"].map(|name| answer.header(name)),
        ["HTTP/1.1", "b", "text/plain"]
    );
    let answer = live.get("http://a.test/empty");
    assert_eq!((answer.status, answer.body.len()), (401, 0));
    let answer = live.get("http://a.test/page");
    assert!(answer.header("content-type") == "text/html" && answer.text() == page);

    live.harness.put(
        Kind::ConfigMap,
        "page",
        json!({ "binaryData": { "only": "/wAlYSU=" } }),
    );
    live.sync();
    live.wait_until("the new body", |live| {
        live.get("http://a.test/page").body == b"\xff\0%a%"
    });
}

#[test]
fn cookies_narrow_each_match_and_outrank_a_rule_without() {
    let mut harness = Harness::new();
    let cookie = |r#type: &str, name: &str, value: &str| json!({ "type": r#type, "name": name, "value": value });
    let matches = json!([
        { "cookies": [cookie("Exact", "a", "1"), cookie("Exact", "b", "2")] },
        { "cookies": [cookie("RegularExpression", "c", "[0-9]+")] },
    ]);
    put_filter(
        &mut harness,
        "canary",
        &json!({ "matches": matches, "directResponse": { "statusCode": 202 } }),
    );
    let paths = json!([{ "path": { "value": "/app" } }, { "path": { "value": "/more" } }]);
    harness.route(
        "younger",
        json!({ "matches": paths, "filters": [extension_ref("canary")] }),
    );
    harness.envoy();
    let Some(mut live) = Live::start(harness) else {
        return;
    };
    live.echo("app", "one");
    for (path, cookies, status) in [
        ("app", "b=2; a=1", 202),
        ("app", "a=1", 200),
        ("more", "c=42", 202),
        ("more", "c=42x", 404),
        ("other", "c=42", 404),
    ] {
        let answer = live.curl(&format!("http://a.test/{path}"), &["--cookie", cookies]);
        assert_eq!(answer.status, status, "{path} {cookies}");
    }
}

#[test]
fn a_missing_filter_closes_its_rule_until_it_comes() {
    let mut harness = Harness::new();
    harness.route("app", json!({ "filters": [extension_ref("late")] }));
    assert!(harness.envoy().is_closed("app"));
    assert!(condition(&harness, Kind::HTTPRoute, "app", "Accepted").0);
    let message = "spec.rules[0].filters[0]: HTTPRouteFilter ns/late does not exist";
    assert_eq!(
        condition(&harness, Kind::HTTPRoute, "app", "ResolvedRefs"),
        (false, "UnsupportedValue", message.into())
    );
    put_filter(&mut harness, "late", &json!({}));
    assert!(!harness.envoy().is_closed("app"));
}

#[test]
fn an_invalid_filter_closes_its_rule_and_names_the_field() {
    let response = |fields: Value| json!({ "directResponse": fields });
    let host = |fields: Value| json!({ "urlRewrite": { "hostname": fields } });
    let cookies = |all: Value| json!({ "matches": [{ "cookies": all }] });
    let from = |kind: &str| {
        response(
            json!({ "body": { "type": "ValueRef", "valueRef": { "kind": kind, "name": "tls" } } }),
        )
    };
    let mut harness = Harness::new();
    for (spec, start) in [
        (
            rewriting_path("(", ""),
            "urlRewrite.path.replaceRegexMatch.pattern: ",
        ),
        (
            rewriting_path("(a)", r"\2"),
            "urlRewrite.path.replaceRegexMatch.substitution: a backslash",
        ),
        (
            rewriting_path("a", "\n"),
            "urlRewrite.path.replaceRegexMatch.substitution: has a control",
        ),
        (
            rewriting_path("a", &"b".repeat(1025)),
            "urlRewrite.path.replaceRegexMatch.substitution: its length",
        ),
        (
            host(json!({ "type": "Header" })),
            "urlRewrite.hostname: needs a type",
        ),
        (
            host(json!({ "type": "Header", "header": "a b" })),
            "urlRewrite.hostname.header: ",
        ),
        (
            response(json!({ "statusCode": 199 })),
            "directResponse.statusCode: must be",
        ),
        (
            response(json!({ "contentType": "a\r\nb" })),
            "directResponse.contentType: has a control",
        ),
        (
            response(json!({ "header": { "remove": ["a"] } })),
            "directResponse.header.remove: ",
        ),
        (
            response(json!({ "header": { "set": [{ "name": ":status", "value": "1" }] } })),
            "directResponse.header.set: ",
        ),
        (
            response(json!({ "body": {} })),
            "directResponse.body.inline: required",
        ),
        (
            from("Secret"),
            "directResponse.body.valueRef: must be a ConfigMap",
        ),
        (
            from("ConfigMap"),
            "directResponse.body.valueRef: ConfigMap ns/tls does not exist",
        ),
        (
            json!({ "credentialInjection": { "header": "Host" } }),
            "credentialInjection.header: ",
        ),
        (cookies(json!([])), "matches[0].cookies: its length"),
        (
            cookies(json!([{ "type": "RegularExpression", "name": "a", "value": "(" }])),
            "matches[0].cookies[0].value: ",
        ),
        (
            json!({ "matches": [{ "claims": [] }] }),
            "matches[0].claims: not supported",
        ),
        (json!({ "matches": 1 }), "matches: invalid type"),
    ] {
        filtered(&mut harness, "app", &spec);
        let (status, reason, message) = condition(&harness, Kind::HTTPRoute, "app", "Accepted");
        assert_eq!((status, reason), (false, "UnsupportedValue"), "{spec}");
        let start = format!("spec.rules[0].filters[0]: HTTPRouteFilter ns/app: spec.{start}");
        assert!(message.starts_with(&start), "{message}");
    }
    assert!(harness.envoy().is_closed("app"));
}

#[test]
fn filters_that_cannot_stand_together_or_in_their_place_are_refused() {
    let mut harness = Harness::new();
    put_filter(&mut harness, "answer", &json!({ "directResponse": {} }));
    put_filter(
        &mut harness,
        "host",
        &json!({ "urlRewrite": { "hostname": { "type": "Backend" } } }),
    );
    put_filter(
        &mut harness,
        "cookie",
        &json!({ "matches": [{ "cookies": [{ "name": "a", "value": "b" }] }] }),
    );
    let on_backend = |name: &str| json!({ "backendRefs": [{ "name": "app", "port": 80, "filters": [extension_ref(name)] }] });
    for (rule, expected, part) in [
        (
            json!({ "filters": [mirror("app"), extension_ref("answer")] }),
            "IncompatibleFilters",
            "to mirror",
        ),
        (
            json!({ "filters": [extension_ref("host"), rewriting_host("b")] }),
            "UnsupportedValue",
            "the host already",
        ),
        (
            json!({ "filters": [extension_ref("cookie"), extension_ref("cookie")] }),
            "UnsupportedValue",
            "only one",
        ),
        (on_backend("answer"), "UnsupportedValue", "on a backend"),
    ] {
        harness.route("app", rule);
        let (status, reason, message) = condition(&harness, Kind::HTTPRoute, "app", "Accepted");
        assert!(
            !status && reason == expected && message.contains(part),
            "{message}"
        );
    }
    harness.route("app", on_backend("host"));
    assert!(
        harness
            .route_message("app", WARNING)
            .ends_with("has no effect on a backend")
    );

    let spec = json!({ "parentRefs": [{ "name": "eg" }], "rules": [{ "filters": [extension_ref("answer")] }] });
    harness.put(Kind::GRPCRoute, "calls", json!({ "spec": spec }));
    assert!(!condition(&harness, Kind::GRPCRoute, "calls", "Accepted").0);
    put_filter(
        &mut harness,
        "answer",
        &json!({ "directResponse": { "statusCode": 403 } }),
    );
    assert!(condition(&harness, Kind::GRPCRoute, "calls", "Accepted").0);
}

#[test]
fn what_a_filter_adds_counts_towards_its_routes_limit() {
    let cookies = json!([{ "cookies": [{ "name": "a", "value": "b".repeat(4000) }] }]);
    for spec in [
        json!({ "matches": cookies }),
        json!({ "directResponse": { "body": { "inline": "b".repeat(4000) } } }),
    ] {
        let mut harness = Harness::with_flags(&["--limit-route-size", "64Ki"]);
        put_filter(&mut harness, "large", &spec);
        for (count, reason) in [(2, "Accepted"), (16, "LimitExceeded")] {
            let path = |index| json!({ "path": { "value": format!("/{index}") } });
            let matches: Vec<_> = (0..count).map(path).collect();
            harness.route(
                "app",
                json!({ "matches": matches, "filters": [extension_ref("large")] }),
            );
            assert_eq!(
                condition(&harness, Kind::HTTPRoute, "app", "Accepted").1,
                reason
            );
        }
    }
}

#[test]
fn a_mirror_that_does_not_resolve_is_left_out_and_the_rule_is_served() {
    let mut harness = Harness::new();
    let mut forbidden = mirror("app");
    forbidden["requestMirror"]["backendRef"]["namespace"] = "other".into();
    harness.route(
        "app",
        json!({ "filters": [mirror("gone"), forbidden, mirror("app")] }),
    );
    assert_eq!(
        harness.envoy().action("app").request_mirror_policies.len(),
        1
    );
    let (status, reason, _) = condition(&harness, Kind::HTTPRoute, "app", "ResolvedRefs");
    assert_eq!((status, reason), (false, "BackendNotFound"));
    let Some(mut live) = Live::start(harness) else {
        return;
    };
    live.echo("app", "one");
    assert_eq!(live.get("http://a.test/app").json()["name"], "one");
}

#[test]
fn a_preflight_for_a_matched_method_is_answered_and_never_forwarded() {
    let mut harness = Harness::new();
    let cors = json!({ "type": "CORS", "cors": { "allowOrigins": ["https://ui.test"], "allowMethods": ["PUT"] } });
    let matching =
        |method: &str, path: &str| json!({ "method": method, "path": { "value": path } });
    harness.route(
        "app",
        json!({ "matches": [matching("PUT", "/app"), matching("PUT", "/own")], "filters": [cors] }),
    );
    harness.route("own", json!({ "matches": [matching("OPTIONS", "/own")] }));
    let Some(mut live) = Live::start(harness) else {
        return;
    };
    let echo = live.echo("app", "one");
    let ask = |path: &str, origin: &str, method: &str| {
        let method = format!("access-control-request-method: {method}");
        let arguments = [
            "--request",
            "OPTIONS",
            "--header",
            origin,
            "--header",
            &method,
        ];
        let answer = live.curl(&format!("http://a.test/{path}"), &arguments);
        (
            answer.status,
            answer.header("access-control-allow-origin").to_owned(),
        )
    };
    assert_eq!(
        ask("app", "origin: https://ui.test", "PUT"),
        (200, "https://ui.test".into())
    );
    assert_eq!(
        ask("app", "origin: https://other.test", "PUT"),
        (200, String::new())
    );
    assert_eq!(ask("app", "origin: https://ui.test", "DELETE").0, 404);
    // To curl, this is an empty header.
    assert_eq!(ask("app", "origin;", "PUT").0, 404);
    assert_eq!(echo.requests(), 0);
    ask("own", "origin: https://ui.test", "PUT");
    assert_eq!(echo.requests(), 1);
}

#[test]
fn grpc_and_http_routes_on_one_host_each_get_their_own_requests() {
    let mut harness = Harness::new();
    harness.put(
        Kind::Service,
        "calls",
        json!({ "spec": { "ports": [{ "port": 80 }] } }),
    );
    for (kind, name, host, service) in [
        (Kind::HTTPRoute, "a", "http-first.test", "app"),
        (Kind::GRPCRoute, "b", "http-first.test", "calls"),
        (Kind::GRPCRoute, "c", "grpc-first.test", "calls"),
        (Kind::HTTPRoute, "d", "grpc-first.test", "app"),
        (Kind::GRPCRoute, "e", "alone.test", "calls"),
    ] {
        let rules = json!([{ "backendRefs": [{ "name": service, "port": 80 }] }]);
        let spec = json!({ "parentRefs": [{ "name": "eg" }], "hostnames": [host], "rules": rules });
        harness.put(kind, name, json!({ "spec": spec }));
    }
    let Some(mut live) = Live::start(harness) else {
        return;
    };
    live.echo("app", "web");
    live.echo("calls", "grpc");
    for (host, content_type, backend) in [
        ("http-first", "application/grpc+proto", "grpc"),
        ("http-first", "text/plain", "web"),
        ("grpc-first", "application/grpc", "grpc"),
        ("grpc-first", "text/plain", "web"),
        ("alone", "text/plain", "grpc"),
    ] {
        let header = format!("content-type: {content_type}");
        let arguments = ["--http2-prior-knowledge", "--header", &header, "--data", ""];
        let answer = live.curl(&format!("http://{host}.test/p.S/M"), &arguments);
        assert_eq!(answer.json()["name"], backend, "{host} {content_type}");
    }
}
