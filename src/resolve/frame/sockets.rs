//! The ports of a proxy's listeners, and the names of their statistics, which have those ports.

use std::collections::BTreeMap;

use crate::{
    api::Kind,
    compatibility::Compatibility,
    model::{
        Frame, Listener,
        ports::{self, Bound, Protocol, Socket},
    },
};

pub fn assign(frame: &mut Frame, earlier_ports: &[Bound]) {
    let mut named: BTreeMap<Socket, Protocol> = BTreeMap::new();
    for listener in &frame.listeners {
        let (parent_kind, _) = listener.parent;
        if let Some(protocol) = listener.protocol
            && (listener.holds_port() || parent_kind == Kind::Gateway)
        {
            // A port is named after the least of its protocols, whichever listener came first.
            let least = named.entry(listener.socket()).or_insert(protocol);
            *least = protocol.min(*least);
        }
        named.extend(listener.quic_socket().zip(listener.protocol));
    }
    let blueprint = &mut frame.blueprint;
    blueprint.ports = named.clone().into_iter().collect();
    // Only where it matters, or the record of each new port would change the frame once more.
    if let Some(settings) = &frame.settings
        && ports::reassign(named.into_keys(), settings, earlier_ports)
            != blueprint.container_ports(settings)
    {
        blueprint.earlier_ports = earlier_ports.to_vec();
    }
}

pub fn name_statistics(frame: &mut Frame) {
    let Some(settings) = &frame.settings else {
        return;
    };
    let container_ports = frame.blueprint.container_ports(settings);
    for listener in &mut frame.listeners {
        if let Some(protocol) = listener.protocol
            && let Some(bound) = container_ports.get(&listener.socket())
        {
            listener.stat_prefix =
                stat_prefix(frame.compatibility, listener, protocol, *bound).into();
        }
    }
}

fn stat_prefix(
    compatibility: Compatibility,
    listener: &Listener,
    protocol: Protocol,
    container_port: u16,
) -> String {
    let port = match (protocol, compatibility.udp_statistics()) {
        (Protocol::Udp, Some(shared)) => return shared.into(),
        (Protocol::Http | Protocol::Https, _) => {
            compatibility.port_in_statistics(listener.port(), container_port)
        }
        _ => compatibility.port_in_stream_statistics(listener.port(), container_port),
    };
    let names_mode = protocol == Protocol::Tls && compatibility.names_tls_modes();
    let mode = match (names_mode, listener.terminates_tls()) {
        (false, _) => "",
        (true, true) => "-terminate",
        (true, false) => "-passthrough",
    };
    format!("{}{mode}-{port}", protocol.name())
}
