//! One proxy: its frame, the routes inside it, and what those use.

pub(super) mod used_cluster;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

pub use self::used_cluster::{ProxyPod, Surroundings, UsedCluster};
use super::{
    frame::Frame,
    routing::{Binding, covering_hosts, covers},
    shared::{Shared, SharedKey, SharedTable},
};

/// A listener's ID and a hostname.
pub(crate) type HostKey = (Arc<str>, Arc<str>);

#[derive(Debug)]
pub struct Proxy {
    pub frame: Arc<Frame>,
    pub hosts: BTreeMap<HostKey, Vec<Arc<Binding>>>,
    pub clusters: BTreeMap<Arc<str>, UsedCluster>,
    pub(crate) shared: SharedTable,
    /// For each wildcard in `hosts`, how many narrower hostnames its listener has.
    narrower: BTreeMap<HostKey, usize>,
    /// The wildcards for which [`Self::hosts_under`] has changed.
    pub(crate) recounted: Vec<HostKey>,
    /// Accepted routes, by listener.
    pub attached: BTreeMap<Arc<str>, usize>,
    pub changes: Changes,
}

/// What has changed since the proxy was last translated.
#[derive(Debug, Default)]
pub struct Changes {
    /// The proxy itself is new, and nothing of an earlier one with its ID holds.
    pub(crate) everything: bool,
    pub frame: bool,
    pub hosts: BTreeSet<HostKey>,
    pub clusters: BTreeSet<Arc<str>>,
    pub shared: BTreeSet<SharedKey>,
    /// Those of `clusters` with new endpoints, which can go ahead of the rest.
    pub(crate) endpoints: BTreeSet<Arc<str>>,
}

impl Proxy {
    pub fn new(frame: Arc<Frame>) -> Self {
        let mut proxy = Self {
            frame: frame.clone(),
            hosts: BTreeMap::new(),
            clusters: BTreeMap::new(),
            shared: SharedTable::default(),
            narrower: BTreeMap::new(),
            recounted: Vec::new(),
            attached: BTreeMap::new(),
            changes: Changes {
                everything: true,
                ..Changes::default()
            },
        };
        proxy.adopt(frame);
        proxy
    }

    pub(crate) fn set_frame(&mut self, frame: Arc<Frame>) {
        let old = self.frame.clone();
        self.adopt(frame);
        for resource in used_by_listeners(&old) {
            self.shared.release(resource, &mut self.changes.shared);
        }
        for name in old.collectors.keys() {
            if !self.frame.collectors.contains_key(name) {
                self.clusters.remove(name);
                self.changes.clusters.insert(name.clone());
            }
        }
    }

    fn adopt(&mut self, frame: Arc<Frame>) {
        for resource in used_by_listeners(&frame) {
            self.shared.acquire(resource, &mut self.changes.shared);
        }
        for (name, collector) in &frame.collectors {
            if self.clusters.get(name) != Some(&collector.used) {
                self.clusters.insert(name.clone(), collector.used.clone());
                self.changes.clusters.insert(name.clone());
            }
        }
        self.frame = frame;
        self.changes.frame = true;
    }

    /// The hostnames that have routes on a listener.
    pub fn hosts_of<'a>(
        &'a self,
        listener: &'a Arc<str>,
    ) -> impl Iterator<Item = (&'a Arc<str>, &'a Vec<Arc<Binding>>)> {
        let from = self.hosts.range((listener.clone(), Arc::from(""))..);
        from.take_while(move |((id, _), _)| id == listener)
            .map(|((_, host), bindings)| (host, bindings))
    }

    /// How many narrower hostnames a wildcard has on its listener. It is rounded up to a power of
    /// two, so that it seldom changes.
    pub(crate) fn hosts_under(&self, wildcard: &HostKey) -> usize {
        let known = self.narrower.get(wildcard).copied();
        rounded(known.unwrap_or_else(|| self.count_narrower(wildcard)))
    }

    fn count_narrower(&self, (listener, wildcard): &HostKey) -> usize {
        let hosts = self.hosts_of(listener);
        hosts
            .filter(|(host, _)| *host != wildcard && covers(wildcard, host))
            .count()
    }

    fn add_host(&mut self, key: &HostKey) {
        let (_, host) = key;
        if host.starts_with('*') {
            self.narrower.insert(key.clone(), self.count_narrower(key));
        }
        self.count_under_wildcards(key, |count| count + 1);
    }

    fn count_under_wildcards(&mut self, (listener, host): &HostKey, change: fn(usize) -> usize) {
        if self.narrower.is_empty() {
            return;
        }
        for wildcard in covering_hosts(host).into_iter().skip(1) {
            let key = (listener.clone(), wildcard.into());
            let Some(count) = self.narrower.get_mut(&key) else {
                continue;
            };
            let old = std::mem::replace(count, change(*count));
            if rounded(old) != rounded(*count) {
                self.recounted.push(key);
            }
        }
    }

    /// Returns the names of the clusters that are new to the proxy, or have changed.
    pub fn bind(&mut self, binding: &Arc<Binding>) -> Vec<Arc<str>> {
        for host in &binding.hosts {
            let key = (binding.listener.clone(), host.clone());
            if !self.hosts.contains_key(&key) {
                self.add_host(&key);
            }
            // Most hosts have one route, and a vector would start with room for four.
            let bindings = self
                .hosts
                .entry(key.clone())
                .or_insert_with(|| Vec::with_capacity(1));
            bindings.push(binding.clone());
            self.changes.hosts.insert(key);
        }
        if binding.accepted {
            *self.attached.entry(binding.listener.clone()).or_default() += 1;
        }
        for resource in binding.effects().flat_map(|effects| &effects.shared) {
            self.shared.acquire(resource, &mut self.changes.shared);
        }
        let mut new = Vec::new();
        for cluster in binding.clusters() {
            let used = self
                .clusters
                .entry(cluster.name.clone())
                .or_insert_with(|| {
                    new.push(cluster.name.clone());
                    UsedCluster::new(cluster.clone())
                });
            // The latest user's content wins: all users of a name move to its new version.
            if !Arc::ptr_eq(&used.cluster, cluster) && used.cluster != *cluster {
                used.cluster = cluster.clone();
                new.push(cluster.name.clone());
            }
            used.users += 1;
        }
        self.changes.clusters.extend(new.iter().cloned());
        new
    }

    /// Returns the names of the clusters that nothing uses any more.
    pub fn unbind(&mut self, binding: &Arc<Binding>) -> Vec<Arc<str>> {
        // The binding may date from an earlier proxy with the same ID.
        if !self.remove_from_hosts(binding) {
            return Vec::new();
        }
        if binding.accepted
            && let Some(count) = self.attached.get_mut(&binding.listener)
        {
            *count -= 1;
            if *count == 0 {
                self.attached.remove(&binding.listener);
            }
        }
        for resource in binding.effects().flat_map(|effects| &effects.shared) {
            self.shared.release(resource, &mut self.changes.shared);
        }
        let mut unused = Vec::new();
        for cluster in binding.clusters() {
            let Some(used) = self.clusters.get_mut(&cluster.name) else {
                continue;
            };
            used.users -= 1;
            if used.users == 0 {
                self.clusters.remove(&cluster.name);
                unused.push(cluster.name.clone());
            }
        }
        self.changes.clusters.extend(unused.iter().cloned());
        unused
    }

    /// Returns whether any host had it.
    fn remove_from_hosts(&mut self, binding: &Arc<Binding>) -> bool {
        let mut was_bound = false;
        for host in &binding.hosts {
            let key = (binding.listener.clone(), host.clone());
            let Some(bindings) = self.hosts.get_mut(&key) else {
                continue;
            };
            if let Some(index) = bindings
                .iter()
                .position(|bound| Arc::ptr_eq(bound, binding))
            {
                bindings.remove(index);
                was_bound = true;
            }
            if bindings.is_empty() {
                self.hosts.remove(&key);
                self.narrower.remove(&key);
                self.count_under_wildcards(&key, |count| count - 1);
            }
            self.changes.hosts.insert(key);
        }
        was_bound
    }
}

fn rounded(count: usize) -> usize {
    if count == 0 {
        0
    } else {
        count.next_power_of_two()
    }
}

fn used_by_listeners(frame: &Frame) -> impl Iterator<Item = &Arc<Shared>> {
    frame
        .listeners
        .iter()
        .flat_map(|listener| &listener.effects.shared)
}
