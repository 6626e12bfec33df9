//! What the API server allocated to a Service, so that its successor can have the same.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::immutable::needs_health_check_port;
use crate::{
    api::ObjectKey,
    client::Error,
    json::{items, items_mut, map_at, remove, text},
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
        let fits = |(index, ip): &(usize, &String)| {
            families
                .get(*index)
                .map_or(*index == 0, |wanted| wanted == family(ip))
        };
        self.cluster_ips
            .truncate(self.cluster_ips.iter().enumerate().take_while(fits).count());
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
        if let Some(first) = ips.first().filter(|_| {
            spec["clusterIP"].is_null()
                && spec["clusterIPs"].is_null()
                && spec["type"] != "ExternalName"
        }) {
            map_at(service, &["spec"]).extend([
                ("clusterIP".into(), json!(first)),
                ("clusterIPs".into(), json!(ips)),
            ]);
        }
        if let Some(port) = self
            .health_check_node_port
            .filter(is_free)
            .filter(|_| needs_health_check_port(service))
        {
            map_at(service, &["spec"])
                .entry("healthCheckNodePort")
                .or_insert(port.into());
        }
        if spec["type"] == "NodePort"
            || (spec["type"] == "LoadBalancer" && spec["allocateLoadBalancerNodePorts"] != false)
        {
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
        let value = error.causes().find_map(|(field, _)| {
            match field
                .strip_prefix("spec.ports[")
                .and_then(|rest| rest.strip_suffix("].nodePort"))
            {
                Some(index) => Some(&spec["ports"][index.parse::<usize>().ok()?]["nodePort"]),
                None => field
                    .starts_with("spec.clusterIP")
                    .then(|| spec.get("clusterIP").unwrap_or(&spec["clusterIPs"][0])),
            }
        });
        // This one comes as a 500, with no field.
        let health_check = error
            .to_string()
            .contains("HealthCheck NodePort")
            .then(|| &spec["healthCheckNodePort"]);
        value.or(health_check).cloned().unwrap_or_default()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_of_the_family_that_a_recreate_is_to_change_is_not_carried_over() {
        let old = Allocations::of(&json!({ "spec": { "clusterIPs": ["fd00::1"] } }));
        let carried = |family| {
            // As for `ipFamily: IPv4`, which the plan for a live Service spells out and that for a new one does not.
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
