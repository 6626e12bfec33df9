//! With `recomputeRoute`, or when an extension says so, a request's route is looked for again.
//!
//! The filters that the new route needs are behind the request by then. So the first route notes
//! which checks it had, and a protected route refuses a request that has passed other ones.

use std::sync::Arc;

use envoy_types::pb::envoy::{
    config::rbac::v3::{self as rbac, permission, principal},
    extensions::filters::http::{
        rbac::v3::{Rbac, RbacPerRoute},
        set_filter_state::v3 as set_state,
    },
    r#type::matcher::v3::string_matcher::MatchPattern,
};

use crate::{
    envoy::{any, denying, state_matcher},
    features::{
        feature::Feature,
        output::Output,
        rate_limit,
        switch::{self, Switch},
    },
    json::digest,
    model::{Checks, Effects, EnvoyVersion, RowFilter},
};

pub const FEATURE: Feature = Feature {
    row_filters: &[|| SWITCH.row_filter()],
    ..Feature::NONE
};

/// Also the key, in a request's filter state, of the checks that it has passed.
const REROUTING: &str = "gatewright.rerouted";
/// Only the filter's own configuration can clear the route, and an older Envoy would reject that.
const SWITCH: Switch = Switch {
    protects: false,
    ..Switch::of_security_policy(REROUTING)
};
/// Notes them, before any filter can change the route: a later one would read the next route's.
const FIRST_ROUTE: &str = "gatewright.first_route";
const GUARD: &str = "gatewright.reroute_guard";
/// Starts every value under that key.
const PASSED: &str = "passed:";
const REROUTES: EnvoyVersion = EnvoyVersion(39);

pub fn first_route() -> RowFilter {
    switch::naming_filter(FIRST_ROUTE, true)
}

pub fn guard() -> RowFilter {
    RowFilter {
        protects: true,
        ..RowFilter::plain(GUARD, any(&Rbac::default()))
    }
}

/// For the field at `path`.
pub fn ask_for(output: &mut Output, path: &str) {
    output.needs.envoy(REROUTES, path);
    output.checks().reroutes = true;
}

/// For a rule that has all of these checks.
pub fn effects(all: &[Arc<Checks>]) -> Option<Arc<Effects>> {
    if all.is_empty() {
        return None;
    }
    let names: Vec<_> = all.iter().map(|checks| &*checks.name).collect();
    let passed = format!("{PASSED}{}", digest(names.join(" "), 32));
    let mut output = Output::default();
    if all.iter().any(|checks| checks.reroutes) {
        let again = set_state::Config {
            clear_route_cache: true,
            ..Default::default()
        };
        SWITCH.always_run(&mut output, vec![any(&again)]);
    }
    let filters = &mut output.route.filters;
    if all.iter().any(|it| it.reroutes || it.may_change_route) {
        filters.insert(FIRST_ROUTE, switch::noting(REROUTING, &passed));
        // The first route decides which filters a request has, and the next may be limited.
        filters.extend(rate_limit::filter_names().map(|name| (name, switch::as_it_is())));
    }
    filters.insert(GUARD, any(&unless_it_has(passed)));
    Some(Arc::new(output.finish(&GUARD.into())))
}

/// Refuses a request that was rerouted, unless it has `passed`.
fn unless_it_has(passed: String) -> RbacPerRoute {
    let who = |identifier| rbac::Principal {
        identifier: Some(identifier),
    };
    let noted = |pattern| {
        who(principal::Identifier::FilterState(state_matcher(
            REROUTING, pattern,
        )))
    };
    let ids = vec![
        noted(MatchPattern::Prefix(PASSED.into())),
        who(principal::Identifier::NotId(
            noted(MatchPattern::Exact(passed)).into(),
        )),
    ];
    let rerouted = principal::Identifier::AndIds(principal::Set { ids });
    let anything = rbac::Permission {
        rule: Some(permission::Rule::Any(true)),
    };
    RbacPerRoute {
        rbac: Some(Rbac {
            // Or it would be counted with a policy's `authorization`.
            rules_stat_prefix: "rerouted_".into(),
            ..denying("rerouted", rerouted, vec![anything])
        }),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::{
        api::Kind,
        harness::{Live, merged, security},
    };

    #[test]
    fn a_claim_picks_the_route_but_leads_past_no_other_policy_or_rate_limit() {
        let claims = json!({ "recomputeRoute": true, "claimToHeaders": [{ "header": "x-tier", "claim": "tier" }] });
        let spec = json!({ "jwt": { "providers": [merged(security::provider(), claims)] } });
        let Some((mut live, _)) = security::serve(spec.clone()) else {
            return;
        };
        for tier in ["same", "open", "other"] {
            let r#match = json!({ "path": { "value": "/app" }, "headers": [{ "name": "x-tier", "value": tier }] });
            let set = json!({ "set": [{ "name": "x-route", "value": tier }] });
            let filter = json!({ "type": "RequestHeaderModifier", "requestHeaderModifier": set });
            live.harness
                .route(tier, json!({ "matches": [r#match], "filters": [filter] }));
        }
        let targets = ["app", "same"].map(|name| json!({ "kind": "HTTPRoute", "name": name }));
        security::change(&mut live, merged(spec, json!({ "targetRefs": targets })));
        let on = |name| (Kind::HTTPRoute, name);
        live.harness.policy(
            Kind::SecurityPolicy,
            "other",
            on("other"),
            security::basic(),
        );
        let limit = json!({ "rateLimit": { "local": { "rules": [{ "limit": { "requests": 1, "unit": "Day" } }] } } });
        live.harness
            .policy(Kind::BackendTrafficPolicy, "limit", on("open"), limit);
        live.sync();

        let ask = |live: &Live, tier: &str, forged: &str| {
            let token = security::bearer(&json!({ "tier": tier }));
            let answer = live.curl(
                "http://a.test/app",
                &["-H", &token, "-H", &format!("x-tier:{forged}")],
            );
            (answer.status, answer.json()["headers"]["x-route"].clone())
        };
        assert_eq!(ask(&live, "same", ""), (200, json!("same")));
        assert_eq!(ask(&live, "none", "same"), (200, json!(null)));
        assert_eq!(ask(&live, "other", ""), (403, json!(null)));
        assert_eq!([(); 2].map(|()| ask(&live, "open", "").0), [200, 429]);
    }
}
