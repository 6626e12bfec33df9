//! Where a backend reference leads, and what its cluster is called.

use std::net::SocketAddr;

use serde_json::{Value, json};

use super::{
    Authority, Echo, Harness, Live, merged,
    pool::{OLDEST_ENVOY, Pool},
    to_backend, traffic,
};
use crate::{api::Kind, resolve::names::Answer};

const ENABLED: &[&str] = &["--enable-backend"];
const COMPATIBLE: &[&str] = &["--compatibility", "envoy-gateway"];
const FAR: &str = "http://a.test/far";

fn with_spec(spec: Value) -> Value {
    Value::from_iter([("spec", spec)])
}

/// Makes Backend `far` the only backend of HTTPRoute `far`.
fn set_backend(harness: &mut Harness, spec: Value) {
    harness.put(Kind::Backend, "far", with_spec(spec));
    harness.route("far", json!({ "backendRefs": [to_backend("far")] }));
}

fn by_address(live: &Live, port: u16) -> Value {
    json!({ "endpoints": [{ "ip": { "address": live.alias(), "port": port } }] })
}

fn name_of(address: SocketAddr) -> String {
    format!("{}.ip.test", address.ip().to_string().replace('.', "-"))
}

fn by_name(address: SocketAddr) -> Value {
    json!({ "endpoints": [{ "fqdn": { "hostname": name_of(address), "port": address.port() } }] })
}

fn unresolved(harness: &Harness) -> String {
    assert!(harness.envoy().is_closed("far"));
    harness.route_message("far", "ResolvedRefs")
}

/// An echo where the proxy takes its own pod to be.
fn local_echo() -> Echo {
    Echo::start([127, 0, 0, 1].into(), "local")
}

#[test]
fn backends_are_off_until_the_installer_enables_them() {
    let spec = json!({ "endpoints": [{ "ip": { "address": "192.0.2.1", "port": 80 } }] });
    let mut harness = Harness::new();
    set_backend(&mut harness, spec.clone());
    assert!(unresolved(&harness).contains("features.backend"));
    assert_eq!(harness.accepted(Kind::Backend, "far").reason, "Disabled");

    let mut harness = Harness::with_flags(ENABLED);
    set_backend(&mut harness, spec);
    assert!(!harness.envoy().is_closed("far"));
    assert!(harness.accepted(Kind::Backend, "far").status);
}

#[test]
fn a_backend_in_another_namespace_needs_a_grant() {
    let mut harness = Harness::with_flags(ENABLED);
    let spec = json!({ "endpoints": [{ "ip": { "address": "192.0.2.1", "port": 80 } }] });
    harness.put(Kind::Backend, "other/far", json!({ "spec": spec }));
    let reference = merged(to_backend("far"), json!({ "namespace": "other" }));
    harness.route("far", json!({ "backendRefs": [reference] }));
    assert!(unresolved(&harness).contains("ReferenceGrant"));

    let from =
        json!({ "group": "gateway.networking.k8s.io", "kind": "HTTPRoute", "namespace": "ns" });
    let grant = json!({ "from": [from], "to": [to_backend("far")] });
    harness.put(
        Kind::ReferenceGrant,
        "other/grant",
        json!({ "spec": grant }),
    );
    assert!(!harness.envoy().is_closed("far"));
}

#[test]
fn a_backend_is_reached_by_address_and_by_name_and_follows_its_edits() {
    let Some(mut live) = Live::start(Harness::with_flags(ENABLED)) else {
        return;
    };
    let [one, two] = ["one", "two"].map(|name| Echo::start(live.host, name));
    let specs = [
        (by_address(&live, one.address.port()), "one"),
        (by_address(&live, two.address.port()), "two"),
        (by_name(one.address), "one"),
        (by_name(two.address), "two"),
    ];
    for (spec, name) in specs {
        set_backend(&mut live.harness, spec);
        live.sync();
        assert_eq!(live.get(FAR).json()["name"], name);
    }
    live.harness.put(Kind::Backend, "far", Value::Null);
    live.sync();
    assert_eq!(live.get(FAR).status, 500);
}

#[test]
fn a_name_that_resolves_to_loopback_is_not_followed() {
    let Some(mut live) = Live::start(Harness::with_flags(ENABLED)) else {
        return;
    };
    let local = local_echo();
    set_backend(&mut live.harness, by_name(local.address));
    live.sync();
    assert_eq!((live.get(FAR).status, local.requests()), (403, 0));
}

#[test]
fn a_dynamic_resolver_goes_by_host_but_never_to_loopback() {
    let Some(mut live) = Live::start(Harness::with_flags(ENABLED)) else {
        return;
    };
    let (echo, local) = (Echo::start(live.host, "one"), local_echo());
    set_backend(&mut live.harness, json!({ "type": "DynamicResolver" }));
    live.sync();
    let ask =
        |host: &str, port: u16| live.curl(FAR, &["--header", &format!("Host: {host}:{port}")]);
    let answer = ask(&name_of(echo.address), echo.address.port());
    assert_eq!(answer.json()["name"], "one");

    let port = local.address.port();
    assert_eq!(ask(&name_of(local.address), port).status, 503);
    assert_eq!(ask("127.0.0.1", port).status, 403);
    assert_eq!(ask("localhost", port).status, 403);
    assert_eq!(ask("[::ffff:127.0.0.1]", port).status, 503);
    assert_eq!(local.requests(), 0);
}

#[test]
fn an_envoy_that_cannot_check_addresses_follows_no_name() {
    let mut harness = Harness::with_flags(&[ENABLED, OLDEST_ENVOY].concat());
    let named = by_name(([192, 0, 2, 1], 80).into());
    for spec in [named, json!({ "type": "DynamicResolver" })] {
        set_backend(&mut harness, spec);
        assert!(unresolved(&harness).contains("need Envoy 1.39"));
    }
}

#[test]
fn a_service_with_a_slice_of_names_is_served() {
    let Some(mut live) = Live::start(Harness::new()) else {
        return;
    };
    let (echo, local) = (Echo::start(live.host, "one"), local_echo());
    for (address, status) in [(echo.address, 200), (local.address, 403)] {
        let slice = json!({
            "metadata": { "labels": { "kubernetes.io/service-name": "app" } },
            "addressType": "FQDN",
            "ports": [{ "port": address.port() }],
            "endpoints": [{ "addresses": [name_of(address)] }],
        });
        live.harness.put(Kind::EndpointSlice, "names", slice);
        live.sync();
        assert_eq!(live.get("http://a.test/app").status, status);
    }
    assert_eq!(local.requests(), 0);
}

#[test]
fn a_backends_certificate_is_verified_as_it_says() {
    let Some(mut live) = Live::start(Harness::with_flags(ENABLED)) else {
        return;
    };
    // The Gateway's own HTTPS listener is the backend.
    live.echo("app", "one");
    let (right, wrong) = (Authority::new("right"), Authority::new("wrong"));
    live.harness
        .put(Kind::Secret, "tls", right.issue("far.test", 1).secret());
    for (name, authority) in [("right", right), ("wrong", wrong)] {
        let data = json!({ "data": { "ca.crt": authority.pem } });
        live.harness.put(Kind::ConfigMap, name, data);
    }
    let trusting = |ca: &str, sni: &str| {
        let reference = json!({ "group": "", "kind": "ConfigMap", "name": ca });
        json!({ "caCertificateRefs": [reference], "sni": sni })
    };
    let path = json!({ "type": "ReplaceFullPath", "replaceFullPath": "/app" });
    let filters = json!([{ "type": "URLRewrite", "urlRewrite": { "path": path } }]);
    let rule = json!({ "backendRefs": [to_backend("far")], "filters": filters });
    live.harness.route("far", rule);
    for (tls, status) in [
        (trusting("right", "far.test"), 200),
        (trusting("wrong", "far.test"), 503),
        (trusting("right", "other.test"), 503),
        (trusting("absent", "far.test"), 500),
        (json!({ "insecureSkipVerify": true }), 200),
        (json!({}), 500),
    ] {
        let spec = merged(
            by_address(&live, live.address(443).port()),
            json!({ "tls": tls }),
        );
        live.harness
            .put(Kind::Backend, "far", json!({ "spec": spec }));
        live.sync();
        assert_eq!(live.get(FAR).status, status, "{tls}");
    }
}

#[test]
fn a_fallback_serves_only_while_the_others_are_down() {
    let Some(mut pool) = Pool::start(ENABLED, 2) else {
        return;
    };
    for (index, name) in ["main", "spare"].into_iter().enumerate() {
        let spec = by_address(&pool.live, pool.echoes[index].address.port());
        let spec = merged(spec, json!({ "fallback": name == "spare" }));
        pool.live
            .harness
            .put(Kind::Backend, name, json!({ "spec": spec }));
    }
    let backends = [to_backend("main"), to_backend("spare")];
    pool.live
        .harness
        .route("far", json!({ "backendRefs": backends }));
    let active = json!({
        "type": "HTTP", "http": { "path": "/" },
        "interval": "50ms", "timeout": "30s", "unhealthyThreshold": 1,
    });
    pool.apply(json!({ "healthCheck": { "active": active } }));
    assert_eq!(pool.spread(FAR, 20, &[]), [20, 0]);

    pool.echoes[0].set_status(503);
    pool.live
        .wait_until("the fallback", |live| live.get(FAR).status == 200);
    assert_eq!(pool.spread(FAR, 20, &[]), [0, 20]);
}

#[test]
fn under_compatibility_each_rule_has_envoy_gateways_statistics() {
    let Some(mut pool) = Pool::start(COMPATIBLE, 1) else {
        return;
    };
    pool.live.harness.route("other", json!({}));
    pool.live.sync();
    pool.send("http://a.test/app", 3, &[]);
    pool.send("http://a.test/other", 2, &[]);
    let requests = |route: &str| {
        let name = format!(r"^cluster\.httproute/ns/{route}/rule/0\.upstream_rq_total$");
        pool.live.statistic(&name)
    };
    assert_eq!(["app", "other"].map(requests), [3, 2]);
    pool.live
        .harness
        .envoy()
        .cluster("tcproute/ns/stream/rule/-1");
}

#[test]
fn weights_hold_within_a_rules_one_cluster() {
    let Some(mut pool) = Pool::start(COMPATIBLE, 1) else {
        return;
    };
    let service = json!({ "spec": { "ports": [{ "port": 80 }] } });
    pool.live.harness.put(Kind::Service, "next", service);
    pool.echoes.push(pool.live.echo("next", "1"));
    let weighted = |name: &str, weight: u32| json!({ "name": name, "port": 80, "weight": weight });
    let backends = [weighted("app", 3), weighted("next", 1)];
    pool.live
        .harness
        .route("far", json!({ "backendRefs": backends }));
    pool.live.sync();
    assert_eq!(pool.spread(FAR, 40, &[]), [30, 10]);
}

fn with_parameters(flags: &[&str], spec: &Value) -> Harness {
    let mut harness = Harness::with_flags(flags);
    harness.set_parameters(spec);
    harness
}

#[test]
fn merged_backends_share_a_cluster_unless_a_rule_has_settings() {
    let mut harness = with_parameters(COMPATIBLE, &json!({ "mergeBackends": {} }));
    harness.route("other", json!({}));
    let breaker = json!({ "circuitBreaker": { "maxConnections": 1 } });
    harness.policy(
        Kind::BackendTrafficPolicy,
        "policy",
        (Kind::HTTPRoute, "other"),
        breaker,
    );
    let envoy = harness.envoy();
    assert_eq!(envoy.cluster_of("app").name, "service/ns/app/80/http");
    assert_eq!(envoy.cluster_of("other").name, "httproute/ns/other/rule/0");
}

#[test]
fn a_cluster_stat_name_renames_only_statistics() {
    let pattern = "%ROUTE_KIND%/%ROUTE_NAME%/%ROUTE_RULE_NUMBER%/%BACKEND_REFS%";
    let spec = json!({ "telemetry": { "metrics": { "clusterStatName": pattern } } });
    let envoy = with_parameters(COMPATIBLE, &spec).envoy();
    let cluster = envoy.cluster_of("app");
    assert_eq!(cluster.name, "httproute/ns/app/rule/0");
    assert_eq!(cluster.alt_stat_name, "httproute/app/0/ns/app");
}

#[test]
fn names_are_not_probed_unless_backends_are_enabled() {
    for (flags, is_closed) in [(&[][..], true), (ENABLED, false)] {
        let mut harness = Harness::with_flags(flags);
        let slice = json!({
            "metadata": { "labels": { "kubernetes.io/service-name": "app" } },
            "addressType": "FQDN",
            "ports": [{ "port": 80 }],
            "endpoints": [{ "addresses": ["a.test"] }],
        });
        harness.put(Kind::EndpointSlice, "names", slice);
        let check = json!({ "healthCheck": { "active": { "type": "TCP" } } });
        traffic::set_policy(&mut harness, check);
        let message = harness.route_message("app", "ResolvedRefs");
        assert_eq!(message.contains("features.backend"), is_closed, "{message}");
    }
}

#[test]
fn a_rule_that_moves_never_has_another_rules_cluster() {
    let mut harness = Harness::with_flags(COMPATIBLE);
    let service = json!({ "spec": { "ports": [{ "port": 80 }] } });
    harness.put(Kind::Service, "admin", service);
    let mut first_cluster = |services: &[&str]| {
        let rule = |name: &&str| json!({ "matches": [{ "path": { "value": format!("/{name}") } }], "backendRefs": [{ "name": name, "port": 80 }] });
        let rules: Vec<_> = services.iter().map(rule).collect();
        let spec = json!({ "parentRefs": [{ "name": "eg" }], "rules": rules });
        harness.put(Kind::HTTPRoute, "app", with_spec(spec));
        let mut clusters = harness.envoy().clusters.into_iter();
        let first = clusters.find(|cluster| cluster.alt_stat_name == "httproute/ns/app/rule/0");
        first.unwrap().name
    };
    let to_app = [first_cluster(&["app"]), first_cluster(&["app", "admin"])];
    assert!(!to_app.contains(&first_cluster(&["admin", "app"])));
}

#[test]
fn large_hash_tables_count_towards_a_routes_size() {
    let mut harness = Harness::with_flags(&["--limit-route-size", "1Mi"]);
    for (size, is_refused) in [(65_537, false), (5_000_011, true)] {
        let hash = json!({ "type": "SourceIP", "tableSize": size });
        let balancer = json!({ "type": "ConsistentHash", "consistentHash": hash });
        traffic::set_policy(&mut harness, json!({ "loadBalancer": balancer }));
        assert_eq!(harness.losses().contains("limits.routeSize"), is_refused);
    }
}

/// Makes Backend `far` the only backend of the TCPRoute too, and has it checked.
fn stream_and_probe(harness: &mut Harness, spec: Value) {
    let check = json!({ "type": "HTTP", "http": { "path": "/" }, "timeout": "30s" });
    let policy = json!({ "healthCheck": { "active": check } });
    harness.policy(
        Kind::BackendTrafficPolicy,
        "policy",
        (Kind::HTTPRoute, "far"),
        policy,
    );
    set_backend(harness, spec);
    let rules = json!([{ "backendRefs": [to_backend("far")] }]);
    let spec = json!({ "parentRefs": [{ "name": "eg" }], "rules": rules });
    harness.put(Kind::TCPRoute, "stream", with_spec(spec));
}

fn statuses(live: &mut Live) -> [u16; 2] {
    live.sync();
    [FAR, "http://a.test:9000/"].map(|url| live.get(url).status)
}

#[test]
fn no_connection_or_probe_follows_a_name_to_loopback() {
    let Some(mut live) = Live::start(Harness::with_flags(&[ENABLED, OLDEST_ENVOY].concat())) else {
        return;
    };
    let (echo, local) = (Echo::start(live.host, "one"), local_echo());
    let spec = by_name((live.alias(), echo.address.port()).into());
    stream_and_probe(&mut live.harness, spec);
    assert_eq!(statuses(&mut live), [200, 200]);
    stream_and_probe(&mut live.harness, by_name(local.address));
    assert_eq!((statuses(&mut live), local.requests()), ([503, 0], 0));
}

#[test]
fn a_new_name_waits_for_its_addresses_and_an_outage_loses_none() {
    let Some(mut live) = Live::start(Harness::with_flags(ENABLED)) else {
        return;
    };
    let port = Echo::start(live.host, "one").address.port();
    let named =
        |name: &str| json!({ "endpoints": [{ "fqdn": { "hostname": name, "port": port } }] });
    let alias = live.alias();
    let answer = |live: &mut Live, answer| {
        let name = live.harness.names.last().unwrap().clone();
        live.harness.engine.put_answer(&name, answer);
        live.harness.settle();
        statuses(live)
    };
    stream_and_probe(&mut live.harness, named("one.test"));
    assert_eq!(statuses(&mut live), [503, 0]);
    assert_eq!(answer(&mut live, Answer::of(&[alias.into()])), [200, 200]);

    live.harness.is_cut_off = true;
    live.harness
        .put(Kind::Backend, "far", with_spec(named("two.test")));
    assert_eq!(statuses(&mut live), [200, 200]);
    assert_eq!(answer(&mut live, Answer::of(&[alias.into()])), [200, 200]);
    assert!(!live.harness.engine.wants_name(&live.harness.names[0]));
    assert_eq!(answer(&mut live, Answer::Unknown), [200, 200]);

    // A new controller, whose lookups fail.
    let mut restarted = Harness::with_flags(ENABLED);
    restarted.config = std::mem::take(&mut live.harness.config);
    stream_and_probe(&mut restarted, named("two.test"));
    live.harness = restarted;
    assert_eq!(statuses(&mut live), [200, 200]);
}
