//! One pass over one proxy: choose the settings, put each object right, tidy up, update the record.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;
use tokio::time::Instant;

use super::{
    inventory::{Detail, Observed, fingerprint},
    plan::Context,
    record::Record,
};
use crate::{
    api::{Kind, ObjectKey},
    client::{
        Client, Mode, {self},
    },
    flags::Installation,
    json::digest,
    model::{Answers, Blueprint, Problem, Roster, Settings, reason},
    render::{
        Desired, Inputs, Rendered, {self},
    },
};

pub struct Job {
    pub blueprint: Blueprint,
    pub candidate: Option<Arc<Settings>>,
    pub ca_bundle: Arc<str>,
    pub gateways: Roster,
    pub answers: Answers,
}

/// What a pass remembers for the next, to save reads. Losing it costs only those reads.
#[derive(Default)]
pub struct Memo {
    pub(super) settled: Vec<Settled>,
    /// Fingerprints of children that have been patched, while the watch has yet to show it.
    pub(super) patched: Vec<u64>,
    pub(super) trial_started: Option<Instant>,
}

impl Memo {
    pub(super) fn forget(&mut self, kind: Kind) {
        self.settled.retain(|settled| settled.kind != kind);
    }
}

/// An object that was as wanted, and how the watch shows it while it stays so.
pub(super) struct Settled {
    kind: Kind,
    inputs: String,
    /// `None` for a borrowed object that is not watched.
    fingerprint: Option<u64>,
    held: Option<Problem>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    Deleted,
    Edited,
    Immutable,
    Unwanted,
    Takeover,
    AddressLost,
}

/// Something done that deserves an Event.
#[derive(Debug)]
pub struct Action {
    pub kind: Kind,
    pub cause: Cause,
    pub message: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    pub problems: Vec<Problem>,
    /// The new parameters were refused, and the old ones stay in force.
    pub rejected: Option<Problem>,
    /// No watch event will say when to try again.
    pub retry: bool,
    /// It waits for a time to pass.
    pub recheck: bool,
    /// The objects have not been looked at, because Envoy has yet to answer to new parameters.
    pub is_postponed: bool,
    /// What Envoy has against parameters that stay on trial.
    pub objection: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error(transparent)]
    Api(#[from] client::Error),
    #[error("{}", .0.message)]
    Blocked(Problem),
}

pub struct Pass<'a> {
    pub(super) client: &'a Client,
    pub(super) installation: &'a Installation,
    pub(super) observed: Vec<Arc<Observed>>,
    pub memo: Memo,
    pub record: Record,
    /// The record as the cluster has it.
    saved: Record,
    /// Makes a changed record known at once, since pods authenticate against it.
    on_save: &'a (dyn Fn(&Record) + Sync),
    /// A live read has shown that the Gateway exists.
    pub(super) is_wanted: bool,
    pub report: Report,
    pub actions: Vec<Action>,
}

impl<'a> Pass<'a> {
    pub fn new(
        client: &'a Client,
        installation: &'a Installation,
        record: Record,
        observed: Vec<Arc<Observed>>,
        memo: Memo,
        on_save: &'a (dyn Fn(&Record) + Sync),
    ) -> Self {
        Self {
            client,
            installation,
            observed,
            memo,
            saved: record.clone(),
            record,
            on_save,
            is_wanted: false,
            report: Report::default(),
            actions: Vec::new(),
        }
    }

    pub async fn provision(&mut self, job: &Job) {
        if job.blueprint.ending {
            return;
        }
        self.record.pass_to(
            self.installation,
            &job.blueprint.owner,
            job.candidate.as_deref(),
        );
        self.record
            .reclaim(&job.blueprint.namespace, &self.observed);
        let blueprint = self.record.adapt(&job.blueprint);
        self.record.gateways = job.gateways.clone();
        let result = if blueprint.paused {
            self.report.problems.push(Problem::new(
                reason::PAUSED,
                "the gatewright.dev/paused annotation stops all provisioning",
            ));
            self.rest(job, &blueprint).await
        } else {
            self.converge(job, &blueprint).await
        };
        self.note("", result);
        self.report_rejection(job);
        if self.record != self.saved {
            // What was learnt did not reach the record, so it has to be read again.
            self.memo = Memo::default();
        }
    }

    async fn rest(&mut self, job: &Job, blueprint: &Blueprint) -> Result<(), Failure> {
        self.release_children(|_| true).await?;
        // After a restore, pods are there before the record that lets them in.
        let has_pods = self
            .observed
            .iter()
            .any(|pod| pod.kind == Kind::Pod && *pod.key.namespace == *blueprint.namespace);
        if let Some(candidate) = &job.candidate
            && has_pods
            && self.record.service_accounts.is_empty()
        {
            self.record
                .service_accounts
                .push(self.render(job, blueprint, candidate)?.service_account);
        }
        // Gateways still join and leave a paused fleet.
        if self.record.stored.is_some() || !self.record.service_accounts.is_empty() {
            self.save().await
        } else {
            Ok(())
        }
    }

    async fn converge(&mut self, job: &Job, blueprint: &Blueprint) -> Result<(), Failure> {
        let previous = self.record.settings.clone();
        self.choose_settings(job, blueprint).await;
        let Some(settings) = self.record.settings.clone() else {
            return self.save().await;
        };
        if self.awaits_answer(job, blueprint, &settings) {
            self.save().await?;
            self.report.is_postponed = true;
            self.report.recheck = true;
            return Ok(());
        }
        self.record.container_ports = blueprint.container_ports(&settings).into_iter().collect();
        let mut rendered = self.render(job, blueprint, &settings)?;
        if self.track_template(&rendered).await? {
            rendered = self.render(job, blueprint, &settings)?;
        }
        // Before any object follows the new settings, so that a crash cannot leave it ahead of its record.
        if previous.is_some()
            && (previous != self.record.settings
                || self.saved.service_accounts != self.record.service_accounts)
            || self.record.stored.is_none() && !blueprint.gateway_owns
        {
            self.save().await?;
        }

        let mut complete = true;
        for desired in &rendered.objects {
            // Pods must not start with someone else's account or configuration, nor an autoscaler
            // act on someone else's Deployment.
            let depends_on_earlier =
                desired.kind.is_workload() || desired.kind == Kind::HorizontalPodAutoscaler;
            let follows_a_clash = self
                .report
                .problems
                .iter()
                .any(|problem| problem.reason == reason::NAME_CLASH);
            if (complete || !depends_on_earlier)
                && !(follows_a_clash && desired.kind == Kind::PodDisruptionBudget)
            {
                let result = self.ensure(blueprint, desired).await;
                complete &= result.is_ok();
                self.note(&format!("{} {}", desired.kind, desired.key), result);
            }
        }
        if self.forget_old_templates(&rendered) {
            for config in self
                .render(job, blueprint, &settings)?
                .objects
                .iter()
                .filter(|desired| desired.kind == Kind::ConfigMap)
            {
                self.ensure(blueprint, config).await?;
            }
        }
        let result = self.tend_children(blueprint, &rendered).await;
        self.note("protecting pods", result);
        let result = self.tend_address(blueprint, &rendered).await;
        self.note("keeping the address", result);
        let result = self.conclude_trial(job, blueprint, &rendered).await;
        self.note("reading why Envoy does not start", result);
        if complete {
            let result = self.prune(blueprint, &rendered).await;
            self.note("removing what is no longer wanted", result);
        }
        self.save().await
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
        render::proxy(&inputs)
            .map_err(|error| Failure::Blocked(Problem::new(reason::INVALID_PARAMETERS, error)))
    }

    /// Notes the template's account and bootstrap, and keeps the bootstraps that it supersedes.
    /// Returns whether the bootstrap is new.
    async fn track_template(&mut self, rendered: &Rendered) -> Result<bool, Failure> {
        if !self
            .record
            .service_accounts
            .contains(&rendered.service_account)
        {
            self.record
                .service_accounts
                .push(rendered.service_account.clone());
        }
        let current = &rendered.bootstrap_key;
        if self.record.bootstrap == *current {
            return Ok(false);
        }
        let config = rendered
            .objects
            .iter()
            .find(|desired| desired.kind == Kind::ConfigMap);
        if let Some(config) = config.filter(|_| {
            self.observed
                .iter()
                .any(|object| object.bootstrap.is_some())
        }) {
            let live = self
                .client
                .get(Kind::ConfigMap, &config.key)
                .await?
                .unwrap_or_default();
            let data: BTreeMap<String, String> =
                serde::Deserialize::deserialize(&live["data"]).unwrap_or_default();
            // The key is the content's hash, so an edited bootstrap is not kept.
            self.record.older_bootstraps.extend(
                data.into_iter()
                    .filter(|(key, content)| render::bootstrap_key(content) == *key),
            );
        }
        self.record.older_bootstraps.remove(current);
        self.record.bootstrap.clone_from(current);
        Ok(true)
    }

    /// Drops the bootstraps and accounts that no pod uses any more. Returns whether a bootstrap went.
    fn forget_old_templates(&mut self, rendered: &Rendered) -> bool {
        let before = self.record.older_bootstraps.len();
        // Once the watch shows the current template, it shows what the earlier ones left too.
        if rendered
            .objects
            .iter()
            .any(|desired| desired.kind.is_workload() && self.current(desired).is_some())
        {
            let observed = &self.observed;
            self.record.older_bootstraps.retain(|key, _| {
                observed
                    .iter()
                    .any(|object| object.bootstrap.as_deref() == Some(key))
            });
            let runs_as = |pod: &Observed, account: &ObjectKey| {
                pod.key.namespace == account.namespace
                    && matches!(&pod.detail, Detail::Pod { service_account, .. } if **service_account == *account.name)
            };
            self.record.service_accounts.retain(|account| {
                *account == rendered.service_account
                    || observed.iter().any(|pod| runs_as(pod, account))
            });
        }
        self.record.older_bootstraps.len() != before
    }

    pub(super) fn context<'b>(&'b self, blueprint: &'b Blueprint) -> Context<'b> {
        Context {
            installation: self.installation,
            blueprint,
            record: &self.record,
        }
    }

    pub(super) fn watched(&self, kind: Kind, key: &ObjectKey) -> Option<&Observed> {
        self.observed
            .iter()
            .map(Arc::as_ref)
            .find(|object| object.kind == kind && object.key == *key)
    }

    /// The watch's view of an object, if that is the object as we last left it, and as we want it now.
    pub(super) fn current(&self, desired: &Desired) -> Option<&Observed> {
        let settled = self.memo.settled.iter().find(|settled| {
            settled.kind == desired.kind
                && settled
                    .inputs
                    .starts_with(&digest(desired.object.to_string(), 16))
        })?;
        self.watched(desired.kind, &desired.key)
            .filter(|object| Some(object.fingerprint) == settled.fingerprint)
    }

    pub(super) fn is_rolled_out(&self, rendered: &Rendered) -> bool {
        let workload = rendered
            .workload()
            .and_then(|desired| self.current(desired));
        workload.is_some_and(|object| {
            matches!(
                object.detail,
                Detail::Workload {
                    rolled_out: true,
                    ..
                }
            )
        })
    }

    /// Reads the object only if the watch or the inputs say that something may have changed.
    async fn ensure(&mut self, blueprint: &Blueprint, desired: &Desired) -> Result<(), Failure> {
        let inputs = format!(
            "{}{:?}",
            digest(desired.object.to_string(), 16),
            blueprint.recreate
        );
        let watched = self
            .watched(desired.kind, &desired.key)
            .map(|object| object.fingerprint);
        let index = self
            .memo
            .settled
            .iter()
            .position(|settled| settled.kind == desired.kind);
        let settled = match index.map(|index| self.memo.settled.swap_remove(index)) {
            Some(settled) if settled.inputs == inputs && settled.fingerprint == watched => settled,
            _ => {
                let (live, held): (Option<Value>, _) = self.put_right(blueprint, desired).await?;
                Settled {
                    kind: desired.kind,
                    inputs,
                    fingerprint: live.as_ref().map(fingerprint).or(watched),
                    held,
                }
            }
        };
        self.report.problems.extend(settled.held.clone());
        self.memo.settled.push(settled);
        Ok(())
    }

    pub(super) async fn save(&mut self) -> Result<(), Failure> {
        if self.record != self.saved || self.record.stored.is_none() {
            let stored = self
                .client
                .apply(
                    Kind::ConfigMap,
                    &self.record.encode(self.installation),
                    Mode::Write,
                )
                .await?;
            self.record.mark_stored(&stored);
            self.saved = self.record.clone();
            (self.on_save)(&self.record);
        }
        Ok(())
    }

    pub(super) fn note(&mut self, subject: &str, result: Result<(), Failure>) {
        let Err(failure) = result else { return };
        self.report.retry = true;
        self.report.problems.push(match failure {
            Failure::Blocked(problem) => problem,
            Failure::Api(error) if subject.is_empty() => {
                Problem::new(reason::WRITE_FAILED, error.to_string())
            }
            Failure::Api(error) => {
                Problem::new(reason::WRITE_FAILED, format!("{subject}: {error}"))
            }
        });
    }

    pub(super) fn announce(&mut self, kind: Kind, cause: Cause, message: String) {
        if cause == Cause::AddressLost {
            tracing::warn!(proxy = %self.record.proxy, "{message}");
        } else {
            tracing::info!(proxy = %self.record.proxy, "{message}");
        }
        self.actions.push(Action {
            kind,
            cause,
            message,
        });
    }
}
