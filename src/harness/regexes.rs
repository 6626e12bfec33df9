//! `re2::check` against real Envoy, on generated patterns.

use std::collections::BTreeSet;

use envoy_types::pb::envoy::{
    config::{
        listener::v3::{Filter, FilterChain, filter::ConfigType},
        route::v3::{
            DirectResponseAction, Route, RouteConfiguration, RouteMatch, VirtualHost,
            route::Action, route_match::PathSpecifier,
        },
    },
    extensions::filters::network::http_connection_manager::v3::{
        HttpConnectionManager, http_connection_manager::RouteSpecifier,
    },
};
use fastrand::Rng;

use super::verdicts::{assert_agreement, has_envoys, taken_by_all};
use crate::{
    envoy::{any, regex},
    re2,
};

const PATTERNS: usize = 3000;

/// Each list is split at its spaces, and has both what RE2 knows and what it does not.
const CHARACTERS: &str = r"a z A 0 9 / . - - _ : ^ $ , } ] é ë я 中 😀 \. \- \] \\ \_ \n \a \v \e \é
    \0 \08 \1 \12 \377 \400 \8 \x41 \xe9 \xff \x4 \xg1 \x{41} \x{00ff} \x{100} \x{} \x{4 \u0041
    \d \W \s \h \b \B \A \z \Z \C \E \pL \PN \pX \p{Lu} \p{^Greek} \P{Any} \p{Lc} \p{greek} \p{L";
const CLASS_MEMBERS: &str = r"a-z 0-9 z-a \w-. a-\d +-- а-я ë-é \xe9-ë a-é-z é-\xff [ [: :] && [:alpha:]
    [:^word:] [:letter:] [::] \Q";
const OPENINGS: &str = "( ( ( ( (?: (?: (?i: (?-s: (?imsU-i: (?-: (?i-: (?--i: (?x: (?P<a> (?<a_1> \
    (?P<1> (?P<> (?P<a-b> (?P<é> (?<ê> (?P=a (?'a' (?= (?! (?<= (?<! (?# (?>";
const REPETITIONS: &str = "* + ? *? +? ?? *+ {0} {1} {2} {2,} {0,} {2,5}? {5,2} {10} {11} {100} \
    {,3} {01} {1,02} {1000} {1001} {0,1001} {999999999} {1000000000} {2 {a}";
const STRAYS: &str = r"| | ( ) [ { \ * (?i) (?) (?-) (? \Q \Q\E \Q(*\E \Q\\E \p";

fn pick(random: &mut Rng, list: &'static str) -> &'static str {
    let items: Vec<_> = list.split_whitespace().collect();
    items[random.usize(..items.len())]
}

fn class(random: &mut Rng) -> String {
    let negation = if random.u8(..4) == 0 { "^" } else { "" };
    let members: String = (0..random.u8(1..4))
        .map(|_| match random.u8(..3) {
            0 => pick(random, CLASS_MEMBERS),
            1 => pick(random, CHARACTERS),
            _ => pick(random, "a z - ] ^ é"),
        })
        .collect();
    format!("[{negation}{members}]")
}

fn pattern(random: &mut Rng, depth: u8) -> String {
    let mut text = String::new();
    for _ in 0..random.u8(1..3) {
        match random.u8(..10) {
            0..3 if depth > 0 => {
                text += pick(random, OPENINGS);
                text += &pattern(random, depth - 1);
                text += ")";
            }
            0..4 => text += "a",
            4..6 => text += pick(random, CHARACTERS),
            6..9 => text += &class(random),
            _ => text += pick(random, STRAYS),
        }
        while random.u8(..4) == 0 {
            text += pick(random, REPETITIONS);
        }
    }
    text
}

/// Where chance seldom goes.
fn edges() -> Vec<String> {
    let mut edges = vec![
        r"/u/[\w-.]+".into(),
        r"/[\x{4e00}-\x{9fff}]+".into(),
        format!("{}a{}", "(".repeat(2000), ")".repeat(2000)),
        // The largest that we pass.
        ".{1000}".repeat(19),
        r"(?i)\PL{99}".into(),
    ];
    for inner in ["{0}", "{10}", "{10,}", "{1,11}", "*"] {
        for outer in ["{0}", "{100}", "{0,101}", "{100,}", "+"] {
            edges.push(format!("(a{inner}|b){outer}"));
            edges.push(format!("a{inner}(?i){outer}"));
        }
    }
    let names = re2::UNICODE_CLASSES.split(' ');
    edges.extend(names.map(|name| format!(r"\p{{{name}}}")));
    edges
}

fn routing_by(pattern: &str) -> FilterChain {
    let route = Route {
        r#match: Some(RouteMatch {
            path_specifier: Some(PathSpecifier::SafeRegex(regex(pattern))),
            ..Default::default()
        }),
        action: Some(Action::DirectResponse(DirectResponseAction {
            status: 200,
            ..Default::default()
        })),
        ..Default::default()
    };
    let table = RouteConfiguration {
        virtual_hosts: vec![VirtualHost {
            name: "all".into(),
            domains: vec!["*".into()],
            routes: vec![route],
            ..Default::default()
        }],
        ..Default::default()
    };
    let manager = HttpConnectionManager {
        stat_prefix: "http".into(),
        route_specifier: Some(RouteSpecifier::RouteConfig(table)),
        ..Default::default()
    };
    FilterChain {
        filters: vec![Filter {
            name: "http".into(),
            config_type: Some(ConfigType::TypedConfig(any(&manager))),
        }],
        ..Default::default()
    }
}

#[test]
fn we_pass_the_patterns_that_envoy_takes_and_no_others() {
    if !has_envoys() {
        return;
    }
    let mut random = Rng::with_seed(1);
    let mut patterns = BTreeSet::from_iter(edges());
    while patterns.len() < PATTERNS {
        let pattern = pattern(&mut random, 2);
        // The limit on size is ours alone.
        if !re2::check(&pattern).is_err_and(|error| error.ends_with("too large")) {
            patterns.insert(pattern);
        }
    }
    let patterns = Vec::from_iter(patterns);
    let ours: Vec<_> = patterns
        .iter()
        .map(|text| re2::check(text).is_ok())
        .collect();
    let envoys = taken_by_all(patterns.iter().map(|text| routing_by(text)));
    assert_agreement(&patterns, &ours, &envoys);
}
