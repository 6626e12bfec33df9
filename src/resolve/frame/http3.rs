//! Which of the listeners that are asked to serve HTTP/3 can.

use std::collections::BTreeSet;

use crate::model::{Listener, ports::Protocol};

pub fn decide(listeners: &mut [Listener]) {
    let is_udp =
        |listener: &&Listener| listener.protocol == Some(Protocol::Udp) && listener.holds_port();
    let udp_ports: BTreeSet<_> = listeners
        .iter()
        .filter(is_udp)
        .map(Listener::port)
        .collect();
    for listener in listeners.iter_mut().filter(|listener| is_asked(listener)) {
        match obstacle(listener, &udp_ports) {
            Some(obstacle) => listener.warn(&format!("HTTP/3 is off, because {obstacle}")),
            None => listener.serves_http3 = true,
        }
    }
}

/// One that waits for its certificate counts, so that the Service has the port meanwhile.
pub fn is_asked(listener: &Listener) -> bool {
    listener.effects.listener.tls.offers_http3
        && listener.protocol == Some(Protocol::Https)
        && listener.holds_port()
        && !listener.is_closed
}

fn obstacle(listener: &Listener, udp_ports: &BTreeSet<u16>) -> Option<&'static str> {
    let mut certificates = listener.certificates.iter();
    if listener.client_ca.is_some() {
        Some("Envoy cannot apply the Gateway's spec.tls.frontend to it")
    } else if udp_ports.contains(&listener.port()) {
        Some("a UDP listener has its port")
    } else if certificates.any(|certificate| !certificate.details.suits_quic) {
        Some("Envoy needs certificates with RSA or P-256 keys for it")
    } else {
        None
    }
}
