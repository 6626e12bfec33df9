//! Limits on what the proxy asks of a backend at one time.

use envoy_types::pb::envoy::{
    config::cluster::v3::{
        CircuitBreakers,
        circuit_breakers::{Thresholds, thresholds},
    },
    r#type::v3::Percent,
};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    api::{Kind, route::Fraction, section},
    envoy::number,
    features::{
        context::Context,
        feature::{Feature, OnFailure, PolicyFields, PolicyPart},
        output::Output,
    },
    field_error::{FieldError, require},
};

pub const FEATURE: Feature = Feature {
    policy: Some(PolicyPart::of::<Fields>()),
    ..Feature::NONE
};

const DEFAULT_LIMIT: u32 = 1024;

section! {
    Fields {
        circuit_breaker: Option<CircuitBreaker>,
    }
}

section! {
    /// Limits for each backend, in each proxy pod. Without this, only retries are limited.
    CircuitBreaker {
        /// Open connections. Default: 1024.
        max_connections: Option<u32>,
        /// Requests that wait for a connection. Default: 1024.
        max_pending_requests: Option<u32>,
        /// Requests in flight. Default: 1024.
        max_parallel_requests: Option<u32>,
        /// Retries in flight. Default: 1024.
        max_parallel_retries: Option<u32>,
        /// Requests after which a connection is closed. Default: no limit.
        max_requests_per_connection: Option<u32>,
        per_endpoint: Option<PerEndpoint>,
        retry_budget: Option<RetryBudget>,
    }
}

section! {
    /// Limits for each endpoint.
    PerEndpoint {
        /// Open connections. Default: 1024.
        max_connections: Option<u32>,
    }
}

/// Limits retries to a share of the requests in flight, in place of maxParallelRetries.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RetryBudget {
    /// The share.
    percent: Fraction,
    /// Retries in flight that are always allowed. Default: 3.
    min_retry_concurrency: Option<u32>,
}

impl PolicyFields for Fields {
    const KIND: Kind = Kind::BackendTrafficPolicy;
    const NAMES: &[&str] = &["circuitBreaker"];
    const ON_FAILURE: OnFailure = OnFailure::Skip;

    fn compile(self, _: &mut Context, output: &mut Output) -> Result<(), FieldError> {
        let Some(spec) = self.circuit_breaker else {
            return Ok(());
        };
        let limit = |limit: Option<u32>| number(limit.unwrap_or(DEFAULT_LIMIT));
        let budget = spec.retry_budget.as_ref().map(RetryBudget::compile);
        let of_backend = Thresholds {
            max_connections: limit(spec.max_connections),
            max_pending_requests: limit(spec.max_pending_requests),
            max_requests: limit(spec.max_parallel_requests),
            max_retries: limit(spec.max_parallel_retries),
            retry_budget: budget.transpose()?,
            ..Default::default()
        };
        let of_endpoint = spec.per_endpoint.map(|endpoint| Thresholds {
            max_connections: limit(endpoint.max_connections),
            ..Default::default()
        });
        let cluster = &mut output.cluster;
        cluster.fields.circuit_breakers = Some(CircuitBreakers {
            thresholds: vec![of_backend],
            per_host_thresholds: of_endpoint.into_iter().collect(),
        });
        cluster.settings.http.max_requests_per_connection = spec.max_requests_per_connection;
        cluster.keeps_state = true;
        Ok(())
    }

    #[cfg(test)]
    fn example() -> serde_json::Value {
        serde_json::json!({ "circuitBreaker": {
            "maxConnections": 1,
            "maxPendingRequests": 2,
            "maxParallelRequests": 3,
            "maxParallelRetries": 4,
            "maxRequestsPerConnection": 5,
            "perEndpoint": { "maxConnections": 6 },
            "retryBudget": { "percent": { "numerator": 1, "denominator": 8 }, "minRetryConcurrency": 7 },
        } })
    }
}

impl RetryBudget {
    fn compile(&self) -> Result<thresholds::RetryBudget, FieldError> {
        let (part, whole) = (self.percent.numerator, self.percent.denominator);
        let whole = whole.unwrap_or(100);
        require(
            whole > 0 && part <= whole,
            "circuitBreaker.retryBudget.percent",
            "must be between 0 and 100%",
        )?;
        Ok(thresholds::RetryBudget {
            budget_percent: Some(Percent {
                value: f64::from(part) * 100.0 / f64::from(whole),
            }),
            min_retry_concurrency: self.min_retry_concurrency.and_then(number),
            ..Default::default()
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::harness::{
        Harness, Tunnel,
        pool::{Pool, assert_refused},
        traffic,
    };

    #[test]
    fn limits_have_defaults_and_a_budget_is_a_share() {
        let thresholds = |spec| {
            let envoy = Harness::with_policy(Fields::KIND, spec).envoy();
            let breakers = envoy.cluster_of("app").circuit_breakers.clone();
            breakers.unwrap().thresholds
        };
        let defaults = thresholds(json!({ "circuitBreaker": {} }));
        assert_eq!(
            (defaults.len(), defaults[0].max_requests),
            (1, number(1024))
        );
        let budget = thresholds(Fields::example())
            .remove(0)
            .retry_budget
            .unwrap();
        assert_eq!(budget.budget_percent, Some(Percent { value: 12.5 }));
        let spec = |breaker| json!({ "circuitBreaker": breaker });
        assert_refused(
            Fields::KIND,
            &[
                (
                    spec(json!({ "retryBudget": { "percent": { "numerator": 101 } } })),
                    "circuitBreaker.retryBudget.percent: must be",
                ),
                (
                    spec(json!({ "maxConnections": -1 })),
                    "circuitBreaker.maxConnections: invalid value",
                ),
            ],
        );
    }

    #[test]
    fn a_full_breaker_refuses_only_its_own_policys_requests() {
        let spec = json!({ "circuitBreaker": { "maxParallelRequests": 1 } });
        let Some((mut live, _echo)) = traffic::serve("none", spec.clone()) else {
            return;
        };
        live.harness
            .policy(Fields::KIND, "same", (Kind::HTTPRoute, "plain"), spec);
        live.sync();
        assert_eq!(live.get("http://a.test/app").status, 200);
        let _held = Tunnel::open(live.address(80), "/app");
        assert_eq!(live.get("http://a.test/app").status, 503);
        assert_eq!(live.get("http://a.test/plain").status, 200);
    }

    #[test]
    fn connections_are_replaced_and_retries_keep_to_their_budget() {
        let Some(mut pool) = Pool::start(&[], 1) else {
            return;
        };
        let reuses_a_connection = |pool: &Pool| {
            let seen = pool.send("http://a.test/app", 2, &[]);
            seen[0]["peer"] == seen[1]["peer"]
        };
        assert!(reuses_a_connection(&pool));
        let budget = json!({ "percent": { "numerator": 0 }, "minRetryConcurrency": 0 });
        pool.apply(json!({
            "circuitBreaker": { "maxRequestsPerConnection": 1, "retryBudget": budget },
            "retry": { "retryOn": { "httpStatusCodes": [503] } },
        }));
        assert!(!reuses_a_connection(&pool));
        assert_eq!(pool.live.get("http://a.test/app?status=503").status, 503);
        assert_eq!(pool.live.statistic("upstream_rq_retry_overflow"), 1);
    }
}
