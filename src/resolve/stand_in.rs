//! Rules that answer 500 in place of a route that is not served, so that its requests do not fall
//! to a route without its policy.

use std::sync::Arc;

use super::{checks, rule_body};
use crate::{
    api::route::{self, Match, Route},
    model::Rule,
};

pub struct StandIn {
    /// It takes the route's own requests. `None` for a stub, which may have had any matches.
    pub exact: Option<Box<[Rule]>>,
    /// It has one match, which takes at least those.
    pub wide: Box<[Rule]>,
}

impl StandIn {
    pub fn of(route: &Route) -> Self {
        let mut matches = Vec::new();
        for rule in &route.spec.rules {
            matches.extend(rule.matches.iter().cloned());
            if rule.matches.is_empty() {
                matches.push(Match::default());
            }
        }
        let wide = closed(Box::default(), [checks::covering(&matches)].into());
        let valid = matches.iter().map(checks::widened).collect();
        Self {
            exact: (!matches.is_empty()).then(|| closed(matches.into(), valid)),
            wide,
        }
    }

    /// It takes every request. Any number of these come to one route in a table.
    pub fn for_all() -> Box<[Rule]> {
        closed(Box::default(), [checks::covering(&[])].into())
    }
}

fn closed(originals: Box<[Match]>, matches: Box<[Match]>) -> Box<[Rule]> {
    let spec = route::Rule {
        matches: originals,
        ..route::Rule::default()
    };
    Box::new([Rule {
        index: 0,
        body: Arc::new(rule_body::closed_body(&spec, &matches)),
        widened: Some(matches),
        action: None,
    }])
}
