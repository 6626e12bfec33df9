//! A cluster in one proxy, with its endpoints.

use std::{collections::BTreeMap, sync::Arc};

use crate::model::{
    backend::{Cluster, EndpointZones, Endpoints},
    cluster_plan::Host,
};

#[derive(Clone, Debug, PartialEq)]
pub struct UsedCluster {
    pub cluster: Arc<Cluster>,
    pub users: usize,
    pub endpoints: Endpoints,
    pub(crate) zones: EndpointZones,
    /// Few clusters have any.
    pub(crate) surroundings: Option<Box<Surroundings>>,
}

impl UsedCluster {
    /// With no users or endpoints yet.
    pub(crate) fn new(cluster: Arc<Cluster>) -> Self {
        Self {
            cluster,
            users: 0,
            endpoints: Endpoints::default(),
            zones: EndpointZones::default(),
            surroundings: None,
        }
    }
}

/// What a cluster's endpoints depend on, besides its Services' EndpointSlices.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Surroundings {
    /// By member, the addresses of the names that we look up. `None` while none is known.
    pub looked_up: BTreeMap<usize, Option<Vec<Host>>>,
    /// If the cluster prefers their zones.
    pub pods: Box<[ProxyPod]>,
    /// A format reads endpoints' metadata.
    pub needs_metadata: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ProxyPod {
    pub name: Arc<str>,
    pub zone: Arc<str>,
    pub is_ready: bool,
}
