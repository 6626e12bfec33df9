//! Retries: a BackendTrafficPolicy's `retry`, and a rule's own over it.

use std::time::Duration;

use envoy_types::pb::envoy::{
    config::route::v3::{
        RetryPolicy,
        retry_policy::{
            RetryBackOff, RetryHostPredicate, RetryPriority, retry_host_predicate::ConfigType,
            retry_priority,
        },
    },
    extensions::retry::{
        host::previous_hosts::v3::PreviousHostsPredicate,
        priority::previous_priorities::v3::PreviousPrioritiesConfig,
    },
};

use crate::{
    api::{Kind, route::Rule, section, units::duration_at},
    envoy::{any, duration, number},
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

const DEFAULT_RETRIES: u32 = 2;
const DEFAULT_STATUS: u32 = 503;
/// Without `reset`, after which a backend may have acted on the request.
const DEFAULT_TRIGGERS: &str =
    "connect-failure,refused-stream,unavailable,cancelled,retriable-status-codes";
/// Gateway API asks that a rule's own retry cover broken connections too.
const RULE_TRIGGERS: &str =
    "connect-failure,refused-stream,reset,unavailable,cancelled,retriable-status-codes";
/// Envoy's own default.
const DEFAULT_BACKOFF: Duration = Duration::from_millis(25);
/// Envoy rejects zero.
const MIN_BACKOFF: Duration = Duration::from_millis(1);
/// How often Envoy picks again to find a host that has not been tried.
const HOST_SELECTIONS: i64 = 5;

const TRIGGERS: &[&str] = &[
    "5xx",
    "gateway-error",
    "reset",
    "reset-before-request",
    "connect-failure",
    "retriable-4xx",
    "refused-stream",
    "retriable-status-codes",
    "cancelled",
    "deadline-exceeded",
    "internal",
    "resource-exhausted",
    "unavailable",
];

section! {
    Fields {
        retry: Option<BackendRetry>,
    }
}

section! {
    /// Retries. A rule's own `retry` takes precedence.
    BackendRetry {
        /// How many. Default: 2.
        num_retries: Option<u32>,
        /// After this many attempts, the next goes to a fallback Backend. Default: only unhealthy backends are passed over.
        num_attempts_per_priority: Option<i32>,
        retry_on: RetryOn,
        per_retry: PerRetry,
    }
}

section! {
    /// What is retried. Default: failures to connect, and 503.
    RetryOn {
        /// Envoy's retry conditions, such as 5xx or reset.
        triggers: Vec<String>,
        /// Status codes, for the trigger retriable-status-codes.
        http_status_codes: Vec<u32>,
    }
}

section! {
    /// Each attempt.
    PerRetry {
        /// Time for one attempt.
        timeout: Option<String>,
        back_off: BackOff,
    }
}

section! {
    /// The pause between attempts.
    BackOff {
        /// The first pause.
        base_interval: Option<String>,
        /// The longest pause. Default: ten times the first.
        max_interval: Option<String>,
    }
}

impl PolicyFields for Fields {
    const KIND: Kind = Kind::BackendTrafficPolicy;
    const NAMES: &[&str] = &["retry"];
    const ON_FAILURE: OnFailure = OnFailure::Skip;

    fn compile(self, context: &mut Context, output: &mut Output) -> Result<(), FieldError> {
        let Some(BackendRetry {
            num_retries,
            num_attempts_per_priority,
            retry_on,
            per_retry,
        }) = self.retry
        else {
            return Ok(());
        };
        if let Some(unknown) = retry_on
            .triggers
            .iter()
            .find(|trigger| !TRIGGERS.contains(&trigger.as_str()))
        {
            return Err(FieldError::new(
                "retry.retryOn.triggers",
                format!("{unknown:?} is not known"),
            ));
        }
        let read = |field: &str, text: Option<String>| {
            duration_at(&format!("retry.perRetry.{field}"), text.as_deref())
        };
        let traffic = &mut output.route.traffic;
        traffic.retries = Some(num_retries.unwrap_or(DEFAULT_RETRIES));
        traffic.retry_on = retry_on.triggers;
        traffic.retry_codes = retry_on.http_status_codes;
        let triggers_replace_status = context.compatibility().has_envoy_gateways_retry_defaults()
            && !traffic.retry_on.is_empty();
        if traffic.retry_codes.is_empty() && !triggers_replace_status {
            traffic.retry_codes.push(DEFAULT_STATUS);
        }
        traffic.attempts_per_priority = num_attempts_per_priority.filter(|count| *count > 0);
        traffic.attempt_timeout = read("timeout", per_retry.timeout)?;
        traffic.backoff = read("backOff.baseInterval", per_retry.back_off.base_interval)?;
        traffic.max_backoff = read("backOff.maxInterval", per_retry.back_off.max_interval)?;
        output.route.action.retry_policy = retry_policy(traffic, DEFAULT_TRIGGERS);
        Ok(())
    }

    #[cfg(test)]
    fn example() -> serde_json::Value {
        serde_json::json!({ "retry": {
            "numRetries": 5,
            "numAttemptsPerPriority": 2,
            "retryOn": { "triggers": ["5xx"], "httpStatusCodes": [502] },
            "perRetry": { "timeout": "1s", "backOff": { "baseInterval": "0s", "maxInterval": "0s" } },
        } })
    }
}

fn apply_rule(
    rule: &Rule,
    context: &RuleContext,
    route: &mut RouteOutput,
) -> Result<(), FieldError> {
    let traffic = &mut route.traffic;
    let mut default_triggers = DEFAULT_TRIGGERS;
    if let Some(retry) = &rule.retry {
        traffic.retries = Some(retry.attempts.unwrap_or(DEFAULT_RETRIES));
        traffic.retry_on.clear();
        traffic.retry_codes.clone_from(&retry.codes);
        if context.compatibility.has_envoy_gateways_retry_defaults() {
            // Nothing of the policy's retry stays.
            traffic.attempt_timeout = None;
            traffic.attempts_per_priority = None;
            traffic.backoff = None;
            traffic.max_backoff = None;
            if retry.codes.is_empty() {
                traffic.retry_codes.push(DEFAULT_STATUS);
            }
        } else {
            default_triggers = RULE_TRIGGERS;
        }
        traffic.backoff =
            duration_at("retry.backoff", retry.backoff.as_deref())?.or(traffic.backoff);
    }
    // Envoy keeps the time for one attempt in its retry policy.
    if let Some(timeouts) = &rule.timeouts {
        let attempt = duration_at(
            "timeouts.backendRequest",
            timeouts.backend_request.as_deref(),
        )?;
        traffic.attempt_timeout = attempt.or(traffic.attempt_timeout);
    }
    route.action.retry_policy = retry_policy(traffic, default_triggers);
    Ok(())
}

fn retry_policy(traffic: &Traffic, default_triggers: &str) -> Option<RetryPolicy> {
    let per_try_timeout = traffic.attempt_timeout.map(duration);
    let Some(retries) = traffic.retries else {
        return Some(RetryPolicy {
            per_try_timeout: Some(per_try_timeout?),
            num_retries: number(0),
            ..Default::default()
        });
    };
    let elsewhere = RetryHostPredicate {
        name: "envoy.retry_host_predicates.previous_hosts".into(),
        config_type: Some(ConfigType::TypedConfig(any(&PreviousHostsPredicate {}))),
    };
    Some(RetryPolicy {
        retry_on: if traffic.retry_on.is_empty() {
            default_triggers.into()
        } else {
            traffic.retry_on.join(",")
        },
        num_retries: number(retries),
        retriable_status_codes: traffic.retry_codes.clone(),
        per_try_timeout,
        retry_back_off: backoff(traffic),
        retry_host_predicate: vec![elsewhere],
        retry_priority: traffic.attempts_per_priority.map(next_priority),
        host_selection_retry_max_attempts: HOST_SELECTIONS,
        ..Default::default()
    })
}

fn next_priority(update_frequency: i32) -> RetryPriority {
    let config = any(&PreviousPrioritiesConfig { update_frequency });
    RetryPriority {
        name: "envoy.retry_priorities.previous_priorities".into(),
        config_type: Some(retry_priority::ConfigType::TypedConfig(config)),
    }
}

fn backoff(traffic: &Traffic) -> Option<RetryBackOff> {
    if traffic.backoff.is_none() && traffic.max_backoff.is_none() {
        return None;
    }
    let base = traffic.backoff.unwrap_or(DEFAULT_BACKOFF).max(MIN_BACKOFF);
    Some(RetryBackOff {
        base_interval: Some(duration(base)),
        max_interval: traffic.max_backoff.map(|most| duration(most.max(base))),
    })
}

#[cfg(test)]
mod tests {
    use std::{
        io::Read,
        net::TcpListener,
        sync::atomic::{AtomicUsize, Ordering},
        thread,
    };

    use serde_json::json;

    use super::*;
    use crate::harness::{
        Harness, Live,
        traffic::{serve, set_policy, with_policy},
    };

    #[test]
    fn a_request_that_a_backend_may_have_acted_on_is_sent_again_only_if_asked() {
        static RECEIVED: AtomicUsize = AtomicUsize::new(0);
        let Some(mut live) = Live::start(with_policy("none", json!({ "retry": {} }))) else {
            return;
        };
        let backend = TcpListener::bind((live.host, 0)).unwrap();
        live.endpoint("app", "hangs-up", backend.local_addr().unwrap());
        thread::spawn(move || {
            for mut connection in backend.incoming().flatten() {
                if connection.read_exact(&mut [0]).is_ok() {
                    RECEIVED.fetch_add(1, Ordering::SeqCst);
                }
            }
        });
        let attempts = |live: &mut Live| {
            live.sync();
            assert_eq!(live.curl("http://a.test/app", &["--data", "a"]).status, 503);
            RECEIVED.swap(0, Ordering::SeqCst)
        };
        assert_eq!(attempts(&mut live), 1);
        let asked = json!({ "retry": { "retryOn": { "triggers": ["reset"] } } });
        set_policy(&mut live.harness, asked);
        assert_eq!(attempts(&mut live), 3);
    }

    #[test]
    fn with_compatibility_503_is_retried_unless_triggers_or_codes_are_given() {
        let Some((mut live, echo)) = serve("envoy-gateway", json!({})) else {
            return;
        };
        let by_status = json!({ "retryOn": { "triggers": ["retriable-status-codes"] } });
        for (policy, rule, attempts) in [
            (json!({}), json!(null), 3),
            (by_status.clone(), json!(null), 1),
            (by_status, json!({ "attempts": 1 }), 2),
            (json!({}), json!({ "codes": [500] }), 1),
        ] {
            set_policy(&mut live.harness, json!({ "retry": policy }));
            live.harness.route("app", json!({ "retry": rule }));
            live.sync();
            let before = echo.requests();
            assert_eq!(live.get("http://a.test/app?status=503").status, 503);
            assert_eq!(echo.requests() - before, attempts, "{policy} {rule}");
        }
    }

    #[test]
    fn with_compatibility_a_rules_own_retry_wins_whole() {
        let mut harness = with_policy("envoy-gateway", Fields::example());
        let of_policy = harness.envoy().action("app").retry_policy.unwrap();
        assert_eq!(of_policy.retry_priority, Some(next_priority(2)));
        for name in ["app", "plain"] {
            harness.route(name, json!({ "retry": {} }));
        }
        let envoy = harness.envoy();
        let own = envoy.action("app").retry_policy;
        assert_eq!(own, envoy.action("plain").retry_policy);
        assert_eq!(own.unwrap().retry_on, DEFAULT_TRIGGERS);
    }

    #[test]
    fn a_rules_own_retry_replaces_the_count_and_conditions_but_keeps_the_policys_timeout() {
        let mut harness = Harness::with_policy(Fields::KIND, Fields::example());
        let summary = |harness: &Harness| {
            let policy = harness.envoy().action("app").retry_policy.unwrap();
            assert_eq!(policy.per_try_timeout.unwrap().seconds, 1);
            (
                policy.num_retries,
                policy.retry_on,
                policy.retriable_status_codes,
            )
        };
        assert_eq!(summary(&harness), (number(5), "5xx".into(), vec![502]));
        harness.route("app", json!({ "retry": { "attempts": 1, "codes": [500] } }));
        assert_eq!(
            summary(&harness),
            (number(1), RULE_TRIGGERS.into(), vec![500])
        );
    }

    #[test]
    fn a_timeout_for_one_attempt_alone_retries_nothing() {
        let mut harness = Harness::new();
        assert_eq!(harness.envoy().action("app").retry_policy, None);
        harness.route("app", json!({ "timeouts": { "backendRequest": "2s" } }));
        let policy = harness.envoy().action("app").retry_policy.unwrap();
        assert_eq!(
            (policy.num_retries, policy.per_try_timeout.unwrap().seconds),
            (number(0), 2)
        );
    }
}
