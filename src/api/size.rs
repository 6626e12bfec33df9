//! What an object takes up in memory, estimated so that every process gets the same figure.

use serde_json::Value;

/// The top-level key of an object that had too many values to be read whole. It holds their number.
pub const UNREAD: &str = "gatewright.dev/unread";

/// An object up to this size is always held, and counts against no budget.
pub const ORDINARY: usize = 16 << 10;

/// A struct of optional fields.
const STRUCT: usize = 96;
/// A string's pointer, and the slack of its allocation.
const STRING: usize = 32;
const SCALAR: usize = 8;

/// Of `value` once it is decoded into our types.
pub fn decoded(value: &Value) -> usize {
    match value {
        Value::Object(fields) => {
            let fields = fields.iter().map(|(key, field)| key.len() + decoded(field));
            STRUCT + fields.sum::<usize>()
        }
        Value::Array(items) => STRING + items.iter().map(decoded).sum::<usize>(),
        Value::String(text) => STRING + text.len(),
        Value::Null | Value::Bool(_) | Value::Number(_) => SCALAR,
    }
}

pub fn of_text<'a>(strings: impl Iterator<Item = &'a String>) -> usize {
    strings.map(|text| STRING + text.len()).sum()
}
