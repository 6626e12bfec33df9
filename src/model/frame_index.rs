//! Finds a frame's parents and listeners without reading the others. A proxy can have thousands.

use super::{
    frame::{Frame, Index, Listener, Parent},
    ports::Socket,
    routing::covering_hosts,
};
use crate::api::{Kind, ObjectKey};

impl Frame {
    /// For when all parents and listeners are in.
    pub(crate) fn build_index(&mut self) {
        self.index = Index {
            parents: order(&self.parents, name),
            by_id: order(&self.listeners, id),
            by_parent: order(&self.listeners, parent_name),
            by_socket: order(&self.listeners, claim),
            by_host: order(&self.listeners, claim_and_host),
        };
    }

    pub fn parent(&self, kind: Kind, key: &ObjectKey) -> Option<&Parent> {
        let found = find(&self.parents, &self.index.parents, &(kind, key), name);
        at(&self.parents, found).next()
    }

    pub fn listeners_of<'a>(&'a self, parent: &'a Parent) -> impl Iterator<Item = &'a Listener> {
        let found = find(
            &self.listeners,
            &self.index.by_parent,
            &name(parent),
            parent_name,
        );
        at(&self.listeners, found)
    }

    pub(crate) fn listener(&self, wanted: &str) -> Option<&Listener> {
        let found = find(&self.listeners, &self.index.by_id, &wanted, id);
        at(&self.listeners, found).next()
    }

    /// The listeners that have a claim on this socket, the one with precedence first.
    pub(crate) fn listeners_on(&self, socket: Socket) -> impl ExactSizeIterator<Item = &Listener> {
        let found = find(&self.listeners, &self.index.by_socket, &Some(socket), claim);
        at(&self.listeners, found)
    }

    /// The listeners on a socket whose hostnames cover `host`, the most specific first.
    pub(crate) fn listeners_for(
        &self,
        socket: Socket,
        host: &str,
    ) -> impl Iterator<Item = &Listener> {
        covering_hosts(host).into_iter().filter_map(move |pattern| {
            let wanted = (Some(socket), pattern.as_str());
            let found = find(
                &self.listeners,
                &self.index.by_host,
                &wanted,
                claim_and_host,
            );
            at(&self.listeners, found).next()
        })
    }

    /// Whether a hostname's traffic on the listener's port is its own, and not a narrower one's.
    pub(crate) fn belongs_to(&self, host: &str, listener: &Listener) -> bool {
        self.listeners_for(listener.socket(), host)
            .next()
            .is_some_and(|owner| owner.id == listener.id)
    }
}

fn name(parent: &Parent) -> (Kind, &ObjectKey) {
    (parent.kind, &parent.meta.key)
}

fn parent_name(listener: &Listener) -> (Kind, &ObjectKey) {
    let (kind, key) = &listener.parent;
    (*kind, key)
}

fn id(listener: &Listener) -> &str {
    &listener.id
}

fn claim_and_host(listener: &Listener) -> (Option<Socket>, &str) {
    (claim(listener), listener.host())
}

fn claim(listener: &Listener) -> Option<Socket> {
    listener.holds_port().then(|| listener.socket())
}

/// The positions of `items` in the order of `key`. Equal ones keep theirs.
fn order<'a, T, K: Ord>(items: &'a [T], key: impl Fn(&'a T) -> K) -> Box<[usize]> {
    let mut positions: Box<[usize]> = (0..items.len()).collect();
    positions.sort_by_key(|position| key(&items[*position]));
    positions
}

/// The part of `order` whose items have the key `wanted`.
fn find<'order, 'a, T, K: Ord>(
    items: &'a [T],
    order: &'order [usize],
    wanted: &K,
    key: impl Fn(&'a T) -> K,
) -> &'order [usize] {
    let start = order.partition_point(|position| key(&items[*position]) < *wanted);
    let end = order.partition_point(|position| key(&items[*position]) <= *wanted);
    &order[start..end]
}

fn at<'a, T>(items: &'a [T], positions: &'a [usize]) -> impl ExactSizeIterator<Item = &'a T> {
    positions.iter().map(|position| &items[*position])
}
