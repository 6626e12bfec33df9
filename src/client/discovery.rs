//! Which custom kinds the cluster has.

use std::fmt;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Resource, api::GetParams, core::Request};
use serde::Deserialize;

use super::{error::Result, gate::Client, reading::found};
use crate::api::{GATEWAY_GROUP, Kind};

/// A kind that we cannot do without is not installed.
#[derive(Debug, thiserror::Error)]
pub struct MissingCrd(pub Kind);

impl fmt::Display for MissingCrd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(kind) = *self;
        let remedy = if kind.group() == GATEWAY_GROUP {
            "install Gateway API's CRDs"
        } else {
            "run: gatewright crds | kubectl apply --server-side -f -"
        };
        write!(f, "the CRD {} is not installed; {remedy}", crd_name(kind))
    }
}

/// What a custom kind's CRD says, which unlike discovery comes from storage.
#[derive(PartialEq)]
pub enum Definition {
    Absent,
    /// It has none of the versions that we read, or we may not read it.
    Unusable,
    Served,
}

#[derive(Deserialize)]
struct Crd {
    spec: CrdSpec,
    #[serde(default)]
    status: CrdStatus,
}

#[derive(Deserialize)]
struct CrdSpec {
    versions: Vec<CrdVersion>,
}

#[derive(Deserialize)]
struct CrdVersion {
    name: String,
    served: bool,
}

#[derive(Default, Deserialize)]
struct CrdStatus {
    /// Null in a CRD that has just been created.
    conditions: Option<Vec<CrdCondition>>,
}

#[derive(Deserialize)]
struct CrdCondition {
    r#type: String,
    status: String,
}

impl Crd {
    fn serves(&self, kind: Kind) -> bool {
        let mut versions = self.spec.versions.iter();
        let mut conditions = self.status.conditions.iter().flatten();
        versions.any(|version| version.served && kind.versions().contains(&version.name.as_str()))
            && conditions
                .any(|condition| condition.r#type == "Established" && condition.status == "True")
    }
}

fn crd_name(kind: Kind) -> String {
    format!("{}.{}", kind.plural(), kind.group())
}

impl Client {
    /// Finds the version that a custom kind is served at. False if it is not installed.
    pub async fn discover(&self, kind: Kind) -> Result<bool> {
        for version in kind.versions() {
            let group_version = kind.api_version_at(version);
            let served = found(
                self.ungated(self.kube.list_api_group_resources(&group_version))
                    .await,
            )?;
            let mut resources = served.iter().flat_map(|list| &list.resources);
            if resources.any(|resource| resource.name == kind.plural()) {
                self.set_version(kind, version);
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(crate) async fn definition(&self, kind: Kind) -> Result<Definition> {
        let request = Request::new(CustomResourceDefinition::url_path(&(), None))
            .get(&crd_name(kind), &GetParams::default())?;
        match self.send::<Crd>(request).await {
            Ok(crd) if crd.serves(kind) => Ok(Definition::Served),
            Ok(_) => Ok(Definition::Unusable),
            Err(error) if error.is_not_found() => Ok(Definition::Absent),
            Err(error) if error.is_forbidden() => Ok(Definition::Unusable),
            Err(error) => Err(error),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_crd_serves_a_kind_once_it_is_established_at_a_version_that_we_read() {
        let serves = |version: &str, conditions: &Value| {
            let crd = json!({
                "spec": { "versions": [{ "name": version, "served": true }] },
                "status": { "conditions": conditions },
            });
            Crd::deserialize(&crd).unwrap().serves(Kind::Gateway)
        };
        let established = json!([{ "type": "Established", "status": "True" }]);
        assert!(serves("v1", &established));
        assert!(!serves("v1beta1", &established));
        assert!(!serves("v1", &Value::Null));
    }
}
