//! The Deployment or DaemonSet.
//!
//! Nothing in the pod template may depend on listeners or on the controller's version: a change to
//! it replaces every pod.

use serde_json::{Value, json};

use super::{Desired, Inputs, bootstrap, overrides, seal};
use crate::{
    api::{Kind, LabelSelector, Labels, decode, envoy_proxy::Container},
    flags::SelectorMode,
    json::{get, items, items_mut, map_at, remove, set},
    model::{Settings, keys},
};

pub fn build(
    inputs: &Inputs,
    service_account: &str,
    bootstrap_key: &str,
    bootstrap: &Value,
) -> Result<Desired, String> {
    let Inputs {
        blueprint,
        settings,
        ..
    } = inputs;
    let workload = settings.workload();
    let kubernetes = settings.kubernetes();
    let deployment = kubernetes.envoy_deployment.as_ref();
    let (kind, strategy_field) = if kubernetes.envoy_daemon_set.is_some() {
        (Kind::DaemonSet, "updateStrategy")
    } else {
        (Kind::Deployment, "strategy")
    };
    let pod = workload.pod;

    let mut labels = seal::labels(blueprint);
    labels.insert(
        keys::MANAGED_BY.into(),
        inputs.installation.pods_managed_by.clone(),
    );
    labels.extend(
        blueprint
            .labels
            .clone()
            .into_iter()
            .chain(pod.labels.clone()),
    );
    let scraped = [
        ("scrape", "true".to_owned()),
        ("port", settings.metrics_port().to_string()),
        ("path", "/stats/prometheus".to_owned()),
    ];
    let scraped = scraped
        .into_iter()
        .filter(|_| !settings.spec.telemetry.metrics.prometheus.disable)
        .map(|(key, value)| (format!("prometheus.io/{key}"), value));
    let annotations: Labels = scraped
        .chain(blueprint.annotations.clone())
        .chain(pod.annotations.clone())
        .collect();

    let body = json!({ "spec": {
        "replicas": deployment.and_then(|deployment| deployment.replicas).filter(|_| kubernetes.envoy_hpa.is_none()),
        strategy_field: workload.strategy,
        "template": {
            "metadata": { "labels": labels, "annotations": annotations },
            "spec": {
                "serviceAccountName": service_account,
                "automountServiceAccountToken": false,
                "enableServiceLinks": false,
                "terminationGracePeriodSeconds": drain_seconds(settings) + 10,
                "containers": [envoy(inputs, bootstrap)],
                "initContainers": deployment.map(|deployment| &deployment.init_containers),
                "volumes": by_name(volumes(inputs, bootstrap_key), &pod.volumes, "name"),
                "securityContext": pod.security_context,
                "nodeSelector": Some(&pod.node_selector).filter(|selector| !selector.is_empty()),
                "affinity": pod.affinity,
                "tolerations": pod.tolerations,
                "imagePullSecrets": pod.image_pull_secrets,
                "topologySpreadConstraints": pod.topology_spread_constraints,
                "priorityClassName": pod.priority_class_name,
            },
        },
    }});
    let mut desired = inputs.object(kind, workload.field, workload.name, body, workload.patch)?;
    let in_field = |error: String| format!("spec.provider.kubernetes.{}.{error}", workload.field);
    let spec = map_at(&mut desired.object, &["spec"]);
    if kubernetes.envoy_hpa.is_some() {
        spec.remove("replicas");
    }
    let template = spec.entry("template").or_insert(Value::Null);
    seal::metadata(template, &blueprint.id).map_err(in_field)?;
    set(
        template,
        &["metadata", "annotations", keys::BOOTSTRAP],
        bootstrap_key,
    );
    finish_pod(template).map_err(in_field)?;
    fit_drain_into_grace_period(template, drain_seconds(settings));
    let needs_own_node = binds_host_ports(template) || repels_its_like(template);

    let mut selector = blueprint.id.labels();
    if blueprint.selector == SelectorMode::PodLabels {
        let patched = pod.labels.keys().filter_map(|key| {
            Some((
                key.clone(),
                get(template, &["metadata", "labels", key])
                    .as_str()?
                    .to_owned(),
            ))
        });
        selector.extend(patched);
    }
    spec.insert("selector".into(), json!({ "matchLabels": selector }));
    let autoscaled_minimum = kubernetes
        .envoy_hpa
        .as_ref()
        .and_then(|hpa| hpa.min_replicas)
        .map(i64::from);
    let least_replicas = spec
        .get("replicas")
        .and_then(Value::as_i64)
        .or(autoscaled_minimum)
        .unwrap_or(1);
    finish_strategy(
        spec.entry(strategy_field).or_insert(Value::Null),
        kind,
        needs_own_node,
        least_replicas,
    );
    Ok(desired)
}

fn drain_seconds(settings: &Settings) -> u64 {
    (settings.drain.as_secs_f64().ceil() as u64).max(1)
}

fn finish_pod(template: &mut Value) -> Result<(), String> {
    if let Some(containers) = template
        .pointer_mut("/spec/containers")
        .and_then(Value::as_array_mut)
    {
        containers.retain(|container| container["name"] != Settings::SIDECAR);
    }
    let containers = items_mut(template, "/spec/containers");
    if !containers.iter().any(|container| {
        container["name"] == "envoy"
            && container["image"].is_string()
            && container["args"].is_array()
    }) {
        return Err("patch: must leave a container named envoy, with its image and args; JSONMerge replaces a list whole".into());
    }
    for port in containers
        .iter_mut()
        .flat_map(|container| items_mut(container, "/ports"))
    {
        map_at(port, &[]).entry("protocol").or_insert("TCP".into());
    }
    if template["spec"]["hostNetwork"] == true {
        // Otherwise the controller's name would not resolve.
        map_at(template, &["spec"])
            .entry("dnsPolicy")
            .or_insert("ClusterFirstWithHostNet".into());
    }
    Ok(())
}

/// The API server refuses a sleep that outlasts the grace period, which a patch may have shortened.
fn fit_drain_into_grace_period(template: &mut Value, drain: u64) {
    const KUBERNETES_DEFAULT: u64 = 30;
    let grace = template["spec"]["terminationGracePeriodSeconds"]
        .as_u64()
        .unwrap_or(KUBERNETES_DEFAULT);
    let sleep = ["lifecycle", "preStop", "sleep", "seconds"];
    for container in items_mut(template, "/spec/containers") {
        if container["name"] != "envoy" || *get(container, &sleep) != drain || grace >= drain {
            continue;
        }
        if grace == 0 {
            remove(container, &["lifecycle", "preStop"]);
        } else {
            set(container, &sleep, grace);
        }
    }
}

fn binds_host_ports(template: &Value) -> bool {
    let mut ports = items(&template["spec"]["containers"])
        .iter()
        .flat_map(|container| items(&container["ports"]));
    template["spec"]["hostNetwork"] == true || ports.any(|port| !port["hostPort"].is_null())
}

/// Whether required anti-affinity keeps a new pod away from an old one.
fn repels_its_like(template: &Value) -> bool {
    let labels: Labels = decode(&template["metadata"]["labels"], "").unwrap_or_default();
    let terms = get(
        template,
        &[
            "spec",
            "affinity",
            "podAntiAffinity",
            "requiredDuringSchedulingIgnoredDuringExecution",
        ],
    );
    items(terms).iter().any(|term| {
        let spares_other_revisions = items(&term["matchLabelKeys"])
            .iter()
            .any(|key| key == "pod-template-hash" || key == "controller-revision-hash");
        !spares_other_revisions
            && decode::<LabelSelector>(&term["labelSelector"], "")
                .is_ok_and(|selector| selector.matches(&labels))
    })
}

/// Spells out both limits: a default that the server filled in would block a later switch of type.
fn finish_strategy(strategy: &mut Value, kind: Kind, needs_own_node: bool, least_replicas: i64) {
    if *map_at(strategy, &[])
        .entry("type")
        .or_insert("RollingUpdate".into())
        != "RollingUpdate"
    {
        return;
    }
    let limits = map_at(strategy, &["rollingUpdate"]);
    let is_zero = |limit: &Value| *limit == 0 || *limit == "0%";
    let surge = match kind {
        Kind::Deployment => json!("25%"),
        // A DaemonSet may have only one of the two above zero.
        _ if needs_own_node
            || limits
                .get("maxUnavailable")
                .is_some_and(|limit| !is_zero(limit)) =>
        {
            json!(0)
        }
        _ => json!(1),
    };
    let surges = !is_zero(limits.entry("maxSurge").or_insert(surge));
    let unavailable = match kind {
        _ if !surges => json!(1),
        // With no spare node an old pod has to go first. A quarter rounds down, so the last one never does.
        Kind::Deployment if needs_own_node && (2..4).contains(&least_replicas) => json!(1),
        Kind::Deployment if needs_own_node => json!("25%"),
        _ => json!(0),
    };
    limits.entry("maxUnavailable").or_insert(unavailable);
}

/// The user's entries replace ours that have the same `key`, and the rest are appended.
fn by_name(ours: Value, theirs: &[Value], key: &str) -> Vec<Value> {
    let kept = items(&ours).iter().map(|own| {
        theirs
            .iter()
            .find(|entry| entry[key] == own[key])
            .unwrap_or(own)
    });
    kept.chain(
        theirs
            .iter()
            .filter(|entry| items(&ours).iter().all(|own| own[key] != entry[key])),
    )
    .cloned()
    .collect()
}

fn volumes(inputs: &Inputs, bootstrap_key: &str) -> Value {
    // Naming the key makes the kubelet wait for it, where Envoy would crash without it.
    let files = bootstrap::FILES
        .iter()
        .map(|file| json!({ "key": file, "path": file }));
    let files: Vec<_> = [json!({ "key": bootstrap_key, "path": "bootstrap.json" })]
        .into_iter()
        .chain(files)
        .collect();
    let token = json!({ "path": "token", "audience": inputs.installation.xds_name(), "expirationSeconds": 3600 });
    json!([
        { "name": "gatewright-config", "configMap": { "name": inputs.blueprint.name, "items": files } },
        { "name": "gatewright-token", "projected": { "sources": [{ "serviceAccountToken": token }] } },
    ])
}

fn image(default: &str, container: &Container) -> String {
    let name_start = default.rfind('/').map_or(0, |slash| slash + 1);
    let version = default[name_start..]
        .find([':', '@'])
        .map_or("", |index| &default[name_start + index..]);
    container
        .image
        .clone()
        .or(container
            .image_repository
            .as_ref()
            .map(|repository| format!("{repository}{version}")))
        .unwrap_or(default.into())
}

fn envoy(inputs: &Inputs, bootstrap: &Value) -> Value {
    let settings = inputs.settings;
    let workload = settings.workload();
    let container = workload.container;
    let from_pod = |name: &str, path: &str| json!({ "name": name, "valueFrom": { "fieldRef": { "apiVersion": "v1", "fieldPath": path } } });
    let env = json!([
        from_pod("ENVOY_POD_NAMESPACE", "metadata.namespace"),
        from_pod("ENVOY_POD_NAME", "metadata.name"),
        from_pod("ENVOY_POD_IP", "status.podIP"),
        from_pod(
            "ENVOY_SERVICE_ZONE",
            "metadata.annotations['topology.kubernetes.io/zone']"
        ),
    ]);
    let mounts = json!([
        { "name": "gatewright-config", "mountPath": bootstrap::CONFIG_DIRECTORY, "readOnly": true },
        { "name": "gatewright-token", "mountPath": bootstrap::TOKEN_DIRECTORY, "readOnly": true },
    ]);
    let metrics = (!settings.spec.telemetry.metrics.prometheus.disable)
        .then(|| json!({ "name": "metrics", "containerPort": settings.metrics_port() }));
    let ports: Vec<_> = metrics
        .into_iter()
        .chain([json!({ "name": "readiness", "containerPort": settings.readiness_port() })])
        .collect();
    let probe = |period: u32, failures: u32| json!({ "httpGet": { "path": "/ready", "port": settings.readiness_port() }, "periodSeconds": period, "failureThreshold": failures });
    // Any UID works. This one is for images that would otherwise run as root.
    let id = workload.pod.security_context["runAsUser"]
        .is_null()
        .then_some(65532);
    let restricted = json!({
        "runAsNonRoot": true,
        "runAsUser": id,
        "runAsGroup": id,
        "allowPrivilegeEscalation": false,
        "capabilities": { "drop": ["ALL"] },
        "seccompProfile": { "type": "RuntimeDefault" },
    });
    let or = |own: &Value, default: Value| if own.is_null() { default } else { own.clone() };
    json!({
        "name": "envoy",
        "image": image(&inputs.installation.proxy_image, container),
        "imagePullPolicy": "IfNotPresent",
        "command": ["envoy"],
        "args": arguments(inputs, bootstrap),
        "env": by_name(env, &container.env, "name"),
        "ports": ports,
        "volumeMounts": by_name(mounts, &container.volume_mounts, "mountPath"),
        "resources": or(&container.resources, json!({ "requests": { "cpu": "100m", "memory": "512Mi" } })),
        "securityContext": or(&container.security_context, restricted),
        "startupProbe": probe(1, 600),
        "readinessProbe": probe(5, 3),
        "livenessProbe": probe(10, 6),
        // Envoy exits at once on SIGTERM. The kubelet does the waiting, so the image needs no shell
        // and the pod no endpoint that another pod could call.
        "lifecycle": { "preStop": { "sleep": { "seconds": drain_seconds(settings) } } },
    })
}

fn arguments(inputs: &Inputs, bootstrap: &Value) -> Vec<String> {
    let spec = &inputs.settings.spec;
    let level = |level| format!("{level:?}").to_lowercase();
    let components: Vec<_> = spec
        .logging
        .level
        .iter()
        .filter(|(name, _)| *name != "default")
        .map(|(name, value)| format!("{name}:{}", level(value)))
        .collect();
    let (path, inline) =
        overrides::split_bootstrap(inputs.installation, inputs.settings, bootstrap);
    let ours = [
        ("--service-cluster", Some(inputs.blueprint.id.to_string())),
        ("--service-node", Some("$(ENVOY_POD_NAME)".into())),
        ("--config-path", path),
        ("--config-yaml", Some(inline)),
        (
            "--log-level",
            Some(
                spec.logging
                    .level
                    .get("default")
                    .map_or("warn".into(), level),
            ),
        ),
        (
            "--cpuset-threads",
            spec.concurrency.is_none().then(String::new),
        ),
        ("--disable-hot-restart", Some(String::new())),
        ("--drain-strategy", Some("immediate".into())),
        (
            "--concurrency",
            spec.concurrency.map(|threads| threads.to_string()),
        ),
        (
            "--component-log-level",
            Some(if components.is_empty() {
                "misc:error".into()
            } else {
                components.join(",")
            }),
        ),
        (
            "--drain-time-s",
            Some(drain_seconds(inputs.settings).to_string()),
        ),
    ];
    // Envoy refuses a flag that is given twice.
    let is_overridden = |flag: &str| {
        spec.extra_args
            .iter()
            .any(|argument| argument.split([' ', '=']).next() == Some(flag))
    };
    let ours = ours
        .into_iter()
        .filter(|(flag, _)| !is_overridden(flag))
        .filter_map(|(flag, value)| Some([flag.to_owned(), value?]));
    ours.flatten()
        .filter(|argument| !argument.is_empty())
        .chain(spec.extra_args.clone())
        .collect()
}
