//! One proxy's encoded Envoy resources, kept up to date piece by piece.

mod clusters;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{
    filter_row::SharedFilter,
    listener::{self, Port},
    patches::{Names, Patches},
    resource::{Phase, Type},
    snapshot::{Resources, Snapshot},
    tables::{self, Tables},
    telemetry::Telemetry,
    tls::{self, Secret},
};
use crate::{
    envoy::Rope,
    model::{
        Binding, Changes, Frame, Listener, PatchResult, Proxy, Settings, SharedKey, UpstreamTls,
        UsedCluster, ports::Socket,
    },
};

#[derive(Default)]
pub struct Config {
    pub(super) snapshot: Snapshot,
    // What the resources were made from. A rejection is traced back through these.
    pub(super) frame: Option<Arc<Frame>>,
    pub(super) telemetry: Arc<Telemetry>,
    pub(super) tables: Tables,
    pub(super) ports: BTreeMap<Socket, Port>,
    pub(super) secrets: BTreeMap<Arc<str>, Secret>,
    /// Few proxies have any. `snapshot` is with them.
    pub(super) patches: Option<Box<Patches>>,
    /// The name of a cluster's endpoints, if it is not the cluster's.
    endpoint_names: BTreeMap<Arc<str>, Arc<str>>,
}

fn phase_of(draining: bool) -> Phase {
    if draining {
        Phase::Draining
    } else {
        Phase::Serving
    }
}

impl Config {
    /// Translates all of a proxy.
    pub(crate) fn of(proxy: &Proxy, settings: &Settings, cluster_domain: &str) -> Self {
        let mut config = Self::default();
        config.update(proxy, settings, &Changes::default(), cluster_domain);
        config
    }

    pub fn revision(&self, r#type: Type) -> u64 {
        self.snapshot.revision(r#type)
    }

    pub fn versions(&self, r#type: Type, draining: bool) -> impl Iterator<Item = (&Arc<str>, u64)> {
        self.snapshot.versions(r#type, phase_of(draining))
    }

    pub fn version(&self, r#type: Type, draining: bool, name: &str) -> Option<u64> {
        let resource = self.snapshot.get(r#type, phase_of(draining), name)?;
        Some(resource.version())
    }

    pub fn bytes(&self, r#type: Type, draining: bool, name: &str) -> Option<Vec<u8>> {
        let resource = self.snapshot.get(r#type, phase_of(draining), name)?;
        Some(resource.to_vec())
    }

    /// As a serving pod gets them.
    pub(crate) fn resources(&self, r#type: Type) -> impl Iterator<Item = (&Arc<str>, &Rope)> {
        self.snapshot.serving(r#type).into_iter()
    }

    /// `None` if the proxy has no patches, or one of them made the resource.
    pub(crate) fn unpatched(&self, r#type: Type, name: &str) -> Option<&Rope> {
        self.patches.as_ref()?.unpatched.serving(r#type).get(name)
    }

    /// Of Envoy's listener for one of the Gateway's ports.
    pub(crate) fn listener_name(&self, socket: Socket) -> Option<&str> {
        self.ports.get(&socket).map(|port| &*port.name)
    }

    /// Of all routes that have a part in the resources.
    pub(super) fn bindings(&self) -> impl Iterator<Item = &Arc<Binding>> {
        let in_tables = self.tables.bindings().map(|encoded| &encoded.binding);
        in_tables.chain(self.ports.values().flat_map(|port| &port.bindings))
    }

    /// Translates what has changed. Returns whether any resource did.
    pub fn update(
        &mut self,
        proxy: &Proxy,
        settings: &Settings,
        changes: &Changes,
        cluster_domain: &str,
    ) -> bool {
        let before = self.snapshot.total_revision();
        let patched = self.lift_patches();
        let frame = &proxy.frame;
        let earlier = self.frame.replace(frame.clone());
        let earlier = earlier.filter(|earlier| {
            let is_alike =
                || earlier.settings == frame.settings && earlier.telemetry == frame.telemetry;
            !changes.everything && (!changes.frame || is_alike())
        });
        if let Some(earlier) = earlier {
            self.apply(proxy, settings, changes, &earlier);
        } else {
            self.telemetry = Arc::new(Telemetry::new(frame, settings, cluster_domain));
            self.set_all_clusters(proxy, settings);
            self.set_secrets(proxy);
            self.snapshot.start_filters(frame.filter_row);
            self.set_filters(proxy, |_| true);
            self.set_all_ports(proxy, settings);
            self.set_all_tables(proxy, settings);
        }
        if changes.frame || changes.everything {
            self.snapshot
                .set_unused_tables(tables::of_closed_listeners(frame));
        }
        self.apply_patches(patched);
        self.snapshot.total_revision() != before
    }

    /// Translates only the endpoints of clusters that it has. Returns whether any changed.
    pub(super) fn update_endpoints(
        &mut self,
        proxy: &Proxy,
        clusters: &BTreeSet<Arc<str>>,
    ) -> bool {
        let before = self.snapshot.total_revision();
        let patched = self.lift_patches();
        for used in clusters.iter().filter_map(|name| proxy.clusters.get(name)) {
            let name = used.cluster.endpoints_name();
            let known = self.snapshot.get(Type::Endpoints, Phase::Serving, &name);
            if known.is_some() {
                self.set_endpoints(&name, Some(used));
            }
        }
        self.apply_patches(patched);
        self.snapshot.total_revision() != before
    }

    pub(crate) fn patch_results(&self) -> Vec<PatchResult> {
        let results = self.patches.as_ref().map(|patches| patches.results.clone());
        results.unwrap_or_default()
    }

    /// Gives translation its own resources back. Returns the patched ones, if there were any.
    fn lift_patches(&mut self) -> Option<Snapshot> {
        let unpatched = std::mem::take(&mut self.patches.as_mut()?.unpatched);
        Some(std::mem::replace(&mut self.snapshot, unpatched))
    }

    /// `lifted` is from [`Self::lift_patches`].
    fn apply_patches(&mut self, lifted: Option<Snapshot>) {
        match self
            .frame
            .as_ref()
            .filter(|frame| !frame.patches.is_empty())
        {
            Some(frame) => {
                let patches = self.patches.get_or_insert_default();
                patches.unpatched = std::mem::take(&mut self.snapshot);
                self.snapshot = patches.apply(frame, &Names::of(frame, &self.ports), &self.tables);
            }
            None => self.patches = None,
        }
        if let Some(lifted) = lifted {
            self.snapshot.succeed(&lifted);
        }
    }

    /// `earlier` has the same settings.
    fn apply(&mut self, proxy: &Proxy, settings: &Settings, changes: &Changes, earlier: &Frame) {
        let frame = &proxy.frame;
        if changes.frame || self.may_change_secrets(proxy, changes) {
            self.set_secrets(proxy);
        }
        for name in &changes.clusters {
            self.set_cluster(name, proxy.clusters.get(name), settings);
        }
        self.set_shared(proxy, &changes.shared);

        let has_new_listeners = changes.frame && !have_the_same_listeners(earlier, frame);
        if has_new_listeners {
            self.set_all_ports(proxy, settings);
        } else {
            for socket in sockets_with_new_routes(frame, changes) {
                self.set_port(proxy, settings, socket);
            }
        }
        if has_new_listeners && !Tables::are_laid_out_alike(earlier, frame) {
            self.set_all_tables(proxy, settings);
        } else {
            for (name, table) in self.tables.update(proxy, settings, &changes.hosts) {
                self.snapshot.set(Type::Routes, &name, Some(table));
            }
        }
    }

    fn set_cluster(&mut self, name: &Arc<str>, used: Option<&UsedCluster>, settings: &Settings) {
        let cluster = used.map(|used| clusters::cluster(used, settings));
        self.snapshot.set(Type::Cluster, name, cluster);
        let old = self.endpoint_names.remove(name);
        let new = used.map_or_else(|| name.clone(), |used| self.name_endpoints(used));
        if let Some(old) = old.filter(|old| *old != new) {
            self.set_endpoints(&old, None);
        }
        self.set_endpoints(&new, used);
    }

    fn set_endpoints(&mut self, name: &Arc<str>, used: Option<&UsedCluster>) {
        self.snapshot
            .set(Type::Endpoints, name, used.and_then(clusters::endpoints));
        let by_pod = used.and_then(clusters::endpoints_of_pods);
        self.snapshot
            .set_endpoints_of_pods(name, by_pod.unwrap_or_default());
    }

    fn name_endpoints(&mut self, used: &UsedCluster) -> Arc<str> {
        let (cluster, name) = (&used.cluster.name, used.cluster.endpoints_name());
        if name != *cluster {
            self.endpoint_names.insert(cluster.clone(), name.clone());
        }
        name
    }

    fn set_all_clusters(&mut self, proxy: &Proxy, settings: &Settings) {
        let (mut clusters, mut endpoints) = (Resources::new(), Resources::new());
        let mut of_pods = BTreeMap::new();
        self.endpoint_names.clear();
        for (name, used) in &proxy.clusters {
            clusters.insert(name.clone(), clusters::cluster(used, settings));
            let name = self.name_endpoints(used);
            of_pods.extend(clusters::endpoints_of_pods(used).map(|all| (name.clone(), all)));
            endpoints.extend(clusters::endpoints(used).map(|rope| (name, rope)));
        }
        for cluster in &self.telemetry.clusters {
            clusters.insert(cluster.name.as_str().into(), Rope::of(cluster));
        }
        for shared in proxy.shared.iter() {
            if let SharedKey::Cluster(name) = &shared.key {
                clusters.insert(name.clone(), shared.bytes.clone());
            }
        }
        self.snapshot.replace(Type::Cluster, clusters);
        self.snapshot.replace(Type::Endpoints, endpoints);
        self.snapshot.replace_endpoints_of_pods(of_pods);
    }

    fn may_change_secrets(&self, proxy: &Proxy, changes: &Changes) -> bool {
        let is_secret = |key: &SharedKey| matches!(key, SharedKey::Secret(_));
        let brings_one = |tls: &UpstreamTls| {
            let mut bundle = tls.bundle.iter();
            tls.own_certificate.is_some()
                || bundle.any(|bundle| !self.secrets.contains_key(&bundle.name))
        };
        let brings_or_frees_one = |name: &Arc<str>| match proxy.clusters.get(name) {
            Some(used) => self.is_replaced(used) || used.cluster.all_tls().any(brings_one),
            None => !self.secrets.is_empty(),
        };
        changes.shared.iter().any(is_secret) || changes.clusters.iter().any(brings_or_frees_one)
    }

    /// Whether another version of the cluster has had its name until now.
    fn is_replaced(&self, used: &UsedCluster) -> bool {
        let old = self.endpoint_names.get(&used.cluster.name);
        old.is_some_and(|old| *old != used.cluster.endpoints_name())
    }

    fn set_secrets(&mut self, proxy: &Proxy) {
        let secrets = tls::secrets(proxy);
        for name in self.secrets.keys() {
            if !secrets.contains_key(name) {
                self.snapshot.set(Type::Secret, name, None);
            }
        }
        for (name, secret) in &secrets {
            if self.secrets.get(name) != Some(secret) {
                self.snapshot.set(Type::Secret, name, Some(secret.encode()));
            }
        }
        self.secrets = secrets;
    }

    fn set_shared(&mut self, proxy: &Proxy, changed: &BTreeSet<SharedKey>) {
        for key in changed {
            if let SharedKey::Cluster(name) = key {
                let cluster = proxy.shared.get(key).map(|shared| shared.bytes.clone());
                self.snapshot.set(Type::Cluster, name, cluster);
            }
        }
        let filters: BTreeSet<_> = changed.iter().filter_map(SharedKey::filter).collect();
        self.set_filters(proxy, |name| filters.contains(name));
    }

    fn set_filters(&mut self, proxy: &Proxy, has_changed: impl Fn(&str) -> bool) {
        let row = proxy.frame.filter_row;
        for filter in row.iter().filter(|it| it.is_shared && has_changed(it.name)) {
            let parts = proxy.shared.parts_of(filter.name).cloned();
            self.snapshot.set_filter(SharedFilter::new(filter, parts));
        }
    }

    fn set_all_ports(&mut self, proxy: &Proxy, settings: &Settings) {
        let old = std::mem::take(&mut self.ports);
        for (socket, number) in proxy.frame.blueprint.container_ports(settings) {
            self.build_port(proxy, settings, socket, number);
        }
        let names: BTreeSet<_> = self.ports.values().map(|port| &port.name).collect();
        for port in old.values().filter(|port| !names.contains(&port.name)) {
            self.snapshot.set_listener(&port.name, None);
        }
    }

    fn set_port(&mut self, proxy: &Proxy, settings: &Settings, socket: Socket) {
        let old = self.ports.remove(&socket);
        if let Some(number) = proxy.frame.blueprint.container_ports(settings).get(&socket) {
            self.build_port(proxy, settings, socket, *number);
        }
        if let Some(old) = old
            && !self.ports.contains_key(&socket)
        {
            self.snapshot.set_listener(&old.name, None);
        }
    }

    fn build_port(&mut self, proxy: &Proxy, settings: &Settings, socket: Socket, number: u16) {
        let host = settings.bind_address();
        if let Some((port, phases)) = listener::build(proxy, &self.telemetry, socket, host, number)
        {
            self.snapshot.set_listener(&port.name, Some(phases));
            self.ports.insert(socket, port);
        }
    }

    fn set_all_tables(&mut self, proxy: &Proxy, settings: &Settings) {
        let tables = self.tables.rebuild(proxy, settings);
        self.snapshot.replace(Type::Routes, tables);
    }
}

/// Certificates go by SDS, so a listener has only their names.
fn have_the_same_listeners(one: &Frame, other: &Frame) -> bool {
    let listeners = one
        .listeners
        .iter()
        .map(Listener::with_certificates_by_name);
    one.blueprint == other.blueprint
        && listeners.eq(other
            .listeners
            .iter()
            .map(Listener::with_certificates_by_name))
}

/// TCP, TLS and UDP routes are part of their listeners.
fn sockets_with_new_routes(frame: &Frame, changes: &Changes) -> BTreeSet<Socket> {
    let listeners = changes
        .hosts
        .iter()
        .filter_map(|(id, _)| frame.listener(id));
    listeners
        .filter(|listener| listener.is_serving() && !listener.speaks_http())
        .map(Listener::socket)
        .collect()
}
