//! EnvoyPatchPolicy, from the chart's switch to a new pod.

use gatewright_e2e::*;

use crate::*;

const KIND: &str = "EnvoyPatchPolicy";

/// Puts a Lua filter ahead of the Gateway's others.
fn script(world: &World, name: &str, line: &str) {
    let filter = json!({ "name": name, "typed_config": {
        "@type": "type.googleapis.com/envoy.extensions.filters.http.lua.v3.Lua",
        "default_source_code": { "inline_string": format!("function envoy_on_request(r) {line} end") },
    }});
    let first = "/default_filter_chain/filters/0/typed_config/http_filters/0";
    let patch = json!({
        "type": "type.googleapis.com/envoy.config.listener.v3.Listener",
        "name": format!("{}/eg/http", world.ns),
        "operation": { "op": "add", "path": first, "value": filter },
    });
    let spec = json!({ "targetRef": target("Gateway", "eg"), "type": "JSONPatch", "jsonPatches": [patch] });
    world.apply(KIND, name, json!({ "spec": spec }));
}

#[test]
fn a_patch_applies_once_it_is_on_and_one_that_envoy_rejects_stays_with_its_author() {
    let compatible = json!({ "compatibility": "envoy-gateway" });
    let world = World::with("patches", |_| compatible.clone());
    let gateway = world.serving(json!({}));
    let teapot =
        "if r:headers():get(':path') == '/tea' then r:respond({[':status'] = '418'}, '') end";
    script(&world, "tea", teapot);
    gateway.wait_entry(KIND, "tea", "Accepted", "Disabled");
    assert_eq!(gateway.request("/tea").status, 200);

    world.install(merged(
        compatible,
        json!({ "features": { "envoyPatchPolicy": true } }),
    ));
    gateway.wait_entry(KIND, "tea", "Programmed", "Programmed");
    gateway.wait_status("/tea", 418);

    script(&world, "broken", "(");
    let message = gateway.wait_entry(KIND, "broken", "Programmed", "Invalid");
    assert!(message.contains("Envoy rejected it"), "{message}");

    // A new pod rejects it too, and still becomes ready with the other.
    let old = gateway.all("Pod").remove(0);
    world.delete("Pod", api::name(&old));
    gateway.wait_pods(1, |pod| api::name(pod) != api::name(&old));
    gateway.wait_status("/tea", 418);
    gateway.wait_entry(KIND, "broken", "Programmed", "Invalid");
    gateway.wait_entry(KIND, "tea", "Programmed", "Programmed");

    world.delete(KIND, "tea");
    gateway.wait_status("/tea", 200);
}
