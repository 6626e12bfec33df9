//! The proxy's Service.

use std::net::IpAddr;

use serde_json::{Value, json};

use super::{
    inputs::Inputs,
    object::{self, Section},
    outputs::Desired,
};
use crate::{
    api::{
        Kind,
        envoy_proxy::{IpFamily, ServiceType},
    },
    field_error::FieldError,
    flags::Installation,
    json::{items, items_mut, map_at},
    merge::Work,
    model::ports::Protocol,
};

pub fn build(inputs: &Inputs, work: &mut Work) -> Result<Desired, FieldError> {
    let settings = inputs.settings;
    let service = &settings.kubernetes().envoy_service;
    let section = Section {
        field: "envoyService",
        name: service.name.as_deref(),
        patch: service.patch.as_ref(),
    };
    let body = json!({
        "metadata": { "labels": service.labels, "annotations": service.annotations },
        "spec": unpatched_spec(inputs),
    });
    let mut desired = object::build(inputs, Kind::Service, &section, body, work)?;

    let spec = map_at(&mut desired.object, &["spec"]);
    let is_single_stack = spec
        .get("ipFamilyPolicy")
        .is_none_or(|policy| policy == "SingleStack");
    // An IPv6-first cluster would otherwise give it an address that Envoy does not listen on.
    if settings.has_ip_family && settings.spec.ip_family == IpFamily::IPv4 && is_single_stack {
        spec.entry("ipFamilies").or_insert(json!(["IPv4"]));
    }
    // A selector that moved with users' labels would match no pod until the new ones were ready.
    spec.insert("selector".into(), json!(inputs.blueprint.id.labels()));
    for port in items_mut(&mut desired.object, "/spec/ports") {
        map_at(port, &[]).entry("protocol").or_insert("TCP".into());
    }
    check_external_ips(inputs.installation, &desired.object)
        .map_err(|error| section.locate(error))?;
    Ok(desired)
}

fn unpatched_spec(inputs: &Inputs) -> Value {
    let service = &inputs.settings.kubernetes().envoy_service;
    let mut spec = json!({
        "type": service.r#type.name(),
        "ports": ports(inputs),
        "sessionAffinity": "None",
        "allocateLoadBalancerNodePorts": service.allocate_load_balancer_node_ports,
    });

    let addresses = inputs.blueprint.addresses.iter();
    let (external, others): (Vec<IpAddr>, Vec<IpAddr>) =
        addresses.partition(|ip| inputs.installation.allows_external(ip));
    if !external.is_empty() {
        spec["externalIPs"] = json!(external);
    }
    let requested = others.first().map(IpAddr::to_string);
    if service.r#type == ServiceType::ClusterIP {
        spec["clusterIP"] = json!(requested);
    } else {
        spec["externalTrafficPolicy"] = service.external_traffic_policy.name().into();
    }
    if service.r#type == ServiceType::LoadBalancer {
        spec["loadBalancerIP"] = json!(requested.as_ref().or(service.load_balancer_ip.as_ref()));
        spec["loadBalancerClass"] = json!(service.load_balancer_class);
    }
    if !service.load_balancer_source_ranges.is_empty() {
        spec["loadBalancerSourceRanges"] = json!(service.load_balancer_source_ranges);
    }

    match inputs.settings.spec.ip_family {
        IpFamily::IPv4 => {}
        IpFamily::IPv6 => {
            spec["ipFamilies"] = json!(["IPv6"]);
            spec["ipFamilyPolicy"] = "SingleStack".into();
        }
        IpFamily::DualStack => {
            spec["ipFamilies"] = json!(["IPv4", "IPv6"]);
            spec["ipFamilyPolicy"] = "RequireDualStack".into();
        }
    }
    spec
}

fn ports(inputs: &Inputs) -> Vec<Value> {
    let targets = inputs.blueprint.container_ports(inputs.settings);
    let ports = inputs.blueprint.ports.iter().map(|(socket, protocol)| {
        let is_quic = socket.udp && *protocol == Protocol::Https;
        let suffix = if is_quic { "-h3" } else { "" };
        json!({
            "name": format!("{}-{}{suffix}", protocol.name(), socket.port),
            "port": socket.port,
            "protocol": if socket.udp { "UDP" } else { "TCP" },
            "targetPort": targets.get(socket),
        })
    });
    ports.collect()
}

/// An external IP takes over that address for the whole cluster, so a patch may not choose it
/// freely.
fn check_external_ips(installation: &Installation, service: &Value) -> Result<(), FieldError> {
    for ip in items(&service["spec"]["externalIPs"]) {
        let parsed = ip.as_str().and_then(|ip| ip.parse().ok());
        if !parsed.is_some_and(|ip| installation.allows_external(&ip)) {
            let message =
                format!("externalIPs: {ip} is outside the installation's externalIPRanges");
            return Err(FieldError::new("patch", message));
        }
    }
    Ok(())
}
