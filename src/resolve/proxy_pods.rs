//! The zones of a proxy's pods. Its Service's EndpointSlices have them, and the Service's labels.

use serde_json::Value;

use crate::{
    api::ObjectKey,
    json::{items, text},
    model::{ProxyId, ProxyPod},
};

/// What they are filed under, and the pods. `None` unless it is a proxy's slice, with zones.
pub fn of_slice(key: &ObjectKey, slice: &Value) -> Option<(ObjectKey, Box<[ProxyPod]>)> {
    let id = ProxyId::of(slice)?;
    let pod = |entry: &Value| ProxyPod {
        name: text(entry, &["targetRef", "name"]).into(),
        zone: text(entry, &["zone"]).into(),
        is_ready: entry["conditions"]["ready"] != false,
    };
    let pods = items(&slice["endpoints"]).iter().map(pod);
    let pods: Box<[_]> = pods.filter(|pod| !pod.zone.is_empty()).collect();
    (!pods.is_empty()).then(|| (group(&key.namespace, &id), pods))
}

/// Anyone can put those labels on a slice in another namespace.
pub fn group(namespace: &str, id: &ProxyId) -> ObjectKey {
    ObjectKey::new(namespace, &id.label_selector())
}
