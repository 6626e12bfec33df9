//! The API server. Objects travel as JSON, in requests that kube builds. Every write passes the
//! leadership gate, and none is retried here.

mod connection;
mod discovery;
mod error;
mod gate;
mod pages;
mod reading;
mod review;
mod watching;
mod writing;

pub(crate) use self::{
    discovery::{Definition, MissingCrd},
    review::TokenReviewStatus,
    watching::Selection,
    writing::Deletion,
};
pub use self::{
    error::{Error, Result},
    gate::Client,
    writing::{FIELD_MANAGER, Mode},
};
