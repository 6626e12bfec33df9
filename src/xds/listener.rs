//! One Envoy listener for each port.

use std::{collections::BTreeMap, sync::Arc};

use envoy_types::pb::{
    envoy::{
        config::{core::v3 as core, listener::v3 as pb},
        extensions::filters::{
            listener::tls_inspector::v3::TlsInspector,
            network::tcp_proxy::v3::{TcpProxy, tcp_proxy},
            udp::udp_proxy::v3::{Route, UdpProxyConfig, udp_proxy_config::RouteSpecifier},
        },
    },
    google::protobuf::Any,
    xds::{
        core::v3::TypedExtensionConfig,
        r#type::matcher::v3::{Matcher, matcher},
    },
};

use super::{
    actions::cluster_name,
    connection_manager::{self, stat_prefix},
    filter_row,
    hosts::owner,
    resource::Phase,
    telemetry::Telemetry,
    tls,
};
use crate::{
    envoy::{address, any, listener_filter, socket_address},
    model::{ANY_HOST, Binding, Listener, ListenerEffects, Proxy, Rule, Settings, ports::Protocol},
};

pub struct Context<'a> {
    pub proxy: &'a Proxy,
    pub settings: &'a Settings,
    pub telemetry: &'a Telemetry,
    pub phase: Phase,
}

pub fn all(context: &Context) -> Vec<pb::Listener> {
    let frame = &context.proxy.frame;
    let assigned = frame.blueprint.container_ports(context.settings);
    assigned
        .into_iter()
        .filter_map(|(socket, port)| build(context, port, &frame.listeners_on(socket)))
        .collect()
}

fn build(context: &Context, port: u16, on_port: &[&Listener]) -> Option<pb::Listener> {
    let first_serving = on_port.iter().find(|listener| listener.is_serving())?;
    let host = context.settings.bind_address();
    if first_serving.socket().udp {
        let listener_filters = vec![udp_proxy(context, first_serving)?];
        return Some(pb::Listener {
            listener_filters,
            ..bound_to(core::socket_address::Protocol::Udp, host, port)
        });
    }
    let mut listener = bound_to(core::socket_address::Protocol::Tcp, host, port);
    // What applies to the whole port is set by its first listener, even while that does not serve.
    let port_wide = &on_port[0].effects.listener;
    port_wide.port.merge_into(&mut listener);
    if matches!(
        first_serving.protocol,
        Some(Protocol::Https | Protocol::Tls)
    ) {
        listener.listener_filters.push(listener_filter(
            "envoy.filters.listener.tls_inspector",
            any(&TlsInspector::default()),
        ));
    }
    listener.filter_chains = if first_serving.protocol == Some(Protocol::Http) {
        vec![chain(
            first_serving,
            ANY_HOST,
            http(context, first_serving, port_wide),
        )]
    } else {
        on_port
            .iter()
            .filter(|listener| listener.is_serving())
            .flat_map(|listener| chains(context, listener, on_port))
            .collect()
    };
    listener
        .access_log
        .clone_from(&context.telemetry.listener_logs);
    Some(listener)
}

fn bound_to(protocol: core::socket_address::Protocol, host: &str, port: u16) -> pb::Listener {
    let socket = core::SocketAddress {
        protocol: protocol.into(),
        ipv4_compat: host == "::",
        ..socket_address(host, port)
    };
    pb::Listener {
        // Envoy cannot move a listener, so its address is in its name.
        name: format!("{}/{host}/{port}", protocol.as_str_name().to_lowercase()),
        address: Some(address(socket)),
        ..Default::default()
    }
}

fn network_filter(name: &str, config: Any) -> pb::Filter {
    pb::Filter {
        name: name.into(),
        config_type: Some(pb::filter::ConfigType::TypedConfig(config)),
    }
}

fn http(context: &Context, listener: &Listener, effects: &ListenerEffects) -> Vec<pb::Filter> {
    let row = context.proxy.frame.filter_row;
    let mut filters = Vec::new();
    if let Some(marker) = filter_row::marker(row) {
        filters.push(network_filter(
            "envoy.filters.network.set_filter_state",
            marker,
        ));
    }
    let manager =
        connection_manager::build(listener, effects, row, context.telemetry, context.phase);
    filters.push(network_filter(
        "envoy.filters.network.http_connection_manager",
        any(&manager),
    ));
    filters
}

/// A chain with no filters closes its connections.
fn chain(listener: &Listener, host: &str, filters: Vec<pb::Filter>) -> pb::FilterChain {
    let mut chain = pb::FilterChain {
        name: host.into(),
        filters,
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

fn chains(context: &Context, listener: &Listener, on_port: &[&Listener]) -> Vec<pb::FilterChain> {
    if listener.protocol == Some(Protocol::Https) {
        return vec![chain(
            listener,
            listener.host(),
            http(context, listener, &listener.effects.listener),
        )];
    }
    // The listener's own hostname always has a chain, or its connections would fall to a wider
    // listener.
    let mut by_host = BTreeMap::from([(listener.host(), Vec::new())]);
    for (host, bindings) in context.proxy.hosts_of(&listener.id) {
        if owner(on_port, host).is_some_and(|owner| owner.id == listener.id) {
            by_host.insert(host, tcp(context, listener, bindings).into_iter().collect());
        }
    }
    by_host
        .into_iter()
        .map(|(host, filters)| chain(listener, host, filters))
        .collect()
}

/// A connection can follow only one rule: the first of the oldest route.
fn winner(bindings: &[Arc<Binding>]) -> Option<&Rule> {
    bindings
        .iter()
        .min_by_key(|binding| binding.seniority())?
        .rules
        .first()
}

fn tcp(context: &Context, listener: &Listener, bindings: &[Arc<Binding>]) -> Option<pb::Filter> {
    let rule = winner(bindings)?;
    let mut clusters = Vec::new();
    for (cluster, share) in rule.action.as_ref()?.backends.iter().zip(&rule.body.shares) {
        if share.weight > 0 {
            let name = cluster_name(cluster.as_ref());
            clusters.push(tcp_proxy::weighted_cluster::ClusterWeight {
                name,
                weight: share.weight,
                ..Default::default()
            });
        }
    }
    if clusters.is_empty() {
        return None;
    }
    let proxy = TcpProxy {
        stat_prefix: stat_prefix(listener),
        cluster_specifier: Some(tcp_proxy::ClusterSpecifier::WeightedClusters(
            tcp_proxy::WeightedCluster { clusters },
        )),
        access_log: context.telemetry.request_logs.clone(),
        ..listener.effects.listener.tcp_proxy.decode()
    };
    Some(network_filter(
        "envoy.filters.network.tcp_proxy",
        any(&proxy),
    ))
}

fn udp_proxy(context: &Context, listener: &Listener) -> Option<pb::ListenerFilter> {
    let (_, bindings) = context.proxy.hosts_of(&listener.id).next()?;
    let cluster = winner(bindings)?
        .action
        .as_ref()?
        .backends
        .first()?
        .as_ref()?;
    let route = TypedExtensionConfig {
        name: "route".into(),
        typed_config: Some(any(&Route {
            cluster: cluster.name.to_string(),
        })),
    };
    let always = matcher::OnMatch {
        on_match: Some(matcher::on_match::OnMatch::Action(route)),
        ..Default::default()
    };
    let config = UdpProxyConfig {
        stat_prefix: stat_prefix(listener),
        route_specifier: Some(RouteSpecifier::Matcher(Matcher {
            on_no_match: Some(always.into()),
            ..Default::default()
        })),
        access_log: context.telemetry.request_logs.clone(),
        ..Default::default()
    };
    Some(listener_filter(
        "envoy.filters.udp_listener.udp_proxy",
        any(&config),
    ))
}
