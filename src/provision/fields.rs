//! Who owns which field, from `metadata.managedFields`.

use serde_json::{Value, json};

use crate::{
    client::FIELD_MANAGER,
    json::{get, items, map_at, remove, set, text},
};

/// Envoy Gateway's name as a field manager, and in the managed-by label.
pub const ENVOY_GATEWAY: &str = "envoy-gateway";

/// Fields in `spec` that stay with their writer, since dropping them would roll the pods or cost
/// the load balancer.
const NEVER_CLAIMED: [&[&str]; 2] = [
    &[
        "fieldsV1",
        "f:spec",
        "f:template",
        "f:metadata",
        "f:annotations",
    ],
    &["fieldsV1", "f:spec", "f:loadBalancerClass"],
];

fn entries(live: &Value) -> &[Value] {
    items(&live["metadata"]["managedFields"])
}

fn covers(entry: &Value, path: &[&str]) -> bool {
    let mut fields = &entry["fieldsV1"];
    for name in path {
        fields = &fields[format!("f:{name}")];
    }
    !fields.is_null()
}

fn is_ours(entry: &Value) -> bool {
    entry["manager"] == FIELD_MANAGER && entry["operation"] == "Apply"
}

fn is_envoy_gateways(entry: &Value) -> bool {
    entry["manager"] == ENVOY_GATEWAY
}

/// Envoy Gateway's fields count as ours.
pub fn we_own(live: &Value, path: &[&str]) -> bool {
    let entries = entries(live);
    // An object that was never on a server, as in an offline diff, is all ours.
    if entries.is_empty() {
        return !get(live, path).is_null();
    }
    entries
        .iter()
        .any(|entry| (is_ours(entry) || is_envoy_gateways(entry)) && covers(entry, path))
}

/// `kubectl scale` is an edit; anything else that uses the scale subresource is an autoscaler.
pub fn is_autoscaled(live: &Value) -> bool {
    entries(live).iter().any(|entry| {
        entry["subresource"] == "scale"
            && !text(entry, &["manager"]).starts_with("kubectl")
            && covers(entry, &["spec", "replicas"])
    })
}

/// Whether the object was written by Envoy Gateway, or is someone's copy of ours. An apply would
/// then leave behind the fields that we do not want.
pub fn is_inherited(live: &Value) -> bool {
    let entries = entries(live);
    !entries.is_empty() && (entries.iter().any(is_envoy_gateways) || !entries.iter().any(is_ours))
}

/// A patch that makes us the owner of all of Envoy Gateway's fields or, failing that, of other
/// writers' fields in `spec` and `data`. The next apply then removes those that we do not set.
pub fn claim(live: &Value) -> Value {
    let is_takeover = entries(live).iter().any(is_envoy_gateways);
    let mut ours = json!({});
    let mut managed_fields = Vec::new();
    for entry in entries(live) {
        if is_ours(entry) || is_envoy_gateways(entry) {
            json_patch::merge(&mut ours, &entry["fieldsV1"]);
            continue;
        }
        let mut entry = entry.clone();
        if !is_takeover && entry["subresource"].is_null() {
            move_spec_and_data(&mut entry, &mut ours);
        }
        if !map_at(&mut entry, &["fieldsV1"]).is_empty() {
            managed_fields.push(entry);
        }
    }
    managed_fields.push(json!({
        "manager": FIELD_MANAGER,
        "operation": "Apply",
        "apiVersion": live["apiVersion"],
        "fieldsType": "FieldsV1",
        "fieldsV1": ours,
    }));
    json!({ "metadata": {
        "resourceVersion": live["metadata"]["resourceVersion"],
        "managedFields": managed_fields,
    } })
}

/// Moves another writer's fields in `spec` and `data` from its `entry` into `ours`.
fn move_spec_and_data(entry: &mut Value, ours: &mut Value) {
    let staying = NEVER_CLAIMED.map(|path| remove(entry, path));
    for section in ["f:spec", "f:data"] {
        if let Some(fields) = remove(entry, &["fieldsV1", section]) {
            json_patch::merge(ours, &json!({ section: fields }));
        }
    }
    for (path, fields) in NEVER_CLAIMED.into_iter().zip(staying) {
        if let Some(fields) = fields {
            set(entry, path, fields);
        }
    }
}
