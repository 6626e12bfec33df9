//! Short forms for Envoy's generic matcher, with which some filters choose what to do.

use envoy_types::pb::{
    envoy::r#type::matcher::v3::HttpResponseHeaderMatchInput,
    google::protobuf::Any,
    xds::{
        core::v3::TypedExtensionConfig,
        r#type::matcher::v3::{
            Matcher, RegexMatcher, StringMatcher,
            matcher::{
                MatcherList, MatcherType, OnMatch,
                matcher_list::{
                    FieldMatcher, Predicate,
                    predicate::{MatchType, PredicateList, SinglePredicate, single_predicate},
                },
                on_match,
            },
            regex_matcher::{EngineType, GoogleRe2},
            string_matcher::MatchPattern,
        },
    },
};

use crate::envoy::any;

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
    let value = StringMatcher {
        match_pattern: Some(pattern),
        ignore_case: false,
    };
    let single = SinglePredicate {
        input: Some(extension("input", input)),
        matcher: Some(single_predicate::Matcher::ValueMatch(value)),
    };
    Predicate {
        match_type: Some(MatchType::SinglePredicate(single)),
    }
}

pub fn response_header_matches(name: &str, pattern: MatchPattern) -> Predicate {
    let input = HttpResponseHeaderMatchInput {
        header_name: name.to_ascii_lowercase(),
    };
    input_matches(any(&input), pattern)
}

/// Of one predicate or more.
pub fn all_of(mut predicates: Vec<Predicate>) -> Predicate {
    // Envoy rejects a list of one.
    if predicates.len() == 1 {
        return predicates.remove(0);
    }
    let list = PredicateList {
        predicate: predicates,
    };
    Predicate {
        match_type: Some(MatchType::AndMatcher(list)),
    }
}

/// Takes the action of the first predicate that holds.
pub fn first_of(cases: Vec<(Predicate, Any)>) -> Matcher {
    let entry = |(predicate, action)| FieldMatcher {
        predicate: Some(predicate),
        on_match: Some(OnMatch {
            on_match: Some(on_match::OnMatch::Action(extension("action", action))),
            keep_matching: false,
        }),
    };
    let matchers = cases.into_iter().map(entry).collect();
    Matcher {
        matcher_type: Some(MatcherType::MatcherList(MatcherList { matchers })),
        on_no_match: None,
    }
}
