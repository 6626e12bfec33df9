//! A backup serves again with no manual step.

use gatewright::{api::ObjectKey, model::ProxyId};
use gatewright_e2e::*;

use crate::{
    placement::{in_fleet, on_class, without_parameters},
    *,
};

fn shape(extra: Value) -> Value {
    let objects =
        json!({ "envoyDeployment": labelled(Some("a")), "envoyPDB": { "maxUnavailable": 1 } });
    merged(
        merged(
            kubernetes(objects),
            json!({ "shutdown": { "drainTimeout": "1s" } }),
        ),
        extra,
    )
}

fn wipe(world: &World, namespaces: &[&str]) {
    for namespace in namespaces {
        api::delete("Namespace", "", namespace);
    }
    for namespace in namespaces {
        wait_until("the namespace to go", || {
            api::get("Namespace", "", namespace).is_null()
        });
        world.namespace(namespace);
    }
}

/// It serves, follows changes, and has one of each object, marked as the new Gateway's.
pub fn assert_whole(gateway: &Gateway) {
    gateway.wait_serving();
    gateway.wait_pods(1, has_label(Some("a")));
    gateway.route(
        "after",
        json!({ "hostnames": ["after.test"], "rules": [{}] }),
    );
    gateway.wait_status("after.test/", 500);
    api::delete("HTTPRoute", &gateway.ns, "after");
    for kind in [
        "ServiceAccount",
        "ConfigMap",
        "Deployment",
        "Service",
        "PodDisruptionBudget",
    ] {
        let [object] = &gateway.all(kind)[..] else {
            panic!("not one {kind}")
        };
        let owner = text(object, &["metadata", "annotations", "gatewright.dev/owner"]);
        assert!(
            owner == uid(&gateway.get()) || owner.starts_with("GatewayClass/"),
            "{kind}"
        );
        assert_eq!(
            object["metadata"]["ownerReferences"].is_array(),
            gateway.home == gateway.ns,
            "{kind}"
        );
    }
}

#[test]
fn a_tenants_namespace_comes_back_with_its_restored_objects_and_pods() {
    let world = World::new("restore");
    let gateway = world.serving(shape(json!({})));
    let saved = backup::take(&world.ns);
    let restore = || {
        wipe(&world, &[&world.ns]);
        backup::restore(&saved)
    };
    let assert_kept = |restored: &[Value]| {
        assert_whole(&gateway);
        for object in restored
            .iter()
            .filter(|object| api::name(object).starts_with(&gateway.proxy))
        {
            assert_eq!(
                uid(&world.get(text(object, &["kind"]), api::name(object))),
                uid(object),
                "{}",
                api::url_of(object)
            );
        }
    };
    // The running controller removes the record. The stopped one finds it with the old UIDs.
    assert_kept(&restore());
    let mut restored = Vec::new();
    world.while_stopped(|| restored = restore());
    assert_kept(&restored);
    assert_eq!(crate::chaos::difference(&world, &gateway), None);
    crate::replacement::survives_deletion(&world, &gateway, "Deployment");

    // What the backup has and the parameters no longer ask for is pruned.
    let saved = backup::take(&world.ns);
    world.while_stopped(|| {
        wipe(&world, &[&world.ns]);
        backup::restore(&saved);
        world.patch(
            "EnvoyProxy",
            "eg",
            json!({ "spec": kubernetes(json!({ "envoyPDB": null })) }),
        );
    });
    wait_until("the PodDisruptionBudget to go", || {
        gateway.all("PodDisruptionBudget").is_empty()
    });

    // A paused Gateway's pods get their routes, though its objects stay as they came.
    gateway.wait_serving();
    gateway.annotate("paused", Some("true"));
    gateway.wait_reason("Provisioned", "Paused");
    let saved = backup::take(&world.ns);
    wipe(&world, &[&world.ns]);
    backup::restore(&saved);
    gateway.wait_status("/", 200);
    assert!(gateway.object("Deployment")["metadata"]["ownerReferences"].is_null());
}

#[test]
fn a_restored_replica_set_of_an_earlier_selector_is_rolled_away() {
    let world = World::new("stray");
    let gateway = world.serving(shape(json!({})));
    let mut earlier = backup::take(&world.ns);
    earlier.retain(|object| object["kind"] == "ReplicaSet");
    world.delete("Gateway", "eg");
    gateway.wait_gone();
    gateway.set_parameters(shape(deployment(labelled(Some("b")))));
    gateway.apply(json!({}));
    gateway.wait_pods(1, has_label(Some("b")));

    let [restored] = &backup::restore(&earlier)[..] else {
        panic!("not one ReplicaSet")
    };
    wait_until("it to be scaled down", || {
        world.get("ReplicaSet", api::name(restored))["spec"]["replicas"] == 0
    });
    gateway.wait_pods(1, has_label(Some("b")));
    gateway.wait_serving();
}

/// Loses both namespaces, and restores in a seeded order with the controller's start somewhere in
/// it.
fn comes_back_in_any_order(world: &World, gateway: &Gateway, seed: u8) {
    let mut dice = Dice::new(seed);
    for has_own_state in [true, false] {
        let is_own_state = |object: &Value| api::name(object).starts_with("gatewright-");
        let mut saved = [backup::take(&world.system), backup::take(&world.ns)].concat();
        assert_eq!(
            saved.iter().filter(|object| is_own_state(object)).count(),
            3,
            "the record, the CA and the session keys"
        );
        saved.retain(|object| has_own_state || !is_own_state(object));
        wipe(world, &[&world.system, &world.ns]);
        dice.shuffle(&mut saved);
        let (early, late) = saved.split_at(dice.below(saved.len() + 1));
        backup::restore(early);
        world.install(json!({}));
        backup::restore(late);
        // A restored pod may have started with another CA. The kubelet refreshes its mounts when it
        // changes.
        wait_until("a ready pod", || {
            gateway.nudge_pods();
            gateway.all("Pod").iter().any(api::is_ready)
        });
        assert_whole(gateway);
    }
}

#[test]
fn everything_comes_back_in_any_order() {
    let world = World::new("any-order");
    comes_back_in_any_order(&world, &world.serving(shape(json!({}))), 1);
}

fn serve_from_class(world: &World, gateway: &Gateway, extra: Value) {
    api::apply(
        "EnvoyProxy",
        &world.system,
        "shared",
        json!({ "spec": Gateway::parameters(shape(extra)) }),
    );
    world.backend("echo");
    gateway.apply(without_parameters(json!({})));
    gateway.route("echo", json!({}));
    gateway.wait_serving();
}

#[test]
fn a_proxy_in_the_controllers_namespace_comes_back_in_any_order() {
    let world = World::with("central-order", |_| {
        merged(on_class(), json!({ "proxyNamespace": "controller" }))
    });
    let gateway = world.gateway("eg");
    serve_from_class(&world, &gateway, json!({}));
    comes_back_in_any_order(&world, &gateway, 2);
}

#[test]
fn a_fleet_comes_back_in_any_order() {
    let world = World::with("fleet-order", |_| on_class());
    let gateway = in_fleet(&world, "eg");
    serve_from_class(&world, &gateway, json!({ "mergeGateways": true }));
    comes_back_in_any_order(&world, &gateway, 3);
}

/// `ipv6::a_backup_from_another_cluster_serves` is the other half.
#[test]
fn a_backup_is_taken_for_the_next_cluster() {
    let world = World::new("emigrant");
    let gateway = world.serving(shape(json!({})));
    let objects = [backup::take(&world.system), backup::take(&world.ns)].concat();
    assert!(
        objects
            .iter()
            .any(|object| object["kind"] == "Deployment" && api::name(object) == gateway.proxy)
    );
    std::fs::write(
        setting("E2E_BACKUP"),
        json!({ "namespace": world.ns, "objects": objects }).to_string(),
    )
    .unwrap();
}

#[test]
fn forged_marks_gain_nothing_and_take_nothing() {
    let world = World::new("forged");
    let (victim, far) = (
        world.gateway("eg"),
        world.namespace(&format!("{}-far", world.ns)),
    );
    let marks = |name: &str, installation: &str| {
        let labels = ProxyId::Gateway(ObjectKey::new(&world.ns, name)).labels();
        let annotations = json!({ "gatewright.dev/installation": installation, "gatewright.dev/owner": "old", "gatewright.dev/adopted-as": "chosen" });
        json!({ "metadata": { "labels": labels, "annotations": annotations } })
    };
    let ours = format!("{}/gatewright", world.system);
    let balancer = json!({ "spec": { "type": "LoadBalancer", "ports": [{ "port": 80 }] } });
    let planted = api::apply(
        "Service",
        &far,
        &victim.proxy,
        merged(marks("eg", &ours), balancer.clone()),
    );
    world.serving(json!({}));
    assert_eq!(items(&victim.get()["status"]["addresses"]).len(), 1);

    // Beside the proxy, a forged object is taken for a leftover. It cannot choose the proxy's name.
    let uids = victim.uids();
    world.apply("ConfigMap", "chosen", marks("eg", &ours));
    wait_until("the forgery to be pruned", || {
        world.get("ConfigMap", "chosen").is_null()
    });
    assert_eq!((victim.all("Service").len(), victim.uids()), (1, uids));

    // A whole copy of the workload, in another namespace and even with the true owner's UID.
    let mut copy = backup::take(&world.ns);
    copy.retain(|object| api::name(object) == victim.proxy && object["kind"] != "Service");
    for object in &mut copy {
        object["metadata"]["namespace"] = far.as_str().into();
    }
    world.while_stopped(|| {
        victim.annotate("paused", Some("true"));
        backup::restore(&copy);
    });
    wait_until("its pod to be refused", || {
        world
            .logs()
            .contains("does not belong to its proxy's workload")
    });
    assert!(!api::list("Pod", &far, "").iter().any(api::is_ready));
    assert!(!victim.wait_reason("Provisioned", "Paused").contains(&far));

    // In the Gateway's own namespace, the marks must name this Gateway and this installation, and
    // nothing else may own the object.
    let echo = world.get("Pod", "echo");
    let owned = json!({ "metadata": { "ownerReferences": [{ "apiVersion": "v1", "kind": "Pod", "name": "echo", "uid": uid(&echo) }] } });
    for (name, body, whose) in [
        (
            "a",
            marks("another", &ours),
            format!("belongs to proxy {}/another", world.ns),
        ),
        (
            "b",
            marks("b", "elsewhere/gatewright"),
            "belongs to the Gatewright installation elsewhere/gatewright".into(),
        ),
        (
            "c",
            merged(marks("c", &ours), owned),
            "is not Gatewright's".into(),
        ),
    ] {
        let gateway = world.gateway(name);
        let theirs = world.apply("ConfigMap", &gateway.proxy, body);
        gateway.set_parameters(json!({}));
        gateway.apply(json!({}));
        gateway.wait_message("Provisioned", "NameClash", &whose);
        assert_eq!(gateway.object("ConfigMap"), theirs);
    }
    assert_eq!(
        api::get("Service", &far, &victim.proxy)["metadata"]["annotations"],
        planted["metadata"]["annotations"]
    );
}
