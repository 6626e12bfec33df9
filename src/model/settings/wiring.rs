//! What Envoy needs for `spec.telemetry`, besides the spec.

use std::{collections::BTreeMap, sync::Arc};

use super::collector::Signal;
use crate::{
    api::{Kind, Labels, ObjectKey},
    model::{effects::Effects, proxy::used_cluster::UsedCluster},
};

/// The filter that counts gRPC calls.
pub const GRPC_STATS: &str = "envoy.filters.http.grpc_stats";

/// A change to it can drain listeners, so it has nothing of a collector's endpoints or TLS.
#[derive(Debug, Default, PartialEq)]
pub struct Wiring {
    pub links: BTreeMap<Signal, Link>,
    /// For each access log, those of its `matches` that Envoy takes.
    pub conditions: Vec<Vec<String>>,
    /// For an ALS sink that has none of its own.
    pub log_name: String,
    /// Of each Gateway and ListenerSet, if a format reads virtual hosts' metadata.
    pub annotations: BTreeMap<(Kind, ObjectKey), Labels>,
}

/// How Envoy's configuration refers to a collector.
#[derive(Debug, PartialEq)]
pub struct Link {
    pub cluster: String,
    pub authority: String,
    /// The cluster is only a DNS name and a port, and is not among the frame's.
    pub is_plain: bool,
}

/// Where gRPC calls are counted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GrpcStats {
    Nowhere,
    OnGrpcRoutes,
    Everywhere,
}

#[derive(Debug, PartialEq)]
pub struct UsedCollector {
    pub used: UsedCluster,
    /// Of its `backendSettings`, to tell their faults from its backends'.
    pub settings: Option<Arc<Effects>>,
}
