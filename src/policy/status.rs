//! What a policy's status says about one of its ancestors.

use super::compiled::Compiled;
use crate::{
    api::Kind,
    model::{Condition, Problem, keys, reason},
};

/// `refusal` is why the policy is not in force there.
pub fn conditions(compiled: &Compiled, refusal: Option<Problem>) -> Vec<Condition> {
    let mut conditions = vec![Condition::unless(Condition::ACCEPTED, refusal)];
    conditions.extend(warning(compiled));
    conditions
}

fn warning(compiled: &Compiled) -> Option<Condition> {
    let ignoring = Condition::ignoring(&compiled.unknown);
    if compiled.warnings.is_empty() {
        return ignoring;
    }
    let reason = ignoring
        .as_ref()
        .map_or(reason::UNSUPPORTED_VALUE, |ignoring| ignoring.reason);
    let mut messages = Vec::from_iter(ignoring.map(|ignoring| ignoring.message.into_owned()));
    messages.extend(compiled.warnings.iter().map(ToString::to_string));
    let problem = Problem::new(reason, messages.join("; "));
    Some(Condition::new(Condition::WARNING, true, problem))
}

/// `Overridden` or `Merged`.
pub fn relation(r#type: &'static str, message: String) -> Condition {
    Condition::new(r#type, true, Problem::new(r#type, message))
}

pub fn conflicted(kind: Kind) -> Problem {
    Problem::new(
        reason::CONFLICTED,
        format!("an older {kind} has the same target"),
    )
}

pub fn conflicted_on_port(listener: &str) -> Problem {
    Problem::new(
        reason::CONFLICTED,
        format!("it would change the settings of a port that belongs to listener {listener}"),
    )
}

pub fn conflicted_with_gateway() -> Problem {
    Problem::new(
        reason::CONFLICTED,
        "on a plain HTTP port, which others may share, it cannot replace a Gateway's policy that strips or rejects something",
    )
}

pub fn waived() -> Problem {
    Problem::new(
        reason::WAIVED,
        format!("the Gateway's {} annotation names it", keys::WAIVE),
    )
}

pub fn only_for_http() -> Problem {
    Problem::new(
        reason::UNSUPPORTED_VALUE,
        "it asks for more than can be enforced without HTTP, so its target is closed",
    )
}

/// For what the policies close. Their names are written as the annotation takes them.
pub fn locked(names: &[String]) -> Problem {
    let message = format!(
        "traffic is refused because Gatewright cannot enforce {}; the Gateway's {} annotation can waive a policy",
        names.join(", "),
        keys::WAIVE
    );
    Problem::new(reason::UNSUPPORTED_POLICY, message)
}
