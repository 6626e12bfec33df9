//! What a field of a policy needs of the place where it is applied.

use std::sync::Arc;

use super::{envoy_version::EnvoyVersion, geo::GeoDatabase};

#[derive(Clone, Debug, PartialEq)]
pub enum Prerequisite {
    /// An older one would ignore what the field sets, or reject it.
    Envoy(EnvoyVersion),
    /// The field is not safe with a tenant, so the Gateway has to be in this namespace, its author's.
    GatewayIn(Arc<str>),
    Database(GeoDatabase),
    /// Envoy takes the policy. If not, it is tried without the modules that have `failOpen`.
    NoRejection,
}

impl Prerequisite {
    /// What is said of the field where this does not hold.
    pub fn message(&self) -> String {
        match self {
            Self::Envoy(version) => {
                format!("needs Envoy {version} or later, and the proxy runs an older one")
            }
            Self::GatewayIn(_) => "is only for a policy in the Gateway's namespace".into(),
            Self::NoRejection => "is rejected by Envoy".into(),
            Self::Database(database) => format!(
                "needs an .mmdb file in the EnvoyProxy's geoIP.provider.maxMind.{}",
                database.field()
            ),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct DemandingField {
    /// Inside the spec.
    pub path: String,
    pub prerequisite: Prerequisite,
}
