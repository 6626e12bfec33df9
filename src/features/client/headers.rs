//! What happens to a request's headers before it is routed.

use envoy_types::pb::envoy::{
    config::{
        common::mutation_rules::v3::{
            self as rules,
            header_mutation::{Action as Mutation, RemoveOnMatch},
        },
        core::v3::{
            header_value_option::HeaderAppendAction,
            http_protocol_options::HeadersWithUnderscoresAction,
        },
    },
    extensions::http::early_header_mutation::header_mutation::v3::HeaderMutation,
    r#type::matcher::v3::string_matcher::MatchPattern,
};
use serde_json::Value;

use crate::{
    api::{
        Kind, choice,
        envoy_proxy::{MatchType, StringMatch},
        route::Header,
        section,
    },
    envoy::{extension, literal_header, matching, regex},
    features::{
        context::Context,
        feature::{Feature, OnFailure, PolicyFields, PolicyPart, may_set},
        output::Output,
        text::{check_header_edits, check_regex},
    },
    field_error::{FieldError, require},
};

pub const FEATURE: Feature = Feature {
    policy: Some(PolicyPart::of::<Fields>()),
    ..Feature::NONE
};

const EARLY: &str = "headers.earlyRequestHeaders";
/// As in Envoy Gateway's CRD. Each may be a regular expression to compile.
const MAX_PATTERNS: usize = 64;

section! {
    Fields {
        headers: HeaderSettings,
    }
}

section! {
    /// Request header handling.
    HeaderSettings {
        early_request_headers: EarlyHeaders,
        /// What to do with header names that have an underscore. Default: RejectRequest.
        with_underscores_action: Underscores,
    }
}

choice!(Underscores: RejectRequest | Allow | DropHeader);

section! {
    /// Changes made before routing and before client address detection.
    EarlyHeaders {
        /// Headers to overwrite.
        set: Vec<Header>,
        /// Headers to append.
        add: Vec<Header>,
        /// Headers to add unless the request has them.
        add_if_absent: Vec<Header>,
        /// Names of headers to remove.
        remove: Vec<String>,
        /// Patterns for the names of headers to remove.
        remove_on_match: Vec<StringMatch>,
    }
}

impl PolicyFields for Fields {
    const KIND: Kind = Kind::ClientTrafficPolicy;
    const NAMES: &[&str] = &["headers"];
    const ON_FAILURE: OnFailure = OnFailure::Skip;

    fn compile(self, _: &mut Context, output: &mut Output) -> Result<(), FieldError> {
        let manager = &mut output.listener.manager;
        let options = manager.common_http_protocol_options.get_or_insert_default();
        options.set_headers_with_underscores_action(match self.headers.with_underscores_action {
            Underscores::RejectRequest => HeadersWithUnderscoresAction::RejectRequest,
            Underscores::Allow => HeadersWithUnderscoresAction::Allow,
            Underscores::DropHeader => HeadersWithUnderscoresAction::DropHeader,
        });
        let mutations = mutations(&self.headers.early_request_headers)?;
        if !mutations.is_empty() {
            let name = "envoy.http.early_header_mutation.header_mutation";
            manager
                .early_header_mutation_extensions
                .push(extension(name, &HeaderMutation { mutations }));
        }
        Ok(())
    }

    fn guards(spec: &Value) -> bool {
        let removes = |field| {
            may_set(
                spec,
                &["headers", "earlyRequestHeaders", field],
                &[Value::Array(Vec::new())],
            )
        };
        // To set a header is to remove the client's own value.
        ["set", "remove", "removeOnMatch"].into_iter().any(removes)
            || may_set(
                spec,
                &["headers", "withUnderscoresAction"],
                &["Allow".into()],
            )
    }

    #[cfg(test)]
    fn example() -> Value {
        serde_json::json!({ "headers": {
            "withUnderscoresAction": "DropHeader",
            "earlyRequestHeaders": {
                "set": [{ "name": "x-set", "value": "5%" }],
                "remove": ["x-secret"],
                "removeOnMatch": [{ "type": "RegularExpression", "value": "^x-internal-.*" }],
            },
        } })
    }
}

fn mutations(early: &EarlyHeaders) -> Result<Vec<rules::HeaderMutation>, FieldError> {
    require(
        early.remove_on_match.len() <= MAX_PATTERNS,
        &format!("{EARLY}.removeOnMatch"),
        &format!("can have at most {MAX_PATTERNS} entries"),
    )?;
    let by_pattern = early
        .remove_on_match
        .iter()
        .map(removal)
        .collect::<Result<Vec<_>, _>>()?;
    check_header_edits(
        EARLY,
        early
            .set
            .iter()
            .chain(&early.add)
            .chain(&early.add_if_absent),
        &early.remove,
    )?;
    let mut all = Vec::new();
    for (headers, action) in [
        (&early.set, HeaderAppendAction::OverwriteIfExistsOrAdd),
        (&early.add, HeaderAppendAction::AppendIfExistsOrAdd),
        (&early.add_if_absent, HeaderAppendAction::AddIfAbsent),
    ] {
        for header in headers {
            all.push(Mutation::Append(literal_header(
                &header.name,
                &header.value,
                action,
            )));
        }
    }
    all.extend(early.remove.iter().cloned().map(Mutation::Remove));
    all.extend(by_pattern);
    Ok(all
        .into_iter()
        .map(|action| rules::HeaderMutation {
            action: Some(action),
        })
        .collect())
}

fn removal(pattern: &StringMatch) -> Result<Mutation, FieldError> {
    let field = format!("{EARLY}.removeOnMatch");
    require(!pattern.value.is_empty(), &field, "needs a value")?;
    // Envoy has header names in lower case.
    let text = pattern.value.to_lowercase();
    let pattern = match pattern.r#type {
        MatchType::Exact => MatchPattern::Exact(text),
        MatchType::Prefix => MatchPattern::Prefix(text),
        MatchType::Suffix => MatchPattern::Suffix(text),
        MatchType::RegularExpression => {
            check_regex(&field, &pattern.value)?;
            MatchPattern::SafeRegex(regex(&pattern.value))
        }
    };
    Ok(Mutation::RemoveOnMatch(RemoveOnMatch {
        key_matcher: Some(matching(pattern)),
    }))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::harness::{Harness, unpack};

    #[test]
    fn underscores_are_rejected_unless_a_policy_allows_them() {
        let action = |harness: Harness| {
            let options = harness
                .envoy()
                .manager(80)
                .common_http_protocol_options
                .unwrap();
            options.headers_with_underscores_action()
        };
        assert_eq!(
            action(Harness::new()),
            HeadersWithUnderscoresAction::RejectRequest
        );
        let allowing = Harness::with_policy(
            Fields::KIND,
            json!({ "headers": { "withUnderscoresAction": "Allow" } }),
        );
        assert_eq!(action(allowing), HeadersWithUnderscoresAction::Allow);
    }

    #[test]
    fn a_value_stays_text_and_host_cannot_be_set() {
        let manager = Harness::with_policy(Fields::KIND, Fields::example())
            .envoy()
            .manager(80);
        let config: HeaderMutation = unpack(
            manager.early_header_mutation_extensions[0]
                .typed_config
                .as_ref()
                .unwrap(),
        );
        let Some(Mutation::Append(set)) = &config.mutations[0].action else {
            panic!("{config:?}")
        };
        assert_eq!(set.header.as_ref().unwrap().value, "5%%");

        let spec = json!({ "headers": { "earlyRequestHeaders": { "remove": ["Host"] } } });
        let refusal = Harness::with_policy(Fields::KIND, spec).refusal(Fields::KIND);
        assert_eq!(
            refusal,
            "spec.headers.earlyRequestHeaders: Host can only be changed by URLRewrite"
        );
    }
}
