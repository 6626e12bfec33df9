//! The CustomResourceDefinitions, generated from the EnvoyProxy's types and from the features'.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use serde_json::{Map, Value, json};

use crate::{
    api::{
        Kind,
        crd::envoy_proxy_schema,
        schema::{OPEN, schema_of, standard, walk},
    },
    features, json,
};

struct PolicyKind {
    kind: Kind,
    short_name: &'static str,
    description: &'static str,
}

const POLICY_KINDS: [PolicyKind; 3] = [
    PolicyKind {
        kind: Kind::ClientTrafficPolicy,
        short_name: "ctp",
        description: "How the proxy treats its clients. Fields not listed here are kept and named in a status warning.",
    },
    PolicyKind {
        kind: Kind::BackendTrafficPolicy,
        short_name: "btp",
        description: "How the proxy treats backends. Fields not listed here are kept and named in a status warning.",
    },
    PolicyKind {
        kind: Kind::SecurityPolicy,
        short_name: "sp",
        description: "Who is served. A field not listed here is kept and named in status, and closes the policy's targets.",
    },
];

pub fn all() -> Vec<(Kind, Value)> {
    let mut all = vec![(
        Kind::EnvoyProxy,
        definition(Kind::EnvoyProxy, "eproxy", &envoy_proxy_schema()),
    )];
    for policy in POLICY_KINDS
        .iter()
        .filter(|policy| features::has_features(policy.kind))
    {
        all.push((
            policy.kind,
            definition(policy.kind, policy.short_name, &policy_schema(policy)),
        ));
    }
    all
}

/// A policy keeps every field of Envoy Gateway's, so that status can name the ones that we lack.
fn policy_schema(policy: &PolicyKind) -> Value {
    let mut fields = Map::new();
    for part in features::parts(policy.kind) {
        fields.append(json::map_at(&mut schema_of(part.schema), &["properties"]));
    }
    let (reference, selector) = target_schemas(policy.kind);
    let list = |description: &str, items: &Value| json!({ "description": description, "type": "array", "items": items });
    fields.insert(
        "targetRefs".into(),
        list(
            "Targets in this namespace: group, kind, name and, optionally, sectionName.",
            &reference,
        ),
    );
    fields.insert(
        "targetSelectors".into(),
        list(
            "Targets by kind, with matchLabels or matchExpressions.",
            &selector,
        ),
    );
    let mut single = reference;
    single["description"] = "A single target.".into();
    fields.insert("targetRef".into(), single);
    if features::can_merge(policy.kind) {
        let description = "On a route's policy: StrategicMerge or JSONMerge fills unset fields from the Gateway's policy.";
        fields.insert(
            "mergeType".into(),
            json!({ "description": description, "type": "string" }),
        );
    }
    let mut schema =
        json!({ "description": policy.description, "type": "object", "properties": fields });
    walk(&mut schema, &|node| {
        if node.contains_key("properties") {
            node.insert(OPEN.into(), true.into());
        }
    });
    schema
}

/// Of a reference and of a selector. A slip in a restricting policy's would leave its target open,
/// so the API server has to refuse it. The other kinds were released with no checks.
fn target_schemas(kind: Kind) -> (Value, Value) {
    if !features::is_restricting_kind(kind) {
        let any = json!({ "type": "object", OPEN: true });
        return (any.clone(), any);
    }
    let object = |required: &[&str], fields: Value| json!({ "type": "object", "required": required, "properties": fields });
    let text = json!({ "type": "string" });
    let kinds: Vec<_> = [Kind::Gateway, Kind::ListenerSet]
        .iter()
        .chain(&Kind::ROUTES)
        .map(|kind| kind.name())
        .collect();
    let kind = json!({ "type": "string", "enum": kinds });
    let operator = json!({ "type": "string", "enum": ["In", "NotIn", "Exists", "DoesNotExist"] });
    let values = json!({ "type": "array", "items": text });
    let requirement = object(
        &["key", "operator"],
        json!({ "key": text, "operator": operator, "values": values }),
    );
    let reference = json!({ "group": text, "kind": kind, "name": text, "sectionName": text });
    let selector = json!({
        "group": text,
        "kind": kind,
        "matchLabels": { "type": "object", "additionalProperties": text },
        "matchExpressions": { "type": "array", "items": requirement },
    });
    (
        object(&["kind", "name"], reference),
        object(&["kind"], selector),
    )
}

fn definition(kind: Kind, short_name: &str, spec: &Value) -> Value {
    let ancestor = json!({ "type": "object", "properties": {
        "ancestorRef": { "description": "The GatewayClass or Gateway.", "type": "object", OPEN: true },
        "controllerName": { "description": "The controller that wrote this entry.", "type": "string" },
        "conditions": schema_of(standard::<Vec<Condition>>),
    }});
    let ancestors = json!({ "description": "One entry for each user of this object.", "type": "array", "items": ancestor });
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": { "name": format!("{}.{}", kind.plural(), kind.group()) },
        "spec": {
            "group": kind.group(),
            "scope": "Namespaced",
            "names": {
                "kind": kind.name(),
                "plural": kind.plural(),
                "singular": kind.name().to_lowercase(),
                "shortNames": [short_name],
                "categories": ["envoy-gateway"],
            },
            "versions": [{
                "name": kind.versions()[0],
                "served": true,
                "storage": true,
                "subresources": { "status": {} },
                "schema": { "openAPIV3Schema": {
                    "description": spec["description"],
                    "type": "object",
                    "required": ["spec"],
                    "properties": {
                        "spec": spec,
                        "status": { "description": "Whether it is in force.", "type": "object", "properties": { "ancestors": ancestors } },
                    },
                }},
            }],
        },
    })
}
