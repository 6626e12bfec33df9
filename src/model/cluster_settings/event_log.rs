//! The log of an active health check.

use envoy_types::pb::envoy::{
    config::core::v3::HealthCheck,
    extensions::health_check::event_sinks::file::v3::HealthCheckEventFileSink,
};

use crate::{api::envoy_proxy::HealthCheckLog, envoy::extension};

pub const STANDARD_OUTPUT: &str = "/dev/stdout";

/// Only the first sink counts.
pub fn log_health_events(check: &mut HealthCheck, log: &HealthCheckLog) {
    let logs_every = |event| log.matches.is_empty() || log.matches.iter().any(|each| each == event);
    check.always_log_health_check_failures = logs_every("Failure");
    check.always_log_health_check_success = logs_every("Success");
    let path = log.sinks.first().map(|sink| sink.file.path.as_str());
    let path = path.filter(|path| !path.is_empty());
    let sink = HealthCheckEventFileSink {
        event_log_path: path.unwrap_or(STANDARD_OUTPUT).into(),
    };
    check.event_logger = vec![extension("envoy.health_check.event_sinks.file", &sink)];
}
