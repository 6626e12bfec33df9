//! Which of a backend's endpoints get traffic.

#[path = "health_check/active.rs"]
mod active;
#[path = "health_check/passive.rs"]
mod passive;
#[cfg(test)]
#[path = "health_check/tests.rs"]
mod tests;

use self::{active::Active, passive::Passive};
use crate::{
    api::{Kind, section},
    features::{
        context::Context,
        feature::{Feature, OnFailure, PolicyFields, PolicyPart},
        numbers::percent,
        output::Output,
    },
    field_error::FieldError,
};

pub const FEATURE: Feature = Feature {
    policy: Some(PolicyPart::of::<Fields>()),
    ..Feature::NONE
};

section! {
    Fields {
        health_check: HealthCheck,
    }
}

section! {
    /// Keeps traffic from unhealthy endpoints. Not for UDP routes.
    HealthCheck {
        active: Option<Active>,
        passive: Option<Passive>,
        /// With a smaller percentage of healthy endpoints, all get traffic. 0 is never. Default: 50.
        #[schemars(range(max = 100))]
        panic_threshold: Option<u32>,
    }
}

impl PolicyFields for Fields {
    const KIND: Kind = Kind::BackendTrafficPolicy;
    const NAMES: &[&str] = &["healthCheck"];
    const ON_FAILURE: OnFailure = OnFailure::Skip;

    fn compile(self, context: &mut Context, output: &mut Output) -> Result<(), FieldError> {
        let (spec, cluster) = (self.health_check, &mut output.cluster);
        if let Some(active) = &spec.active {
            cluster.settings.active_check = Some(active.compile(context)?);
            // Or a stopping pod would get requests for as long as it passes its checks.
            cluster.fields.ignore_health_on_host_removal = true;
            cluster.keeps_state = true;
        }
        if let Some(passive) = &spec.passive {
            cluster.fields.outlier_detection = Some(passive.compile(context)?);
            cluster.keeps_state = true;
        }
        if let Some(threshold) = percent("healthCheck.panicThreshold", spec.panic_threshold)? {
            let common = cluster.fields.common_lb_config.get_or_insert_default();
            common.healthy_panic_threshold = Some(threshold);
        }
        Ok(())
    }

    #[cfg(test)]
    fn example() -> serde_json::Value {
        serde_json::json!({ "healthCheck": {
            "panicThreshold": 40,
            "active": {
                "type": "HTTP",
                "timeout": "2s",
                "interval": "5s",
                "initialJitter": "1s",
                "unhealthyThreshold": 2,
                "healthyThreshold": 4,
                "http": {
                    "hostname": "health.test",
                    "path": "/healthz",
                    "method": "post",
                    "expectedStatuses": [204, 200, 201],
                    "retriableStatuses": [599],
                    "expectedResponse": { "type": "Text", "text": "ok" },
                    "requestBody": { "type": "Binary", "binary": "AAE=" },
                },
                "overrides": { "port": 9090 },
                "healthCheckLog": {
                    "matches": ["Failure", "HealthyTransition"],
                    "sinks": [{ "type": "File", "file": { "path": "/dev/stdout" } }],
                },
            },
            "passive": {
                "splitExternalLocalOriginErrors": true,
                "interval": "2s",
                "consecutiveLocalOriginFailures": 2,
                "consecutiveGatewayErrors": 3,
                "consecutive5XxErrors": 4,
                "baseEjectionTime": "10m",
                "maxEjectionPercent": 50,
                "failurePercentageThreshold": 90,
                "alwaysEjectOneEndpoint": true,
            },
        } })
    }
}
