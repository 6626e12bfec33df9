//! One Envoy listener for each port.

use std::{collections::BTreeMap, sync::Arc};

use envoy_types::pb::{
    envoy::{
        config::{core::v3 as core, listener::v3 as pb},
        extensions::filters::{
            listener::tls_inspector::v3::TlsInspector,
            udp::udp_proxy::v3::{Route, UdpProxyConfig, udp_proxy_config::RouteSpecifier},
        },
    },
    xds::{
        core::v3::TypedExtensionConfig,
        r#type::matcher::v3::{Matcher, matcher},
    },
};

use super::{
    chain::{self, Managers},
    connection_manager::stat_prefix,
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
    let first_serving = on_port.iter().find(|listener| listener.is_serving())?;
    let mut listener = bound_to(socket, host, number);
    let mut port = Port {
        name: listener.name.as_str().into(),
        bindings: Vec::new(),
    };
    if socket.udp {
        let (_, bindings) = proxy.hosts_of(&first_serving.id).next()?;
        let binding = winner(bindings)?;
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
            any(&TlsInspector::default()),
        ));
    }
    let mut managers = Managers::new(proxy.frame.filter_row, telemetry);
    let mut chains = Vec::new();
    if first_serving.protocol == Some(Protocol::Http) {
        let filters = managers.filters(first_serving, port_wide);
        chains.push(chain::in_each_phase(first_serving, ANY_HOST, filters));
    } else {
        for listener in on_port.iter().filter(|listener| listener.is_serving()) {
            if listener.protocol == Some(Protocol::Https) {
                let filters = managers.filters(listener, &listener.effects);
                chains.push(chain::in_each_phase(listener, listener.host(), filters));
            } else {
                chains.extend(tcp_chains(proxy, telemetry, listener, &mut port));
            }
        }
    }
    let start = encode(&listener);
    let phases = Phase::ALL.map(|phase| {
        let chains = chains.iter().map(|phases| phases[phase as usize].clone());
        let parts = chains.chain([telemetry.of_listener.clone()]);
        Rope::new(start.clone(), parts.collect())
    });
    Some((port, phases))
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
            && let Some(binding) = winner(bindings)
        {
            let rule = binding.rules.first();
            let filter = rule.and_then(|rule| chain::tcp_proxy(telemetry, listener, rule));
            by_host.insert(host, filter);
            port.bindings.push(binding.clone());
        }
    }
    let in_each_phase = |(host, filter): (&str, Option<Rope>)| {
        let chain = chain::build(listener, host, filter.into_iter().collect());
        Phase::ALL.map(|_| chain.clone())
    };
    by_host.into_iter().map(in_each_phase).collect()
}

/// A connection can follow only one rule: the first of the oldest route.
fn winner(bindings: &[Arc<Binding>]) -> Option<&Arc<Binding>> {
    bindings.iter().min_by_key(|binding| binding.seniority())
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
    let config = UdpProxyConfig {
        stat_prefix: stat_prefix(listener),
        route_specifier: Some(RouteSpecifier::Matcher(Matcher {
            on_no_match: Some(always.into()),
            ..Default::default()
        })),
        access_log: telemetry.request_logs.clone(),
        ..Default::default()
    };
    Some(listener_filter(
        "envoy.filters.udp_listener.udp_proxy",
        any(&config),
    ))
}
