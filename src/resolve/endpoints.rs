//! The addresses of a cluster's Services.

use std::{
    collections::BTreeMap,
    net::{IpAddr, SocketAddr},
    sync::Arc,
};

use super::{
    dependencies::Input,
    names::{Answer, Name},
    proxy_pods,
    reader::Reader,
};
use crate::{
    api::{Kind, ObjectKey},
    model::{
        Blueprint, Cluster, Discovery, DnsFamily, EndpointZones, Endpoints, Frame, Host, ProxyPod,
        Settings, Surroundings, UsedCluster, Zones,
    },
};

/// An address, and its zone.
type Found = (SocketAddr, Arc<str>);

/// Returns whether they have changed.
pub fn refresh(reader: &mut Reader, used: &mut UsedCluster, frame: &Frame) -> bool {
    let settings = frame.settings.as_deref();
    let cluster = &used.cluster;
    let wants_zones = cluster.settings().balancing.zones != Zones::Ignored;
    let (mut endpoints, mut zones) = (Vec::new(), Vec::new());
    for (index, (service, _)) in cluster.members.iter().enumerate() {
        let found = service
            .as_ref()
            .filter(|_| cluster.listed(index).is_none())
            .and_then(|(service, port)| addresses(reader, service, *port, cluster, settings))
            .unwrap_or_default();
        endpoints.push(found.iter().map(|(address, _)| *address).collect());
        if wants_zones {
            zones.push(found.into_iter().map(|(_, zone)| zone).collect());
        }
    }
    let (endpoints, zones): (Endpoints, EndpointZones) = (endpoints.into(), zones.into());
    let surroundings = surroundings(reader, cluster, frame);
    let has_changed =
        used.endpoints != endpoints || used.zones != zones || used.surroundings != surroundings;
    (used.endpoints, used.zones, used.surroundings) = (endpoints, zones, surroundings);
    has_changed
}

fn surroundings(
    reader: &mut Reader,
    cluster: &Cluster,
    frame: &Frame,
) -> Option<Box<Surroundings>> {
    let mut found = Surroundings {
        needs_metadata: frame.settings.iter().any(|it| it.metadata_use.endpoints),
        ..Surroundings::default()
    };
    let discovery = cluster.settings().discovery;
    for (index, (member, _)) in cluster.members.iter().enumerate() {
        if let (Some((key, _)), Some(names)) = (member, cluster.names_to_look_up(index)) {
            found
                .looked_up
                .insert(index, looked_up(reader, key, names, discovery));
        }
    }
    if matches!(cluster.settings().balancing.zones, Zones::PreferLocal(_)) {
        found.pods = pods_of(reader, &frame.blueprint);
    }
    (found != Surroundings::default()).then(|| Box::new(found))
}

fn pods_of(reader: &mut Reader, blueprint: &Blueprint) -> Box<[ProxyPod]> {
    let group = proxy_pods::group(&blueprint.namespace, &blueprint.id);
    reader.note(Input::PodsOf(&group));
    let slices = reader.store.proxy_pods.members(&group);
    let mut pods: Vec<_> = slices.flatten().cloned().collect();
    // A dual-stack pod is in two slices.
    pods.sort();
    pods.dedup_by(|one, other| one.name == other.name);
    pods.into()
}

/// A host for each address of each name. `None` if no name has had an answer.
fn looked_up(
    reader: &mut Reader,
    owner: &ObjectKey,
    names: &[Host],
    discovery: Discovery,
) -> Option<Vec<Host>> {
    let mut hosts: Option<Vec<Host>> = None;
    for named in names {
        let name = Name::new(&owner.namespace, &named.address, discovery);
        let Answer::Addresses(addresses) = reader.addresses(&name) else {
            continue;
        };
        // Neither Host nor SNI ends in a dot.
        let hostname = named
            .hostname
            .as_deref()
            .unwrap_or(named.address.trim_end_matches('.'));
        let host = |address: &IpAddr| Host {
            address: address.to_string(),
            hostname: Some(hostname.into()),
            ..named.clone()
        };
        let addresses = of_family(addresses, discovery.dns_family);
        hosts.get_or_insert_default().extend(addresses.map(host));
    }
    hosts
}

fn of_family(addresses: &[IpAddr], family: Option<DnsFamily>) -> impl Iterator<Item = &IpAddr> {
    let has_v4 = addresses.iter().any(IpAddr::is_ipv4);
    let has_v6 = addresses.iter().any(IpAddr::is_ipv6);
    addresses.iter().filter(move |address| match family {
        Some(DnsFamily::V4Only) => address.is_ipv4(),
        Some(DnsFamily::V6Only) => address.is_ipv6(),
        None | Some(DnsFamily::V4Preferred) => address.is_ipv4() == has_v4,
        Some(DnsFamily::Auto) => address.is_ipv6() == has_v6,
        Some(DnsFamily::All) => true,
    })
}

/// Only the endpoints of the least tier are used.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Tier {
    /// Terminating pods serve only while no other does.
    is_terminating: bool,
    /// A dual-stack pod counts once.
    is_other_family: bool,
}

fn addresses(
    reader: &mut Reader,
    key: &ObjectKey,
    number: u16,
    cluster: &Cluster,
    settings: Option<&Settings>,
) -> Option<Vec<Found>> {
    reader.note(Input::Object(Kind::Service, key));
    let service = reader.store.services.get(key)?;
    let port = service
        .ports
        .iter()
        .find(|port| port.port == number && port.is_udp() == cluster.is_udp())?;
    let by_policy = cluster.settings().discovery.routes_to_cluster_ip;
    if by_policy.unwrap_or(settings.is_some_and(Settings::routes_to_cluster_ip))
        && let Some(Ok(ip)) = service.cluster_ip.as_deref().map(str::parse::<IpAddr>)
    {
        return Some(vec![(SocketAddr::new(ip, number), Arc::default())]);
    }
    reader.note(Input::SlicesOf(key));
    let prefers_ipv6 = settings.is_some_and(Settings::prefers_ipv6);
    let mut all = BTreeMap::new();
    for slice in reader.store.slices.members(key) {
        let Some(target) = slice.target_of(port) else {
            continue;
        };
        for (index, (ip, is_ready)) in slice.endpoints.iter().enumerate() {
            let tier = Tier {
                is_terminating: !is_ready,
                is_other_family: ip.is_ipv6() != prefers_ipv6,
            };
            all.insert((tier, SocketAddr::new(*ip, target)), slice.zones.get(index));
        }
    }
    let (&(best, _), _) = all.first_key_value()?;
    Some(
        all.into_iter()
            .take_while(|((tier, _), _)| *tier == best)
            .map(|((_, address), zone)| (address, zone.cloned().unwrap_or_default()))
            .collect(),
    )
}
