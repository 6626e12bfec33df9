//! Compact projections of the watched objects that carry a proxy's identity labels.

use std::{
    collections::HashMap,
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
};

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::address::Request;
use crate::{
    api::{Kind, ObjectKey},
    json::{annotation, items, text, uid},
    model::{Problem, ProxyId, keys, reason},
};

#[derive(Debug, PartialEq)]
pub struct Observed {
    pub kind: Kind,
    pub key: ObjectKey,
    pub uid: Box<str>,
    /// Changes whenever something that we might have to put right does.
    pub fingerprint: u64,
    /// The owner that it names, if it carries this installation's ID.
    pub marked_for: Option<Box<str>>,
    /// It looks like Envoy Gateway's.
    pub is_legacy: bool,
    pub adopted_as: Option<Box<str>>,
    pub deleting: bool,
    pub controller: Option<Box<str>>,
    pub other_owners: Box<[Box<str>]>,
    /// The bootstrap that it runs, or would start pods with.
    pub bootstrap: Option<Box<str>>,
    /// Equal in a workload and in those of its children that have its current template.
    pub revision: Option<Box<str>>,
    pub detail: Detail,
}

#[derive(Debug, PartialEq)]
pub enum Detail {
    None,
    Workload {
        replicas: Option<i64>,
        rolled_out: bool,
        trouble: Option<Box<str>>,
    },
    Service {
        addresses: Box<[Box<str>]>,
        external_ips: Box<[Box<str>]>,
        on_nodes: bool,
        request: Option<Box<Request>>,
    },
    Pod {
        ready: bool,
        node_address: Box<str>,
        service_account: Box<str>,
        trouble: Option<Box<str>>,
        /// Envoy has exited as it does when it refuses to start.
        envoy_failed: bool,
        stopping_since: Option<Timestamp>,
    },
}

pub fn fingerprint(object: &Value) -> u64 {
    let mut hasher = DefaultHasher::new();
    for (field, value) in object
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(field, _)| {
            !matches!(
                field.as_str(),
                "metadata" | "status" | "kind" | "apiVersion"
            )
        })
    {
        (field, value).hash(&mut hasher);
    }
    let metadata = &object["metadata"];
    [
        "uid",
        "labels",
        "ownerReferences",
        "deletionTimestamp",
        "finalizers",
    ]
    .map(|field| &metadata[field])
    .hash(&mut hasher);
    metadata["annotations"]
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(key, _)| !key.starts_with("deployment.kubernetes.io/"))
        .for_each(|entry| entry.hash(&mut hasher));
    hasher.finish()
}

impl Observed {
    pub fn of(kind: Kind, key: &ObjectKey, object: &Value, installation_id: &str) -> Self {
        let (controllers, others): (Vec<_>, Vec<_>) = items(&object["metadata"]["ownerReferences"])
            .iter()
            .partition(|owner| owner["controller"] == true);
        let is_marked = annotation(object, keys::INSTALLATION) == installation_id;
        let template = if kind == Kind::Pod {
            object
        } else {
            &object["spec"]["template"]
        };
        let is_idle = kind == Kind::ReplicaSet && object["spec"]["replicas"] == 0;
        let revision = match kind {
            Kind::Deployment | Kind::ReplicaSet => annotation(object, keys::TEMPLATE_HASH),
            Kind::DaemonSet => annotation(object, "deprecated.daemonset.template.generation"),
            _ => text(object, &["metadata", "labels", "pod-template-generation"]),
        };
        Self {
            kind,
            key: key.clone(),
            uid: uid(object).into(),
            fingerprint: fingerprint(object),
            marked_for: is_marked.then(|| annotation(object, keys::OWNER).into()),
            is_legacy: !is_marked
                && object["metadata"]["labels"][keys::MANAGED_BY] == "envoy-gateway",
            adopted_as: Some(annotation(object, keys::ADOPTED_AS))
                .filter(|name| !name.is_empty())
                .map(Into::into),
            deleting: object["metadata"]["deletionTimestamp"].is_string(),
            controller: controllers
                .first()
                .map(|owner| text(owner, &["uid"]).into()),
            other_owners: others
                .iter()
                .map(|owner| text(owner, &["uid"]).into())
                .collect(),
            bootstrap: Some(annotation(template, keys::BOOTSTRAP))
                .filter(|key| !key.is_empty() && !is_idle)
                .map(Into::into),
            revision: (!revision.is_empty()).then(|| revision.into()),
            detail: match kind {
                Kind::Deployment | Kind::DaemonSet => workload(kind, object),
                Kind::Service => service(object),
                Kind::Pod => pod(object),
                _ => Detail::None,
            },
        }
    }

    /// Whether this installation made it for an earlier Gateway of the same name, and nothing owns it now.
    /// That is how a restore leaves it: UIDs are new, and owner references gone.
    pub(super) fn is_restored(&self, owner: &str) -> bool {
        Kind::GENERATED.contains(&self.kind)
            && self
                .marked_for
                .as_deref()
                .is_some_and(|earlier| !earlier.is_empty() && earlier != owner)
            && self.controller.is_none()
            && self.other_owners.is_empty()
    }

    pub(super) fn is_ready_pod(&self) -> bool {
        matches!(self.detail, Detail::Pod { ready: true, .. }) && !self.deleting
    }
}

fn condition<'a>(object: &'a Value, r#type: &str, status: &str) -> Option<&'a Value> {
    items(&object["status"]["conditions"])
        .iter()
        .find(|condition| condition["type"] == r#type && condition["status"] == status)
}

fn workload(kind: Kind, object: &Value) -> Detail {
    let count = |field: &str| object["status"][field].as_i64().unwrap_or(0);
    let replicas = object["spec"]["replicas"].as_i64();
    let is_complete = match kind {
        Kind::Deployment => ["replicas", "updatedReplicas", "availableReplicas"]
            .iter()
            .all(|field| Some(count(field)) == replicas),
        _ => ["updatedNumberScheduled", "numberAvailable"]
            .iter()
            .all(|field| count(field) == count("desiredNumberScheduled").max(1)),
    };
    let trouble =
        condition(object, "ReplicaFailure", "True").or(condition(object, "Progressing", "False"));
    Detail::Workload {
        replicas,
        rolled_out: is_complete
            && object["status"]["observedGeneration"] == object["metadata"]["generation"],
        trouble: trouble.map(|condition| text(condition, &["message"]).into()),
    }
}

fn service(object: &Value) -> Detail {
    let spec = &object["spec"];
    let strings = |list: &Value| -> Box<[Box<str>]> {
        items(list)
            .iter()
            .filter_map(Value::as_str)
            .filter(|ip| *ip != "None")
            .map(Into::into)
            .collect()
    };
    let ingress = items(&object["status"]["loadBalancer"]["ingress"]).iter();
    let addresses = match text(spec, &["type"]) {
        "LoadBalancer" => ingress
            .filter_map(|entry| entry["ip"].as_str().or(entry["hostname"].as_str()))
            .map(Into::into)
            .collect(),
        "ClusterIP" => strings(&spec["clusterIPs"]),
        _ => Box::default(),
    };
    Detail::Service {
        addresses,
        external_ips: strings(&spec["externalIPs"]),
        on_nodes: spec["type"] == "NodePort",
        request: Request::of(object).map(Box::new),
    }
}

/// The wording stays the same through back-off cycles, so that status is not rewritten for each.
fn pod(object: &Value) -> Detail {
    let status = &object["status"];
    let stuck = items(&status["initContainerStatuses"])
        .iter()
        .chain(items(&status["containerStatuses"]))
        .find_map(|container| {
            let (name, waiting) = (text(container, &["name"]), &container["state"]["waiting"]);
            match text(waiting, &["reason"]) {
                reason if reason.contains("Image") => Some(format!(
                    "container {name} cannot get its image {}",
                    text(container, &["image"])
                )),
                reason if reason.starts_with("CreateContainer") => {
                    Some(format!("container {name}: {}", text(waiting, &["message"])))
                }
                _ if container["ready"] == false
                    && container["restartCount"].as_i64() > Some(0) =>
                {
                    Some(format!("container {name} keeps exiting; see its log"))
                }
                _ => None,
            }
        });
    let unplaced = condition(object, "PodScheduled", "False")
        .map(|condition| text(condition, &["message"]).to_owned());
    let envoy_failed = items(&status["containerStatuses"]).iter().any(|container| {
        let has_exited = ["state", "lastState"]
            .iter()
            .any(|state| container[state]["terminated"]["exitCode"] == 1);
        container["name"] == "envoy" && container["ready"] == false && has_exited
    });
    Detail::Pod {
        envoy_failed,
        stopping_since: stopping_since(object),
        ready: condition(object, "Ready", "True").is_some(),
        node_address: text(status, &["hostIP"]).into(),
        service_account: text(object, &["spec", "serviceAccountName"]).into(),
        trouble: stuck.or(unplaced).map(Into::into),
    }
}

/// A deletion's timestamp is the end of the grace period.
fn stopping_since(pod: &Value) -> Option<Timestamp> {
    let deadline: Timestamp = text(pod, &["metadata", "deletionTimestamp"]).parse().ok()?;
    deadline
        .checked_sub(SignedDuration::from_secs(
            pod["metadata"]["deletionGracePeriodSeconds"].as_i64()?,
        ))
        .ok()
}

#[derive(Default)]
pub struct Inventory {
    by_proxy: HashMap<ProxyId, Vec<Arc<Observed>>>,
    proxy_of: HashMap<(Kind, ObjectKey), ProxyId>,
}

impl Inventory {
    /// Returns the proxies for which something changed.
    pub fn put(
        &mut self,
        kind: Kind,
        key: &ObjectKey,
        object: Option<&Value>,
        installation_id: &str,
    ) -> Vec<ProxyId> {
        let new = object.and_then(|object| {
            Some((
                ProxyId::of(object)?,
                Arc::new(Observed::of(kind, key, object, installation_id)),
            ))
        });
        let old = self.proxy_of.remove(&(kind, key.clone())).and_then(|id| {
            let objects = self.by_proxy.get_mut(&id)?;
            let old = objects.remove(
                objects
                    .iter()
                    .position(|old| old.kind == kind && old.key == *key)?,
            );
            if objects.is_empty() {
                self.by_proxy.remove(&id);
            }
            Some((id, old))
        });
        let mut changed: Vec<_> = old
            .iter()
            .chain(&new)
            .filter(|_| old != new)
            .map(|(id, _)| id.clone())
            .collect();
        changed.dedup();
        if let Some((id, observed)) = new {
            let shared = self
                .by_proxy
                .get_key_value(&id)
                .map_or(id, |(id, _)| id.clone());
            self.proxy_of.insert((kind, key.clone()), shared.clone());
            let objects = self.by_proxy.entry(shared).or_default();
            objects.insert(
                objects.partition_point(|other| (other.kind, &other.key) < (kind, key)),
                observed,
            );
        }
        changed
    }

    pub fn of(&self, id: &ProxyId) -> &[Arc<Observed>] {
        self.by_proxy.get(id).map_or(&[], Vec::as_slice)
    }

    pub fn find(&self, kind: Kind, key: &ObjectKey) -> Option<(&ProxyId, &Observed)> {
        let id = self.proxy_of.get(&(kind, key.clone()))?;
        self.of(id)
            .iter()
            .find(|observed| observed.kind == kind && observed.key == *key)
            .map(|observed| (id, &**observed))
    }

    pub fn proxies(&self) -> impl Iterator<Item = &ProxyId> {
        self.by_proxy.keys()
    }
}

/// How a proxy is doing.
#[derive(Debug, Default, PartialEq)]
pub struct Health {
    pub ready_pods: usize,
    pub addresses: Vec<String>,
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
        let mut health = Self::default();
        let (mut nodes, mut on_any_node, mut unfinished, mut troubles) =
            (Vec::new(), false, None, Vec::new());
        for object in objects
            .iter()
            .filter(|object| *object.key.namespace == *namespace && !object.deleting)
        {
            match &object.detail {
                Detail::Pod {
                    ready: true,
                    node_address,
                    ..
                } => {
                    health.ready_pods += 1;
                    nodes.push(node_address.to_string());
                }
                Detail::Pod { trouble, .. } => troubles.extend(trouble),
                Detail::Workload {
                    rolled_out: false,
                    trouble,
                    ..
                } if is_ours(object) => {
                    unfinished = Some(format!("{} {}", object.kind, object.key));
                    troubles.extend(trouble);
                }
                Detail::Service {
                    addresses,
                    external_ips,
                    on_nodes,
                    ..
                } if is_ours(object) => {
                    health.addresses.extend(
                        addresses
                            .iter()
                            .chain(external_ips)
                            .map(ToString::to_string),
                    );
                    on_any_node |= on_nodes;
                }
                _ => {}
            }
        }
        nodes.sort();
        health
            .addresses
            .extend(nodes.into_iter().filter(|_| on_any_node));
        let mut seen = std::collections::HashSet::new();
        health
            .addresses
            .retain(|address| seen.insert(address.clone()));
        health.rollout = unfinished.map(|workload| match troubles.last() {
            Some(trouble) => Problem::new(reason::ROLLOUT_STUCK, format!("{workload}: {trouble}")),
            None => Problem::new(
                reason::ROLLING_OUT,
                format!("{workload}: waiting for new pods to become ready"),
            ),
        });
        health
    }
}
