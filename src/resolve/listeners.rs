//! One listener: its route kinds, its certificates, and whether an earlier one is in its way.

use super::{
    policies::{Applicable, Target},
    reader::Reader,
    tls::{
        CaReasons, {self},
    },
};
use crate::{
    api::{GATEWAY_GROUP, Kind, Meta, gateway, policy::ClientTraffic},
    model::{ClientCa, Listener, Problem, ports::Protocol, reason},
};

fn route_kinds(protocol: Option<Protocol>) -> &'static [Kind] {
    match protocol {
        Some(Protocol::Http | Protocol::Https) => &[Kind::HTTPRoute, Kind::GRPCRoute],
        Some(Protocol::Tls) => &[Kind::TLSRoute],
        Some(Protocol::Tcp) => &[Kind::TCPRoute],
        Some(Protocol::Udp) => &[Kind::UDPRoute],
        None => &[],
    }
}

/// Resolves a listener of `parent`. `earlier` are the proxy's listeners that take precedence.
pub fn resolve(
    reader: &mut Reader,
    gateway: &gateway::Gateway,
    (kind, parent): (Kind, &Meta),
    spec: &gateway::Listener,
    earlier: &[Listener],
) -> Listener {
    let protocol = Protocol::parse(&spec.protocol);
    let section = Some(spec.name.as_str());
    let chain = [
        Target {
            kind,
            meta: parent,
            section,
        },
        Target {
            kind: Kind::Gateway,
            meta: &gateway.meta,
            section: None,
        },
    ];
    let policies = Applicable::to(
        reader,
        &chain[..if kind == Kind::Gateway { 1 } else { 2 }],
        &gateway.meta,
    );
    // Settles their status, which must not wait for a first route.
    policies.backend_traffic(reader);
    let prefix = if kind == Kind::Gateway { "" } else { "set/" };
    let mut listener = Listener {
        id: format!("{prefix}{}/{}", parent.key, spec.name).into(),
        parent: (kind, parent.key.clone()),
        gateway: gateway.meta.key.clone(),
        spec: spec.clone(),
        protocol,
        kinds: route_kinds(protocol).to_vec(),
        refusal: None,
        unresolved: None,
        locked: policies.lock(reader),
        certificates: Vec::new(),
        client_ca: None,
        client: None,
    };
    let senior = earlier
        .iter()
        .find(|other| other.holds_port() && other.socket() == listener.socket());
    listener.client = policies.client_traffic(reader, |policy| {
        senior
            .filter(|senior| !suits_port(policy, senior))
            .map(|senior| &*senior.id)
    });
    if listener.terminates_tls() {
        resolve_certificates(reader, &mut listener);
    }
    if protocol == Some(Protocol::Https) {
        resolve_client_ca(reader, gateway, &mut listener);
    }
    restrict_kinds(&mut listener);
    let unsupported = protocol.is_none().then(|| {
        Problem::new(
            reason::UNSUPPORTED_PROTOCOL,
            format!("protocol: {} is not supported", spec.protocol),
        )
    });
    listener.refusal = unsupported
        .or_else(|| conflict(&listener, earlier))
        .or_else(|| sibling_conflict(&listener, &gateway.spec.listeners))
        .or(listener.refusal.take());
    listener
}

/// What applies before the hostname is known is set by the port's first listener. For plain HTTP that is everything.
fn suits_port(policy: &ClientTraffic, senior: &Listener) -> bool {
    let theirs = senior.client.clone().unwrap_or_default();
    let port_wide = |policy: &ClientTraffic| {
        (
            policy.enable_proxy_protocol,
            policy.proxy_protocol.clone(),
            policy.connection.clone(),
            policy.timeout.tcp.connection_inspection_timeout.clone(),
        )
    };
    if senior.protocol == Some(Protocol::Http) {
        *policy == *theirs
    } else {
        port_wide(policy) == port_wide(&theirs)
    }
}

fn restrict_kinds(listener: &mut Listener) {
    let asked = &listener.spec.allowed_routes.kinds;
    let is = |asked: &gateway::GroupKind, kind: &Kind| {
        asked.kind == kind.name()
            && asked
                .group
                .as_deref()
                .is_none_or(|group| group == GATEWAY_GROUP)
    };
    if let Some(other) = asked
        .iter()
        .find(|asked| !listener.kinds.iter().any(|kind| is(asked, kind)))
    {
        let message = format!(
            "allowedRoutes.kinds: {} cannot attach to a {} listener",
            other.kind, listener.spec.protocol
        );
        listener
            .unresolved
            .get_or_insert(Problem::new(reason::INVALID_ROUTE_KINDS, message));
    }
    listener
        .kinds
        .retain(|kind| asked.is_empty() || asked.iter().any(|asked| is(asked, kind)));
}

fn resolve_certificates(reader: &mut Reader, listener: &mut Listener) {
    let references = listener
        .spec
        .tls
        .as_ref()
        .map_or(&[][..], |tls| &tls.certificate_refs);
    let from = (listener.parent.0, &*listener.parent.1.namespace);
    if references.is_empty() {
        listener.unresolved = Some(Problem::new(
            reason::INVALID_CERTIFICATE_REF,
            "tls.certificateRefs: required",
        ));
    }
    for (index, reference) in references.iter().enumerate() {
        match tls::certificate(reader, from, reference, reason::INVALID_CERTIFICATE_REF) {
            Ok(certificate) if listener.certificates.contains(&certificate) => {}
            Ok(certificate) => listener.certificates.push(certificate),
            Err(problem) => drop(
                listener
                    .unresolved
                    .get_or_insert(problem.at(&format!("tls.certificateRefs[{index}]"))),
            ),
        }
    }
}

fn resolve_client_ca(reader: &mut Reader, gateway: &gateway::Gateway, listener: &mut Listener) {
    let Some(validation) = gateway
        .spec
        .tls
        .as_ref()
        .and_then(|tls| tls.frontend.validation(listener.spec.port))
    else {
        return;
    };
    let reasons = CaReasons {
        kind: reason::INVALID_CA_CERTIFICATE_KIND,
        content: reason::INVALID_CA_CERTIFICATE_REF,
    };
    let (pem, problem) = tls::authorities(
        reader,
        (Kind::Gateway, &gateway.meta.key.namespace),
        &validation.ca_certificate_refs,
        &reasons,
    );
    listener.unresolved = listener
        .unresolved
        .take()
        .or(problem.map(|problem| problem.at("spec.tls.frontend")));
    if pem.is_empty() {
        listener.refusal = Some(Problem::new(
            reason::NO_VALID_CA_CERTIFICATE,
            "spec.tls.frontend: no caCertificateRefs entry is valid",
        ));
    }
    listener.client_ca = Some(ClientCa {
        pem,
        optional: validation.is_optional(),
    });
}

/// Within a Gateway neither of two conflicting listeners may win. In a ListenerSet the first does.
fn sibling_conflict(listener: &Listener, siblings: &[gateway::Listener]) -> Option<Problem> {
    let protocol = listener
        .protocol
        .filter(|protocol| *protocol != Protocol::Udp && listener.parent.0 == Kind::Gateway)?;
    let clashes = |other: Protocol| other != Protocol::Udp && !other.shares_port_with(protocol);
    let rival = siblings.iter().find(|other| {
        other.port == listener.spec.port && Protocol::parse(&other.protocol).is_some_and(clashes)
    })?;
    Some(Problem::new(
        reason::PROTOCOL_CONFLICT,
        format!(
            "listener {} has port {} with another protocol",
            rival.name, rival.port
        ),
    ))
}

fn conflict(listener: &Listener, earlier: &[Listener]) -> Option<Problem> {
    let protocol = listener.protocol?;
    let mut rivals = earlier
        .iter()
        .filter(|other| other.holds_port() && other.socket() == listener.socket());
    rivals.find_map(|other| {
        let clash = |reason, what| {
            Some(Problem::new(
                reason,
                format!(
                    "listener {} already has port {} with {what}",
                    other.id, other.spec.port
                ),
            ))
        };
        match other.protocol {
            Some(theirs) if !theirs.shares_port_with(protocol) => {
                clash(reason::PROTOCOL_CONFLICT, "another protocol")
            }
            _ if other.host() == listener.host() => {
                clash(reason::HOSTNAME_CONFLICT, "this hostname")
            }
            _ => None,
        }
    })
}
