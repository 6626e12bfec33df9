//! The one handle through which a feature reads other objects.

use std::sync::Arc;

use crate::{
    api::{Kind, Reference},
    model::Cluster,
    policy::Merged,
};

/// Each read checks ReferenceGrants, and makes the policy compile again when what it read changes.
/// `from` is the policy's kind, and the namespace that the reference was written in.
pub trait Sources {
    /// The value under `key` in a Secret or ConfigMap, or the object's only value.
    fn entry(
        &mut self,
        from: (Kind, &str),
        kind: Kind,
        reference: &Reference,
        key: &str,
    ) -> Result<String, String>;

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
}

impl<'a> Context<'a> {
    pub(super) fn new(policy: &'a Merged<'a>, sources: &'a mut dyn Sources) -> Self {
        Self {
            source: Some((policy, sources)),
            identity: policy.identity().into(),
        }
    }

    pub(super) fn without_policy() -> Self {
        Self {
            source: None,
            identity: "".into(),
        }
    }

    /// Unique among compiled policies, and the same after an edit.
    pub fn identity(&self) -> &Arc<str> {
        &self.identity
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
