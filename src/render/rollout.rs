//! The rollout strategy: a new pod is ready before an old one stops, wherever the two can run
//! together.

use serde_json::{Value, json};

use crate::{
    api::{Kind, LabelSelector, Labels, parse},
    json::{get, items, map_at},
};

/// Whether a new pod cannot start on a node that has an old one.
pub fn needs_own_node(template: &Value) -> bool {
    binds_host_ports(template) || has_anti_affinity_to_itself(template)
}

fn binds_host_ports(template: &Value) -> bool {
    let mut ports = items(&template["spec"]["containers"])
        .iter()
        .flat_map(|container| items(&container["ports"]));
    template["spec"]["hostNetwork"] == true || ports.any(|port| !port["hostPort"].is_null())
}

/// Whether required anti-affinity keeps a new pod away from an old one.
fn has_anti_affinity_to_itself(template: &Value) -> bool {
    let labels: Labels = parse(&template["metadata"]["labels"], "").unwrap_or_default();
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
            && parse::<LabelSelector>(&term["labelSelector"], "")
                .is_ok_and(|selector| selector.matches(&labels))
    })
}

/// Spells out both limits: a default that the server filled in would block a later switch of type.
pub fn complete_strategy(
    strategy: &mut Value,
    kind: Kind,
    needs_own_node: bool,
    least_replicas: i64,
) {
    let r#type = map_at(strategy, &[])
        .entry("type")
        .or_insert("RollingUpdate".into());
    if *r#type != "RollingUpdate" {
        return;
    }
    let limits = map_at(strategy, &["rollingUpdate"]);
    let allows_unavailable = limits
        .get("maxUnavailable")
        .is_some_and(|limit| !is_zero(limit));
    let default_surge = if kind == Kind::Deployment {
        json!("25%")
    } else if needs_own_node || allows_unavailable {
        // A DaemonSet may have only one of the two limits above zero.
        json!(0)
    } else {
        json!(1)
    };
    let surge = limits.entry("maxSurge").or_insert(default_surge);

    let default_unavailable = if is_zero(surge) {
        json!(1)
    } else if kind == Kind::Deployment && needs_own_node {
        // With no spare node an old pod has to go first. 25% rounds down, which spares a lone pod
        // but would also stall two or three.
        match least_replicas {
            2 | 3 => json!(1),
            _ => json!("25%"),
        }
    } else {
        json!(0)
    };
    limits
        .entry("maxUnavailable")
        .or_insert(default_unavailable);
}

fn is_zero(limit: &Value) -> bool {
    *limit == 0 || *limit == "0%"
}
