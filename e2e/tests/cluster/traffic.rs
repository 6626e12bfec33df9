//! Envoy Gateway's traffic kinds. What each field does to traffic is tested beside its feature.

use gatewright_e2e::*;

use crate::{
    routing::{assert_echoes, websocket},
    *,
};

fn envoy_gateway(kind: &str, name: &str) -> Value {
    json!({ "group": "gateway.envoyproxy.io", "kind": kind, "name": name })
}

/// Each makes a new cluster, or turns filters on.
fn backend_settings() -> [Value; 5] {
    let hash = json!({ "type": "Headers", "headers": [{ "name": "x-user" }] });
    let active = json!({ "type": "HTTP", "http": { "path": "/health" }, "timeout": "10s" });
    [
        json!({ "loadBalancer": { "type": "ConsistentHash", "consistentHash": hash } }),
        json!({ "healthCheck": { "active": active, "passive": {} } }),
        json!({ "circuitBreaker": { "maxConnections": 500 }, "tcpKeepalive": {}, "connection": { "bufferLimit": "64Ki" } }),
        json!({ "compressor": [{ "type": "Gzip", "gzip": {} }], "requestBuffer": { "limit": "1Mi" }, "routingType": "Service" }),
        json!({ "faultInjection": { "delay": { "fixedDelay": "1ms" } }, "retry": {} }),
    ]
}

fn changes_disturb_nothing(name: &str, compatibility: &str) {
    let world = World::with(name, |_| json!({ "compatibility": compatibility }));
    let gateway = world.serving(json!({}));
    gateway.route("socket", json!({ "rules": [prefix("/ws", "echo")] }));
    gateway.wait_entry("HTTPRoute", "socket", "Accepted", "Accepted");
    let set = |name: &str, spec: Value| {
        let targets = json!({ "targetRefs": [target("HTTPRoute", name)] });
        world.apply(
            "BackendTrafficPolicy",
            name,
            json!({ "spec": merged(targets, spec) }),
        );
    };
    // The connection has to be on its own route before it is opened.
    set(
        "socket",
        json!({ "faultInjection": { "abort": { "httpStatus": 418 } } }),
    );
    gateway.wait_status("/ws", 418);
    world.delete("BackendTrafficPolicy", "socket");
    wait_until("the fault to go", || gateway.request("/ws").status != 418);

    let (mut socket, load) = (websocket(&gateway), Load::start(&gateway.address()));
    for (status, settings) in (420..).zip(backend_settings()) {
        let on_teapot = json!({ "statusCodes": [{ "value": 418 }] });
        let marker = json!([{ "match": on_teapot, "response": { "statusCode": status } }]);
        set(
            "echo",
            merged(settings, json!({ "responseOverride": marker })),
        );
        gateway.wait_status("/status/418", status);
    }
    world.delete("BackendTrafficPolicy", "echo");
    gateway.wait_status("/status/418", 418);
    load.assert_no_failure();
    assert_echoes(&mut socket);
    assert_eq!(world.metric("xds_rejections"), 0.0);
}

#[test]
fn changes_of_a_backend_policy_fail_no_request_and_close_no_other_connection() {
    changes_disturb_nothing("changes", "none");
}

#[test]
fn nor_do_they_with_a_cluster_for_each_rule() {
    changes_disturb_nothing("changes-eg", "envoy-gateway");
}

#[test]
fn backends_filters_and_http3_join_a_running_proxy() {
    let world = World::new("kinds");
    let gateway = world.serving(json!({}));
    let pods = gateway.pods();

    let name = format!("echo.{}.svc.cluster.local", world.ns);
    let endpoints = json!([{ "fqdn": { "hostname": name, "port": 80 } }]);
    world.apply(
        "Backend",
        "named",
        json!({ "spec": { "endpoints": endpoints } }),
    );
    let backends = json!([envoy_gateway("Backend", "named")]);
    gateway.route(
        "far",
        json!({ "hostnames": ["far.test"], "rules": [{ "backendRefs": backends }] }),
    );
    gateway.wait_status("far.test/", 500);
    world.install(json!({
        "features": { "backend": true },
        "compatibility": "envoy-gateway",
    }));
    gateway.wait_backend("far.test/", "echo");
    wait_until("the Backend's status column", || {
        world.kubectl("get backends named", "").contains("Accepted")
    });

    let filter = json!({ "type": "ExtensionRef", "extensionRef": envoy_gateway("HTTPRouteFilter", "teapot") });
    gateway.route(
        "tea",
        json!({ "hostnames": ["tea.test"], "rules": [{ "filters": [filter] }] }),
    );
    gateway.wait_status("tea.test/", 500);
    let response = json!({ "directResponse": { "statusCode": 418 } });
    world.apply("HTTPRouteFilter", "teapot", json!({ "spec": response }));
    gateway.wait_status("tea.test/", 418);

    let service = gateway.uid_of("Service");
    world.apply("Secret", "tls", certificate("tls.test"));
    gateway.apply(
        json!({ "spec": { "listeners": [http_listener("http", 80), https("tls", "tls.test")] } }),
    );
    let on_gateway = json!({ "targetRefs": [target("Gateway", "eg")], "http3": {} });
    world.apply("ClientTrafficPolicy", "quic", json!({ "spec": on_gateway }));
    wait_until("the UDP port", || {
        let service = gateway.object("Service");
        let mut ports = items(&service["spec"]["ports"]).iter();
        ports.any(|port| port["port"] == 443 && port["protocol"] == "UDP")
    });
    wait_until("HTTPS", || curl(&gateway.address(), "tls.test") == "200");
    assert_eq!((gateway.pods(), gateway.uid_of("Service")), (pods, service));
    assert_eq!(world.metric("xds_rejections"), 0.0);
}

#[test]
fn status_names_a_missing_target_until_it_comes() {
    let values =
        json!({ "compatibility": "envoy-gateway", "proxy": { "managedBy": "envoy-gateway" } });
    let world = World::with("target", |_| values);
    let gateway = world.serving(json!({}));
    let spec = json!({ "targetRefs": [target("HTTPRoute", "late")], "retry": {} });
    world.apply("BackendTrafficPolicy", "early", json!({ "spec": spec }));
    let ours = || {
        let policy = world.get("BackendTrafficPolicy", "early");
        let entries = items(&policy["status"]["ancestors"]).iter();
        let ours = entries.filter(|entry| entry["controllerName"] == world.controller_name());
        ours.map(|entry| text(condition(entry, "Accepted"), &["reason"]).to_owned())
            .collect::<Vec<_>>()
    };
    wait_until("the missing target", || ours() == ["TargetNotFound"]);
    gateway.route("late", json!({ "hostnames": ["late.test"] }));
    wait_until("only the Gateway's entry", || ours() == ["Accepted"]);
    for kind in ["Deployment", "Service", "ConfigMap", "ServiceAccount"] {
        let labels = &gateway.object(kind)["metadata"]["labels"];
        assert_eq!(
            labels["app.kubernetes.io/managed-by"], "envoy-gateway",
            "{kind}"
        );
    }
}

#[test]
fn a_borrowed_account_is_labelled_only_while_it_is_used_and_has_room() {
    let world = World::with("borrow", |_| json!({ "compatibility": "envoy-gateway" }));
    let helms = json!({ "app.kubernetes.io/managed-by": "Helm" });
    let own = json!({ "app.kubernetes.io/component": "proxy" });
    world.apply(
        "ServiceAccount",
        "plain",
        json!({ "metadata": { "labels": own } }),
    );
    world.apply(
        "ServiceAccount",
        "helms",
        json!({ "metadata": { "labels": helms } }),
    );
    let using = |name: &str| kubernetes(json!({ "envoyServiceAccount": { "name": name } }));
    let labels = |name: &str| world.get("ServiceAccount", name)["metadata"]["labels"].clone();
    let is_labelled = || labels("plain")["app.kubernetes.io/name"] == "envoy";
    let gateway = world.serving(using("plain"));
    assert!(is_labelled());

    gateway.set_parameters(using("helms"));
    gateway.wait_pods(1, |pod| pod["spec"]["serviceAccountName"] == "helms");
    wait_until("our labels to go", || labels("plain") == own);
    assert_eq!(labels("helms"), helms);

    gateway.set_parameters(using("plain"));
    wait_until("our labels", is_labelled);
    world.delete("Gateway", "eg");
    wait_until("our labels to go with the Gateway", || {
        labels("plain") == own
    });
    assert!(!world.get("ServiceAccount", "plain").is_null());
}

#[test]
fn the_controller_follows_a_probed_name_and_a_change_of_name_fails_no_request() {
    let world = World::with("names", |_| json!({ "features": { "backend": true } }));
    let gateway = world.serving(json!({}));
    world.backend("other");
    let point_at = |service: &str| {
        let name = format!("{service}.{}.svc.cluster.local", world.ns);
        let endpoints = json!([{ "fqdn": { "hostname": name, "port": 80 } }]);
        world.apply(
            "Backend",
            "named",
            json!({ "spec": { "endpoints": endpoints } }),
        );
    };
    let check = json!({ "active": { "type": "TCP", "timeout": "10s" } });
    let policy = json!({ "targetRefs": [target("Gateway", "eg")], "healthCheck": check });
    world.apply("BackendTrafficPolicy", "probe", json!({ "spec": policy }));
    gateway.wait_entry("BackendTrafficPolicy", "probe", "Accepted", "Accepted");
    point_at("later");
    let rule = json!({ "backendRefs": [envoy_gateway("Backend", "named")] });
    gateway.route("echo", json!({ "rules": [rule] }));
    gateway.wait_status("/", 503);
    world.backend("later");
    gateway.wait_backend("/", "later");

    let load = Load::start(&gateway.address());
    for service in ["other", "echo"] {
        point_at(service);
        gateway.wait_backend("/", service);
    }
    load.assert_no_failure();
}

/// Its node is in the zone `here`.
#[test]
fn own_cluster_keeps_traffic_in_the_proxys_zone() {
    let world = World::new("zones");
    let gateway = world.serving(json!({}));
    world.backend("other");
    let ports = json!([{ "port": 80 }]);
    world.apply("Service", "both", json!({ "spec": { "ports": ports } }));
    let place = |zones: [&str; 2]| {
        let endpoint = |(pod, zone)| json!({ "addresses": [world.get("Pod", pod)["status"]["podIP"]], "zone": zone });
        let endpoints: Vec<_> = ["echo", "other"]
            .into_iter()
            .zip(zones)
            .map(endpoint)
            .collect();
        let slice = json!({
            "metadata": { "labels": { "kubernetes.io/service-name": "both" } },
            "addressType": "IPv4",
            "ports": [{ "name": "", "port": 3000 }],
            "endpoints": endpoints,
        });
        world.apply("EndpointSlice", "both", slice);
    };
    wait_until("the second pod", || {
        world.get("Pod", "other")["status"]["podIP"].is_string()
    });
    gateway.route("echo", json!({ "rules": [prefix("/", "both")] }));
    let local = json!({ "minEndpointsThreshold": 2, "force": {} });
    let balancer = json!({ "type": "RoundRobin", "zoneAware": { "preferLocal": local } });
    let policy = json!({ "targetRefs": [target("Gateway", "eg")], "loadBalancer": balancer });
    world.apply("BackendTrafficPolicy", "local", json!({ "spec": policy }));
    for (zones, pod) in [(["there", "here"], "other"), (["here", "there"], "echo")] {
        place(zones);
        wait_until("all requests to stay in the zone", || {
            (0..20).all(|_| gateway.request("/").json()["pod"] == pod)
        });
    }
}
