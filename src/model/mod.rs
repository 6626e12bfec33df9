//! Plain types for one proxy: who it is, how it is shaped, and what it serves.

mod condition;
pub(crate) mod envoy_error;
mod identity;
mod installation;
pub mod json;
pub mod merge;
mod operators;
pub mod ports;
mod proxy;
pub mod re2;
mod routing;
mod settings;
pub mod yaml;

pub use condition::{Condition, Problem};
pub(crate) use envoy_error::{Answer, Answers};
pub use identity::{ProxyId, keys, label_value};
pub use installation::{
    Installation, Naming, Placement, READY_TABLE, Recreate, SelectorMode, XDS_PORT,
};
pub use proxy::{
    Blueprint, Certificate, Changes, ClientCa, Frame, Listener, Parent, Proxy, Roster, UsedCluster,
};
pub use routing::{
    ANY_HOST, Action, Binding, Cluster, Endpoints, Member, Rule, Traffic, Upstream, UpstreamTls,
    covering_hosts, covers,
};
pub use settings::{Collector, Settings, Workload};
