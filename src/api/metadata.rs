//! The fields of a live object's `metadata` that writes depend on. The model keeps a `Meta`
//! instead.

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::Value;

use super::lenient::{self, list, or_default};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata<'a> {
    #[serde(deserialize_with = "or_default")]
    pub uid: &'a str,
    #[serde(deserialize_with = "or_default")]
    pub resource_version: Option<&'a str>,
    #[serde(deserialize_with = "or_default")]
    pub generation: Option<i64>,
    #[serde(deserialize_with = "or_default")]
    creation_timestamp: Option<&'a str>,
    #[serde(deserialize_with = "or_default")]
    deletion_timestamp: Option<&'a str>,
    #[serde(deserialize_with = "or_default")]
    deletion_grace_period_seconds: Option<i64>,
    #[serde(deserialize_with = "list", borrow)]
    pub finalizers: Vec<&'a str>,
    #[serde(deserialize_with = "list", borrow)]
    pub owner_references: Vec<OwnerReference<'a>>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
pub struct OwnerReference<'a> {
    #[serde(deserialize_with = "or_default")]
    pub kind: &'a str,
    #[serde(deserialize_with = "or_default")]
    pub name: &'a str,
    #[serde(deserialize_with = "or_default")]
    pub uid: &'a str,
    #[serde(deserialize_with = "or_default")]
    pub controller: bool,
}

impl<'a> Metadata<'a> {
    pub fn of(object: &'a Value) -> Self {
        lenient::read(&object["metadata"])
    }

    /// Empty if the object has none.
    pub fn version(&self) -> &'a str {
        self.resource_version.unwrap_or_default()
    }

    pub fn created_at(&self) -> Option<Timestamp> {
        self.creation_timestamp?.parse().ok()
    }

    pub fn is_terminating(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    /// When the delete was asked for. The deletion timestamp is the end of the grace period.
    pub fn terminating_since(&self) -> Option<Timestamp> {
        let deadline: Timestamp = self.deletion_timestamp?.parse().ok()?;
        let grace_period = SignedDuration::from_secs(self.deletion_grace_period_seconds?);
        deadline.checked_sub(grace_period).ok()
    }

    pub fn controller(&self) -> Option<OwnerReference<'a>> {
        self.owner_references
            .iter()
            .copied()
            .find(|owner| owner.controller)
    }

    pub fn is_owned_by(&self, uid: &str) -> bool {
        self.owner_references.iter().any(|owner| owner.uid == uid)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_odd_field_hides_neither_an_owner_nor_a_deletion() {
        let object = json!({ "metadata": {
            "creationTimestamp": 5,
            "deletionGracePeriodSeconds": 30,
            "deletionTimestamp": "2030-01-01T00:00:30Z",
            "finalizers": null,
            "generation": "one",
            "ownerReferences": [
                "odd",
                { "uid": "anchor", "controller": null },
                { "uid": "workload", "controller": true, "name": 7 },
            ],
        } });
        let metadata = Metadata::of(&object);
        assert_eq!(metadata.controller().unwrap().uid, "workload");
        assert!(metadata.is_owned_by("anchor"));
        assert_eq!(
            metadata.terminating_since(),
            "2030-01-01T00:00:00Z".parse().ok()
        );
    }
}
