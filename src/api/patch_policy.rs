//! `EnvoyPatchPolicy`, without its target.

use super::{envoy_proxy::JsonPatch, section};

section! {
    /// Edits to Envoy's own configuration. They apply whole or not at all, and only if the installer has enabled them.
    PatchSpec {
        /// JSONPatch.
        #[schemars(extend("enum" = ["JSONPatch"]))]
        r#type: String,
        /// They apply in this order.
        json_patches: Vec<ResourcePatch>,
        /// Of the policies on one target, the lowest applies first, and of equal ones the oldest. Default: 0.
        priority: i32,
    }
}

section! {
    /// One edit. An add with no path creates the resource.
    ResourcePatch {
        /// The type URL of a Listener, RouteConfiguration, Cluster, ClusterLoadAssignment or Secret.
        r#type: String,
        /// The resource's name in Envoy Gateway.
        name: String,
        operation: JsonPatch,
    }
}
