//! SecurityPolicies on TCP routes.

use serde_json::{Value, json};

use super::SECURITY;
use crate::{
    api::Kind,
    harness::{Harness, Live, merged, security},
};

const STREAM: (Kind, &str) = (Kind::TCPRoute, "stream");
const GATEWAY: (Kind, &str) = (Kind::Gateway, "eg");

fn allowing(range: &str) -> Value {
    json!({ "authorization": { "rules": [{ "action": "Allow", "principal": { "clientCIDRs": [range] } }] } })
}

fn is_closed(harness: &Harness) -> bool {
    harness.envoy().listener(9000).filter_chains[0]
        .filters
        .is_empty()
}

#[test]
fn a_connection_is_let_in_by_its_address_and_a_broken_policy_closes_all() {
    let Some(mut live) = Live::start(security::harness(&[])) else {
        return;
    };
    live.echo("app", "app");
    let own = format!("{}/32", live.host);
    let served = |live: &mut Live| {
        live.sync();
        let sources = [live.host.to_string(), "127.0.0.1".into()];
        sources.map(|source| {
            live.curl("http://a.test:9000/", &["--interface", &source])
                .status
                == 200
        })
    };
    assert_eq!(served(&mut live), [true, true]);
    live.harness
        .policy(SECURITY, "wide", GATEWAY, allowing("127.0.0.1/32"));
    assert_eq!(served(&mut live), [false, true]);
    live.harness
        .policy(SECURITY, "policy", STREAM, allowing(&own));
    assert_eq!(served(&mut live), [true, false]);
    live.harness
        .policy(SECURITY, "policy", STREAM, allowing("all"));
    assert_eq!(served(&mut live), [false, false]);
}

#[test]
fn what_only_http_can_check_closes_a_tcp_route_unless_envoy_gateway_spares_it() {
    let by_method = json!({ "authorization": { "rules": [{ "action": "Allow", "operation": { "methods": ["GET"] } }] } });
    let login = merged(security::basic(), allowing("10.0.0.0/8"));
    for (mode, target, spec, closes) in [
        ("none", GATEWAY, json!({ "cors": {}, "csrf": {} }), false),
        ("none", GATEWAY, login.clone(), true),
        ("envoy-gateway", GATEWAY, login.clone(), false),
        ("envoy-gateway", STREAM, login, true),
        ("envoy-gateway", GATEWAY, by_method, true),
    ] {
        let mut harness = security::harness(&["--compatibility", mode]);
        harness.policy(SECURITY, "policy", target, spec.clone());
        assert_eq!(is_closed(&harness), closes, "{mode} {spec}");
        assert!(!harness.envoy().is_closed("app"));
    }
}
