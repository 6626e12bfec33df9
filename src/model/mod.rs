//! Plain types for one proxy: who it is, how it is shaped, and what it serves.

mod backend;
mod ca;
mod checks;
mod cluster_plan;
mod cluster_settings;
mod condition;
mod effects;
pub(crate) mod envoy_error;
mod envoy_version;
mod extension_rules;
mod foreign_secret;
mod frame;
mod frame_index;
mod geo;
mod identity;
mod limit_service;
mod listener_effects;
mod login;
mod module;
mod operators;
mod patch;
pub mod ports;
mod prerequisite;
mod proxy;
pub(crate) mod reason;
mod rejection;
mod released;
mod routing;
pub(crate) mod rule_body;
pub(crate) mod settings;
mod shared;
mod tls_parameters;

pub(crate) use backend::*;
pub use backend::{Certificate, Cluster, Endpoints, Upstream, UpstreamTls};
pub(crate) use ca::*;
pub(crate) use checks::{Checks, Rules};
pub(crate) use cluster_plan::*;
pub(crate) use cluster_settings::*;
pub use condition::{Condition, Problem};
pub use effects::Traffic;
pub(crate) use effects::*;
pub(crate) use envoy_error::{Answer, Answers};
pub(crate) use envoy_version::EnvoyVersion;
pub(crate) use extension_rules::ExtensionRules;
pub(crate) use foreign_secret::ForeignSecret;
pub(crate) use frame::Index as FrameIndex;
pub use frame::{Blueprint, ClientCa, Frame, Listener, Parent, Roster};
pub(crate) use geo::{GeoDatabase, GeoDatabases};
pub use identity::{ProxyId, keys, label_value};
pub(crate) use limit_service::*;
pub(crate) use listener_effects::*;
pub(crate) use login::*;
pub(crate) use module::*;
pub(crate) use patch::{PatchPolicy, PatchResult};
pub(crate) use prerequisite::{DemandingField, Prerequisite};
pub(crate) use proxy::HostKey;
pub use proxy::{Changes, Proxy, UsedCluster};
pub(crate) use rejection::{BoundRule, Culprit, ENVOY_REJECTED, Rejection};
pub use released::*;
pub(crate) use routing::*;
pub use routing::{ANY_HOST, Binding, Rule, covering_hosts, covers};
pub(crate) use settings::helper_ports::ADMIN as ADMIN_PORT;
pub use settings::{Collector, Settings, Workload};
pub(crate) use shared::{Shared, SharedKey};
pub(crate) use tls_parameters::*;

/// The controller's port that proxies connect to.
pub const XDS_PORT: u16 = 18000;

/// The bootstrap's cluster for that port. It trusts the controller, and sends it the pod's token.
pub(crate) const XDS_CLUSTER: &str = "xds_cluster";

/// The route table of a proxy's readiness listener. It is sent only when Envoy has accepted all
/// else.
pub const READY_TABLE: &str = "gatewright-ready";

/// Starts the name of a cluster that only refers to a filter's secrets. Envoy 1.39 can crash if a
/// request is the last to refer to one, so such a cluster outlasts its policy.
pub(crate) const SECRET_HOLDER: &str = "secrets:";
pub(crate) use proxy::{ProxyPod, Surroundings};
