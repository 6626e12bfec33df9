//! The order of HTTP filters under an EnvoyProxy's `filterOrder`.

use super::compile::filter_row;
use crate::api::envoy_proxy::filter_order::{FilterPosition, Move, Place};

/// Filters outside the row, which only some listeners have.
const BEFORE_ROW: [&str; 2] = ["gatewright.late_headers", "envoy.filters.http.health_check"];
const AFTER_ROW: [&str; 1] = ["envoy.filters.http.grpc_stats"];

/// A mandatory policy's filters are ordered among themselves, and so stay ahead of a route's own.
const SETS: [&str; 2] = ["", "mandatory."];

const EXTENSIONS: [&str; 4] = ["lua", "ext_proc", "wasm", "dynamic_modules"];

/// Each of these notes something for the filters of some types, and has to come before them.
const LEADERS: [(&str, &[&str]); 6] = [
    ("gatewright.response_override", &["custom_response"]),
    (
        "gatewright.security",
        &[
            "csrf",
            "ext_authz",
            "api_key_auth",
            "basic_auth",
            "oauth2",
            "jwt_authn",
            "rbac",
        ],
    ),
    ("gatewright.external_auth", &["ext_authz.of_rule"]),
    ("gatewright.first_route", &EXTENSIONS),
    ("gatewright.extensions", &EXTENSIONS),
    ("gatewright.rate_limit", &["local_ratelimit", "ratelimit"]),
];

/// The route is looked for again after the logins, and checked after all that can change it.
const FOLLOWERS: [(&str, &[&str]); 2] = [
    ("gatewright.rerouted", &["ext_authz", "jwt_authn"]),
    (
        "gatewright.reroute_guard",
        &[
            "gatewright.rerouted",
            "lua",
            "ext_proc",
            "wasm",
            "dynamic_modules",
        ],
    ),
];

/// The names of the filters in their new order. Empty if there is no change to it.
pub fn filter_order(positions: &[FilterPosition]) -> Box<[&'static str]> {
    let moves: Vec<_> = positions.iter().filter_map(|it| it.read().ok()).collect();
    if moves.is_empty() {
        return Box::default();
    }
    let row = filter_row().iter().map(|filter| filter.name);
    let mut names: Vec<_> = BEFORE_ROW.into_iter().chain(row).chain(AFTER_ROW).collect();
    for set in SETS {
        let mut order = Order {
            names: &mut names,
            set,
        };
        for each in &moves {
            order.apply(*each);
        }
        for (leader, types) in LEADERS {
            order.keep_before(leader, types);
        }
        for (follower, types) in FOLLOWERS {
            order.keep_after(follower, types);
        }
    }
    names.into()
}

/// `type` may also be a filter's whole name.
fn has_type(name: &str, r#type: &str) -> bool {
    let typed = match name {
        // It guards a forward proxy, whatever a policy says.
        "envoy.filters.http.rbac.local_hosts" => return false,
        "gatewright.late_headers" => "header_mutation",
        "gatewright.jwt_claims" => "jwt_authn",
        "gatewright.request_bandwidth" | "gatewright.response_bandwidth" => "bandwidth_limit",
        _ if is_compressor(name) => "compressor",
        _ => name.strip_prefix("envoy.filters.http.").unwrap_or(name),
    };
    let rest = typed.strip_prefix(r#type);
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '/']))
}

fn is_compressor(name: &str) -> bool {
    let starts = ["gatewright.gzip", "gatewright.brotli", "gatewright.zstd"];
    starts.iter().any(|start| name.starts_with(start))
}

struct Order<'a> {
    names: &'a mut Vec<&'static str>,
    /// What the names that count start with.
    set: &'static str,
}

impl Order<'_> {
    /// Of the filters of these types.
    fn positions(&self, types: &[&str]) -> Vec<usize> {
        let is_it = |at: &usize| {
            let name = self.names[*at].strip_prefix(self.set);
            name.is_some_and(|name| types.iter().any(|r#type| has_type(name, r#type)))
        };
        (0..self.names.len()).filter(is_it).collect()
    }

    /// Puts the filters at `moved` just before the one that is now at `place`.
    fn put(&mut self, moved: &[usize], place: usize) {
        let taken: Vec<_> = moved.iter().map(|at| self.names[*at]).collect();
        let place = place - moved.iter().filter(|at| **at < place).count();
        self.names.retain(|name| !taken.contains(name));
        self.names.splice(place..place, taken);
    }

    fn apply(&mut self, Move { r#type, place }: Move) {
        let place = match place {
            Place::Before(other) => self.positions(&[other]).first().copied(),
            Place::After(other) => self.positions(&[other]).last().map(|at| at + 1),
            Place::Last => self.set.is_empty().then_some(self.names.len()),
        };
        if let Some(place) = place {
            self.put(&self.positions(&[r#type]), place);
        }
    }

    fn keep_before(&mut self, leader: &str, types: &[&str]) {
        if let ([own], [first, ..]) = (&self.positions(&[leader])[..], &self.positions(types)[..])
            && own > first
        {
            self.put(&[*own], *first);
        }
    }

    fn keep_after(&mut self, follower: &str, types: &[&str]) {
        if let ([own], [.., last]) = (&self.positions(&[follower])[..], &self.positions(types)[..])
            && own < last
        {
            self.put(&[*own], last + 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::{
        api::{Kind, envoy_proxy::filter_order::MOVABLE},
        harness::{Live, security},
    };

    fn position(name: &str, side: &str, other: &str) -> serde_json::Value {
        let [name, other] = [name, other].map(|it| format!("envoy.filters.http.{it}"));
        json!({ "name": name, side: other })
    }

    fn order(positions: &[serde_json::Value]) -> Box<[&'static str]> {
        filter_order(&serde_json::from_value::<Vec<_>>(json!(positions)).unwrap())
    }

    #[test]
    fn each_type_has_filters_and_each_filter_is_accounted_for() {
        let names = order(&[position("cors", "before", "cors")]);
        let helpers = LEADERS.iter().chain(&FOLLOWERS).map(|(name, _)| *name);
        let known: Vec<_> = MOVABLE.into_iter().chain(helpers).collect();
        for r#type in &known {
            assert!(names.iter().any(|name| has_type(name, r#type)), "{type}");
        }
        // These two prepare the way to the backend, and stay where they are.
        let unknown = names.iter().map(|name| name.trim_start_matches(SETS[1]));
        let unknown = unknown.filter(|name| !known.iter().any(|it| has_type(name, it)));
        assert_eq!(
            unknown.collect::<Vec<_>>(),
            [
                "envoy.filters.http.rbac.local_hosts",
                "gatewright.upgrades_over_http1"
            ]
        );
    }

    proptest! {
        #![proptest_config(crate::harness::seeded())]

        #[test]
        fn the_last_move_holds_and_helpers_stay_on_their_side(
            moves in prop::collection::vec((0..MOVABLE.len(), any::<bool>(), 0..MOVABLE.len()), 1..8),
        ) {
            let side = |is_before| if is_before { "before" } else { "after" };
            let written = moves.iter().map(|(a, is_before, b)| position(MOVABLE[*a], side(*is_before), MOVABLE[*b]));
            let mut names = order(&written.collect::<Vec<_>>()).into_vec();
            prop_assert_eq!(names.len(), filter_row().len() + BEFORE_ROW.len() + AFTER_ROW.len());
            for set in SETS {
                let order = Order { names: &mut names, set };
                let precedes = |one: &[&str], other: &[&str]| {
                    let (one, other) = (order.positions(one), order.positions(other));
                    one.last().zip(other.first()).is_none_or(|(one, other)| one < other)
                };
                prop_assert!(LEADERS.iter().all(|(name, types)| precedes(&[name], types)));
                prop_assert!(FOLLOWERS.iter().all(|(name, types)| precedes(types, &[name])));
                let (moved, is_before, other) = moves[moves.len() - 1];
                let (first, second) = if is_before { (moved, other) } else { (other, moved) };
                prop_assert!(moved == other || precedes(&[MOVABLE[first]], &[MOVABLE[second]]));
            }
        }
    }

    #[test]
    fn a_rate_limit_that_is_moved_before_a_login_counts_refused_requests() {
        let Some((mut live, _)): Option<(Live, _)> = security::serve(security::basic()) else {
            return;
        };
        let limit = json!({ "rateLimit": { "local": { "rules": [{ "limit": { "requests": 1, "unit": "Day" } }] } } });
        live.harness.policy(
            Kind::BackendTrafficPolicy,
            "limit",
            (Kind::HTTPRoute, "app"),
            limit,
        );
        live.sync();
        let twice = |live: &Live| [(); 2].map(|()| live.get("http://a.test/app").status);
        assert_eq!(twice(&live), [401, 401]);

        let positions = [
            position("local_ratelimit", "before", "basic_auth"),
            position("router", "before", "cors"),
        ];
        live.harness
            .set_parameters(&json!({ "filterOrder": positions }));
        live.sync();
        assert_eq!(twice(&live), [401, 429]);
        assert!(
            live.harness
                .losses()
                .contains("spec.filterOrder[1] (that filter always runs last)")
        );
    }
}
