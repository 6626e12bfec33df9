//! Routes under churn, and mistakes that stay with their author. Conformance covers the rest.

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
fn own_cluster_duplicates_are_harmless_and_a_refused_object_costs_a_flat_rate() {
    // Other tests' objects would pass through the queues that this one measures.
    let world = World::with("growth", |world| json!({ "watchNamespaces": [world.ns] }));
    let gateway = world.serving(json!({}));
    let _refusal = admission::refuse(&world, "status", "request.name == 'refused'");
    gateway.route("refused", json!({ "hostnames": ["refused.test"] }));
    let rules: Vec<_> = (0..16)
        .map(|index| {
            if index % 2 == 0 {
                prefix("/", "echo")
            } else {
                json!({})
            }
        })
        .collect();
    gateway.route(
        "repeats",
        json!({ "hostnames": ["repeats.test", "repeats.test"], "rules": rules }),
    );
    gateway.wait_entry("HTTPRoute", "repeats", "Accepted", "Accepted");
    gateway.wait_backend("repeats.test/", "echo");
    gateway.wait_backend("refused.test/", "echo");

    let attempts = || {
        world
            .writes()
            .iter()
            .filter(|write| write["objectRef"]["name"] == "refused")
            .count()
    };
    wait_until("the backoff to grow", || attempts() >= 9);
    let before = attempts();
    let other = world.gateway("other");
    other.set_parameters(json!({}));
    other.apply(json!({}));
    other.wait_reason("Programmed", "Programmed");
    let started = std::time::Instant::now();
    let at_start = attempts();
    world.wait_renewals(6);
    assert!(
        attempts() - at_start <= 1 + started.elapsed().as_secs() as usize / 10
            && attempts() >= before
    );
    assert!(
        world.metric("queue_depth") <= 1.0
            && world.metric("reconcile_errors_total{queue=\"status\"") >= 9.0
    );
}

#[test]
fn a_broken_route_or_secret_affects_only_itself_also_on_a_new_pod() {
    let world = World::new("isolate");
    let gateway = world.serving(json!({}));
    let listeners = json!([
        http_listener("http", 80),
        https("good", "good.test"),
        https("bad", "bad.test"),
        https("acme", "acme.test")
    ]);
    world.apply("Secret", "good", certificate("good.test"));
    world.apply("Secret", "bad", certificate("bad.test"));
    gateway.apply(json!({ "spec": { "listeners": listeners } }));
    let wait_https = |host: &str, status: &str| {
        wait_until(&format!("{host} to answer {status}"), || {
            curl(&gateway.address(), host) == status
        });
    };
    wait_https("bad.test", "200");

    world.patch(
        "Secret",
        "bad",
        json!({ "stringData": { "tls.key": certificate("other.test")["stringData"]["tls.key"] } }),
    );
    let header = |name: &str, value: &str| json!([{ "type": "RequestHeaderModifier", "requestHeaderModifier": { "set": [{ "name": name, "value": value }] } }]);
    let with_filters = |path, filters| merged(prefix(path, "echo"), json!({ "filters": filters }));
    let extension = json!([{ "type": "ExtensionRef", "extensionRef": { "group": "auth.test", "kind": "Login", "name": "x" } }]);
    let lookahead = json!({ "matches": [{ "path": { "type": "RegularExpression", "value": "/(?=x)" } }], "backendRefs": to("echo") });
    let rules = json!([
        lookahead,
        with_filters("/host", header("Host", "x")),
        with_filters("/login", extension),
        with_filters("/text", header("x-text", "%NOPE% 100%"))
    ]);
    gateway.route(
        "mixed",
        json!({ "hostnames": ["mixed.test"], "rules": rules }),
    );
    assert!(
        gateway
            .wait_entry("HTTPRoute", "mixed", "PartiallyInvalid", "UnsupportedValue")
            .contains("spec.rules[0].matches[0].path")
    );
    assert!(
        gateway
            .wait_entry("HTTPRoute", "mixed", "ResolvedRefs", "InvalidKind")
            .contains("spec.rules[2].filters[0]")
    );
    wait_https("bad.test", "000");
    wait_until("the listener's status", || {
        text(
            condition(&gateway.get()["status"]["listeners"][2], "ResolvedRefs"),
            &["message"],
        )
        .contains("tls.key is not the key of tls.crt")
    });

    let old = gateway.all("Pod").remove(0);
    world.delete("Pod", api::name(&old));
    gateway.wait_pods(1, |pod| uid(pod) != uid(&old));
    wait_https("good.test", "200");
    let ask = |path: &str| gateway.request(&format!("mixed.test{path}"));
    assert_eq!(
        [
            ask("/host").status,
            ask("/login").status,
            ask("/else").status
        ],
        [500, 500, 200]
    );
    assert_eq!(ask("/text").json()["headers"]["X-Text"][0], "%NOPE% 100%");
    // HTTP serves a host whose certificate has yet to be issued.
    assert_eq!(
        gateway
            .request("acme.test/.well-known/acme-challenge/x")
            .status,
        200
    );
    world.apply("Secret", "acme", certificate("acme.test"));
    wait_https("acme.test", "200");
    assert_eq!(world.metric("xds_rejections"), 0.0);

    let edge = http::get(
        &gateway.address(),
        80,
        "//a/./b/../c",
        &["X-Forwarded-For: 192.0.2.1"],
    )
    .json();
    assert_eq!(edge["path"], "/a/c");
    assert!(
        edge["headers"]["X-Forwarded-For"][0]
            .as_str()
            .unwrap()
            .starts_with("192.0.2.1,10."),
        "{edge}"
    );
    assert_eq!(
        http::get(&gateway.address(), 80, "/", &["under_score: 1"]).status,
        400
    );
}

#[test]
fn a_rejection_by_envoy_shows_in_status_whichever_replica_hears_it() {
    let world = World::with("nack", |_| json!({ "replicas": 2 }));
    let gateway = world.serving(json!({}));
    // Our own check of regular expressions passes this one.
    let matches =
        json!([{ "path": { "type": "RegularExpression", "value": r"/[\x{4e00}-\x{9fff}]+" } }]);
    gateway.route(
        "refused",
        json!({ "rules": [{ "matches": matches, "backendRefs": to("echo") }] }),
    );
    gateway.wait_message("Programmed", "Invalid", "invalid escape sequence");
    // A new pod lacks the routes, and must not take traffic from the one that still has them.
    let (old, load) = (
        gateway.all("Pod").remove(0),
        Load::start(&gateway.address()),
    );
    world.patch(
        "Deployment",
        &gateway.proxy,
        json!({ "spec": { "replicas": 2 } }),
    );
    wait_until("the new pod to reject it too", || {
        gateway
            .all("Pod")
            .iter()
            .any(|pod| uid(pod) != uid(&old) && api::logs(pod).contains("invalid escape sequence"))
    });
    world.wait_renewals(6);
    assert_eq!(
        gateway
            .all("Pod")
            .iter()
            .filter(|pod| api::is_ready(pod))
            .count(),
        1
    );
    world.delete("HTTPRoute", "refused");
    gateway.wait_pods(2, |_| true);
    gateway.wait_reason("Programmed", "Programmed");
    load.assert_no_failure();
}

#[test]
#[ignore = "removes CRDs, so it runs alone"]
fn own_cluster_a_missing_kind_is_picked_up_later_or_named_if_required() {
    let remove = |name: &str| {
        let definition = api::get("CustomResourceDefinition", "", name);
        api::delete("CustomResourceDefinition", "", name);
        wait_until("the CRD to go", || {
            api::get("CustomResourceDefinition", "", name).is_null()
        });
        json!({ "metadata": { "annotations": definition["metadata"]["annotations"] }, "spec": definition["spec"] })
    };
    let kinds = [
        "tcproutes",
        "tlsroutes",
        "udproutes",
        "listenersets",
        "backendtlspolicies",
    ]
    .map(|plural| format!("{plural}.gateway.networking.k8s.io"));
    let definitions = kinds.clone().map(|name| remove(&name));
    let world = World::new("late");
    let gateway = world.serving(json!({}));
    gateway.apply(
        json!({ "spec": { "listeners": [{ "name": "tcp", "protocol": "TCP", "port": 80 }] } }),
    );
    gateway.wait_status("/", 0);
    // As an older release of Gateway API serves it.
    let mut older = definitions[0].clone();
    older["spec"]["versions"] = json!([merged(
        older["spec"]["versions"][0].clone(),
        json!({ "name": "v1alpha2" })
    )]);
    api::apply("CustomResourceDefinition", "", &kinds[0], older);
    let route = json!({ "apiVersion": "gateway.networking.k8s.io/v1alpha2", "kind": "TCPRoute", "metadata": { "name": "tcp" }, "spec": { "parentRefs": [{ "name": "eg" }], "rules": [{ "backendRefs": to("echo") }] } });
    wait_until("the kind to be served", || {
        api::call(
            "POST",
            &api::path("TCPRoute", &world.ns, "").replace("/v1/", "/v1alpha2/"),
            "json",
            &route,
        )
        .is_ok()
    });
    gateway.wait_status("/", 200);
    remove(&kinds[0]);
    kinds
        .iter()
        .zip(definitions)
        .for_each(|(name, definition)| {
            drop(api::apply("CustomResourceDefinition", "", name, definition));
        });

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
    api::apply("CustomResourceDefinition", "", name, definition);
    assert_eq!(
        (code, output.trim()),
        (
            1,
            "error: the CRD envoyproxies.gateway.envoyproxy.io is not installed; run: gatewright crds | kubectl apply --server-side -f -"
        )
    );
}
