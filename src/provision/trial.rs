//! New parameters are on trial until Envoy has taken them. If it rejects them, over xDS or by
//! refusing to start, the last ones that worked come back.

use std::sync::Arc;

use super::{
    observed::Observed,
    record::{Record, Rejected, Trial},
    report::Report,
};
use crate::{
    api::Kind,
    flags::Installation,
    json::digest,
    model::{Answer, Settings},
};

const DIGEST_DIGITS: usize = 16;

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

/// Includes the default image, since another Envoy may take the parameters that this one rejects.
fn digest_of(installation: &Installation, settings: &Settings) -> String {
    digest(
        format!("{} {}", installation.proxy_image, settings.source),
        DIGEST_DIGITS,
    )
}

pub fn rejections(answers: &[Answer]) -> impl Iterator<Item = &str> {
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

    pub(super) fn fallback(&self, installation: &Installation) -> Option<Arc<Settings>> {
        let spec = serde_json::from_str(self.trial.as_ref()?.fallback.as_ref()?).ok()?;
        Settings::for_installation(&spec, installation)
            .ok()
            .map(Arc::new)
    }

    /// A new Gateway under an old name inherits the objects, but not the parameters, unless it asks
    /// for the very ones that Envoy rejected. Then it is the old Gateway restored from a backup,
    /// and the parameters in force are the only ones that work for it.
    pub(super) fn set_owner(
        &mut self,
        installation: &Installation,
        owner: &str,
        candidate: Option<&Settings>,
    ) {
        if self.owner == owner {
            return;
        }
        owner.clone_into(&mut self.owner);
        let is_restored =
            candidate.is_some_and(|candidate| self.rejection_of(installation, candidate).is_some());
        if !is_restored {
            self.settings = None;
            self.trial = None;
            self.rejected = None;
        }
    }

    /// `answers` are about the settings in force until now.
    pub(super) fn start_trial(&mut self, candidate: &Arc<Settings>, answers: &[Answer]) {
        // A running trial keeps its fallback, since settings on trial are not known to work.
        let trial = self.trial.take().unwrap_or_else(|| {
            let mut earlier_rejections: Vec<_> = rejections(answers).map(str::to_owned).collect();
            earlier_rejections.sort();
            earlier_rejections.dedup();
            let fallback = self
                .settings
                .as_ref()
                .map(|settings| settings.source.clone());
            Box::new(Trial {
                fallback,
                earlier_rejections,
            })
        });
        let is_undone = trial.fallback.as_ref() == Some(&candidate.source);
        self.trial = if is_undone { None } else { Some(trial) };
        self.settings = Some(candidate.clone());
    }

    /// Does nothing if there is nothing to fall back on.
    pub(super) fn fall_back(&mut self, installation: &Installation, reason: &str) {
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

    /// Acts on Envoy's `answers` about the settings in force.
    pub(super) fn apply_answers(&mut self, installation: &Installation, answers: &[Answer]) {
        if let Some(trial) = &self.trial {
            let is_new = |reason: &&str| {
                !trial
                    .earlier_rejections
                    .iter()
                    .any(|earlier| earlier == reason)
            };
            if let Some(reason) = rejections(answers).find(is_new) {
                self.fall_back(installation, reason);
            }
        } else if let Some(rejected) = &self.rejected
            && rejections(answers).any(|reason| reason == rejected.reason)
        {
            // Envoy says the same without the new parameters, so they were not the cause.
            self.rejected = None;
        }
    }

    /// How far `candidate` has come after the pass that gave `report`.
    pub(super) fn acceptance(
        &self,
        installation: &Installation,
        candidate: &Arc<Settings>,
        report: &Report,
    ) -> Acceptance {
        if let Some(reason) = self.rejection_of(installation, candidate) {
            Acceptance::Rejected(format!(
                "Envoy rejects these parameters, so the last working ones stay in force: {reason}"
            ))
        } else if let Some(refusal) = &report.rejected {
            Acceptance::Failing(refusal.message.clone())
        } else if self.settings.as_ref() != Some(candidate) {
            Acceptance::Pending
        } else if !self.is_on_trial() {
            Acceptance::Taken
        } else if let Some(reason) = &report.objection {
            Acceptance::Failing(format!(
                "Envoy rejects the configuration that these parameters are part of: {reason}"
            ))
        } else {
            Acceptance::Pending
        }
    }
}

/// The pods that run the workload's current template, and are not being deleted.
pub fn pods_of_current_template<'a>(
    workload: &Observed,
    observed: &'a [Arc<Observed>],
) -> Vec<&'a Observed> {
    let is_current_child = |child: &Observed| {
        child.is_controlled_by(&workload.uid)
            && (workload.is_rolled_out() || child.revision == workload.revision)
    };
    // A DaemonSet controls its pods itself, and a Deployment through a ReplicaSet.
    let is_current = |pod: &Observed| {
        is_current_child(pod)
            || observed
                .iter()
                .any(|set| pod.is_controlled_by(&set.uid) && is_current_child(set))
    };
    observed
        .iter()
        .map(Arc::as_ref)
        .filter(|pod| pod.kind == Kind::Pod && !pod.deleting && is_current(pod))
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        api::ObjectKey,
        model::{ProxyId, keys},
        provision::observed::sample,
    };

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
        record.apply_answers(&installation, &saying("no"));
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
        record.apply_answers(&installation, &certificate);
        assert_eq!(record.settings, Some(settings(1)));
        record.apply_answers(&installation, &certificate);
        assert_eq!(record.rejection_of(&installation, &settings(2)), None);

        record.start_trial(&settings(2), &certificate);
        record.apply_answers(&installation, &certificate);
        assert_eq!(record.settings, Some(settings(2)));
        record.apply_answers(&installation, &saying("their own mistake"));
        assert_eq!(record.settings, Some(settings(1)));
    }

    #[test]
    fn first_parameters_stay_in_force_and_never_become_the_fallback() {
        let (installation, mut record) = working();
        record.settings = None;
        for edit in [1, 2] {
            record.start_trial(&settings(edit), &saying("no"));
            record.apply_answers(&installation, &saying("no"));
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
            record.apply_answers(&installation, &saying("no"));
            record.set_owner(&installation, "restored", Some(&settings(asked)));
            assert_eq!(record.settings, inherited);
        }
    }

    #[test]
    fn parameters_are_taken_only_once_their_trial_is_over() {
        let (installation, mut record) = working();
        let acceptance = |record: &Record, report: &Report| {
            record.acceptance(&installation, &settings(2), report)
        };
        let quiet = Report::default();
        let objecting = Report {
            objection: Some("no".into()),
            ..Report::default()
        };
        assert_eq!(acceptance(&record, &quiet), Acceptance::Pending);
        record.start_trial(&settings(2), &[]);
        assert_eq!(acceptance(&record, &quiet), Acceptance::Pending);
        assert!(matches!(
            acceptance(&record, &objecting),
            Acceptance::Failing(_)
        ));
        record.trial = None;
        assert_eq!(acceptance(&record, &quiet), Acceptance::Taken);
    }

    #[test]
    fn the_pods_of_an_earlier_template_have_no_say_in_a_trial() {
        let object = |kind, name, controller: &str, template: &str| {
            let metadata = json!({
                "ownerReferences": [{ "uid": controller, "controller": true }],
                "annotations": { keys::TEMPLATE_HASH: template },
            });
            sample(kind, name, &json!({ "metadata": metadata }))
        };
        let observed = [
            object(Kind::Deployment, "proxy", "gateway", "2"),
            object(Kind::ReplicaSet, "old", "proxy", "1"),
            object(Kind::ReplicaSet, "new", "proxy", "2"),
            object(Kind::Pod, "old-pod", "old", ""),
            object(Kind::Pod, "new-pod", "new", ""),
        ];
        assert_eq!(
            pods_of_current_template(&observed[0], &observed),
            [&*observed[4]]
        );
    }

    #[test]
    fn undoing_an_edit_ends_its_trial() {
        let (_, mut record) = working();
        record.start_trial(&settings(2), &[]);
        record.start_trial(&settings(1), &[]);
        assert!(!record.is_on_trial());
    }
}
