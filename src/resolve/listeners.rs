//! One listener: its route kinds, its certificates, and whether an earlier one is in its way.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    frame::http3,
    policies::{Applicable, Carries, Protection},
    reader::Reader,
    tls::{self, CaReasons},
};
use crate::{
    api::{GATEWAY_GROUP, Kind, Meta, gateway},
    features,
    model::{
        CaBundle, ClientCa, Culprit, Listener, Problem, Staple,
        ports::{Protocol, Socket},
        reason,
    },
    policy::Target,
};

const CA_REASONS: CaReasons = CaReasons {
    kind: reason::INVALID_CA_CERTIFICATE_KIND,
    content: reason::INVALID_CA_CERTIFICATE_REF,
};

fn route_kinds(listener: &Listener) -> &'static [Kind] {
    match listener.protocol {
        Some(Protocol::Http | Protocol::Https) => &[Kind::HTTPRoute, Kind::GRPCRoute],
        Some(Protocol::Tls) if listener.terminates_tls() => &[Kind::TLSRoute, Kind::TCPRoute],
        Some(Protocol::Tls) => &[Kind::TLSRoute],
        Some(Protocol::Tcp) => &[Kind::TCPRoute],
        Some(Protocol::Udp) => &[Kind::UDPRoute],
        None => &[],
    }
}

/// A proxy's listeners so far. An earlier one takes precedence.
#[derive(Default)]
pub struct Lineup {
    pub listeners: Vec<Listener>,
    /// The position of the first listener that has a claim on each socket, and of the one for each
    /// hostname there.
    ports: BTreeMap<Socket, usize>,
    hosts: BTreeMap<(Socket, Box<str>), usize>,
    /// Of the first on each port that is asked to serve HTTP/3.
    http3: BTreeMap<u16, usize>,
    by_namespace: BTreeMap<Arc<str>, usize>,
}

impl Lineup {
    pub fn count_of(&self, namespace: &str) -> usize {
        self.by_namespace.get(namespace).copied().unwrap_or(0)
    }

    pub fn push(&mut self, listener: Listener) {
        let (_, parent) = &listener.parent;
        *self
            .by_namespace
            .entry(parent.namespace.clone())
            .or_default() += 1;
        if listener.holds_port() {
            let (socket, position) = (listener.socket(), self.listeners.len());
            self.ports.entry(socket).or_insert(position);
            self.hosts
                .insert((socket, listener.host().into()), position);
        }
        if http3::is_asked(&listener) {
            self.http3
                .entry(listener.port())
                .or_insert(self.listeners.len());
        }
        self.listeners.push(listener);
    }

    fn first_on(&self, socket: Socket) -> Option<&Listener> {
        Some(&self.listeners[*self.ports.get(&socket)?])
    }

    /// The listeners that could be in this one's way. All on a port can share it with the first.
    fn rivals(&self, listener: &Listener) -> impl Iterator<Item = &Listener> {
        let same_host = self.hosts.get(&(listener.socket(), listener.host().into()));
        let same_host = same_host.map(|position| &self.listeners[*position]);
        self.first_on(listener.socket())
            .into_iter()
            .chain(same_host)
    }
}

/// Resolves a listener of `parent`.
pub fn resolve(
    reader: &mut Reader,
    gateway: &gateway::Gateway,
    (kind, parent): (Kind, &Meta),
    spec: &gateway::Listener,
    earlier: &Lineup,
) -> Listener {
    let protocol = Protocol::parse(&spec.protocol);
    let prefix = if kind == Kind::Gateway { "" } else { "set/" };
    let mut listener = Listener {
        id: format!("{prefix}{}/{}", parent.key, spec.name).into(),
        parent: (kind, parent.key.clone()),
        gateway: gateway.meta.key.clone(),
        spec: spec.clone(),
        protocol,
        kinds: Vec::new(),
        refusal: None,
        unresolved: None,
        locked: None,
        certificates: Vec::new(),
        last_good: Vec::new(),
        client_ca: None,
        client: None,
        effects: features::listener_defaults(),
        is_closed: false,
        serves_http3: false,
        stat_prefix: "".into(),
        warnings: Vec::new(),
    };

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
    apply_policies(
        reader,
        &policies,
        earlier.first_on(listener.socket()),
        &mut listener,
    );

    if listener.terminates_tls() {
        resolve_certificates(reader, &mut listener);
    }
    if protocol == Some(Protocol::Https) {
        resolve_client_ca(reader, gateway, &mut listener);
        keep_gateways_validation(&mut listener);
    }
    check_default_host(&mut listener);
    listener.kinds = route_kinds(&listener).to_vec();
    restrict_kinds(&mut listener);
    let refusal = match protocol {
        Some(protocol) => conflict(&listener, protocol, earlier)
            .or_else(|| sibling_conflict(&listener, protocol, &gateway.spec.listeners))
            .or_else(|| http3_conflict(&listener, protocol, earlier))
            .or_else(|| rejection(reader, &listener)),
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

fn rejection(reader: &mut Reader, listener: &Listener) -> Option<Problem> {
    let is_it = |culprit: &Culprit| matches!(culprit, Culprit::Listener { id, spec } if *id == listener.id && **spec == listener.spec);
    Some(reader.rejection(is_it)?.problem(reason::INVALID, "it"))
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
    let carries = match listener.protocol {
        _ if listener.speaks_http() => Carries::Http,
        Some(Protocol::Udp) => Carries::Udp,
        _ => Carries::Tcp,
    };
    if let Protection::Locked(problem) = policies.protection(reader, carries) {
        listener.locked = Some(problem);
    }
    let client = policies.client_traffic(reader, listener, senior);
    listener.effects = client.effects;
    listener.client = client.as_written;
    listener.is_closed = client.is_closed;
    if client.locked.is_some() {
        listener.locked = client.locked;
    }
}

/// A policy's client validation replaces the Gateway's, but a tenant must not be able to let in
/// those whom the Gateway's owner keeps out. Envoy cannot apply both.
fn keep_gateways_validation(listener: &mut Listener) {
    if let Some(validation) = &listener.effects.listener.tls.validation
        && *validation.namespace != *listener.gateway.namespace
        && listener.client_ca.as_ref().is_some_and(|ca| !ca.optional)
    {
        let message = "traffic is refused because a ClientTrafficPolicy from another namespace \
                       cannot replace the Gateway's spec.tls.frontend with its tls.clientValidation";
        listener.locked = Some(Problem::new(reason::CONFLICTED, message));
        listener.is_closed = true;
    }
}

/// Envoy Gateway would take a route's hostname, and so drain the listener as routes change.
fn check_default_host(listener: &mut Listener) {
    let is_asked_for = listener.effects.listener.has_default_host && listener.speaks_http();
    if is_asked_for && listener.exact_host().is_none() {
        listener.warn("http1.http10.useDefaultHost has no effect without an exact hostname");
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
        let from = (*kind, &*parent.namespace);
        let certificate =
            match tls::certificate(reader, from, reference, reason::INVALID_CERTIFICATE_REF) {
                Ok(certificate) => Some(certificate),
                Err(unusable) => {
                    let (last_good, problem) = unusable.fall_back();
                    let problem = problem.at(&format!("tls.certificateRefs[{index}]"));
                    listener.unresolved.get_or_insert(problem);
                    listener.last_good.extend(last_good.clone());
                    last_good
                }
            };
        if let Some(certificate) = certificate
            && !listener.certificates.contains(&certificate)
        {
            listener.certificates.push(certificate);
        }
    }
    let mut certificates = listener.certificates.iter();
    if let Some(certificate) = certificates.find(|it| it.details.staple == Staple::Unusable) {
        let message = format!(
            "Secret {}: tls.ocsp-staple is not an OCSP response for tls.crt, and is left out",
            certificate.name
        );
        listener.warn(&message);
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
    let cas = tls::ca_bundle(reader, from, &validation.ca_certificate_refs, &CA_REASONS);
    if let Some(problem) = cas.unresolved {
        listener.unresolved.get_or_insert(problem.at(FIELD));
    }
    if cas.bundle.is_none() {
        let problem = Problem::new(
            reason::NO_VALID_CA_CERTIFICATE,
            "no caCertificateRefs entry is valid",
        );
        listener.refusal = Some(problem.at(FIELD));
    }
    let bundle = cas
        .bundle
        .unwrap_or_else(|| Arc::new(CaBundle::new(Vec::new())));
    listener.client_ca = Some(ClientCa {
        pem: bundle.short_text(),
        optional: validation.is_optional(),
        bundle,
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

/// A UDP listener takes the port from its own namespace's HTTP/3, but not from another's.
fn http3_conflict(listener: &Listener, protocol: Protocol, earlier: &Lineup) -> Option<Problem> {
    let rival = &earlier.listeners[*earlier.http3.get(&listener.port())?];
    let ((_, own), (_, theirs)) = (&listener.parent, &rival.parent);
    if protocol != Protocol::Udp || own.namespace == theirs.namespace {
        return None;
    }
    let message = format!(
        "listener {} already has port {} with HTTP/3",
        rival.id, rival.spec.port
    );
    Some(Problem::new(reason::PROTOCOL_CONFLICT, message))
}

fn conflict(listener: &Listener, protocol: Protocol, earlier: &Lineup) -> Option<Problem> {
    for rival in earlier.rivals(listener) {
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
