//! List and watch. Objects arrive as JSON, so one that does not decode cannot stop a watch, and each
//! relist is compared with what was known, so a deletion that the watch missed is still announced.

use std::{
    collections::HashSet,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{StreamExt, stream::BoxStream};
use kube::{
    Api,
    api::{ApiResource, DynamicObject},
    core::PartialObjectMeta,
    runtime::watcher::{self, Event},
};
use serde_json::{Value, json};

use super::{certificates, queue::Lane, state::Shared};
use crate::{
    api::{Kind, ObjectKey},
    client::Error,
    model::{Installation, ProxyId, json::map_at},
    provision::Record,
};

/// A page is held as JSON, which is many times the size of what is kept of it.
const PAGE: u32 = 50;
const DISCOVERY_INTERVAL: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Input,
    /// By label.
    Generated,
    /// Services are backends and generated objects, and one watch serves for both.
    InputAndGenerated,
    /// Metadata only: the content of the few that are referenced is read by name.
    Material,
    Records,
    Authority,
}

pub struct Source {
    kind: Kind,
    role: Role,
    namespace: Option<String>,
}

pub fn sources(installation: &Installation) -> Vec<Source> {
    let own = Some(installation.namespace.clone());
    let mut sources = vec![
        Source { kind: Kind::ConfigMap, role: Role::Records, namespace: own.clone() },
        Source { kind: Kind::Secret, role: Role::Authority, namespace: own },
    ];
    for &kind in Kind::ALL {
        let roles: &[Role] = match kind {
            Kind::Event | Kind::Lease => &[],
            Kind::Service => &[Role::InputAndGenerated],
            Kind::Secret => &[Role::Material],
            Kind::ConfigMap => &[Role::Material, Role::Generated],
            Kind::Namespace | Kind::EndpointSlice => &[Role::Input],
            _ if kind.is_custom() => &[Role::Input],
            _ => &[Role::Generated],
        };
        for namespace in installation.scopes(kind) {
            sources.extend(roles.iter().map(|&role| Source { kind, role, namespace: namespace.clone() }));
        }
    }
    sources
}

/// Logs a failure once, however often it repeats, and paces the retries.
#[derive(Default)]
pub struct Complaint {
    last: String,
    repeats: u32,
    made: Option<Instant>,
}

impl Complaint {
    pub async fn make(&mut self, action: &str, error: &Error) {
        // Not at the first success: a list that works before each watch that fails would make a tight loop.
        if self.made.replace(Instant::now()).is_some_and(|made| made.elapsed() > Duration::from_secs(60)) {
            (self.last, self.repeats) = Default::default();
        }
        let line = format!("cannot {action}: {error}");
        if line != self.last {
            tracing::warn!("{line}");
            self.last = line;
        }
        self.repeats = (self.repeats + 1).min(6);
        tokio::time::sleep(Duration::from_millis(50 << self.repeats)).await;
    }
}

type Events = BoxStream<'static, watcher::Result<Event<DynamicObject>>>;

pub fn events(shared: &Shared, kind: Kind, namespace: Option<&str>, config: watcher::Config, metadata_only: bool) -> Events {
    let version = shared.client.version(kind);
    let resource = ApiResource {
        group: kind.group().into(),
        version: version.into(),
        api_version: kind.api_version_at(version),
        kind: kind.name().into(),
        plural: kind.plural().into(),
    };
    macro_rules! watch {
        ($type:ty) => {
            watcher::watcher(
                match namespace {
                    Some(namespace) => Api::<$type>::namespaced_with(shared.client.kube(), namespace, &resource),
                    None => Api::all_with(shared.client.kube(), &resource),
                },
                config.page_size(PAGE),
            )
        };
    }
    if !metadata_only {
        return watch!(DynamicObject).boxed();
    }
    let bare = |object: PartialObjectMeta<DynamicObject>| DynamicObject { types: None, metadata: object.metadata, data: json!({}) };
    let convert = move |event| match event {
        Event::Apply(object) => Event::Apply(bare(object)),
        Event::Delete(object) => Event::Delete(bare(object)),
        Event::InitApply(object) => Event::InitApply(bare(object)),
        Event::Init => Event::Init,
        Event::InitDone => Event::InitDone,
    };
    watch!(PartialObjectMeta<DynamicObject>).map(move |event| event.map(convert)).boxed()
}

fn into_json(mut object: DynamicObject) -> Value {
    object.metadata.managed_fields = None;
    map_at(&mut object.data, &[]).insert("metadata".into(), json!(object.metadata));
    object.data
}

struct Watch {
    shared: Arc<Shared>,
    source: Source,
    known: HashSet<ObjectKey>,
    is_synced: bool,
    complaint: Complaint,
}

pub async fn run(shared: Arc<Shared>, source: Source) {
    let mut watch = Watch { shared, source, known: HashSet::new(), is_synced: false, complaint: Complaint::default() };
    let kind = watch.source.kind;
    loop {
        match if kind.is_custom() { watch.shared.client.discover(kind).await } else { Ok(true) } {
            Ok(true) => watch.follow().await,
            Ok(false) => {
                // Without its CRD a Gateway is unknown rather than gone.
                let gone = if super::REQUIRED.contains(&kind) { HashSet::new() } else { std::mem::take(&mut watch.known) };
                watch.finish_list(gone);
                tokio::time::sleep(DISCOVERY_INTERVAL).await;
            }
            Err(error) => watch.complaint.make("discover the API", &error).await,
        }
    }
}

impl Watch {
    /// Returns when it has to start again from discovery and a list.
    async fn follow(&mut self) {
        let Source { kind, role, .. } = self.source;
        let config = watcher::Config::default();
        let config = match role {
            Role::Generated => config.labels(&ProxyId::selector_for_any()),
            Role::Records => config.labels(&Record::label_selector(&self.shared.installation)),
            Role::Authority => config.fields(&format!("metadata.name={}", certificates::secret_key(&self.shared.installation).name)),
            _ => config,
        };
        let mut events = events(&self.shared, kind, self.source.namespace.as_deref(), config, role == Role::Material);
        let mut unseen = HashSet::new();
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Init) => unseen.clone_from(&self.known),
                Ok(Event::InitApply(_)) if role == Role::Material => {}
                Ok(Event::Apply(object) | Event::InitApply(object)) => {
                    let object = into_json(object);
                    let key = ObjectKey::of(&object);
                    let key = self.known.get(&key).cloned().unwrap_or(key);
                    unseen.remove(&key);
                    self.deliver(&key, Some(&object));
                    self.known.extend((role != Role::Material).then_some(key));
                }
                Ok(Event::Delete(object)) => {
                    let key = ObjectKey::of(&into_json(object));
                    self.known.remove(&key);
                    self.deliver(&key, None);
                }
                Ok(Event::InitDone) => self.finish_list(std::mem::take(&mut unseen)),
                // An old resourceVersion is routine: the watcher lists again.
                Err(watcher::Error::WatchError(status)) if status.code == 410 => {}
                Err(error) => {
                    let error = describe(error);
                    if error.code() == 403 && self.is_namespace_gone().await {
                        let gone = std::mem::take(&mut self.known);
                        self.finish_list(gone);
                        return tokio::time::sleep(DISCOVERY_INTERVAL * 5).await;
                    }
                    self.complaint.make(&format!("watch {}", kind.plural()), &error).await;
                    // After other errors the watcher would keep trying the same resourceVersion.
                    if !matches!(error.code(), 0 | 429) {
                        return;
                    }
                }
            }
        }
    }

    /// A watched namespace that is deleted takes our Role with it, and must not hold up the others.
    async fn is_namespace_gone(&self) -> bool {
        let Some(namespace) = &self.source.namespace else { return false };
        let found = self.shared.client.list(Kind::Namespace, "", Some(("fieldSelector", &format!("metadata.name={namespace}")))).await;
        found.is_ok_and(|found| found.is_empty())
    }

    fn finish_list(&mut self, gone: HashSet<ObjectKey>) {
        for key in gone {
            self.known.remove(&key);
            self.deliver(&key, None);
        }
        let mut state = self.shared.state();
        if self.source.role == Role::Material {
            let referenced = state.engine.materials().filter(|((kind, _), _)| *kind == self.source.kind);
            referenced.for_each(|(subject, _)| self.shared.fetching.push(subject.clone(), Lane::Normal));
        }
        state.unsynced -= usize::from(!std::mem::replace(&mut self.is_synced, true));
    }

    fn deliver(&self, key: &ObjectKey, object: Option<&Value>) {
        let (shared, kind) = (&self.shared, self.source.kind);
        match self.source.role {
            Role::Input => shared.on_input(kind, key, object),
            Role::Generated => shared.on_generated(kind, key, object),
            Role::InputAndGenerated => {
                shared.on_input(kind, key, object);
                shared.on_generated(kind, key, object);
            }
            Role::Material if shared.state().engine.refers_to(kind, key) => shared.fetching.push((kind, key.clone()), Lane::Normal),
            Role::Material => {}
            Role::Records => shared.on_record(key, object),
            Role::Authority => certificates::on_secret(shared, object),
        }
    }
}

fn describe(error: watcher::Error) -> Error {
    match error {
        watcher::Error::InitialListFailed(error) | watcher::Error::WatchStartFailed(error) | watcher::Error::WatchFailed(error) => {
            error.into()
        }
        watcher::Error::WatchError(status) => Error::Api(status),
        other => Error::Transport(other.to_string()),
    }
}
