//! HTTPS listeners of one port that a client may take for one server, and so reach over one
//! connection.

use std::collections::{BTreeMap, HashMap};

use crate::model::{Condition, Listener, Problem, ports::Protocol, reason};

/// A hostname or a certificate's name, and the position of the listener that has it.
type Claim<'a> = (&'a str, usize);

/// For each listener that overlaps, its own name and the first claim that meets it.
type Overlaps<'a> = BTreeMap<usize, (&'a str, Claim<'a>)>;

pub fn mark(listeners: &mut [Listener]) {
    let mut by_port: BTreeMap<u16, Vec<usize>> = BTreeMap::new();
    for (position, listener) in listeners.iter().enumerate() {
        if listener.protocol == Some(Protocol::Https) && listener.is_serving() {
            by_port.entry(listener.port()).or_default().push(position);
        }
    }
    for on_port in by_port.values().filter(|on_port| on_port.len() > 1) {
        for (position, problem) in problems(listeners, on_port) {
            let condition = Condition::new(Condition::OVERLAPPING_TLS_CONFIG, true, problem);
            listeners[position].warnings.push(condition);
        }
    }
}

fn problems(listeners: &[Listener], on_port: &[usize]) -> BTreeMap<usize, Problem> {
    let (mut hostnames, mut certified) = (Vec::new(), Vec::new());
    let mut users: HashMap<&str, usize> = HashMap::new();
    for &position in on_port {
        hostnames.push((listeners[position].host(), position));
        for certificate in &listeners[position].certificates {
            // One name is enough to show that two listeners have the same certificate.
            let is_new = *users.entry(&certificate.name).or_insert(position) == position;
            let names = certificate.details.dns_names.iter();
            let names = names.take(if is_new { usize::MAX } else { 1 });
            certified.extend(names.map(|name| (&**name, position)));
        }
    }
    let mut problems = BTreeMap::new();
    // Gateway API prefers the second reason where both hold.
    for (claims, what, reason) in [
        (hostnames, "hostname", reason::OVERLAPPING_HOSTNAMES),
        (
            certified,
            "certificate name",
            reason::OVERLAPPING_CERTIFICATES,
        ),
    ] {
        for (position, (own, (theirs, other))) in overlaps(&claims) {
            let other = &listeners[other].id;
            let message = format!("its {what} {own} overlaps with {theirs} of listener {other}");
            problems.insert(position, Problem::new(reason, message));
        }
    }
    problems
}

/// It takes time in proportion to the claims, of which a port can have thousands.
fn overlaps<'a>(claims: &[Claim<'a>]) -> Overlaps<'a> {
    // Of those that have a name, the first. Each later one meets that.
    let mut first: HashMap<&str, Claim> = HashMap::new();
    for claim @ (name, _) in claims {
        first.entry(without_star(name)).or_insert(*claim);
    }
    let mut found = Overlaps::new();
    for claim @ (name, position) in claims {
        let wildcards = name.match_indices('.').map(|(dot, _)| &name[dot..]);
        for wider in wildcards.chain([without_star(name), ""]) {
            if let Some(rival @ (theirs, other)) = first.get(wider)
                && other != position
            {
                found.entry(*position).or_insert((*name, *rival));
                found.entry(*other).or_insert((*theirs, *claim));
            }
        }
    }
    found
}

fn without_star(name: &str) -> &str {
    name.strip_prefix('*').unwrap_or(name)
}
