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
    field_error::FieldError,
    flags::{Installation, Placement},
    json::{self, map_at},
    merge,
    model::{Condition, Problem, Settings, reason},
};

/// Rejects settings that cannot be rendered. It is passed in because rendering comes after this
/// module.
pub type Check = Box<dyn Fn(&Installation, &Settings) -> Result<(), FieldError> + Send + Sync>;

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
    ) -> Result<Arc<Settings>, FieldError> {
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

/// An EnvoyProxy, with its defaults filled in.
struct Source {
    key: ObjectKey,
    spec: Value,
}

/// Checked parameters, which a Gateway's own can be laid over.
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
    let key = &class.meta.key;
    let layer = if let Some(reference) = &class.spec.parameters_ref {
        read(reader, reference, "default", (Kind::GatewayClass, key))
            .and_then(|source| check(reader, source, (Kind::GatewayClass, key), interner))
    } else {
        let spec = json!({});
        match interner.settings(reader.installation, &spec) {
            Ok(settings) => Ok(Layer {
                spec,
                settings,
                source: None,
            }),
            Err(error) => Err(error.to_string()),
        }
    };
    layer.map_err(|message| {
        let problem = Problem::new(reason::INVALID_PARAMETERS, message).at("spec.parametersRef");
        // Its Gateways' status gives the same message.
        Problem {
            message: format!("GatewayClass {key}: {}", problem.message),
            ..problem
        }
    })
}

/// Keeps a Gateway's own EnvoyProxy needed whatever becomes of its class's. Otherwise the two could
/// take turns at the same room for ever.
pub fn need_own(reader: &mut Reader, gateway: &Gateway) {
    if let Some(reference) = &gateway.spec.infrastructure.parameters_ref {
        let key = ObjectKey::new(&gateway.meta.key.namespace, &reference.name);
        if let Some(body) = reader.store.parameters.get(&key) {
            // `of_gateway` reports what is wrong with it.
            let _ = reader.text((Kind::EnvoyProxy, &key), body);
        }
        reader.note(Input::Object(Kind::EnvoyProxy, &key));
    }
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
    let key = &gateway.meta.key;
    let invalid = |error: String| {
        Problem::new(reason::INVALID_PARAMETERS, error).at("spec.infrastructure.parametersRef")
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
    let mut source = read(reader, &local, &key.namespace, (Kind::Gateway, key)).map_err(invalid)?;
    source.spec = merged(base.spec, &source).map_err(invalid)?;
    check(reader, source, (Kind::Gateway, key), interner).map_err(invalid)
}

/// A Gateway's EnvoyProxy over its class's.
fn merged(mut spec: Value, own: &Source) -> Result<Value, String> {
    match own.spec["mergeType"].as_str() {
        Some("StrategicMerge") => merge::apply(&mut spec, &own.spec)
            .map_err(|error| format!("EnvoyProxy {}: {}", own.key, error.within("spec")))?,
        Some("JSONMerge") => json_patch::merge(&mut spec, &own.spec),
        _ => spec.clone_from(&own.spec),
    }
    // A merge would consume the nulls and directives that the Gateway's patches hold for later.
    for (field, section) in own.spec["provider"]["kubernetes"]
        .as_object()
        .into_iter()
        .flatten()
    {
        if let Some(patch) = section["patch"].get("value") {
            let path = ["provider", "kubernetes", field, "patch", "value"];
            let inherited = json::get(&spec, &path).clone();
            json::set(&mut spec, &path, overlay(inherited, patch));
        }
    }
    Ok(spec)
}

/// Like a JSON merge, but it keeps `top`'s nulls.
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

/// Checks a spec, and sets the EnvoyProxy's status for `user`.
fn check(
    reader: &mut Reader,
    Source { key, spec }: Source,
    user: (Kind, &ObjectKey),
    interner: &mut Interner,
) -> Result<Layer, String> {
    let result = interner.settings(reader.installation, &spec);
    let (refusal, mut ignored) = match &result {
        Ok(settings) => (None, settings.ignored.clone()),
        Err(error) => (
            Some(Problem::in_field(reason::INVALID_PARAMETERS, error.clone())),
            Vec::new(),
        ),
    };
    if matches!(user, (Kind::Gateway, _)) && spec["mergeGateways"] == true {
        ignored.push("spec.mergeGateways (only a class's EnvoyProxy can set it)".into());
    }
    let mut conditions = vec![Condition::unless(Condition::ACCEPTED, refusal)];
    if let Some(warning) = Condition::ignoring(&ignored) {
        conditions.push(Condition {
            r#type: Condition::PARAMETERS_WARNING,
            ..warning
        });
    }
    reader.set_status((Kind::EnvoyProxy, &key), user, conditions);
    let settings = result.map_err(|error| format!("EnvoyProxy {key}: {error}"))?;
    Ok(Layer {
        spec,
        settings,
        source: Some(key),
    })
}

fn read(
    reader: &mut Reader,
    reference: &Reference,
    default_namespace: &str,
    user: (Kind, &ObjectKey),
) -> Result<Source, String> {
    if reference.kind_or(Kind::EnvoyProxy) != Some(Kind::EnvoyProxy) {
        return Err(format!(
            "must be an EnvoyProxy of group {}",
            Kind::EnvoyProxy.group()
        ));
    }
    let key = reference.key(default_namespace);
    reader.note(Input::Object(Kind::EnvoyProxy, &key));
    let Some(body) = reader.store.parameters.get(&key) else {
        return Err(reader.absent(Kind::EnvoyProxy, &key));
    };
    let mut spec = match reader.text((Kind::EnvoyProxy, &key), body) {
        Ok(text) => {
            serde_json::from_str(text).map_err(|error| format!("EnvoyProxy {key}: {error}"))?
        }
        Err(problem) => {
            let message = format!("EnvoyProxy {key}: {}", problem.message);
            let refused = Condition::unless(Condition::ACCEPTED, Some(problem));
            reader.set_status((Kind::EnvoyProxy, &key), user, vec![refused]);
            return Err(message);
        }
    };
    fill_defaults(&mut spec, &key.namespace);
    Ok(Source { key, spec })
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
    for reference in json::items_mut(value, "/backendRefs") {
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
