//! One test's namespaces, and the Gateways in them.

use std::{cell::RefCell, collections::BTreeSet};

use gatewright::{api::ObjectKey, model::ProxyId};
use serde_json::{Value, json};

use crate::{api, http, items, text, uid, wait_for, wait_until};

/// JSON merge, in which null removes.
pub fn merged(mut base: Value, patch: Value) -> Value {
    let Value::Object(fields) = patch else {
        return patch;
    };
    let map = gatewright::model::json::map_at(&mut base, &[]);
    for (field, value) in fields {
        let old = map.remove(&field).unwrap_or_default();
        map.extend((!value.is_null()).then(|| (field, merged(old, value))));
    }
    base
}

pub fn condition<'a>(status: &'a Value, r#type: &str) -> &'a Value {
    items(&status["conditions"])
        .iter()
        .find(|condition| condition["type"] == r#type)
        .unwrap_or(&Value::Null)
}

pub struct World {
    /// The tenant's namespace. It also names the GatewayClass.
    pub ns: String,
    /// The controller's namespace.
    pub system: String,
    pub(crate) values: RefCell<Value>,
    /// Cluster-scoped objects to delete at the end.
    owned: RefCell<Vec<(String, String)>>,
}

impl World {
    pub fn new(name: &str) -> Self {
        Self::with(name, |_| json!({}))
    }

    /// `values` go on top of the chart's.
    pub fn with(name: &str, values: impl FnOnce(&World) -> Value) -> Self {
        let world = Self::uninstalled(name);
        world.install(values(&world));
        world
    }

    pub fn uninstalled(name: &str) -> Self {
        Self::named(&format!("{name}-{}", std::process::id()))
    }

    /// Uninstalled, with exactly this namespace.
    pub fn named(ns: &str) -> Self {
        let world = Self {
            system: format!("{ns}-sys"),
            ns: ns.into(),
            values: RefCell::default(),
            owned: RefCell::default(),
        };
        world.namespace(&world.ns);
        world.namespace(&world.system);
        // So every test also shows that the controller's pods meet this level.
        api::patch(
            "Namespace",
            "",
            &world.system,
            json!({ "metadata": { "labels": { "pod-security.kubernetes.io/enforce": "restricted" } } }),
        );
        world
    }

    /// Applies a cluster-scoped object that is deleted with the world.
    pub fn own(&self, kind: &str, name: &str, body: Value) -> Value {
        self.owned.borrow_mut().push((kind.into(), name.into()));
        api::apply(kind, "", name, body)
    }

    pub fn namespace(&self, name: &str) -> String {
        self.own("Namespace", name, json!({}));
        wait_until("the default ServiceAccount", || {
            !api::get("ServiceAccount", name, "default").is_null()
        });
        name.into()
    }

    #[track_caller]
    pub fn apply(&self, kind: &str, name: &str, body: Value) -> Value {
        api::apply(kind, &self.ns, name, body)
    }

    #[track_caller]
    pub fn get(&self, kind: &str, name: &str) -> Value {
        api::get(kind, &self.ns, name)
    }

    #[track_caller]
    pub fn patch(&self, kind: &str, name: &str, patch: Value) -> Value {
        api::patch(kind, &self.ns, name, patch)
    }

    pub fn delete(&self, kind: &str, name: &str) {
        api::delete(kind, &self.ns, name);
    }

    #[track_caller]
    pub fn kubectl(&self, arguments: &str, input: &str) -> String {
        crate::run(
            "kubectl",
            &[
                &["--namespace", &self.ns][..],
                &arguments.split(' ').collect::<Vec<_>>(),
            ]
            .concat(),
            input,
        )
    }

    /// An echo server behind a Service: HTTP on port 80, and HTTP/2 on 81. It answers with its
    /// pod's name.
    pub fn backend_in(&self, namespace: &str, service: &str, pod: &str) {
        let container = json!({
            "name": "echo",
            "image": "localhost/echo:e2e",
            "env": [{ "name": "POD_NAME", "value": pod }],
            "readinessProbe": { "tcpSocket": { "port": 3000 }, "periodSeconds": 1, "timeoutSeconds": 10, "failureThreshold": 60 },
            "securityContext": { "runAsUser": 1000, "runAsNonRoot": true, "allowPrivilegeEscalation": false, "capabilities": { "drop": ["ALL"] }, "seccompProfile": { "type": "RuntimeDefault" } },
        });
        api::apply(
            "Pod",
            namespace,
            pod,
            json!({ "metadata": { "labels": { "app": service } }, "spec": { "containers": [container], "terminationGracePeriodSeconds": 1 } }),
        );
        let ports = json!([{ "name": "http", "port": 80, "targetPort": 3000 }, { "name": "h2c", "port": 81, "targetPort": 3001, "appProtocol": "kubernetes.io/h2c" }]);
        api::apply(
            "Service",
            namespace,
            service,
            json!({ "spec": { "selector": { "app": service }, "ports": ports } }),
        );
    }

    pub fn backend(&self, name: &str) {
        self.backend_in(&self.ns, name, name);
    }

    /// A handle only: nothing is created.
    pub fn gateway(&self, name: &str) -> Gateway {
        self.gateway_in(&self.ns, name)
    }

    pub fn gateway_in(&self, namespace: &str, name: &str) -> Gateway {
        let id = ProxyId::Gateway(ObjectKey::new(namespace, name));
        let home = if self.values.borrow()["proxyNamespace"] == "controller" {
            &self.system
        } else {
            namespace
        };
        Gateway {
            ns: namespace.into(),
            name: name.into(),
            class: self.ns.clone(),
            home: home.into(),
            proxy: id.hashed_name(),
            labels: id.label_selector(),
        }
    }

    /// Gateway `eg`, with these parameters, serving a route to the backend `echo`.
    pub fn serving(&self, parameters: Value) -> Gateway {
        self.backend("echo");
        let gateway = self.gateway("eg");
        gateway.set_parameters(parameters);
        gateway.apply(json!({}));
        gateway.route("echo", json!({}));
        gateway.wait_serving();
        gateway
    }

    fn dump(&self) {
        for pod in api::list("Pod", &self.system, "").iter().chain(&api::list(
            "Pod",
            &self.ns,
            "app.kubernetes.io/name=envoy",
        )) {
            let log = api::logs(pod);
            let shown = if pod["metadata"]["namespace"] == self.system {
                200
            } else {
                10
            };
            let lines: Vec<_> = log
                .lines()
                .filter(|line| !line.starts_with('{'))
                .map(|line| &line[..line.floor_char_boundary(400)])
                .collect();
            eprintln!(
                "--- pod {} (ready: {})\n{}",
                api::name(pod),
                api::is_ready(pod),
                lines[lines.len().saturating_sub(shown)..].join("\n")
            );
        }
        for gateway in api::list("Gateway", &self.ns, "") {
            let failing: Vec<_> = items(&gateway["status"]["conditions"])
                .iter()
                .filter(|condition| condition["status"] != "True")
                .map(|condition| &condition["message"])
                .collect();
            eprintln!("--- Gateway {}: {failing:?}", api::name(&gateway));
        }
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.dump();
        }
        api::delete("Deployment", &self.system, "gatewright");
        api::delete("GatewayClass", "", &self.ns);
        for grant in
            ["cluster", "watched"].map(|purpose| format!("{}:gatewright:{purpose}", self.system))
        {
            api::delete("ClusterRoleBinding", "", &grant);
            api::delete("ClusterRole", "", &grant);
        }
        self.owned
            .take()
            .iter()
            .rev()
            .for_each(|(kind, name)| api::delete(kind, "", name));
    }
}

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
