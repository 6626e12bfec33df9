//! Gatewright keeps one Envoy proxy in existence, in shape and serving its routes for each Gateway.
//!
//! `docs/architecture.md` says what each module does and which others it may use.

pub mod api;
pub mod cli;
pub mod client;
pub mod controller;
mod field_error;
mod flags;
mod json;
mod merge;
pub mod model;
pub mod provision;
mod re2;
pub mod render;
pub mod resolve;
pub mod status;
pub mod xds;
mod yaml;
