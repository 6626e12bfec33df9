//! Envoy Gateway's traffic kinds, whose content many clusters, rules or policies repeat.

use serde_json::{Value, json};

use super::{Case, Shape, Tenant, reference, references, routes};
use crate::merged;

pub const SHAPES: &[Shape] = &[
    ("1 MB override for 300 routes", large_override),
    ("1 MB ConfigMap in 100 policies' overrides", shared_page),
    (
        "health check and 128 zones for 256 backends",
        large_settings,
    ),
    ("1 MB direct response for 128 matches", large_answer),
    ("Backend of 256 endpoints, named 256 times", one_backend),
    ("route to 256 Backends of 256 endpoints", many_backends),
];

const MEGABYTE: usize = 1_000_000;

fn policy(tenant: &mut Tenant, routes: &[Value], spec: Value) -> Value {
    let spec = merged(spec, json!({ "targetRefs": references(routes) }));
    tenant.object("BackendTrafficPolicy", json!({ "spec": spec }))
}

fn page(tenant: &mut Tenant) -> Value {
    let data = json!({ "response.body": tenant.word(MEGABYTE) });
    tenant.object("ConfigMap", json!({ "data": data }))
}

fn body(page: &Value) -> Value {
    json!({ "type": "ValueRef", "valueRef": reference(page) })
}

fn overriding(page: &Value) -> Value {
    let errors = json!({ "statusCodes": [{ "value": 500 }] });
    json!({ "responseOverride": [{ "match": errors, "response": { "body": body(page) } }] })
}

fn large_override(tenant: &mut Tenant) -> Case {
    let mut context = tenant.many(300, |tenant| routes::small(tenant, 1));
    let page = page(tenant);
    let policy = policy(tenant, &context, overriding(&page));
    context.push(page);
    Case::among(context, policy)
}

fn shared_page(tenant: &mut Tenant) -> Case {
    let (page, mut context) = (page(tenant), Vec::new());
    for route in tenant.many(100, |tenant| [routes::small(tenant, 1)]) {
        context.push(policy(tenant, &route, overriding(&page)));
        context.extend(route);
    }
    Case::among(context, page)
}

fn large_settings(tenant: &mut Tenant) -> Case {
    let Case {
        mut context,
        object,
    } = routes::with_256_backends(tenant);
    let text = json!({ "type": "Text", "text": tenant.word(1024) });
    let check = json!({ "type": "TCP", "tcp": { "send": text, "receive": text } });
    let zones = tenant.many(
        128,
        |tenant| json!({ "zone": tenant.word(63), "weight": 2 }),
    );
    let balancer = json!({ "type": "RoundRobin", "zoneAware": { "weightedZones": zones } });
    let spec = json!({ "healthCheck": { "active": check }, "loadBalancer": balancer });
    let route = [object];
    let policy = policy(tenant, &route, spec);
    context.extend(route);
    Case::among(context, policy)
}

fn large_answer(tenant: &mut Tenant) -> Case {
    let page = page(tenant);
    let spec = json!({ "directResponse": { "body": body(&page) } });
    let filter = tenant.object("HTTPRouteFilter", json!({ "spec": spec }));
    let mut rules = routes::rules(tenant, 16, 8);
    for rule in &mut rules {
        rule["backendRefs"] = json!([]);
        rule["filters"] = json!([{ "type": "ExtensionRef", "extensionRef": reference(&filter) }]);
    }
    Case::among(
        vec![page, filter],
        routes::route(tenant, json!({ "rules": rules })),
    )
}

fn backend(tenant: &mut Tenant) -> Value {
    let endpoint =
        |tenant: &mut Tenant| json!({ "fqdn": { "hostname": tenant.hostname(), "port": 80 } });
    let spec = json!({ "endpoints": tenant.many(256, endpoint) });
    tenant.object("Backend", json!({ "spec": spec }))
}

fn route_to(tenant: &mut Tenant, backends: &[Value]) -> Value {
    let mut rules = routes::rules(tenant, 16, 1);
    for (rule, backends) in rules.iter_mut().zip(backends.chunks(16)) {
        rule["backendRefs"] = references(backends).into();
    }
    routes::route(tenant, json!({ "rules": rules }))
}

fn one_backend(tenant: &mut Tenant) -> Case {
    let backend = backend(tenant);
    let route = route_to(tenant, &vec![backend.clone(); 256]);
    Case::among(vec![route], backend)
}

fn many_backends(tenant: &mut Tenant) -> Case {
    let backends = tenant.many(256, backend);
    let route = route_to(tenant, &backends);
    Case::among(backends, route)
}
