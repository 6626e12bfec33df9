//! An API server that goes quiet, leaves kinds out, or asks for patience.

use std::{
    io::Write,
    net::TcpStream,
    time::{Duration, Instant},
};

use gatewright_e2e::*;
use k8s_openapi::jiff::Timestamp;

use crate::*;

/// This limit is the guarantee itself, not a benchmark.
const NOTICE: Duration = Duration::from_secs(15);

/// The test cluster runs one, inside its own network.
const KUBECTL_PROXY: (&str, u16) = ("127.0.0.1", 8001);

fn readiness(pod: &Value) -> u16 {
    http::get(text(pod, &["status", "podIP"]), 8080, "/readyz", &[]).status
}

/// The controller's writes to a proxy's objects, which a create is too.
fn writes_to(world: &World, gateway: &Gateway) -> usize {
    world
        .writes()
        .iter()
        .filter(|write| write["objectRef"]["name"] == gateway.proxy)
        .count()
}

#[test]
fn own_cluster_a_lost_nat_entry_or_a_dropped_connection_is_noticed_within_15_seconds() {
    let world = World::with("silent", |_| json!({ "leaseDuration": "15s" }));
    let gateway = world.serving(json!({}));
    let (controller, load) = (world.leader(), Load::start(&gateway.address()));

    assert!(network::lose_nat_entries(&controller));
    gateway.route("nat", json!({ "hostnames": ["nat.test"], "rules": [{}] }));
    wait_within(NOTICE, "the new route", || {
        (gateway.request("nat.test/").status == 500).then_some(())
    });
    world.wait_renewals(2);

    let complaints = || world.logs().matches("cannot watch httproutes").count();
    let before = complaints();
    let _dropped: Vec<_> = network::connections(&controller)
        .into_iter()
        .map(|(port, _)| network::silence(&controller, port))
        .collect();
    let (since, old) = (Instant::now(), gateway.uid_of("ConfigMap"));
    world.delete("ConfigMap", &gateway.proxy);
    gateway.route(
        "dropped",
        json!({ "hostnames": ["dropped.test"], "rules": [{}] }),
    );
    wait_within(
        NOTICE.saturating_sub(since.elapsed()),
        "a line in the log",
        || (complaints() > before).then_some(()),
    );
    println!("noticed after {:.1?}", since.elapsed());
    gateway.wait_status("dropped.test/", 500);
    gateway.wait_replaced("ConfigMap", &old);
    wait_until("every watch to catch up", || {
        world.metric("stale_watches") == 0.0
    });
    assert!(world.logs().contains("watching httproutes again"));
    load.assert_no_failure();
}

#[test]
fn own_cluster_nothing_is_made_for_a_gateway_whose_deletion_a_watch_has_missed() {
    // Each resync finds the objects gone, while the cache still has the Gateway.
    let world = World::with(
        "missed",
        |_| json!({ "resync": "1s", "leaseDuration": "15s" }),
    );
    let gateway = world.serving(json!({}));
    let controller = world.leader();
    let _dropped = network::silence(&controller, network::watch_port(&world, &controller));
    let before = writes_to(&world, &gateway);
    world.delete("Gateway", "eg");
    wait_until("the record to go", || world.records().is_empty());
    gateway.wait_gone();
    assert!(
        world.logs().contains("cannot watch gateways"),
        "the watch was never stale"
    );
    assert_eq!(writes_to(&world, &gateway), before);
}

#[test]
fn own_cluster_a_leader_that_cannot_watch_writes_nothing_and_gives_up_the_lease() {
    let world = World::with("blind", |_| json!({ "leaseDuration": "15s" }));
    let gateway = world.serving(json!({}));
    let controller = world.leader();
    // It can still read, write and renew its Lease. The right is checked when a watch starts.
    let role = format!("{}:gatewright:watched", world.system);
    let mut rules = api::get("ClusterRole", "", &role)["rules"].clone();
    assert_eq!(rules[0]["resources"], json!(["gateways"]));
    rules[0]["verbs"] = json!(["get", "list"]);
    api::patch("ClusterRole", "", &role, json!({ "rules": rules }));
    let _dropped = network::silence(&controller, network::watch_port(&world, &controller));
    wait_until("only that watch to be stale", || {
        world.logs().contains("cannot watch resource \"gateways\"")
            && world.metric_of(&controller, "stale_watches") == 1.0
    });

    let (old, before) = (gateway.uid_of("ConfigMap"), writes_to(&world, &gateway));
    world.delete("ConfigMap", &gateway.proxy);
    wait_until("the Lease to be released", || {
        world.lease()["holderIdentity"] == ""
    });
    assert_eq!(
        (readiness(&controller), writes_to(&world, &gateway)),
        (200, before)
    );
    gateway.route(
        "still",
        json!({ "hostnames": ["still.test"], "rules": [{}] }),
    );
    gateway.wait_status("still.test/", 500);
    assert!(world.metric_of(&controller, "watch_age_seconds{kind=\"Gateway\"") >= 15.0);
    assert!(world.logs().contains("giving up the Lease"));

    world.install(json!({}));
    gateway.wait_replaced("ConfigMap", &old);
    assert_eq!(uid(&world.leader()), uid(&controller));
}

#[test]
fn own_cluster_proxies_leave_a_replica_that_is_cut_off() {
    let world = World::new("cut");
    let gateway = world.serving(json!({}));
    let first = world.leader();
    world.scale(2);
    world.wait_controllers(2);
    let (load, _dropped) = (Load::start(&gateway.address()), network::cut_off(&first));
    gateway.route(
        "moved",
        json!({ "hostnames": ["moved.test"], "rules": [{}] }),
    );
    gateway.wait_status("moved.test/", 500);
    assert_ne!(uid(&world.leader()), uid(&first));
    assert_eq!(
        (
            readiness(&first),
            world.metric_of(&first, "xds_connected_proxies")
        ),
        (503, 0.0)
    );
    load.assert_no_failure();
}

#[test]
fn own_cluster_retry_after_is_heeded() {
    let world = World::new("patient");
    let gateway = world.serving(json!({}));
    world.throttle(
        json!({ "verbs": ["patch", "list"], "apiGroups": [""], "resources": ["configmaps"] }),
    );
    // A level with no seats still lets one request in. This one never ends, since its body never
    // comes.
    let (as_controller, path) = (
        format!("Impersonate-User: {}", world.user()),
        api::path("ConfigMap", &world.ns, ""),
    );
    let mut stalled = Vec::new();
    wait_until("the limit to be in force", || {
        let mut connection = TcpStream::connect(KUBECTL_PROXY).unwrap();
        let head = format!(
            "Host: localhost\r\n{as_controller}\r\nContent-Type: application/merge-patch+json\r\nContent-Length: 2"
        );
        write!(
            connection,
            "PATCH {path}/absent HTTP/1.1\r\n{head}\r\n\r\n{{"
        )
        .unwrap();
        stalled.push(connection);
        http::get(
            KUBECTL_PROXY.0,
            KUBECTL_PROXY.1,
            &format!("localhost{path}"),
            &[&as_controller],
        )
        .status
            == 429
    });

    let old = gateway.uid_of("ConfigMap");
    world.delete("ConfigMap", &gateway.proxy);
    let attempts = wait_for("three attempts", || {
        let refused = world
            .writes()
            .into_iter()
            .filter(|write| write["responseStatus"]["code"] == 429);
        let times = refused.map(|write| {
            text(&write, &["requestReceivedTimestamp"])
                .parse::<Timestamp>()
                .unwrap()
        });
        Some(times.collect::<Vec<_>>()).filter(|times| times.len() >= 3)
    });
    assert!(
        attempts
            .windows(2)
            .all(|pair| pair[1].duration_since(pair[0]).as_secs() >= 1),
        "{attempts:?}"
    );
    drop(stalled);
    api::delete("FlowSchema", "", &world.ns);
    gateway.wait_replaced("ConfigMap", &old);
}

#[test]
#[ignore = "changes a CRD, so it runs alone"]
fn own_cluster_a_kind_that_discovery_leaves_out_keeps_its_routes_locked() {
    const CRD: &str = "envoyextensionpolicies.gateway.envoyproxy.io";
    let world = World::new("unlisted");
    let gateway = world.serving(json!({}));
    world.apply(
        "EnvoyExtensionPolicy",
        "login",
        json!({ "spec": { "targetRef": target("HTTPRoute", "echo") } }),
    );
    gateway.wait_status("/", 500);

    let mut versions = definitions::get(CRD)["spec"]["versions"].clone();
    versions[0]["served"] = false.into();
    api::patch(
        "CustomResourceDefinition",
        "",
        CRD,
        json!({ "spec": { "versions": versions } }),
    );
    wait_until("the controller to find the kind missing", || {
        assert_eq!(gateway.request("/").status, 500);
        world.logs().contains("its CRD exists, but is not served")
    });
    world.wait_renewals(3);
    assert_eq!(gateway.request("/").status, 500);

    definitions::remove(CRD);
    gateway.wait_status("/", 200);
    wait_until("every watch to be current", || {
        world.metric("stale_watches") == 0.0
    });
}

#[test]
fn more_watches_than_one_connection_carries() {
    let world = World::with("many", |world| {
        let others = (0..4).map(|index| world.namespace(&format!("{}-{index}", world.ns)));
        json!({ "watchNamespaces": others.chain([world.ns.clone()]).collect::<Vec<_>>() })
    });
    world.serving(json!({}));
    assert_eq!(world.metric("stale_watches"), 0.0);
}
