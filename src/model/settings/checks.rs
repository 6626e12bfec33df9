//! What an EnvoyProxy's schema cannot say, outside `spec.telemetry`.

use std::net::IpAddr;

use ipnet::IpNet;

use super::workload::Workload;
use crate::{
    api::envoy_proxy::{
        Bootstrap, BootstrapType, Container, EnvoyProxySpec, Kubernetes, ProviderType, Service,
        ServiceType,
    },
    field_error::{FieldError, require},
};

pub fn check(spec: &EnvoyProxySpec) -> Result<(), FieldError> {
    require(
        spec.provider.r#type == ProviderType::Kubernetes,
        "spec.provider.type",
        "only Kubernetes is supported",
    )?;
    require(
        spec.concurrency.is_none_or(|threads| threads >= 0),
        "spec.concurrency",
        "must not be negative",
    )?;
    require(
        matches!(
            spec.routing_type.as_deref(),
            None | Some("Service" | "Endpoint")
        ),
        "spec.routingType",
        "must be Service or Endpoint",
    )?;
    require(
        spec.logging.level.keys().all(|name| is_word(name)),
        "spec.logging.level",
        "a key must be the name of an Envoy component",
    )?;
    if let Some(bootstrap) = &spec.bootstrap {
        check_bootstrap(bootstrap).map_err(|error| error.within("spec.bootstrap"))?;
    }
    check_kubernetes(&spec.provider.kubernetes)
        .map_err(|error| error.within("spec.provider.kubernetes"))
}

fn is_word(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn check_bootstrap(bootstrap: &Bootstrap) -> Result<(), FieldError> {
    match bootstrap.r#type {
        BootstrapType::JSONPatch => require(
            !bootstrap.json_patches.is_empty(),
            "jsonPatches",
            "required for JSONPatch",
        ),
        BootstrapType::Merge | BootstrapType::Replace => require(
            bootstrap.value.is_some(),
            "value",
            "required for Merge and Replace",
        ),
    }
}

fn check_kubernetes(kubernetes: &Kubernetes) -> Result<(), FieldError> {
    if kubernetes.envoy_daemon_set.is_some() {
        require(
            kubernetes.envoy_deployment.is_none() && kubernetes.envoy_hpa.is_none(),
            "envoyDaemonSet",
            "excludes envoyDeployment and envoyHpa",
        )?;
    }
    let workload = Workload::of(kubernetes);
    check_image(workload.container).map_err(|error| error.within(workload.field))?;
    if let Some(deployment) = &kubernetes.envoy_deployment {
        require(
            deployment.replicas.is_none_or(|count| count >= 0),
            "envoyDeployment.replicas",
            "must not be negative",
        )?;
    }
    if let Some(hpa) = &kubernetes.envoy_hpa {
        let minimum = hpa.min_replicas.unwrap_or(1);
        require(minimum > 0, "envoyHpa.minReplicas", "must be positive")?;
        require(
            hpa.max_replicas.is_some_and(|maximum| maximum >= minimum),
            "envoyHpa.maxReplicas",
            "required, and at least minReplicas",
        )?;
    }
    if let Some(pdb) = &kubernetes.envoy_pdb {
        require(
            pdb.min_available.is_null() != pdb.max_unavailable.is_null(),
            "envoyPDB",
            "needs exactly one of minAvailable and maxUnavailable",
        )?;
    }
    check_service(&kubernetes.envoy_service).map_err(|error| error.within("envoyService"))
}

fn check_image(container: &Container) -> Result<(), FieldError> {
    require(
        container.image.is_none() || container.image_repository.is_none(),
        "container",
        "image excludes imageRepository",
    )?;
    if let Some(name) = container
        .image
        .as_ref()
        .or(container.image_repository.as_ref())
    {
        require(
            !name.is_empty() && !name.contains(char::is_whitespace),
            "container.image",
            "not an image name",
        )?;
    }
    Ok(())
}

fn check_service(service: &Service) -> Result<(), FieldError> {
    let has_load_balancer_fields = service.allocate_load_balancer_node_ports.is_some()
        || service.load_balancer_ip.is_some()
        || !service.load_balancer_source_ranges.is_empty();
    if has_load_balancer_fields {
        require(
            service.r#type == ServiceType::LoadBalancer,
            "type",
            "must be LoadBalancer, since load balancer fields are set",
        )?;
    }
    if let Some(ip) = &service.load_balancer_ip {
        let is_address = ip.parse::<IpAddr>().is_ok();
        require(is_address, "loadBalancerIP", "not an IP address")?;
    }
    for range in &service.load_balancer_source_ranges {
        let is_cidr = range.trim().parse::<IpNet>().is_ok();
        require(is_cidr, "loadBalancerSourceRanges", "not a CIDR")?;
    }
    Ok(())
}
