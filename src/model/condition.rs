//! What status says. A user's mistake is a value that ends up here, not an error.

use std::borrow::Cow;

use super::reason;

/// Messages quote users and the API server, so they have to be bounded.
const MAX_MESSAGE: usize = 2000;

#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    pub reason: &'static str,
    pub message: String,
}

impl Problem {
    pub fn new(reason: &'static str, message: impl Into<String>) -> Self {
        Self {
            reason,
            message: capped(message.into()),
        }
    }

    /// Says which field the problem is in.
    pub fn at(self, field: &str) -> Self {
        let separator =
            if self.message.starts_with("backendRefs[") || self.message.starts_with("filters[") {
                "."
            } else {
                ": "
            };
        Self::new(self.reason, format!("{field}{separator}{}", self.message))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Condition {
    pub r#type: &'static str,
    pub status: bool,
    pub reason: &'static str,
    pub message: Cow<'static, str>,
}

impl Condition {
    pub(crate) const ACCEPTED: &str = "Accepted";
    pub(crate) const RESOLVED_REFS: &str = "ResolvedRefs";
    pub(crate) const PROGRAMMED: &str = "Programmed";
    pub(crate) const PARTIALLY_INVALID: &str = "PartiallyInvalid";
    pub(crate) const INSECURE_FRONTEND_VALIDATION_MODE: &str = "InsecureFrontendValidationMode";
    pub(crate) const CONFLICTED: &str = "Conflicted";

    pub const PROVISIONED: &str = "gatewright.dev/Provisioned";
    pub const WARNING: &str = "gatewright.dev/Warning";
    pub const LOCKED: &str = "gatewright.dev/Locked";
    pub const CONTROLLER: &str = "gatewright.dev/Controller";

    pub fn new(r#type: &'static str, status: bool, problem: Problem) -> Self {
        Self {
            r#type,
            status,
            reason: problem.reason,
            message: problem.message.into(),
        }
    }

    /// True, with the type as its reason, unless there is a problem.
    pub fn unless(r#type: &'static str, problem: Option<Problem>) -> Self {
        match problem {
            Some(problem) => Self::new(r#type, false, problem),
            None => Self {
                r#type,
                status: true,
                reason: r#type.rsplit('/').next().unwrap_or(r#type),
                message: "".into(),
            },
        }
    }

    /// A warning that names fields which are kept but have no effect.
    pub fn ignoring(fields: &[String]) -> Option<Self> {
        let message = || format!("Gatewright does not act on: {}", fields.join(", "));
        (!fields.is_empty()).then(|| {
            Self::new(
                Self::WARNING,
                true,
                Problem::new(reason::UNSUPPORTED_FIELD, message()),
            )
        })
    }
}

fn capped(mut message: String) -> String {
    if message.len() > MAX_MESSAGE {
        message.truncate(message.floor_char_boundary(MAX_MESSAGE - 3));
        message.push_str("...");
    }
    message
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_messages_are_cut_on_a_character_boundary() {
        let message = Problem::new("Invalid", "é".repeat(5000)).message;
        assert!(message.len() <= MAX_MESSAGE && message.ends_with("é..."));
    }
}
