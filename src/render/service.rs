//! The proxy's Service.

use std::net::IpAddr;

use serde_json::{Value, json};

use super::{Desired, Inputs};
use crate::{
    api::{
        Kind,
        envoy_proxy::{IpFamily, ServiceType},
    },
    json::{items, items_mut, map_at, set},
};

pub fn build(inputs: &Inputs) -> Result<Desired, String> {
    let Inputs {
        blueprint,
        settings,
        installation,
        ..
    } = inputs;
    let service = &settings.kubernetes().envoy_service;
    let targets = blueprint.container_ports(settings);
    let ports = blueprint.ports.iter().map(|(socket, protocol)| {
        let name = format!("{}-{}", protocol.name(), socket.port);
        json!({ "name": name, "port": socket.port, "protocol": if socket.udp { "UDP" } else { "TCP" }, "targetPort": targets.get(socket) })
    });
    let (external, requested): (Vec<IpAddr>, Vec<IpAddr>) = blueprint
        .addresses
        .iter()
        .partition(|ip| installation.allows_external(ip));
    let requested = requested.first().map(IpAddr::to_string);
    let (balanced, internal) = (
        service.r#type == ServiceType::LoadBalancer,
        service.r#type == ServiceType::ClusterIP,
    );
    let (families, family_policy) = match settings.spec.ip_family {
        IpFamily::IPv4 => (Value::Null, None),
        IpFamily::IPv6 => (json!(["IPv6"]), Some("SingleStack")),
        IpFamily::DualStack => (json!(["IPv4", "IPv6"]), Some("RequireDualStack")),
    };
    let body = json!({
        "metadata": { "labels": service.labels, "annotations": service.annotations },
        "spec": {
            "type": format!("{:?}", service.r#type),
            "ports": ports.collect::<Vec<_>>(),
            "sessionAffinity": "None",
            "externalTrafficPolicy": (!internal).then(|| format!("{:?}", service.external_traffic_policy)),
            "externalIPs": (!external.is_empty()).then_some(external),
            "clusterIP": requested.as_ref().filter(|_| internal),
            "loadBalancerIP": requested.as_ref().or(service.load_balancer_ip.as_ref()).filter(|_| balanced),
            "loadBalancerClass": service.load_balancer_class.as_ref().filter(|_| balanced),
            "loadBalancerSourceRanges": Some(&service.load_balancer_source_ranges).filter(|ranges| !ranges.is_empty()),
            "allocateLoadBalancerNodePorts": service.allocate_load_balancer_node_ports,
            "ipFamilies": families,
            "ipFamilyPolicy": family_policy,
        },
    });
    let mut desired = inputs.object(
        Kind::Service,
        "envoyService",
        service.name.as_deref(),
        body,
        service.patch.as_ref(),
    )?;
    // Or an IPv6-first cluster would give it an address that Envoy does not listen on.
    let spec = map_at(&mut desired.object, &["spec"]);
    let is_single_stack = spec
        .get("ipFamilyPolicy")
        .is_none_or(|policy| policy == "SingleStack");
    if settings.has_ip_family && settings.spec.ip_family == IpFamily::IPv4 && is_single_stack {
        spec.entry("ipFamilies").or_insert(json!(["IPv4"]));
    }
    // A selector that moved with users' labels would match no pod until the new ones were ready.
    set(
        &mut desired.object,
        &["spec", "selector"],
        json!(blueprint.id.labels()),
    );
    for port in items_mut(&mut desired.object, "/spec/ports") {
        map_at(port, &[]).entry("protocol").or_insert("TCP".into());
    }
    // An external IP takes over that address for the whole cluster.
    let is_allowed = |ip: &&Value| {
        ip.as_str()
            .and_then(|ip| ip.parse().ok())
            .is_some_and(|ip| installation.allows_external(&ip))
    };
    match items(&desired.object["spec"]["externalIPs"])
        .iter()
        .find(|ip| !is_allowed(ip))
    {
        Some(ip) => Err(format!(
            "spec.provider.kubernetes.envoyService.patch: externalIPs: {ip} is outside the installation's externalIPRanges"
        )),
        None => Ok(desired),
    }
}
