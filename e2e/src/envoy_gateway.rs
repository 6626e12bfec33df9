//! A real Envoy Gateway, from the binary and the chart that the environment names.

use serde_json::{Value, json};

use crate::{Gateway, World, api, definitions, run, setting};

pub const NAMESPACE: &str = "envoy-gateway-system";

/// They must come before our chart's, which have the same names.
pub fn install_crds() {
    definitions::apply_files(&setting("E2E_THEIR_CRDS"));
}

pub fn install() {
    let image = json!({ "image": "localhost/envoy-gateway:e2e", "pullPolicy": "IfNotPresent" });
    let values =
        json!({ "crds": { "enabled": false }, "global": { "images": { "envoyGateway": image } } });
    let chart = setting("E2E_ENVOY_GATEWAY_CHART");
    let arguments = [
        "install",
        "eg",
        &chart,
        "--namespace",
        NAMESPACE,
        "--create-namespace",
        "--values",
        "-",
    ];
    run("helm", &arguments, &values.to_string());
}

pub fn uninstall() {
    run("helm", &["uninstall", "eg", "--namespace", NAMESPACE], "");
}

/// Gateway `eg` and its class. `parameters` go in the class's EnvoyProxy.
pub fn create_gateway(world: &World, parameters: Value) -> Gateway {
    let parameters = json!({ "spec": Gateway::parameters(parameters) });
    api::apply("EnvoyProxy", NAMESPACE, "shared", parameters);
    let reference = json!({ "group": "gateway.envoyproxy.io", "kind": "EnvoyProxy", "name": "shared", "namespace": NAMESPACE });
    let spec = json!({ "controllerName": "gateway.envoyproxy.io/gatewayclass-controller", "parametersRef": reference });
    world.own("GatewayClass", &world.ns, json!({ "spec": spec }));
    let gateway = Gateway {
        home: NAMESPACE.into(),
        ..world.gateway("eg")
    };
    gateway.apply(json!({ "spec": { "infrastructure": null } }));
    gateway
}
