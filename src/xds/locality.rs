//! Keeps a pod's traffic in its zone. Each pod is sent weights of its own, so that Envoy needs to
//! know neither its zone nor its peers.

use std::collections::BTreeMap;

use envoy_types::pb::envoy::config::endpoint::v3::ClusterLoadAssignment;

use crate::{
    envoy::number,
    model::{LocalPreference, ProxyPod},
};

/// What the weights of an assignment add up to.
const WHOLE: f64 = 10_000.0;

/// By zone. They add up to 1.
type Shares<'a> = BTreeMap<&'a str, f64>;

/// `even` has a locality for each zone. A zone that gets no share stands by, before any fallback.
pub fn for_zone(
    even: &ClusterLoadAssignment,
    preference: LocalPreference,
    zone: &str,
    pods: &[ProxyPod],
) -> ClusterLoadAssignment {
    let primary = even.endpoints.iter().filter(|each| each.priority == 0);
    let counts: BTreeMap<_, _> = primary
        .filter_map(|each| Some((&*each.locality.as_ref()?.zone, each.lb_endpoints.len())))
        .collect();
    let mut assignment = even.clone();
    if counts.values().sum::<usize>() < preference.least_endpoints {
        return assignment;
    }
    let mut peers = BTreeMap::from([(zone, 0)]);
    for pod in pods.iter().filter(|pod| pod.is_ready) {
        *peers.entry(&pod.zone).or_default() += 1;
    }
    peers.entry(zone).and_modify(|count| *count = 1.max(*count));
    let shares = shares(preference, zone, &counts, &peers);
    let weight = |zone: &str| to_weight(shares.get(zone).copied().unwrap_or_default());
    let has_standby = counts.keys().any(|zone| weight(zone) == 0);
    for each in &mut assignment.endpoints {
        match (
            each.priority,
            each.locality.as_ref().map(|it| weight(&it.zone)),
        ) {
            (0, Some(weight @ 1..)) => each.load_balancing_weight = number(weight),
            _ => each.priority += u32::from(has_standby),
        }
    }
    assignment
}

/// A zone keeps as much as loads all endpoints evenly, given that its peers do the same. The rest
/// goes to the zones that have capacity to spare.
fn shares<'a>(
    preference: LocalPreference,
    zone: &str,
    counts: &BTreeMap<&'a str, usize>,
    peers: &BTreeMap<&str, usize>,
) -> Shares<'a> {
    let (capacity, demand) = (proportions(counts), proportions(peers));
    let of = |shares: &Shares, zone: &str| shares.get(zone).copied().unwrap_or_default();
    let local = counts.get(zone).copied().unwrap_or_default();
    let is_forced = preference
        .forced_from
        .is_some_and(|least| local >= least.max(1));
    let kept = if is_forced {
        1.0
    } else {
        (of(&capacity, zone) / of(&demand, zone)).min(1.0)
    };
    let spare = |zone: &str| (of(&capacity, zone) - of(&demand, zone)).max(0.0);
    let all_spare: f64 = counts.keys().map(|zone| spare(zone)).sum();
    let enabled = f64::from(preference.percentage) / 100.0;
    let mixed = |(other, even): (&&'a str, &f64)| {
        let preferred = if *other == zone {
            kept
        } else {
            (1.0 - kept) * spare(other) / all_spare.max(f64::EPSILON)
        };
        (*other, enabled * preferred + (1.0 - enabled) * even)
    };
    capacity.iter().map(mixed).collect()
}

#[expect(clippy::cast_precision_loss, reason = "they count endpoints")]
fn proportions<'a>(counts: &BTreeMap<&'a str, usize>) -> Shares<'a> {
    let total: usize = counts.values().sum();
    let proportion = |(zone, count): (&&'a str, &usize)| (*zone, *count as f64 / total as f64);
    counts.iter().map(proportion).collect()
}

#[expect(
    clippy::cast_possible_truncation,
    clippy::cast_sign_loss,
    reason = "a share is from 0 to 1"
)]
fn to_weight(share: f64) -> u32 {
    (share * WHOLE).round() as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    const ZONES: [&str; 4] = ["a", "b", "c", "d"];

    #[test]
    fn all_pods_together_load_endpoints_evenly_and_keep_all_they_can() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..1000 {
            let mut draw = || {
                let mut counts = BTreeMap::from(ZONES.map(|zone| (zone, random.usize(0..5))));
                counts.insert(ZONES[random.usize(..4)], 3);
                counts.retain(|_, count| *count > 0);
                counts
            };
            let (counts, peers) = (draw(), draw());
            let preference = LocalPreference {
                least_endpoints: 1,
                forced_from: None,
                percentage: 100,
            };
            let (capacity, mut load) = (proportions(&counts), Shares::new());
            for (zone, demand) in proportions(&peers) {
                let shares = shares(preference, zone, &counts, &peers);
                assert!((shares.values().sum::<f64>() - 1.0).abs() < 1e-9);
                if let Some(capacity) = capacity.get(zone) {
                    assert!((shares[zone] * demand - capacity.min(demand)).abs() < 1e-9);
                }
                for (to, share) in shares {
                    *load.entry(to).or_default() += demand * share;
                }
            }
            for (zone, capacity) in capacity {
                assert!((load[zone] - capacity).abs() < 1e-9, "{counts:?} {peers:?}");
            }
        }
    }
}
