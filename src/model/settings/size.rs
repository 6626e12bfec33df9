//! How large a spec is, and which field makes it so.

use serde_json::Value;

use crate::{
    field_error::{FieldError, join},
    json::{bulk, text_weight, weight},
    merge::Work,
};

/// Decoding copies a spec once, and rendering once more.
const COPIES: usize = 2;
/// For each label or annotation besides. They pass through several sorted maps, and into selectors.
const METADATA_ENTRY: usize = 32;

#[derive(Debug)]
pub struct Size {
    pub weight: usize,
    metadata_entries: usize,
    /// The path of the innermost field that holds most of the weight.
    bulk: String,
}

impl Size {
    pub fn of(spec: &Value) -> Self {
        Self {
            weight: weight(spec),
            metadata_entries: metadata_entries(spec),
            bulk: join("spec", &bulk(spec)),
        }
    }

    /// `source` is the spec as JSON, where escapes can make a text six times as long.
    pub fn charge(&self, source: &str, work: &mut Work) -> Result<(), FieldError> {
        let copies = COPIES * self.weight.max(text_weight(source));
        work.spend(copies + METADATA_ENTRY * self.metadata_entries)
            .map_err(|error| error.within(&self.bulk))
    }
}

fn metadata_entries(value: &Value) -> usize {
    let of_field = |(name, field): (&String, &Value)| match (name.as_str(), field) {
        ("labels" | "annotations", Value::Object(entries)) => entries.len(),
        _ => metadata_entries(field),
    };
    value.as_object().into_iter().flatten().map(of_field).sum()
}

#[cfg(test)]
mod tests {
    use serde_json::{Map, json};

    use super::*;

    #[test]
    fn labels_cost_more_than_their_weight() {
        let entries: Map<_, _> = (0..100).map(|key| (key.to_string(), json!("a"))).collect();
        let fits = |field: &str| {
            let size = Size::of(&json!({ "pod": { field: entries } }));
            size.charge("", &mut Work::new(2000)).is_ok()
        };
        assert_eq!(["nodeSelector", "labels"].map(fits), [true, false]);
    }
}
