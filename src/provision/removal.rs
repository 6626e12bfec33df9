//! Deleting: only what is provably ours, after a live read, with a UID precondition.

use serde_json::Value;

use super::{
    children::{is_anchored_orphan, kinds_under},
    observed::Observed,
    pass::{Pass, desired_of, is_paused},
    pruning::{self, ObjectId, Successor, owned_objects},
    record::Record,
    report::{Cause, Failure},
};
use crate::{
    api::{Kind, Metadata, ObjectKey},
    client::{self, Selection},
    json::text,
    model::{Blueprint, ProxyId},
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

/// What a retirement needs to know of a Gateway that still exists.
struct LiveGateway {
    class: ObjectKey,
    is_paused: bool,
}

impl LiveGateway {
    fn of(gateway: &Value) -> Self {
        Self {
            class: ObjectKey::global(text(gateway, &["spec", "gatewayClassName"])),
            is_paused: is_paused(gateway),
        }
    }
}

impl Retirement {
    /// Whether a Gateway that still exists, and its class, bear this out.
    fn is_confirmed_by(
        self,
        gateway: &LiveGateway,
        class: Option<&Value>,
        controller_name: &str,
    ) -> bool {
        // With no class, it is unknown whose the Gateway is.
        let Some(class) = class else { return false };
        if gateway.is_paused {
            return false;
        }
        let is_ours = class["spec"]["controllerName"] == controller_name;
        match self {
            Self::Abandoned => !is_ours,
            Self::Succeeded => is_ours,
        }
    }
}

impl Pass<'_> {
    /// Removes what the rendering no longer has, each once its successor can take over.
    pub(super) async fn prune(
        &mut self,
        blueprint: &Blueprint,
        rendered: &Rendered,
    ) -> Result<(), Failure> {
        let service = desired_of(rendered, Kind::Service);
        let unwanted = pruning::unwanted(&self.record, &self.observed, &rendered.objects);
        // With no usable listener no Service is rendered. The old one then stays, which is no hold.
        let held = match pruning::old_service(&unwanted) {
            Some(old) if service.is_some() => self.context(blueprint).holds_removal(old),
            _ => None,
        };
        let has_address = service
            .and_then(|service| self.up_to_date(service))
            .is_some_and(Observed::has_address);
        let successor = Successor {
            namespace: &blueprint.namespace,
            is_rolled_out: self
                .up_to_date_workload(rendered)
                .is_some_and(Observed::is_rolled_out),
            replaces_service: has_address && held.is_none(),
        };
        if let Some(held) = held {
            self.report.problems.push(held);
        }

        let due = pruning::due(&unwanted, &successor);
        if !due.is_empty() {
            self.confirm_permission(blueprint).await?;
        }
        for object in due {
            self.remove(object).await?;
        }
        self.unlabel_borrowed(Some(&rendered.service_account))
            .await?;
        if successor.is_rolled_out
            && let Some(workload) = rendered.workload()
        {
            let is_adoptable = |child: &Observed| {
                kinds_under(workload.kind).contains(&child.kind)
                    && child.key.namespace == workload.key.namespace
            };
            self.remove_orphans(|child| !is_adoptable(child)).await?;
        }
        Ok(())
    }

    /// Deletes the object if a live read proves it ours, and drops it from the record either way.
    async fn remove(&mut self, object: &ObjectId) -> Result<(), Failure> {
        let ObjectId { kind, key } = object;
        if let Some(live) = self.client.get(*kind, key).await? {
            let metadata = Metadata::of(&live);
            if self.record.proves(self.installation, &live) && !metadata.is_terminating() {
                self.release_children(|child| child.is_controlled_by(metadata.uid))
                    .await?;
                self.delete_with_dependents(*kind, key, metadata.uid)
                    .await?;
                let message = format!("deleted {kind} {key}, which is no longer wanted");
                self.record_event(*kind, Cause::Unwanted, message);
            }
        }
        self.record
            .objects
            .retain(|entry| !entry.is_for(*kind, key));
        Ok(())
    }

    /// Deletes the anchored children that no workload controls, of those that `which` picks.
    async fn remove_orphans(&self, which: impl Fn(&Observed) -> bool) -> client::Result<()> {
        for child in &self.observed {
            if !is_anchored_orphan(child, &self.record) || !which(child) {
                continue;
            }
            let Some(live) = self.client.get(child.kind, &child.key).await? else {
                continue;
            };
            let metadata = Metadata::of(&live);
            if *metadata.uid == *child.uid && metadata.controller().is_none() {
                self.delete_with_dependents(child.kind, &child.key, &child.uid)
                    .await?;
            }
        }
        Ok(())
    }

    async fn delete_with_dependents(
        &self,
        kind: Kind,
        key: &ObjectKey,
        uid: &str,
    ) -> client::Result<()> {
        let orphan_children = false;
        self.client.delete(kind, key, uid, orphan_children).await
    }

    /// Removes a whole proxy, if live reads agree with the caches. Returns whether it is gone.
    pub async fn retire(&mut self, why: Retirement) -> bool {
        match self.try_retire(why).await {
            Ok(is_gone) => is_gone,
            Err(failure) => {
                self.report_failure("removing the proxy", failure);
                false
            }
        }
    }

    async fn try_retire(&mut self, why: Retirement) -> Result<bool, Failure> {
        let gateways = self.live_gateways().await?;
        for gateway in &gateways {
            let class = self.client.get(Kind::GatewayClass, &gateway.class).await?;
            if !why.is_confirmed_by(gateway, class.as_ref(), &self.installation.controller_name) {
                return Ok(false);
            }
        }
        for object in owned_objects(&self.record, &self.observed).iter().rev() {
            // What a deleted Gateway owned is left to the garbage collector, which honours
            // `--cascade=orphan`.
            let is_collected =
                gateways.is_empty() && *object.key.namespace != *self.installation.namespace;
            if !is_collected {
                self.remove(object).await?;
            }
        }
        self.unlabel_borrowed(None).await?;
        if !gateways.is_empty() {
            self.remove_orphans(|_| true).await?;
        }
        if let Some(uid) = self.record.stored_uid() {
            let key = Record::key(self.installation, &self.record.proxy);
            self.delete_with_dependents(Kind::ConfigMap, &key, uid)
                .await?;
        }
        Ok(true)
    }

    async fn live_gateways(&self) -> client::Result<Vec<LiveGateway>> {
        // A 404 may also mean that the CRD is missing, which proves nothing.
        if !self.client.discover(Kind::Gateway).await? {
            return Err(client::Error::Transport(
                "the Gateway CRD is not served".into(),
            ));
        }
        match &self.record.proxy {
            ProxyId::Gateway(key) => {
                let gateway = self.client.get(Kind::Gateway, key).await?;
                Ok(gateway.iter().map(LiveGateway::of).collect())
            }
            ProxyId::Fleet(class) => {
                let mut all = Vec::new();
                for namespace in self.installation.scopes(Kind::Gateway) {
                    let everyones = Selection::all(Kind::Gateway, namespace);
                    let mut pages = self.client.pages(&everyones)?;
                    while let Some(gateway) = pages.next(self.client).await? {
                        all.push(LiveGateway::of(&gateway));
                    }
                }
                all.retain(|gateway| gateway.class.name == *class);
                Ok(all)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::keys;

    #[test]
    fn a_live_gateway_confirms_a_retirement_only_if_its_class_agrees_and_it_is_not_paused() {
        let confirmed = |gateway: &Value, controller: Option<&str>| {
            let class = controller.map(|name| json!({ "spec": { "controllerName": name } }));
            [Retirement::Abandoned, Retirement::Succeeded]
                .map(|why| why.is_confirmed_by(&LiveGateway::of(gateway), class.as_ref(), "ours"))
        };
        let paused = json!({ "metadata": { "annotations": { keys::PAUSED: "true" } } });
        assert_eq!(confirmed(&json!({}), Some("theirs")), [true, false]);
        assert_eq!(confirmed(&json!({}), Some("ours")), [false, true]);
        assert_eq!(confirmed(&json!({}), None), [false, false]);
        assert_eq!(confirmed(&paused, Some("theirs")), [false, false]);
    }
}
