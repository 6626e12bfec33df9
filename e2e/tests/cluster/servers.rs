//! Servers that policies call: each a pod and a Service of the same name.

use gatewright_e2e::*;

/// It answers every request on port 80 with `body`.
pub fn answering(world: &World, name: &str, body: &str) {
    let typed = |name: &str| format!("type.googleapis.com/envoy.extensions.filters.{name}");
    let route = json!({ "match": { "prefix": "/" }, "direct_response": { "status": 200, "body": { "inline_string": body } } });
    let manager = json!({
        "@type": typed("network.http_connection_manager.v3.HttpConnectionManager"),
        "stat_prefix": "all",
        "route_config": { "virtual_hosts": [{ "name": "all", "domains": ["*"], "routes": [route] }] },
        "http_filters": [{ "name": "router", "typed_config": { "@type": typed("http.router.v3.Router") } }],
    });
    let listener = json!({
        "address": { "socket_address": { "address": "0.0.0.0", "port_value": 8080 } },
        "filter_chains": [{ "filters": [{ "name": "http", "typed_config": manager }] }],
    });
    let config = json!({ "static_resources": { "listeners": [listener] } }).to_string();
    let arguments = [
        "--config-yaml",
        &config,
        "--concurrency",
        "1",
        "--disable-hot-restart",
    ];
    start(world, name, &envoy_images()[0], &arguments, 80, 8080);
}

pub fn redis(world: &World) {
    let arguments = ["--save", "", "--protected-mode", "no"];
    start(
        world,
        "redis",
        "localhost/redis:e2e",
        &arguments,
        6379,
        6379,
    );
}

fn start(world: &World, name: &str, image: &str, arguments: &[&str], port: u16, target: u16) {
    let container = json!({
        "name": name,
        "image": image,
        "args": arguments,
        "readinessProbe": { "tcpSocket": { "port": target }, "periodSeconds": 1 },
        "securityContext": {
            "runAsUser": 1000,
            "runAsNonRoot": true,
            "allowPrivilegeEscalation": false,
            "capabilities": { "drop": ["ALL"] },
            "seccompProfile": { "type": "RuntimeDefault" },
        },
    });
    let spec = json!({ "containers": [container], "terminationGracePeriodSeconds": 1 });
    world.apply(
        "Pod",
        name,
        json!({ "metadata": { "labels": { "app": name } }, "spec": spec }),
    );
    let ports = json!([{ "port": port, "targetPort": target }]);
    world.apply(
        "Service",
        name,
        json!({ "spec": { "selector": { "app": name }, "ports": ports } }),
    );
}

pub fn stop(world: &World, name: &str) {
    world.delete("Pod", name);
    wait_until("the server to end", || world.get("Pod", name).is_null());
}
