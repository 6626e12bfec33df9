//! One proxy's encoded Envoy resources, kept up to date piece by piece.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{DefaultHasher, Hasher},
    sync::Arc,
};

use envoy_types::pb::envoy::config::route::v3::RouteConfiguration;
use prost::Message;

use super::{cluster, hosts, listener, telemetry::Telemetry, tls};
use crate::model::{Changes, Listener, Proxy, Settings, covers, ports::Protocol};

/// In the order of delivery.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Type {
    Cluster,
    Endpoints,
    Secret,
    Listener,
    Routes,
}

impl Type {
    pub const ALL: [Type; 5] = [
        Type::Cluster,
        Type::Endpoints,
        Type::Secret,
        Type::Listener,
        Type::Routes,
    ];

    pub fn url(self) -> &'static str {
        match self {
            Type::Cluster => "type.googleapis.com/envoy.config.cluster.v3.Cluster",
            Type::Endpoints => "type.googleapis.com/envoy.config.endpoint.v3.ClusterLoadAssignment",
            Type::Secret => "type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.Secret",
            Type::Listener => "type.googleapis.com/envoy.config.listener.v3.Listener",
            Type::Routes => "type.googleapis.com/envoy.config.route.v3.RouteConfiguration",
        }
    }
}

/// How far a pod has come in stopping. Each phase has listeners of its own.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub enum Phase {
    #[default]
    Serving,
    /// Each connection ends after its next request, so that clients move to other pods.
    Draining,
    /// Health checks fail as well, so that load balancers move too.
    Unhealthy,
}

impl Phase {
    fn of(draining: bool) -> Self {
        if draining {
            Self::Draining
        } else {
            Self::Serving
        }
    }
}

/// Versions come from content, so every replica agrees on them and a reconnect pushes nothing.
#[derive(Clone, Default, PartialEq)]
struct Resource {
    version: u64,
    bytes: Box<[u8]>,
}

impl Resource {
    fn of(message: &impl Message) -> Self {
        let bytes = message.encode_to_vec();
        let mut hasher = DefaultHasher::new();
        hasher.write(&bytes);
        Self {
            version: hasher.finish(),
            bytes: bytes.into(),
        }
    }
}

type Resources = BTreeMap<Arc<str>, Resource>;

#[derive(Default)]
pub struct Config {
    /// By type. A route table's entry holds only its header, and the sum of its parts' versions.
    resources: [Resources; 5],
    /// Counts changes by type, so that a stream can skip the types that have none.
    revisions: [u64; 5],
    draining_listeners: Resources,
    /// `None` if no listener has a health check.
    unhealthy_listeners: Option<Resources>,
    /// Each virtual host as a route table of its own: concatenated, they are the whole table.
    virtual_hosts: BTreeMap<Arc<str>, Resources>,
}

impl Config {
    pub fn revision(&self, r#type: Type) -> u64 {
        self.revisions[r#type as usize]
    }

    fn of_type(&self, r#type: Type, phase: Phase) -> &Resources {
        match (r#type, phase) {
            (Type::Listener, Phase::Draining) => &self.draining_listeners,
            (Type::Listener, Phase::Unhealthy) => self
                .unhealthy_listeners
                .as_ref()
                .unwrap_or(&self.draining_listeners),
            _ => &self.resources[r#type as usize],
        }
    }

    pub fn versions(&self, r#type: Type, draining: bool) -> impl Iterator<Item = (&Arc<str>, u64)> {
        self.versions_in(r#type, Phase::of(draining))
    }

    pub fn version(&self, r#type: Type, draining: bool, name: &str) -> Option<u64> {
        self.version_in(r#type, Phase::of(draining), name)
    }

    pub fn bytes(&self, r#type: Type, draining: bool, name: &str) -> Option<Vec<u8>> {
        self.bytes_in(r#type, Phase::of(draining), name)
    }

    pub(super) fn versions_in(
        &self,
        r#type: Type,
        phase: Phase,
    ) -> impl Iterator<Item = (&Arc<str>, u64)> {
        self.of_type(r#type, phase)
            .iter()
            .map(|(name, resource)| (name, resource.version))
    }

    pub(super) fn version_in(&self, r#type: Type, phase: Phase, name: &str) -> Option<u64> {
        self.of_type(r#type, phase)
            .get(name)
            .map(|resource| resource.version)
    }

    pub(super) fn bytes_in(&self, r#type: Type, phase: Phase, name: &str) -> Option<Vec<u8>> {
        let head = self.of_type(r#type, phase).get(name)?;
        let parts = self
            .virtual_hosts
            .get(name)
            .filter(|_| r#type == Type::Routes)
            .into_iter()
            .flat_map(BTreeMap::values);
        Some(
            [head]
                .into_iter()
                .chain(parts)
                .map(|part| &*part.bytes)
                .collect::<Vec<_>>()
                .concat(),
        )
    }

    /// Translates what has changed. Returns whether any resource did.
    pub fn update(
        &mut self,
        proxy: &Proxy,
        settings: &Settings,
        changes: &Changes,
        cluster_domain: &str,
    ) -> bool {
        let before = self.revisions;
        let listener = |id: &Arc<str>| {
            proxy
                .frame
                .listeners
                .iter()
                .find(|listener| listener.id == *id && listener.is_serving())
        };
        let changed_hosts: Vec<_> = changes
            .hosts
            .iter()
            .filter_map(|(id, host)| Some((listener(id)?, host)))
            .collect();
        if changes.frame
            || changed_hosts
                .iter()
                .any(|(listener, _)| !has_table(listener))
        {
            let telemetry = Telemetry::new(&proxy.frame.blueprint.id, settings, cluster_domain);
            self.set_listeners(proxy, settings, &telemetry);
            if changes.frame {
                self.set_everything_else(proxy, settings, &telemetry);
                return self.revisions != before;
            }
        }
        for name in &changes.clusters {
            let used = proxy.clusters.get(name);
            self.set(
                Type::Cluster,
                name,
                used.map(|used| Resource::of(&cluster::backend(&used.cluster, settings))),
            );
            self.set(
                Type::Endpoints,
                name,
                used.map(|used| Resource::of(&cluster::endpoints(used))),
            );
        }
        let mut stale = BTreeMap::new();
        for (listener, host) in changed_hosts
            .into_iter()
            .filter(|(listener, _)| has_table(listener))
        {
            let (_, hosts) = stale
                .entry(&listener.id)
                .or_insert((listener, BTreeSet::new()));
            hosts.insert(host);
            // The virtual hosts under a wildcard hold its routes too.
            if host.starts_with('*') {
                hosts.extend(
                    proxy
                        .hosts_of(&listener.id)
                        .map(|(name, _)| name)
                        .filter(|name| covers(host, name)),
                );
            }
        }
        for (listener, hosts) in stale.into_values() {
            self.set_hosts(proxy, settings, listener, hosts.into_iter().cloned());
        }
        self.revisions != before
    }

    fn set(&mut self, r#type: Type, name: &Arc<str>, new: Option<Resource>) {
        let resources = &mut self.resources[r#type as usize];
        if resources.get(name) != new.as_ref() {
            match new {
                Some(resource) => resources.insert(name.clone(), resource),
                None => resources.remove(name),
            };
            self.revisions[r#type as usize] += 1;
        }
    }

    fn replace(&mut self, r#type: Type, new: Resources) {
        self.revisions[r#type as usize] += u64::from(self.resources[r#type as usize] != new);
        self.resources[r#type as usize] = new;
    }

    fn set_listeners(&mut self, proxy: &Proxy, settings: &Settings, telemetry: &Telemetry) {
        let build = |phase| {
            let listeners = listener::all(&listener::Context {
                proxy,
                settings,
                telemetry,
                phase,
            });
            listeners
                .iter()
                .map(|listener| (listener.name.as_str().into(), Resource::of(listener)))
                .collect()
        };
        self.replace(Type::Listener, build(Phase::Serving));
        self.draining_listeners = build(Phase::Draining);
        let has_health_check = |listener: &Listener| {
            listener
                .client
                .as_ref()
                .is_some_and(|client| client.health_check.is_some())
        };
        self.unhealthy_listeners = proxy
            .frame
            .listeners
            .iter()
            .any(has_health_check)
            .then(|| build(Phase::Unhealthy));
    }

    fn set_everything_else(&mut self, proxy: &Proxy, settings: &Settings, telemetry: &Telemetry) {
        let frame = &proxy.frame;
        let backends = proxy.clusters.iter().map(|(name, used)| {
            (
                name.clone(),
                Resource::of(&cluster::backend(&used.cluster, settings)),
            )
        });
        let collectors = telemetry
            .collectors
            .iter()
            .map(|(collector, grpc)| cluster::collector(collector, *grpc));
        self.replace(
            Type::Cluster,
            backends
                .chain(
                    collectors
                        .map(|cluster| (cluster.name.as_str().into(), Resource::of(&cluster))),
                )
                .collect(),
        );
        self.replace(
            Type::Endpoints,
            proxy
                .clusters
                .iter()
                .map(|(name, used)| (name.clone(), Resource::of(&cluster::endpoints(used))))
                .collect(),
        );

        let serving = || {
            frame
                .listeners
                .iter()
                .filter(|listener| listener.is_serving())
        };
        let presented = frame
            .parents
            .iter()
            .filter_map(|parent| parent.client_certificate.as_ref().ok()?.as_ref());
        let certificates = serving()
            .flat_map(|listener| &listener.certificates)
            .chain(presented);
        self.replace(
            Type::Secret,
            certificates
                .map(|certificate| {
                    (
                        certificate.name.clone(),
                        Resource::of(&tls::secret(certificate)),
                    )
                })
                .collect(),
        );

        let (old, revision) = (
            std::mem::take(&mut self.resources[Type::Routes as usize]),
            self.revision(Type::Routes),
        );
        self.virtual_hosts.clear();
        for listener in serving().filter(|listener| has_table(listener)) {
            let is_first_user = !self
                .virtual_hosts
                .contains_key(hosts::table_name(listener).as_str());
            let boundaries = sharers(proxy, listener)
                .into_iter()
                .filter(|_| is_first_user)
                .map(|sharer| sharer.host().into());
            self.set_hosts(
                proxy,
                settings,
                listener,
                boundaries.chain(proxy.hosts_of(&listener.id).map(|(host, _)| host.clone())),
            );
        }
        self.revisions[Type::Routes as usize] =
            revision + u64::from(self.resources[Type::Routes as usize] != old);
    }

    fn set_hosts(
        &mut self,
        proxy: &Proxy,
        settings: &Settings,
        listener: &Listener,
        names: impl Iterator<Item = Arc<str>>,
    ) {
        let name: Arc<str> = hosts::table_name(listener).into();
        let mut table = self.resources[Type::Routes as usize]
            .get(&name)
            .cloned()
            .unwrap_or_else(|| {
                // Most specific last lets a backend's header changes override its rule's.
                Resource::of(&RouteConfiguration {
                    name: name.to_string(),
                    ignore_port_in_host_matching: true,
                    most_specific_header_mutations_wins: true,
                    ..Default::default()
                })
            });
        let parts = self.virtual_hosts.entry(name.clone()).or_default();
        let sharers = sharers(proxy, listener);
        for host in names {
            let new = hosts::build(
                proxy,
                listener,
                &sharers,
                &host,
                settings.spec.preserve_route_order,
            );
            let new = new.map(|host| {
                Resource::of(&RouteConfiguration {
                    virtual_hosts: vec![host],
                    ..Default::default()
                })
            });
            let version = |part: Option<&Resource>| part.map_or(0, |part| part.version);
            table.version = table
                .version
                .wrapping_sub(version(parts.get(&host)))
                .wrapping_add(version(new.as_ref()));
            match new {
                Some(part) => parts.insert(host, part),
                None => parts.remove(&host),
            };
        }
        self.set(Type::Routes, &name, Some(table));
    }
}

fn has_table(listener: &Listener) -> bool {
    matches!(listener.protocol, Some(Protocol::Http | Protocol::Https))
}

fn sharers<'a>(proxy: &'a Proxy, listener: &Listener) -> Vec<&'a Listener> {
    proxy
        .frame
        .listeners
        .iter()
        .filter(|other| other.holds_port() && other.socket() == listener.socket())
        .collect()
}
