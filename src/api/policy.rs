//! What every policy has, and Gateway API's BackendTLSPolicy. Other specs are in their features'
//! files.

use serde::Deserialize;

use super::{
    gateway::Namespaces,
    meta::{LabelSelector, Reference},
};
pub use crate::released::policy::*;

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct TargetSelector {
    pub kind: String,
    #[serde(flatten)]
    pub labels: LabelSelector,
    #[serde(default)]
    pub namespaces: Namespaces,
}

impl TargetSelector {
    pub(crate) fn selects_elsewhere(&self) -> bool {
        self.namespaces
            .from
            .as_deref()
            .is_some_and(|from| from != "Same")
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BackendValidation {
    pub ca_certificate_refs: Vec<Reference>,
    #[serde(rename = "wellKnownCACertificates")]
    pub well_known: Option<String>,
    pub hostname: String,
    pub subject_alt_names: Vec<SubjectAltName>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct SubjectAltName {
    pub hostname: Option<String>,
    pub uri: Option<String>,
}
