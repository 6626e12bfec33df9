//! What the tasks share: the model, the caches and the queues.

#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::{Arc, Mutex, MutexGuard},
    time::{Duration, Instant},
};

use indexmap::IndexMap;
use tokio::sync::Notify;

use super::{
    authority::Authorities,
    freshness::Freshness,
    metrics::Metrics,
    nodes::Nodes,
    options::Options,
    progress::Progress,
    queue::{Lane, Queue},
    refusals::Refusals,
    reported::Reported,
};
use crate::{
    api::{Kind, ObjectKey},
    client::Client,
    flags::Installation,
    model::{Issuer, LoginEndpoints, ModuleSource, ProxyId},
    provision::{Health, Inventory, Record},
    render,
    resolve::{Accepted, Engine, names::Name},
    xds::Hub,
};

/// How often start-up looks whether a step is done.
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// How long the engine works before it lets other tasks run.
const TURN: Duration = Duration::from_millis(10);

pub type Subject = (Kind, ObjectKey);

pub struct Shared {
    pub client: Client,
    pub installation: Arc<Installation>,
    pub options: Options,
    pub hub: Arc<Hub>,
    pub metrics: Metrics,
    pub provisioning: Arc<Queue<ProxyId>>,
    pub reporting: Arc<Queue<Subject>>,
    pub fetching: Arc<Queue<Subject>>,
    /// The engine has work.
    pub dirty: Notify,
    /// The CA Secret or the leadership has changed.
    pub trust_changed: Notify,
    pub has_new_names: Notify,
    pub has_new_issuers: Notify,
    pub has_new_modules: Notify,
    state: Mutex<State>,
}

pub struct State {
    pub engine: Engine,
    pub inventory: Inventory,
    pub records: HashMap<ProxyId, Arc<Record>>,
    /// Proxies whose record a later release wrote.
    pub newer_records: HashSet<ProxyId>,
    /// The proxy that each record is of, by the name of its ConfigMap.
    pub record_owners: HashMap<Arc<str>, ProxyId>,
    pub progress: IndexMap<ProxyId, Progress>,
    pub reported: IndexMap<Subject, Reported>,
    pub refusals: Refusals,
    pub nodes: Nodes,
    /// DNS names that nothing looks up yet.
    pub new_names: Vec<Arc<Name>>,
    /// Identity providers that nothing asks yet.
    pub new_issuers: Vec<Arc<Issuer>>,
    /// The last that each has given, to this replica or another, by its ID.
    pub login_endpoints: BTreeMap<String, LoginEndpoints>,
    /// Modules that nothing downloads yet.
    pub new_modules: Vec<Arc<ModuleSource>>,
    /// What the rate limit service proves itself with.
    pub limit_token: Option<String>,
    /// The Secrets in the controller's namespace that have changed since `kept` last looked.
    pub changed_secrets: HashSet<Arc<str>>,
    /// The classes that have Envoy Gateway's finalizer.
    pub finalized_classes: HashSet<ObjectKey>,
    pub authorities: Authorities,
    pub ca_secret: Option<CaSecret>,
    pub freshness: Freshness,
    /// Watches that have not finished their first list.
    pub unsynced: usize,
    /// The model has been resolved from complete inputs, so it can be acted on.
    pub is_complete: bool,
    pub is_serving: bool,
    /// When the settle began that is taking more than one turn.
    settling_since: Option<Instant>,
}

/// The CA Secret as the watch last showed it.
#[derive(Clone)]
pub struct CaSecret {
    pub resource_version: String,
    /// It holds [`State::authorities`].
    pub is_intact: bool,
}

impl State {
    pub fn health(&self, id: &ProxyId) -> Health {
        let Some(proxy) = self.engine.proxy(id) else {
            return Health::default();
        };
        let blueprint = &proxy.frame.blueprint;
        let record = self.records.get(id);
        let mut health = Health::of(self.inventory.of(id), &blueprint.namespace, |object| {
            object.marked_for.as_deref() == Some(&blueprint.owner)
                || record.is_some_and(|record| record.holds(&object.uid))
        });
        if health.is_on_nodes {
            health.addresses = self.nodes.published(&health.addresses);
        }
        health
    }

    pub fn is_settled(&self) -> bool {
        !self.engine.is_dirty() && self.settling_since.is_none()
    }

    /// For when what Envoy rejected may be about to be found again.
    pub fn hold_rejections(&mut self) {
        for reported in self.reported.values_mut() {
            reported.hold_rejection();
        }
    }

    /// Whether we may have something to write in an object's status, or to remove from it.
    fn has_stake_in(&self, subject: &Subject, controller_name: &str) -> bool {
        let Some(reported) = self.reported.get(subject) else {
            return false;
        };
        let (kind, key) = subject;
        let engine = &self.engine;
        match kind {
            // Whose it is may not be known yet, and no unit would report it later.
            Kind::Gateway | Kind::ListenerSet if engine.decode_error(*kind, key).is_some() => true,
            Kind::GatewayClass => engine.class(key).is_some(),
            Kind::Gateway => engine.member(key).is_some() || reported.withdraw,
            Kind::ListenerSet => engine.proxy_of(*kind, key).is_some(),
            _ if Kind::ROUTES.contains(kind) => {
                engine.route(*kind, key).is_some() || reported.mentions(controller_name)
            }
            _ => {
                engine.verdicts(*kind, key).next().is_some()
                    || reported.mentions(controller_name)
                    || !engine.missing_targets(*kind, key).is_empty()
            }
        }
    }
}

impl Shared {
    pub fn new(client: Client, installation: Installation, options: Options) -> Self {
        let installation = Arc::new(installation);
        let hub = Arc::new(Hub::default());
        let mut engine = Engine::with_check(installation.clone(), Box::new(render::try_settings));
        engine.hold_sparingly();
        let state = State {
            engine,
            inventory: Inventory::default(),
            records: HashMap::new(),
            newer_records: HashSet::new(),
            record_owners: HashMap::new(),
            progress: IndexMap::new(),
            reported: IndexMap::new(),
            refusals: Refusals::default(),
            nodes: Nodes::default(),
            new_names: Vec::new(),
            new_issuers: Vec::new(),
            login_endpoints: BTreeMap::new(),
            new_modules: Vec::new(),
            limit_token: None,
            changed_secrets: HashSet::new(),
            finalized_classes: HashSet::new(),
            authorities: Authorities::default(),
            ca_secret: None,
            freshness: Freshness::default(),
            unsynced: 0,
            is_complete: false,
            is_serving: false,
            settling_since: None,
        };
        Self {
            client,
            installation,
            options,
            metrics: Metrics::new(&hub.meters),
            hub,
            provisioning: Arc::default(),
            reporting: Arc::default(),
            fetching: Arc::default(),
            dirty: Notify::new(),
            trust_changed: Notify::new(),
            has_new_names: Notify::new(),
            has_new_issuers: Notify::new(),
            has_new_modules: Notify::new(),
            state: Mutex::new(state),
        }
    }

    /// A panic under this lock may have left the model half updated, so nothing may use it again.
    /// The next task that tries ends the process, even if the panic was a job's, which the queue
    /// survives.
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state
            .lock()
            .expect("an earlier panic left the state in doubt")
    }

    /// Whether this replica has long been without a watch that every proxy depends on. Another may
    /// do better.
    pub fn is_blind(&self) -> bool {
        let since = self
            .state()
            .freshness
            .stale_since(|namespace| namespace == self.installation.namespace);
        since.is_some_and(|since| since.elapsed() > self.options.lease_duration)
    }

    /// Whether this replica has long been unable to reach the API server. A refusal does not count:
    /// every replica would get it, and they must not all send their proxies away.
    pub fn is_cut_off(&self) -> bool {
        self.state()
            .freshness
            .unreachable_since()
            .is_some_and(|since| since.elapsed() > self.options.lease_duration)
    }

    /// The state, with the model brought up to date. Other tasks get their turns meanwhile.
    pub async fn settled(&self) -> MutexGuard<'_, State> {
        loop {
            if let Some(state) = self.settle_for(TURN) {
                return state;
            }
            tokio::task::yield_now().await;
        }
    }

    /// Waits while a long settle is under way. Inputs do, or it might never end.
    pub async fn caught_up(&self) {
        if self.state().settling_since.is_some() {
            drop(self.settled().await);
        }
    }

    /// `None` if there is more to do. Then only endpoints are published: a part of any other change
    /// could fail requests.
    pub fn settle_for(&self, turn: Duration) -> Option<MutexGuard<'_, State>> {
        let mut state = self.state();
        if state.unsynced > 0 || state.is_settled() {
            return Some(state);
        }
        let now = Instant::now();
        let started = *state.settling_since.get_or_insert(now);
        while state.engine.step() {
            if now.elapsed() >= turn {
                state.engine.settle_endpoints(|proxy, clusters| {
                    self.hub.publish_endpoints(proxy, clusters);
                });
                return None;
            }
        }
        state.settling_since = None;
        self.act_on_outcome(&mut state, started);
        Some(state)
    }

    fn act_on_outcome(&self, state: &mut State, started: Instant) {
        let outcome = state.engine.settle();
        let resolved = Instant::now();
        let mut has_new_patch_results = false;
        for id in &outcome.translate {
            self.hub.publish(
                id,
                state.engine.take_changes(id),
                &self.installation.cluster_domain,
            );
            has_new_patch_results |= state
                .engine
                .put_patch_results(id, self.hub.patch_results(id));
        }
        if !outcome.translate.is_empty() {
            self.metrics
                .resolve_time
                .observe((resolved - started).as_secs_f64());
            self.metrics
                .translate_time
                .observe(resolved.elapsed().as_secs_f64());
        }
        for (kind, key) in outcome.refused {
            if let Some(error) = state.engine.decode_error(kind, &key) {
                tracing::warn!("cannot take in {kind} {key}: {error}");
            }
        }
        for subject in outcome.fetch {
            self.fetching.push(subject, Lane::Normal);
        }
        if !outcome.look_up.is_empty() {
            state.new_names.extend(outcome.look_up);
            self.has_new_names.notify_one();
        }
        if !outcome.discover.is_empty() {
            state.new_issuers.extend(outcome.discover);
            self.has_new_issuers.notify_one();
        }
        if !outcome.download.is_empty() {
            state.new_modules.extend(outcome.download);
            self.has_new_modules.notify_one();
        }
        for id in outcome.provision {
            self.provisioning.push(id, Lane::Normal);
        }
        for subject in outcome.report {
            self.report_unless_foreign(state, subject);
        }
        // Before a status is written, or a takeover goes ahead, without them.
        if has_new_patch_results {
            self.act_on_outcome(state, Instant::now());
        }
    }

    pub async fn keep_settled(self: Arc<Self>) {
        loop {
            drop(self.settled().await);
            self.dirty.notified().await;
        }
    }

    /// Waits for a step of start-up, by polling.
    pub async fn until(&self, holds: impl Fn(&State) -> bool) {
        while !holds(&self.state()) {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    /// Queues an object's status. Gateways go first: a burst of routes must not hold up their
    /// counts and addresses.
    pub fn report(&self, subject: Subject) {
        let lane = match subject {
            (Kind::GatewayClass | Kind::Gateway | Kind::ListenerSet, _) => Lane::Urgent,
            _ => Lane::Normal,
        };
        self.reporting.push(subject, lane);
    }

    /// The model need not be settled: the engine reports each object that becomes ours.
    pub fn report_unless_foreign(&self, state: &State, subject: Subject) {
        if state.has_stake_in(&subject, &self.installation.controller_name) {
            self.report(subject);
        }
    }

    /// Queues the status of a proxy's Gateways and ListenerSets.
    pub fn report_proxy(&self, state: &State, id: &ProxyId) {
        let Some(proxy) = state.engine.proxy(id) else {
            return;
        };
        for parent in &proxy.frame.parents {
            self.report((parent.kind, parent.meta.key.clone()));
        }
    }

    pub fn keep_record(&self, state: &mut State, record: &Record) {
        let id = &record.proxy;
        state.engine.put_record(
            id,
            Some(Accepted {
                owner: record.owner.clone(),
                settings: record.settings.clone(),
                gateways: record.gateways.clone(),
            }),
        );
        state
            .engine
            .put_container_ports(id, &record.container_ports);
        state
            .record_owners
            .insert(Record::key(&self.installation, id).name, id.clone());
        state.records.insert(id.clone(), Arc::new(record.clone()));
        self.dirty.notify_one();
    }

    pub fn forget_record(&self, state: &mut State, id: &ProxyId) {
        if state.records.remove(id).is_some() {
            state
                .record_owners
                .remove(&Record::key(&self.installation, id).name);
            state.engine.put_record(id, None);
            state.engine.put_container_ports(id, &[]);
            self.dirty.notify_one();
        }
    }
}
