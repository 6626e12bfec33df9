//! An EnvoyPatchPolicy that is to be applied to a proxy, and what came of that.

use std::sync::Arc;

use super::{condition::Problem, settings::Settings};
use crate::api::{ObjectKey, patch_policy::PatchSpec};

#[derive(Debug, PartialEq)]
pub struct PatchPolicy {
    pub key: ObjectKey,
    pub spec: PatchSpec,
    /// The proxy's. What Envoy has rejected under some is tried again under others.
    pub settings: Option<Arc<Settings>>,
    /// What it may spend on a small resource.
    pub work: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PatchResult {
    pub policy: Arc<PatchPolicy>,
    /// Why none of it is applied.
    pub problem: Option<Problem>,
}
