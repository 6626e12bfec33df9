//! How long the proxy waits for a backend: a BackendTrafficPolicy's `timeout`, and a rule's own
//! over it.

use envoy_types::pb::envoy::config::route::v3::route_action::MaxStreamDuration;

use crate::{
    api::{Kind, route::Rule, section, units::duration_at},
    envoy::duration,
    features::{
        context::Context,
        feature::{Feature, OnFailure, PolicyFields, PolicyPart},
        output::{Output, RouteOutput},
    },
    field_error::FieldError,
};

pub const FEATURE: Feature = Feature {
    policy: Some(PolicyPart::of::<Fields>()),
    rule: Some(apply_rule),
    ..Feature::NONE
};

/// More retries than this get no more time.
const MAX_COUNTED_RETRIES: u32 = 1000;

section! {
    Fields {
        timeout: BackendTimeouts,
    }
}

section! {
    /// Timeouts towards backends.
    BackendTimeouts {
        http: BackendHttpTimeouts,
        tcp: BackendTcpTimeouts,
    }
}

section! {
    /// For HTTP and gRPC routes.
    BackendHttpTimeouts {
        /// Time for a whole response; 0s is no limit. A rule's own timeouts take precedence. Default: 15s.
        request_timeout: Option<String>,
        /// Time that a request may have no activity.
        stream_idle_timeout: Option<String>,
        /// Time that a request may last.
        max_stream_duration: Option<String>,
        /// Time that a backend connection may have no request. Default: 1h.
        connection_idle_timeout: Option<String>,
        /// Time that a backend connection may last.
        max_connection_duration: Option<String>,
    }
}

section! {
    /// For connections.
    BackendTcpTimeouts {
        /// Time to connect. Default: 10s.
        connect_timeout: Option<String>,
    }
}

impl PolicyFields for Fields {
    const KIND: Kind = Kind::BackendTrafficPolicy;
    const NAMES: &[&str] = &["timeout"];
    const ON_FAILURE: OnFailure = OnFailure::Skip;

    fn compile(self, _: &mut Context, output: &mut Output) -> Result<(), FieldError> {
        let BackendTimeouts { http, tcp } = self.timeout;
        let read = |field: &str, text: Option<String>| {
            duration_at(&format!("timeout.{field}"), text.as_deref())
        };
        let RouteOutput {
            traffic, action, ..
        } = &mut output.route;
        traffic.request_timeout = read("http.requestTimeout", http.request_timeout)?;
        traffic.idle_timeout = read("http.streamIdleTimeout", http.stream_idle_timeout)?;
        traffic.max_duration = read("http.maxStreamDuration", http.max_stream_duration)?;
        action.timeout = traffic.request_timeout.map(duration);
        action.idle_timeout = traffic.idle_timeout.map(duration);
        action.max_stream_duration = traffic.max_duration.map(|limit| MaxStreamDuration {
            max_stream_duration: Some(duration(limit)),
            ..Default::default()
        });

        let upstream = &mut output.cluster.upstream;
        upstream.idle_timeout = read("http.connectionIdleTimeout", http.connection_idle_timeout)?;
        upstream.max_connection_duration =
            read("http.maxConnectionDuration", http.max_connection_duration)?;
        upstream.connect_timeout = read("tcp.connectTimeout", tcp.connect_timeout)?;
        Ok(())
    }

    #[cfg(test)]
    fn example() -> serde_json::Value {
        serde_json::json!({ "timeout": {
            "http": {
                "requestTimeout": "1s",
                "streamIdleTimeout": "2s",
                "maxStreamDuration": "3s",
                "connectionIdleTimeout": "4s",
                "maxConnectionDuration": "5s",
            },
            "tcp": { "connectTimeout": "6s" },
        } })
    }
}

/// Runs after the retry feature, whose count it needs.
fn apply_rule(rule: &Rule, route: &mut RouteOutput) -> Result<(), FieldError> {
    let Some(timeouts) = &rule.timeouts else {
        return Ok(());
    };
    let request = duration_at("timeouts.request", timeouts.request.as_deref())?;
    let attempt = duration_at(
        "timeouts.backendRequest",
        timeouts.backend_request.as_deref(),
    )?;
    let traffic = &mut route.traffic;
    let attempts = traffic.retries.unwrap_or(0).min(MAX_COUNTED_RETRIES) + 1;
    // Envoy's default of 15 s for the whole request would cut a longer attempt short.
    let all_attempts = attempt.map(|attempt| attempt.saturating_mul(attempts));
    traffic.request_timeout = request.or(all_attempts).or(traffic.request_timeout);
    route.action.timeout = traffic.request_timeout.map(duration);
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::harness::Harness;

    #[test]
    fn a_rules_own_timeouts_win_and_leave_room_for_every_attempt() {
        let mut harness = Harness::with_policy(Fields::KIND, Fields::example());
        assert_eq!(
            harness
                .envoy()
                .cluster_of("app")
                .connect_timeout
                .unwrap()
                .seconds,
            6
        );
        for (rule, seconds) in [
            (json!({}), 1),
            (json!({ "timeouts": { "request": "0s" } }), 0),
            (
                json!({ "timeouts": { "backendRequest": "20s" }, "retry": { "attempts": 2 } }),
                60,
            ),
        ] {
            harness.route("app", rule);
            let action = harness.envoy().action("app");
            assert_eq!(
                (
                    action.timeout.unwrap().seconds,
                    action.idle_timeout.unwrap().seconds
                ),
                (seconds, 2)
            );
        }
    }
}
