//! Clusters and their endpoints.

use std::{collections::HashMap, time::Duration};

use envoy_types::pb::{
    envoy::{
        config::{
            cluster::v3::{
                cluster, {self as pb},
            },
            core::v3 as core,
            endpoint::v3 as endpoint,
        },
        extensions::upstreams::http::v3::{HttpProtocolOptions, http_protocol_options as options},
    },
    google::protobuf::Any,
};

use super::{
    proto::{address, ads, any, duration, number, socket_address},
    tls,
};
use crate::model::{Cluster, Collector, Settings, Upstream, UsedCluster};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub fn backend(backend: &Cluster, settings: &Settings) -> pb::Cluster {
    let plain = Upstream::default();
    let upstream = backend.upstream.as_deref().unwrap_or(&plain);
    let metrics = &settings.spec.telemetry.metrics;
    let weighted = cluster::CommonLbConfig {
        locality_config_specifier: Some(
            cluster::common_lb_config::LocalityConfigSpecifier::LocalityWeightedLbConfig(
                Default::default(),
            ),
        ),
        ..Default::default()
    };
    pb::Cluster {
        name: backend.name.to_string(),
        cluster_discovery_type: Some(cluster::ClusterDiscoveryType::Type(
            cluster::DiscoveryType::Eds.into(),
        )),
        eds_cluster_config: Some(cluster::EdsClusterConfig {
            eds_config: ads(),
            ..Default::default()
        }),
        connect_timeout: Some(duration(
            upstream
                .connect_timeout
                .filter(|timeout| !timeout.is_zero())
                .unwrap_or(CONNECT_TIMEOUT),
        )),
        lb_policy: if upstream.udp {
            cluster::LbPolicy::RoundRobin
        } else {
            cluster::LbPolicy::LeastRequest
        }
        .into(),
        common_lb_config: upstream.udp.then_some(weighted),
        per_connection_buffer_limit_bytes: number(32 * 1024),
        // Envoy's default allows three retries at a time, for the whole cluster.
        circuit_breakers: Some(pb::CircuitBreakers {
            thresholds: vec![pb::circuit_breakers::Thresholds {
                max_retries: number(1024),
                ..Default::default()
            }],
            ..Default::default()
        }),
        transport_socket: upstream
            .tls
            .as_ref()
            .map(|settings| tls::upstream(settings, upstream.http2)),
        typed_extension_protocol_options: protocol_options(upstream),
        track_cluster_stats: (metrics.enable_per_endpoint_stats
            || metrics.enable_request_response_sizes_stats)
            .then(|| pb::TrackClusterStats {
                per_endpoint_stats: metrics.enable_per_endpoint_stats,
                request_response_sizes: metrics.enable_request_response_sizes_stats,
                ..Default::default()
            }),
        ..Default::default()
    }
}

fn protocol_options(upstream: &Upstream) -> HashMap<String, Any> {
    if !upstream.http2
        && upstream.idle_timeout.is_none()
        && upstream.max_connection_duration.is_none()
    {
        return HashMap::new();
    }
    let protocol = if upstream.http2 {
        options::explicit_http_config::ProtocolConfig::Http2ProtocolOptions(Default::default())
    } else {
        options::explicit_http_config::ProtocolConfig::HttpProtocolOptions(Default::default())
    };
    let options = HttpProtocolOptions {
        common_http_protocol_options: Some(core::HttpProtocolOptions {
            idle_timeout: upstream.idle_timeout.map(duration),
            max_connection_duration: upstream.max_connection_duration.map(duration),
            ..Default::default()
        }),
        upstream_protocol_options: Some(options::UpstreamProtocolOptions::ExplicitHttpConfig(
            options::ExplicitHttpConfig {
                protocol_config: Some(protocol),
            },
        )),
        ..Default::default()
    };
    HashMap::from([(
        "envoy.extensions.upstreams.http.v3.HttpProtocolOptions".to_owned(),
        any(options),
    )])
}

fn lb_endpoint(host: &str, port: u16) -> endpoint::LbEndpoint {
    let target = endpoint::Endpoint {
        address: address(socket_address(host, port)),
        ..Default::default()
    };
    endpoint::LbEndpoint {
        host_identifier: Some(endpoint::lb_endpoint::HostIdentifier::Endpoint(target)),
        ..Default::default()
    }
}

pub fn endpoints(used: &UsedCluster) -> endpoint::ClusterLoadAssignment {
    let members = used.cluster.members.iter().zip(&used.endpoints).enumerate();
    let localities =
        members.map(
            |(index, ((member, weight), addresses))| endpoint::LocalityLbEndpoints {
                locality: Some(core::Locality {
                    sub_zone: index.to_string(),
                    ..Default::default()
                }),
                load_balancing_weight: number(*weight),
                lb_endpoints: match member {
                    Some(_) => addresses
                        .iter()
                        .map(|address| lb_endpoint(&address.ip().to_string(), address.port()))
                        .collect(),
                    // An invalid backend's share of datagrams must be dropped: this is the discard port.
                    None => vec![lb_endpoint("127.0.0.1", 9)],
                },
                ..Default::default()
            },
        );
    endpoint::ClusterLoadAssignment {
        cluster_name: used.cluster.name.to_string(),
        endpoints: localities.collect(),
        ..Default::default()
    }
}

pub fn collector_name(collector: &Collector, grpc: bool) -> String {
    format!(
        "collector:{}:{}:{}",
        if grpc { "grpc" } else { "http" },
        collector.host,
        collector.port
    )
}

pub fn collector(collector: &Collector, grpc: bool) -> pb::Cluster {
    let name = collector_name(collector, grpc);
    let hosts = endpoint::LocalityLbEndpoints {
        lb_endpoints: vec![lb_endpoint(&collector.host, collector.port)],
        ..Default::default()
    };
    pb::Cluster {
        cluster_discovery_type: Some(cluster::ClusterDiscoveryType::Type(
            cluster::DiscoveryType::StrictDns.into(),
        )),
        connect_timeout: Some(duration(CONNECT_TIMEOUT)),
        // Routes wait for new clusters, and must not wait for a collector's DNS.
        wait_for_warm_on_init: super::proto::flag(false),
        load_assignment: Some(endpoint::ClusterLoadAssignment {
            cluster_name: name.clone(),
            endpoints: vec![hosts],
            ..Default::default()
        }),
        typed_extension_protocol_options: protocol_options(&Upstream {
            http2: grpc,
            ..Upstream::default()
        }),
        name,
        ..Default::default()
    }
}
