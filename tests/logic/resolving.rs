//! Ownership, and what one object may do to the others.

use envoy_types::pb::envoy::config::route::v3::RouteConfiguration;
use gatewright::{
    model::{Listener, Roster},
    resolve::{Accepted, Ownership},
    xds::Type,
};
use prost::Message;

use crate::*;

fn everything(model: &Model) -> String {
    let resources = Type::ALL.map(|r#type| {
        model
            .config
            .versions(r#type, false)
            .map(|(name, version)| (name, version, model.config.bytes(r#type, false, name)))
            .collect::<Vec<_>>()
    });
    let statuses = ["a", "b", "c"].map(|name| {
        model
            .engine
            .route(Kind::HTTPRoute, &key(name))
            .map(|route| &route.parents)
    });
    format!(
        "{resources:?} {statuses:?} {:?}",
        model.engine.proxy(&proxy_id()).map(|proxy| &proxy.attached)
    )
}

#[test]
fn a_thousand_identical_updates_equal_one() {
    let mut model = Model::new(json!({}));
    model.route("a", "a");
    let (before, revisions) = (
        everything(&model),
        Type::ALL.map(|r#type| model.config.revision(r#type)),
    );
    for _ in 0..1000 {
        model.gateway(json!({}));
        model.route("a", "a");
    }
    assert_eq!(
        (
            everything(&model),
            Type::ALL.map(|r#type| model.config.revision(r#type))
        ),
        (before, revisions)
    );
}

#[test]
fn a_gateway_is_ours_theirs_gone_or_unknown() {
    let mut model = Model::new(json!({}));
    let verdict =
        |model: &Model| format!("{:?}", model.engine.ownership(&key("eg")))[..4].to_owned();
    assert_eq!(verdict(&model), "Ours");
    model.put(Kind::GatewayClass, "class", Value::Null);
    assert_eq!(verdict(&model), "Unkn");
    for (owner, expected) in [
        ("an earlier Gateway of that name", "Unkn"),
        ("gateway-uid", "Ours"),
    ] {
        model.engine.put_record(
            &proxy_id(),
            Some(Accepted {
                owner: owner.into(),
                settings: None,
                gateways: Roster::default(),
            }),
        );
        model.settle();
        assert_eq!(verdict(&model), expected);
    }
    model.put(
        Kind::GatewayClass,
        "class",
        json!({ "spec": { "controllerName": "other.test/controller" } }),
    );
    assert_eq!(verdict(&model), "Thei");
    model.put(Kind::Gateway, "eg", Value::Null);
    assert_eq!(model.engine.ownership(&key("eg")), &Ownership::Gone);
}

#[test]
fn an_object_that_does_not_decode_affects_only_itself() {
    let mut model = Model::new(json!({}));
    model.route("a", "a");
    let before = everything(&model);
    model.gateway(json!({ "spec": { "listeners": [{ "name": "http", "protocol": "HTTP", "port": "eighty" }] } }));
    assert_eq!(everything(&model), before);
    assert!(
        model
            .engine
            .decode_error(Kind::Gateway, &key("eg"))
            .unwrap()
            .starts_with("spec.listeners[0].port")
    );
    model.put(Kind::Gateway, "new", json!({ "spec": 1 }));
    assert_eq!(model.engine.ownership(&key("new")), &Ownership::Unknown);

    let route = |rules| json!({ "spec": { "parentRefs": [{ "name": "eg" }], "rules": rules } });
    model.put(Kind::HTTPRoute, "b", route(json!("not a list")));
    model.put(
        Kind::HTTPRoute,
        "c",
        route(json!([{ "filters": [{ "type": "FromTheFuture" }] }])),
    );
    let reason = |name| {
        model
            .engine
            .route(Kind::HTTPRoute, &key(name))
            .unwrap()
            .parents[0]
            .1[0]
            .reason
    };
    assert_eq!(
        ["a", "b", "c"].map(reason),
        ["Accepted", "UnsupportedValue", "UnsupportedValue"]
    );
}

#[test]
fn only_referenced_secrets_are_held() {
    let mut model = Model::new(json!({}));
    let https = json!([{ "name": "tls", "protocol": "HTTPS", "port": 443, "tls": { "certificateRefs": [{ "name": "used" }] } }]);
    model.gateway(json!({ "spec": { "listeners": https } }));
    model
        .engine
        .put_material(Kind::Secret, &key("unused"), Fetched::Missing);
    assert_eq!(
        model
            .engine
            .materials()
            .map(|((_, key), _)| &*key.name)
            .collect::<Vec<_>>(),
        ["used"]
    );
    assert!(
        model.frame().settings.is_some(),
        "a Gateway that waits for its certificate still gets a proxy"
    );
    model.gateway(json!({}));
    assert_eq!(model.engine.materials().count(), 0);
}

#[test]
fn a_protected_rule_that_cannot_be_matched_is_closed_rather_than_dropped() {
    let mut model = Model::new(json!({}));
    model.route("open", "a");
    let rules = json!([{ "matches": [{ "path": { "type": "RegularExpression", "value": "/admin/(?=id)" } }] }]);
    model.put(
        Kind::HTTPRoute,
        "admin",
        json!({ "spec": { "parentRefs": [{ "name": "eg" }], "rules": rules } }),
    );
    model.put(
        Kind::SecurityPolicy,
        "login",
        json!({ "spec": { "targetRefs": [{ "kind": "HTTPRoute", "name": "admin" }] } }),
    );
    let table =
        RouteConfiguration::decode(&*model.config.bytes(Type::Routes, false, "http/80").unwrap())
            .unwrap();
    let first = format!("{:?}", table.virtual_hosts[0].routes[0]);
    assert!(
        first.contains("\"/admin.*\"") && first.contains("status: 500"),
        "{first}"
    );
    assert_eq!(model.engine.losses(&key("eg")).len(), 2);
}

#[test]
fn one_tenants_input_cannot_reach_past_its_own_listener_or_backend() {
    let mut model = Model::new(json!({}));
    model.route("a", "a");
    let listener = |name: &str, protocol: &str, port: u16| json!({ "name": name, "protocol": protocol, "port": port, "hostname": format!("{name}.test") });
    let https = merged(
        listener("tls", "HTTPS", 443),
        json!({ "tls": { "certificateRefs": [{ "name": "a/b" }] } }),
    );
    let listeners = [
        listener("first", "HTTP", 80),
        listener("second", "HTTP", 80),
        https,
        listener("x", "HTTP", 81),
        listener("y", "TCP", 81),
    ];
    model.gateway(json!({ "spec": { "listeners": listeners } }));
    assert_eq!(
        model.engine.materials().count(),
        0,
        "a name that cannot exist is not asked for"
    );
    assert_eq!(
        model
            .frame()
            .listeners
            .iter()
            .map(Listener::is_conflicted)
            .collect::<Vec<_>>(),
        [false, false, false, true, true]
    );

    let before = everything(&model);
    let target = json!({ "kind": "Gateway", "name": "eg", "sectionName": "second" });
    model.put(
        Kind::ClientTrafficPolicy,
        "greedy",
        json!({ "spec": { "targetRef": target, "enableProxyProtocol": true } }),
    );
    assert_eq!(
        model
            .engine
            .verdicts(Kind::ClientTrafficPolicy, &key("greedy"))
            .next()
            .unwrap()
            .conditions[0]
            .reason,
        "Conflicted"
    );
    let slice = json!({ "addressType": "FQDN", "ports": [{ "name": "http", "port": 19000 }], "endpoints": [{ "addresses": ["127.0.0.1"] }] });
    model.put(
        Kind::EndpointSlice,
        "a",
        merged(
            slice,
            json!({ "metadata": { "labels": { "kubernetes.io/service-name": "a" } } }),
        ),
    );
    assert_eq!(everything(&model), before);
}

#[test]
fn a_host_falls_back_to_wider_routes_and_closed_ones_stay_closed() {
    let mut model = Model::new(json!({}));
    model.route("wide", "a");
    let rules = json!([{ "matches": [{ "path": { "value": "/admin" } }], "backendRefs": [{ "name": "a", "port": 80 }] }]);
    model.put(Kind::HTTPRoute, "narrow", json!({ "spec": { "parentRefs": [{ "name": "eg" }], "hostnames": ["x.test"], "rules": rules } }));
    model.put(
        Kind::SecurityPolicy,
        "login",
        json!({ "spec": { "targetRefs": [{ "kind": "HTTPRoute", "name": "narrow" }] } }),
    );
    let table =
        RouteConfiguration::decode(&*model.config.bytes(Type::Routes, false, "http/80").unwrap())
            .unwrap();
    let routes = &table
        .virtual_hosts
        .iter()
        .find(|host| host.name == "x.test")
        .unwrap()
        .routes;
    assert_eq!(
        routes
            .iter()
            .map(|route| route.name.as_str())
            .collect::<Vec<_>>(),
        ["HTTPRoute/ns/narrow", "HTTPRoute/ns/wide"]
    );
    assert!(format!("{:?}", routes[0].action).contains("status: 500"));
}

#[test]
fn rules_go_by_precedence_unless_their_order_is_to_be_preserved() {
    let is_longer_first = |preserve: bool| {
        let mut model = Model::new(json!({ "preserveRouteOrder": preserve }));
        let rules =
            ["/", "/longer"].map(|path| json!({ "matches": [{ "path": { "value": path } }] }));
        model.put(
            Kind::HTTPRoute,
            "a",
            json!({ "spec": { "parentRefs": [{ "name": "eg" }], "rules": rules } }),
        );
        let table = RouteConfiguration::decode(
            &*model.config.bytes(Type::Routes, false, "http/80").unwrap(),
        )
        .unwrap();
        format!("{:?}", table.virtual_hosts[0].routes[0].r#match).contains("/longer")
    };
    assert_eq!([false, true].map(is_longer_first), [true, false]);
}

#[test]
fn an_engine_that_is_fed_by_hand_holds_everything() {
    let mut model = Model::new(json!({}));
    let env = vec![json!({ "name": "A", "value": "x".repeat(1000) }); 100];
    let large = json!({ "spec": deployment(json!({ "container": { "env": env } })) });
    model.put(Kind::EnvoyProxy, "large", large);
    let reference = json!({ "name": "large" });
    model.gateway(json!({ "spec": { "infrastructure": { "parametersRef": reference } } }));
    assert!(model.frame().settings.as_ref().unwrap().source.len() > 100_000);
}
