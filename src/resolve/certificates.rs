//! The certificates and CAs in Secrets and ConfigMaps, each read once for all that use it.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use serde::{Deserialize, Serialize};

use super::ledger::Subject;
use crate::{
    api::{Kind, ObjectKey, backend::Material},
    model::{CaEntry, Certificate, CertificateDetails, Staple},
    pem,
};

/// The latest version that passed our checks, and the one before, in case Envoy rejects that.
const KEPT_VERSIONS: usize = 2;

/// An earlier version counts against no budget, so it has to be of ordinary size.
const MAX_KEPT_CHAIN: usize = 32 << 10;

/// It is kept with each version too. A usual one has a kilobyte or two.
const MAX_STAPLE: usize = 16 << 10;

#[derive(Default)]
pub struct Certificates {
    pairs: HashMap<ObjectKey, History>,
    trust: HashMap<Subject, Trust>,
    /// What an earlier process kept, until its Secret has been read.
    restored: HashMap<ObjectKey, LastGood>,
}

/// What one object holds for validating peers. Each is read when it is first asked for, since most
/// Secrets are only ever a server's certificate.
#[derive(Default)]
struct Trust {
    cas: OnceLock<Option<Arc<CaEntry>>>,
    revocation_lists: OnceLock<Option<Arc<CaEntry>>>,
}

/// One Secret's `tls.crt` and `tls.key`.
pub struct History {
    uid: Box<str>,
    /// Why the latest version cannot be used. Otherwise that is the first of `good`.
    pub problem: Option<&'static str>,
    /// The newest first.
    pub good: Vec<Version>,
}

pub struct Version {
    pub certificate: Arc<Certificate>,
    /// In seconds since 1970.
    pub expires: i64,
    /// It was restored, and the Secret has had no good version since.
    is_restored: bool,
}

/// A certificate that serves in place of its Secret's latest. This is stored.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct LastGood {
    pub secret: ObjectKey,
    pub uid: Box<str>,
    pub chain: String,
    pub key: String,
}

fn version(
    secret: &ObjectKey,
    chain: &str,
    key: &str,
    staple: Option<&[u8]>,
) -> Result<Version, &'static str> {
    let mut pair = pem::pair(chain, key)?;
    pair.chain.shrink_to_fit();
    pair.key.shrink_to_fit();
    let staple = match staple {
        None | Some([]) => Staple::Absent,
        Some(response) if response.len() <= MAX_STAPLE && pair.can_staple(response) => {
            Staple::Response(response.into())
        }
        Some(_) => Staple::Unusable,
    };
    Ok(Version {
        certificate: Arc::new(Certificate {
            name: secret.to_string().into(),
            chain: pair.chain,
            key: pair.key,
            details: CertificateDetails {
                dns_names: pair.dns_names,
                suits_quic: pair.suits_quic,
                staple,
            },
        }),
        expires: pair.expires,
        is_restored: false,
    })
}

fn entry(text: &str, clean: fn(&str) -> Option<String>) -> Option<Arc<CaEntry>> {
    Some(Arc::new(CaEntry::new(text, clean(text)?)))
}

impl Certificates {
    pub fn history(&self, secret: &ObjectKey) -> Option<&History> {
        self.pairs.get(secret)
    }

    /// `text` gives the object's CAs as written. `None` if they are not certificates.
    pub fn ca<Text: AsRef<str>>(
        &self,
        subject: &Subject,
        text: impl FnOnce() -> Option<Text>,
    ) -> Option<Arc<CaEntry>> {
        let read = || entry(text()?.as_ref(), pem::bundle);
        self.trust.get(subject)?.cas.get_or_init(read).clone()
    }

    /// As [`Self::ca`].
    pub fn revocation_lists(&self, subject: &Subject, text: &str) -> Option<Arc<CaEntry>> {
        let read = || entry(text, pem::revocation_lists);
        let known = &self.trust.get(subject)?.revocation_lists;
        known.get_or_init(read).clone()
    }

    /// For when a ClusterTrustBundle has come, changed or gone.
    pub fn put_trust_bundle(&mut self, key: &ObjectKey, exists: bool) {
        let subject = (Kind::ClusterTrustBundle, key.clone());
        if exists {
            self.trust.insert(subject, Trust::default());
        } else {
            self.trust.remove(&subject);
        }
    }

    pub fn restore(&mut self, stored: Vec<LastGood>) {
        let by_secret = |stored: LastGood| (stored.secret.clone(), stored);
        self.restored = stored.into_iter().map(by_secret).collect();
    }

    /// Takes in a new version. One that Envoy has rejected is no use as a last good one.
    pub fn put(
        &mut self,
        subject: &Subject,
        material: &Material,
        is_rejected: impl Fn(&Arc<Certificate>) -> bool,
    ) {
        self.trust.insert(subject.clone(), Trust::default());
        let (Kind::Secret, secret) = subject else {
            return;
        };
        let mut good = self.take_earlier(secret, &material.uid);
        let latest = match (&material.certificate, &material.key) {
            (Some(chain), Some(key)) => version(secret, chain, key, material.staple.as_deref()),
            _ => Err("needs tls.crt and tls.key"),
        };
        let problem = latest.as_ref().err().copied();
        if let Ok(latest) = latest {
            good.retain(|earlier| {
                earlier.certificate != latest.certificate && !is_rejected(&earlier.certificate)
            });
            good.insert(0, latest);
            good.truncate(KEPT_VERSIONS);
        }
        let uid = material.uid.clone();
        self.pairs
            .insert(secret.clone(), History { uid, problem, good });
    }

    /// A Secret that was deleted and made again has none.
    fn take_earlier(&mut self, secret: &ObjectKey, uid: &str) -> Vec<Version> {
        if let Some(stored) = self
            .restored
            .remove(secret)
            .filter(|stored| *stored.uid == *uid)
            && let Ok(version) = version(secret, &stored.chain, &stored.key, None)
        {
            return vec![Version {
                is_restored: true,
                ..version
            }];
        }
        let history = self.pairs.remove(secret).filter(|known| *known.uid == *uid);
        let mut earlier = history.map(|history| history.good).unwrap_or_default();
        earlier.retain(|version| version.certificate.chain.len() <= MAX_KEPT_CHAIN);
        for version in &mut earlier {
            version.is_restored = false;
        }
        earlier
    }

    pub fn remove(&mut self, subject: &Subject) {
        self.trust.remove(subject);
        if let (Kind::Secret, secret) = subject {
            self.pairs.remove(secret);
            self.restored.remove(secret);
        }
    }

    /// Forgets the earlier versions that are no longer valid. Returns their Secrets.
    pub fn expire(&mut self, now: i64) -> Vec<ObjectKey> {
        let mut changed = Vec::new();
        for (secret, history) in &mut self.pairs {
            let latest = usize::from(history.problem.is_none());
            let expired = history
                .good
                .extract_if(latest.., |earlier| earlier.expires <= now);
            if expired.count() > 0 {
                changed.push(secret.clone());
            }
        }
        changed
    }

    /// What the next process will need: the versions that serve in place of a later one, and those
    /// restored, since Envoy may have yet to reject their successors again.
    pub fn last_good(&self, is_in_use: impl Fn(&Arc<Certificate>) -> bool) -> Vec<LastGood> {
        let mut all = Vec::new();
        for (secret, history) in &self.pairs {
            let is_needed =
                |version: &&Version| version.is_restored || is_in_use(&version.certificate);
            all.extend(history.good.iter().find(is_needed).map(|version| LastGood {
                secret: secret.clone(),
                uid: history.uid.clone(),
                chain: version.certificate.chain.clone(),
                key: version.certificate.key.clone(),
            }));
        }
        all.sort_by(|one, other| one.secret.cmp(&other.secret));
        all
    }
}
