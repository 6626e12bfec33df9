//! Limits that each pod counts in token buckets of its own.

use std::time::Duration;

use envoy_types::pb::{
    envoy::{
        extensions::{
            common::ratelimit::v3::{
                LocalRateLimitDescriptor, XRateLimitHeadersRfcVersion, rate_limit_descriptor::Entry,
            },
            filters::http::local_ratelimit::v3::LocalRateLimit,
        },
        r#type::v3::TokenBucket,
    },
    xds::r#type::matcher::v3::matcher::OnMatch,
};

use super::{
    rule::{self, FULL_RULES, Limit, Unit},
    selector::Condition,
};
use crate::{
    compatibility::Compatibility,
    envoy::{MILLION, any, duration, flag, number, share},
    features::{
        output::{Output, matcher},
        switch,
    },
    field_error::{FieldError, require},
};

/// Envoy Gateway's.
const STAT_PREFIX: &str = "http_local_rate_limiter";
/// For each rule. Past it, the bucket that was used longest ago is forgotten.
const MAX_BUCKETS: u32 = 10_000;

/// What a listener with `x-ratelimit-` headers runs, and what one without does.
pub fn build(
    limits: &[Limit],
    compatibility: Compatibility,
    output: &mut Output,
) -> Result<[OnMatch; 2], FieldError> {
    for limit in limits {
        let (spec, field) = (limit.spec, &limit.field);
        let is_local = spec.cost.response.is_none() && spec.limit.from_metadata.is_none();
        require(
            is_local,
            field,
            "cost.response and limit.fromMetadata are only for global rules",
        )?;
        if spec.shadow_mode {
            output
                .needs
                .envoy(FULL_RULES, &format!("{field}.shadowMode"));
        }
    }
    let (for_the_rest, selective): (Vec<_>, Vec<_>) =
        limits.iter().partition(|limit| limit.conditions.is_empty());
    for pair in for_the_rest.windows(2) {
        let message = "is a second rule without clientSelectors";
        require(pair[0].policy != pair[1].policy, &pair[1].field, message)?;
    }
    // After a merge, the route's own comes first.
    let for_the_rest = for_the_rest.first().copied();
    let rest = filter(for_the_rest.as_slice())?;
    let mut selected = filter(&selective)?;
    // For a request that the predicates below and the descriptors should ever differ on.
    selected.token_bucket = for_the_rest
        .filter(|limit| !limit.spec.shadow_mode)
        .map(bucket);
    if for_the_rest.is_none() && compatibility.counts_unlimited_requests() {
        selected.token_bucket = Some(endless_bucket());
    }

    let case = |headers: XRateLimitHeadersRfcVersion| {
        let run = |filter: &LocalRateLimit| {
            switch::running(vec![any(&LocalRateLimit {
                enable_x_ratelimit_headers: headers.into(),
                ..filter.clone()
            })])
        };
        if selective.is_empty() {
            return run(&rest);
        }
        if for_the_rest.is_none() {
            return run(&selected);
        }
        // Envoy's own bucket for the rest would be one for all routes.
        let matches = |limit: &&Limit| {
            matcher::all_of(limit.conditions.iter().map(Condition::predicate).collect())
        };
        let is_selected = matcher::any_of(selective.iter().map(matches).collect());
        matcher::asking(matcher::first_or_else(
            vec![(is_selected, run(&selected))],
            Some(run(&rest)),
        ))
    };
    Ok([
        XRateLimitHeadersRfcVersion::DraftVersion03,
        XRateLimitHeadersRfcVersion::Off,
    ]
    .map(case))
}

fn endless_bucket() -> TokenBucket {
    TokenBucket {
        max_tokens: u32::MAX,
        tokens_per_fill: number(u32::MAX),
        fill_interval: Some(duration(Duration::from_secs(1))),
    }
}

fn filter(limits: &[&Limit]) -> Result<LocalRateLimit, FieldError> {
    let mut filter = LocalRateLimit {
        stat_prefix: STAT_PREFIX.into(),
        filter_enabled: Some(share(MILLION)),
        filter_enforced: Some(share(MILLION)),
        always_consume_default_token_bucket: flag(false),
        max_dynamic_descriptors: number(MAX_BUCKETS),
        ..Default::default()
    };
    for (index, limit) in limits.iter().enumerate() {
        // An entry without a value gives each of its values a bucket.
        let route = Entry {
            key: format!("limit-{index}"),
            value: String::new(),
        };
        filter
            .rate_limits
            .push(limit.descriptor(rule::by_counter(&route.key))?);
        let entry = |condition: &Condition| Entry {
            key: condition.key.clone(),
            value: condition.value(),
        };
        filter.descriptors.push(LocalRateLimitDescriptor {
            entries: [route]
                .into_iter()
                .chain(limit.conditions.iter().map(entry))
                .collect(),
            token_bucket: Some(bucket(limit)),
            shadow_mode: limit.spec.shadow_mode,
        });
    }
    Ok(filter)
}

fn bucket(limit: &Limit) -> TokenBucket {
    const DAY: Duration = Duration::from_hours(24);
    let interval = match limit.unit {
        Unit::Second => Duration::from_secs(1),
        Unit::Minute => Duration::from_mins(1),
        Unit::Hour => Duration::from_hours(1),
        Unit::Day => DAY,
        Unit::Week => 7 * DAY,
        Unit::Month => 30 * DAY,
        Unit::Year => 365 * DAY,
    };
    TokenBucket {
        max_tokens: limit.requests,
        // Envoy rejects zero. A bucket that holds nothing still refuses all.
        tokens_per_fill: number(limit.requests.max(1)),
        fill_interval: Some(duration(interval)),
    }
}
