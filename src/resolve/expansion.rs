//! About how many bytes a route comes to. Envoy needs a rule's action again for each match, and all
//! rules again for each hostname and listener.

use std::sync::Arc;

use crate::model::{
    Cluster, Effects, Rule,
    rule_body::{
        Edits, HeaderEdits, HeaderWrite, HostEdit, PathEdit, RegexRewrite, RouteMatch, RuleBody,
    },
};

/// What each of these costs besides its text.
const HOSTNAME: usize = 768;
/// Each label is one more wildcard to look for.
const LABEL: usize = 96;
const MATCH: usize = 128;
const HEADER: usize = 16;
const BACKEND: usize = 64;
const REDIRECT: usize = 128;
const NAME: usize = 128;
const CLUSTER: usize = 1024;
/// A name that the controller looks up: its task, and its addresses.
const LOOKUP: usize = 4096;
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

/// Of a name for each match under each hostname, which is about as long as `rule` and the hostname.
pub fn of_names(rule: &str, hosts: &[Arc<str>], rules: &[Rule]) -> usize {
    let matches: usize = rules.iter().map(|rule| rule.body.matches.len()).sum();
    let of_host = |host: &Arc<str>| matches * (NAME + rule.len() + host.len());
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
    let settings = cluster.settings();
    let of_policy = settings.naming_bytes().len() + settings.balancing.table_weight;
    let names = (0..cluster.members.len()).filter_map(|member| cluster.names_to_look_up(member));
    CLUSTER
        + LOOKUP * names.flatten().count()
        + cluster.weight()
        + of_policy
        + texts.map(String::len).sum::<usize>()
}

fn of_match(spec: &RouteMatch) -> usize {
    let named = spec
        .headers
        .iter()
        .chain(&spec.query_parameters)
        .chain(spec.cookies.iter());
    let named: usize = named
        .map(|each| HEADER + each.name.len() + each.value.len())
        .sum();
    MATCH + spec.path.len() + named
}

fn of_edits(edits: Option<&Edits>) -> usize {
    let Some(edits) = edits else { return 0 };
    let host = match &edits.host {
        None | Some(HostEdit::Backend) => 0,
        Some(HostEdit::Literal(host)) => host.len(),
        Some(HostEdit::Header(name)) => name.len(),
        Some(HostEdit::FromPath(rewrite)) => of_regex(rewrite),
    };
    let redirect = edits.redirect.as_ref().map_or(0, |redirect| {
        REDIRECT + redirect.host.as_ref().map_or(0, String::len) + of_path(redirect.path.as_ref())
    });
    let answer = edits.answer.as_ref();
    let answer = answer.map_or(0, |answer| answer.body.len() + of_written(&answer.headers));
    let headers = of_headers(&edits.request) + of_headers(&edits.response);
    host + of_path(edits.path.as_ref()) + redirect + answer + headers
}

fn of_path(edit: Option<&PathEdit>) -> usize {
    match edit {
        None => 0,
        Some(PathEdit::Whole(path) | PathEdit::Prefix(path)) => path.len(),
        Some(PathEdit::Matches(rewrite)) => of_regex(rewrite),
    }
}

fn of_regex(rewrite: &RegexRewrite) -> usize {
    rewrite.pattern.len() + rewrite.substitution.len()
}

fn of_headers(edits: &HeaderEdits) -> usize {
    let removed = edits.removed.iter().map(|name| HEADER + name.len());
    of_written(&edits.written) + removed.sum::<usize>()
}

fn of_written(headers: &[HeaderWrite]) -> usize {
    let of_header = |header: &HeaderWrite| HEADER + header.name.len() + header.format.len();
    headers.iter().map(of_header).sum()
}

fn of_effects(effects: &Effects) -> usize {
    let route = &effects.route;
    let filters = route.filters.iter();
    let filters =
        filters.map(|(name, config)| name.len() + config.type_url.len() + config.value.len());
    let rules = route.connection_rules.iter().map(|rules| rules.value.len());
    route.fields.bytes().len() + route.action.bytes().len() + filters.chain(rules).sum::<usize>()
}
