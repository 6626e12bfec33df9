//! One Envoy listener for each port.

use std::{collections::BTreeMap, sync::Arc};

use envoy_types::pb::{
    envoy::{
        config::{core::v3 as core, listener::v3 as pb},
        extensions::filters::{
            listener::{proxy_protocol::v3::ProxyProtocol, tls_inspector::v3::TlsInspector},
            network::tcp_proxy::v3::{TcpProxy, tcp_proxy},
            udp::udp_proxy::v3::{Route, UdpProxyConfig, udp_proxy_config::RouteSpecifier},
        },
    },
    google::protobuf::Any,
    xds::{core::v3::TypedExtensionConfig, r#type::matcher::v3 as matcher},
};

use super::{
    actions::NO_CLUSTER,
    config::Phase,
    connection_manager,
    hosts::{owner, table_name},
    proto::{address, any, number, socket_address, written_duration},
    telemetry::Telemetry,
    tls,
};
use crate::{
    api::{policy::ClientTraffic, units::quantity},
    model::{ANY_HOST, Action, Binding, Listener, Proxy, Settings, ports::Protocol},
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
    let on_socket = |socket| {
        frame
            .listeners
            .iter()
            .filter(|listener| listener.holds_port() && listener.socket() == socket)
            .collect::<Vec<_>>()
    };
    assigned
        .into_iter()
        .filter_map(|(socket, port)| build(context, port, &on_socket(socket)))
        .collect()
}

fn build(context: &Context, port: u16, sharers: &[&Listener]) -> Option<pb::Listener> {
    let first = sharers.iter().find(|listener| listener.is_serving())?;
    // What applies to the whole port is set by its first listener.
    let shared = sharers[0].client.clone().unwrap_or_default();
    let udp = first.socket().udp;
    let host = context.settings.bind_address();
    let protocol = if udp {
        core::socket_address::Protocol::Udp
    } else {
        core::socket_address::Protocol::Tcp
    };
    let mut listener = pb::Listener {
        // Envoy cannot move a listener, so its address is in its name.
        name: format!("{}/{host}/{port}", if udp { "udp" } else { "tcp" }),
        address: address(core::SocketAddress {
            protocol: protocol.into(),
            ipv4_compat: host == "::",
            ..socket_address(host, port)
        }),
        ..Default::default()
    };
    if udp {
        listener.listener_filters.push(udp_proxy(context, first)?);
        return Some(listener);
    }
    if shared.enable_proxy_protocol || shared.proxy_protocol.is_some() {
        let allow_requests_without_proxy_protocol = shared
            .proxy_protocol
            .as_ref()
            .is_some_and(|protocol| protocol.optional);
        let config = ProxyProtocol {
            allow_requests_without_proxy_protocol,
            ..Default::default()
        };
        listener.listener_filters.push(listener_filter(
            "envoy.filters.listener.proxy_protocol",
            any(config),
        ));
    }
    if matches!(first.protocol, Some(Protocol::Https | Protocol::Tls)) {
        listener.listener_filters.push(listener_filter(
            "envoy.filters.listener.tls_inspector",
            any(TlsInspector::default()),
        ));
    }
    listener.filter_chains = match first.protocol {
        Some(Protocol::Http) => vec![chain(first, ANY_HOST, http(context, first, &shared))],
        _ => sharers
            .iter()
            .filter(|listener| listener.is_serving())
            .flat_map(|listener| chains(context, listener, sharers))
            .collect(),
    };
    listener.listener_filters_timeout =
        written_duration(&shared.timeout.tcp.connection_inspection_timeout);
    listener.per_connection_buffer_limit_bytes = number(
        shared
            .connection
            .buffer_limit
            .as_ref()
            .and_then(quantity)
            .map_or(32 * 1024, |bytes| bytes as u32),
    );
    listener
        .access_log
        .clone_from(&context.telemetry.listener_logs);
    Some(listener)
}

fn listener_filter(name: &str, config: Any) -> pb::ListenerFilter {
    pb::ListenerFilter {
        name: name.into(),
        config_type: Some(pb::listener_filter::ConfigType::TypedConfig(config)),
        ..Default::default()
    }
}

fn filter(name: &str, config: Any) -> Option<pb::Filter> {
    Some(pb::Filter {
        name: name.into(),
        config_type: Some(pb::filter::ConfigType::TypedConfig(config)),
    })
}

fn stat_prefix(listener: &Listener) -> String {
    format!(
        "{}-{}",
        listener.protocol.map_or("", Protocol::name),
        listener.spec.port
    )
}

fn http(context: &Context, listener: &Listener, client: &ClientTraffic) -> Option<pb::Filter> {
    let manager = connection_manager::build(
        stat_prefix(listener),
        &table_name(listener),
        client,
        context.telemetry,
        context.phase,
    );
    filter(
        "envoy.filters.network.http_connection_manager",
        any(manager),
    )
}

/// A chain with no filter closes its connections.
fn chain(listener: &Listener, host: &str, filter: Option<pb::Filter>) -> pb::FilterChain {
    let terminates = listener.terminates_tls();
    pb::FilterChain {
        name: host.into(),
        filter_chain_match: (host != ANY_HOST).then(|| pb::FilterChainMatch {
            server_names: vec![host.into()],
            ..Default::default()
        }),
        filters: filter.into_iter().collect(),
        transport_socket: terminates.then(|| tls::downstream(listener)),
        transport_socket_connect_timeout: listener
            .client
            .as_ref()
            .filter(|_| terminates)
            .and_then(|client| written_duration(&client.timeout.tcp.tls_handshake_timeout)),
        ..Default::default()
    }
}

fn chains(context: &Context, listener: &Listener, sharers: &[&Listener]) -> Vec<pb::FilterChain> {
    if listener.protocol == Some(Protocol::Https) {
        return vec![chain(
            listener,
            listener.host(),
            http(
                context,
                listener,
                &listener.client.clone().unwrap_or_default(),
            ),
        )];
    }
    let mut by_host = BTreeMap::from([(listener.host(), None)]);
    let own = context
        .proxy
        .hosts_of(&listener.id)
        .filter(|(host, _)| owner(sharers, host).is_some_and(|owner| owner.id == listener.id));
    by_host.extend(own.map(|(host, bindings)| (&**host, tcp(context, listener, bindings))));
    by_host
        .into_iter()
        .map(|(host, filter)| chain(listener, host, filter))
        .collect()
}

/// A connection can follow only one rule: the first of the oldest route.
fn winner(bindings: &[Arc<Binding>]) -> Option<(&Binding, usize, &Action)> {
    let binding = bindings
        .iter()
        .min_by_key(|binding| binding.route.meta.seniority())?;
    let rule = binding.rules.first()?;
    Some((binding, rule.index, rule.action.as_ref()?))
}

fn tcp(context: &Context, listener: &Listener, bindings: &[Arc<Binding>]) -> Option<pb::Filter> {
    let (binding, index, action) = winner(bindings)?;
    let weights = binding.route.spec.rules[index]
        .backend_refs
        .iter()
        .map(|backend| backend.weight.unwrap_or(1));
    let clusters: Vec<_> = (action
        .backends
        .iter()
        .zip(weights)
        .filter(|(_, weight)| *weight > 0))
    .map(|(cluster, weight)| {
        let name = cluster
            .as_ref()
            .map_or(NO_CLUSTER, |cluster| &cluster.name)
            .to_owned();
        tcp_proxy::weighted_cluster::ClusterWeight {
            name,
            weight,
            ..Default::default()
        }
    })
    .collect();
    if clusters.is_empty() {
        return None;
    }
    let proxy = TcpProxy {
        stat_prefix: stat_prefix(listener),
        cluster_specifier: Some(tcp_proxy::ClusterSpecifier::WeightedClusters(
            tcp_proxy::WeightedCluster { clusters },
        )),
        idle_timeout: listener
            .client
            .as_ref()
            .and_then(|client| written_duration(&client.timeout.tcp.idle_timeout)),
        access_log: context.telemetry.request_logs.clone(),
        ..Default::default()
    };
    filter("envoy.filters.network.tcp_proxy", any(proxy))
}

fn udp_proxy(context: &Context, listener: &Listener) -> Option<pb::ListenerFilter> {
    let (_, bindings) = context.proxy.hosts_of(&listener.id).next()?;
    let cluster = winner(bindings)?.2.backends.first()?.as_ref()?;
    let route = TypedExtensionConfig {
        name: "route".into(),
        typed_config: Some(any(Route {
            cluster: cluster.name.to_string(),
        })),
    };
    let always = matcher::matcher::OnMatch {
        on_match: Some(matcher::matcher::on_match::OnMatch::Action(route)),
        ..Default::default()
    };
    let config = UdpProxyConfig {
        stat_prefix: stat_prefix(listener),
        route_specifier: Some(RouteSpecifier::Matcher(matcher::Matcher {
            on_no_match: Some(always.into()),
            ..Default::default()
        })),
        access_log: context.telemetry.request_logs.clone(),
        ..Default::default()
    };
    Some(listener_filter(
        "envoy.filters.udp_listener.udp_proxy",
        any(config),
    ))
}
