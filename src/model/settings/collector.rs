//! Where telemetry goes.

use crate::api::envoy_proxy::{CollectorRef, Location, SinkType, Telemetry, TracerType};

/// OTLP over gRPC.
const DEFAULT_PORT: u16 = 4317;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Collector {
    pub host: String,
    pub port: u16,
}

impl Collector {
    /// Its `host`, or its first entry if that is a Service.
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

    /// Its host, without the dot that ends a full DNS name.
    pub(crate) fn authority(&self) -> &str {
        self.host.trim_end_matches('.')
    }

    pub(crate) fn cluster_name(&self, speaks_grpc: bool) -> String {
        let protocol = if speaks_grpc { "grpc" } else { "http" };
        format!("collector:{protocol}:{}:{}", self.host, self.port)
    }
}

/// A part of `spec.telemetry` that names a collector.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Signal {
    Metrics { sink: usize },
    OtelLog { log: usize, sink: usize },
    AlsLog { log: usize, sink: usize },
    Traces,
}

impl Signal {
    /// Inside `spec.telemetry`.
    pub fn path(self) -> String {
        match self {
            Self::Metrics { sink } => format!("metrics.sinks[{sink}].openTelemetry"),
            Self::OtelLog { log, sink } => {
                format!("accessLog.settings[{log}].sinks[{sink}].openTelemetry")
            }
            Self::AlsLog { log, sink } => format!("accessLog.settings[{log}].sinks[{sink}].als"),
            Self::Traces => "tracing.provider".into(),
        }
    }

    /// Envoy Gateway's name for it. Those of routes' clusters have a slash.
    pub fn cluster_name(self) -> String {
        match self {
            Self::Metrics { sink } => format!("metrics_otel_{sink}"),
            Self::OtelLog { log, sink } => format!("accesslog_otel_{log}_{sink}"),
            Self::AlsLog { log, sink } => format!("accesslog_als_{log}_{sink}"),
            Self::Traces => "tracing".into(),
        }
    }
}

/// What is sent, where, and how.
pub struct Export<'a> {
    pub signal: Signal,
    pub location: Location<'a>,
    pub speaks_grpc: bool,
}

impl<'a> Export<'a> {
    /// With those of logs that are disabled.
    pub fn all(telemetry: &'a Telemetry) -> Vec<Self> {
        let over_grpc = |signal, location| Self {
            signal,
            location,
            speaks_grpc: true,
        };
        let mut all = Vec::new();
        for (sink, spec) in telemetry.metrics.sinks.iter().enumerate() {
            let location = spec.open_telemetry.location();
            all.push(over_grpc(Signal::Metrics { sink }, location));
        }
        for (log, setting) in telemetry.access_log.settings.iter().enumerate() {
            for (sink, spec) in setting.sinks.iter().enumerate() {
                match (spec.r#type, &spec.open_telemetry, &spec.als) {
                    (SinkType::OpenTelemetry, Some(otel), _) => {
                        all.push(over_grpc(Signal::OtelLog { log, sink }, otel.location()));
                    }
                    (SinkType::ALS, _, Some(als)) if als.is_complete() => {
                        all.push(over_grpc(Signal::AlsLog { log, sink }, als.location()));
                    }
                    _ => {}
                }
            }
        }
        if let Some(tracing) = &telemetry.tracing {
            all.push(Self {
                signal: Signal::Traces,
                location: tracing.provider.location(),
                speaks_grpc: tracing.provider.r#type == TracerType::OpenTelemetry,
            });
        }
        all
    }
}

/// The same for references to one collector, in whichever settings they are.
pub fn reference_id(reference: &CollectorRef) -> String {
    let kind = reference.kind.as_deref().unwrap_or("Service");
    let namespace = reference.namespace.as_deref().unwrap_or_default();
    let port = reference.port.unwrap_or_default();
    format!("{kind}/{namespace}/{}/{port}", reference.name)
}
