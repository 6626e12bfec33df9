//! Routes while they and the cluster around them change. Conformance covers the rest.

use std::io::{Read, Write};

use gatewright_e2e::*;

use crate::*;

/// All that a new pod of this proxy would be sent, by name and version.
fn served(world: &World, gateway: &Gateway) -> Vec<(String, String)> {
    use gatewright::xds::Type;
    let server = ads::Server::new(world, &world.leader(), gateway);
    let token = ads::token(&gateway.all("Pod")[0], &server.name);
    api::RUNTIME.handle().block_on(async {
        let mut session = server.connect(&token).await.unwrap();
        let mut all = Vec::new();
        for (r#type, names) in [
            (Type::Cluster, vec![]),
            (Type::Listener, vec![]),
            (Type::Routes, vec!["http/80".into()]),
        ] {
            session.subscribe(r#type, names);
            all.extend(
                session
                    .next()
                    .await
                    .unwrap()
                    .resources
                    .into_iter()
                    .map(|resource| (resource.name, resource.version)),
            );
        }
        all
    })
}

pub fn websocket(gateway: &Gateway) -> http::Connection {
    let mut connection = http::Connection::open(&gateway.address(), 80).unwrap();
    let upgrade = [
        "Connection: Upgrade",
        "Upgrade: websocket",
        "Sec-WebSocket-Version: 13",
        "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==",
        "Origin: http://test",
    ];
    assert_eq!(connection.get("/ws", &upgrade).unwrap().status, 101);
    connection
}

pub fn assert_echoes(connection: &mut http::Connection) {
    // A text frame, masked with zeros.
    connection
        .0
        .get_mut()
        .write_all(&[0x81, 0x82, 0, 0, 0, 0, b'h', b'i'])
        .unwrap();
    let mut frame = [0; 4];
    connection.0.read_exact(&mut frame).unwrap();
    assert_eq!(&frame[2..], b"hi");
}

#[test]
fn own_cluster_canary_rules_come_and_go_without_a_failed_request() {
    let world = World::new("canary");
    let gateway = world.serving(json!({}));
    let backends = ["echo", "one", "two", "three"];
    for name in &backends[1..] {
        world.backend(name);
        gateway.route(
            "probe",
            json!({ "hostnames": ["probe.test"], "rules": [{ "backendRefs": to(name) }] }),
        );
        gateway.wait_backend("probe.test/", name);
    }
    world.delete("HTTPRoute", "probe");
    let cookie = json!({ "matches": [{ "headers": [{ "type": "RegularExpression", "name": "cookie", "value": "company_id=.*(666|111)$" }] }], "backendRefs": to("one") });
    let (mut socket, load, mut dice) = (
        websocket(&gateway),
        Load::start(&gateway.address()),
        Dice::new(3),
    );
    for step in 0..60 {
        let weight = dice.pick(&[0, 10, 50, 100]);
        let split = json!({ "backendRefs": [{ "name": dice.pick(&backends), "port": 80, "weight": weight }, { "name": dice.pick(&backends), "port": 80, "weight": 100 - weight }] });
        let marker = json!({ "matches": [{ "path": { "value": format!("/step{step}") } }] });
        let mut rules = vec![split, marker];
        for _ in 0..dice.below(4) {
            let extra =
                [cookie.clone(), prefix("/other", dice.pick(&backends))][dice.below(2)].clone();
            rules.insert(dice.below(rules.len() + 1), extra);
        }
        gateway.route("echo", json!({ "rules": rules }));
        // Two steps in three do not wait, so that updates overtake each other.
        if step % 3 == 2 {
            gateway.wait_status(&format!("/step{step}"), 500);
        }
    }
    gateway.route(
        "echo",
        json!({ "rules": [{ "backendRefs": [{ "name": "two", "port": 80 }, { "name": "three", "port": 80, "weight": 0 }] }, cookie] }),
    );
    gateway.wait_backend("/step59", "two");
    assert_eq!(
        http::get(&gateway.address(), 80, "/", &["Cookie: company_id=a666"]).json()["pod"],
        "one"
    );
    assert_echoes(&mut socket);

    let churned = served(&world, &gateway);
    world.while_stopped(|| ());
    assert_eq!(served(&world, &gateway), churned);
    wait_until("the proxy to reconnect", || {
        world.metric("xds_connected_proxies") == 1.0
    });
    assert_echoes(&mut socket);
    load.assert_no_failure();
    assert!(
        world
            .writes()
            .iter()
            .all(|write| write["objectRef"]["resource"] != "httproutes"
                || write["objectRef"]["subresource"] == "status")
    );
}

#[test]
fn own_cluster_two_instances_and_a_foreign_writer_share_a_routes_status() {
    let first = World::with(
        "fight",
        |world| json!({ "gateways": [format!("{}/eg", world.ns)] }),
    );
    let second = World::with(
        "fight2",
        |_| json!({ "gateways": [format!("{}/other", first.ns)], "controllerName": first.controller_name(), "gatewayClass": { "create": false } }),
    );
    let (eg, other) = (first.serving(json!({})), first.gateway("other"));
    let selective = merged(
        http_listener("http", 80),
        json!({ "allowedRoutes": { "namespaces": { "from": "Selector", "selector": { "matchLabels": { "open": "yes" } } } } }),
    );
    other.set_parameters(json!({}));
    other.apply(json!({ "spec": { "listeners": [selective] } }));
    let attach = |parents: &[&str]| {
        eg.route("echo", json!({ "parentRefs": parents.iter().map(|name| json!({ "name": name })).collect::<Vec<_>>() }))
    };
    attach(&["eg", "other", "theirs"]);
    other.wait_entry("HTTPRoute", "echo", "Accepted", "NotAllowedByListeners");
    other.wait_status("/", 404);
    api::patch(
        "Namespace",
        "",
        &first.ns,
        json!({ "metadata": { "labels": { "open": "yes" } } }),
    );
    other.wait_entry("HTTPRoute", "echo", "Accepted", "Accepted");
    other.wait_status("/", 200);

    let parents = || items(&first.get("HTTPRoute", "echo")["status"]["parents"]).to_vec();
    let foreign = merged(
        parents()[0].clone(),
        json!({ "controllerName": "example.test/other", "parentRef": { "name": "theirs" } }),
    );
    let all: Vec<_> = [foreign.clone()].into_iter().chain(parents()).collect();
    api::call(
        "PATCH",
        &format!("{}/status", api::path("HTTPRoute", &first.ns, "echo")),
        "merge-patch+json",
        &json!({ "status": { "parents": all } }),
    )
    .unwrap();
    let settled = first.get("HTTPRoute", "echo");
    first.assert_silent(|| second.assert_silent(|| ()));
    assert_eq!(first.get("HTTPRoute", "echo"), settled);

    let before = second.writes().len();
    attach(&["eg", "theirs"]);
    other.wait_status("/", 404);
    wait_until("the entry to go", || parents().len() == 2);
    second.wait_renewals(3);
    assert_eq!(
        (&parents()[0], &parents()[1]["parentRef"]["name"]),
        (&foreign, &json!("eg"))
    );
    let accepted = |write: &&Value| {
        write["objectRef"]["resource"] == "httproutes" && write["responseStatus"]["code"] == 200
    };
    assert_eq!(second.writes()[before..].iter().filter(accepted).count(), 1);
    // Neither installation touched the other's objects.
    assert!(
        first
            .writes()
            .iter()
            .all(|write| write["objectRef"]["name"] != other.proxy)
            && second
                .writes()
                .iter()
                .all(|write| write["objectRef"]["name"] != eg.proxy)
    );
}

#[test]
fn own_cluster_foreign_objects_cost_nothing_and_endpoints_push_only_endpoints() {
    let world = World::new("foreign");
    let gateway = world.serving(json!({}));
    let slice = |service: &str, last: u8| {
        let body = json!({ "metadata": { "labels": { "kubernetes.io/service-name": service } }, "addressType": "IPv4", "ports": [{ "name": "http", "port": 3000 }], "endpoints": [{ "addresses": [format!("10.244.200.{last}")] }] });
        world.apply("EndpointSlice", &format!("{service}-manual"), body);
    };
    let work = || {
        (
            world.metric("translate_duration_seconds_count"),
            world.metric("xds_pushes"),
        )
    };
    let mut before = (0.0, 0.0);
    world.assert_silent(|| {
        before = work();
        world.apply(
            "Service",
            "theirs",
            json!({ "spec": { "ports": [{ "name": "http", "port": 80 }] } }),
        );
        for round in 1..20 {
            slice("theirs", round);
            world.gateway("elsewhere").route(
                "theirs",
                json!({ "rules": [prefix(&format!("/{round}"), "theirs")] }),
            );
        }
    });
    assert_eq!(work(), before);

    let updates = |kind: &str| {
        let page = http::get(
            text(&gateway.all("Pod")[0], &["status", "podIP"]),
            19001,
            "/stats/prometheus",
            &[],
        )
        .body;
        page.lines()
            .filter(|line| line.starts_with(kind))
            .map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap())
            .sum::<u64>()
    };
    let others = || {
        [
            "envoy_cluster_manager_cds_update_attempt",
            "envoy_listener_manager_lds_update_attempt",
            "envoy_http_rds_update_attempt",
        ]
        .map(updates)
    };
    let (others_before, members) = (others(), updates("envoy_cluster_membership_total"));
    slice("echo", 1);
    wait_until("the endpoint to arrive", || {
        updates("envoy_cluster_membership_total") == members + 1
    });
    assert_eq!(
        (others(), world.metric("xds_pushes")),
        (others_before, before.1 + 1.0)
    );
}

#[test]
#[ignore = "removes CRDs, so it runs alone"]
fn own_cluster_a_missing_kind_is_picked_up_later_or_named_if_required() {
    let remove = |name: &str| {
        let stored = definitions::get(name);
        definitions::remove(name);
        let body = json!({ "metadata": { "annotations": stored["metadata"]["annotations"] }, "spec": stored["spec"] });
        api::object("CustomResourceDefinition", "", name, body)
    };
    let kinds = [
        "tcproutes",
        "tlsroutes",
        "udproutes",
        "listenersets",
        "backendtlspolicies",
    ]
    .map(|plural| format!("{plural}.gateway.networking.k8s.io"));
    let removed = kinds.clone().map(|name| remove(&name));
    let world = World::new("late");
    let gateway = world.serving(json!({}));
    gateway.apply(
        json!({ "spec": { "listeners": [{ "name": "tcp", "protocol": "TCP", "port": 80 }] } }),
    );
    gateway.wait_status("/", 0);
    // As an older release of Gateway API serves it.
    let mut older = removed[0].clone();
    older["spec"]["versions"] = json!([merged(
        older["spec"]["versions"][0].clone(),
        json!({ "name": "v1alpha2" })
    )]);
    definitions::apply("test", &older);
    let route = json!({ "apiVersion": "gateway.networking.k8s.io/v1alpha2", "kind": "TCPRoute", "metadata": { "name": "tcp" }, "spec": { "parentRefs": [{ "name": "eg" }], "rules": [{ "backendRefs": to("echo") }] } });
    let routes = api::path("TCPRoute", &world.ns, "").replace("/v1/", "/v1alpha2/");
    api::call("POST", &routes, "json", &route).unwrap();
    gateway.wait_status("/", 200);
    remove(&kinds[0]);
    for definition in &removed {
        definitions::apply("test", definition);
    }

    let name = "envoyproxies.gateway.envoyproxy.io";
    let definition = remove(name);
    let (code, output) = wait_for("discovery to notice", || {
        Some(try_run(
            "timeout",
            &["5", &setting("GATEWRIGHT"), "run", "--http-port", "0"],
            "",
        ))
        .filter(|(code, _)| *code != 124)
    });
    definitions::apply("test", &definition);
    assert_eq!(
        (code, output.trim()),
        (
            1,
            "error: the CRD envoyproxies.gateway.envoyproxy.io is not installed; run: gatewright crds | kubectl apply --server-side -f -"
        )
    );
}
