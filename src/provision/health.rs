//! How a proxy is doing, going by its watched objects.

use std::{collections::HashSet, sync::Arc};

use super::{detail::Detail, observed::Observed};
use crate::model::{Problem, reason};

#[derive(Debug, Default, PartialEq)]
pub struct Health {
    pub ready_pods: usize,
    pub addresses: Vec<String>,
    /// The addresses are those of a NodePort Service.
    pub is_on_nodes: bool,
    /// Why the wanted pods are not all there.
    pub rollout: Option<Problem>,
}

impl Health {
    /// Anyone can put our labels on an object, so only those in `namespace` count, and of Services
    /// and workloads only those that `is_ours`.
    pub fn of(
        objects: &[Arc<Observed>],
        namespace: &str,
        is_ours: impl Fn(&Observed) -> bool,
    ) -> Self {
        let counts = |object: &&Observed| {
            *object.key.namespace == *namespace
                && !object.deleting
                && (matches!(object.detail, Detail::Pod { .. }) || is_ours(object))
        };
        let objects: Vec<_> = objects.iter().map(Arc::as_ref).filter(counts).collect();
        let is_node_port =
            |object: &&Observed| matches!(object.detail, Detail::Service { on_nodes: true, .. });
        let is_on_nodes = objects.iter().any(is_node_port);
        Self {
            is_on_nodes,
            ready_pods: objects.iter().filter(|pod| pod.is_ready_pod()).count(),
            addresses: addresses(&objects, is_on_nodes),
            rollout: rollout(&objects),
        }
    }
}

/// The Services' addresses and then, for a NodePort Service, those of the nodes with a ready pod.
fn addresses(objects: &[&Observed], is_on_nodes: bool) -> Vec<String> {
    let mut all = Vec::new();
    let mut nodes = Vec::new();
    for object in objects {
        match &object.detail {
            Detail::Pod {
                ready: true,
                node_address,
                ..
            } => nodes.push(node_address.to_string()),
            Detail::Service {
                addresses,
                external_ips,
                ..
            } => {
                all.extend(
                    addresses
                        .iter()
                        .chain(external_ips)
                        .map(ToString::to_string),
                );
            }
            _ => {}
        }
    }
    if is_on_nodes {
        nodes.sort();
        all.extend(nodes);
    }
    let mut seen = HashSet::new();
    all.retain(|address| seen.insert(address.clone()));
    all
}

fn rollout(objects: &[&Observed]) -> Option<Problem> {
    let Observed { kind, key, .. } = objects.iter().rfind(|object| {
        matches!(
            object.detail,
            Detail::Workload {
                rolled_out: false,
                ..
            }
        )
    })?;
    let trouble = objects
        .iter()
        .rev()
        .find_map(|object| match &object.detail {
            Detail::Pod {
                ready: false,
                trouble,
                ..
            }
            | Detail::Workload {
                rolled_out: false,
                trouble,
                ..
            } => trouble.as_deref(),
            _ => None,
        });
    Some(match trouble {
        Some(trouble) => Problem::new(reason::ROLLOUT_STUCK, format!("{kind} {key}: {trouble}")),
        None => Problem::new(
            reason::ROLLING_OUT,
            format!("{kind} {key}: waiting for new pods to become ready"),
        ),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{api::Kind, provision::observed::sample};

    #[test]
    fn health_comes_from_our_own_services_and_workloads_and_from_every_pod() {
        let ready = json!({ "status": { "hostIP": "10.0.0.1", "conditions": [{ "type": "Ready", "status": "True" }] } });
        let unschedulable = json!({ "status": { "conditions": [{ "type": "PodScheduled", "status": "False", "message": "no room" }] } });
        let objects = [
            sample(Kind::Deployment, "ours", &json!({})),
            sample(Kind::Deployment, "forged", &json!({})),
            sample(
                Kind::Service,
                "ours",
                &json!({ "spec": { "type": "NodePort" } }),
            ),
            sample(
                Kind::Service,
                "forged",
                &json!({ "spec": { "externalIPs": ["192.0.2.1"] } }),
            ),
            sample(Kind::Pod, "a", &ready),
            sample(Kind::Pod, "b", &unschedulable),
            sample(Kind::Pod, "c", &ready),
        ];
        assert_eq!(
            Health::of(&objects, "ns", |object| &*object.uid == "ours"),
            Health {
                ready_pods: 2,
                is_on_nodes: true,
                addresses: vec!["10.0.0.1".into()],
                rollout: Some(Problem::new(
                    reason::ROLLOUT_STUCK,
                    "Deployment ns/ours: no room"
                )),
            }
        );
        assert_eq!(Health::of(&objects, "other", |_| true), Health::default());
    }
}
