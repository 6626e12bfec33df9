//! The one handle through which a feature reads other objects.

use std::sync::Arc;

use crate::{
    api::{Kind, Reference},
    compatibility::Compatibility,
    field_error::FieldError,
    model::{CaEntry, Cluster},
    policy::Merged,
};

/// Each read checks ReferenceGrants, and makes the policy compile again when what it read changes.
/// `from` is the policy's kind, and the namespace that the reference was written in.
pub trait Sources {
    fn compatibility(&self) -> Compatibility;

    /// The value under `key` in a Secret or ConfigMap, or the object's only value.
    fn entry(
        &mut self,
        from: (Kind, &str),
        kind: Kind,
        reference: &Reference,
        key: &str,
    ) -> Result<String, String>;

    /// The CAs in a Secret, which is what a reference without a kind is to, in a ConfigMap or in a
    /// ClusterTrustBundle.
    fn ca(&mut self, from: (Kind, &str), reference: &Reference) -> Result<Arc<CaEntry>, String>;

    /// The revocation lists in a Secret or ConfigMap.
    fn revocation_lists(
        &mut self,
        from: (Kind, &str),
        reference: &Reference,
    ) -> Result<Arc<CaEntry>, String>;

    /// The cluster of a Service's port, with its BackendTLSPolicy.
    fn backend(
        &mut self,
        from: (Kind, &str),
        reference: &Reference,
    ) -> Result<Arc<Cluster>, String>;
}

pub struct Context<'a> {
    /// `None` for the defaults of what has no policy.
    source: Option<(&'a Merged<'a>, &'a mut dyn Sources)>,
    identity: Arc<str>,
    pub(super) warnings: Vec<FieldError>,
}

impl<'a> Context<'a> {
    pub(super) fn new(policy: &'a Merged<'a>, sources: &'a mut dyn Sources) -> Self {
        Self {
            source: Some((policy, sources)),
            identity: policy.identity().into(),
            warnings: Vec::new(),
        }
    }

    pub(super) fn without_policy() -> Self {
        Self {
            source: None,
            identity: "".into(),
            warnings: Vec::new(),
        }
    }

    /// Unique among compiled policies, and the same after an edit.
    pub fn identity(&self) -> &Arc<str> {
        &self.identity
    }

    pub fn compatibility(&self) -> Compatibility {
        let sources = self.source.as_ref();
        sources.map_or(Compatibility::None, |(_, sources)| sources.compatibility())
    }

    /// Says in the policy's status that a field is applied, but not as its author may expect.
    pub fn warn(&mut self, warning: FieldError) {
        self.warnings.push(warning.within("spec"));
    }

    /// As [`Sources::entry`]. `path` leads to the reference in the spec, or to the first list on
    /// the way.
    pub fn entry(
        &mut self,
        path: &[&str],
        kind: Kind,
        reference: &Reference,
        key: &str,
    ) -> Result<String, String> {
        let (policy, sources) = self.source.as_mut().ok_or(NO_POLICY)?;
        sources.entry(
            (policy.key().kind, policy.namespace_of(path)),
            kind,
            reference,
            key,
        )
    }

    /// Of the policy that the field at `path` was written in.
    pub fn namespace_of(&self, path: &[&str]) -> &str {
        let source = self.source.as_ref();
        source.map_or("", |(policy, _)| policy.namespace_of(path))
    }

    /// As [`Sources::ca`], with `path` as in [`Self::entry`].
    pub fn ca(&mut self, path: &[&str], reference: &Reference) -> Result<Arc<CaEntry>, String> {
        let (policy, sources) = self.source.as_mut().ok_or(NO_POLICY)?;
        sources.ca((policy.key().kind, policy.namespace_of(path)), reference)
    }

    /// As [`Sources::revocation_lists`], with `path` as in [`Self::entry`].
    pub fn revocation_lists(
        &mut self,
        path: &[&str],
        reference: &Reference,
    ) -> Result<Arc<CaEntry>, String> {
        let (policy, sources) = self.source.as_mut().ok_or(NO_POLICY)?;
        sources.revocation_lists((policy.key().kind, policy.namespace_of(path)), reference)
    }

    /// As [`Sources::backend`], with `path` as in [`Self::entry`].
    pub fn backend(
        &mut self,
        path: &[&str],
        reference: &Reference,
    ) -> Result<Arc<Cluster>, String> {
        let (policy, sources) = self.source.as_mut().ok_or(NO_POLICY)?;
        sources.backend((policy.key().kind, policy.namespace_of(path)), reference)
    }
}

const NO_POLICY: &str = "a default cannot refer to an object";
