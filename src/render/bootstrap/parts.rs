//! Small pieces of Envoy's configuration, as JSON.

use serde_json::{Value, json};

/// Packs `config` as the message `envoy.{message}`.
pub fn typed(message: &str, mut config: Value) -> Value {
    config["@type"] = format!("type.googleapis.com/envoy.{message}").into();
    config
}

/// The extension called `name`, configured by the message `envoy.{message}`.
pub fn extension(name: &str, message: &str, config: Value) -> Value {
    json!({ "name": name, "typed_config": typed(message, config) })
}

pub fn socket(host: &str, port: u16) -> Value {
    let mut address = json!({ "address": host, "port_value": port });
    if host == "::" {
        address["ipv4_compat"] = true.into();
    }
    json!({ "socket_address": address })
}

pub fn from_ads() -> Value {
    json!({ "ads": {}, "initial_fetch_timeout": "0s", "resource_api_version": "V3" })
}
