//! A mistake in a user's input, and the field that it is in.

use std::fmt;

#[derive(Clone, Debug, PartialEq)]
pub struct FieldError {
    /// Such as `rules[0].timeouts`. Empty if the mistake is in the value as a whole.
    pub path: String,
    pub message: String,
}

impl FieldError {
    pub fn new(path: impl Into<String>, message: impl Into<String>) -> Self {
        Self {
            path: path.into(),
            message: message.into(),
        }
    }

    /// The same mistake, seen from the object that holds the value at `parent`.
    pub fn within(self, parent: &str) -> Self {
        Self {
            path: join(parent, &self.path),
            message: self.message,
        }
    }
}

/// Joins two field paths, either of which may be empty.
pub fn join(parent: &str, child: &str) -> String {
    if parent.is_empty() || child.is_empty() || child.starts_with('[') {
        format!("{parent}{child}")
    } else {
        format!("{parent}.{child}")
    }
}

/// Fails with `message` at `path` unless the condition holds.
pub fn require(holds: bool, path: &str, message: &str) -> Result<(), FieldError> {
    if holds {
        Ok(())
    } else {
        Err(FieldError::new(path, message))
    }
}

impl fmt::Display for FieldError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.path.is_empty() {
            f.write_str(&self.message)
        } else {
            write!(f, "{}: {}", self.path, self.message)
        }
    }
}

impl std::error::Error for FieldError {}

/// For the exported functions that were released with a `String` as their error.
impl From<FieldError> for String {
    fn from(error: FieldError) -> Self {
        error.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::FieldError;

    #[test]
    fn a_path_grows_outwards() {
        let error = FieldError::new("", "required");
        assert_eq!(error.to_string(), "required");
        let error = error.within("name").within("[2]").within("spec.headers");
        assert_eq!(error.to_string(), "spec.headers[2].name: required");
    }
}
