//! Plain types for one proxy: who it is, how it is shaped, and what it serves.

mod backend;
mod ca;
mod condition;
mod effects;
pub(crate) mod envoy_error;
mod frame;
mod frame_index;
mod identity;
mod operators;
pub mod ports;
mod proxy;
pub(crate) mod reason;
mod rejection;
mod released;
mod routing;
pub(crate) mod rule_body;
mod settings;
mod shared;

pub use backend::{Certificate, Cluster, Endpoints, Upstream, UpstreamTls};
pub(crate) use backend::{ClusterSettings, WeightedService};
pub(crate) use ca::{CaBundle, CaEntry};
pub use condition::{Condition, Problem};
pub use effects::Traffic;
pub(crate) use effects::{Effects, ListenerEffects, RouteEffects, RowFilter};
pub(crate) use envoy_error::{Answer, Answers};
pub(crate) use frame::Index as FrameIndex;
pub use frame::{Blueprint, ClientCa, Frame, Listener, Parent, Roster};
pub use identity::{ProxyId, keys, label_value};
pub(crate) use proxy::HostKey;
pub use proxy::{Changes, Proxy, UsedCluster};
pub(crate) use rejection::{BoundRule, Culprit, ENVOY_REJECTED, Rejection};
pub use released::*;
pub(crate) use routing::RuleAction;
pub use routing::{ANY_HOST, Binding, Rule, covering_hosts, covers};
pub use settings::{Collector, Settings, Workload};
pub(crate) use shared::{Shared, SharedKey};

/// The controller's port that proxies connect to.
pub const XDS_PORT: u16 = 18000;

/// The route table of a proxy's readiness listener. It is sent only when Envoy has accepted all
/// else.
pub const READY_TABLE: &str = "gatewright-ready";
