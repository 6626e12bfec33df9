//! A diff between two sets of files, with no cluster.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{
    compare::{Current, compare},
    report::ProxyDiff,
};
use crate::{
    api::Kind,
    cli::{
        manifests::Manifests,
        preview::{self, Preview},
    },
    flags::Installation,
    json::{map_at, set},
    provision::Record,
};

/// Stands in for the UID that the API server would have given each object.
const UID: &str = "offline";

pub fn against_files(
    installation: &Installation,
    from: &Manifests,
    to: &Manifests,
) -> anyhow::Result<Vec<ProxyDiff>> {
    let mut before = BTreeMap::new();
    for preview in preview::offline_despite_mistakes(installation, from)? {
        let id = preview.frame.blueprint.id.clone();
        before.insert(id, as_if_applied(installation, preview));
    }
    let mut report = Vec::new();
    for preview in preview::offline(installation, to)? {
        let id = &preview.frame.blueprint.id;
        let current = before
            .remove(id)
            .unwrap_or_else(|| Current::new(Record::new(id.clone(), String::new())));
        report.push(compare(installation, &current, Some(&preview)));
    }
    for removed in before.values() {
        report.push(compare(installation, removed, None));
    }
    Ok(report)
}

/// What a cluster would hold for this proxy.
fn as_if_applied(installation: &Installation, preview: Preview) -> Current {
    let blueprint = &preview.frame.blueprint;
    let mut current = Current::new(Record::new(blueprint.id.clone(), blueprint.owner.clone()));
    for (desired, mut object) in preview.desired.iter().zip(preview.objects(installation)) {
        set(&mut object, &["metadata", "uid"], UID);
        if desired.kind == Kind::Service {
            allocate(&mut object);
        }
        current.record.claim(desired.kind, &desired.key, UID);
        current
            .live
            .insert((desired.kind, desired.key.clone()), object);
    }
    current.desired = preview.desired;
    current
}

/// Fills in what the API server would, since pinning one of these later is a change.
fn allocate(service: &mut Value) {
    for (field, value) in [
        ("clusterIP", json!("allocated")),
        ("clusterIPs", json!(["allocated"])),
        ("ipFamilies", json!(["IPv4"])),
        ("healthCheckNodePort", json!("allocated")),
    ] {
        map_at(service, &["spec"]).entry(field).or_insert(value);
    }
}
