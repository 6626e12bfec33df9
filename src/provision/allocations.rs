//! What the API server allocated to a Service, so that its successor can have the same.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::immutable::needs_health_check_port;
use crate::{
    api::ObjectKey,
    client::Error,
    json::{items, items_mut, map_at, remove, set, text},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Allocations {
    service: ObjectKey,
    #[serde(rename = "clusterIPs")]
    cluster_ips: Vec<String>,
    /// By `PORT/PROTOCOL`.
    node_ports: BTreeMap<String, u64>,
    health_check_node_port: Option<u64>,
}

fn port_id(port: &Value) -> String {
    format!("{}/{}", port["port"], text(port, &["protocol"]))
}

impl Allocations {
    pub fn of(service: &Value) -> Self {
        let spec = &service["spec"];
        Self {
            service: ObjectKey::of(service),
            cluster_ips: items(&spec["clusterIPs"])
                .iter()
                .filter_map(Value::as_str)
                .filter(|ip| *ip != "None")
                .map(str::to_owned)
                .collect(),
            node_ports: items(&spec["ports"])
                .iter()
                .filter_map(|port| Some((port_id(port), port["nodePort"].as_u64()?)))
                .collect(),
            health_check_node_port: spec["healthCheckNodePort"].as_u64(),
        }
    }

    /// Without the addresses of families that `service` does not ask for.
    pub fn in_families_of(mut self, service: &Value) -> Self {
        let families = items(&service["spec"]["ipFamilies"]);
        let family = |ip: &str| if ip.contains(':') { "IPv6" } else { "IPv4" };
        let is_wanted = |index: usize, ip: &str| match families.get(index) {
            Some(wanted) => wanted == family(ip),
            // With no family named, the primary address will do, whichever it is.
            None => index == 0,
        };
        let mut ips = self.cluster_ips.iter().enumerate();
        if let Some(first_unwanted) = ips.position(|(index, ip)| !is_wanted(index, ip)) {
            self.cluster_ips.truncate(first_unwanted);
        }
        self
    }

    /// Fills in each allocation that `service` has a use for and does not set itself.
    pub fn carry_into(&self, service: &mut Value) {
        if ObjectKey::of(service) != self.service {
            return;
        }
        let pinned = Self::of(service);
        let is_free = |port: &u64| !pinned.has_port(*port);
        let spec = service["spec"].clone();
        let ips = self.clone().in_families_of(service).cluster_ips;
        let needs_cluster_ip = spec["clusterIP"].is_null()
            && spec["clusterIPs"].is_null()
            && spec["type"] != "ExternalName";
        let needs_node_ports = spec["type"] == "NodePort"
            || (spec["type"] == "LoadBalancer" && spec["allocateLoadBalancerNodePorts"] != false);

        if needs_cluster_ip && let Some(primary) = ips.first() {
            set(service, &["spec", "clusterIP"], primary.as_str());
            set(service, &["spec", "clusterIPs"], json!(ips));
        }
        if needs_health_check_port(service)
            && let Some(port) = self.health_check_node_port.filter(is_free)
        {
            map_at(service, &["spec"])
                .entry("healthCheckNodePort")
                .or_insert(port.into());
        }
        if needs_node_ports {
            for port in items_mut(service, "/spec/ports") {
                if let Some(number) = self.node_ports.get(&port_id(port)).copied().filter(is_free) {
                    map_at(port, &[]).entry("nodePort").or_insert(number.into());
                }
            }
        }
    }

    /// Removes what `service` pins, where `which` says so. A port is given as a number.
    pub fn unpin(service: &mut Value, which: impl Fn(&Value) -> bool) {
        if which(&service["spec"]["clusterIP"]) || which(&service["spec"]["clusterIPs"][0]) {
            remove(service, &["spec", "clusterIP"]);
            remove(service, &["spec", "clusterIPs"]);
        }
        if which(&service["spec"]["healthCheckNodePort"]) {
            remove(service, &["spec", "healthCheckNodePort"]);
        }
        for port in items_mut(service, "/spec/ports")
            .iter_mut()
            .filter(|port| which(&port["nodePort"]))
        {
            remove(port, &["nodePort"]);
        }
    }

    /// The address or port of `service` that `error` is about, or null.
    pub fn refused(service: &Value, error: &Error) -> Value {
        let spec = &service["spec"];
        if let Some(value) = error
            .causes()
            .find_map(|(field, _)| allocation_at(spec, field))
        {
            return value.clone();
        }
        // This one comes as a 500, with no field.
        if error.to_string().contains("HealthCheck NodePort") {
            return spec["healthCheckNodePort"].clone();
        }
        Value::Null
    }

    pub fn includes(&self, value: &Value) -> bool {
        value.as_u64().is_some_and(|port| self.has_port(port))
            || self.cluster_ips.iter().any(|ip| value == ip)
    }

    fn has_port(&self, port: u64) -> bool {
        self.health_check_node_port == Some(port)
            || self.node_ports.values().any(|held| *held == port)
    }
}

/// The value in a Service's `spec` at a path that the API server names, if it is an allocation.
fn allocation_at<'a>(spec: &'a Value, field: &str) -> Option<&'a Value> {
    if field.starts_with("spec.clusterIP") {
        return Some(spec.get("clusterIP").unwrap_or(&spec["clusterIPs"][0]));
    }
    let index = field
        .strip_prefix("spec.ports[")?
        .strip_suffix("].nodePort")?;
    Some(&spec["ports"][index.parse::<usize>().ok()?]["nodePort"])
}

/// The API server gives this no reason of its own, only these words.
pub fn is_already_allocated(error: &Error) -> bool {
    error.to_string().contains("already allocated")
}

/// The API server's error for one invalid field.
#[cfg(test)]
pub fn invalid_field(field: &str, message: &str) -> Error {
    let status = json!({
        "code": 422,
        "message": format!("{field}: {message}"),
        "details": { "causes": [{ "field": field, "message": message }] },
    });
    Error::Api(serde_json::from_value(status).unwrap())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_of_the_family_that_a_recreate_is_to_change_is_not_carried_over() {
        let old = Allocations::of(&json!({ "spec": { "clusterIPs": ["fd00::1"] } }));
        let carried = |family| {
            // As for `ipFamily: IPv4`, which the plan for a live Service spells out and that for a
            // new one does not.
            let mut service = json!({ "spec": {} });
            old.clone()
                .in_families_of(&json!({ "spec": { "ipFamilies": [family] } }))
                .carry_into(&mut service);
            service["spec"]["clusterIP"].clone()
        };
        assert_eq!(
            ["IPv6", "IPv4"].map(carried),
            [json!("fd00::1"), Value::Null]
        );
    }
}
