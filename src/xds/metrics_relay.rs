//! Metrics over IPv6, for a proxy that has that family only because its cluster does.
//!
//! The bootstrap's metrics listener is IPv4 unless `ipFamily` says otherwise, and a change to the bootstrap
//! replaces every pod. So the same port on IPv6 is relayed to it.

use std::time::Duration;

use envoy_types::pb::envoy::{
    config::{cluster::v3::Cluster, listener::v3 as pb},
    extensions::filters::network::tcp_proxy::v3::{TcpProxy, tcp_proxy::ClusterSpecifier},
};

use super::{
    cluster::single_endpoint,
    listener::filter,
    proto::{address, any, duration, socket_address},
};
use crate::{api::envoy_proxy::BootstrapType, model::Settings};

const NAME: &str = "gatewright-metrics-relay";

fn is_needed(settings: &Settings) -> bool {
    // Any other change to the bootstrap may have bound the port already.
    let has_our_listener = settings.spec.bootstrap.as_ref().is_none_or(|bootstrap| bootstrap.r#type == BootstrapType::Merge);
    settings.inherits_ipv6 && has_our_listener && !settings.spec.telemetry.metrics.prometheus.disable
}

pub fn cluster(settings: &Settings) -> Option<Cluster> {
    is_needed(settings).then(|| Cluster {
        name: NAME.into(),
        connect_timeout: Some(duration(Duration::from_secs(5))),
        load_assignment: Some(single_endpoint(NAME, "127.0.0.1", settings.metrics_port())),
        ..Default::default()
    })
}

pub fn listener(settings: &Settings) -> Option<pb::Listener> {
    if !is_needed(settings) {
        return None;
    }
    let relay =
        TcpProxy { stat_prefix: NAME.into(), cluster_specifier: Some(ClusterSpecifier::Cluster(NAME.into())), ..Default::default() };
    let filters = filter("envoy.filters.network.tcp_proxy", any(relay)).into_iter().collect();
    Some(pb::Listener {
        name: format!("{NAME}/{}", settings.metrics_port()),
        address: address(socket_address("::", settings.metrics_port())),
        filter_chains: vec![pb::FilterChain { filters, ..Default::default() }],
        bypass_overload_manager: true,
        ignore_global_conn_limit: true,
        ..Default::default()
    })
}
