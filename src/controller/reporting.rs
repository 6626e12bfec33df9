//! The status queue: works out an object's status from the model, and writes it if it differs.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
    time::{Duration, Instant},
};

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use super::{
    acceptance, moving, provisioning,
    queue::Outcome,
    state::{Shared, State, Subject},
};
use crate::{
    api::{Kind, ObjectKey, Reference},
    json::{items_mut, remove, text},
    model::{Condition, Problem, Proxy, ProxyId, reason},
    resolve::Ownership,
    status::{
        Entries, Situation, Stamp, {self},
    },
};

/// While routes come and go, `attachedRoutes` is written no more often than this.
const COUNT_INTERVAL: Duration = Duration::from_millis(700);

/// An object's status as the watch last showed it.
#[derive(Default)]
pub struct Reported {
    version: u64,
    generation: i64,
    /// JSON text, which is a tenth of the size of the tree.
    status: Box<str>,
    /// The hash of a status that the server took without any change: an older CRD drops some of its fields.
    futile: u64,
    written: Option<Instant>,
    withdraw: bool,
}

impl Reported {
    pub fn is_kept_for(kind: Kind) -> bool {
        let is_unimplemented = matches!(
            kind,
            Kind::SecurityPolicy | Kind::EnvoyExtensionPolicy | Kind::EnvoyPatchPolicy
        );
        kind.is_custom() && kind != Kind::ReferenceGrant && !is_unimplemented
    }

    /// The watch may be behind the answer to our own write.
    pub fn observe(&mut self, object: &Value) {
        let version = text(object, &["metadata", "resourceVersion"])
            .parse()
            .unwrap_or(self.version);
        // A lower number after a while means that the cluster was restored from a backup.
        if version >= self.version
            || self
                .written
                .is_none_or(|written| written.elapsed() > Duration::from_secs(60))
        {
            self.version = version;
            self.generation = object["metadata"]["generation"]
                .as_i64()
                .unwrap_or_default();
            self.status = object["status"].to_string().into();
        }
    }
}

pub async fn run(shared: Arc<Shared>) {
    shared
        .reporting
        .clone()
        .run([4, 4, 2], |subject| write(shared.clone(), subject))
        .await;
}

/// Removes our own condition types from a Gateway that has moved to another controller. Only once:
/// that controller may be another Gatewright.
pub fn withdraw(shared: &Shared, state: &mut State, id: &ProxyId) {
    if let ProxyId::Gateway(key) = id
        && let Some(reported) = state.reported.get_mut(&(Kind::Gateway, key.clone()))
    {
        reported.withdraw = true;
        shared.report((Kind::Gateway, key.clone()));
    }
}

async fn write(shared: Arc<Shared>, subject: Subject) -> Outcome {
    let (kind, key) = &subject;
    let (version, new, hash) = {
        let state = shared.settled();
        let Some(reported) = state
            .reported
            .get(&subject)
            .filter(|_| shared.client.is_leader())
        else {
            return Outcome::Done;
        };
        let old: Value = serde_json::from_str(&reported.status).unwrap_or_default();
        let Some(new) = desired(&shared, &state, &subject, reported, &old) else {
            return Outcome::Done;
        };
        let mut hasher = DefaultHasher::new();
        (reported.version, &new).hash(&mut hasher);
        if is_same(&new, &old) || hasher.finish() == reported.futile {
            return Outcome::Done;
        }
        let wait = reported.written.map_or(Duration::ZERO, |written| {
            COUNT_INTERVAL.saturating_sub(written.elapsed())
        });
        if !wait.is_zero() && is_same(&without_counts(new.clone()), &without_counts(old)) {
            return Outcome::After(wait);
        }
        (reported.version.to_string(), new, hasher.finish())
    };
    let started = Instant::now();
    let stored = match shared.client.patch_status(*kind, key, &version, new).await {
        Ok(stored) => stored,
        // The watch is about to bring the newer version, or the deletion.
        Err(error) if matches!(error.code(), 404 | 409) => return Outcome::Done,
        Err(error) => {
            shared
                .metrics
                .errors
                .get_or_create(&vec![("queue", "status")])
                .inc();
            tracing::warn!("cannot write the status of {kind} {key}: {error}");
            return Outcome::Failed;
        }
    };
    if let Some(reported) = shared.state().reported.get_mut(&subject) {
        reported.futile = if stored["metadata"]["resourceVersion"] == *version {
            hash
        } else {
            0
        };
        (reported.written, reported.withdraw) = (Some(started), false);
        reported.observe(&stored);
    }
    Outcome::Done
}

/// The server omits an empty list.
fn is_same(new: &Value, old: &Value) -> bool {
    new.as_object().into_iter().flatten().all(|(field, value)| {
        old[field] == *value
            || (old[field].is_null() && value.as_array().is_some_and(Vec::is_empty))
    })
}

fn without_counts(mut status: Value) -> Value {
    items_mut(&mut status, "/listeners")
        .iter_mut()
        .for_each(|listener| drop(remove(listener, &["attachedRoutes"])));
    status
}

/// `None` leaves the status as it is.
fn desired(
    shared: &Shared,
    state: &State,
    (kind, key): &Subject,
    reported: &Reported,
    old: &Value,
) -> Option<Value> {
    let now = format!("{:.0}", Timestamp::now());
    let mut stamp = Stamp {
        generation: reported.generation,
        now: &now,
    };
    let engine = &state.engine;
    let ancestors;
    let wanted = match kind {
        Kind::GatewayClass => return Some(status::class(engine.class(key)?, old, stamp)),
        Kind::Gateway if reported.withdraw && *engine.ownership(key) == Ownership::Theirs => {
            return Some(status::withdrawn(old));
        }
        Kind::Gateway | Kind::ListenerSet => {
            let proxy = engine.proxy_of(*kind, key)?;
            let mut situation = situation(shared, state, proxy)?;
            situation.refusal = engine
                .decode_error(*kind, key)
                .map(|error| Problem::new(reason::INVALID, error))
                .or(situation.refusal);
            situation.problems.extend(
                engine
                    .member(key)
                    .filter(|_| *kind == Kind::Gateway)
                    .and_then(|member| moving::obstacle(shared, state, member)),
            );
            let build = if *kind == Kind::Gateway {
                status::gateway
            } else {
                status::listener_set
            };
            return Some(build(
                proxy,
                proxy.frame.parent(*kind, key)?,
                &situation,
                old,
                &now,
            ));
        }
        _ if Kind::ROUTES.contains(kind) => {
            engine.route(*kind, key).map_or_else(Vec::new, |resolved| {
                stamp.generation = resolved.route.meta.generation;
                resolved
                    .parents
                    .iter()
                    .map(|(index, conditions)| {
                        (
                            resolved.route.spec.parent_refs[*index].clone(),
                            &**conditions,
                        )
                    })
                    .collect()
            })
        }
        _ => {
            ancestors = verdicts(state, *kind, key)?;
            ancestors
                .iter()
                .map(|(reference, conditions)| (reference.clone(), &**conditions))
                .collect()
        }
    };
    let speaks_for = |parent, key: &ObjectKey| engine.speaks_for(parent, key);
    Some(
        Entries {
            kind: *kind,
            namespace: &key.namespace,
            controller_name: &shared.installation.controller_name,
            wanted,
            speaks_for: &speaks_for,
        }
        .merge(old, stamp),
    )
}

/// One entry for each ancestor. A policy that is in force anywhere under it counts as accepted.
/// `None` while that cannot be told.
fn verdicts<'a>(
    state: &'a State,
    kind: Kind,
    key: &ObjectKey,
) -> Option<Vec<(Reference, Cow<'a, [Condition]>)>> {
    let mut best: BTreeMap<&Subject, &[Condition]> = BTreeMap::new();
    let failures = |conditions: &[Condition]| {
        conditions
            .iter()
            .filter(|condition| !condition.status)
            .count()
    };
    for verdict in state.engine.verdicts(kind, key) {
        let known = best.entry(&verdict.ancestor).or_insert(&verdict.conditions);
        if failures(&verdict.conditions) < failures(known) {
            *known = &verdict.conditions;
        }
    }
    let mut entries = Vec::new();
    for (ancestor, conditions) in best {
        let mut conditions = Cow::Borrowed(conditions);
        if kind == Kind::EnvoyProxy
            && let Some(valid) = conditions
                .iter()
                .position(|condition| condition.r#type == Condition::ACCEPTED && condition.status)
        {
            conditions.to_mut()[valid] = acceptance::condition(state, key, ancestor)?;
        }
        entries.push((Reference::to(ancestor.0, &ancestor.1), conditions));
    }
    Some(entries)
}

fn situation(shared: &Shared, state: &State, proxy: &Proxy) -> Option<Situation> {
    let id = &proxy.frame.blueprint.id;
    let report = state.progress.get(id)?.report_on(&proxy.frame)?;
    let health = provisioning::health(state, id);
    Some(Situation {
        ready_pods: health.ready_pods,
        addresses: health.addresses,
        problems: report
            .problems
            .iter()
            .cloned()
            .chain(state.refusals.problem(id))
            .chain(health.rollout)
            .collect(),
        refusal: report.rejected.clone(),
        rejection: shared.hub.rejection(id).map(|message| message.to_string()),
    })
}
