//! Who owns which field, from `metadata.managedFields`.

use serde_json::{Value, json};

use crate::{
    client::FIELD_MANAGER,
    json::{items, map_at, remove, text},
};

const PREDECESSOR: &str = "envoy-gateway";

fn entries(live: &Value) -> &[Value] {
    items(&live["metadata"]["managedFields"])
}

fn covers(entry: &Value, path: &[&str]) -> bool {
    !path
        .iter()
        .fold(&entry["fieldsV1"], |fields, name| {
            &fields[format!("f:{name}")]
        })
        .is_null()
}

fn is_ours(entry: &Value) -> bool {
    entry["manager"] == FIELD_MANAGER && entry["operation"] == "Apply"
}

/// An object that was never on a server, as in an offline diff, is all ours.
pub fn we_own(live: &Value, path: &[&str]) -> bool {
    (entries(live).is_empty() && !crate::json::get(live, path).is_null())
        || entries(live)
            .iter()
            .any(|entry| (is_ours(entry) || entry["manager"] == PREDECESSOR) && covers(entry, path))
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
    !entries.is_empty()
        && (entries.iter().any(|entry| entry["manager"] == PREDECESSOR)
            || !entries.iter().any(is_ours))
}

/// A patch that makes us the owner of all of Envoy Gateway's fields or, failing that, of other
/// writers' fields in `spec` and `data`. The next apply then removes those that we do not set.
pub fn claim(live: &Value) -> Value {
    let succeeds = entries(live)
        .iter()
        .any(|entry| entry["manager"] == PREDECESSOR);
    let (mut ours, mut kept) = (json!({}), Vec::new());
    for entry in entries(live) {
        let mut entry = entry.clone();
        if is_ours(&entry) || entry["manager"] == PREDECESSOR {
            json_patch::merge(&mut ours, &entry["fieldsV1"]);
            continue;
        }
        if !succeeds && entry["subresource"].is_null() {
            // Dropping one of these would roll the pods or cost the load balancer.
            let theirs: [&[&str]; 2] = [
                &[
                    "fieldsV1",
                    "f:spec",
                    "f:template",
                    "f:metadata",
                    "f:annotations",
                ],
                &["fieldsV1", "f:spec", "f:loadBalancerClass"],
            ];
            let theirs = theirs.map(|path| (path, remove(&mut entry, path)));
            for section in ["f:spec", "f:data"] {
                if let Some(fields) = remove(&mut entry, &["fieldsV1", section]) {
                    json_patch::merge(&mut ours, &json!({ section: fields }));
                }
            }
            for (path, fields) in theirs {
                fields
                    .into_iter()
                    .for_each(|fields| crate::json::set(&mut entry, path, fields));
            }
        }
        if !map_at(&mut entry, &["fieldsV1"]).is_empty() {
            kept.push(entry);
        }
    }
    kept.push(json!({ "manager": FIELD_MANAGER, "operation": "Apply", "apiVersion": live["apiVersion"], "fieldsType": "FieldsV1", "fieldsV1": ours }));
    json!({ "metadata": { "resourceVersion": live["metadata"]["resourceVersion"], "managedFields": kept } })
}
