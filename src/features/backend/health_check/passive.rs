//! Judges endpoints by the traffic that they get anyway.

use std::time::Duration;

use envoy_types::pb::envoy::config::cluster::v3::OutlierDetection;

use crate::{
    api::section,
    envoy::{duration, flag, number},
    features::{
        context::Context,
        numbers::{PERIODS, clamped_duration, number_in},
        text::nonzero_duration,
    },
    field_error::FieldError,
};

const DEFAULT_INTERVAL: Duration = Duration::from_secs(3);

section! {
    /// Ejects an endpoint whose requests or connections fail.
    Passive {
        /// Count failures to connect, resets and timeouts apart from 5xx responses.
        split_external_local_origin_errors: bool,
        /// Time between sweeps, which end ejections and compare rates. Default: 3s.
        interval: Option<String>,
        /// With splitExternalLocalOriginErrors: such failures in a row that eject. Default: 5.
        consecutive_local_origin_failures: Option<u32>,
        /// Responses 502, 503 and 504 in a row that eject. Default: not counted apart.
        consecutive_gateway_errors: Option<u32>,
        /// 5xx responses in a row that eject. Default: 5.
        #[serde(rename = "consecutive5XxErrors")]
        consecutive_5xx_errors: Option<u32>,
        /// How long the first ejection lasts. Default: 30s.
        base_ejection_time: Option<String>,
        /// The percentage of endpoints that may be ejected. Default, also for 0: 10.
        #[schemars(range(max = 100))]
        max_ejection_percent: Option<u32>,
        /// The percentage of failed requests that ejects. Default: none does.
        #[schemars(range(max = 100))]
        failure_percentage_threshold: Option<u32>,
        /// Eject one endpoint even if that is more than maxEjectionPercent.
        always_eject_one_endpoint: Option<bool>,
    }
}

impl Passive {
    /// Envoy's defaults are ours, but for the interval.
    pub fn compile(&self, context: &mut Context) -> Result<OutlierDetection, FieldError> {
        let at = |field| format!("healthCheck.passive.{field}");
        let percent = |field, value| number_in(&at(field), value, 0..=100);
        // Envoy only counts these kinds of failure, unless it is told to act on them.
        let enforced = |threshold: Option<u32>| threshold.and(number(100));
        let interval = self.interval.as_deref();
        let interval = clamped_duration(context, &at("interval"), interval, PERIODS)?;
        let ejection = self.base_ejection_time.as_deref();
        let most_ejected = self.max_ejection_percent.filter(|percent| *percent > 0);
        let failing = self.failure_percentage_threshold;
        Ok(OutlierDetection {
            split_external_local_origin_errors: self.split_external_local_origin_errors,
            interval: interval.or(Some(duration(DEFAULT_INTERVAL))),
            consecutive_local_origin_failure: self
                .consecutive_local_origin_failures
                .and_then(number),
            consecutive_gateway_failure: self.consecutive_gateway_errors.and_then(number),
            enforcing_consecutive_gateway_failure: enforced(self.consecutive_gateway_errors),
            consecutive_5xx: self.consecutive_5xx_errors.and_then(number),
            base_ejection_time: nonzero_duration(&at("baseEjectionTime"), ejection)?,
            max_ejection_percent: percent("maxEjectionPercent", most_ejected)?,
            failure_percentage_threshold: percent("failurePercentageThreshold", failing)?,
            enforcing_failure_percentage: enforced(failing),
            always_eject_one_host: self.always_eject_one_endpoint.and_then(flag),
            ..Default::default()
        })
    }
}
