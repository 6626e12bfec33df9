//! A bounded number of seats for connections, shared fairly between clients.
//!
//! When all are taken, the client that has the most loses its oldest. So one that opens connections
//! without end displaces only its own.

use std::{
    collections::{BTreeMap, HashMap},
    fmt::Display,
    hash::Hash,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use tokio::sync::Notify;

use super::alarms::Alarms;

/// Tells a connection's task to close it.
#[derive(Clone, Default)]
pub struct Hangup(Arc<Notify>);

impl Hangup {
    pub fn request(&self) {
        self.0.notify_one();
    }

    pub async fn requested(&self) {
        self.0.notified().await;
    }
}

#[derive(Clone, Copy)]
pub struct Rules {
    /// Its name in the log and the metric.
    pub limit: &'static str,
    pub capacity: usize,
    /// The most for one client.
    pub share: usize,
    /// For this long, a seat is lost only to a client that has fewer. Without it, a crowd of equals
    /// could displace each other before any had finished.
    pub grace: Duration,
}

struct Occupant {
    since: Instant,
    hangup: Hangup,
}

struct Table<C> {
    /// By ticket, so the oldest is first. No client's is empty.
    by_client: HashMap<C, BTreeMap<u64, Occupant>>,
    taken: usize,
    next_ticket: u64,
}

impl<C: Clone + Eq + Hash> Table<C> {
    fn held_by(&self, client: &C) -> usize {
        self.by_client.get(client).map_or(0, BTreeMap::len)
    }

    /// Who has to make room for `client`, if anyone can be made to.
    fn displaced_by(&self, client: &C, rules: &Rules, now: Instant) -> Option<(C, u64)> {
        let own = self.held_by(client);
        let (holder, seats) = if own >= rules.share {
            self.by_client.get_key_value(client)?
        } else {
            self.by_client
                .iter()
                .max_by_key(|(_, seats)| (seats.len(), std::cmp::Reverse(seats.keys().next())))?
        };
        let (ticket, oldest) = seats.first_key_value()?;
        let is_due = seats.len() > own + 1 || now.duration_since(oldest.since) >= rules.grace;
        is_due.then(|| (holder.clone(), *ticket))
    }

    fn remove(&mut self, client: &C, ticket: u64) -> Option<Occupant> {
        let seats = self.by_client.get_mut(client)?;
        let occupant = seats.remove(&ticket)?;
        if seats.is_empty() {
            self.by_client.remove(client);
        }
        self.taken -= 1;
        Some(occupant)
    }
}

pub struct Seats<C> {
    rules: Rules,
    alarms: Alarms,
    table: Mutex<Table<C>>,
}

impl<C: Clone + Eq + Hash> Seats<C> {
    pub fn new(rules: Rules, alarms: &Alarms) -> Arc<Self> {
        Arc::new(Self {
            rules,
            alarms: alarms.clone(),
            table: Mutex::new(Table {
                by_client: HashMap::new(),
                taken: 0,
                next_ticket: 0,
            }),
        })
    }

    fn table(&self) -> MutexGuard<'_, Table<C>> {
        self.table.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<C: Clone + Eq + Hash + Display> Seats<C> {
    /// `hangup` is requested if the seat is lost.
    pub fn take(self: &Arc<Self>, client: &C, hangup: &Hangup, now: Instant) -> Option<Seat<C>> {
        let mut table = self.table();
        if table.taken >= self.rules.capacity || table.held_by(client) >= self.rules.share {
            let (holder, ticket) = table.displaced_by(client, &self.rules, now)?;
            table.remove(&holder, ticket)?.hangup.request();
            let what = format_args!("too many connections; closed the oldest of {holder}");
            self.alarms.ring(self.rules.limit, what);
        }
        let ticket = table.next_ticket;
        table.next_ticket += 1;
        table.taken += 1;
        let occupant = Occupant {
            since: now,
            hangup: hangup.clone(),
        };
        let seats = table.by_client.entry(client.clone()).or_default();
        seats.insert(ticket, occupant);
        Some(Seat {
            seats: self.clone(),
            client: client.clone(),
            ticket,
        })
    }
}

/// It is given back when it is dropped.
pub struct Seat<C: Clone + Eq + Hash> {
    seats: Arc<Seats<C>>,
    client: C,
    ticket: u64,
}

impl<C: Clone + Eq + Hash> Drop for Seat<C> {
    fn drop(&mut self) {
        self.seats.table().remove(&self.client, self.ticket);
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    const GRACE: Duration = Duration::from_secs(1);

    /// Each letter is a client that asks for one of four seats, and a space lets `GRACE` pass. In
    /// the answer, `-` was refused and `x` has been displaced.
    fn seated(share: usize, grace: Duration, arrivals: &str) -> String {
        let rules = Rules {
            limit: "test",
            capacity: 4,
            share,
            grace,
        };
        let seats = Seats::new(rules, &Alarms::default());
        let (mut now, mut all) = (Instant::now(), Vec::new());
        for client in arrivals.chars() {
            if client == ' ' {
                now += GRACE;
                continue;
            }
            let hangup = Hangup::default();
            all.push((client, seats.take(&client, &hangup, now), hangup));
        }
        let outcome = all.iter().map(|(client, seat, hangup)| match seat {
            None => '-',
            Some(_) if hangup.requested().now_or_never().is_some() => 'x',
            Some(_) => *client,
        });
        let outcome = outcome.collect();
        drop(all);
        let table = seats.table();
        assert!(table.taken == 0 && table.by_client.is_empty());
        outcome
    }

    #[test]
    fn a_client_that_keeps_connecting_displaces_only_itself() {
        assert_eq!(seated(4, Duration::ZERO, "abbbbbb"), "axxxbbb");
        assert_eq!(seated(4, Duration::MAX, "bbbbaaa"), "xxbbaa-");
    }

    #[test]
    fn equals_are_displaced_oldest_first_and_only_after_their_grace() {
        assert_eq!(seated(4, GRACE, "abcde fg"), "xxcd-fg");
        assert_eq!(seated(4, GRACE, "aaaaa a"), "xaaa-a");
    }

    #[test]
    fn a_client_has_no_more_than_its_share_even_while_seats_are_free() {
        assert_eq!(seated(2, Duration::ZERO, "baaa"), "bxaa");
    }
}
