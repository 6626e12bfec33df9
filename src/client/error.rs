//! How a request fails.

use kube::core::Status;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}{}", .0.message, remedy(.0))]
    Api(Box<Status>),
    #[error("cannot reach the API server: {0}")]
    Transport(String),
    #[error("this replica does not hold the Lease")]
    NotLeader,
}

fn remedy(status: &Status) -> &'static str {
    if status.code == 403 && status.message.contains("\" cannot ") {
        "; grant this with RBAC, as the chart does"
    } else {
        ""
    }
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// An error that stands for the server's answer, without our having asked.
    pub(crate) fn with_code(code: u16, reason: &str, message: &str) -> Self {
        Self::Api(Status::failure(message, reason).with_code(code).boxed())
    }

    /// A request that cannot be made. As when the server refuses one, trying again will not help.
    pub(super) fn bad_request(message: &str) -> Self {
        Self::with_code(400, "BadRequest", message)
    }

    /// An answer that broke off, or is not what a server sends.
    pub(super) fn garbled(error: impl std::error::Error) -> Self {
        Self::Transport(root_cause(&error).to_string())
    }

    pub(crate) fn timed_out() -> Self {
        Self::Transport("no answer in time".into())
    }

    /// The HTTP status of the server's answer, or 0 if there was none.
    pub fn code(&self) -> u16 {
        match self {
            Self::Api(status) => status.code,
            Self::Transport(_) | Self::NotLeader => 0,
        }
    }

    pub(crate) fn is_bad_request(&self) -> bool {
        self.code() == 400
    }

    pub(crate) fn is_forbidden(&self) -> bool {
        self.code() == 403
    }

    pub(crate) fn is_not_found(&self) -> bool {
        self.code() == 404
    }

    pub(crate) fn is_conflict(&self) -> bool {
        self.code() == 409
    }

    /// The resourceVersion that a list or a watch went on from is too old.
    pub(crate) fn is_expired(&self) -> bool {
        self.code() == 410
    }

    /// Each invalid field, and what is wrong with it.
    pub fn causes(&self) -> impl Iterator<Item = (&str, &str)> {
        let details = if let Self::Api(status) = self {
            status.details.as_ref()
        } else {
            None
        };
        details
            .into_iter()
            .flat_map(|details| &details.causes)
            .map(|cause| (cause.field.as_str(), cause.message.as_str()))
    }

    /// The server understood the object and will not have it.
    pub fn is_refusal(&self) -> bool {
        // An apply with an unknown field is answered with 500.
        matches!(self.code(), 400 | 403 | 413 | 422)
            || self
                .to_string()
                .contains("failed to create typed patch object")
    }
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::Api(status),
            other => Self::Transport(root_cause(&other).to_string()),
        }
    }
}

fn root_cause(mut error: &dyn std::error::Error) -> &dyn std::error::Error {
    while let Some(source) = error.source() {
        error = source;
    }
    error
}
