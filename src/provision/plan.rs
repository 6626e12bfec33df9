//! What to do about one object. A pure function of the desired object, the live one and the record.

use serde_json::{Value, json};

use super::{
    address, drift, fields,
    immutable::{
        Change, {self},
    },
    record::Record,
};
use crate::{
    api::{Kind, ObjectKey},
    flags::{Installation, Recreate},
    json::{annotation, digest, get, items, remove, set},
    model::{Blueprint, Problem, ProxyId, keys, reason},
    render::Desired,
};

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
    /// A recreate that is due but held back.
    pub held: Option<Problem>,
    /// Whether the count is left to an autoscaler although the parameters declare one.
    pub autoscaled: bool,
}

impl Context<'_> {
    pub fn policy(&self) -> Recreate {
        self.record
            .policy(self.installation, self.blueprint.recreate)
    }

    /// Why a Service that is no longer wanted, such as one under an earlier name, has to stay.
    pub fn holds_removal(&self, service: &ObjectKey) -> Option<Problem> {
        let policy = self.policy();
        (policy != Recreate::Always).then(|| {
            let what = format!(
                "Service {service}: metadata.name or metadata.namespace cannot change in place"
            );
            Problem::new(
                reason::RECREATE_HELD,
                format!(
                    "{what}, and {} is {policy:?}; both Services serve meanwhile",
                    keys::RECREATE
                ),
            )
        })
    }
}

pub fn plan(context: &Context, desired: &Desired, live: Option<&Value>) -> Plan {
    let kind = desired.kind;
    let entry = context.record.entry(kind, &desired.key);
    let mut object = desired.object.clone();
    let declared = get(&object, REPLICAS).as_i64();
    let autoscaled = declared.is_some()
        && entry.is_none_or(|entry| entry.declared_replicas == declared)
        && (entry.is_some_and(|entry| entry.autoscaled) || live.is_some_and(fields::is_autoscaled));
    let finish = |step, mut object: Value, held| {
        stamp(kind, &mut object);
        if autoscaled {
            remove(&mut object, REPLICAS);
        }
        Plan {
            step,
            object,
            held,
            autoscaled,
        }
    };

    let Some(live) = live else {
        return finish(Step::Create, object, None);
    };
    let is_ours = context.record.proves(context.installation, live);
    if live["metadata"]["deletionTimestamp"].is_string() {
        let finalizers: Vec<_> = items(&live["metadata"]["finalizers"])
            .iter()
            .filter_map(Value::as_str)
            .collect();
        return finish(Step::Wait(finalizers.join(", ")), object, None);
    }
    if !is_ours {
        return finish(
            if desired.may_borrow {
                Step::Borrow
            } else {
                Step::Clash
            },
            object,
            None,
        );
    }

    immutable::spell_out_family(&mut object, live, context.installation);
    let changes = immutable::changes(kind, &object, live);
    let mut held = None;
    if !changes.is_empty() {
        let what = format!("{kind} {}: {}", desired.key, describe(&changes));
        let policy = context.policy();
        if entry.is_some_and(|entry| entry.unreachable == Some(immutable::hash(kind, &object))) {
            // A selector that admission only added to is as wanted.
            let only_added_to = changes.iter().all(|change| {
                change.to.is_object() && drift::between(&change.to, &change.from).is_empty()
            });
            held = (!only_added_to).then(|| {
                Problem::new(reason::RECREATE_FAILED, format!("{what}: creating it anew did not give this value, so that is not tried again"))
            });
        } else if policy == Recreate::Never
            || (policy == Recreate::Workloads && kind == Kind::Service)
        {
            held = Some(Problem::new(
                reason::RECREATE_HELD,
                format!(
                    "{what} cannot change in place, and {} is {policy:?}",
                    keys::RECREATE
                ),
            ));
        } else {
            return finish(Step::Recreate(changes), object, None);
        }
        immutable::hold(&mut object, live, &changes);
    }

    let mut plan = finish(Step::Keep, object, held);
    keep_carried(&mut plan.object, live);
    address::keep_asking(&mut plan.object, live);
    let drift = drift::between(&plan.object, live);
    let is_admitted = || entry.is_some_and(|entry| entry.admitted == admitted(&plan.object, live));
    if fields::is_inherited(live) || (!drift.is_empty() && !is_admitted()) {
        plan.step = Step::Apply(
            drift
                .into_iter()
                .map(|(path, _)| path)
                .filter(|path| !path.contains(keys::PREFIX))
                .collect(),
        );
    }
    plan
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
            if live["metadata"]["labels"][keys::MANAGED_BY] == "envoy-gateway"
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

/// A digest of how the stored object differs from the one that we sent, if it does.
pub fn admitted(sent: &Value, stored: &Value) -> Option<String> {
    let drift = drift::between(sent, stored);
    (!drift.is_empty()).then(|| {
        digest(
            format!("{}{}", annotation(sent, keys::DESIRED_HASH), json!(drift)),
            16,
        )
    })
}

/// The desired hash makes a field that we drop show as drift.
fn stamp(kind: Kind, object: &mut Value) {
    let template = kind.is_workload().then(|| {
        (
            keys::TEMPLATE_HASH,
            digest(object["spec"]["template"].to_string(), 16),
        )
    });
    let hashes = [
        (keys::DESIRED_HASH, digest(object.to_string(), 16)),
        (keys::IMMUTABLE_HASH, immutable::hash(kind, object)),
    ];
    for (key, hash) in hashes.into_iter().chain(template) {
        set(object, &["metadata", "annotations", key], hash);
    }
}

fn borrowed(path: &[String]) -> Vec<&str> {
    path.iter().map(String::as_str).collect()
}

fn carried_paths(live: &Value) -> Vec<Vec<String>> {
    let paths: Vec<Vec<String>> =
        serde_json::from_str(annotation(live, keys::CARRIED)).unwrap_or_default();
    paths
        .into_iter()
        .filter(|path| {
            path.split_last()
                .is_some_and(|(_, parents)| FOREIGN_PLACES.contains(&&borrowed(parents)[..]))
        })
        .collect()
}

/// Adds other writers' values to a new object. We then own them, so they are listed in an
/// annotation, and later applies repeat them instead of dropping them.
pub fn carry(object: &mut Value, values: impl IntoIterator<Item = (Vec<String>, Value)>) {
    let mut paths = carried_paths(object);
    for (path, value) in values {
        if !value.is_null() && get(object, &borrowed(&path)).is_null() {
            set(object, &borrowed(&path), value);
            paths.push(path);
        }
    }
    if !paths.is_empty() {
        set(
            object,
            &["metadata", "annotations", keys::CARRIED],
            json!(paths).to_string(),
        );
    }
}

fn keep_carried(object: &mut Value, live: &Value) {
    carry(
        object,
        carried_paths(live)
            .into_iter()
            .map(|path| (path.clone(), get(live, &borrowed(&path)).clone())),
    );
    // Dropping a count that only we own would reset it to 1.
    if get(object, REPLICAS).is_null() && fields::we_own(live, REPLICAS) {
        set(object, REPLICAS, get(live, REPLICAS).clone());
    }
}

const FOREIGN_PLACES: [&[&str]; 4] = [
    &["metadata", "labels"],
    &["metadata", "annotations"],
    &["spec", "template", "metadata", "labels"],
    &["spec", "template", "metadata", "annotations"],
];

/// The labels and annotations under `root` that `is_foreign` picks, leaving out bookkeeping.
pub fn metadata_values(
    object: &Value,
    root: &str,
    is_foreign: impl Fn(&[&str]) -> bool,
) -> Vec<(Vec<String>, Value)> {
    const BOOKKEEPING: [&str; 6] = [
        keys::PREFIX,
        keys::OWNING_PREFIX,
        "deployment.kubernetes.io/",
        "deprecated.daemonset.",
        "kubectl.kubernetes.io/last-applied",
        "pod-template-hash",
    ];
    let mut values = Vec::new();
    for place in FOREIGN_PLACES.into_iter().filter(|place| place[0] == root) {
        for (key, value) in get(object, place).as_object().into_iter().flatten() {
            let path = [place, &[key.as_str()]].concat();
            // In an edited copy, a label of the selector is the edit that is being undone.
            let selects = place.last() == Some(&"labels")
                && !object["spec"]["selector"]["matchLabels"][key].is_null();
            if !selects
                && !BOOKKEEPING.iter().any(|prefix| key.starts_with(prefix))
                && is_foreign(&path)
            {
                values.push((path.into_iter().map(str::to_owned).collect(), value.clone()));
            }
        }
    }
    values
}

/// What other writers added to the live object's labels and annotations, and to its pods'.
pub fn foreign_values(live: &Value) -> Vec<(Vec<String>, Value)> {
    let carried = carried_paths(live);
    let is_foreign = |path: &[&str]| {
        !fields::we_own(live, path) || carried.iter().any(|carried| borrowed(carried) == path)
    };
    [
        metadata_values(live, "metadata", is_foreign),
        metadata_values(live, "spec", is_foreign),
    ]
    .concat()
}
