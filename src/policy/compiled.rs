//! What compiling a policy gives.

use std::sync::Arc;

use crate::{
    api::policy::ClientTraffic,
    model::{Effects, Problem},
};

/// An equal one stops a change: nothing that uses the policy is resolved again.
#[derive(Debug, PartialEq)]
pub struct Compiled {
    pub effects: Result<Arc<Effects>, Problem>,
    /// The paths of the fields that no feature has.
    pub unknown: Vec<String>,
    pub restriction: Restriction,
    pub asks_to_merge: bool,
    /// A valid ClientTrafficPolicy's spec, which all its listeners share.
    pub as_written: Option<Arc<ClientTraffic>>,
}

impl Compiled {
    /// Of a policy whose body is not held.
    pub fn refused(problem: Problem, restriction: Restriction) -> Self {
        Self {
            effects: Err(problem),
            unknown: Vec::new(),
            restriction,
            asks_to_merge: false,
            as_written: None,
        }
    }
}

/// Whether a policy limits who is served.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Restriction {
    None,
    /// It strips or rejects parts of requests. A listener that would have to do without it is
    /// closed.
    Guards,
    Enforced,
    /// It does, and we cannot do all that it asks. Its targets are closed, and never fall back to a
    /// wider policy.
    Denies,
}

impl Restriction {
    pub fn limits_who_is_served(self) -> bool {
        matches!(self, Self::Enforced | Self::Denies)
    }
}
