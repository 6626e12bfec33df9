//! Route tables and their virtual hosts. A hostname's routes are put in order once, and shared by
//! the virtual hosts of all narrower hostnames.

mod misdirected;
mod telemetry;
#[cfg(test)]
mod tests;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use envoy_types::pb::envoy::config::route::v3::{self as pb, route_match::PathSpecifier};
use http::StatusCode;

pub use self::misdirected::protocol_marker;
use super::{
    matches,
    routes::{self, EncodedBinding, Placement},
    snapshot::Resources,
};
use crate::{
    api::Kind,
    envoy::{Rope, encode},
    model::{
        ANY_HOST, Binding, Frame, HostKey, Listener, Proxy, READY_TABLE, Settings, covering_hosts,
        covers, ports::Protocol,
    },
};

/// The number of `RouteConfiguration.virtual_hosts`.
const VIRTUAL_HOSTS: u32 = 2;

/// Up to this many listeners on a port, which is all that one Gateway can have, each table lists
/// the others' hostnames. Past it that would grow with the square, so one entry stands for them.
const MAX_LISTED_NEIGHBOURS: usize = 64;

#[derive(Default)]
pub struct Tables {
    /// By the address of the binding, which the entry keeps alive.
    encoded: HashMap<usize, Arc<EncodedBinding>>,
    last_serial: u64,
    hostnames: BTreeMap<HostKey, Hostname>,
    /// By table, and then by hostname.
    virtual_hosts: BTreeMap<Arc<str>, Resources>,
}

/// The routes that have one hostname on one listener.
struct Hostname {
    bindings: Box<[Arc<EncodedBinding>]>,
    routes: Rope,
    under_narrower_hosts: Rope,
}

/// The binding that was last encoded of each route, by the route's address.
type Siblings = HashMap<usize, Arc<EncodedBinding>>;

/// HTTP listeners on a port share a route table. An HTTPS listener has its own, so that a request
/// cannot use one listener's handshake to reach another's routes.
pub fn table_name(listener: &Listener) -> String {
    if listener.protocol == Some(Protocol::Https) {
        format!("https/{}/{}", listener.port(), listener.host())
    } else {
        format!("http/{}", listener.port())
    }
}

/// Only the connections from before a listener was closed use its table, so a new pod never asks for it.
pub fn of_closed_listeners(frame: &Frame) -> BTreeSet<Arc<str>> {
    let closed = frame
        .listeners
        .iter()
        .filter(|it| it.is_closed && has_table(it));
    closed.map(|listener| table_name(listener).into()).collect()
}

pub fn ready_table() -> Rope {
    let ready = matches::by_path(PathSpecifier::Path("/ready".into()));
    let host = pb::VirtualHost {
        name: READY_TABLE.into(),
        domains: vec![ANY_HOST.into()],
        routes: vec![routes::answering(ready, StatusCode::OK)],
        ..Default::default()
    };
    Rope::of(&pb::RouteConfiguration {
        name: READY_TABLE.into(),
        virtual_hosts: vec![host],
        ..Default::default()
    })
}

/// As an entry of `RouteConfiguration.virtual_hosts`.
pub fn virtual_host(host: &str, routes: Vec<Rope>) -> Rope {
    named_virtual_host(host.into(), host, routes)
}

fn named_virtual_host(name: String, host: &str, routes: Vec<Rope>) -> Rope {
    let start = pb::VirtualHost {
        name,
        domains: vec![host.into()],
        ..Default::default()
    };
    Rope::field(VIRTUAL_HOSTS, &encode(&start), routes)
}

/// With its Gateway, and its ListenerSet if it has one.
pub fn full_name(listener: &Listener) -> String {
    match &listener.parent {
        (Kind::Gateway, gateway) => format!("{gateway}/{}", listener.spec.name),
        (_, set) => format!("{}/{set}/{}", listener.gateway, listener.spec.name),
    }
}

fn has_table(listener: &Listener) -> bool {
    listener.is_serving() && listener.speaks_http()
}

impl Tables {
    pub fn bindings(&self) -> impl Iterator<Item = &Arc<EncodedBinding>> {
        self.encoded.values()
    }

    /// A binding with a greater serial is newer than what there is now.
    pub fn last_serial(&self) -> u64 {
        self.last_serial
    }

    /// The place of each of a table's hostnames in Envoy Gateway, which goes by listener and then by
    /// the precedence of a hostname's first route.
    pub fn hostnames_by_first_route(&self, frame: &Frame, table: &str) -> HashMap<&str, usize> {
        let keeps_order = frame
            .settings
            .as_ref()
            .is_some_and(|it| it.spec.preserve_route_order);
        let mut ranked = Vec::new();
        for ((id, host), hostname) in &self.hostnames {
            let is_its = |listener: &Listener| listener.id == *id;
            let Some(position) = frame.listeners.iter().position(is_its) else {
                continue;
            };
            if table_name(&frame.listeners[position]) != table {
                continue;
            }
            for binding in hostname.bindings.iter().map(|encoded| &encoded.binding) {
                let matches = binding.rules.iter().flat_map(|rule| &rule.body.matches);
                let best = matches
                    .map(|it| it.specificity)
                    .max()
                    .filter(|_| !keeps_order);
                ranked.push((position, Reverse(best), binding.seniority(), &**host));
            }
        }
        ranked.sort();
        let mut places = HashMap::new();
        for (place, (.., host)) in ranked.into_iter().enumerate() {
            places.entry(host).or_insert(place);
        }
        places
    }

    /// Whether the same routes give the same tables in both frames.
    pub fn are_laid_out_alike(one: &Frame, other: &Frame) -> bool {
        fn layout(listener: &Listener) -> impl PartialEq {
            let claim = (listener.protocol, listener.port(), listener.host());
            (
                &listener.id,
                &listener.gateway,
                claim,
                listener.holds_port(),
                listener.is_serving(),
            )
        }
        let layouts = one.listeners.iter().map(layout);
        layouts.eq(other.listeners.iter().map(layout))
    }

    /// Returns all tables.
    pub fn rebuild(&mut self, proxy: &Proxy, settings: &Settings) -> Resources {
        let frame = &proxy.frame;
        let keys: BTreeSet<_> = self
            .hostnames
            .keys()
            .chain(proxy.hosts.keys())
            .cloned()
            .collect();
        self.set_hostnames(proxy, settings, &keys);

        self.virtual_hosts.clear();
        let mut known = HashMap::new();
        for listener in frame
            .listeners
            .iter()
            .filter(|listener| has_table(listener))
        {
            let table = self.virtual_hosts.entry(table_name(listener).into());
            table.or_insert_with(|| neighbours(frame, listener, &mut known));
        }
        for listener in frame
            .listeners
            .iter()
            .filter(|listener| listener.holds_port())
        {
            self.hide_from_wider_listeners(frame, listener, &mut known);
        }
        for listener in frame
            .listeners
            .iter()
            .filter(|listener| listener.holds_port())
        {
            let with_routes = proxy.hosts_of(&listener.id).map(|(host, _)| host.clone());
            self.set_virtual_hosts(frame, listener, with_routes.chain([listener.host().into()]));
        }
        let table = |name: &Arc<str>| (name.clone(), self.table(frame, name));
        self.virtual_hosts.keys().map(table).collect()
    }

    /// Returns the tables that the changed hostnames are in.
    pub fn update(
        &mut self,
        proxy: &Proxy,
        settings: &Settings,
        changed: &BTreeSet<HostKey>,
    ) -> Resources {
        self.set_hostnames(proxy, settings, changed);
        let mut by_listener: BTreeMap<&Arc<str>, BTreeSet<Arc<str>>> = BTreeMap::new();
        for (id, host) in changed {
            by_listener.entry(id).or_default().insert(host.clone());
        }
        let mut names: BTreeSet<Arc<str>> = BTreeSet::new();
        for (id, mut hosts) in by_listener {
            let Some(listener) = proxy.frame.listener(id).filter(|found| has_table(found)) else {
                continue;
            };
            if proxy.frame.compatibility.falls_back_to_wider_hosts() {
                add_narrower_hosts(proxy, listener, &mut hosts);
            }
            self.set_virtual_hosts(&proxy.frame, listener, hosts.into_iter());
            names.insert(table_name(listener).into());
        }
        let table = |name: Arc<str>| (name.clone(), self.table(&proxy.frame, &name));
        names.into_iter().map(table).collect()
    }

    fn set_hostnames(&mut self, proxy: &Proxy, settings: &Settings, keys: &BTreeSet<HostKey>) {
        let mut siblings = Siblings::new();
        let mut replaced = Vec::new();
        for key in keys {
            let (id, host) = key;
            let listener = proxy.frame.listener(id).filter(|found| has_table(found));
            let old = match listener.zip(proxy.hosts.get(key)) {
                Some((listener, bindings)) => {
                    let encode = |binding| self.encode(proxy, listener, binding, &mut siblings);
                    let new = Hostname::new(
                        host,
                        bindings.iter().map(encode).collect(),
                        &proxy.frame,
                        settings,
                    );
                    self.hostnames.insert(key.clone(), new)
                }
                None => self.hostnames.remove(key),
            };
            replaced.extend(old.into_iter().flat_map(|old| old.bindings));
        }
        drop(siblings);
        for old in replaced {
            let address = Arc::as_ptr(&old.binding).addr();
            drop(old);
            let is_unused = |encoded: &Arc<EncodedBinding>| Arc::strong_count(encoded) == 1;
            if self.encoded.get(&address).is_some_and(is_unused) {
                self.encoded.remove(&address);
            }
        }
    }

    fn encode(
        &mut self,
        proxy: &Proxy,
        listener: &Listener,
        binding: &Arc<Binding>,
        siblings: &mut Siblings,
    ) -> Arc<EncodedBinding> {
        let address = Arc::as_ptr(binding).addr();
        if let Some(known) = self.encoded.get(&address)
            && known.suits(listener)
        {
            return known.clone();
        }
        self.last_serial += 1;
        let route = Arc::as_ptr(&binding.route).addr();
        let encoded = Arc::new(EncodedBinding::new(
            binding,
            listener,
            &proxy.frame,
            siblings.get(&route).map(Arc::as_ref),
            self.last_serial,
        ));
        siblings.insert(route, encoded.clone());
        self.encoded.insert(address, encoded.clone());
        encoded
    }

    /// A listener's hostname must not fall to a wider listener's routes, even while it does not
    /// serve.
    fn hide_from_wider_listeners<'a>(
        &mut self,
        frame: &Frame,
        listener: &'a Listener,
        known: &mut Misdirected<'a>,
    ) {
        for wider in frame
            .listeners_for(listener.socket(), listener.host())
            .skip(1)
            .filter(|wider| !misdirected::spares_http1(frame, wider))
        {
            if let Some(table) = self.virtual_hosts.get_mut(table_name(wider).as_str()) {
                let (host, entry) = misdirect(frame, listener.host(), known);
                table.insert(host, entry);
            }
        }
    }

    fn set_virtual_hosts(
        &mut self,
        frame: &Frame,
        listener: &Listener,
        hosts: impl Iterator<Item = Arc<str>>,
    ) {
        let Some(table) = self.virtual_hosts.get_mut(table_name(listener).as_str()) else {
            return;
        };
        let listener_name = full_name(listener);
        let metadata = telemetry::metadata(frame, listener);
        for host in hosts.filter(|host| frame.belongs_to(host, listener)) {
            let hostname = |host: &str| self.hostnames.get(&(listener.id.clone(), host.into()));
            let own = hostname(&host);
            // A listener's own hostname always has one, or its requests would fall to a wider
            // listener.
            if own.is_none() && *host != *listener.host() {
                table.remove(&host);
                continue;
            }
            let mut routes = misdirected::ahead_of(&host, frame, listener);
            routes.extend(own.map(|own| own.routes.clone()));
            if frame.compatibility.falls_back_to_wider_hosts() {
                for wider in covering_hosts(&host).iter().skip(1) {
                    routes.extend(hostname(wider).map(|wider| wider.under_narrower_hosts.clone()));
                }
            }
            routes.extend(telemetry::statistics(frame, &host));
            routes.extend(metadata.clone());
            let name = frame.compatibility.virtual_host_name(&listener_name, &host);
            table.insert(host.clone(), named_virtual_host(name, &host, routes));
        }
    }

    fn table(&self, frame: &Frame, name: &str) -> Rope {
        let mut header = pb::RouteConfiguration {
            name: name.into(),
            ignore_port_in_host_matching: true,
            // So that a backend's header changes override its rule's.
            most_specific_header_mutations_wins: true,
            ..Default::default()
        };
        if name.starts_with("https/") && !frame.compatibility.misdirects_http1() {
            header.request_headers_to_remove = vec![misdirected::PROTOCOL_HEADER.into()];
        }
        let hosts = self.virtual_hosts.get(name).into_iter().flatten();
        Rope::new(
            encode(&header),
            hosts.map(|(_, host)| host.clone()).collect(),
        )
    }
}

impl Hostname {
    fn new(
        host: &str,
        bindings: Box<[Arc<EncodedBinding>]>,
        frame: &Frame,
        settings: &Settings,
    ) -> Self {
        let keep_order = settings.spec.preserve_route_order;
        let in_order = |placement| {
            routes::in_order(host, &bindings, placement, frame.compatibility, keep_order)
        };
        let routes = in_order(Placement::OwnHost);
        let has_stand_ins =
            |encoded: &Arc<EncodedBinding>| encoded.binding.under_narrower_hosts.is_some();
        let under_narrower_hosts = if bindings.iter().any(has_stand_ins) {
            in_order(Placement::NarrowerHost)
        } else {
            routes.clone()
        };
        Self {
            bindings,
            routes,
            under_narrower_hosts,
        }
    }
}

/// The virtual hosts under a wildcard hold its routes too.
fn add_narrower_hosts(proxy: &Proxy, listener: &Listener, hosts: &mut BTreeSet<Arc<str>>) {
    let wildcards: Vec<_> = hosts
        .iter()
        .filter(|host| host.starts_with('*'))
        .cloned()
        .collect();
    if wildcards.is_empty() {
        return;
    }
    let is_covered = |host: &str| match &wildcards[..] {
        [only] => covers(only, host),
        _ => covering_hosts(host).iter().any(|wider| {
            wildcards
                .binary_search_by(|other| (**other).cmp(wider))
                .is_ok()
        }),
    };
    let all = proxy.hosts_of(&listener.id).map(|(host, _)| host);
    hosts.extend(all.filter(|host| is_covered(host)).cloned());
}

/// The virtual hosts that answer 421, which tables share.
type Misdirected<'a> = HashMap<&'a str, (Arc<str>, Rope)>;

fn misdirect<'a>(frame: &Frame, host: &'a str, known: &mut Misdirected<'a>) -> (Arc<str>, Rope) {
    let build = || {
        (
            host.into(),
            virtual_host(host, vec![misdirected::for_any_host(frame)]),
        )
    };
    known.entry(host).or_insert_with(build).clone()
}

/// What an HTTPS listener's table starts with: a client that asks it for another listener's
/// hostname is told to connect again.
fn neighbours<'a>(frame: &'a Frame, listener: &Listener, known: &mut Misdirected<'a>) -> Resources {
    if listener.protocol != Some(Protocol::Https) {
        return Resources::new();
    }
    let on_port = frame.listeners_on(listener.socket());
    if on_port.len() > MAX_LISTED_NEIGHBOURS {
        return Resources::from([misdirect(frame, ANY_HOST, known)]);
    }
    let spares_http1 = misdirected::spares_http1(frame, listener);
    on_port
        .filter(|other| !(spares_http1 && misdirected::is_narrower(other.host(), listener.host())))
        .map(|other| misdirect(frame, other.host(), known))
        .collect()
}
