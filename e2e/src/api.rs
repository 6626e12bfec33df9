//! The API server as the cluster's administrator, with blocking calls.

use std::sync::LazyLock;

use gatewright::api::Kind;
use serde_json::{Value, json};
use tokio::runtime::{Builder, Runtime};

use crate::{items, text};

pub static RUNTIME: LazyLock<&Runtime> = LazyLock::new(|| {
    let runtime: &Runtime = Box::leak(Box::new(
        Builder::new_current_thread().enable_all().build().unwrap(),
    ));
    std::thread::spawn(|| runtime.block_on(std::future::pending::<()>()));
    runtime
});

pub static CLIENT: LazyLock<kube::Client> = LazyLock::new(|| {
    crate::setting("E2E_TAG");
    RUNTIME
        .handle()
        .block_on(kube::Client::try_default())
        .expect("a kubeconfig")
});

/// The API version, the plural, and whether it is namespaced.
fn resource(kind: &str) -> (String, String, bool) {
    if let Some(known) = Kind::ALL.iter().find(|known| known.name() == kind) {
        return (
            known.api_version(),
            known.plural().into(),
            known.is_namespaced(),
        );
    }
    let (version, namespaced) = match kind {
        "CustomResourceDefinition" => ("apiextensions.k8s.io/v1", false),
        "FlowSchema" | "PriorityLevelConfiguration" => ("flowcontrol.apiserver.k8s.io/v1", false),
        "ClusterRole" | "ClusterRoleBinding" => ("rbac.authorization.k8s.io/v1", false),
        "ResourceQuota" => ("v1", true),
        _ if kind.starts_with("MutatingAdmission") => {
            ("admissionregistration.k8s.io/v1beta1", false)
        }
        _ if kind.starts_with("Validating") => ("admissionregistration.k8s.io/v1", false),
        _ => panic!("unknown kind {kind}"),
    };
    (
        version.into(),
        format!("{}s", kind.to_lowercase()).replace("policys", "policies"),
        namespaced,
    )
}

/// With an empty name, the collection.
pub fn path(kind: &str, namespace: &str, name: &str) -> String {
    let (version, plural, namespaced) = resource(kind);
    let root = if version == "v1" { "api" } else { "apis" };
    let scope = if namespaced && !namespace.is_empty() {
        format!("/namespaces/{namespace}")
    } else {
        String::new()
    };
    format!("/{root}/{version}{scope}/{plural}/{name}")
        .trim_end_matches('/')
        .into()
}

pub type Answer = Result<Value, (u16, String)>;

pub async fn send(method: &str, url: &str, content_type: &str, body: &Value) -> Answer {
    let body = if body.is_null() {
        Vec::new()
    } else {
        body.to_string().into_bytes()
    };
    let request = http::Request::builder()
        .method(method)
        .uri(url)
        .header("content-type", format!("application/{content_type}"))
        .body(body)
        .unwrap();
    match CLIENT.request_text(request).await {
        Ok(text) => Ok(serde_json::from_str(&text).unwrap_or(Value::String(text))),
        Err(kube::Error::Api(status)) => Err((status.code, status.message)),
        Err(other) => Err((0, other.to_string())),
    }
}

pub fn call(method: &str, url: &str, content_type: &str, body: &Value) -> Answer {
    LazyLock::force(&CLIENT);
    RUNTIME
        .handle()
        .block_on(send(method, url, content_type, body))
}

/// Null if it does not exist.
#[track_caller]
pub fn get(kind: &str, namespace: &str, name: &str) -> Value {
    match call("GET", &path(kind, namespace, name), "json", &Value::Null) {
        Err((404, _)) => Value::Null,
        answer => answer.unwrap(),
    }
}

#[track_caller]
pub fn list(kind: &str, namespace: &str, labels: &str) -> Vec<Value> {
    let url = format!(
        "{}?labelSelector={}",
        path(kind, namespace, ""),
        labels.replace('=', "%3D")
    );
    items(&call("GET", &url, "json", &Value::Null).unwrap()["items"]).to_vec()
}

pub fn object(kind: &str, namespace: &str, name: &str, body: Value) -> Value {
    let (version, _, namespaced) = resource(kind);
    crate::merged(
        body,
        json!({ "apiVersion": version, "kind": kind, "metadata": { "name": name, "namespace": namespaced.then_some(namespace) } }),
    )
}

pub fn url_of(object: &Value) -> String {
    path(
        text(object, &["kind"]),
        text(object, &["metadata", "namespace"]),
        text(object, &["metadata", "name"]),
    )
}

pub fn try_apply(manager: &str, object: &Value) -> Answer {
    call(
        "PATCH",
        &format!("{}?fieldManager={manager}&force=true", url_of(object)),
        "apply-patch+yaml",
        object,
    )
}

#[track_caller]
pub fn apply(kind: &str, namespace: &str, name: &str, body: Value) -> Value {
    try_apply("test", &object(kind, namespace, name, body)).unwrap()
}

pub fn try_patch(kind: &str, namespace: &str, name: &str, patch: Value) -> Answer {
    call(
        "PATCH",
        &format!("{}?fieldManager=someone", path(kind, namespace, name)),
        "merge-patch+json",
        &patch,
    )
}

#[track_caller]
pub fn patch(kind: &str, namespace: &str, name: &str, patch: Value) -> Value {
    try_patch(kind, namespace, name, patch).unwrap()
}

#[track_caller]
pub fn delete(kind: &str, namespace: &str, name: &str) {
    match call("DELETE", &path(kind, namespace, name), "json", &Value::Null) {
        Err((404, _)) => {}
        answer => drop(answer.unwrap()),
    }
}

pub fn name(object: &Value) -> &str {
    text(object, &["metadata", "name"])
}

pub fn logs(pod: &Value) -> String {
    let url = format!(
        "{}/log",
        path("Pod", text(pod, &["metadata", "namespace"]), name(pod))
    );
    call("GET", &url, "json", &Value::Null)
        .map(|log| log.as_str().map_or(log.to_string(), str::to_owned))
        .unwrap_or_default()
}

pub fn is_ready(pod: &Value) -> bool {
    crate::condition(&pod["status"], "Ready")["status"] == "True"
        && pod["metadata"]["deletionTimestamp"].is_null()
}
