use envoy_types::pb::ratelimit::config::ratelimit::v3::RateLimitConfig;
use prost::Message;
use serde_json::{Value, json};

use super::*;
use crate::harness::{Harness, Live, merged, security, traffic};

const GATEWAY: (Kind, &str) = (Kind::Gateway, "eg");

fn rule(requests: u32, selector: &Value) -> Value {
    let selectors = if selector.is_null() {
        json!([])
    } else {
        json!([selector])
    };
    json!({ "limit": { "requests": requests, "unit": "Day" }, "clientSelectors": selectors })
}

fn local(rules: &[Value]) -> Value {
    json!({ "rateLimit": { "local": { "rules": rules } } })
}

/// How many of five requests are served.
fn served(live: &Live, path: &str, arguments: &[&str]) -> usize {
    let statuses = [(); 5].map(|()| live.curl(&format!("http://a.test{path}"), arguments).status);
    assert!(
        statuses.iter().all(|status| [200, 429].contains(status)),
        "{statuses:?}"
    );
    statuses.iter().filter(|status| **status == 200).count()
}

#[test]
fn each_route_has_its_own_bucket_which_no_change_to_another_refills() {
    for image in security::all_images() {
        let mut harness = security::harness(&["--proxy-image", &image]);
        harness.policy(
            Fields::KIND,
            "policy",
            GATEWAY,
            local(&[rule(2, &Value::Null)]),
        );
        let Some(mut live) = Live::start(harness) else {
            return;
        };
        live.echo("app", "one");
        assert_eq!(served(&live, "/app", &[]), 2);

        live.harness.route("new", json!({}));
        live.sync();
        assert_eq!(
            [served(&live, "/new", &[]), served(&live, "/app", &[])],
            [2, 0]
        );
        let new = (Kind::HTTPRoute, "new");
        live.harness
            .route("new", json!({ "timeouts": { "request": "9s" } }));
        live.harness
            .policy(Fields::KIND, "own", new, local(&[rule(3, &Value::Null)]));
        live.sync();
        assert_eq!(
            [served(&live, "/new", &[]), served(&live, "/app", &[])],
            [3, 0]
        );
        live.harness
            .policy(Kind::SecurityPolicy, "login", new, security::basic());
        live.harness.policy(
            Fields::KIND,
            "policy",
            GATEWAY,
            merged(local(&[rule(2, &Value::Null)]), json!({ "retry": {} })),
        );
        live.sync();
        assert_eq!(live.get("http://a.test/new").status, 401);
        live.harness.put(Kind::HTTPRoute, "new", Value::Null);
        live.sync();
        assert_eq!(
            (
                live.get("http://a.test/new").status,
                served(&live, "/app", &[])
            ),
            (404, 0)
        );

        // The control: a bucket that is sent again is full.
        live.harness.policy(
            Fields::KIND,
            "policy",
            GATEWAY,
            local(&[rule(1, &Value::Null)]),
        );
        live.sync();
        assert_eq!(served(&live, "/app", &[]), 1);
    }
}

#[test]
fn a_route_that_closes_goes_and_returns_refills_no_bucket_in_its_policys_filter() {
    let filter_of = |name: &str| local_filter(&format!("BackendTrafficPolicy/ns/{name}"));
    let mut names = (0..100).map(|number| format!("own-{number}"));
    let neighbour = names
        .find(|name| filter_of(name) == filter_of("policy"))
        .unwrap();
    let (mut harness, other) = (security::harness(&[]), (Kind::HTTPRoute, "other"));
    let limit = |requests| local(&[rule(requests, &Value::Null)]);
    harness.route("other", json!({}));
    harness.policy(Fields::KIND, "policy", (Kind::HTTPRoute, "app"), limit(2));
    harness.policy(Fields::KIND, &neighbour, other, limit(3));
    let Some(mut live) = Live::start(harness) else {
        return;
    };
    live.echo("app", "one");
    let after = |live: &mut Live| {
        live.sync();
        (
            live.get("http://a.test/other").status,
            served(live, "/app", &[]),
        )
    };
    assert_eq!(after(&mut live), (200, 2));
    let broken = json!({ "basicAuth": { "users": { "name": "gone" } } });
    live.harness
        .policy(Kind::SecurityPolicy, "login", other, broken);
    assert_eq!(after(&mut live), (500, 0));
    live.harness.put(Kind::HTTPRoute, "other", Value::Null);
    live.harness.put(Kind::SecurityPolicy, "login", Value::Null);
    assert_eq!(after(&mut live), (404, 0));
    live.harness.route("other", json!({}));
    assert_eq!(after(&mut live), (200, 0));

    // The control: other limits in the same filter do refill it.
    live.harness
        .policy(Fields::KIND, &neighbour, other, limit(4));
    assert_eq!(after(&mut live), (200, 2));
}

#[test]
fn policies_are_spread_over_all_local_filters() {
    let filters = (0..100).map(|number| local_filter(&format!("BackendTrafficPolicy/ns/{number}")));
    assert_eq!(
        filters.collect::<std::collections::BTreeSet<_>>().len(),
        LOCAL.len()
    );
}

#[test]
fn each_selector_counts_its_own_requests_and_the_rule_without_one_counts_the_rest() {
    let detection = json!({ "clientIPDetection": { "customHeader": { "name": "x-client" } } });
    let rules = [
        rule(1, &Value::Null),
        rule(
            4,
            &json!({ "headers": [{ "name": "x-plan", "type": "RegularExpression", "value": "go.d" }, { "name": "x-trial", "value": "yes", "invert": true }] }),
        ),
        rule(
            2,
            &json!({ "headers": [{ "name": "x-user", "type": "Distinct" }] }),
        ),
        rule(
            3,
            &json!({ "methods": [{ "value": "PUT" }, { "value": "POST" }], "path": { "value": "/app/data" } }),
        ),
        rule(
            2,
            &json!({ "queryParams": [{ "name": "key", "type": "Distinct" }, { "name": "v", "value": "1" }] }),
        ),
        rule(
            3,
            &json!({ "sourceCIDR": { "type": "Distinct", "value": "192.0.2.0/24" } }),
        ),
        rule(0, &json!({ "sourceCIDR": { "value": "198.51.100.0/24" } })),
    ];
    let Some((mut live, _)) = traffic::serve("none", local(&rules)) else {
        return;
    };
    live.harness
        .policy(Kind::ClientTrafficPolicy, "edge", GATEWAY, detection);
    live.sync();
    for (path, arguments, expected) in [
        ("/app", &[][..], 1),
        ("/app", &["-H", "x-plan: gold", "-H", "x-trial: yes"], 0),
        ("/app", &["-H", "x-plan: gold"], 4),
        ("/app", &["-H", "x-user: a"], 2),
        ("/app", &["-H", "x-user: b"], 2),
        ("/app", &["-H", "x-user: c", "-H", "x-plan: gold"], 0),
        ("/app/database", &["-X", "PUT"], 0),
        ("/app/data?a", &["-X", "PUT"], 3),
        ("/app/data/b", &["-X", "POST"], 0),
        ("/app?key=a&v=1", &[], 2),
        ("/app?key=b&v=1", &[], 2),
        ("/app?key=c&v=2", &[], 0),
        ("/app", &["-H", "x-client: 192.0.2.1"], 3),
        ("/app", &["-H", "x-client: 192.0.2.2"], 3),
        ("/app", &["-H", "x-client: 198.51.100.1"], 0),
        ("/plain", &[], 5),
    ] {
        assert_eq!(
            served(&live, path, arguments),
            expected,
            "{path} {arguments:?}"
        );
    }
}

#[test]
fn a_rule_can_cost_more_or_only_count_and_a_listener_can_hide_the_headers() {
    let by = |name: &str| json!({ "headers": [{ "name": name, "value": "1" }] });
    let rules = [
        merged(
            rule(5, &by("costly")),
            json!({ "cost": { "request": { "from": "Number", "number": 2 } } }),
        ),
        merged(rule(1, &by("shadow")), json!({ "shadowMode": true })),
        merged(
            rule(9, &by("told")),
            json!({ "xRateLimitHeaders": "DraftVersion03" }),
        ),
        merged(
            rule(9, &by("untold")),
            json!({ "xRateLimitHeaders": "Off" }),
        ),
    ];
    let Some((mut live, _)) = traffic::serve("none", local(&rules)) else {
        return;
    };
    assert_eq!(
        ["costly: 1", "shadow: 1"].map(|header| served(&live, "/app", &["-H", header])),
        [2, 5]
    );
    let limits = |live: &Live| {
        let limit = |header| {
            live.curl("http://a.test/app", &["-H", header])
                .header("x-ratelimit-limit")
                .to_owned()
        };
        ["costly: 1", "told: 1", "untold: 1"].map(limit)
    };
    assert_eq!(limits(&live), ["5", "9", ""]);
    let quiet = json!({ "headers": { "disableRateLimitHeaders": true } });
    live.harness
        .policy(Kind::ClientTrafficPolicy, "edge", GATEWAY, quiet);
    live.sync();
    assert_eq!(limits(&live), ["", "9", ""]);
    assert_eq!(
        live.get("http://a.test/app?header=x-ratelimit-limit:own")
            .header("x-ratelimit-limit"),
        "own"
    );
}

/// The first key of each rule that the service is told of.
fn counted(harness: &Harness) -> Vec<String> {
    let parts = harness
        .engine
        .proxies()
        .flat_map(|proxy| proxy.shared.limits());
    let rules = parts.flat_map(|part| {
        RateLimitConfig::decode(&*part.bytes.to_vec())
            .unwrap()
            .descriptors
    });
    rules.map(|rule| rule.key).collect()
}

#[test]
fn a_strategic_merge_keeps_both_sides_rules_and_an_inherited_one_its_name() {
    let global = |merge_type: Value| json!({ "mergeType": merge_type, "rateLimit": { "global": { "rules": [rule(1, &Value::Null)] } } });
    let mut harness = Harness::with_flags(&["--enable-rate-limit"]);
    harness.put(Kind::TCPRoute, "stream", Value::Null);
    harness.policy(Fields::KIND, "wide.v1", GATEWAY, global(Value::Null));
    traffic::set_policy(&mut harness, global("StrategicMerge".into()));
    assert_eq!(counted(&harness), ["ns/policy/rule/0", "ns/wide_v1/rule/0"]);
    assert!(!harness.envoy().is_closed("app"));
    traffic::set_policy(&mut harness, global("JSONMerge".into()));
    assert_eq!(counted(&harness), ["ns/policy/rule/0"]);
}

#[test]
fn global_rules_without_the_service_leave_the_rest_in_force_and_say_so() {
    let harness = traffic::with_policy("none", Fields::example());
    assert_eq!(
        traffic::warnings(&harness),
        "spec.rateLimit.global: has no effect; the installer can set rateLimit.enabled"
    );
    assert!(harness.losses().contains("rateLimit.global") && counted(&harness).is_empty());
}

#[test]
fn the_regular_expressions_of_all_paths_share_a_limit() {
    let path = json!({ "type": "RegularExpression", "value": "a".repeat(1024) });
    let rules = vec![rule(1, &json!({ "path": path })); 17];
    let refusal = traffic::refusal(local(&rules));
    assert!(
        refusal.starts_with("spec.rateLimit.local.rules: has more than 16384 bytes"),
        "{refusal}"
    );
}

#[test]
fn a_mistake_is_named_and_closes_the_route_only_as_in_envoy_gateway() {
    let header = |header: Value| {
        rule(
            1,
            &json!({ "headers": [merged(json!({ "name": "a" }), header)] }),
        )
    };
    for (bad, error) in [
        (json!({ "limit": { "requests": 1 } }), "[1].limit: "),
        (rule(2, &Value::Null), "[1]: is a second rule without"),
        (
            rule(1, &json!({})),
            "[1].clientSelectors[0]: selects nothing",
        ),
        (
            header(json!({})),
            "[1].clientSelectors[0].headers: needs a value",
        ),
        (
            header(json!({ "type": "Distinct", "invert": true })),
            "[1].clientSelectors[0].headers: Distinct",
        ),
        (
            header(json!({ "type": "RegularExpression", "value": "*" })),
            "[1].clientSelectors[0].headers: ",
        ),
        (
            rule(1, &json!({ "sourceCIDR": { "value": "10.0.0.1" } })),
            "[1].clientSelectors[0].sourceCIDR.value: ",
        ),
        (
            merged(
                header(json!({ "value": "b" })),
                json!({ "cost": { "request": { "from": "Metadata", "metadata": { "namespace": "a)%%REQ(b", "key": "c" } } } }),
            ),
            "[1].cost.request: ",
        ),
    ] {
        let refusal = traffic::refusal(local(&[rule(1, &Value::Null), bad]));
        assert!(
            refusal.starts_with(&format!("spec.rateLimit.local.rules{error}")),
            "{refusal}"
        );
    }
    for (mode, closes) in [("none", false), ("envoy-gateway", true)] {
        let mut harness = traffic::with_policy(mode, json!({ "retry": {} }));
        harness.policy(Fields::KIND, "wide", GATEWAY, local(&[json!({})]));
        let envoy = harness.envoy();
        assert_eq!(
            (envoy.is_closed("plain"), envoy.is_closed("app")),
            (closes, false)
        );
    }
}

#[test]
fn only_under_compatibility_are_shared_limits_asked_for_apart_and_unlimited_requests_counted() {
    let for_puts = rule(3, &json!({ "methods": [{ "value": "PUT" }] }));
    let shared = merged(for_puts.clone(), json!({ "shared": true }));
    let global = json!({ "rateLimit": { "global": { "rules": [shared, for_puts, shared] } } });
    for (compatibility, calls, limit) in [("none", 1, ""), ("envoy-gateway", 2, "4294967295")] {
        let flags = ["--enable-rate-limit", "--compatibility", compatibility];
        let mut harness = security::harness(&flags);
        harness.policy(
            Fields::KIND,
            "policy",
            GATEWAY,
            merged(global.clone(), local(std::slice::from_ref(&for_puts))),
        );
        let Some(mut live) = Live::start(harness) else {
            return;
        };
        live.echo("app", "one");
        assert_eq!(
            live.get("http://a.test/app").header("x-ratelimit-limit"),
            limit
        );
        let filters = live.admin("/config_dump?resource=ecds_filters").text();
        // Once with headers, and once without.
        assert_eq!(
            filters.matches("ratelimit.v3.RateLimit\"").count(),
            2 * calls
        );
    }
}
