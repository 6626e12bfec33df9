//! Compatibility with Envoy Gateway v1.9's own CRDs.

use gatewright_e2e::*;

use crate::*;

pub fn their_definition(plural: &str) -> Value {
    let file = format!(
        "{}/gateway.envoyproxy.io_{plural}.yaml",
        setting("E2E_THEIR_CRDS")
    );
    gatewright::model::yaml::parse(&std::fs::read_to_string(file).unwrap()).unwrap()
}

/// Of all of its kinds.
pub const PLURALS: [&str; 8] = [
    "envoyproxies",
    "clienttrafficpolicies",
    "backendtrafficpolicies",
    "securitypolicies",
    "envoyextensionpolicies",
    "envoypatchpolicies",
    "backends",
    "httproutefilters",
];

pub fn our_definition(plural: &str) -> Value {
    let file = format!("{}/../crds/{plural}.yaml", env!("CARGO_MANIFEST_DIR"));
    gatewright::model::yaml::parse(&std::fs::read_to_string(file).unwrap()).unwrap()
}

pub fn spec_schema(definition: &Value) -> &Value {
    &definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
}

/// The schemas of an object's fields, or of a list's or a map's entries, each with ours.
pub fn parts<'a>(theirs: &'a Value, ours: &'a Value) -> Vec<(&'a str, &'a Value, &'a Value)> {
    let fields = theirs["properties"].as_object().into_iter().flatten();
    let fields = fields.map(|(name, field)| (name.as_str(), field, &ours["properties"][name]));
    let entries = ["items", "additionalProperties"]
        .into_iter()
        .filter(|key| theirs[key].is_object())
        .map(|key| ("*", &theirs[key], &ours[key]));
    fields.chain(entries).collect()
}

/// Whether `ours` refuses a value that `theirs` takes, without looking inside it.
fn is_stricter(theirs: &Value, ours: &Value) -> bool {
    let adds = |key: &str, one: &Value, other: &Value| {
        items(&one[key])
            .iter()
            .any(|value| !items(&other[key]).contains(value))
    };
    let limits_more = ["maximum", "maxItems", "maxLength"].iter().any(|key| {
        let limit = ours[key].as_f64();
        limit.is_some_and(|limit| theirs[key].as_f64().is_some_and(|other| limit < other))
    });
    let asks_more = ["minimum", "minItems", "minLength"].iter().any(|key| {
        let least = ours[key].as_f64();
        least.is_some_and(|least| theirs[key].as_f64().is_some_and(|other| least > other))
    });
    // Some of their enums are declared twice.
    let choices = theirs["allOf"].get(0).unwrap_or(theirs);
    (!ours["type"].is_null() && ours["type"] != theirs["type"])
        || adds("required", ours, theirs)
        || (ours["enum"].is_array() && (!choices["enum"].is_array() || adds("enum", choices, ours)))
        || limits_more
        || asks_more
}

/// Each place where `ours` would refuse or drop something that `theirs` takes.
fn gaps(theirs: &Value, ours: &Value, at: &str) -> Vec<String> {
    if is_stricter(theirs, ours) {
        return vec![at.into()];
    }
    let keeps_all = ours["x-kubernetes-preserve-unknown-fields"] == true;
    let mut found = Vec::new();
    for (name, theirs, ours) in parts(theirs, ours) {
        if !ours.is_null() {
            found.extend(gaps(theirs, ours, &format!("{at}.{name}")));
        } else if !keeps_all {
            found.push(format!("{at}.{name}"));
        }
    }
    found
}

#[test]
fn our_crds_take_every_field_of_theirs() {
    let mut found = Vec::new();
    for plural in PLURALS {
        let (theirs, ours) = (their_definition(plural), our_definition(plural));
        assert!(spec_schema(&theirs)["properties"].is_object());
        found.extend(gaps(spec_schema(&theirs), spec_schema(&ours), plural));
    }
    // It must name a kind that can be protected. Theirs says so in a validation rule.
    found.retain(|path| !(path.contains("policies.target") && path.ends_with("kind")));
    // Their schemas take any text for these, and their controller only what ours do.
    found.retain(|path| {
        !path.ends_with(".onInvalidMessage") && !path.ends_with("matchExpressions.*.operator")
    });
    assert_eq!(found, [""; 0]);
}

#[test]
#[ignore = "replaces CRDs, so it runs alone"]
fn own_cluster_parameters_and_policies_work_under_their_crds() {
    let install = |definition: &Value| {
        definitions::remove(api::name(definition));
        definitions::apply("test", definition);
    };
    for plural in PLURALS {
        install(&their_definition(plural));
    }
    let world = World::new("theirs");
    let gateway = world.serving(merged(
        service(json!({})),
        json!({ "provider": { "type": "Kubernetes", "host": { "envoyVersion": "1.39" } } }),
    ));
    let on_gateway = json!({ "targetRefs": [target("Gateway", "eg")] });
    world.apply(
        "ClientTrafficPolicy",
        "edge",
        json!({ "spec": merged(on_gateway.clone(), json!({ "healthCheck": { "path": "/lb" }, "tls": { "alpnProtocols": ["h2"] } })) }),
    );
    world.apply(
        "BackendTrafficPolicy",
        "all",
        json!({ "spec": merged(on_gateway.clone(), json!({ "timeout": { "http": { "requestTimeout": "1s" } } })) }),
    );
    gateway.wait_status("/?delay=2s", 504);
    gateway.wait_entry("EnvoyProxy", "eg", "Warning", "UnsupportedField");
    gateway.wait_entry("ClientTrafficPolicy", "edge", "Accepted", "Accepted");
    gateway.wait_entry("BackendTrafficPolicy", "all", "Accepted", "Accepted");
    let provider = json!({ "name": "id", "remoteJWKS": { "uri": "https://id.test/keys" } });
    world.apply("SecurityPolicy", "login", json!({ "spec": merged(on_gateway.clone(), json!({ "jwt": { "providers": [provider] } })) }));
    gateway.wait_status("/", 401);
    gateway.wait_entry("SecurityPolicy", "login", "Accepted", "Accepted");
    world.apply("SecurityPolicy", "login", json!({ "spec": merged(on_gateway, json!({ "basicAuth": { "users": { "name": "users" } } })) }));
    gateway.wait_status("/", 500);
    assert_eq!(gateway.request("/lb").status, 200);
    world.assert_silent(|| world.while_stopped(|| ()));

    for plural in PLURALS {
        install(&our_definition(plural));
    }
}
