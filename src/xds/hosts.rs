//! Virtual hosts: which listener a hostname belongs to, and its routes in order of precedence.

use std::{cmp::Reverse, collections::HashSet, sync::Arc};

use envoy_types::pb::envoy::{
    config::route::v3::{
        route_match::PathSpecifier,
        {self as pb},
    },
    r#type::matcher::v3::{StringMatcher, string_matcher::MatchPattern},
};

use super::{
    actions,
    proto::{exactly, matching, regex},
};
use crate::{
    api::route::{Match, Method, NamedMatch},
    model::{Listener, Proxy, READY_TABLE, covering_hosts, covers, ports::Protocol},
};

/// HTTP listeners on a port share a route table. An HTTPS listener has its own, so that a request
/// cannot use one listener's handshake to reach another's routes.
pub fn table_name(listener: &Listener) -> String {
    if listener.protocol == Some(Protocol::Https) {
        format!("https/{}/{}", listener.spec.port, listener.host())
    } else {
        format!("http/{}", listener.spec.port)
    }
}

pub fn ready_table() -> pb::RouteConfiguration {
    let r#match = Some(pb::RouteMatch {
        path_specifier: Some(PathSpecifier::Path("/ready".into())),
        ..Default::default()
    });
    let routes = vec![pb::Route {
        r#match,
        action: Some(actions::answer(200)),
        ..Default::default()
    }];
    let host = pb::VirtualHost {
        name: READY_TABLE.into(),
        domains: vec!["*".into()],
        routes,
        ..Default::default()
    };
    pb::RouteConfiguration {
        name: READY_TABLE.into(),
        virtual_hosts: vec![host],
        ..Default::default()
    }
}

/// Of the listeners on one port, the one that a hostname belongs to: the most specific.
pub fn owner<'a>(sharers: &[&'a Listener], host: &str) -> Option<&'a Listener> {
    let covering = sharers
        .iter()
        .copied()
        .filter(|listener| covers(listener.host(), host));
    covering.max_by_key(|listener| (!listener.host().starts_with('*'), listener.host().len()))
}

/// The virtual host for `host` in the table that `listener` uses, if it needs one.
pub fn build(
    proxy: &Proxy,
    listener: &Listener,
    sharers: &[&Listener],
    host: &str,
    keep_order: bool,
) -> Option<pb::VirtualHost> {
    let owner = owner(sharers, host)?;
    // A listener's own hostname always has one, or its requests would fall to a wider listener.
    let is_boundary = owner.host() == host;
    let routes = if table_name(owner) != table_name(listener) {
        is_boundary.then(|| {
            vec![pb::Route {
                r#match: Some(matcher(&Match::default())),
                action: Some(actions::answer(421)),
                ..Default::default()
            }]
        })?
    } else {
        (is_boundary || proxy.hosts.contains_key(&(owner.id.clone(), host.into())))
            .then(|| routes(proxy, owner, host, keep_order))?
    };
    Some(pb::VirtualHost {
        name: host.into(),
        domains: vec![host.into()],
        routes,
        ..Default::default()
    })
}

fn routes(proxy: &Proxy, listener: &Listener, host: &str, keep_order: bool) -> Vec<pb::Route> {
    let everything = [Match::default()];
    let mut entries = Vec::new();
    let mut seen = HashSet::new();
    // Routes for wider hostnames still apply, after those for this one.
    for (width, host) in covering_hosts(host).iter().enumerate() {
        let bindings = proxy
            .hosts
            .get(&(listener.id.clone(), host.as_str().into()))
            .into_iter()
            .flatten();
        for binding in bindings.filter(|binding| seen.insert(Arc::as_ptr(binding))) {
            for rule in &binding.rules {
                let matches = rule
                    .widened
                    .as_ref()
                    .unwrap_or(&binding.route.spec.rules[rule.index].matches);
                entries.extend(
                    if matches.is_empty() {
                        &everything[..]
                    } else {
                        matches
                    }
                    .iter()
                    .map(|matcher| (width, binding, rule, matcher)),
                );
            }
        }
    }
    // The sort is stable, so ties keep the order of rules and matches.
    entries.sort_by_key(|(width, binding, _, matcher)| {
        (
            *width,
            (!keep_order).then(|| Reverse(specificity(matcher))),
            binding.route.meta.seniority(),
            binding.kind,
        )
    });
    // Only the first of equal matches can ever be reached.
    entries.dedup_by(|later, earlier| later.3 == earlier.3);
    entries
        .into_iter()
        .map(|(_, binding, rule, spec)| pb::Route {
            r#match: Some(matcher(spec)),
            ..actions::route(listener, binding, rule, path(spec).1)
        })
        .collect()
}

fn path(matcher: &Match) -> (&str, &str) {
    let path = matcher.path.as_ref();
    (
        path.and_then(|path| path.r#type.as_deref())
            .unwrap_or("PathPrefix"),
        path.and_then(|path| path.value.as_deref()).unwrap_or("/"),
    )
}

/// Gateway API's precedence. It leaves regular expressions open; they come before prefixes, as in
/// Envoy Gateway, or a catch-all `/` would hide them.
fn specificity(matcher: &Match) -> [usize; 5] {
    let length = |part: &Option<String>| part.as_ref().map_or(0, String::len);
    let (rank, first, second) = match (matcher.method.as_deref(), path(matcher)) {
        (
            Some(Method::Grpc {
                service, method, ..
            }),
            _,
        ) => (1, length(service), length(method)),
        (method, ("Exact", value)) => (2, value.len(), method.is_some().into()),
        (method, ("RegularExpression", value)) => (1, value.len(), method.is_some().into()),
        (method, (_, value)) => (
            0,
            value.trim_end_matches('/').len(),
            method.is_some().into(),
        ),
    };
    [
        rank,
        first,
        second,
        matcher.headers.len(),
        matcher.query_params.len(),
    ]
}

pub fn header_matcher(name: &str, value: StringMatcher) -> pb::HeaderMatcher {
    pb::HeaderMatcher {
        name: name.into(),
        header_match_specifier: Some(pb::header_matcher::HeaderMatchSpecifier::StringMatch(value)),
        ..Default::default()
    }
}

fn value_matcher(spec: &NamedMatch) -> StringMatcher {
    if spec.r#type.as_deref() == Some("RegularExpression") {
        matching(MatchPattern::SafeRegex(regex(&spec.value)))
    } else {
        exactly(&spec.value)
    }
}

fn matcher(spec: &Match) -> pb::RouteMatch {
    let mut names = HashSet::new();
    let distinct = spec
        .headers
        .iter()
        .filter(|header| names.insert(header.name.to_lowercase()));
    let mut headers: Vec<_> = distinct
        .map(|header| {
            header_matcher(
                if header.name.eq_ignore_ascii_case("host") {
                    ":authority"
                } else {
                    &header.name
                },
                value_matcher(header),
            )
        })
        .collect();
    if let Some(Method::Http(method)) = spec.method.as_deref() {
        headers.push(header_matcher(":method", exactly(method)));
    }
    let query_parameters = spec
        .query_params
        .iter()
        .map(|parameter| pb::QueryParameterMatcher {
            name: parameter.name.to_string(),
            query_parameter_match_specifier: Some(
                pb::query_parameter_matcher::QueryParameterMatchSpecifier::StringMatch(
                    value_matcher(parameter),
                ),
            ),
        });
    let path = match (
        spec.method.as_deref().and_then(Method::path_pattern),
        path(spec),
    ) {
        (Some(pattern), _) => PathSpecifier::SafeRegex(regex(&pattern)),
        (_, ("Exact", value)) => PathSpecifier::Path(value.into()),
        (_, ("RegularExpression", value)) => PathSpecifier::SafeRegex(regex(value)),
        (_, (_, value)) => match value.trim_end_matches('/') {
            "" => PathSpecifier::Prefix("/".into()),
            prefix => PathSpecifier::PathSeparatedPrefix(prefix.into()),
        },
    };
    pb::RouteMatch {
        path_specifier: Some(path),
        headers,
        query_parameters: query_parameters.collect(),
        ..Default::default()
    }
}
