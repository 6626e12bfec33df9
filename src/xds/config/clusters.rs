//! The resources of one backend cluster.

use std::collections::BTreeMap;

use envoy_types::pb::envoy::config::cluster::v3::cluster::TransportSocketMatch;

use crate::{
    envoy::Rope,
    model::{Cluster, Resolution, Settings, Upstream, UsedCluster, Zones},
    xds::{cluster, endpoints, locality, snapshot::Resources},
};

pub fn cluster(used: &UsedCluster, settings: &Settings) -> Rope {
    let backend = &*used.cluster;
    let mut cluster = cluster::backend(backend, settings);
    for (index, member) in backend.member_plans().iter().enumerate() {
        if member.tls.is_none() {
            continue;
        }
        // The socket that it would have alone, with whatever a policy wraps around that.
        let alone = Cluster {
            name: backend.name.clone(),
            members: Box::default(),
            upstream: Some(Box::new(Upstream {
                tls: member.tls.clone(),
                ..backend.upstream.as_deref().cloned().unwrap_or_default()
            })),
            plan: None,
        };
        cluster.transport_socket_matches.push(TransportSocketMatch {
            name: format!("member-{index}"),
            r#match: Some(endpoints::socket_match(index)),
            transport_socket: cluster::backend(&alone, settings).transport_socket,
        });
    }
    if backend.resolution() == Resolution::Dns {
        cluster.load_assignment = Some(endpoints::assignment(used));
    }
    Rope::of(&cluster)
}

/// `None` unless they go by EDS, or while they are unknown. Envoy then keeps those that it has.
pub fn endpoints(used: &UsedCluster) -> Option<Rope> {
    are_sent(used).then(|| Rope::of(&endpoints::assignment(used)))
}

fn are_sent(used: &UsedCluster) -> bool {
    let looked_up = used
        .surroundings
        .iter()
        .flat_map(|it| it.looked_up.values());
    let unknown = looked_up.filter(|hosts| hosts.is_none()).count();
    used.cluster.resolution() == Resolution::Eds && unknown < used.cluster.members.len().max(1)
}

/// For a cluster that prefers the local zone, by the name of each pod whose zone is known.
pub fn endpoints_of_pods(used: &UsedCluster) -> Option<Resources> {
    let Zones::PreferLocal(preference) = used.cluster.settings().balancing.zones else {
        return None;
    };
    let pods = &used.surroundings.as_ref()?.pods;
    if pods.is_empty() || !are_sent(used) || !endpoints::are_by_zone(&used.cluster) {
        return None;
    }
    let even = endpoints::assignment(used);
    let (mut by_zone, mut by_pod) = (BTreeMap::new(), Resources::new());
    for pod in pods {
        let of_zone = || Rope::of(&locality::for_zone(&even, preference, &pod.zone, pods));
        by_pod.insert(
            pod.name.clone(),
            by_zone.entry(&pod.zone).or_insert_with(of_zone).clone(),
        );
    }
    Some(by_pod)
}
