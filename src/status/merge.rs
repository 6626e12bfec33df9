//! Merging our conditions and entries into lists that others write too.

use serde_json::{Value, json};

use crate::{
    api::{Kind, ObjectKey, Reference, decode},
    json::{items, text, without_nulls},
    model::{Condition, Problem, keys, reason},
};

/// The standard condition types that we set or remove. Others belong to other writers.
const OURS: &[&str] = &[
    Condition::ACCEPTED,
    Condition::PROGRAMMED,
    Condition::RESOLVED_REFS,
    reason::CONFLICTED,
    Condition::PARTIALLY_INVALID,
    Condition::INSECURE_FRONTEND_VALIDATION_MODE,
    "Warning",
];

#[derive(Clone, Copy)]
pub struct Stamp<'a> {
    pub generation: i64,
    pub now: &'a str,
}

pub fn conditions(old: &Value, new: &[Condition], stamp: Stamp) -> Vec<Value> {
    let written = |condition: &Condition| {
        let status = match (condition.status, condition.r#type, condition.reason) {
            (true, ..) => "True",
            (false, Condition::ACCEPTED, reason::PENDING) => "Unknown",
            (false, ..) => "False",
        };
        let same = items(old)
            .iter()
            .find(|old| old["type"] == condition.r#type && old["status"] == status);
        json!({
            "type": condition.r#type,
            "status": status,
            "reason": condition.reason,
            "message": condition.message,
            "observedGeneration": stamp.generation,
            "lastTransitionTime": same.and_then(|old| old["lastTransitionTime"].as_str()).unwrap_or(stamp.now),
        })
    };
    // In place, or two writers that each put their own first would never agree.
    let kept = items(old).iter().filter_map(|old| {
        let r#type = text(old, &["type"]);
        let is_ours = OURS.contains(&r#type) || r#type.starts_with(keys::PREFIX);
        if is_ours {
            new.iter().find(|new| new.r#type == r#type).map(written)
        } else {
            Some(old.clone())
        }
    });
    kept.chain(
        new.iter()
            .filter(|new| items(old).iter().all(|old| old["type"] != new.r#type))
            .map(written),
    )
    .collect()
}

/// A route's `parents`, or a policy's `ancestors`.
pub struct Entries<'a> {
    pub kind: Kind,
    pub namespace: &'a str,
    pub controller_name: &'a str,
    pub wanted: Vec<(Reference, &'a [Condition])>,
    /// Whether entries about this parent are this instance's. Another may share our controller name.
    pub speaks_for: &'a dyn Fn(Kind, &ObjectKey) -> bool,
}

impl Entries<'_> {
    pub fn merge(&self, status: &Value, stamp: Stamp) -> Value {
        let (list, field, limit) = if Kind::ROUTES.contains(&self.kind) {
            ("parents", "parentRef", 32)
        } else {
            ("ancestors", "ancestorRef", 16)
        };
        // Envoy Gateway's EnvoyProxy status has no `controllerName`, so there a condition names the author.
        let signature = (self.kind == Kind::EnvoyProxy).then(|| {
            Condition::new(
                Condition::CONTROLLER,
                true,
                Problem::new(reason::CONTROLLER, self.controller_name),
            )
        });
        let controller = signature.is_none().then_some(self.controller_name);
        let identity = |reference: &Reference| {
            let kind = reference.kind_or(Kind::Gateway)?;
            let key = if kind.is_namespaced() {
                reference.key(self.namespace)
            } else {
                ObjectKey::global(&reference.name)
            };
            Some((kind, key, reference.section_name.clone(), reference.port))
        };
        let entry = |(reference, new): (Reference, &[Condition]), old: &Value| {
            let signed = conditions(
                &old["conditions"],
                &[new, signature.as_slice()].concat(),
                stamp,
            );
            without_nulls(
                json!({ field: reference, "controllerName": controller, "conditions": signed }),
            )
        };
        let mut wanted = self.wanted.clone();
        let mut merged = Vec::new();
        for old in items(&status[list]) {
            let about = decode(&old[field], field)
                .ok()
                .and_then(|reference| identity(&reference));
            let signed_by = items(&old["conditions"])
                .iter()
                .find(|condition| condition["type"] == Condition::CONTROLLER);
            let is_ours = *signed_by
                .map_or(&old["controllerName"], |condition| &condition["message"])
                == self.controller_name;
            // An EnvoyProxy has one entry for each user, which passes to whoever serves that user now.
            let may_replace = is_ours || signature.is_some();
            match wanted
                .iter()
                .position(|(reference, _)| may_replace && identity(reference) == about)
            {
                Some(index) => merged.push(entry(wanted.remove(index), old)),
                None if is_ours
                    && about.is_some_and(|(kind, key, ..)| (self.speaks_for)(kind, &key)) => {}
                None => merged.push(old.clone()),
            }
        }
        let room = usize::saturating_sub(limit, merged.len());
        merged.extend(
            wanted
                .into_iter()
                .take(room)
                .map(|wanted| entry(wanted, &Value::Null)),
        );
        if merged.is_empty() && status[list].is_null() {
            json!({})
        } else {
            json!({ list: merged })
        }
    }
}
