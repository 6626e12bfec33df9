//! Envoy's protobuf messages: the one encoder, and short forms of common values.

mod clusters;
mod encode;
mod values;
pub mod wire;

pub use clusters::{
    CONNECT_TIMEOUT, Trust, dns_cluster, lb_endpoint, tls_context, tls_socket, upstream_tls,
};
pub use encode::{Encoded, any, encode, version};
pub use values::*;
