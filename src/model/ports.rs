//! Listener ports, and the container ports that they are bound on.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::settings::Settings;
pub use super::settings::helper_ports::{ADMIN, METRICS, READINESS};

/// Binding a lower port takes privileges that the pods do not have.
const FIRST_UNPRIVILEGED: u16 = 1024;
/// What Envoy Gateway adds to a privileged port.
const SHIFT: u16 = 10000;
/// Where the search starts for a socket whose usual port is taken, and how many starting points
/// there are.
const SPARE_START: u16 = 20000;
const SPARE_SPREAD: u16 = 10000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Protocol {
    Http,
    Https,
    Tls,
    Tcp,
    Udp,
}

impl Protocol {
    pub fn parse(name: &str) -> Option<Self> {
        [Self::Http, Self::Https, Self::Tls, Self::Tcp, Self::Udp]
            .into_iter()
            .find(|protocol| protocol.name().to_uppercase() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Http => "http",
            Self::Https => "https",
            Self::Tls => "tls",
            Self::Tcp => "tcp",
            Self::Udp => "udp",
        }
    }

    /// Whether listeners of the two protocols can be told apart on one port.
    pub fn shares_port_with(self, other: Self) -> bool {
        self == other
            || matches!(
                (self, other),
                (Self::Https, Self::Tls) | (Self::Tls, Self::Https)
            )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Socket {
    pub port: u16,
    pub udp: bool,
}

/// A socket, and the container port that it is bound on. Part of the stored record.
pub(crate) type Bound = (Socket, u16);

/// The container port of each socket: Envoy Gateway's, unless that is taken.
pub fn assign(sockets: impl Iterator<Item = Socket>, settings: &Settings) -> BTreeMap<Socket, u16> {
    reassign(sockets, settings, &[])
}

/// As [`assign`], but a socket stays where it was bound `earlier`. The Service and Envoy do not
/// change at the same moment, so the clients of a socket that moved would reach whichever took its
/// place.
pub(crate) fn reassign(
    sockets: impl Iterator<Item = Socket>,
    settings: &Settings,
    earlier: &[Bound],
) -> BTreeMap<Socket, u16> {
    let shifts = !settings.kubernetes().use_listener_port_as_container_port;
    let mut taken = BTreeSet::from(
        settings
            .reserved_ports()
            .map(|port| Socket { port, udp: false }),
    );
    let mut assigned = BTreeMap::new();
    // Binds the socket on the port, unless that is taken.
    let mut try_bind = |socket: Socket, port: u16| {
        let is_free = taken.insert(Socket { port, ..socket });
        if is_free {
            assigned.insert(socket, port);
        }
        is_free
    };

    let mut waiting: BTreeSet<_> = sockets.collect();
    if shifts {
        for &(socket, port) in earlier {
            // A privileged port is left over from `useListenerPortAsContainerPort`.
            if port >= FIRST_UNPRIVILEGED && waiting.contains(&socket) && try_bind(socket, port) {
                waiting.remove(&socket);
            }
        }
    }
    let mut displaced = Vec::new();
    for socket in waiting {
        let usual = if shifts && socket.port < FIRST_UNPRIVILEGED {
            socket.port + SHIFT
        } else {
            socket.port
        };
        if !try_bind(socket, usual) {
            displaced.push(socket);
        }
    }
    // Each starts its search at a port of its own, so that it stays put when others come and go.
    for socket in displaced {
        let start = SPARE_START + socket.port % SPARE_SPREAD;
        for port in (start..=u16::MAX).chain(FIRST_UNPRIVILEGED..SPARE_START) {
            if try_bind(socket, port) {
                break;
            }
        }
    }
    assigned
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn sockets() -> impl Strategy<Value = BTreeSet<Socket>> {
        let port = prop::sample::select(&[80, 443, 10080, 10443, 19001, 20080, 20081, 29001][..]);
        prop::collection::btree_set(
            (port, any::<bool>()).prop_map(|(port, udp)| Socket { port, udp }),
            1..8,
        )
    }

    proptest! {
        #![proptest_config(crate::harness::seeded())]

        #[test]
        fn no_socket_moves_or_shares_a_port_as_others_come_and_go(
            history in prop::collection::vec(sockets(), 1..8),
        ) {
            let settings = Settings::new(&serde_json::json!({})).unwrap();
            let mut earlier: Vec<Bound> = Vec::new();
            for sockets in history {
                let now = reassign(sockets.iter().copied(), &settings, &earlier);
                let bound: BTreeSet<_> = now.iter().map(|(socket, port)| (socket.udp, *port)).collect();
                prop_assert_eq!(bound.len(), sockets.len());
                prop_assert!(earlier.iter().all(|(socket, port)| now.get(socket).is_none_or(|now| now == port)));
                earlier = now.into_iter().collect();
            }
        }
    }
}
