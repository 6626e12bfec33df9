//! Services, EndpointSlices and certificate material, as routing needs them.

use std::net::IpAddr;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;
use serde_json::Value;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Service {
    pub r#type: Option<Box<str>>,
    #[serde(rename = "clusterIP")]
    pub cluster_ip: Option<Box<str>>,
    pub ports: Box<[Port]>,
}

/// A port of a Service or of an EndpointSlice.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Port {
    pub name: Box<str>,
    pub port: u16,
    pub protocol: Option<Box<str>>,
    pub app_protocol: Option<Box<str>>,
}

impl Port {
    pub fn is_udp(&self) -> bool {
        self.protocol.as_deref() == Some("UDP")
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct EndpointSlice {
    pub ports: Box<[Port]>,
    /// Each address that can take traffic, and whether it is ready or only finishing its work.
    pub endpoints: Box<[(IpAddr, bool)]>,
}

impl EndpointSlice {
    pub fn of(object: &Value) -> Self {
        let endpoint = |entry: &Value| {
            let ready = entry["conditions"]["ready"].as_bool().unwrap_or(true);
            let serving = entry["conditions"]["serving"].as_bool().unwrap_or(ready);
            // The API server forbids these, but not in a slice of names. They would reach Envoy's own admin port.
            let is_remote = |ip: &IpAddr| {
                object["addressType"] != "FQDN"
                    && !ip.to_canonical().is_loopback()
                    && !ip.is_unspecified()
            };
            let address = entry["addresses"][0]
                .as_str()?
                .parse()
                .ok()
                .filter(is_remote)?;
            (ready || serving).then_some((address, ready))
        };
        Self {
            ports: Deserialize::deserialize(&object["ports"]).unwrap_or_default(),
            endpoints: object["endpoints"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(endpoint)
                .collect(),
        }
    }
}

/// The TLS keys of a Secret or ConfigMap. It has no `Debug`, so that it cannot reach a log.
#[derive(Clone, Default, PartialEq)]
pub struct Material {
    pub certificate: Option<String>,
    pub key: Option<String>,
    pub ca: Option<String>,
}

impl Material {
    pub fn of(object: &Value, base64: bool) -> Self {
        let entry = |key: &str| match object["data"][key].as_str() {
            Some(text) if base64 => String::from_utf8(BASE64_STANDARD.decode(text).ok()?).ok(),
            text => text
                .or(object["stringData"][key].as_str())
                .map(str::to_owned),
        };
        Self {
            certificate: entry("tls.crt"),
            key: entry("tls.key"),
            ca: entry("ca.crt"),
        }
    }
}
