//! The decision for one object.

use gatewright::provision::{Context, Plan, Record, Step, plan};

use crate::*;

fn decide(model: &Model, kind: Kind, live: Option<&Value>) -> Plan {
    let record = Record::new(proxy_id(), "gateway-uid".into());
    plan(
        &Context {
            installation: &model.installation,
            blueprint: &model.frame().blueprint,
            record: &record,
        },
        &model.desired(kind),
        live,
    )
}

/// The object as the server would store it. `owned` are the fields of `spec` that we applied.
fn live(parameters: Value, kind: Kind, owned: &[&str], filled_in: Value) -> Value {
    let fields: Value = owned
        .iter()
        .map(|field| (format!("f:{field}"), json!({})))
        .collect();
    let metadata = json!({ "uid": "1", "managedFields": [{ "manager": "gatewright", "operation": "Apply", "fieldsV1": { "f:spec": fields } }] });
    merged(
        merged(
            decide(&Model::new(parameters), kind, None).object,
            json!({ "metadata": metadata }),
        ),
        filled_in,
    )
}

fn step(parameters: Value, kind: Kind, live: &Value) -> String {
    match decide(&Model::new(parameters), kind, Some(live)).step {
        Step::Recreate(changes) => format!("Recreate {}", changes[0].path.join(".")),
        other => format!("{other:?}"),
    }
}

#[test]
fn an_object_that_was_cut_down_is_neither_recreated_nor_applied_over() {
    let cut = json!({ "spec": { "template": null, "selector": { "matchLabels": { "edited": "yes" } } }, "gatewright.dev/unread": 50_000 });
    let live = live(json!({}), Kind::Deployment, &[], cut);
    let plan = decide(&Model::new(json!({})), Kind::Deployment, Some(&live));
    assert_eq!(plan.step, Step::Keep);
    assert_eq!(plan.held.unwrap().reason, "LimitExceeded");
}

#[test]
fn a_deployment_is_recreated_only_for_its_selector() {
    let check = |parameters, edit| {
        step(
            parameters,
            Kind::Deployment,
            &live(json!({}), Kind::Deployment, &[], edit),
        )
    };
    assert_eq!(
        decide(&Model::new(json!({})), Kind::Deployment, None).step,
        Step::Create
    );
    assert_eq!(
        check(
            json!({}),
            json!({ "spec": { "replicas": 7, "minReadySeconds": 1 }, "metadata": { "labels": { "theirs": "x" } } })
        ),
        "Keep"
    );
    assert_eq!(
        check(
            deployment(json!({ "container": { "image": "new" } })),
            json!({})
        ),
        r#"Apply(["spec.template.spec.containers[envoy].image"])"#
    );
    assert_eq!(
        check(
            deployment(json!({ "pod": { "labels": { "a": "b" } } })),
            json!({})
        ),
        "Recreate spec.selector"
    );
    assert_eq!(
        check(
            json!({}),
            json!({ "spec": { "selector": { "matchLabels": { "a": "b" } } } })
        ),
        "Recreate spec.selector"
    );
    assert_eq!(
        check(
            json!({}),
            json!({ "metadata": { "annotations": { "gatewright.dev/immutable-hash": "another form" } } })
        ),
        "Apply([])"
    );
    assert_eq!(
        check(
            json!({}),
            json!({ "metadata": { "deletionTimestamp": "now", "finalizers": ["a/b"] } })
        ),
        r#"Wait("a/b")"#
    );
    for mark in ["gatewright.dev/owner", "gatewright.dev/installation"] {
        assert_eq!(
            check(
                json!({}),
                json!({ "metadata": { "annotations": { mark: "other" } } })
            ),
            "Clash"
        );
    }
}

#[test]
fn a_service_is_recreated_only_for_a_field_that_we_set_and_that_cannot_change() {
    let allocated = json!({ "spec": { "clusterIP": "10.0.0.1", "clusterIPs": ["10.0.0.1"], "ipFamilies": ["IPv4"], "healthCheckNodePort": 30000, "loadBalancerClass": "a/b" } });
    let check = |parameters, owned: &[&str]| {
        step(
            parameters,
            Kind::Service,
            &live(json!({}), Kind::Service, owned, allocated.clone()),
        )
    };
    let pinned = |spec| service(json!({ "patch": { "value": { "spec": spec } } }));
    assert_eq!(
        check(json!({}), &["clusterIP", "healthCheckNodePort"]),
        "Keep"
    );
    assert_eq!(
        check(json!({}), &["loadBalancerClass"]),
        "Recreate spec.loadBalancerClass"
    );
    assert_eq!(
        check(pinned(json!({ "clusterIP": "10.0.0.2" })), &[]),
        "Recreate spec.clusterIP"
    );
    assert_eq!(
        check(pinned(json!({ "healthCheckNodePort": 30001 })), &[]),
        "Recreate spec.healthCheckNodePort"
    );
    assert_eq!(
        check(json!({ "ipFamily": "IPv6" }), &[]),
        "Recreate spec.ipFamilies"
    );
    for (in_place, owned) in [
        (json!({ "ipFamily": "DualStack" }), &[][..]),
        // The class goes with the load balancer.
        (
            service(json!({ "type": "ClusterIP" })),
            &["loadBalancerClass"],
        ),
        (pinned(json!({ "clusterIP": "10.0.0.1" })), &[]),
    ] {
        let step = check(in_place.clone(), owned);
        assert!(step.starts_with("Apply"), "{in_place}: {step}");
    }
    let six = live(
        json!({ "ipFamily": "IPv6" }),
        Kind::Service,
        &["ipFamilies"],
        json!({}),
    );
    assert_eq!(
        step(json!({}), Kind::Service, &six),
        "Recreate spec.ipFamilies"
    );
}

#[test]
fn a_held_recreate_keeps_the_live_selector_and_applies_the_rest() {
    let labelled = |value, image| {
        deployment(
            json!({ "pod": { "labels": { "tier": value } }, "container": { "image": image } }),
        )
    };
    let old = live(labelled("a", "old"), Kind::Deployment, &[], json!({}));
    for value in ["Never", "a typo"] {
        let mut model = Model::new(labelled("b", "new"));
        model.gateway(
            json!({ "metadata": { "annotations": { "gatewright.dev/recreate": value } } }),
        );
        let Plan {
            step, object, held, ..
        } = decide(&model, Kind::Deployment, Some(&old));
        assert!(
            matches!(step, Step::Apply(_))
                && held
                    .unwrap()
                    .message
                    .contains("spec.selector (-tier=a +tier=b)")
        );
        let template = &object["spec"]["template"];
        assert_eq!(
            (
                &object["spec"]["selector"],
                &template["metadata"]["labels"]["tier"]
            ),
            (&old["spec"]["selector"], &json!("a"))
        );
        assert_eq!(template["spec"]["containers"][0]["image"], "new");
    }
}

#[test]
fn respelt_quantities_are_not_drift_and_an_owned_count_is_not_dropped() {
    let parameters = deployment(
        json!({ "container": { "resources": { "requests": { "cpu": 0.5, "memory": "1024Mi" } } } }),
    );
    let mut stored = live(
        parameters.clone(),
        Kind::Deployment,
        &["replicas"],
        json!({ "spec": { "replicas": 4 } }),
    );
    stored["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"] =
        json!({ "cpu": "500m", "memory": "1Gi" });
    assert_eq!(step(parameters, Kind::Deployment, &stored), "Keep");
    assert_eq!(
        decide(&Model::new(json!({})), Kind::Deployment, Some(&stored)).object["spec"]["replicas"],
        4
    );
}

#[test]
fn a_restored_object_without_labels_is_taken_only_under_the_proxys_hashed_name() {
    let restored = json!({ "metadata": {
        "uid": "new",
        "labels": null,
        "ownerReferences": null,
        "annotations": { "gatewright.dev/owner": "an-earlier-gateway" },
    } });
    let step_for = |parameters: Value, edit: Value| {
        let live = live(
            parameters.clone(),
            Kind::Service,
            &[],
            merged(restored.clone(), edit),
        );
        step(parameters, Kind::Service, &live)
    };
    assert!(step_for(json!({}), json!({})).starts_with("Apply"));
    assert_eq!(
        step_for(service(json!({ "name": "chosen" })), json!({})),
        "Clash"
    );
    let foreign =
        json!({ "metadata": { "annotations": { "gatewright.dev/installation": "another" } } });
    assert_eq!(step_for(json!({}), foreign), "Clash");
}
