//! Clusters and their endpoints.

use std::collections::HashMap;

use envoy_types::pb::{
    envoy::{
        config::{
            cluster::v3::{
                self as pb,
                cluster::{
                    self,
                    common_lb_config::{LocalityConfigSpecifier, LocalityWeightedLbConfig},
                },
            },
            core::v3 as core,
            endpoint::v3 as endpoint,
        },
        extensions::upstreams::http::v3::{
            HttpProtocolOptions,
            http_protocol_options::{
                ExplicitHttpConfig, UpstreamProtocolOptions, explicit_http_config::ProtocolConfig,
            },
        },
    },
    google::protobuf::Any,
};

use super::tls;
use crate::{
    envoy::{CONNECT_TIMEOUT, ads, any, dns_cluster, duration, lb_endpoint, number},
    model::{Cluster, Collector, Settings, Upstream, UsedCluster},
};

const BUFFER_LIMIT: u32 = 32 * 1024;
/// Envoy's default allows three retries at a time, for the whole cluster.
const MAX_RETRIES: u32 = 1024;
const DISCARD_PORT: u16 = 9;

pub fn backend(backend: &Cluster, settings: &Settings) -> pb::Cluster {
    let plain = Upstream::default();
    let upstream = backend.upstream.as_deref().unwrap_or(&plain);
    // Envoy rejects zero.
    let connect_timeout = upstream
        .connect_timeout
        .filter(|timeout| !timeout.is_zero());
    let thresholds = pb::circuit_breakers::Thresholds {
        max_retries: number(MAX_RETRIES),
        ..Default::default()
    };
    let mut cluster = pb::Cluster {
        name: backend.name.to_string(),
        cluster_discovery_type: Some(cluster::ClusterDiscoveryType::Type(
            cluster::DiscoveryType::Eds.into(),
        )),
        eds_cluster_config: Some(cluster::EdsClusterConfig {
            eds_config: Some(ads()),
            ..Default::default()
        }),
        connect_timeout: Some(duration(connect_timeout.unwrap_or(CONNECT_TIMEOUT))),
        lb_policy: cluster::LbPolicy::LeastRequest.into(),
        per_connection_buffer_limit_bytes: number(BUFFER_LIMIT),
        circuit_breakers: Some(pb::CircuitBreakers {
            thresholds: vec![thresholds],
            ..Default::default()
        }),
        transport_socket: upstream
            .tls
            .as_ref()
            .map(|settings| tls::upstream(settings, upstream.http2)),
        typed_extension_protocol_options: protocol_options(upstream),
        track_cluster_stats: tracked_stats(settings),
        ..Default::default()
    };
    if upstream.udp {
        // Each member is a locality, which carries its weight.
        let by_locality =
            LocalityConfigSpecifier::LocalityWeightedLbConfig(LocalityWeightedLbConfig {});
        cluster.common_lb_config = Some(cluster::CommonLbConfig {
            locality_config_specifier: Some(by_locality),
            ..Default::default()
        });
        cluster.set_lb_policy(cluster::LbPolicy::RoundRobin);
    }
    if let Some(settings) = &upstream.settings {
        settings.fields.merge_into(&mut cluster);
    }
    cluster
}

fn tracked_stats(settings: &Settings) -> Option<pb::TrackClusterStats> {
    let metrics = &settings.spec.telemetry.metrics;
    let tracked = pb::TrackClusterStats {
        per_endpoint_stats: metrics.enable_per_endpoint_stats,
        request_response_sizes: metrics.enable_request_response_sizes_stats,
        ..Default::default()
    };
    (tracked != pb::TrackClusterStats::default()).then_some(tracked)
}

fn protocol_options(upstream: &Upstream) -> HashMap<String, Any> {
    if !upstream.http2
        && upstream.idle_timeout.is_none()
        && upstream.max_connection_duration.is_none()
    {
        return HashMap::new();
    }
    let protocol = if upstream.http2 {
        ProtocolConfig::Http2ProtocolOptions(core::Http2ProtocolOptions::default())
    } else {
        ProtocolConfig::HttpProtocolOptions(core::Http1ProtocolOptions::default())
    };
    let options = HttpProtocolOptions {
        common_http_protocol_options: Some(core::HttpProtocolOptions {
            idle_timeout: upstream.idle_timeout.map(duration),
            max_connection_duration: upstream.max_connection_duration.map(duration),
            ..Default::default()
        }),
        upstream_protocol_options: Some(UpstreamProtocolOptions::ExplicitHttpConfig(
            ExplicitHttpConfig {
                protocol_config: Some(protocol),
            },
        )),
        ..Default::default()
    };
    HashMap::from([(
        "envoy.extensions.upstreams.http.v3.HttpProtocolOptions".to_owned(),
        any(&options),
    )])
}

pub fn endpoints(used: &UsedCluster) -> endpoint::ClusterLoadAssignment {
    let mut localities = Vec::new();
    for (index, ((service, weight), addresses)) in
        used.cluster.members.iter().zip(&used.endpoints).enumerate()
    {
        let lb_endpoints = match service {
            Some(_) => addresses
                .iter()
                .map(|address| lb_endpoint(&address.ip().to_string(), address.port()))
                .collect(),
            // An invalid backend's share of datagrams must be dropped.
            None => vec![lb_endpoint("127.0.0.1", DISCARD_PORT)],
        };
        localities.push(endpoint::LocalityLbEndpoints {
            locality: Some(core::Locality {
                sub_zone: index.to_string(),
                ..Default::default()
            }),
            load_balancing_weight: number(*weight),
            lb_endpoints,
            ..Default::default()
        });
    }
    endpoint::ClusterLoadAssignment {
        cluster_name: used.cluster.name.to_string(),
        endpoints: localities,
        ..Default::default()
    }
}

/// The cluster that telemetry is sent to.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct CollectorCluster {
    pub collector: Collector,
    pub speaks_grpc: bool,
}

impl CollectorCluster {
    pub fn name(&self) -> String {
        let protocol = if self.speaks_grpc { "grpc" } else { "http" };
        format!(
            "collector:{protocol}:{}:{}",
            self.collector.host, self.collector.port
        )
    }

    /// Its host, without the dot that ends a full DNS name.
    pub fn authority(&self) -> String {
        self.collector.host.trim_end_matches('.').to_owned()
    }

    pub fn build(&self) -> pb::Cluster {
        pb::Cluster {
            typed_extension_protocol_options: protocol_options(&Upstream {
                http2: self.speaks_grpc,
                ..Upstream::default()
            }),
            ..dns_cluster(&self.name(), &self.collector.host, self.collector.port)
        }
    }
}
