//! Replaces responses, such as errors.
//!
//! A body can be large, and a Gateway's policy applies to every route. So all policies' overrides
//! are in one shared filter, and a route only says whose are its own.

#[path = "response_override/action.rs"]
mod action;
#[path = "response_override/condition.rs"]
mod condition;
#[cfg(test)]
#[path = "response_override/tests.rs"]
mod tests;

use envoy_types::pb::{
    envoy::extensions::filters::http::custom_response::v3::CustomResponse, google::protobuf::Any,
};

use self::{
    action::{Redirect, Response},
    condition::{Match, Source},
};
use crate::{
    api::{Kind, section},
    envoy::any,
    features::{
        context::Context,
        feature::{Feature, OnFailure, PolicyFields, PolicyPart},
        numbers::at_most,
        output::{Output, matcher},
        switch,
    },
    field_error::{FieldError, require},
    model::{EnvoyVersion, Prerequisite, RowFilter},
};

pub const FEATURE: Feature = Feature {
    policy: Some(PolicyPart::of::<Fields>()),
    row_filters: &[naming_filter, shared_filter],
    ..Feature::NONE
};

const FIELD: &str = "responseOverride";
const FILTER: &str = "envoy.filters.http.custom_response";
/// Also the key, in a request's filter state, of the policy's name.
const NAMING_FILTER: &str = "gatewright.response_override";
const TELLS_SOURCES_APART: EnvoyVersion = EnvoyVersion(39);

const MAX_OVERRIDES: usize = 128;
/// Envoy compiles each again whenever any policy's overrides change.
const MAX_EXPRESSIONS: usize = 32;
/// As much as a ConfigMap holds. Each override can repeat the same one.
const MAX_BYTES: usize = 1 << 20;

section! {
    Fields {
        /// Responses to replace. The first that matches wins.
        response_override: Vec<Override>,
    }
}

section! {
    /// It needs exactly one of response and redirect.
    Override {
        r#match: Match,
        /// Whose responses: the proxy's own (Local), a backend's, or both. Default: All.
        source: Source,
        response: Option<Response>,
        redirect: Option<Redirect>,
    }
}

fn naming_filter() -> RowFilter {
    switch::naming_filter(NAMING_FILTER, false)
}

fn shared_filter() -> RowFilter {
    RowFilter {
        name: FILTER,
        config: any(&CustomResponse::default()),
        is_shared: true,
        has_counts: false,
        protects: false,
    }
}

impl PolicyFields for Fields {
    const KIND: Kind = Kind::BackendTrafficPolicy;
    const NAMES: &[&str] = &[FIELD];
    const ON_FAILURE: OnFailure = OnFailure::Skip;

    fn compile(self, context: &mut Context, output: &mut Output) -> Result<(), FieldError> {
        let overrides = self.response_override;
        if overrides.is_empty() {
            return Ok(());
        }
        check_counts(&overrides)?;
        let (mut cases, mut bytes) = (Vec::new(), 0);
        for (index, entry) in overrides.iter().enumerate() {
            let at = format!("{FIELD}[{index}]");
            let predicate = entry.r#match.build(entry.source);
            let predicate = predicate.map_err(|error| error.within("match").within(&at))?;
            if entry.source != Source::All {
                let field = format!("{at}.source");
                output.needs.envoy(TELLS_SOURCES_APART, &field);
            }
            // The request comes back with its route's headers, and is not sanitised again.
            if entry.redirect.is_some() && context.compatibility().follows_override_redirects() {
                let author = Prerequisite::GatewayIn(context.namespace_of(&[FIELD]).into());
                output.needs.demand(author, &format!("{at}.redirect"));
            }
            let action = entry.action(&at, context)?;
            bytes += action.value.len();
            let limit = "its bodies and headers come to more than 1 MiB";
            require(bytes <= MAX_BYTES, FIELD, limit)?;
            cases.push((predicate, action));
        }
        let policy = context.identity();
        let own = (
            policy.to_string(),
            matcher::asking(matcher::first_of(cases)),
        );
        let part = CustomResponse {
            custom_response_matcher: Some(matcher::by_name(NAMING_FILTER, [own])),
        };
        let parts = &mut output.needs.filter_parts;
        parts.insert(FILTER, (policy.clone(), any(&part)));
        let filters = &mut output.route.filters;
        filters.insert(NAMING_FILTER, switch::noting(NAMING_FILTER, policy));
        filters.insert(FILTER, switch::as_it_is());
        Ok(())
    }

    #[cfg(test)]
    fn example() -> serde_json::Value {
        let header = serde_json::json!({ "name": "x-page", "value": "error" });
        serde_json::json!({ "responseOverride": [
            {
                "match": { "statusCodes": [{ "value": 404 }] },
                "response": {
                    "statusCode": 410,
                    "contentType": "text/html",
                    "body": { "inline": "Not here" },
                    "header": { "set": [header], "add": [header] },
                },
            },
            {
                "match": {
                    "statusCodes": [{ "type": "Range", "range": { "start": 501, "end": 511 } }],
                    "responseHeaders": [{ "name": "x-down", "value": { "type": "Prefix", "value": "y" } }],
                },
                "redirect": { "hostname": "status.test", "scheme": "https", "port": 8443 },
            },
        ] })
    }
}

fn check_counts(overrides: &[Override]) -> Result<(), FieldError> {
    at_most(FIELD, overrides.len(), MAX_OVERRIDES, "entries")?;
    let expressions = overrides
        .iter()
        .map(|entry| entry.r#match.expressions())
        .sum();
    at_most(FIELD, expressions, MAX_EXPRESSIONS, "regular expressions")
}

impl Override {
    fn action(&self, at: &str, context: &mut Context) -> Result<Any, FieldError> {
        match (&self.response, &self.redirect) {
            (Some(response), None) => response.build(&format!("{at}.response"), context),
            (None, Some(redirect)) => redirect
                .build(context.compatibility())
                .map_err(|error| error.within("redirect").within(at)),
            _ => Err(FieldError::new(
                at,
                "needs exactly one of response and redirect",
            )),
        }
    }
}
