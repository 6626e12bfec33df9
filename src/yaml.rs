//! YAML as kubectl reads it, within limits.

use serde_json::Value;

pub const MAX_DEPTH: usize = 64;
/// For each document, counting what aliases expand to.
const MAX_NODES: usize = 2_000_000;
const MAX_ALIASED_NODES: usize = 100_000;
/// Half of what a ConfigMap holds.
const MAX_MODEST_BYTES: usize = 512 * 1024;

#[derive(Debug)]
pub struct Error {
    pub line: usize,
    pub message: String,
}

/// Parses one document.
pub fn parse(text: &str) -> Result<Value, Error> {
    let mut options = serde_saphyr::Options::default();
    options.legacy_octal_numbers = true;
    options.with_snippet = false;
    options.alias_limits.max_total_replayed_events = MAX_ALIASED_NODES;
    if let Some(budget) = &mut options.budget {
        budget.max_depth = MAX_DEPTH;
        budget.max_nodes = MAX_NODES;
        budget.max_events = 2 * MAX_NODES;
    }
    serde_saphyr::from_str_with_options(text, options).map_err(|error| {
        // The line is reported on its own, as a line of the whole file.
        let message = error.to_string();
        let message = message
            .split(" at line ")
            .next()
            .unwrap_or_default()
            .to_owned();
        Error {
            line: error.location().map_or(1, |location| line_of(&location)),
            message,
        }
    })
}

pub(crate) fn line_of(location: &serde_saphyr::Location) -> usize {
    usize::try_from(location.line()).unwrap_or(usize::MAX)
}

pub fn print(value: &Value) -> String {
    // JSON is valid YAML, so it can stand in if the serializer fails.
    serde_saphyr::to_string(value).unwrap_or_else(|_| format!("{value:#}\n"))
}

pub fn depth(value: &Value) -> usize {
    match value {
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

/// Whether a value is shallow and small enough to go into a ConfigMap.
pub fn is_modest(value: &Value) -> bool {
    depth(value) <= MAX_DEPTH && value.to_string().len() <= MAX_MODEST_BYTES
}
