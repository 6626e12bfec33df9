//! What a pass tells the controller: what is wrong, what it did, and when to run again.

use crate::{api::Kind, client, model::Problem};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    pub problems: Vec<Problem>,
    /// The new parameters were refused, and the old ones stay in force.
    pub rejected: Option<Problem>,
    /// No watch event will say when to try again.
    pub retry: bool,
    /// It waits for a time to pass.
    pub recheck: bool,
    /// The objects have not been looked at, because Envoy has yet to answer to new parameters.
    pub is_postponed: bool,
    /// Envoy's error about parameters that stay on trial.
    pub objection: Option<String>,
}

/// Something done to a proxy that is recorded as an Event on its Gateways.
#[derive(Debug)]
pub struct ProxyEvent {
    pub kind: Kind,
    pub cause: Cause,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    Deleted,
    Edited,
    Immutable,
    Unwanted,
    Takeover,
    AddressLost,
}

/// Why a step of a pass did not finish.
#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error(transparent)]
    Api(#[from] client::Error),
    #[error("{}", .0.message)]
    Blocked(Problem),
}

impl Failure {
    pub(super) fn blocked(reason: &'static str, message: impl Into<String>) -> Self {
        Self::Blocked(Problem::new(reason, message))
    }
}
