//! What status says. A user's mistake is a value that ends up here, not an error.

use std::borrow::Cow;

use super::reason;
use crate::field_error::FieldError;

/// Messages quote users and the API server, so they have to be bounded.
const MAX_MESSAGE: usize = 2000;
const ELLIPSIS: &str = "...";

#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    pub reason: &'static str,
    pub message: String,
    /// What `message` spells out, if the problem is in a field.
    pub cause: Option<Box<FieldError>>,
}

impl Problem {
    pub fn new(reason: &'static str, message: impl Into<String>) -> Self {
        Self {
            reason,
            message: capped(message.into()),
            cause: None,
        }
    }

    pub(crate) fn in_field(reason: &'static str, error: FieldError) -> Self {
        Self {
            reason,
            message: capped(error.to_string()),
            cause: Some(Box::new(FieldError::new(error.path, capped(error.message)))),
        }
    }

    /// Says which field the problem is in. A field that it names already is inside that one.
    pub fn at(self, field: &str) -> Self {
        let error = match self.cause {
            Some(error) => error.within(field),
            None => FieldError::new(field, self.message),
        };
        Self::in_field(self.reason, error)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Condition {
    pub r#type: &'static str,
    pub status: bool,
    pub reason: &'static str,
    pub message: Cow<'static, str>,
    /// As [`Problem::cause`].
    pub cause: Option<Box<FieldError>>,
}

impl Condition {
    pub(crate) const ACCEPTED: &str = "Accepted";
    pub(crate) const RESOLVED_REFS: &str = "ResolvedRefs";
    pub(crate) const PROGRAMMED: &str = "Programmed";
    pub(crate) const PARTIALLY_INVALID: &str = "PartiallyInvalid";
    pub(crate) const INSECURE_FRONTEND_VALIDATION_MODE: &str = "InsecureFrontendValidationMode";
    pub(crate) const CONFLICTED: &str = "Conflicted";
    pub(crate) const OVERLAPPING_TLS_CONFIG: &str = "OverlappingTLSConfig";
    pub(crate) const OVERRIDDEN: &str = "Overridden";
    pub(crate) const MERGED: &str = "Merged";
    /// An EnvoyProxy's warning has Envoy Gateway's name.
    pub(crate) const PARAMETERS_WARNING: &str = "Warning";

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
            cause: problem.cause,
        }
    }

    /// True unless there is a problem. Gateway API's conditions then have their type as their
    /// reason.
    pub fn unless(r#type: &'static str, problem: Option<Problem>) -> Self {
        match problem {
            Some(problem) => Self::new(r#type, false, problem),
            None => Self {
                r#type,
                status: true,
                reason: if r#type == Self::PROVISIONED {
                    reason::PROVISIONED
                } else {
                    r#type
                },
                message: "".into(),
                cause: None,
            },
        }
    }

    /// A warning that names fields which are kept but have no effect.
    pub fn ignoring(fields: &[String]) -> Option<Self> {
        if fields.is_empty() {
            return None;
        }
        let message = format!("Gatewright does not act on: {}", fields.join(", "));
        Some(Self::new(
            Self::WARNING,
            true,
            Problem::new(reason::UNSUPPORTED_FIELD, message),
        ))
    }
}

fn capped(mut message: String) -> String {
    if message.len() > MAX_MESSAGE {
        message.truncate(message.floor_char_boundary(MAX_MESSAGE - ELLIPSIS.len()));
        message.push_str(ELLIPSIS);
    }
    message
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_join_into_one_path_whatever_the_message_says() {
        let problem = Problem::new("Invalid", "filters[0] is text");
        let problem = problem.at("backendRefs[1]").at("spec.rules[0]");
        assert_eq!(
            problem.message,
            "spec.rules[0].backendRefs[1]: filters[0] is text"
        );
    }

    #[test]
    fn long_messages_are_cut_on_a_character_boundary() {
        let message = Problem::new("Invalid", "é".repeat(5000)).message;
        assert!(message.len() <= MAX_MESSAGE && message.ends_with("é..."));
    }
}
