//! A proxy's parameters: the merged EnvoyProxy spec, checked.

mod checks;
mod collector;
pub(super) mod helper_ports;
mod metadata;
mod size;
mod telemetry;
mod unused;
mod wiring;
mod workload;

use std::time::Duration;

use serde_json::Value;

use self::size::Size;
pub use self::{
    collector::{Collector, Export, Signal, reference_id},
    metadata::{METADATA_NAMESPACE, MetadataUse, Resource},
    wiring::{GRPC_STATS, GrpcStats, Link, UsedCollector, Wiring},
    workload::Workload,
};
use crate::{
    api::{
        envoy_proxy::{EnvoyProxySpec, IpFamily, Kubernetes, Shutdown},
        parse_noting_unknown,
        units::duration_at,
    },
    compatibility::Compatibility,
    field_error::FieldError,
    flags::Installation,
    json,
    merge::Work,
};

const DEFAULT_DRAIN: Duration = Duration::from_mins(1);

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
    pub(crate) metadata_use: MetadataUse,
    /// The spec sets `enableGRPCStats`, if only to false.
    decides_grpc_stats: bool,
    /// Whether the spec sets `lua.validationType` and `lua.strictValidation`.
    pub(crate) has_lua_validation: bool,
    pub(crate) has_lua_limits: bool,
    size: Size,
}

impl PartialEq for Settings {
    fn eq(&self, other: &Self) -> bool {
        self.source == other.source
    }
}

impl Settings {
    /// Envoy Gateway's second container. Our pods have none, so a patch's entry for it is dropped.
    pub const SIDECAR: &str = "shutdown-manager";

    /// The error names the field.
    pub fn new(source: &Value) -> Result<Self, String> {
        let settings = Self::parse(source)?;
        settings.admit(&mut Work::new(usize::MAX))?;
        Ok(settings)
    }

    /// Pays for the spec's size, and makes the checks that can cost more than that.
    pub(crate) fn admit(&self, work: &mut Work) -> Result<(), FieldError> {
        self.size.charge(&self.source, work)?;
        telemetry::admit(&self.spec.telemetry, work).map_err(|error| error.within("spec.telemetry"))
    }

    /// The memory that the spec takes, as a [`json::weight`].
    pub(crate) fn weight(&self) -> usize {
        self.size.weight
    }

    /// Decodes an EnvoyProxy's `spec`, and makes the checks that cost no more than that.
    pub(crate) fn parse(source: &Value) -> Result<Self, FieldError> {
        let (spec, mut ignored) = parse_noting_unknown::<EnvoyProxySpec>(source, "spec")?;
        ignored.extend(unused::fields_in(source));

        let drain = drain(&spec.shutdown)?;
        let health_check_failure_delay = duration_at(
            "spec.shutdown.healthCheckFailureDelay",
            spec.shutdown.health_check_failure_delay.as_deref(),
        )?;
        checks::check(&spec)?;
        let ignored_telemetry =
            telemetry::check(&spec.telemetry).map_err(|error| error.within("spec.telemetry"))?;
        for part in ignored_telemetry {
            ignored.push(format!("spec.telemetry.{part}"));
        }
        for (index, position) in spec.filter_order.iter().enumerate() {
            if let Err(reason) = position.read() {
                ignored.push(format!("spec.filterOrder[{index}] ({reason})"));
            }
        }
        let mut backend_tls = spec.backend_tls.iter();
        if backend_tls.any(|tls| !tls.fingerprints.is_empty()) {
            ignored.push(unused::FINGERPRINTS.into());
        }
        let workload = Workload::of(&spec.provider.kubernetes);
        if workload.patched_container(Self::SIDECAR).is_some() {
            ignored.push(format!(
                "spec.provider.kubernetes.{}.patch (container {})",
                workload.field,
                Self::SIDECAR
            ));
        }
        Ok(Self {
            source: source.to_string(),
            spec,
            ignored,
            drain,
            health_check_failure_delay: health_check_failure_delay.unwrap_or_default(),
            has_ip_family: !source["ipFamily"].is_null(),
            inherits_ipv6: false,
            metadata_use: MetadataUse::of(&source["telemetry"].to_string()),
            has_lua_validation: !source["lua"]["validationType"].is_null(),
            has_lua_limits: !source["lua"]["strictValidation"].is_null(),
            decides_grpc_stats: source["telemetry"]["metrics"]["enableGRPCStats"].is_boolean(),
            size: Size::of(source),
        })
    }

    /// As [`Self::parse`], with the cluster's IP family as the default.
    pub(crate) fn for_installation(
        source: &Value,
        installation: &Installation,
    ) -> Result<Self, FieldError> {
        let mut settings = Self::parse(source)?;
        settings.inherits_ipv6 = !settings.has_ip_family && installation.is_ipv6_first();
        if !installation.compatibility.has_clusters_for_rules() {
            settings.ignored.extend(unused::cluster_naming_in(source));
        }
        Ok(settings)
    }

    /// Those of [`Self::ignored`] that Envoy Gateway may act on.
    pub(crate) fn losses(&self) -> impl Iterator<Item = &String> {
        let all = self.ignored.iter();
        all.filter(|field| *field != unused::FINGERPRINTS)
    }

    pub(crate) fn grpc_stats(&self, compatibility: Compatibility) -> GrpcStats {
        if self.spec.telemetry.metrics.enable_grpc_stats {
            GrpcStats::Everywhere
        } else if !self.decides_grpc_stats && compatibility.counts_grpc_routes() {
            GrpcStats::OnGrpcRoutes
        } else {
            GrpcStats::Nowhere
        }
    }

    pub fn kubernetes(&self) -> &Kubernetes {
        &self.spec.provider.kubernetes
    }

    pub fn workload(&self) -> Workload<'_> {
        Workload::of(self.kubernetes())
    }

    pub fn routes_to_cluster_ip(&self) -> bool {
        self.spec.routing_type.as_deref() == Some("Service")
    }

    /// The wildcard address that listeners bind.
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
        self.patched_port("metrics")
            .unwrap_or(helper_ports::METRICS)
    }

    pub fn readiness_port(&self) -> u16 {
        self.patched_port("readiness")
            .unwrap_or(helper_ports::READINESS)
    }

    pub fn reserved_ports(&self) -> [u16; 3] {
        [
            helper_ports::ADMIN,
            self.metrics_port(),
            self.readiness_port(),
        ]
    }

    /// A patch that gives a helper port another number moves the listener behind it too.
    fn patched_port(&self, name: &str) -> Option<u16> {
        let envoy = self.workload().patched_container("envoy")?;
        let port = json::items(&envoy["ports"])
            .iter()
            .find(|port| port["name"] == name && port["$patch"].is_null())?;
        port["containerPort"].as_u64()?.try_into().ok()
    }
}

/// The longer of the two durations.
fn drain(shutdown: &Shutdown) -> Result<Duration, FieldError> {
    let timeout = duration_at(
        "spec.shutdown.drainTimeout",
        shutdown.drain_timeout.as_deref(),
    )?;
    let minimum = duration_at(
        "spec.shutdown.minDrainDuration",
        shutdown.min_drain_duration.as_deref(),
    )?;
    Ok(timeout
        .unwrap_or(DEFAULT_DRAIN)
        .max(minimum.unwrap_or_default()))
}
