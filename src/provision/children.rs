//! A workload's children: a Deployment's ReplicaSets, or a DaemonSet's pods and revisions.
//!
//! Each gets a second owner, the anchor, so that it outlives its workload. A new workload adopts
//! them once they carry its selector's labels, and Kubernetes does an ordinary rolling update.

use std::time::Duration;

use serde_json::{Value, json};

use super::{
    inventory::{Detail, Observed},
    pass::{Failure, Pass},
    plan,
    record::Record,
};
use crate::{
    api::{Kind, ObjectKey},
    client::Mode,
    json::{annotation, items, set, text, uid},
    model::{Blueprint, keys},
    render::Rendered,
};

const ADOPTION_TIME: Duration = Duration::from_secs(5);

/// Pods first: a DaemonSet cannot be paused, and starts another if its controller has yet to see one handed over.
pub fn kinds_under(workload: Kind) -> &'static [Kind] {
    if workload == Kind::Deployment {
        &[Kind::ReplicaSet]
    } else {
        &[Kind::Pod, Kind::ControllerRevision]
    }
}

fn controller(child: &Value) -> Option<&Value> {
    items(&child["metadata"]["ownerReferences"])
        .iter()
        .find(|owner| owner["controller"] == true)
}

fn is_owned_by(child: &Value, owner: &str) -> bool {
    items(&child["metadata"]["ownerReferences"])
        .iter()
        .any(|reference| reference["uid"] == owner)
}

/// The UID makes the patch fail if the child has been replaced.
fn owners_patch(child_uid: &str, owners: Value) -> Value {
    json!({ "metadata": { "uid": child_uid, "ownerReferences": owners } })
}

fn has_labels(child: &Value, labels: &Value) -> bool {
    labels
        .as_object()
        .into_iter()
        .flatten()
        .all(|(key, value)| child["metadata"]["labels"][key] == *value)
}

/// Readies a child for adoption by `workload`.
fn handover(child: &Value, workload: &Value, anchor: &Value) -> Value {
    // Left for the garbage collector, the dead owner would make the new workload start a second set of pods.
    let dead = controller(child).map(|owner| json!({ "$patch": "delete", "uid": owner["uid"] }));
    let mut patch = owners_patch(
        uid(child),
        dead.into_iter().chain([anchor.clone()]).collect(),
    );
    set(
        &mut patch,
        &["metadata", "labels"],
        workload["spec"]["selector"]["matchLabels"].clone(),
    );
    // A new DaemonSet starts at generation 1, and would take a pod with that number to be up to date.
    set(
        &mut patch,
        &["metadata", "labels", "pod-template-generation"],
        Value::Null,
    );
    patch
}

impl Pass<'_> {
    /// An owner must be in its dependents' namespace: there, the Gateway or the record is.
    fn anchor(&self, blueprint: &Blueprint) -> Value {
        if blueprint.gateway_owns {
            return blueprint.gateway_reference();
        }
        let name = Record::key(self.installation, &self.record.proxy).name;
        json!({ "apiVersion": "v1", "kind": "ConfigMap", "name": name, "uid": self.record.stored.as_ref().map(|(uid, _)| uid) })
    }

    async fn list_children(
        &self,
        workload: Kind,
        namespace: &str,
        selector: &str,
        exact: bool,
    ) -> Result<Vec<(Kind, Value)>, Failure> {
        let mut children = Vec::new();
        for kind in kinds_under(workload) {
            let listed = if exact {
                self.client
                    .list(*kind, namespace, Some(("labelSelector", selector)))
                    .await
            } else {
                self.client.list_cached(*kind, namespace, selector).await
            }?;
            children.extend(
                listed
                    .into_iter()
                    .filter(|child| child["metadata"]["deletionTimestamp"].is_null())
                    .map(|child| (*kind, child)),
            );
        }
        Ok(children)
    }

    /// Our children that the workload `name` can adopt, since it or its predecessor of that name is gone.
    /// One that the list is too early for is handed over when the watch shows it.
    async fn orphans(&self, kind: Kind, key: &ObjectKey) -> Result<Vec<(Kind, Value)>, Failure> {
        let mut children = self
            .list_children(
                kind,
                &key.namespace,
                &self.record.proxy.label_selector(),
                false,
            )
            .await?;
        children.retain(|(_, child)| {
            let is_anchored = items(&child["metadata"]["ownerReferences"])
                .iter()
                .any(|owner| self.record.is_anchor(text(owner, &["uid"])));
            let is_ours = is_anchored
                || self.record.proves(self.installation, child)
                || controller(child).is_some_and(|owner| self.record.holds(text(owner, &["uid"])));
            is_ours
                && controller(child)
                    .is_none_or(|owner| owner["kind"] == kind.name() && owner["name"] == *key.name)
        });
        Ok(children)
    }

    /// Before a workload is deleted: anchors its children, and makes sure that they can be relabelled.
    pub(super) async fn prepare_children(
        &self,
        blueprint: &Blueprint,
        kind: Kind,
        replacement: &Value,
        live: &Value,
    ) -> Result<(), Failure> {
        let anchor = self.anchor(blueprint);
        let selector = live["spec"]["selector"]["matchLabels"]
            .as_object()
            .into_iter()
            .flatten();
        let selector: Vec<_> = selector
            .map(|(key, value)| format!("{key}={}", value.as_str().unwrap_or_default()))
            .collect();
        let identity = json!(blueprint.id.labels());
        for (kind, child) in self
            .list_children(kind, &blueprint.namespace, &selector.join(","), true)
            .await?
        {
            if !is_owned_by(&child, uid(live)) {
                continue;
            }
            let key = ObjectKey::of(&child);
            self.client
                .patch(
                    kind,
                    &key,
                    &handover(&child, replacement, &anchor),
                    Mode::DryRun,
                )
                .await?;
            // They are found again by the identity labels, which an edited copy may have dropped.
            if !is_owned_by(&child, text(&anchor, &["uid"])) || !has_labels(&child, &identity) {
                let mut patch = owners_patch(uid(&child), json!([anchor]));
                set(&mut patch, &["metadata", "labels"], identity.clone());
                self.client.patch(kind, &key, &patch, Mode::Write).await?;
            }
        }
        Ok(())
    }

    async fn hand_over(
        &self,
        blueprint: &Blueprint,
        children: &[(Kind, Value)],
        workload: &Value,
    ) -> Result<(), Failure> {
        let anchor = self.anchor(blueprint);
        let is_ready = |child: &Value| {
            controller(child).is_none()
                && has_labels(child, &workload["spec"]["selector"]["matchLabels"])
                && child["metadata"]["labels"]["pod-template-generation"].is_null()
        };
        for (kind, child) in children.iter().filter(|(_, child)| !is_ready(child)) {
            match self
                .client
                .patch(
                    *kind,
                    &ObjectKey::of(child),
                    &handover(child, workload, &anchor),
                    Mode::Write,
                )
                .await
            {
                Err(error) if error.code() != 404 => return Err(error.into()),
                _ => {}
            }
        }
        Ok(())
    }

    /// Creates a workload over whatever an earlier one left.
    pub(super) async fn create_workload(
        &self,
        blueprint: &Blueprint,
        kind: Kind,
        mut object: Value,
        existed: bool,
    ) -> Result<(Value, &'static str), Failure> {
        let key = ObjectKey::of(&object);
        let may_have_left = existed
            || self
                .observed
                .iter()
                .any(|child| kinds_under(kind).contains(&child.kind));
        let orphans = if may_have_left {
            self.orphans(kind, &key).await?
        } else {
            Vec::new()
        };
        self.hand_over(blueprint, &orphans, &object).await?;

        let revision = |child: &Value| {
            annotation(child, "deployment.kubernetes.io/revision")
                .parse()
                .ok()
                .or(child["revision"].as_i64())
        };
        let children = || orphans.iter().map(|(_, child)| child);
        // `kubectl rollout restart` and webhooks add to the template; without that, the pods would roll again.
        let newest = children()
            .max_by_key(|child| revision(child))
            .filter(|child| {
                annotation(child, keys::TEMPLATE_HASH) == annotation(&object, keys::TEMPLATE_HASH)
            });
        let additions = newest.map(|child| {
            plan::metadata_values(child.get("data").unwrap_or(child), "spec", |_| true)
        });
        plan::carry(&mut object, additions.into_iter().flatten());
        if kind == Kind::Deployment && object["spec"]["replicas"].is_null() {
            // A sum over ReplicaSets would be too high in mid-rollout.
            let active = children()
                .filter(|child| child["spec"]["replicas"] != 0)
                .max_by_key(|child| revision(child));
            let inherited = active.and_then(|child| {
                annotation(child, "deployment.kubernetes.io/desired-replicas")
                    .parse()
                    .ok()
            });
            let of_other_name = self
                .observed
                .iter()
                .filter(|other| other.key != key && self.record.holds(&other.uid))
                .find_map(|other| match other.detail {
                    Detail::Workload { replicas, .. } => replicas,
                    _ => None,
                });
            // A count of zero is not carried over: an autoscaler would never leave it.
            if let Some(replicas) = inherited.or(of_other_name).filter(|count: &i64| *count > 0) {
                set(&mut object, &["spec", "replicas"], replicas);
            }
        }
        if orphans.is_empty() {
            return Ok((self.create_only(kind, object).await?, ""));
        }
        if kind == Kind::Deployment {
            // Until it has adopted them, it could make a ReplicaSet for a template that has one already.
            // The next apply, which this hash calls for, unpauses it.
            set(&mut object, &["spec", "paused"], true);
            set(
                &mut object,
                &["metadata", "annotations", keys::DESIRED_HASH],
                "adopting",
            );
        }
        let stored = self.create_only(kind, object).await?;
        let started = tokio::time::Instant::now();
        while kind == Kind::Deployment && started.elapsed() < ADOPTION_TIME {
            tokio::time::sleep(Duration::from_millis(10) + started.elapsed() / 4).await;
            if self.orphans(kind, &key).await.is_ok_and(|children| {
                children
                    .iter()
                    .all(|(_, child)| is_owned_by(child, uid(&stored)))
            }) {
                break;
            }
        }
        Ok((stored, "; its pods kept serving"))
    }

    /// Anchors new children, and hands any orphan to the workload.
    pub(super) async fn tend_children(
        &mut self,
        blueprint: &Blueprint,
        rendered: &Rendered,
    ) -> Result<(), Failure> {
        let Some(workload) = rendered.workload() else {
            return Ok(());
        };
        let Some(workload_uid) = self
            .record
            .entry(workload.kind, &workload.key)
            .map(|entry| entry.uid.clone())
        else {
            return Ok(());
        };
        let anchor = self.anchor(blueprint);
        let is_exposed = |child: &Observed| {
            child.controller.as_deref() == Some(&workload_uid)
                && !child
                    .other_owners
                    .iter()
                    .any(|owner| anchor["uid"] == **owner)
        };
        self.patch_owners(is_exposed, &anchor).await?;

        let is_stray = |child: &Observed| {
            child.controller.is_none()
                && kinds_under(workload.kind).contains(&child.kind)
                && self.is_left_over(child)
        };
        if self.current(workload).is_some()
            && self.observed.iter().any(|child| is_stray(child))
            && self.report.problems.is_empty()
        {
            let mut orphans = self.orphans(workload.kind, &workload.key).await?;
            orphans.retain(|(_, child)| controller(child).is_none());
            self.hand_over(blueprint, &orphans, &workload.object)
                .await?;
        }
        Ok(())
    }

    /// Whether a child is anchored, and so would outlive its workload.
    pub(super) fn is_left_over(&self, child: &Observed) -> bool {
        !Kind::GENERATED.contains(&child.kind)
            && !child.deleting
            && child
                .other_owners
                .iter()
                .any(|owner| self.record.is_anchor(owner))
    }

    /// Takes the anchor off the children that `which` picks, so that they go with their workload.
    /// An orphan keeps it, since nothing else would ever collect it.
    pub(super) async fn release_children(
        &mut self,
        which: impl Fn(&Observed) -> bool,
    ) -> Result<(), Failure> {
        let anchors = [
            Some(self.record.owner.clone()),
            self.record.stored.clone().map(|(uid, _)| uid),
        ];
        for anchor in anchors.into_iter().flatten() {
            let is_held = |child: &Observed| {
                which(child)
                    && child.controller.is_some()
                    && child.other_owners.iter().any(|owner| **owner == *anchor)
            };
            self.patch_owners(is_held, &json!({ "$patch": "delete", "uid": anchor }))
                .await?;
        }
        Ok(())
    }

    async fn patch_owners(
        &mut self,
        which: impl Fn(&Observed) -> bool,
        change: &Value,
    ) -> Result<(), Failure> {
        let observed = self.observed.clone();
        self.memo.patched.retain(|fingerprint| {
            observed
                .iter()
                .any(|child| child.fingerprint == *fingerprint)
        });
        for child in observed.iter().filter(|child| {
            !Kind::GENERATED.contains(&child.kind) && !child.deleting && which(child)
        }) {
            if !self.memo.patched.contains(&child.fingerprint) {
                match self
                    .client
                    .patch(
                        child.kind,
                        &child.key,
                        &owners_patch(&child.uid, json!([change])),
                        Mode::Write,
                    )
                    .await
                {
                    Err(error) if error.code() != 404 => return Err(error.into()),
                    _ => self.memo.patched.push(child.fingerprint),
                }
            }
        }
        Ok(())
    }
}
