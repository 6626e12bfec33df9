//! Merging our conditions into a list that others write too.

use serde_json::{Value, json};

use crate::{
    json::{items, text},
    model::{Condition, keys, reason},
};

/// The standard condition types that we set or remove. Others belong to other writers.
const OURS: &[&str] = &[
    Condition::ACCEPTED,
    Condition::PROGRAMMED,
    Condition::RESOLVED_REFS,
    Condition::CONFLICTED,
    Condition::PARTIALLY_INVALID,
    Condition::INSECURE_FRONTEND_VALIDATION_MODE,
    Condition::OVERLAPPING_TLS_CONFIG,
    Condition::OVERRIDDEN,
    Condition::MERGED,
    Condition::PARAMETERS_WARNING,
];

/// What a written condition is dated with.
#[derive(Clone, Copy)]
pub struct Stamp<'a> {
    pub generation: i64,
    pub now: &'a str,
}

/// A condition that is in an object's status now. Each field is read by itself, so that an odd one
/// hides no other.
pub struct Stored<'a> {
    pub r#type: &'a str,
    status: &'a str,
    pub message: Option<&'a str>,
    last_transition_time: Option<&'a str>,
    /// All of it, to pass on untouched if it is another writer's.
    pub json: &'a Value,
}

impl<'a> Stored<'a> {
    pub fn list(conditions: &'a Value) -> impl Iterator<Item = Self> {
        items(conditions).iter().map(|json| Self {
            r#type: text(json, &["type"]),
            status: text(json, &["status"]),
            message: json["message"].as_str(),
            last_transition_time: json["lastTransitionTime"].as_str(),
            json,
        })
    }

    pub fn has_our_prefix(&self) -> bool {
        self.r#type.starts_with(keys::PREFIX)
    }

    fn is_ours(&self) -> bool {
        OURS.contains(&self.r#type) || self.has_our_prefix()
    }
}

/// The list `old`, with `new` in place of our conditions.
pub fn merge(old: &Value, new: &[Condition], stamp: Stamp) -> Vec<Value> {
    let old: Vec<_> = Stored::list(old).collect();
    let mut merged = Vec::new();
    // Each keeps its place: two writers that each put their own first would never agree.
    for stored in &old {
        if !stored.is_ours() {
            merged.push(stored.json.clone());
        } else if let Some(condition) = new.iter().find(|new| new.r#type == stored.r#type) {
            merged.push(encode(condition, &old, stamp));
        }
    }
    for condition in new {
        if !old.iter().any(|stored| stored.r#type == condition.r#type) {
            merged.push(encode(condition, &old, stamp));
        }
    }
    merged
}

/// Keeps the old transition time unless the status changes.
fn encode(condition: &Condition, old: &[Stored], stamp: Stamp) -> Value {
    let status = if condition.status {
        "True"
    } else if condition.r#type == Condition::ACCEPTED && condition.reason == reason::PENDING {
        "Unknown"
    } else {
        "False"
    };
    let unchanged_since = old
        .iter()
        .find(|stored| stored.r#type == condition.r#type && stored.status == status)
        .and_then(|stored| stored.last_transition_time);
    json!({
        "type": condition.r#type,
        "status": status,
        "reason": condition.reason,
        "message": condition.message,
        "observedGeneration": stamp.generation,
        "lastTransitionTime": unchanged_since.unwrap_or(stamp.now),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_writers_conditions_pass_through_whatever_their_shape() {
        let odd = json!({ "type": "example.test/Theirs", "status": true, "extra": [1] });
        let old = json!([odd, { "type": Condition::LOCKED }, "not an object"]);
        let stamp = Stamp {
            generation: 1,
            now: "t",
        };
        assert_eq!(merge(&old, &[], stamp), [odd, json!("not an object")]);
    }
}
