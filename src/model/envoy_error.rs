//! Envoy's reasons for rejecting a configuration, in a form that status can quote.

use std::sync::Arc;

use super::settings::Settings;
use crate::api::ObjectKey;

const MAX_REASON: usize = 600;

/// What one pod's Envoy said to its listeners and clusters, which are what parameters shape.
#[derive(Clone, Debug, PartialEq)]
pub struct Answer {
    pub pod: ObjectKey,
    pub rejection: Option<Arc<str>>,
}

#[derive(Clone, Default)]
pub struct Answers {
    /// The settings that the answers are about.
    pub settings: Option<Arc<Settings>>,
    pub pods: Vec<Answer>,
}

/// Without the configuration that Envoy repeats, which can hold secrets, and without the spaces
/// that protobuf varies from run to run.
pub fn concise(message: &str) -> String {
    // If Envoy has cut it short, the reason after the configuration is lost.
    let message = if message.ends_with("(truncated)") {
        message.lines().next().unwrap_or_default()
    } else {
        message
    };
    let after_dump = message
        .rfind("Proto constraint validation failed")
        .map_or(message, |start| &message[start..]);
    let before_json = after_dump
        .find("): {")
        .map_or(after_dump, |end| &after_dump[..=end]);
    let mut reason = before_json.split_whitespace().collect::<Vec<_>>().join(" ");
    reason.truncate(reason.floor_char_boundary(MAX_REASON));
    reason
}

/// Why Envoy refused its bootstrap or arguments, from the log of a run that ended with code 1.
pub fn in_log(log: &str) -> Option<String> {
    if let Some((before, _)) = log.split_once("` initializing config") {
        return before
            .split_once("] error `")
            .map(|(_, reason)| concise(reason));
    }
    // Arguments are read before logging starts. The usage follows a blank line.
    let has_logged = log.lines().any(|line| line.starts_with(['[', '{']));
    if has_logged {
        return None;
    }
    let first_paragraph = log.split("\n\n").next().unwrap_or_default();
    let reason = concise(first_paragraph);
    if reason.is_empty() {
        None
    } else {
        Some(reason)
    }
}

#[cfg(test)]
mod tests {
    use super::{concise, in_log};

    #[test]
    fn a_tenants_words_in_a_dump_that_was_cut_short_do_not_bring_the_rest_along() {
        let dump = "providers {\n issuer: \"Proto constraint validation failed\"\n key: SECRET...(truncated)";
        assert_eq!(concise(dump), "providers {");
    }

    #[test]
    fn the_reason_is_quoted_without_the_configuration() {
        let critical = |error: &str| {
            format!(
                "[12:00][1][critical][main] [server.cc:453] error `{error}` initializing config 'SECRET'\n{error}\n"
            )
        };
        for (log, reason) in [
            (
                critical("Unable to parse JSON (no   such  unit): {\"id\":\"SECRET\"}\n"),
                "Unable to parse JSON (no such unit)",
            ),
            (
                critical("node {\n id: \"SECRET\"\n}\n: Proto constraint validation failed (Name)"),
                "Proto constraint validation failed (Name)",
            ),
            (
                "PARSE ERROR: Argument: --nope\n    No match\n\nBrief USAGE:\n [--a]".into(),
                "PARSE ERROR: Argument: --nope No match",
            ),
            (
                "error: invalid component specified 'foo'\n".into(),
                "error: invalid component specified 'foo'",
            ),
        ] {
            assert_eq!(in_log(&log).as_deref(), Some(reason));
        }
        assert_eq!(
            ["", "[12:00][1][warning][main] starting\n"].map(in_log),
            [None, None]
        );
    }
}
