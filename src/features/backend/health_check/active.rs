//! Asks each endpoint whether it is healthy.

use std::{
    ops::{Range, RangeInclusive},
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use envoy_types::pb::envoy::{
    config::core::v3::{
        HealthCheck, RequestMethod,
        health_check::{self as pb, HealthChecker, payload},
    },
    r#type::v3::Int64Range,
};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    api::{choice, envoy_proxy::HealthCheckLog, section},
    envoy::{Encoded, duration, flag, number},
    features::{
        context::Context,
        numbers::{PERIODS, at_most, clamped_duration, number_in, side_port, status_ranges},
        text::check_text,
    },
    field_error::{FieldError, require},
    json::to_hex,
    model::{ActiveCheck, STANDARD_OUTPUT, log_health_events},
};

const AT: &str = "healthCheck.active";

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(1);
const DEFAULT_INTERVAL: Duration = Duration::from_secs(3);
const DEFAULT_FAILURES: u32 = 3;
const DEFAULT_SUCCESSES: u32 = 1;

// A new cluster is ready once each endpoint has had its first check. Until then no tenant's route
// changes, and no new pod serves.
const TIMEOUTS: RangeInclusive<Duration> = Duration::from_millis(1)..=Duration::from_secs(10);
const JITTERS: RangeInclusive<Duration> = Duration::ZERO..=Duration::from_secs(5);

// Each cluster has a copy of these.
const MAX_NAME: usize = 253;
const MAX_PATH: usize = 1024;
const MAX_PAYLOAD: usize = 4096;

const EVENTS: [&str; 4] = [
    "Failure",
    "FailureSeriesStart",
    "Success",
    "HealthyTransition",
];

section! {
    /// Asks each endpoint, from each proxy pod.
    Active {
        /// Required.
        r#type: Option<CheckType>,
        /// Time for an answer, at most 10s. Default: 1s.
        timeout: Option<String>,
        /// Time between checks, at least 100ms. Default: 3s.
        interval: Option<String>,
        /// The longest random wait before an endpoint's first check, at most 5s.
        initial_jitter: Option<String>,
        /// Failures in a row that make an endpoint unhealthy. An unexpected status does so at once. Default: 3.
        #[schemars(range(min = 1))]
        unhealthy_threshold: Option<u32>,
        /// Successes in a row that make it healthy again. Default: 1.
        #[schemars(range(min = 1))]
        healthy_threshold: Option<u32>,
        http: HttpCheck,
        tcp: TcpCheck,
        grpc: GrpcCheck,
        overrides: Overrides,
        health_check_log: Option<HealthCheckLog>,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum CheckType {
    Http,
    Tcp,
    Grpc,
}

section! {
    /// For type HTTP.
    HttpCheck {
        /// The Host header. Default: a Backend endpoint's hostname, or else the route's.
        #[schemars(length(min = 1, max = 253))]
        hostname: Option<String>,
        /// Required.
        #[schemars(length(min = 1, max = 1024))]
        path: String,
        /// Default: GET.
        method: Option<String>,
        /// Default: 200.
        expected_statuses: Vec<u16>,
        /// Statuses that only count towards unhealthyThreshold.
        retriable_statuses: Vec<u16>,
        /// What the first 1024 bytes of the body must contain.
        expected_response: Option<Payload>,
        /// For POST and PUT.
        request_body: Option<Payload>,
    }
}

section! {
    /// For type TCP. With no fields, it only connects.
    TcpCheck {
        /// What is sent.
        send: Option<Payload>,
        /// What the answer must contain.
        receive: Option<Payload>,
    }
}

section! {
    /// For type GRPC, which calls grpc.health.v1.Health/Check.
    GrpcCheck {
        /// Default: the whole server.
        service: String,
    }
}

section! {
    /// Where checks differ from traffic.
    Overrides {
        /// Default: the endpoint's own.
        #[schemars(range(min = 1))]
        port: Option<u16>,
    }
}

section! {
    Payload {
        /// Which of the other fields is set.
        r#type: PayloadType,
        /// At most 4096 bytes.
        text: Option<String>,
        /// At most 4096 bytes, in base64.
        binary: Option<String>,
    }
}

choice!(PayloadType: Text | Binary);

impl Active {
    pub fn compile(&self, context: &mut Context) -> Result<ActiveCheck, FieldError> {
        let at = |field| format!("{AT}.{field}");
        let mut time = |field, text: &Option<String>, range| {
            clamped_duration(context, &at(field), text.as_deref(), range)
        };
        let count = |field, count| number_in(&at(field), count, 1..=u32::MAX);
        let interval = time("interval", &self.interval, PERIODS)?;
        let interval = interval.or(Some(duration(DEFAULT_INTERVAL)));
        let mut check = HealthCheck {
            timeout: time("timeout", &self.timeout, TIMEOUTS)?.or(Some(duration(DEFAULT_TIMEOUT))),
            interval,
            // By Envoy's default, the cluster of a changed policy would be blind for a minute.
            no_traffic_interval: interval,
            initial_jitter: time("initialJitter", &self.initial_jitter, JITTERS)?,
            unhealthy_threshold: count("unhealthyThreshold", self.unhealthy_threshold)?
                .or(number(DEFAULT_FAILURES)),
            healthy_threshold: count("healthyThreshold", self.healthy_threshold)?
                .or(number(DEFAULT_SUCCESSES)),
            // Envoy would count it as a failure if the endpoint closed after a good answer.
            reuse_connection: flag(false).filter(|_| self.r#type == Some(CheckType::Tcp)),
            health_checker: Some(self.checker().map_err(|error| error.within(AT))?),
            ..Default::default()
        };
        if let Some(log) = &self.health_check_log {
            log_health_events(&mut check, &confined(log, context)?);
        }
        let needs_host = self.r#type == Some(CheckType::Grpc)
            || self.r#type == Some(CheckType::Http) && self.http.hostname.is_none();
        Ok(ActiveCheck {
            check: Encoded::of(&check),
            port: side_port(&at("overrides.port"), self.overrides.port)?,
            needs_host,
            route_host: None,
        })
    }

    /// A merge can leave the settings of another type than the chosen one. They are ignored.
    fn checker(&self) -> Result<HealthChecker, FieldError> {
        match self.r#type {
            Some(CheckType::Http) => {
                let request = self.http.compile().map_err(|error| error.within("http"))?;
                Ok(HealthChecker::HttpHealthCheck(request))
            }
            Some(CheckType::Tcp) => {
                let receive = payload("tcp.receive", self.tcp.receive.as_ref())?;
                Ok(HealthChecker::TcpHealthCheck(pb::TcpHealthCheck {
                    send: payload("tcp.send", self.tcp.send.as_ref())?,
                    receive: receive.into_iter().collect(),
                    ..Default::default()
                }))
            }
            Some(CheckType::Grpc) => {
                at_most("grpc.service", self.grpc.service.len(), MAX_PATH, "bytes")?;
                Ok(HealthChecker::GrpcHealthCheck(pb::GrpcHealthCheck {
                    service_name: self.grpc.service.clone(),
                    ..Default::default()
                }))
            }
            None => Err(FieldError::new("type", "required")),
        }
    }
}

impl HttpCheck {
    fn compile(&self) -> Result<pb::HttpHealthCheck, FieldError> {
        let host = self.hostname.clone().unwrap_or_default();
        let is_in_name = |byte: u8| byte.is_ascii_alphanumeric() || b"-.".contains(&byte);
        require(
            self.hostname.is_none()
                || (1..=MAX_NAME).contains(&host.len()) && host.bytes().all(is_in_name),
            "hostname",
            "is not a DNS name",
        )?;
        require(!self.path.is_empty(), "path", "required")?;
        at_most("path", self.path.chars().count(), MAX_PATH, "characters")?;
        check_text("path", &self.path)?;
        let method = self.method.as_deref().unwrap_or("GET").to_ascii_uppercase();
        let method = match RequestMethod::from_str_name(&method) {
            None | Some(RequestMethod::MethodUnspecified | RequestMethod::Connect) => {
                let message = "must be GET, HEAD, POST, PUT, DELETE, OPTIONS, TRACE or PATCH";
                return Err(FieldError::new("method", message));
            }
            Some(method) => method,
        };
        require(
            self.request_body.is_none()
                || matches!(method, RequestMethod::Post | RequestMethod::Put),
            "requestBody",
            "needs method POST or PUT",
        )?;
        let receive = payload("expectedResponse", self.expected_response.as_ref())?;
        Ok(pb::HttpHealthCheck {
            host,
            path: self.path.clone(),
            method: method.into(),
            send: payload("requestBody", self.request_body.as_ref())?,
            receive: receive.into_iter().collect(),
            expected_statuses: statuses("expectedStatuses", &self.expected_statuses)?,
            retriable_statuses: statuses("retriableStatuses", &self.retriable_statuses)?,
            ..Default::default()
        })
    }
}

fn statuses(field: &str, statuses: &[u16]) -> Result<Vec<Int64Range>, FieldError> {
    let range = |range: &Range<u16>| Int64Range {
        start: range.start.into(),
        end: range.end.into(),
    };
    Ok(status_ranges(field, statuses)?.iter().map(range).collect())
}

/// `None` if it is empty.
fn payload(field: &str, spec: Option<&Payload>) -> Result<Option<pb::Payload>, FieldError> {
    let Some(spec) = spec else { return Ok(None) };
    let bytes = match (spec.r#type, &spec.text, &spec.binary) {
        (PayloadType::Text, Some(text), _) => text.clone().into_bytes(),
        (PayloadType::Binary, _, Some(binary)) => BASE64_STANDARD
            .decode(binary.replace(['\r', '\n'], ""))
            .map_err(|_| FieldError::new("binary", "is not base64").within(field))?,
        _ => {
            let message = "names a field that is not set";
            return Err(FieldError::new("type", message).within(field));
        }
    };
    at_most(field, bytes.len(), MAX_PAYLOAD, "bytes")?;
    // Envoy's TCP check sends nothing for a binary payload.
    Ok((!bytes.is_empty()).then(|| pb::Payload {
        payload: Some(payload::Payload::Text(to_hex(&bytes))),
    }))
}

/// A policy's author must not write to the proxy's files.
fn confined(log: &HealthCheckLog, context: &mut Context) -> Result<HealthCheckLog, FieldError> {
    let at = |field| format!("{AT}.healthCheckLog.{field}");
    require(
        log.matches.iter().all(|event| EVENTS.contains(&&**event)),
        &at("matches"),
        "must be Failure, FailureSeriesStart, Success or HealthyTransition",
    )?;
    at_most(&at("sinks"), log.sinks.len(), 1, "item")?;
    let mut log = log.clone();
    if let Some(sink) = log.sinks.first()
        && ![STANDARD_OUTPUT, "/dev/stderr"].contains(&&*sink.file.path)
    {
        let message = "only an EnvoyProxy may name a file, so events go to /dev/stdout";
        context.warn(FieldError::new(at("sinks[0].file.path"), message));
        log.sinks.clear();
    }
    Ok(log)
}
