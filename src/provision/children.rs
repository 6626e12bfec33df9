//! A workload's children: a Deployment's ReplicaSets, or a DaemonSet's pods and revisions.
//!
//! Each gets a second owner, the anchor, so that it outlives its workload. A new workload adopts
//! them once they carry its selector's labels, and Kubernetes does an ordinary rolling update.
//! This file decides; `adoption` writes.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{
    carried,
    detail::Detail,
    observed::{Observed, POD_TEMPLATE_GENERATION},
    record::Record,
};
use crate::{
    api::{Kind, Metadata, ObjectKey},
    flags::Installation,
    json::{annotation, remove, set, uid},
    model::keys,
};

// The Deployment controller's annotations on a ReplicaSet.
const REVISION: &str = "deployment.kubernetes.io/revision";
const DESIRED_REPLICAS: &str = "deployment.kubernetes.io/desired-replicas";

/// Pods come first. A DaemonSet cannot be paused, and starts a second pod on a node if its
/// controller has yet to see the first one handed over.
pub fn kinds_under(workload: Kind) -> &'static [Kind] {
    if workload == Kind::Deployment {
        &[Kind::ReplicaSet]
    } else {
        &[Kind::Pod, Kind::ControllerRevision]
    }
}

/// The parts of a listed child that are read here.
pub struct Child {
    pub kind: Kind,
    pub object: Value,
}

/// Those parts. A ControllerRevision holds the DaemonSet's spec under `data`.
const PARTS: [&[&str]; 7] = [
    &["metadata"],
    &["revision"],
    &["spec", "replicas"],
    &["spec", "selector"],
    &["spec", "template", "metadata"],
    &["data", "spec", "selector"],
    &["data", "spec", "template", "metadata"],
];

impl Child {
    pub fn new(kind: Kind, mut listed: Value) -> Self {
        let mut object = json!({});
        for path in PARTS {
            if let Some(part) = remove(&mut listed, path) {
                set(&mut object, path, part);
            }
        }
        Self { kind, object }
    }

    pub fn key(&self) -> ObjectKey {
        ObjectKey::of(&self.object)
    }

    pub fn metadata(&self) -> Metadata<'_> {
        Metadata::of(&self.object)
    }

    pub fn has_labels(&self, labels: &Value) -> bool {
        let own = &self.object["metadata"]["labels"];
        let mut wanted = labels.as_object().into_iter().flatten();
        wanted.all(|(key, value)| own[key] == *value)
    }

    fn is_anchored(&self, record: &Record) -> bool {
        let owners = self.metadata().owner_references;
        owners.iter().any(|owner| record.is_anchor(owner.uid))
    }

    /// Whether it is ours, and has either no controller or one of this workload's kind and name.
    pub fn is_adoptable_by(
        &self,
        kind: Kind,
        key: &ObjectKey,
        record: &Record,
        installation: &Installation,
    ) -> bool {
        let metadata = self.metadata();
        let controller = metadata.controller();
        let is_restored = metadata.owner_references.is_empty()
            && annotation(&self.object, keys::INSTALLATION) == installation.id()
            && !annotation(&self.object, keys::OWNER).is_empty();
        let is_ours = self.is_anchored(record)
            || is_restored
            || record.proves(installation, &self.object)
            || controller.is_some_and(|owner| record.holds(owner.uid));
        is_ours
            && controller.is_none_or(|owner| owner.kind == kind.name() && *owner.name == *key.name)
    }

    /// Whether `workload` would adopt it as it is.
    pub fn is_handed_over(&self, workload: &Value) -> bool {
        self.metadata().controller().is_none()
            && self.has_labels(selector_labels(workload))
            && self.object["metadata"]["labels"][POD_TEMPLATE_GENERATION].is_null()
    }

    /// The patch that readies it for adoption by `workload`.
    pub fn handover_patch(&self, workload: &Value, anchor: &Value) -> Value {
        let mut owners = Vec::new();
        // Until the garbage collector removed the deleted controller, the new workload could not
        // adopt the child, and would start a second set of pods.
        if let Some(deleted) = self.metadata().controller() {
            owners.push(owner_removal(deleted.uid));
        }
        owners.push(anchor.clone());
        let mut patch = owners_patch(uid(&self.object), &owners);
        set(
            &mut patch,
            &["metadata", "labels"],
            selector_labels(workload).clone(),
        );
        // A new DaemonSet starts at generation 1, and would take a pod with that number to be up
        // to date.
        set(
            &mut patch,
            &["metadata", "labels", POD_TEMPLATE_GENERATION],
            Value::Null,
        );
        patch
    }

    /// That of a ReplicaSet or a ControllerRevision. A pod has none.
    fn revision(&self) -> Option<i64> {
        let annotated = annotation(&self.object, REVISION).parse().ok();
        annotated.or(self.object["revision"].as_i64())
    }
}

pub fn selector_labels(workload: &Value) -> &Value {
    &workload["spec"]["selector"]["matchLabels"]
}

/// A strategic merge patch. The UID makes it fail if the child has been replaced.
pub fn owners_patch(child_uid: &str, owners: &[Value]) -> Value {
    json!({ "metadata": { "uid": child_uid, "ownerReferences": owners } })
}

/// The item of [`owners_patch`] that removes an owner.
pub fn owner_removal(uid: &str) -> Value {
    json!({ "$patch": "delete", "uid": uid })
}

/// Whether a child has lost its workload, and only the anchor keeps it.
pub fn is_anchored_orphan(child: &Observed, record: &Record) -> bool {
    child.is_live_child()
        && child.controller.is_none()
        && child
            .other_owners
            .iter()
            .any(|owner| record.is_anchor(owner))
}

/// Whether a paused Deployment may be created before its ReplicaSets are handed over. It scales up
/// whichever it adopts first, so there must be only one. And that must lack nothing but the removal
/// of its deleted owner, which the garbage collector sees to if we stop halfway.
pub fn can_handover_wait(orphans: &[Child], deployment: &Value, record: &Record) -> bool {
    let [only] = orphans else {
        return false;
    };
    only.is_anchored(record) && only.has_labels(selector_labels(deployment))
}

/// Carries over what `kubectl rollout restart` and webhooks added to an otherwise equal template.
/// Without it, the pods would roll again.
pub fn inherit_template_metadata(workload: &mut Value, orphans: &[Child]) {
    let template_hash = annotation(workload, keys::TEMPLATE_HASH);
    let additions = match orphans.iter().max_by_key(|child| child.revision()) {
        Some(Child { object, .. }) if annotation(object, keys::TEMPLATE_HASH) == template_hash => {
            // A ControllerRevision holds the DaemonSet's spec under `data`.
            carried::template_values(object.get("data").unwrap_or(object))
        }
        _ => Vec::new(),
    };
    carried::carry(workload, additions);
}

/// The count for a new Deployment that declares none: that of its predecessor, or else that of our
/// workload under another name.
pub fn inherited_replicas(
    key: &ObjectKey,
    orphans: &[Child],
    observed: &[Arc<Observed>],
    record: &Record,
) -> Option<i64> {
    // A sum over ReplicaSets would be too high in mid-rollout.
    let of_predecessor = orphans
        .iter()
        .filter(|child| child.object["spec"]["replicas"] != 0)
        .max_by_key(|child| child.revision())
        .and_then(|newest| annotation(&newest.object, DESIRED_REPLICAS).parse().ok());
    let of_other_name = observed
        .iter()
        .filter(|other| other.key != *key && record.holds(&other.uid))
        .find_map(|other| match other.detail {
            Detail::Workload { replicas, .. } => replicas,
            _ => None,
        });
    // A count of zero is not carried over: an autoscaler would never leave it.
    of_predecessor.or(of_other_name).filter(|count| *count > 0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{model::ProxyId, provision::observed::sample};

    fn record() -> Record {
        Record::new(ProxyId::Fleet("class".into()), "anchor".into())
    }

    fn replica_set(object: Value) -> Child {
        Child {
            kind: Kind::ReplicaSet,
            object,
        }
    }

    fn owned_by(owners: &[Value]) -> Child {
        replica_set(json!({ "metadata": { "uid": "child", "ownerReferences": owners } }))
    }

    fn deployment(name: &str) -> Value {
        json!({ "kind": "Deployment", "name": name, "uid": name, "controller": true })
    }

    #[test]
    fn only_our_children_that_no_other_workload_controls_are_adopted() {
        let installation = Installation::from_flags(&[]).unwrap();
        let key = ObjectKey::new("ns", "proxy");
        let is_adoptable = |owners: &[Value]| {
            owned_by(owners).is_adoptable_by(Kind::Deployment, &key, &record(), &installation)
        };
        let anchor = || json!({ "uid": "anchor" });
        assert!(is_adoptable(&[anchor()]));
        assert!(is_adoptable(&[anchor(), deployment("proxy")]));
        assert!(!is_adoptable(&[anchor(), deployment("other")]));
        assert!(!is_adoptable(&[deployment("proxy")]));
        assert!(!is_adoptable(&[]));
    }

    #[test]
    fn a_handover_swaps_the_deleted_controller_for_the_anchor_and_relabels() {
        let workload = json!({ "spec": { "selector": { "matchLabels": { "team": "a" } } } });
        assert_eq!(
            owned_by(&[deployment("old")]).handover_patch(&workload, &json!({ "uid": "anchor" })),
            json!({ "metadata": {
                "uid": "child",
                "ownerReferences": [{ "$patch": "delete", "uid": "old" }, { "uid": "anchor" }],
                "labels": { "team": "a", "pod-template-generation": null },
            } })
        );
    }

    #[test]
    fn only_one_anchored_replica_set_with_the_right_labels_is_handed_over_late() {
        let workload = json!({ "spec": { "selector": { "matchLabels": { "team": "a" } } } });
        let child = |team: &str, owner: &str| {
            let owners = json!([deployment("old"), { "uid": owner }]);
            replica_set(
                json!({ "metadata": { "labels": { "team": team }, "ownerReferences": owners } }),
            )
        };
        let can_wait = |orphans: &[Child]| can_handover_wait(orphans, &workload, &record());
        assert!(can_wait(&[child("a", "anchor")]));
        assert!(!can_wait(&[child("b", "anchor")]));
        assert!(!can_wait(&[child("a", "other")]));
        assert!(!can_wait(&[child("a", "anchor"), child("a", "anchor")]));
    }

    #[test]
    fn a_new_deployment_takes_the_count_of_the_newest_active_replica_set_or_of_its_old_name() {
        let revision = |revision: &str, replicas: i64, desired: &str| {
            replica_set(json!({
                "metadata": { "annotations": { REVISION: revision, DESIRED_REPLICAS: desired } },
                "spec": { "replicas": replicas },
            }))
        };
        let key = ObjectKey::new("ns", "proxy");
        let mut record = record();
        record.claim(Kind::Deployment, &ObjectKey::new("ns", "old"), "old");
        let old = |replicas: i64| {
            [sample(
                Kind::Deployment,
                "old",
                &json!({ "spec": { "replicas": replicas } }),
            )]
        };
        let orphans = [
            revision("9", 2, "3"),
            revision("10", 2, "4"),
            revision("11", 0, "5"),
        ];
        assert_eq!(
            inherited_replicas(&key, &orphans, &old(7), &record),
            Some(4)
        );
        assert_eq!(inherited_replicas(&key, &[], &old(7), &record), Some(7));
        assert_eq!(inherited_replicas(&key, &[], &old(0), &record), None);
    }
}
