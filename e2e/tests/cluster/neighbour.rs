//! Other writers' fields stay, and at rest we write nothing.

use gatewright_e2e::*;

use crate::*;

/// Scales as the HorizontalPodAutoscaler controller does. The cluster has no metrics for a real one
/// to act on.
fn autoscale(gateway: &Gateway, replicas: u32) {
    let url = format!(
        "{}/scale?fieldManager=autoscaler",
        api::path("Deployment", &gateway.home, &gateway.proxy)
    );
    api::call(
        "PATCH",
        &url,
        "merge-patch+json",
        &json!({ "spec": { "replicas": replicas } }),
    )
    .unwrap();
}

#[test]
fn autoscalers_own_the_replica_count_through_recreates() {
    let world = World::new("scale");
    let gateway = world.serving(deployment(json!({ "replicas": 2 })));
    let replicas = || gateway.object("Deployment")["spec"]["replicas"].clone();
    let parameters = |label, hpa: Value| {
        kubernetes(
            json!({ "envoyDeployment": merged(labelled(label), json!({ "replicas": 2 })), "envoyHpa": hpa }),
        )
    };
    let recreate = |label, hpa| {
        let old = gateway.uid_of("Deployment");
        gateway.set_parameters(parameters(label, hpa));
        gateway.wait_replaced("Deployment", &old)["spec"]["replicas"].clone()
    };
    world.kubectl(
        &format!("scale deployment {} --replicas 1", gateway.proxy),
        "",
    );
    wait_until("a manual edit to be undone", || replicas() == 2);

    // Handing over must not dip to the API's default of 1.
    let hpa = json!({ "maxReplicas": 5 });
    gateway.set_parameters(parameters(None, hpa.clone()));
    wait_until("the HPA", || {
        !gateway.object("HorizontalPodAutoscaler").is_null()
    });
    assert_eq!(replicas(), 2);
    autoscale(&gateway, 3);
    gateway.wait_pods(3, |_| true);
    assert_eq!(recreate(Some("a"), hpa), 3);

    gateway.set_parameters(parameters(Some("a"), Value::Null));
    wait_until("the declared count", || {
        replicas() == 2 && gateway.object("HorizontalPodAutoscaler").is_null()
    });
    gateway.wait_pods(2, has_label(Some("a")));
    // An autoscaler that we know nothing of wins over the declared count too.
    autoscale(&gateway, 3);
    gateway.wait_pods(3, |_| true);
    assert_eq!(recreate(Some("b"), Value::Null), 3);
    gateway.wait_pods(3, has_label(Some("b")));
}

#[test]
fn own_cluster_what_others_add_is_kept_and_then_nothing_is_written() {
    let world = World::with("quiet", |_| json!({ "resync": "1s" }));
    let when = "request.resource.resource == 'deployments' && request.name.startsWith('envoy')";
    let _autopilot = admission::mutate(
        &world,
        "resources",
        when,
        "/spec/template/spec/containers/0/resources/requests/memory",
        "'17Mi'",
    );
    let gateway = world.serving(service(json!({ "annotations": { "ours": "1" } })));
    assert_eq!(
        gateway.all("Pod")[0]["spec"]["containers"][0]["resources"]["requests"]["memory"],
        "17Mi"
    );

    let theirs =
        json!({ "metadata": { "annotations": { "theirs": "1" }, "labels": { "theirs": "1" } } });
    for kind in ["Service", "Deployment", "ServiceAccount"] {
        world.patch(kind, &gateway.proxy, theirs.clone());
    }
    world.kubectl(&format!("rollout restart deployment {}", gateway.proxy), "");
    gateway.wait_pods(1, |pod| {
        pod["metadata"]["annotations"]["kubectl.kubernetes.io/restartedAt"].is_string()
    });
    let pods = gateway.pods();
    gateway.set_parameters(json!({}));
    wait_until("our annotation to go", || {
        gateway.object("Service")["metadata"]["annotations"]["ours"].is_null()
    });
    for kind in ["Service", "Deployment", "ServiceAccount"] {
        assert_eq!(
            gateway.object(kind)["metadata"]["annotations"]["theirs"],
            "1"
        );
    }
    gateway.wait_anchored("ReplicaSet");
    let old = gateway.uid_of("Deployment");
    world.delete("Deployment", &gateway.proxy);
    gateway.wait_replaced("Deployment", &old);
    // The heal waits for the adoption without a write, which would look like rest.
    gateway.wait_event("Healed", "was deleted");
    wait_until("the adoption", || {
        gateway.object("Deployment")["status"]["availableReplicas"] == 1
    });
    gateway.wait_reason("Provisioned", "Provisioned");

    world.assert_silent(|| world.while_stopped(|| ()));
    assert_eq!(gateway.pods(), pods);
}

#[test]
fn own_cluster_only_its_author_removes_an_envoyproxys_entry_for_a_deleted_gateway() {
    let (author, bystander) = (World::new("author"), World::new("bystander"));
    let gateway = author.gateway("eg");
    gateway.set_parameters(json!({}));
    gateway.apply(json!({}));
    gateway.wait_entry("EnvoyProxy", "eg", "Accepted", "Accepted");
    let entries = || items(&author.get("EnvoyProxy", "eg")["status"]["ancestors"]).len();
    author.while_stopped(|| {
        bystander.assert_silent(|| bystander.while_stopped(|| author.delete("Gateway", "eg")));
        assert_eq!(entries(), 1);
    });
    wait_until("the entry to go", || entries() == 0);
}
