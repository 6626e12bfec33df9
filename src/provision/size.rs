//! Objects that are too large. The client cuts a live one down, and what is missing from it then
//! must not be taken for absent.

use serde_json::Value;

use super::children::Child;
use crate::{
    api::{Kind, ObjectKey},
    client::{count_values, unread_values},
    flags::Installation,
    model::{Problem, reason},
    render::Desired,
};

/// Defaults and `managedFields` make a stored object up to this many times what was applied.
const GROWTH: usize = 4;

/// More than is kept of an ordinary child.
const CHILD_VALUES: usize = 200;

fn exceeded(what: &str) -> Problem {
    let message = format!("{what}; the installer can raise limits.objectValues");
    Problem::new(reason::LIMIT_EXCEEDED, message)
}

pub fn check_whole(kind: Kind, live: &Value) -> Result<(), Problem> {
    let Some(values) = unread_values(live) else {
        return Ok(());
    };
    let key = ObjectKey::of(live);
    Err(exceeded(&format!(
        "{kind} {key} has {values} values, too many to read, so make it smaller or delete it"
    )))
}

/// An object that could not be read back could never be healed or made smaller again.
pub fn check_rendered(installation: &Installation, desired: &Desired) -> Result<(), Problem> {
    let Desired { kind, key, .. } = desired;
    let values = count_values(&desired.object);
    let most = installation.limits.object_values / GROWTH;
    if values <= most {
        return Ok(());
    }
    Err(exceeded(&format!(
        "{kind} {key} would have {values} values, and a generated object may have {most}"
    )))
}

/// A workload's children are held together. There may be any number of ordinary ones, and what they
/// have beyond that counts as one object.
pub struct ChildBudget(usize);

impl ChildBudget {
    pub fn new(installation: &Installation) -> Self {
        Self(installation.limits.object_values)
    }

    pub fn keep(&mut self, kind: Kind, listed: Value) -> Result<Child, Problem> {
        check_whole(kind, &listed)?;
        let child = Child::new(kind, listed);
        let excess = count_values(&child.object).saturating_sub(CHILD_VALUES);
        self.0 = self.0.checked_sub(excess).ok_or_else(|| {
            let key = child.key();
            exceeded(&format!("{kind} {key} and its like have too much metadata"))
        })?;
        Ok(child)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn any_number_of_ordinary_children_is_kept_but_no_cut_one_and_few_large_ones() {
        let kept = |child: Value| {
            let mut budget = ChildBudget(1000);
            (0..50)
                .take_while(|_| budget.keep(Kind::Pod, child.clone()).is_ok())
                .count()
        };
        let many = vec!["a"; 600];
        assert_eq!(kept(json!({ "spec": { "containers": many } })), 50);
        assert_eq!(kept(json!({ "metadata": { "finalizers": many } })), 2);
        assert_eq!(kept(json!({ crate::api::UNREAD: 50_000 })), 0);
    }
}
