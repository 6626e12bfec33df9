//! One of a collector's `backendRefs`.

use super::Resolver;
use crate::{
    api::{
        Kind, ObjectKey, Reference,
        backend::Port,
        envoy_proxy::{CollectorRef, Location},
    },
    field_error::FieldError,
    model::{
        Collector, Host, Listed, Resolution, ServerName, Upstream,
        settings::{Export, Signal},
    },
    policy::Lookup,
    resolve::{
        backend_object,
        backend_tls::{self, BackendTls},
        backends::{self, BackendError, Destination, Referrer},
        dependencies::Input,
        frame::authors::kind_of,
    },
};

/// For a Backend that does not say what it is called.
const ANY_COLLECTOR: &str = "collector";

fn key_of(reference: &CollectorRef) -> ObjectKey {
    let namespace = reference.namespace.as_deref().unwrap_or("default");
    ObjectKey::new(namespace, &reference.name)
}

fn first_service<'a>(location: &Location<'a>) -> Option<&'a CollectorRef> {
    let first = location.references.first();
    first.filter(|first| first.is_service())
}

impl<'store> Resolver<'_, 'store> {
    /// What exports have as their Host. It is in listeners, so whether TLS is valid has no say.
    pub fn authority(&mut self, location: &Location) -> String {
        let named = match Collector::at(location, &self.reader.installation.cluster_domain) {
            Some(first) => Some(first.authority().to_owned()),
            None => location
                .references
                .first()
                .and_then(|first| self.name_of_backend(first)),
        };
        let is_valid = |name: &String| name.bytes().all(|byte| byte.is_ascii_graphic());
        named
            .filter(is_valid)
            .unwrap_or_else(|| ANY_COLLECTOR.into())
    }

    fn name_of_backend(&mut self, reference: &CollectorRef) -> Option<String> {
        let key = key_of(reference);
        if kind_of(reference.kind.as_deref()) != Some(Kind::Backend) {
            return None;
        }
        let target = (Kind::Backend, key.clone());
        self.authors.permitted(self.reader, &target).ok()?;
        let spec = self.reader.spec(Kind::Backend, &key).ok()?;
        let backend = backend_object::read(&spec, &key.namespace).ok()?;
        let first = backend.listed.hosts.first()?;
        let of_endpoint = || match &first.hostname {
            Some(hostname) => hostname.clone(),
            None if backend.listed.has_names() => first.address.trim_end_matches('.').into(),
            None => format!("{}.{}", key.name, key.namespace),
        };
        let sni = backend.tls.as_ref().and_then(|tls| tls.sni.clone());
        Some(sni.unwrap_or_else(of_endpoint))
    }

    /// Whether the first entry is a Service that a BackendTLSPolicy applies to, valid or not.
    pub fn has_secured_service(&mut self, location: &Location) -> bool {
        let Some(reference) = first_service(location) else {
            return false;
        };
        let key = key_of(reference);
        if let Some(port) = self.port(reference) {
            let tls = backend_tls::resolve(self.reader, None, (Kind::Service, &key), &port.name);
            return !matches!(tls, BackendTls::Plain);
        }
        // With no name for the port, any policy may be meant for it.
        let policies = self.reader.policies(&Lookup::Naming(Kind::Service, key));
        let mut kinds = policies.iter().map(|policy| policy.key.kind);
        kinds.any(|kind| kind == Kind::BackendTLSPolicy)
    }

    fn port(&mut self, reference: &CollectorRef) -> Option<&'store Port> {
        let key = key_of(reference);
        self.reader.note(Input::Object(Kind::Service, &key));
        let mut ports = self.reader.store.services.get(&key)?.ports.iter();
        ports.find(|port| Some(port.port) == reference.port && !port.is_udp())
    }

    fn is_external(&self, key: &ObjectKey) -> bool {
        let service = self.reader.store.services.get(key);
        service.is_some_and(|service| service.r#type.as_deref() == Some("ExternalName"))
    }

    /// Of a first Service, whose DNS name is tried all the same.
    pub(super) fn note_if_missing(&mut self, export: &Export) {
        let Some(reference) = first_service(&export.location) else {
            return;
        };
        let key = key_of(reference);
        if self.port(reference).is_some()
            || self.is_external(&key)
            || !self.reader.installation.watches(&key.namespace)
        {
            return;
        }
        let message = if self.reader.store.services.contains_key(&key) {
            let port = reference.port.unwrap_or_default();
            format!("Service {key} has no TCP port {port}")
        } else {
            self.reader.absent(Kind::Service, &key)
        };
        let remark = FieldError::new("backendRefs[0]", message).within(&export.signal.path());
        self.findings.remarks.push(remark);
    }

    /// Its `host`, or the DNS name of its first Service.
    pub(super) fn by_name(&self, location: &Location, upstream: &Upstream) -> Option<Destination> {
        let collector = Collector::at(location, &self.reader.installation.cluster_domain)?;
        let host = Host {
            address: collector.host,
            port: collector.port,
            ..Host::default()
        };
        Some(Destination {
            kind: Kind::Service,
            key: first_service(location).map(key_of).unwrap_or_default(),
            port: collector.port,
            upstream: upstream.clone(),
            resolution: Resolution::Dns,
            listed: Some(Listed::new(vec![host])),
            is_fallback: false,
            is_guarded: false,
        })
    }

    pub(super) fn entry(
        &mut self,
        export: &Export,
        index: usize,
        upstream: &Upstream,
    ) -> Result<Destination, String> {
        let reference = &export.location.references[index];
        let key = key_of(reference);
        let kind = kind_of(reference.kind.as_deref()).ok_or("must be a Service or a Backend")?;
        let mut found = if index > 0 || kind != Kind::Service {
            let author = self.authors.permitted(self.reader, &(kind, key))?;
            self.destination(&author, kind, reference, upstream)?
        } else if self.port(reference).is_some() && !self.is_external(&key) {
            // It needs no grant, since `host` could name it as well.
            self.destination(&key.namespace, kind, reference, upstream)?
        } else {
            self.without_endpoints(export, upstream)?
        };
        // Envoy would not run the guard of a cluster that the bootstrap's leads to.
        if found.is_guarded && matches!(export.signal, Signal::Metrics { .. }) {
            backends::look_up_here(self.reader, &mut found);
        }
        found.upstream.http2 |= export.speaks_grpc;
        found.is_fallback |= reference.fallback.unwrap_or_default();
        Ok(found)
    }

    /// A first Service that is an ExternalName, is not watched, or is missing.
    fn without_endpoints(
        &mut self,
        export: &Export,
        upstream: &Upstream,
    ) -> Result<Destination, String> {
        let location = &export.location;
        let mut found = self.by_name(location, upstream).ok_or("needs a port")?;
        let is_missing = self.reader.installation.watches(&found.key.namespace)
            && !self.reader.store.services.contains_key(&found.key);
        if is_missing && location.references.len() > 1 {
            return Err(self.reader.absent(Kind::Service, &found.key));
        }
        self.note_if_missing(export);
        if self.has_secured_service(location) {
            let port = self.port(&location.references[0]);
            let section = port.map_or("", |port| &port.name);
            let (gateway, target) = (&self.gateway.gateway, (Kind::Service, &found.key));
            found.upstream.tls =
                match backend_tls::resolve(self.reader, Some(gateway), target, section) {
                    BackendTls::Verified(tls) => Some(tls),
                    BackendTls::Broken(problem) => return Err(broken_tls(&problem.message)),
                    BackendTls::Plain => return Err(broken_tls("the Service lacks its port")),
                };
        }
        Ok(found)
    }

    fn destination(
        &mut self,
        author: &str,
        kind: Kind,
        reference: &CollectorRef,
        upstream: &Upstream,
    ) -> Result<Destination, String> {
        let from = Referrer {
            kind: Kind::EnvoyProxy,
            namespace: author,
            gateway: Some(self.gateway),
            may_use_tls: true,
        };
        let reference = Reference {
            port: reference.port,
            ..Reference::to(kind, &key_of(reference))
        };
        let mut found = match backends::resolve(self.reader, &from, &reference, upstream) {
            Ok(found) => found,
            Err(BackendError::Unresolved(problem)) => return Err(problem.message),
            Err(BackendError::BrokenTls(problem)) => return Err(broken_tls(&problem.message)),
        };
        if let Some(tls) = &mut found.upstream.tls {
            // All entries share one Host, so each endpoint is asked for its own name.
            if tls.options.server_name == ServerName::OfRequest {
                let mut hosts = found.listed.iter().flat_map(|listed| &listed.hosts);
                let is_named = found.listed.iter().any(|listed| listed.has_names())
                    || hosts.all(|host| host.hostname.is_some());
                if is_named {
                    tls.options.server_name = ServerName::OfEndpoint;
                } else {
                    tls.options.server_name = ServerName::Fixed;
                }
            }
            // In a fleet, no Gateway may bring the EnvoyProxy's certificate.
            if tls.own_certificate.is_none() {
                tls.own_certificate = self.gateway.client_certificate.clone().ok().flatten();
            }
        }
        Ok(found)
    }
}

fn broken_tls(reason: &str) -> String {
    format!("its TLS settings are not valid: {reason}")
}
