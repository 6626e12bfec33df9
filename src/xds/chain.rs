//! A listener's filter chains. What they have in common is encoded once.

use std::{collections::HashMap, sync::Arc};

use envoy_types::pb::envoy::{
    config::listener::v3 as pb,
    extensions::filters::network::{
        http_connection_manager::v3::HttpConnectionManager,
        set_filter_state::v3::Config as SetFilterState,
        tcp_proxy::v3::{TcpProxy, tcp_proxy},
    },
};
use prost::Name;

use super::{
    actions::cluster_name,
    connection_manager::{self, stat_prefix},
    filter_row,
    resource::Phase,
    telemetry::Telemetry,
    tls,
};
use crate::{
    envoy::{Rope, encode},
    model::{ANY_HOST, Effects, Listener, RowFilter, Rule},
};

// The numbers of `Listener.filter_chains`, `FilterChain.filters` and `Filter.typed_config`.
const FILTER_CHAINS: u32 = 3;
const FILTERS: u32 = 3;
const TYPED_CONFIG: u32 = 4;

/// As an entry of `Listener.filter_chains`.
pub fn entry(start: &pb::FilterChain, filters: Vec<Rope>) -> Rope {
    Rope::field(FILTER_CHAINS, &encode(start), filters)
}

/// All of a chain but its filters.
pub fn start(listener: &Listener, host: &str) -> pb::FilterChain {
    let mut chain = pb::FilterChain {
        name: host.into(),
        ..Default::default()
    };
    if host != ANY_HOST {
        chain.filter_chain_match = Some(pb::FilterChainMatch {
            server_names: vec![host.into()],
            ..Default::default()
        });
    }
    if listener.terminates_tls() {
        chain.transport_socket = Some(tls::downstream(listener));
        listener.effects.listener.tls_chain.merge_into(&mut chain);
    }
    chain
}

/// A chain with no filters closes its connections.
pub fn build(listener: &Listener, host: &str, filters: Vec<Rope>) -> Rope {
    entry(&start(listener, host), filters)
}

pub fn in_each_phase(listener: &Listener, host: &str, filters: [Rope; 3]) -> [Rope; 3] {
    let start = Rope::of(&start(listener, host));
    filters.map(|filters| Rope::field(FILTER_CHAINS, &[], vec![start.clone(), filters]))
}

/// As an entry of `FilterChain.filters`. Its configuration is `start`, and then `rest`.
fn filter<M: Name + Default>(name: &str, start: &M, rest: Vec<Rope>) -> Rope {
    let named = pb::Filter {
        name: name.into(),
        config_type: None,
    };
    let config = Rope::any(TYPED_CONFIG, &M::type_url(), &encode(start), rest);
    Rope::field(FILTERS, &encode(&named), vec![config])
}

pub fn http_manager(start: &HttpConnectionManager, rest: Vec<Rope>) -> Rope {
    filter("envoy.filters.network.http_connection_manager", start, rest)
}

/// Makes the network filters of HTTP chains.
pub struct Managers<'a> {
    row: &'a [RowFilter],
    telemetry: &'a Telemetry,
    marker: Option<Rope>,
    /// For each phase, by the address of a policy's effects.
    settings: HashMap<usize, [Rope; 3]>,
}

impl<'a> Managers<'a> {
    pub fn new(row: &'a [RowFilter], telemetry: &'a Telemetry) -> Self {
        let marker = |config: SetFilterState| {
            filter(
                "envoy.filters.network.set_filter_state",
                &config,
                Vec::new(),
            )
        };
        Self {
            row,
            telemetry,
            marker: filter_row::marker(row).map(marker),
            settings: HashMap::new(),
        }
    }

    /// For each phase.
    pub fn filters(&mut self, listener: &Listener, effects: &'a Arc<Effects>) -> [Rope; 3] {
        let row = || self.row.iter().map(filter_row::http_filter).collect();
        let encode = |phase| {
            Rope::of(&connection_manager::settings(
                &effects.listener,
                row(),
                phase,
            ))
        };
        let settings = self
            .settings
            .entry(Arc::as_ptr(effects).addr())
            .or_insert_with(|| Phase::ALL.map(encode));
        let start = connection_manager::start(listener);
        settings.clone().map(|settings| {
            let manager = http_manager(&start, vec![settings, self.telemetry.of_manager.clone()]);
            Rope::join(self.marker.iter().cloned().chain([manager]).collect())
        })
    }
}

/// `None` if the rule has no backend to give connections to.
pub fn tcp_proxy(telemetry: &Telemetry, listener: &Listener, rule: &Rule) -> Option<Rope> {
    let mut clusters = Vec::new();
    for (cluster, share) in rule.action.as_ref()?.backends.iter().zip(&rule.body.shares) {
        if share.weight > 0 {
            clusters.push(tcp_proxy::weighted_cluster::ClusterWeight {
                name: cluster_name(cluster.as_ref()),
                weight: share.weight,
                ..Default::default()
            });
        }
    }
    if clusters.is_empty() {
        return None;
    }
    Some(tcp_proxy_to(clusters, telemetry, listener))
}

pub fn tcp_proxy_to(
    clusters: Vec<tcp_proxy::weighted_cluster::ClusterWeight>,
    telemetry: &Telemetry,
    listener: &Listener,
) -> Rope {
    let start = TcpProxy {
        stat_prefix: stat_prefix(listener),
        cluster_specifier: Some(tcp_proxy::ClusterSpecifier::WeightedClusters(
            tcp_proxy::WeightedCluster { clusters },
        )),
        ..Default::default()
    };
    let from_policy = listener.effects.listener.tcp_proxy.bytes().to_vec();
    // In the order of their field numbers. Envoy takes other bytes for a change, and drains.
    let rest = vec![
        telemetry.of_tcp_proxy.clone(),
        Rope::new(from_policy, Vec::new()),
    ];
    filter("envoy.filters.network.tcp_proxy", &start, rest)
}
