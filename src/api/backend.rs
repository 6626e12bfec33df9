//! Services, EndpointSlices and certificate material, as routing needs them.

pub(crate) mod local;
pub(crate) mod spec;

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
    sync::Arc,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;
use serde_json::Value;

use super::meta::{LabelSelector, Labels, Object, are_unknown};
use crate::json;

/// Every Service has its labels kept, and few need them.
const MAX_LABELS: usize = 4096;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Service {
    pub r#type: Option<Box<str>>,
    #[serde(rename = "clusterIP")]
    pub cluster_ip: Option<Box<str>>,
    pub ports: Box<[Port]>,
    /// As JSON, which is a fraction of a map. `None` if they are too many.
    #[serde(skip)]
    labels: Option<Box<str>>,
}

impl From<Object<Service>> for Service {
    fn from(Object { meta, spec }: Object<Self>) -> Self {
        let text = serde_json::to_string(&meta.labels).unwrap_or_default();
        let are_kept = text.len() <= MAX_LABELS && !are_unknown(&meta.labels);
        Self {
            labels: are_kept.then(|| text.into()),
            ..spec
        }
    }
}

impl Service {
    pub(crate) fn is_selected_by(&self, selector: &LabelSelector) -> bool {
        let labels = self.labels.as_deref();
        let labels = labels.and_then(|text| serde_json::from_str::<Labels>(text).ok());
        labels.is_some_and(|labels| selector.matches(&labels))
    }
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
    /// One for each of those, or none at all.
    pub(crate) zones: Box<[Arc<str>]>,
    /// In a slice of DNS names: each that is ready, and its zone.
    pub(crate) names: Box<[(String, Arc<str>)]>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Endpoint {
    addresses: Vec<String>,
    conditions: Option<EndpointConditions>,
    zone: Option<String>,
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
        (is_serving && !local::is_local(address)).then_some((address, is_ready))
    }

    fn ready_name(self) -> Option<String> {
        let is_ready = self.conditions.unwrap_or_default().ready.unwrap_or(true);
        self.addresses.into_iter().next().filter(|_| is_ready)
    }
}

impl EndpointSlice {
    pub fn of(object: &Value) -> Self {
        // The API server does not check the addresses in a slice of names.
        let has_names = object["addressType"] == "FQDN";
        let (mut endpoints, mut zones, mut names) = (Vec::new(), Vec::new(), Vec::new());
        let mut distinct_zones: BTreeSet<Arc<str>> = BTreeSet::new();
        let entries = json::items(&object["endpoints"]).iter();
        for entry in entries.filter_map(|entry| Endpoint::deserialize(entry).ok()) {
            let zone = entry.zone.as_deref().unwrap_or_default();
            let zone = distinct_zones
                .get(zone)
                .cloned()
                .unwrap_or_else(|| zone.into());
            distinct_zones.insert(zone.clone());
            if has_names {
                names.extend(entry.ready_name().map(|name| (name, zone)));
            } else if let Some(usable) = entry.usable() {
                endpoints.push(usable);
                zones.push(zone);
            }
        }
        if distinct_zones.iter().all(|zone| zone.is_empty()) {
            zones.clear();
        }
        Self {
            ports: Deserialize::deserialize(&object["ports"]).unwrap_or_default(),
            endpoints: endpoints.into(),
            zones: zones.into(),
            names: names.into(),
        }
    }

    /// The number that its endpoints serve a Service's port on.
    pub(crate) fn target_of(&self, port: &Port) -> Option<u16> {
        let mut targets = self.ports.iter();
        let target = targets.find(|target| target.name == port.name && target.port != 0)?;
        Some(target.port)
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
    /// A Secret's `tls.ocsp-staple`, which is not text.
    pub(crate) staple: Option<Vec<u8>>,
    /// The Secret's type says that it only tells where Envoy finds the real one.
    pub(crate) refers_to_sds: bool,
    /// A ConfigMap's `binaryData`.
    pub(crate) binary: BTreeMap<String, Vec<u8>>,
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
        let binary = object["binaryData"].as_object().into_iter().flatten();
        Self {
            certificate: values.remove("tls.crt"),
            key: values.remove("tls.key"),
            ca: values.remove("ca.crt"),
            others: values,
            refers_to_sds: object["type"] == "gateway.envoyproxy.io/sds",
            uid: json::uid(object).into(),
            staple: bytes(&object["data"]["tls.ocsp-staple"]).filter(|_| base64),
            binary: binary
                .filter_map(|(key, value)| Some((key.clone(), bytes(value)?)))
                .collect(),
        }
    }

    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        match key {
            "tls.crt" => self.certificate.as_deref(),
            "tls.key" => self.key.as_deref(),
            "ca.crt" => self.ca.as_deref(),
            _ => self.others.get(key).map(String::as_str),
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
    if is_encoded {
        String::from_utf8(bytes(value)?).ok()
    } else {
        value.as_str().map(str::to_owned)
    }
}

fn bytes(base64: &Value) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(base64.as_str()?).ok()
}
