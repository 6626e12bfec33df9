//! Seeded faults over several Gateways, after which every proxy equals a fresh render.
//! `E2E_FAULTS` and `E2E_SEED` set the run.

use gatewright_e2e::*;

use crate::*;

const KINDS: [&str; 5] = [
    "ServiceAccount",
    "ConfigMap",
    "Deployment",
    "Service",
    "PodDisruptionBudget",
];

fn random_parameters(dice: &mut Dice) -> Value {
    let workload = merged(
        labelled(dice.pick(&[None, Some("a"), Some("b")])),
        json!({ "replicas": dice.pick(&[1, 1, 2]) }),
    );
    let service = json!({ "loadBalancerClass": dice.pick(&[None, None, Some("cloud.test/a")]), "type": dice.pick(&["LoadBalancer", "LoadBalancer", "ClusterIP"]) });
    let bootstrap = dice.pick(&[
        Value::Null,
        json!({ "type": "Merge", "value": "stats_flush_interval: 9s" }),
    ]);
    let pdb = dice.pick(&[Value::Null, json!({ "maxUnavailable": 1 })]);
    merged(
        kubernetes(
            json!({ "envoyDeployment": workload, "envoyService": service, "envoyPDB": pdb }),
        ),
        json!({ "bootstrap": bootstrap, "shutdown": { "drainTimeout": "1s" } }),
    )
}

/// Deletes the Gateway with all that it owns, and brings them back with new UIDs, in any order.
fn restore(world: &World, gateway: &Gateway, dice: &mut Dice) {
    let mut saved = backup::take(&world.ns);
    let is_its = |object: &Value| {
        api::name(object).starts_with(&gateway.proxy)
            || (object["kind"] == "Gateway" && api::name(object) == gateway.name)
    };
    saved.retain(is_its);
    let _ = api::call(
        "DELETE",
        &api::path("Gateway", &world.ns, &gateway.name),
        "json",
        &json!({ "propagationPolicy": "Background" }),
    );
    for object in &saved {
        api::delete(text(object, &["kind"]), &world.ns, api::name(object));
    }
    dice.shuffle(&mut saved);
    backup::restore(&saved);
}

/// The connections stay silent to the end of the test. Only the test's own cluster has a firewall
/// to edit.
fn silence(world: &World, dice: &mut Dice, firewall: &mut Vec<[network::Firewall; 2]>) {
    let (loses_nat, which) = (dice.below(2) == 0, dice.below(3));
    for pod in world
        .controllers()
        .iter()
        .filter(|pod| api::is_ready(pod) && std::env::var_os("E2E_AUDIT_LOG").is_some())
    {
        if loses_nat {
            network::lose_nat_entries(pod);
        } else if let Some((port, _)) = network::connections(pod).get(which) {
            firewall.push(network::silence(pod, *port));
        }
    }
}

/// A fault may hit an object that another has just removed, so its own errors do not matter.
fn inflict(
    world: &World,
    gateway: &Gateway,
    dice: &mut Dice,
    firewall: &mut Vec<[network::Firewall; 2]>,
) {
    let kind = dice.pick(&KINDS);
    let patch = |kind, patch| drop(api::try_patch(kind, &world.ns, &gateway.proxy, patch));
    match dice.below(46) {
        0 => world.controllers().iter().for_each(|pod| world.kill(pod)),
        1 | 2 => world
            .records()
            .iter()
            .take(1)
            .for_each(|record| api::delete("ConfigMap", &world.system, api::name(record))),
        3..=14 => {
            let policy =
                json!({ "propagationPolicy": dice.pick(&["Background", "Foreground", "Orphan"]) });
            let _ = api::call(
                "DELETE",
                &api::path(kind, &world.ns, &gateway.proxy),
                "json",
                &policy,
            );
        }
        15..=20 => patch(kind, json!({ "metadata": { "labels": null } })),
        21..=23 => patch(
            "Deployment",
            json!({ "spec": { "replicas": 0, "template": { "spec": { "terminationGracePeriodSeconds": 2 } } } }),
        ),
        24..=26 => patch(
            "Service",
            json!({ "spec": { "selector": { "stray": "x" }, "sessionAffinity": "ClientIP" } }),
        ),
        27..=29 => patch("ConfigMap", json!({ "data": { "xds-ca.json": null } })),
        30..=32 => restore(world, gateway, dice),
        33..=35 => silence(world, dice, firewall),
        _ => gateway.set_parameters(random_parameters(dice)),
    }
}

/// Everything that `wanted` sets, `live` has.
fn has(live: &Value, wanted: &Value) -> bool {
    match wanted {
        Value::Object(fields) => fields.iter().all(|(field, value)| has(&live[field], value)),
        Value::Array(list) => {
            list.len() == items(live).len()
                && list
                    .iter()
                    .zip(items(live))
                    .all(|(wanted, live)| has(live, wanted))
        }
        _ => live == wanted,
    }
}

/// The first way in which the cluster differs from `gatewright render`.
pub fn difference(world: &World, gateway: &Gateway) -> Option<String> {
    let inputs = json!([gateway.get(), world.get("EnvoyProxy", &gateway.name)]).to_string();
    let flags = [
        "render",
        "-o",
        "json",
        "-f",
        "-",
        "--controller-namespace",
        &world.system,
        "--proxy-image",
        &envoy_images()[1],
    ];
    let rendered: Value =
        serde_json::from_str(&run(&setting("GATEWRIGHT"), &flags, &inputs)).unwrap();
    for kind in KINDS {
        let (wanted, live) = (
            items(&rendered["items"])
                .iter()
                .find(|object| object["kind"] == kind),
            gateway.all(kind),
        );
        if live.len() != wanted.iter().len() {
            return Some(format!("{} objects of kind {kind}", live.len()));
        }
        let Some(mut wanted) = wanted.cloned() else {
            continue;
        };
        wanted = merged(wanted, json!({ "kind": null, "apiVersion": null }));
        if kind == "ConfigMap" {
            // Only the cluster knows its CA.
            wanted = merged(
                wanted,
                json!({ "data": { "ca.crt": live[0]["data"]["ca.crt"] }, "metadata": { "annotations": { "gatewright.dev/desired-hash": null } } }),
            );
        }
        let exact = |object: &Value| {
            [
                &object["data"],
                &object["spec"]["selector"],
                &object["spec"]["loadBalancerClass"],
                &object["spec"]["paused"],
            ]
            .map(Value::clone)
        };
        if !has(&live[0], &wanted) || exact(&live[0]) != exact(&wanted) {
            return Some(format!(
                "{kind} is {}, not {wanted}",
                merged(
                    live[0].clone(),
                    json!({ "metadata": { "managedFields": null } })
                )
            ));
        }
    }
    let deployment = gateway.object("Deployment");
    let is_adopted = |set: &Value| {
        items(&set["metadata"]["ownerReferences"])
            .iter()
            .any(|owner| owner["uid"] == uid(&deployment))
    };
    let pods = gateway.all("Pod");
    let is_current = |pod: &Value| {
        api::is_ready(pod)
            && has(
                &pod["metadata"],
                &deployment["spec"]["template"]["metadata"],
            )
    };
    (!gateway.all("ReplicaSet").iter().all(is_adopted)
        || deployment["spec"]["replicas"].as_u64().unwrap_or(1) != pods.len() as u64
        || !pods.iter().all(is_current))
    .then(|| "stray ReplicaSets or pods".into())
}

#[test]
fn after_random_faults_every_proxy_equals_a_fresh_render() {
    let number =
        |name, default| std::env::var(name).map_or(default, |value| value.parse().unwrap());
    let (faults, mut dice) = (
        number("E2E_FAULTS", 60),
        Dice::new(number("E2E_SEED", 1) as u8),
    );
    let world = World::with("chaos", |_| json!({ "leaseDuration": "3s" }));
    world.backend("echo");
    let gateways = ["a", "b", "c"].map(|name| world.gateway(name));
    for gateway in &gateways {
        gateway.set_parameters(random_parameters(&mut dice));
        gateway.apply(json!({}));
        gateway.route(&gateway.name, json!({}));
    }
    gateways.iter().for_each(Gateway::wait_serving);
    let mut firewall = Vec::new();
    for fault in 1..=faults {
        inflict(&world, &dice.pick(&gateways), &mut dice, &mut firewall);
        // Bursts land in the middle of each other's repairs, and then a live controller gets a
        // moment.
        if fault % 5 == 0 {
            world.wait_renewals(1);
        }
    }
    for gateway in &gateways {
        let mut last = None;
        let converged = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            wait_until("convergence", || {
                world.wait_renewals(2);
                last = difference(&world, gateway);
                last.is_none()
            });
        }));
        assert!(converged.is_ok(), "Gateway {}: {last:?}", gateway.name);
        gateway.wait_serving();
    }
    assert_eq!(world.records().len(), gateways.len());
    println!("converged after {faults} faults");
}
