//! EnvoyProxies that are costly to decode or to render, each used by a Gateway of the tenant's own.

use serde_json::{Map, Value, json};

use super::{Case, Shape, Tenant, reference};
use crate::merged;

pub const SHAPES: &[Shape] = &[
    ("EnvoyProxy with 4,800 pod labels", |tenant| {
        pod_labels(tenant, 4800)
    }),
    ("EnvoyProxy with 23,000 pod labels", |tenant| {
        pod_labels(tenant, 23_000)
    }),
    ("EnvoyProxy with 32,000 extraArgs", extra_arguments),
    ("patch with 2,800 env entries", |tenant| env(tenant, 2800)),
    ("patch with 10,000 env entries", |tenant| {
        env(tenant, 10_000)
    }),
    ("390 metrics matchers with regexes", metrics_matchers),
    ("15 JSON patches that double a list", doubling_patches),
    ("bootstrap Merge with 3,200 maps", merged_maps),
    ("patch with 19,000 small objects", |tenant| {
        small_objects(tenant, 19_000)
    }),
];

/// The proxy has no pods, since only the controller's work is of interest.
fn in_use(tenant: &mut Tenant, spec: Value) -> Case {
    let kubernetes =
        json!({ "envoyDeployment": { "replicas": 0 }, "envoyService": { "type": "ClusterIP" } });
    let base = json!({ "provider": { "type": "Kubernetes", "kubernetes": kubernetes } });
    let parameters = tenant.object("EnvoyProxy", json!({ "spec": merged(base, spec) }));
    let spec = json!({
        "gatewayClassName": tenant.platform,
        "infrastructure": { "parametersRef": reference(&parameters) },
        "listeners": [{ "name": "http", "protocol": "HTTP", "port": 80 }],
    });
    Case::among(
        vec![tenant.object("Gateway", json!({ "spec": spec }))],
        parameters,
    )
}

fn with_deployment(tenant: &mut Tenant, settings: Value) -> Case {
    in_use(
        tenant,
        json!({ "provider": { "kubernetes": { "envoyDeployment": settings } } }),
    )
}

fn with_pod_patch(tenant: &mut Tenant, pod: Value) -> Case {
    with_deployment(
        tenant,
        json!({ "patch": { "value": { "spec": { "template": { "spec": pod } } } } }),
    )
}

fn pod_labels(tenant: &mut Tenant, count: usize) -> Case {
    let labels = tenant.many(count, |tenant| (tenant.word(7), json!("a")));
    with_deployment(
        tenant,
        json!({ "pod": { "labels": Map::from_iter(labels) } }),
    )
}

pub fn extra_arguments(tenant: &mut Tenant) -> Case {
    let arguments = tenant.many(32_000, |tenant| tenant.word(4));
    in_use(tenant, json!({ "extraArgs": arguments }))
}

pub fn env(tenant: &mut Tenant, count: usize) -> Case {
    let entries = tenant.many(
        count,
        |tenant| json!({ "name": tenant.word(8), "value": "a" }),
    );
    with_pod_patch(
        tenant,
        json!({ "containers": [{ "name": "envoy", "env": entries }] }),
    )
}

pub fn metrics_matchers(tenant: &mut Tenant) -> Case {
    let matchers = tenant.many(390, |tenant| {
        let pattern = format!("(?i){}{}", "[!-~]".repeat(20), tenant.word(3));
        json!({ "type": "RegularExpression", "value": pattern })
    });
    in_use(
        tenant,
        json!({ "telemetry": { "metrics": { "matches": matchers } } }),
    )
}

pub fn doubling_patches(tenant: &mut Tenant) -> Case {
    let list = "/static_resources/clusters";
    let patches = vec![json!({ "op": "copy", "from": list, "path": format!("{list}/-") }); 15];
    in_use(
        tenant,
        json!({ "bootstrap": { "type": "JSONPatch", "jsonPatches": patches } }),
    )
}

pub fn merged_maps(tenant: &mut Tenant) -> Case {
    let maps = tenant.many(3200, |tenant| (tenant.word(7), json!({ "a": 1 })));
    let value = json!({ "node": { "metadata": Map::from_iter(maps) } });
    in_use(
        tenant,
        json!({ "bootstrap": { "type": "Merge", "value": value.to_string() } }),
    )
}

/// Each is two values, and a whole node of a tree in memory.
pub fn small_objects(tenant: &mut Tenant, count: usize) -> Case {
    with_pod_patch(
        tenant,
        json!({ "tolerations": vec![json!({ "a": 1 }); count] }),
    )
}
