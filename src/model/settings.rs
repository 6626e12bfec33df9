//! A proxy's parameters: the merged EnvoyProxy spec, checked.

use std::time::Duration;

use serde_json::Value;

use super::ports;
use crate::{
    api::{
        decode_noting_unknown,
        envoy_proxy::{
            BootstrapType, Container, EnvoyProxySpec, IpFamily, Kubernetes, Location, LogScope,
            MatchType, Patch, Pod, ProviderType, ServiceType, SinkType, TagType, TracerType,
        },
        units::duration_in,
    },
    flags::Installation,
    json,
};

const KUBERNETES: &str = "spec.provider.kubernetes";

/// Paths of fields that are accepted but have no effect. `*` stands for each item of a list.
const UNUSED: &[&str] = &[
    "provider.host",
    "backendTLS",
    "filterOrder",
    "luaValidation",
    "lua",
    "dynamicModules",
    "geoIP",
    "mergeBackends",
    "telemetry.requestID",
    "telemetry.healthCheckLog",
    "telemetry.metrics.clusterStatName",
    "telemetry.metrics.enableGRPCStats",
    "telemetry.metrics.enableVirtualHostStats",
    "telemetry.metrics.sinks.*.openTelemetry.backendSettings",
    "telemetry.accessLog.settings.*.matches",
    "telemetry.accessLog.settings.*.sinks.*.als",
    "telemetry.accessLog.settings.*.sinks.*.openTelemetry.backendSettings",
    "telemetry.tracing.provider.backendSettings",
    "telemetry.tracing.provider.openTelemetry.sampler",
];

#[derive(Debug)]
pub struct Settings {
    /// The spec as canonical JSON. This is what a record stores.
    pub source: String,
    pub spec: EnvoyProxySpec,
    /// The fields that have no effect.
    pub ignored: Vec<String>,
    /// How long a stopping pod keeps serving.
    pub drain: Duration,
    /// How long a stopping pod still passes a ClientTrafficPolicy's health check.
    pub health_check_failure_delay: Duration,
    /// Whether the spec sets `ipFamily`.
    pub has_ip_family: bool,
    /// It sets none, and the cluster's primary family is IPv6.
    pub inherits_ipv6: bool,
}

impl PartialEq for Settings {
    fn eq(&self, other: &Self) -> bool {
        self.source == other.source
    }
}

/// What Deployments and DaemonSets have in common.
pub struct Workload<'a> {
    pub field: &'static str,
    pub name: Option<&'a str>,
    pub strategy: &'a Value,
    pub pod: &'a Pod,
    pub container: &'a Container,
    pub patch: Option<&'a Patch>,
}

/// Where telemetry goes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Collector {
    pub host: String,
    pub port: u16,
}

impl Collector {
    /// `None` for what is not a Service, which [`Settings::ignored`] names.
    pub fn at(location: &Location, cluster_domain: &str) -> Option<Self> {
        match location.references.first() {
            Some(service) if service.kind.as_deref().is_none_or(|kind| kind == "Service") => {
                let namespace = service.namespace.as_deref().unwrap_or("default");
                Some(Self {
                    host: format!("{}.{namespace}.svc.{cluster_domain}.", service.name),
                    port: service.port?,
                })
            }
            Some(_) => None,
            None => Some(Self {
                host: location.host?.to_owned(),
                port: location.port.unwrap_or(4317),
            }),
        }
    }
}

impl Settings {
    pub const SIDECAR: &str = "shutdown-manager";

    pub fn new(source: &Value) -> Result<Self, String> {
        let (spec, mut ignored): (EnvoyProxySpec, _) = decode_noting_unknown(source, "spec")?;
        for path in UNUSED {
            present(
                source,
                &path.split('.').collect::<Vec<_>>(),
                "spec",
                &mut ignored,
            );
        }
        let timeout = duration_in(
            "spec.shutdown.drainTimeout",
            spec.shutdown.drain_timeout.as_deref(),
        )?;
        let minimum = duration_in(
            "spec.shutdown.minDrainDuration",
            spec.shutdown.min_drain_duration.as_deref(),
        )?;
        let drain = timeout
            .unwrap_or(Duration::from_secs(60))
            .max(minimum.unwrap_or_default());
        let delay = duration_in(
            "spec.shutdown.healthCheckFailureDelay",
            spec.shutdown.health_check_failure_delay.as_deref(),
        )?;
        let mut settings = Self {
            source: source.to_string(),
            spec,
            ignored: Vec::new(),
            drain,
            health_check_failure_delay: delay.unwrap_or_default(),
            has_ip_family: !source["ipFamily"].is_null(),
            inherits_ipv6: false,
        };
        settings.check()?;
        settings
            .check_kubernetes()
            .map_err(|error| format!("{KUBERNETES}.{error}"))?;
        settings
            .check_telemetry(&mut ignored)
            .map_err(|error| format!("spec.telemetry.{error}"))?;
        if settings
            .patched_containers()
            .any(|container| container["name"] == Self::SIDECAR)
        {
            ignored.push(format!(
                "{KUBERNETES}.{}.patch (container {})",
                settings.workload().field,
                Self::SIDECAR
            ));
        }
        settings.ignored = ignored;
        Ok(settings)
    }

    pub(crate) fn for_installation(
        source: &Value,
        installation: &Installation,
    ) -> Result<Self, String> {
        let settings = Self::new(source)?;
        Ok(Self {
            inherits_ipv6: !settings.has_ip_family && installation.is_ipv6_first(),
            ..settings
        })
    }

    pub fn kubernetes(&self) -> &Kubernetes {
        &self.spec.provider.kubernetes
    }

    pub fn workload(&self) -> Workload<'_> {
        static DEFAULT: std::sync::LazyLock<crate::api::envoy_proxy::Deployment> =
            std::sync::LazyLock::new(Default::default);
        macro_rules! common {
            ($field:literal, $spec:expr) => {{
                let spec = $spec;
                Workload {
                    field: $field,
                    name: spec.name.as_deref(),
                    strategy: &spec.strategy,
                    pod: &spec.pod,
                    container: &spec.container,
                    patch: spec.patch.as_ref(),
                }
            }};
        }
        match &self.kubernetes().envoy_daemon_set {
            Some(daemon_set) => common!("envoyDaemonSet", daemon_set),
            None => common!(
                "envoyDeployment",
                self.kubernetes()
                    .envoy_deployment
                    .as_ref()
                    .unwrap_or(&DEFAULT)
            ),
        }
    }

    pub fn routes_to_cluster_ip(&self) -> bool {
        self.spec.routing_type.as_deref() == Some("Service")
    }

    /// The address that stands for all of the pod's.
    pub fn bind_address(&self) -> &'static str {
        if self.spec.ip_family == IpFamily::IPv4 && !self.inherits_ipv6 {
            "0.0.0.0"
        } else {
            "::"
        }
    }

    pub(crate) fn prefers_ipv6(&self) -> bool {
        self.inherits_ipv6 || self.spec.ip_family == IpFamily::IPv6
    }

    pub fn metrics_port(&self) -> u16 {
        self.patched_port("metrics").unwrap_or(ports::METRICS)
    }

    pub fn readiness_port(&self) -> u16 {
        self.patched_port("readiness").unwrap_or(ports::READINESS)
    }

    pub fn reserved_ports(&self) -> [u16; 3] {
        [ports::ADMIN, self.metrics_port(), self.readiness_port()]
    }

    /// A patch that gives a helper port another number moves the listener behind it too.
    fn patched_port(&self, name: &str) -> Option<u16> {
        let envoy = self
            .patched_containers()
            .find(|container| container["name"] == "envoy")?;
        let port = json::items(&envoy["ports"])
            .iter()
            .find(|port| port["name"] == name && port["$patch"].is_null())?;
        port["containerPort"].as_u64()?.try_into().ok()
    }

    fn patched_containers(&self) -> impl Iterator<Item = &Value> {
        self.workload()
            .patch
            .into_iter()
            .flat_map(|patch| json::items(&patch.value["spec"]["template"]["spec"]["containers"]))
    }

    fn check(&self) -> Result<(), String> {
        let spec = &self.spec;
        require(
            spec.provider.r#type == ProviderType::Kubernetes,
            "spec.provider.type: only Kubernetes is supported",
        )?;
        require(
            spec.concurrency.is_none_or(|threads| threads >= 0),
            "spec.concurrency: must not be negative",
        )?;
        require(
            matches!(
                spec.routing_type.as_deref(),
                None | Some("Service" | "Endpoint")
            ),
            "spec.routingType: must be Service or Endpoint",
        )?;
        let is_word = |name: &String| {
            !name.is_empty()
                && name
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        };
        require(
            spec.logging.level.keys().all(is_word),
            "spec.logging.level: a key must be the name of an Envoy component",
        )?;
        match &spec.bootstrap {
            Some(bootstrap) if bootstrap.r#type == BootstrapType::JSONPatch => require(
                !bootstrap.json_patches.is_empty(),
                "spec.bootstrap.jsonPatches: required for JSONPatch",
            ),
            Some(bootstrap) => require(
                bootstrap.value.is_some(),
                "spec.bootstrap.value: required for Merge and Replace",
            ),
            None => Ok(()),
        }
    }

    fn check_kubernetes(&self) -> Result<(), String> {
        let kubernetes = self.kubernetes();
        let scalable = kubernetes.envoy_deployment.is_some() || kubernetes.envoy_hpa.is_some();
        require(
            kubernetes.envoy_daemon_set.is_none() || !scalable,
            "envoyDaemonSet: excludes envoyDeployment and envoyHpa",
        )?;
        let Workload {
            field, container, ..
        } = self.workload();
        require(
            container.image.is_none() || container.image_repository.is_none(),
            &format!("{field}.container: image excludes imageRepository"),
        )?;
        let is_image = |image: &String| !image.is_empty() && !image.contains(char::is_whitespace);
        require(
            container
                .image
                .iter()
                .chain(&container.image_repository)
                .all(is_image),
            &format!("{field}.container.image: not an image name"),
        )?;
        let replicas = kubernetes
            .envoy_deployment
            .as_ref()
            .and_then(|deployment| deployment.replicas);
        require(
            replicas.is_none_or(|count| count >= 0),
            "envoyDeployment.replicas: must not be negative",
        )?;
        if let Some(hpa) = &kubernetes.envoy_hpa {
            let minimum = hpa.min_replicas.unwrap_or(1);
            require(minimum > 0, "envoyHpa.minReplicas: must be positive")?;
            require(
                hpa.max_replicas >= Some(minimum),
                "envoyHpa.maxReplicas: required, and at least minReplicas",
            )?;
        }
        if let Some(pdb) = &kubernetes.envoy_pdb {
            require(
                pdb.min_available.is_null() != pdb.max_unavailable.is_null(),
                "envoyPDB: needs exactly one of minAvailable and maxUnavailable",
            )?;
        }
        let service = &kubernetes.envoy_service;
        let balanced = service.allocate_load_balancer_node_ports.is_some()
            || service.load_balancer_ip.is_some()
            || !service.load_balancer_source_ranges.is_empty();
        require(
            service.r#type == ServiceType::LoadBalancer || !balanced,
            "envoyService.type: must be LoadBalancer, since load balancer fields are set",
        )?;
        require(
            service
                .load_balancer_ip
                .iter()
                .all(|ip| ip.parse::<std::net::IpAddr>().is_ok()),
            "envoyService.loadBalancerIP: not an IP address",
        )?;
        require(
            service
                .load_balancer_source_ranges
                .iter()
                .all(|range| range.trim().parse::<ipnet::IpNet>().is_ok()),
            "envoyService.loadBalancerSourceRanges: not a CIDR",
        )
    }

    fn check_telemetry(&self, ignored: &mut Vec<String>) -> Result<(), String> {
        let telemetry = &self.spec.telemetry;
        let mut collectors = Vec::new();
        let mut skipped = Vec::new();
        for (index, pattern) in telemetry.metrics.matches.iter().enumerate() {
            let checked = if pattern.r#type == MatchType::RegularExpression {
                crate::re2::check(&pattern.value)
            } else {
                require(!pattern.value.is_empty(), "required")
            };
            checked.map_err(|error| format!("metrics.matches[{index}].value: {error}"))?;
        }
        for (index, sink) in telemetry.metrics.sinks.iter().enumerate() {
            collectors.push((
                format!("metrics.sinks[{index}].openTelemetry"),
                sink.open_telemetry.location(),
            ));
        }
        for (index, setting) in telemetry.access_log.settings.iter().enumerate() {
            let at = format!("accessLog.settings[{index}]");
            if setting.r#type == Some(LogScope::Upstream) {
                skipped.push(format!("{at} (type Upstream)"));
            }
            for format in setting
                .format
                .text
                .iter()
                .chain(setting.format.json.values())
            {
                super::operators::check(format).map_err(|error| format!("{at}.format: {error}"))?;
            }
            for (index, sink) in setting.sinks.iter().enumerate() {
                let at = format!("{at}.sinks[{index}]");
                match (sink.r#type, &sink.open_telemetry) {
                    (SinkType::File, _) => require(
                        sink.file.as_ref().is_some_and(|file| !file.path.is_empty()),
                        &format!("{at}.file.path: required"),
                    )?,
                    (SinkType::OpenTelemetry, Some(otel)) => {
                        collectors.push((format!("{at}.openTelemetry"), otel.location()))
                    }
                    (SinkType::OpenTelemetry, None) => {
                        return Err(format!("{at}.openTelemetry: required"));
                    }
                    (SinkType::ALS, _) => {}
                }
            }
        }
        if let Some(tracing) = &telemetry.tracing {
            require(
                tracing.sampling_rate.is_none() || tracing.sampling_fraction.is_none(),
                "tracing.samplingRate: excludes samplingFraction",
            )?;
            let names = tracing
                .span_name
                .iter()
                .flat_map(|name| [&name.client, &name.server]);
            for format in tracing.tags.values().chain(names) {
                super::operators::check(format).map_err(|error| format!("tracing: {error}"))?;
            }
            for (name, tag) in &tracing.custom_tags {
                let source = match tag.r#type {
                    TagType::Literal => &tag.literal.value,
                    TagType::Environment => &tag.environment.name,
                    TagType::RequestHeader => &tag.request_header.name,
                };
                require(
                    !name.is_empty() && !source.is_empty(),
                    &format!("tracing.customTags.{name}: needs a name, and the field for its type"),
                )?;
            }
            if tracing.provider.r#type == TracerType::Datadog {
                skipped.push("tracing (provider Datadog)".to_owned());
            }
            collectors.push(("tracing.provider".to_owned(), tracing.provider.location()));
        }
        for (at, location) in collectors {
            require(
                !location.has_singular_reference,
                &format!("{at}.backendRef: use backendRefs"),
            )?;
            match location.references.first() {
                Some(other) if other.kind.as_deref().is_some_and(|kind| kind != "Service") => {
                    skipped.push(format!("{at} (its backend is not a Service)"))
                }
                Some(service) => require(
                    service.port.is_some(),
                    &format!("{at}.backendRefs[0].port: required"),
                )?,
                None => require(
                    location.host.is_some_and(|host| !host.is_empty()),
                    &format!("{at}: needs backendRefs or host"),
                )?,
            }
            if location.references.len() > 1 {
                skipped.push(format!("{at}.backendRefs (all but the first)"));
            }
        }
        ignored.extend(
            skipped
                .iter()
                .map(|field| format!("spec.telemetry.{field}")),
        );
        Ok(())
    }
}

fn require(holds: bool, otherwise: &str) -> Result<(), String> {
    if holds {
        Ok(())
    } else {
        Err(otherwise.to_owned())
    }
}

fn present(value: &Value, path: &[&str], at: &str, found: &mut Vec<String>) {
    match path {
        _ if value.is_null() || *value == false => {}
        [] => found.push(at.to_owned()),
        ["*", rest @ ..] => json::items(value)
            .iter()
            .enumerate()
            .for_each(|(index, item)| present(item, rest, &format!("{at}[{index}]"), found)),
        [field, rest @ ..] => present(&value[*field], rest, &format!("{at}.{field}"), found),
    }
}
