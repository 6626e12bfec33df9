//! Where the connections of a TCP or TLS rule go.

use envoy_types::pb::envoy::extensions::filters::network::{
    sni_dynamic_forward_proxy::v3::{FilterConfig, filter_config::PortSpecifier},
    tcp_proxy::v3::tcp_proxy::weighted_cluster::ClusterWeight,
};

use super::{actions::cluster_name, discovery};
use crate::model::Rule;

/// SNI has no port.
const SNI_PORT: u32 = 443;

/// `None` if the rule has no backend to give connections to.
pub fn clusters(rule: &Rule) -> Option<Vec<ClusterWeight>> {
    let backends = rule.action.as_ref()?.backends.iter();
    let weighted: Vec<_> = backends
        .zip(&rule.body.shares)
        .filter(|(_, share)| share.weight > 0)
        .collect();
    let entry = |cluster, weight| ClusterWeight {
        name: cluster_name(cluster),
        weight,
        ..Default::default()
    };
    let (first, _) = *weighted.first()?;
    // Such a cluster holds the weights, which can then change without a change to the listener.
    if first.as_ref().is_some_and(|first| first.plan.is_some())
        && weighted.iter().all(|(cluster, _)| *cluster == first)
    {
        return Some(vec![entry(first.as_ref(), 1)]);
    }
    let entries = weighted.into_iter();
    Some(
        entries
            .map(|(cluster, share)| entry(cluster.as_ref(), share.weight))
            .collect(),
    )
}

/// The filter that has to come before the TCP proxy, if the backend is a DynamicResolver.
pub fn sni_resolver(rule: &Rule) -> Option<FilterConfig> {
    let mut clusters = rule.action.as_ref()?.backends.iter().flatten();
    let cluster = clusters.find(|cluster| cluster.is_dynamic())?;
    Some(FilterConfig {
        dns_cache_config: Some(discovery::cache(cluster)),
        port_specifier: Some(PortSpecifier::PortValue(SNI_PORT)),
        ..Default::default()
    })
}
