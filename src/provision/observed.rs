//! The compact form in which a watched object is kept.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
};

use serde_json::Value;

use super::{detail::Detail, fields::ENVOY_GATEWAY};
use crate::{
    api::{Kind, Metadata, ObjectKey},
    json::{annotation, text},
    model::keys,
};

/// A DaemonSet's annotation, and its pods' label, that count the changes to its template.
const TEMPLATE_GENERATION: &str = "deprecated.daemonset.template.generation";
pub const POD_TEMPLATE_GENERATION: &str = "pod-template-generation";

#[derive(Debug, PartialEq)]
pub struct Observed {
    pub kind: Kind,
    pub key: ObjectKey,
    pub uid: Box<str>,
    /// Changes whenever something that we might have to reconcile does.
    pub fingerprint: u64,
    /// The owner that it names, if it carries this installation's ID.
    pub marked_for: Option<Box<str>>,
    /// It looks like Envoy Gateway's.
    pub is_legacy: bool,
    /// It is someone else's, and we have labelled it.
    pub(crate) is_borrowed: bool,
    pub adopted_as: Option<Box<str>>,
    pub deleting: bool,
    pub controller: Option<Box<str>>,
    pub other_owners: Box<[Box<str>]>,
    /// The bootstrap that it runs, or would start pods with.
    pub bootstrap: Option<Box<str>>,
    /// Equal in a workload and in those of its children that have its current template.
    pub revision: Option<Box<str>>,
    pub detail: Detail,
}

impl Observed {
    pub fn of(kind: Kind, key: &ObjectKey, object: &Value, installation_id: &str) -> Self {
        let metadata = Metadata::of(object);
        let is_marked = annotation(object, keys::INSTALLATION) == installation_id;
        let is_borrowed = annotation(object, keys::BORROWED_BY) == installation_id;
        let managed_by = text(object, &["metadata", "labels", keys::MANAGED_BY]);
        Self {
            kind,
            key: key.clone(),
            uid: metadata.uid.into(),
            fingerprint: fingerprint(object),
            marked_for: is_marked.then(|| annotation(object, keys::OWNER).into()),
            is_borrowed,
            is_legacy: !is_marked && !is_borrowed && managed_by == ENVOY_GATEWAY,
            adopted_as: non_empty(annotation(object, keys::ADOPTED_AS)),
            deleting: metadata.is_terminating(),
            controller: metadata.controller().map(|owner| owner.uid.into()),
            other_owners: metadata
                .owner_references
                .iter()
                .filter(|owner| !owner.controller)
                .map(|owner| owner.uid.into())
                .collect(),
            bootstrap: bootstrap(kind, object),
            revision: revision(kind, object),
            detail: Detail::of(kind, object, &metadata),
        }
    }

    /// Whether this installation made it for an earlier Gateway of the same name, and nothing owns
    /// it now. That is how a restore leaves it: UIDs are new, and owner references gone.
    pub(super) fn is_restored(&self, owner: &str) -> bool {
        Kind::GENERATED.contains(&self.kind) && self.is_left_by_restore(owner)
    }

    /// The same for a workload's child, which has its workload's annotations.
    pub(super) fn is_restored_child(&self, owner: &str) -> bool {
        self.is_live_child() && self.is_left_by_restore(owner)
    }

    fn is_left_by_restore(&self, owner: &str) -> bool {
        self.marked_for
            .as_deref()
            .is_some_and(|earlier| !earlier.is_empty() && earlier != owner)
            && self.controller.is_none()
            && self.other_owners.is_empty()
    }

    /// Whether it is a workload's child that is not being deleted.
    pub(super) fn is_live_child(&self) -> bool {
        !Kind::GENERATED.contains(&self.kind) && !self.deleting
    }

    pub(super) fn is_controlled_by(&self, uid: &str) -> bool {
        self.controller.as_deref() == Some(uid)
    }

    pub(super) fn has_other_owner(&self, uid: &str) -> bool {
        self.other_owners.iter().any(|owner| **owner == *uid)
    }

    pub(super) fn is_ready_pod(&self) -> bool {
        matches!(self.detail, Detail::Pod { ready: true, .. }) && !self.deleting
    }

    pub(super) fn has_envoy_failed(&self) -> bool {
        matches!(self.detail, Detail::Pod { envoy_failed, .. } if envoy_failed)
    }

    pub(super) fn runs_as(&self, account: &ObjectKey) -> bool {
        let Detail::Pod {
            service_account, ..
        } = &self.detail
        else {
            return false;
        };
        self.key.namespace == account.namespace && **service_account == *account.name
    }

    pub(super) fn is_rolled_out(&self) -> bool {
        matches!(self.detail, Detail::Workload { rolled_out, .. } if rolled_out)
    }

    /// Whether it is a Service that clients can reach.
    pub(super) fn has_address(&self) -> bool {
        let Detail::Service {
            addresses,
            on_nodes,
            ..
        } = &self.detail
        else {
            return false;
        };
        *on_nodes || !addresses.is_empty()
    }
}

pub fn find<'a>(
    observed: &'a [Arc<Observed>],
    kind: Kind,
    key: &ObjectKey,
) -> Option<&'a Observed> {
    observed
        .iter()
        .map(Arc::as_ref)
        .find(|object| object.kind == kind && object.key == *key)
}

/// A hash of all but the status, and the metadata that changes by itself.
pub fn fingerprint(object: &Value) -> u64 {
    const SKIPPED: [&str; 4] = ["metadata", "status", "kind", "apiVersion"];
    const METADATA: [&str; 5] = [
        "uid",
        "labels",
        "ownerReferences",
        "deletionTimestamp",
        "finalizers",
    ];

    let mut hasher = DefaultHasher::new();
    for (field, value) in object.as_object().into_iter().flatten() {
        if !SKIPPED.contains(&field.as_str()) {
            (field, value).hash(&mut hasher);
        }
    }
    let metadata = &object["metadata"];
    METADATA.map(|field| &metadata[field]).hash(&mut hasher);
    for (key, value) in metadata["annotations"].as_object().into_iter().flatten() {
        if !key.starts_with("deployment.kubernetes.io/") {
            (key, value).hash(&mut hasher);
        }
    }
    hasher.finish()
}

fn bootstrap(kind: Kind, object: &Value) -> Option<Box<str>> {
    let template = match kind {
        Kind::Pod => object,
        Kind::ReplicaSet if object["spec"]["replicas"] == 0 => return None,
        _ => &object["spec"]["template"],
    };
    non_empty(annotation(template, keys::BOOTSTRAP))
}

fn revision(kind: Kind, object: &Value) -> Option<Box<str>> {
    non_empty(match kind {
        Kind::Deployment | Kind::ReplicaSet => annotation(object, keys::TEMPLATE_HASH),
        Kind::DaemonSet => annotation(object, TEMPLATE_GENERATION),
        _ => text(object, &["metadata", "labels", POD_TEMPLATE_GENERATION]),
    })
}

fn non_empty(text: &str) -> Option<Box<str>> {
    if text.is_empty() {
        None
    } else {
        Some(text.into())
    }
}

/// An object in the namespace `ns` whose UID is its name, with `fields` merged in.
#[cfg(test)]
pub fn sample(kind: Kind, name: &str, fields: &Value) -> Arc<Observed> {
    let mut object =
        serde_json::json!({ "metadata": { "namespace": "ns", "name": name, "uid": name } });
    json_patch::merge(&mut object, fields);
    Arc::new(Observed::of(
        kind,
        &ObjectKey::of(&object),
        &object,
        "installation",
    ))
}
