//! `api::crd`.

use serde_json::Value;

use crate::{api::Kind, crds};

/// The CRDs of the first release's kinds.
pub fn all() -> [(Kind, Value); 3] {
    let mut definitions = crds::all().into_iter();
    std::array::from_fn(|_| definitions.next().expect("they come first"))
}
