//! A diff between two sets of files, with no cluster.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{
    compare::{Current, compare},
    report::{ProxyDiff, Report},
};
use crate::{
    api::Kind,
    cli::{
        bindings,
        manifests::Manifests,
        preview::{Offline, Preview, Routes},
    },
    flags::Installation,
    json::{map_at, set},
    provision::Record,
};

/// Stands in for the UID that the API server would have given each object.
const UID: &str = "offline";

pub fn against_files(
    installation: &Installation,
    from: Manifests,
    to: Manifests,
) -> anyhow::Result<Vec<ProxyDiff>> {
    bindings::admit(&from)?;
    bindings::admit(&to)?;
    let before = Offline::despite_mistakes(installation, &from);
    drop(from);
    let after = Offline::of(installation, &to, Routes::Attached)?;
    drop(to);
    let mut report = Report::default();
    let mut removed: BTreeSet<_> = before.ids().collect();
    for id in after.ids() {
        let Some(preview) = after.preview(id)? else {
            continue;
        };
        removed.remove(id);
        let current = match before.preview(id)? {
            Some(old) => as_if_applied(installation, old),
            None => Current::new(Record::new(id.clone(), String::new())),
        };
        report.push(compare(installation, &current, Some(&preview)))?;
    }
    for id in removed {
        if let Some(old) = before.preview(id)? {
            report.push(compare(
                installation,
                &as_if_applied(installation, old),
                None,
            ))?;
        }
    }
    Ok(report.proxies)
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
