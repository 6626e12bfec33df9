//! The steps of a pass that put new settings on trial and end the trial. `trial` has the rules.

use std::time::Duration;

use tokio::time::Instant;

use super::{
    detail::ENVOY_CONTAINER,
    observed::Observed,
    pass::{Job, Pass},
    report::Failure,
    trial::{Acceptance, pods_of_current_template, rejections},
};
use crate::{
    api::ObjectKey,
    model::{Answer, Blueprint, Problem, Settings, envoy_error, reason},
    render::Rendered,
};

/// How long the objects wait for a running Envoy's answer. It takes milliseconds, or a few seconds
/// by way of a standby.
const ANSWER_TIME: Duration = Duration::from_secs(10);

impl Pass<'_> {
    /// The connected pods' answers, if they are about the settings in force.
    fn answers<'j>(&self, job: &'j Job) -> &'j [Answer] {
        if job.answers.settings == self.record.settings {
            &job.answers.pods
        } else {
            &[]
        }
    }

    /// Decides which settings are in force: the candidate, those on trial, or the last that worked.
    pub(super) async fn choose_settings(&mut self, job: &Job, blueprint: &Blueprint) {
        self.record
            .apply_answers(self.installation, self.answers(job));
        let Some(candidate) = &job.candidate else {
            return;
        };
        if self
            .record
            .rejection_of(self.installation, candidate)
            .is_some()
        {
            return;
        }
        self.record.rejected = None;
        if self.record.settings.as_ref() == Some(candidate) {
            return;
        }
        match self.validate_settings(job, blueprint, candidate).await {
            Ok(()) => {
                self.record.start_trial(candidate, self.answers(job));
                self.memo.trial_started = Some(Instant::now());
            }
            Err(Failure::Blocked(problem)) => {
                self.report.retry = true;
                self.report.rejected = Some(problem);
            }
            Err(failure) => self.report_failure("checking new parameters", failure),
        }
    }

    /// The running pods are asked before any object changes, so that an edit which they reject
    /// costs no rollout and no address.
    pub(super) fn awaits_answer(
        &self,
        job: &Job,
        blueprint: &Blueprint,
        settings: &Settings,
    ) -> bool {
        let has_just_started = self
            .memo
            .trial_started
            .is_some_and(|started| started.elapsed() <= ANSWER_TIME);
        let is_answered = !self.answers(job).is_empty();
        if !has_just_started || is_answered {
            return false;
        }
        let Some(fallback) = self.record.fallback(self.installation) else {
            return false;
        };
        let needs_healing = self
            .record
            .objects
            .iter()
            .any(|entry| self.watched(entry.kind, &entry.key).is_none());
        let listeners_move =
            blueprint.container_ports(&fallback) != blueprint.container_ports(settings);
        !needs_healing && !listeners_move && self.observed.iter().any(|pod| pod.is_ready_pod())
    }

    /// Ends the trial once a pod of the current template is ready on these settings, or cannot
    /// start.
    pub(super) async fn conclude_trial(
        &mut self,
        job: &Job,
        blueprint: &Blueprint,
        rendered: &Rendered,
    ) -> Result<(), Failure> {
        if !self.record.is_on_trial() {
            return Ok(());
        }
        let answers = self.answers(job);
        let pods = match self.up_to_date_workload(rendered) {
            Some(workload) => pods_of_current_template(workload, &self.observed),
            None => Vec::new(),
        };
        let has_taken_settings = |pod: &Observed| {
            // A pod with the user's own xDS server never answers us.
            !rendered.uses_our_xds
                || answers
                    .iter()
                    .any(|answer| answer.pod == pod.key && answer.rejection.is_none())
        };
        if pods
            .iter()
            .any(|pod| pod.is_ready_pod() && has_taken_settings(pod))
        {
            self.record.trial = None;
            return Ok(());
        }
        self.report.objection = rejections(answers).next().map(str::to_owned);
        if let Some(pod) = pods.iter().find(|pod| pod.has_envoy_failed()) {
            let pod = pod.key.clone();
            self.diagnose_failed_start(job, blueprint, rendered, &pod)
                .await?;
        }
        Ok(())
    }

    /// Reads Envoy's error from the pod's log, and falls back if that would change the pods.
    async fn diagnose_failed_start(
        &mut self,
        job: &Job,
        blueprint: &Blueprint,
        rendered: &Rendered,
        pod: &ObjectKey,
    ) -> Result<(), Failure> {
        let log = self.client.log(pod, ENVOY_CONTAINER).await?;
        let Some(reason) = envoy_error::in_log(&log) else {
            // The container may just have started again.
            self.report.retry = true;
            return Ok(());
        };
        let template = |rendered: &Rendered| {
            rendered
                .workload()
                .map(|workload| workload.object["spec"]["template"].clone())
        };
        if let Some(fallback) = self.record.fallback(self.installation)
            && template(&self.render(job, blueprint, &fallback)?) != template(rendered)
        {
            self.record.fall_back(self.installation, &reason);
        }
        self.report.objection = Some(reason);
        Ok(())
    }

    pub(super) fn report_rejection(&mut self, job: &Job) {
        if let Acceptance::Rejected(message) = self.acceptance(job) {
            self.report.rejected = Some(Problem::new(reason::INVALID_PARAMETERS, message));
        }
    }

    pub(crate) fn acceptance(&self, job: &Job) -> Acceptance {
        match &job.candidate {
            Some(candidate) => self
                .record
                .acceptance(self.installation, candidate, &self.report),
            None => Acceptance::Pending,
        }
    }
}
