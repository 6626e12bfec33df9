//! `spec.telemetry`.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{
    als::Als,
    backend_settings::BackendSettings,
    health_log::HealthCheckLog,
    sampling::{RequestId, Sampler},
    sinks::{CollectorRef, FileSink},
    unused,
};
use crate::api::{
    Labels, choice,
    route::{Fraction, Header},
    schema::quantity,
    section,
};

section! {
    /// Metrics, access logs and tracing.
    Telemetry {
        metrics: Metrics,
        access_log: AccessLog,
        tracing: Option<Tracing>,
        #[serde(rename = "requestID")]
        request_id: Option<RequestId>,
        health_check_log: Option<HealthCheckLog>,
    }
}

/// Declares a section that also says where a collector is.
macro_rules! collector {
    ($(#[$doc:meta])* $name:ident { $($fields:tt)* }) => {
        section! {
            $(#[$doc])*
            $name {
                /// The collector's Services or Backends.
                backend_refs: Vec<CollectorRef>,
                /// Refused: use backendRefs.
                backend_ref: Option<CollectorRef>,
                backend_settings: Option<BackendSettings>,
                /// The collector's host name, instead of backendRefs.
                host: Option<String>,
                /// The port at `host`. Default: 4317.
                port: Option<u16>,
                $($fields)*
            }
        }

        impl $name {
            pub fn location(&self) -> Location<'_> {
                Location {
                    references: &self.backend_refs,
                    has_singular_reference: self.backend_ref.is_some(),
                    host: self.host.as_deref(),
                    port: self.port,
                    settings: self.backend_settings.as_ref(),
                }
            }
        }
    };
}

/// The fields that say where a collector is, whatever it collects.
pub struct Location<'a> {
    pub references: &'a [CollectorRef],
    pub has_singular_reference: bool,
    pub host: Option<&'a str>,
    pub port: Option<u16>,
    pub(crate) settings: Option<&'a BackendSettings>,
}

impl Location<'_> {
    /// Whether a DNS name and a port say all that it does.
    pub(crate) fn is_plain(&self) -> bool {
        let is_one_name = match self.references {
            [] => true,
            [only] => only.is_service() && only.port.is_some(),
            _ => false,
        };
        let none = BackendSettings::default();
        is_one_name && self.settings.is_none_or(|settings| *settings == none)
    }
}

impl Als {
    pub(crate) fn location(&self) -> Location<'_> {
        Location {
            references: &self.backend_refs,
            has_singular_reference: false,
            host: None,
            port: None,
            settings: Some(&self.backend_settings).filter(|it| **it != BackendSettings::default()),
        }
    }
}

section! {
    /// Envoy's statistics.
    Metrics {
        prometheus: Prometheus,
        /// Collectors to push to.
        sinks: Vec<MetricSink>,
        /// If set, only the statistics that match are kept.
        matches: Vec<StringMatch>,
        /// Statistics for each hostname.
        enable_virtual_host_stats: bool,
        /// Statistics for each endpoint.
        enable_per_endpoint_stats: bool,
        /// Histograms of request and response sizes.
        enable_request_response_sizes_stats: bool,
        /// Statistics for each gRPC method. Default: none, or with Envoy Gateway compatibility those of GRPCRoutes.
        #[serde(rename = "enableGRPCStats")]
        enable_grpc_stats: bool,
        /// With compatibility, a pattern for the names of clusters' statistics, such as %ROUTE_NAME%.
        cluster_stat_name: Option<String>,
    }
}

section! {
    /// `/stats/prometheus` on the `metrics` port.
    Prometheus {
        /// Do not serve it.
        disable: bool,
        compression: Option<Compression>,
    }
}

choice!(Codec: Gzip | Brotli | Zstd);

section! {
    /// Compress the answer.
    Compression {
        /// The codec.
        r#type: Codec,
        /// No settings.
        gzip: Option<unused::Empty>,
        /// No settings.
        brotli: Option<unused::Empty>,
        /// No settings.
        zstd: Option<unused::Empty>,
        /// The smallest answer to compress, in bytes.
        #[schemars(schema_with = "quantity")]
        min_content_length: Value,
    }
}

choice!(MetricSinkType: OpenTelemetry);

section! {
    /// One collector.
    MetricSink {
        /// OpenTelemetry.
        r#type: MetricSinkType,
        open_telemetry: OtelMetrics,
    }
}

collector! {
    /// OTLP over gRPC.
    OtelMetrics {
        /// Headers for each export.
        headers: Vec<Header>,
        /// Attributes that describe the proxy.
        resource_attributes: Labels,
        /// Report counters as deltas.
        report_counters_as_deltas: bool,
        /// Report histograms as deltas.
        report_histograms_as_deltas: bool,
    }
}

choice!(MatchType: Exact | Prefix | Suffix | RegularExpression);

section! {
    /// A pattern.
    StringMatch {
        /// Default: Exact.
        r#type: MatchType,
        /// The text or expression.
        value: String,
    }
}

section! {
    /// Access logs. Default: JSON on standard output.
    AccessLog {
        /// Write none.
        disable: bool,
        /// Logs to write instead of the default.
        settings: Vec<AccessLogSetting>,
    }
}

choice!(LogScope: Route | Listener | Upstream);
choice!(FormatType: JSON | Text);
choice!(SinkType: File | OpenTelemetry | ALS);

section! {
    /// One log.
    AccessLogSetting {
        /// Route logs requests, Listener connections, and Upstream each attempt at a backend. Default: requests, and connections that match no listener.
        r#type: Option<LogScope>,
        /// CEL expressions, which must all be true for an entry to be written.
        matches: Vec<String>,
        format: LogFormat,
        /// Where it goes.
        sinks: Vec<LogSink>,
    }
}

section! {
    /// The entries' format, in Envoy's command operators. Default: JSON with the usual fields.
    LogFormat {
        /// Which of the other two fields is used.
        r#type: Option<FormatType>,
        /// One line.
        text: Option<String>,
        /// Fields and their values.
        json: Labels,
    }
}

section! {
    /// One destination.
    LogSink {
        /// File, OpenTelemetry or ALS.
        r#type: SinkType,
        file: Option<FileSink>,
        open_telemetry: Option<OtelLogs>,
        als: Option<Als>,
    }
}

collector! {
    /// OTLP over gRPC.
    OtelLogs {
        /// Headers for each export.
        headers: Vec<Header>,
        /// Attributes that describe the proxy.
        resource_attributes: Labels,
        /// An older name for resourceAttributes.
        resources: Labels,
    }
}

section! {
    /// Tracing. Default: none.
    Tracing {
        /// The percentage of requests to trace. Default: 100.
        #[schemars(range(max = 100))]
        sampling_rate: Option<u32>,
        /// The share of requests to trace, instead of samplingRate.
        sampling_fraction: Option<Fraction>,
        /// The share of requests with x-client-trace-id to trace. Default: none.
        client_sampling_fraction: Option<Fraction>,
        /// A cap over all reasons to trace.
        overall_sampling_fraction: Option<Fraction>,
        /// Span tags, in Envoy's command operators.
        tags: Labels,
        span_name: Option<SpanName>,
        /// Span tags from a literal, the environment or a header.
        custom_tags: BTreeMap<String, CustomTag>,
        provider: Tracer,
    }
}

section! {
    /// Span names, in Envoy's command operators.
    SpanName {
        /// For the span towards the backend.
        client: String,
        /// For the span of the request.
        server: String,
    }
}

choice!(TagType: Literal | Environment | RequestHeader);

section! {
    /// One tag.
    CustomTag {
        /// Default: Literal.
        r#type: TagType,
        literal: Literal,
        /// An environment variable.
        environment: TagSource,
        /// A request header.
        request_header: TagSource,
    }
}

section! {
    /// Fixed text.
    Literal {
        /// The text.
        value: String,
    }
}

section! {
    TagSource {
        /// Its name.
        name: String,
        /// The value when it is absent.
        default_value: String,
    }
}

choice!(TracerType: OpenTelemetry | Zipkin | Datadog);

collector! {
    /// Where spans go.
    Tracer {
        /// Default: OpenTelemetry.
        r#type: TracerType,
        /// Default: GATEWAY.NAMESPACE, or the class's name for a merged fleet.
        service_name: Option<String>,
        zipkin: Zipkin,
        open_telemetry: OtelTraces,
    }
}

section! {
    /// Settings for Zipkin.
    Zipkin {
        /// Use 128-bit trace IDs.
        #[serde(rename = "enable128BitTraceId")]
        enable_128_bit_trace_id: bool,
        /// Give client and server separate spans.
        disable_shared_span_context: bool,
    }
}

section! {
    /// Settings for OpenTelemetry.
    OtelTraces {
        /// Headers for each export.
        headers: Vec<Header>,
        /// Attributes that describe the proxy.
        resource_attributes: Labels,
        sampler: Option<Sampler>,
    }
}
