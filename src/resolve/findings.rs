//! What a route's status says about one of its parents.

use crate::model::{Condition, Problem};

/// The first problem of each sort, over all of a parent's listeners.
#[derive(Default)]
pub struct Findings {
    pub unresolved: Option<Problem>,
    pub invalid: Option<Problem>,
    pub locked: Option<Problem>,
    /// It is served, but not everywhere that it would be.
    pub over_limit: Option<Problem>,
    pub ignored: Vec<String>,
    pub any_rule_valid: bool,
}

impl Findings {
    /// `refusal` is why the route is not accepted.
    pub fn conditions(self, refusal: Option<Problem>) -> Box<[Condition]> {
        let is_accepted = refusal.is_none();
        let mut conditions = vec![
            Condition::unless(Condition::ACCEPTED, refusal),
            Condition::unless(Condition::RESOLVED_REFS, self.unresolved),
        ];
        if is_accepted && let Some(problem) = self.invalid {
            conditions.push(Condition::new(Condition::PARTIALLY_INVALID, true, problem));
        }
        if let Some(problem) = self.locked {
            conditions.push(Condition::new(Condition::LOCKED, true, problem));
        }
        let over_limit = self
            .over_limit
            .map(|problem| Condition::new(Condition::WARNING, true, problem));
        conditions.extend(over_limit.or_else(|| Condition::ignoring(&self.ignored)));
        conditions.into()
    }
}
