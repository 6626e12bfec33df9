//! The `envoy` container, and the volumes that it mounts.

use serde_json::{Value, json};

use super::{bootstrap, inputs::Inputs};
use crate::{
    api::envoy_proxy::{LogLevel, Logging},
    model::Settings,
};

const CONFIG_VOLUME: &str = "gatewright-config";
const TOKEN_VOLUME: &str = "gatewright-token";

/// The `nonroot` user of distroless images. Any UID but root's would do.
const NON_ROOT_ID: u32 = 65532;

pub fn envoy(inputs: &Inputs, bootstrap: &Value) -> Value {
    let settings = inputs.settings;
    let container = settings.workload().container;
    let env = [
        env_from_pod("ENVOY_POD_NAMESPACE", "metadata.namespace"),
        env_from_pod("ENVOY_POD_NAME", "metadata.name"),
        env_from_pod("ENVOY_POD_IP", "status.podIP"),
        env_from_pod(
            "ENVOY_SERVICE_ZONE",
            "metadata.annotations['topology.kubernetes.io/zone']",
        ),
    ];
    let mount = |name, path| json!({ "name": name, "mountPath": path, "readOnly": true });
    let mounts = [
        mount(CONFIG_VOLUME, bootstrap::CONFIG_DIRECTORY),
        mount(TOKEN_VOLUME, bootstrap::TOKEN_DIRECTORY),
    ];
    let resources = if container.resources.is_null() {
        &json!({ "requests": { "cpu": "100m", "memory": "512Mi" } })
    } else {
        &container.resources
    };
    let probe = |period_seconds: u32, failures: u32| {
        json!({
            "httpGet": { "path": "/ready", "port": settings.readiness_port() },
            "periodSeconds": period_seconds,
            "failureThreshold": failures,
        })
    };
    json!({
        "name": "envoy",
        "image": settings.workload().image(&inputs.installation.proxy_image),
        "imagePullPolicy": "IfNotPresent",
        "command": ["envoy"],
        "args": arguments(inputs, bootstrap),
        "env": overlay(&env, &container.env, "name"),
        "ports": ports(settings),
        "volumeMounts": overlay(&mounts, &container.volume_mounts, "mountPath"),
        "resources": resources,
        "securityContext": security_context(settings),
        "startupProbe": probe(1, 600),
        "readinessProbe": probe(5, 3),
        "livenessProbe": probe(10, 6),
        // Envoy exits at once on SIGTERM. The kubelet does the waiting, so the image needs no shell
        // and the pod no endpoint that another pod could call.
        "lifecycle": { "preStop": { "sleep": { "seconds": drain_seconds(settings) } } },
    })
}

/// Ours and the user's.
pub fn volumes(inputs: &Inputs, bootstrap_key: &str) -> Vec<Value> {
    // Naming the key makes the kubelet wait for it, where Envoy would crash without it.
    let mut files = vec![json!({ "key": bootstrap_key, "path": bootstrap::FILE_NAME })];
    files.extend(bootstrap::FILES.map(|file| json!({ "key": file, "path": file })));
    let config = json!({ "name": inputs.blueprint.name, "items": files });
    let token = json!({ "serviceAccountToken": {
        "path": "token",
        "audience": inputs.installation.xds_name(),
        "expirationSeconds": 3600,
    }});
    let ours = [
        json!({ "name": CONFIG_VOLUME, "configMap": config }),
        json!({ "name": TOKEN_VOLUME, "projected": { "sources": [token] } }),
    ];
    overlay(&ours, &inputs.settings.workload().pod.volumes, "name")
}

/// Rounded up, and at least one.
pub fn drain_seconds(settings: &Settings) -> u64 {
    let seconds = settings.drain.as_millis().div_ceil(1000);
    u64::try_from(seconds).unwrap_or(u64::MAX).max(1)
}

/// The user's entries replace ours that have the same `key`, and the rest are appended.
fn overlay(ours: &[Value], theirs: &[Value], key: &str) -> Vec<Value> {
    let mut entries = Vec::new();
    for own in ours {
        let replacement = theirs.iter().find(|entry| entry[key] == own[key]);
        entries.push(replacement.unwrap_or(own).clone());
    }
    for entry in theirs {
        if ours.iter().all(|own| own[key] != entry[key]) {
            entries.push(entry.clone());
        }
    }
    entries
}

fn env_from_pod(name: &str, path: &str) -> Value {
    json!({ "name": name, "valueFrom": { "fieldRef": { "apiVersion": "v1", "fieldPath": path } } })
}

fn ports(settings: &Settings) -> Vec<Value> {
    let mut ports = Vec::new();
    if !settings.spec.telemetry.metrics.prometheus.disable {
        ports.push(json!({ "name": "metrics", "containerPort": settings.metrics_port() }));
    }
    ports.push(json!({ "name": "readiness", "containerPort": settings.readiness_port() }));
    ports
}

/// The user's, or one that meets the restricted Pod Security level.
fn security_context(settings: &Settings) -> Value {
    let workload = settings.workload();
    if !workload.container.security_context.is_null() {
        return workload.container.security_context.clone();
    }
    let mut context = json!({
        "runAsNonRoot": true,
        "allowPrivilegeEscalation": false,
        "capabilities": { "drop": ["ALL"] },
        "seccompProfile": { "type": "RuntimeDefault" },
    });
    // Some images would otherwise run as root.
    if workload.pod.security_context["runAsUser"].is_null() {
        context["runAsUser"] = NON_ROOT_ID.into();
        context["runAsGroup"] = NON_ROOT_ID.into();
    }
    context
}

fn arguments(inputs: &Inputs, bootstrap: &Value) -> Vec<String> {
    let settings = inputs.settings;
    let spec = &settings.spec;
    let config = bootstrap::arguments(inputs.installation, settings, bootstrap);
    let log_level = spec.logging.level.get("default").unwrap_or(&LogLevel::Warn);

    let mut arguments = Vec::new();
    let mut add = |flag: &str, value: Option<&str>| {
        // Envoy refuses a flag that is given twice, so the user's replaces ours.
        let is_overridden = spec
            .extra_args
            .iter()
            .any(|argument| argument.split([' ', '=']).next() == Some(flag));
        if is_overridden {
            return;
        }
        arguments.push(flag.to_owned());
        if let Some(value) = value {
            arguments.push(value.to_owned());
        }
    };
    add("--service-cluster", Some(&inputs.blueprint.id.to_string()));
    add("--service-node", Some("$(ENVOY_POD_NAME)"));
    if let Some(path) = &config.path {
        add("--config-path", Some(path));
    }
    add("--config-yaml", Some(&config.inline));
    add("--log-level", Some(log_level.name()));
    if spec.concurrency.is_none() {
        add("--cpuset-threads", None);
    }
    add("--disable-hot-restart", None);
    add("--drain-strategy", Some("immediate"));
    if let Some(threads) = spec.concurrency {
        add("--concurrency", Some(&threads.to_string()));
    }
    add(
        "--component-log-level",
        Some(&component_levels(&spec.logging)),
    );
    add("--drain-time-s", Some(&drain_seconds(settings).to_string()));
    arguments.extend(spec.extra_args.iter().cloned());
    arguments
}

fn component_levels(logging: &Logging) -> String {
    let levels: Vec<_> = logging
        .level
        .iter()
        .filter(|(component, _)| *component != "default")
        .map(|(component, level)| format!("{component}:{}", level.name()))
        .collect();
    if levels.is_empty() {
        "misc:error".to_owned()
    } else {
        levels.join(",")
    }
}
