//! Policies with large bodies, and with many targets.

use serde_json::{Value, json};

use super::{Case, Shape, Tenant, listeners, reference, references, routes};
use crate::merged;

pub const SHAPES: &[Shape] = &[
    ("SecurityPolicy with 1 MB of keys", large_keys),
    ("SecurityPolicy with 30,000 audiences", many_audiences),
    ("policy with 3,000 selectors, 300 routes", many_selectors),
    ("policy with 30,000 label values, 300 routes", long_selector),
    ("policy with 3,000 targetRefs, all routes", many_targets),
    ("256 KiB of early headers on 64 listeners", early_headers),
];

fn provider(tenant: &mut Tenant, keys: usize) -> Value {
    let keys = tenant.many(
        keys,
        |tenant| json!({ "kty": "oct", "kid": tenant.word(8), "k": tenant.word(256) }),
    );
    json!({ "name": tenant.word(8), "localJWKS": { "inline": json!({ "keys": keys }).to_string() } })
}

fn with_providers(tenant: &mut Tenant, targets: Value, providers: Vec<Value>) -> Value {
    let spec = merged(targets, json!({ "jwt": { "providers": providers } }));
    tenant.object("SecurityPolicy", json!({ "spec": spec }))
}

fn naming(route: &Value) -> Value {
    json!({ "targetRefs": [reference(route)] })
}

fn small(tenant: &mut Tenant, targets: Value) -> Value {
    let providers = vec![provider(tenant, 1)];
    with_providers(tenant, targets, providers)
}

/// A small SecurityPolicy for one route.
pub fn login(tenant: &mut Tenant, route: &Value) -> Value {
    small(tenant, naming(route))
}

fn on_new_route(tenant: &mut Tenant, providers: Vec<Value>) -> Case {
    let route = routes::small(tenant, 1);
    let policy = with_providers(tenant, naming(&route), providers);
    Case::among(vec![route], policy)
}

pub fn large_keys(tenant: &mut Tenant) -> Case {
    let providers = tenant.many(16, |tenant| provider(tenant, 210));
    on_new_route(tenant, providers)
}

fn many_audiences(tenant: &mut Tenant) -> Case {
    let mut provider = provider(tenant, 1);
    provider["audiences"] = tenant.many(30_000, |tenant| tenant.word(24)).into();
    on_new_route(tenant, vec![provider])
}

/// Only the last of the selectors, and the last of its values, match the routes.
pub fn selecting(tenant: &mut Tenant, selectors: usize, values: usize, routes: usize) -> Case {
    let mut label = String::new();
    let selectors = tenant.many(selectors, |tenant| {
        let values = tenant.many(values, |tenant| tenant.word(10));
        label.clone_from(&values[values.len() - 1]);
        json!({ "kind": "HTTPRoute", "matchExpressions": [{ "key": "team", "operator": "In", "values": values }] })
    });
    let labels = json!({ "metadata": { "labels": { "team": label } } });
    let routes = tenant.many(routes, |tenant| {
        merged(routes::small(tenant, 1), labels.clone())
    });
    Case::among(
        routes,
        small(tenant, json!({ "targetSelectors": selectors })),
    )
}

fn many_selectors(tenant: &mut Tenant) -> Case {
    selecting(tenant, 3000, 1, 300)
}

fn long_selector(tenant: &mut Tenant) -> Case {
    selecting(tenant, 1, 30_000, 300)
}

fn many_targets(tenant: &mut Tenant) -> Case {
    let routes = tenant.many(3000, |tenant| routes::small(tenant, 1));
    let policy = small(tenant, json!({ "targetRefs": references(&routes) }));
    Case::among(routes, policy)
}

fn early_headers(tenant: &mut Tenant) -> Case {
    let mut context = listeners::with_certificates(tenant, 64);
    let set = context.pop().expect("a ListenerSet");
    let headers = json!({ "earlyRequestHeaders": { "set": routes::headers(tenant, 64, 4096) } });
    let spec = merged(naming(&set), json!({ "headers": headers }));
    context.push(set);
    Case::among(
        context,
        tenant.object("ClientTrafficPolicy", json!({ "spec": spec })),
    )
}
