//! From manifests to the proxies that the controller would make of them.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::anyhow;
use serde_json::{Value, json};

use super::manifests::Manifests;
use crate::{
    api::{Kind, ObjectKey, backend::Material},
    flags::Installation,
    json::text,
    model::{Condition, Frame, Settings, reason},
    provision::{
        Context, Record, takeover, {self},
    },
    render::{
        Desired, Inputs, {self},
    },
    resolve::{Engine, Fetched, Ownership},
};

pub type Objects = BTreeMap<(Kind, ObjectKey), Value>;

/// A proxy as some inputs would have it.
pub struct Preview {
    pub frame: Arc<Frame>,
    pub desired: Vec<Desired>,
    /// By Gateway: what would stop working, and the acknowledgement that a takeover needs for it.
    pub losses: Vec<(ObjectKey, Vec<String>, String)>,
}

impl Preview {
    /// As the controller would first write them.
    pub fn objects(self, installation: &Installation) -> Vec<Value> {
        let blueprint = &self.frame.blueprint;
        let record = Record::new(blueprint.id.clone(), blueprint.owner.clone());
        self.desired
            .iter()
            .map(|desired| {
                provision::plan(
                    &Context {
                        installation,
                        blueprint,
                        record: &record,
                    },
                    desired,
                    None,
                )
                .object
            })
            .collect()
    }
}

pub fn resolve(installation: &Installation, objects: &Objects) -> Engine {
    let mut engine = Engine::new(Arc::new(installation.clone()), render::check);
    objects
        .iter()
        .for_each(|((kind, key), object)| engine.put(*kind, key, Some(object)));
    while engine.is_dirty() {
        // No generated object depends on a certificate, so Secrets are never read from a cluster.
        for subject in engine.settle().fetch {
            let found = objects
                .get(&subject)
                .map(|object| Fetched::Found(Material::of(object, subject.0 == Kind::Secret)));
            engine.put_material(subject.0, &subject.1, found.unwrap_or(Fetched::Missing));
        }
    }
    engine
}

/// Fails on the first mistake in the files, and notes the Gateways that get no proxy.
pub fn check(engine: &Engine, manifests: &Manifests) -> anyhow::Result<()> {
    for ((kind, key), manifest) in &manifests.objects {
        let is_foreign = *kind == Kind::Gateway && *engine.ownership(key) == Ownership::Theirs;
        if let Some(error) = engine
            .decode_error(*kind, key)
            .filter(|_| kind.is_custom() && !is_foreign)
        {
            return Err(manifest.error(error));
        }
        for condition in engine
            .verdicts(*kind, key)
            .flat_map(|verdict| &verdict.conditions)
            .filter(|_| *kind == Kind::EnvoyProxy)
        {
            match condition.r#type {
                Condition::ACCEPTED if !condition.status => {
                    return Err(manifest.error(&condition.message));
                }
                "Warning" => eprintln!("warning: EnvoyProxy {key}: {}", condition.message),
                _ => {}
            }
        }
    }
    for ((kind, key), manifest) in &manifests.objects {
        let conditions = engine
            .proxy_of(*kind, key)
            .and_then(|proxy| proxy.frame.parent(*kind, key))
            .into_iter()
            .flat_map(|parent| &parent.conditions);
        if let Some(refusal) = conditions
            .chain(engine.class(key))
            .find(|condition| condition.r#type == Condition::ACCEPTED && !condition.status)
        {
            let message = refusal
                .message
                .strip_prefix(&format!("{kind} {key}: "))
                .unwrap_or(&refusal.message);
            match (kind, refusal.reason) {
                (
                    Kind::Gateway | Kind::GatewayClass,
                    reason::INVALID_PARAMETERS | reason::UNSUPPORTED_ADDRESS,
                ) => return Err(manifest.error(message)),
                (Kind::Gateway, _)
                    if engine
                        .proxy_of(*kind, key)
                        .is_some_and(|proxy| proxy.frame.blueprint.ports.is_empty()) =>
                {
                    return Err(manifest.error("spec.listeners: none has a supported protocol"));
                }
                _ => {}
            }
        }
        if *kind == Kind::Gateway && !matches!(engine.ownership(key), Ownership::Ours(_)) {
            let class = text(&manifest.object, &["spec", "gatewayClassName"]);
            eprintln!(
                "note: skipping Gateway {key}: it is out of scope, or its class {class} is missing or not this controller's (see --controller-name)"
            );
        }
    }
    Ok(())
}

/// What a proxy's live objects add to the inputs of rendering.
#[derive(Default)]
pub struct Surroundings<'a> {
    pub ca_bundle: &'a str,
    pub record: Option<&'a Record>,
}

/// The settings that the controller would go by.
fn settings<'a>(frame: &'a Frame, record: Option<&'a Record>) -> Option<&'a Settings> {
    frame
        .candidate
        .as_deref()
        .or(record.and_then(|record| record.settings.as_deref()))
}

pub fn proxy(
    installation: &Installation,
    engine: &Engine,
    frame: &Arc<Frame>,
    surroundings: &Surroundings,
) -> anyhow::Result<Option<Preview>> {
    let Some(settings) = settings(frame, surroundings.record) else {
        return Ok(None);
    };
    let blueprint = surroundings.record.map_or_else(
        || frame.blueprint.clone(),
        |record| record.adapt(&frame.blueprint),
    );
    let older_bootstraps = &surroundings
        .record
        .map(|record| record.older_bootstraps.clone())
        .unwrap_or_default();
    let rendered = render::proxy(&Inputs {
        installation,
        blueprint: &blueprint,
        settings,
        ca_bundle: surroundings.ca_bundle,
        older_bootstraps,
    });
    let losses = frame
        .gateways()
        .map(|gateway| (gateway.meta.key.clone(), engine.losses(&gateway.meta.key)))
        .filter(|(_, losses)| !losses.is_empty());
    Ok(Some(Preview {
        frame: frame.clone(),
        desired: rendered
            .map_err(|error| anyhow!("proxy {}: {error}", blueprint.id))?
            .objects,
        losses: losses
            .map(|(gateway, losses)| {
                (
                    gateway,
                    losses.iter().map(ToString::to_string).collect(),
                    takeover::acknowledgement(&losses),
                )
            })
            .collect(),
    }))
}

/// A Gateway whose class is not in the files is taken to be ours, with no class parameters.
fn resolve_files(installation: &Installation, manifests: &Manifests) -> Engine {
    let mut objects: Objects = manifests
        .objects
        .iter()
        .map(|(subject, manifest)| (subject.clone(), manifest.object.clone()))
        .collect();
    let gateways = manifests
        .objects
        .iter()
        .filter(|((kind, _), _)| *kind == Kind::Gateway);
    for class in gateways
        .map(|(_, gateway)| text(&gateway.object, &["spec", "gatewayClassName"]))
        .filter(|class| !class.is_empty())
    {
        objects.entry((Kind::GatewayClass, ObjectKey::global(class))).or_insert_with(|| {
            eprintln!("note: GatewayClass {class} is not in the files; taking it to be this controller's, with no parameters");
            json!({ "metadata": { "name": class }, "spec": { "controllerName": installation.controller_name } })
        });
    }
    resolve(installation, &objects)
}

fn proxies(installation: &Installation, engine: &Engine) -> anyhow::Result<Vec<Preview>> {
    engine
        .proxies()
        .filter_map(|each| {
            proxy(installation, engine, &each.frame, &Surroundings::default()).transpose()
        })
        .collect()
}

pub fn offline(installation: &Installation, manifests: &Manifests) -> anyhow::Result<Vec<Preview>> {
    let engine = resolve_files(installation, manifests);
    check(&engine, manifests)?;
    if engine.proxies().next().is_none() {
        eprintln!("note: the files have no Gateway for this controller");
    }
    proxies(installation, &engine)
}

/// For the old side of a diff: the change may be the very repair of a mistake.
pub fn offline_despite_mistakes(
    installation: &Installation,
    manifests: &Manifests,
) -> anyhow::Result<Vec<Preview>> {
    let engine = resolve_files(installation, manifests);
    if let Err(error) = check(&engine, manifests) {
        eprintln!("note: in the old files, {error}");
    }
    proxies(installation, &engine)
}
