//! The fields of Envoy Gateway's kinds: those of our CRDs, and what these leave out.

use super::{
    gateway_api::{label_selector, local_reference, namespaces, reference, target},
    shape::{Shape, fields},
};
use crate::{api::Kind, crds, features::BACKEND_SETTINGS};

pub fn specs() -> Vec<(Kind, Shape)> {
    let mut specs = Vec::new();
    let mut settings = Shape::empty();
    for (kind, definition) in crds::all() {
        let schema = &definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        let spec = Shape::of_schema(&schema["properties"]["spec"]);
        let spec = spec.map(&|name, shape| completed(kind, name, shape));
        if kind == Kind::BackendTrafficPolicy {
            for name in BACKEND_SETTINGS {
                settings = settings.with(name, spec.field(name).cloned().unwrap_or(Shape::Any));
            }
        }
        specs.push((kind, spec));
    }
    let with_settings = |name: &str, shape| match name {
        "backendSettings" => settings.clone(),
        _ => shape,
    };
    specs
        .into_iter()
        .map(|(kind, spec)| (kind, spec.map(&with_settings)))
        .collect()
}

/// Spells out a field that our CRD takes whole, or adds the parts that we do not implement.
fn completed(kind: Kind, name: &str, shape: Shape) -> Shape {
    match (name, shape) {
        ("targetRef" | "targetRefs", Shape::Any) => target(),
        ("targetSelectors", Shape::Any) => label_selector()
            .with("group kind", Shape::Any)
            .with("namespaces", namespaces()),
        ("valueRef", Shape::Any) => local_reference(),
        // Unlike any other `valueRef`, it may be in another namespace.
        ("credential", shape) => shape.with("valueRef", reference()),
        (
            "caCertificateRefs" | "clientIDRef" | "clientSecret" | "credentialRefs" | "refs"
            | "users",
            Shape::Any,
        ) => reference(),
        ("connection", shape) => shape.with("socketBufferLimit", Shape::Any),
        ("loadBalancer", shape) => shape.with("dynamicModule", fields("config lbPolicyName name")),
        ("path", shape) if kind == Kind::BackendTrafficPolicy => {
            shape.with("replacePrefixMatch", Shape::Any)
        }
        (_, shape) => shape,
    }
}
