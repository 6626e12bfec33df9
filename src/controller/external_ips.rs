//! Gathers every proxy's claims to an external IP. Passes run at the same time, so each asks here,
//! under the state's lock.

use std::{collections::BTreeSet, net::IpAddr};

use super::state::State;
use crate::{
    model::{Frame, ProxyId},
    provision::{Claim, Standing},
};

/// Returns the addresses that the proxy may not have, each with the proxy that comes first.
pub fn arbitrate(state: &mut State, id: &ProxyId, wanted: &[IpAddr]) -> Vec<(IpAddr, ProxyId)> {
    let refused: Vec<_> = wanted
        .iter()
        .filter_map(|ip| Some((*ip, winner_over(state, id, *ip)?)))
        .collect();
    let standing = |ip: &IpAddr| {
        if refused.iter().any(|(taken, _)| taken == ip) {
            (*ip, Standing::Asks)
        } else {
            (*ip, Standing::Granted)
        }
    };
    let progress = state.progress.entry(id.clone()).or_default();
    progress.external_ips = wanted.iter().map(standing).collect();
    refused
}

fn winner_over(state: &State, id: &ProxyId, ip: IpAddr) -> Option<ProxyId> {
    let own = claim(state, id, ip).unwrap_or(Claim {
        proxy: id,
        frame: frame(state, id),
        standing: Standing::Asks,
    });
    let framed = state
        .engine
        .proxies()
        .map(|proxy| &proxy.frame.blueprint.id);
    let others = framed.chain(state.records.keys());
    let own_gateways = gateway_uids(state, id);
    // A Gateway that moves to another proxy takes its address along.
    let is_rival = |other: &Claim| gateway_uids(state, other.proxy).is_disjoint(&own_gateways);
    others
        .filter(|other| *other != id)
        .filter_map(|other| claim(state, other, ip))
        .filter(|other| own.yields_to(other) && is_rival(other))
        .max_by_key(|rival| (rival.standing, rival.proxy))
        .map(|rival| rival.proxy.clone())
}

fn frame<'a>(state: &'a State, id: &ProxyId) -> Option<&'a Frame> {
    Some(&state.engine.proxy(id)?.frame)
}

fn claim<'a>(state: &'a State, id: &'a ProxyId, ip: IpAddr) -> Option<Claim<'a>> {
    let (frame, record) = (frame(state, id), state.records.get(id));
    let progress = state.progress.get(id);
    let mut noted = progress.iter().flat_map(|progress| &progress.external_ips);
    let noted = noted.find_map(|(other, standing)| (*other == ip).then_some(*standing));
    let is_recorded = record.is_some_and(|record| record.external_ips.contains(&ip));
    // Anyone can put a proxy's labels and marks on a Service elsewhere.
    let is_in_service = state.inventory.of(id).iter().any(|object| {
        let is_at_home = |frame: &Frame| *object.key.namespace == *frame.blueprint.namespace;
        object.has_external_ip(ip)
            && (record.is_some_and(|record| record.holds(&object.uid))
                || (object.marked_for.is_some() && frame.is_some_and(is_at_home)))
    });
    // What a proxy asks for is known only from its pass, and an older one's may come later.
    let is_about_to_ask = frame.is_some_and(|frame| {
        progress
            .and_then(|progress| progress.report_on(frame))
            .is_none()
            && mentions(frame, ip)
    });
    let standing = if is_recorded || noted == Some(Standing::Granted) {
        Standing::Granted
    } else if is_in_service {
        Standing::InService
    } else if noted.is_some() || is_about_to_ask {
        Standing::Asks
    } else {
        return None;
    };
    Some(Claim {
        proxy: id,
        frame,
        standing,
    })
}

fn mentions(frame: &Frame, ip: IpAddr) -> bool {
    let mut settings = frame.candidate.iter().chain(&frame.settings);
    frame.blueprint.addresses.contains(&ip)
        || settings.any(|settings| settings.source.contains(&format!("\"{ip}\"")))
}

fn gateway_uids<'a>(state: &'a State, id: &ProxyId) -> BTreeSet<&'a str> {
    let present = frame(state, id).into_iter().flat_map(Frame::gateways);
    let recorded = state.records.get(id).into_iter();
    present
        .map(|gateway| &*gateway.meta.uid)
        .chain(recorded.flat_map(|record| record.gateways.held.iter().map(|uid| &**uid)))
        .collect()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::{Value, json};

    use super::*;
    use crate::{
        api::{Kind, ObjectKey},
        controller::state::Shared,
        model::keys,
        provision::Record,
    };

    const IP: &str = "192.0.2.1";

    /// In each test, `z/old` is the oldest Gateway and `a/young` the youngest.
    struct Cluster(Shared);

    fn key(gateway: &str) -> ObjectKey {
        let (namespace, name) = gateway.split_once('/').unwrap();
        ObjectKey::new(namespace, name)
    }

    impl Cluster {
        /// Gateways that ask for `IP` on one port each, from the oldest. The client is never used.
        fn of(gateways: &[(&str, u16)]) -> Self {
            let shared = Shared::for_test("127.0.0.1:1", &["--external-ip-range=192.0.2.0/24"]);
            let put = |kind, key: ObjectKey, object: Value| {
                shared.state().engine.put(kind, &key, Some(&object));
            };
            let class =
                json!({ "spec": { "controllerName": shared.installation.controller_name } });
            put(Kind::GatewayClass, ObjectKey::global("class"), class);
            for (age, (name, port)) in gateways.iter().enumerate() {
                let gateway = json!({
                    "metadata": { "uid": name, "creationTimestamp": format!("203{age}-01-01T00:00:00Z") },
                    "spec": {
                        "gatewayClassName": "class",
                        "addresses": [{ "type": "IPAddress", "value": IP }],
                        "listeners": [{ "name": "http", "protocol": "HTTP", "port": port }],
                    },
                });
                put(Kind::Gateway, key(name), gateway);
            }
            drop(shared.settle_for(std::time::Duration::MAX));
            Self(shared)
        }

        fn gets(&self, gateway: &str) -> bool {
            let id = ProxyId::Gateway(key(gateway));
            arbitrate(&mut self.0.state(), &id, &[IP.parse().unwrap()]).is_empty()
        }

        fn add_service(&self, gateway: &str, namespace: &str) {
            let installation = self.0.installation.id();
            let service = json!({
                "metadata": {
                    "labels": ProxyId::Gateway(key(gateway)).labels(),
                    "annotations": { keys::INSTALLATION: installation, keys::OWNER: gateway },
                },
                "spec": { "externalIPs": [IP] },
            });
            let key = ObjectKey::new(namespace, "service");
            let inventory = &mut self.0.state().inventory;
            inventory.put(Kind::Service, &key, Some(&service), &installation);
        }

        fn add_record(&self, id: ProxyId, gateway: &str) {
            let mut record = Record::new(id.clone(), gateway.into());
            record.external_ips = vec![IP.parse().unwrap()];
            record.gateways.held = [gateway.into()].into();
            self.0.state().records.insert(id, Arc::new(record));
        }
    }

    const RIVALS: [(&str, u16); 2] = [("z/old", 80), ("a/young", 80)];

    #[tokio::test]
    async fn of_two_that_ask_or_two_that_have_it_the_older_wins_even_if_it_comes_second() {
        for both_have_it in [false, true] {
            let cluster = Cluster::of(&RIVALS);
            if both_have_it {
                cluster.add_service("z/old", "z");
                cluster.add_service("a/young", "a");
            }
            assert!(!cluster.gets("a/young") && cluster.gets("z/old"));
            assert!(!cluster.gets("a/young"));
        }
    }

    #[tokio::test]
    async fn an_older_gateway_takes_no_address_that_a_service_or_a_record_has() {
        let cluster = Cluster::of(&RIVALS);
        cluster.add_service("a/young", "a");
        assert!(!cluster.gets("z/old") && cluster.gets("a/young"));

        let cluster = Cluster::of(&RIVALS);
        cluster.add_record(ProxyId::Gateway(key("a/young")), "a/young");
        cluster.add_service("z/old", "z");
        assert!(!cluster.gets("z/old") && cluster.gets("a/young"));
    }

    #[tokio::test]
    async fn a_service_that_is_planted_elsewhere_holds_nothing() {
        let cluster = Cluster::of(&RIVALS);
        cluster.add_service("a/young", "elsewhere");
        assert!(cluster.gets("z/old"));
    }

    #[tokio::test]
    async fn different_ports_share_an_address_within_a_namespace_or_if_they_do_already() {
        let cluster = Cluster::of(&[
            ("z/old", 80),
            ("z/same", 80),
            ("z/next", 81),
            ("a/young", 82),
        ]);
        let got = ["z/old", "z/same", "z/next", "a/young"].map(|gateway| cluster.gets(gateway));
        assert_eq!(got, [true, false, true, false]);
        cluster.add_service("a/young", "a");
        assert!(cluster.gets("a/young"));
    }

    #[tokio::test]
    async fn a_gateway_that_leaves_a_fleet_takes_its_address_along() {
        let cluster = Cluster::of(&RIVALS);
        cluster.add_record(ProxyId::Fleet("class".into()), "z/old");
        assert!(!cluster.gets("a/young") && cluster.gets("z/old"));
    }
}
