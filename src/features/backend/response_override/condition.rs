//! Which responses an override replaces.

use std::ops::RangeInclusive;

use envoy_types::pb::{
    envoy::r#type::matcher::v3::{
        HttpResponseLocalReplyMatchInput, HttpResponseStatusCodeMatchInput,
    },
    xds::r#type::matcher::v3::{matcher::matcher_list::Predicate, string_matcher::MatchPattern},
};

use crate::{
    api::{
        choice,
        envoy_proxy::{MatchType, StringMatch},
        section,
    },
    envoy::any,
    features::{
        numbers::at_most,
        output::matcher,
        text::{check_header_name, check_regex},
    },
    field_error::{FieldError, require},
};

// As in Envoy Gateway's CRD.
const MAX_STATUS_MATCHES: usize = 50;
const MAX_HEADER_MATCHES: usize = 16;
/// HTTP has three digits for a status.
const STATUSES: RangeInclusive<usize> = 100..=999;

choice!(Source: All | Local | Backend);

section! {
    /// It needs one or both lists, and a response must suit each that it has.
    Match {
        /// Any of them.
        #[schemars(length(max = 50))]
        status_codes: Vec<StatusMatch>,
        /// All of them.
        #[schemars(length(max = 16))]
        response_headers: Vec<HeaderMatch>,
    }
}

section! {
    /// One status, or a range.
    StatusMatch {
        /// Which of the other two fields counts. Default: Value.
        r#type: StatusMatchType,
        /// A status code.
        value: Option<usize>,
        range: Option<StatusRange>,
    }
}

choice!(StatusMatchType: Value | Range);

section! {
    /// Status codes.
    StatusRange {
        /// The first.
        start: usize,
        /// The last.
        end: usize,
    }
}

section! {
    /// A header of the response.
    HeaderMatch {
        /// In any case.
        name: String,
        value: StringMatch,
    }
}

impl Match {
    /// How many regular expressions it has.
    pub fn expressions(&self) -> usize {
        let headers = self.response_headers.iter();
        headers
            .filter(|header| header.value.r#type == MatchType::RegularExpression)
            .count()
    }

    pub fn build(&self, source: Source) -> Result<Predicate, FieldError> {
        let (statuses, headers) = (&self.status_codes, &self.response_headers);
        at_most("statusCodes", statuses.len(), MAX_STATUS_MATCHES, "entries")?;
        at_most(
            "responseHeaders",
            headers.len(),
            MAX_HEADER_MATCHES,
            "entries",
        )?;
        let mut all = Vec::new();
        if !statuses.is_empty() {
            let input = any(&HttpResponseStatusCodeMatchInput {});
            let pattern = matcher::regex(status_pattern(statuses)?);
            all.push(matcher::input_matches(input, pattern));
        }
        for (index, header) in headers.iter().enumerate() {
            let at = format!("responseHeaders[{index}]");
            all.push(header.build().map_err(|error| error.within(&at))?);
        }
        require(!all.is_empty(), "", "needs statusCodes or responseHeaders")?;
        if source != Source::All {
            let input = any(&HttpResponseLocalReplyMatchInput {});
            let is_local = MatchPattern::Exact((source == Source::Local).to_string());
            all.push(matcher::input_matches(input, is_local));
        }
        Ok(matcher::all_of(all))
    }
}

impl StatusMatch {
    fn codes(&self) -> Result<RangeInclusive<usize>, FieldError> {
        let (field, range) = match self.r#type {
            StatusMatchType::Value => ("value", self.value.map(|code| code..=code)),
            StatusMatchType::Range => {
                let range = self.range.as_ref();
                ("range", range.map(|range| range.start..=range.end))
            }
        };
        let range = range.ok_or_else(|| FieldError::new(field, "required"))?;
        let possible = *range.start().max(STATUSES.start())..=*range.end().min(STATUSES.end());
        let message = "holds no status code from 100 to 999";
        require(!possible.is_empty(), field, message)?;
        Ok(possible)
    }
}

/// A regular expression, since the matcher cannot compare numbers.
fn status_pattern(statuses: &[StatusMatch]) -> Result<String, FieldError> {
    let mut is_listed = [false; 1000];
    for (index, status) in statuses.iter().enumerate() {
        let at = format!("statusCodes[{index}]");
        is_listed[status.codes().map_err(|error| error.within(&at))?].fill(true);
    }
    let mut choices = Vec::new();
    for (first, hundred) in is_listed.chunks(100).enumerate() {
        if !hundred.contains(&false) {
            choices.push(format!(r"{first}\d\d"));
            continue;
        }
        for (second, ten) in hundred.chunks(10).enumerate() {
            let listed = ('0'..='9').zip(ten).filter(|(_, is_listed)| **is_listed);
            let thirds: String = listed.map(|(digit, _)| digit).collect();
            if !thirds.is_empty() {
                choices.push(format!("{first}{second}[{thirds}]"));
            }
        }
    }
    Ok(choices.join("|"))
}

impl HeaderMatch {
    fn build(&self) -> Result<Predicate, FieldError> {
        check_header_name("name", &self.name)?;
        let text = self.value.value.clone();
        require(!text.is_empty(), "value.value", "required")?;
        let pattern = match self.value.r#type {
            MatchType::Exact => MatchPattern::Exact(text),
            MatchType::Prefix => MatchPattern::Prefix(text),
            MatchType::Suffix => MatchPattern::Suffix(text),
            MatchType::RegularExpression => {
                check_regex("value.value", &text)?;
                matcher::regex(text)
            }
        };
        Ok(matcher::response_header_matches(&self.name, pattern))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::parse;

    #[test]
    fn statuses_become_one_short_expression() {
        let range =
            |start, end| json!({ "type": "Range", "range": { "start": start, "end": end } });
        for (statuses, expected) in [
            (json!([{ "value": 404 }, { "value": 401 }]), "40[14]"),
            (json!([range(498, 601)]), r"49[89]|5\d\d|60[01]"),
            (json!([range(0, 100), range(998, 5000)]), "10[0]|99[89]"),
        ] {
            let statuses: Vec<StatusMatch> = parse(&statuses, "").unwrap();
            assert_eq!(status_pattern(&statuses).unwrap(), expected);
        }
    }
}
