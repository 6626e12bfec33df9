//! References to certificates and CAs.

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;

use super::{certificates::Version, reader::Reader};
use crate::{
    api::{Kind, Reference},
    model::{CaBundle, CaEntry, Certificate, Culprit, Problem, Rejection},
};

/// Why a reference gives no certificate, or not its Secret's latest.
pub struct Unusable<'a> {
    pub problem: Problem,
    last_good: Option<&'a Version>,
}

impl Unusable<'_> {
    /// The last good certificate, if the Secret has had one. The problem then says so.
    pub fn fall_back(self) -> (Option<Arc<Certificate>>, Problem) {
        let Some(version) = self.last_good else {
            return (None, self.problem);
        };
        let until = Timestamp::from_second(version.expires).unwrap_or(Timestamp::MAX);
        let message = format!(
            "{}; its last good certificate serves in its place, at most until {until}",
            self.problem.message
        );
        let problem = Problem::new(self.problem.reason, message);
        (Some(version.certificate.clone()), problem)
    }
}

impl From<Problem> for Unusable<'_> {
    fn from(problem: Problem) -> Self {
        Self {
            problem,
            last_good: None,
        }
    }
}

/// Resolves a reference to a certificate and its key. `invalid` is the reason to give for a bad
/// one.
pub fn certificate<'a>(
    reader: &mut Reader<'a>,
    from: (Kind, &str),
    reference: &Reference,
    invalid: &'static str,
) -> Result<Arc<Certificate>, Unusable<'a>> {
    let (_, namespace) = from;
    let key = reference.key(namespace);
    if reference.kind_or(Kind::Secret) != Some(Kind::Secret) {
        return Err(Problem::new(invalid, format!("{key} must be a Secret")).into());
    }
    reader.permit(from, (Kind::Secret, &key))?;
    let mut error = reader.material(Kind::Secret, &key).err();
    let Some(history) = reader.store.certificates.history(&key) else {
        return Err(Problem::new(invalid, error.unwrap_or_default()).into());
    };
    if let Some(problem) = history.problem {
        error.get_or_insert_with(|| format!("Secret {key}: {problem}"));
    }
    let mut last_good = None;
    for version in &history.good {
        let culprit = Culprit::Certificate(version.certificate.clone());
        match reader.rejection(|rejected| *rejected == culprit) {
            Some(rejection) => {
                error.get_or_insert_with(|| rejection.message(&format!("Secret {key}")));
            }
            None if error.is_none() => return Ok(version.certificate.clone()),
            None => {
                last_good = Some(version);
                break;
            }
        }
    }
    Err(Unusable {
        problem: Problem::new(invalid, error.unwrap_or_default()),
        last_good,
    })
}

/// The reasons that a CA reference can fail with.
pub struct CaReasons {
    /// It names neither a ConfigMap nor a Secret.
    pub kind: &'static str,
    /// The object is missing, or holds no certificates.
    pub content: &'static str,
}

pub struct ResolvedCas {
    /// Of the valid entries, if there are any.
    pub bundle: Option<Arc<CaBundle>>,
    /// The first entry that is not valid.
    pub unresolved: Option<Problem>,
}

pub fn ca_bundle(
    reader: &mut Reader,
    from: (Kind, &str),
    references: &[Reference],
    reasons: &CaReasons,
) -> ResolvedCas {
    let (mut entries, mut unresolved) = (Vec::new(), None);
    for reference in references {
        match ca_entry(reader, from, reference, reasons) {
            Ok(entry) => entries.push(entry),
            Err(problem) => {
                unresolved.get_or_insert(problem);
            }
        }
    }
    ResolvedCas {
        bundle: (!entries.is_empty()).then(|| Arc::new(CaBundle::new(entries))),
        unresolved,
    }
}

fn ca_entry(
    reader: &mut Reader,
    from: (Kind, &str),
    reference: &Reference,
    reasons: &CaReasons,
) -> Result<Arc<CaEntry>, Problem> {
    let (_, namespace) = from;
    let key = reference.key(namespace);
    let Some(kind @ (Kind::ConfigMap | Kind::Secret)) = reference.kind_or(Kind::ConfigMap) else {
        return Err(Problem::new(
            reasons.kind,
            format!("{key} must be a ConfigMap or a Secret"),
        ));
    };
    reader.permit(from, (kind, &key))?;
    reader
        .material(kind, &key)
        .map_err(|error| Problem::new(reasons.content, error))?;
    let Some(entry) = reader.store.certificates.ca(&(kind, key.clone())) else {
        return Err(Problem::new(
            reasons.content,
            format!("{kind} {key}: ca.crt is missing or is not PEM certificates"),
        ));
    };
    let culprit = Culprit::Ca(entry.clone());
    let refuse =
        |rejection: &Rejection| rejection.problem(reasons.content, &format!("{kind} {key}"));
    match reader.rejection(|rejected| *rejected == culprit) {
        Some(rejection) => Err(refuse(rejection)),
        None => Ok(entry.clone()),
    }
}
