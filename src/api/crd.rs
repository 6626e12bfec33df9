//! The EnvoyProxy's schema, and what a file has beyond it.

use schemars::SchemaGenerator;
use serde_json::Value;

use super::{
    envoy_proxy::EnvoyProxySpec,
    schema::{OPEN, schema_of},
};
pub use crate::released::crd::all;

pub fn envoy_proxy_schema() -> Value {
    schema_of(SchemaGenerator::subschema_for::<EnvoyProxySpec>)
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
