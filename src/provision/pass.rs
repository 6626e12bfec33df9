//! The state of one pass over one proxy, and what all its steps share.

use std::{net::IpAddr, sync::Arc};

use serde_json::Value;

use super::{
    children::Child,
    memo::Memo,
    observed::{self, Observed},
    plan::Context,
    record::Record,
    report::{Cause, Failure, ProxyEvent, Report},
};
use crate::{
    api::{Kind, Metadata, ObjectKey},
    client::{self, Client, Mode},
    flags::{Installation, Recreate},
    json::{annotation, set},
    model::{Answers, Blueprint, Problem, ProxyId, Roster, Settings, keys, reason},
    render::{self, Desired, Inputs, Rendered},
};

pub struct Job {
    pub blueprint: Blueprint,
    pub candidate: Option<Arc<Settings>>,
    pub ca_bundle: Arc<str>,
    pub gateways: Roster,
    pub answers: Answers,
}

/// Takes the external IPs that a proxy asks for, and returns those that it may not have, each with the
/// proxy that comes first. It notes the others as granted before it returns.
type Arbiter<'a> = &'a (dyn Fn(&[IpAddr]) -> Vec<(IpAddr, ProxyId)> + Sync);

pub struct Pass<'a> {
    pub(super) client: &'a Client,
    pub(super) installation: &'a Installation,
    pub(super) observed: Vec<Arc<Observed>>,
    pub memo: Memo,
    pub record: Record,
    /// The record as the cluster has it.
    pub(super) saved: Record,
    /// Makes a changed record known at once, since pods authenticate against it.
    on_save: &'a (dyn Fn(&Record) + Sync),
    pub(crate) arbiter: Arbiter<'a>,
    /// A live read has shown that the Gateway exists.
    pub(super) is_gateway_confirmed: bool,
    /// For the object that has just been found absent, and is created next.
    pub(super) listed_orphans: Option<Vec<Child>>,
    pub report: Report,
    pub actions: Vec<ProxyEvent>,
}

impl<'a> Pass<'a> {
    pub fn new(
        client: &'a Client,
        installation: &'a Installation,
        record: Record,
        mut observed: Vec<Arc<Observed>>,
        memo: Memo,
        on_save: &'a (dyn Fn(&Record) + Sync),
    ) -> Self {
        observed.retain(|object| can_be_in(installation, &record.proxy, &object.key.namespace));
        Self {
            client,
            installation,
            observed,
            memo,
            saved: record.clone(),
            record,
            on_save,
            arbiter: &|_| Vec::new(),
            is_gateway_confirmed: false,
            listed_orphans: None,
            report: Report::default(),
            actions: Vec::new(),
        }
    }

    pub(super) fn render(
        &self,
        job: &Job,
        blueprint: &Blueprint,
        settings: &Settings,
    ) -> Result<Rendered, Failure> {
        let inputs = Inputs {
            installation: self.installation,
            blueprint,
            settings,
            ca_bundle: &job.ca_bundle,
            older_bootstraps: &self.record.older_bootstraps,
        };
        render::build(&inputs).map_err(|error| Failure::blocked(reason::INVALID_PARAMETERS, error))
    }

    pub(super) fn context<'b>(&'b self, blueprint: &'b Blueprint) -> Context<'b> {
        Context {
            installation: self.installation,
            blueprint,
            record: &self.record,
        }
    }

    pub(super) fn watched(&self, kind: Kind, key: &ObjectKey) -> Option<&Observed> {
        observed::find(&self.observed, kind, key)
    }

    /// See [`Memo::up_to_date`].
    pub(super) fn up_to_date(&self, desired: &Desired) -> Option<&Observed> {
        self.memo.up_to_date(desired, &self.observed)
    }

    pub(super) fn up_to_date_workload(&self, rendered: &Rendered) -> Option<&Observed> {
        self.up_to_date(rendered.workload()?)
    }

    /// The Gateway that the proxy is made for, read live, since the watch may be stale.
    pub(super) async fn confirm_gateway(&self, blueprint: &Blueprint) -> Result<Value, Failure> {
        let key = blueprint.primary_gateway();
        let is_the_same = |gateway: &Value| match blueprint.id {
            ProxyId::Gateway(_) => {
                let metadata = Metadata::of(gateway);
                metadata.uid == blueprint.owner && !metadata.is_terminating()
            }
            ProxyId::Fleet(_) => true,
        };
        match self.client.get(Kind::Gateway, key).await? {
            Some(gateway) if is_the_same(&gateway) => Ok(gateway),
            _ => Err(Failure::blocked(
                reason::TERMINATING,
                format!("Gateway {key} has been deleted"),
            )),
        }
    }

    /// Fails if the live Gateway is paused, or allows less to be recreated than the cached one.
    /// When such an annotation is applied together with an edit, the watch may show the edit first.
    pub(super) async fn confirm_permission(&self, blueprint: &Blueprint) -> Result<(), Failure> {
        let gateway = self.confirm_gateway(blueprint).await?;
        let asked = gateway["metadata"]["annotations"][keys::RECREATE]
            .as_str()
            .map(Recreate::read);
        let live_policy = self.record.policy(self.installation, asked);
        if live_policy < self.context(blueprint).policy() || is_paused(&gateway) {
            let key = blueprint.primary_gateway();
            let message = format!("the annotations of Gateway {key} have just changed");
            return Err(Failure::blocked(reason::RECREATE_HELD, message));
        }
        Ok(())
    }

    /// An apply, because fields written by a POST are never removed by later applies. No object
    /// has this resourceVersion, so it conflicts with any that exists, and is ignored otherwise.
    pub(super) async fn create_only(&self, kind: Kind, mut object: Value) -> client::Result<Value> {
        set(&mut object, &["metadata", "resourceVersion"], "1");
        self.client.apply(kind, &object, Mode::Write).await
    }

    /// Writes the record, unless the cluster has it as it is.
    pub(super) async fn save(&mut self) -> Result<(), Failure> {
        if self.record == self.saved && self.record.stored.is_some() {
            return Ok(());
        }
        let config_map = self.record.encode(self.installation);
        let stored = self
            .client
            .apply(Kind::ConfigMap, &config_map, Mode::Write)
            .await?;
        self.record.mark_stored(&stored);
        self.saved = self.record.clone();
        (self.on_save)(&self.record);
        Ok(())
    }

    /// Reports a failed step, and asks for a retry. `step`, unless empty, prefixes an API error.
    pub(super) fn report_failure(&mut self, step: &str, failure: Failure) {
        let problem = match failure {
            Failure::Blocked(problem) => problem,
            Failure::Api(error) if step.is_empty() => {
                Problem::new(reason::WRITE_FAILED, error.to_string())
            }
            Failure::Api(error) => Problem::new(reason::WRITE_FAILED, format!("{step}: {error}")),
        };
        self.report.problems.push(problem);
        self.report.retry = true;
    }

    pub(super) fn record_event(&mut self, kind: Kind, cause: Cause, message: String) {
        if cause == Cause::AddressLost {
            tracing::warn!(proxy = %self.record.proxy, "{message}");
        } else {
            tracing::info!(proxy = %self.record.proxy, "{message}");
        }
        self.actions.push(ProxyEvent {
            kind,
            cause,
            message,
        });
    }
}

/// Whether a proxy can have objects in this namespace, under any settings. Anyone can put its labels
/// and marks on an object elsewhere.
fn can_be_in(installation: &Installation, proxy: &ProxyId, namespace: &str) -> bool {
    namespace == installation.namespace
        || installation.take_over_from.as_deref() == Some(namespace)
        || matches!(proxy, ProxyId::Gateway(key) if *key.namespace == *namespace)
}

pub fn is_paused(gateway: &Value) -> bool {
    annotation(gateway, keys::PAUSED) == "true"
}

pub fn desired_of(rendered: &Rendered, kind: Kind) -> Option<&Desired> {
    rendered.objects.iter().find(|desired| desired.kind == kind)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[tokio::test]
    async fn a_pass_does_not_see_what_is_planted_in_a_strangers_namespace() {
        let unused = kube::Config::new("http://127.0.0.1:1".parse().unwrap());
        let client = Client::connect(unused.into()).unwrap();
        let flags = ["--controller-namespace=system", "--take-over-from=origin"];
        let installation = Installation::from_flags(&flags).unwrap();
        let seen_by = |proxy| {
            let objects = ["system", "origin", "home", "stranger"].map(|namespace| {
                let fields = json!({ "metadata": { "namespace": namespace } });
                observed::sample(Kind::Service, "any", &fields)
            });
            let record = Record::new(proxy, "owner".into());
            let pass = Pass::new(
                &client,
                &installation,
                record,
                objects.into(),
                Memo::default(),
                &|_| (),
            );
            let namespaces = pass.observed.iter().map(|object| &*object.key.namespace);
            namespaces.collect::<Vec<_>>().join(" ")
        };
        assert_eq!(seen_by(ProxyId::Fleet("class".into())), "system origin");
        let own = ProxyId::Gateway(ObjectKey::new("home", "eg"));
        assert_eq!(seen_by(own), "system origin home");
    }
}
