//! Envoy Gateway's ways to match a text, a path and an origin, as Envoy's.

mod path_regex;

use envoy_types::pb::envoy::r#type::matcher::v3::{StringMatcher, string_matcher::MatchPattern};

use super::{
    numbers::at_most,
    text::{check_regex, check_text},
};
use crate::{
    api::{
        choice,
        envoy_proxy::{MatchType, StringMatch},
        section,
    },
    envoy::{exactly, matching, regex},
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

/// As in Envoy Gateway's CRD.
const MAX_PATH: usize = 1024;
const MAX_ORIGIN: usize = 253;
/// In one list of rules. Rewriting them is what takes longest in a policy.
const MAX_PATH_REGEX_BYTES: usize = 16_384;
/// Envoy compiles each again for every route.
const MAX_WILDCARDS: usize = 64;

section! {
    /// A request's path, without its query.
    PathMatch {
        /// Default: PathPrefix.
        r#type: PathType,
        /// Default: /.
        value: Option<String>,
        /// Match all other paths.
        invert: bool,
    }
}

choice!(PathType: PathPrefix | Exact | RegularExpression);

impl PathMatch {
    /// For all of a `:path` header. A client cannot slip past it with a query, or with bytes that
    /// are not UTF-8.
    pub fn expression(&self) -> Result<String, FieldError> {
        let value = self.value.as_deref().unwrap_or("/");
        at_most("value", value.len(), MAX_PATH, "bytes")?;
        check_text("value", value)?;
        let path = match self.r#type {
            PathType::PathPrefix => format!(
                r"{}(?:[/;]\C*)?",
                regex_syntax::escape(value.trim_end_matches('/'))
            ),
            // Parameters of the last segment, but no further segment.
            PathType::Exact => format!("{}(?:;[^/?]*)?", regex_syntax::escape(value)),
            PathType::RegularExpression => {
                check_regex("value", value)?;
                let path = path_regex::without_query(value)
                    .map_err(|message| FieldError::new("value", message))?;
                check_regex("value", &path.replace(path_regex::QUERY, ""))?;
                path
            }
        };
        Ok(path + path_regex::QUERY)
    }
}

pub fn check_path_regex_total<'a>(
    field: &str,
    paths: impl Iterator<Item = &'a PathMatch>,
) -> Result<(), FieldError> {
    let regexes = paths.filter(|path| path.r#type == PathType::RegularExpression);
    let bytes = regexes.flat_map(|path| &path.value).map(String::len).sum();
    let unit = "bytes of regular expressions for paths";
    at_most(field, bytes, MAX_PATH_REGEX_BYTES, unit)
}

/// In each of `origins`, `*` stands for anything.
pub fn origin_matchers(field: &str, origins: &[&str]) -> Result<Vec<StringMatcher>, FieldError> {
    let wildcards = origins.iter().filter(|origin| origin.contains('*'));
    at_most(field, wildcards.count(), MAX_WILDCARDS, "wildcards")?;
    let matcher = |origin: &&str| {
        at_most(field, origin.len(), MAX_ORIGIN, "bytes in an entry")?;
        check_text(field, origin)?;
        if !origin.contains('*') {
            return Ok(exactly(origin));
        }
        let literals: Vec<_> = origin.split('*').map(regex_syntax::escape).collect();
        Ok(matching(MatchPattern::SafeRegex(regex(
            &literals.join(".*"),
        ))))
    };
    origins.iter().map(matcher).collect()
}
