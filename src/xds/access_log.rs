//! One sink of an access log.

use envoy_types::pb::{
    envoy::{
        config::{
            accesslog::v3::{AccessLog, access_log::ConfigType},
            core::v3::{
                substitution_format_string::Format,
                {self as core},
            },
        },
        extensions::{
            access_loggers::{
                file::v3::{FileAccessLog, file_access_log::AccessLogFormat},
                grpc::v3::{
                    CommonGrpcAccessLogConfig, HttpGrpcAccessLogConfig, TcpGrpcAccessLogConfig,
                },
                open_telemetry::v3::OpenTelemetryAccessLogConfig,
            },
            formatter::req_without_query::v3::ReqWithoutQuery,
        },
    },
    google::protobuf::{self, Any},
    opentelemetry::proto::common::v1 as otel,
};

use super::collectors;
use crate::{
    api::{
        envoy_proxy::{Als, FormatType, LogFormat, LogSink, OtelLogs, SinkType},
        route::Header,
    },
    envoy::{any, extension, inline},
    model::{
        Frame,
        settings::{Link, Signal},
    },
};

const DEFAULT_FIELDS: &[(&str, &str)] = &[
    (":authority", "%REQ(:AUTHORITY)%"),
    ("bytes_received", "%BYTES_RECEIVED%"),
    ("bytes_sent", "%BYTES_SENT%"),
    (
        "connection_termination_details",
        "%CONNECTION_TERMINATION_DETAILS%",
    ),
    ("downstream_local_address", "%DOWNSTREAM_LOCAL_ADDRESS%"),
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
    ("upstream_local_address", "%UPSTREAM_LOCAL_ADDRESS%"),
    (
        "upstream_transport_failure_reason",
        "%UPSTREAM_TRANSPORT_FAILURE_REASON%",
    ),
    ("user-agent", "%REQ(USER-AGENT)%"),
    ("x-envoy-origin-path", "%REQ(X-ENVOY-ORIGINAL-PATH?:PATH)%"),
    (
        "x-envoy-upstream-service-time",
        "%RESP(X-ENVOY-UPSTREAM-SERVICE-TIME)%",
    ),
    ("x-forwarded-for", "%REQ(X-FORWARDED-FOR)%"),
    ("x-request-id", "%REQ(X-REQUEST-ID)%"),
];

const POD_FIELDS: [(&str, &str); 2] = [
    ("k8s.namespace.name", "%ENVIRONMENT(ENVOY_POD_NAMESPACE)%"),
    ("k8s.pod.name", "%ENVIRONMENT(ENVOY_POD_NAME)%"),
];

/// What each entry holds. OpenTelemetry takes both a text and fields; a file takes the text if
/// there is one.
struct Layout<'a> {
    text: Option<&'a str>,
    fields: Vec<(&'a str, &'a str)>,
}

impl<'a> Layout<'a> {
    fn new(format: &'a LogFormat, sink: SinkType) -> Self {
        let wants_text = match format.r#type {
            Some(r#type) => r#type == FormatType::Text,
            None => format.json.is_empty() || sink == SinkType::OpenTelemetry,
        };
        let text = if wants_text {
            format.text.as_deref()
        } else {
            None
        };
        let mut fields: Vec<_> = format
            .json
            .iter()
            .map(|(key, value)| (key.as_str(), value.as_str()))
            .collect();
        if text.is_none() && fields.is_empty() {
            fields = DEFAULT_FIELDS.to_vec();
        }
        Self { text, fields }
    }

    /// A field of the user's own wins.
    fn add_pod(&mut self) {
        for (name, format) in POD_FIELDS {
            if self.fields.iter().all(|(other, _)| *other != name) {
                self.fields.push((name, format));
            }
        }
    }

    /// The extensions that its operators need.
    fn formatters(&self) -> Vec<core::TypedExtensionConfig> {
        let mut formats = self
            .text
            .iter()
            .chain(self.fields.iter().map(|(_, value)| value));
        if formats.any(|format| format.contains("%REQ_WITHOUT_QUERY")) {
            vec![extension(
                "envoy.formatter.req_without_query",
                &ReqWithoutQuery {},
            )]
        } else {
            Vec::new()
        }
    }
}

/// The sink number `sink` of the log number `log`. `None` if it is left out.
pub fn build(
    frame: &Frame,
    format: &LogFormat,
    spec: &LogSink,
    (log, sink): (usize, usize),
) -> Option<AccessLog> {
    let wiring = &frame.telemetry;
    let mut layout = Layout::new(format, spec.r#type);
    let (name, config) = match spec.r#type {
        SinkType::File => (
            "envoy.access_loggers.file",
            to_file(&spec.file.as_ref()?.path, &layout),
        ),
        SinkType::OpenTelemetry => {
            if frame.compatibility.names_pod_in_logs() {
                layout.add_pod();
            }
            let link = wiring.links.get(&Signal::OtelLog { log, sink })?;
            (
                "envoy.access_loggers.open_telemetry",
                to_open_telemetry(spec.open_telemetry.as_ref()?, &layout, link),
            )
        }
        SinkType::ALS => {
            let link = wiring.links.get(&Signal::AlsLog { log, sink })?;
            to_service(spec.als.as_ref()?, &wiring.log_name, link)
        }
    };
    Some(AccessLog {
        name: name.into(),
        filter: None,
        config_type: Some(ConfigType::TypedConfig(config)),
    })
}

fn over_grpc(log_name: &str, link: &Link, headers: &[Header]) -> CommonGrpcAccessLogConfig {
    CommonGrpcAccessLogConfig {
        log_name: log_name.into(),
        grpc_service: Some(collectors::grpc(link, headers)),
        transport_api_version: core::ApiVersion::V3.into(),
        ..Default::default()
    }
}

/// The logger's name, and its configuration.
fn to_service(als: &Als, default_name: &str, link: &Link) -> (&'static str, Any) {
    let name = Some(als.log_name.as_str()).filter(|name| !name.is_empty());
    let common_config = Some(over_grpc(name.unwrap_or(default_name), link, &[]));
    if als.r#type == Als::TCP {
        let config = TcpGrpcAccessLogConfig { common_config };
        return ("envoy.access_loggers.tcp_grpc", any(&config));
    }
    let config = HttpGrpcAccessLogConfig {
        common_config,
        additional_request_headers_to_log: als.http.request_headers.clone(),
        additional_response_headers_to_log: als.http.response_headers.clone(),
        additional_response_trailers_to_log: als.http.response_trailers.clone(),
    };
    ("envoy.access_loggers.http_grpc", any(&config))
}

fn to_file(path: &str, layout: &Layout) -> Any {
    let format = if let Some(text) = layout.text {
        Format::TextFormatSource(inline(&format!("{}\n", text.trim_end_matches('\n'))))
    } else {
        let string = |value: &str| protobuf::Value {
            kind: Some(protobuf::value::Kind::StringValue(value.into())),
        };
        let fields = layout
            .fields
            .iter()
            .map(|(key, value)| ((*key).to_owned(), string(value)))
            .collect();
        Format::JsonFormat(protobuf::Struct { fields })
    };
    let format = core::SubstitutionFormatString {
        format: Some(format),
        formatters: layout.formatters(),
        ..Default::default()
    };
    any(&FileAccessLog {
        path: path.into(),
        access_log_format: Some(AccessLogFormat::LogFormat(format)),
    })
}

#[expect(
    deprecated,
    reason = "what replaces `common_config` is newer than the oldest Envoy that we support"
)]
fn to_open_telemetry(otel: &OtelLogs, layout: &Layout, link: &Link) -> Any {
    let common = over_grpc("otel_envoy_accesslog", link, &otel.headers);
    let resource = otel.resource_attributes.iter().chain(&otel.resources);
    any(&OpenTelemetryAccessLogConfig {
        common_config: Some(common),
        resource_attributes: Some(key_values(
            resource.map(|(key, value)| (key.as_str(), value.as_str())),
        )),
        body: layout.text.map(otel_text),
        attributes: Some(key_values(layout.fields.iter().copied())),
        formatters: layout.formatters(),
        ..Default::default()
    })
}

fn otel_text(text: &str) -> otel::AnyValue {
    otel::AnyValue {
        value: Some(otel::any_value::Value::StringValue(text.into())),
    }
}

fn key_values<'a>(entries: impl Iterator<Item = (&'a str, &'a str)>) -> otel::KeyValueList {
    let entry = |(key, value): (&str, &str)| otel::KeyValue {
        key: key.into(),
        value: Some(otel_text(value)),
        ..Default::default()
    };
    otel::KeyValueList {
        values: entries.map(entry).collect(),
    }
}
