//! The HorizontalPodAutoscaler and the PodDisruptionBudget.

use serde_json::json;

use super::{
    inputs::Inputs,
    object::{self, Section},
    outputs::Desired,
};
use crate::{
    api::{
        Kind,
        envoy_proxy::{Hpa, Pdb},
    },
    field_error::FieldError,
    json::set,
    merge::Work,
};

/// Those of the two that the settings ask for.
pub fn build(
    inputs: &Inputs,
    workload_name: &str,
    work: &mut Work,
) -> Result<Vec<Desired>, FieldError> {
    let kubernetes = inputs.settings.kubernetes();
    let mut objects = Vec::new();
    if let Some(hpa) = &kubernetes.envoy_hpa {
        objects.push(autoscaler(inputs, hpa, workload_name, work)?);
    }
    if let Some(pdb) = &kubernetes.envoy_pdb {
        objects.push(disruption_budget(inputs, pdb, work)?);
    }
    Ok(objects)
}

fn autoscaler(
    inputs: &Inputs,
    hpa: &Hpa,
    workload_name: &str,
    work: &mut Work,
) -> Result<Desired, FieldError> {
    let metrics = if hpa.metrics.is_null() {
        &json!([{
            "type": "Resource",
            "resource": {
                "name": "cpu",
                "target": { "type": "Utilization", "averageUtilization": 80 },
            },
        }])
    } else {
        &hpa.metrics
    };
    let body = json!({ "spec": {
        "minReplicas": hpa.min_replicas,
        "maxReplicas": hpa.max_replicas,
        "metrics": metrics,
        "behavior": hpa.behavior,
    }});
    let section = Section {
        field: "envoyHpa",
        name: hpa.name.as_deref(),
        patch: hpa.patch.as_ref(),
    };
    let mut desired = object::build(inputs, Kind::HorizontalPodAutoscaler, &section, body, work)?;
    let target = json!({ "apiVersion": "apps/v1", "kind": "Deployment", "name": workload_name });
    set(&mut desired.object, &["spec", "scaleTargetRef"], target);
    Ok(desired)
}

fn disruption_budget(inputs: &Inputs, pdb: &Pdb, work: &mut Work) -> Result<Desired, FieldError> {
    let body = json!({ "spec": {
        "minAvailable": pdb.min_available,
        "maxUnavailable": pdb.max_unavailable,
    }});
    let section = Section {
        field: "envoyPDB",
        name: pdb.name.as_deref(),
        patch: pdb.patch.as_ref(),
    };
    let mut desired = object::build(inputs, Kind::PodDisruptionBudget, &section, body, work)?;
    let selector = json!({ "matchLabels": inputs.blueprint.id.labels() });
    set(&mut desired.object, &["spec", "selector"], selector);
    Ok(desired)
}
