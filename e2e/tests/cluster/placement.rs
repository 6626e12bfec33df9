//! Where proxies run, and what they are called.

use gatewright_e2e::*;

use crate::*;

pub fn on_class() -> Value {
    json!({ "gatewayClass": { "parametersRef": { "name": "shared" } } })
}

pub fn in_fleet(world: &World, name: &str) -> Gateway {
    let id = gatewright::model::ProxyId::Fleet(world.ns.as_str().into());
    Gateway {
        home: world.system.clone(),
        proxy: id.hashed_name(),
        labels: id.label_selector(),
        ..world.gateway(name)
    }
}

pub fn without_parameters(body: Value) -> Value {
    let mut body = merged(json!({ "spec": {} }), body);
    body["spec"]["infrastructure"] = Value::Null;
    body
}

#[test]
fn in_the_controllers_namespace_the_same_guarantees_hold_and_leftovers_are_swept() {
    let world = World::with("central", |_| {
        merged(on_class(), json!({ "proxyNamespace": "controller" }))
    });
    let shape = |label| {
        api::apply(
            "EnvoyProxy",
            &world.system,
            "shared",
            json!({ "spec": Gateway::parameters(deployment(slow(labelled(label)))) }),
        )
    };
    shape(None);
    world.backend("echo");
    let (gateway, doomed, greedy) = (
        world.gateway("eg"),
        world.gateway("doomed"),
        world.gateway("greedy"),
    );
    gateway.apply(without_parameters(json!({})));
    gateway.route("echo", json!({}));
    gateway.wait_serving();
    assert!(gateway.object("Deployment")["metadata"]["ownerReferences"].is_null());

    crate::replacement::survives_deletion(&world, &gateway, "Deployment");
    let load = Load::start(&gateway.address());
    shape(Some("a"));
    gateway.wait_pods(1, has_label(Some("a")));

    greedy.set_parameters(json!({}));
    greedy.apply(json!({}));
    greedy.wait_message("Accepted", "InvalidParameters", "allowGatewayParameters");
    assert_eq!(greedy.uids(), [""; 4]);
    doomed.apply(without_parameters(json!({})));
    doomed.wait_anchored("ReplicaSet");
    world.while_stopped(|| world.delete("Gateway", "doomed"));
    doomed.wait_gone();
    world.install(json!({ "allowGatewayParameters": true }));
    greedy.wait_reason("Programmed", "Programmed");
    load.assert_no_failure();
}

#[test]
fn merged_gateways_share_one_fleet_which_goes_with_the_last_of_them() {
    let world = World::with("fleet", |_| on_class());
    api::apply(
        "EnvoyProxy",
        &world.system,
        "shared",
        json!({ "spec": Gateway::parameters(json!({ "mergeGateways": true })) }),
    );
    let [a, b, late] = ["a", "b", "c-late"].map(|name| in_fleet(&world, name));
    for (gateway, host) in [(&a, "a.test"), (&b, "b.test"), (&late, "a.test")] {
        gateway.apply(without_parameters(
            json!({ "spec": { "listeners": [merged(http_listener("http", 80), json!({ "hostname": host }))] } }),
        ));
        world.backend(&gateway.name);
        gateway.route(
            &gateway.name,
            json!({ "rules": [{ "backendRefs": to(&gateway.name) }] }),
        );
    }
    a.wait_backend("a.test/", "a");
    b.wait_backend("b.test/", "b");
    late.wait_reason("Accepted", "ListenersNotValid");
    assert_eq!((a.address(), a.all("Deployment").len()), (b.address(), 1));

    let uids = a.uids();
    api::delete("GatewayClass", "", &world.ns);
    world.while_stopped(|| world.delete("Gateway", "a"));
    late.wait_backend("a.test/", "c-late");
    assert_eq!(a.uids(), uids);
    for name in ["b", "c-late"] {
        world.delete("Gateway", name);
    }
    a.wait_gone();
}

#[test]
fn objects_can_be_named_after_their_gateway_and_parameters_merged_with_the_classs() {
    let world = World::with("named", |_| {
        merged(
            on_class(),
            json!({ "proxyNames": "gateway", "selector": "Identity" }),
        )
    });
    api::apply(
        "EnvoyProxy",
        &world.system,
        "shared",
        json!({ "spec": deployment(json!({ "pod": { "labels": { "from": "class" } } })) }),
    );
    let gateway = Gateway {
        proxy: "eg".into(),
        ..world.serving(merged(
            deployment(labelled(Some("a"))),
            json!({ "mergeType": "StrategicMerge" }),
        ))
    };
    gateway.wait_pods(1, |pod| {
        has_label(Some("a"))(pod) && pod["metadata"]["labels"]["from"] == "class"
    });
    let uids = gateway.uids();
    assert!(uids.iter().all(|uid| !uid.is_empty()));
    // The default is Replace; and with `selector: Identity`, a relabel is no recreate.
    gateway.set_parameters(deployment(labelled(Some("b"))));
    gateway.wait_pods(1, |pod| {
        has_label(Some("b"))(pod) && pod["metadata"]["labels"]["from"].is_null()
    });
    assert_eq!(gateway.uids(), uids);
}
