//! What is kept of the spec and status of a workload, a Service or a pod.

use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::address::Request;
use crate::{
    api::{
        Kind, Metadata,
        lenient::{self, list, or_default},
    },
    json::text,
};

pub const ENVOY_CONTAINER: &str = "envoy";

/// Envoy's exit code when it refuses its bootstrap or its flags.
const REFUSED_TO_START: i64 = 1;

/// The kubelet's reasons for a container that waits for its image.
const IMAGE_REASONS: [&str; 5] = [
    "ErrImageNeverPull",
    "ErrImagePull",
    "ImageInspectError",
    "ImagePullBackOff",
    "InvalidImageName",
];

/// The kubelet's reasons for a container that it cannot create.
const CREATE_REASONS: [&str; 2] = ["CreateContainerConfigError", "CreateContainerError"];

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

impl Detail {
    pub(super) fn of(kind: Kind, object: &Value, metadata: &Metadata) -> Self {
        match kind {
            Kind::Deployment | Kind::DaemonSet => workload(kind, object, metadata),
            Kind::Service => service(object),
            Kind::Pod => pod(object, metadata),
            _ => Self::None,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition<'a> {
    #[serde(deserialize_with = "or_default")]
    r#type: &'a str,
    #[serde(deserialize_with = "or_default")]
    status: &'a str,
    #[serde(deserialize_with = "or_default")]
    message: &'a str,
}

impl Condition<'_> {
    const POD_SCHEDULED: &'static str = "PodScheduled";
    const PROGRESSING: &'static str = "Progressing";
    const READY: &'static str = "Ready";
    const REPLICA_FAILURE: &'static str = "ReplicaFailure";

    const TRUE: &'static str = "True";
    const FALSE: &'static str = "False";
}

/// The message of the condition with this type and status, if there is one.
fn find<'a>(conditions: &[Condition<'a>], r#type: &str, status: &str) -> Option<&'a str> {
    conditions
        .iter()
        .find(|condition| condition.r#type == r#type && condition.status == status)
        .map(|condition| condition.message)
}

/// The status of a Deployment or of a DaemonSet.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WorkloadStatus<'a> {
    #[serde(deserialize_with = "or_default")]
    observed_generation: Option<i64>,
    #[serde(deserialize_with = "list", borrow)]
    conditions: Vec<Condition<'a>>,

    // A Deployment's counts.
    #[serde(deserialize_with = "or_default")]
    replicas: i64,
    #[serde(deserialize_with = "or_default")]
    updated_replicas: i64,
    #[serde(deserialize_with = "or_default")]
    available_replicas: i64,

    // A DaemonSet's counts.
    #[serde(deserialize_with = "or_default")]
    desired_number_scheduled: i64,
    #[serde(deserialize_with = "or_default")]
    updated_number_scheduled: i64,
    #[serde(deserialize_with = "or_default")]
    number_available: i64,
}

fn workload(kind: Kind, object: &Value, metadata: &Metadata) -> Detail {
    let status: WorkloadStatus = lenient::read(&object["status"]);
    let replicas = object["spec"]["replicas"].as_i64();
    let has_all_pods = if kind == Kind::Deployment {
        replicas.is_some_and(|wanted| {
            status.replicas == wanted
                && status.updated_replicas == wanted
                && status.available_replicas == wanted
        })
    } else {
        // A DaemonSet that fits no node cannot serve, so it does not count as rolled out.
        let wanted = status.desired_number_scheduled.max(1);
        status.updated_number_scheduled == wanted && status.number_available == wanted
    };
    let conditions = &status.conditions;
    let failure = find(conditions, Condition::REPLICA_FAILURE, Condition::TRUE);
    let stall = find(conditions, Condition::PROGRESSING, Condition::FALSE);
    Detail::Workload {
        replicas,
        rolled_out: has_all_pods && status.observed_generation == metadata.generation,
        trouble: failure.or(stall).map(Into::into),
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ServiceSpec<'a> {
    #[serde(deserialize_with = "or_default")]
    r#type: &'a str,
    #[serde(rename = "clusterIPs", deserialize_with = "list", borrow)]
    cluster_ips: Vec<&'a str>,
    #[serde(rename = "externalIPs", deserialize_with = "list", borrow)]
    external_ips: Vec<&'a str>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct LoadBalancerStatus<'a> {
    #[serde(deserialize_with = "list", borrow)]
    ingress: Vec<LoadBalancerIngress<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct LoadBalancerIngress<'a> {
    #[serde(deserialize_with = "or_default")]
    ip: Option<&'a str>,
    #[serde(deserialize_with = "or_default")]
    hostname: Option<&'a str>,
}

fn service(object: &Value) -> Detail {
    let spec: ServiceSpec = lenient::read(&object["spec"]);
    let load_balancer: LoadBalancerStatus = lenient::read(&object["status"]["loadBalancer"]);
    let addresses = match spec.r#type {
        "LoadBalancer" => load_balancer
            .ingress
            .iter()
            .filter_map(|entry| entry.ip.or(entry.hostname))
            .map(Into::into)
            .collect(),
        "ClusterIP" => real_addresses(&spec.cluster_ips),
        _ => Box::default(),
    };
    Detail::Service {
        addresses,
        external_ips: real_addresses(&spec.external_ips),
        on_nodes: spec.r#type == "NodePort",
        request: Request::of(object).map(Box::new),
    }
}

/// A headless Service lists "None" as its address.
fn real_addresses(ips: &[&str]) -> Box<[Box<str>]> {
    ips.iter()
        .filter(|ip| **ip != "None")
        .map(|ip| Box::from(*ip))
        .collect()
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodStatus<'a> {
    #[serde(rename = "hostIP", deserialize_with = "or_default")]
    host_ip: &'a str,
    #[serde(deserialize_with = "list", borrow)]
    conditions: Vec<Condition<'a>>,
    #[serde(deserialize_with = "list", borrow)]
    init_container_statuses: Vec<ContainerStatus<'a>>,
    #[serde(deserialize_with = "list", borrow)]
    container_statuses: Vec<ContainerStatus<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerStatus<'a> {
    #[serde(deserialize_with = "or_default")]
    name: &'a str,
    #[serde(deserialize_with = "or_default")]
    image: &'a str,
    #[serde(deserialize_with = "or_default")]
    ready: Option<bool>,
    #[serde(deserialize_with = "or_default")]
    restart_count: i64,
    #[serde(deserialize_with = "or_default", borrow)]
    state: ContainerState<'a>,
    #[serde(deserialize_with = "or_default", borrow)]
    last_state: ContainerState<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ContainerState<'a> {
    #[serde(deserialize_with = "or_default", borrow)]
    waiting: Waiting<'a>,
    #[serde(deserialize_with = "or_default")]
    terminated: Option<Terminated>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Waiting<'a> {
    #[serde(deserialize_with = "or_default")]
    reason: &'a str,
    #[serde(deserialize_with = "or_default")]
    message: &'a str,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Terminated {
    exit_code: i64,
}

impl ContainerState<'_> {
    fn has_exited_with(&self, code: i64) -> bool {
        self.terminated
            .as_ref()
            .is_some_and(|terminated| terminated.exit_code == code)
    }
}

impl ContainerStatus<'_> {
    fn is_unready(&self) -> bool {
        self.ready == Some(false)
    }

    /// The wording stays the same through back-off cycles, so that status is not rewritten for
    /// each.
    fn trouble(&self) -> Option<String> {
        let Self { name, image, .. } = self;
        let Waiting { reason, message } = &self.state.waiting;
        if IMAGE_REASONS.contains(reason) {
            Some(format!("container {name} cannot get its image {image}"))
        } else if CREATE_REASONS.contains(reason) {
            Some(format!("container {name}: {message}"))
        } else if self.is_unready() && self.restart_count > 0 {
            Some(format!("container {name} keeps exiting; see its log"))
        } else {
            None
        }
    }

    fn is_envoy_refusing_to_start(&self) -> bool {
        let has_refused = self.state.has_exited_with(REFUSED_TO_START)
            || self.last_state.has_exited_with(REFUSED_TO_START);
        self.name == ENVOY_CONTAINER && self.is_unready() && has_refused
    }
}

fn pod(object: &Value, metadata: &Metadata) -> Detail {
    let status: PodStatus = lenient::read(&object["status"]);
    let conditions = &status.conditions;
    let stuck = status
        .init_container_statuses
        .iter()
        .chain(&status.container_statuses)
        .find_map(ContainerStatus::trouble);
    let unschedulable = find(conditions, Condition::POD_SCHEDULED, Condition::FALSE);
    Detail::Pod {
        ready: find(conditions, Condition::READY, Condition::TRUE).is_some(),
        node_address: status.host_ip.into(),
        service_account: text(object, &["spec", "serviceAccountName"]).into(),
        trouble: stuck.as_deref().or(unschedulable).map(Into::into),
        envoy_failed: status
            .container_statuses
            .iter()
            .any(ContainerStatus::is_envoy_refusing_to_start),
        stopping_since: metadata.terminating_since(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn detail(kind: Kind, object: &Value) -> Detail {
        Detail::of(kind, object, &Metadata::of(object))
    }

    #[test]
    fn a_pod_says_why_its_container_does_not_run() {
        let trouble = |reason: &str, restarts: i64| {
            let pod = json!({ "status": { "containerStatuses": [{
                "name": "envoy", "image": "absent", "ready": false, "restartCount": restarts,
                "state": { "waiting": { "reason": reason, "message": "no such Secret" } },
            }] } });
            match detail(Kind::Pod, &pod) {
                Detail::Pod { trouble, .. } => trouble.unwrap_or_default().into_string(),
                other => panic!("{other:?}"),
            }
        };
        for reason in ["ErrImagePull", "ImagePullBackOff"] {
            assert_eq!(
                trouble(reason, 0),
                "container envoy cannot get its image absent"
            );
        }
        assert_eq!(
            trouble("CreateContainerConfigError", 0),
            "container envoy: no such Secret"
        );
        assert_eq!(
            trouble("CrashLoopBackOff", 1),
            "container envoy keeps exiting; see its log"
        );
        assert_eq!(trouble("ContainerCreating", 0), "");
    }

    #[test]
    fn a_workload_is_rolled_out_once_its_current_generation_has_all_its_pods() {
        let is_rolled_out = |kind, status: Value| {
            let object = json!({ "metadata": { "generation": 2 }, "spec": { "replicas": 3 }, "status": status });
            matches!(
                detail(kind, &object),
                Detail::Workload {
                    rolled_out: true,
                    ..
                }
            )
        };
        let deployment = |generation: i64, total: i64| json!({ "observedGeneration": generation, "replicas": total, "updatedReplicas": 3, "availableReplicas": 3 });
        let daemon_set = |nodes: i64| json!({ "observedGeneration": 2, "desiredNumberScheduled": nodes, "updatedNumberScheduled": nodes, "numberAvailable": nodes });
        assert!(is_rolled_out(Kind::Deployment, deployment(2, 3)));
        assert!(!is_rolled_out(Kind::Deployment, deployment(1, 3)));
        assert!(!is_rolled_out(Kind::Deployment, deployment(2, 4)));
        assert!(is_rolled_out(Kind::DaemonSet, daemon_set(2)));
        assert!(!is_rolled_out(Kind::DaemonSet, daemon_set(0)));
    }

    #[test]
    fn a_services_addresses_are_those_of_its_type() {
        let addresses = |r#type: &str| {
            let service = json!({
                "spec": { "type": r#type, "clusterIPs": ["10.0.0.1"], "externalIPs": ["192.0.2.9"] },
                "status": { "loadBalancer": { "ingress": [{ "ip": "192.0.2.1" }, { "hostname": "lb.test" }] } },
            });
            match detail(Kind::Service, &service) {
                Detail::Service {
                    addresses,
                    external_ips,
                    ..
                } => [addresses, external_ips].concat().join(" "),
                other => panic!("{other:?}"),
            }
        };
        assert_eq!(addresses("LoadBalancer"), "192.0.2.1 lb.test 192.0.2.9");
        assert_eq!(addresses("ClusterIP"), "10.0.0.1 192.0.2.9");
        assert_eq!(addresses("NodePort"), "192.0.2.9");
    }
}
