//! Compiles one policy, and gives its features what they refer to.

use std::sync::Arc;

use super::{
    backends::{self, BackendError, Referrer},
    dependencies::{CompileKey, Input},
    reader::Reader,
};
use crate::{
    api::{Kind, Reference},
    features::{self, Sources},
    model::{Cluster, Upstream},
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
        backends::cluster(self, &from, reference, &Upstream::default()).map_err(|error| match error
        {
            BackendError::Unresolved(problem) => problem.message,
            BackendError::BrokenTls(problem) => {
                format!("the Service's BackendTLSPolicy: {}", problem.message)
            }
        })
    }
}
