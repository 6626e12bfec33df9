//! How large a spec is, and which field makes it so.

use serde_json::Value;

use crate::{
    field_error::{FieldError, join},
    json::{bulk, text_weight, weight},
    merge::Work,
};

/// Decoding copies a spec once, and rendering once more.
const COPIES: usize = 2;

#[derive(Debug)]
pub struct Size {
    pub weight: usize,
    /// The path of the innermost field that holds most of the weight.
    bulk: String,
}

impl Size {
    pub fn of(spec: &Value) -> Self {
        Self {
            weight: weight(spec),
            bulk: join("spec", &bulk(spec)),
        }
    }

    /// `source` is the spec as JSON, where escapes can make a text six times as long.
    pub fn charge(&self, source: &str, work: &mut Work) -> Result<(), FieldError> {
        work.spend(COPIES * self.weight.max(text_weight(source)))
            .map_err(|error| error.within(&self.bulk))
    }
}
