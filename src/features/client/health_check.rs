//! A path that the proxy answers itself, and that a stopping pod fails.

use std::collections::HashMap;

use envoy_types::pb::envoy::{
    extensions::filters::http::health_check::v3 as pb, r#type::v3::Percent,
};

use crate::{
    api::{Kind, section},
    envoy::{any, exactly, flag, header_matcher, http_filter},
    features::{
        context::Context,
        feature::{Feature, OnFailure, PolicyFields, PolicyPart},
        output::Output,
    },
    field_error::FieldError,
};

pub const FEATURE: Feature = Feature {
    policy: Some(PolicyPart::of::<Fields>()),
    ..Feature::NONE
};

const FILTER: &str = "envoy.filters.http.health_check";

section! {
    Fields {
        health_check: Option<HealthCheck>,
    }
}

section! {
    /// A path that the proxy answers itself, for a load balancer's checks.
    HealthCheck {
        /// The exact path.
        path: String,
    }
}

impl PolicyFields for Fields {
    const KIND: Kind = Kind::ClientTrafficPolicy;
    const NAMES: &[&str] = &["healthCheck"];
    const ON_FAILURE: OnFailure = OnFailure::Skip;

    fn compile(self, _: &mut Context, output: &mut Output) -> Result<(), FieldError> {
        let Some(check) = self.health_check else {
            return Ok(());
        };
        let passing = pb::HealthCheck {
            pass_through_mode: flag(false),
            headers: vec![header_matcher(":path", exactly(&check.path))],
            ..Default::default()
        };
        // The filter answers 503 if it depends on a cluster that does not exist.
        let absent_cluster =
            HashMap::from([("gatewright-stopping".to_owned(), Percent { value: 100.0 })]);
        let failing = pb::HealthCheck {
            cluster_min_healthy_percentages: absent_cluster,
            ..passing.clone()
        };
        output
            .listener
            .manager
            .http_filters
            .push(http_filter(FILTER, any(&passing)));
        output
            .listener
            .unhealthy_filters
            .push(http_filter(FILTER, any(&failing)));
        Ok(())
    }

    #[cfg(test)]
    fn example() -> serde_json::Value {
        serde_json::json!({ "healthCheck": { "path": "/healthz" } })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::harness::Harness;

    #[test]
    fn it_is_answered_before_any_filter_that_could_refuse_it() {
        let manager = Harness::with_policy(Fields::KIND, Fields::example())
            .envoy()
            .manager(80);
        assert_eq!(manager.http_filters[0].name, FILTER);
        let manager = Harness::with_policy(Fields::KIND, json!({}))
            .envoy()
            .manager(80);
        assert!(
            manager
                .http_filters
                .iter()
                .all(|filter| filter.name != FILTER)
        );
    }
}
