//! EnvoyProxies that cost far more than their size, and the limit on that.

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
