//! What a policy sets on the clusters of its routes.

mod event_log;
mod upstream;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use envoy_types::pb::envoy::{
    config::{cluster::v3 as pb, core::v3 as core},
    extensions::filters::network::http_connection_manager::v3::HttpFilter,
};

pub use envoy_types::pb::envoy::config::cluster::v3::cluster::DnsLookupFamily as DnsFamily;

pub use self::event_log::{STANDARD_OUTPUT, log_health_events};
use crate::envoy::{Encoded, wire::wrap};

// Envoy's advice for a proxy at the edge, towards clients and backends alike.
pub const HTTP2_STREAM_WINDOW: u32 = 64 * 1024;
pub const HTTP2_CONNECTION_WINDOW: u32 = 1024 * 1024;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClusterSettings {
    /// What needs no knowledge of the cluster. It does not apply to UDP.
    pub fields: Encoded<pb::Cluster>,
    pub balancing: Balancing,
    pub discovery: Discovery,
    pub active_check: Option<ActiveCheck>,
    pub http: HttpSettings,
    pub proxy_protocol: Option<core::proxy_protocol_config::Version>,
    /// The policy, if the settings keep state that its routes must not share with another's.
    pub owner: Option<Arc<str>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Balancing {
    /// Empty for the default. It honours localities' weights.
    pub policy: Encoded<pb::LoadBalancingPolicy>,
    /// An HTTP route has its own hash policy. For TCP and UDP the listener needs one.
    pub hashes_source_ip: bool,
    pub zones: Zones,
    /// Envoy calls each endpoint for reports of its load.
    pub asks_endpoints: bool,
    /// About how many bytes Envoy's table for each cluster has beyond the usual.
    pub table_weight: usize,
}

/// How endpoints are grouped into localities.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Zones {
    /// A locality for each backend.
    #[default]
    Ignored,
    /// A locality for each zone, with weights that depend on the pod's.
    PreferLocal(LocalPreference),
    /// A locality for each zone, with these weights.
    Weighted(Arc<BTreeMap<String, u32>>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LocalPreference {
    /// With fewer in all zones together, traffic is spread evenly.
    pub least_endpoints: usize,
    /// With this many endpoints in the pod's zone, all traffic stays there.
    pub forced_from: Option<usize>,
    /// Of the traffic. The rest is spread evenly.
    pub percentage: u32,
}

impl Zones {
    /// Of a zone with so many endpoints. Zero if it is to get no traffic.
    pub fn weight(&self, zone: &str, endpoints: usize) -> u32 {
        match self {
            Self::Weighted(weights) => weights.get(zone).copied().unwrap_or(1),
            Self::Ignored | Self::PreferLocal(_) => u32::try_from(endpoints).unwrap_or(1),
        }
    }
}

/// How endpoints are found. What is unset is left to the defaults, or to the EnvoyProxy.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Discovery {
    pub dns_refresh_rate: Option<Duration>,
    pub respects_dns_ttl: Option<bool>,
    pub dns_family: Option<DnsFamily>,
    pub routes_to_cluster_ip: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ActiveCheck {
    pub check: Encoded<core::HealthCheck>,
    /// In place of each endpoint's own.
    pub port: Option<u16>,
    /// Whether the check asks for a host, but names none.
    pub needs_host: bool,
    pub route_host: Option<Arc<str>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct HttpSettings {
    pub version: HttpVersion,
    pub http1: Encoded<core::Http1ProtocolOptions>,
    pub http2: Encoded<core::Http2ProtocolOptions>,
    pub max_requests_per_connection: Option<u32>,
    /// They run before the codec, once for each attempt.
    pub filters: Vec<Encoded<HttpFilter>>,
    /// The backend's port says that it serves WebSockets, so HTTP/2 is not offered by ALPN.
    pub is_for_websockets: bool,
    /// If there are any, the cluster has no endpoints of its own. It gives each attempt of a request
    /// to the next of these clusters.
    pub attempts: Vec<Arc<str>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum HttpVersion {
    /// What the route's kind, the backend's port or ALPN says.
    #[default]
    OfBackend,
    OfClient,
    /// The cluster carries bytes, and only its health checks may speak HTTP.
    NotHttp,
}

impl ClusterSettings {
    /// What a cluster's name is made from. What is unset adds nothing, so a new setting renames no
    /// cluster.
    pub fn naming_bytes(&self) -> Vec<u8> {
        // Named one by one, so that a new field cannot be left out of the name.
        let Self {
            fields,
            balancing,
            discovery,
            active_check,
            http,
            proxy_protocol,
            owner,
        } = self;
        let owner = owner.as_deref().unwrap_or_default();
        let active_check = active_check.as_ref().map(ActiveCheck::naming_bytes);
        numbered(&[
            fields.bytes(),
            &balancing.naming_bytes(),
            &discovery.naming_bytes(),
            &active_check.unwrap_or_default(),
            &http.naming_bytes(),
            &text(proxy_protocol.map(i32::from)),
            owner.as_bytes(),
        ])
    }
}

impl Balancing {
    fn naming_bytes(&self) -> Vec<u8> {
        let Self {
            policy,
            hashes_source_ip,
            zones,
            // These follow from the policy.
            asks_endpoints: _,
            table_weight: _,
        } = self;
        let weighted =
            |(zone, weight): (&String, &u32)| numbered(&[zone.as_bytes(), &weight.to_be_bytes()]);
        let weights = match zones {
            Zones::Weighted(weights) => weights.iter().map(weighted).collect::<Vec<_>>().concat(),
            Zones::PreferLocal(local) => numbered(&[
                &text(Some(local.least_endpoints)),
                &text(local.forced_from),
                &text(Some(local.percentage)),
            ]),
            Zones::Ignored => Vec::new(),
        };
        let hashes_source_ip = text(hashes_source_ip.then_some(true));
        numbered(&[policy.bytes(), &hashes_source_ip, &weights])
    }
}

impl Discovery {
    fn naming_bytes(self) -> Vec<u8> {
        let Self {
            dns_refresh_rate,
            respects_dns_ttl,
            dns_family,
            routes_to_cluster_ip,
        } = self;
        numbered(&[
            &text(dns_refresh_rate.map(|rate| rate.as_millis())),
            &text(respects_dns_ttl),
            &text(dns_family.map(i32::from)),
            &text(routes_to_cluster_ip),
        ])
    }
}

impl ActiveCheck {
    fn naming_bytes(&self) -> Vec<u8> {
        let Self {
            check,
            port,
            needs_host: _,
            route_host,
        } = self;
        numbered(&[check.bytes(), &text(*port), &text(route_host.as_deref())])
    }
}

impl HttpSettings {
    fn naming_bytes(&self) -> Vec<u8> {
        let Self {
            version,
            http1,
            http2,
            max_requests_per_connection,
            filters,
            // It follows from the port, which is in the name. Released names lack it.
            is_for_websockets: _,
            // Such a cluster is named after those that it attempts.
            attempts: _,
        } = self;
        let version: &[u8] = match version {
            HttpVersion::OfBackend => b"",
            HttpVersion::OfClient => b"client",
            HttpVersion::NotHttp => b"none",
        };
        let filters: Vec<_> = filters.iter().map(Encoded::bytes).collect();
        numbered(&[
            version,
            http1.bytes(),
            http2.bytes(),
            &text(*max_requests_per_connection),
            &numbered(&filters),
        ])
    }
}

/// As the fields of a protobuf message, so that no two lists give the same bytes.
fn numbered(parts: &[&[u8]]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for (number, part) in (1..).zip(parts).filter(|(_, part)| !part.is_empty()) {
        bytes.extend(wrap(number, part));
    }
    bytes
}

fn text(value: Option<impl ToString>) -> Vec<u8> {
    value.map_or_else(Vec::new, |value| value.to_string().into())
}
