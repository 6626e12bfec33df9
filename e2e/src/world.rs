//! One test's namespaces, and the objects that it puts in them.

use std::cell::RefCell;

use gatewright::{api::ObjectKey, model::ProxyId};
use serde_json::{Value, json};

use crate::{Gateway, api, items, wait_until};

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
