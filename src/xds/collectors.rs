//! The collectors that access logs and traces are sent to.

use std::collections::BTreeSet;

use envoy_types::pb::envoy::config::{cluster::v3::Cluster, core::v3 as core};

use super::cluster::CollectorCluster;
use crate::{
    api::{envoy_proxy::Location, route::Header},
    model::Collector,
};

/// Notes each collector that is used, since it needs a cluster.
pub struct Collectors<'a> {
    cluster_domain: &'a str,
    used: BTreeSet<CollectorCluster>,
}

/// How Envoy's configuration refers to a collector.
pub struct Destination {
    pub cluster: String,
    pub authority: String,
}

impl<'a> Collectors<'a> {
    pub fn new(cluster_domain: &'a str) -> Self {
        Self {
            cluster_domain,
            used: BTreeSet::new(),
        }
    }

    pub fn http(&mut self, location: &Location) -> Option<Destination> {
        let collector = Collector::at(location, self.cluster_domain)?;
        Some(self.add(CollectorCluster {
            collector,
            speaks_grpc: false,
        }))
    }

    pub fn grpc(&mut self, location: &Location, headers: &[Header]) -> Option<core::GrpcService> {
        let collector = Collector::at(location, self.cluster_domain)?;
        let Destination { cluster, authority } = self.add(CollectorCluster {
            collector,
            speaks_grpc: true,
        });
        let target = core::grpc_service::EnvoyGrpc {
            cluster_name: cluster,
            authority,
            ..Default::default()
        };
        // Envoy would read `%...%` as a command operator.
        let metadata = |header: &Header| core::HeaderValue {
            key: header.name.to_lowercase(),
            value: header.value.replace('%', "%%"),
            ..Default::default()
        };
        Some(core::GrpcService {
            target_specifier: Some(core::grpc_service::TargetSpecifier::EnvoyGrpc(target)),
            initial_metadata: headers.iter().map(metadata).collect(),
            ..Default::default()
        })
    }

    fn add(&mut self, cluster: CollectorCluster) -> Destination {
        let destination = Destination {
            cluster: cluster.name(),
            authority: cluster.authority(),
        };
        self.used.insert(cluster);
        destination
    }

    pub fn clusters(&self) -> Vec<Cluster> {
        self.used.iter().map(CollectorCluster::build).collect()
    }
}
