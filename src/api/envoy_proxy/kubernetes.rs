//! `spec.provider.kubernetes`.

use k8s_openapi::api::{apps::v1 as apps, autoscaling::v2 as autoscaling, core::v1 as core};
use serde_json::Value;

use crate::api::{
    Labels, choice,
    schema::{any, quantity, standard},
    section,
};

section! {
    /// The generated Kubernetes objects.
    Kubernetes {
        /// Run the proxy as a Deployment. This is the default.
        envoy_deployment: Option<Deployment>,
        /// Run the proxy as a DaemonSet. Excludes envoyDeployment and envoyHpa.
        envoy_daemon_set: Option<DaemonSet>,
        envoy_service: Service,
        envoy_hpa: Option<Hpa>,
        #[serde(rename = "envoyPDB")]
        envoy_pdb: Option<Pdb>,
        envoy_service_account: ServiceAccount,
        /// Bind ports below 1024 as they are, instead of adding 10000.
        use_listener_port_as_container_port: bool,
    }
}

section! {
    Deployment {
        /// Its name. The old one is removed when the new one is ready.
        name: Option<String>,
        /// The number of pods. Unset, or with an autoscaler, the live number is kept.
        replicas: Option<i32>,
        /// The rollout strategy. Default: RollingUpdate with no pod unavailable.
        #[schemars(schema_with = "standard::<apps::DeploymentStrategy>")]
        strategy: Value,
        pod: Pod,
        container: Container,
        /// Containers that run before Envoy.
        #[schemars(schema_with = "standard::<Vec<core::Container>>")]
        init_containers: Value,
        patch: Option<Patch>,
    }
}

section! {
    DaemonSet {
        /// Its name. The old one is removed when the new one is ready.
        name: Option<String>,
        /// The rollout strategy. Default: RollingUpdate, starting the new pod first unless host ports forbid it.
        #[schemars(schema_with = "standard::<apps::DaemonSetUpdateStrategy>")]
        strategy: Value,
        pod: Pod,
        container: Container,
        patch: Option<Patch>,
    }
}

section! {
    /// The proxy's pods.
    Pod {
        /// Pod labels. They join the selector, so a change recreates the workload, without losing requests.
        labels: Labels,
        /// Pod annotations.
        annotations: Labels,
        /// Labels that a node must have.
        node_selector: Labels,
        /// The pod's security context.
        #[schemars(schema_with = "standard::<core::PodSecurityContext>")]
        security_context: Value,
        /// Scheduling affinity.
        #[schemars(schema_with = "standard::<core::Affinity>")]
        affinity: Value,
        /// Tolerations.
        #[schemars(schema_with = "standard::<Vec<core::Toleration>>")]
        tolerations: Value,
        /// Volumes. One with the name of a built-in volume replaces it.
        #[schemars(schema_with = "standard::<Vec<core::Volume>>")]
        volumes: Vec<Value>,
        /// Secrets for pulling images.
        #[schemars(schema_with = "standard::<Vec<core::LocalObjectReference>>")]
        image_pull_secrets: Value,
        /// How pods spread over the cluster.
        #[schemars(schema_with = "standard::<Vec<core::TopologySpreadConstraint>>")]
        topology_spread_constraints: Value,
        /// The pods' PriorityClass.
        priority_class_name: Option<String>,
    }
}

section! {
    /// The `envoy` container.
    Container {
        /// The image. Excludes imageRepository.
        image: Option<String>,
        /// An image without a tag; it gets the default image's.
        image_repository: Option<String>,
        /// Environment variables. One with the name of a built-in variable replaces it.
        #[schemars(schema_with = "standard::<Vec<core::EnvVar>>")]
        env: Vec<Value>,
        /// Replaces the default: requests of 100m and 512Mi.
        #[schemars(schema_with = "standard::<core::ResourceRequirements>")]
        resources: Value,
        /// Replaces the default, which meets the restricted Pod Security level.
        #[schemars(schema_with = "standard::<core::SecurityContext>")]
        security_context: Value,
        /// Volume mounts.
        #[schemars(schema_with = "standard::<Vec<core::VolumeMount>>")]
        volume_mounts: Vec<Value>,
    }
}

choice!(ServiceType: LoadBalancer | ClusterIP | NodePort);
choice!(TrafficPolicy: Local | Cluster);

section! {
    /// The proxy's Service.
    Service {
        /// Its name. A new name means a new load balancer.
        name: Option<String>,
        /// Labels. They never join the selector.
        labels: Labels,
        /// Annotations.
        annotations: Labels,
        /// Default: LoadBalancer.
        r#type: ServiceType,
        /// Default: Local.
        external_traffic_policy: TrafficPolicy,
        /// The load balancer implementation. A change recreates the Service.
        load_balancer_class: Option<String>,
        /// Whether a LoadBalancer Service gets node ports.
        allocate_load_balancer_node_ports: Option<bool>,
        /// The address to ask the load balancer for.
        #[serde(rename = "loadBalancerIP")]
        load_balancer_ip: Option<String>,
        /// The client ranges that the load balancer admits.
        load_balancer_source_ranges: Vec<String>,
        patch: Option<Patch>,
    }
}

section! {
    /// A HorizontalPodAutoscaler for the Deployment.
    Hpa {
        /// Its name.
        name: Option<String>,
        /// The fewest pods. Default: 1.
        min_replicas: Option<i32>,
        /// The most pods. Required.
        max_replicas: Option<i32>,
        /// Scaling behaviour.
        #[schemars(schema_with = "standard::<autoscaling::HorizontalPodAutoscalerBehavior>")]
        behavior: Value,
        /// What to scale on. Default: 80% CPU utilisation.
        #[schemars(schema_with = "standard::<Vec<autoscaling::MetricSpec>>")]
        metrics: Value,
        patch: Option<Patch>,
    }
}

section! {
    /// A PodDisruptionBudget, with one of minAvailable and maxUnavailable.
    Pdb {
        /// Its name.
        name: Option<String>,
        /// A number or a percentage.
        #[schemars(schema_with = "quantity")]
        min_available: Value,
        /// A number or a percentage.
        #[schemars(schema_with = "quantity")]
        max_unavailable: Value,
        patch: Option<Patch>,
    }
}

section! {
    /// The pods' ServiceAccount.
    ServiceAccount {
        /// Its name. One that already exists is used as it is, and never edited or deleted.
        name: Option<String>,
    }
}

section! {
    /// A last change to the whole object. Kind, namespace, owner and identity labels stay Gatewright's.
    Patch {
        /// StrategicMerge (default) or JSONMerge.
        r#type: Option<String>,
        /// The patch.
        #[schemars(schema_with = "any")]
        value: Value,
    }
}
