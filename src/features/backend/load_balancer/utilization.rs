//! Weighs endpoints by the load that they report, in ORCA's format.

use envoy_types::pb::{
    envoy::extensions::load_balancing_policies::{
        client_side_weighted_round_robin::v3::ClientSideWeightedRoundRobin,
        common::v3::{OrcaOobReportingConfig, SlowStartConfig},
    },
    google::protobuf::{Duration, FloatValue},
};

use crate::{
    api::section,
    envoy::flag,
    features::{
        numbers::{at_most, side_port},
        output::Output,
        text::{check_text, envoy_duration, nonzero_duration},
    },
    field_error::FieldError,
    model::EnvoyVersion,
};

const REPORT_HEADERS: [&str; 3] = [
    "endpoint-load-metrics",
    "endpoint-load-metrics-bin",
    "endpoint-load-metrics-json",
];

// Each cluster has a copy of these.
const MAX_METRICS: usize = 32;
const MAX_NAME: usize = 259;

section! {
    /// For type BackendUtilization: endpoints that report less load get more requests.
    Utilization {
        /// Time that an endpoint must have been reporting before that counts. Default: 10s.
        blackout_period: Option<String>,
        /// Time without a report after which the last is forgotten. Default: 3m.
        weight_expiration_period: Option<String>,
        /// Time between updates of the weights, at least 100ms. Default: 1s.
        weight_update_period: Option<String>,
        /// How much errors count as load. Default: 100.
        error_utilization_penalty_percent: Option<u32>,
        /// What counts as load if a report has no application_utilization, such as named_metrics.queue.
        metric_names_for_computing_utilization: Vec<String>,
        /// Pass the headers with the reports on to the client.
        keep_response_headers: bool,
        out_of_band: Option<OutOfBand>,
    }
}

section! {
    /// Fetches reports from each endpoint's OpenRcaService. Needs Envoy 1.39.
    OutOfBand {
        /// Time between reports. Default: 10s.
        reporting_period: Option<String>,
        /// Default: the endpoint's own.
        #[schemars(range(min = 1))]
        port: Option<u16>,
        /// The call's authority. Default: the endpoint's hostname or address.
        #[schemars(length(min = 1, max = 259))]
        authority: Option<String>,
    }
}

impl Utilization {
    pub fn compile(
        &self,
        slow_start_config: Option<SlowStartConfig>,
        output: &mut Output,
    ) -> Result<ClientSideWeightedRoundRobin, FieldError> {
        const METRICS: &str = "metricNamesForComputingUtilization";
        let metrics = &self.metric_names_for_computing_utilization;
        at_most(METRICS, metrics.len(), MAX_METRICS, "items")?;
        for (index, name) in metrics.iter().enumerate() {
            let field = format!("{METRICS}[{index}]");
            at_most(&field, name.len(), MAX_NAME, "bytes")?;
        }
        let expiration = self.weight_expiration_period.as_deref();
        let update = self.weight_update_period.as_deref();
        let mut config = ClientSideWeightedRoundRobin {
            blackout_period: period("blackoutPeriod", self.blackout_period.as_deref())?,
            weight_expiration_period: period("weightExpirationPeriod", expiration)?,
            weight_update_period: period("weightUpdatePeriod", update)?,
            error_utilization_penalty: self.error_utilization_penalty_percent.map(factor),
            metric_names_for_computing_utilization: metrics.clone(),
            slow_start_config,
            ..Default::default()
        };
        if let Some(out_of_band) = &self.out_of_band {
            let applied = out_of_band.apply(&mut config);
            applied.map_err(|error| error.within("outOfBand"))?;
            let field = "loadBalancer.backendUtilization.outOfBand";
            output.cluster.settings.balancing.asks_endpoints = true;
            output.needs.envoy(EnvoyVersion(39), field);
        }
        if !self.keep_response_headers {
            let removed = &mut output.route.fields.response_headers_to_remove;
            removed.extend(REPORT_HEADERS.map(String::from));
        }
        Ok(config)
    }
}

impl OutOfBand {
    fn apply(&self, config: &mut ClientSideWeightedRoundRobin) -> Result<(), FieldError> {
        let authority = self.authority.clone().unwrap_or_default();
        at_most("authority", authority.len(), MAX_NAME, "bytes")?;
        check_text("authority", &authority)?;
        config.enable_oob_load_report = flag(true);
        config.oob_reporting_period =
            nonzero_duration("reportingPeriod", self.reporting_period.as_deref())?;
        config.oob_reporting_config = Some(OrcaOobReportingConfig {
            port_value: side_port("port", self.port)?.unwrap_or_default().into(),
            authority,
            ..Default::default()
        });
        Ok(())
    }
}

/// Zero stands for the default.
fn period(field: &str, text: Option<&str>) -> Result<Option<Duration>, FieldError> {
    Ok(envoy_duration(field, text)?.filter(|period| *period != Duration::default()))
}

#[expect(clippy::cast_precision_loss, reason = "seven digits are enough")]
fn factor(percent: u32) -> FloatValue {
    FloatValue {
        value: percent as f32 / 100.0,
    }
}
