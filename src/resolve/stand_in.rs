//! Rules that answer 500 in place of a route that is not served, so that its requests do not fall
//! to a route without its policy.

use std::sync::Arc;

use super::{checks, rule_body};
use crate::{
    api::route::{self, Match, Route},
    model::Rule,
};

pub struct StandIn {
    exact: Rule,
    wide: Rule,
}

impl StandIn {
    pub fn of(route: &Route) -> Self {
        let mut matches = Vec::new();
        for rule in &route.spec.rules {
            matches.extend(rule.matches.iter().map(checks::widened));
            if rule.matches.is_empty() {
                matches.push(Match::default());
            }
        }
        let wide = closed([checks::covering(&matches)].into());
        Self {
            // Only a stub has no matches, and it may have had any.
            exact: if matches.is_empty() {
                wide.clone()
            } else {
                closed(matches.into())
            },
            wide,
        }
    }

    /// It takes the route's own requests.
    pub fn exact(&self) -> Box<[Rule]> {
        [self.exact.clone()].into()
    }

    /// It has one match, which takes at least those.
    pub fn wide(&self) -> Box<[Rule]> {
        [self.wide.clone()].into()
    }
}

fn closed(matches: Box<[Match]>) -> Rule {
    let spec = route::Rule::default();
    Rule {
        index: 0,
        body: Arc::new(rule_body::body(&spec, &matches)),
        widened: Some(matches),
        action: None,
    }
}
