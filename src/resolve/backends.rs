//! Backend references to clusters, and clusters to endpoints. All route kinds and policies share
//! this.

use std::{
    collections::BTreeSet,
    net::{IpAddr, SocketAddr},
    sync::Arc,
};

use super::{
    backend_tls::{self, BackendTls},
    dependencies::Input,
    reader::Reader,
};
use crate::{
    api::{Kind, ObjectKey, Reference, backend::Port},
    model::{Cluster, Endpoints, Parent, Problem, Settings, Upstream, UpstreamTls, reason},
};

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
}

pub enum BackendError {
    Unresolved(Problem),
    /// The reference is sound, but the BackendTLSPolicy or the Gateway's client certificate is not.
    BrokenTls(Problem),
}

pub fn cluster(
    reader: &mut Reader,
    from: &Referrer,
    reference: &Reference,
    base: &Upstream,
) -> Result<Arc<Cluster>, BackendError> {
    let (service, port) =
        service_port(reader, from, reference).map_err(BackendError::Unresolved)?;
    let mut upstream = base.clone();
    upstream.http2 = match from.kind {
        Kind::GRPCRoute => true,
        Kind::TLSRoute | Kind::TCPRoute | Kind::UDPRoute => false,
        _ => matches!(
            port.app_protocol.as_deref(),
            Some("kubernetes.io/h2c" | "grpc" | "http2")
        ),
    };
    if from.may_use_tls {
        upstream.tls = tls(reader, from.gateway, &service, port)?;
    }
    Ok(reader.cluster(service, port.port, upstream))
}

fn service_port<'a>(
    reader: &mut Reader<'a>,
    from: &Referrer,
    reference: &Reference,
) -> Result<(ObjectKey, &'a Port), Problem> {
    let key = reference.key(from.namespace);
    if reference.kind_or(Kind::Service) != Some(Kind::Service) {
        let what = format!("{} {key}", reference.kind.as_deref().unwrap_or("Service"));
        from.note_unsupported(reader, format!("{what} is not a supported backend"));
        return Err(Problem::new(
            reason::INVALID_KIND,
            format!("{what}: only Services are supported"),
        ));
    }
    reader.permit((from.kind, from.namespace), (Kind::Service, &key))?;
    reader.note(Input::Object(Kind::Service, &key));
    // The store's own key, whose strings the cluster then shares.
    let Some((key, service)) = reader.store.services.get_key_value(&key) else {
        return Err(Problem::new(
            reason::BACKEND_NOT_FOUND,
            reader.absent(Kind::Service, &key),
        ));
    };
    // Its author could aim the proxy at any address, Envoy's own admin port included.
    if service.r#type.as_deref() == Some("ExternalName") {
        from.note_unsupported(reader, format!("Service {key} is of type ExternalName"));
        return Err(Problem::new(
            reason::INVALID_KIND,
            format!("Service {key}: type ExternalName is not supported"),
        ));
    }
    let udp = from.kind == Kind::UDPRoute;
    let Some(port) = service
        .ports
        .iter()
        .find(|port| Some(port.port) == reference.port && port.is_udp() == udp)
    else {
        let protocol = if udp { "UDP" } else { "TCP" };
        let message = format!(
            "Service {key} has no {protocol} port {}",
            reference.port.unwrap_or_default()
        );
        return Err(Problem::new(reason::BACKEND_NOT_FOUND, message));
    };
    Ok((key.clone(), port))
}

fn tls(
    reader: &mut Reader,
    gateway: Option<&Parent>,
    service: &ObjectKey,
    port: &Port,
) -> Result<Option<UpstreamTls>, BackendError> {
    let tls = match backend_tls::resolve(
        reader,
        gateway.map(|gateway| &gateway.gateway),
        service,
        &port.name,
    ) {
        BackendTls::Plain => return Ok(None),
        BackendTls::Broken(problem) => return Err(BackendError::BrokenTls(problem)),
        BackendTls::Verified(tls) => tls,
    };
    match gateway.map(|gateway| &gateway.client_certificate) {
        Some(Ok(certificate)) => Ok(Some(tls.presenting(certificate.as_deref()))),
        Some(Err(problem)) => Err(BackendError::BrokenTls(problem.clone())),
        None => Ok(Some(tls)),
    }
}

pub fn endpoints(reader: &mut Reader, cluster: &Cluster, settings: Option<&Settings>) -> Endpoints {
    let udp = cluster
        .upstream
        .as_ref()
        .is_some_and(|upstream| upstream.udp);
    let mut all = Vec::with_capacity(cluster.members.len());
    for (service, _) in &cluster.members {
        let addresses = service
            .as_ref()
            .and_then(|(service, port)| addresses(reader, service, *port, udp, settings));
        all.push(addresses.unwrap_or_default());
    }
    all.into()
}

/// Only the endpoints of the least tier are used.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Tier {
    /// Terminating pods serve only while no other does.
    is_terminating: bool,
    /// A dual-stack pod counts once.
    is_other_family: bool,
}

fn addresses(
    reader: &mut Reader,
    key: &ObjectKey,
    number: u16,
    udp: bool,
    settings: Option<&Settings>,
) -> Option<Box<[SocketAddr]>> {
    reader.note(Input::Object(Kind::Service, key));
    let service = reader.store.services.get(key)?;
    let port = service
        .ports
        .iter()
        .find(|port| port.port == number && port.is_udp() == udp)?;
    if settings.is_some_and(Settings::routes_to_cluster_ip)
        && let Some(Ok(ip)) = service.cluster_ip.as_deref().map(str::parse::<IpAddr>)
    {
        return Some(Box::new([SocketAddr::new(ip, number)]));
    }
    reader.note(Input::SlicesOf(key));
    let prefers_ipv6 = settings.is_some_and(Settings::prefers_ipv6);
    let mut all = BTreeSet::new();
    for slice in reader.store.slices.members(key) {
        let Some(target) = slice
            .ports
            .iter()
            .find(|target| target.name == port.name && target.port != 0)
        else {
            continue;
        };
        for (ip, is_ready) in &slice.endpoints {
            let tier = Tier {
                is_terminating: !is_ready,
                is_other_family: ip.is_ipv6() != prefers_ipv6,
            };
            all.insert((tier, SocketAddr::new(*ip, target.port)));
        }
    }
    let (best, _) = *all.first()?;
    Some(
        all.into_iter()
            .take_while(|(tier, _)| *tier == best)
            .map(|(_, address)| address)
            .collect(),
    )
}
