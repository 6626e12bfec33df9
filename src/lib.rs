//! Gatewright keeps one Envoy proxy in existence, in shape and serving its routes for each Gateway.
//!
//! `docs/architecture.md` says what each module does and which others it may use.

pub mod api;
pub mod cli;
pub mod client;
pub mod controller;
pub mod model;
pub mod provision;
pub mod render;
pub mod resolve;
pub mod status;
pub mod xds;
