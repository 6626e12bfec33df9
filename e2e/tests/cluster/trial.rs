//! Parameters count as accepted only once Envoy has taken them.

use gatewright_e2e::*;

use crate::*;

fn logging(format: &str) -> Value {
    let setting = json!({ "format": { "type": "Text", "text": format }, "sinks": [{ "type": "File", "file": { "path": "/dev/stdout" } }] });
    json!({ "telemetry": { "accessLog": { "settings": [setting] } }, "extraArgs": ["--file-flush-interval-msec", "100"] })
}

fn replace_pods(gateway: &Gateway) {
    let old = gateway.all("Pod");
    for pod in &old {
        api::delete("Pod", &gateway.home, api::name(pod));
    }
    wait_until("a ready replacement", || {
        let pods = gateway.all("Pod");
        pods.len() == 1
            && api::is_ready(&pods[0])
            && old.iter().all(|old| uid(old) != uid(&pods[0]))
    });
}

fn wait_logged(gateway: &Gateway, line: &str) {
    wait_until(line, || {
        gateway.request("/").status == 200
            && gateway
                .all("Pod")
                .iter()
                .any(|pod| api::logs(pod).contains(line))
    });
}

#[test]
fn an_edit_that_envoy_rejects_changes_nothing_and_new_pods_start_on_the_last_working_one() {
    let world = World::new("rejected");
    let gateway = world.serving(logging("FIRST %RESPONSE_CODE%\n"));
    gateway.wait_entry("EnvoyProxy", "eg", "Accepted", "Accepted");
    let (uids, pods, load) = (
        gateway.uids(),
        gateway.pods(),
        Load::start(&gateway.address()),
    );

    // The rest of the edit would cost a rollout and the address.
    let costly = merged(
        deployment(labelled(Some("a"))),
        service(json!({ "loadBalancerClass": "cloud.test/other" })),
    );
    gateway.set_parameters(merged(logging("SECOND %RESPONSE_COD%\n"), costly));
    assert!(
        gateway
            .wait_entry("EnvoyProxy", "eg", "Accepted", "InvalidParameters")
            .contains("RESPONSE_COD")
    );
    gateway.wait_message("Accepted", "InvalidParameters", "RESPONSE_COD");
    gateway.wait_reason("Programmed", "Programmed");
    load.assert_no_failure();
    assert_eq!((gateway.uids(), gateway.pods()), (uids, pods));

    world.while_stopped(|| ());
    replace_pods(&gateway);
    wait_logged(&gateway, "FIRST 200");
    assert!(
        gateway
            .wait_entry("EnvoyProxy", "eg", "Accepted", "InvalidParameters")
            .contains("RESPONSE_COD")
    );
    assert_eq!(
        world.metric("xds_rejections"),
        0.0,
        "the edit was tried again"
    );

    gateway.set_parameters(logging("THIRD %RESPONSE_CODE%\n"));
    gateway.wait_entry("EnvoyProxy", "eg", "Accepted", "Accepted");
    gateway.wait_reason("Accepted", "Accepted");
    wait_logged(&gateway, "THIRD 200");
}

#[test]
fn a_classs_parameters_are_judged_though_the_proxy_is_on_a_standby() {
    let world = World::with("judged", |_| {
        merged(placement::on_class(), json!({ "replicas": 2 }))
    });
    let shape = |format| {
        api::apply(
            "EnvoyProxy",
            &world.system,
            "shared",
            json!({ "spec": Gateway::parameters(logging(format)) }),
        )
    };
    let wait_reason = |reason: &str| {
        wait_for(reason, || {
            let parameters = api::get("EnvoyProxy", &world.system, "shared");
            let accepted = condition(&parameters["status"]["ancestors"][0], "Accepted");
            (accepted["reason"] == reason
                && accepted["observedGeneration"] == parameters["metadata"]["generation"])
                .then(|| accepted.clone())
        })
    };
    shape("FIRST\n");
    world.backend("echo");
    let gateway = world.gateway("eg");
    gateway.apply(placement::without_parameters(json!({})));
    gateway.route("echo", json!({}));
    gateway.wait_serving();
    wait_reason("Accepted");
    for (format, reason) in [
        ("SECOND\n", "Accepted"),
        ("%RESPONSE_COD%\n", "InvalidParameters"),
    ] {
        // Each new pod picks a replica at random.
        wait_until("the proxy to be on the standby", || {
            let leader = world.leader();
            let is_on_leader = world.metric_of(&leader, "xds_connected_proxies") > 0.0;
            if is_on_leader {
                replace_pods(&gateway);
            }
            !is_on_leader
        });
        shape(format);
        wait_reason(reason);
    }
    assert!(text(&wait_reason("InvalidParameters"), &["message"]).contains("RESPONSE_COD"));
    replace_pods(&gateway);
    wait_logged(&gateway, "SECOND");
}

/// A DaemonSet, because it starts every replacement from its newest template.
#[test]
fn a_bootstrap_or_an_argument_that_stops_envoy_is_taken_back() {
    let world = World::new("crash");
    let daemon_set = |extra| merged(kubernetes(json!({ "envoyDaemonSet": {} })), extra);
    let gateway = world.serving(daemon_set(json!({})));
    gateway.wait_entry("EnvoyProxy", "eg", "Accepted", "Accepted");
    let template = gateway.object("DaemonSet")["spec"]["template"].clone();
    let load = Load::start(&gateway.address());
    let bootstrap = json!({ "bootstrap": { "type": "Merge", "value": "stats_flush_interval: 7x\nnode: {id: PRIVATE}" } });
    for (edit, reason) in [
        (bootstrap, "stats_flush_interval"),
        (json!({ "extraArgs": ["--nope"] }), "Argument: --nope"),
    ] {
        gateway.set_parameters(daemon_set(edit));
        let message = wait_for("the last working parameters", || {
            Some(gateway.wait_entry("EnvoyProxy", "eg", "Accepted", "InvalidParameters"))
                .filter(|message| message.contains("last working"))
        });
        assert!(
            message.contains(reason) && !message.contains("PRIVATE"),
            "{message}"
        );
        wait_until("the template to return", || {
            gateway.object("DaemonSet")["spec"]["template"] == template && gateway.pods().len() == 1
        });
    }
    load.assert_no_failure();
    world.while_stopped(|| ());
    replace_pods(&gateway);
    gateway.wait_status("/", 200);
}

#[test]
fn first_parameters_are_pending_until_envoy_has_answered() {
    let world = World::new("pending");
    let gateway = world.gateway("eg");
    gateway.set_parameters(merged(
        logging("%RESPONSE_COD%"),
        deployment(json!({ "replicas": 0 })),
    ));
    gateway.apply(json!({}));
    gateway.wait_entry("EnvoyProxy", "eg", "Accepted", "Pending");
    assert_eq!(
        condition(
            &world.get("EnvoyProxy", "eg")["status"]["ancestors"][0],
            "Accepted"
        )["status"],
        "Unknown"
    );
    gateway.set_parameters(merged(
        logging("%RESPONSE_COD%"),
        deployment(json!({ "replicas": 1 })),
    ));
    assert!(
        gateway
            .wait_entry("EnvoyProxy", "eg", "Accepted", "InvalidParameters")
            .contains("RESPONSE_COD")
    );
    gateway.set_parameters(merged(
        logging("%RESPONSE_CODE%"),
        deployment(json!({ "replicas": 1 })),
    ));
    gateway.wait_entry("EnvoyProxy", "eg", "Accepted", "Accepted");
    gateway.wait_reason("Programmed", "Programmed");
}
