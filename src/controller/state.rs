//! What the tasks share, and how a watch event changes it.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use serde_json::Value;
use tokio::sync::Notify;

use super::{
    Options, acceptance,
    authority::Authorities,
    finalizers,
    freshness::Freshness,
    monitoring::Metrics,
    provisioning::Progress,
    queue::{Lane, Queue},
    refusals::Refusals,
    reporting::Reported,
};
use crate::{
    api::{Kind, ObjectKey},
    client::Client,
    flags::Installation,
    model::ProxyId,
    provision::{Inventory, Record, RecordError},
    render,
    resolve::{Accepted, Engine},
    xds::Hub,
};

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
    state: Mutex<State>,
}

pub struct State {
    pub engine: Engine,
    pub inventory: Inventory,
    pub records: HashMap<ProxyId, Arc<Record>>,
    /// Proxies whose record a later release wrote.
    pub newer_records: HashSet<ProxyId>,
    record_owners: HashMap<Arc<str>, ProxyId>,
    pub progress: HashMap<ProxyId, Progress>,
    pub reported: HashMap<Subject, Reported>,
    pub refusals: Refusals,
    /// The classes that have Envoy Gateway's finalizer.
    pub finalized_classes: HashSet<ObjectKey>,
    pub authorities: Authorities,
    /// The CA Secret's resourceVersion, and whether it holds `authorities`.
    pub ca_secret: Option<(String, bool)>,
    pub freshness: Freshness,
    /// Watches that have not finished their first list.
    pub unsynced: usize,
    /// The model has been resolved from complete inputs, so it can be acted on.
    pub is_complete: bool,
    pub is_serving: bool,
}

impl Shared {
    pub fn new(client: Client, installation: Installation, options: Options) -> Self {
        let installation = Arc::new(installation);
        let hub = Arc::new(Hub::default());
        let state = State {
            engine: Engine::new(installation.clone(), render::check),
            inventory: Inventory::default(),
            records: HashMap::new(),
            newer_records: HashSet::new(),
            record_owners: HashMap::new(),
            progress: HashMap::new(),
            reported: HashMap::new(),
            refusals: Refusals::default(),
            finalized_classes: HashSet::new(),
            authorities: Authorities::default(),
            ca_secret: None,
            freshness: Freshness::default(),
            unsynced: 0,
            is_complete: false,
            is_serving: false,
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
            state: Mutex::new(state),
        }
    }

    /// A panic under this lock may have left the model half updated, so nothing may use it again. The
    /// next task that tries ends the process, even if the panic was a job's, which the queue survives.
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state
            .lock()
            .expect("an earlier panic left the state in doubt")
    }

    /// Whether this replica has long been without a watch that every proxy depends on. Another may do better.
    pub fn is_blind(&self) -> bool {
        let since = self
            .state()
            .freshness
            .stale_since(|namespace| namespace == self.installation.namespace);
        since.is_some_and(|since| since.elapsed() > self.options.lease_duration)
    }

    /// Whether this replica has long been unable to reach the API server. A refusal does not count: every
    /// replica would get it, and they must not all send their proxies away.
    pub fn is_cut_off(&self) -> bool {
        self.state()
            .freshness
            .unreachable_since()
            .is_some_and(|since| since.elapsed() > self.options.lease_duration)
    }

    /// The state, with the model brought up to date.
    pub fn settled(&self) -> MutexGuard<'_, State> {
        let mut state = self.state();
        if state.unsynced > 0 || !state.engine.is_dirty() {
            return state;
        }
        let started = std::time::Instant::now();
        let outcome = state.engine.settle();
        let resolved = started.elapsed();
        for id in &outcome.translate {
            self.hub.publish(
                id,
                state.engine.take_changes(id),
                &self.installation.cluster_domain,
            );
        }
        if !outcome.translate.is_empty() {
            self.metrics.resolve_time.observe(resolved.as_secs_f64());
            self.metrics
                .translate_time
                .observe((started.elapsed() - resolved).as_secs_f64());
        }
        outcome
            .fetch
            .into_iter()
            .for_each(|subject| self.fetching.push(subject, Lane::Normal));
        outcome
            .provision
            .into_iter()
            .for_each(|id| self.provisioning.push(id, Lane::Normal));
        outcome
            .report
            .into_iter()
            .for_each(|subject| self.report(subject));
        state
    }

    pub async fn keep_settled(self: Arc<Self>) {
        loop {
            drop(self.settled());
            self.dirty.notified().await;
        }
    }

    /// For the few steps of start-up.
    pub async fn until(&self, holds: impl Fn(&State) -> bool) {
        while !holds(&self.state()) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    /// Gateways go first: a burst of routes must not hold up their counts and addresses.
    pub fn report(&self, subject: Subject) {
        let is_parent = matches!(
            subject.0,
            Kind::GatewayClass | Kind::Gateway | Kind::ListenerSet
        );
        self.reporting.push(
            subject,
            if is_parent {
                Lane::Urgent
            } else {
                Lane::Normal
            },
        );
    }

    pub fn report_proxy(&self, state: &State, id: &ProxyId) {
        for parent in state
            .engine
            .proxy(id)
            .into_iter()
            .flat_map(|proxy| &proxy.frame.parents)
        {
            self.report((parent.kind, parent.meta.key.clone()));
        }
    }

    pub fn on_input(&self, kind: Kind, key: &ObjectKey, object: Option<&Value>) {
        let mut state = self.state();
        state.engine.put(kind, key, object);
        if kind == Kind::GatewayClass {
            if object.is_some_and(finalizers::is_on) {
                state.finalized_classes.insert(key.clone());
            } else {
                state.finalized_classes.remove(key);
            }
        }
        if Reported::is_kept_for(kind) {
            let subject = (kind, key.clone());
            match object {
                Some(object) => state
                    .reported
                    .entry(subject.clone())
                    .or_default()
                    .observe(object),
                None => drop(state.reported.remove(&subject)),
            }
            // A class of someone else's has no status of ours to put right.
            if kind != Kind::GatewayClass || state.engine.class(key).is_some() {
                self.report(subject);
            }
        }
        self.dirty.notify_one();
    }

    pub fn on_generated(&self, kind: Kind, key: &ObjectKey, object: Option<&Value>) {
        let mut state = self.state();
        let fingerprint = |state: &State| {
            state
                .inventory
                .find(kind, key)
                .map(|(_, object)| object.fingerprint)
        };
        let before = fingerprint(&state);
        let changed = state
            .inventory
            .put(kind, key, object, &self.installation.id());
        let needs_healing =
            Kind::GENERATED.contains(&kind) && before.is_some() && before != fingerprint(&state);
        for id in changed {
            if kind == Kind::Pod {
                self.hub.wake(&id);
            }
            self.provisioning.push(
                id,
                if needs_healing {
                    Lane::Urgent
                } else {
                    Lane::Normal
                },
            );
        }
        if kind == Kind::ServiceAccount && object.is_none() {
            // Other proxies may have been borrowing it.
            let borrowers: Vec<_> = state
                .records
                .values()
                .filter(|record| record.service_accounts.contains(key))
                .map(|record| record.proxy.clone())
                .collect();
            for id in borrowers {
                state.progress.entry(id.clone()).or_default().memo = Default::default();
                self.provisioning.push(id, Lane::Urgent);
            }
        }
    }

    pub fn on_record(&self, key: &ObjectKey, object: Option<&Value>) {
        let mut state = self.state();
        let id = match object
            .map(|object| Record::decode(object, |spec| state.engine.settings(spec)))
        {
            Some(Ok(record)) => {
                let version = |record: &Record| record.stored.as_ref().map(|(_, version)| *version);
                // The watch may be behind our own writes.
                if state
                    .records
                    .get(&record.proxy)
                    .is_some_and(|known| version(known) >= version(&record))
                    || Record::key(&self.installation, &record.proxy) != *key
                {
                    return;
                }
                state.newer_records.remove(&record.proxy);
                self.keep_record(&mut state, &record);
                record.proxy
            }
            Some(Err(RecordError::Newer(id))) => {
                state.record_owners.insert(key.name.clone(), id.clone());
                state.newer_records.insert(id.clone());
                id
            }
            // What we remember is written back, if its proxy is still wanted.
            None | Some(Err(RecordError::Damaged)) => {
                let Some(id) = state.record_owners.get(&key.name).cloned() else {
                    return;
                };
                state.newer_records.remove(&id);
                state
                    .records
                    .get_mut(&id)
                    .into_iter()
                    .for_each(|record| Arc::make_mut(record).stored = None);
                id
            }
        };
        self.provisioning.push(id, Lane::Normal);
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

    pub fn forget_progress(&self, state: &mut State, id: &ProxyId) {
        if let Some(progress) = state.progress.remove(id) {
            acceptance::report(self, state, id, &progress.acceptance);
        }
    }

    pub fn forget_proxy(&self, state: &mut State, id: &ProxyId) {
        self.forget_progress(state, id);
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

    use super::*;

    #[tokio::test]
    async fn the_state_is_never_used_after_a_panic_under_its_lock() {
        let unused = kube::Config::new("http://127.0.0.1:1".parse().unwrap());
        let options = Options {
            http_port: 0,
            lease_duration: Duration::MAX,
            resync: Duration::MAX,
            ca_lifetime: Duration::MAX,
        };
        let shared = Shared::new(
            Client::connect(unused.into()).unwrap(),
            Installation::from_flags(&[]).unwrap(),
            options,
        );
        assert!(!shared.is_blind());
        let job = catch_unwind(AssertUnwindSafe(|| {
            let _state = shared.settled();
            panic!("the engine");
        }));
        assert!(job.is_err());
        // The elector asks this at every turn.
        assert!(catch_unwind(AssertUnwindSafe(|| shared.is_blind())).is_err());
    }
}
