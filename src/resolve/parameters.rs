//! From `parametersRef` to checked settings.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use serde_json::{Value, json};

use super::{dependencies::Input, reader::Reader};
use crate::{
    api::{
        Kind, ObjectKey, Reference,
        gateway::{Gateway, GatewayClass},
    },
    flags::{Installation, Placement},
    json::map_at,
    merge,
    model::{Condition, Problem, Settings, reason},
};

/// Rejects settings that cannot be rendered. It is passed in because rendering comes after this module.
pub type Check = fn(&Installation, &Settings) -> Result<(), String>;

/// Checks each distinct spec once, and shares the result between Gateways.
pub struct Interner {
    check: Check,
    known: HashMap<String, Weak<Settings>>,
}

impl Interner {
    pub fn new(check: Check) -> Self {
        Self {
            check,
            known: HashMap::new(),
        }
    }

    pub fn settings(
        &mut self,
        installation: &Installation,
        spec: &Value,
    ) -> Result<Arc<Settings>, String> {
        let source = spec.to_string();
        if let Some(settings) = self.known.get(&source).and_then(Weak::upgrade) {
            return Ok(settings);
        }
        let settings = Arc::new(Settings::for_installation(spec, installation)?);
        (self.check)(installation, &settings)?;
        self.known.retain(|_, settings| settings.strong_count() > 0);
        self.known.insert(source, Arc::downgrade(&settings));
        Ok(settings)
    }
}

pub struct Layer {
    spec: Value,
    pub settings: Arc<Settings>,
    pub source: Option<ObjectKey>,
}

pub fn of_class(
    reader: &mut Reader,
    class: &GatewayClass,
    interner: &mut Interner,
) -> Result<Layer, Problem> {
    let invalid = |error| {
        Problem::new(
            reason::INVALID_PARAMETERS,
            format!(
                "GatewayClass {}: spec.parametersRef: {error}",
                class.meta.key
            ),
        )
    };
    let (spec, source) = match &class.spec.parameters_ref {
        Some(reference) => read(reader, reference, "default")
            .map(|(spec, key)| (spec, Some(key)))
            .map_err(invalid)?,
        None => (json!({}), None),
    };
    layer(
        reader,
        spec,
        source,
        (Kind::GatewayClass, &class.meta.key),
        interner,
    )
    .map_err(invalid)
}

pub fn of_gateway(
    reader: &mut Reader,
    gateway: &Gateway,
    base: Layer,
    interner: &mut Interner,
) -> Result<Layer, Problem> {
    let Some(reference) = &gateway.spec.infrastructure.parameters_ref else {
        return Ok(base);
    };
    let invalid = |error: String| {
        Problem::new(
            reason::INVALID_PARAMETERS,
            format!("spec.infrastructure.parametersRef: {error}"),
        )
    };
    if base.settings.spec.merge_gateways {
        return Err(invalid(
            "not allowed, because the class's Gateways share one fleet".into(),
        ));
    }
    if reader.installation.proxy_namespace == Placement::Controller
        && !reader.installation.allow_gateway_parameters
    {
        return Err(invalid("not allowed for a proxy in the controller's namespace; the installer can set allowGatewayParameters".into()));
    }
    let local = Reference {
        namespace: None,
        ..reference.clone()
    };
    let (own, key) = read(reader, &local, &gateway.meta.key.namespace).map_err(invalid)?;
    let mut spec = base.spec;
    match own["mergeType"].as_str() {
        Some("StrategicMerge") => merge::strategic(&mut spec, &own)
            .map_err(|error| invalid(format!("EnvoyProxy {key}: spec.{error}")))?,
        Some("JSONMerge") => json_patch::merge(&mut spec, &own),
        _ => spec = own.clone(),
    }
    // A merge would consume the nulls and directives that the Gateway's patches hold for later.
    for (field, section) in own["provider"]["kubernetes"]
        .as_object()
        .into_iter()
        .flatten()
    {
        let inherited = spec["provider"]["kubernetes"][field]["patch"]["value"].clone();
        if let Some(patch) = section["patch"].get("value") {
            crate::json::set(
                &mut spec,
                &["provider", "kubernetes", field, "patch", "value"],
                overlay(inherited, patch),
            );
        }
    }
    layer(
        reader,
        spec,
        Some(key),
        (Kind::Gateway, &gateway.meta.key),
        interner,
    )
    .map_err(invalid)
}

fn overlay(mut base: Value, top: &Value) -> Value {
    let Some(fields) = top.as_object() else {
        return top.clone();
    };
    let merged = map_at(&mut base, &[]);
    for (field, value) in fields {
        let below = merged.remove(field).unwrap_or_default();
        merged.insert(field.clone(), overlay(below, value));
    }
    base
}

fn layer(
    reader: &mut Reader,
    spec: Value,
    source: Option<ObjectKey>,
    user: (Kind, &ObjectKey),
    interner: &mut Interner,
) -> Result<Layer, String> {
    let result = interner.settings(reader.installation, &spec);
    let Some(key) = &source else {
        return result.map(|settings| Layer {
            spec,
            settings,
            source,
        });
    };
    let accepted = Condition::unless(
        Condition::ACCEPTED,
        result
            .as_ref()
            .err()
            .map(|error| Problem::new(reason::INVALID_PARAMETERS, error)),
    );
    let mut ignored = result
        .as_ref()
        .map(|settings| settings.ignored.clone())
        .unwrap_or_default();
    if user.0 == Kind::Gateway && spec["mergeGateways"] == true {
        ignored.push("spec.mergeGateways (only a class's EnvoyProxy can set it)".into());
    }
    let warning = Condition::ignoring(&ignored).map(|warning| Condition {
        r#type: "Warning",
        ..warning
    });
    reader.judge(
        (Kind::EnvoyProxy, key),
        user,
        [accepted].into_iter().chain(warning).collect(),
    );
    let settings = result.map_err(|error| format!("EnvoyProxy {key}: {error}"))?;
    Ok(Layer {
        spec,
        settings,
        source,
    })
}

fn read(
    reader: &mut Reader,
    reference: &Reference,
    default_namespace: &str,
) -> Result<(Value, ObjectKey), String> {
    if reference.kind_or(Kind::EnvoyProxy) != Some(Kind::EnvoyProxy) {
        return Err(format!(
            "must be an EnvoyProxy of group {}",
            Kind::EnvoyProxy.group()
        ));
    }
    let key = reference.key(default_namespace);
    reader.note(Input::Object(Kind::EnvoyProxy, &key));
    let mut spec = reader
        .store
        .parameters
        .get(&key)
        .ok_or_else(|| reader.absent(Kind::EnvoyProxy, &key))?
        .clone();
    fill_defaults(&mut spec, &key.namespace);
    Ok((spec, key))
}

/// The defaults that Envoy Gateway's CRD stores. They count as the user's values in a merge, so
/// they must be the same under either CRD, and in files.
fn fill_defaults(spec: &mut Value, namespace: &str) {
    map_at(spec, &["logging"])
        .entry("level")
        .or_insert(json!({ "default": "warn" }));
    if let Some(service) = spec
        .pointer_mut("/provider/kubernetes/envoyService")
        .and_then(Value::as_object_mut)
    {
        service.entry("type").or_insert("LoadBalancer".into());
        service
            .entry("externalTrafficPolicy")
            .or_insert("Local".into());
    }
    if let Some(bootstrap) = spec.get_mut("bootstrap").and_then(Value::as_object_mut) {
        bootstrap.entry("type").or_insert("Replace".into());
    }
    if let Some(telemetry) = spec.get_mut("telemetry") {
        localise_collectors(telemetry, namespace);
    }
}

/// After a merge nothing says any more which namespace a reference was written in.
fn localise_collectors(value: &mut Value, namespace: &str) {
    for reference in crate::json::items_mut(value, "/backendRefs") {
        map_at(reference, &[])
            .entry("namespace")
            .or_insert(namespace.into());
    }
    match value {
        Value::Object(fields) => fields
            .values_mut()
            .for_each(|field| localise_collectors(field, namespace)),
        Value::Array(items) => items
            .iter_mut()
            .for_each(|item| localise_collectors(item, namespace)),
        _ => {}
    }
}
