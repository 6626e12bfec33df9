//! Static clusters with one endpoint each.

use serde_json::{Value, json};

use super::parts::{socket, typed};

/// The JSON pointer of a bootstrap's clusters.
pub const STATIC: &str = "/static_resources/clusters";

pub const METRICS: &str = "prometheus_stats";

const ENDPOINT: &str =
    "/load_assignment/endpoints/0/lb_endpoints/0/endpoint/address/socket_address";

pub fn build(name: &str, r#type: &str, host: &str, port: u16) -> Value {
    let endpoint = json!({ "endpoint": { "address": socket(host, port) } });
    json!({
        "name": name,
        "type": r#type,
        "connect_timeout": "5s",
        "load_assignment": { "cluster_name": name, "endpoints": [{ "lb_endpoints": [endpoint] }] },
    })
}

pub fn set_http_options(cluster: &mut Value, options: Value) {
    let options = typed("extensions.upstreams.http.v3.HttpProtocolOptions", options);
    cluster["typed_extension_protocol_options"] =
        json!({ "envoy.extensions.upstreams.http.v3.HttpProtocolOptions": options });
}

/// The host of the first endpoint, or nothing.
pub fn host(cluster: &Value) -> &str {
    let endpoint = cluster.pointer(ENDPOINT).unwrap_or(&Value::Null);
    endpoint["address"].as_str().unwrap_or_default()
}

/// The port of the first endpoint.
pub fn port_mut(cluster: &mut Value) -> Option<&mut Value> {
    cluster.pointer_mut(ENDPOINT)?.get_mut("port_value")
}
