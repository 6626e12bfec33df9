//! Backs up and restores objects as Velero does: labels and annotations are kept, and UIDs, owners,
//! status and allocations are not. An object that exists already is left as it is.

use gatewright::model::json::{items_mut, remove};
use serde_json::{Value, json};

use crate::{api, merged, text};

/// Generated objects first, and the Gateway last.
const KINDS: [&str; 12] = [
    "Secret",
    "ServiceAccount",
    "ConfigMap",
    "Pod",
    "ReplicaSet",
    "Deployment",
    "Service",
    "HorizontalPodAutoscaler",
    "PodDisruptionBudget",
    "EnvoyProxy",
    "HTTPRoute",
    "Gateway",
];

/// All of a namespace but what Kubernetes or the chart would make again.
pub fn take(namespace: &str) -> Vec<Value> {
    let mut objects = Vec::new();
    for kind in KINDS {
        for object in api::list(
            kind,
            namespace,
            "app.kubernetes.io/name!=gatewright,owner!=helm",
        ) {
            if !["default", "kube-root-ca.crt"].contains(&api::name(&object))
                && object["metadata"]["deletionTimestamp"].is_null()
            {
                objects.push(api::object(
                    kind,
                    namespace,
                    api::name(&object),
                    portable(object.clone()),
                ));
            }
        }
    }
    objects
}

fn portable(object: Value) -> Value {
    let metadata = json!({ "labels": object["metadata"]["labels"], "annotations": object["metadata"]["annotations"] });
    let mut object = merged(
        merged(object, json!({ "metadata": null, "status": null })),
        json!({ "metadata": metadata }),
    );
    for field in ["nodeName", "clusterIP", "clusterIPs", "healthCheckNodePort"] {
        remove(&mut object, &["spec", field]);
    }
    for port in items_mut(&mut object, "/spec/ports") {
        remove(port, &["nodePort"]);
    }
    object
}

/// Returns the objects that it created.
#[track_caller]
pub fn restore(objects: &[Value]) -> Vec<Value> {
    let mut created = Vec::new();
    for object in objects {
        let collection = api::path(
            text(object, &["kind"]),
            text(object, &["metadata", "namespace"]),
            "",
        );
        match api::call(
            "POST",
            &format!("{collection}?fieldManager=restore"),
            "json",
            object,
        ) {
            Ok(stored) => created.push(stored),
            Err((409, _)) => {}
            // A pod that comes before its ServiceAccount.
            Err((403, _)) if object["kind"] == "Pod" => {}
            Err(error) => panic!("cannot restore {}: {error:?}", api::url_of(object)),
        }
    }
    created
}
