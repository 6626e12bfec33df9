//! Virtual hosts: which listener a hostname belongs to, and its routes in order of precedence.

use std::{cmp::Reverse, collections::HashSet, sync::Arc};

use envoy_types::pb::envoy::config::route::v3::{
    route_match::PathSpecifier,
    {self as pb},
};
use http::StatusCode;

use super::{actions, filter_row, matches};
use crate::model::{
    Binding, Listener, Proxy, READY_TABLE, RowFilter, Rule, covering_hosts, covers,
    ports::Protocol, rule_body::RouteMatch,
};

/// HTTP listeners on a port share a route table. An HTTPS listener has its own, so that a request
/// cannot use one listener's handshake to reach another's routes.
pub fn table_name(listener: &Listener) -> String {
    if listener.protocol == Some(Protocol::Https) {
        format!("https/{}/{}", listener.port(), listener.host())
    } else {
        format!("http/{}", listener.port())
    }
}

pub fn ready_table() -> pb::RouteConfiguration {
    let routes = vec![answering(
        matches::by_path(PathSpecifier::Path("/ready".into())),
        StatusCode::OK,
    )];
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

fn answering(r#match: pb::RouteMatch, status: StatusCode) -> pb::Route {
    pb::Route {
        r#match: Some(r#match),
        action: Some(actions::answer(status)),
        ..Default::default()
    }
}

/// Of the listeners on one port, the one that a hostname belongs to: the most specific.
pub fn owner<'a>(on_port: &[&'a Listener], host: &str) -> Option<&'a Listener> {
    if let Some(exact) = on_port.iter().find(|listener| listener.host() == host) {
        return Some(exact);
    }
    let wildcards = on_port
        .iter()
        .copied()
        .filter(|listener| covers(listener.host(), host));
    wildcards.max_by_key(|listener| listener.host().len())
}

/// The virtual host for `host` in the table that `listener` uses, if it needs one.
pub fn build(
    proxy: &Proxy,
    listener: &Listener,
    on_port: &[&Listener],
    host: &str,
    keep_order: bool,
) -> Option<pb::VirtualHost> {
    let owner = owner(on_port, host)?;
    let is_in_this_table = table_name(owner) == table_name(listener);
    // A listener's own hostname always has one, or its requests would fall to a wider listener.
    let is_listeners_own = owner.host() == host;
    let has_routes = proxy.hosts.contains_key(&(owner.id.clone(), host.into()));
    let routes = if is_in_this_table && (is_listeners_own || has_routes) {
        routes(proxy, owner, host, keep_order)
    } else if is_listeners_own {
        vec![answering(
            matches::by_path(PathSpecifier::Prefix("/".into())),
            StatusCode::MISDIRECTED_REQUEST,
        )]
    } else {
        return None;
    };
    Some(pb::VirtualHost {
        name: host.into(),
        domains: vec![host.into()],
        routes,
        ..Default::default()
    })
}

/// One match of one rule.
struct Entry<'a> {
    /// 0 for a route that has the virtual host's own hostname, and more for each wider one.
    host_width: usize,
    binding: &'a Binding,
    rule: &'a Rule,
    r#match: &'a RouteMatch,
}

fn routes(proxy: &Proxy, listener: &Listener, host: &str, keep_order: bool) -> Vec<pb::Route> {
    let mut entries = entries(proxy, listener, host);
    // The sort is stable, so ties keep the order of rules and matches.
    entries.sort_by_key(|entry| {
        let specificity = if keep_order {
            None
        } else {
            Some(Reverse(entry.r#match.specificity))
        };
        (
            entry.host_width,
            specificity,
            entry.binding.seniority(),
            entry.binding.kind,
        )
    });
    // Only the first of equal matches can ever be reached.
    entries.dedup_by(|later, earlier| later.r#match == earlier.r#match);
    let mut routes = Vec::with_capacity(entries.len());
    for entry in entries {
        let route = actions::route(listener, entry.binding, entry.rule, &entry.r#match.path);
        push_guarded(
            &mut routes,
            route,
            matches::build(entry.r#match),
            proxy.frame.filter_row,
        );
    }
    routes
}

/// Routes for wider hostnames apply too.
fn entries<'a>(proxy: &'a Proxy, listener: &Listener, host: &str) -> Vec<Entry<'a>> {
    let (mut entries, mut seen) = (Vec::new(), HashSet::new());
    for (host_width, host) in covering_hosts(host).iter().enumerate() {
        let bindings = proxy
            .hosts
            .get(&(listener.id.clone(), host.as_str().into()))
            .into_iter()
            .flatten();
        for binding in bindings.filter(|binding| seen.insert(Arc::as_ptr(binding))) {
            for rule in &binding.rules {
                entries.extend(rule.body.matches.iter().map(|r#match| Entry {
                    host_width,
                    binding,
                    rule,
                    r#match,
                }));
            }
        }
    }
    entries
}

/// A protected route becomes two: itself, for connections whose chain has its filters, and a
/// refusal for the rest.
fn push_guarded(
    routes: &mut Vec<pb::Route>,
    route: pb::Route,
    r#match: pb::RouteMatch,
    row: &[RowFilter],
) {
    let is_needed = |filter: &&RowFilter| {
        filter.protects && route.typed_per_filter_config.contains_key(filter.name)
    };
    let filter_state: Vec<_> = row
        .iter()
        .filter(is_needed)
        .map(filter_row::has_filter)
        .collect();
    if filter_state.is_empty() {
        routes.push(pb::Route {
            r#match: Some(r#match),
            ..route
        });
        return;
    }
    let refusal = pb::Route {
        name: route.name.clone(),
        ..answering(r#match.clone(), StatusCode::INTERNAL_SERVER_ERROR)
    };
    routes.push(pb::Route {
        r#match: Some(pb::RouteMatch {
            filter_state,
            ..r#match
        }),
        ..route
    });
    routes.push(refusal);
}
