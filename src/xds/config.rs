//! One proxy's encoded Envoy resources, kept up to date piece by piece.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use envoy_types::pb::envoy::config::route::v3::RouteConfiguration;

use super::{
    cluster,
    filter_row::SharedFilter,
    hosts, listener,
    resource::{ByType, Phase, Resource, Type, replace_part},
    telemetry::Telemetry,
    tls,
};
use crate::model::{Changes, Listener, Proxy, Settings, SharedKey, covers};

type Resources = BTreeMap<Arc<str>, Resource>;

#[derive(Default)]
pub struct Config {
    /// A route table's entry holds only its header, and a filter's nothing. Their versions cover
    /// their parts.
    resources: ByType<Resources>,
    /// Counts changes, so that a stream can skip the types that have none.
    revisions: ByType<u64>,
    draining_listeners: Resources,
    /// `None` if no listener has a health check.
    unhealthy_listeners: Option<Resources>,
    /// By table, each virtual host as a route table of its own: joined, they are the whole table.
    virtual_hosts: BTreeMap<Arc<str>, Resources>,
    filters: BTreeMap<&'static str, SharedFilter>,
}

fn phase_of(draining: bool) -> Phase {
    if draining {
        Phase::Draining
    } else {
        Phase::Serving
    }
}

impl Config {
    pub fn revision(&self, r#type: Type) -> u64 {
        self.revisions[r#type]
    }

    pub fn versions(&self, r#type: Type, draining: bool) -> impl Iterator<Item = (&Arc<str>, u64)> {
        self.versions_in(r#type, phase_of(draining))
    }

    pub fn version(&self, r#type: Type, draining: bool, name: &str) -> Option<u64> {
        self.version_in(r#type, phase_of(draining), name)
    }

    pub fn bytes(&self, r#type: Type, draining: bool, name: &str) -> Option<Vec<u8>> {
        self.bytes_in(r#type, phase_of(draining), name)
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
        match r#type {
            Type::Filter => self.filter(name).map(SharedFilter::encode),
            Type::Routes => {
                let parts = [head]
                    .into_iter()
                    .chain(self.virtual_hosts.get(name)?.values());
                Some(parts.map(|part| &*part.bytes).collect::<Vec<_>>().concat())
            }
            _ => Some(head.bytes.to_vec()),
        }
    }

    pub(super) fn filter(&self, name: &str) -> Option<&SharedFilter> {
        self.filters.get(name)
    }

    fn of_type(&self, r#type: Type, phase: Phase) -> &Resources {
        match (r#type, phase) {
            (Type::Listener, Phase::Draining) => &self.draining_listeners,
            (Type::Listener, Phase::Unhealthy) => self
                .unhealthy_listeners
                .as_ref()
                .unwrap_or(&self.draining_listeners),
            _ => &self.resources[r#type],
        }
    }

    /// Translates what has changed. Returns whether any resource did.
    pub fn update(
        &mut self,
        proxy: &Proxy,
        settings: &Settings,
        changes: &Changes,
        cluster_domain: &str,
    ) -> bool {
        let before: u64 = self.revisions.iter().sum();
        let telemetry = || Telemetry::new(&proxy.frame.blueprint.id, settings, cluster_domain);
        if changes.frame {
            let telemetry = telemetry();
            self.set_listeners(proxy, settings, &telemetry);
            self.set_all_but_routes(proxy, settings, &telemetry);
            self.set_route_tables(proxy, settings);
        } else {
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
            for key in &changes.shared {
                self.set_shared(proxy, key);
            }
            let (in_tables, in_listeners): (Vec<_>, Vec<_>) = changed_hosts(proxy, changes)
                .into_iter()
                .partition(|(listener, _)| listener.speaks_http());
            for (listener, hosts) in in_tables {
                self.set_hosts(proxy, settings, listener, hosts);
            }
            // TCP, TLS and UDP routes are part of their listeners.
            if !in_listeners.is_empty() {
                self.set_listeners(proxy, settings, &telemetry());
            }
        }
        self.revisions.iter().sum::<u64>() != before
    }

    fn set(&mut self, r#type: Type, name: &Arc<str>, new: Option<Resource>) {
        let resources = &mut self.resources[r#type];
        if resources.get(name) != new.as_ref() {
            match new {
                Some(resource) => resources.insert(name.clone(), resource),
                None => resources.remove(name),
            };
            self.revisions[r#type] += 1;
        }
    }

    fn replace(&mut self, r#type: Type, new: Resources) {
        if self.resources[r#type] != new {
            self.resources[r#type] = new;
            self.revisions[r#type] += 1;
        }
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
        let has_health_check =
            |listener: &Listener| !listener.effects.listener.unhealthy_filters.is_empty();
        self.unhealthy_listeners = proxy
            .frame
            .listeners
            .iter()
            .any(has_health_check)
            .then(|| build(Phase::Unhealthy));
    }

    fn set_shared(&mut self, proxy: &Proxy, key: &SharedKey) {
        let shared = proxy.shared.get(key);
        match key {
            SharedKey::Cluster(name) => {
                self.set(Type::Cluster, name, shared.map(Resource::of_shared));
            }
            SharedKey::Secret(name) => {
                self.set(Type::Secret, name, shared.map(Resource::of_shared));
            }
            SharedKey::FilterPart {
                filter: name,
                policy,
            } => {
                let Some(filter) = self.filters.get_mut(name) else {
                    return;
                };
                filter.set_part(policy, shared);
                let entry = filter_entry(filter);
                self.set(Type::Filter, &Arc::from(*name), Some(entry));
            }
        }
    }

    /// Clusters, endpoints, secrets and filters.
    fn set_all_but_routes(&mut self, proxy: &Proxy, settings: &Settings, telemetry: &Telemetry) {
        let frame = &proxy.frame;
        let mut new = ByType::<Resources>::default();
        for (name, used) in &proxy.clusters {
            new[Type::Cluster].insert(
                name.clone(),
                Resource::of(&cluster::backend(&used.cluster, settings)),
            );
            new[Type::Endpoints].insert(name.clone(), Resource::of(&cluster::endpoints(used)));
        }
        for cluster in &telemetry.clusters {
            new[Type::Cluster].insert(cluster.name.as_str().into(), Resource::of(cluster));
        }
        let for_clients = frame
            .listeners
            .iter()
            .filter(|listener| listener.is_serving())
            .flat_map(|listener| &listener.certificates);
        let for_backends = frame
            .parents
            .iter()
            .filter_map(|parent| parent.client_certificate.as_ref().ok()?.as_ref());
        for certificate in for_clients.chain(for_backends) {
            new[Type::Secret].insert(
                certificate.name.clone(),
                Resource::of(&tls::secret(certificate)),
            );
        }

        let shared_filters = frame.filter_row.iter().filter(|filter| filter.is_shared);
        self.filters = shared_filters
            .map(|filter| (filter.name, SharedFilter::new(filter)))
            .collect();
        for shared in proxy.shared.iter() {
            match &shared.key {
                SharedKey::Cluster(name) => {
                    new[Type::Cluster].insert(name.clone(), Resource::of_shared(shared));
                }
                SharedKey::Secret(name) => {
                    new[Type::Secret].insert(name.clone(), Resource::of_shared(shared));
                }
                SharedKey::FilterPart { filter, policy } => {
                    if let Some(filter) = self.filters.get_mut(filter) {
                        filter.set_part(policy, Some(shared));
                    }
                }
            }
        }
        new[Type::Filter] = self
            .filters
            .iter()
            .map(|(name, filter)| (Arc::from(*name), filter_entry(filter)))
            .collect();

        for r#type in [Type::Cluster, Type::Endpoints, Type::Secret, Type::Filter] {
            self.replace(r#type, std::mem::take(&mut new[r#type]));
        }
    }

    fn set_route_tables(&mut self, proxy: &Proxy, settings: &Settings) {
        let old = std::mem::take(&mut self.resources[Type::Routes]);
        let revision = self.revisions[Type::Routes];
        self.virtual_hosts.clear();
        for listener in proxy
            .frame
            .listeners
            .iter()
            .filter(|listener| listener.is_serving() && listener.speaks_http())
        {
            let mut hosts: BTreeSet<_> = proxy
                .hosts_of(&listener.id)
                .map(|(host, _)| host.clone())
                .collect();
            // A table starts with the hostname of each listener on its port.
            if !self
                .virtual_hosts
                .contains_key(hosts::table_name(listener).as_str())
            {
                hosts.extend(
                    proxy
                        .frame
                        .listeners_on(listener.socket())
                        .iter()
                        .map(|other| other.host().into()),
                );
            }
            self.set_hosts(proxy, settings, listener, hosts);
        }
        // Building them again has counted as changes.
        self.revisions[Type::Routes] = if self.resources[Type::Routes] == old {
            revision
        } else {
            revision + 1
        };
    }

    fn set_hosts(
        &mut self,
        proxy: &Proxy,
        settings: &Settings,
        listener: &Listener,
        hosts: BTreeSet<Arc<str>>,
    ) {
        let name: Arc<str> = hosts::table_name(listener).into();
        let mut table = self.resources[Type::Routes]
            .get(&name)
            .cloned()
            .unwrap_or_else(|| table_header(&name));
        let parts = self.virtual_hosts.entry(name.clone()).or_default();
        let on_port = proxy.frame.listeners_on(listener.socket());
        for host in hosts {
            let new = hosts::build(
                proxy,
                listener,
                &on_port,
                &host,
                settings.spec.preserve_route_order,
            );
            let new = new.map(|host| {
                Resource::of(&RouteConfiguration {
                    virtual_hosts: vec![host],
                    ..Default::default()
                })
            });
            let new_version = new.as_ref().map(|part| part.version);
            let old = match new {
                Some(part) => parts.insert(host, part),
                None => parts.remove(&host),
            };
            table.version = replace_part(table.version, old.map(|part| part.version), new_version);
        }
        self.set(Type::Routes, &name, Some(table));
    }
}

fn filter_entry(filter: &SharedFilter) -> Resource {
    Resource {
        version: filter.version(),
        ..Resource::default()
    }
}

fn table_header(name: &str) -> Resource {
    Resource::of(&RouteConfiguration {
        name: name.into(),
        ignore_port_in_host_matching: true,
        // So that a backend's header changes override its rule's.
        most_specific_header_mutations_wins: true,
        ..Default::default()
    })
}

/// The serving listeners whose routes have changed, each with the hostnames that are affected.
fn changed_hosts<'a>(
    proxy: &'a Proxy,
    changes: &Changes,
) -> Vec<(&'a Listener, BTreeSet<Arc<str>>)> {
    let mut by_listener: BTreeMap<&Arc<str>, BTreeSet<Arc<str>>> = BTreeMap::new();
    for (id, host) in &changes.hosts {
        let hosts = by_listener.entry(id).or_default();
        hosts.insert(host.clone());
        // The virtual hosts under a wildcard hold its routes too.
        if host.starts_with('*') {
            hosts.extend(
                proxy
                    .hosts_of(id)
                    .map(|(name, _)| name)
                    .filter(|name| covers(host, name))
                    .cloned(),
            );
        }
    }
    let serving = |id: &Arc<str>| {
        proxy
            .frame
            .listeners
            .iter()
            .find(|listener| listener.id == *id && listener.is_serving())
    };
    by_listener
        .into_iter()
        .filter_map(|(id, hosts)| Some((serving(id)?, hosts)))
        .collect()
}
