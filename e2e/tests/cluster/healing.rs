//! Provisioning and healing.

use gatewright_e2e::*;

use crate::*;

const HASH: [&str; 3] = ["metadata", "annotations", "gatewright.dev/immutable-hash"];

#[test]
fn a_pod_label_and_an_image_in_one_edit_both_land() {
    let world = World::new("case");
    let ns = world.namespace("tenant1-ns1");
    api::patch(
        "Namespace",
        "",
        &ns,
        json!({ "metadata": { "labels": { "pod-security.kubernetes.io/enforce": "restricted" } } }),
    );
    world.backend_in(&ns, "echo", "echo");
    let gateway = world.gateway_in(&ns, "eg");
    assert_eq!(gateway.proxy, "envoy-tenant1-ns1-eg-33b93dd6");
    gateway.set_parameters(json!({}));
    gateway.apply(json!({ "spec": { "infrastructure": { "labels": { "team": "a" }, "annotations": { "note": "b" } } } }));
    gateway.route("echo", json!({}));
    gateway.wait_serving();
    assert_eq!(
        condition(
            &api::get("GatewayClass", "", &world.ns)["status"],
            "Accepted"
        )["status"],
        "True"
    );
    for kind in ["ServiceAccount", "ConfigMap", "Deployment", "Service"] {
        let metadata = &gateway.object(kind)["metadata"];
        assert_eq!(metadata["ownerReferences"][0]["uid"], uid(&gateway.get()));
        assert_eq!(
            (
                &metadata["labels"]["team"],
                &metadata["annotations"]["note"]
            ),
            (&json!("a"), &json!("b"))
        );
    }

    // The oldest and the newest supported Envoy each carry traffic, the newest under an arbitrary
    // UID.
    let (images, first) = (envoy_images(), gateway.object("Deployment"));
    let runs = |image: &String| {
        let image = image.clone();
        move |pod: &Value| {
            pod["spec"]["containers"][0]["image"] == image
                && pod["metadata"]["labels"]["tsf.io/tenant"] == "tenant1"
        }
    };
    let edit = |image: &str| json!({ "pod": { "labels": { "tsf.io/tenant": "tenant1" } }, "container": { "image": image } });
    let load = Load::start(&gateway.address());
    gateway.set_parameters(deployment(edit(&images[0])));
    let second = gateway.wait_replaced("Deployment", uid(&first));
    assert_ne!(text(&second, &HASH), text(&first, &HASH));
    assert_eq!(
        second["spec"]["selector"]["matchLabels"]["tsf.io/tenant"],
        "tenant1"
    );
    gateway.wait_pods(1, runs(&images[0]));
    gateway.wait_event("Recreated", "spec.selector (+tsf.io/tenant=tenant1)");

    gateway.wait_anchored("ReplicaSet");
    api::delete("Deployment", &ns, &gateway.proxy);
    let third = gateway.wait_replaced("Deployment", uid(&second));
    gateway.set_parameters(deployment(edit(&images[2])));
    gateway.wait_pods(1, runs(&images[2]));
    assert_eq!(gateway.uid_of("Deployment"), uid(&third));
    gateway.set_parameters(deployment(merged(
        edit(&images[2]),
        json!({ "pod": { "securityContext": { "runAsUser": 1_000_770_000 } } }),
    )));
    gateway.wait_pods(1, |pod| {
        pod["spec"]["securityContext"]["runAsUser"] == 1_000_770_000
            && pod["spec"]["containers"][0]["securityContext"]["runAsUser"].is_null()
    });
    load.assert_no_failure();
}

#[test]
fn deleted_edited_and_stripped_objects_are_put_right_also_after_downtime() {
    let world = World::new("heal");
    let gateway = world.serving(json!({}));
    let kinds = ["ServiceAccount", "ConfigMap", "Deployment", "Service"];
    let strip = |kind: &str| {
        drop(world.patch(
            kind,
            &gateway.proxy,
            json!({ "metadata": { "labels": null, "annotations": null, "ownerReferences": null } }),
        ));
    };
    let wait_restored = |uids: [String; 4]| {
        let is_whole = |object: Value| {
            object["metadata"]["labels"]["app.kubernetes.io/name"] == "envoy"
                && object["metadata"]["ownerReferences"].is_array()
        };
        wait_until("labels and owner to return", || {
            kinds.iter().all(|kind| is_whole(gateway.object(kind)))
        });
        assert_eq!(gateway.uids(), uids);
    };
    gateway.wait_anchored("ReplicaSet");
    for kind in kinds {
        let old = gateway.uid_of(kind);
        world.delete(kind, &gateway.proxy);
        gateway.wait_replaced(kind, &old);
        gateway.wait_event(
            "Healed",
            &format!("{kind} {}/{} was deleted", world.ns, gateway.proxy),
        );
    }
    let uids = gateway.uids();
    kinds.into_iter().for_each(strip);
    wait_restored(uids.clone());
    world.while_stopped(|| kinds.into_iter().for_each(strip));
    wait_restored(uids.clone());
    // The pod's token names the deleted ServiceAccount, and must still get it a new route.
    gateway.route(
        "after",
        json!({ "hostnames": ["after.test"], "rules": [{}] }),
    );
    gateway.wait_status("after.test/", 500);

    let ports = gateway.object("Service")["spec"]["ports"].clone();
    world.patch(
        "Service",
        &gateway.proxy,
        json!({ "spec": { "ports": [merged(ports[0].clone(), json!({ "port": 81 }))], "selector": { "extra": "x" } } }),
    );
    world.patch(
        "ConfigMap",
        &gateway.proxy,
        json!({ "data": { "ca.crt": "nonsense" }, "immutable": true }),
    );
    wait_until("the edits to be undone", || {
        let service = &gateway.object("Service")["spec"];
        service["ports"] == ports
            && service["selector"]["extra"].is_null()
            && text(&gateway.object("ConfigMap"), &["data", "ca.crt"]).starts_with("-----BEGIN")
    });
    gateway.wait_event("Healed", "was edited; restored spec.ports[80]");

    let uids = gateway.uids();
    world.while_stopped(|| {
        for kind in kinds {
            world.delete(kind, &gateway.proxy);
        }
        world
            .records()
            .iter()
            .for_each(|record| api::delete("ConfigMap", &world.system, api::name(record)));
    });
    kinds
        .iter()
        .zip(uids)
        .for_each(|(kind, old)| drop(gateway.wait_replaced(kind, &old)));
    gateway.wait_serving();
    assert_eq!(world.records().len(), 1);
}

#[test]
fn a_force_replaced_copy_with_another_selector_is_recreated() {
    let world = World::new("copy");
    let gateway = world.serving(json!({}));
    gateway.wait_anchored("ReplicaSet");
    let (original, pods) = (gateway.object("Deployment"), gateway.pods());
    let mut copy = String::new();
    world.while_stopped(|| {
        let stray = json!({ "stray": "x" });
        let edit = json!({ "metadata": { "managedFields": null }, "spec": { "selector": { "matchLabels": stray }, "template": { "metadata": { "labels": stray } } } });
        world.kubectl("replace --force --filename -", &merged(original.clone(), edit).to_string());
        copy = gateway.uid_of("Deployment");
    });
    let healed = gateway.wait_replaced("Deployment", &copy);
    assert_eq!(healed["spec"]["selector"], original["spec"]["selector"]);
    gateway.wait_pods(1, |pod| pod["metadata"]["labels"]["stray"].is_null());
    assert_eq!(gateway.pods(), pods);
}

#[test]
fn a_refused_write_shows_in_status_delays_nobody_and_is_retried() {
    let world = World::new("retry");
    let stuck = world.gateway("stuck");
    let refusal = admission::refuse(
        &world,
        "services",
        &format!(
            "request.resource.resource == 'services' && request.name == '{}'",
            stuck.proxy
        ),
    );
    stuck.set_parameters(json!({}));
    stuck.apply(json!({}));
    stuck.wait_message("Provisioned", "WriteFailed", "refused by the platform");
    stuck.wait_reason("Programmed", "AddressNotAssigned");
    world.serving(json!({}));
    drop(refusal);
    stuck.wait_reason("Programmed", "Programmed");
}

#[test]
fn a_new_pod_is_not_ready_until_it_has_its_configuration() {
    let world = World::new("unready");
    let gateway = world.serving(json!({}));
    let load = Load::start(&gateway.address());
    world.while_stopped(|| {
        world.patch(
            "Deployment",
            &gateway.proxy,
            json!({ "spec": { "replicas": 2 } }),
        );
        wait_until("the new pod to fail ten probes", || {
            let events = api::list("Event", &world.ns, "");
            let pods = gateway.all("Pod");
            let is_new = |event: &&Value| {
                pods.iter()
                    .any(|pod| !api::is_ready(pod) && event["involvedObject"]["uid"] == uid(pod))
            };
            events
                .iter()
                .filter(is_new)
                .filter(|event| event["reason"] == "Unhealthy")
                .filter_map(|event| event["count"].as_i64())
                .sum::<i64>()
                >= 10
        });
        assert_eq!(
            gateway
                .all("Pod")
                .iter()
                .filter(|pod| api::is_ready(pod))
                .count(),
            1
        );
    });
    gateway.wait_pods(2, |_| true);
    load.assert_no_failure();
}

#[test]
fn an_event_that_cannot_be_written_at_first_is_not_lost() {
    let world = World::new("event");
    let gateway = world.serving(json!({}));
    let refusal = admission::refuse(&world, "events", "request.resource.resource == 'events'");
    world.delete("ConfigMap", &gateway.proxy);
    wait_until("the refusal", || {
        world.logs().contains("cannot write an Event")
    });
    drop(refusal);
    gateway.wait_event("Healed", "ConfigMap");
}
