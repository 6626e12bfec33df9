//! The steps that every generated object goes through: metadata, the user's patch, and the seal.

use serde_json::{Value, json};

use super::{inputs::Inputs, outputs::Desired, seal};
use crate::{
    api::{Kind, envoy_proxy::Patch},
    field_error::{FieldError, require},
    json::{map_at, remove, without_nulls},
    merge::{self, Work},
};

/// What the user says about one object, in its section of `spec.provider.kubernetes`.
#[derive(Default)]
pub struct Section<'a> {
    /// Such as `envoyService`.
    pub field: &'a str,
    pub name: Option<&'a str>,
    pub patch: Option<&'a Patch>,
}

impl Section<'_> {
    /// Completes the path of a mistake inside this section.
    pub fn locate(&self, error: FieldError) -> FieldError {
        error.within(self.field).within("spec.provider.kubernetes")
    }
}

/// Gives `body` its metadata, applies the user's patch, and then restores what no patch may change.
pub fn build(
    inputs: &Inputs,
    kind: Kind,
    section: &Section,
    body: Value,
    work: &mut Work,
) -> Result<Desired, FieldError> {
    let blueprint = inputs.blueprint;
    let mut object = json!({ "metadata": {
        "name": section.name.unwrap_or(&blueprint.name),
        "labels": seal::labels(inputs),
        "annotations": blueprint.annotations,
    }});
    // The body may be large, so only its metadata is copied.
    let mut body = without_nulls(body);
    if let Some(metadata) = remove(&mut body, &["metadata"]) {
        json_patch::merge(&mut object["metadata"], &metadata);
    }
    map_at(&mut object, &[]).append(map_at(&mut body, &[]));
    if let Some(patch) = section.patch {
        apply_patch(&mut object, patch, work).map_err(|error| section.locate(error))?;
    }
    seal::object(inputs, kind, without_nulls(object)).map_err(|error| section.locate(error))
}

fn apply_patch(object: &mut Value, patch: &Patch, work: &mut Work) -> Result<(), FieldError> {
    require(patch.value.is_object(), "patch.value", "must be an object")?;
    match patch.r#type.as_deref() {
        None | Some("StrategicMerge") => merge::apply_within(object, &patch.value, work)
            .map_err(|error| error.within("patch.value")),
        Some("JSONMerge") => {
            json_patch::merge(object, &patch.value);
            Ok(())
        }
        Some(other) => Err(FieldError::new(
            "patch.type",
            format!("{other:?} is neither StrategicMerge nor JSONMerge"),
        )),
    }
}
