//! `keepAddress`, and external IPs.

use std::time::{Duration, Instant};

use gatewright_e2e::*;

use crate::*;

fn address_of(service: &Value) -> &str {
    text(&service["status"]["loadBalancer"]["ingress"][0], &["ip"])
}

fn wait_recorded(world: &World, address: &str) {
    wait_until("the address to be recorded", || {
        world.records()[0].to_string().contains(address)
    });
}

/// Makes the Service anew by `action`, and returns the address that the new one gets.
fn address_after(gateway: &Gateway, action: impl FnOnce()) -> String {
    let old = gateway.uid_of("Service");
    action();
    gateway.wait_replaced("Service", &old);
    wait_for("an address", || {
        Some(address_of(&gateway.object("Service")).to_owned())
            .filter(|address| !address.is_empty())
    })
}

#[test]
fn a_healed_or_recreated_service_gets_its_address_back_only_when_that_is_asked_for() {
    let world = World::new("keep");
    let gateway = world.serving(json!({}));
    let delete = || world.delete("Service", &gateway.proxy);
    let first = gateway.address();
    let kept = address_after(&gateway, delete);
    assert_ne!(kept, first);

    gateway.annotate("keep-address", Some("true"));
    wait_recorded(&world, &kept);
    assert_eq!(address_after(&gateway, delete), kept);
    gateway.wait_event("Healed", "it asks for the address that it had");
    assert_eq!(
        address_after(&gateway, || world.while_stopped(delete)),
        kept
    );
    assert_eq!(
        address_after(&gateway, || gateway.set_parameters(service(
            json!({ "loadBalancerClass": "cloud.test/a" })
        ))),
        kept
    );

    // Later changes leave the request in place.
    gateway.apply(
        json!({ "spec": { "listeners": [http_listener("http", 80), http_listener("more", 81)] } }),
    );
    wait_until("the new port", || {
        items(&gateway.object("Service")["spec"]["ports"]).len() == 2
    });
    gateway.wait_serving();
    assert_eq!(
        (
            text(&gateway.object("Service"), &["spec", "loadBalancerIP"]),
            gateway.address()
        ),
        (kept.as_str(), kept.clone())
    );
    assert_eq!(preview::diff(&world, gateway.get(), &[]).0, 0);

    // A platform that forbids the request still gets a Service.
    let when = "request.resource.resource == 'services' && request.operation == 'CREATE' && has(object.spec.loadBalancerIP)";
    let _refusal = admission::refuse(&world, "pinning", when);
    assert_ne!(address_after(&gateway, delete), kept);
    gateway.wait_event("Healed", "it may not ask for the address that it had");
}

#[test]
fn an_address_that_is_not_granted_in_two_minutes_is_given_up() {
    let world = World::with("given-up", |_| json!({ "keepAddress": true }));
    let gateway = world.serving(json!({}));
    let old = gateway.address();
    wait_recorded(&world, &old);
    let mut started = Instant::now();
    world.while_stopped(|| {
        world.delete("Service", &gateway.proxy);
        world.apply("Service", "thief", json!({ "spec": { "type": "LoadBalancer", "loadBalancerIP": old, "ports": [{ "port": 1 }] } }));
        wait_until("the address to be taken", || address_of(&world.get("Service", "thief")) == old);
        started = Instant::now();
    });
    gateway.wait_message("Provisioned", "AwaitingAddress", &old);
    // The wait does not start again with the controller.
    world.while_stopped(|| ());
    wait_until("a new address", || gateway.address() != old);
    assert!(
        started.elapsed() > Duration::from_secs(119),
        "it gave up after {:?}",
        started.elapsed()
    );
    gateway.wait_event("AddressChanged", &old);
    gateway.wait_serving();

    let new = gateway.address();
    wait_recorded(&world, &new);
    assert_eq!(
        address_after(&gateway, || world.delete("Service", &gateway.proxy)),
        new
    );
}

#[test]
fn an_external_ip_stays_with_its_first_gateway_until_that_gives_it_up() {
    const IP: &str = "10.201.1.1";
    let world = World::with(
        "external",
        |_| json!({ "externalIPRanges": ["10.201.1.0/24"] }),
    );
    // Gateways of the same second are ordered by name.
    let [older, younger] = ["a", "b"].map(|name| world.gateway(name));
    let no_pods = deployment(json!({ "replicas": 0 }));
    let has_ip =
        |gateway: &Gateway| gateway.object("Service")["spec"]["externalIPs"] == json!([IP]);
    let wait_told = |loser: &Gateway, winner: &Gateway| {
        let message = format!("{IP} belongs to proxy {}/{}", world.ns, winner.name);
        loser.wait_message("Provisioned", "AddressNotUsable", &message);
        wait_until("the winner's Service", || has_ip(winner));
        assert!(!has_ip(loser) && !loser.object("Service").is_null());
    };
    let by_patch = service(json!({ "patch": { "value": { "spec": { "externalIPs": [IP] } } } }));
    older.set_parameters(merged(no_pods.clone(), by_patch.clone()));
    older.apply(json!({}));
    younger.set_parameters(no_pods.clone());
    younger.apply(json!({ "spec": { "addresses": [{ "value": IP }] } }));
    wait_told(&younger, &older);
    younger.wait_reason("Programmed", "AddressNotUsable");

    older.set_parameters(no_pods.clone());
    wait_until("the address to move", || has_ip(&younger));
    assert!(!has_ip(&older));

    // Age takes nothing back, even when the controller starts and finds no Service that has it.
    wait_until("the address to be recorded", || {
        let is_its = |record: &Value| {
            let body = text(record, &["data", "record.json"]);
            body.contains(&younger.proxy) && body.contains("externalIps")
        };
        world.records().iter().any(is_its)
    });
    world.while_stopped(|| {
        world.delete("Service", &younger.proxy);
        older.set_parameters(merged(no_pods, by_patch));
    });
    wait_told(&older, &younger);
}
