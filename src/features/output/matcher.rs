//! Short forms for Envoy's generic matcher, with which some filters choose what to do.

use envoy_types::pb::{
    envoy::{
        extensions::matching::{
            common_inputs::network::v3::{FilterStateInput, SourceIpInput},
            input_matchers::ip::v3::Ip,
        },
        r#type::matcher::v3::{HttpRequestHeaderMatchInput, HttpResponseHeaderMatchInput},
    },
    google::protobuf::Any,
    xds::{
        core::v3::TypedExtensionConfig,
        r#type::matcher::v3::{
            Matcher, RegexMatcher, StringMatcher,
            matcher::{
                MatcherList, MatcherTree, MatcherType, OnMatch,
                matcher_list::{
                    FieldMatcher, Predicate,
                    predicate::{MatchType, PredicateList, SinglePredicate, single_predicate},
                },
                matcher_tree::{MatchMap, TreeType},
                on_match,
            },
            regex_matcher::{EngineType, GoogleRe2},
            string_matcher::MatchPattern,
        },
    },
};
use ipnet::IpNet;

use crate::envoy::{any, cidr_range};

/// Envoy finds an extension by its type, but requires a name too.
pub fn extension(name: &str, config: Any) -> TypedExtensionConfig {
    TypedExtensionConfig {
        name: name.into(),
        typed_config: Some(config),
    }
}

/// It must match the whole value.
pub fn regex(pattern: String) -> MatchPattern {
    MatchPattern::SafeRegex(RegexMatcher {
        regex: pattern,
        engine_type: Some(EngineType::GoogleRe2(GoogleRe2 {})),
    })
}

pub fn input_matches(input: Any, pattern: MatchPattern) -> Predicate {
    text_matches(input, pattern, false)
}

fn text_matches(input: Any, pattern: MatchPattern, ignore_case: bool) -> Predicate {
    let value = StringMatcher {
        match_pattern: Some(pattern),
        ignore_case,
    };
    let single = SinglePredicate {
        input: Some(extension("input", input)),
        matcher: Some(single_predicate::Matcher::ValueMatch(value)),
    };
    predicate(MatchType::SinglePredicate(single))
}

pub fn response_header_matches(name: &str, pattern: MatchPattern) -> Predicate {
    let input = HttpResponseHeaderMatchInput {
        header_name: name.to_ascii_lowercase(),
    };
    input_matches(any(&input), pattern)
}

fn request_header(name: &str) -> Any {
    any(&HttpRequestHeaderMatchInput {
        header_name: name.to_ascii_lowercase(),
    })
}

pub fn request_header_matches(name: &str, pattern: MatchPattern) -> Predicate {
    input_matches(request_header(name), pattern)
}

/// In any case.
pub fn request_header_is_like(name: &str, value: String) -> Predicate {
    text_matches(request_header(name), MatchPattern::Exact(value), true)
}

/// For an input that is not text, or a matcher that is an extension.
pub fn input_satisfies(input: Any, matcher: Any) -> Predicate {
    let custom = extension("matcher", matcher);
    let single = SinglePredicate {
        input: Some(extension("input", input)),
        matcher: Some(single_predicate::Matcher::CustomMatch(custom)),
    };
    predicate(MatchType::SinglePredicate(single))
}

/// Of one range or more. The address is the one that `clientIPDetection` has found.
pub fn client_in(ranges: &[IpNet]) -> Predicate {
    let addresses = Ip {
        cidr_ranges: ranges.iter().map(cidr_range).collect(),
        stat_prefix: "client_ip".into(),
    };
    input_satisfies(any(&SourceIpInput {}), any(&addresses))
}

fn predicate(match_type: MatchType) -> Predicate {
    Predicate {
        match_type: Some(match_type),
    }
}

pub fn unless(is_inverted: bool, inner: Predicate) -> Predicate {
    if is_inverted {
        predicate(MatchType::NotMatcher(Box::new(inner)))
    } else {
        inner
    }
}

/// Of one predicate or more.
pub fn all_of(predicates: Vec<Predicate>) -> Predicate {
    joined(predicates, MatchType::AndMatcher)
}

/// Of one predicate or more.
pub fn any_of(predicates: Vec<Predicate>) -> Predicate {
    joined(predicates, MatchType::OrMatcher)
}

fn joined(mut predicates: Vec<Predicate>, join: fn(PredicateList) -> MatchType) -> Predicate {
    // Envoy rejects a list of one.
    if predicates.len() == 1 {
        return predicates.remove(0);
    }
    predicate(join(PredicateList {
        predicate: predicates,
    }))
}

pub fn acting(action: Any) -> OnMatch {
    OnMatch {
        on_match: Some(on_match::OnMatch::Action(extension("action", action))),
        keep_matching: false,
    }
}

pub fn asking(matcher: Matcher) -> OnMatch {
    OnMatch {
        on_match: Some(on_match::OnMatch::Matcher(Box::new(matcher))),
        keep_matching: false,
    }
}

/// Takes the action of the first predicate that holds.
pub fn first_of(cases: Vec<(Predicate, Any)>) -> Matcher {
    let case = |(predicate, action)| (predicate, acting(action));
    first_or_else(cases.into_iter().map(case).collect(), None)
}

pub fn first_or_else(cases: Vec<(Predicate, OnMatch)>, otherwise: Option<OnMatch>) -> Matcher {
    let entry = |(predicate, on_match)| FieldMatcher {
        predicate: Some(predicate),
        on_match: Some(on_match),
    };
    let matchers: Vec<_> = cases.into_iter().map(entry).collect();
    Matcher {
        // Envoy rejects an empty list.
        matcher_type: (!matchers.is_empty())
            .then_some(MatcherType::MatcherList(MatcherList { matchers })),
        on_no_match: otherwise.map(Box::new),
    }
}

pub fn filter_state(key: &str) -> Any {
    any(&FilterStateInput {
        key: key.into(),
        ..Default::default()
    })
}

/// Chooses by the text under `key` in a request's filter state. Joined, such matchers make one map.
pub fn by_name(key: &str, cases: impl IntoIterator<Item = (String, OnMatch)>) -> Matcher {
    let tree = MatcherTree {
        input: Some(extension("policy", filter_state(key))),
        tree_type: Some(TreeType::ExactMatchMap(MatchMap {
            map: cases.into_iter().collect(),
        })),
    };
    Matcher {
        matcher_type: Some(MatcherType::MatcherTree(tree)),
        on_no_match: None,
    }
}
