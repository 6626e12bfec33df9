//! Holds the store and the model, and brings the model up to date after changes.

mod holding;
pub(super) mod inspection;
mod provided;
mod queries;
mod rejected;
mod targets;
mod units;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use indexmap::IndexMap;
use serde_json::Value;

use super::{
    attach::ResolvedRoute,
    compilation::Compilations,
    compiled_sizes::CompiledSizes,
    dependencies::{Dependencies, Input, Token, Unit},
    holdings::Holdings,
    ledger::{Ledger, Subject},
    names::{Answer, Name},
    ownership::{Accepted, Ownership},
    parameters::{Check, Interner},
    questions::Question,
    quota::Quotas,
    store::Store,
};
use crate::{
    api::ObjectKey,
    field_error::FieldError,
    flags::Installation,
    model::{
        Changes, Condition, Issuer, ModuleSource, Proxy, ProxyId, Roster, Settings, ports::Bound,
    },
};

/// What a call of [`Engine::settle`] changed.
#[derive(Debug, Default)]
pub struct Outcome {
    /// Proxies whose Envoy configuration may differ.
    pub translate: BTreeSet<ProxyId>,
    /// Proxies whose Kubernetes objects may differ.
    pub provision: BTreeSet<ProxyId>,
    /// Objects whose status may differ.
    pub report: BTreeSet<Subject>,
    /// Secrets and ConfigMaps to read and hand to [`Engine::put_material`]. After
    /// [`Engine::hold_sparingly`], also other objects to read and hand to [`Engine::put`].
    pub fetch: BTreeSet<Subject>,
    /// Objects with a new [`Engine::decode_error`].
    pub refused: BTreeSet<Subject>,
    /// Names to look up, and hand to [`Engine::put_answer`] while it [wants](Engine::wants_name) them.
    pub(crate) look_up: Vec<Arc<Name>>,
    /// The same for identity providers, with [`Engine::put_endpoints`].
    pub(crate) discover: Vec<Arc<Issuer>>,
    /// The same for modules, with [`Engine::put_module`].
    pub(crate) download: Vec<Arc<ModuleSource>>,
}

pub struct Engine {
    installation: Arc<Installation>,
    store: Store,
    holding: Holdings,
    interner: Interner,
    records: BTreeMap<ProxyId, Accepted>,
    container_ports: HashMap<ProxyId, Vec<Bound>>,

    dependencies: Dependencies,
    dirty: BTreeSet<Unit>,
    /// What some unit has stopped reading since the last settle.
    dropped_reads: Vec<Token>,
    outcome: Outcome,

    classes: HashMap<ObjectKey, Condition>,
    owners: IndexMap<ObjectKey, Ownership>,
    members: BTreeSet<(ProxyId, ObjectKey)>,
    compilations: Compilations,
    proxies: BTreeMap<ProxyId, Proxy>,
    routes: IndexMap<Subject, ResolvedRoute>,
    /// How many Gateways and routes of ours each namespace has.
    served: HashMap<Arc<str>, usize>,
    quotas: Quotas,
    compiled_sizes: CompiledSizes,
    ledger: Ledger,
}

impl Engine {
    /// `check` rejects settings that cannot be rendered.
    pub fn new(
        installation: Arc<Installation>,
        check: fn(&Installation, &Settings) -> Result<(), String>,
    ) -> Self {
        let check = move |installation: &_, settings: &_| {
            check(installation, settings).map_err(|message| FieldError::new("", message))
        };
        Self::with_check(installation, Box::new(check))
    }

    pub(crate) fn with_check(installation: Arc<Installation>, check: Check) -> Self {
        Self {
            holding: Holdings::new(&installation.limits),
            installation,
            store: Store::default(),
            interner: Interner::new(check),
            records: BTreeMap::new(),
            container_ports: HashMap::new(),
            dependencies: Dependencies::default(),
            dirty: BTreeSet::new(),
            dropped_reads: Vec::new(),
            outcome: Outcome::default(),
            classes: HashMap::new(),
            owners: IndexMap::new(),
            members: BTreeSet::new(),
            compilations: Compilations::default(),
            proxies: BTreeMap::new(),
            routes: IndexMap::new(),
            served: HashMap::new(),
            quotas: Quotas::default(),
            compiled_sizes: CompiledSizes::default(),
            ledger: Ledger::default(),
        }
    }

    pub fn put_record(&mut self, id: &ProxyId, record: Option<Accepted>) {
        if self.records.get(id) == record.as_ref() {
            return;
        }
        let roster = |record: Option<&Accepted>| {
            record
                .map(|record| record.gateways.clone())
                .unwrap_or_default()
        };
        let (before, after) = (roster(self.records.get(id)), roster(record.as_ref()));
        for uid in moved_between(&before, &after) {
            self.touch(Input::RostersWith(uid).token());
        }
        match record {
            Some(record) => self.records.insert(id.clone(), record),
            None => self.records.remove(id),
        };
        self.touch(Input::Record(id).token());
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

    pub(crate) fn wants_name(&self, name: &Arc<Name>) -> bool {
        self.store.names.wants(name)
    }

    pub(crate) fn put_answer(&mut self, name: &Arc<Name>, answer: Answer) {
        if self.store.names.put(name, answer) {
            self.touch(name.token());
        }
    }

    /// Whether no unit waits for an object to be read, or for a first answer.
    pub(crate) fn has_all_inputs(&self) -> bool {
        self.materials().all(|(_, is_read)| is_read)
            && self.store.names.are_answered()
            && self.store.provided.issuers.are_answered()
            && self.store.provided.modules.are_answered()
    }

    /// Settings from a record, shared with the Gateways that ask for the same.
    pub fn settings(&mut self, spec: &Value) -> Result<Arc<Settings>, String> {
        match self.interner.settings(&self.installation, spec) {
            Ok(settings) => Ok(settings),
            // What an earlier release accepted stays in force even if this one is stricter.
            Err(_) => Ok(Arc::new(Settings::for_installation(
                spec,
                &self.installation,
            )?)),
        }
    }

    pub fn is_dirty(&self) -> bool {
        let Outcome { fetch, refused, .. } = &self.outcome;
        !(self.dirty.is_empty() && fetch.is_empty() && refused.is_empty())
    }

    /// Reruns every unit whose inputs changed.
    pub fn settle(&mut self) -> Outcome {
        while self.step() {}
        std::mem::take(&mut self.outcome)
    }

    /// Does a small part of [`Self::settle`]. Returns whether there was any left.
    pub fn step(&mut self) -> bool {
        if self.dirty.is_empty() {
            // Room that this frees goes to the next in line, which can make more work.
            self.drop_unread();
        }
        let Some(unit) = self.dirty.pop_first() else {
            return false;
        };
        self.run(&unit);
        true
    }

    /// Runs the endpoints' units out of turn, so that they do not wait for a long settle. `publish`
    /// gets each proxy with the clusters whose endpoints have changed.
    pub(crate) fn settle_endpoints(&mut self, publish: impl Fn(&Proxy, &BTreeSet<Arc<str>>)) {
        let is_for_endpoints = |unit: &&Unit| matches!(unit, Unit::Endpoints(..));
        while let Some(unit) = self.dirty.last().filter(is_for_endpoints).cloned() {
            self.dirty.remove(&unit);
            self.run(&unit);
        }
        for id in &self.outcome.translate {
            if let Some(proxy) = self.proxies.get_mut(id) {
                let clusters = std::mem::take(&mut proxy.changes.endpoints);
                publish(proxy, &clusters);
            }
        }
    }

    /// The proxy, and what has changed in it since the last call.
    pub fn take_changes(&mut self, id: &ProxyId) -> Option<(&Proxy, Changes)> {
        let proxy = self.proxies.get_mut(id)?;
        let changes = std::mem::take(&mut proxy.changes);
        Some((proxy, changes))
    }

    fn touch(&mut self, token: Token) {
        self.dirty.extend(self.dependencies.wake(token));
    }

    /// Drops what was compiled or held only for units that no longer read it.
    fn drop_unread(&mut self) {
        while let Some(token) = self.dropped_reads.pop() {
            if self.dependencies.is_read(token) {
                continue;
            }
            for key in self.compilations.forget(token) {
                self.compiled_sizes.release(&key, &self.installation.limits);
                let moved = self.compiled_sizes.moved.drain(..);
                self.dirty.extend(moved.map(Unit::Policy));
                let unit = Unit::Policy(key);
                self.dirty.remove(&unit);
                let reads = self.dependencies.set(&unit, &BTreeSet::new());
                self.dropped_reads.extend(reads);
            }
            self.store.rejections.remove(token);
            self.store.names.forget(token);
            self.store.provided.issuers.forget(token);
            self.store.provided.modules.forget(token);
            self.release(token);
        }
    }
}

/// The UIDs that have entered or left either list.
fn moved_between<'a>(before: &'a Roster, after: &'a Roster) -> BTreeSet<&'a str> {
    let mut moved = BTreeSet::new();
    for (old, new) in [
        (&before.held, &after.held),
        (&before.joining, &after.joining),
    ] {
        let [old, new] =
            [old, new].map(|uids| uids.iter().map(AsRef::as_ref).collect::<BTreeSet<&str>>());
        moved.extend(old.symmetric_difference(&new));
    }
    moved
}
