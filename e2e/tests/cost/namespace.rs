//! One namespace at all of its limits.

use gatewright_e2e::{
    Value,
    costly::{Tenant, certificates, listeners, routes},
    json,
};

use crate::{Report, script};

/// The chart's default limit.
const MOST_MEBIBYTES: f64 = 256.0;

/// Enough of them to fill the namespace.
const BATCHES: usize = 150;

/// A kind of route to fill `limits.namespaceSize` with, and how many make a batch.
type Filling = (&'static str, usize, fn(&mut Tenant) -> Value);

const FILLINGS: [Filling; 5] = [
    ("Filled with routes of one match", 200, |tenant| {
        routes::small(tenant, 1)
    }),
    ("Filled with routes of 16 hostnames", 20, |tenant| {
        routes::small(tenant, 16)
    }),
    ("Filled with routes of 16 rules", 60, |tenant| {
        with_rules(tenant, 16, 1)
    }),
    ("Filled with routes of 48 matches", 25, |tenant| {
        with_rules(tenant, 1, 48)
    }),
    ("Filled with routes of 120 labels", 2, |tenant| {
        routes::deep_hostnames(tenant).object
    }),
];

fn with_rules(tenant: &mut Tenant, count: usize, matches: usize) -> Value {
    let spec =
        json!({ "hostnames": [tenant.hostname()], "rules": routes::rules(tenant, count, matches) });
    routes::route(tenant, spec)
}

pub fn measure(report: &mut Report) {
    let title = format!("One namespace at its limits, against {MOST_MEBIBYTES} MiB");
    Report::heading(
        &title,
        &["Namespace", "Routes", "Their memory, MiB", "Peak, MiB"],
    );
    for (name, batch, make) in FILLINGS {
        if report.wants(name) {
            report.row(name, fill(batch, make));
        }
    }
}

/// All the listeners that a namespace may have, and more CA bundles than it has room for.
fn all_but_routes(tenant: &mut Tenant) -> Vec<Value> {
    let mut objects = listeners::with_certificates(tenant, listeners::SETS_IN_LIMIT * 64);
    for _ in 0..9 {
        let bundles = [certificates::bundle(tenant, certificates::LARGEST)];
        objects.extend(certificates::verified_backends(tenant, 1, &bundles));
        objects.extend(bundles);
    }
    objects
}

fn fill(batch: usize, make: fn(&mut Tenant) -> Value) -> Result<(String, bool), String> {
    let tenant = &mut script::tenant(1);
    let routes = tenant.many(BATCHES, |tenant| tenant.many(batch, make));
    // Alone, since they would reuse what reading the other objects has freed.
    let alone = script::run(routes.clone())?;
    let is_full = |cost: &script::Cost| cost.fate == "limits.namespaceSize";
    let last = alone.iter().position(is_full).ok_or("it never filled up")?;
    let theirs = alone[last].peak - (alone[0].peak - alone[0].rise);

    let mut batches = vec![all_but_routes(tenant)];
    batches.extend(routes.into_iter().take(last + 1));
    let peaks = script::run(batches)?.into_iter().map(|cost| cost.peak);
    let peak = peaks.fold(0.0, f64::max);
    let cells = format!("{} | {theirs:.0} | {peak:.0}", (last + 1) * batch);
    Ok((cells, peak <= MOST_MEBIBYTES))
}
