//! One listener: its route kinds, its certificates, and whether an earlier one is in its way.

use super::{
    policies::{Applicable, Protection},
    reader::Reader,
    tls::{self, CaReasons},
};
use crate::{
    api::{GATEWAY_GROUP, Kind, Meta, gateway},
    features,
    model::{ClientCa, Listener, Problem, ports::Protocol, reason},
    policy::Target,
};

const CA_REASONS: CaReasons = CaReasons {
    kind: reason::INVALID_CA_CERTIFICATE_KIND,
    content: reason::INVALID_CA_CERTIFICATE_REF,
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
        locked: None,
        certificates: Vec::new(),
        client_ca: None,
        client: None,
        effects: features::listener_defaults(),
    };
    let rivals: Vec<_> = earlier
        .iter()
        .filter(|other| other.holds_port() && other.socket() == listener.socket())
        .collect();

    let mut chain = vec![Target {
        kind,
        meta: parent,
        section: Some(&spec.name),
    }];
    if kind != Kind::Gateway {
        chain.push(Target {
            kind: Kind::Gateway,
            meta: &gateway.meta,
            section: None,
        });
    }
    let policies = Applicable::to(reader, &chain, &gateway.meta);
    apply_policies(reader, &policies, rivals.first().copied(), &mut listener);

    if listener.terminates_tls() {
        resolve_certificates(reader, &mut listener);
    }
    if protocol == Some(Protocol::Https) {
        resolve_client_ca(reader, gateway, &mut listener);
    }
    restrict_kinds(&mut listener);
    let refusal = match protocol {
        Some(protocol) => conflict(&listener, protocol, &rivals)
            .or_else(|| sibling_conflict(&listener, protocol, &gateway.spec.listeners)),
        None => Some(
            Problem::new(
                reason::UNSUPPORTED_PROTOCOL,
                format!("{} is not supported", spec.protocol),
            )
            .at("protocol"),
        ),
    };
    if refusal.is_some() {
        listener.refusal = refusal;
    }
    listener
}

/// `senior` is the first listener on the same port, if that is another.
fn apply_policies(
    reader: &mut Reader,
    policies: &Applicable,
    senior: Option<&Listener>,
    listener: &mut Listener,
) {
    // This sets their status, which must not wait for a first route.
    policies.backend_traffic(reader);
    if let Protection::Locked(problem) = policies.protection(reader, listener.speaks_http()) {
        listener.locked = Some(problem);
    }
    let client = policies.client_traffic(reader, listener, senior);
    listener.effects = client.effects;
    listener.client = client.as_written;
    if client.locked.is_some() {
        listener.locked = client.locked;
    }
}

fn restrict_kinds(listener: &mut Listener) {
    let asked = &listener.spec.allowed_routes.kinds;
    if asked.is_empty() {
        return;
    }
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
            "{} cannot attach to a {} listener",
            other.kind, listener.spec.protocol
        );
        listener.unresolved.get_or_insert(
            Problem::new(reason::INVALID_ROUTE_KINDS, message).at("allowedRoutes.kinds"),
        );
    }
    listener
        .kinds
        .retain(|kind| asked.iter().any(|asked| is(asked, kind)));
}

fn resolve_certificates(reader: &mut Reader, listener: &mut Listener) {
    let references = listener
        .spec
        .tls
        .as_ref()
        .map_or(&[][..], |tls| &tls.certificate_refs);
    let (kind, parent) = &listener.parent;
    if references.is_empty() {
        listener.unresolved = Some(
            Problem::new(reason::INVALID_CERTIFICATE_REF, "required").at("tls.certificateRefs"),
        );
    }
    for (index, reference) in references.iter().enumerate() {
        match tls::certificate(
            reader,
            (*kind, &parent.namespace),
            reference,
            reason::INVALID_CERTIFICATE_REF,
        ) {
            Ok(certificate) if listener.certificates.contains(&certificate) => {}
            Ok(certificate) => listener.certificates.push(certificate),
            Err(problem) => {
                listener
                    .unresolved
                    .get_or_insert(problem.at(&format!("tls.certificateRefs[{index}]")));
            }
        }
    }
}

fn resolve_client_ca(reader: &mut Reader, gateway: &gateway::Gateway, listener: &mut Listener) {
    const FIELD: &str = "spec.tls.frontend";
    let Some(validation) = gateway
        .spec
        .tls
        .as_ref()
        .and_then(|tls| tls.frontend.validation(listener.spec.port))
    else {
        return;
    };
    let from = (Kind::Gateway, &*gateway.meta.key.namespace);
    let bundle = tls::ca_bundle(reader, from, &validation.ca_certificate_refs, &CA_REASONS);
    if let Some(problem) = bundle.unresolved {
        listener.unresolved.get_or_insert(problem.at(FIELD));
    }
    if bundle.pem.is_empty() {
        listener.refusal = Some(
            Problem::new(
                reason::NO_VALID_CA_CERTIFICATE,
                "no caCertificateRefs entry is valid",
            )
            .at(FIELD),
        );
    }
    listener.client_ca = Some(ClientCa {
        pem: bundle.pem,
        optional: validation.is_optional(),
    });
}

/// Within a Gateway neither of two conflicting listeners may win. In a ListenerSet the first does.
fn sibling_conflict(
    listener: &Listener,
    protocol: Protocol,
    siblings: &[gateway::Listener],
) -> Option<Problem> {
    let (parent_kind, _) = listener.parent;
    if protocol == Protocol::Udp || parent_kind != Kind::Gateway {
        return None;
    }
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

fn conflict(listener: &Listener, protocol: Protocol, rivals: &[&Listener]) -> Option<Problem> {
    for rival in rivals {
        let (reason, what) = if rival
            .protocol
            .is_some_and(|theirs| !theirs.shares_port_with(protocol))
        {
            (reason::PROTOCOL_CONFLICT, "another protocol")
        } else if rival.host() == listener.host() {
            (reason::HOSTNAME_CONFLICT, "this hostname")
        } else {
            continue;
        };
        return Some(Problem::new(
            reason,
            format!(
                "listener {} already has port {} with {what}",
                rival.id, rival.spec.port
            ),
        ));
    }
    None
}
