//! Envoy's protobuf messages: the one encoder, and short forms of common values.

mod clusters;
mod denial;
mod encode;
pub mod json;
mod rope;
mod sds;
mod values;
pub mod wire;

pub use clusters::*;
pub use denial::denying;
pub use encode::{Encoded, any, encode};
pub use rope::Rope;
pub use sds::*;
pub use values::*;
