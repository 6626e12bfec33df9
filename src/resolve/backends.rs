//! What a backend reference leads to. All route kinds and policies share this.

mod service;
mod tls;

use std::sync::Arc;

use super::{
    backend_object::{self, Backend},
    names::{Answer, Name},
    reader::Reader,
};
use crate::{
    api::{Kind, ObjectKey, Reference},
    model::{Condition, FILTERS_ADDRESSES, Listed, Parent, Problem, Resolution, Upstream, reason},
};

const IS_OFF: &str = "Backends are off; the installer can set features.backend";

/// Who refers to a backend.
pub struct Referrer<'a> {
    pub kind: Kind,
    pub namespace: &'a str,
    /// `None` for a policy, which is compiled once for all Gateways.
    pub gateway: Option<&'a Parent>,
    /// False when the client's own TLS passes through, or for UDP.
    pub may_use_tls: bool,
}

impl Referrer<'_> {
    pub fn note_unsupported(&self, reader: &mut Reader, what: String) {
        if let Some(gateway) = self.gateway {
            reader.note_unsupported(&gateway.gateway, what);
        }
    }

    fn speaks_http(&self) -> bool {
        !matches!(self.kind, Kind::TLSRoute | Kind::TCPRoute | Kind::UDPRoute)
    }

    /// `is_offered` is whether the backend says that it speaks HTTP/2.
    fn speaks_http2(&self, is_offered: bool) -> bool {
        self.kind == Kind::GRPCRoute || (self.speaks_http() && is_offered)
    }
}

pub enum BackendError {
    Unresolved(Problem),
    /// The reference is sound, but the BackendTLSPolicy or the Gateway's client certificate is not.
    BrokenTls(Problem),
}

impl From<Problem> for BackendError {
    fn from(problem: Problem) -> Self {
        Self::Unresolved(problem)
    }
}

/// A Service's port or a Backend, and how to speak to it.
#[derive(Clone)]
pub struct Destination {
    pub kind: Kind,
    pub key: ObjectKey,
    /// Zero for a Backend, whose endpoints have their own.
    pub port: u16,
    pub upstream: Upstream,
    pub resolution: Resolution,
    /// `None` for the addresses in a Service's EndpointSlices.
    pub listed: Option<Arc<Listed>>,
    pub is_fallback: bool,
    /// Its requests are refused if a name has led to a local address.
    pub is_guarded: bool,
}

pub fn resolve(
    reader: &mut Reader,
    from: &Referrer,
    reference: &Reference,
    base: &Upstream,
) -> Result<Destination, BackendError> {
    let key = reference.key(from.namespace);
    let mut destination = match reference.kind_or(Kind::Service) {
        Some(Kind::Service) => service::resolve(reader, from, &key, reference.port, base)?,
        Some(Kind::Backend) => of_backend(reader, from, key, reference.port, base)?,
        _ => {
            let what = format!("{} {key}", reference.kind.as_deref().unwrap_or("Service"));
            from.note_unsupported(reader, format!("{what} is not a supported backend"));
            let message = format!("{what}: only Services and Backends are supported");
            return Err(Problem::new(reason::INVALID_KIND, message).into());
        }
    };
    if destination.resolution != Resolution::Eds {
        allow_names(reader, from, &mut destination)?;
    }
    Ok(destination)
}

/// A name can lead anywhere, so something has to check where: Envoy if it can, or else we do.
fn allow_names(
    reader: &mut Reader,
    from: &Referrer,
    destination: &mut Destination,
) -> Result<(), Problem> {
    let family = from
        .gateway
        .and_then(|gateway| gateway.backend_defaults.dns_family);
    destination.upstream = std::mem::take(&mut destination.upstream).with_settings(|settings| {
        settings.discovery.dns_family = settings.discovery.dns_family.or(family);
    });
    let settings = destination.upstream.cluster_settings();
    let is_probed = settings.active_check.is_some() || settings.balancing.asks_endpoints;
    // An Envoy that would ignore a dynamic cluster's filter of addresses rejects its guard.
    destination.is_guarded =
        destination.resolution == Resolution::Dynamic || (from.speaks_http() && !is_probed);
    let obstacle = if destination.is_guarded {
        let is_too_old = reader.is_envoy_older_than(FILTERS_ADDRESSES);
        is_too_old.then(|| format!("DNS names need Envoy {FILTERS_ADDRESSES} or later"))
    } else {
        let is_off = !reader.installation.enable_backend;
        is_off.then(|| "DNS names need features.backend for TCP, TLS, UDP, active health checks and out-of-band reports".into())
    };
    if let Some(obstacle) = obstacle {
        let message = format!("{} {}: {obstacle}", destination.kind, destination.key);
        from.note_unsupported(reader, message.clone());
        return Err(Problem::new(reason::UNSUPPORTED_VALUE, message));
    }
    if !destination.is_guarded {
        let (kind, key) = (destination.kind, &destination.key);
        from.note_unsupported(
            reader,
            format!("{kind} {key}: the controller resolves its names, not the proxy"),
        );
        look_up_here(reader, destination);
    }
    Ok(())
}

/// Has the controller resolve its names. Until it has, the unit's result stays as it was, or a
/// change of name would fail requests.
pub fn look_up_here(reader: &mut Reader, destination: &mut Destination) {
    destination.resolution = Resolution::Eds;
    destination.is_guarded = false;
    let discovery = destination.upstream.cluster_settings().discovery;
    for host in destination.listed.iter().flat_map(|listed| &listed.hosts) {
        let name = Name::new(&destination.key.namespace, &host.address, discovery);
        if *reader.addresses(&name) == Answer::Awaited {
            reader.notes.awaited_names.push(name);
        }
    }
}

fn of_backend(
    reader: &mut Reader,
    from: &Referrer,
    key: ObjectKey,
    port: Option<u16>,
    base: &Upstream,
) -> Result<Destination, BackendError> {
    reader.permit((from.kind, from.namespace), (Kind::Backend, &key))?;
    let backend = checked_backend(reader, from, &key)?;
    for field in &backend.unknown {
        from.note_unsupported(reader, format!("Backend {key}: {field}"));
    }
    let has_a_name_to_resolve = matches!(
        from.kind,
        Kind::HTTPRoute | Kind::GRPCRoute | Kind::TLSRoute
    );
    if backend.resolution == Resolution::Dynamic && !has_a_name_to_resolve {
        let message = format!(
            "Backend {key}: a {} cannot use a DynamicResolver",
            from.kind
        );
        return Err(Problem::new(reason::UNSUPPORTED_VALUE, message).into());
    }
    let mut upstream = base.clone();
    upstream.http2 = from.speaks_http2(backend.speaks_http2);
    if from.may_use_tls {
        // As in Envoy Gateway, a BackendTLSPolicy's section is the number in the reference.
        let section = port.map(|port| port.to_string()).unwrap_or_default();
        upstream.tls = tls::towards(
            reader,
            from,
            (Kind::Backend, &key),
            &section,
            Some(&backend),
        )?;
    }
    Ok(Destination {
        kind: Kind::Backend,
        key,
        port: 0,
        upstream: for_websockets(upstream, backend.is_for_websockets),
        resolution: backend.resolution,
        listed: Some(backend.listed.clone()),
        is_fallback: backend.is_fallback,
        is_guarded: false,
    })
}

/// Also gives the Backend its status.
fn checked_backend(
    reader: &mut Reader,
    from: &Referrer,
    key: &ObjectKey,
) -> Result<Arc<Backend>, Problem> {
    let checked = if let Some(known) = reader.known.backends.get(key) {
        known.clone()
    } else {
        let spec = reader.spec(Kind::Backend, key);
        let spec = spec.map_err(|message| Problem::new(reason::BACKEND_NOT_FOUND, message))?;
        let checked = if reader.installation.enable_backend {
            backend_object::read(&spec, &key.namespace)
                .map(Arc::new)
                .map_err(|error| Problem::in_field(reason::INVALID, error))
        } else {
            Err(Problem::new(reason::DISABLED, IS_OFF))
        };
        let refusal = checked.as_ref().err().cloned();
        let mut conditions = vec![Condition::unless(Condition::ACCEPTED, refusal)];
        conditions.extend(
            checked
                .iter()
                .filter_map(|it| Condition::ignoring(&it.unknown)),
        );
        reader.set_status((Kind::Backend, key), (Kind::Backend, key), conditions);
        reader.known.backends.insert(key.clone(), checked.clone());
        checked
    };
    checked.map_err(|problem| {
        let message = format!("Backend {key}: {}", problem.message);
        from.note_unsupported(reader, message.clone());
        let is_off = problem.reason == reason::DISABLED;
        let reason = if is_off {
            reason::INVALID_KIND
        } else {
            reason::UNSUPPORTED_VALUE
        };
        Problem::new(reason, message)
    })
}

/// It matters only where ALPN would otherwise offer HTTP/2.
fn for_websockets(upstream: Upstream, is_for_websockets: bool) -> Upstream {
    if !is_for_websockets || upstream.tls.is_none() {
        return upstream;
    }
    upstream.with_settings(|settings| settings.http.is_for_websockets = true)
}
