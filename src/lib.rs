//! Gatewright keeps one Envoy proxy in existence, in shape and serving its routes for each Gateway.
//!
//! `docs/architecture.md` says what each module does and which others it may use.

mod accept;
pub mod api;
pub mod cli;
pub mod client;
mod compatibility;
pub mod controller;
mod crds;
mod envoy;
mod features;
mod field_error;
mod flags;
#[cfg(test)]
mod harness;
mod json;
mod limits;
mod merge;
pub mod model;
mod pem;
mod policy;
pub mod provision;
mod re2;
mod released;
pub mod render;
pub mod resolve;
pub mod status;
pub mod xds;
mod yaml;
