//! Refuses a request that changes something, if a page of another site has sent it.

use envoy_types::pb::envoy::extensions::filters::http::csrf::v3::CsrfPolicy;

use crate::{
    api::{Kind, route::Fraction, section},
    envoy::{MILLION, any, share},
    features::{
        context::Context,
        feature::{Feature, OnFailure, PolicyFields, PolicyPart},
        output::Output,
        pattern::origin_matchers,
    },
    field_error::FieldError,
    model::RowFilter,
};

pub const FEATURE: Feature = Feature {
    policy: Some(PolicyPart::of::<Fields>()),
    row_filters: &[row_filter],
    is_doubled: true,
    ..Feature::NONE
};

const FILTER: &str = "envoy.filters.http.csrf";

section! {
    Fields {
        csrf: Option<Csrf>,
    }
}

section! {
    /// A POST, PUT, PATCH or DELETE needs an Origin or Referer with the request's own host and port.
    Csrf {
        /// Other origins to allow, such as `https://*.example.com`. The scheme does not count.
        additional_origins: Vec<String>,
        /// The share of requests that are only counted, and never refused. Default: none.
        shadow_fraction: Option<Fraction>,
    }
}

fn row_filter() -> RowFilter {
    let off = CsrfPolicy {
        filter_enabled: Some(share(0)),
        ..Default::default()
    };
    RowFilter {
        name: FILTER,
        config: any(&off),
        is_shared: false,
        has_counts: false,
        protects: true,
    }
}

impl PolicyFields for Fields {
    const KIND: Kind = Kind::SecurityPolicy;
    const NAMES: &[&str] = &["csrf"];
    const ON_FAILURE: OnFailure = OnFailure::Deny;

    fn compile(self, _: &mut Context, output: &mut Output) -> Result<(), FieldError> {
        let Some(spec) = self.csrf else { return Ok(()) };
        let origins = spec.additional_origins.iter();
        let hosts: Vec<_> = origins
            .map(|origin| origin.split_once("://").map_or(&**origin, |(_, host)| host))
            .collect();
        let shadowed = spec.shadow_fraction.map(Fraction::per_million);
        let policy = CsrfPolicy {
            filter_enabled: Some(share(MILLION - shadowed.unwrap_or(0))),
            shadow_enabled: shadowed.map(|_| share(MILLION)),
            additional_origins: origin_matchers("csrf.additionalOrigins", &hosts)?,
        };
        output.route.filters.insert(FILTER, any(&policy));
        output.checks();
        Ok(())
    }

    #[cfg(test)]
    fn example() -> serde_json::Value {
        serde_json::json!({ "csrf": {
            "additionalOrigins": ["https://*.ui.test"],
            "shadowFraction": { "numerator": 0 },
        } })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::harness::{Live, security};

    #[test]
    fn only_the_own_site_and_the_listed_ones_may_post_unless_all_is_shadowed() {
        let Some((mut live, _)) = security::serve(Fields::example()) else {
            return;
        };
        let post = |live: &Live, origin: &str| {
            let origin = format!("origin: {origin}");
            live.curl("http://a.test/app", &["-X", "POST", "-H", &origin])
                .status
        };
        let origins = ["http://a.test", "http://b.ui.test", "https://evil.test", ""];
        assert_eq!(
            origins.map(|origin| post(&live, origin)),
            [200, 200, 403, 403]
        );
        assert_eq!(live.get("http://a.test/app").status, 200);

        security::change(
            &mut live,
            json!({ "csrf": { "shadowFraction": { "numerator": 100 } } }),
        );
        assert_eq!(post(&live, "https://evil.test"), 200);
        assert_eq!(live.statistic("csrf.request_invalid"), 2);
    }
}
