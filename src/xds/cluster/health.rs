//! A policy's active health check, fitted to one cluster.

use envoy_types::pb::envoy::{
    config::core::v3::{
        HealthCheck,
        health_check::{HealthChecker, TlsOptions},
    },
    r#type::v3::CodecClientType,
};

use super::http;
use crate::model::{ANY_HOST, Settings, Upstream, log_health_events};

/// `None` also for a gRPC check of an HTTP/1.1 backend, which a policy on a whole Gateway may reach.
pub fn check(upstream: &Upstream, settings: &Settings) -> Option<HealthCheck> {
    let active = upstream.cluster_settings().active_check.as_ref()?;
    let mut check = active.check.decode();
    // Envoy's default is the cluster's name, whose slashes servers refuse.
    let host = active.route_host.as_deref();
    let protocol = match check.health_checker.as_mut()? {
        HealthChecker::HttpHealthCheck(request) => {
            if active.needs_host {
                request.host = host.unwrap_or(ANY_HOST).into();
            }
            // Of another port nothing says that it speaks HTTP/2.
            if upstream.http2 && active.port.is_none() {
                request.set_codec_client_type(CodecClientType::Http2);
                Some("h2")
            } else {
                Some("http/1.1")
            }
        }
        HealthChecker::GrpcHealthCheck(_) if !http::may_speak_http2(upstream) => return None,
        HealthChecker::GrpcHealthCheck(call) => {
            call.authority = host.unwrap_or(ANY_HOST).into();
            Some("h2")
        }
        HealthChecker::TcpHealthCheck(_) | HealthChecker::CustomHealthCheck(_) => None,
    };
    check.tls_options = protocol.map(|protocol| TlsOptions {
        alpn_protocols: vec![protocol.into()],
    });
    if check.event_logger.is_empty()
        && let Some(log) = &settings.spec.telemetry.health_check_log
    {
        log_health_events(&mut check, log);
    }
    Some(check)
}
