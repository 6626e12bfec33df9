//! ListenerSets on the shared Gateway, up to and past `limits.listeners`.

use serde_json::{Value, json};

use super::{Case, Shape, Tenant, certificates, reference, routes};

pub const SHAPES: &[Shape] = &[
    ("ListenerSet with 64 certificates", first),
    ("the same, reaching 2,048 listeners", reaching_limit),
    ("the same, past 2,048 listeners", past_limit),
    ("ListenerSet on a Gateway with 3,000 routes", among_routes),
];

/// The most that one ListenerSet may have.
const FULL: usize = 64;
/// So many full ones come to the default of `limits.listeners`.
pub const SETS_IN_LIMIT: usize = 32;

fn set(tenant: &mut Tenant, listeners: Vec<Value>) -> Value {
    let spec = json!({ "parentRef": tenant.shared_gateway(), "listeners": listeners });
    tenant.object("ListenerSet", json!({ "spec": spec }))
}

/// HTTP listeners on the shared port, each with a hostname of its own.
pub fn plain(tenant: &mut Tenant, count: usize) -> Value {
    let listeners = tenant.many(count, |tenant| json!({ "name": tenant.word(8), "protocol": "HTTP", "port": 80, "hostname": tenant.hostname() }));
    set(tenant, listeners)
}

pub fn on_own_ports(tenant: &mut Tenant, count: usize) -> Value {
    let listener =
        |index| json!({ "name": tenant.word(8), "protocol": "HTTP", "port": 2000 + index });
    let listeners = (0..count).map(listener).collect();
    set(tenant, listeners)
}

/// An HTTPS listener on port 443 for each of the Secrets.
pub fn secure<'a>(tenant: &mut Tenant, secrets: impl IntoIterator<Item = &'a Value>) -> Value {
    let listener = |secret| {
        let tls = json!({ "certificateRefs": [reference(secret)] });
        json!({ "name": tenant.word(8), "protocol": "HTTPS", "port": 443, "hostname": tenant.hostname(), "tls": tls })
    };
    let listeners = secrets.into_iter().map(listener).collect();
    set(tenant, listeners)
}

/// A Secret for each of `count` HTTPS listeners, and then their ListenerSets.
pub fn with_certificates(tenant: &mut Tenant, count: usize) -> Vec<Value> {
    let secrets = tenant.many(count, certificates::secret);
    let sets = secrets.chunks(FULL).map(|secrets| secure(tenant, secrets));
    let sets: Vec<_> = sets.collect();
    [secrets, sets].concat()
}

fn last_of(tenant: &mut Tenant, sets: usize) -> Case {
    let mut objects = with_certificates(tenant, sets * FULL);
    let last = objects.pop().expect("a ListenerSet");
    Case::among(objects, last)
}

fn first(tenant: &mut Tenant) -> Case {
    last_of(tenant, 1)
}

fn reaching_limit(tenant: &mut Tenant) -> Case {
    last_of(tenant, SETS_IN_LIMIT)
}

fn past_limit(tenant: &mut Tenant) -> Case {
    last_of(tenant, SETS_IN_LIMIT + 1)
}

fn among_routes(tenant: &mut Tenant) -> Case {
    let mut case = first(tenant);
    let routes = tenant.many(3000, |tenant| routes::small(tenant, 1));
    case.context.extend(routes);
    case
}
