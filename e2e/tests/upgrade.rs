//! `make upgrade`: the released build, installed by its own chart, is upgraded to the working tree
//! under load.

use gatewright_e2e::*;

/// Everything that `old` has, `new` has.
fn keeps(new: &Value, old: &Value) -> bool {
    match old {
        Value::Object(fields) => fields
            .iter()
            .all(|(field, value)| keeps(&new[field], value)),
        _ => new == old,
    }
}

/// The UID, body and parameters of each record.
fn records(world: &World) -> Vec<Value> {
    let open = |record: &Value| {
        let body: Value = serde_json::from_str(text(record, &["data", "record.json"])).unwrap();
        json!({ "uid": uid(record), "body": body, "parameters": record["data"]["parameters.json"] })
    };
    world.records().iter().map(open).collect()
}

/// The UID and spec of each of the proxies' objects, and their pods with restart counts.
fn proxies(gateways: &[Gateway]) -> Vec<Value> {
    let kinds = [
        "ServiceAccount",
        "ConfigMap",
        "Deployment",
        "DaemonSet",
        "Service",
        "HorizontalPodAutoscaler",
        "PodDisruptionBudget",
    ];
    let mut all = Vec::new();
    for gateway in gateways {
        all.extend(
            kinds
                .iter()
                .flat_map(|kind| gateway.all(kind))
                .map(|object| json!([uid(&object), object["spec"], object["data"]])),
        );
        all.push(json!(gateway.pods()));
    }
    all
}

/// The release closes this route. The working tree protects it with a filter that the release's
/// listeners lack.
fn add_protected_route(world: &World, gateway: &Gateway) {
    gateway.route("admin", json!({ "hostnames": ["admin.test"] }));
    let target =
        json!({ "group": "gateway.networking.k8s.io", "kind": "HTTPRoute", "name": "admin" });
    let provider = json!({ "name": "id", "remoteJWKS": { "uri": "https://id.test/keys" } });
    let spec = json!({ "targetRefs": [target], "jwt": { "providers": [provider] } });
    world.apply("SecurityPolicy", "login", json!({ "spec": spec }));
    gateway.wait_status("admin.test/", 500);
}

#[test]
fn an_upgrade_replaces_no_pod_fails_no_request_and_opens_what_was_stored() {
    definitions::apply_files("crds/securitypolicies.yaml");
    let world = World::uninstalled("upgrade");
    world.install_chart(
        &setting("E2E_RELEASED_CHART"),
        json!({ "image": { "tag": "released" }, "replicas": 2 }),
    );
    world.backend("echo");
    let shaped = json!({
        "envoyDeployment": { "pod": { "labels": { "tier": "a" } } },
        "envoyHpa": { "minReplicas": 2, "maxReplicas": 2 },
        "envoyPDB": { "maxUnavailable": 1 },
    });
    let all_parameters = [
        ("plain", json!({})),
        (
            "shaped",
            json!({ "provider": { "kubernetes": shaped }, "bootstrap": { "type": "Merge", "value": "stats_flush_interval: 7s" } }),
        ),
        (
            "daemon",
            json!({ "provider": { "kubernetes": { "envoyDaemonSet": {} } } }),
        ),
        (
            "orphan",
            json!({ "provider": { "kubernetes": { "envoyService": { "annotations": { "kept": "yes" } } } } }),
        ),
    ];
    let gateways = all_parameters.map(|(name, parameters)| {
        let gateway = world.gateway(name);
        gateway.set_parameters(parameters);
        gateway.apply(json!({}));
        gateway.route(name, json!({}));
        gateway
    });
    for gateway in &gateways {
        gateway.wait_pods(if gateway.name == "shaped" { 2 } else { 1 }, |_| true);
        gateway.wait_serving();
    }
    add_protected_route(&world, &gateways[0]);
    // From here on, only the record has this one's parameters.
    let orphan = &gateways[3];
    world.delete("EnvoyProxy", "orphan");
    orphan.wait_reason("Accepted", "InvalidParameters");
    world.wait_renewals(3);

    let ca = || api::get("Secret", &world.system, "gatewright-ca");
    let (old_proxies, old_records, old_ca) = (proxies(&gateways), records(&world), ca());
    let loads = [&gateways[0], &gateways[1]].map(|gateway| Load::start(&gateway.address()));
    let mut from_before = http::Connection::open(&gateways[0].address(), 80).unwrap();

    let upgrade = run("e2e/commands", &["docs/operations.md", "helm upgrade"], "")
        .replace("gatewright-system", &world.system);
    run(
        "env",
        &[
            &format!("NEW={}", setting("E2E_TAG")),
            "bash",
            "-e",
            "-c",
            &upgrade,
        ],
        "",
    );
    gateways[0].wait_status("admin.test/", 401);
    assert_eq!(from_before.get("admin.test/", &[]).unwrap().status, 500);
    world.wait_controllers(2);
    assert!(
        world
            .controllers()
            .iter()
            .all(|pod| text(&pod["spec"]["containers"][0], &["image"])
                .ends_with(&setting("E2E_TAG")))
    );
    for gateway in &gateways {
        gateway.route(
            &format!("{}-after", gateway.name),
            json!({ "hostnames": ["after.test"], "rules": [{}] }),
        );
        gateway.wait_status("after.test/", 500);
    }
    world.assert_silent(|| ());
    // Envoy took all of the policy, and not only its filter.
    gateways[0].wait_reason("Programmed", "Programmed");
    loads.into_iter().for_each(Load::assert_no_failure);
    assert_eq!(proxies(&gateways), old_proxies);
    assert_eq!(ca(), old_ca);
    assert_eq!((records(&world).len(), old_records.len()), (4, 4));
    for (new, old) in records(&world).iter().zip(&old_records) {
        assert!(keeps(new, old), "{old} became {new}");
    }

    let old = orphan.object("Service");
    world.delete("Service", &orphan.proxy);
    let healed = orphan.wait_replaced("Service", uid(&old));
    assert_eq!(
        (&healed["spec"], &healed["metadata"]["annotations"]["kept"]),
        (&old["spec"], &json!("yes"))
    );
}
