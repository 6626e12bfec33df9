//! What the tasks share: the model, the caches and the queues.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex, MutexGuard},
    time::{Duration, Instant},
};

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
    model::ProxyId,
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
    pub progress: HashMap<ProxyId, Progress>,
    pub reported: HashMap<Subject, Reported>,
    pub refusals: Refusals,
    pub nodes: Nodes,
    /// DNS names that nothing looks up yet.
    pub new_names: Vec<Arc<Name>>,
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
            progress: HashMap::new(),
            reported: HashMap::new(),
            refusals: Refusals::default(),
            nodes: Nodes::default(),
            new_names: Vec::new(),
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
        for id in &outcome.translate {
            self.hub.publish(
                id,
                state.engine.take_changes(id),
                &self.installation.cluster_domain,
            );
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
        for id in outcome.provision {
            self.provisioning.push(id, Lane::Normal);
        }
        for subject in outcome.report {
            self.report_unless_foreign(state, subject);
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

#[cfg(test)]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind};

    use serde_json::{Value, json};

    use super::*;
    use crate::xds::Type;

    /// Its client is never used.
    fn shared() -> Shared {
        let unused = kube::Config::new("http://127.0.0.1:1".parse().unwrap());
        let options = Options {
            http_port: 0,
            lease_duration: Duration::MAX,
            resync: Duration::MAX,
            ca_lifetime: Duration::MAX,
        };
        Shared::new(
            Client::connect(unused.into()).unwrap(),
            Installation::from_flags(&[]).unwrap(),
            options,
        )
    }

    /// Whether the engine's report of a new object reaches the status queue.
    fn is_queued(kind: Kind, key: &ObjectKey, object: &Value) -> bool {
        let shared = shared();
        {
            let mut state = shared.state();
            state.engine.put(kind, key, Some(object));
            state
                .reported
                .entry((kind, key.clone()))
                .or_default()
                .observe(object);
        }
        drop(shared.settle_for(Duration::MAX));
        shared.reporting.depth() > 0
    }

    #[tokio::test]
    async fn a_foreign_object_is_queued_only_while_its_status_has_an_entry_of_ours() {
        let ours = shared().installation.controller_name.clone();
        let class = |controller: &str| {
            let class = json!({ "spec": { "controllerName": controller } });
            is_queued(Kind::GatewayClass, &ObjectKey::global("class"), &class)
        };
        assert!(class(&ours));
        assert!(!class("example.com/other"));
        let route = |writer: &str| {
            let route = json!({
                "spec": { "parentRefs": [{ "name": "theirs" }] },
                "status": { "parents": [{ "controllerName": writer }] },
            });
            is_queued(Kind::HTTPRoute, &ObjectKey::new("ns", "route"), &route)
        };
        assert!(route(&ours));
        assert!(!route("example.com/other"));
    }

    #[tokio::test]
    async fn endpoints_are_published_while_a_long_settle_holds_routes_back() {
        let shared = shared();
        let put = |kind: Kind, name: &str, mut object: Value| {
            let key = ObjectKey::new(if kind.is_namespaced() { "ns" } else { "" }, name);
            object["metadata"]["name"] = name.into();
            object["metadata"]["namespace"] = json!(key.namespace);
            shared.state().engine.put(kind, &key, Some(&object));
        };
        let put_route = |name: &str| {
            let rules = json!([{ "backendRefs": [{ "name": "app", "port": 80 }] }]);
            let spec =
                json!({ "parentRefs": [{ "name": "eg" }], "hostnames": [name], "rules": rules });
            put(Kind::HTTPRoute, name, json!({ "spec": spec }));
        };
        let revisions = || {
            let id = ProxyId::Gateway(ObjectKey::new("ns", "eg"));
            [Type::Endpoints, Type::Routes].map(|r#type| shared.hub.revision(&id, r#type))
        };
        let controller_name = &shared.installation.controller_name;
        put(
            Kind::GatewayClass,
            "class",
            json!({ "spec": { "controllerName": controller_name } }),
        );
        let listeners = json!([{ "name": "http", "protocol": "HTTP", "port": 80 }]);
        put(
            Kind::Gateway,
            "eg",
            json!({ "spec": { "gatewayClassName": "class", "listeners": listeners } }),
        );
        put(
            Kind::Service,
            "app",
            json!({ "spec": { "ports": [{ "port": 80 }] } }),
        );
        put_route("first");
        drop(shared.settled().await);
        let [endpoints, routes] = revisions();

        put_route("second");
        put_route("third");
        let labels = json!({ "kubernetes.io/service-name": "app" });
        let slice = json!({ "metadata": { "labels": labels }, "ports": [{ "port": 80 }], "endpoints": [{ "addresses": ["10.0.0.1"] }] });
        put(Kind::EndpointSlice, "app", slice);
        assert!(shared.settle_for(Duration::ZERO).is_none());
        assert_eq!(revisions(), [endpoints + 1, routes]);
        shared.caught_up().await;
        assert_eq!(revisions(), [endpoints + 1, routes + 1]);
    }

    #[tokio::test]
    async fn the_state_is_never_used_after_a_panic_under_its_lock() {
        let shared = shared();
        assert!(!shared.is_blind());
        let job = catch_unwind(AssertUnwindSafe(|| {
            let _state = shared.settle_for(Duration::MAX);
            panic!("the engine");
        }));
        assert!(job.is_err());
        // The elector asks this at every turn.
        assert!(catch_unwind(AssertUnwindSafe(|| shared.is_blind())).is_err());
    }
}
