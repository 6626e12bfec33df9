//! Which requests a rule takes.

use envoy_types::pb::envoy::{
    config::route::v3::{
        query_parameter_matcher::QueryParameterMatchSpecifier,
        route_match::{ConnectMatcher, PathSpecifier},
        {self as pb},
    },
    r#type::matcher::v3::{StringMatcher, string_matcher::MatchPattern},
};

use crate::{
    envoy::{exactly, header_matcher, matching, regex},
    model::rule_body::{NamedValue, PathKind, RouteMatch},
};

pub fn by_path(path: PathSpecifier) -> pb::RouteMatch {
    pb::RouteMatch {
        path_specifier: Some(path),
        ..Default::default()
    }
}

pub fn build(spec: &RouteMatch, is_for_connect: bool) -> pb::RouteMatch {
    let path = match spec.path_kind {
        _ if is_for_connect => PathSpecifier::ConnectMatcher(ConnectMatcher {}),
        PathKind::Exact => PathSpecifier::Path(spec.path.to_string()),
        PathKind::Regex => PathSpecifier::SafeRegex(regex(&spec.path)),
        PathKind::Prefix => match spec.path.trim_end_matches('/') {
            "" => PathSpecifier::Prefix("/".into()),
            prefix => PathSpecifier::PathSeparatedPrefix(prefix.into()),
        },
    };
    let query_parameter = |parameter: &NamedValue| pb::QueryParameterMatcher {
        name: parameter.name.to_string(),
        query_parameter_match_specifier: Some(QueryParameterMatchSpecifier::StringMatch(
            value_matcher(parameter),
        )),
    };
    let cookie = |cookie: &NamedValue| pb::CookieMatcher {
        name: cookie.name.to_string(),
        string_match: Some(value_matcher(cookie)),
        invert_match: false,
    };
    pb::RouteMatch {
        cookies: spec.cookies.iter().map(cookie).collect(),
        headers: spec
            .headers
            .iter()
            .map(|header| header_matcher(&header.name, value_matcher(header)))
            .collect(),
        query_parameters: spec.query_parameters.iter().map(query_parameter).collect(),
        ..by_path(path)
    }
}

fn value_matcher(spec: &NamedValue) -> StringMatcher {
    if spec.is_regex {
        matching(MatchPattern::SafeRegex(regex(&spec.value)))
    } else {
        exactly(&spec.value)
    }
}
