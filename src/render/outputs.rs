//! The objects that a proxy should have.

use serde_json::Value;

use crate::api::{Kind, ObjectKey};

#[derive(Clone, Debug, PartialEq)]
pub struct Desired {
    pub kind: Kind,
    pub key: ObjectKey,
    pub object: Value,
    /// Someone else's object of this name is used as it is, instead of being a clash.
    pub may_borrow: bool,
}

#[derive(Debug, PartialEq)]
pub struct Rendered {
    /// In the order of writing.
    pub objects: Vec<Desired>,
    pub bootstrap_key: String,
    /// The account that the pods run as.
    pub service_account: ObjectKey,
    /// False if the user's bootstrap names an xDS server of their own.
    pub uses_our_xds: bool,
}

impl Rendered {
    pub(crate) fn workload(&self) -> Option<&Desired> {
        self.objects
            .iter()
            .find(|desired| desired.kind.is_workload())
    }
}
