//! A binding's rules as Envoy's routes, encoded once for all of its hostnames.

use std::{cmp::Reverse, sync::Arc};

use envoy_types::pb::envoy::config::route::v3 as pb;
use http::StatusCode;

use super::{actions, filter_row, matches};
use crate::{
    envoy::{Rope, encode},
    model::{
        Binding, Listener, RowFilter, Rule,
        ports::Protocol,
        rule_body::{PathEdit, RouteMatch},
    },
};

/// The number of `VirtualHost.routes`.
const ROUTES: u32 = 3;

/// A shorter action takes less room as a copy than as a shared piece.
const MIN_SHARED_ACTION: usize = 256;

/// For each rule and each of its matches, entries of `VirtualHost.routes`.
type EncodedRules = Arc<[Box<[Rope]>]>;

pub struct EncodedBinding {
    pub binding: Arc<Binding>,
    /// The later it was encoded, the greater.
    pub serial: u64,
    /// All that the encoding takes from the listener.
    origin: (Option<Protocol>, u16),
    rules: EncodedRules,
    under_narrower_hosts: Option<EncodedRules>,
}

impl EncodedBinding {
    /// `sibling` is the same route on another listener, with which it shares what it can.
    pub fn new(
        binding: &Arc<Binding>,
        listener: &Listener,
        row: &[RowFilter],
        sibling: Option<&Self>,
        serial: u64,
    ) -> Self {
        let encode_all = |rules: &[Rule]| {
            let encode = |rule| encode_rule(listener, binding, rule, row).into();
            rules.iter().map(encode).collect()
        };
        let rules = match sibling {
            Some(sibling) if sibling.suits(listener) && sibling.binding.rules == binding.rules => {
                sibling.rules.clone()
            }
            _ => encode_all(&binding.rules),
        };
        Self {
            binding: binding.clone(),
            serial,
            origin: (listener.protocol, listener.port()),
            rules,
            under_narrower_hosts: binding.under_narrower_hosts.as_deref().map(encode_all),
        }
    }

    /// Only a redirect depends on its listener.
    pub fn suits(&self, listener: &Listener) -> bool {
        let redirects = |rule: &Rule| {
            let edits = rule.body.edits.as_ref();
            edits.is_some_and(|edits| edits.redirect.is_some())
        };
        self.origin == (listener.protocol, listener.port())
            || !self.binding.rules.iter().any(redirects)
    }

    /// The same for bindings that share their encoding.
    pub fn address(&self) -> usize {
        Arc::as_ptr(&self.rules).addr()
    }

    fn entries(&self, placement: Placement) -> impl Iterator<Item = Entry<'_>> {
        let binding = &*self.binding;
        let stand_ins = (&binding.under_narrower_hosts, &self.under_narrower_hosts);
        let (rules, encoded) = match (placement, stand_ins) {
            (Placement::NarrowerHost, (Some(rules), Some(encoded))) => (rules, encoded),
            _ => (&binding.rules, &self.rules),
        };
        let matches = rules.iter().flat_map(|rule| &rule.body.matches);
        matches
            .zip(encoded.iter().flatten())
            .map(move |(r#match, routes)| Entry {
                binding,
                r#match,
                routes,
            })
    }
}

/// Whose virtual host a hostname's routes are in.
#[derive(Clone, Copy)]
pub enum Placement {
    OwnHost,
    NarrowerHost,
}

/// One match of one rule.
struct Entry<'a> {
    binding: &'a Binding,
    r#match: &'a RouteMatch,
    routes: &'a Rope,
}

/// The routes of one hostname, in order of precedence.
pub fn in_order(bindings: &[Arc<EncodedBinding>], placement: Placement, keep_order: bool) -> Rope {
    let mut entries: Vec<_> = bindings
        .iter()
        .flat_map(|binding| binding.entries(placement))
        .collect();
    // The sort is stable, so ties keep the order of rules and matches.
    entries.sort_by_key(|entry| {
        let specificity = (!keep_order).then_some(Reverse(entry.r#match.specificity));
        (specificity, entry.binding.seniority(), entry.binding.kind)
    });
    // Only the first of equal matches can ever be reached.
    entries.dedup_by(|later, earlier| later.r#match == earlier.r#match);
    Rope::join(entries.iter().map(|entry| entry.routes.clone()).collect())
}

/// One for each match. A protected route becomes two: itself, for connections whose chain has its
/// filters, and a refusal for the rest.
pub fn encode_rule(
    listener: &Listener,
    binding: &Binding,
    rule: &Rule,
    row: &[RowFilter],
) -> Vec<Rope> {
    let action_for = |spec: &RouteMatch| actions::route(listener, binding, rule, &spec.path);
    let first = action_for(&rule.body.matches[0]);
    let is_needed = |filter: &&RowFilter| {
        filter.protects && first.typed_per_filter_config.contains_key(filter.name)
    };
    let marks: Vec<_> = row
        .iter()
        .filter(is_needed)
        .map(filter_row::has_filter)
        .collect();
    let shared = (!replaces_a_prefix(rule)).then(|| Rope::of(&first));

    let encode_match = |spec: &RouteMatch| {
        let action = shared
            .clone()
            .unwrap_or_else(|| Rope::of(&action_for(spec)));
        let r#match = matches::build(spec);
        if marks.is_empty() {
            return with_action(r#match, action);
        }
        let guarded = pb::RouteMatch {
            filter_state: marks.clone(),
            ..r#match.clone()
        };
        let refusal = pb::Route {
            name: first.name.clone(),
            ..answering(r#match, StatusCode::INTERNAL_SERVER_ERROR)
        };
        Rope::join(vec![with_action(guarded, action), entry(&refusal)])
    };
    rule.body.matches.iter().map(encode_match).collect()
}

/// Then each match has an action of its own.
fn replaces_a_prefix(rule: &Rule) -> bool {
    let Some(edits) = &rule.body.edits else {
        return false;
    };
    let redirected = edits.redirect.iter().flat_map(|redirect| &redirect.path);
    let mut paths = edits.path.iter().chain(redirected);
    paths.any(|edit| matches!(edit, PathEdit::ReplacePrefix(_)))
}

fn with_action(r#match: pb::RouteMatch, action: Rope) -> Rope {
    let start = encode(&pb::Route {
        r#match: Some(r#match),
        ..Default::default()
    });
    if action.length() < MIN_SHARED_ACTION {
        Rope::field(ROUTES, &[start, action.to_vec()].concat(), Vec::new())
    } else {
        Rope::field(ROUTES, &start, vec![action])
    }
}

/// As an entry of `VirtualHost.routes`.
pub fn entry(route: &pb::Route) -> Rope {
    Rope::field(ROUTES, &encode(route), Vec::new())
}

pub fn answering(r#match: pb::RouteMatch, status: StatusCode) -> pb::Route {
    pb::Route {
        r#match: Some(r#match),
        action: Some(actions::answer(status)),
        ..Default::default()
    }
}
