//! EnvoyProxies that cost far more than their size, and the limit on that.

use std::sync::atomic::{AtomicUsize, Ordering};

use gatewright::model::{Settings, merge};

use crate::*;

fn env(count: usize) -> Vec<Value> {
    let entry = |index| json!({ "name": format!("E{index}"), "value": "v" });
    (0..count).map(entry).collect()
}

fn containers(containers: Vec<Value>) -> Value {
    let value = json!({ "spec": { "template": { "spec": { "containers": containers } } } });
    deployment(json!({ "patch": { "value": value } }))
}

fn patches(patches: Vec<Value>) -> Value {
    json!({ "bootstrap": { "type": "JSONPatch", "jsonPatches": patches } })
}

fn merging(value: String) -> Value {
    json!({ "bootstrap": { "type": "Merge", "value": value } })
}

fn check(spec: &Value, flags: &[&str]) -> Result<(), String> {
    let installation = Installation::from_flags(flags).unwrap();
    let settings = Settings::new(spec)?;
    render::check(&installation, &settings)
}

#[test]
fn each_kind_of_costly_work_is_refused_at_its_field() {
    let mut doubling = vec![json!({ "op": "add", "path": "/node/metadata", "value": [1] })];
    let copy = json!({ "op": "copy", "from": "/node/metadata", "path": "/node/metadata/-" });
    doubling.extend(vec![copy; 30]);
    let query = |query: String| patches(vec![json!({ "op": "remove", "jsonPath": query })]);
    let mut repeats = vec![json!({ "name": "a", "env": env(300) })];
    repeats.extend(vec![json!({ "name": "a", "env": [] }); 300]);
    let ports: Vec<_> = (0..1000)
        .map(|index| json!({ "containerPort": 1, "protocol": format!("p{index}") }))
        .collect();
    let aliases = format!(
        "node: {{id: &a {}, metadata: [{}]}}",
        "x".repeat(4000),
        "*a,".repeat(1000)
    );
    let merges = format!(
        "node: {}{{a: [{}]}}{}",
        "{<<: ".repeat(50),
        "0,".repeat(500),
        "}".repeat(50)
    );
    let sink = json!({ "type": "OpenTelemetry", "openTelemetry": { "host": "a" } });
    let pattern = json!({ "type": "RegularExpression", "value": r"(?i)[\w-]" });
    let file = json!({ "type": "File", "file": { "path": "/a" } });
    let log = json!({ "format": { "text": "x".repeat(100_000) }, "sinks": vec![file; 100] });
    let metrics = |metrics| json!({ "telemetry": { "metrics": metrics } });
    for (spec, field) in [
        (patches(doubling), "spec.bootstrap.jsonPatches[16]"),
        (
            query(format!("${}{}", "[?@".repeat(16), "]".repeat(16))),
            "[0].jsonPath",
        ),
        (
            query(format!("$..[?{}@.a]", "@.z||".repeat(2000))),
            "[0].jsonPath",
        ),
        (
            containers(vec![json!({ "name": "envoy", "env": env(10_000) })]),
            "spec.containers",
        ),
        (containers(repeats), "spec.containers"),
        (
            containers(vec![json!({ "name": "a", "ports": ports })]),
            "containers.ports",
        ),
        (merging(aliases), "spec.bootstrap.value"),
        (merging(merges), "spec.bootstrap.value"),
        (
            metrics(json!({ "sinks": vec![sink; 500] })),
            "metrics.sinks",
        ),
        (
            metrics(json!({ "matches": vec![pattern; 5] })),
            "matches[3].value",
        ),
        (
            json!({ "telemetry": { "accessLog": { "settings": [log] } } }),
            "accessLog.settings[0]",
        ),
    ] {
        let refusal = Model::new(spec).refusal();
        let expected = format!("{field}: takes more work than the limit of 200000");
        assert!(
            refusal.contains(&expected) && refusal.contains("limits.patchWork"),
            "{field}: {refusal}"
        );
    }
}

#[test]
fn the_default_is_above_real_use_and_the_installer_can_raise_it() {
    let query = "$.static_resources.clusters[?@.name=='prometheus_stats']";
    let patch = json!({ "op": "add", "jsonPath": query, "path": "alt_stat_name", "value": "a" });
    let clusters: String = (0..500)
        .map(|index| format!("  - {{name: c{index}, type: STATIC, connect_timeout: 1s}}\n"))
        .collect();
    let with_env = |count| containers(vec![json!({ "name": "envoy", "env": env(count) })]);
    for spec in [
        with_env(2000),
        patches(vec![patch; 50]),
        merging(format!("static_resources:\n  clusters:\n{clusters}")),
    ] {
        assert_eq!(check(&spec, &[]), Ok(()));
    }
    // Twice the entries take twice the work.
    assert!(check(&with_env(4000), &[]).is_err());
    assert_eq!(
        check(&with_env(4000), &["--limit-patch-work=400000"]),
        Ok(())
    );
}

#[test]
fn large_parameters_from_a_record_still_render() {
    let spec = containers(vec![json!({ "name": "envoy", "env": env(10_000) })]);
    let mut model = Model::new(json!({}));
    let settings = model.engine.settings(&spec).unwrap();
    let inputs = render::Inputs {
        installation: &model.installation,
        blueprint: &model.frame().blueprint,
        settings: &settings,
        ca_bundle: "",
        older_bootstraps: &BTreeMap::new(),
    };
    let workload = &render::proxy(&inputs).unwrap().objects[2].object;
    let merged = &workload["spec"]["template"]["spec"]["containers"][0]["env"];
    assert_eq!(merged.as_array().unwrap()[..10_000], env(10_000));
}

#[test]
fn directives_find_their_items_among_many() {
    let mut target = json!({ "env": env(4000) });
    let deletions: Vec<_> = env(2000)
        .iter()
        .map(|entry| json!({ "name": entry["name"], "$patch": "delete" }))
        .collect();
    let order: Vec<_> = env(4000).into_iter().skip(2000).rev().collect();
    let patch = json!({ "env": deletions, "$setElementOrder/env": order });
    merge::strategic(&mut target, &patch).unwrap();
    assert_eq!(target, json!({ "env": order }));
}

/// A class with the EnvoyProxy `base`, and Gateways that all name the EnvoyProxy `eg`.
fn put_layers(model: &mut Model, base: Value, own: Value, gateways: &[&str]) {
    let reference = |name| json!({ "group": "gateway.envoyproxy.io", "kind": "EnvoyProxy", "namespace": "ns", "name": name });
    model.put(Kind::EnvoyProxy, "base", json!({ "spec": base }));
    model.put(Kind::EnvoyProxy, "eg", json!({ "spec": own }));
    let class = json!({ "controllerName": "gatewright.dev/controller", "parametersRef": reference("base") });
    model.put(Kind::GatewayClass, "class", json!({ "spec": class }));
    let spec = json!({
        "gatewayClassName": "class",
        "infrastructure": { "parametersRef": reference("eg") },
        "listeners": [{ "name": "http", "protocol": "HTTP", "port": 80 }],
    });
    for name in gateways {
        model.put(Kind::Gateway, name, json!({ "spec": spec }));
    }
}

#[test]
fn a_merge_over_the_class_has_the_installers_limit() {
    let mut repeats = vec![json!({ "name": "a", "env": env(300) })];
    repeats.extend(vec![json!({ "name": "a", "env": [] }); 300]);
    let init = |containers| deployment(json!({ "initContainers": containers }));
    let refusal = |flags| {
        let mut model = Model::with_flags(flags);
        let base = init(json!([{ "name": "a", "image": "a" }]));
        let own = merged(
            init(json!(repeats)),
            json!({ "mergeType": "StrategicMerge" }),
        );
        put_layers(&mut model, base, own, &["eg"]);
        model.refusal()
    };
    assert!(refusal(&[]).contains("limits.patchWork"));
    assert_eq!(refusal(&["--limit-patch-work=20000000"]), "");
}

#[test]
fn a_heavy_spec_is_refused_before_it_is_merged_or_decoded() {
    // Either step would stop at its own mistake.
    let spec = json!({ "mergeType": "StrategicMerge", "$patch": "?", "concurrency": "?", "junk": vec![json!({ "a": 1 }); 19_000] });
    let refusal = Model::new(spec).refusal();
    assert!(refusal.contains("spec.junk: takes more work"), "{refusal}");
}

#[test]
fn a_spec_is_checked_once_however_many_gateways_name_it() {
    static CHECKS: AtomicUsize = AtomicUsize::new(0);
    let mut model = Model::empty();
    model.engine = Engine::new(Arc::new(model.installation.clone()), |_, settings| {
        CHECKS.fetch_add(1, Ordering::Relaxed);
        if settings.source.contains("\"concurrency\":7") {
            return Err("not seven".into());
        }
        Ok(())
    });
    let threads = |count: u32| json!({ "concurrency": count });
    put_layers(&mut model, threads(1), threads(7), &["eg", "b", "c"]);
    assert!(model.refusal().ends_with("not seven"));
    assert_eq!(CHECKS.load(Ordering::Relaxed), 2);

    model.put(Kind::EnvoyProxy, "eg", json!({ "spec": threads(2) }));
    assert_eq!(model.refusal(), "");
    assert_eq!(CHECKS.load(Ordering::Relaxed), 3);
}
