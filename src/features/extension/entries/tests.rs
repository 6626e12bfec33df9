use serde_json::json;

use crate::{
    api::Kind,
    harness::{
        Tunnel,
        extensions::{APP, KIND, apply, harness, on_request, refusal, serve, set_policy},
        key, merged, security,
    },
    model::Condition,
};

#[test]
fn a_script_picks_the_route_but_leads_past_no_other_policy_or_rate_limit() {
    let Some(mut live) = serve(&[]) else { return };
    let mut tunnel = Tunnel::open(live.address(80), "/app");
    for name in ["open", "login", "scripted", "limited"] {
        let r#match =
            json!({ "path": { "value": "/app" }, "headers": [{ "name": "x-to", "value": name }] });
        let set = json!({ "set": [{ "name": "x-route", "value": name }] });
        let filter = json!({ "type": "RequestHeaderModifier", "requestHeaderModifier": set });
        let rule = json!({ "matches": [r#match], "filters": [filter] });
        live.harness.route(name, rule);
    }
    let limit = json!({ "rateLimit": { "local": { "rules": [{ "limit": { "requests": 1, "unit": "Day" } }] } } });
    for (kind, name, spec) in [
        (Kind::SecurityPolicy, "login", security::basic()),
        (KIND, "scripted", json!({ "lua": [on_request("")] })),
        (Kind::BackendTrafficPolicy, "limited", limit),
    ] {
        (live.harness).policy(kind, name, (Kind::HTTPRoute, name), spec);
    }
    let script = on_request(r#"h:headers():add("x-to", h:headers():get("x-wish"))"#);
    apply(&mut live, json!({ "lua": [script] }));
    let ask = |wish: &str| live.curl(APP, &["-H", &format!("x-wish: {wish}")]);
    assert_eq!(ask("open").json()["headers"]["x-route"], "open");
    let wishes = ["none", "login", "scripted", "limited", "limited"];
    assert_eq!(
        wishes.map(|wish| ask(wish).status),
        [200, 403, 403, 200, 429]
    );
    assert!(tunnel.is_open());
}

#[test]
fn a_script_that_is_moved_before_the_logins_leads_past_none() {
    let Some(mut live) = serve(&[]) else { return };
    let order =
        json!([{ "name": "envoy.filters.http.lua", "before": "envoy.filters.http.jwt_authn" }]);
    live.harness
        .set_parameters(&json!({ "filterOrder": order }));
    let r#match =
        json!({ "path": { "value": "/app" }, "headers": [{ "name": "x-to", "value": "inner" }] });
    live.harness.route("inner", json!({ "matches": [r#match] }));
    let claims = json!({ "recomputeRoute": true, "claimToHeaders": [{ "header": "x-tier", "claim": "tier" }] });
    let outer = json!({ "jwt": { "providers": [merged(security::provider(), claims)] } });
    for (name, spec) in [
        ("app", outer.clone()),
        ("inner", merged(outer, security::basic())),
    ] {
        (live.harness).policy(Kind::SecurityPolicy, name, (Kind::HTTPRoute, name), spec);
    }
    let script = on_request(r#"h:headers():add("x-to", h:headers():get("x-wish"))"#);
    apply(&mut live, json!({ "lua": [script] }));
    let token = security::bearer(&json!({}));
    let ask = |wish| live.curl(APP, &["-H", &token, "-H", wish]).status;
    assert_eq!(["x-wish: none", "x-wish: inner"].map(ask), [200, 403]);
}

#[test]
fn extensions_run_after_logins_and_before_authorization() {
    let Some(mut live) = serve(&[]) else { return };
    let principal = json!({ "headers": [{ "name": "x-team", "values": ["a"] }] });
    let mut spec = security::basic();
    spec["authorization"] = json!({ "rules": [{ "action": "Allow", "principal": principal }] });
    security::change(&mut live, spec);
    assert_eq!(live.curl(APP, &["-u", "user:old"]).status, 403);
    let script = on_request(r#"h:headers():add("x-team", "a")"#);
    apply(&mut live, json!({ "lua": [script] }));
    assert_eq!(live.curl(APP, &["-u", "user:old"]).status, 200);
    let script = on_request(r#"h:respond({[":status"] = "418"}, "")"#);
    apply(&mut live, json!({ "lua": [script] }));
    assert_eq!(live.get(APP).status, 401);
}

#[test]
fn a_gateways_broken_policy_closes_only_http_and_an_empty_list_replaces_it() {
    let mut harness = harness(&[]);
    harness.policy(
        KIND,
        "wide",
        (Kind::Gateway, "eg"),
        json!({ "extProc": [{}] }),
    );
    let envoy = harness.envoy();
    assert!(envoy.is_closed("app") && envoy.tcp_proxy().cluster_specifier.is_some());
    let stream = (harness.engine).route(Kind::TCPRoute, &key(Kind::TCPRoute, "stream"));
    let (_, conditions) = &stream.unwrap().parents[0];
    assert!(conditions.iter().all(|it| it.r#type != Condition::LOCKED));
    set_policy(&mut harness, json!({ "extProc": [] }));
    assert!(!harness.envoy().is_closed("app"));
}

#[test]
fn a_list_has_no_more_entries_than_the_row_has_switches() {
    let spec = json!({ "lua": vec![on_request(""); 5] });
    assert_eq!(refusal(spec), "spec.lua: has more than 4 entries");
}
