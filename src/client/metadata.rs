//! The metadata that the API server keeps up, which `api::Meta` leaves out of the model.

use serde::Deserialize;
use serde_json::Value;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata<'a> {
    pub resource_version: &'a str,
    pub generation: i64,
    pub deletion_timestamp: Option<&'a str>,
    pub finalizers: Vec<&'a str>,
}

impl<'a> Metadata<'a> {
    pub fn of(object: &'a Value) -> Self {
        Self::deserialize(&object["metadata"]).unwrap_or_default()
    }
}
