//! Services, EndpointSlices and certificate material, as routing needs them.

use std::{collections::BTreeMap, net::IpAddr};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;
use serde_json::Value;

use crate::json;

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

#[derive(Default, Deserialize)]
#[serde(default)]
struct Endpoint {
    addresses: Vec<String>,
    conditions: Option<EndpointConditions>,
}

#[derive(Clone, Copy, Default, Deserialize)]
struct EndpointConditions {
    ready: Option<bool>,
    serving: Option<bool>,
}

impl Endpoint {
    /// Its address and whether it is ready, if it can take traffic.
    fn usable(&self) -> Option<(IpAddr, bool)> {
        let conditions = self.conditions.unwrap_or_default();
        let is_ready = conditions.ready.unwrap_or(true);
        let is_serving = is_ready || conditions.serving == Some(true);
        let address: IpAddr = self.addresses.first()?.parse().ok()?;
        // These would reach Envoy's own admin port.
        let is_local = address.to_canonical().is_loopback() || address.is_unspecified();
        (is_serving && !is_local).then_some((address, is_ready))
    }
}

impl EndpointSlice {
    pub fn of(object: &Value) -> Self {
        // The API server does not check the addresses in a slice of names.
        let entries = if object["addressType"] == "FQDN" {
            &[]
        } else {
            json::items(&object["endpoints"])
        };
        Self {
            ports: Deserialize::deserialize(&object["ports"]).unwrap_or_default(),
            endpoints: entries
                .iter()
                .filter_map(|entry| Endpoint::deserialize(entry).ok()?.usable())
                .collect(),
        }
    }
}

/// The text values of a Secret or ConfigMap. It has no `Debug`, so that it cannot reach a log.
#[derive(Clone, Default, PartialEq)]
pub struct Material {
    pub certificate: Option<String>,
    pub key: Option<String>,
    pub ca: Option<String>,
    /// Those that are not `tls.crt`, `tls.key` or `ca.crt`.
    pub others: BTreeMap<String, String>,
    pub uid: Box<str>,
}

impl Material {
    pub fn of(object: &Value, base64: bool) -> Self {
        let mut values = BTreeMap::new();
        for (field, is_encoded) in [("stringData", false), ("data", base64)] {
            for (key, value) in object[field].as_object().into_iter().flatten() {
                if let Some(text) = text_value(value, is_encoded) {
                    values.insert(key.clone(), text);
                }
            }
        }
        Self {
            certificate: values.remove("tls.crt"),
            key: values.remove("tls.key"),
            ca: values.remove("ca.crt"),
            others: values,
            uid: json::uid(object).into(),
        }
    }

    /// The value under `key`, which is none of the TLS ones. An object's only value will do under
    /// any key.
    pub(crate) fn entry(&self, key: &str) -> Option<&str> {
        let value = if self.others.len() == 1 {
            self.others.values().next()
        } else {
            self.others.get(key)
        };
        value.map(String::as_str)
    }
}

fn text_value(value: &Value, is_encoded: bool) -> Option<String> {
    let text = value.as_str()?;
    if is_encoded {
        String::from_utf8(BASE64_STANDARD.decode(text).ok()?).ok()
    } else {
        Some(text.to_owned())
    }
}
