//! Destinations to clusters: one each, or one for several.

use std::sync::Arc;

use super::{
    backends::Destination,
    cluster_name::{self, Name},
    reader::Reader,
};
use crate::{
    api::Kind,
    model::{Cluster, MemberPlan, Plan, Resolution, ServerName, Upstream, WeightedService},
};

/// A destination, unless its reference does not resolve, and its weight.
pub type Weighted<'a> = (Option<&'a Destination>, u32);

/// The cluster that is named after its destination, and that all who speak to it alike share.
pub fn shared(reader: &mut Reader, destination: &Destination) -> Arc<Cluster> {
    if destination.listed.is_none() {
        let upstream = destination.upstream.clone();
        return reader.cluster(destination.key.clone(), destination.port, upstream);
    }
    named(reader, name_of(destination), &[(Some(destination), 1)])
}

pub fn name_of(destination: &Destination) -> Name {
    let Destination {
        kind, key, port, ..
    } = destination;
    let base = match kind {
        Kind::Backend => format!("backend/{key}"),
        _ => format!("{key}/{port}"),
    };
    Name {
        in_statistics: Some(base.clone()),
        base,
        is_kept: false,
    }
}

/// Envoy cannot split UDP between clusters, so one has all of a rule's backends.
pub fn for_udp(reader: &mut Reader, name: Option<Name>, all: &[Weighted]) -> Option<Arc<Cluster>> {
    let first = destinations(all).next()?;
    if name.is_none() && destinations(all).all(|each| each.listed.is_none()) {
        return Some(cluster_name::named(members(all), first.upstream.clone()));
    }
    Some(named(reader, name.unwrap_or_else(|| name_of(first)), all))
}

/// Whether one cluster can speak to both. It can have other TLS settings for each.
pub fn can_join(one: &Destination, other: &Destination) -> bool {
    let apart_from_tls = |destination: &Destination| {
        Upstream {
            tls: None,
            ..destination.upstream.clone()
        }
        .with_settings(|settings| settings.discovery.dns_family = None)
    };
    let names_after_request = |destination: &Destination| {
        let tls = destination.upstream.tls.as_ref()?;
        Some(tls.options.server_name == ServerName::OfRequest)
    };
    let names = names_after_request(one).zip(names_after_request(other));
    apart_from_tls(one) == apart_from_tls(other) && names.is_none_or(|(one, other)| one == other)
}

/// `all` has a destination, and any two [can be joined](can_join).
pub fn named(reader: &mut Reader, name: Name, all: &[Weighted]) -> Arc<Cluster> {
    // A cluster that resolves names takes addresses too, but not the other way round.
    let model = destinations(all)
        .find(|each| each.resolution != Resolution::Eds)
        .or_else(|| destinations(all).next())
        .expect("there is a destination");
    let mut upstream = model.upstream.clone();
    if destinations(all).any(|each| each.upstream.tls.is_none()) {
        upstream.tls = None;
    }
    let has_primary = destinations(all).any(|each| !each.is_fallback);
    let member_plan = |(destination, _): &Weighted| {
        destination.map_or_else(MemberPlan::default, |each| MemberPlan {
            listed: each.listed.clone(),
            // Envoy wants priorities without a gap.
            is_fallback: each.is_fallback && has_primary,
            tls: each
                .upstream
                .tls
                .clone()
                .filter(|_| each.upstream.tls != upstream.tls),
        })
    };
    let plan = Plan {
        resolution: model.resolution,
        is_guarded: model.is_guarded,
        members: all.iter().map(member_plan).collect(),
        ..Plan::default()
    };
    reader.made.add(name, members(all), upstream, plan)
}

fn destinations<'a>(all: &[Weighted<'a>]) -> impl Iterator<Item = &'a Destination> {
    all.iter().filter_map(|(destination, _)| *destination)
}

fn members(all: &[Weighted]) -> Box<[WeightedService]> {
    let member = |(destination, weight): &Weighted| {
        (
            destination.map(|each| (each.key.clone(), each.port)),
            *weight,
        )
    };
    all.iter().map(member).collect()
}
