//! Compiles one policy, and gives its features what they refer to.

use std::sync::Arc;

use super::{
    backends::{self, BackendError, Referrer},
    clusters,
    dependencies::{CompileKey, Input},
    reader::Reader,
    tls::{self, CaReasons},
};
use crate::{
    api::{Kind, Reference},
    compatibility::Compatibility,
    features::{self, Sources},
    model::{CaEntry, Cluster, Upstream, reason},
    policy::{Compiled, Merged},
};

/// `None` if a policy is gone.
pub fn compile(reader: &mut Reader, key: &CompileKey) -> Option<Compiled> {
    for policy in [&key.own].into_iter().chain(&key.parent) {
        reader.note(Input::Object(policy.kind, &policy.object));
    }
    let policies = &reader.store.policies;
    let parent = match &key.parent {
        Some(parent) => Some(&**policies.get(parent)?),
        None => None,
    };
    let own = policies.get(&key.own)?;
    let mut refusal = None;
    for policy in [&**own].into_iter().chain(parent) {
        if let Err(problem) = reader.text((policy.key.kind, &policy.key.object), &policy.body) {
            refusal.get_or_insert(problem);
        }
    }
    Some(match refusal {
        Some(problem) => Compiled::refused(problem, own.if_lost),
        None => features::compile(&Merged::new(own, parent), reader),
    })
}

impl Sources for Reader<'_> {
    fn compatibility(&self) -> Compatibility {
        self.installation.compatibility
    }

    fn entry(
        &mut self,
        from: (Kind, &str),
        kind: Kind,
        reference: &Reference,
        entry: &str,
    ) -> Result<String, String> {
        let (_, namespace) = from;
        let key = reference.key(namespace);
        if reference.kind_or(kind) != Some(kind) {
            return Err(format!("{key} must be a {kind}"));
        }
        self.permit(from, (kind, &key))
            .map_err(|problem| problem.message)?;
        let value = self.material(kind, &key)?.entry(entry);
        value
            .map(str::to_owned)
            .ok_or_else(|| format!("{kind} {key} has no key {entry}"))
    }

    fn ca(&mut self, from: (Kind, &str), reference: &Reference) -> Result<Arc<CaEntry>, String> {
        let reasons = CaReasons {
            kind: reason::INVALID,
            content: reason::INVALID,
        };
        let mut reference = reference.clone();
        reference.kind.get_or_insert(Kind::Secret.name().into());
        tls::ca_entry(self, from, &reference, &reasons).map_err(|problem| problem.message)
    }

    fn revocation_lists(
        &mut self,
        from: (Kind, &str),
        reference: &Reference,
    ) -> Result<Arc<CaEntry>, String> {
        tls::revocation_lists(self, from, reference)
    }

    fn backend(
        &mut self,
        (kind, namespace): (Kind, &str),
        reference: &Reference,
    ) -> Result<Arc<Cluster>, String> {
        let from = Referrer {
            kind,
            namespace,
            gateway: None,
            may_use_tls: true,
        };
        match backends::resolve(self, &from, reference, &Upstream::default()) {
            Ok(destination) => Ok(clusters::shared(self, &destination)),
            Err(BackendError::Unresolved(problem)) => Err(problem.message),
            Err(BackendError::BrokenTls(problem)) => Err(format!(
                "the Service's BackendTLSPolicy: {}",
                problem.message
            )),
        }
    }
}
