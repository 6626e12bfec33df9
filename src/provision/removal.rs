//! Deleting: only what is provably ours, after a live read, with a UID precondition.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{
    children::kinds_under,
    inventory::Detail,
    pass::{Cause, Failure, Pass},
    record::Record,
};
use crate::{
    api::{Kind, ObjectKey},
    flags::Recreate,
    json::{annotation, items, text, uid},
    model::{Blueprint, Problem, ProxyId, keys, reason},
    render::Rendered,
};

/// Why the caches say that a proxy is no longer wanted.
#[derive(Clone, Copy, PartialEq)]
pub enum Retirement {
    /// Its Gateways are gone, or are another controller's.
    Abandoned,
    /// Its Gateways have moved to other proxies of ours.
    Succeeded,
}

impl Pass<'_> {
    /// Every generated object that the record or the watch says is ours.
    fn possessions(&self) -> BTreeSet<(Kind, ObjectKey)> {
        let watched = self.observed.iter().filter(|object| {
            Kind::GENERATED.contains(&object.kind)
                && object.marked_for.as_deref() == Some(&self.record.owner)
        });
        watched
            .map(|object| (object.kind, object.key.clone()))
            .chain(
                self.record
                    .objects
                    .iter()
                    .map(|entry| (entry.kind, entry.key.clone())),
            )
            .collect()
    }

    /// The Gateway that the proxy is made for, read live: the watch may be stale without our knowing yet.
    pub(super) async fn confirm_gateway(&self, blueprint: &Blueprint) -> Result<Value, Failure> {
        let is_the_one = |gateway: &Value| match blueprint.id {
            ProxyId::Gateway(_) => {
                uid(gateway) == blueprint.owner
                    && gateway["metadata"]["deletionTimestamp"].is_null()
            }
            ProxyId::Fleet(_) => true,
        };
        let gateway = self
            .client
            .get(Kind::Gateway, blueprint.primary_gateway())
            .await?
            .filter(is_the_one);
        gateway.ok_or_else(|| {
            Failure::Blocked(Problem::new(
                reason::TERMINATING,
                format!("Gateway {} has been deleted", blueprint.primary_gateway()),
            ))
        })
    }

    /// An annotation that holds us back may be on its way, behind the edit that it was applied with.
    pub(super) async fn confirm_permission(&self, blueprint: &Blueprint) -> Result<(), Failure> {
        let gateway = self.confirm_gateway(blueprint).await?;
        let asked = gateway["metadata"]["annotations"][keys::RECREATE]
            .as_str()
            .map(Recreate::read);
        if self.record.policy(self.installation, asked) < self.context(blueprint).policy()
            || annotation(&gateway, keys::PAUSED) == "true"
        {
            let message = format!(
                "the annotations of Gateway {} have just changed",
                blueprint.primary_gateway()
            );
            return Err(Failure::Blocked(Problem::new(
                reason::RECREATE_HELD,
                message,
            )));
        }
        Ok(())
    }

    async fn remove(&mut self, kind: Kind, key: &ObjectKey) -> Result<(), Failure> {
        let live = self
            .client
            .get(kind, key)
            .await?
            .filter(|live| self.record.proves(self.installation, live));
        if let Some(live) = live.filter(|live| live["metadata"]["deletionTimestamp"].is_null()) {
            self.release_children(|child| child.controller.as_deref() == Some(uid(&live)))
                .await?;
            self.client.delete(kind, key, uid(&live), false).await?;
            self.announce(
                kind,
                Cause::Unwanted,
                format!("deleted {kind} {key}, which is no longer wanted"),
            );
        }
        self.record
            .objects
            .retain(|entry| entry.kind != kind || entry.key != *key);
        Ok(())
    }

    /// Deletes the anchored children that no workload controls, unless `adoptable` says that one will.
    async fn remove_orphans(
        &mut self,
        adoptable: impl Fn(Kind, &ObjectKey) -> bool,
    ) -> Result<(), Failure> {
        for child in self.observed.clone() {
            if child.controller.is_none()
                && self.is_left_over(&child)
                && !adoptable(child.kind, &child.key)
            {
                let live = self
                    .client
                    .get(child.kind, &child.key)
                    .await?
                    .unwrap_or_default();
                if uid(&live) == &*child.uid
                    && items(&live["metadata"]["ownerReferences"])
                        .iter()
                        .all(|owner| owner["controller"] != true)
                {
                    self.client
                        .delete(child.kind, &child.key, &child.uid, false)
                        .await?;
                }
            }
        }
        Ok(())
    }

    /// Removes what the rendering no longer has, each once its successor can take over.
    pub(super) async fn prune(
        &mut self,
        blueprint: &Blueprint,
        rendered: &Rendered,
    ) -> Result<(), Failure> {
        let rolled_out = self.is_rolled_out(rendered);
        let service = rendered
            .objects
            .iter()
            .find(|desired| desired.kind == Kind::Service)
            .and_then(|service| self.current(service));
        let has_address = service.is_some_and(
            |service| matches!(&service.detail, Detail::Service { addresses, on_nodes, .. } if *on_nodes || !addresses.is_empty()),
        );
        let mut unwanted = self.possessions();
        unwanted.retain(|(kind, key)| {
            !rendered
                .objects
                .iter()
                .any(|desired| desired.kind == *kind && desired.key == *key)
        });
        let is_here = |key: &ObjectKey| *key.namespace == *blueprint.namespace;
        let old_service = unwanted
            .iter()
            .find(|(kind, _)| *kind == Kind::Service)
            .map(|(_, key)| key.clone());
        // With no usable listener nothing replaces the Service, and it stays.
        let is_replaced = rendered
            .objects
            .iter()
            .any(|desired| desired.kind == Kind::Service);
        let held = old_service
            .as_ref()
            .filter(|_| is_replaced)
            .and_then(|key| self.context(blueprint).holds_removal(key));
        let service_may_go = has_address && held.is_none();
        self.report.problems.extend(held);
        for (kind, key) in unwanted {
            let is_due = match kind {
                // A Service in an earlier namespace needs its pods there.
                _ if !is_here(&key) => {
                    rolled_out && (service_may_go || old_service.as_ref().is_none_or(is_here))
                }
                Kind::HorizontalPodAutoscaler | Kind::PodDisruptionBudget => true,
                Kind::Service => service_may_go,
                _ => rolled_out,
            };
            if is_due {
                self.confirm_permission(blueprint).await?;
                self.remove(kind, &key).await?;
            }
        }
        let workload = rendered.workload();
        let adoptable = |kind, key: &ObjectKey| {
            workload.is_some_and(|workload| {
                kinds_under(workload.kind).contains(&kind)
                    && workload.key.namespace == key.namespace
            })
        };
        if rolled_out {
            self.remove_orphans(adoptable).await
        } else {
            Ok(())
        }
    }

    /// Removes a whole proxy, if live reads agree with the caches. Returns whether it is gone.
    pub async fn retire(&mut self, why: Retirement) -> bool {
        let result = self.try_retire(why).await;
        let is_gone = matches!(result, Ok(true));
        self.note("removing the proxy", result.map(drop));
        is_gone
    }

    async fn try_retire(&mut self, why: Retirement) -> Result<bool, Failure> {
        let gateways = self.live_gateways().await?;
        for gateway in &gateways {
            let class = self
                .client
                .get(
                    Kind::GatewayClass,
                    &ObjectKey::global(text(gateway, &["spec", "gatewayClassName"])),
                )
                .await?;
            let is_ours = class
                .map(|class| class["spec"]["controllerName"] == *self.installation.controller_name);
            if is_ours != Some(why == Retirement::Succeeded)
                || annotation(gateway, keys::PAUSED) == "true"
            {
                return Ok(false);
            }
        }
        for (kind, key) in self.possessions().into_iter().rev() {
            // What a deleted Gateway owned is the garbage collector's, which honours `--cascade=orphan`.
            let is_collected =
                gateways.is_empty() && *key.namespace != *self.installation.namespace;
            if !is_collected {
                self.remove(kind, &key).await?;
            }
        }
        if !gateways.is_empty() {
            self.remove_orphans(|_, _| false).await?;
        }
        if let Some((uid, _)) = &self.record.stored {
            self.client
                .delete(
                    Kind::ConfigMap,
                    &Record::key(self.installation, &self.record.proxy),
                    uid,
                    false,
                )
                .await?;
        }
        Ok(true)
    }

    async fn live_gateways(&self) -> Result<Vec<Value>, Failure> {
        // A 404 may also mean that the CRD is missing, which proves nothing.
        if !self.client.discover(Kind::Gateway).await? {
            return Err(
                crate::client::Error::Transport("the Gateway CRD is not served".into()).into(),
            );
        }
        match &self.record.proxy {
            ProxyId::Gateway(key) => Ok(self
                .client
                .get(Kind::Gateway, key)
                .await?
                .into_iter()
                .collect()),
            ProxyId::Fleet(class) => {
                let mut all = self
                    .client
                    .list_watched(self.installation, Kind::Gateway, None)
                    .await?;
                all.retain(|gateway| gateway["spec"]["gatewayClassName"] == **class);
                Ok(all)
            }
        }
    }
}
