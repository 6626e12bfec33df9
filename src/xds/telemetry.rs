//! Access logs and tracing.

use std::collections::{BTreeSet, HashMap};

use envoy_types::pb::{
    envoy::{
        config::{accesslog::v3 as log, core::v3 as core, trace::v3 as trace},
        extensions::{
            access_loggers::{
                file::v3 as file, grpc::v3::CommonGrpcAccessLogConfig,
                open_telemetry::v3::OpenTelemetryAccessLogConfig,
            },
            filters::network::http_connection_manager::v3::http_connection_manager::Tracing,
            formatter::req_without_query::v3::ReqWithoutQuery,
            tracers::opentelemetry::resource_detectors::v3::StaticConfigResourceDetectorConfig,
        },
        r#type::{tracing::v3 as tag, v3::Percent},
    },
    google::protobuf::{self, Any},
    opentelemetry::proto::common::v1 as otel,
};
use prost::{Message, Name};

use super::{
    cluster::collector_name,
    proto::{any, extension, flag, inline},
};
use crate::{
    api::{
        Labels,
        envoy_proxy::{
            FormatType, LogFormat, LogScope, SinkType, TagType, TracerType, {self as spec},
        },
        route::{Fraction, Header},
    },
    model::{Collector, ProxyId, Settings},
};

const DEFAULT_FIELDS: &[(&str, &str)] = &[
    (":authority", "%REQ(:AUTHORITY)%"),
    ("bytes_received", "%BYTES_RECEIVED%"),
    ("bytes_sent", "%BYTES_SENT%"),
    ("downstream_remote_address", "%DOWNSTREAM_REMOTE_ADDRESS%"),
    ("duration", "%DURATION%"),
    ("method", "%REQ(:METHOD)%"),
    ("protocol", "%PROTOCOL%"),
    ("requested_server_name", "%REQUESTED_SERVER_NAME%"),
    ("response_code", "%RESPONSE_CODE%"),
    ("response_code_details", "%RESPONSE_CODE_DETAILS%"),
    ("response_flags", "%RESPONSE_FLAGS%"),
    ("route_name", "%ROUTE_NAME%"),
    ("start_time", "%START_TIME%"),
    ("upstream_cluster", "%UPSTREAM_CLUSTER%"),
    ("upstream_host", "%UPSTREAM_HOST%"),
    (
        "upstream_transport_failure_reason",
        "%UPSTREAM_TRANSPORT_FAILURE_REASON%",
    ),
    ("user-agent", "%REQ(USER-AGENT)%"),
    ("x-envoy-origin-path", "%REQ(X-ENVOY-ORIGINAL-PATH?:PATH)%"),
    ("x-forwarded-for", "%REQ(X-FORWARDED-FOR)%"),
    ("x-request-id", "%REQ(X-REQUEST-ID)%"),
];

#[derive(Default)]
pub struct Telemetry {
    pub request_logs: Vec<log::AccessLog>,
    pub listener_logs: Vec<log::AccessLog>,
    pub tracing: Option<Tracing>,
    /// The clusters that these need, and whether each speaks gRPC.
    pub collectors: BTreeSet<(Collector, bool)>,
}

impl Telemetry {
    pub fn new(id: &ProxyId, settings: &Settings, cluster_domain: &str) -> Self {
        let mut telemetry = Self::default();
        let logs = &settings.spec.telemetry.access_log;
        let stdout = spec::LogSink {
            file: Some(spec::FileSink {
                path: "/dev/stdout".into(),
            }),
            ..Default::default()
        };
        let default = [spec::AccessLogSetting {
            sinks: vec![stdout],
            ..Default::default()
        }];
        for setting in if logs.settings.is_empty() {
            &default[..]
        } else {
            &logs.settings
        }
        .iter()
        .filter(|_| !logs.disable)
        {
            for sink in &setting.sinks {
                let Some(entry) = telemetry.access_log(&setting.format, sink, cluster_domain)
                else {
                    continue;
                };
                match setting.r#type {
                    Some(LogScope::Route) => telemetry.request_logs.push(entry),
                    Some(LogScope::Listener) => telemetry.listener_logs.push(entry),
                    Some(LogScope::Upstream) => {}
                    None => {
                        let unmatched = log::ResponseFlagFilter {
                            flags: vec!["NR".into()],
                        };
                        let filter = log::AccessLogFilter {
                            filter_specifier: Some(
                                log::access_log_filter::FilterSpecifier::ResponseFlagFilter(
                                    unmatched,
                                ),
                            ),
                        };
                        telemetry.listener_logs.push(log::AccessLog {
                            filter: Some(filter),
                            ..entry.clone()
                        });
                        telemetry.request_logs.push(entry);
                    }
                }
            }
        }
        telemetry.tracing = settings
            .spec
            .telemetry
            .tracing
            .as_ref()
            .and_then(|tracing| telemetry.trace(id, tracing, cluster_domain));
        telemetry
    }

    fn grpc_service(&mut self, collector: Collector, headers: &[Header]) -> core::GrpcService {
        let authority = collector.host.trim_end_matches('.').to_owned();
        let target = core::grpc_service::EnvoyGrpc {
            cluster_name: collector_name(&collector, true),
            authority,
            ..Default::default()
        };
        self.collectors.insert((collector, true));
        let metadata = |header: &Header| core::HeaderValue {
            key: header.name.to_lowercase(),
            value: header.value.replace('%', "%%"),
            ..Default::default()
        };
        core::GrpcService {
            target_specifier: Some(core::grpc_service::TargetSpecifier::EnvoyGrpc(target)),
            initial_metadata: headers.iter().map(metadata).collect(),
            ..Default::default()
        }
    }

    fn access_log(
        &mut self,
        format: &LogFormat,
        sink: &spec::LogSink,
        cluster_domain: &str,
    ) -> Option<log::AccessLog> {
        let wants_text = format.r#type == Some(FormatType::Text)
            || (format.r#type.is_none()
                && (format.json.is_empty() || sink.r#type == SinkType::OpenTelemetry));
        let text = format.text.as_deref().filter(|_| wants_text);
        let mut fields: Vec<(&str, &str)> = format
            .json
            .iter()
            .map(|(key, value)| (key.as_str(), value.as_str()))
            .collect();
        if text.is_none() && fields.is_empty() {
            fields = DEFAULT_FIELDS.to_vec();
        }
        let needs_formatter = text
            .iter()
            .chain(fields.iter().map(|(_, value)| value))
            .any(|format| format.contains("%REQ_WITHOUT_QUERY"));
        let formatters: Vec<_> = needs_formatter
            .then(|| extension("envoy.formatter.req_without_query", ReqWithoutQuery {}))
            .into_iter()
            .collect();
        let (name, config) = match sink.r#type {
            SinkType::File => (
                "envoy.access_loggers.file",
                file_log(&sink.file.as_ref()?.path, text, &fields, formatters),
            ),
            SinkType::OpenTelemetry => {
                let otel = sink.open_telemetry.as_ref()?;
                let grpc_service = Some(self.grpc_service(
                    Collector::at(&otel.location(), cluster_domain)?,
                    &otel.headers,
                ));
                let resource = otel
                    .resource_attributes
                    .iter()
                    .chain(&otel.resources)
                    .map(|(key, value)| (key.as_str(), value.as_str()));
                // The fields that replace `common_config` are newer than the oldest Envoy that we support.
                #[allow(deprecated)]
                let config = OpenTelemetryAccessLogConfig {
                    common_config: Some(CommonGrpcAccessLogConfig {
                        log_name: "otel_envoy_accesslog".into(),
                        grpc_service,
                        transport_api_version: core::ApiVersion::V3.into(),
                        ..Default::default()
                    }),
                    resource_attributes: key_values(resource),
                    body: text.map(otel_text),
                    attributes: key_values(fields.into_iter()),
                    formatters,
                    ..Default::default()
                };
                ("envoy.access_loggers.open_telemetry", any(config))
            }
            SinkType::ALS => return None,
        };
        Some(log::AccessLog {
            name: name.into(),
            filter: None,
            config_type: Some(log::access_log::ConfigType::TypedConfig(config)),
        })
    }

    fn trace(
        &mut self,
        id: &ProxyId,
        tracing: &spec::Tracing,
        cluster_domain: &str,
    ) -> Option<Tracing> {
        let provider = &tracing.provider;
        let collector = Collector::at(&provider.location(), cluster_domain)?;
        let (name, config) = match provider.r#type {
            TracerType::OpenTelemetry => {
                let config = trace::OpenTelemetryConfig {
                    grpc_service: Some(
                        self.grpc_service(collector, &provider.open_telemetry.headers),
                    ),
                    service_name: provider.service_name.clone().unwrap_or_else(|| match id {
                        ProxyId::Gateway(key) => format!("{}.{}", key.name, key.namespace),
                        ProxyId::Fleet(class) => class.to_string(),
                    }),
                    resource_detectors: resource_detector(
                        &provider.open_telemetry.resource_attributes,
                    )
                    .into_iter()
                    .collect(),
                    ..Default::default()
                };
                ("envoy.tracers.opentelemetry", any(config))
            }
            TracerType::Zipkin => {
                #[allow(deprecated)]
                let config = trace::ZipkinConfig {
                    collector_cluster: collector_name(&collector, false),
                    collector_hostname: collector.host.trim_end_matches('.').into(),
                    collector_endpoint: "/api/v2/spans".into(),
                    collector_endpoint_version:
                        trace::zipkin_config::CollectorEndpointVersion::HttpJson.into(),
                    trace_id_128bit: provider.zipkin.enable_128_bit_trace_id,
                    shared_span_context: flag(!provider.zipkin.disable_shared_span_context),
                    ..Default::default()
                };
                self.collectors.insert((collector, false));
                ("envoy.tracers.zipkin", any(config))
            }
            TracerType::Datadog => return None,
        };
        let percent = |share: Option<Fraction>, default: u32| {
            Some(Percent {
                value: share.map_or(default.min(100).into(), |share| {
                    f64::from(share.per_million()) / 10_000.0
                }),
            })
        };
        let formatted = tracing
            .tags
            .iter()
            .map(|(name, format)| (name, tag::custom_tag::Type::Value(format.clone())));
        let sourced = tracing
            .custom_tags
            .iter()
            .filter(|(name, _)| !tracing.tags.contains_key(*name))
            .map(|(name, tag)| (name, custom_tag(tag)));
        let names = tracing.span_name.clone().unwrap_or_default();
        Some(Tracing {
            provider: Some(trace::tracing::Http {
                name: name.into(),
                config_type: Some(trace::tracing::http::ConfigType::TypedConfig(config)),
            }),
            random_sampling: percent(
                tracing.sampling_fraction,
                tracing.sampling_rate.unwrap_or(100),
            ),
            client_sampling: percent(tracing.client_sampling_fraction, 0),
            overall_sampling: percent(tracing.overall_sampling_fraction, 100),
            custom_tags: formatted
                .chain(sourced)
                .map(|(name, source)| tag::CustomTag {
                    tag: name.clone(),
                    r#type: Some(source),
                })
                .collect(),
            spawn_upstream_span: flag(true),
            operation: names.server,
            upstream_operation: names.client,
            ..Default::default()
        })
    }
}

/// prost writes maps in hash order, and other bytes would drain the listener. Protobuf merges
/// concatenated messages, so one message for each entry gives the same map in a fixed order.
fn concatenated<T: Name + Message>(parts: impl Iterator<Item = T>) -> Any {
    Any {
        type_url: T::type_url(),
        value: parts.flat_map(|part| part.encode_to_vec()).collect(),
    }
}

fn file_log(
    path: &str,
    text: Option<&str>,
    fields: &[(&str, &str)],
    formatters: Vec<core::TypedExtensionConfig>,
) -> Any {
    use core::substitution_format_string::Format;
    let part = |path: &str, format, formatters| {
        let format = core::SubstitutionFormatString {
            format,
            formatters,
            ..Default::default()
        };
        file::FileAccessLog {
            path: path.into(),
            access_log_format: Some(file::file_access_log::AccessLogFormat::LogFormat(format)),
        }
    };
    let line = text.map(|text| {
        Format::TextFormatSource(inline(&format!("{}\n", text.trim_end_matches('\n'))))
    });
    let entries = fields
        .iter()
        .filter(|_| text.is_none())
        .map(|(key, value)| {
            let value = protobuf::Value {
                kind: Some(protobuf::value::Kind::StringValue((*value).into())),
            };
            part(
                "",
                Some(Format::JsonFormat(protobuf::Struct {
                    fields: HashMap::from([((*key).into(), value)]),
                })),
                Vec::new(),
            )
        });
    concatenated([part(path, line, formatters)].into_iter().chain(entries))
}

fn resource_detector(attributes: &Labels) -> Option<core::TypedExtensionConfig> {
    let entries = attributes
        .iter()
        .map(|(key, value)| StaticConfigResourceDetectorConfig {
            attributes: HashMap::from([(key.clone(), value.clone())]),
        });
    let name = "envoy.tracers.opentelemetry.resource_detectors.static_config".into();
    (!attributes.is_empty()).then(|| core::TypedExtensionConfig {
        name,
        typed_config: Some(concatenated(entries)),
    })
}

fn otel_text(text: &str) -> otel::AnyValue {
    otel::AnyValue {
        value: Some(otel::any_value::Value::StringValue(text.into())),
    }
}

fn key_values<'a>(entries: impl Iterator<Item = (&'a str, &'a str)>) -> Option<otel::KeyValueList> {
    Some(otel::KeyValueList {
        values: entries
            .map(|(key, value)| otel::KeyValue {
                key: key.into(),
                value: Some(otel_text(value)),
                ..Default::default()
            })
            .collect(),
    })
}

fn custom_tag(spec: &spec::CustomTag) -> tag::custom_tag::Type {
    use tag::custom_tag::{Environment, Header, Literal, Type};
    let (variable, header) = (spec.environment.clone(), spec.request_header.clone());
    match spec.r#type {
        TagType::Literal => Type::Literal(Literal {
            value: spec.literal.value.clone(),
        }),
        TagType::Environment => Type::Environment(Environment {
            name: variable.name,
            default_value: variable.default_value,
        }),
        TagType::RequestHeader => Type::RequestHeader(Header {
            name: header.name,
            default_value: header.default_value,
        }),
    }
}
