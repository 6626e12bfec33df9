//! What routes and listeners may expand to, and what they share.

use envoy_types::pb::envoy::config::route::v3::route::Action;
use serde_json::{Value, json};

use super::objects::{Harness, certificate, merged};
use crate::{
    api::{Kind, ObjectKey},
    model::Condition,
    xds::Type,
};

/// Its action comes to about `kibibytes` for each match.
fn heavy(kibibytes: usize) -> Value {
    let edit = json!({ "set": [{ "name": "x", "value": "v".repeat(kibibytes << 10) }] });
    json!({ "filters": [{ "type": "RequestHeaderModifier", "requestHeaderModifier": edit }] })
}

/// On the HTTP listener alone, and made in this year.
fn route(harness: &mut Harness, name: &str, year: u16, hostnames: &[String], rule: Value) {
    let base = json!({ "matches": [{ "path": { "value": format!("/{name}") } }], "backendRefs": [{ "name": "app", "port": 80 }] });
    let spec = json!({ "parentRefs": [{ "name": "eg", "sectionName": "http" }], "hostnames": hostnames, "rules": [merged(base, rule)] });
    let metadata = json!({ "creationTimestamp": format!("{year}-01-01T00:00:00Z") });
    harness.put(
        Kind::HTTPRoute,
        name,
        json!({ "metadata": metadata, "spec": spec }),
    );
}

fn hosts(count: usize) -> Vec<String> {
    (0..count).map(|index| format!("h{index}.test")).collect()
}

fn protect(harness: &mut Harness, route: &str) {
    let spec = json!({ "jwt": { "providers": [{ "name": "id", "remoteJWKS": { "uri": "https://id.example" } }] } });
    harness.policy(Kind::SecurityPolicy, route, (Kind::HTTPRoute, route), spec);
}

fn refusal(harness: &Harness, route: &str) -> String {
    harness.route_message(route, Condition::ACCEPTED)
}

#[test]
fn a_route_past_its_limit_is_left_out_or_closed_and_the_installer_can_raise_it() {
    let with_limit = |limit| {
        let mut harness = Harness::with_flags(&[limit]);
        route(&mut harness, "wide", 2026, &hosts(16), heavy(8));
        harness
    };
    assert_eq!(refusal(&with_limit("--limit-route-size=200Ki"), "wide"), "");
    let mut harness = with_limit("--limit-route-size=100Ki");
    assert!(
        refusal(&harness, "wide")
            .ends_with("the limit is 100 KiB; the installer can raise limits.routeSize")
    );
    assert_eq!(harness.envoy().routes("wide"), []);
    protect(&mut harness, "wide");
    let envoy = harness.envoy();
    assert!(envoy.is_closed("wide") && !envoy.is_closed("app"));
    assert_eq!(envoy.routes("wide").len(), 16);
}

#[test]
fn a_route_that_does_not_decode_is_closed_if_it_has_a_policy() {
    let mut harness = Harness::new();
    protect(&mut harness, "broken");
    route(
        &mut harness,
        "broken",
        2026,
        &hosts(1),
        json!({ "matches": 1 }),
    );
    assert!(harness.envoy().is_closed("broken"));
}

#[test]
fn a_full_namespace_refuses_its_youngest_route_until_there_is_room() {
    let mut harness = Harness::with_flags(&["--limit-namespace-size=30Ki"]);
    for (name, year) in [("young", 2028), ("old", 2026), ("middle", 2027)] {
        route(&mut harness, name, year, &hosts(1), heavy(9));
    }
    assert!(refusal(&harness, "young").ends_with("limits.namespaceSize"));
    assert_eq!(
        [refusal(&harness, "old"), refusal(&harness, "middle")],
        ["", ""]
    );
    let elsewhere = json!({ "spec": { "parentRefs": [{ "namespace": "ns", "name": "eg" }], "rules": [heavy(9)] } });
    harness.put(Kind::HTTPRoute, "other/young", elsewhere);
    assert!(!refusal(&harness, "other/young").contains("limits"));

    harness.put(Kind::HTTPRoute, "old", Value::Null);
    assert_eq!(harness.envoy().routes("young").len(), 1);
}

#[test]
fn other_routes_hostnames_can_cost_a_wildcard_only_its_copies_under_them() {
    let mut harness = Harness::with_flags(&["--limit-namespace-size=100Ki"]);
    route(&mut harness, "any", 2026, &[], heavy(8));
    route(&mut harness, "named", 2027, &hosts(8), json!({}));
    assert_eq!(harness.envoy().routes("any").len(), 1 + 8);

    route(&mut harness, "named", 2027, &hosts(9), json!({}));
    assert_eq!(
        (
            refusal(&harness, "any"),
            harness.envoy().routes("any").len()
        ),
        (String::new(), 1)
    );
    assert!(
        harness
            .route_message("any", Condition::WARNING)
            .ends_with("limits.namespaceSize")
    );

    protect(&mut harness, "any");
    let table = harness.envoy().tables.remove(0);
    let host = table
        .virtual_hosts
        .iter()
        .find(|host| host.name == "h0.test")
        .unwrap();
    let copy = host
        .routes
        .iter()
        .find(|route| route.name.ends_with("/any"))
        .unwrap();
    assert!(matches!(&copy.action, Some(Action::DirectResponse(answer)) if answer.status == 500));
}

fn allow_sets(harness: &mut Harness, listeners: &[Value]) {
    let spec = json!({ "gatewayClassName": "class", "allowedListeners": { "namespaces": { "from": "Same" } }, "listeners": listeners });
    harness.put(Kind::Gateway, "eg", json!({ "spec": spec }));
}

fn https(name: &str, hostname: &str) -> Value {
    json!({ "name": name, "protocol": "HTTPS", "port": 443, "hostname": hostname, "tls": { "certificateRefs": [{ "name": "tls" }] } })
}

fn put_set(harness: &mut Harness, name: &str, listeners: &[Value]) -> crate::resolve::Outcome {
    let parent = json!({ "namespace": "ns", "name": "eg" });
    harness.put(
        Kind::ListenerSet,
        name,
        json!({ "spec": { "parentRef": parent, "listeners": listeners } }),
    )
}

#[test]
fn a_listener_set_past_its_namespaces_limit_is_refused_whole() {
    let mut harness = Harness::with_flags(&["--limit-listeners=3"]);
    allow_sets(&mut harness, &[https("own", "own.test")]);
    put_set(&mut harness, "a", &[https("a", "a.test")]);
    put_set(
        &mut harness,
        "b",
        &[https("b", "b.test"), https("c", "c.test")],
    );
    let frame = &harness.engine.proxies().next().unwrap().frame;
    let refused = frame
        .parent(Kind::ListenerSet, &ObjectKey::new("ns", "b"))
        .unwrap();
    assert!(
        refused
            .refusal
            .as_ref()
            .unwrap()
            .message
            .ends_with("limits.listeners")
    );
    assert_eq!(frame.listeners.len(), 2);
}

#[test]
fn tables_list_each_others_hostnames_only_while_a_port_has_few_listeners() {
    let mut harness = Harness::new();
    allow_sets(
        &mut harness,
        &[https("wild", "*.h0.test"), https("under", "a.h0.test")],
    );
    let domains = |harness: &Harness| {
        let tables = harness.envoy().tables;
        let table = tables
            .into_iter()
            .find(|table| table.name == "https/443/*.h0.test")
            .unwrap();
        table
            .virtual_hosts
            .into_iter()
            .map(|host| host.name)
            .collect::<Vec<_>>()
    };
    let listeners: Vec<_> = hosts(63).iter().map(|host| https(host, host)).collect();
    put_set(&mut harness, "many", &listeners[..62]);
    assert_eq!(domains(&harness).len(), 64);
    put_set(&mut harness, "many", &listeners);
    assert_eq!(domains(&harness), ["*", "*.h0.test", "a.h0.test"]);
}

#[test]
fn a_renewed_certificate_or_a_refused_listener_set_resolves_no_route_and_changes_no_listener() {
    let mut harness = Harness::new();
    let revisions = |harness: &Harness| {
        [Type::Listener, Type::Routes].map(|r#type| harness.config.revision(r#type))
    };
    let before = revisions(&harness);
    let pair = rcgen::generate_simple_self_signed(["a.test".into()]).unwrap();
    let renewed = json!({ "stringData": { "tls.crt": pair.cert.pem(), "tls.key": pair.signing_key.serialize_pem() } });
    for outcome in [
        harness.put(Kind::Secret, "tls", renewed),
        put_set(&mut harness, "stranger/set", &[https("a", "a.test")]),
    ] {
        assert!(!outcome.translate.is_empty());
        assert!(
            outcome
                .report
                .iter()
                .all(|(kind, _)| !Kind::ROUTES.contains(kind))
        );
    }
    assert_eq!(revisions(&harness), before);
}

#[test]
fn a_ca_bundle_is_sent_once_however_many_clusters_trust_it() {
    let mut harness = Harness::new();
    let bundle = certificate()["stringData"]["tls.crt"]
        .as_str()
        .unwrap()
        .repeat(20);
    harness.put(
        Kind::ConfigMap,
        "ca",
        json!({ "data": { "ca.crt": bundle } }),
    );
    let validation = json!({ "hostname": "a.test", "caCertificateRefs": [{ "name": "ca" }] });
    for name in ["a", "b"] {
        harness.put(
            Kind::Service,
            name,
            json!({ "spec": { "ports": [{ "port": 80 }] } }),
        );
        harness.policy(
            Kind::BackendTLSPolicy,
            name,
            (Kind::Service, name),
            json!({ "validation": validation }),
        );
        harness.route(
            name,
            json!({ "backendRefs": [{ "name": name, "port": 80 }] }),
        );
    }
    let envoy = harness.envoy();
    assert!(envoy.cluster_of("b").transport_socket.is_some());
    let text = format!("{:?}{:?}", envoy.clusters, envoy.secrets);
    assert_eq!(text.matches("BEGIN CERTIFICATE").count(), 20 + 1);
    assert!(
        envoy
            .clusters
            .iter()
            .all(|cluster| prost::Message::encoded_len(cluster) < 1000)
    );

    for name in ["a", "b"] {
        harness.put(Kind::HTTPRoute, name, Value::Null);
    }
    assert_eq!(harness.envoy().secrets.len(), 1);
}
