//! About how many bytes a route comes to. Envoy needs a rule's action again for each match, and all
//! rules again for each hostname and listener.

use std::sync::Arc;

use crate::model::{
    Cluster, Effects, Rule,
    rule_body::{Edits, HeaderEdits, PathEdit, RouteMatch, RuleBody},
};

/// What each of these costs besides its text.
const HOSTNAME: usize = 768;
/// Each label is one more wildcard to look for.
const LABEL: usize = 96;
const MATCH: usize = 128;
const HEADER: usize = 16;
const BACKEND: usize = 64;
const CLUSTER: usize = 1024;
/// What the controller holds of each, once for all hostnames: as written, resolved and encoded.
const HELD_RULE: usize = 256;
const HELD_MATCH: usize = 384;

/// The part of a route that does not grow with its hostnames and listeners.
pub fn held<'a>(bodies: impl Iterator<Item = &'a RuleBody>) -> usize {
    bodies
        .map(|body| HELD_RULE + HELD_MATCH * body.matches.len())
        .sum()
}

/// Of a route on one listener, whose rules come to `rules` for each hostname.
pub fn on_hosts(hosts: &[Arc<str>], rules: usize) -> usize {
    let of_host = |host: &Arc<str>| HOSTNAME + LABEL * host.split('.').count() + rules;
    hosts.iter().map(of_host).sum()
}

pub fn of_rules(rules: &[Rule]) -> usize {
    let of_rule = |rule: &Rule| {
        let effects = rule.action.iter().flat_map(|action| &action.effects);
        let per_match: usize = effects.map(|effects| of_effects(effects)).sum();
        of_body(&rule.body) + per_match * rule.body.matches.len()
    };
    rules.iter().map(of_rule).sum()
}

/// What is known of a rule before its references and policies are looked up.
pub fn of_body(body: &RuleBody) -> usize {
    let shares = body
        .shares
        .iter()
        .map(|share| BACKEND + of_edits(share.edits.as_deref()));
    let action = of_edits(body.edits.as_deref()) + shares.sum::<usize>();
    body.matches
        .iter()
        .map(|spec| of_match(spec) + action)
        .sum()
}

pub fn of_cluster(cluster: &Cluster) -> usize {
    let tls = cluster.tls().into_iter();
    let texts = tls.flat_map(|tls| tls.ca.iter().chain(&tls.dns_names).chain(&tls.uris));
    CLUSTER + texts.map(String::len).sum::<usize>()
}

fn of_match(spec: &RouteMatch) -> usize {
    let named = spec.headers.iter().chain(&spec.query_parameters);
    let named: usize = named
        .map(|each| HEADER + each.name.len() + each.value.len())
        .sum();
    MATCH + spec.path.len() + named
}

fn of_edits(edits: Option<&Edits>) -> usize {
    let Some(edits) = edits else { return 0 };
    let redirect = edits.redirect.iter();
    let hosts = edits
        .host
        .iter()
        .chain(redirect.clone().flat_map(|redirect| &redirect.host));
    let paths = edits
        .path
        .iter()
        .chain(redirect.flat_map(|redirect| &redirect.path));
    let paths = paths.map(|(PathEdit::ReplaceAll(path) | PathEdit::ReplacePrefix(path))| path);
    let texts: usize = hosts.chain(paths).map(String::len).sum();
    texts + of_headers(&edits.request) + of_headers(&edits.response)
}

fn of_headers(edits: &HeaderEdits) -> usize {
    let written = edits
        .written
        .iter()
        .map(|header| header.name.len() + header.value.len());
    let removed = edits.removed.iter().map(String::len);
    written.chain(removed).map(|text| HEADER + text).sum()
}

fn of_effects(effects: &Effects) -> usize {
    let route = &effects.route;
    let filters = route.filters.iter();
    let filters =
        filters.map(|(name, config)| name.len() + config.type_url.len() + config.value.len());
    route.action.bytes().len() + filters.sum::<usize>()
}
