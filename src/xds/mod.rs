//! The model as Envoy resources, and the delta ADS server that delivers them.

mod actions;
mod cluster;
mod config;
mod connection_manager;
mod hosts;
mod listener;
mod proto;
mod server;
mod stream;
mod telemetry;
mod tls;
mod transport;

pub use config::{Config, Type};
pub use server::{Gatekeeper, Hub, Meters, Peer, PodState};
pub use stream::Stream;
pub use transport::serve;
