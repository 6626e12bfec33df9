//! The model as Envoy resources, and the delta ADS server that delivers them.

mod access_log;
mod actions;
mod cluster;
mod collectors;
mod config;
mod connection_manager;
mod filter_row;
mod framing;
mod gatekeeper;
mod hosts;
mod hub;
mod listener;
mod matches;
mod resource;
mod server;
mod stream;
mod subscription;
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
