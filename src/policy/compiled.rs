//! What compiling a policy gives.

use std::sync::Arc;

use crate::model::{Effects, Problem};

/// An equal one stops a change: nothing that uses the policy is resolved again.
#[derive(Debug, PartialEq)]
pub struct Compiled {
    pub effects: Result<Arc<Effects>, Problem>,
    /// The paths of the fields that no feature has.
    pub unknown: Vec<String>,
    pub restriction: Restriction,
    pub asks_to_merge: bool,
}

/// Whether a policy limits who is served.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Restriction {
    None,
    Enforced,
    /// It does, and we cannot do all that it asks. Its targets are closed, and never fall back to a
    /// wider policy.
    Denies,
}
