//! A rule's matches, edits and weights, read once for all the listeners that serve it.

use std::{collections::HashSet, sync::Arc};

use super::checks;
use crate::{
    api::route::{self, Filter, HeaderFilter, Match, Method, NamedMatch, PathModifier},
    field_error::FieldError,
    model::rule_body::{
        Edits, HeaderEdits, HeaderWrite, NamedValue, PathEdit, PathKind, Redirect, RouteMatch,
        RuleBody, Share, Specificity,
    },
};

pub struct ReadRule<'a> {
    pub index: usize,
    pub spec: &'a route::Rule,
    /// If a match is invalid, this has the widened ones.
    pub body: Arc<RuleBody>,
    pub invalid_match: Option<InvalidMatch>,
}

pub struct InvalidMatch {
    pub error: FieldError,
    pub widened: Box<[Match]>,
}

pub fn read(index: usize, spec: &route::Rule) -> ReadRule<'_> {
    let invalid_match = checks::matches(&spec.matches)
        .err()
        .map(|error| InvalidMatch {
            error,
            widened: spec.matches.iter().map(checks::widened).collect(),
        });
    let matches = match &invalid_match {
        Some(invalid) => &invalid.widened[..],
        None => &spec.matches[..],
    };
    ReadRule {
        index,
        spec,
        body: Arc::new(body(spec, matches)),
        invalid_match,
    }
}

/// For a rule whose matches have passed our checks, but not Envoy's. Any of them may be at fault.
pub fn with_rejected_matches<'a>(rule: &ReadRule<'a>, error: FieldError) -> ReadRule<'a> {
    let widened: Box<_> = rule
        .spec
        .matches
        .iter()
        .map(checks::by_path_alone)
        .collect();
    ReadRule {
        index: rule.index,
        spec: rule.spec,
        body: Arc::new(body(rule.spec, &widened)),
        invalid_match: Some(InvalidMatch { error, widened }),
    }
}

/// With `matches` in place of the rule's own, each ranking at least as the one that it stands for.
/// None takes every request.
pub fn body(spec: &route::Rule, matches: &[Match]) -> RuleBody {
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
    let share = |backend: &route::BackendRef| Share {
        weight: backend.weight.unwrap_or(1),
        edits: edits(&backend.filters),
    };
    RuleBody {
        name: spec.name.clone(),
        matches: matches.iter().enumerate().map(ranked).collect(),
        edits: edits(&spec.filters),
        shares: spec.backend_refs.iter().map(share).collect(),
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
        query_parameters: spec.query_params.len(),
    };
    let mut headers = header_matches(&spec.headers);
    match spec.method.as_deref() {
        Some(Method::Http(method)) => {
            headers.push(NamedValue {
                name: ":method".into(),
                value: method.as_str().into(),
                is_regex: false,
            });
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
        specificity,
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

fn edits(filters: &[Filter]) -> Option<Box<Edits>> {
    if filters.is_empty() {
        return None;
    }
    let rewrite = filters
        .iter()
        .find_map(|filter| filter.url_rewrite.as_deref());
    let redirect = filters
        .iter()
        .find_map(|filter| filter.request_redirect.as_deref());
    Some(Box::new(Edits {
        request: header_edits(
            filters
                .iter()
                .filter_map(|filter| filter.request_header_modifier.as_deref()),
        ),
        response: header_edits(
            filters
                .iter()
                .filter_map(|filter| filter.response_header_modifier.as_deref()),
        ),
        host: rewrite.and_then(|rewrite| rewrite.hostname.clone()),
        path: rewrite
            .and_then(|rewrite| rewrite.path.as_ref())
            .map(path_edit),
        redirect: redirect.map(|redirect| Redirect {
            scheme: redirect.scheme.clone(),
            host: redirect.hostname.clone(),
            port: redirect.port,
            path: redirect.path.as_ref().map(path_edit),
            status: redirect.status_code,
        }),
    }))
}

fn header_edits<'a>(filters: impl Iterator<Item = &'a HeaderFilter>) -> HeaderEdits {
    let mut edits = HeaderEdits::default();
    for filter in filters {
        for (headers, appends) in [(&filter.set, false), (&filter.add, true)] {
            let write = |header: &route::Header| HeaderWrite {
                name: header.name.clone(),
                value: header.value.clone(),
                appends,
            };
            edits.written.extend(headers.iter().map(write));
        }
        edits.removed.extend_from_slice(&filter.remove);
    }
    edits
}

fn path_edit(path: &PathModifier) -> PathEdit {
    match &path.replace_full_path {
        Some(whole) => PathEdit::ReplaceAll(whole.clone()),
        None => PathEdit::ReplacePrefix(path.replace_prefix_match.clone().unwrap_or_default()),
    }
}
