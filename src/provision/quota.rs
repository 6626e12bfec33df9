//! At quota, a dry-run create is refused although the delete before the real one would make room.

use serde_json::Value;

use crate::{api::units::quantity, json::items};

/// Whether the create that `refusal` is about would fit once `live` is gone.
pub fn fits_without(live: &Value, refusal: &str) -> bool {
    let (Some(requested), Some(used), Some(limited)) = (
        amounts(refusal, "requested: "),
        amounts(refusal, "used: "),
        amounts(refusal, "limited: "),
    ) else {
        return false;
    };
    // The three lists name the same resources, in the same order.
    requested
        .iter()
        .zip(used)
        .zip(limited)
        .all(|((requested, used), limit)| {
            used.quantity - freed(live, requested.resource) + requested.quantity <= limit.quantity
        })
}

struct Amount<'a> {
    resource: &'a str,
    quantity: f64,
}

/// The list after `label` in a message such as
/// `exceeded quota: q, requested: a=1,b=1, used: a=5,b=1, limited: a=5,b=1`.
fn amounts<'a>(refusal: &'a str, label: &str) -> Option<Vec<Amount<'a>>> {
    let (_, details) = refusal.split_once("exceeded quota")?;
    let (_, after_label) = details.split_once(label)?;
    let mut amounts = Vec::new();
    for entry in after_label.split(", ").next()?.split(',') {
        let (resource, amount) = entry.split_once('=')?;
        amounts.push(Amount {
            resource,
            quantity: quantity(&amount.into())?,
        });
    }
    Some(amounts)
}

/// How much of a resource the delete of `live` frees.
fn freed(live: &Value, resource: &str) -> f64 {
    match resource {
        "services.loadbalancers" if live["spec"]["type"] != "LoadBalancer" => 0.0,
        "services.nodeports" => {
            let ports = items(&live["spec"]["ports"]).iter();
            let count = ports.filter(|port| port["nodePort"].is_number()).count();
            u32::try_from(count).map_or(0.0, f64::from)
        }
        _ => 1.0,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn the_delete_must_free_enough() {
        let fits = |r#type: &str, used: u32, limit: u32| {
            let amounts = format!(
                "requested: services=1,services.loadbalancers=1, used: services=5,services.loadbalancers={used}"
            );
            let refusal = format!(
                "forbidden: exceeded quota: q, {amounts}, limited: services=5,services.loadbalancers={limit}"
            );
            super::fits_without(&json!({ "spec": { "type": r#type } }), &refusal)
        };
        assert_eq!(
            [
                fits("LoadBalancer", 1, 1),
                fits("LoadBalancer", 1, 0),
                fits("ClusterIP", 1, 1)
            ],
            [true, false, false]
        );
        assert!(!super::fits_without(&json!({}), "forbidden"));
    }
}
