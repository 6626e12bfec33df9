//! Plain types for one proxy: who it is, how it is shaped, and what it serves.

mod condition;
pub(crate) mod envoy_error;
mod identity;
mod operators;
pub mod ports;
mod proxy;
pub(crate) mod reason;
mod released;
mod routing;
mod settings;

pub use condition::{Condition, Problem};
pub(crate) use envoy_error::{Answer, Answers};
pub use identity::{ProxyId, keys, label_value};
pub use proxy::{
    Blueprint, Certificate, Changes, ClientCa, Frame, Listener, Parent, Proxy, Roster, UsedCluster,
};
pub use released::*;
pub use routing::{
    ANY_HOST, Action, Binding, Cluster, Endpoints, Member, Rule, Traffic, Upstream, UpstreamTls,
    covering_hosts, covers,
};
pub use settings::{Collector, Settings, Workload};

/// The controller's port that proxies connect to.
pub const XDS_PORT: u16 = 18000;

/// The route table of a proxy's readiness listener. It is sent only when Envoy has accepted all else.
pub const READY_TABLE: &str = "gatewright-ready";
