//! JSON schemas of our types, as CRDs can hold them.

use schemars::{JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings, json_schema};
use serde_json::{Map, Value};

pub const OPEN: &str = "x-kubernetes-preserve-unknown-fields";

pub fn any(_: &mut SchemaGenerator) -> Schema {
    json_schema!({ OPEN: true })
}

pub fn objects(_: &mut SchemaGenerator) -> Schema {
    json_schema!({ "type": "array", "items": { "type": "object", OPEN: true } })
}

pub fn quantity(_: &mut SchemaGenerator) -> Schema {
    json_schema!({ "x-kubernetes-int-or-string": true })
}

/// A standard Kubernetes type without its descriptions, which would push the CRD past the size
/// that `kubectl apply` accepts.
pub fn standard<T: JsonSchema>(generator: &mut SchemaGenerator) -> Schema {
    let mut schema = generator.subschema_for::<T>().to_value();
    walk(&mut schema, &|node| {
        node.retain(|key, _| {
            !matches!(key.as_str(), "description" | "required")
                && !key.starts_with("x-kubernetes-list")
                && key != "x-kubernetes-map-type"
        });
    });
    Schema::try_from(schema).unwrap_or_default()
}

pub fn walk(schema: &mut Value, visit: &dyn Fn(&mut Map<String, Value>)) {
    let Some(node) = schema.as_object_mut() else {
        return;
    };
    visit(node);
    for (key, child) in node {
        match (key.as_str(), child) {
            ("properties", Value::Object(fields)) => {
                for field in fields.values_mut() {
                    walk(field, visit);
                }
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

pub fn schema_of(build: fn(&mut SchemaGenerator) -> Schema) -> Value {
    let mut generator = SchemaSettings::draft07()
        .with(|settings| settings.inline_subschemas = true)
        .into_generator();
    let mut schema = build(&mut generator).to_value();
    walk(&mut schema, &make_structural);
    schema
}
