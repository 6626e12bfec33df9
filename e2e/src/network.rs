//! Faults between one controller pod and the API server, made in the test cluster's own firewall.

use serde_json::{Value, json};

use crate::{World, run, text, try_run, wait_for};

/// In force until it is dropped.
pub struct Firewall(String);

impl Firewall {
    /// `rule` is what follows `iptables --insert`.
    pub fn insert(rule: &str) -> Self {
        let firewall = Self(rule.into());
        firewall.edit("--insert");
        firewall
    }

    fn edit(&self, action: &str) {
        run(
            "iptables",
            &[
                &["--wait", action][..],
                &self.0.split(' ').collect::<Vec<_>>(),
            ]
            .concat(),
            "",
        );
    }
}

impl Drop for Firewall {
    fn drop(&mut self) {
        self.edit("--delete");
    }
}

fn address(pod: &Value) -> &str {
    text(pod, &["status", "podIP"])
}

/// Drops all packets between a pod and the API server.
pub fn cut_off(pod: &Value) -> [Firewall; 2] {
    let ip = address(pod);
    [
        Firewall::insert(&format!(
            "INPUT --source {ip} --protocol tcp --dport 6443 --jump DROP"
        )),
        Firewall::insert(&format!(
            "OUTPUT --destination {ip} --protocol tcp --sport 6443 --jump DROP"
        )),
    ]
}

/// Drops one connection's packets, both ways.
pub fn silence(pod: &Value, port: u16) -> [Firewall; 2] {
    let ip = address(pod);
    [
        Firewall::insert(&format!(
            "INPUT --source {ip} --protocol tcp --sport {port} --jump DROP"
        )),
        Firewall::insert(&format!(
            "OUTPUT --destination {ip} --protocol tcp --dport {port} --jump DROP"
        )),
    ]
}

/// Makes the node forget how it translated the pod's connections to the API server's Service.
pub fn lose_nat_entries(pod: &Value) -> bool {
    try_run(
        "conntrack",
        &[
            "--delete",
            "--orig-src",
            address(pod),
            "--proto",
            "tcp",
            "--dport",
            "443",
        ],
        "",
    )
    .0 == 0
}

/// Each of the pod's connections to the API server: its port there, and the bytes that it has been
/// sent.
pub fn connections(pod: &Value) -> Vec<(u16, u64)> {
    let sockets = run(
        "ss",
        &[
            "--no-header",
            "--oneline",
            "-tni",
            "state",
            "established",
            "sport",
            ":6443",
        ],
        "",
    );
    let connection = |line: &str| {
        let port = line.split_whitespace().nth(3)?.replace(['[', ']'], "");
        let (ip, port) = port
            .trim_start_matches("::ffff:")
            .rsplit_once(':')
            .map(|(ip, port)| (ip.to_owned(), port.parse().ok()))?;
        let sent = line
            .split_whitespace()
            .find_map(|field| field.strip_prefix("bytes_acked:")?.parse().ok())?;
        (ip == address(pod)).then_some((port?, sent))
    };
    sockets.lines().filter_map(connection).collect()
}

/// The port of the connection that carries the pod's watch of Services, told by a large one that it
/// is sent.
pub fn watch_port(world: &World, pod: &Value) -> u16 {
    const SIZE: usize = 200_000;
    let before = connections(pod);
    world.apply(
        "Service",
        "large",
        json!({ "metadata": { "annotations": { "a": "a".repeat(SIZE) } }, "spec": { "ports": [{ "port": 1 }] } }),
    );
    wait_for("the large Service to be sent", || {
        let has_grown = |(port, sent): &(u16, u64)| {
            before
                .iter()
                .any(|(same, earlier)| same == port && *sent > earlier + SIZE as u64)
        };
        connections(pod)
            .into_iter()
            .find(has_grown)
            .map(|(port, _)| port)
    })
}
