//! A test's handle on one Gateway and its proxy.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::{api, condition, http, items, merged, text, uid, wait_for, wait_until};

#[derive(Clone)]
pub struct Gateway {
    pub ns: String,
    pub name: String,
    pub class: String,
    /// The namespace of its proxy.
    pub home: String,
    /// The name of its proxy's objects.
    pub proxy: String,
    /// Selects its proxy's objects.
    pub labels: String,
}

impl Gateway {
    /// An EnvoyProxy's spec: `spec` on top of what lets many proxies share a small node.
    pub fn parameters(spec: Value) -> Value {
        let workload = if spec["provider"]["kubernetes"]["envoyDaemonSet"].is_null() {
            "envoyDeployment"
        } else {
            "envoyDaemonSet"
        };
        let small = json!({ "container": { "resources": { "requests": { "memory": "16Mi" } } } });
        merged(
            json!({ "concurrency": 1, "shutdown": { "drainTimeout": "8s" }, "provider": { "type": "Kubernetes", "kubernetes": { workload: small } } }),
            spec,
        )
    }

    /// Replaces the EnvoyProxy that has the Gateway's name.
    #[track_caller]
    pub fn set_parameters(&self, spec: Value) {
        api::apply(
            "EnvoyProxy",
            &self.ns,
            &self.name,
            json!({ "spec": Self::parameters(spec) }),
        );
    }

    /// One HTTP listener and its own EnvoyProxy, with `body` on top.
    pub fn manifest(&self, body: Value) -> Value {
        let reference =
            json!({ "group": "gateway.envoyproxy.io", "kind": "EnvoyProxy", "name": self.name });
        let spec = json!({ "gatewayClassName": self.class, "infrastructure": { "parametersRef": reference }, "listeners": [{ "name": "http", "protocol": "HTTP", "port": 80 }] });
        api::object(
            "Gateway",
            &self.ns,
            &self.name,
            merged(json!({ "spec": spec }), body),
        )
    }

    #[track_caller]
    pub fn apply(&self, body: Value) {
        api::try_apply("test", &self.manifest(body)).unwrap();
    }

    #[track_caller]
    pub fn annotate(&self, key: &str, value: Option<&str>) {
        api::patch(
            "Gateway",
            &self.ns,
            &self.name,
            json!({ "metadata": { "annotations": { format!("gatewright.dev/{key}"): value } } }),
        );
    }

    /// An HTTPRoute that sends everything to `echo`, with `spec` on top.
    #[track_caller]
    pub fn route(&self, name: &str, spec: Value) -> Value {
        let base = json!({ "parentRefs": [{ "name": self.name }], "rules": [{ "backendRefs": [{ "name": "echo", "port": 80 }] }] });
        api::apply(
            "HTTPRoute",
            &self.ns,
            name,
            json!({ "spec": merged(base, spec) }),
        )
    }

    pub fn get(&self) -> Value {
        api::get("Gateway", &self.ns, &self.name)
    }

    /// One of the proxy's objects.
    pub fn object(&self, kind: &str) -> Value {
        api::get(kind, &self.home, &self.proxy)
    }

    pub fn uid_of(&self, kind: &str) -> String {
        uid(&self.object(kind)).into()
    }

    pub fn uids(&self) -> [String; 4] {
        ["ServiceAccount", "ConfigMap", "Deployment", "Service"].map(|kind| self.uid_of(kind))
    }

    pub fn all(&self, kind: &str) -> Vec<Value> {
        api::list(kind, &self.home, &self.labels)
    }

    /// Each pod, with its restart count.
    pub fn pods(&self) -> BTreeSet<String> {
        self.all("Pod")
            .iter()
            .map(|pod| {
                format!(
                    "{} {}",
                    api::name(pod),
                    pod["status"]["containerStatuses"][0]["restartCount"]
                )
            })
            .collect()
    }

    /// The kubelet refreshes a pod's copy of its ConfigMap about once a minute, or when the pod
    /// changes.
    pub fn nudge_pods(&self) {
        let bundle = gatewright::model::json::digest(
            text(&self.object("ConfigMap"), &["data", "ca.crt"]),
            8,
        );
        for pod in self.all("Pod") {
            let _ = api::try_patch(
                "Pod",
                &self.home,
                api::name(&pod),
                json!({ "metadata": { "annotations": { "bundle": bundle } } }),
            );
        }
    }

    /// Waits until a condition of the current generation has this reason, and returns its message.
    #[track_caller]
    pub fn wait_reason(&self, r#type: &str, reason: &str) -> String {
        self.wait_message(r#type, reason, "")
    }

    #[track_caller]
    pub fn wait_message(&self, r#type: &str, reason: &str, part: &str) -> String {
        let r#type = if matches!(r#type, "Provisioned" | "Warning") {
            format!("gatewright.dev/{type}")
        } else {
            r#type.into()
        };
        wait_for(
            &format!("{type} of Gateway {} to be {reason} {part}", self.name),
            || {
                let gateway = self.get();
                let found = condition(&gateway["status"], &r#type);
                let message = text(found, &["message"]);
                (found["reason"] == reason
                    && message.contains(part)
                    && found["observedGeneration"] == gateway["metadata"]["generation"])
                    .then(|| message.into())
            },
        )
    }

    /// Waits until there is an object of this kind other than the one with UID `old`.
    #[track_caller]
    pub fn wait_replaced(&self, kind: &str, old: &str) -> Value {
        wait_for(&format!("a new {kind}"), || {
            Some(self.object(kind)).filter(|object| !object.is_null() && uid(object) != old)
        })
    }

    /// Waits until there are exactly `count` pods, all ready and all as `wanted`, and status
    /// agrees.
    #[track_caller]
    pub fn wait_pods(&self, count: usize, wanted: impl Fn(&Value) -> bool) {
        wait_until("the rollout to end", || {
            let pods = self.all("Pod");
            pods.len() == count && pods.iter().all(|pod| api::is_ready(pod) && wanted(pod))
        });
        self.wait_reason("Provisioned", "Provisioned");
    }

    /// Waits until a user could delete the workload without its pods.
    #[track_caller]
    pub fn wait_anchored(&self, kind: &str) {
        wait_until("a second owner", || {
            let children = self.all(kind);
            !children.is_empty()
                && children
                    .iter()
                    .all(|child| items(&child["metadata"]["ownerReferences"]).len() == 2)
        });
    }

    #[track_caller]
    pub fn wait_event(&self, reason: &str, part: &str) {
        wait_until(&format!("an Event {reason}: {part}"), || {
            let events = api::list("Event", &self.ns, "");
            events.iter().any(|event| {
                event["involvedObject"]["name"] == self.name
                    && event["reason"] == reason
                    && text(event, &["message"]).contains(part)
            })
        });
    }

    #[track_caller]
    pub fn wait_gone(&self) {
        let kinds = [
            "ServiceAccount",
            "ConfigMap",
            "Deployment",
            "DaemonSet",
            "Service",
            "ReplicaSet",
            "ControllerRevision",
            "Pod",
        ];
        wait_until("the proxy to be removed", || {
            kinds.iter().all(|kind| self.all(kind).is_empty())
        });
    }

    pub fn address(&self) -> String {
        text(&self.get()["status"]["addresses"][0], &["value"]).into()
    }

    /// `target` is a path, or a host and a path.
    pub fn request(&self, target: &str) -> http::Response {
        http::get(&self.address(), 80, target, &[])
    }

    #[track_caller]
    pub fn wait_status(&self, target: &str, status: u16) {
        wait_until(&format!("{target} to answer {status}"), || {
            self.request(target).status == status
        });
    }

    #[track_caller]
    pub fn wait_backend(&self, target: &str, pod: &str) {
        wait_until(&format!("{target} to reach {pod}"), || {
            self.request(target).json()["pod"] == pod
        });
    }

    #[track_caller]
    pub fn wait_serving(&self) {
        self.wait_reason("Programmed", "Programmed");
        self.wait_reason("Provisioned", "Provisioned");
        // Each pod learns of the backend separately.
        for pod in self.all("Pod").iter().filter(|pod| api::is_ready(pod)) {
            wait_until("the pod to serve", || {
                http::get(text(pod, &["status", "podIP"]), 10080, "/", &[]).status == 200
            });
        }
        self.wait_status("/", 200);
    }

    /// The conditions that a route or policy has for this Gateway.
    #[track_caller]
    pub fn wait_entry(&self, kind: &str, name: &str, r#type: &str, reason: &str) -> String {
        wait_for(&format!("{type} of {kind} {name} to be {reason}"), || {
            let object = api::get(kind, &self.ns, name);
            let entries = items(&object["status"]["parents"])
                .iter()
                .chain(items(&object["status"]["ancestors"]));
            let mut found = entries
                .filter(|entry| {
                    entry["parentRef"]["name"] == self.name
                        || entry["ancestorRef"]["name"] == self.name
                })
                .map(|entry| condition(entry, r#type));
            found
                .find(|found| {
                    found["reason"] == reason
                        && found["observedGeneration"] == object["metadata"]["generation"]
                })
                .map(|found| text(found, &["message"]).into())
        })
    }
}
