//! Holds the store and the model, and brings the model up to date after changes.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use serde_json::Value;

use super::{
    attach::{
        ResolvedRoute, {self},
    },
    backends,
    dependencies::{Dependencies, Input, Token, Unit},
    frame,
    ownership::{
        Accepted, Member, Ownership, {self},
    },
    parameters::{
        Check, Interner, {self},
    },
    reader::{Notes, Reader, Verdict},
    store::{Fetched, Store},
};
use crate::{
    api::{Kind, ObjectKey},
    flags::Installation,
    model::{Changes, Condition, Frame, Proxy, ProxyId, Settings, ports::Bound},
};

type Subject = (Kind, ObjectKey);

/// What a call of [`Engine::settle`] changed.
#[derive(Debug, Default)]
pub struct Outcome {
    /// Proxies whose Envoy configuration may differ.
    pub translate: BTreeSet<ProxyId>,
    /// Proxies whose Kubernetes objects may differ.
    pub provision: BTreeSet<ProxyId>,
    /// Objects whose status may differ.
    pub report: BTreeSet<Subject>,
    /// Secrets and ConfigMaps to read and hand to [`Engine::put_material`].
    pub fetch: BTreeSet<Subject>,
}

pub struct Engine {
    installation: Arc<Installation>,
    store: Store,
    interner: Interner,
    records: BTreeMap<ProxyId, Accepted>,
    container_ports: HashMap<ProxyId, Vec<Bound>>,
    dependencies: Dependencies,
    dirty: BTreeSet<Unit>,
    outcome: Outcome,

    classes: HashMap<ObjectKey, Condition>,
    owners: HashMap<ObjectKey, Ownership>,
    members: BTreeSet<(ProxyId, ObjectKey)>,
    proxies: BTreeMap<ProxyId, Proxy>,
    routes: HashMap<Subject, ResolvedRoute>,
    verdicts: BTreeMap<Subject, BTreeMap<Unit, Vec<Verdict>>>,
    judged: HashMap<Unit, BTreeSet<Subject>>,
    losses: HashMap<Unit, BTreeSet<(ObjectKey, String)>>,
}

impl Engine {
    pub fn new(installation: Arc<Installation>, check: Check) -> Self {
        Self {
            installation,
            store: Store::default(),
            interner: Interner::new(check),
            records: BTreeMap::new(),
            container_ports: HashMap::new(),
            dependencies: Dependencies::default(),
            dirty: BTreeSet::new(),
            outcome: Outcome::default(),
            classes: HashMap::new(),
            owners: HashMap::new(),
            members: BTreeSet::new(),
            proxies: BTreeMap::new(),
            routes: HashMap::new(),
            verdicts: BTreeMap::new(),
            judged: HashMap::new(),
            losses: HashMap::new(),
        }
    }

    /// Takes in an object's new version, or its deletion.
    pub fn put(&mut self, kind: Kind, key: &ObjectKey, object: Option<&Value>) {
        let reaches_far = |store: &Store| store.far_policies.contains_key(&(key.clone(), kind));
        let reached_far = reaches_far(&self.store);
        let changed = self.store.put(kind, key, object);
        if changed.is_empty() {
            return;
        }
        changed.into_iter().for_each(|token| self.touch(token));
        match kind {
            Kind::GatewayClass => drop(self.dirty.insert(Unit::Class(key.clone()))),
            Kind::Gateway => drop(self.dirty.insert(Unit::Gateway(key.clone()))),
            _ if Kind::ROUTES.contains(&kind) => {
                drop(self.dirty.insert(Unit::Route(kind, key.clone())))
            }
            // Rare enough that no unit notes it.
            _ if reached_far || reaches_far(&self.store) => {
                self.dirty.extend(self.dependencies.units().cloned())
            }
            _ => {}
        }
    }

    /// Takes in a Secret or ConfigMap, if something refers to it. A failed read never replaces a good one.
    pub fn put_material(&mut self, kind: Kind, key: &ObjectKey, fetched: Fetched) {
        let Some(slot) = self.store.materials.get_mut(&(kind, key.clone())) else {
            return;
        };
        let is_news = !matches!(fetched, Fetched::Unreadable(_)) || slot.is_none();
        if is_news && slot.as_ref() != Some(&fetched) {
            *slot = Some(fetched);
            self.touch(Input::Object(kind, key).token());
        }
    }

    pub fn put_record(&mut self, id: &ProxyId, record: Option<Accepted>) {
        if self.records.get(id) != record.as_ref() {
            let listed = |record: Option<&Accepted>| -> BTreeSet<(Token, usize)> {
                let lists = record
                    .iter()
                    .flat_map(|record| [&record.gateways.held, &record.gateways.joining])
                    .enumerate();
                lists
                    .flat_map(|(list, uids)| {
                        uids.iter()
                            .map(move |uid| (Input::RostersWith(uid).token(), list))
                    })
                    .collect()
            };
            let (before, after) = (listed(self.records.get(id)), listed(record.as_ref()));
            before
                .symmetric_difference(&after)
                .for_each(|(token, _)| self.touch(*token));
            match record {
                Some(record) => self.records.insert(id.clone(), record),
                None => self.records.remove(id),
            };
            self.touch(Input::Record(id).token());
        }
    }

    /// Takes in where a proxy's record says that its ports are bound.
    pub(crate) fn put_container_ports(&mut self, id: &ProxyId, ports: &[Bound]) {
        let old = if ports.is_empty() {
            self.container_ports.remove(id)
        } else {
            self.container_ports.insert(id.clone(), ports.to_vec())
        };
        if old.unwrap_or_default() != ports {
            self.touch(Input::Record(id).token());
        }
    }

    /// Settings from a record, shared with the Gateways that ask for the same.
    pub fn settings(&mut self, spec: &Value) -> Result<Arc<Settings>, String> {
        // What an earlier release accepted stays in force even if this one is stricter.
        self.interner
            .settings(&self.installation, spec)
            .or_else(|_| Settings::for_installation(spec, &self.installation).map(Arc::new))
    }

    pub fn is_dirty(&self) -> bool {
        !self.dirty.is_empty()
    }

    /// Reruns every unit whose inputs changed.
    pub fn settle(&mut self) -> Outcome {
        let mut references_changed = false;
        while let Some(unit) = self.dirty.pop_first() {
            references_changed |= !matches!(unit, Unit::Endpoints(..));
            self.run(&unit);
        }
        if references_changed {
            let dependencies = &self.dependencies;
            self.store.materials.retain(|(kind, key), _| {
                dependencies
                    .readers(Input::Object(*kind, key).token())
                    .next()
                    .is_some()
            });
        }
        std::mem::take(&mut self.outcome)
    }

    fn touch(&mut self, token: Token) {
        self.dirty.extend(self.dependencies.readers(token).cloned());
    }

    fn run(&mut self, unit: &Unit) {
        let mut reader = Reader {
            installation: &self.installation,
            store: &self.store,
            notes: Notes::default(),
        };
        match unit {
            Unit::Class(key) => {
                let ours = self.store.classes.get(key).filter(|class| {
                    class.spec.controller_name == self.installation.controller_name
                });
                let accepted = ours.map(|class| {
                    Condition::unless(
                        Condition::ACCEPTED,
                        parameters::of_class(&mut reader, class, &mut self.interner).err(),
                    )
                });
                self.keep(unit, reader.notes);
                self.outcome.report.extend(
                    accepted
                        .is_some()
                        .then(|| (Kind::GatewayClass, key.clone())),
                );
                match accepted {
                    Some(accepted) => self.classes.insert(key.clone(), accepted),
                    None => self.classes.remove(key),
                };
            }
            Unit::Gateway(key) => {
                let ownership =
                    ownership::decide(&mut reader, key, &self.records, &mut self.interner);
                // The class's own unit speaks for the class.
                reader
                    .notes
                    .verdicts
                    .retain(|verdict| verdict.ancestor.0 == Kind::Gateway);
                self.keep(unit, reader.notes);
                self.set_owner(key, ownership);
            }
            Unit::Frame(id) => {
                let keys = self
                    .members
                    .range((id.clone(), ObjectKey::default())..)
                    .take_while(|(proxy, _)| proxy == id);
                let mut members: Vec<_> = keys.filter_map(|(_, key)| self.member(key)).collect();
                members.sort_by_key(|member| member.gateway.meta.seniority());
                let earlier_ports = self
                    .container_ports
                    .get(id)
                    .map(Vec::as_slice)
                    .unwrap_or_default();
                let frame = (!members.is_empty()).then(|| {
                    frame::resolve(
                        &mut reader,
                        id,
                        &members,
                        self.records.get(id),
                        earlier_ports,
                    )
                });
                if self.keep(unit, reader.notes) {
                    self.set_frame(id, frame);
                }
            }
            Unit::Route(kind, key) => {
                let subject = (*kind, key.clone());
                let frames_of = |kind, key: &ObjectKey| {
                    self.proxies_of(kind, key)
                        .map(|proxy| &*proxy.frame)
                        .collect()
                };
                let resolved = self
                    .store
                    .routes
                    .get(&subject)
                    .and_then(|route| attach::resolve(&mut reader, *kind, route, frames_of));
                if self.keep(unit, reader.notes) {
                    self.set_route(subject, resolved);
                }
            }
            Unit::Endpoints(id, name) => {
                if let Some(proxy) = self.proxies.get_mut(id)
                    && let Some(used) = proxy.clusters.get_mut(name)
                {
                    let endpoints = backends::endpoints(
                        &mut reader,
                        &used.cluster,
                        proxy.frame.settings.as_deref(),
                    );
                    if used.endpoints != endpoints {
                        used.endpoints = endpoints;
                        proxy.changes.clusters.insert(name.clone());
                        self.outcome.translate.insert(id.clone());
                    }
                }
                self.keep(unit, reader.notes);
            }
        }
    }

    /// Files a unit's notes. Returns false if its result is void, in which case the old one stays.
    fn keep(&mut self, unit: &Unit, notes: Notes) -> bool {
        self.dependencies.set(unit, notes.reads);
        if !notes.awaited.is_empty() {
            for material in notes.awaited {
                if self
                    .store
                    .materials
                    .insert(material.clone(), None)
                    .is_none()
                {
                    self.outcome.fetch.insert(material);
                }
            }
            return false;
        }
        let subjects: BTreeSet<_> = notes
            .verdicts
            .iter()
            .map(|verdict| verdict.subject.clone())
            .collect();
        for subject in self
            .judged
            .remove(unit)
            .unwrap_or_default()
            .union(&subjects)
        {
            let new: Vec<_> = notes
                .verdicts
                .iter()
                .filter(|verdict| verdict.subject == *subject)
                .cloned()
                .collect();
            let all = self.verdicts.entry(subject.clone()).or_default();
            if new.is_empty() {
                all.remove(unit)
            } else {
                all.insert(unit.clone(), new)
            };
            if all.is_empty() {
                self.verdicts.remove(subject);
            }
            self.outcome.report.insert(subject.clone());
        }
        if !subjects.is_empty() {
            self.judged.insert(unit.clone(), subjects);
        }
        let old = self.losses.remove(unit).unwrap_or_default();
        // A takeover waits on these.
        for (gateway, _) in old
            .symmetric_difference(&notes.losses)
            .filter(|_| self.installation.take_over_from.is_some())
        {
            self.outcome
                .provision
                .extend(self.member(gateway).map(|member| member.proxy.clone()));
        }
        if !notes.losses.is_empty() {
            self.losses.insert(unit.clone(), notes.losses);
        }
        true
    }

    fn set_owner(&mut self, key: &ObjectKey, ownership: Ownership) {
        let old = self.owners.remove(key);
        if old.as_ref() != Some(&ownership) {
            let proxies = |ownership: &Ownership| -> Vec<_> {
                if let Ownership::Ours(member) = ownership {
                    member.proxies().cloned().collect()
                } else {
                    Vec::new()
                }
            };
            let (before, after) = (
                old.as_ref().map(proxies).unwrap_or_default(),
                proxies(&ownership),
            );
            for id in &before {
                self.members.remove(&(id.clone(), key.clone()));
            }
            self.members
                .extend(after.iter().map(|id| (id.clone(), key.clone())));
            self.dirty
                .extend(before.iter().chain(&after).cloned().map(Unit::Frame));
            // The end of a move leaves the new proxy's frame as it is, but not its record.
            self.outcome.provision.extend(after);
            // What we left behind, in objects and in routes' status, may now be due for removal.
            self.outcome.provision.insert(ProxyId::Gateway(key.clone()));
            self.outcome.report.insert((Kind::Gateway, key.clone()));
            if old.as_ref().map(std::mem::discriminant) != Some(std::mem::discriminant(&ownership))
            {
                self.touch(Input::Parent(Kind::Gateway, key).token());
            }
        }
        if ownership != Ownership::Gone && self.installation.serves(key) {
            self.owners.insert(key.clone(), ownership);
        }
    }

    fn set_frame(&mut self, id: &ProxyId, new: Option<Frame>) {
        let old = self.proxies.get(id).map(|proxy| proxy.frame.clone());
        if old.as_deref() == new.as_ref() {
            return;
        }
        let subjects = |frame: &Frame| {
            frame
                .parents
                .iter()
                .map(|parent| (parent.kind, parent.meta.key.clone()))
                .collect::<Vec<_>>()
        };
        let before = old.as_deref().map(subjects).unwrap_or_default();
        let after = new.as_ref().map(subjects).unwrap_or_default();
        for subject in before.into_iter().chain(after) {
            self.touch(Input::Parent(subject.0, &subject.1).token());
            self.outcome.report.insert(subject);
        }
        if let Some(proxy) = self.proxies.get(id).filter(|proxy| {
            new.as_ref()
                .is_none_or(|new| new.settings != proxy.frame.settings)
        }) {
            self.dirty.extend(
                proxy
                    .clusters
                    .keys()
                    .map(|name| Unit::Endpoints(id.clone(), name.clone())),
            );
        }
        match new.map(Arc::new) {
            Some(frame) => {
                let proxy = self
                    .proxies
                    .entry(id.clone())
                    .or_insert_with(|| Proxy::new(frame.clone()));
                proxy.frame = frame;
                proxy.changes.frame = true;
            }
            None => drop(self.proxies.remove(id)),
        }
        self.outcome.translate.insert(id.clone());
        self.outcome.provision.insert(id.clone());
    }

    fn set_route(&mut self, subject: Subject, new: Option<ResolvedRoute>) {
        self.outcome.report.insert(subject.clone());
        if self.routes.get(&subject) == new.as_ref() {
            return;
        }
        let old = self.routes.remove(&subject);
        // Binding before unbinding keeps the clusters that both versions use.
        let bound = new
            .iter()
            .flat_map(|route| &route.bindings)
            .map(|binding| (binding, true));
        let unbound = old
            .iter()
            .flat_map(|route| &route.bindings)
            .map(|binding| (binding, false));
        for (binding, bind) in bound.chain(unbound) {
            let Some(proxy) = self.proxies.get_mut(&binding.proxy) else {
                continue;
            };
            let clusters = if bind {
                proxy.bind(binding)
            } else {
                proxy.unbind(binding)
            };
            self.dirty.extend(
                clusters
                    .into_iter()
                    .map(|name| Unit::Endpoints(binding.proxy.clone(), name)),
            );
            self.outcome.translate.insert(binding.proxy.clone());
            let listener = proxy
                .frame
                .listeners
                .iter()
                .find(|listener| listener.id == binding.listener);
            self.outcome
                .report
                .extend(listener.map(|listener| listener.parent.clone()));
        }
        self.routes.extend(new.map(|new| (subject, new)));
    }
}

/// Questions about the model.
impl Engine {
    pub fn proxies(&self) -> impl Iterator<Item = &Proxy> {
        self.proxies.values()
    }

    pub fn proxy(&self, id: &ProxyId) -> Option<&Proxy> {
        self.proxies.get(id)
    }

    /// The proxy that serves a Gateway or ListenerSet.
    pub fn proxy_of(&self, kind: Kind, key: &ObjectKey) -> Option<&Proxy> {
        self.proxies_of(kind, key).next()
    }

    /// That proxy, and then the one that it is moving to, if any.
    fn proxies_of(&self, kind: Kind, key: &ObjectKey) -> impl Iterator<Item = &Proxy> {
        let gateway = if kind == Kind::ListenerSet {
            self.store.sets.group_of(key)
        } else {
            Some(key)
        };
        let ids = gateway
            .and_then(|gateway| self.member(gateway))
            .into_iter()
            .flat_map(Member::proxies);
        ids.filter_map(|id| self.proxies.get(id))
            .filter(move |proxy| proxy.frame.parent(kind, key).is_some())
    }

    pub fn member(&self, gateway: &ObjectKey) -> Option<&Member> {
        if let Ownership::Ours(member) = self.owners.get(gateway)? {
            Some(member)
        } else {
            None
        }
    }

    /// The proxy, and what has changed in it since the last call.
    pub fn take_changes(&mut self, id: &ProxyId) -> Option<(&Proxy, Changes)> {
        let proxy = self.proxies.get_mut(id)?;
        let changes = std::mem::take(&mut proxy.changes);
        Some((proxy, changes))
    }

    pub fn ownership(&self, gateway: &ObjectKey) -> &Ownership {
        self.owners
            .get(gateway)
            .unwrap_or(if self.installation.serves(gateway) {
                &Ownership::Gone
            } else {
                &Ownership::Unknown
            })
    }

    pub fn gateway_uid(&self, key: &ObjectKey) -> Option<&str> {
        self.store
            .gateways
            .get(key)
            .map(|gateway| &*gateway.meta.uid)
    }

    /// The Gateways that name a class, whoever's they are.
    pub fn gateways_of<'a>(&'a self, class: &'a str) -> impl Iterator<Item = &'a ObjectKey> {
        self.store
            .gateways
            .iter()
            .filter(move |(_, gateway)| gateway.spec.gateway_class_name == class)
            .map(|(key, _)| key)
    }

    /// Whether status entries about this parent or ancestor are this instance's to write and remove.
    pub fn speaks_for(&self, kind: Kind, key: &ObjectKey) -> bool {
        match kind {
            Kind::Gateway => match self.ownership(key) {
                Ownership::Ours(_) => self.proxy_of(kind, key).is_some(),
                ownership => *ownership != Ownership::Unknown,
            },
            Kind::ListenerSet => match self.store.sets.group_of(key) {
                Some(gateway) => self.speaks_for(Kind::Gateway, gateway),
                None => {
                    self.installation.watches(&key.namespace)
                        && !self.store.undecodable.contains_key(&(kind, key.clone()))
                }
            },
            Kind::GatewayClass => self.classes.contains_key(key),
            _ => false,
        }
    }

    /// The Accepted condition of a class of ours.
    pub fn class(&self, key: &ObjectKey) -> Option<&Condition> {
        self.classes.get(key)
    }

    pub fn route(&self, kind: Kind, key: &ObjectKey) -> Option<&ResolvedRoute> {
        self.routes.get(&(kind, key.clone()))
    }

    pub fn verdicts(&self, kind: Kind, key: &ObjectKey) -> impl Iterator<Item = &Verdict> {
        self.verdicts
            .get(&(kind, key.clone()))
            .into_iter()
            .flat_map(BTreeMap::values)
            .flatten()
    }

    /// What worked for this Gateway under Envoy Gateway and does not under us.
    pub fn losses(&self, gateway: &ObjectKey) -> BTreeSet<&str> {
        self.losses
            .values()
            .flatten()
            .filter(|(key, _)| key == gateway)
            .map(|(_, loss)| loss.as_str())
            .collect()
    }

    pub fn refers_to(&self, kind: Kind, key: &ObjectKey) -> bool {
        self.store.materials.contains_key(&(kind, key.clone()))
    }

    /// The referenced Secrets and ConfigMaps, and whether each has been read yet.
    pub fn materials(&self) -> impl Iterator<Item = (&Subject, bool)> {
        self.store
            .materials
            .iter()
            .map(|(subject, fetched)| (subject, fetched.is_some()))
    }

    /// Why an object's latest version could not be read.
    pub fn decode_error(&self, kind: Kind, key: &ObjectKey) -> Option<&str> {
        let subject = (kind, key.clone());
        self.store
            .undecodable
            .get(&subject)
            .map(String::as_str)
            .or_else(|| self.store.routes.get(&subject)?.spec.undecodable.as_deref())
    }
}
