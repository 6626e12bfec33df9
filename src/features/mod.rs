//! One file for each feature: its spec type, its checks, its Envoy output and its tests.
//!
//! `docs/architecture.md` says how to add one.

mod cel;
mod collector;
mod compile;
mod context;
mod feature;
pub mod grpc_stats;
mod jwks;
mod kinds;
mod list;
mod log_condition;
mod mandatory;
mod numbers;
mod order;
mod output;
mod pattern;
mod purpose;
mod remote;
mod service;
mod switch;
#[cfg(test)]
pub mod testing;
pub mod text;

pub use collector::collector_settings;
pub use compile::{
    BACKEND_SETTINGS, compile, filter_row, has_route_filter, listener_defaults, rule_effects,
};
pub use context::{Call, Callee, Sources};
pub use feature::RuleContext;
pub use kinds::{can_merge, has_features, if_lost, if_unread, is_restricting_kind, parts};
pub use list::*;
pub use log_condition::check_log_condition;
pub use order::filter_order;
pub use purpose::{Purpose, purpose_of};
pub use remote::Server;
pub use service::{MAX_BACKENDS, MAX_WEIGHT};
