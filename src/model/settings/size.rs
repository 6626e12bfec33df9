//! How large a spec is, and which field makes it so.

use serde_json::Value;

use crate::{
    field_error::FieldError,
    json::{text_weight, weight},
    merge::Work,
};

/// Decoding copies a spec once, and rendering once more.
const COPIES: usize = 2;
/// Deep enough for a container's list in a patch.
const MAX_STEPS: usize = 12;

#[derive(Debug)]
pub struct Size {
    pub weight: usize,
    /// The path of the innermost field that holds most of the weight.
    bulk: String,
}

impl Size {
    pub fn of(spec: &Value) -> Self {
        let total = weight(spec);
        let mut bulk = "spec".to_owned();
        let mut value = spec;
        for _ in 0..MAX_STEPS {
            let mut fields = value.as_object().into_iter().flatten();
            let Some((name, field)) = fields.find(|(_, field)| weight(field) > total / 2) else {
                break;
            };
            bulk.push('.');
            bulk.push_str(name);
            value = field;
        }
        Self {
            weight: total,
            bulk,
        }
    }

    /// `source` is the spec as JSON, where escapes can make a text six times as long.
    pub fn charge(&self, source: &str, work: &mut Work) -> Result<(), FieldError> {
        work.spend(COPIES * self.weight.max(text_weight(source)))
            .map_err(|error| error.within(&self.bulk))
    }
}
