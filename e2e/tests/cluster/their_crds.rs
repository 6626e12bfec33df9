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

/// Each place where `ours` would refuse something that `theirs` takes.
fn gaps(theirs: &Value, ours: &Value, at: &str) -> Vec<String> {
    let within = |inner: &str, outer: &str| {
        items(&theirs[inner])
            .iter()
            .all(|value| items(&ours[outer]).contains(value))
    };
    let requires_more = items(&ours["required"])
        .iter()
        .any(|field| !items(&theirs["required"]).contains(field));
    if ours["x-kubernetes-preserve-unknown-fields"] == true {
        return Vec::new();
    }
    if ours["type"] != theirs["type"]
        || requires_more
        || (ours["enum"].is_array() && !(theirs["enum"].is_array() && within("enum", "enum")))
    {
        return vec![at.into()];
    }
    let fields = theirs["properties"]
        .as_object()
        .into_iter()
        .flatten()
        .map(|(name, field)| (name.as_str(), field, &ours["properties"][name]));
    let elements = ["items", "additionalProperties"]
        .into_iter()
        .filter(|key| theirs[key].is_object())
        .map(|key| ("*", &theirs[key], &ours[key]));
    let compare = |(name, theirs, ours): (&str, &Value, &Value)| {
        if ours.is_null() {
            vec![format!("{at}.{name}")]
        } else {
            gaps(theirs, ours, &format!("{at}.{name}"))
        }
    };
    fields.chain(elements).flat_map(compare).collect()
}

#[test]
fn our_crd_takes_every_field_of_theirs() {
    let theirs = their_definition("envoyproxies");
    let spec = &theirs["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
    assert!(spec["properties"]["provider"].is_object());
    assert_eq!(
        gaps(spec, &gatewright::api::crd::envoy_proxy_schema(), "spec"),
        [""; 0]
    );
}

#[test]
#[ignore = "replaces CRDs, so it runs alone"]
fn own_cluster_parameters_and_policies_work_under_their_crds() {
    let install = |definition: &Value| {
        let name = api::name(definition);
        api::delete("CustomResourceDefinition", "", name);
        wait_until("the CRD to go", || {
            api::get("CustomResourceDefinition", "", name).is_null()
        });
        api::call(
            "POST",
            &api::path("CustomResourceDefinition", "", ""),
            "json",
            definition,
        )
        .unwrap();
        wait_until("the CRD to be served", || {
            api::call(
                "GET",
                &api::path(text(definition, &["spec", "names", "kind"]), "", ""),
                "json",
                &Value::Null,
            )
            .is_ok()
        });
    };
    let plurals = [
        "envoyproxies",
        "clienttrafficpolicies",
        "backendtrafficpolicies",
        "securitypolicies",
    ];
    for plural in plurals {
        install(&their_definition(plural));
    }
    let world = World::new("theirs");
    let gateway = world.serving(merged(
        service(json!({})),
        json!({ "luaValidation": "Disabled" }),
    ));
    let on_gateway = json!({ "targetRefs": [target("Gateway", "eg")] });
    world.apply(
        "ClientTrafficPolicy",
        "edge",
        json!({ "spec": merged(on_gateway.clone(), json!({ "healthCheck": { "path": "/lb" }, "http3": {} })) }),
    );
    world.apply(
        "BackendTrafficPolicy",
        "all",
        json!({ "spec": merged(on_gateway.clone(), json!({ "timeout": { "http": { "requestTimeout": "1s" } } })) }),
    );
    gateway.wait_status("/?delay=2s", 504);
    gateway.wait_entry("EnvoyProxy", "eg", "Warning", "UnsupportedField");
    gateway.wait_entry(
        "ClientTrafficPolicy",
        "edge",
        "gatewright.dev/Warning",
        "UnsupportedField",
    );
    gateway.wait_entry("BackendTrafficPolicy", "all", "Accepted", "Accepted");
    let provider = json!({ "name": "id", "remoteJWKS": { "uri": "https://id.test/keys" } });
    world.apply("SecurityPolicy", "login", json!({ "spec": merged(on_gateway.clone(), json!({ "jwt": { "providers": [provider] } })) }));
    gateway.wait_status("/", 401);
    gateway.wait_entry("SecurityPolicy", "login", "Accepted", "Accepted");
    world.apply("SecurityPolicy", "login", json!({ "spec": merged(on_gateway, json!({ "basicAuth": { "users": { "name": "users" } } })) }));
    gateway.wait_status("/", 500);
    assert_eq!(gateway.request("/lb").status, 200);
    world.assert_silent(|| world.while_stopped(|| ()));

    for plural in plurals {
        let ours = run("cat", &[&format!("crds/{plural}.yaml")], "");
        install(&gatewright::model::yaml::parse(&ours).unwrap());
    }
}
