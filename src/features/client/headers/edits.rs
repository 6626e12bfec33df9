//! A list of changes to the headers of all requests, or of all responses.

use envoy_types::pb::envoy::config::{
    common::mutation_rules::v3::{
        HeaderMutation,
        header_mutation::{Action, RemoveOnMatch},
    },
    core::v3::{HeaderValueOption, header_value_option::HeaderAppendAction},
};

use crate::{
    api::{
        envoy_proxy::{MatchType, StringMatch},
        route::Header,
        section,
    },
    envoy::formatted_header,
    features::{
        context::Context,
        numbers::at_most,
        pattern::string_matcher,
        text::{Format, check_header_edits},
    },
    field_error::FieldError,
};

/// As in Envoy Gateway's CRD. Each may be a regular expression to compile.
const MAX_PATTERNS: usize = 64;

section! {
    Edits {
        /// Headers to overwrite.
        set: Vec<Header>,
        /// Headers to append.
        add: Vec<Header>,
        /// Headers to add unless they are there.
        add_if_absent: Vec<Header>,
        /// Names of headers to remove.
        remove: Vec<String>,
        /// Patterns for the names of headers to remove.
        remove_on_match: Vec<StringMatch>,
    }
}

impl Edits {
    /// `field` is where they are in the spec.
    pub fn mutations(
        &self,
        field: &str,
        context: &mut Context,
    ) -> Result<Vec<HeaderMutation>, FieldError> {
        let by_pattern = self.removals(&format!("{field}.removeOnMatch"))?;
        let written = self.set.iter().chain(&self.add).chain(&self.add_if_absent);
        check_header_edits(field, written, &self.remove)?;
        let (mut actions, mut warning) = (Vec::new(), None);
        for (list, headers, action) in [
            ("set", &self.set, HeaderAppendAction::OverwriteIfExistsOrAdd),
            ("add", &self.add, HeaderAppendAction::AppendIfExistsOrAdd),
            (
                "addIfAbsent",
                &self.add_if_absent,
                HeaderAppendAction::AddIfAbsent,
            ),
        ] {
            for (index, header) in headers.iter().enumerate() {
                let format = Format::new(&header.value, context.compatibility());
                // Envoy skips a value that comes to nothing, and would leave the sender's own.
                if format.has_operators && action == HeaderAppendAction::OverwriteIfExistsOrAdd {
                    actions.extend(removal_before(header, &format));
                }
                actions.push(Action::Append(HeaderValueOption {
                    keep_empty_value: !format.has_operators,
                    ..formatted_header(&header.name, &format.text, action)
                }));
                if let Some(message) = format.warning {
                    let path = format!("{field}.{list}[{index}].value");
                    warning.get_or_insert(FieldError::new(path, message));
                }
            }
        }
        if let Some(warning) = warning {
            context.warn(warning);
        }
        actions.extend(self.remove.iter().cloned().map(Action::Remove));
        actions.extend(by_pattern);
        let mutation = |action| HeaderMutation {
            action: Some(action),
        };
        Ok(actions.into_iter().map(mutation).collect())
    }

    fn removals(&self, field: &str) -> Result<Vec<Action>, FieldError> {
        at_most(field, self.remove_on_match.len(), MAX_PATTERNS, "entries")?;
        let removal = |pattern: &StringMatch| {
            let mut pattern = pattern.clone();
            // Envoy has header names in lower case.
            if pattern.r#type != MatchType::RegularExpression {
                pattern.value = pattern.value.to_lowercase();
            }
            Ok(Action::RemoveOnMatch(RemoveOnMatch {
                key_matcher: Some(string_matcher(field, &pattern)?),
            }))
        };
        self.remove_on_match.iter().map(removal).collect()
    }
}

/// `None` if the new value may be made from the old.
fn removal_before(header: &Header, format: &Format) -> Option<Action> {
    let name = header.name.to_lowercase();
    let arguments = format.text.to_lowercase();
    let mut arguments = arguments.split(['(', '?', ')']).skip(1);
    (!arguments.any(|argument| argument == name)).then_some(Action::Remove(name))
}
