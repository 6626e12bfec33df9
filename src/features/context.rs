//! The one handle through which a feature reads other objects.

use std::sync::Arc;

use serde_json::Value;

use crate::{
    api::{Kind, Reference, backend::Material},
    compatibility::Compatibility,
    field_error::FieldError,
    json::digest,
    model::{
        CaEntry, Cluster, Effects, ExtensionRules, Issuer, LimitService, LoginEndpoints, Module,
        ModuleSource, SessionKeys, Upstream,
    },
    policy::{Merged, Policy},
};

/// Enough that no edit keeps a version.
const VERSION_DIGITS: usize = 16;

const NO_POLICY: &str = "a default cannot refer to an object";

/// Each read checks ReferenceGrants, and makes the policy compile again when what it read changes.
/// `from` is the policy's kind, and the namespace that the reference was written in.
pub trait Sources {
    fn compatibility(&self) -> Compatibility;

    /// A Secret or ConfigMap.
    fn contents(
        &mut self,
        from: (Kind, &str),
        kind: Kind,
        reference: &Reference,
    ) -> Result<&Material, String>;

    /// The value under `key` in a Secret or ConfigMap, or the object's only value.
    fn entry(
        &mut self,
        from: (Kind, &str),
        kind: Kind,
        reference: &Reference,
        key: &str,
    ) -> Result<String, String> {
        let (_, namespace) = from;
        let value = self.contents(from, kind, reference)?.entry(key);
        value
            .map(str::to_owned)
            .ok_or_else(|| format!("{kind} {} has no key {key}", reference.key(namespace)))
    }

    /// The CAs in a Secret, which is what a reference without a kind is to, in a ConfigMap or in a
    /// ClusterTrustBundle.
    fn ca(&mut self, from: (Kind, &str), reference: &Reference) -> Result<Arc<CaEntry>, String>;

    /// The revocation lists in a Secret or ConfigMap.
    fn revocation_lists(
        &mut self,
        from: (Kind, &str),
        reference: &Reference,
    ) -> Result<Arc<CaEntry>, String>;

    /// One cluster for some Services or Backends, with their BackendTLSPolicies. The error's path
    /// is an index, or empty.
    fn callee(&mut self, from: (Kind, &str), call: &Call) -> Result<Arc<Cluster>, FieldError>;

    /// The error says why there are none.
    fn discover(&mut self, issuer: Issuer) -> Result<LoginEndpoints, String>;

    /// The error says why there is none.
    fn module(&mut self, source: ModuleSource) -> Result<Module, String>;

    fn allows_lua(&self) -> bool;

    /// Those of the proxy that the policy is compiled for. `None` for the defaults.
    fn extension_rules(&self) -> Option<&ExtensionRules>;

    /// `None` until the controller has made them.
    fn session_keys(&mut self) -> Option<&SessionKeys>;

    /// `None` if the installation has none.
    fn limit_service(&mut self) -> Option<LimitService>;
}

/// What a policy's filter calls, and how.
pub struct Call {
    /// At least one.
    pub callees: Vec<Callee>,
    pub upstream: Upstream,
    /// Of the cluster in statistics, where clusters are named as in Envoy Gateway.
    pub name: String,
}

pub struct Callee {
    pub reference: Reference,
    pub weight: u32,
    pub is_fallback: bool,
}

/// What a service's `backendSettings` come to.
pub struct Settings {
    pub effects: Effects,
    /// The paths of the fields that have no effect.
    pub unknown: Vec<String>,
}

/// Handed in, since it needs the list of features, which need this file.
type CompileSettings = fn(&Value, &mut Context) -> Result<Settings, FieldError>;

struct Source<'a> {
    policy: &'a Merged<'a>,
    sources: &'a mut dyn Sources,
    compile_settings: CompileSettings,
}

pub struct Context<'a> {
    /// `None` for the defaults of what has no policy.
    source: Option<Source<'a>>,
    identity: Arc<str>,
    version: Option<Arc<str>>,
    pub(super) warnings: Vec<FieldError>,
    pub(super) follows_rejection: bool,
    pub(super) is_for_others_gateway: bool,
}

impl<'a> Context<'a> {
    pub(super) fn new(
        policy: &'a Merged<'a>,
        sources: &'a mut dyn Sources,
        compile_settings: CompileSettings,
    ) -> Self {
        Self {
            identity: policy.identity().into(),
            source: Some(Source {
                policy,
                sources,
                compile_settings,
            }),
            ..Self::without_policy()
        }
    }

    pub(super) fn without_policy() -> Self {
        Self {
            source: None,
            identity: "".into(),
            version: None,
            warnings: Vec::new(),
            follows_rejection: false,
            is_for_others_gateway: false,
        }
    }

    /// Unique among the compiled policies of a filter, and the same after an edit.
    pub fn identity(&self) -> &Arc<str> {
        &self.identity
    }

    /// As the identity, but new with each edit. Filters change before routes do, and one by one.
    /// Parts with this name wait for the routes, so no request meets half of an edit.
    pub fn version(&mut self) -> Arc<str> {
        let version = self.version.take();
        let version = version.unwrap_or_else(|| self.version_of(self.spec()));
        self.version.insert(version).clone()
    }

    /// As [`Self::version`], for a part that should change only with some of the spec.
    pub fn version_of(&self, fields: &Value) -> Arc<str> {
        let digest = digest(fields.to_string(), VERSION_DIGITS);
        format!("{}@{digest}", self.identity).into()
    }

    /// All features' fields.
    pub fn spec(&self) -> &'a Value {
        let source = self.source.as_ref();
        source.map_or(&Value::Null, |source| &source.policy.body)
    }

    pub fn is_mandatory(&self) -> bool {
        let source = self.source.as_ref();
        source.is_some_and(|source| source.policy.is_mandatory)
    }

    /// Whether this result is for a proxy that has rejected the usual one.
    pub fn follows_rejection(&self) -> bool {
        self.follows_rejection
    }

    /// Whether this result is for a Gateway outside the namespace that the usual one demands.
    pub fn is_for_others_gateway(&self) -> bool {
        self.is_for_others_gateway
    }

    pub fn compatibility(&self) -> Compatibility {
        let source = self.source.as_ref();
        source.map_or(Compatibility::None, |source| source.sources.compatibility())
    }

    /// Says in the policy's status that a field is applied, but not as its author may expect.
    pub fn warn(&mut self, warning: FieldError) {
        self.warnings.push(warning.within("spec"));
    }

    /// The policy that the field at `path` was written in.
    pub fn author_of(&self, path: &[&str]) -> Result<&'a Policy, String> {
        let source = self.source.as_ref().ok_or(NO_POLICY)?;
        Ok(source.policy.author_of(path))
    }

    /// As [`Merged::author_of_entry`].
    pub fn author_of_entry(&self, path: &[&str], index: usize) -> Option<(&'a Policy, usize)> {
        Some(self.source.as_ref()?.policy.author_of_entry(path, index))
    }

    /// Of the policy that the field at `path` was written in.
    pub fn namespace_of(&self, path: &[&str]) -> &'a str {
        self.author_of(path).map_or("", Policy::namespace)
    }

    pub fn sources(&mut self) -> Result<&mut dyn Sources, String> {
        Ok(self.source.as_mut().ok_or(NO_POLICY)?.sources)
    }

    /// `path` leads to a reference in the spec, or to the first list on the way.
    fn referrer(&self, path: &[&str]) -> Result<(Kind, &'a str), String> {
        let author = self.author_of(path)?;
        Ok((author.key.kind, author.namespace()))
    }

    /// As [`Sources::contents`]. `path` leads to the reference in the spec, or to the first list on
    /// the way.
    pub fn contents(
        &mut self,
        path: &[&str],
        kind: Kind,
        reference: &Reference,
    ) -> Result<&Material, String> {
        let from = self.referrer(path)?;
        self.sources()?.contents(from, kind, reference)
    }

    /// As [`Sources::entry`], with `path` as in [`Self::contents`].
    pub fn entry(
        &mut self,
        path: &[&str],
        kind: Kind,
        reference: &Reference,
        key: &str,
    ) -> Result<String, String> {
        let from = self.referrer(path)?;
        self.sources()?.entry(from, kind, reference, key)
    }

    /// As [`Sources::ca`], with `path` as in [`Self::contents`].
    pub fn ca(&mut self, path: &[&str], reference: &Reference) -> Result<Arc<CaEntry>, String> {
        let from = self.referrer(path)?;
        self.sources()?.ca(from, reference)
    }

    /// As [`Sources::revocation_lists`], with `path` as in [`Self::contents`].
    pub fn revocation_lists(
        &mut self,
        path: &[&str],
        reference: &Reference,
    ) -> Result<Arc<CaEntry>, String> {
        let from = self.referrer(path)?;
        self.sources()?.revocation_lists(from, reference)
    }

    /// As [`Sources::callee`], with `path` as in [`Self::contents`].
    pub fn callee(&mut self, path: &[&str], call: &Call) -> Result<Arc<Cluster>, FieldError> {
        let whole = |message| FieldError::new("", message);
        let from = self.referrer(path).map_err(whole)?;
        self.sources().map_err(whole)?.callee(from, call)
    }

    /// `field` is the path of `settings`, for warnings.
    pub fn settings(&mut self, field: &str, settings: &Value) -> Result<Effects, FieldError> {
        let Some(source) = &self.source else {
            return Ok(Effects::default());
        };
        let (compile, earlier) = (source.compile_settings, self.warnings.len());
        let compiled = compile(settings, self);
        for warning in &mut self.warnings[earlier..] {
            warning.path = warning.path.replacen("spec", &format!("spec.{field}"), 1);
        }
        let Settings { effects, unknown } = compiled?;
        for path in unknown {
            self.warn(FieldError::new(path, "has no effect").within(field));
        }
        Ok(effects)
    }
}
