//! Who may be connected to the xDS port. Strangers and proxies have separate seats, so no number of
//! the first can displace one of the second.

use std::{
    net::IpAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use crate::{
    accept::{Alarms, Hangup, Rules, Seat, Seats},
    api::ObjectKey,
    model::ProxyId,
    xds::gatekeeper::Peer,
};

/// Connections that are served, and have yet to prove a token.
const UNPROVED: Rules = Rules {
    limit: "xds-unproved-connections",
    capacity: 128,
    share: usize::MAX,
    grace: Duration::from_secs(2),
};

/// Those that wait for such a seat, as all proxies do after a restart. Nothing is read from them.
const WAITING: Rules = Rules {
    capacity: 1024,
    grace: Duration::ZERO,
    ..UNPROVED
};

const WAITING_INTERVAL: Duration = Duration::from_millis(50);

/// Envoy needs one. The newest is always let in, since the others may be dead.
const STREAMS_OF_A_POD: usize = 4;

/// Modules on their way to proxies. Each has a few pieces in memory.
const TRANSFERS: Rules = Rules {
    limit: "module-transfers",
    capacity: 64,
    share: usize::MAX,
    grace: Duration::from_secs(30),
};

/// It leaves half of one try's time for the transfer.
const TRANSFER_WAIT: Duration = Duration::from_secs(15);

const CONNECTIONS: &str = "xds-connections";

pub struct Admission {
    waiting: Arc<Seats<IpAddr>>,
    unproved: Arc<Seats<IpAddr>>,
    pods: Arc<Seats<ObjectKey>>,
    proxies: Arc<Seats<ProxyId>>,
    transfers: Arc<Seats<ProxyId>>,
    alarms: Alarms,
}

/// A proved stream's seats.
pub struct Admitted {
    _of_pod: Seat<ObjectKey>,
    _of_proxy: Seat<ProxyId>,
}

impl Admission {
    pub fn new(connections: usize, alarms: &Alarms) -> Self {
        let pods = Rules {
            limit: "xds-pod-connections",
            capacity: usize::MAX,
            share: (connections / 2).clamp(1, STREAMS_OF_A_POD),
            grace: Duration::ZERO,
        };
        let proxies = Rules {
            limit: CONNECTIONS,
            capacity: connections,
            share: usize::MAX,
            grace: Duration::MAX,
        };
        Self {
            waiting: Seats::new(WAITING, alarms),
            unproved: Seats::new(UNPROVED, alarms),
            pods: Seats::new(pods, alarms),
            proxies: Seats::new(proxies, alarms),
            transfers: Seats::new(TRANSFERS, alarms),
            alarms: alarms.clone(),
        }
    }

    pub fn seat_stranger(&self, client: IpAddr, hangup: &Hangup) -> Option<Seat<IpAddr>> {
        self.unproved.take(&client, hangup, Instant::now())
    }

    pub async fn wait_for_seat(&self, client: IpAddr, hangup: &Hangup) -> Seat<IpAddr> {
        let mut place = None;
        loop {
            if let Some(seat) = self.seat_stranger(client, hangup) {
                return seat;
            }
            if place.is_none() {
                place = self.waiting.take(&client, hangup, Instant::now());
            }
            tokio::time::sleep(WAITING_INTERVAL).await;
        }
    }

    /// It waits, since Envoy would soon use up its tries, and then reject the module's policy.
    pub async fn seat_transfer(&self, peer: &Peer, hangup: &Hangup) -> Option<Seat<ProxyId>> {
        let started = Instant::now();
        loop {
            let seat = self.transfers.take(&peer.proxy, hangup, Instant::now());
            if seat.is_some() || started.elapsed() >= TRANSFER_WAIT {
                return seat;
            }
            tokio::time::sleep(WAITING_INTERVAL).await;
        }
    }

    pub fn seat_proxy(&self, peer: &Peer, hangup: &Hangup) -> Option<Admitted> {
        let now = Instant::now();
        let of_pod = self.pods.take(&peer.pod, hangup, now)?;
        let Some(of_proxy) = self.proxies.take(&peer.proxy, hangup, now) else {
            let what = format_args!("too many connections; refused pod {}", peer.pod);
            self.alarms.ring(CONNECTIONS, what);
            return None;
        };
        Some(Admitted {
            _of_pod: of_pod,
            _of_proxy: of_proxy,
        })
    }
}
