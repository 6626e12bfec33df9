//! Envoy's protobuf messages: the one encoder, and short forms of common values.

mod clusters;
mod encode;
mod rope;
mod values;
pub mod wire;

pub use clusters::{
    CONNECT_TIMEOUT, Trust, dns_cluster, lb_endpoint, tls_context, tls_socket, trusting,
    upstream_tls,
};
pub use encode::{Encoded, any, encode};
pub use rope::Rope;
pub use values::*;
