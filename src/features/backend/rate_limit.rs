//! Rate limits: local ones, which each pod counts, and global ones, which a service does.
//!
//! Envoy refills a bucket whenever it is sent the resource that has it. So buckets are not in route
//! tables but in shared filters, where each is made when a route first names it.

#[path = "rate_limit/global.rs"]
mod global;
#[path = "rate_limit/local.rs"]
mod local;
#[path = "rate_limit/rule.rs"]
mod rule;
#[path = "rate_limit/selector.rs"]
mod selector;
#[cfg(test)]
#[path = "rate_limit/tests.rs"]
mod tests;

use envoy_types::pb::{
    envoy::extensions::filters::http::set_filter_state::v3 as set_state,
    xds::r#type::matcher::v3::matcher::OnMatch,
};

use self::rule::{COUNTER, Limit, Rule};
use crate::{
    api::{Kind, route, section},
    envoy::{encode, state_value},
    features::{
        context::{Context, Sources},
        feature::{Feature, OnFailure, PolicyFields, PolicyPart, RuleContext},
        numbers::at_most,
        output::{Output, RouteOutput},
        pattern::check_path_regex_total,
        switch::{self, Switch},
    },
    field_error::FieldError,
    json::digest,
    model::RowFilter,
};

pub const FEATURE: Feature = Feature {
    policy: Some(PolicyPart::of::<Fields>()),
    rule: Some(apply_rule),
    row_filters: &[
        || switch::naming_filter(NAMING, false),
        || with_buckets(LOCAL[0]),
        || with_buckets(LOCAL[1]),
        || with_buckets(LOCAL[2]),
        || with_buckets(LOCAL[3]),
        || with_buckets(LOCAL[4]),
        || with_buckets(LOCAL[5]),
        || with_buckets(LOCAL[6]),
        || with_buckets(LOCAL[7]),
        || switch(GLOBAL).row_filter(),
    ],
    ..Feature::NONE
};

const NAMING: &str = "gatewright.rate_limit";
/// A change to a policy's local limits refills all that share its filter, so they are spread.
const LOCAL: [&str; 8] = [
    "envoy.filters.http.local_ratelimit.0",
    "envoy.filters.http.local_ratelimit.1",
    "envoy.filters.http.local_ratelimit.2",
    "envoy.filters.http.local_ratelimit.3",
    "envoy.filters.http.local_ratelimit.4",
    "envoy.filters.http.local_ratelimit.5",
    "envoy.filters.http.local_ratelimit.6",
    "envoy.filters.http.local_ratelimit.7",
];
const GLOBAL: &str = "envoy.filters.http.ratelimit";
/// Follows a policy's name on a listener that wants no `x-ratelimit-` headers.
const QUIET: &str = "#quiet";

// Twice Envoy Gateway's, since a merge joins two policies' rules.
const MAX_LOCAL_RULES: usize = 32;
const MAX_GLOBAL_RULES: usize = 512;
const MAX_CONDITIONS: usize = 1024;
const MAX_EXPRESSIONS: usize = 128;

section! {
    Fields {
        rate_limit: RateLimit,
    }
}

section! {
    /// A request that is over any limit gets 429.
    RateLimit {
        /// Not needed: both local and global apply if they are set.
        r#type: Option<String>,
        /// Counted by each pod of the proxy.
        local: Rules,
        /// Counted by the rate limit service, for all pods together.
        global: Rules,
    }
}

section! {
    Rules {
        /// A request counts against each that it matches.
        rules: Vec<Rule>,
    }
}

fn switch(filter: &'static str) -> Switch {
    Switch {
        filter,
        naming: NAMING,
        protects: false,
    }
}

pub fn filter_names() -> impl Iterator<Item = &'static str> {
    LOCAL.into_iter().chain([NAMING, GLOBAL])
}

fn with_buckets(filter: &'static str) -> RowFilter {
    RowFilter {
        has_counts: true,
        ..switch(filter).row_filter()
    }
}

fn local_filter(policy: &str) -> &'static str {
    let number = usize::from_str_radix(&digest(policy, 2), 16).unwrap_or_default();
    LOCAL[number % LOCAL.len()]
}

impl PolicyFields for Fields {
    const KIND: Kind = Kind::BackendTrafficPolicy;
    const NAMES: &[&str] = &["rateLimit"];
    const ON_FAILURE: OnFailure = OnFailure::AsRateLimit;

    fn compile(self, context: &mut Context, output: &mut Output) -> Result<(), FieldError> {
        let RateLimit { local, global, .. } = self.rate_limit;
        let policy = context.identity().clone();
        let add = |output: &mut Output, filter, [usual, quiet]: [OnMatch; 2]| {
            let cases = [
                (policy.to_string(), usual),
                (format!("{policy}{QUIET}"), quiet),
            ];
            switch(filter).choose(output, policy.clone(), cases);
        };
        if !local.rules.is_empty() {
            let limits = local.limits("local", MAX_LOCAL_RULES, context, output)?;
            let cases = local::build(&limits, context.compatibility(), output)?;
            add(output, local_filter(&policy), cases);
        }
        if !global.rules.is_empty() {
            let limits = global.limits("global", MAX_GLOBAL_RULES, context, output)?;
            if let Some(service) = context.sources().ok().and_then(Sources::limit_service) {
                let cases = global::build(&limits, &service, context.compatibility(), output)?;
                add(output, GLOBAL, cases);
            } else {
                let message = "has no effect; the installer can set rateLimit.enabled";
                context.warn(FieldError::new("rateLimit.global", message));
            }
        }
        Ok(())
    }

    #[cfg(test)]
    fn example() -> serde_json::Value {
        let selector = serde_json::json!({
            "headers": [{ "name": "x-user", "type": "Distinct" }, { "name": "x-plan", "value": "paid", "invert": true }],
            "methods": [{ "value": "GET" }, { "value": "PUT" }],
            "path": { "type": "Exact", "value": "/app" },
        });
        let rules = serde_json::json!([
            { "limit": { "requests": 100, "unit": "Minute" } },
            { "limit": { "requests": 10, "unit": "Second" }, "clientSelectors": [selector], "cost": { "request": { "from": "Number", "number": 2 } } },
        ]);
        serde_json::json!({ "rateLimit": { "type": "Local", "local": { "rules": rules }, "global": { "rules": rules } } })
    }
}

impl Rules {
    /// `kind` is the field that has them.
    fn limits<'a>(
        &'a self,
        kind: &str,
        most: usize,
        context: &Context,
        output: &mut Output,
    ) -> Result<Vec<Limit<'a>>, FieldError> {
        let field = format!("rateLimit.{kind}.rules");
        let selectors = || self.rules.iter().flat_map(|rule| &rule.client_selectors);
        at_most(&field, self.rules.len(), most, "entries")?;
        at_most(
            &field,
            selectors().map(selector::Selector::size).sum(),
            MAX_CONDITIONS,
            "conditions",
        )?;
        at_most(
            &field,
            selectors().map(selector::Selector::expressions).sum(),
            MAX_EXPRESSIONS,
            "regular expressions",
        )?;
        check_path_regex_total(&field, selectors().filter_map(selector::Selector::path))?;
        let limit = |(index, rule)| {
            let author = context.author_of_entry(&["rateLimit", kind, "rules"], index);
            let (policy, place) = author.map_or((String::new(), index), |(policy, place)| {
                (policy.key.object.to_string(), place)
            });
            Limit::new(
                rule,
                format!("{field}[{index}]"),
                policy,
                place,
                &mut output.needs,
            )
        };
        self.rules.iter().enumerate().map(limit).collect()
    }
}

/// Has the route note what its requests are counted as.
#[expect(
    clippy::unnecessary_wraps,
    reason = "all features' hooks have this type"
)]
fn apply_rule(
    rule: &route::Rule,
    context: &RuleContext,
    route: &mut RouteOutput,
) -> Result<(), FieldError> {
    let Some(naming) = route.filters.get_mut(NAMING) else {
        return Ok(());
    };
    // A route's name has the rule's, if there is one.
    let place = if rule.name.is_some() && !context.compatibility.has_clusters_for_rules() {
        String::new()
    } else {
        context.index.to_string()
    };
    let listener = "%DOWNSTREAM_DIRECT_LOCAL_PORT%/%FILTER_CHAIN_NAME%";
    let counter = format!("{}/{listener}/%ROUTE_NAME%/{place}", context.gateway);
    let mut more = set_state::Config::default();
    more.on_request_headers.push(state_value(COUNTER, &counter));
    if context.listener_hides_limit_headers {
        let name = format!("%FILTER_STATE({NAMING}:PLAIN)%{QUIET}");
        more.on_request_headers.push(state_value(NAMING, &name));
    }
    // Protobuf appends to a list.
    naming.value.extend(encode(&more));
    Ok(())
}
