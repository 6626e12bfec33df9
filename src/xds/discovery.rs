//! Clusters that resolve names, and what keeps those from leading to local addresses.

use std::{net::IpAddr, time::Duration};

use envoy_types::pb::{
    envoy::{
        config::{
            cluster::v3::cluster::{ClusterDiscoveryType, CustomClusterType, DnsLookupFamily},
            core::v3::CidrRange,
            rbac::v3::{self as rbac, permission, principal},
        },
        extensions::{
            clusters::{
                common::dns::v3 as common,
                dns::v3::DnsCluster,
                dynamic_forward_proxy::v3::{
                    ClusterConfig, cluster_config::ClusterImplementationSpecifier,
                },
            },
            common::dynamic_forward_proxy::v3::DnsCacheConfig,
            filters::network::http_connection_manager::v3::HttpFilter,
            rbac::matchers::upstream_ip_port::v3::UpstreamIpPortMatcher,
        },
        r#type::matcher::v3::AddressMatcher,
    },
    google::protobuf::Any,
    xds,
};

use crate::{
    api::backend::local::{self, Range},
    envoy::{any, denying, duration, encode, extension, http_filter, number},
    json::digest,
    model::{Cluster, Discovery},
};

const REFRESH_RATE: Duration = Duration::from_secs(30);
const DIGITS: usize = 16;

fn custom(name: &str, config: Any) -> ClusterDiscoveryType {
    ClusterDiscoveryType::ClusterType(CustomClusterType {
        name: name.into(),
        typed_config: Some(config),
    })
}

/// Envoy's default prefers IPv6, which most clusters cannot route.
fn family(discovery: Discovery) -> DnsLookupFamily {
    discovery.dns_family.unwrap_or(DnsLookupFamily::V4Preferred)
}

/// Each address of a name is an endpoint, so the one that [`guard`] sees is the one connected to.
pub fn by_dns(cluster: &Cluster) -> ClusterDiscoveryType {
    let discovery = cluster.settings().discovery;
    let family = common::DnsLookupFamily::from_str_name(family(discovery).as_str_name());
    let config = DnsCluster {
        dns_refresh_rate: Some(duration(discovery.dns_refresh_rate.unwrap_or(REFRESH_RATE))),
        respect_dns_ttl: discovery.respects_dns_ttl.unwrap_or(true),
        dns_lookup_family: family.unwrap_or_default().into(),
        ..Default::default()
    };
    custom("envoy.cluster.dns", any(&config))
}

pub fn dynamic(cluster: &Cluster) -> ClusterDiscoveryType {
    let cache = ClusterImplementationSpecifier::DnsCacheConfig(cache(cluster));
    let config = ClusterConfig {
        // Envoy would insist on a check of the certificate's names, even without TLS.
        allow_insecure_cluster_options: true,
        cluster_implementation_specifier: Some(cache),
        ..Default::default()
    };
    custom("envoy.clusters.dynamic_forward_proxy", any(&config))
}

/// A cache is of limited size, so each Backend has its own. Envoy rejects a second configuration
/// under one name.
pub fn cache(cluster: &Cluster) -> DnsCacheConfig {
    let discovery = cluster.settings().discovery;
    let range = |(start, bits): Range| xds::core::v3::CidrRange {
        address_prefix: start.to_string(),
        prefix_len: number(bits.into()),
    };
    let mut config = DnsCacheConfig {
        dns_lookup_family: family(discovery).into(),
        dns_refresh_rate: Some(duration(discovery.dns_refresh_rate.unwrap_or(REFRESH_RATE))),
        resolved_address_filter: Some(AddressMatcher {
            ranges: local_ranges().map(range).collect(),
            invert_match: false,
        }),
        ..Default::default()
    };
    let backend = cluster.members.iter().flat_map(|(backend, _)| backend);
    let names: Vec<_> = backend.map(|(key, _)| format!("backend/{key}/")).collect();
    config.name = names.concat() + &digest(encode(&config), DIGITS);
    config
}

/// An upstream filter that answers 403 in place of a request to a local address.
pub fn guard() -> HttpFilter {
    let permission = |(start, bits): Range| {
        let matcher = UpstreamIpPortMatcher {
            upstream_ip: Some(CidrRange {
                address_prefix: start.to_string(),
                prefix_len: number(bits.into()),
            }),
            upstream_port_range: None,
        };
        let matcher = extension("envoy.rbac.matchers.upstream_ip_port", &matcher);
        rbac::Permission {
            rule: Some(permission::Rule::Matcher(matcher)),
        }
    };
    let anyone = principal::Identifier::Any(true);
    let config = denying(
        "local-address",
        anyone,
        local_ranges().map(permission).collect(),
    );
    http_filter("envoy.filters.http.upstream_rbac", any(&config))
}

/// Envoy does not see an IPv4 address in its IPv6 form, so each range is given in both.
fn local_ranges() -> impl Iterator<Item = Range> {
    const MAPPING_BITS: u8 = 96;
    let mapped = |(start, bits): Range| match start {
        IpAddr::V4(start) => Some((start.to_ipv6_mapped().into(), MAPPING_BITS + bits)),
        IpAddr::V6(_) => None,
    };
    let ranges = local::RANGES.into_iter();
    ranges.clone().chain(ranges.filter_map(mapped))
}
