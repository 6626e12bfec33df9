//! The API server. Objects travel as JSON, in requests that kube builds. Every write passes the
//! leadership gate, and none is retried here.

mod api_server;
mod connection;
mod discovery;
mod error;
mod gate;
mod members;
mod object;
mod pages;
mod reading;
mod review;
mod splitter;
mod tree;
mod turns;
mod watching;
mod writing;

pub(crate) use self::{
    discovery::{Definition, MissingCrd},
    object::unread_values,
    review::TokenReviewStatus,
    tree::count_values,
    turns::keeping_objects,
    watching::{Change, Selection},
    writing::Deletion,
};
pub use self::{
    error::{Error, Result},
    gate::Client,
    writing::{FIELD_MANAGER, Mode},
};
pub(crate) use api_server::ApiServer;
