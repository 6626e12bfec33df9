//! The collectors that access logs and traces are sent to.

#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use envoy_types::pb::envoy::config::{cluster::v3::Cluster, core::v3 as core};

use super::cluster::plain_collector;
use crate::{
    api::{envoy_proxy::Telemetry, route::Header},
    model::{
        Collector,
        settings::{Export, Link, Signal, Wiring},
    },
};

/// Of those that are only a DNS name. A metric sink's is in the bootstrap.
pub fn plain_clusters(spec: &Telemetry, wiring: &Wiring, cluster_domain: &str) -> Vec<Cluster> {
    let mut clusters = BTreeMap::new();
    for export in Export::all(spec) {
        if !matches!(export.signal, Signal::Metrics { .. })
            && let Some(link) = wiring.links.get(&export.signal)
            && link.is_plain
            && let Some(collector) = Collector::at(&export.location, cluster_domain)
        {
            let build = || plain_collector(&link.cluster, &collector, export.speaks_grpc);
            clusters.entry(&link.cluster).or_insert_with(build);
        }
    }
    clusters.into_values().collect()
}

pub fn grpc(link: &Link, headers: &[Header]) -> core::GrpcService {
    let target = core::grpc_service::EnvoyGrpc {
        cluster_name: link.cluster.clone(),
        authority: link.authority.clone(),
        ..Default::default()
    };
    // Envoy would read `%...%` as a command operator.
    let metadata = |header: &Header| core::HeaderValue {
        key: header.name.to_lowercase(),
        value: header.value.replace('%', "%%"),
        ..Default::default()
    };
    core::GrpcService {
        target_specifier: Some(core::grpc_service::TargetSpecifier::EnvoyGrpc(target)),
        initial_metadata: headers.iter().map(metadata).collect(),
        ..Default::default()
    }
}
