//! The budget for turning one EnvoyProxy into objects, or for patching one of Envoy's resources.

use serde_json::Value;

use crate::{field_error::FieldError, json::weight};

/// One unit is a value's [`weight`] of one in memory, or about the time to copy and print that.
#[derive(Clone)]
pub struct Work {
    limit: usize,
    left: usize,
    /// What the limit is for.
    subject: &'static str,
}

impl Work {
    pub fn new(limit: usize) -> Self {
        Self::for_one(limit, "EnvoyProxy")
    }

    pub(crate) fn for_one(limit: usize, subject: &'static str) -> Self {
        Self {
            limit,
            left: limit,
            subject,
        }
    }

    pub fn left(&self) -> usize {
        self.left
    }

    /// To be called before the work is done. The caller adds the field to the error.
    pub fn spend(&mut self, units: usize) -> Result<(), FieldError> {
        let Some(left) = self.left.checked_sub(units) else {
            let message = format!(
                "takes more work than the limit of {} for one {}; \
                 the installer can raise limits.patchWork",
                self.limit, self.subject
            );
            return Err(FieldError::new("", message));
        };
        self.left = left;
        Ok(())
    }

    /// A copy of `value`, paid for.
    pub fn copy(&mut self, value: &Value) -> Result<Value, FieldError> {
        self.spend(weight(value))?;
        Ok(value.clone())
    }
}
