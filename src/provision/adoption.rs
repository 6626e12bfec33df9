//! Anchors a workload's children, and hands them to its successor. `children` explains how.

use std::{sync::Arc, time::Duration};

use http::StatusCode;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{
    children::{
        self, Child, is_anchored_orphan, kinds_under, owner_removal, owners_patch, selector_labels,
    },
    observed::Observed,
    pass::Pass,
    record::Record,
    report::Failure,
    size::ChildBudget,
};
use crate::{
    api::{Kind, Metadata, ObjectKey},
    client::{self, Mode, Selection},
    json::{set, text, uid},
    model::{Blueprint, keys},
    render::Rendered,
};

/// How long a new Deployment stays paused for its controller to adopt the old ReplicaSets.
const ADOPTION_TIME: Duration = Duration::from_secs(5);

/// Each pause before another look is `MIN_PAUSE`, plus the time waited so far divided by this.
const BACKOFF_DIVISOR: u32 = 4;
const MIN_PAUSE: Duration = Duration::from_millis(10);

pub struct Created {
    pub stored: Value,
    /// What an Event about it adds. Empty, or a clause that starts with "; ".
    pub note: &'static str,
}

/// Where a list is served from.
#[derive(Clone, Copy)]
enum Consistency {
    MostRecent,
    /// The API server's cache, which may lag.
    Cached,
}

impl Pass<'_> {
    /// An owner must be in its dependents' namespace, so the anchor is whichever of the Gateway and
    /// the record is there.
    fn anchor(&self, blueprint: &Blueprint) -> Value {
        if blueprint.gateway_owns {
            return blueprint.gateway_reference();
        }
        json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "name": Record::key(self.installation, &self.record.proxy).name,
            "uid": self.record.stored_uid(),
        })
    }

    /// Leaves out those that are terminating.
    async fn list_children(
        &self,
        workload: Kind,
        namespace: &str,
        selector: &str,
        consistency: Consistency,
    ) -> Result<Vec<Child>, Failure> {
        let mut children = Vec::new();
        let mut budget = ChildBudget::new(self.installation);
        for &kind in kinds_under(workload) {
            let mut pages = match consistency {
                Consistency::MostRecent => self.client.pages(&Selection {
                    labels: Some(selector.into()),
                    ..Selection::all(kind, Some(namespace.into()))
                })?,
                Consistency::Cached => self.client.cached_pages(kind, namespace, selector)?,
            };
            while let Some(object) = pages.next(self.client).await? {
                if !Metadata::of(&object).is_terminating() {
                    children.push(budget.keep(kind, object).map_err(Failure::Blocked)?);
                }
            }
        }
        Ok(children)
    }

    /// Our children that this workload can adopt. One that the cached list misses is handed over
    /// by a later pass, when the watch shows it.
    async fn adoptable_children(&self, kind: Kind, key: &ObjectKey) -> Result<Vec<Child>, Failure> {
        let selector = self.record.proxy.label_selector();
        let mut children = self
            .list_children(kind, &key.namespace, &selector, Consistency::Cached)
            .await?;
        children.retain(|child| child.is_adoptable_by(kind, key, &self.record, self.installation));
        Ok(children)
    }

    /// Before a workload is deleted: anchors its children, and makes sure that they can be
    /// relabelled.
    pub(super) async fn prepare_children(
        &self,
        blueprint: &Blueprint,
        kind: Kind,
        replacement: &Value,
        live: &Value,
    ) -> Result<(), Failure> {
        let anchor = self.anchor(blueprint);
        let identity = json!(blueprint.id.labels());
        let selector = label_selector(live);
        let children = self
            .list_children(
                kind,
                &blueprint.namespace,
                &selector,
                Consistency::MostRecent,
            )
            .await?;
        for child in children {
            let metadata = child.metadata();
            if !metadata.is_owned_by(uid(live)) {
                continue;
            }
            let key = child.key();
            let handover = child.handover_patch(replacement, &anchor);
            self.client
                .patch(child.kind, &key, &handover, Mode::DryRun)
                .await?;
            // They are found again by the identity labels, which an edited copy may have dropped.
            if !metadata.is_owned_by(text(&anchor, &["uid"])) || !child.has_labels(&identity) {
                let mut patch = owners_patch(metadata.uid, std::slice::from_ref(&anchor));
                set(&mut patch, &["metadata", "labels"], identity.clone());
                self.client
                    .patch(child.kind, &key, &patch, Mode::Write)
                    .await?;
            }
        }
        Ok(())
    }

    async fn hand_over(
        &self,
        blueprint: &Blueprint,
        children: &[Child],
        workload: &Value,
    ) -> client::Result<()> {
        let anchor = self.anchor(blueprint);
        for child in children {
            if !child.is_handed_over(workload) {
                let patch = child.handover_patch(workload, &anchor);
                self.patch_unless_gone(child.kind, &child.key(), &patch)
                    .await?;
            }
        }
        Ok(())
    }

    /// The children that an earlier workload left for this one. Other kinds have none.
    pub(super) async fn orphans(&self, kind: Kind, key: &ObjectKey) -> Result<Vec<Child>, Failure> {
        let is_under_it = |child: &Arc<Observed>| kinds_under(kind).contains(&child.kind);
        let may_have_some = matches!(kind, Kind::Deployment | Kind::DaemonSet)
            && (self.record.entry(kind, key).is_some() || self.observed.iter().any(is_under_it));
        if !may_have_some {
            return Ok(Vec::new());
        }
        self.adoptable_children(kind, key).await
    }

    /// Creates a workload over whatever an earlier one left.
    pub(super) async fn create_workload(
        &self,
        blueprint: &Blueprint,
        kind: Kind,
        mut workload: Value,
        listed_orphans: Option<Vec<Child>>,
    ) -> Result<Created, Failure> {
        let key = ObjectKey::of(&workload);
        let orphans = match listed_orphans {
            Some(listed) => listed,
            None => self.orphans(kind, &key).await?,
        };
        children::inherit_template_metadata(&mut workload, &orphans);
        if kind == Kind::Deployment
            && workload["spec"]["replicas"].is_null()
            && let Some(replicas) =
                children::inherited_replicas(&key, &orphans, &self.observed, &self.record)
        {
            set(&mut workload, &["spec", "replicas"], replicas);
        }
        if orphans.is_empty() {
            let stored = self.create_only(kind, workload).await?;
            return Ok(Created { stored, note: "" });
        }
        let stored = if kind == Kind::Deployment {
            self.create_adopting_deployment(blueprint, workload, &orphans)
                .await?
        } else {
            self.hand_over(blueprint, &orphans, &workload).await?;
            self.create_only(kind, workload).await?
        };
        Ok(Created {
            stored,
            note: "; its pods kept serving",
        })
    }

    /// Creates the Deployment paused, and waits for it to adopt the old ReplicaSets. Unpaused, it
    /// could make a second ReplicaSet for a template that has one already.
    async fn create_adopting_deployment(
        &self,
        blueprint: &Blueprint,
        mut deployment: Value,
        orphans: &[Child],
    ) -> client::Result<Value> {
        let key = &ObjectKey::of(&deployment);
        let can_wait = children::can_handover_wait(orphans, &deployment, &self.record);
        if !can_wait {
            self.hand_over(blueprint, orphans, &deployment).await?;
        }
        set(&mut deployment, &["spec", "paused"], true);
        // A hash that matches no rendering causes another apply, which unpauses it.
        set(
            &mut deployment,
            &["metadata", "annotations", keys::DESIRED_HASH],
            "adopting",
        );
        let stored = self.create_only(Kind::Deployment, deployment).await?;
        if can_wait && let Err(error) = self.hand_over(blueprint, orphans, &stored).await {
            // The garbage collector does the same, only later.
            tracing::warn!(proxy = %self.record.proxy, "cannot hand Deployment {key} its ReplicaSet: {error}");
        }
        let is_adopted = |child: &Child| child.metadata().is_owned_by(uid(&stored));
        let started = Instant::now();
        while started.elapsed() < ADOPTION_TIME {
            tokio::time::sleep(MIN_PAUSE + started.elapsed() / BACKOFF_DIVISOR).await;
            if let Ok(children) = self.adoptable_children(Kind::Deployment, key).await
                && children.iter().all(is_adopted)
            {
                break;
            }
        }
        Ok(stored)
    }

    /// Anchors new children, and hands any orphan to the workload.
    pub(super) async fn protect_children(
        &mut self,
        blueprint: &Blueprint,
        rendered: &Rendered,
    ) -> Result<(), Failure> {
        let Some(workload) = rendered.workload() else {
            return Ok(());
        };
        let Some(entry) = self.record.entry(workload.kind, &workload.key) else {
            return Ok(());
        };
        let workload_uid = entry.uid.clone();
        let anchor = self.anchor(blueprint);
        let anchor_uid = text(&anchor, &["uid"]);
        let lacks_anchor = |child: &Observed| {
            child.is_controlled_by(&workload_uid) && !child.has_other_owner(anchor_uid)
        };
        self.patch_owners(lacks_anchor, &anchor).await?;

        let has_orphans = self.observed.iter().any(|child| {
            // A backup's ReplicaSet may have the labels of an earlier selector, so that nothing
            // adopts it.
            let is_restored = child.key.namespace == workload.key.namespace
                && child.is_restored_child(&self.record.owner);
            kinds_under(workload.kind).contains(&child.kind)
                && (is_restored || is_anchored_orphan(child, &self.record))
        });
        if has_orphans && self.report.problems.is_empty() && self.up_to_date(workload).is_some() {
            let mut orphans = self
                .adoptable_children(workload.kind, &workload.key)
                .await?;
            orphans.retain(|child| child.metadata().controller().is_none());
            self.hand_over(blueprint, &orphans, &workload.object)
                .await?;
        }
        Ok(())
    }

    /// Takes the anchor off the children that `which` picks, so that they go with their workload.
    /// An orphan keeps it, since nothing else would ever collect it.
    pub(super) async fn release_children(
        &mut self,
        which: impl Fn(&Observed) -> bool,
    ) -> Result<(), Failure> {
        let anchors: Vec<String> = self.record.anchors().map(str::to_owned).collect();
        for anchor in anchors {
            let is_anchored = |child: &Observed| {
                which(child) && child.controller.is_some() && child.has_other_owner(&anchor)
            };
            self.patch_owners(is_anchored, &owner_removal(&anchor))
                .await?;
        }
        Ok(())
    }

    /// Patches each child that `which` picks, once for each version of it that the watch shows.
    async fn patch_owners(
        &mut self,
        which: impl Fn(&Observed) -> bool,
        change: &Value,
    ) -> client::Result<()> {
        let observed = self.observed.clone();
        self.memo.patched.retain(|fingerprint| {
            observed
                .iter()
                .any(|child| child.fingerprint == *fingerprint)
        });
        for child in &observed {
            if child.is_live_child()
                && which(child)
                && !self.memo.patched.contains(&child.fingerprint)
            {
                let patch = owners_patch(&child.uid, std::slice::from_ref(change));
                self.patch_unless_gone(child.kind, &child.key, &patch)
                    .await?;
                self.memo.patched.push(child.fingerprint);
            }
        }
        Ok(())
    }

    async fn patch_unless_gone(
        &self,
        kind: Kind,
        key: &ObjectKey,
        patch: &Value,
    ) -> client::Result<()> {
        match self.client.patch(kind, key, patch, Mode::Write).await {
            Err(error) if error.code() != StatusCode::NOT_FOUND => Err(error),
            _ => Ok(()),
        }
    }
}

/// A workload's `matchLabels`, as a list request spells them.
fn label_selector(workload: &Value) -> String {
    let labels = selector_labels(workload).as_object().into_iter().flatten();
    let terms: Vec<_> = labels
        .map(|(key, value)| format!("{key}={}", value.as_str().unwrap_or_default()))
        .collect();
    terms.join(",")
}
