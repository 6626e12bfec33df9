//! Envoy Gateway's `StringMatch`, as Envoy's matcher.

use envoy_types::pb::envoy::r#type::matcher::v3::{StringMatcher, string_matcher::MatchPattern};

use super::text::check_regex;
use crate::{
    api::envoy_proxy::{MatchType, StringMatch},
    envoy::{matching, regex},
    field_error::{FieldError, require},
};

pub fn string_matcher(field: &str, pattern: &StringMatch) -> Result<StringMatcher, FieldError> {
    require(!pattern.value.is_empty(), field, "needs a value")?;
    let text = pattern.value.clone();
    Ok(matching(match pattern.r#type {
        MatchType::Exact => MatchPattern::Exact(text),
        MatchType::Prefix => MatchPattern::Prefix(text),
        MatchType::Suffix => MatchPattern::Suffix(text),
        MatchType::RegularExpression => {
            check_regex(field, &text)?;
            MatchPattern::SafeRegex(regex(&text))
        }
    }))
}
