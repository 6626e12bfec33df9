//! The model as Envoy resources, and the delta ADS server that delivers them.

mod access_log;
mod actions;
mod chain;
mod cluster;
mod collectors;
mod config;
mod connection_manager;
mod conversation;
mod filter_row;
mod framing;
mod gatekeeper;
mod hub;
mod inquiry;
mod listener;
mod matches;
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
mod telemetry;
mod tls;
mod traces;
mod transport;

pub use config::Config;
pub use gatekeeper::{Gatekeeper, Peer, PodState};
pub use hub::{Hub, Meters};
pub use resource::Type;
pub use stream::Stream;
pub use transport::serve;
