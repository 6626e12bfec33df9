//! What holding an object costs its namespace.

use serde_json::Value;

use super::budget::{Claim, Tier};
use crate::{
    api::{Kind, Meta, backend::Material, size},
    policy::has_large_targets,
};

/// What a JSON object takes up in a tree, as an EnvoyProxy's patches are held while it is in use.
const TREE_NODE: usize = 650;
/// An EnvoyProxy with this many is still ordinary, so that start-up reads few of them twice.
const ORDINARY_NODES: usize = 128;

/// `None` for an ordinary object, and for the kinds that belong to the cluster's administrator or
/// that Gateway API keeps small.
pub fn of_object(kind: Kind, object: &Value) -> Option<Claim> {
    let spec = &object["spec"];
    match kind {
        Kind::EnvoyProxy => {
            let tree = nodes(spec).saturating_sub(ORDINARY_NODES) * TREE_NODE;
            claim(Tier::Parameters, size::decoded(spec) + tree)
        }
        Kind::Service | Kind::Backend | Kind::HTTPRouteFilter => {
            claim(Tier::Always, size::decoded(spec))
        }
        // The API server bounds the endpoints, of which only an address is held.
        Kind::EndpointSlice => claim(Tier::Always, size::decoded(&object["ports"])),
        _ if Kind::POLICIES.contains(&kind) => {
            // Targets are needed to learn whether a body is; a BackendTLSPolicy is never compiled.
            let is_body = kind != Kind::BackendTLSPolicy && !has_large_targets(spec);
            let tier = if is_body {
                Tier::PolicyBody
            } else {
                Tier::Always
            };
            claim(tier, size::decoded(spec))
        }
        _ if matches!(kind, Kind::Gateway | Kind::ListenerSet) || Kind::ROUTES.contains(&kind) => {
            claim(Tier::Always, Meta::of(object).size() + size::decoded(spec))
        }
        _ => None,
    }
}

pub fn of_material(material: &Material) -> Option<Claim> {
    let tls = [&material.certificate, &material.key, &material.ca];
    let others = material.others.iter().flat_map(<[_; 2]>::from);
    let bytes = size::of_text(tls.into_iter().flatten().chain(others));
    let binary = material
        .binary
        .iter()
        .map(|(key, value)| key.len() + value.len());
    let staple = material.staple.as_ref().map_or(0, Vec::len);
    claim(Tier::Material, bytes + binary.sum::<usize>() + staple)
}

/// Only the excess counts, so that one more byte never costs a whole object's size.
fn claim(tier: Tier, size: usize) -> Option<Claim> {
    let bytes = size.saturating_sub(size::ORDINARY);
    (bytes > 0).then_some(Claim { tier, bytes })
}

fn nodes(value: &Value) -> usize {
    match value {
        Value::Object(fields) => 1 + fields.values().map(nodes).sum::<usize>(),
        Value::Array(items) => items.iter().map(nodes).sum(),
        _ => 0,
    }
}
