//! `gatewright status`: one row for each Gateway, from what the cluster says.

use anyhow::Context;
use serde::Serialize;
use serde_json::Value;

use super::cluster;
use crate::{
    api::{Kind, ObjectKey},
    client::Client,
    json::{annotation, items, text, uid},
    model::{Condition, ProxyId, keys},
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    #[serde(flatten)]
    pub key: ObjectKey,
    pub addresses: Vec<String>,
    pub ready_replicas: i64,
    pub replicas: i64,
    pub blocked_by: Vec<String>,
}

pub async fn gateways(client: &Client, namespace: &str) -> anyhow::Result<Vec<Row>> {
    cluster::require_gateway_api(client).await?;
    let gateways = client
        .list(Kind::Gateway, namespace, None)
        .await
        .context("cannot list gateways")?;
    let classes = client
        .list(Kind::GatewayClass, "", None)
        .await
        .unwrap_or_default();
    let installations = cluster::installations(client, &[]).await?;
    let selector = ProxyId::selector_for_any();
    let mut workloads = Vec::new();
    for kind in [Kind::Deployment, Kind::DaemonSet] {
        // Proxies may run in the controller's namespace, which a tenant cannot list.
        let listed = match client
            .list(kind, "", Some(("labelSelector", &selector)))
            .await
        {
            Err(error) if error.code() == 403 => {
                client
                    .list(kind, namespace, Some(("labelSelector", &selector)))
                    .await
            }
            listed => listed,
        };
        workloads.extend(listed.with_context(|| format!("cannot list {}", kind.plural()))?);
    }
    let is_ours = |gateway: &&Value| {
        let class = classes
            .iter()
            .find(|class| class["metadata"]["name"] == gateway["spec"]["gatewayClassName"]);
        class.is_none_or(|class| {
            installations
                .iter()
                .any(|ours| class["spec"]["controllerName"] == *ours.controller_name)
        }) || condition(&gateway["status"], Condition::PROVISIONED).is_some()
    };
    Ok(gateways
        .iter()
        .filter(is_ours)
        .map(|gateway| row(gateway, &workloads))
        .collect())
}

fn condition<'a>(status: &'a Value, r#type: &str) -> Option<&'a Value> {
    items(&status["conditions"])
        .iter()
        .find(|condition| condition["type"] == r#type)
}

fn row(gateway: &Value, workloads: &[Value]) -> Row {
    let fleet = ProxyId::Fleet(text(gateway, &["spec", "gatewayClassName"]).into());
    let own: Vec<_> = workloads
        .iter()
        .filter(|workload| {
            annotation(workload, keys::OWNER) == uid(gateway)
                || ProxyId::of(workload).as_ref() == Some(&fleet)
        })
        .collect();
    let total = |pointers: [&str; 2]| {
        own.iter()
            .filter_map(|workload| {
                pointers
                    .iter()
                    .find_map(|pointer| workload.pointer(pointer)?.as_i64())
            })
            .sum()
    };
    let status = &gateway["status"];
    let say = |condition: &Value| {
        format!(
            "{}: {}",
            text(condition, &["reason"]),
            text(condition, &["message"])
        )
    };
    let failing = [
        Condition::ACCEPTED,
        Condition::PROVISIONED,
        Condition::PROGRAMMED,
    ]
    .into_iter()
    .filter_map(|r#type| condition(status, r#type));
    let mut blocked_by: Vec<_> = failing
        .filter(|condition| condition["status"] != "True")
        .take(1)
        .map(say)
        .collect();
    for listener in items(&status["listeners"]) {
        let is_trouble = |condition: &&Value| {
            (condition["status"] == "True") == (condition["type"] == Condition::LOCKED)
        };
        let trouble = [
            Condition::ACCEPTED,
            Condition::RESOLVED_REFS,
            Condition::LOCKED,
        ]
        .into_iter()
        .filter_map(|r#type| condition(listener, r#type))
        .find(is_trouble);
        blocked_by.extend(trouble.map(|condition| {
            format!("listener {}: {}", text(listener, &["name"]), say(condition))
        }));
    }
    Row {
        key: ObjectKey::of(gateway),
        addresses: items(&status["addresses"])
            .iter()
            .map(|address| text(address, &["value"]).to_owned())
            .collect(),
        ready_replicas: total(["/status/readyReplicas", "/status/numberReady"]),
        replicas: total(["/spec/replicas", "/status/desiredNumberScheduled"]),
        blocked_by,
    }
}
