//! Merging our entries into a route's `parents` or a policy's `ancestors`, which others write too.

use serde_json::{Value, json};

use super::conditions::{self, Stamp, Stored};
use crate::{
    api::{Kind, ObjectKey, Reference, decode},
    json::{items, without_nulls},
    model::{Condition, Problem, reason},
};

/// A route's `parents`, or a policy's `ancestors`.
pub struct Entries<'a> {
    pub kind: Kind,
    pub namespace: &'a str,
    pub controller_name: &'a str,
    pub wanted: Vec<(Reference, &'a [Condition])>,
    /// Whether entries about this parent are this instance's. Another may share our controller
    /// name.
    pub speaks_for: &'a dyn Fn(Kind, &ObjectKey) -> bool,
}

/// How a kind's status spells the list, and how long Gateway API lets it be.
struct Layout {
    list: &'static str,
    reference: &'static str,
    max_entries: usize,
}

const PARENTS: Layout = Layout {
    list: "parents",
    reference: "parentRef",
    max_entries: 32,
};
const ANCESTORS: Layout = Layout {
    list: "ancestors",
    reference: "ancestorRef",
    max_entries: 16,
};

/// What an entry is about, with the defaults of its reference filled in.
#[derive(PartialEq)]
struct Target {
    kind: Kind,
    key: ObjectKey,
    section_name: Option<Box<str>>,
    port: Option<u16>,
}

impl Entries<'_> {
    pub fn merge(&self, status: &Value, stamp: Stamp) -> Value {
        let layout = self.layout();
        let mut wanted = self.wanted.clone();
        let mut merged = Vec::new();
        for old in items(&status[layout.list]) {
            let target = decode(&old[layout.reference], layout.reference)
                .ok()
                .and_then(|reference| self.target(&reference));
            let is_ours = author(old) == Some(self.controller_name);
            // An EnvoyProxy has one entry for each user, which passes to whoever serves that user
            // now.
            let may_replace = is_ours || self.kind == Kind::EnvoyProxy;
            if may_replace
                && let Some(index) = wanted
                    .iter()
                    .position(|(reference, _)| self.target(reference) == target)
            {
                let (reference, conditions) = wanted.remove(index);
                merged.push(self.entry(&reference, conditions, old, stamp));
                continue;
            }
            let is_stale =
                is_ours && target.is_some_and(|target| (self.speaks_for)(target.kind, &target.key));
            if !is_stale {
                merged.push(old.clone());
            }
        }
        let room = layout.max_entries.saturating_sub(merged.len());
        for (reference, conditions) in wanted.iter().take(room) {
            merged.push(self.entry(reference, conditions, &Value::Null, stamp));
        }
        if merged.is_empty() && status[layout.list].is_null() {
            json!({})
        } else {
            json!({ layout.list: merged })
        }
    }

    fn layout(&self) -> Layout {
        if Kind::ROUTES.contains(&self.kind) {
            PARENTS
        } else {
            ANCESTORS
        }
    }

    /// `None` for a kind that we do not know.
    fn target(&self, reference: &Reference) -> Option<Target> {
        let kind = reference.kind_or(Kind::Gateway)?;
        let key = if kind.is_namespaced() {
            reference.key(self.namespace)
        } else {
            ObjectKey::global(&reference.name)
        };
        Some(Target {
            kind,
            key,
            section_name: reference.section_name.clone(),
            port: reference.port,
        })
    }

    fn entry(&self, reference: &Reference, new: &[Condition], old: &Value, stamp: Stamp) -> Value {
        let mut entry = json!({ self.layout().reference: reference });
        let mut own = new.to_vec();
        if self.kind == Kind::EnvoyProxy {
            // Envoy Gateway's EnvoyProxy status has no `controllerName`, so a condition names the
            // author.
            let author = Problem::new(reason::CONTROLLER, self.controller_name);
            own.push(Condition::new(Condition::CONTROLLER, true, author));
        } else {
            entry["controllerName"] = self.controller_name.into();
        }
        entry["conditions"] = conditions::merge(&old["conditions"], &own, stamp).into();
        without_nulls(entry)
    }
}

/// The controller that wrote an entry.
fn author(entry: &Value) -> Option<&str> {
    let signature = Stored::list(&entry["conditions"])
        .find(|condition| condition.r#type == Condition::CONTROLLER);
    match signature {
        Some(condition) => condition.message,
        None => entry["controllerName"].as_str(),
    }
}
