//! Backend references to clusters, and clusters to endpoints. All route kinds share this.

use std::{
    collections::BTreeSet,
    net::{IpAddr, SocketAddr},
    sync::Arc,
};

use super::{
    dependencies::Input,
    reader::Reader,
    tls::{
        CaReasons, {self},
    },
};
use crate::{
    api::{
        Kind, ObjectKey, Reference,
        backend::Port,
        policy::{BackendValidation, Body},
    },
    json::digest,
    model::{
        Cluster, Condition, Endpoints, Member, Parent, Problem, Settings, Upstream, UpstreamTls,
        reason,
    },
};

/// Who refers to a backend.
pub struct Referrer<'a> {
    pub kind: Kind,
    pub namespace: &'a str,
    pub gateway: &'a Parent,
    /// False when the client's own TLS passes through, or for UDP.
    pub may_use_tls: bool,
}

fn service_port<'a>(
    reader: &mut Reader<'a>,
    from: &Referrer,
    reference: &Reference,
) -> Result<(ObjectKey, &'a Port), Problem> {
    let key = reference.key(from.namespace);
    if reference.kind_or(Kind::Service) != Some(Kind::Service) {
        let what = format!("{} {key}", reference.kind.as_deref().unwrap_or("Service"));
        reader.lose(
            &from.gateway.gateway,
            format!("{what} is not a supported backend"),
        );
        return Err(Problem::new(
            reason::INVALID_KIND,
            format!("{what}: only Services are supported"),
        ));
    }
    reader.permit((from.kind, from.namespace), (Kind::Service, &key))?;
    reader.note(Input::Object(Kind::Service, &key));
    let (key, service) = reader.store.services.get_key_value(&key).ok_or_else(|| {
        Problem::new(
            reason::BACKEND_NOT_FOUND,
            reader.absent(Kind::Service, &key),
        )
    })?;
    // Its author could aim the proxy at any address, Envoy's own admin port included.
    if service.r#type.as_deref() == Some("ExternalName") {
        reader.lose(
            &from.gateway.gateway,
            format!("Service {key} is of type ExternalName"),
        );
        return Err(Problem::new(
            reason::INVALID_KIND,
            format!("Service {key}: type ExternalName is not supported"),
        ));
    }
    let udp = from.kind == Kind::UDPRoute;
    let port = service
        .ports
        .iter()
        .find(|port| Some(port.port) == reference.port && port.is_udp() == udp);
    let missing = || {
        format!(
            "Service {key} has no {} port {}",
            if udp { "UDP" } else { "TCP" },
            reference.port.unwrap_or_default()
        )
    };
    Ok((
        key.clone(),
        port.ok_or_else(|| Problem::new(reason::BACKEND_NOT_FOUND, missing()))?,
    ))
}

/// `Ok(None)` if the reference is sound but the backend's TLS cannot be set up. The policy's or
/// the Gateway's status says why.
pub fn cluster(
    reader: &mut Reader,
    from: &Referrer,
    reference: &Reference,
    base: &Upstream,
) -> Result<Option<Arc<Cluster>>, Problem> {
    let (service, port) = service_port(reader, from, reference)?;
    let mut upstream = base.clone();
    let speaks_http2 = matches!(
        port.app_protocol.as_deref(),
        Some("kubernetes.io/h2c" | "grpc" | "http2")
    );
    upstream.http2 = from.kind == Kind::GRPCRoute || (from.kind == Kind::HTTPRoute && speaks_http2);
    if let Some(tls) = from
        .may_use_tls
        .then(|| backend_tls(reader, &from.gateway.gateway, &service, &port.name))
        .flatten()
    {
        let (Some(tls), Ok(certificate)) = (tls, &from.gateway.client_certificate) else {
            return Ok(None);
        };
        upstream.tls = Some(tls.presenting(certificate.as_deref()));
    }
    Ok(Some(named(
        Box::new([(Some((service, port.port)), 1)]),
        upstream,
    )))
}

pub fn named(members: Box<[Member]>, upstream: Upstream) -> Arc<Cluster> {
    let upstream = (upstream != Upstream::default()).then(|| Box::new(upstream));
    let mut name = members
        .iter()
        .find_map(|(member, _)| member.as_ref())
        .map(|(service, port)| format!("{service}/{port}"))
        .unwrap_or_default();
    if upstream.is_some() {
        name = format!("{name}/{}", digest(format!("{members:?}{upstream:?}"), 16));
    }
    Arc::new(Cluster {
        name: name.into(),
        members,
        upstream,
    })
}

/// `None` if no BackendTLSPolicy applies, `Some(None)` if the one that applies is broken.
fn backend_tls(
    reader: &mut Reader,
    gateway: &ObjectKey,
    service: &ObjectKey,
    port_name: &str,
) -> Option<Option<UpstreamTls>> {
    let mut policies = reader.policies_in(&service.namespace);
    policies.retain(|policy| policy.spec.kind == Kind::BackendTLSPolicy);
    policies.sort_by_key(|policy| policy.meta.seniority());
    let mut chosen = None;
    for section in [Some(port_name), None] {
        let targets = |target: &Reference| {
            target.kind_or(Kind::Service) == Some(Kind::Service)
                && *target.name == *service.name
                && target.section_name.as_deref() == section
        };
        for (index, policy) in policies
            .iter()
            .filter(|policy| policy.spec.targets.iter().any(targets))
            .enumerate()
        {
            let (tls, unresolved) = match &policy.spec.body {
                Ok(Body::BackendTls(validation)) => {
                    validate(reader, &service.namespace, validation)
                }
                other => (
                    Err(Problem::new(
                        reason::INVALID,
                        other.clone().err().unwrap_or_default(),
                    )),
                    None,
                ),
            };
            let conflict = (index > 0).then(|| {
                Problem::new(
                    reason::CONFLICTED,
                    format!("an older BackendTLSPolicy targets Service {service}"),
                )
            });
            let conditions = vec![
                Condition::unless(Condition::ACCEPTED, conflict.or(tls.clone().err())),
                Condition::unless(Condition::RESOLVED_REFS, unresolved),
            ];
            reader.judge(
                (Kind::BackendTLSPolicy, &policy.meta.key),
                (Kind::Gateway, gateway),
                conditions,
            );
            chosen.get_or_insert(tls.ok());
        }
    }
    chosen
}

fn validate(
    reader: &mut Reader,
    namespace: &str,
    validation: &BackendValidation,
) -> (Result<UpstreamTls, Problem>, Option<Problem>) {
    let reasons = CaReasons {
        kind: reason::INVALID_KIND,
        content: reason::INVALID_CA_CERTIFICATE_REF,
    };
    let (pem, unresolved) = tls::authorities(
        reader,
        (Kind::BackendTLSPolicy, namespace),
        &validation.ca_certificate_refs,
        &reasons,
    );
    let ca = match validation.well_known.as_deref() {
        Some("System") => Ok(None),
        Some(other) => Err(Problem::new(
            reason::INVALID,
            format!("spec.validation.wellKnownCACertificates: {other} is not supported"),
        )),
        None if pem.is_empty() => Err(Problem::new(
            reason::NO_VALID_CA_CERTIFICATE,
            "spec.validation.caCertificateRefs: no entry is valid",
        )),
        None => Ok(Some(pem)),
    };
    let names = &validation.subject_alt_names;
    let tls = ca.map(|ca| UpstreamTls {
        hostname: validation.hostname.clone(),
        ca,
        dns_names: if names.is_empty() {
            vec![validation.hostname.clone()]
        } else {
            names
                .iter()
                .filter_map(|name| name.hostname.clone())
                .collect()
        },
        uris: names.iter().filter_map(|name| name.uri.clone()).collect(),
        client_certificate: None,
    });
    (
        tls,
        unresolved.map(|problem| problem.at("spec.validation.caCertificateRefs")),
    )
}

pub fn endpoints(reader: &mut Reader, cluster: &Cluster, settings: Option<&Settings>) -> Endpoints {
    let udp = cluster
        .upstream
        .as_ref()
        .is_some_and(|upstream| upstream.udp);
    let addresses = |(member, _): &Member| {
        member
            .as_ref()
            .and_then(|(service, port)| addresses(reader, service, *port, udp, settings))
            .unwrap_or_default()
    };
    cluster.members.iter().map(addresses).collect()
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
    let cluster_ip = service
        .cluster_ip
        .as_deref()
        .and_then(|ip| ip.parse::<IpAddr>().ok());
    if let Some(ip) = cluster_ip.filter(|_| settings.is_some_and(Settings::routes_to_cluster_ip)) {
        return Some(Box::new([SocketAddr::new(ip, number)]));
    }
    reader.note(Input::SlicesOf(key));
    let prefers_v6 = settings.is_some_and(Settings::prefers_ipv6);
    let mut all = BTreeSet::new();
    for slice in reader.store.slices.members(key) {
        let Some(target) = slice
            .ports
            .iter()
            .find(|target| target.name == port.name && target.port != 0)
        else {
            continue;
        };
        all.extend(slice.endpoints.iter().map(|(ip, ready)| {
            (
                (!ready, ip.is_ipv6() != prefers_v6),
                SocketAddr::new(*ip, target.port),
            )
        }));
    }
    // Terminating pods serve only while no other does, and a dual-stack pod counts once.
    let (best, _) = *all.first()?;
    Some(
        all.into_iter()
            .take_while(|(tier, _)| *tier == best)
            .map(|(_, address)| address)
            .collect(),
    )
}
