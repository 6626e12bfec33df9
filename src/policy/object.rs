//! A policy as it is stored: its targets decoded, and the rest as text until something needs it.

use serde_json::Value;

use crate::{
    api::{Kind, Meta, ObjectKey, policy::Targets},
    field_error::FieldError,
};

/// The fields of a spec that say where it applies.
const TARGET_FIELDS: [&str; 3] = ["targetRef", "targetRefs", "targetSelectors"];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PolicyKey {
    pub kind: Kind,
    pub object: ObjectKey,
}

#[derive(PartialEq)]
pub struct Policy {
    pub key: PolicyKey,
    /// RFC 3339 in UTC, so it sorts as text.
    pub created: Box<str>,
    pub targets: Targets,
    /// JSON text, which is a tenth of the size of the tree.
    body: Box<str>,
}

impl Policy {
    pub fn new(kind: Kind, meta: Meta, spec: &Value) -> Result<Self, FieldError> {
        let targets = Targets::of(spec)?;
        let mut body = spec.as_object().cloned().unwrap_or_default();
        body.retain(|field, _| !TARGET_FIELDS.contains(&field.as_str()));
        Ok(Self {
            key: PolicyKey {
                kind,
                object: meta.key,
            },
            created: meta.created,
            targets,
            body: Value::Object(body).to_string().into(),
        })
    }

    /// The spec without its targets.
    pub fn body(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }

    pub fn namespace(&self) -> &str {
        &self.key.object.namespace
    }

    /// Of two policies on one target, the one with the lesser value wins.
    pub fn seniority(&self) -> (&str, &ObjectKey) {
        (&self.created, &self.key.object)
    }
}
