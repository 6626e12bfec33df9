//! New parameters are on trial until Envoy has taken them. If it rejects them, over xDS or by refusing
//! to start, the last ones that worked come back.

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::{
    inventory::{Detail, Observed},
    pass::{Failure, Job, Pass},
    record::Record,
};
use crate::{
    api::Kind,
    flags::Installation,
    json::digest,
    model::{Answer, Blueprint, Problem, Settings, envoy_error, reason},
    render::Rendered,
};

/// How long the objects wait for a running Envoy's answer. It takes milliseconds, or a few seconds by
/// way of a standby.
const ANSWER_TIME: Duration = Duration::from_secs(10);

/// Part of the stored record.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Trial {
    /// The source of the last settings that worked. A new proxy has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    fallback: Option<String>,
    /// What Envoy was rejecting before the trial, which is not the new parameters' fault.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    earlier_rejections: Vec<String>,
}

/// Part of the stored record, so that a restart does not try the same parameters again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rejected {
    digest: String,
    reason: String,
}

/// How far a proxy has come with the parameters that it is asked to have.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Acceptance {
    #[default]
    Pending,
    Taken,
    /// Envoy rejects them, and takes the earlier ones.
    Rejected(String),
    /// Something is wrong, which may be this one proxy's own matter.
    Failing(String),
}

/// Another default image may take what this one does not.
fn digest_of(installation: &Installation, settings: &Settings) -> String {
    digest(
        format!("{} {}", installation.proxy_image, settings.source),
        16,
    )
}

fn rejections(answers: &[Answer]) -> impl Iterator<Item = &str> {
    answers
        .iter()
        .filter_map(|answer| answer.rejection.as_deref())
}

impl Record {
    pub(crate) fn is_on_trial(&self) -> bool {
        self.trial.is_some()
    }

    /// Whether an answer from Envoy can change anything.
    pub(crate) fn heeds_answers(&self) -> bool {
        self.trial.is_some() || self.rejected.is_some()
    }

    pub(super) fn rejection_of(
        &self,
        installation: &Installation,
        candidate: &Settings,
    ) -> Option<&str> {
        let rejected = self.rejected.as_ref()?;
        (rejected.digest == digest_of(installation, candidate)).then_some(&rejected.reason)
    }

    fn fallback(&self, installation: &Installation) -> Option<Arc<Settings>> {
        let spec = serde_json::from_str(self.trial.as_ref()?.fallback.as_ref()?).ok()?;
        Settings::for_installation(&spec, installation)
            .ok()
            .map(Arc::new)
    }

    /// `answers` are about the settings in force until now.
    fn start_trial(&mut self, candidate: &Arc<Settings>, answers: &[Answer]) {
        // Settings that are still on trial are nothing to fall back on.
        let trial = self.trial.take().unwrap_or_else(|| {
            let mut earlier_rejections: Vec<_> = rejections(answers).map(str::to_owned).collect();
            earlier_rejections.sort();
            earlier_rejections.dedup();
            Box::new(Trial {
                fallback: self
                    .settings
                    .as_ref()
                    .map(|settings| settings.source.clone()),
                earlier_rejections,
            })
        });
        let is_undone = trial.fallback.as_ref() == Some(&candidate.source);
        self.trial = if is_undone { None } else { Some(trial) };
        self.settings = Some(candidate.clone());
    }

    /// Does nothing if there is nothing to fall back on.
    fn fall_back(&mut self, installation: &Installation, reason: &str) {
        let (Some(fallback), Some(tried)) = (self.fallback(installation), &self.settings) else {
            return;
        };
        self.rejected = Some(Box::new(Rejected {
            digest: digest_of(installation, tried),
            reason: reason.into(),
        }));
        self.settings = Some(fallback);
        self.trial = None;
    }

    /// `answers` are about the settings in force.
    fn heed(&mut self, installation: &Installation, answers: &[Answer]) {
        if let Some(trial) = &self.trial {
            if let Some(reason) = rejections(answers).find(|reason| {
                !trial
                    .earlier_rejections
                    .iter()
                    .any(|earlier| earlier == reason)
            }) {
                self.fall_back(installation, reason);
            }
        } else if self
            .rejected
            .as_ref()
            .is_some_and(|rejected| rejections(answers).any(|reason| reason == rejected.reason))
        {
            // Envoy says the same without the new parameters, so they were not the cause.
            self.rejected = None;
        }
    }
}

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
        self.record.heed(self.installation, self.answers(job));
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
        match self.vet(job, blueprint, candidate).await {
            Ok(()) => {
                self.record.start_trial(candidate, self.answers(job));
                self.memo.trial_started = Some(Instant::now());
            }
            Err(Failure::Blocked(problem)) => {
                self.report.retry = true;
                self.report.rejected = Some(problem);
            }
            Err(failure) => self.note("checking new parameters", Err(failure)),
        }
    }

    /// The running pods are asked before any object changes, so that an edit which they reject costs no
    /// rollout and no address.
    pub(super) fn awaits_answer(
        &self,
        job: &Job,
        blueprint: &Blueprint,
        settings: &Settings,
    ) -> bool {
        if self
            .memo
            .trial_started
            .is_none_or(|started| started.elapsed() > ANSWER_TIME)
            || !self.answers(job).is_empty()
        {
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

    /// Ends the trial once a pod of the current template is ready on these settings, or cannot start.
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
        let pods = self.pods_of_current_template(rendered);
        let has_taken = |pod: &Observed| {
            answers
                .iter()
                .any(|answer| answer.pod == pod.key && answer.rejection.is_none())
        };
        if pods
            .iter()
            .any(|pod| pod.is_ready_pod() && (has_taken(pod) || !rendered.uses_our_xds))
        {
            self.record.trial = None;
            return Ok(());
        }
        self.report.objection = rejections(answers).next().map(str::to_owned);
        let Some(pod) = pods.iter().find(|pod| {
            matches!(
                pod.detail,
                Detail::Pod {
                    envoy_failed: true,
                    ..
                }
            )
        }) else {
            return Ok(());
        };
        let Some(reason) = envoy_error::in_log(&self.client.log(&pod.key, "envoy").await?) else {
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

    fn pods_of_current_template(&self, rendered: &Rendered) -> Vec<Arc<Observed>> {
        let Some(workload) = rendered
            .workload()
            .and_then(|desired| self.current(desired))
        else {
            return Vec::new();
        };
        let is_rolled_out = matches!(
            workload.detail,
            Detail::Workload {
                rolled_out: true,
                ..
            }
        );
        let is_current_child = |child: &Observed| {
            child.controller.as_ref() == Some(&workload.uid)
                && (is_rolled_out || child.revision == workload.revision)
        };
        let is_current = |pod: &Observed| {
            is_current_child(pod)
                || self
                    .observed
                    .iter()
                    .any(|set| pod.controller.as_ref() == Some(&set.uid) && is_current_child(set))
        };
        self.observed
            .iter()
            .filter(|pod| pod.kind == Kind::Pod && !pod.deleting && is_current(pod))
            .cloned()
            .collect()
    }

    pub(super) fn report_rejection(&mut self, job: &Job) {
        if let Acceptance::Rejected(message) = self.acceptance(job) {
            self.report.rejected = Some(Problem::new(reason::INVALID_PARAMETERS, message));
        }
    }

    pub(crate) fn acceptance(&self, job: &Job) -> Acceptance {
        let Some(candidate) = &job.candidate else {
            return Acceptance::Pending;
        };
        if let Some(reason) = self.record.rejection_of(self.installation, candidate) {
            Acceptance::Rejected(format!(
                "Envoy rejects these parameters, so the last working ones stay in force: {reason}"
            ))
        } else if let Some(refusal) = &self.report.rejected {
            Acceptance::Failing(refusal.message.clone())
        } else if self.record.settings.as_ref() != Some(candidate) {
            Acceptance::Pending
        } else if !self.record.is_on_trial() {
            Acceptance::Taken
        } else if let Some(reason) = &self.report.objection {
            Acceptance::Failing(format!(
                "Envoy rejects the configuration that these parameters are part of: {reason}"
            ))
        } else {
            Acceptance::Pending
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{api::ObjectKey, model::ProxyId};

    fn settings(concurrency: i32) -> Arc<Settings> {
        Arc::new(Settings::new(&json!({ "concurrency": concurrency })).unwrap())
    }

    fn saying(reason: &str) -> [Answer; 1] {
        [Answer {
            pod: ObjectKey::default(),
            rejection: Some(reason.into()),
        }]
    }

    fn working() -> (Installation, Record) {
        let mut record = Record::new(ProxyId::Fleet("class".into()), "owner".into());
        record.settings = Some(settings(1));
        (Installation::from_flags(&[]).unwrap(), record)
    }

    #[test]
    fn after_two_untried_edits_and_a_restart_the_last_working_settings_come_back() {
        let (installation, mut record) = working();
        record.start_trial(&settings(2), &[]);
        record.start_trial(&settings(3), &[]);
        let mut record = Record::decode(&record.encode(&installation), |spec| {
            Settings::new(spec).map(Arc::new)
        })
        .unwrap();
        record.heed(&installation, &saying("no"));
        assert_eq!(
            (&record.settings, record.is_on_trial()),
            (&Some(settings(1)), false)
        );
        assert_eq!(
            [2, 3].map(|tried| record.rejection_of(&installation, &settings(tried))),
            [None, Some("no")]
        );
        let upgraded = Installation::from_flags(&["--proxy-image=newer"]).unwrap();
        assert_eq!(record.rejection_of(&upgraded, &settings(3)), None);
    }

    #[test]
    fn parameters_are_not_blamed_for_what_envoy_rejects_without_them_too() {
        let (installation, mut record) = working();
        let certificate = saying("a tenant's certificate");
        record.start_trial(&settings(2), &[]);
        record.heed(&installation, &certificate);
        assert_eq!(record.settings, Some(settings(1)));
        record.heed(&installation, &certificate);
        assert_eq!(record.rejection_of(&installation, &settings(2)), None);

        record.start_trial(&settings(2), &certificate);
        record.heed(&installation, &certificate);
        assert_eq!(record.settings, Some(settings(2)));
        record.heed(&installation, &saying("their own mistake"));
        assert_eq!(record.settings, Some(settings(1)));
    }

    #[test]
    fn first_parameters_stay_in_force_and_never_become_the_fallback() {
        let (installation, mut record) = working();
        record.settings = None;
        for edit in [1, 2] {
            record.start_trial(&settings(edit), &saying("no"));
            record.heed(&installation, &saying("no"));
            assert_eq!(
                (&record.settings, record.is_on_trial()),
                (&Some(settings(edit)), true)
            );
        }
    }

    #[test]
    fn a_gateway_with_a_new_uid_keeps_the_fallback_only_if_it_asks_for_what_was_rejected() {
        for (asked, inherited) in [(2, Some(settings(1))), (3, None)] {
            let (installation, mut record) = working();
            record.start_trial(&settings(2), &[]);
            record.heed(&installation, &saying("no"));
            record.pass_to(&installation, "restored", Some(&settings(asked)));
            assert_eq!(record.settings, inherited);
        }
    }

    #[test]
    fn undoing_an_edit_ends_its_trial() {
        let (_, mut record) = working();
        record.start_trial(&settings(2), &[]);
        record.start_trial(&settings(1), &[]);
        assert!(!record.is_on_trial());
    }
}
