//! Where telemetry goes.

use crate::api::envoy_proxy::Location;

/// OTLP over gRPC.
const DEFAULT_PORT: u16 = 4317;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Collector {
    pub host: String,
    pub port: u16,
}

impl Collector {
    /// `None` for what is not a Service, which is listed among the ignored fields.
    pub fn at(location: &Location, cluster_domain: &str) -> Option<Self> {
        let Some(reference) = location.references.first() else {
            return Some(Self {
                host: location.host?.to_owned(),
                port: location.port.unwrap_or(DEFAULT_PORT),
            });
        };
        if !reference.is_service() {
            return None;
        }
        let namespace = reference.namespace.as_deref().unwrap_or("default");
        Some(Self {
            host: format!("{}.{namespace}.svc.{cluster_domain}.", reference.name),
            port: reference.port?,
        })
    }
}
