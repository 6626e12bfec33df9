//! The Kubernetes objects that Gatewright reads, cut down to the fields that it uses.
//!
//! Gateway API enums are strings here, so that a value from a newer release still decodes and can
//! be reported as unsupported.

pub mod backend;
pub mod crd;
mod decode;
pub mod envoy_proxy;
pub mod gateway;
mod kind;
mod meta;
pub mod policy;
pub mod route;
pub mod units;

pub use decode::{decode, decode_noting_unknown};
pub(crate) use decode::{parse, parse_noting_unknown};
pub use kind::{ENVOY_GROUP, GATEWAY_GROUP, Kind};
pub use meta::{LabelSelector, Labels, Meta, Object, ObjectKey, Reference};

/// Declares a part of a custom resource whose fields are all optional, and camelCase on the wire.
macro_rules! section {
    ($(#[$doc:meta])* $name:ident { $($(#[$attribute:meta])* $field:ident: $type:ty,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, serde::Deserialize, schemars::JsonSchema)]
        #[serde(default, rename_all = "camelCase")]
        pub struct $name { $($(#[$attribute])* pub $field: $type,)* }
    };
}
use section;

/// Declares an enum of a custom resource. The first variant is the default.
macro_rules! choice {
    ($name:ident: $first:ident $(| $variant:ident)*) => {
        #[derive(Clone, Copy, Debug, Default, PartialEq, serde::Deserialize, schemars::JsonSchema)]
        pub enum $name { #[default] $first, $($variant,)* }
    };
}
use choice;
