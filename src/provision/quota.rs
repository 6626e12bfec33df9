//! At quota, a dry-run create is refused although the delete before the real one would make room.

use serde_json::Value;

use crate::{api::units::quantity, json::items};

/// Whether the create that `refusal` is about would fit once `live` is gone.
pub fn fits_without(live: &Value, refusal: &str) -> bool {
    let amounts = |label: &str| -> Option<Vec<(&str, f64)>> {
        let list = refusal
            .split_once("exceeded quota")?
            .1
            .split_once(label)?
            .1
            .split(", ")
            .next()?;
        list.split(',')
            .map(|entry| {
                entry
                    .split_once('=')
                    .and_then(|(resource, amount)| Some((resource, quantity(&amount.into())?)))
            })
            .collect()
    };
    let freed = |resource: &str| match resource {
        "services.loadbalancers" => f64::from(live["spec"]["type"] == "LoadBalancer"),
        "services.nodeports" => items(&live["spec"]["ports"])
            .iter()
            .filter(|port| port["nodePort"].is_number())
            .count() as f64,
        _ => 1.0,
    };
    let (Some(requested), Some(used), Some(limited)) = (
        amounts("requested: "),
        amounts("used: "),
        amounts("limited: "),
    ) else {
        return false;
    };
    requested.iter().zip(used).zip(limited).all(
        |(((resource, requested), (_, used)), (_, limit))| {
            used - freed(resource) + requested <= limit
        },
    )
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
