//! No request fails while a proxy is replaced.

use gatewright_e2e::*;

use crate::*;

fn relabels_without_loss(name: &str, replicas: usize) {
    let world = World::new(name);
    let parameters = |label| {
        deployment(slow(merged(
            labelled(label),
            json!({ "replicas": replicas }),
        )))
    };
    let gateway = world.serving(parameters(None));
    let load = Load::start(&gateway.address());
    let relabel = |label| {
        let old = gateway.uid_of("Deployment");
        gateway.set_parameters(parameters(label));
        gateway.wait_replaced("Deployment", &old);
    };
    let finish = |label| {
        wait_until("the new pods", || {
            let mut pods = gateway.all("Pod");
            pods.retain(|pod| pod["metadata"]["deletionTimestamp"].is_null());
            let wanted: i64 = gateway
                .all("ReplicaSet")
                .iter()
                .filter_map(|set| set["spec"]["replicas"].as_i64())
                .sum();
            assert!(
                wanted <= replicas as i64 + 1,
                "{wanted} pods are wanted, which is over the surge limit"
            );
            assert!(
                pods.iter().filter(|pod| api::is_ready(pod)).count() >= replicas,
                "a pod stopped before its successor was ready"
            );
            pods.iter().all(has_label(label))
        });
    };
    for label in [Some("a"), Some("b"), None] {
        relabel(label);
        finish(label);
    }
    [Some("x"), Some("y"), Some("z")]
        .into_iter()
        .for_each(relabel);
    finish(Some("z"));
    gateway.wait_pods(replicas, has_label(Some("z")));
    load.assert_no_failure();
    let owner = gateway.uid_of("Deployment");
    assert!(gateway.all("ReplicaSet").iter().all(|set| {
        items(&set["metadata"]["ownerReferences"])
            .iter()
            .any(|reference| reference["uid"] == owner)
    }));
    assert_eq!(gateway.all("Deployment").len(), 1);
}

#[test]
fn labels_come_and_go_at_one_replica() {
    relabels_without_loss("relabel1", 1);
}

#[test]
fn labels_come_and_go_at_three_replicas() {
    relabels_without_loss("relabel3", 3);
}

/// The control: without the technique, this very load does fail.
#[test]
fn a_paused_proxy_is_plain_so_delete_and_create_loses_requests() {
    let world = World::new("control");
    let gateway = world.serving(deployment(slow(json!({}))));
    gateway.wait_anchored("ReplicaSet");
    gateway.annotate("paused", Some("true"));
    gateway.wait_reason("Provisioned", "Paused");
    wait_until("the second owner to go", || {
        gateway
            .all("ReplicaSet")
            .iter()
            .all(|set| items(&set["metadata"]["ownerReferences"]).len() == 1)
    });
    gateway.route(
        "paused",
        json!({ "hostnames": ["paused.test"], "rules": [{}] }),
    );
    gateway.wait_status("paused.test/", 500);

    let (original, pods) = (gateway.object("Deployment"), gateway.pods());
    let load = Load::start(&gateway.address());
    let relabel = json!({ "metadata": { "managedFields": null }, "spec": { "selector": { "matchLabels": { "tier": "a" } }, "template": { "metadata": { "labels": { "tier": "a" } } } } });
    let mut copy = merged(original, relabel);
    // However late the garbage collector is, the old pod goes first.
    copy["spec"]["template"]["spec"]["containers"][0]["readinessProbe"]["initialDelaySeconds"] =
        30.into();
    world.kubectl("replace --force --filename -", &copy.to_string());
    wait_until("the new pod alone", || {
        gateway.pods().is_disjoint(&pods) && gateway.all("Pod").iter().any(api::is_ready)
    });
    assert!(
        !load.finish().1.is_empty(),
        "the control lost no request, so the other tests prove nothing"
    );

    let copy = gateway.object("Deployment");
    assert_eq!(copy["spec"]["selector"]["matchLabels"]["tier"], "a");
    gateway.annotate("paused", None);
    gateway.wait_replaced("Deployment", uid(&copy));
}

pub fn survives_deletion(world: &World, gateway: &Gateway, kind: &str) {
    let pods = gateway.pods();
    let load = Load::start(&gateway.address());
    for cascade in ["background", "foreground", "orphan"] {
        gateway.wait_anchored(if kind == "Deployment" {
            "ReplicaSet"
        } else {
            "Pod"
        });
        let old = gateway.uid_of(kind);
        run(
            "kubectl",
            &[
                "delete",
                kind,
                &gateway.proxy,
                "--namespace",
                &gateway.home,
                "--wait=false",
                &format!("--cascade={cascade}"),
            ],
            "",
        );
        gateway.wait_replaced(kind, &old);
        wait_until("the adoption", || {
            let status = &gateway.object(kind)["status"];
            [
                &status["updatedReplicas"],
                &status["updatedNumberScheduled"],
            ]
            .contains(&&json!(pods.len()))
                && gateway.object(kind)["spec"]["paused"].is_null()
        });
        world.wait_renewals(2);
        assert_eq!(gateway.pods(), pods, "after --cascade={cascade}");
    }
    load.assert_no_failure();
}

#[test]
fn a_deleted_deployment_keeps_its_pods_but_a_deleted_gateway_does_not() {
    let world = World::new("cascade");
    let gateway = world.serving(deployment(slow(json!({}))));
    survives_deletion(&world, &gateway, "Deployment");
    world.kubectl(
        &format!("scale deployment {} --replicas 3", gateway.proxy),
        "",
    );
    gateway.wait_pods(3, |_| true);
    survives_deletion(&world, &gateway, "Deployment");
    world.delete("Gateway", "eg");
    gateway.wait_gone();
    wait_until("the record to go", || world.records().is_empty());
}

#[test]
fn old_pods_serve_on_while_the_replacement_is_bad() {
    let world = World::new("bad");
    let gateway = world.serving(deployment(slow(json!({}))));
    let (first, pods) = (gateway.uid_of("Deployment"), gateway.pods());
    let load = Load::start(&gateway.address());
    let relabel =
        |extra| gateway.set_parameters(deployment(slow(merged(labelled(Some("a")), extra))));

    relabel(json!({ "container": { "volumeMounts": [{ "name": "absent", "mountPath": "/x" }] } }));
    gateway.wait_message(
        "Accepted",
        "InvalidParameters",
        "volumeMounts[2].name: Not found",
    );
    let refusal = admission::refuse(
        &world,
        "create",
        "request.resource.resource == 'deployments' && request.operation == 'CREATE'",
    );
    let missing_image = json!({ "container": { "image": "localhost/absent:1" } });
    relabel(missing_image);
    gateway.wait_message("Accepted", "InvalidParameters", "refused by the platform");
    assert_eq!(gateway.uid_of("Deployment"), first);
    drop(refusal);
    gateway.wait_message(
        "Provisioned",
        "RolloutStuck",
        "cannot get its image localhost/absent:1",
    );
    assert!(gateway.pods().is_superset(&pods));
    gateway.wait_reason("Programmed", "Programmed");

    // At quota, a dry-run create is refused although the real one will not be.
    world.apply(
        "ResourceQuota",
        "one",
        json!({ "spec": { "hard": { "count/deployments.apps": "1" } } }),
    );
    wait_until("the quota to be counted", || {
        world.get("ResourceQuota", "one")["status"]["used"]["count/deployments.apps"] == "1"
    });
    gateway.set_parameters(deployment(slow(labelled(Some("b")))));
    gateway.wait_pods(1, has_label(Some("b")));
    load.assert_no_failure();
}

#[test]
fn a_controller_killed_between_any_two_steps_finishes_on_restart() {
    let world = World::new("killed");
    let gateway = world.serving(deployment(slow(json!({}))));
    let load = Load::start(&gateway.address());
    // Refusing a step holds the controller just before it.
    let steps = [
        ("record", "configmaps", "request.name.contains('-record-')"),
        ("delete", "deployments", "request.operation == 'DELETE'"),
        (
            "relabel",
            "replicasets",
            "object.metadata.labels != oldObject.metadata.labels",
        ),
        ("create", "deployments", "request.operation == 'CREATE'"),
        (
            "unpause",
            "deployments",
            "request.operation == 'UPDATE' && has(oldObject.spec.paused)",
        ),
    ];
    for (step, resource, when) in steps {
        gateway.wait_anchored("ReplicaSet");
        let refusal = admission::refuse(
            &world,
            step,
            &format!("!request.dryRun && request.resource.resource == '{resource}' && {when}"),
        );
        gateway.set_parameters(deployment(slow(labelled(Some(step)))));
        gateway.wait_message(
            "Provisioned",
            "WriteFailed",
            &format!("{}-{step}", world.ns),
        );
        world.kill(&world.leader());
        drop(refusal);
        wait_until("the job to be finished", || {
            let deployment = gateway.object("Deployment");
            deployment["spec"]["selector"]["matchLabels"]["tier"] == step
                && deployment["spec"]["paused"].is_null()
        });
    }
    gateway.wait_pods(1, has_label(Some("unpause")));
    load.assert_no_failure();
}

#[test]
fn rollouts_and_scale_downs_drain_and_no_other_pod_reaches_the_admin_port() {
    let world = World::new("drain");
    let gateway = world.serving(deployment(slow(json!({ "replicas": 3 }))));
    let load = Load::start(&gateway.address());
    gateway.set_parameters(deployment(slow(json!({ "replicas": 1 }))));
    gateway.wait_pods(1, |_| true);
    let old = gateway.pods();
    // A changed bootstrap rolls the pods, and the old ones keep theirs meanwhile.
    gateway.set_parameters(merged(
        deployment(slow(json!({ "replicas": 1 }))),
        json!({ "bootstrap": { "type": "Merge", "value": "stats_flush_interval: 7s" } }),
    ));
    let bootstraps = || {
        gateway.object("ConfigMap")["data"]
            .as_object()
            .map_or(0, |data| {
                data.keys()
                    .filter(|key| key.starts_with("bootstrap"))
                    .count()
            })
    };
    wait_until("both bootstraps", || {
        bootstraps() == 2 && gateway.pods().len() == 2
    });
    let config = gateway.uid_of("ConfigMap");
    world.delete("ConfigMap", &gateway.proxy);
    gateway.wait_replaced("ConfigMap", &config);
    assert_eq!(bootstraps(), 2);
    gateway.wait_pods(1, |pod| {
        old.iter().all(|old| !old.starts_with(api::name(pod)))
    });
    wait_until("the old bootstrap to go", || bootstraps() == 1);
    load.assert_no_failure();

    let pod = gateway.all("Pod").remove(0);
    let status = |port, path| http::get(text(&pod, &["status", "podIP"]), port, path, &[]).status;
    assert_eq!(
        (status(19000, "/ready"), status(19001, "/stats/prometheus")),
        (0, 200)
    );
    for path in [
        "/drain_listeners",
        "/config_dump",
        "/stats/prometheus/../../config_dump",
        "/healthcheck/fail",
    ] {
        assert_eq!(
            (status(19001, path), status(19003, path)),
            (404, 404),
            "{path}"
        );
    }
}

/// The binary stays the same throughout. `make upgrade` tests a change of binary.
#[test]
fn listeners_restarts_and_new_chart_values_replace_no_pod() {
    let world = World::new("steady");
    let gateway = world.serving(json!({}));
    let (pods, uids) = (gateway.pods(), gateway.uids());
    let load = Load::start(&gateway.address());
    let template = gateway.object("Deployment")["spec"]["template"].clone();
    // The others would collide with the shifted port 80, and with the metrics port.
    gateway.apply(
        json!({ "spec": { "listeners": [http_listener("http", 80), http_listener("clash", 10080), http_listener("metrics", 19001)] } }),
    );
    for port in [10080, 19001] {
        wait_until("the new listener", || {
            http::get(&gateway.address(), port, "/", &[]).json()["pod"] == "echo"
        });
    }
    assert_eq!(gateway.object("Deployment")["spec"]["template"], template);
    gateway.apply(json!({}));
    wait_until("the ports to go", || {
        items(&gateway.object("Service")["spec"]["ports"]).len() == 1
    });
    world.kill(&world.leader());
    world.install(json!({ "podAnnotations": { "release": "next" }, "log": { "format": "json" } }));
    // Hashes in a form that this build did not write are corrected in place.
    let stale = json!({ "metadata": { "annotations": { "gatewright.dev/immutable-hash": "v0", "gatewright.dev/desired-hash": "v0" } } });
    world.patch("Deployment", &gateway.proxy, stale);
    wait_until("the hash to be rewritten", || {
        gateway.object("Deployment")["metadata"]["annotations"]["gatewright.dev/immutable-hash"]
            != "v0"
    });
    world.wait_renewals(3);
    assert_eq!((gateway.pods(), gateway.uids()), (pods, uids));
    load.assert_no_failure();
    assert!(world.logs().lines().all(|line| {
        serde_json::from_str::<Value>(line).is_ok_and(|line| line["message"].is_string())
    }));
}

#[test]
fn pods_that_repel_each_other_roll_and_a_short_grace_period_shortens_the_drain() {
    let world = World::new("repel");
    let term = json!({ "topologyKey": "kubernetes.io/hostname", "labelSelector": { "matchLabels": { "app.kubernetes.io/name": "envoy" } } });
    let affinity =
        json!({ "podAntiAffinity": { "requiredDuringSchedulingIgnoredDuringExecution": [term] } });
    let short_grace = json!({ "value": { "spec": { "template": { "spec": { "terminationGracePeriodSeconds": 3 } } } } });
    let parameters = |round: &str| {
        kubernetes(
            json!({ "envoyDaemonSet": { "pod": { "affinity": affinity, "annotations": { "round": round } }, "patch": short_grace } }),
        )
    };
    let gateway = world.serving(parameters("1"));
    gateway.set_parameters(parameters("2"));
    gateway.wait_pods(1, |pod| pod["metadata"]["annotations"]["round"] == "2");
    assert_eq!(
        gateway.all("Pod")[0]["spec"]["containers"][0]["lifecycle"]["preStop"]["sleep"]["seconds"],
        3
    );
}

#[test]
fn a_stopping_pod_fails_its_health_check_after_the_delay_while_it_serves_on() {
    let world = World::new("health");
    let parameters = |delay: Option<&str>| json!({ "shutdown": { "drainTimeout": "40s", "healthCheckFailureDelay": delay } });
    let gateway = world.serving(parameters(None));
    world.apply(
        "ClientTrafficPolicy",
        "lb",
        json!({ "spec": { "targetRefs": [target("Gateway", "eg")], "healthCheck": { "path": "/lb" } } }),
    );
    let template = gateway.object("Deployment")["spec"]["template"].clone();
    let ask =
        |pod: &Value, path: &str| http::get(text(pod, &["status", "podIP"]), 10080, path, &[]);
    let running = || {
        wait_for("a pod that passes the check", || {
            gateway.all("Pod").into_iter().find(|pod| {
                api::is_ready(pod)
                    && ask(pod, "/lb").status == 200
                    && ask(pod, "/lb").body.is_empty()
            })
        })
    };
    for (delay, seconds) in [(None, 0), (Some("15s"), 15)] {
        gateway.set_parameters(parameters(delay));
        gateway.wait_entry("EnvoyProxy", "eg", "Accepted", "Accepted");
        let (pod, stopped) = (running(), std::time::Instant::now());
        api::delete("Pod", &world.ns, api::name(&pod));
        wait_until("the check to fail", || {
            let status = ask(&pod, "/lb").status;
            assert_eq!(ask(&pod, "/").status, 200);
            status == 503
        });
        // A deletion's time is known to the second.
        assert!(
            stopped.elapsed().as_secs() + 1 >= seconds,
            "it failed after {:?}",
            stopped.elapsed()
        );
        assert_ne!(uid(&running()), uid(&pod));
    }
    assert_eq!(gateway.object("Deployment")["spec"]["template"], template);
    assert!(condition(&gateway.get()["status"], "gatewright.dev/Warning").is_null());
}
