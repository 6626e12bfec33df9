//! The model as Envoy resources, and the delta ADS server that delivers them.

mod access_log;
mod actions;
mod chain;
mod cluster;
mod collectors;
mod config;
mod connection_manager;
mod conversation;
mod discovery;
mod endpoints;
mod filter_row;
mod framing;
mod gatekeeper;
mod held;
mod hub;
mod inquiry;
mod limits;
mod listener;
mod locality;
pub(crate) mod matches;
mod patches;
pub(crate) mod precedence;
mod probe;
mod resource;
mod response;
mod routes;
mod server;
mod snapshot;
mod stream;
mod subscription;
mod suspects;
mod tables;
mod tcp_target;
mod telemetry;
#[cfg(test)]
pub(crate) mod testing;
mod tls;
mod traces;
mod transport;
mod upstream_tls;

pub use config::Config;
pub use gatekeeper::{Gatekeeper, Peer, PodState};
pub use hub::{Hub, Meters};
pub use resource::Type;
pub use stream::Stream;
pub use transport::serve;
