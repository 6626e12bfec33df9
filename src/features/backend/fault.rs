//! Delays and errors on purpose, to see how clients cope.

use std::time::Duration;

use envoy_types::pb::envoy::{
    extensions::filters::{
        common::fault::v3::{FaultDelay, fault_delay::FaultDelaySecifier},
        http::fault::v3::{FaultAbort, HttpFault, fault_abort::ErrorType},
    },
    r#type::v3::FractionalPercent,
};

use crate::{
    api::{Kind, section, units::duration_at},
    envoy::{MILLIONTHS_IN_A_PERCENT, any, duration, millionths},
    features::{
        context::Context,
        feature::{Feature, OnFailure, PolicyFields, PolicyPart},
        output::Output,
    },
    field_error::{FieldError, require},
    model::RowFilter,
};

pub const FEATURE: Feature = Feature {
    policy: Some(PolicyPart::of::<Fields>()),
    row_filters: &[row_filter],
    ..Feature::NONE
};

const FILTER: &str = "envoy.filters.http.fault";
const LAST_GRPC_STATUS: u32 = 16;

section! {
    Fields {
        fault_injection: Option<FaultInjection>,
    }
}

section! {
    /// Delays and errors on purpose. It needs one or both.
    FaultInjection {
        delay: Option<Delay>,
        abort: Option<Abort>,
    }
}

section! {
    /// Holds requests back.
    Delay {
        /// For how long.
        fixed_delay: Option<String>,
        /// The percentage of requests, to four decimal places. Default: 100.
        percentage: Option<f64>,
    }
}

section! {
    /// Answers requests in place of the backend. It needs exactly one of the two statuses.
    Abort {
        /// From 200 to 599.
        #[schemars(range(min = 200, max = 600))]
        http_status: Option<u32>,
        /// A gRPC status code.
        #[schemars(range(max = 16))]
        grpc_status: Option<u32>,
        /// The percentage of requests, to four decimal places. Default: 100.
        percentage: Option<f64>,
    }
}

fn row_filter() -> RowFilter {
    RowFilter::plain(FILTER, any(&HttpFault::default()))
}

impl PolicyFields for Fields {
    const KIND: Kind = Kind::BackendTrafficPolicy;
    const NAMES: &[&str] = &["faultInjection"];
    const ON_FAILURE: OnFailure = OnFailure::Skip;

    fn compile(self, _: &mut Context, output: &mut Output) -> Result<(), FieldError> {
        let Some(FaultInjection { delay, abort }) = self.fault_injection else {
            return Ok(());
        };
        require(
            delay.is_some() || abort.is_some(),
            "faultInjection",
            "needs a delay or an abort",
        )?;
        let mut fault = HttpFault {
            // Or a client could make any number of statistics, by a header.
            disable_downstream_cluster_stats: true,
            ..Default::default()
        };
        if let Some(delay) = delay {
            fault.delay = delay
                .build()
                .map_err(|error| error.within("faultInjection.delay"))?;
        }
        if let Some(abort) = abort {
            let built = abort.build();
            fault.abort = Some(built.map_err(|error| error.within("faultInjection.abort"))?);
        }
        output.route.filters.insert(FILTER, any(&fault));
        Ok(())
    }

    #[cfg(test)]
    fn example() -> serde_json::Value {
        serde_json::json!({ "faultInjection": {
            "delay": { "fixedDelay": "1ms", "percentage": 12.5 },
            "abort": { "grpcStatus": 14, "percentage": 0 },
        } })
    }
}

impl Delay {
    /// `None` for a delay of zero, which Envoy rejects.
    fn build(&self) -> Result<Option<FaultDelay>, FieldError> {
        let pause = duration_at("fixedDelay", self.fixed_delay.as_deref())?
            .ok_or_else(|| FieldError::new("fixedDelay", "required"))?;
        let delay = FaultDelay {
            percentage: Some(share(self.percentage)?),
            fault_delay_secifier: Some(FaultDelaySecifier::FixedDelay(duration(pause))),
        };
        Ok((pause != Duration::ZERO).then_some(delay))
    }
}

impl Abort {
    fn build(&self) -> Result<FaultAbort, FieldError> {
        let error = match (self.http_status, self.grpc_status) {
            (Some(status), None) => {
                let is_known = (200..=599).contains(&status);
                require(is_known, "httpStatus", "must be from 200 to 599")?;
                ErrorType::HttpStatus(status)
            }
            (None, Some(status)) => {
                let is_known = status <= LAST_GRPC_STATUS;
                require(is_known, "grpcStatus", "must be from 0 to 16")?;
                ErrorType::GrpcStatus(status)
            }
            _ => {
                let message = "needs exactly one of httpStatus and grpcStatus";
                return Err(FieldError::new("", message));
            }
        };
        Ok(FaultAbort {
            percentage: Some(share(self.percentage)?),
            error_type: Some(error),
            ..Default::default()
        })
    }
}

#[expect(
    clippy::cast_possible_truncation,
    clippy::cast_sign_loss,
    reason = "it is from zero to a million"
)]
fn share(percentage: Option<f64>) -> Result<FractionalPercent, FieldError> {
    let percentage = percentage.unwrap_or(100.0).min(100.0);
    require(percentage >= 0.0, "percentage", "must not be negative")?;
    Ok(millionths(
        (percentage * MILLIONTHS_IN_A_PERCENT).round() as u32
    ))
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use serde_json::json;

    use super::*;
    use crate::harness::traffic::{refusal, serve, set_policy};

    #[test]
    fn a_percentage_keeps_four_decimal_places() {
        let millionths = |percentage| share(percentage).unwrap().numerator;
        assert_eq!(
            [None, Some(0.0), Some(0.0001), Some(33.3333), Some(1e30)].map(millionths),
            [1_000_000, 0, 1, 333_333, 1_000_000]
        );
    }

    #[test]
    fn a_mistake_is_named() {
        for (fault, expected) in [
            (json!({}), ": needs a delay or an abort"),
            (json!({ "delay": {} }), ".delay.fixedDelay: required"),
            (
                json!({ "delay": { "fixedDelay": "1s", "percentage": -1 } }),
                ".delay.percentage: must not be negative",
            ),
            (
                json!({ "abort": { "httpStatus": 600 } }),
                ".abort.httpStatus: must be from 200 to 599",
            ),
            (
                json!({ "abort": { "grpcStatus": 17 } }),
                ".abort.grpcStatus: must be from 0 to 16",
            ),
            (
                json!({ "abort": { "httpStatus": 500, "grpcStatus": 1 } }),
                ".abort: needs exactly one of httpStatus and grpcStatus",
            ),
        ] {
            assert_eq!(
                refusal(json!({ "faultInjection": fault })),
                format!("spec.faultInjection{expected}")
            );
        }
    }

    #[test]
    fn requests_are_delayed_and_aborted_on_the_policys_route_alone() {
        let both = json!({ "delay": { "fixedDelay": "300ms" }, "abort": { "httpStatus": 418 } });
        let Some((mut live, echo)) = serve("none", json!({ "faultInjection": both })) else {
            return;
        };
        let started = Instant::now();
        assert_eq!(live.get("http://a.test/app").status, 418);
        assert!(started.elapsed() >= Duration::from_millis(300));
        assert_eq!(live.get("http://a.test/plain").status, 200);
        assert_eq!((echo.requests(), live.statistic("delays_injected")), (1, 1));

        let mut change = |fault| {
            set_policy(&mut live.harness, json!({ "faultInjection": fault }));
            live.sync();
            let grpc = ["--header", "content-type: application/grpc"];
            live.curl("http://a.test/app", &grpc)
        };
        let aborted = change(json!({ "abort": { "grpcStatus": 8 } }));
        assert_eq!(aborted.header("grpc-status"), "8");
        let never = json!({ "httpStatus": 418, "percentage": 0 });
        let served = change(json!({ "abort": never, "delay": { "fixedDelay": "0s" } }));
        assert_eq!(served.json()["name"], "one");
    }
}
