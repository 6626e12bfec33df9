//! Retries: a BackendTrafficPolicy's `retry`, and a rule's own over it.

use std::time::Duration;

use envoy_types::pb::envoy::{
    config::route::v3::{
        RetryPolicy,
        retry_policy::{RetryBackOff, RetryHostPredicate, retry_host_predicate::ConfigType},
    },
    extensions::retry::host::previous_hosts::v3::PreviousHostsPredicate,
};

use crate::{
    api::{Kind, route::Rule, section, units::duration_at},
    envoy::{any, duration, number},
    features::{
        context::Context,
        feature::{Feature, OnFailure, PolicyFields, PolicyPart},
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
const DEFAULT_TRIGGERS: &str =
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

    fn compile(self, _: &mut Context, output: &mut Output) -> Result<(), FieldError> {
        let Some(BackendRetry {
            num_retries,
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
        if traffic.retry_codes.is_empty() {
            traffic.retry_codes.push(DEFAULT_STATUS);
        }
        traffic.attempt_timeout = read("timeout", per_retry.timeout)?;
        traffic.backoff = read("backOff.baseInterval", per_retry.back_off.base_interval)?;
        traffic.max_backoff = read("backOff.maxInterval", per_retry.back_off.max_interval)?;
        output.route.action.retry_policy = retry_policy(traffic);
        Ok(())
    }

    #[cfg(test)]
    fn example() -> serde_json::Value {
        serde_json::json!({ "retry": {
            "numRetries": 5,
            "retryOn": { "triggers": ["5xx"], "httpStatusCodes": [502] },
            "perRetry": { "timeout": "1s", "backOff": { "baseInterval": "0s", "maxInterval": "0s" } },
        } })
    }
}

fn apply_rule(rule: &Rule, route: &mut RouteOutput) -> Result<(), FieldError> {
    let traffic = &mut route.traffic;
    if let Some(retry) = &rule.retry {
        traffic.retries = Some(retry.attempts.unwrap_or(DEFAULT_RETRIES));
        traffic.retry_on.clear();
        traffic.retry_codes.clone_from(&retry.codes);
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
    route.action.retry_policy = retry_policy(traffic);
    Ok(())
}

fn retry_policy(traffic: &Traffic) -> Option<RetryPolicy> {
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
            DEFAULT_TRIGGERS.into()
        } else {
            traffic.retry_on.join(",")
        },
        num_retries: number(retries),
        retriable_status_codes: traffic.retry_codes.clone(),
        per_try_timeout,
        retry_back_off: backoff(traffic),
        retry_host_predicate: vec![elsewhere],
        host_selection_retry_max_attempts: HOST_SELECTIONS,
        ..Default::default()
    })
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
    use serde_json::json;

    use super::*;
    use crate::harness::Harness;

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
            (number(1), DEFAULT_TRIGGERS.into(), vec![500])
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
