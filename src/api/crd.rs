//! The CustomResourceDefinitions, generated from the Rust types.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::{JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings, json_schema};
use serde_json::{Map, Value, json};

use super::{
    Kind,
    envoy_proxy::EnvoyProxySpec,
    policy::{BackendTraffic, ClientTraffic},
};

const OPEN: &str = "x-kubernetes-preserve-unknown-fields";

pub(super) fn any(_: &mut SchemaGenerator) -> Schema {
    json_schema!({ OPEN: true })
}

pub(super) fn quantity(_: &mut SchemaGenerator) -> Schema {
    json_schema!({ "x-kubernetes-int-or-string": true })
}

/// A standard Kubernetes type without its descriptions, which would push the CRD past the size
/// that `kubectl apply` accepts.
pub(super) fn standard<T: JsonSchema>(generator: &mut SchemaGenerator) -> Schema {
    let mut schema = generator.subschema_for::<T>().to_value();
    walk(&mut schema, &|node| {
        node.retain(|key, _| {
            !matches!(key.as_str(), "description" | "required")
                && !key.starts_with("x-kubernetes-list")
                && key != "x-kubernetes-map-type"
        })
    });
    Schema::try_from(schema).unwrap_or_default()
}

fn walk(schema: &mut Value, visit: &dyn Fn(&mut Map<String, Value>)) {
    let Some(node) = schema.as_object_mut() else {
        return;
    };
    visit(node);
    for (key, child) in node {
        match (key.as_str(), child) {
            ("properties", Value::Object(fields)) => {
                fields.values_mut().for_each(|field| walk(field, visit))
            }
            ("items" | "additionalProperties", child) => walk(child, visit),
            _ => {}
        }
    }
}

/// Removes what a structural schema may not have. Defaults are applied in code, so that files
/// read offline get them too.
fn make_structural(node: &mut Map<String, Value>) {
    node.retain(|key, value| match key.as_str() {
        "$schema" | "title" | "default" => false,
        "format" => matches!(value.as_str(), Some("int32" | "int64" | "date-time")),
        _ => true,
    });
    if let Some(Value::Array(types)) = node.get("type") {
        node.insert("type".into(), types[0].clone());
    }
    if let Some(Value::Array(values)) = node.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
}

fn schema_of(build: fn(&mut SchemaGenerator) -> Schema) -> Value {
    let mut generator = SchemaSettings::draft07()
        .with(|settings| settings.inline_subschemas = true)
        .into_generator();
    let mut schema = build(&mut generator).to_value();
    walk(&mut schema, &make_structural);
    schema
}

pub fn envoy_proxy_schema() -> Value {
    schema_of(SchemaGenerator::subschema_for::<EnvoyProxySpec>)
}

/// A policy keeps every field of Envoy Gateway's, so that status can name the ones that we skip.
fn policy_schema(build: fn(&mut SchemaGenerator) -> Schema) -> Value {
    let mut schema = schema_of(build);
    let target = json!({ "type": "object", OPEN: true });
    let list =
        |description: &str| json!({ "description": description, "type": "array", "items": target });
    schema["properties"]["targetRefs"] =
        list("Targets in this namespace: group, kind, name and, optionally, sectionName.");
    schema["properties"]["targetSelectors"] =
        list("Targets by kind, with matchLabels or matchExpressions.");
    schema["properties"]["targetRef"] =
        json!({ "description": "A single target.", "type": "object", OPEN: true });
    walk(&mut schema, &|node| {
        if node.contains_key("properties") {
            node.insert(OPEN.into(), true.into());
        }
    });
    schema
}

fn definition(kind: Kind, short_name: &str, spec: Value) -> Value {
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

pub fn all() -> [(Kind, Value); 3] {
    [
        (Kind::EnvoyProxy, "eproxy", envoy_proxy_schema()),
        (
            Kind::ClientTrafficPolicy,
            "ctp",
            policy_schema(SchemaGenerator::subschema_for::<ClientTraffic>),
        ),
        (
            Kind::BackendTrafficPolicy,
            "btp",
            policy_schema(SchemaGenerator::subschema_for::<BackendTraffic>),
        ),
    ]
    .map(|(kind, short_name, spec)| (kind, definition(kind, short_name, spec)))
}

/// The path of the first field of `value` that `schema` does not have.
pub fn unknown_field(schema: &Value, value: &Value, at: &str) -> Option<String> {
    match value {
        Value::Object(fields) if schema[OPEN] != true => fields.iter().find_map(|(name, field)| {
            let path = format!("{at}.{name}");
            match schema["properties"]
                .get(name)
                .or(schema.get("additionalProperties"))
            {
                Some(inner) => unknown_field(inner, field, &path),
                None => (schema["type"] == "object").then_some(path),
            }
        }),
        Value::Array(items) => items.iter().enumerate().find_map(|(index, item)| {
            unknown_field(&schema["items"], item, &format!("{at}[{index}]"))
        }),
        _ => None,
    }
}
