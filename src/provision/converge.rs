//! The steps of a pass, in order: choose the settings, reconcile each object, clean up, and save
//! the record.

use std::sync::Arc;

use super::{
    memo::{Memo, Settled, Wanted},
    object::Reconciled,
    observed::fingerprint,
    pass::{Job, Pass, desired_of},
    record::Record,
    report::Failure,
    size,
};
use crate::{
    api::Kind,
    model::{Blueprint, Problem, Settings, reason},
    render::{Desired, Rendered},
};

/// Whether every object so far was reconciled.
#[derive(Clone, Copy, PartialEq)]
enum Objects {
    AllReconciled,
    SomeFailed,
}

impl Pass<'_> {
    pub async fn provision(&mut self, job: &Job) {
        if job.blueprint.ending {
            return;
        }
        self.record.set_owner(
            self.installation,
            &job.blueprint.owner,
            job.candidate.as_deref(),
        );
        self.record
            .reclaim(&job.blueprint.namespace, &self.observed);
        self.record.gateways = job.gateways.clone();
        let blueprint = self.record.adapt(&job.blueprint);
        let result = if blueprint.paused {
            self.stay_paused(job, &blueprint).await
        } else {
            self.converge(job, &blueprint).await
        };
        if let Err(failure) = result {
            self.report_failure("", failure);
        }
        self.report_rejection(job);
        if self.record != self.saved {
            // The record could not be saved, so the next pass has to read the objects again.
            self.memo = Memo::default();
        }
    }

    /// Leaves the objects alone, as plain ones, and keeps only the record up to date.
    async fn stay_paused(&mut self, job: &Job, blueprint: &Blueprint) -> Result<(), Failure> {
        self.report.problems.push(Problem::new(
            reason::PAUSED,
            "the gatewright.dev/paused annotation stops all provisioning",
        ));
        self.release_children(|_| true).await?;
        // A restore brings pods back without their record, and they cannot authenticate until the
        // record names their account.
        let has_pods = self
            .observed
            .iter()
            .any(|pod| pod.kind == Kind::Pod && *pod.key.namespace == *blueprint.namespace);
        if let Some(candidate) = &job.candidate
            && has_pods
            && self.record.service_accounts.is_empty()
        {
            let account = self.render(job, blueprint, candidate)?.service_account;
            self.record.service_accounts.push(account);
        }
        // Gateways still join and leave a paused fleet.
        if self.record.stored.is_some() || !self.record.service_accounts.is_empty() {
            self.save().await?;
        }
        Ok(())
    }

    async fn converge(&mut self, job: &Job, blueprint: &Blueprint) -> Result<(), Failure> {
        let earlier_settings = self.record.settings.clone();
        self.choose_settings(job, blueprint).await;
        let Some(settings) = self.record.settings.clone() else {
            return self.save().await;
        };
        if self.awaits_answer(job, blueprint, &settings) {
            return self.postpone().await;
        }

        let mut rendered = self.render_into_record(job, blueprint, &settings).await?;
        let taken_ips = self.settle_external_ips(&mut rendered);
        // Where the Gateway cannot be the children's anchor, the record is, so it needs a UID
        // first.
        let needs_first_record = self.record.stored.is_none() && !blueprint.gateway_owns;
        if needs_first_record
            || is_ahead_of_saved(&self.record, &self.saved, earlier_settings.as_ref())
        {
            self.save().await?;
        }

        let objects = self.ensure_all(blueprint, &rendered).await;
        self.drop_unused_templates(job, blueprint, &settings, &rendered)
            .await?;
        if let Err(failure) = self.protect_children(blueprint, &rendered).await {
            self.report_failure("protecting pods", failure);
        }
        if let Err(failure) = self.track_address(blueprint, &rendered).await {
            self.report_failure("keeping the address", failure);
        }
        if let Err(failure) = self.conclude_trial(job, blueprint, &rendered).await {
            self.report_failure("reading why Envoy does not start", failure);
        }
        if objects == Objects::AllReconciled
            && let Err(failure) = self.prune(blueprint, &rendered).await
        {
            self.report_failure("removing what is no longer wanted", failure);
        }
        // Last, so that they hold back no step. Each retry finds out whether one has come free.
        for problem in taken_ips {
            self.report_failure("", Failure::Blocked(problem));
        }
        self.save().await
    }

    /// Saves the settings on trial, and leaves the objects to a later pass.
    async fn postpone(&mut self) -> Result<(), Failure> {
        self.save().await?;
        self.report.is_postponed = true;
        self.report.recheck = true;
        Ok(())
    }

    /// Renders the objects, and enters their ports, account and bootstrap in the record.
    async fn render_into_record(
        &mut self,
        job: &Job,
        blueprint: &Blueprint,
        settings: &Settings,
    ) -> Result<Rendered, Failure> {
        self.record.container_ports = blueprint.container_ports(settings).into_iter().collect();
        let rendered = self.render(job, blueprint, settings)?;
        self.record.add_service_account(&rendered.service_account);
        if self.record.bootstrap == rendered.bootstrap_key {
            return Ok(rendered);
        }
        let is_any_in_use = self
            .observed
            .iter()
            .any(|object| object.bootstrap.is_some());
        let live = match desired_of(&rendered, Kind::ConfigMap) {
            Some(config_map) if is_any_in_use => {
                self.client.get(Kind::ConfigMap, &config_map.key).await?
            }
            _ => None,
        };
        if let Some(live) = &live {
            size::check_whole(Kind::ConfigMap, live).map_err(Failure::Blocked)?;
        }
        self.record
            .switch_bootstrap(&rendered.bootstrap_key, live.as_ref());
        // Again, so that the ConfigMap holds the superseded bootstraps too.
        self.render(job, blueprint, settings)
    }

    async fn ensure_all(&mut self, blueprint: &Blueprint, rendered: &Rendered) -> Objects {
        let mut objects = Objects::AllReconciled;
        for desired in &rendered.objects {
            if is_held_back(desired.kind, objects, &self.report.problems) {
                continue;
            }
            if let Err(failure) = self.ensure(blueprint, desired).await {
                self.report_failure(&format!("{} {}", desired.kind, desired.key), failure);
                objects = Objects::SomeFailed;
            }
        }
        objects
    }

    /// Reconciles the object only if the watch or the rendering says that it may have changed.
    async fn ensure(&mut self, blueprint: &Blueprint, desired: &Desired) -> Result<(), Failure> {
        let wanted = Wanted::new(desired, blueprint.recreate);
        let watched = self
            .watched(desired.kind, &desired.key)
            .map(|object| object.fingerprint);
        let settled = match self.memo.take_unchanged(&wanted, watched) {
            Some(settled) => settled,
            None => match self.reconcile_object(blueprint, desired).await? {
                Reconciled::Ours { live, held } => Settled {
                    wanted,
                    fingerprint: Some(fingerprint(&live)),
                    held,
                },
                Reconciled::Borrowed => Settled {
                    wanted,
                    fingerprint: watched,
                    held: None,
                },
            },
        };
        if let Some(held) = &settled.held {
            self.report.problems.push(held.clone());
        }
        self.memo.insert(settled);
        Ok(())
    }

    /// Drops the bootstraps and accounts that no pod uses, from the record and the ConfigMap.
    async fn drop_unused_templates(
        &mut self,
        job: &Job,
        blueprint: &Blueprint,
        settings: &Settings,
        rendered: &Rendered,
    ) -> Result<(), Failure> {
        // Until the watch shows the current template, it may lack pods of the earlier ones too.
        if self.up_to_date_workload(rendered).is_none() {
            return Ok(());
        }
        let bootstraps_before = self.record.older_bootstraps.len();
        self.record
            .forget_unused_templates(&rendered.service_account, &self.observed);
        if self.record.older_bootstraps.len() == bootstraps_before {
            return Ok(());
        }
        let rendered = self.render(job, blueprint, settings)?;
        if let Some(config_map) = desired_of(&rendered, Kind::ConfigMap) {
            self.ensure(blueprint, config_map).await?;
        }
        Ok(())
    }
}

/// Whether an existing proxy's settings or accounts have changed. They are saved before any object
/// follows them, so that a crash cannot leave an object ahead of its record.
fn is_ahead_of_saved(
    record: &Record,
    saved: &Record,
    earlier_settings: Option<&Arc<Settings>>,
) -> bool {
    let is_new_proxy = earlier_settings.is_none();
    !is_new_proxy
        && (record.settings.as_ref() != earlier_settings
            || record.service_accounts != saved.service_accounts)
}

/// Whether an object has to wait because of what happened to those before it.
fn is_held_back(kind: Kind, earlier: Objects, problems: &[Problem]) -> bool {
    match kind {
        // Pods must not start with someone else's account or configuration, nor an autoscaler act
        // on someone else's Deployment.
        Kind::Deployment | Kind::DaemonSet | Kind::HorizontalPodAutoscaler => {
            earlier == Objects::SomeFailed
        }
        Kind::PodDisruptionBudget => problems
            .iter()
            .any(|problem| problem.reason == reason::NAME_CLASH),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{api::ObjectKey, model::ProxyId};

    #[test]
    fn a_failure_holds_back_the_workload_and_its_autoscaler_and_a_clash_the_budget_too() {
        let held_back = |earlier, problems: &[Problem]| {
            let mut kinds = vec![
                Kind::ConfigMap,
                Kind::Deployment,
                Kind::Service,
                Kind::HorizontalPodAutoscaler,
                Kind::PodDisruptionBudget,
            ];
            kinds.retain(|kind| is_held_back(*kind, earlier, problems));
            kinds
        };
        let [held, failed, clash] = [
            reason::RECREATE_HELD,
            reason::WRITE_FAILED,
            reason::NAME_CLASH,
        ]
        .map(|reason| [Problem::new(reason, "")]);
        assert_eq!(held_back(Objects::AllReconciled, &held), []);
        assert_eq!(
            held_back(Objects::SomeFailed, &failed),
            [Kind::Deployment, Kind::HorizontalPodAutoscaler]
        );
        assert_eq!(
            held_back(Objects::SomeFailed, &clash),
            [
                Kind::Deployment,
                Kind::HorizontalPodAutoscaler,
                Kind::PodDisruptionBudget
            ]
        );
    }

    #[test]
    fn new_settings_or_a_new_account_are_saved_first_except_for_a_new_proxy() {
        let [old, new] =
            [1, 2].map(|n| Arc::new(Settings::new(&json!({ "concurrency": n })).unwrap()));
        let mut saved = Record::new(ProxyId::Fleet("class".into()), "owner".into());
        saved.settings = Some(old.clone());
        assert!(!is_ahead_of_saved(&saved, &saved, Some(&old)));

        let mut edited = saved.clone();
        edited.settings = Some(new);
        assert!(is_ahead_of_saved(&edited, &saved, Some(&old)));
        assert!(!is_ahead_of_saved(&edited, &saved, None));

        let mut with_account = saved.clone();
        with_account.add_service_account(&ObjectKey::new("ns", "account"));
        assert!(is_ahead_of_saved(&with_account, &saved, Some(&old)));
    }
}
