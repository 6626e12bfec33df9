//! From `parametersRef` to checked settings.

use std::{
    collections::{HashMap, VecDeque},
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
    merge::{self, Work},
    model::{Condition, Problem, Settings, reason},
};

/// Rejects settings that cannot be rendered. It is passed in because rendering comes after this
/// module.
pub type Check = Box<dyn Fn(&Installation, &Settings) -> Result<(), FieldError> + Send + Sync>;

/// The most memory for what is remembered of earlier checks.
const OUTCOME_BYTES: usize = 1 << 20;

/// How many classes' settings are kept, whether or not a Gateway uses them as they are.
const KEPT_CLASSES: usize = 8;

/// Decoding copies a spec once, and rendering once more.
const COPIES: usize = 2;

/// Checks each distinct spec once, and shares the result between Gateways.
pub struct Interner {
    check: Check,
    known: HashMap<String, Weak<Settings>>,
    /// By the digests of the EnvoyProxies that were merged, so that a hit needs no parsing.
    outcomes: HashMap<String, Result<Weak<Settings>, FieldError>>,
    outcome_bytes: usize,
    /// The most recently used comes first.
    classes: VecDeque<(ObjectKey, Arc<Settings>)>,
}

impl Interner {
    pub fn new(check: Check) -> Self {
        Self {
            check,
            known: HashMap::new(),
            outcomes: HashMap::new(),
            outcome_bytes: 0,
            classes: VecDeque::new(),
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

    /// The settings of `own`, laid over `base`.
    fn layered(
        &mut self,
        installation: &Installation,
        base: Base,
        own: &Source,
    ) -> Result<Arc<Settings>, FieldError> {
        let inputs = base.digest() + &own.digest();
        match self.outcomes.get(&inputs) {
            Some(Err(error)) => return Err(error.clone()),
            Some(Ok(known)) if let Some(settings) = known.upgrade() => return Ok(settings),
            _ => {}
        }
        let result = merged(base, own, installation.limits.patch_work)
            .and_then(|spec| self.settings(installation, &spec));
        self.remember(inputs, &result);
        result
    }

    fn remember(&mut self, inputs: String, result: &Result<Arc<Settings>, FieldError>) {
        // A weak reference keeps the struct's own bytes allocated.
        let mut bytes = inputs.len() + size_of::<Settings>();
        if let Err(error) = result {
            bytes += error.path.len() + error.message.len();
        }
        if self.outcome_bytes + bytes > OUTCOME_BYTES {
            self.outcomes.clear();
            self.outcome_bytes = 0;
        }
        self.outcome_bytes += bytes;
        let outcome = result.as_ref().map(Arc::downgrade).map_err(Clone::clone);
        self.outcomes.insert(inputs, outcome);
    }

    /// Nothing else holds a class's settings if all of its Gateways have their own.
    fn keep_for_class(&mut self, class: &ObjectKey, settings: &Arc<Settings>) {
        self.classes.retain(|(other, _)| other != class);
        self.classes.push_front((class.clone(), settings.clone()));
        self.classes.truncate(KEPT_CLASSES);
    }
}

/// An EnvoyProxy's spec, as it is stored.
struct Source<'a> {
    key: ObjectKey,
    text: &'a str,
}

impl Source<'_> {
    /// Of all that [`Self::spec`] depends on.
    fn digest(&self) -> String {
        format!("{}/{} ", self.key.namespace, json::digest(self.text, 64))
    }

    /// With its defaults filled in. It is light enough to copy.
    fn spec(&self, limit: usize) -> Result<Value, FieldError> {
        let mut spec = serde_json::from_str(self.text)
            .map_err(|error| FieldError::new("spec", error.to_string()))?;
        // Before and after: the defaults can weigh many times what they are added to.
        weigh(&spec, limit)?;
        fill_defaults(&mut spec, &self.key.namespace);
        weigh(&spec, limit)?;
        Ok(spec)
    }
}

/// What an EnvoyProxy is laid over.
#[derive(Clone, Copy)]
enum Base<'a> {
    /// It is a class's own.
    Nothing,
    /// Even a merge over a class with no EnvoyProxy has an effect: it consumes directives.
    Class(Option<&'a Source<'a>>),
}

impl Base<'_> {
    fn digest(self) -> String {
        match self {
            Self::Nothing => String::new(),
            Self::Class(None) => "{} ".into(),
            Self::Class(Some(source)) => source.digest(),
        }
    }
}

/// Refuses what the full check would refuse only after it has copied it.
fn weigh(spec: &Value, limit: usize) -> Result<(), FieldError> {
    Work::new(limit)
        .spend(COPIES * json::weight(spec))
        .map_err(|error| error.within(&json::bulk(spec)).within("spec"))
}

/// Checked parameters, which a Gateway's own can be laid over.
pub struct Layer<'a> {
    pub settings: Arc<Settings>,
    source: Option<Source<'a>>,
}

impl Layer<'_> {
    /// The EnvoyProxy that has the last word.
    pub fn source(&self) -> Option<ObjectKey> {
        self.source.as_ref().map(|source| source.key.clone())
    }
}

pub fn of_class<'a>(
    reader: &mut Reader<'a>,
    class: &GatewayClass,
    interner: &mut Interner,
) -> Result<Layer<'a>, Problem> {
    let key = &class.meta.key;
    let layer = if let Some(reference) = &class.spec.parameters_ref {
        read(reader, reference, "default", (Kind::GatewayClass, key)).and_then(|source| {
            check(
                reader,
                Base::Nothing,
                source,
                (Kind::GatewayClass, key),
                interner,
            )
        })
    } else {
        match interner.settings(reader.installation, &json!({})) {
            Ok(settings) => Ok(Layer {
                settings,
                source: None,
            }),
            Err(error) => Err(error.to_string()),
        }
    };
    if let Ok(layer) = &layer {
        interner.keep_for_class(key, &layer.settings);
    }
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

pub fn of_gateway<'a>(
    reader: &mut Reader<'a>,
    gateway: &Gateway,
    base: Layer<'a>,
    interner: &mut Interner,
) -> Result<Layer<'a>, Problem> {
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
    let user = (Kind::Gateway, key);
    let own = read(reader, &local, &key.namespace, user).map_err(invalid)?;
    check(
        reader,
        Base::Class(base.source.as_ref()),
        own,
        user,
        interner,
    )
    .map_err(invalid)
}

/// A Gateway's EnvoyProxy over its class's.
fn merged(base: Base, own: &Source, limit: usize) -> Result<Value, FieldError> {
    let own = own.spec(limit)?;
    let mut spec = match base {
        Base::Nothing => return Ok(own),
        Base::Class(None) => json!({}),
        Base::Class(Some(source)) => source.spec(limit)?,
    };
    match own["mergeType"].as_str() {
        Some("StrategicMerge") => merge::apply_within(&mut spec, &own, &mut Work::new(limit))
            .map_err(|error| error.within("spec"))?,
        Some("JSONMerge") => json_patch::merge(&mut spec, &own),
        _ => return Ok(own),
    }
    // A merge would consume the nulls and directives that the Gateway's patches hold for later.
    for (field, section) in own["provider"]["kubernetes"]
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
    weigh(&spec, limit)?;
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
fn check<'a>(
    reader: &mut Reader,
    base: Base,
    own: Source<'a>,
    user: (Kind, &ObjectKey),
    interner: &mut Interner,
) -> Result<Layer<'a>, String> {
    let key = &own.key;
    let result = interner.layered(reader.installation, base, &own);
    let (refusal, mut ignored) = match &result {
        Ok(settings) => (None, settings.ignored.clone()),
        Err(error) => (
            Some(Problem::in_field(reason::INVALID_PARAMETERS, error.clone())),
            Vec::new(),
        ),
    };
    if matches!(user, (Kind::Gateway, _))
        && result
            .as_ref()
            .is_ok_and(|settings| settings.spec.merge_gateways)
    {
        ignored.push("spec.mergeGateways (only a class's EnvoyProxy can set it)".into());
    }
    let mut conditions = vec![Condition::unless(Condition::ACCEPTED, refusal)];
    if let Some(warning) = Condition::ignoring(&ignored) {
        conditions.push(Condition {
            r#type: Condition::PARAMETERS_WARNING,
            ..warning
        });
    }
    reader.set_status((Kind::EnvoyProxy, key), user, conditions);
    let settings = result.map_err(|error| format!("EnvoyProxy {key}: {error}"))?;
    Ok(Layer {
        settings,
        source: Some(own),
    })
}

fn read<'a>(
    reader: &mut Reader<'a>,
    reference: &Reference,
    default_namespace: &str,
    user: (Kind, &ObjectKey),
) -> Result<Source<'a>, String> {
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
    match reader.text((Kind::EnvoyProxy, &key), body) {
        Ok(text) => Ok(Source { key, text }),
        Err(problem) => {
            let message = format!("EnvoyProxy {key}: {}", problem.message);
            let refused = Condition::unless(Condition::ACCEPTED, Some(problem));
            reader.set_status((Kind::EnvoyProxy, &key), user, vec![refused]);
            Err(message)
        }
    }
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
