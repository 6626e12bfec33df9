//! What applying some files would do to each generated object.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::Context as _;
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    Files,
    cluster::{
        Connection, {self},
    },
    manifests::Manifests,
    preview::{
        Objects, Preview, Surroundings, {self},
    },
};
use crate::{
    api::{Kind, ObjectKey},
    client::Client,
    flags::Installation,
    json::{annotation, get, map_at, set, text},
    model::{ProxyId, Settings, keys},
    provision::{Context, Observed, Record, Step, describe_clash, plan, takeover},
    render::Desired,
    resolve::{Engine, Ownership},
    yaml,
};

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Unchanged,
    Apply,
    Recreate,
    Create,
    Delete,
    /// Something is in the way.
    Blocked,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ObjectDiff {
    pub kind: Kind,
    #[serde(flatten)]
    pub key: ObjectKey,
    pub action: Action,
    /// For a recreate, the immutable fields.
    pub fields: Vec<String>,
    /// What it costs, or what is in the way.
    pub note: Option<String>,
    pub pods_roll: bool,
    /// A unified diff of what Gatewright sets.
    pub diff: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Loss {
    pub gateway: String,
    pub stops_working: Vec<String>,
    /// The value for the annotation that a takeover waits for.
    pub acknowledge: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ProxyDiff {
    pub proxy: String,
    pub pods_roll: bool,
    pub notes: Vec<String>,
    pub objects: Vec<ObjectDiff>,
    pub unsupported: Vec<Loss>,
}

impl ProxyDiff {
    pub fn changes_anything(&self) -> bool {
        self.objects
            .iter()
            .any(|object| object.action != Action::Unchanged)
    }
}

/// One proxy as it is now.
struct Present {
    record: Record,
    live: Objects,
    /// What Gatewright sets today, for the text diff.
    desired: Vec<Desired>,
    notes: Vec<String>,
}

pub fn against_files(
    installation: &Installation,
    from: &Manifests,
    to: &Manifests,
) -> anyhow::Result<Vec<ProxyDiff>> {
    let mut before = BTreeMap::new();
    for preview in preview::offline_despite_mistakes(installation, from)? {
        let blueprint = &preview.frame.blueprint;
        let mut present = Present {
            record: Record::new(blueprint.id.clone(), blueprint.owner.clone()),
            live: Objects::new(),
            desired: preview.desired.clone(),
            notes: Vec::new(),
        };
        for (desired, mut object) in present.desired.iter().zip(preview.objects(installation)) {
            set(&mut object, &["metadata", "uid"], "offline");
            if desired.kind == Kind::Service {
                // What the server would have filled in, since pinning one of these later is a change.
                for (field, value) in [
                    ("clusterIP", json!("allocated")),
                    ("clusterIPs", json!(["allocated"])),
                    ("ipFamilies", json!(["IPv4"])),
                    ("healthCheckNodePort", json!("allocated")),
                ] {
                    map_at(&mut object, &["spec"]).entry(field).or_insert(value);
                }
            }
            present.record.claim(desired.kind, &desired.key, "offline");
            present
                .live
                .insert((desired.kind, desired.key.clone()), object);
        }
        before.insert(present.record.proxy.clone(), present);
    }
    let mut report = Vec::new();
    for preview in preview::offline(installation, to)? {
        let id = &preview.frame.blueprint.id;
        let present = before.remove(id).unwrap_or(Present {
            record: Record::new(id.clone(), String::new()),
            live: Objects::new(),
            desired: Vec::new(),
            notes: Vec::new(),
        });
        report.push(compare(installation, &present, Some(&preview)));
    }
    report.extend(
        before
            .values()
            .map(|present| compare(installation, present, None)),
    );
    Ok(report)
}

pub async fn against_cluster(
    connection: &Connection,
    given_flags: &[String],
    files: &Files,
) -> anyhow::Result<Vec<ProxyDiff>> {
    let (client, namespace) = connection.open().await?;
    let manifests = Manifests::read(
        &files.filename,
        files.namespace.as_ref().unwrap_or(&namespace),
    )?;
    cluster::require_gateway_api(&client).await?;
    let installation = &cluster::installation(&client, given_flags).await?;
    // A tenant may not be allowed to ask. Most clusters are IPv4 first.
    if let Ok(family) = client.primary_ip_family().await {
        installation.ip_family.get_or_init(|| family);
    }
    let mut objects = Objects::new();
    for kind in Kind::ALL
        .iter()
        .copied()
        .filter(|kind| kind.is_custom() || matches!(kind, Kind::Namespace | Kind::Service))
    {
        objects.extend(
            cluster::list(&client, installation, kind, None)
                .await?
                .into_iter()
                .map(|object| ((kind, ObjectKey::of(&object)), object)),
        );
    }
    let before = preview::resolve(installation, &objects);
    for (subject, manifest) in &manifests.objects {
        let applied = as_applied(manifest.object.clone(), objects.get(subject));
        objects.insert(subject.clone(), applied);
    }
    let after = preview::resolve(installation, &objects);
    preview::check(&after, &manifests)?;

    let ids: BTreeSet<_> = before
        .proxies()
        .chain(after.proxies())
        .map(|proxy| &proxy.frame.blueprint.id)
        .collect();
    let mut report = Vec::new();
    for id in ids
        .into_iter()
        .filter(|id| files.all_namespaces || is_touched(id, &before, &after, &manifests))
    {
        report.push(compare_live(&client, installation, id, &before, &after).await?);
    }
    Ok(report)
}

/// The object after `kubectl apply`: the same identity, and the labels and annotations that no earlier apply set.
fn as_applied(mut object: Value, live: Option<&Value>) -> Value {
    let Some(live) = live else {
        set(&mut object, &["metadata", "creationTimestamp"], "9999");
        return object;
    };
    for field in ["uid", "creationTimestamp"] {
        set(
            &mut object,
            &["metadata", field],
            live["metadata"][field].clone(),
        );
    }
    let applied: Value = serde_json::from_str(annotation(
        live,
        "kubectl.kubernetes.io/last-applied-configuration",
    ))
    .unwrap_or_default();
    for field in ["labels", "annotations"] {
        for (key, value) in live["metadata"][field]
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(key, _)| applied["metadata"][field][key].is_null())
        {
            map_at(&mut object, &["metadata", field])
                .entry(key)
                .or_insert(value.clone());
        }
    }
    object
}

fn is_touched(id: &ProxyId, before: &Engine, after: &Engine, manifests: &Manifests) -> bool {
    let (Some(old), Some(new)) = (before.proxy(id), after.proxy(id)) else {
        return true;
    };
    let in_files = |kind, key: &ObjectKey| manifests.objects.contains_key(&(kind, key.clone()));
    let is_named = |gateway: &ObjectKey| {
        let source = after
            .member(gateway)
            .and_then(|member| member.source.as_ref());
        in_files(Kind::Gateway, gateway)
            || source.is_some_and(|source| in_files(Kind::EnvoyProxy, source))
            || before.losses(gateway) != after.losses(gateway)
    };
    let differs =
        old.frame.blueprint != new.frame.blueprint || old.frame.candidate != new.frame.candidate;
    differs
        || in_files(
            Kind::GatewayClass,
            &ObjectKey::global(&new.frame.blueprint.class),
        )
        || new
            .frame
            .gateways()
            .any(|gateway| is_named(&gateway.meta.key))
}

async fn compare_live(
    client: &Client,
    installation: &Installation,
    id: &ProxyId,
    before: &Engine,
    after: &Engine,
) -> anyhow::Result<ProxyDiff> {
    let (old, new) = (
        before.proxy(id).map(|proxy| &proxy.frame),
        after.proxy(id).map(|proxy| &proxy.frame),
    );
    let blueprint = &new
        .or(old)
        .context("the proxy is in neither model")?
        .blueprint;
    // A tenant cannot read the record. The objects' own marks then prove whose they are.
    let stored = client
        .get(Kind::ConfigMap, &Record::key(installation, id))
        .await
        .ok()
        .flatten();
    let record = stored
        .and_then(|stored| Record::decode(&stored, |spec| Settings::new(spec).map(Arc::new)).ok());
    let mut present = Present {
        record: record.unwrap_or(Record::new(id.clone(), blueprint.owner.clone())),
        live: Objects::new(),
        desired: Vec::new(),
        notes: Vec::new(),
    };
    let own_namespace = if let ProxyId::Gateway(key) = id {
        Some(&*key.namespace)
    } else {
        None
    };
    let legacy_namespaces = installation
        .take_over_from
        .iter()
        .flat_map(|origin| own_namespace.into_iter().chain([origin.as_str()]));
    for namespace in legacy_namespaces
        .chain([blueprint.namespace.as_str()])
        .collect::<BTreeSet<_>>()
    {
        for kind in Kind::GENERATED {
            let listed = client
                .list(
                    kind,
                    namespace,
                    Some(("labelSelector", &id.label_selector())),
                )
                .await
                .with_context(|| format!("cannot list {}", kind.plural()))?;
            for mut object in listed {
                map_at(&mut object, &[]).extend([
                    ("kind".into(), json!(kind)),
                    ("apiVersion".into(), kind.api_version().into()),
                ]);
                present.live.insert((kind, ObjectKey::of(&object)), object);
            }
        }
    }
    let observed: Vec<_> = present
        .live
        .iter()
        .map(|((kind, key), object)| Arc::new(Observed::of(*kind, key, object, &installation.id())))
        .collect();
    present.record.reclaim(&blueprint.namespace, &observed);
    let legacy = takeover::legacy_objects(installation, &present.record, &observed);
    if !legacy.is_empty() {
        let outcome = takeover::adopt(installation, blueprint, &legacy, &mut present.record);
        present.notes.push(outcome.map_or_else(
            |problem| problem.message,
            |()| "would be taken over from Envoy Gateway".into(),
        ));
    }

    let ca_bundle = present
        .live
        .values()
        .find_map(|object| object["data"]["ca.crt"].as_str())
        .unwrap_or_default()
        .to_owned();
    let surroundings = Surroundings {
        ca_bundle: &ca_bundle,
        record: Some(&present.record),
    };
    let render = |engine, frame: Option<_>| {
        frame.map_or(Ok(None), |frame| {
            preview::proxy(installation, engine, frame, &surroundings)
        })
    };
    let (current, preview) = (render(before, old).unwrap_or_default(), render(after, new)?);
    for desired in preview.iter().flat_map(|preview| &preview.desired) {
        let subject = (desired.kind, desired.key.clone());
        if !present.live.contains_key(&subject) {
            present.live.extend(
                client
                    .get(desired.kind, &desired.key)
                    .await?
                    .map(|object| (subject, object)),
            );
        }
    }
    present.desired = current.map(|current| current.desired).unwrap_or_default();
    // Only a Gateway that has gone to another controller, or to another proxy, loses its objects.
    let stays = old.is_some_and(|frame| {
        frame
            .gateways()
            .any(|gateway| *after.ownership(&gateway.meta.key) == Ownership::Unknown)
    });
    if preview.is_none() && (new.is_some() || stays) {
        present
            .notes
            .push("its class is missing or its parameters are invalid, so nothing changes".into());
        present.live.clear();
    } else if preview.is_none()
        && old.is_some_and(|frame| {
            frame
                .gateways()
                .any(|gateway| after.member(&gateway.meta.key).is_some())
        })
    {
        present.notes.push(format!(
            "it serves until its Gateways' new proxy does, and stays unless {} is Always",
            keys::RECREATE
        ));
    }
    Ok(compare(installation, &present, preview.as_ref()))
}

fn compare(installation: &Installation, present: &Present, preview: Option<&Preview>) -> ProxyDiff {
    let desired = preview.map_or(&[][..], |preview| &preview.desired);
    let mut objects: Vec<_> = preview
        .iter()
        .flat_map(|preview| {
            desired
                .iter()
                .map(|desired| compare_object(installation, present, preview, desired))
        })
        .collect();
    for ((kind, key), live) in &present.live {
        let is_wanted = desired
            .iter()
            .any(|desired| desired.kind == *kind && desired.key == *key);
        if !is_wanted && present.record.proves(installation, live) {
            let has_successor = desired.iter().any(|desired| {
                desired.kind == *kind || (desired.kind.is_workload() && kind.is_workload())
            });
            let note = match kind {
                Kind::Service => Some("its addresses go with it"),
                _ => (has_successor && kind.is_workload()).then_some("once its successor is ready"),
            };
            let held = preview
                .filter(|_| *kind == Kind::Service)
                .and_then(|preview| {
                    Context {
                        installation,
                        blueprint: &preview.frame.blueprint,
                        record: &present.record,
                    }
                    .holds_removal(key)
                });
            objects.push(ObjectDiff {
                kind: *kind,
                key: key.clone(),
                action: if held.is_some() {
                    Action::Blocked
                } else {
                    Action::Delete
                },
                fields: Vec::new(),
                note: held.map(|held| held.message).or(note.map(Into::into)),
                pods_roll: false,
                diff: String::new(),
            });
        }
    }
    let mut notes = present.notes.clone();
    if preview.is_some_and(|preview| preview.frame.blueprint.paused) {
        notes.push(format!("nothing happens until {} is removed", keys::PAUSED));
    }
    let losses = preview.iter().flat_map(|preview| preview.losses.clone());
    ProxyDiff {
        proxy: present.record.proxy.to_string(),
        pods_roll: objects.iter().any(|object| object.pods_roll),
        notes,
        objects,
        unsupported: losses
            .map(|(gateway, stops_working, acknowledge)| Loss {
                gateway: gateway.to_string(),
                stops_working,
                acknowledge,
            })
            .collect(),
    }
}

fn compare_object(
    installation: &Installation,
    present: &Present,
    preview: &Preview,
    desired: &Desired,
) -> ObjectDiff {
    let Desired { kind, key, .. } = desired;
    let live = present.live.get(&(*kind, key.clone()));
    let plan = plan(
        &Context {
            installation,
            blueprint: &preview.frame.blueprint,
            record: &present.record,
        },
        desired,
        live,
    );
    let (action, fields, note) = match plan.step {
        Step::Create => (Action::Create, Vec::new(), None),
        Step::Keep if plan.held.is_some() => (Action::Blocked, Vec::new(), None),
        Step::Keep | Step::Borrow => (Action::Unchanged, Vec::new(), None),
        Step::Apply(paths) => (Action::Apply, paths, None),
        Step::Recreate(changes) => (
            Action::Recreate,
            changes.iter().map(ToString::to_string).collect(),
            Some(cost(*kind, &plan.object).into()),
        ),
        Step::Wait(finalizers) => (
            Action::Blocked,
            Vec::new(),
            Some(format!("it is being deleted; waiting for: {finalizers}")),
        ),
        Step::Clash => (
            Action::Blocked,
            Vec::new(),
            live.map(|live| {
                format!(
                    "it exists and {}",
                    describe_clash(installation, &present.record.proxy, live)
                )
            }),
        ),
    };
    let template_differs = live.is_some_and(|live| {
        annotation(live, keys::TEMPLATE_HASH) != annotation(&plan.object, keys::TEMPLATE_HASH)
    });
    let pods_roll = match action {
        Action::Apply | Action::Recreate => {
            template_differs || fields.iter().any(|path| path.starts_with("spec.template"))
        }
        Action::Create => {
            kind.is_workload() && present.live.keys().any(|(other, _)| other.is_workload())
        }
        _ => false,
    };
    let old = present.desired.iter().find(|old| {
        old.kind == *kind && old.key == *key && matches!(action, Action::Apply | Action::Recreate)
    });
    let diff = old.map(|old| {
        similar::TextDiff::from_lines(&readable(&old.object), &readable(&desired.object))
            .unified_diff()
            .context_radius(2)
            .to_string()
    });
    ObjectDiff {
        kind: *kind,
        key: key.clone(),
        action,
        fields,
        note: note.or(plan.held.map(|held| held.message)),
        pods_roll,
        diff: diff.unwrap_or_default(),
    }
}

/// With a ConfigMap's JSON files unfolded, so that a change is a few lines and not one huge one.
fn readable(object: &Value) -> String {
    let mut object = object.clone();
    for file in object
        .get_mut("data")
        .and_then(Value::as_object_mut)
        .into_iter()
        .flat_map(|data| data.values_mut())
    {
        *file = serde_json::from_str(file.as_str().unwrap_or_default()).unwrap_or(file.take());
    }
    yaml::print(&object)
}

fn cost(kind: Kind, object: &Value) -> &'static str {
    let strategy = get(
        object,
        &[
            "spec",
            if kind == Kind::DaemonSet {
                "updateStrategy"
            } else {
                "strategy"
            },
        ],
    );
    let surges = text(strategy, &["type"]) == "RollingUpdate"
        && strategy["rollingUpdate"]["maxUnavailable"] == 0;
    match kind {
        Kind::Service if object["spec"]["type"] == "LoadBalancer" => {
            "connections drop, and the load balancer's address may change"
        }
        Kind::Service => "connections drop while it is gone",
        _ if !kind.is_workload() => "running pods are not affected",
        _ if surges => "the old pods serve until the new ones are ready",
        _ => "this strategy stops old pods before new ones are ready, so requests may fail",
    }
}
