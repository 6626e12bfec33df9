//! One proxy: its frame, which Gateways decide, and the routes inside it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    net::IpAddr,
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use super::{
    ANY_HOST, Binding, Cluster, Condition, Endpoints, Problem, ProxyId, Settings,
    ports::{
        Bound, Protocol, Socket, {self},
    },
};
use crate::{
    api::{Kind, Labels, Meta, ObjectKey, gateway, policy::ClientTraffic},
    flags::{Recreate, SelectorMode},
};

/// All that rendering needs besides the settings.
#[derive(Clone, Debug, PartialEq)]
pub struct Blueprint {
    pub id: ProxyId,
    /// The Gateway's UID, or the class's name: a fleet outlives its class.
    pub owner: String,
    pub class: String,
    /// The released name of [`Self::primary_gateway`].
    pub steward: ObjectKey,
    pub namespace: String,
    pub name: String,
    /// The objects, and with them the name, were taken over from Envoy Gateway.
    pub adopted: bool,
    /// Whether the Gateway owns the objects, which it can only in its own namespace.
    pub gateway_owns: bool,
    pub labels: Labels,
    pub annotations: Labels,
    pub ports: Vec<(Socket, Protocol)>,
    /// Where the ports were bound before. Empty if a new proxy would bind them the same way.
    pub earlier_ports: Vec<Bound>,
    /// The key of the bootstrap that the proxy's record names, if it has one.
    pub earlier_bootstrap: String,
    pub addresses: Vec<IpAddr>,
    pub keep_address: bool,
    pub selector: SelectorMode,
    /// `None` leaves it to the installation.
    pub recreate: Option<Recreate>,
    pub paused: bool,
    /// The Gateway is being deleted. It is served to the end, but not healed.
    pub ending: bool,
}

impl Blueprint {
    /// The Gateway whose annotations apply to the proxy. In a fleet, it is the oldest.
    pub(crate) fn primary_gateway(&self) -> &ObjectKey {
        &self.steward
    }

    pub(crate) fn container_ports(&self, settings: &Settings) -> BTreeMap<Socket, u16> {
        ports::reassign(
            self.ports.iter().map(|(socket, _)| *socket),
            settings,
            &self.earlier_ports,
        )
    }

    /// The Gateway as an owner. Without `blockOwnerDeletion`, we need no right to its finalizers.
    pub fn gateway_reference(&self) -> serde_json::Value {
        serde_json::json!({ "apiVersion": Kind::Gateway.api_version(), "kind": "Gateway", "name": self.id.name(), "uid": self.owner })
    }
}

/// The UIDs of a proxy's Gateways, sorted. This is part of its stored record.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Roster {
    /// These stay with it until another proxy can take them.
    pub held: Arc<[Box<str>]>,
    /// These are on their way in, and another proxy still holds them.
    pub joining: Arc<[Box<str>]>,
}

#[derive(Debug, PartialEq)]
pub struct Frame {
    pub blueprint: Blueprint,
    /// What is asked for now, if that is valid.
    pub candidate: Option<Arc<Settings>>,
    /// What the proxy runs with: the last accepted settings, else the candidate.
    pub settings: Option<Arc<Settings>>,
    /// Each Gateway, followed by its ListenerSets.
    pub parents: Vec<Parent>,
    pub listeners: Vec<Listener>,
}

impl Frame {
    pub fn parent(&self, kind: Kind, key: &ObjectKey) -> Option<&Parent> {
        self.parents
            .iter()
            .find(|parent| parent.kind == kind && parent.meta.key == *key)
    }

    pub fn gateways(&self) -> impl Iterator<Item = &Parent> {
        self.parents
            .iter()
            .filter(|parent| parent.kind == Kind::Gateway)
    }

    pub fn listeners_of<'a>(&'a self, parent: &'a Parent) -> impl Iterator<Item = &'a Listener> {
        self.listeners.iter().filter(|listener| {
            listener.parent.0 == parent.kind && listener.parent.1 == parent.meta.key
        })
    }
}

/// A Gateway or a ListenerSet.
#[derive(Debug, PartialEq)]
pub struct Parent {
    pub kind: Kind,
    pub meta: Meta,
    pub gateway: ObjectKey,
    /// Why it is not accepted.
    pub refusal: Option<Problem>,
    /// Conditions other than Programmed, which depends on pods.
    pub conditions: Vec<Condition>,
    pub addresses: Vec<IpAddr>,
    /// What it presents to backends. An error fails every backend that uses TLS.
    pub client_certificate: Result<Option<Arc<Certificate>>, Problem>,
}

#[derive(Debug, PartialEq)]
pub struct Listener {
    /// Unique in the proxy.
    pub id: Arc<str>,
    pub parent: (Kind, ObjectKey),
    pub gateway: ObjectKey,
    pub spec: gateway::Listener,
    pub protocol: Option<Protocol>,
    pub kinds: Vec<Kind>,
    /// Why it is not accepted.
    pub refusal: Option<Problem>,
    pub unresolved: Option<Problem>,
    /// The policies that make it refuse all traffic.
    pub locked: Option<Problem>,
    pub certificates: Vec<Arc<Certificate>>,
    pub client_ca: Option<ClientCa>,
    pub client: Option<Arc<ClientTraffic>>,
}

impl Listener {
    pub fn host(&self) -> &str {
        self.spec
            .hostname
            .as_deref()
            .filter(|_| !matches!(self.protocol, Some(Protocol::Tcp | Protocol::Udp)))
            .unwrap_or(ANY_HOST)
    }

    pub fn socket(&self) -> Socket {
        Socket {
            port: self.spec.port,
            udp: self.protocol == Some(Protocol::Udp),
        }
    }

    pub fn terminates_tls(&self) -> bool {
        let passthrough = self
            .spec
            .tls
            .as_ref()
            .is_some_and(|tls| tls.mode.as_deref() == Some("Passthrough"));
        self.protocol == Some(Protocol::Https)
            || (self.protocol == Some(Protocol::Tls) && !passthrough)
    }

    pub fn is_conflicted(&self) -> bool {
        self.refusal
            .as_ref()
            .is_some_and(|problem| problem.reason.ends_with("Conflict"))
    }

    /// Whether its port and hostname are its own, even while it waits for a certificate.
    pub fn holds_port(&self) -> bool {
        self.protocol.is_some() && !self.is_conflicted()
    }

    pub fn is_serving(&self) -> bool {
        self.refusal.is_none() && !(self.terminates_tls() && self.certificates.is_empty())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ClientCa {
    pub pem: String,
    pub optional: bool,
}

#[derive(PartialEq)]
pub struct Certificate {
    pub name: Arc<str>,
    pub chain: String,
    pub key: String,
}

/// Leaves the key out.
impl fmt::Debug for Certificate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Certificate({})", self.name)
    }
}

/// A listener's ID and a hostname.
type HostKey = (Arc<str>, Arc<str>);

#[derive(Debug)]
pub struct Proxy {
    pub frame: Arc<Frame>,
    pub hosts: BTreeMap<HostKey, Vec<Arc<Binding>>>,
    pub clusters: BTreeMap<Arc<str>, UsedCluster>,
    /// Accepted routes, by listener.
    pub attached: BTreeMap<Arc<str>, usize>,
    pub changes: Changes,
}

#[derive(Debug)]
pub struct UsedCluster {
    pub cluster: Arc<Cluster>,
    pub users: usize,
    pub endpoints: Endpoints,
}

/// What has changed since the proxy was last translated.
#[derive(Debug, Default)]
pub struct Changes {
    pub frame: bool,
    pub hosts: BTreeSet<HostKey>,
    pub clusters: BTreeSet<Arc<str>>,
}

impl Proxy {
    pub fn new(frame: Arc<Frame>) -> Self {
        let changes = Changes {
            frame: true,
            ..Changes::default()
        };
        Self {
            frame,
            hosts: BTreeMap::new(),
            clusters: BTreeMap::new(),
            attached: BTreeMap::new(),
            changes,
        }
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

    /// Returns the names of the clusters that are new to the proxy.
    pub fn bind(&mut self, binding: &Arc<Binding>) -> Vec<Arc<str>> {
        for host in &binding.hosts {
            let key = (binding.listener.clone(), host.clone());
            self.hosts
                .entry(key.clone())
                .or_insert_with(|| Vec::with_capacity(1))
                .push(binding.clone());
            self.changes.hosts.insert(key);
        }
        *self.attached.entry(binding.listener.clone()).or_default() +=
            usize::from(binding.accepted);
        let mut new = Vec::new();
        for cluster in binding.clusters() {
            let used = self
                .clusters
                .entry(cluster.name.clone())
                .or_insert_with(|| {
                    new.push(cluster.name.clone());
                    UsedCluster {
                        cluster: cluster.clone(),
                        users: 0,
                        endpoints: Endpoints::default(),
                    }
                });
            used.users += 1;
        }
        self.changes.clusters.extend(new.iter().cloned());
        new
    }

    /// Returns the names of the clusters that nothing uses any more.
    pub fn unbind(&mut self, binding: &Arc<Binding>) -> Vec<Arc<str>> {
        let mut was_bound = false;
        for host in &binding.hosts {
            let key = (binding.listener.clone(), host.clone());
            let Some(bindings) = self.hosts.get_mut(&key) else {
                continue;
            };
            was_bound |= bindings
                .extract_if(.., |bound| Arc::ptr_eq(bound, binding))
                .count()
                > 0;
            if bindings.is_empty() {
                self.hosts.remove(&key);
            }
            self.changes.hosts.insert(key);
        }
        // The binding may date from an earlier proxy with the same ID.
        if !was_bound {
            return Vec::new();
        }
        if let Some(count) = self.attached.get_mut(&binding.listener) {
            *count -= usize::from(binding.accepted);
        }
        self.attached.retain(|_, count| *count > 0);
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
}
