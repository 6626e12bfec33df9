//! What to do about one object. A pure function of the desired object, the live one and the record.

use serde_json::{Value, json};

use super::{
    address, carried, drift, fields,
    immutable::{self, Change},
    record::{Entry, Record},
    size,
};
use crate::{
    api::{Kind, Metadata, ObjectKey},
    flags::{Installation, Recreate},
    json::{annotation, digest, get, remove, set},
    model::{Blueprint, Problem, ProxyId, keys, reason},
    render::Desired,
};

/// The length of the hashes in annotations and in the record.
const HASH_DIGITS: usize = 16;

const REPLICAS: &[&str] = &["spec", "replicas"];

pub struct Context<'a> {
    pub installation: &'a Installation,
    pub blueprint: &'a Blueprint,
    pub record: &'a Record,
}

#[derive(Debug, PartialEq)]
pub enum Step {
    Create,
    Keep,
    /// With the paths that differ.
    Apply(Vec<String>),
    Recreate(Vec<Change>),
    /// It is terminating, held by these finalizers.
    Wait(String),
    /// It is someone else's, and will do.
    Borrow,
    /// It is someone else's, and in the way.
    Clash,
}

#[derive(Debug)]
pub struct Plan {
    pub step: Step,
    /// What to write.
    pub object: Value,
    /// A recreate that is due but held back, or why the live object cannot be judged.
    pub held: Option<Problem>,
    /// Whether the count is left to an autoscaler although the parameters declare one.
    pub autoscaled: bool,
}

impl Plan {
    fn new(step: Step, kind: Kind, mut object: Value, replicas: Replicas) -> Self {
        stamp(kind, &mut object);
        let autoscaled = replicas == Replicas::Autoscaled;
        if autoscaled {
            remove(&mut object, REPLICAS);
        }
        Self {
            step,
            object,
            held: None,
            autoscaled,
        }
    }

    /// What to apply over `live`. The apply fails if that has been replaced, or if a replica count
    /// that we only repeat may have moved.
    pub(super) fn with_preconditions(&self, live: &Value) -> Value {
        let metadata = Metadata::of(live);
        let mut object = self.object.clone();
        set(&mut object, &["metadata", "uid"], metadata.uid);
        if get(&object, REPLICAS).is_number() {
            set(
                &mut object,
                &["metadata", "resourceVersion"],
                metadata.resource_version,
            );
        }
        object
    }
}

impl Context<'_> {
    pub fn policy(&self) -> Recreate {
        self.record
            .policy(self.installation, self.blueprint.recreate)
    }

    /// Why a Service that is no longer wanted, such as one under an earlier name, has to stay.
    pub fn holds_removal(&self, service: &ObjectKey) -> Option<Problem> {
        let policy = self.policy();
        if allows_recreating(policy, Kind::Service) {
            return None;
        }
        let what = format!("Service {service}: metadata.name or metadata.namespace");
        let message = format!(
            "{}; both Services serve meanwhile",
            describe_hold(&what, policy)
        );
        Some(Problem::new(reason::RECREATE_HELD, message))
    }
}

pub fn plan(context: &Context, desired: &Desired, live: Option<&Value>) -> Plan {
    let kind = desired.kind;
    let entry = context.record.entry(kind, &desired.key);
    let replicas = Replicas::of(desired, entry, live);
    let mut object = desired.object.clone();
    let Some(live) = live else {
        return Plan::new(Step::Create, kind, object, replicas);
    };
    if let Some(step) = step_without_writing(context, desired, live) {
        return Plan::new(step, kind, object, replicas);
    }
    if let Err(problem) = size::check_whole(kind, live) {
        let mut plan = Plan::new(Step::Keep, kind, object, replicas);
        plan.held = Some(problem);
        return plan;
    }

    immutable::spell_out_family(&mut object, live, context.installation);
    let changes = immutable::changes(kind, &object, live);
    let mut held = None;
    if !changes.is_empty() {
        let what = format!("{kind} {}: {}", desired.key, describe(&changes));
        let policy = context.policy();
        let was_tried =
            entry.is_some_and(|entry| entry.unreachable == Some(immutable::hash(kind, &object)));
        if was_tried {
            held = failed_recreate(&what, &changes);
        } else if allows_recreating(policy, kind) {
            return Plan::new(Step::Recreate(changes), kind, object, replicas);
        } else {
            held = Some(Problem::new(
                reason::RECREATE_HELD,
                describe_hold(&what, policy),
            ));
        }
        immutable::hold(&mut object, live, &changes);
    }

    let mut plan = Plan::new(Step::Keep, kind, object, replicas);
    plan.held = held;
    repeat_live_values(&mut plan.object, live);
    plan.step = step_in_place(&plan.object, live, entry);
    plan
}

/// Who sets a workload's replica count.
#[derive(Clone, Copy, PartialEq)]
enum Replicas {
    AsRendered,
    /// The parameters declare one, but an autoscaler has taken it over since that last changed.
    Autoscaled,
}

impl Replicas {
    fn of(desired: &Desired, entry: Option<&Entry>, live: Option<&Value>) -> Self {
        let declared = get(&desired.object, REPLICAS).as_i64();
        let is_newly_declared = entry.is_some_and(|entry| entry.declared_replicas != declared);
        if declared.is_none() || is_newly_declared {
            return Self::AsRendered;
        }
        if entry.is_some_and(|entry| entry.autoscaled) || live.is_some_and(fields::is_autoscaled) {
            Self::Autoscaled
        } else {
            Self::AsRendered
        }
    }
}

/// The step for a live object that must not be written: it is terminating, or someone else's.
fn step_without_writing(context: &Context, desired: &Desired, live: &Value) -> Option<Step> {
    let metadata = Metadata::of(live);
    if metadata.is_terminating() {
        Some(Step::Wait(metadata.finalizers.join(", ")))
    } else if context.record.proves(context.installation, live)
        || context
            .record
            .was_restored_without_labels(context.installation, live)
    {
        None
    } else if desired.may_borrow {
        Some(Step::Borrow)
    } else {
        Some(Step::Clash)
    }
}

/// The step for an object of ours that needs no recreate.
fn step_in_place(object: &Value, live: &Value, entry: Option<&Entry>) -> Step {
    let drift = drift::between(object, live);
    let is_as_wanted =
        drift.is_empty() || entry.is_some_and(|entry| entry.admitted == admitted(object, live));
    if is_as_wanted && !fields::is_inherited(live) {
        return Step::Keep;
    }
    let paths = drift.into_iter().map(|difference| difference.path);
    Step::Apply(paths.filter(|path| !path.contains(keys::PREFIX)).collect())
}

/// Repeats what we own in `live` without rendering it, since an apply would drop it.
fn repeat_live_values(object: &mut Value, live: &Value) {
    carried::repeat(object, live);
    // Dropping a count that only we own would reset it to 1.
    if get(object, REPLICAS).is_null() && fields::we_own(live, REPLICAS) {
        set(object, REPLICAS, get(live, REPLICAS).clone());
    }
    address::keep_asking(object, live);
}

fn allows_recreating(policy: Recreate, kind: Kind) -> bool {
    match policy {
        Recreate::Never => false,
        Recreate::Workloads => kind != Kind::Service,
        Recreate::Always => true,
    }
}

fn describe_hold(what: &str, policy: Recreate) -> String {
    format!(
        "{what} cannot change in place, and {} is {policy}",
        keys::RECREATE
    )
}

/// The problem with changes that a recreate did not bring about. There is none if admission only
/// added to a selector.
fn failed_recreate(what: &str, changes: &[Change]) -> Option<Problem> {
    let is_only_added_to = |change: &Change| {
        change.to.is_object() && drift::between(&change.to, &change.from).is_empty()
    };
    if changes.iter().all(is_only_added_to) {
        return None;
    }
    let message =
        format!("{what}: creating it anew did not give this value, so that is not tried again");
    Some(Problem::new(reason::RECREATE_FAILED, message))
}

/// Whose the object in a proxy's way is, going by its marks, and what to do about it.
pub fn describe_clash(installation: &Installation, id: &ProxyId, live: &Value) -> String {
    const RENAME: &str = "give this one another name in its EnvoyProxy";
    let made_by = annotation(live, keys::INSTALLATION);
    match ProxyId::of(live) {
        Some(other) if other != *id && made_by == installation.id() => {
            format!("belongs to proxy {other}; {RENAME}")
        }
        Some(_) if !made_by.is_empty() && made_by != installation.id() => {
            format!(
                "belongs to the Gatewright installation {made_by}; install under that namespace and name, or {RENAME}"
            )
        }
        Some(_)
            if live["metadata"]["labels"][keys::MANAGED_BY] == fields::ENVOY_GATEWAY
                && made_by.is_empty() =>
        {
            "is Envoy Gateway's; the installer can adopt it with takeOverFrom".into()
        }
        _ => "is not Gatewright's; rename or remove it".into(),
    }
}

pub fn describe(changes: &[Change]) -> String {
    changes
        .iter()
        .map(Change::to_string)
        .collect::<Vec<_>>()
        .join(", ")
}

/// A digest of how the stored object differs from the one that we sent, if it does. The record
/// stores it, so its input must keep this form.
pub fn admitted(sent: &Value, stored: &Value) -> Option<String> {
    let drift = drift::between(sent, stored);
    if drift.is_empty() {
        return None;
    }
    let pairs: Value = drift
        .iter()
        .map(|difference| json!([difference.path, difference.live]))
        .collect();
    let desired_hash = annotation(sent, keys::DESIRED_HASH);
    Some(digest(format!("{desired_hash}{pairs}"), HASH_DIGITS))
}

/// Annotates the object with its hashes. The desired hash makes a field that we drop show as drift.
fn stamp(kind: Kind, object: &mut Value) {
    let mut hashes = vec![
        (keys::DESIRED_HASH, digest(object.to_string(), HASH_DIGITS)),
        (keys::IMMUTABLE_HASH, immutable::hash(kind, object)),
    ];
    if kind.is_workload() {
        let template = get(object, &["spec", "template"]).to_string();
        hashes.push((keys::TEMPLATE_HASH, digest(template, HASH_DIGITS)));
    }
    for (key, hash) in hashes {
        set(object, &["metadata", "annotations", key], hash);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_digest_of_what_admission_changed_keeps_its_stored_form() {
        let with_image = |image: &str| json!({ "metadata": { "annotations": { keys::DESIRED_HASH: "hash" } }, "spec": { "image": image } });
        assert_eq!(
            admitted(&with_image("envoy"), &with_image("mirror/envoy")),
            Some(digest(r#"hash[["spec.image","mirror/envoy"]]"#, 16))
        );
    }
}
