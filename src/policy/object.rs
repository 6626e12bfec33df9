//! A policy as it is stored: its targets decoded, and the rest as text until something needs it.

use std::collections::BTreeMap;

use serde_json::Value;

use super::compiled::Restriction;
use crate::{
    api::{
        Kind, ObjectKey, UNREAD, size,
        targets::{self, Reading, Targets},
    },
    json::{annotation, items, text, uid},
    model::{Condition, Problem, keys, reason},
};

/// Ends the status of a patch that is off, if that is news to its proxy.
pub const WAS_IN_FORCE: &str = "this one was in force before";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PolicyKey {
    pub kind: Kind,
    pub object: ObjectKey,
}

#[derive(Clone, PartialEq)]
pub struct Policy {
    pub key: PolicyKey,
    /// RFC 3339 in UTC, so it sorts as text.
    pub created: Box<str>,
    pub uid: Box<str>,
    /// On a Gateway, it applies beside a more specific policy.
    pub is_mandatory: bool,
    /// It is an EnvoyPatchPolicy, and its status shows that some controller has applied it.
    pub was_in_force: bool,
    pub targets: Targets,
    pub doubt: Option<Box<Doubt>>,
    /// What it means for a target that the policy cannot be applied to it.
    pub if_lost: Restriction,
    pub body: Body,
    has_large_targets: bool,
}

/// What a policy may also be meant for. It is applied to none of that, and closes it if it
/// restricts.
#[derive(Clone, PartialEq)]
pub struct Doubt {
    pub targets: Targets,
    pub problem: Problem,
}

/// A spec, without a policy's targets.
#[derive(Clone, PartialEq)]
pub enum Body {
    /// JSON text, which is a tenth of the size of the tree.
    Text(Box<str>),
    /// It is large, and is read when something needs it.
    NotHeld,
    Refused(Box<Problem>),
}

impl Policy {
    pub fn new(key: PolicyKey, object: &Value, if_lost: Restriction) -> Self {
        let spec = &object["spec"];
        let Reading {
            mut targets,
            guesses,
            error,
        } = Reading::of(key.kind, spec);
        if key.kind != Kind::EnvoyPatchPolicy {
            let class = Some(Kind::GatewayClass.name());
            targets
                .references
                .retain(|reference| reference.kind.as_deref() != class);
        }
        let fields = spec.as_object().into_iter().flatten();
        let body: BTreeMap<_, _> = fields
            .filter(|(field, _)| !targets::FIELDS.contains(&field.as_str()))
            .collect();
        // A misspelt value was most likely meant to say yes.
        let is_mandatory = !matches!(annotation(object, keys::MANDATORY), "" | "false");
        let mut policy = Self {
            uid: uid(object).into(),
            is_mandatory: is_mandatory && key.kind == Kind::SecurityPolicy,
            was_in_force: key.kind == Kind::EnvoyPatchPolicy && was_in_force(object),
            key,
            created: text(object, &["metadata", "creationTimestamp"]).into(),
            targets,
            doubt: None,
            if_lost,
            body: Body::Text(serde_json::to_string(&body).unwrap_or_default().into()),
            has_large_targets: has_large_targets(spec),
        };
        if let Some(error) = error {
            policy.add_doubt(guesses, &Problem::in_field(reason::INVALID, error));
        }
        policy
    }

    /// Of an object that was cut down, which may have lost any of its targets.
    pub fn unread(key: PolicyKey, object: &Value, if_lost: Restriction, problem: &Problem) -> Self {
        debug_assert!(!object[UNREAD].is_null());
        let mut stub = Self::new(key, object, if_lost).refused(problem);
        stub.add_doubt(Targets::anything(), problem);
        stub
    }

    pub fn without_body(&self) -> Self {
        Self {
            body: Body::NotHeld,
            ..self.clone()
        }
    }

    /// A small stub that still finds every target.
    pub fn refused(&self, problem: &Problem) -> Self {
        let mut stub = Self {
            body: Body::Refused(Box::new(problem.clone())),
            ..self.clone()
        };
        // Gateway API bounds a BackendTLSPolicy's targets.
        if self.has_large_targets && self.key.kind != Kind::BackendTLSPolicy {
            let mut all = std::mem::take(&mut stub.targets);
            if let Some(doubt) = stub.doubt.take() {
                all.extend(doubt.targets);
            }
            stub.add_doubt(all.widened(), problem);
        }
        stub
    }

    fn add_doubt(&mut self, mut targets: Targets, problem: &Problem) {
        // It has no lock to put on a Service, so it is broken there instead.
        if self.key.kind == Kind::BackendTLSPolicy {
            self.targets.extend(std::mem::take(&mut targets));
            self.body = Body::Refused(Box::new(problem.clone()));
        }
        self.doubt = Some(Box::new(Doubt {
            targets,
            problem: problem.clone(),
        }));
    }

    /// The spec without its targets. Null if that is not held.
    pub fn body(&self) -> Value {
        match &self.body {
            Body::Text(text) => serde_json::from_str(text).unwrap_or_default(),
            Body::NotHeld | Body::Refused(_) => Value::Null,
        }
    }

    /// Why not all of it was read.
    pub fn problem(&self) -> Option<&Problem> {
        match &self.body {
            Body::Refused(problem) => Some(problem),
            Body::Text(_) | Body::NotHeld => self.doubt.as_ref().map(|doubt| &doubt.problem),
        }
    }

    pub fn namespace(&self) -> &str {
        &self.key.object.namespace
    }

    /// Of two policies on one target, the one with the lesser value wins.
    pub fn seniority(&self) -> (&str, &ObjectKey) {
        (&self.created, &self.key.object)
    }
}

/// If so, the policy is large even without its body.
pub fn has_large_targets(spec: &Value) -> bool {
    let sizes = targets::FIELDS.map(|field| size::decoded(&spec[field]));
    sizes.iter().sum::<usize>() > size::ORDINARY
}

/// Whether Envoy Gateway's installer has enabled patches shows in nothing but the status that it
/// wrote, and ours replaces that.
fn was_in_force(object: &Value) -> bool {
    let mut conditions = items(&object["status"]["ancestors"])
        .iter()
        .flat_map(|ancestor| items(&ancestor["conditions"]))
        .filter(|each| each["type"] == Condition::ACCEPTED);
    conditions
        .any(|each| each["status"] == "True" || text(each, &["message"]).ends_with(WAS_IN_FORCE))
}
