//! How long the proxy waits for a backend: a BackendTrafficPolicy's `timeout`, and a rule's own
//! over it.

use std::time::Duration;

use envoy_types::pb::envoy::config::route::v3::route_action::MaxStreamDuration;

use crate::{
    api::{
        Kind,
        route::{Rule, Timeouts},
        section,
        units::duration_at,
    },
    compatibility::Compatibility,
    envoy::duration,
    features::{
        context::Context,
        feature::{Feature, OnFailure, PolicyFields, PolicyPart, RuleContext},
        output::{Output, RouteOutput},
    },
    field_error::FieldError,
    model::Traffic,
};

pub const FEATURE: Feature = Feature {
    policy: Some(PolicyPart::of::<Fields>()),
    rule: Some(apply_rule),
    ..Feature::NONE
};

/// More retries than this get no more time.
const MAX_COUNTED_RETRIES: u32 = 1000;
/// Envoy's, where no policy sets one.
const DEFAULT_IDLE_TIMEOUT: Duration = Duration::from_mins(5);
/// Envoy Gateway's least, for a route that has a request timeout.
const TIMED_IDLE_TIMEOUT: Duration = Duration::from_hours(1);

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
        /// Time that a request may have no activity. Default: the listener's, or 5m, or a longer request timeout.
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

    fn compile(self, context: &mut Context, output: &mut Output) -> Result<(), FieldError> {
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
        action.idle_timeout = idle_timeout(traffic, context.compatibility()).map(duration);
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
fn apply_rule(
    rule: &Rule,
    context: &RuleContext,
    route: &mut RouteOutput,
) -> Result<(), FieldError> {
    let traffic = &mut route.traffic;
    if let Some(timeouts) = &rule.timeouts {
        let own = request_timeout(timeouts, traffic.retries.unwrap_or(0))?;
        traffic.request_timeout = own.or(traffic.request_timeout);
    }
    let idle = if context.listener_limits_idle_streams {
        traffic.idle_timeout
    } else {
        idle_timeout(traffic, context.compatibility)
    };
    route.action.timeout = traffic.request_timeout.map(duration);
    route.action.idle_timeout = idle.map(duration);
    Ok(())
}

fn request_timeout(timeouts: &Timeouts, retries: u32) -> Result<Option<Duration>, FieldError> {
    let request = duration_at("timeouts.request", timeouts.request.as_deref())?;
    let attempt = duration_at(
        "timeouts.backendRequest",
        timeouts.backend_request.as_deref(),
    )?;
    let attempts = retries.min(MAX_COUNTED_RETRIES) + 1;
    // Envoy's default of 15 s for the whole request would cut a longer attempt short.
    Ok(request.or(attempt.map(|attempt| attempt.saturating_mul(attempts))))
}

/// A request that waits for its response is idle, so the default would cut a longer wait short.
/// Zero is no limit, for both timeouts.
fn idle_timeout(traffic: &Traffic, compatibility: Compatibility) -> Option<Duration> {
    if traffic.idle_timeout.is_some() {
        return traffic.idle_timeout;
    }
    match traffic.request_timeout? {
        Duration::ZERO => Some(Duration::ZERO),
        wait if compatibility.lets_timed_streams_idle() => Some(wait.max(TIMED_IDLE_TIMEOUT)),
        wait => (wait > DEFAULT_IDLE_TIMEOUT).then_some(wait),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::harness::{
        Harness,
        traffic::{serve, set_policy, with_policy},
    };

    fn idle_seconds(harness: &Harness, route: &str) -> Option<i64> {
        Some(harness.envoy().action(route).idle_timeout?.seconds)
    }

    #[test]
    fn a_stream_may_be_idle_for_as_long_as_its_request_may_wait() {
        for (mode, timeout, idle) in [
            ("none", "10s", None),
            ("none", "10m", Some(600)),
            ("none", "0s", Some(0)),
            ("envoy-gateway", "10s", Some(3600)),
            ("envoy-gateway", "2h", Some(7200)),
            ("envoy-gateway", "0s", Some(0)),
        ] {
            let spec = json!({ "timeout": { "http": { "requestTimeout": timeout } } });
            let mut harness = with_policy(mode, spec);
            harness.route("own", json!({ "timeouts": { "request": timeout } }));
            let attempt = json!({ "timeouts": { "backendRequest": timeout } });
            harness.route("attempt", attempt);
            let envoy = harness.envoy();
            let seconds = |route| Some(envoy.action(route).idle_timeout?.seconds);
            assert_eq!(
                ["app", "own", "attempt", "plain"].map(seconds),
                [idle, idle, idle, None],
                "{mode} {timeout}"
            );
        }
    }

    #[test]
    fn a_listeners_idle_timeout_gives_way_only_to_a_policys_own() {
        let no_limit = json!({ "timeout": { "http": { "requestTimeout": "0s" } } });
        let Some((mut live, _)) = serve("none", no_limit) else {
            return;
        };
        assert_eq!(idle_seconds(&live.harness, "app"), Some(0));
        let idle = |limit| json!({ "timeout": { "http": { "streamIdleTimeout": limit } } });
        let (kind, gateway) = (Kind::ClientTrafficPolicy, (Kind::Gateway, "eg"));
        live.harness.policy(kind, "client", gateway, idle("300ms"));
        live.sync();
        assert_eq!(live.get("http://a.test/app?delay=30000").status, 504);
        set_policy(&mut live.harness, idle("1m"));
        live.sync();
        assert_eq!(live.get("http://a.test/app?delay=600").status, 200);
    }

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
