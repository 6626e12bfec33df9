//! `keepAddress`.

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
