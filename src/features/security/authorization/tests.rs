use serde_json::{Value, json};

use super::*;
use crate::harness::{Live, merged, security};

fn allowing(rule: Value) -> Value {
    json!({ "authorization": { "rules": [merged(rule, json!({ "action": "Allow" }))] } })
}

fn is_served(live: &Live, path: &str, arguments: &[&str]) -> bool {
    let status = live.curl(&format!("http://a.test{path}"), arguments).status;
    assert!([200, 403].contains(&status), "{status}");
    status == 200
}

#[test]
fn the_first_rule_that_matches_decides_by_the_address_that_the_listener_detects() {
    let rule = |action, range| json!({ "action": action, "principal": { "clientCIDRs": [range] } });
    let rules = [
        rule("Deny", "192.0.2.7/32"),
        rule("Allow", "192.0.2.0/24"),
        rule("Allow", "2001:db8::/32"),
    ];
    let Some((mut live, _)) = security::serve(json!({ "authorization": { "rules": rules } }))
    else {
        return;
    };
    let from = |live: &Live, address| {
        is_served(
            live,
            "/app",
            &["-H", &format!("x-forwarded-for: {address}")],
        )
    };
    assert!(!from(&live, "192.0.2.8"));
    let detection = json!({ "clientIPDetection": { "xForwardedFor": { "numTrustedHops": 1 } } });
    live.harness.policy(
        Kind::ClientTrafficPolicy,
        "edge",
        (Kind::Gateway, "eg"),
        detection,
    );
    live.sync();
    let addresses = ["192.0.2.8", "2001:db8::1", "192.0.2.7", "198.51.100.1"];
    assert_eq!(
        addresses.map(|address| from(&live, address)),
        [true, true, false, false]
    );
    security::change(
        &mut live,
        json!({ "authorization": { "defaultAction": "Allow" } }),
    );
    assert!(from(&live, "192.0.2.7"));
}

#[test]
fn all_parts_of_a_rule_have_to_match() {
    let rule = json!({
        "operation": { "methods": ["GET", "put"] },
        "principal": { "headers": [{ "name": "X-Team", "values": ["a", "b"] }, { "name": "x-role", "values": ["admin"] }] },
        "cel": "request.url_path.endsWith('/ok') && !('x-no' in request.headers)",
    });
    let Some((live, _)) = security::serve(allowing(rule)) else {
        return;
    };
    let good = [
        "-X",
        "PUT",
        "-H",
        "x-team: b",
        "-H",
        "x-role: admin",
        "-H",
        "x-yes: 1",
    ];
    assert!(is_served(&live, "/app/ok", &good) && !is_served(&live, "/app/no", &good));
    for (index, bad) in [
        (1, "POST"),
        (3, "x-team: B"),
        (5, "x-role:"),
        (7, "x-no: 1"),
    ] {
        let mut arguments = good;
        arguments[index] = bad;
        assert!(!is_served(&live, "/app/ok", &arguments), "{bad}");
    }
}

#[test]
fn no_query_or_other_spelling_gets_past_a_denied_path() {
    let Some((mut live, _)) = security::serve(Fields::example()) else {
        return;
    };
    for (r#type, value, also_denied) in [
        ("PathPrefix", "/app/a.b/", "/app/a.b/c"),
        ("Exact", "/app/a.b", "/app/a.b;c"),
        ("RegularExpression", r"^/app/a\.b$", "/app/a.b"),
        (
            "RegularExpression",
            r"(?i)^/app/a\.b(/.*|$)|^/app/\d{2}$",
            "/app/A.b/c",
        ),
    ] {
        let rule = json!({ "action": "Deny", "operation": { "path": { "type": r#type, "value": value } } });
        security::change(
            &mut live,
            json!({ "authorization": { "defaultAction": "Allow", "rules": [rule] } }),
        );
        for path in [
            "/app/a.b",
            "/app/a.b?c",
            "/app//a.b",
            "/app/c/../a.b",
            "/app/%61.b",
            also_denied,
        ] {
            assert!(!is_served(&live, path, &[]), "{type} {path}");
        }
        assert!(is_served(&live, "/app/a.bc", &[]) && is_served(&live, "/app/axb", &[]));
    }
}

#[test]
fn no_query_or_parameter_makes_another_path_an_allowed_one() {
    let Some((mut live, _)) = security::serve(Fields::example()) else {
        return;
    };
    for (r#type, value, allowed, other) in [
        ("Exact", "/app/a", "/app/a;b=c?d", "/app/a;/admin"),
        (
            "RegularExpression",
            r".*\.css",
            "/app/a.css?b",
            "/app/admin?a=.css",
        ),
        (
            "RegularExpression",
            "/app/[^/]+/face",
            "/app/a/face",
            "/app/a?/face",
        ),
        (
            "RegularExpression",
            r"/app/[ -~]\S/a|/app\?a",
            "/app/ab/a",
            "/app/a?/a",
        ),
    ] {
        let path = json!({ "type": r#type, "value": value });
        security::change(
            &mut live,
            allowing(json!({ "operation": { "path": path } })),
        );
        let served = [allowed, other, "/app?a"].map(|path| is_served(&live, path, &[]));
        assert_eq!(served, [true, false, false], "{value}");
    }
}

#[test]
fn an_expression_that_fails_does_not_match() {
    let rule = json!({ "cel": "request.headers['x-role'] != 'guest'" });
    let Some((live, _)) = security::serve(allowing(rule)) else {
        return;
    };
    assert!(is_served(&live, "/app", &["-H", "x-role: admin"]) && !is_served(&live, "/app", &[]));
}

#[test]
fn a_token_needs_all_scopes_and_one_value_of_each_claim() {
    let claims = json!([{ "name": "user.plan", "values": ["gold", "silver"] }, { "name": "groups", "valueType": "StringArray", "values": ["staff"] }]);
    let rule = json!({ "principal": { "jwt": { "provider": "id", "scopes": ["read", "write"], "claims": claims } } });
    let spec = merged(
        allowing(rule),
        json!({ "jwt": { "providers": [security::provider()] } }),
    );
    let Some((live, _)) = security::serve(spec) else {
        return;
    };
    let good =
        json!({ "scope": "write read", "user": { "plan": "silver" }, "groups": ["a", "staff"] });
    for (change, expected) in [
        (json!({}), true),
        (json!({ "scope": null, "scp": "read write" }), true),
        (json!({ "scope": "read" }), false),
        (json!({ "user": { "plan": "tin" } }), false),
        (json!({ "groups": "staff" }), false),
    ] {
        let token = security::bearer(&merged(good.clone(), change.clone()));
        assert_eq!(
            is_served(&live, "/app", &["-H", &token]),
            expected,
            "{change}"
        );
    }
    assert_eq!(live.get("http://a.test/app").status, 401);
}

#[test]
fn a_mistake_closes_the_route_and_is_named() {
    let denying = |rule| merged(rule, json!({ "action": "Deny" }));
    for (rule, error) in [
        (json!({ "cel": "true" }), ".action: required"),
        (denying(json!({ "principal": {} })), ": needs a principal"),
        (
            denying(json!({ "principal": { "clientCIDRs": [] }, "cel": "true" })),
            ".principal.clientCIDRs: needs an entry",
        ),
        (
            denying(json!({ "operation": { "methods": [] }, "cel": "true" })),
            ".operation.methods: needs an entry",
        ),
        (
            denying(
                json!({ "operation": { "path": { "type": "RegularExpression", "value": "/\\pL" } } }),
            ),
            ".operation.path.value: can name only ASCII",
        ),
        (
            denying(json!({ "principal": { "clientCIDRs": ["192.0.2.1"] } })),
            ".principal.clientCIDRs: ",
        ),
        (
            denying(json!({ "principal": { "headers": [{ "name": "a" }] } })),
            ".principal.headers[0]: ",
        ),
        (
            denying(json!({ "principal": { "jwt": { "provider": "id" } } })),
            ".principal.jwt: ",
        ),
        (
            denying(json!({ "principal": { "clientIPGeoLocations": [{}] } })),
            ".principal.clientIPGeoLocations: ",
        ),
        (
            denying(
                json!({ "operation": { "path": { "type": "RegularExpression", "value": "(" } } }),
            ),
            ".operation.path.value: ",
        ),
        (denying(json!({ "cel": "a &&" })), ".cel: "),
        (
            denying(json!({ "cel": "[1].all(x, x > 0)" })),
            ".cel: Envoy has no all",
        ),
        (
            denying(json!({ "cel": "true", "principle": {} })),
            ".principle, so its targets are closed",
        ),
    ] {
        let spec = json!({ "authorization": { "defaultAction": "Allow", "rules": [rule] } });
        let harness = security::with_policy(&[], spec);
        let refusal = harness.refusal(Fields::KIND);
        assert!(
            refusal.contains(&format!("spec.{RULES}[0]{error}")),
            "{refusal}"
        );
        assert!(harness.envoy().is_closed("app"));
    }
}

#[test]
fn the_regular_expressions_of_all_paths_share_a_limit() {
    let path = json!({ "type": "RegularExpression", "value": "a".repeat(1024) });
    let rule = json!({ "action": "Allow", "operation": { "path": path } });
    let with = |count: usize| {
        let rules = vec![&rule; count];
        security::with_policy(&[], json!({ "authorization": { "rules": rules } }))
    };
    assert!(!with(16).envoy().is_closed("app"));
    let refusal = with(17).refusal(Fields::KIND);
    assert!(refusal.contains("has more than 16384 bytes"), "{refusal}");
}
