//! What is rendered, for every legal Gateway.

use std::collections::BTreeSet;

use gatewright::model::json::{items, text};
use proptest::prelude::*;

use crate::*;

fn is_dns_label(name: &str) -> bool {
    name.len() <= 63
        && name.starts_with(|c: char| c.is_ascii_lowercase())
        && !name.ends_with('-')
        && name
            .chars()
            .all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'))
}

fn is_label_value(value: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric();
    value.len() <= 63
        && value.starts_with(is_plain)
        && value.ends_with(is_plain)
        && value.chars().all(|c| is_plain(c) || "-_.".contains(c))
}

fn named(namespace: &str, name: &str) -> Vec<Desired> {
    let mut model = Model::empty();
    model.put(
        Kind::GatewayClass,
        name,
        json!({ "spec": { "controllerName": "gatewright.dev/controller" } }),
    );
    let key = ObjectKey::new(namespace, name);
    let spec = json!({ "gatewayClassName": name, "listeners": [{ "name": name, "protocol": "HTTP", "port": 80 }] });
    model.engine.put(
        Kind::Gateway,
        &key,
        Some(&json!({ "metadata": key, "spec": spec })),
    );
    model.settle();
    model.render()
}

fn with_listeners(listeners: &[(&str, u16)], unshifted: bool) -> Vec<Desired> {
    let mut model = Model::new(
        json!({ "provider": { "kubernetes": { "useListenerPortAsContainerPort": unshifted } } }),
    );
    let listeners: Vec<_> = listeners
        .iter()
        .enumerate()
        .map(|(index, (protocol, port))| json!({ "name": format!("l{index}"), "protocol": protocol, "port": port }))
        .collect();
    model.gateway(json!({ "spec": { "listeners": listeners } }));
    model.render()
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn every_legal_name_gives_a_valid_distinct_stable_proxy(
        namespace in "[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?",
        stem in "[a-z0-9]([a-z0-9-]{0,48}[a-z0-9])?(\\.[a-z0-9]([a-z0-9-]{0,47}[a-z0-9])?){0,4}",
    ) {
        let (one, other) = (named(&namespace, &format!("{stem}a")), named(&namespace, &format!("{stem}b")));
        prop_assert_eq!(&one, &named(&namespace, &format!("{stem}a")));
        for (desired, rival) in one.iter().zip(&other) {
            prop_assert!(is_dns_label(&desired.key.name) && desired.key != rival.key);
            prop_assert!(desired.object["metadata"]["labels"].as_object().unwrap().values().all(|value| is_label_value(value.as_str().unwrap())));
        }
        prop_assert_ne!(&one[3].object["spec"]["selector"], &other[3].object["spec"]["selector"]);
        let id = Some(ProxyId::Gateway(ObjectKey::new(&namespace, &format!("{stem}a"))));
        prop_assert_eq!((ProxyId::of(&one[2].object), ProxyId::of(&one[2].object["spec"]["template"])), (id.clone(), id));
    }

    #[test]
    fn every_mix_of_listeners_gets_distinct_ports_and_the_same_pods(
        listeners in prop::collection::vec((
            prop::sample::select(&["HTTP", "HTTPS", "TLS", "TCP", "UDP"][..]),
            prop_oneof![1..=u16::MAX, prop::sample::select(&[80, 443, 10080, 10443, 19000, 19001, 19003, 20080, 29001, 65535][..])],
        ), 1..64),
        unshifted: bool,
    ) {
        let objects = with_listeners(&listeners, unshifted);
        let ports = items(&objects[3].object["spec"]["ports"]);
        let sockets: BTreeSet<_> = listeners.iter().map(|(protocol, port)| (*protocol == "UDP", *port)).collect();
        let targets: BTreeSet<_> = ports.iter().map(|port| (port["protocol"] == "UDP", port["targetPort"].as_u64().unwrap())).collect();
        let names: BTreeSet<_> = ports.iter().map(|port| text(port, &["name"])).collect();
        prop_assert_eq!([ports.len(), targets.len(), names.len()], [sockets.len(); 3]);
        prop_assert!(names.iter().all(|name| is_dns_label(name) && name.len() <= 15));
        prop_assert!(targets.iter().all(|(udp, port)| (unshifted || *port >= 1024) && (*udp || ![19000, 19001, 19003].contains(port))));
        prop_assert_eq!(&objects[..3], &with_listeners(&[("HTTP", 80)], unshifted)[..3]);
    }
}

#[test]
fn no_label_annotation_or_patch_forges_identity() {
    let forged = json!({ "app.kubernetes.io/name": "x", "gateway.envoyproxy.io/owning-gateway-name": "x", "gateway.envoyproxy.io/owning-gatewayclass": "x", "gatewright.dev/owner": "x" });
    let metadata = json!({ "namespace": "x", "uid": "x", "ownerReferences": [{ "uid": "x" }], "labels": forged, "annotations": { "gatewright.dev/installation": "x" } });
    for r#type in ["StrategicMerge", "JSONMerge"] {
        let spec = json!({ "selector": { "matchLabels": { "x": "x" } }, "scaleTargetRef": { "name": "x" }, "template": { "metadata": metadata } });
        let patch = |spec: &Value| json!({ "type": r#type, "value": { "kind": "x", "apiVersion": "x", "metadata": metadata, "spec": spec } });
        let sections = json!({
            "envoyDeployment": { "pod": { "labels": forged }, "patch": patch(&json!({ "selector": spec["selector"], "template": spec["template"] })) },
            "envoyService": { "labels": forged, "patch": patch(&json!({ "selector": { "x": "x" } })) },
            "envoyHpa": { "maxReplicas": 2, "patch": patch(&json!({ "scaleTargetRef": spec["scaleTargetRef"] })) },
            "envoyPDB": { "minAvailable": 1, "patch": patch(&json!({ "selector": spec["selector"] })) },
        });
        let mut model = Model::new(json!({ "provider": { "kubernetes": sections } }));
        model.gateway(json!({ "spec": { "infrastructure": { "labels": forged, "annotations": { "gatewright.dev/owner": "x" } } } }));
        for desired in model.render() {
            assert!(
                !desired.object.to_string().contains("\"x\""),
                "{:#}",
                desired.object
            );
            assert_eq!(ProxyId::of(&desired.object), Some(proxy_id()));
        }
    }
}

#[test]
fn mistakes_in_parameters_name_their_field() {
    let bootstrap =
        |r#type: &str, value: &str| json!({ "bootstrap": { "type": r#type, "value": value } });
    for (parameters, expected) in [
        (
            deployment(json!({ "replicas": "two" })),
            "spec.provider.kubernetes.envoyDeployment.replicas: invalid type",
        ),
        (
            deployment(json!({ "name": "../x" })),
            "envoyDeployment.name: \"../x\" is not a valid name",
        ),
        (
            deployment(
                json!({ "patch": { "value": { "spec": { "template": { "spec": { "containers": [{}] } } } } } }),
            ),
            "patch.value.spec.template.spec.containers.name",
        ),
        (
            deployment(
                json!({ "patch": { "type": "JSONMerge", "value": { "spec": { "template": { "spec": { "containers": [] } } } } } }),
            ),
            "a container named envoy",
        ),
        (
            service(json!({ "loadBalancerSourceRanges": ["nonsense"] })),
            "envoyService.loadBalancerSourceRanges",
        ),
        (
            json!({ "provider": { "kubernetes": { "envoyDaemonSet": {}, "envoyHpa": { "maxReplicas": 1 } } } }),
            "envoyDaemonSet: excludes",
        ),
        (
            json!({ "logging": { "level": { "a:debug,b": "info" } } }),
            "spec.logging.level",
        ),
        (
            json!({ "telemetry": { "accessLog": { "settings": [{ "format": { "text": "%NOPE%" } }] } } }),
            "accessLog.settings[0].format",
        ),
        (
            bootstrap("Merge", "a: b\n  c: d"),
            "spec.bootstrap.value: line 2",
        ),
        (
            json!({ "bootstrap": { "type": "JSONPatch", "jsonPatches": [{ "op": "remove", "jsonPath": "$..*..*" }] } }),
            "jsonPatches[0]: jsonPath may have one ..",
        ),
        (
            json!({ "telemetry": { "metrics": { "matches": [{ "type": "RegularExpression", "value": "(" }] } } }),
            "metrics.matches[0].value",
        ),
        (
            json!({ "telemetry": { "tracing": { "provider": { "host": "a", "backendRef": { "name": "b" } } } } }),
            "tracing.provider.backendRef: use backendRefs",
        ),
        (bootstrap("Merge", "adminn: {}"), "adminn is not a field"),
        (
            bootstrap(
                "Merge",
                "static_resources: {clusters: [{name: xds_cluster}]}",
            ),
            "two clusters",
        ),
        (
            bootstrap(
                "Merge",
                "static_resources: {secrets: [{filename: /certs/tls.crt}]}",
            ),
            "/certs",
        ),
        (bootstrap("Replace", "admin: {}"), "set type to Merge"),
    ] {
        let model = Model::new(parameters);
        assert!(
            model.refusal().contains("EnvoyProxy ns/eg") && model.refusal().contains(expected),
            "{} lacks {expected}",
            model.refusal()
        );
        assert!(model.frame().settings.is_none());
    }
}

#[test]
fn a_gateways_parameters_replace_or_merge_with_the_classs() {
    let containers = |merge_type: Value| {
        let env = |name: &str| json!({ "container": { "env": [{ "name": name }] } });
        let patch = json!({ "patch": { "value": { "spec": { "template": { "spec": { "enableServiceLinks": null } } } } } });
        let mut own = deployment(merged(env("OWN"), json!({})));
        own["provider"]["kubernetes"]["envoyDeployment"]["patch"] = patch["patch"].clone();
        let mut model = Model::empty();
        let reference = json!({ "group": "gateway.envoyproxy.io", "kind": "EnvoyProxy", "name": "base", "namespace": "ns" });
        model.put(
            Kind::GatewayClass,
            "class",
            json!({ "spec": { "controllerName": "gatewright.dev/controller", "parametersRef": reference } }),
        );
        model.put(
            Kind::EnvoyProxy,
            "base",
            json!({ "spec": merged(deployment(env("CLASS")), json!({ "concurrency": 3 })) }),
        );
        model.put(
            Kind::EnvoyProxy,
            "eg",
            json!({ "spec": merged(own, json!({ "mergeType": merge_type })) }),
        );
        model.gateway(json!({}));
        let pod = model.desired(Kind::Deployment).object["spec"]["template"]["spec"].clone();
        assert!(
            pod["enableServiceLinks"].is_null(),
            "the patch's null was lost"
        );
        let names: Vec<_> = items(&pod["containers"][0]["env"])[4..]
            .iter()
            .map(|variable| text(variable, &["name"]))
            .collect();
        (
            names.join(" "),
            items(&pod["containers"][0]["args"]).contains(&json!("--concurrency")),
        )
    };
    assert_eq!(containers(Value::Null), ("OWN".into(), false));
    assert_eq!(containers(json!("JSONMerge")), ("OWN".into(), true));
    assert_eq!(
        containers(json!("StrategicMerge")),
        ("OWN CLASS".into(), true)
    );
}

#[test]
fn metrics_follow_a_moved_admin_port() {
    let model = Model::new(
        json!({ "bootstrap": { "type": "Merge", "value": "admin: {address: {socket_address: {port_value: 19100}}}" } }),
    );
    let files = model.desired(Kind::ConfigMap).object["data"].to_string();
    assert_eq!(
        (
            files.matches("19100").count(),
            files.matches("19000").count()
        ),
        (2, 0)
    );
}

#[test]
fn a_patch_tells_the_tcp_side_of_a_port_from_the_udp_side() {
    let patched = |ports: Value| {
        let mut model = Model::new(service(
            json!({ "patch": { "value": { "spec": { "ports": ports } } } }),
        ));
        let listeners = json!([{ "name": "tcp", "protocol": "TCP", "port": 53 }, { "name": "udp", "protocol": "UDP", "port": 53 }]);
        model.gateway(json!({ "spec": { "listeners": listeners } }));
        let service = model.desired(Kind::Service).object;
        let describe = |port: &Value| format!("{} {}", text(port, &["name"]), port["nodePort"]);
        items(&service["spec"]["ports"])
            .iter()
            .map(describe)
            .collect::<Vec<_>>()
    };
    let udp = json!({ "port": 53, "protocol": "UDP", "nodePort": 2 });
    assert_eq!(patched(json!([udp])), ["tcp-53 null", "udp-53 2"]);
    assert_eq!(
        patched(json!([{ "port": 53, "protocol": "TCP", "nodePort": 1 }, udp])),
        ["tcp-53 1", "udp-53 2"]
    );
    assert_eq!(
        patched(json!([udp, { "port": 53, "nodePort": 1 }])),
        ["udp-53 2", "tcp-53 1"]
    );
    assert_eq!(
        patched(json!([{ "port": 53, "protocol": "UDP", "$patch": "delete" }])),
        ["tcp-53 null"]
    );
}

#[test]
fn an_old_pod_goes_first_only_if_a_new_one_cannot_run_beside_it() {
    let repelling = |app: &str| {
        let term = json!({ "topologyKey": "kubernetes.io/hostname", "labelSelector": { "matchLabels": { "app.kubernetes.io/name": app } } });
        json!({ "pod": { "affinity": { "podAntiAffinity": { "requiredDuringSchedulingIgnoredDuringExecution": [term] } } } })
    };
    let on_host = json!({ "patch": { "value": { "spec": { "template": { "spec": { "hostNetwork": true } } } } } });
    let chosen = json!({ "strategy": { "rollingUpdate": { "maxUnavailable": 0 } } });
    for (workload, replicas, unavailable) in [
        (repelling("envoy"), 4, json!("25%")),
        (repelling("envoy"), 2, json!(1)),
        (repelling("envoy"), 1, json!("25%")),
        (on_host, 3, json!(1)),
        (repelling("database"), 4, json!(0)),
        (merged(repelling("envoy"), chosen), 4, json!(0)),
    ] {
        let object = Model::new(deployment(merged(
            workload,
            json!({ "replicas": replicas }),
        )))
        .desired(Kind::Deployment)
        .object;
        assert_eq!(
            object["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"], unavailable,
            "{replicas} replicas"
        );
    }
}

#[test]
fn the_drain_never_outlasts_the_grace_period() {
    for (grace, sleep) in [
        (json!(90), json!(60)),
        (json!(20), json!(20)),
        (Value::Null, json!(30)),
        (json!(0), Value::Null),
    ] {
        let mut parameters =
            deployment(json!({ "patch": { "value": { "spec": { "template": { "spec": {} } } } } }));
        parameters["provider"]["kubernetes"]["envoyDeployment"]["patch"]["value"]["spec"]["template"]
            ["spec"]["terminationGracePeriodSeconds"] = grace;
        let object = Model::new(parameters).desired(Kind::Deployment).object;
        assert_eq!(
            object["spec"]["template"]["spec"]["containers"][0]["lifecycle"]["preStop"]["sleep"]["seconds"],
            sleep
        );
    }
}
