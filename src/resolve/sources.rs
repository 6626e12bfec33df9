//! Compiles one policy, and gives its features what they refer to.

use std::sync::Arc;

use super::{
    backends::{self, BackendError, Destination, Referrer},
    clusters,
    dependencies::{CompileKey, Input},
    questions::Question,
    reader::Reader,
    tls::{self, CaReasons},
};
use crate::{
    api::{Kind, ObjectKey, Reference, backend::Material},
    compatibility::Compatibility,
    features::{self, Call, Callee, Sources},
    field_error::{FieldError, require},
    model::{
        CaEntry, Cluster, ExtensionRules, Issuer, LimitService, LoginEndpoints, Module,
        ModuleSource, Resolution, SessionKeys, Upstream, reason,
    },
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
    if let Some(problem) = refusal {
        return Some(Compiled::refused(problem, own.if_lost));
    }
    if let Some(proxy) = &key.proxy {
        reader.note(Input::Envoy(proxy));
        reader.extension_rules = reader.store.extension_rules.get(proxy);
    }
    let mut merged = Merged::new(own, parent);
    merged.is_mandatory = key.is_mandatory;
    Some(features::compile(&merged, reader))
}

impl Sources for Reader<'_> {
    fn compatibility(&self) -> Compatibility {
        self.installation.compatibility
    }

    fn contents(
        &mut self,
        from: (Kind, &str),
        kind: Kind,
        reference: &Reference,
    ) -> Result<&Material, String> {
        let (_, namespace) = from;
        let key = reference.key(namespace);
        if reference.kind_or(kind) != Some(kind) {
            return Err(format!("{key} must be a {kind}"));
        }
        self.permit(from, (kind, &key))
            .map_err(|problem| problem.message)?;
        self.material(kind, &key)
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

    fn callee(
        &mut self,
        (kind, namespace): (Kind, &str),
        call: &Call,
    ) -> Result<Arc<Cluster>, FieldError> {
        let from = Referrer {
            kind,
            namespace,
            gateway: None,
            may_use_tls: true,
        };
        // All are read before any fails, so that what is needed never depends on what is held.
        let read = |callee| destination(self, &from, callee, &call.upstream);
        let results: Vec<_> = call.callees.iter().map(read).collect();
        let mut all = Vec::new();
        for (index, (result, callee)) in results.iter().zip(&call.callees).enumerate() {
            let destination = result.as_ref();
            let destination =
                destination.map_err(|message| FieldError::new(format!("[{index}]"), message))?;
            if callee.weight > 0 {
                all.push((destination, callee.weight));
            }
        }
        let &[(first, _), ref others @ ..] = &all[..] else {
            return Err(FieldError::new("", "needs an entry whose weight is not 0"));
        };
        let are_alike = others
            .iter()
            .all(|(other, _)| clusters::can_join(first, other));
        require(are_alike, "", "its entries must speak the same protocol")?;
        let mut name = clusters::name_of(first);
        if self.installation.compatibility.has_clusters_for_rules() {
            name.base.clone_from(&call.name);
            name.in_statistics = Some(call.name.clone());
        } else if others.is_empty() {
            return Ok(clusters::shared(self, first));
        }
        let weighted: Vec<_> = all
            .iter()
            .map(|(each, weight)| (Some(*each), *weight))
            .collect();
        Ok(clusters::named(self, name, &weighted))
    }

    fn discover(&mut self, issuer: Issuer) -> Result<LoginEndpoints, String> {
        let provided = &self.store.provided;
        if provided.is_preview {
            return Ok(LoginEndpoints {
                authorization_endpoint: issuer.url.clone(),
                token_endpoint: issuer.url,
                end_session_endpoint: None,
            });
        }
        self.notes.reads.insert(issuer.token());
        let answer = provided.issuers.get(&issuer).cloned();
        self.notes.issuers.push(issuer);
        answer.unwrap_or_else(|| Err("it has not answered yet".into()))
    }

    fn module(&mut self, source: ModuleSource) -> Result<Module, String> {
        let provided = &self.store.provided;
        if provided.is_preview {
            return Ok(Module {
                sha256: source.name.sha256.unwrap_or_else(|| "0".repeat(64)),
                renewal: 0,
                failure: None,
            });
        }
        self.notes.reads.insert(source.token());
        let answer = provided.modules.get(&source).cloned();
        self.notes.modules.push(source);
        self.notes.awaits_a_module |= answer.is_none();
        answer.unwrap_or_else(|| Err("it is still being downloaded".into()))
    }

    fn allows_lua(&self) -> bool {
        self.installation.enable_lua
    }

    fn extension_rules(&self) -> Option<&ExtensionRules> {
        self.extension_rules
    }

    fn session_keys(&mut self) -> Option<&SessionKeys> {
        self.note(Input::SessionKeys);
        self.store.provided.session_keys.as_ref()
    }

    fn limit_service(&mut self) -> Option<LimitService> {
        self.note(Input::LimitCredentials);
        let installation = self.installation;
        let ObjectKey { name, namespace } = installation.own_key("ratelimit");
        installation.enable_rate_limit.then(|| LimitService {
            host: format!("{name}.{namespace}.svc.{}", installation.cluster_domain),
            timeout: installation.rate_limit_timeout,
            fails_closed: installation.rate_limit_fail_closed,
            credentials: self.store.provided.limit_credentials.clone(),
        })
    }
}

fn destination(
    reader: &mut Reader,
    from: &Referrer,
    callee: &Callee,
    upstream: &Upstream,
) -> Result<Destination, String> {
    match backends::resolve(reader, from, &callee.reference, upstream) {
        Ok(found) if found.resolution == Resolution::Dynamic => Err(format!(
            "Backend {}: a DynamicResolver cannot be called",
            found.key
        )),
        Ok(mut found) => {
            found.upstream.http2 |= upstream.http2;
            found.is_fallback |= callee.is_fallback;
            Ok(found)
        }
        Err(BackendError::Unresolved(problem)) => Err(problem.message),
        Err(BackendError::BrokenTls(problem)) => Err(format!(
            "the Service's BackendTLSPolicy: {}",
            problem.message
        )),
    }
}
