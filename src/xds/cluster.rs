//! How a cluster connects to its endpoints.

mod health;
mod http;
#[cfg(test)]
mod tests;
pub mod upgrades;

use std::sync::Arc;

use envoy_types::pb::envoy::{
    config::{
        cluster::v3::{self as pb, cluster},
        core::v3::{
            ProxyProtocolConfig, TransportSocket, proxy_protocol_config::Version,
            transport_socket::ConfigType,
        },
    },
    extensions::{
        clusters::composite::v3::{ClusterConfig, cluster_config::ClusterEntry},
        transport_sockets::{
            proxy_protocol::v3::ProxyProtocolUpstreamTransport, raw_buffer::v3::RawBuffer,
        },
    },
};

use super::{endpoints, upstream_tls};
use crate::{
    envoy::{CONNECT_TIMEOUT, any, dns_cluster, duration, flag, number},
    model::{Cluster, Collector, HttpVersion, Resolution, Settings, Upstream, settings::Resource},
};

const BUFFER_LIMIT: u32 = 32 * 1024;
/// Envoy's default allows three retries at a time, for the whole cluster.
const MAX_RETRIES: u32 = 1024;

pub fn backend(backend: &Cluster, settings: &Settings) -> pb::Cluster {
    let plain = Upstream::default();
    let upstream = backend.upstream.as_deref().unwrap_or(&plain);
    let from_policy = upstream.cluster_settings();
    // Envoy rejects zero.
    let connect_timeout = upstream
        .connect_timeout
        .filter(|timeout| !timeout.is_zero());
    let mut cluster = pb::Cluster {
        name: backend.name.to_string(),
        connect_timeout: Some(duration(connect_timeout.unwrap_or(CONNECT_TIMEOUT))),
        per_connection_buffer_limit_bytes: number(BUFFER_LIMIT),
        transport_socket: socket(upstream),
        typed_extension_protocol_options: http::options(upstream),
        track_cluster_stats: tracked_stats(settings),
        health_checks: health::check(upstream, settings).into_iter().collect(),
        ..Default::default()
    };
    if from_policy.balancing.policy.bytes().is_empty() {
        cluster.set_lb_policy(cluster::LbPolicy::LeastRequest);
    } else {
        cluster.load_balancing_policy = Some(from_policy.balancing.policy.decode());
    }
    from_policy.fields.merge_into(&mut cluster);
    cluster.circuit_breakers.get_or_insert_with(no_limits);
    if backend.is_collector() && backend.resolution() == Resolution::Dns {
        // Listeners wait for new clusters, and must not wait for a collector's name.
        cluster.wait_for_warm_on_init = flag(false);
    }
    if settings.metadata_use.clusters && cluster.metadata.is_none() {
        let mut members = backend.members.iter().flat_map(|(member, _)| member);
        cluster.metadata = members.next().map(|it| Resource::backend(it).metadata());
    }
    endpoints::set_discovery(&mut cluster, backend);
    match &from_policy.http.attempts[..] {
        [] => cluster,
        attempts => composite(cluster, attempts),
    }
}

/// Envoy's defaults are 1,024, and each idle WebSocket counts as a connection and a request.
fn no_limits() -> pb::CircuitBreakers {
    let thresholds = pb::circuit_breakers::Thresholds {
        max_connections: number(u32::MAX),
        max_pending_requests: number(u32::MAX),
        max_requests: number(u32::MAX),
        max_retries: number(MAX_RETRIES),
        ..Default::default()
    };
    pb::CircuitBreakers {
        thresholds: vec![thresholds],
        ..Default::default()
    }
}

/// `None` is plain TCP.
fn socket(upstream: &Upstream) -> Option<TransportSocket> {
    let settings = upstream.cluster_settings();
    let only_http2 = upstream.http2 && settings.http.version != HttpVersion::OfClient;
    let socket = upstream
        .tls
        .as_ref()
        .map(|settings| upstream_tls::socket(settings, only_http2));
    match settings.proxy_protocol {
        Some(version) => Some(after_proxy_header(version, socket)),
        None => socket,
    }
}

fn after_proxy_header(version: Version, socket: Option<TransportSocket>) -> TransportSocket {
    let plain = || TransportSocket {
        name: "envoy.transport_sockets.raw_buffer".into(),
        config_type: Some(ConfigType::TypedConfig(any(&RawBuffer {}))),
    };
    let config = ProxyProtocolUpstreamTransport {
        config: Some(ProxyProtocolConfig {
            version: version.into(),
            ..Default::default()
        }),
        transport_socket: Some(socket.unwrap_or_else(plain)),
        ..Default::default()
    };
    TransportSocket {
        name: "envoy.transport_sockets.upstream_proxy_protocol".into(),
        config_type: Some(ConfigType::TypedConfig(any(&config))),
    }
}

/// Envoy takes upstream filters and the limit on retries from the cluster that the route names, and
/// all else from the one that it attempts.
fn composite(model: pb::Cluster, attempts: &[Arc<str>]) -> pb::Cluster {
    let entry = |name: &Arc<str>| ClusterEntry {
        name: name.to_string(),
    };
    let r#type = cluster::CustomClusterType {
        name: "envoy.clusters.composite".into(),
        typed_config: Some(any(&ClusterConfig {
            clusters: attempts.iter().map(entry).collect(),
        })),
    };
    pb::Cluster {
        name: model.name,
        cluster_discovery_type: Some(cluster::ClusterDiscoveryType::ClusterType(r#type)),
        lb_policy: cluster::LbPolicy::ClusterProvided.into(),
        typed_extension_protocol_options: model.typed_extension_protocol_options,
        circuit_breakers: Some(no_limits()),
        ..Default::default()
    }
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

/// Of a collector that is only a DNS name and a port.
pub fn plain_collector(name: &str, collector: &Collector, speaks_grpc: bool) -> pb::Cluster {
    pb::Cluster {
        typed_extension_protocol_options: http::options(&Upstream {
            http2: speaks_grpc,
            ..Upstream::default()
        }),
        ..dns_cluster(name, &collector.host, collector.port)
    }
}
