//! The most that a policy can have of rules, keys and rate limits.

use serde_json::{Value, json};

use super::{Case, Shape, Tenant, reference, references, routes};
use crate::merged;

pub const SHAPES: &[Shape] = &[
    ("1,024 authorization rules for 300 routes", many_rules),
    ("16 path regexes of 1 KiB in authorization", long_paths),
    ("32 path regexes of 1 KiB in rate limits", limited_paths),
    ("64 CEL expressions of 500 nodes", long_expressions),
    ("20,000 API keys for 300 routes", many_keys),
    ("32 local limits of 32 headers for 300 routes", local_limits),
    ("512 global limits for 300 routes", global_limits),
];

fn for_many_routes(tenant: &mut Tenant, kind: &str, spec: Value) -> Case {
    let routes = tenant.many(300, |tenant| routes::small(tenant, 1));
    let spec = merged(spec, json!({ "targetRefs": references(&routes) }));
    Case::among(routes, tenant.object(kind, json!({ "spec": spec })))
}

fn authorizing(tenant: &mut Tenant, rules: &[Value]) -> Case {
    let route = routes::small(tenant, 1);
    let spec = json!({ "targetRefs": [reference(&route)], "authorization": { "rules": rules } });
    Case::among(
        vec![route],
        tenant.object("SecurityPolicy", json!({ "spec": spec })),
    )
}

fn many_rules(tenant: &mut Tenant) -> Case {
    let rule = |number: u32| {
        let range = |last| format!("10.{}.{}.{last}/32", number / 256, number % 256);
        let ranges: Vec<_> = (0..16).map(range).collect();
        json!({ "action": "Allow", "principal": { "clientCIDRs": ranges } })
    };
    let rules: Vec<_> = (0..1024).map(rule).collect();
    for_many_routes(
        tenant,
        "SecurityPolicy",
        json!({ "authorization": { "rules": rules } }),
    )
}

fn long_path(tenant: &mut Tenant) -> Value {
    json!({ "type": "RegularExpression", "value": format!("(?i)/{}", tenant.word(1000)) })
}

fn long_paths(tenant: &mut Tenant) -> Case {
    let rules = tenant.many(
        16,
        |tenant| json!({ "action": "Allow", "operation": { "path": long_path(tenant) } }),
    );
    authorizing(tenant, &rules)
}

fn limited_paths(tenant: &mut Tenant) -> Case {
    let rules = tenant.many(16, |tenant| {
        json!({ "clientSelectors": [{ "path": long_path(tenant) }], "limit": { "requests": 1, "unit": "Hour" } })
    });
    let both = json!({ "local": { "rules": rules }, "global": { "rules": rules } });
    for_many_routes(tenant, "BackendTrafficPolicy", json!({ "rateLimit": both }))
}

fn long_expressions(tenant: &mut Tenant) -> Case {
    let rules = tenant.many(64, |tenant| {
        let names = tenant.many(490, |tenant| tenant.word(5));
        json!({ "action": "Allow", "cel": format!("request.host in {}", json!(names)) })
    });
    authorizing(tenant, &rules)
}

fn many_keys(tenant: &mut Tenant) -> Case {
    let keys = tenant.many(20_000, |tenant| (tenant.word(10), tenant.word(24)));
    let secret = tenant.object("Secret", json!({ "stringData": Value::from_iter(keys) }));
    let spec = json!({ "credentialRefs": [reference(&secret)], "extractFrom": [{ "headers": ["x-key"] }] });
    let mut case = for_many_routes(tenant, "SecurityPolicy", json!({ "apiKeyAuth": spec }));
    case.context.push(secret);
    case
}

fn limiting(tenant: &mut Tenant, kind: &str, rules: usize, headers: usize) -> Case {
    let rules = tenant.many(rules, |tenant| {
        let headers = tenant.many(headers, |tenant| json!({ "name": tenant.word(64), "value": tenant.word(256) }));
        json!({ "clientSelectors": [{ "headers": headers }], "limit": { "requests": 1, "unit": "Hour" } })
    });
    for_many_routes(
        tenant,
        "BackendTrafficPolicy",
        json!({ "rateLimit": { kind: { "rules": rules } } }),
    )
}

fn local_limits(tenant: &mut Tenant) -> Case {
    limiting(tenant, "local", 32, 32)
}

fn global_limits(tenant: &mut Tenant) -> Case {
    limiting(tenant, "global", 512, 2)
}
