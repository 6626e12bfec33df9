//! The requests that a rule takes.

use std::{collections::HashSet, sync::Arc};

use crate::{
    api::{
        Kind,
        route::{self, Match, Method, NamedMatch},
    },
    model::rule_body::{NamedValue, Origin, PathKind, RouteMatch, Specificity},
};

const METHOD: &str = ":method";

/// Each of the rule's matches with each entry of `cookies`, and those that they imply.
pub fn all(kind: Kind, spec: &route::Rule, cookies: &[Arc<[NamedValue]>]) -> Box<[RouteMatch]> {
    let has_cors = spec.filters.iter().any(|filter| filter.cors.is_some());
    let no_cookies = [Arc::default()];
    let cookies = if cookies.is_empty() {
        &no_cookies
    } else {
        cookies
    };
    let any = [Match::default()];
    let mut all = Vec::new();
    for written in if spec.matches.is_empty() {
        &any
    } else {
        &*spec.matches
    } {
        for cookies in cookies {
            let mut built = route_match(written);
            built.specificity.cookies = cookies.len();
            built.cookies = cookies.clone();
            let implied = match written.method.as_deref() {
                None if kind == Kind::GRPCRoute => {
                    let calls = grpc_calls(&built);
                    built.specificity.wins_ties = false;
                    Some(calls)
                }
                // A preflight has no cookies, so it cannot be told to be this rule's.
                Some(Method::Http(method))
                    if has_cors && method != "OPTIONS" && cookies.is_empty() =>
                {
                    Some(preflight(&built, method))
                }
                _ => None,
            };
            all.push(built);
            all.extend(implied);
        }
    }
    all.into()
}

/// `matches` in place of the rule's own, each ranking at least as the one that it stands for. None
/// takes every request.
pub fn standing_in(spec: &route::Rule, matches: &[Match]) -> Box<[RouteMatch]> {
    let any = [Match::default()];
    let matches = if matches.is_empty() { &any } else { matches };
    let ranked = |(index, entry): (usize, &Match)| {
        let mut built = route_match(entry);
        if let Some(original) = spec
            .matches
            .get(index)
            .filter(|original| *original != entry)
        {
            built.specificity = built.specificity.max(route_match(original).specificity);
        }
        built
    };
    matches.iter().enumerate().map(ranked).collect()
}

/// A match for every method ties with an HTTPRoute's for `/`. This one gives gRPC and gRPC-Web to
/// the GRPCRoute, so that the other can leave the rest to the HTTPRoute.
fn grpc_calls(any_method: &RouteMatch) -> RouteMatch {
    let content_type = regex("content-type", "application/grpc.*");
    let headers = any_method.headers.iter().cloned().chain([content_type]);
    RouteMatch {
        headers: headers.collect(),
        specificity: Specificity {
            // More than an HTTP method counts.
            method: 2,
            ..any_method.specificity
        },
        origin: Origin::GrpcCalls,
        ..any_method.clone()
    }
}

/// It takes only what Envoy's CORS filter answers itself, so no OPTIONS reaches the backend by it.
fn preflight(original: &RouteMatch, method: &str) -> RouteMatch {
    let others = original.headers.iter().filter(|each| &*each.name != METHOD);
    let own = [
        exact(METHOD, "OPTIONS"),
        exact("access-control-request-method", method),
        regex("origin", ".+"),
    ];
    RouteMatch {
        headers: others.cloned().chain(own).collect(),
        specificity: Specificity {
            wins_ties: false,
            ..original.specificity
        },
        origin: Origin::Preflight,
        ..original.clone()
    }
}

fn exact(name: &str, value: &str) -> NamedValue {
    NamedValue {
        name: name.into(),
        value: value.into(),
        is_regex: false,
    }
}

fn regex(name: &str, pattern: &str) -> NamedValue {
    NamedValue {
        is_regex: true,
        ..exact(name, pattern)
    }
}

fn route_match(spec: &Match) -> RouteMatch {
    let written = spec.path.clone().unwrap_or_default();
    let mut path = written.value.unwrap_or_else(|| "/".into());
    let (path_kind, path_length) = match written.r#type.as_deref() {
        Some("Exact") => (PathKind::Exact, path.len()),
        Some("RegularExpression") => (PathKind::Regex, path.len()),
        _ => (PathKind::Prefix, path.trim_end_matches('/').len()),
    };
    let mut specificity = Specificity {
        path_kind,
        path_length,
        method: 0,
        headers: spec.headers.len(),
        cookies: 0,
        query_parameters: spec.query_params.len(),
        wins_ties: true,
    };
    let mut headers = header_matches(&spec.headers);
    match spec.method.as_deref() {
        Some(Method::Http(method)) => {
            headers.push(exact(METHOD, method));
            specificity.method = 1;
        }
        Some(
            grpc @ Method::Grpc {
                service, method, ..
            },
        ) => {
            path = grpc.path_pattern().unwrap_or_default().into();
            specificity.path_kind = PathKind::Regex;
            specificity.path_length = service.as_ref().map_or(0, String::len);
            specificity.method = method.as_ref().map_or(0, String::len);
        }
        None => {}
    }
    RouteMatch {
        path_kind: specificity.path_kind,
        path,
        headers: headers.into(),
        query_parameters: spec.query_params.iter().map(named_value).collect(),
        cookies: Arc::default(),
        specificity,
        origin: Origin::Written,
    }
}

/// Of several matches on one header, Gateway API counts only the first.
fn header_matches(written: &[NamedMatch]) -> Vec<NamedValue> {
    let (mut seen, mut headers) = (HashSet::new(), Vec::new());
    for header in written {
        if !seen.insert(header.name.to_lowercase()) {
            continue;
        }
        let mut header = named_value(header);
        if header.name.eq_ignore_ascii_case("host") {
            header.name = ":authority".into();
        }
        headers.push(header);
    }
    headers
}

fn named_value(spec: &NamedMatch) -> NamedValue {
    NamedValue {
        name: spec.name.clone(),
        value: spec.value.clone(),
        is_regex: spec.r#type.as_deref() == Some("RegularExpression"),
    }
}
