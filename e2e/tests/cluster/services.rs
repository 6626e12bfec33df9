//! A Service's allocations, and when it may be recreated.

use gatewright_e2e::*;

use crate::*;

fn allocations(service: &Value) -> [Value; 3] {
    [
        service["spec"]["clusterIP"].clone(),
        service["spec"]["ports"][0]["nodePort"].clone(),
        service["spec"]["healthCheckNodePort"].clone(),
    ]
}

fn health_port(port: u64) -> Value {
    json!({ "patch": { "value": { "spec": { "healthCheckNodePort": port } } } })
}

#[test]
fn a_recreated_service_keeps_its_allocations_and_waits_for_finalizers() {
    let world = World::new("service");
    let gateway = world.serving(json!({}));
    let first = gateway.object("Service");
    world.delete("Service", &gateway.proxy);
    let healed = gateway.wait_replaced("Service", uid(&first));
    assert_eq!(allocations(&healed), allocations(&first));

    // Low node ports are handed out last, so these two are free.
    let holder =
        json!({ "spec": { "type": "NodePort", "ports": [{ "port": 1, "nodePort": 20001 }] } });
    let taken_ip = world.apply("Service", "holder", holder)["spec"]["clusterIP"].clone();
    gateway.set_parameters(service(
        json!({ "patch": { "value": { "spec": { "clusterIP": taken_ip } } } }),
    ));
    gateway.wait_message("Accepted", "InvalidParameters", "another Service has");
    gateway.set_parameters(service(health_port(20001)));
    gateway.wait_message("Accepted", "InvalidParameters", "20001");
    assert_eq!(gateway.uid_of("Service"), uid(&healed));

    world.patch(
        "Service",
        &gateway.proxy,
        json!({ "metadata": { "finalizers": ["cloud.test/cleanup"], "annotations": { "cloud.test/internal": "true" } } }),
    );
    gateway.set_parameters(service(health_port(20002)));
    gateway.wait_message("Provisioned", "Terminating", "cloud.test/cleanup");
    assert_eq!(
        gateway.object("Service")["metadata"]["finalizers"],
        json!(["cloud.test/cleanup"])
    );
    world.patch(
        "Service",
        &gateway.proxy,
        json!({ "metadata": { "finalizers": null } }),
    );
    let recreated = gateway.wait_replaced("Service", uid(&healed));
    let [ip, node_port, _] = allocations(&first);
    assert_eq!(allocations(&recreated), [ip, node_port, json!(20002)]);
    assert_eq!(
        recreated["metadata"]["annotations"]["cloud.test/internal"],
        "true"
    );
    gateway.wait_event(
        "Recreated",
        "to 20002); its load balancer's address may change",
    );
    gateway.wait_serving();

    // Only the allocation that was taken meanwhile is given up.
    world.while_stopped(|| {
        world.delete("Service", &gateway.proxy);
        let thief = api::object(
            "Service",
            &world.ns,
            "thief",
            json!({ "spec": { "type": "NodePort", "ports": [{ "port": 1, "nodePort": allocations(&first)[1] }] } }),
        );
        wait_until("the port to be released", || api::try_apply("test", &thief).is_ok());
    });
    let [ip, node_port, health] = allocations(&gateway.wait_replaced("Service", uid(&recreated)));
    assert!(ip == allocations(&first)[0] && node_port != allocations(&first)[1] && health == 20002);
}

#[test]
fn the_recreate_annotation_holds_a_recreate_back_while_other_changes_apply() {
    let world = World::new("held");
    let gateway = world.serving(json!({}));
    let uids = gateway.uids();
    gateway.annotate("recreate", Some("Never"));
    let change =
        json!({ "loadBalancerClass": "cloud.test/other", "annotations": { "applied": "yes" } });
    gateway.set_parameters(merged(
        service(change),
        deployment(merged(labelled(Some("a")), json!({ "replicas": 2 }))),
    ));
    let message = gateway.wait_message("Provisioned", "RecreateHeld", "spec.loadBalancerClass");
    assert!(message.contains("spec.selector (+tier=a)"), "{message}");
    assert_eq!(
        gateway.object("Service")["metadata"]["annotations"]["applied"],
        "yes"
    );
    assert_eq!(
        (
            gateway.object("Deployment")["spec"]["replicas"].clone(),
            gateway.uids()
        ),
        (json!(2), uids.clone())
    );
    assert_eq!(world.metric("blocked_recreates"), 2.0);

    gateway.annotate("recreate", Some("Workloads"));
    gateway.wait_replaced("Deployment", &uids[2]);
    assert_eq!(gateway.uid_of("Service"), uids[3]);
    gateway.annotate("recreate", None);
    assert_eq!(
        gateway.wait_replaced("Service", &uids[3])["spec"]["loadBalancerClass"],
        "cloud.test/other"
    );
}

#[test]
fn own_cluster_a_value_from_admission_never_causes_a_recreate_or_a_loop() {
    let world = World::with("filled", |_| json!({ "resync": "1s" }));
    let when = "request.resource.resource == 'services' && request.name.startsWith('envoy') && request.operation == 'CREATE'";
    let _webhook = admission::mutate(
        &world,
        "class",
        when,
        "/spec/loadBalancerClass",
        "'cloud.test/nlb'",
    );
    let gateway = world.serving(json!({}));
    let first = gateway.object("Service");
    assert_eq!(first["spec"]["loadBalancerClass"], "cloud.test/nlb");
    gateway.apply(
        json!({ "spec": { "listeners": [http_listener("http", 80), http_listener("more", 81)] } }),
    );
    wait_until("the new port", || {
        items(&gateway.object("Service")["spec"]["ports"]).len() == 2
    });
    assert_eq!(gateway.uid_of("Service"), uid(&first));

    // The webhook overrides this class, so recreating can never reach it.
    gateway.set_parameters(service(json!({ "loadBalancerClass": "cloud.test/other" })));
    gateway.wait_message("Provisioned", "RecreateFailed", "spec.loadBalancerClass");
    let second = gateway.uid_of("Service");
    world.assert_silent(|| world.while_stopped(|| ()));
    assert_eq!(gateway.uid_of("Service"), second);
}

#[test]
fn own_cluster_an_annotation_that_arrives_during_a_recreate_still_holds_it_back() {
    let world = World::new("late");
    let gateway = world.serving(json!({}));
    let old = gateway.uid_of("Service");

    // A webhook that never answers stalls the controller's dry run for as long as we hold its
    // connection.
    let hook = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let webhook = json!({
        "name": "stall.example.test", "admissionReviewVersions": ["v1"], "sideEffects": "None", "failurePolicy": "Ignore",
        "clientConfig": { "url": format!("https://{}", hook.local_addr().unwrap()) },
        "namespaceSelector": { "matchLabels": { "kubernetes.io/metadata.name": world.ns } },
        "rules": [{ "apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["services"] }],
    });
    world.own(
        "ValidatingWebhookConfiguration",
        &world.ns,
        json!({ "webhooks": [webhook] }),
    );
    let ((called, calls), (arm, armed)) = (
        std::sync::mpsc::channel(),
        std::sync::mpsc::channel::<Gateway>(),
    );
    std::thread::spawn(move || {
        for _connection in hook.incoming() {
            for gateway in armed.try_iter() {
                gateway.annotate("recreate", Some("Workloads"));
            }
            let _ = called.send(());
        }
    });
    let probe = api::object(
        "Service",
        &world.ns,
        "probe",
        json!({ "spec": { "ports": [{ "port": 1 }] } }),
    );
    wait_until("the webhook to be in force", || {
        api::call(
            "POST",
            &format!("{}?dryRun=All", api::path("Service", &world.ns, "")),
            "json",
            &probe,
        )
        .unwrap();
        calls.try_recv().is_ok()
    });

    arm.send(gateway.clone()).unwrap();
    gateway.set_parameters(service(json!({ "loadBalancerClass": "cloud.test/other" })));
    wait_until("a decision", || {
        gateway.uid_of("Service") != old
            || condition(&gateway.get()["status"], "gatewright.dev/Provisioned")["reason"]
                == "RecreateHeld"
    });
    assert_eq!(gateway.uid_of("Service"), old);
    gateway.wait_message("Provisioned", "RecreateHeld", "spec.loadBalancerClass");
}

#[test]
fn a_headless_service_can_be_switched_back() {
    let world = World::new("headless");
    let headless = service(
        json!({ "type": "ClusterIP", "patch": { "value": { "spec": { "clusterIP": "None" } } } }),
    );
    let gateway = world.serving(json!({}));
    let is_headless = || gateway.object("Service")["spec"]["clusterIP"] == "None";
    for r#type in ["LoadBalancer", "ClusterIP"] {
        gateway.set_parameters(headless.clone());
        wait_until("a headless Service", is_headless);
        gateway.annotate("recreate", Some("Workloads"));
        gateway.set_parameters(service(
            json!({ "type": r#type, "annotations": { "applied": r#type } }),
        ));
        gateway.wait_message("Provisioned", "RecreateHeld", "spec.clusterIP");
        assert!(
            is_headless()
                && gateway.object("Service")["metadata"]["annotations"]["applied"] == r#type
        );
        gateway.annotate("recreate", None);
        wait_until("a cluster IP", || {
            gateway.object("Service")["spec"]["type"] == r#type && !is_headless()
        });
        gateway.wait_serving();
    }
}

#[test]
fn a_patch_reaches_the_tcp_and_the_udp_side_of_one_port() {
    let world = World::new("dns");
    let gateway = world.gateway("eg");
    let ports = json!([{ "port": 53, "protocol": "TCP", "nodePort": 20053 }, { "port": 53, "protocol": "UDP", "nodePort": 20053 }]);
    gateway.set_parameters(service(
        json!({ "patch": { "value": { "spec": { "ports": ports } } } }),
    ));
    let listeners = json!([{ "name": "tcp", "protocol": "TCP", "port": 53 }, { "name": "udp", "protocol": "UDP", "port": 53 }]);
    gateway.apply(json!({ "spec": { "listeners": listeners } }));
    gateway.wait_reason("Provisioned", "Provisioned");
    let port = |name: &str, protocol: &str| json!({ "name": name, "port": 53, "protocol": protocol, "nodePort": 20053, "targetPort": 10053 });
    assert_eq!(
        gateway.object("Service")["spec"]["ports"],
        json!([port("tcp-53", "TCP"), port("udp-53", "UDP")])
    );
}

#[test]
fn a_clash_with_another_gateways_service_names_that_gateway() {
    let world = World::new("rival");
    let (first, second) = (world.serving(json!({})), world.gateway("second"));
    second.set_parameters(service(json!({ "name": first.proxy })));
    second.apply(json!({}));
    let message = second.wait_message(
        "Provisioned",
        "NameClash",
        &format!("belongs to proxy {}/eg", world.ns),
    );
    assert!(!message.contains("remove"), "{message}");
}

#[test]
fn a_listener_keeps_its_container_port_when_another_wants_it() {
    let world = World::new("sticky");
    for name in ["echo", "low"] {
        world.backend(name);
    }
    let gateway = world.gateway("eg");
    let listen = |listeners: Value| gateway.apply(json!({ "spec": { "listeners": listeners } }));
    let targets = || -> Vec<_> {
        items(&gateway.object("Service")["spec"]["ports"])
            .iter()
            .map(|port| port["targetPort"].clone())
            .collect()
    };
    gateway.set_parameters(json!({}));
    listen(json!([http_listener("high", 10080)]));
    gateway.route(
        "high",
        json!({ "parentRefs": [{ "name": "eg", "sectionName": "high" }] }),
    );
    gateway.route("low", json!({ "parentRefs": [{ "name": "eg", "sectionName": "low" }], "rules": [{ "backendRefs": to("low") }] }));
    let high = || http::get(&gateway.address(), 10080, "/", &[]).json()["pod"].clone();
    wait_until("the first listener", || high() == "echo");

    // The Service lags behind Envoy for as long as its update is refused.
    let refusal = admission::refuse(&world, "service", "request.resource.resource == 'services'");
    listen(json!([
        http_listener("high", 10080),
        http_listener("low", 80)
    ]));
    let pod = gateway.all("Pod").remove(0);
    wait_until("Envoy to have both", || {
        http::get(text(&pod, &["status", "podIP"]), 20080, "/", &[]).status == 200
    });
    assert_eq!(high(), "echo");
    drop(refusal);
    gateway.wait_backend("/", "low");
    world.while_stopped(|| ());
    assert_eq!(
        (preview::diff(&world, gateway.get(), &[]).0, targets()),
        (0, vec![json!(20080), json!(10080)])
    );

    let load = Load::start(&gateway.address());
    listen(json!([http_listener("low", 80)]));
    wait_until("the other port to go", || targets().len() == 1);
    world.wait_renewals(2);
    load.assert_no_failure();
    assert_eq!(targets(), [20080]);
}
