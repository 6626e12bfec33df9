//! References to certificates and CAs.

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;

use super::{certificates::Version, dependencies::Input, reader::Reader};
use crate::{
    api::{Kind, ObjectKey, Reference, backend::Material},
    model::{CaBundle, CaEntry, Certificate, Culprit, ForeignSecret, Problem},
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
    if let Some(foreign) = foreign_secret(reader, &key) {
        let foreign = foreign.map_err(|message| Problem::new(invalid, message))?;
        return Ok(Arc::new(foreign.certificate()));
    }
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

/// `None` unless the Secret refers to an SDS server.
fn foreign_secret(reader: &mut Reader, key: &ObjectKey) -> Option<Result<ForeignSecret, String>> {
    let material = reader.material(Kind::Secret, key).ok();
    let material = material.filter(|material| material.refers_to_sds)?;
    let foreign = if reader.installation.enable_sds_secret_ref {
        ForeignSecret::of(material)
    } else {
        Err("references to SDS servers are off; the installer can set features.sdsSecretRef")
    };
    Some(foreign.map_err(|message| format!("Secret {key}: {message}")))
}

/// The reasons that a CA reference can fail with.
pub struct CaReasons {
    /// It names a kind that holds no CAs.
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
    let (_, namespace) = from;
    if let [only] = references
        && only.kind_or(Kind::ConfigMap) == Some(Kind::Secret)
        && let key = only.key(namespace)
        && reader.permit(from, (Kind::Secret, &key)).is_ok()
        && let Some(foreign) = foreign_secret(reader, &key)
    {
        let bundle = foreign.map(|ForeignSecret(name)| Arc::new(CaBundle::foreign(name)));
        return ResolvedCas {
            bundle: bundle.clone().ok(),
            unresolved: bundle
                .err()
                .map(|message| Problem::new(reasons.content, message)),
        };
    }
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

/// One object's CAs. A reference without a kind is to a ConfigMap.
pub fn ca_entry(
    reader: &mut Reader,
    from: (Kind, &str),
    reference: &Reference,
    reasons: &CaReasons,
) -> Result<Arc<CaEntry>, Problem> {
    let (_, namespace) = from;
    // Envoy Gateway takes it under any group, and its own examples give none.
    let (kind, key) = if reference.kind.as_deref() == Some(Kind::ClusterTrustBundle.name()) {
        (Kind::ClusterTrustBundle, ObjectKey::global(&reference.name))
    } else {
        let key = reference.key(namespace);
        let Some(kind @ (Kind::ConfigMap | Kind::Secret)) = reference.kind_or(Kind::ConfigMap)
        else {
            let message = format!("{key} must be a ConfigMap, a Secret or a ClusterTrustBundle");
            return Err(Problem::new(reasons.kind, message));
        };
        reader.permit(from, (kind, &key))?;
        (kind, key)
    };
    let entry = match kind {
        Kind::ClusterTrustBundle => in_trust_bundle(reader, &key),
        _ => in_material(reader, from, kind, &key),
    };
    let entry = entry.map_err(|message| Problem::new(reasons.content, message))?;
    let culprit = Culprit::Ca(entry.clone());
    match reader.rejection(|rejected| *rejected == culprit) {
        Some(rejection) => Err(rejection.problem(reasons.content, &format!("{kind} {key}"))),
        None => Ok(entry),
    }
}

fn in_trust_bundle(reader: &mut Reader, key: &ObjectKey) -> Result<Arc<CaEntry>, String> {
    const KIND: Kind = Kind::ClusterTrustBundle;
    let (store, subject) = (reader.store, (KIND, key.clone()));
    reader.note(Input::Object(KIND, key));
    if !store.specs.contains_key(&subject) {
        return Err(reader.absent(KIND, key));
    }
    let text = || {
        Some(
            reader.spec(KIND, key).ok()?["trustBundle"]
                .as_str()?
                .to_owned(),
        )
    };
    let entry = store.certificates.ca(&subject, text);
    entry.ok_or_else(|| format!("{KIND} {key}: spec.trustBundle is not PEM certificates"))
}

fn in_material(
    reader: &mut Reader,
    (referrer, _): (Kind, &str),
    kind: Kind,
    key: &ObjectKey,
) -> Result<Arc<CaEntry>, String> {
    let material = reader.material(kind, key)?;
    if material.refers_to_sds {
        return Err(format!(
            "{kind} {key} refers to an SDS server, which can only be the sole CA of a Gateway, BackendTLSPolicy or Backend"
        ));
    }
    // A server's chain often ends in a public CA, all of whose customers would be let in.
    let chain = material.certificate.as_deref();
    let chain = chain.filter(|_| referrer != Kind::ClientTrafficPolicy);
    let text = material.ca.as_deref().or(chain).or(only_value(material));
    let certificates = &reader.store.certificates;
    text.and_then(|text| certificates.ca(&(kind, key.clone()), || Some(text)))
        .ok_or_else(|| format!("{kind} {key}: ca.crt is missing or is not PEM certificates"))
}

/// The revocation lists in a Secret, which is what a reference without a kind is to, or in a
/// ConfigMap.
pub fn revocation_lists(
    reader: &mut Reader,
    from: (Kind, &str),
    reference: &Reference,
) -> Result<Arc<CaEntry>, String> {
    let (_, namespace) = from;
    let key = reference.key(namespace);
    let Some(kind @ (Kind::ConfigMap | Kind::Secret)) = reference.kind_or(Kind::Secret) else {
        return Err(format!("{key} must be a ConfigMap or a Secret"));
    };
    reader
        .permit(from, (kind, &key))
        .map_err(|problem| problem.message)?;
    let material = reader.material(kind, &key)?;
    let text = material.others.get("ca.crl").map(String::as_str);
    let certificates = &reader.store.certificates;
    text.or(only_value(material))
        .and_then(|text| certificates.revocation_lists(&(kind, key.clone()), text))
        .ok_or_else(|| format!("{kind} {key}: ca.crl is missing or is not PEM revocation lists"))
}

fn only_value(material: &Material) -> Option<&str> {
    let named = [&material.ca, &material.certificate, &material.key];
    let mut values = named.into_iter().flatten().chain(material.others.values());
    let first = values.next()?;
    values.next().is_none().then_some(first)
}
