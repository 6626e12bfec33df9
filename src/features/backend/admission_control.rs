//! Turns away a share of the requests to a backend that fails too many.

use std::{collections::BTreeSet, ops::Range, time::Duration};

use envoy_types::pb::envoy::{
    config::core::v3::{RuntimeDouble, RuntimePercent, RuntimeUInt32},
    extensions::filters::http::admission_control::v3::{
        self as pb,
        admission_control::{
            EvaluationCriteria, SuccessCriteria,
            success_criteria::{GrpcCriteria, HttpCriteria},
        },
    },
    r#type::v3::{Int32Range, Percent},
};

use crate::{
    api::{Kind, choice, section, units::duration_at},
    envoy::{Encoded, any, duration, http_filter},
    features::{
        context::Context,
        feature::{Feature, OnFailure, PolicyFields, PolicyPart},
        numbers::{in_range, status_ranges},
        output::Output,
    },
    field_error::{FieldError, require},
};

pub const FEATURE: Feature = Feature {
    policy: Some(PolicyPart::of::<Fields>()),
    ..Feature::NONE
};

section! {
    Fields {
        admission_control: Option<AdmissionControl>,
    }
}

section! {
    /// Answers 503 to a share of requests while the backend's success rate is low. For HTTP and gRPC routes.
    AdmissionControl {
        /// Time over which the rate is taken, at least 1s. Default: 30s.
        sampling_window: Option<String>,
        /// The percentage of successes below which requests are turned away. Default: 95.
        #[schemars(range(min = 1, max = 100))]
        min_success_rate: Option<u32>,
        /// The greater, the faster the share grows as the rate falls. Default: 1.
        #[schemars(range(min = 1))]
        rejection_aggression: Option<u32>,
        /// Requests a second below which none is turned away. Default: 0.
        min_request_rate: Option<u32>,
        /// The greatest share that is turned away. Default: 80.
        #[schemars(range(max = 100))]
        max_rejection_percent: Option<u32>,
        success_criteria: Successes,
    }
}

section! {
    /// What counts as a success.
    Successes {
        http: HttpSuccesses,
        grpc: GrpcSuccesses,
    }
}

section! {
    /// For HTTP.
    HttpSuccesses {
        /// Default: all below 500.
        status_codes: Vec<u16>,
    }
}

section! {
    /// For gRPC.
    GrpcSuccesses {
        /// Default: all that do not point to a failing or overloaded server.
        status_codes: Vec<GrpcCode>,
    }
}

// In the order of their numbers.
choice!(GrpcCode: Ok | Cancelled | Unknown | InvalidArgument | DeadlineExceeded | NotFound
    | AlreadyExists | PermissionDenied | ResourceExhausted | FailedPrecondition | Aborted
    | OutOfRange | Unimplemented | Internal | Unavailable | DataLoss | Unauthenticated);

impl PolicyFields for Fields {
    const KIND: Kind = Kind::BackendTrafficPolicy;
    const NAMES: &[&str] = &["admissionControl"];
    const ON_FAILURE: OnFailure = OnFailure::Skip;

    fn compile(self, _: &mut Context, output: &mut Output) -> Result<(), FieldError> {
        let Some(spec) = self.admission_control else {
            return Ok(());
        };
        let config = spec.compile();
        let config = config.map_err(|error| error.within("admissionControl"))?;
        // On the cluster, because the filter takes no settings from a route.
        let filter = http_filter("envoy.filters.http.admission_control", any(&config));
        let cluster = &mut output.cluster;
        cluster.settings.http.filters.push(Encoded::of(&filter));
        cluster.keeps_state = true;
        Ok(())
    }

    #[cfg(test)]
    fn example() -> serde_json::Value {
        serde_json::json!({ "admissionControl": {
            "samplingWindow": "10s",
            "minSuccessRate": 90,
            "rejectionAggression": 2,
            "minRequestRate": 5,
            "maxRejectionPercent": 70,
            "successCriteria": {
                "http": { "statusCodes": [599, 201, 200] },
                "grpc": { "statusCodes": ["Unauthenticated", "Ok", "NotFound"] },
            },
        } })
    }
}

impl AdmissionControl {
    fn compile(&self) -> Result<pb::AdmissionControl, FieldError> {
        let window = duration_at("samplingWindow", self.sampling_window.as_deref())?;
        // Envoy divides by its whole seconds.
        require(
            window.is_none_or(|window| window >= Duration::from_secs(1)),
            "samplingWindow",
            "must be at least 1s",
        )?;
        let successes = in_range("minSuccessRate", self.min_success_rate, 1..=100)?;
        let rejections = in_range("maxRejectionPercent", self.max_rejection_percent, 0..=100)?;
        let aggression = self.rejection_aggression;
        let aggression = in_range("rejectionAggression", aggression, 1..=u32::MAX)?;
        let percent = |value: u32| RuntimePercent {
            default_value: Some(Percent {
                value: value.into(),
            }),
            ..Default::default()
        };
        let criteria = self.success_criteria.compile()?;
        Ok(pb::AdmissionControl {
            sampling_window: window.map(duration),
            sr_threshold: successes.map(percent),
            max_rejection_probability: rejections.map(percent),
            aggression: aggression.map(|value| RuntimeDouble {
                default_value: value.into(),
                ..Default::default()
            }),
            rps_threshold: self.min_request_rate.map(|default_value| RuntimeUInt32 {
                default_value,
                ..Default::default()
            }),
            evaluation_criteria: Some(EvaluationCriteria::SuccessCriteria(criteria)),
            ..Default::default()
        })
    }
}

impl Successes {
    fn compile(&self) -> Result<SuccessCriteria, FieldError> {
        let statuses = status_ranges("successCriteria.http.statusCodes", &self.http.status_codes)?;
        let range = |range: &Range<u16>| Int32Range {
            start: range.start.into(),
            end: range.end.into(),
        };
        let codes = self.grpc.status_codes.iter();
        let codes: BTreeSet<_> = codes.map(|code| *code as u32).collect();
        Ok(SuccessCriteria {
            http_criteria: (!statuses.is_empty()).then(|| HttpCriteria {
                http_success_status: statuses.iter().map(range).collect(),
            }),
            grpc_criteria: (!codes.is_empty()).then(|| GrpcCriteria {
                grpc_success_status: codes.into_iter().collect(),
            }),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::harness::pool::{OLDEST_ENVOY, Pool, assert_refused};

    #[test]
    fn successes_become_ranges_and_numbers() {
        let fields: Fields = serde_json::from_value(Fields::example()).unwrap();
        let criteria = fields
            .admission_control
            .unwrap()
            .success_criteria
            .compile()
            .unwrap();
        let ranges = criteria.http_criteria.unwrap().http_success_status;
        let ranges = ranges.iter().map(|range| range.start..range.end);
        assert_eq!(ranges.collect::<Vec<_>>(), [200..202, 599..600]);
        assert_eq!(
            criteria.grpc_criteria.unwrap().grpc_success_status,
            [0, 5, 16]
        );
    }

    #[test]
    fn what_envoy_would_reject_is_refused() {
        let spec = |control| json!({ "admissionControl": control });
        assert_refused(
            Fields::KIND,
            &[
                (
                    spec(json!({ "samplingWindow": "999ms" })),
                    "admissionControl.samplingWindow: must be at least 1s",
                ),
                (
                    spec(json!({ "minSuccessRate": 0 })),
                    "admissionControl.minSuccessRate: must be between 1 and 100",
                ),
                (
                    spec(json!({ "successCriteria": { "http": { "statusCodes": [65535] } } })),
                    "admissionControl.successCriteria.http.statusCodes: must be between 100 and 599",
                ),
            ],
        );
    }

    #[test]
    fn a_failing_backend_is_spared_requests_until_the_policy_goes() {
        let Some(mut pool) = Pool::start(OLDEST_ENVOY, 1) else {
            return;
        };
        let spec = |success: u16| json!({ "admissionControl": { "successCriteria": { "http": { "statusCodes": [success] } } } });
        let url = "http://a.test/app?status=500";
        pool.apply(spec(500));
        pool.send(url, 30, &[]);
        pool.apply(spec(200));
        pool.live.curl(url, &[url; 59]);
        assert!((31..75).contains(&pool.echoes[0].requests()));
        assert_eq!(pool.live.get("http://a.test:9000/").status, 200);
        pool.apply(json!({}));
        pool.send(url, 30, &[]);
    }
}
