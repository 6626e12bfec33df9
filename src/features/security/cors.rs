//! A SecurityPolicy's `cors`. It shares its filter with a rule's CORS filter, which wins.
//!
//! A mandatory policy's has a filter before that one, so a route can allow more, and no less.

use envoy_types::pb::envoy::extensions::filters::http::cors::v3::CorsPolicy;

use crate::{
    api::{Kind, route, section, units::duration_at},
    envoy::{any, flag},
    features::{
        context::Context,
        cors,
        feature::{Feature, OnFailure, PolicyFields, PolicyPart},
        output::Output,
        pattern::origin_matchers,
    },
    field_error::FieldError,
    model::RowFilter,
};

pub const FEATURE: Feature = Feature {
    policy: Some(PolicyPart::of::<Fields>()),
    row_filters: &[|| RowFilter {
        name: MANDATORY,
        ..cors::row_filter()
    }],
    ..Feature::NONE
};

/// Not with the other mandatory filters, whose logins have to come after both.
const MANDATORY: &str = "mandatory.envoy.filters.http.cors";

section! {
    Fields {
        cors: Option<Cors>,
    }
}

section! {
    /// What browsers may ask for on behalf of other sites. The proxy answers preflights itself.
    Cors {
        /// Such as `https://*.example.com`, or `*`.
        allow_origins: Vec<String>,
        /// Methods, or `*`.
        allow_methods: Vec<String>,
        /// Names of request headers, or `*`.
        allow_headers: Vec<String>,
        /// The response headers that scripts may read.
        expose_headers: Vec<String>,
        /// How long a browser keeps a preflight's answer.
        max_age: Option<String>,
        /// Allow requests with cookies or other credentials.
        allow_credentials: bool,
    }
}

impl PolicyFields for Fields {
    const KIND: Kind = Kind::SecurityPolicy;
    const NAMES: &[&str] = &["cors"];
    const ON_FAILURE: OnFailure = OnFailure::Deny;

    fn compile(self, context: &mut Context, output: &mut Output) -> Result<(), FieldError> {
        let Some(spec) = self.cors else { return Ok(()) };
        let origins: Vec<_> = spec.allow_origins.iter().map(String::as_str).collect();
        let max_age = duration_at("cors.maxAge", spec.max_age.as_deref())?;
        let as_filter = route::Cors {
            allow_origins: Vec::new(),
            allow_credentials: spec.allow_credentials,
            allow_methods: spec.allow_methods,
            allow_headers: spec.allow_headers,
            expose_headers: spec.expose_headers,
            max_age: None,
        };
        cors::check(&as_filter)?;
        let policy = CorsPolicy {
            allow_origin_string_match: origin_matchers("cors.allowOrigins", &origins)?,
            max_age: max_age.map_or_else(String::new, |age| age.as_secs().to_string()),
            forward_not_matching_preflights: flag(context.is_mandatory()),
            ..cors::policy(&as_filter)
        };
        let filter = if context.is_mandatory() {
            MANDATORY
        } else {
            cors::FILTER
        };
        output.route.filters.insert(filter, any(&policy));
        Ok(())
    }

    #[cfg(test)]
    fn example() -> serde_json::Value {
        serde_json::json!({ "cors": {
            "allowOrigins": ["https://*.ui.test", "http://ui.test:8080"],
            "allowMethods": ["GET", "PUT"],
            "allowHeaders": ["x-one"],
            "exposeHeaders": ["x-two"],
            "maxAge": "1m",
            "allowCredentials": true,
        } })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::harness::{Live, security};

    fn preflight(live: &Live, origin: &str) -> crate::harness::Answer {
        let origin = format!("origin: {origin}");
        let method = "access-control-request-method: PUT";
        live.curl(
            "http://a.test/app",
            &["-X", "OPTIONS", "-H", &origin, "-H", method],
        )
    }

    #[test]
    fn a_preflight_needs_no_login_and_a_rules_own_filter_wins() {
        let mut spec = Fields::example();
        spec["authorization"] = json!({ "defaultAction": "Deny" });
        let Some((mut live, echo)) = security::serve(spec) else {
            return;
        };
        let answer = preflight(&live, "https://a.ui.test");
        assert_eq!(
            ["origin", "methods", "credentials"]
                .map(|name| answer.header(&format!("access-control-allow-{name}"))),
            ["https://a.ui.test", "GET, PUT", "true"]
        );
        assert_eq!(answer.header("access-control-max-age"), "60");
        for stranger in [
            "https://a.ui.test.evil.test",
            "http://ui.test",
            "https://auiatest",
        ] {
            assert_eq!(
                preflight(&live, stranger).header("access-control-allow-origin"),
                ""
            );
        }
        assert_eq!(
            (live.get("http://a.test/app").status, echo.requests()),
            (403, 0)
        );

        let filter = json!({ "type": "CORS", "cors": { "allowOrigins": ["https://own.test"] } });
        live.harness.route("app", json!({ "filters": [filter] }));
        live.sync();
        let allowed =
            |origin| preflight(&live, origin).header("access-control-allow-origin") == origin;
        assert_eq!(
            ["https://own.test", "https://a.ui.test"].map(allowed),
            [true, false]
        );
    }
}
