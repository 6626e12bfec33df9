//! References that many tests write.

use serde_json::{Value, json};

/// A route's filter that names an HTTPRouteFilter.
pub fn extension_ref(name: &str) -> Value {
    let reference =
        json!({ "group": "gateway.envoyproxy.io", "kind": "HTTPRouteFilter", "name": name });
    json!({ "type": "ExtensionRef", "extensionRef": reference })
}

pub fn to_backend(name: &str) -> Value {
    json!({ "group": "gateway.envoyproxy.io", "kind": "Backend", "name": name })
}
