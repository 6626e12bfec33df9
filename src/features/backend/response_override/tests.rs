use serde_json::{Value, json};

use crate::{
    api::Kind,
    harness::{
        Harness, Live,
        traffic::{refusal, serve, set_policy, warnings, with_policy},
    },
    xds::Type,
};

const KIND: Kind = Kind::BackendTrafficPolicy;

/// An override for one status. `rest` has its other fields.
fn on(status: u16, mut rest: Value) -> Value {
    rest["match"] = json!({ "statusCodes": [{ "value": status }] });
    rest
}

fn saying(text: &str) -> Value {
    json!({ "response": { "body": { "inline": text } } })
}

fn overrides(entries: &[Value]) -> Value {
    json!({ "responseOverride": entries })
}

fn from_config_map() -> Value {
    let reference = json!({ "group": "", "kind": "ConfigMap", "name": "page" });
    json!({ "response": { "body": { "type": "ValueRef", "valueRef": reference } } })
}

fn put_page(harness: &mut Harness, text: &str) {
    let data = json!({ "data": { "response.body": text, "other": "unused" } });
    harness.put(Kind::ConfigMap, "page", data);
}

#[test]
fn a_mistake_is_named() {
    let response = |response| on(404, json!({ "response": response }));
    let redirect = |redirect| on(404, json!({ "redirect": redirect }));
    let matching = |r#match| json!({ "match": r#match, "response": {} });
    let path = |path| json!({ "type": "ReplaceFullPath", "replaceFullPath": path });
    let unclosed = json!({ "type": "RegularExpression", "value": "(" });
    let backwards = json!({ "type": "Range", "range": { "start": 500, "end": 400 } });
    for (entry, expected) in [
        (on(404, json!({})), ": needs exactly one of"),
        (matching(json!({})), ".match: needs statusCodes or"),
        (
            matching(json!({ "statusCodes": [{}] })),
            ".match.statusCodes[0].value: required",
        ),
        (
            matching(json!({ "statusCodes": [backwards] })),
            ".match.statusCodes[0].range: holds no status code",
        ),
        (
            matching(json!({ "responseHeaders": [{ "name": "a", "value": unclosed }] })),
            r#".match.responseHeaders[0].value.value: "(" is not an RE2"#,
        ),
        (
            response(json!({ "statusCode": 100 })),
            ".response.statusCode: must be between 200 and 599",
        ),
        (
            response(json!({ "contentType": "a\r\nb: c" })),
            ".response.contentType: has a control character",
        ),
        (
            response(json!({ "header": { "set": [{ "name": "Host", "value": "a" }] } })),
            ".response.header.set[0].name: Host",
        ),
        (
            response(json!({ "header": { "remove": ["a"] } })),
            ".response.header.remove: must be empty",
        ),
        (
            response(json!({ "body": {} })),
            ".response.body.inline: required",
        ),
        (
            on(404, from_config_map()),
            ".response.body.valueRef: ConfigMap ns/page",
        ),
        (redirect(json!({})), ".redirect: needs a hostname or a path"),
        (
            redirect(json!({ "hostname": "a/%PATH%" })),
            ".redirect.hostname: is not a hostname",
        ),
        (
            redirect(json!({ "path": path("/a#b") })),
            ".redirect.path.replaceFullPath: must start with /",
        ),
        (
            redirect(json!({ "path": path("/a"), "port": 81 })),
            ".redirect.hostname: required with a scheme or port",
        ),
    ] {
        let refusal = refusal(overrides(&[entry]));
        let expected = format!("spec.responseOverride[0]{expected}");
        assert!(refusal.starts_with(&expected), "{refusal}");
    }
}

#[test]
fn a_policys_entries_expressions_and_bodies_are_limited() {
    let many = overrides(&vec![on(404, saying("a")); 129]);
    assert!(refusal(many).ends_with("has more than 128 entries"));
    let header = json!({ "name": "a", "value": { "type": "RegularExpression", "value": "a" } });
    let entry = json!({ "match": { "responseHeaders": [header] }, "response": {} });
    let costly = overrides(&vec![entry; 33]);
    assert!(refusal(costly).ends_with("has more than 32 regular expressions"));

    let mut harness = with_policy("none", overrides(&vec![on(404, from_config_map()); 11]));
    put_page(&mut harness, &"x".repeat(90_000));
    assert!(harness.accepted(KIND, "policy").status);
    put_page(&mut harness, &"x".repeat(100_000));
    assert!(harness.refusal(KIND).ends_with("more than 1 MiB"));
}

#[test]
fn a_gateways_body_is_sent_once_however_many_routes_there_are() {
    const BODY: usize = 500_000;
    let mut harness = Harness::with_policy(KIND, overrides(&[on(404, from_config_map())]));
    put_page(&mut harness, &"x".repeat(BODY));
    // More than their namespace would have room for, if each paid for the body.
    for index in 0..80 {
        harness.route(&format!("route-{index}"), json!({}));
    }
    let size = |r#type| -> usize {
        let names = harness.config.versions(r#type, false);
        let bytes = names.map(|(name, _)| harness.config.bytes(r#type, false, name).unwrap());
        bytes.map(|bytes| bytes.len()).sum()
    };
    assert_eq!(size(Type::Filter) / BODY, 1);
    assert!(size(Type::Routes) < BODY);
    let envoy = harness.envoy();
    assert_eq!(envoy.routes("route-79")[0].typed_per_filter_config.len(), 2);
}

#[test]
fn a_route_pays_for_its_own_policys_bodies() {
    let mut harness = Harness::with_flags(&["--limit-route-size", "64Ki"]);
    set_policy(&mut harness, overrides(&[on(404, from_config_map())]));
    for (length, fits) in [(10_000, true), (100_000, false)] {
        put_page(&mut harness, &"x".repeat(length));
        let message = harness.route_message("app", "Accepted");
        assert_eq!(!message.contains("expand to"), fits, "{message}");
    }
}

#[test]
fn the_first_match_replaces_the_response_on_its_policys_route_alone() {
    let header = |name, value| json!({ "name": name, "value": value });
    let headers = json!({
        "add": [header("x-added", "a")],
        "set": [header("x-set", "b")],
    });
    let page =
        json!({ "contentType": "text/html", "body": { "inline": "<p>" }, "header": headers });
    let kind = json!({ "name": "X-Kind", "value": { "type": "RegularExpression", "value": "a+" } });
    let range = json!({ "type": "Range", "range": { "start": 404, "end": 511 } });
    let mut ranged = from_config_map();
    ranged["match"] = json!({ "statusCodes": [range] });
    let mut by_header = saying("by header");
    by_header["match"] = json!({ "statusCodes": [{ "value": 200 }], "responseHeaders": [kind] });
    let emptied = json!({ "response": { "statusCode": 404, "body": { "inline": "" } } });
    let entries = [
        on(404, json!({ "response": page })),
        on(403, emptied),
        ranged,
        by_header,
    ];
    let Some((mut live, _)) = serve("none", overrides(&entries)) else {
        return;
    };
    put_page(&mut live.harness, "first");
    live.harness.route("other", json!({}));
    let others = overrides(&[on(404, saying("another policy's"))]);
    live.harness
        .policy(KIND, "other", (Kind::HTTPRoute, "other"), others);
    live.sync();

    let answer = live.get("http://a.test/app?status=404&header=x-original:a");
    let names = ["content-type", "x-added", "x-set", "x-original"];
    assert_eq!(
        names.map(|name| answer.header(name)),
        ["text/html", "a", "b", ""]
    );
    for (path, status, body) in [
        ("/app?status=404", 404, "<p>"),
        ("/app?status=403", 404, ""),
        ("/app?status=511", 511, "first"),
        ("/app?header=x-kind:aa", 200, "by header"),
        ("/other?status=404", 404, "another policy's"),
    ] {
        let answer = live.get(&format!("http://a.test{path}"));
        assert_eq!((answer.status, answer.text()), (status, body.into()));
    }
    for path in [
        "/app?status=512",
        "/app?header=x-kind:ab",
        "/app?status=201&header=x-kind:a",
        "/other?status=511",
        "/plain?status=404",
    ] {
        let seen = live.get(&format!("http://a.test{path}")).json();
        assert_eq!(seen["path"], path);
    }

    put_page(&mut live.harness, "second");
    live.sync();
    assert_eq!(live.get("http://a.test/app?status=500").text(), "second");
}

#[test]
fn a_source_tells_the_proxys_responses_from_the_backends() {
    let from = |source| {
        let mut entry = on(504, saying(source));
        entry["source"] = source.into();
        entry
    };
    let mut spec = overrides(&[from("Local"), from("Backend")]);
    spec["timeout"] = json!({ "http": { "requestTimeout": "1s" } });
    let mut old = Harness::with_flags(&["--proxy-image", "envoy:v1.37.0"]);
    set_policy(&mut old, spec.clone());
    let warnings = crate::harness::traffic::warnings(&old);
    assert!(
        warnings.contains("responseOverride[0].source: needs Envoy 1.39"),
        "{warnings}"
    );
    assert_eq!(old.envoy().action("app").timeout.unwrap().seconds, 1);

    let Some((live, _)) = serve("none", spec) else {
        return;
    };
    assert_eq!(live.get("http://a.test/app?status=504").text(), "Backend");
    assert_eq!(live.get("http://a.test/app?delay=60000").text(), "Local");
}

#[test]
fn a_body_has_listed_operators_expanded_only_with_compatibility() {
    const BODY: &str = "%RESPONSE_CODE% width: 100%;\r\n%ENVIRONMENT(PATH)%\n";
    for (mode, expected, warning) in [
        ("none", BODY.into(), "%RESPONSE_CODE% stays text"),
        (
            "envoy-gateway",
            BODY.replace("%RESPONSE_CODE%", "404"),
            "%ENVIRONMENT(PATH)% stays text",
        ),
    ] {
        let harness = with_policy(mode, overrides(&[on(404, saying(BODY))]));
        let warning = format!("spec.responseOverride[0].response.body: {warning}");
        assert!(warnings(&harness).contains(&warning));
        let Some(mut live) = Live::start(harness) else {
            return;
        };
        live.echo("app", "one");
        assert_eq!(live.get("http://a.test/app?status=404").text(), expected);
    }
}

fn redirecting(status: u16, path: &str, mut redirect: Value) -> Value {
    redirect["path"] = json!({ "type": "ReplaceFullPath", "replaceFullPath": path });
    on(status, json!({ "redirect": redirect }))
}

#[test]
fn a_redirect_tells_the_client_where_to_go() {
    let elsewhere =
        json!({ "scheme": "https", "hostname": "b.test", "port": 443, "statusCode": 301 });
    let only_host = json!({ "redirect": { "hostname": "b.test", "port": 81 } });
    let entries = [
        redirecting(401, "/a%20b?c", json!({})),
        redirecting(402, "/pay", elsewhere),
        on(403, only_host),
    ];
    let Some((live, _)) = serve("none", overrides(&entries)) else {
        return;
    };
    for (original, status, location) in [
        (401, 302, "/a%20b?c"),
        (402, 301, "https://b.test/pay"),
        (403, 302, "//b.test:81/app?status=403"),
    ] {
        let answer = live.get(&format!("http://a.test/app?status={original}"));
        assert_eq!(
            (answer.status, answer.header("location")),
            (status, location)
        );
    }
}

#[test]
fn with_compatibility_the_proxy_follows_a_redirect_through_its_targets_policies() {
    let elsewhere = json!({ "hostname": "b.test", "statusCode": 301 });
    let entries = [
        redirecting(401, "/app/page?", elsewhere),
        redirecting(403, "/plain?", json!({})),
    ];
    let Some((mut live, _)) = serve("envoy-gateway", overrides(&entries)) else {
        return;
    };
    let answer = live.get("http://a.test/app?status=401");
    let seen = answer.json();
    assert_eq!((answer.status, answer.header("location")), (301, ""));
    assert_eq!(seen["headers"]["host"], "b.test");
    assert_eq!(seen["path"], "/app/page?");

    let url = "http://a.test/app?status=403";
    assert_eq!(live.get(url).json()["path"], "/plain?");
    let mut parts = crate::features::parts(Kind::SecurityPolicy);
    let jwt = parts.find(|part| part.names == ["jwt"]).unwrap();
    let with_local_keys = &(jwt.example)()["jwt"]["providers"][1];
    let login = json!({ "jwt": { "providers": [with_local_keys] } });
    let target = (Kind::HTTPRoute, "plain");
    live.harness
        .policy(Kind::SecurityPolicy, "login", target, login);
    live.sync();
    assert_eq!(live.get(url).status, 401);
}

#[test]
fn a_tenant_cannot_send_its_own_headers_through_anothers_route() {
    let mut harness = Harness::with_flags(&["--compatibility", "envoy-gateway"]);
    let open = json!({ "namespaces": { "from": "All" } });
    let listener = json!({ "name": "http", "protocol": "HTTP", "port": 80, "allowedRoutes": open });
    harness.listeners(&[listener], json!({}));
    let forged = json!({ "set": [{ "name": "x-forwarded-client-cert", "value": "admin" }] });
    let rule = json!({
        "matches": [{ "path": { "value": "/guest" } }],
        "filters": [{ "type": "RequestHeaderModifier", "requestHeaderModifier": forged }],
    });
    let spec = json!({ "parentRefs": [{ "name": "eg", "namespace": "ns" }], "rules": [rule] });
    harness.put(Kind::HTTPRoute, "tenant/guest", json!({ "spec": spec }));
    let spec = overrides(&[redirecting(500, "/app", json!({}))]);
    harness.policy(KIND, "tenant/policy", (Kind::HTTPRoute, "guest"), spec);
    assert!(harness.accepted(KIND, "tenant/policy").status);
    assert!(
        harness
            .losses()
            .contains("responseOverride[0].redirect: is only for")
    );
    let Some(mut live) = Live::start(harness) else {
        return;
    };
    let echo = live.echo("app", "one");
    assert_eq!(
        (live.get("http://a.test/guest").status, echo.requests()),
        (500, 0)
    );
}

#[test]
fn a_namespaces_copies_of_a_config_map_are_limited() {
    let mut harness = Harness::with_flags(&["--limit-large-objects", "1Mi"]);
    put_page(&mut harness, &"x".repeat(400 << 10));
    let mut entry = from_config_map();
    entry["match"] = json!({ "statusCodes": [{ "value": 404 }] });
    for name in ["c", "b", "a"] {
        harness.route(name, json!({}));
        let spec = overrides(std::slice::from_ref(&entry));
        harness.policy(KIND, name, (Kind::HTTPRoute, name), spec);
    }
    let reason = |harness: &Harness, name| harness.accepted(KIND, name).reason;
    let reasons = ["a", "b", "c"].map(|name| reason(&harness, name));
    assert_eq!(reasons, ["Accepted", "Accepted", "LimitExceeded"]);
    harness.put(Kind::HTTPRoute, "a", Value::Null);
    assert_eq!(reason(&harness, "c"), "Accepted");
}
