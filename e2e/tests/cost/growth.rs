//! Ordinary objects, in their usual number and in ten times that.

use gatewright_e2e::{
    Value,
    costly::{Case, Tenant, certificates, listeners, policies, routes},
    json,
};

use crate::{Report, script};

/// Growth with the square would be 100.
const MOST_GROWTH: f64 = 25.0;
const MOST_MILLISECONDS: f64 = 100.0;

/// Objects to start from, and one that is then added or edited.
type Make = fn(&mut Tenant, usize) -> Case;

const SHAPES: [(&str, usize, Make); 5] = [
    ("Routes on one host; add one", 300, on_one_host),
    ("Hostless routes, and as many hosts; add one", 20, hostless),
    ("Routes with a policy each; edit one", 300, policy_for_each),
    ("HTTPS listeners on a port; renew one", 100, renewal),
    (
        "Routes that share a 220 KB CA bundle; add one",
        50,
        one_bundle,
    ),
];

pub fn measure(report: &mut Report) {
    let title = format!(
        "Ten times the size, against {MOST_GROWTH} times the cold start and {MOST_MILLISECONDS} ms for the change"
    );
    Report::heading(
        &title,
        &["Shape", "Size", "Cold start, ms", "Change, ms", "Peak, MiB"],
    );
    for (name, usual, make) in SHAPES {
        if report.wants(name) {
            report.row(name, compare(usual, make));
        }
    }
}

struct Figures {
    cold: f64,
    change: f64,
    peak: f64,
}

fn compare(size: usize, make: Make) -> Result<(String, bool), String> {
    let (usual, large) = (figures(size, make)?, figures(10 * size, make)?);
    let cells = [
        format!("{size} → {}", 10 * size),
        format!("{:.0} → {:.0}", usual.cold, large.cold),
        format!("{:.1} → {:.1}", usual.change, large.change),
        format!("{:.1} → {:.1}", usual.peak, large.peak),
    ];
    let is_met = large.cold <= MOST_GROWTH * usual.cold && large.change <= MOST_MILLISECONDS;
    Ok((cells.join(" | "), is_met))
}

fn figures(size: usize, make: Make) -> Result<Figures, String> {
    let Case { context, object } = make(&mut script::tenant(1), size);
    let costs = script::run(vec![context, vec![object]])?;
    if let Some(refused) = costs.iter().find(|cost| !cost.is_served()) {
        return Err(refused.fate.clone());
    }
    Ok(Figures {
        cold: costs[0].milliseconds,
        change: costs[1].milliseconds,
        peak: costs[0].peak.max(costs[1].peak),
    })
}

fn one_more(tenant: &mut Tenant, count: usize, spec: &Value) -> Case {
    Case {
        context: tenant.many(count, |tenant| routes::route(tenant, spec.clone())),
        object: routes::route(tenant, spec.clone()),
    }
}

fn on_one_host(tenant: &mut Tenant, count: usize) -> Case {
    let spec = json!({ "hostnames": [tenant.hostname()] });
    one_more(tenant, count, &spec)
}

fn hostless(tenant: &mut Tenant, count: usize) -> Case {
    let mut case = one_more(tenant, count, &json!({}));
    let hosts = tenant.many(count, |tenant| routes::small(tenant, 1));
    case.context.extend(hosts);
    case
}

fn policy_for_each(tenant: &mut Tenant, count: usize) -> Case {
    let mut context = Vec::new();
    for _ in 0..count {
        let route = routes::small(tenant, 1);
        let policy = policies::login(tenant, &route);
        context.extend([route, policy]);
    }
    let mut object = context[1].clone();
    object["spec"]["jwt"]["providers"][0]["issuer"] = "another".into();
    Case { context, object }
}

fn renewal(tenant: &mut Tenant, count: usize) -> Case {
    let context = listeners::with_certificates(tenant, count);
    let mut object = certificates::secret(tenant);
    object["metadata"] = context[0]["metadata"].clone();
    Case { context, object }
}

fn one_bundle(tenant: &mut Tenant, count: usize) -> Case {
    let bundles = [certificates::bundle(tenant, certificates::USUAL)];
    let mut context = bundles.to_vec();
    for _ in 0..count {
        context.extend(certificates::verified_backends(tenant, 1, &bundles));
    }
    let object = routes::to_services(tenant, &context[1..2]);
    Case { context, object }
}
