//! One Envoy listener for each port.

use std::{collections::BTreeMap, sync::Arc};

use envoy_types::pb::{
    envoy::{
        config::{core::v3 as core, listener::v3 as pb},
        extensions::filters::{
            listener::tls_inspector::v3::TlsInspector,
            udp::udp_proxy::v3::{
                Route, UdpProxyConfig,
                udp_proxy_config::{HashPolicy, RouteSpecifier, hash_policy::PolicySpecifier},
            },
        },
    },
    xds::{
        core::v3::TypedExtensionConfig,
        r#type::matcher::v3::{Matcher, matcher},
    },
};

use super::{
    chain::{self, Managers},
    connection_manager::Transport,
    precedence,
    resource::Phase,
    telemetry::Telemetry,
};
use crate::{
    envoy::{Rope, address, any, encode, listener_filter, socket_address},
    model::{
        ANY_HOST, Binding, Listener, Proxy,
        ports::{Protocol, Socket},
    },
};

pub struct Port {
    /// Of Envoy's listener.
    pub name: Arc<str>,
    /// Of the TCP, TLS and UDP routes that are part of it.
    pub bindings: Vec<Arc<Binding>>,
}

/// The listener for each phase, if anything on the socket serves. It binds to `host` and `number`.
pub fn build(
    proxy: &Proxy,
    telemetry: &Telemetry,
    socket: Socket,
    host: &str,
    number: u16,
) -> Option<(Port, [Rope; 3])> {
    let on_port: Vec<_> = proxy.frame.listeners_on(socket).collect();
    let mut listener = bound_to(socket, host, number);
    let mut port = Port {
        name: listener.name.as_str().into(),
        bindings: Vec::new(),
    };
    if socket.udp && on_port.is_empty() {
        return Some((port, over_quic(proxy, telemetry, socket, listener)?));
    }
    let first_serving = on_port.iter().find(|listener| listener.is_serving())?;
    if socket.udp {
        let (_, bindings) = proxy.hosts_of(&first_serving.id).next()?;
        let binding = winner(bindings, ANY_HOST)?;
        listener.listener_filters = vec![udp_proxy(telemetry, first_serving, binding)?];
        port.bindings.push(binding.clone());
        let rope = Rope::of(&listener);
        return Some((port, Phase::ALL.map(|_| rope.clone())));
    }

    // What applies to the whole port is set by its first listener, even while that does not serve.
    let port_wide = &on_port[0].effects;
    port_wide.listener.port.merge_into(&mut listener);
    if matches!(
        first_serving.protocol,
        Some(Protocol::Https | Protocol::Tls)
    ) {
        listener.listener_filters.push(listener_filter(
            "envoy.filters.listener.tls_inspector",
            any(&inspector(&on_port)),
        ));
    }
    let mut managers = Managers::new(&proxy.frame, telemetry, Transport::Tcp);
    let mut chains = Vec::new();
    if first_serving.protocol == Some(Protocol::Http) {
        let filters = managers.filters(first_serving, port_wide);
        let start = chain::start(first_serving, ANY_HOST);
        chains.push(chain::in_each_phase(&start, filters));
    } else {
        for listener in on_port.iter().filter(|listener| listener.is_serving()) {
            if listener.is_closed {
                // Its routes refuse too, but they reach Envoy after it.
                let closing = chain::build(listener, listener.host(), Vec::new());
                chains.push(Phase::ALL.map(|_| closing.clone()));
            } else if listener.protocol == Some(Protocol::Https) {
                let filters = managers.filters(listener, &listener.effects);
                let start = chain::start(listener, listener.host());
                chains.push(chain::in_each_phase(&start, filters));
            } else {
                chains.extend(tcp_chains(proxy, telemetry, listener, &mut port));
            }
        }
    }
    Some((port, with_chains(&listener, &chains, telemetry)))
}

fn with_chains(listener: &pb::Listener, chains: &[[Rope; 3]], telemetry: &Telemetry) -> [Rope; 3] {
    let start = encode(listener);
    Phase::ALL.map(|phase| {
        let chains = chains.iter().map(|phases| phases[phase as usize].clone());
        let parts = chains.chain([telemetry.of_listener.clone()]);
        Rope::new(start.clone(), parts.collect())
    })
}

/// A change to it drains the whole port, so only the first listener's namespace has a say.
fn inspector(on_port: &[&Listener]) -> TlsInspector {
    let (_, first) = &on_port[0].parent;
    let mut inspector = TlsInspector::default();
    for listener in on_port {
        let (_, parent) = &listener.parent;
        if parent.namespace == first.namespace {
            let asked = &listener.effects.listener.tls.inspector;
            asked.merge_into(&mut inspector);
        }
    }
    inspector
}

/// HTTP/3 for the HTTPS listeners that have the number of the UDP `socket`. One that does not serve
/// it is safe from a wider one that does, whose route table answers 421 for it.
fn over_quic(
    proxy: &Proxy,
    telemetry: &Telemetry,
    socket: Socket,
    mut quic: pb::Listener,
) -> Option<[Rope; 3]> {
    let over_tcp = Socket {
        udp: false,
        ..socket
    };
    let mut managers = Managers::new(&proxy.frame, telemetry, Transport::Quic);
    let mut chains = Vec::new();
    for listener in proxy.frame.listeners_on(over_tcp) {
        if listener.serves_http3 && listener.is_serving() {
            let filters = managers.filters(listener, &listener.effects);
            let start = chain::start_over_quic(listener);
            chains.push(chain::in_each_phase(&start, filters));
        }
    }
    // The port's other settings are TCP's.
    let first = proxy.frame.listeners_on(over_tcp).next()?;
    let port_wide = first.effects.listener.port.decode();
    quic.per_connection_buffer_limit_bytes = port_wide.per_connection_buffer_limit_bytes;
    quic.udp_listener_config = Some(pb::UdpListenerConfig {
        quic_options: Some(pb::QuicProtocolOptions::default()),
        ..Default::default()
    });
    (!chains.is_empty()).then(|| with_chains(&quic, &chains, telemetry))
}

pub fn bound_to(socket: Socket, host: &str, number: u16) -> pb::Listener {
    let protocol = if socket.udp {
        core::socket_address::Protocol::Udp
    } else {
        core::socket_address::Protocol::Tcp
    };
    let bound = core::SocketAddress {
        protocol: protocol.into(),
        ipv4_compat: host == "::",
        ..socket_address(host, number)
    };
    pb::Listener {
        // Envoy cannot move a listener, so its address is in its name.
        name: format!("{}/{host}/{number}", protocol.as_str_name().to_lowercase()),
        address: Some(address(bound)),
        ..Default::default()
    }
}

/// The chains of a TCP or TLS listener. Their routes are added to `port`.
fn tcp_chains(
    proxy: &Proxy,
    telemetry: &Telemetry,
    listener: &Listener,
    port: &mut Port,
) -> Vec<[Rope; 3]> {
    // The listener's own hostname always has a chain, or its connections would fall to a wider
    // listener.
    let mut by_host = BTreeMap::from([(listener.host(), None)]);
    for (host, bindings) in proxy.hosts_of(&listener.id) {
        if proxy.frame.belongs_to(host, listener)
            && let Some(binding) = winner(bindings, host)
        {
            let rule = binding.rules.first();
            let filter = rule.and_then(|rule| chain::tcp_proxy(telemetry, listener, rule));
            by_host.insert(host, filter);
            port.bindings.push(binding.clone());
        }
    }
    let limit = chain::connection_limit(listener, &listener.effects);
    let in_each_phase = |(host, filter): (&str, Option<Rope>)| {
        let limit = limit.clone().filter(|_| filter.is_some());
        let chain = chain::build(listener, host, limit.into_iter().chain(filter).collect());
        Phase::ALL.map(|_| chain.clone())
    };
    by_host.into_iter().map(in_each_phase).collect()
}

fn winner<'a>(bindings: &'a [Arc<Binding>], host: &str) -> Option<&'a Arc<Binding>> {
    bindings
        .iter()
        .min_by_key(|binding| precedence::connection_rank(binding, host))
}

fn udp_proxy(
    telemetry: &Telemetry,
    listener: &Listener,
    binding: &Binding,
) -> Option<pb::ListenerFilter> {
    let action = binding.rules.first()?.action.as_ref()?;
    let cluster = action.backends.first()?.as_ref()?;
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
    let by_source = HashPolicy {
        policy_specifier: Some(PolicySpecifier::SourceIp(true)),
    };
    let hashes_source = cluster.settings().balancing.hashes_source_ip;
    let config = UdpProxyConfig {
        stat_prefix: listener.stat_prefix.to_string(),
        hash_policies: Vec::from_iter(hashes_source.then_some(by_source)),
        route_specifier: Some(RouteSpecifier::Matcher(Matcher {
            on_no_match: Some(always.into()),
            ..Default::default()
        })),
        access_log: telemetry.logs_of_udp_proxy(),
        ..Default::default()
    };
    Some(listener_filter(
        "envoy.filters.udp_listener.udp_proxy",
        any(&config),
    ))
}
