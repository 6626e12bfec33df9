//! Gateways that join or leave a fleet.

use gatewright_e2e::*;

use crate::{
    placement::{in_fleet, on_class, without_parameters},
    *,
};

#[test]
fn a_gateway_keeps_its_proxy_until_the_next_one_serves_it() {
    let world = World::with("moving", |_| on_class());
    let shape = |merges: bool, image: Option<&str>| {
        let spec = merged(
            deployment(json!({ "container": { "image": image } })),
            json!({ "mergeGateways": merges }),
        );
        api::apply(
            "EnvoyProxy",
            &world.system,
            "shared",
            json!({ "spec": Gateway::parameters(spec) }),
        );
    };
    shape(false, None);
    // The fleet will refuse the first for its parameters, and the last for its listener.
    let (special, mover, rival) = (
        world.serving(json!({})),
        world.gateway("mover"),
        world.gateway("rival"),
    );
    for gateway in [&mover, &rival] {
        gateway.apply(without_parameters(json!({})));
        gateway.route(&gateway.name, json!({}));
        gateway.wait_serving();
    }
    let (fleet, address) = (in_fleet(&world, "mover"), mover.address());
    let refused =
        || [&special, &rival].map(|gateway| (gateway.uids(), gateway.address(), gateway.pods()));
    let (before, load) = (refused(), Load::start(&address));

    // While the fleet cannot start, the old proxy is served and healed as ever.
    shape(true, Some("localhost/absent:1"));
    mover.wait_message("Provisioned", "Moving", "localhost/absent:1");
    world.while_stopped(|| {
        drop(mover.route("new", json!({ "hostnames": ["new.test"], "rules": [{}] })));
    });
    mover.wait_status("new.test/", 500);
    let old = mover.uid_of("ConfigMap");
    world.delete("ConfigMap", &mover.proxy);
    mover.wait_replaced("ConfigMap", &old);

    mover.annotate("recreate", Some("Workloads"));
    mover.wait_message("Provisioned", "Moving", "localhost/absent:1");
    shape(true, None);
    let held = mover.wait_message("Provisioned", "RecreateHeld", "mergeGateways");
    let next = text(
        &fleet.object("Service")["status"]["loadBalancer"]["ingress"][0],
        &["ip"],
    )
    .to_owned();
    assert!(
        held.contains(&next) && mover.address() == address && next != address,
        "{held}"
    );
    wait_until("the fleet to serve too", || {
        http::get(&next, 80, "new.test/", &[]).status == 500
    });
    // Clients may use either address by now, so a mistake must not call the move off.
    let load_on_next = Load::start(&next);
    mover.apply(json!({}));
    mover.wait_message("Provisioned", "Moving", "parameters");
    mover.apply(without_parameters(json!({})));
    mover.wait_message("Provisioned", "RecreateHeld", "mergeGateways");
    load.assert_no_failure();
    load_on_next.assert_no_failure();

    mover.annotate("recreate", None);
    mover.wait_gone();
    wait_until("the new address", || mover.address() == next);
    special.wait_message("Accepted", "InvalidParameters", "share one fleet");
    rival.wait_message("Provisioned", "Moving", "already has port 80");
    for gateway in [&special, &mover, &rival] {
        gateway.wait_status("/", 200);
    }

    // Neither a mistake in a member's parameters nor one in its class's name takes it off the
    // fleet.
    let (uids, load) = (fleet.uids(), Load::start(&next));
    mover.apply(json!({}));
    mover.wait_message("Accepted", "InvalidParameters", "share one fleet");
    world.while_stopped(|| {
        mover.apply(without_parameters(
            json!({ "spec": { "gatewayClassName": "typo" } }),
        ));
    });
    mover.route(
        "later",
        json!({ "hostnames": ["later.test"], "rules": [{}] }),
    );
    mover.wait_status("later.test/", 500);
    load.assert_no_failure();
    assert_eq!(fleet.uids(), uids);

    mover.apply(without_parameters(json!({})));
    shape(false, None);
    fleet.wait_gone();
    wait_until("an address of its own", || mover.address() != next);
    [&special, &mover, &rival]
        .into_iter()
        .for_each(Gateway::wait_serving);
    assert_eq!(refused(), before);
}
