//! What cannot be told for sure destroys nothing.

use gatewright_e2e::*;

use crate::*;

#[test]
fn a_missing_class_changes_nothing_but_a_move_cleans_up() {
    let world = World::new("class");
    let gateway = world.serving(json!({}));
    let (uids, pods) = (gateway.uids(), gateway.pods());
    let other = world.namespace(&format!("{}-other", world.ns));
    world.backend_in(&other, "far", "far");
    let grant = json!({ "from": [{ "group": "gateway.networking.k8s.io", "kind": "HTTPRoute", "namespace": world.ns }], "to": [{ "group": "", "kind": "Service" }] });
    api::apply("ReferenceGrant", &other, "far", json!({ "spec": grant }));
    let load = Load::start(&gateway.address());

    api::delete("GatewayClass", "", &world.ns);
    world.while_stopped(|| ());
    gateway.route(
        "far",
        json!({ "hostnames": ["far.test"], "rules": [{ "backendRefs": [{ "name": "far", "namespace": other, "port": 80 }] }] }),
    );
    gateway.wait_backend("far.test/", "far");
    api::delete("Pod", &other, "far");
    world.backend_in(&other, "far", "moved");
    gateway.wait_backend("far.test/", "moved");
    api::delete("ReferenceGrant", &other, "far");
    gateway.wait_status("far.test/", 500);
    world.delete("HTTPRoute", "far");
    gateway.wait_backend("far.test/", "echo");
    gateway.wait_reason("Programmed", "Programmed");
    world.install(json!({}));
    world.wait_renewals(2);
    assert_eq!((gateway.uids(), gateway.pods()), (uids, pods));
    load.assert_no_failure();

    world.own(
        "GatewayClass",
        &other,
        json!({ "spec": { "controllerName": "example.test/other" } }),
    );
    gateway.apply(json!({ "spec": { "gatewayClassName": other } }));
    gateway.wait_gone();
    wait_until("our status to go", || {
        items(&world.get("HTTPRoute", "echo")["status"]["parents"]).is_empty()
            && condition(&gateway.get()["status"], "gatewright.dev/Provisioned").is_null()
    });
    // The new controller's object under the same name is none of our business.
    let theirs = world.apply("ConfigMap", &gateway.proxy, json!({}));
    world.while_stopped(|| ());
    world.wait_renewals(3);
    assert_eq!(gateway.object("ConfigMap"), theirs);
}

#[test]
fn the_last_accepted_parameters_stay_in_force_across_a_restart() {
    let world = World::new("accepted");
    let gateway = world.serving(service(
        json!({ "type": "ClusterIP", "annotations": { "kept": "yes" } }),
    ));
    let undecodable = json!({ "telemetry": { "tracing": { "samplingFraction": { "numerator": 5_000_000_000_u64 } } } });
    let breakages: [(&dyn Fn(), &str); 3] = [
        (
            &|| {
                gateway.set_parameters(
                    json!({ "bootstrap": { "type": "Merge", "value": "admin: [" } }),
                );
            },
            "spec.bootstrap.value",
        ),
        (
            &|| gateway.set_parameters(undecodable.clone()),
            "samplingFraction.numerator",
        ),
        (&|| world.delete("EnvoyProxy", "eg"), "does not exist"),
    ];
    let pods = gateway.pods();
    for (index, (breakage, field)) in breakages.into_iter().enumerate() {
        breakage();
        gateway.wait_message("Accepted", "InvalidParameters", field);
        let old = gateway.object("Service");
        world.while_stopped(|| world.delete("Service", &gateway.proxy));
        let new = gateway.wait_replaced("Service", uid(&old));
        assert_eq!(
            (&new["spec"], &new["metadata"]["annotations"]),
            (&old["spec"], &old["metadata"]["annotations"])
        );
        let backend = format!("new{index}");
        world.backend(&backend);
        gateway.route(
            "echo",
            json!({ "rules": [{ "backendRefs": to(&backend) }] }),
        );
        gateway.wait_backend("/", &backend);
    }
    assert_eq!(gateway.pods(), pods);

    let never = world.gateway("never");
    never.apply(json!({}));
    never.wait_reason("Accepted", "InvalidParameters");
    assert_eq!(never.uids(), [""; 4]);
}

#[test]
fn own_cluster_api_faults_delete_nothing_and_push_nothing_empty() {
    let world = World::new("faults");
    let gateway = world.serving(json!({}));
    let (uids, pods) = (gateway.uids(), gateway.pods());
    let load = Load::start(&gateway.address());
    let wait_logged = |part: &str| wait_until(part, || world.logs().contains(part));
    let recovered = |host: &str| {
        gateway.route("probe", json!({ "hostnames": [host], "rules": [{}] }));
        gateway.wait_status(&format!("{host}/"), 500);
        world.wait_renewals(1);
    };

    let rule = format!(
        "INPUT --source {} --protocol tcp --dport 6443 --jump REJECT --reject-with tcp-reset",
        text(&world.leader(), &["status", "podIP"])
    );
    let firewall = network::Firewall::insert(&rule);
    wait_logged("cannot reach the API server");
    drop(firewall);
    recovered("cut.test");

    world.throttle(json!({ "verbs": ["*"], "apiGroups": ["*"], "resources": ["*"] }));
    world.controllers().iter().for_each(|pod| world.kill(pod));
    wait_logged("oo many requests");
    api::delete("FlowSchema", "", &world.ns);
    recovered("throttled.test");

    let binding = format!("{}:gatewright:watched", world.system);
    api::delete("ClusterRoleBinding", "", &binding);
    world.controllers().iter().for_each(|pod| world.kill(pod));
    wait_logged("cannot list resource \"gateways\"");
    assert!(world.logs().contains("grant this with RBAC"));
    let starting = wait_for("the pod's address", || {
        world
            .controllers()
            .into_iter()
            .find(|pod| pod["status"]["podIP"].is_string())
    });
    let address = text(&starting, &["status", "podIP"]);
    assert!(!api::is_ready(&starting) && http::Connection::open(address, 18000).is_err());
    assert_eq!(http::get(address, 8080, "/readyz", &[]).status, 503);
    world.install(json!({}));
    recovered("forbidden.test");

    // A webhook that is down makes every write a 500.
    let hook = json!({
        "name": "down.example.test", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "clientConfig": { "service": { "namespace": world.ns, "name": "absent" } },
        "matchConditions": [{ "name": "ours", "expression": format!("request.userInfo.username == '{}'", world.user()) }],
        "rules": [{ "apiGroups": ["", "apps"], "apiVersions": ["*"], "operations": ["*"], "resources": ["*"] }],
    });
    world.own(
        "ValidatingWebhookConfiguration",
        &world.ns,
        json!({ "webhooks": [hook] }),
    );
    let mut attempt = 0;
    wait_until("the webhook to fail a write", || {
        attempt += 1;
        gateway.set_parameters(service(
            json!({ "annotations": { "attempt": attempt.to_string() } }),
        ));
        world.logs().contains("failed calling webhook")
    });
    api::delete("ValidatingWebhookConfiguration", "", &world.ns);
    gateway.wait_reason("Provisioned", "Provisioned");

    load.assert_no_failure();
    assert_eq!((gateway.uids(), gateway.pods()), (uids, pods));
    assert!(world.writes().iter().all(|write| write["verb"] != "delete"));
}

#[test]
fn someone_elses_objects_under_our_name_are_left_alone() {
    let world = World::new("clash");
    let gateway = world.gateway("eg");
    let pod = json!({ "metadata": { "labels": { "app": "theirs" } }, "spec": { "containers": [{ "name": "x", "image": "localhost/echo:e2e" }] } });
    // Our labels and our installation's ID prove nothing without the owner's UID.
    let marks = json!({ "metadata": { "labels": gatewright::model::ProxyId::Gateway(gatewright::api::ObjectKey::new(&world.ns, "eg")).labels(), "annotations": { "gatewright.dev/installation": format!("{}/gatewright", world.system) } } });
    let bodies = [
        ("ServiceAccount", json!({})),
        ("ConfigMap", marks),
        (
            "Deployment",
            json!({ "spec": { "replicas": 0, "selector": { "matchLabels": { "app": "theirs" } }, "template": pod } }),
        ),
        ("Service", json!({ "spec": { "ports": [{ "port": 1 }] } })),
    ];
    for (kind, body) in &bodies {
        world.apply(kind, &gateway.proxy, body.clone());
    }
    let uids = gateway.uids();
    let assert_untouched = |kinds: &[usize]| {
        for index in kinds {
            let object = gateway.object(bodies[*index].0);
            assert_eq!(uid(&object), uids[*index]);
            assert!(
                items(&object["metadata"]["managedFields"])
                    .iter()
                    .all(|entry| entry["manager"] != "gatewright")
            );
        }
    };
    gateway.set_parameters(json!({}));
    gateway.apply(json!({}));
    gateway.wait_message(
        "Provisioned",
        "NameClash",
        &format!("Service {}/{} exists", world.ns, gateway.proxy),
    );
    assert_untouched(&[0, 1, 2, 3]);
    world.delete("ServiceAccount", &gateway.proxy);
    world.delete("ConfigMap", &gateway.proxy);
    gateway.wait_message("Provisioned", "NameClash", "Deployment");
    world.delete("Gateway", "eg");
    wait_until("our objects to go", || {
        gateway.object("ConfigMap").is_null() && world.records().is_empty()
    });
    assert_untouched(&[2, 3]);
}
