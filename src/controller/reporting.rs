//! The status queue: works out an object's status from the model, and writes it if it differs.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
    time::{Duration, Instant},
};

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use super::{
    acceptance,
    metrics::STATUS_QUEUE,
    moving,
    queue::{Requeue, Slots},
    reported::Reported,
    state::{Shared, State, Subject},
};
use crate::{
    api::{Kind, Metadata, ObjectKey, Reference},
    json::{items_mut, remove},
    model::{Condition, Proxy, ProxyId},
    resolve::Ownership,
    status::{self, Entries, Situation, Stamp},
};

const SLOTS: Slots = Slots {
    urgent: 4,
    normal: 4,
    later: 2,
};

/// While routes come and go, `attachedRoutes` is written no more often than this.
const COUNT_INTERVAL: Duration = Duration::from_millis(700);

pub async fn run(shared: Arc<Shared>) {
    let queue = shared.reporting.clone();
    queue
        .run(SLOTS, |subject| reconcile(shared.clone(), subject))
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

/// Queues the status of a proxy's Gateways, and that of its ListenerSets if it may differ.
pub fn after_pass(shared: &Shared, state: &mut State, id: &ProxyId) {
    let Some(proxy) = state.engine.proxy(id) else {
        return;
    };
    let parents = &proxy.frame.parents;
    let mut has_news_for_sets = false;
    if parents.iter().any(|it| it.kind == Kind::ListenerSet) {
        let current = situation(shared, state, proxy);
        let progress = state.progress.get_mut(id);
        has_news_for_sets = progress.is_none_or(|it| it.listener_sets.renew(current));
    }
    for parent in parents {
        if parent.kind != Kind::ListenerSet || has_news_for_sets {
            shared.report((parent.kind, parent.meta.key.clone()));
        }
    }
}

fn note_use_of_situation(shared: &Shared, state: &mut State, (kind, key): &Subject) {
    if *kind == Kind::ListenerSet
        && let Some(proxy) = state.engine.proxy_of(*kind, key)
    {
        let current = situation(shared, state, proxy);
        if let Some(progress) = state.progress.get_mut(&proxy.frame.blueprint.id) {
            progress.listener_sets.note_use(current.as_ref());
        }
    }
}

enum Decision {
    Write(Update),
    Skip(Requeue),
}

struct Update {
    status: Value,
    /// The version that it replaces the status of.
    resource_version: String,
    /// Of those two. It never leaves this process.
    hash: u64,
}

async fn reconcile(shared: Arc<Shared>, subject: Subject) -> Requeue {
    let decision = {
        let mut state = shared.settled().await;
        note_use_of_situation(&shared, &mut state, &subject);
        decide(&shared, &state, &subject)
    };
    match decision {
        Decision::Write(update) => write(&shared, &subject, update).await,
        Decision::Skip(requeue) => requeue,
    }
}

fn decide(shared: &Shared, state: &State, subject: &Subject) -> Decision {
    if !shared.client.is_leader() {
        return Decision::Skip(Requeue::No);
    }
    let Some(reported) = state.reported.get(subject) else {
        return Decision::Skip(Requeue::No);
    };
    let old = reported.status();
    let Some(new) = desired(shared, state, subject, reported, &old) else {
        return Decision::Skip(Requeue::No);
    };
    let mut hasher = DefaultHasher::new();
    (reported.version, &new).hash(&mut hasher);
    let hash = hasher.finish();
    if is_same(&new, &old) || reported.no_op_write == Some(hash) {
        return Decision::Skip(Requeue::No);
    }
    if let Some(wait) = reported.wait_before_clearing(&new) {
        return Decision::Skip(Requeue::After(wait));
    }
    if let Some(written) = reported.written {
        let wait = COUNT_INTERVAL.saturating_sub(written.elapsed());
        if !wait.is_zero() && is_same(&without_counts(new.clone()), &without_counts(old)) {
            return Decision::Skip(Requeue::After(wait));
        }
    }
    Decision::Write(Update {
        status: new,
        resource_version: reported.version.to_string(),
        hash,
    })
}

async fn write(shared: &Shared, subject: &Subject, update: Update) -> Requeue {
    let (kind, key) = subject;
    let started = Instant::now();
    let answer = shared
        .client
        .patch_status(*kind, key, &update.resource_version, update.status)
        .await;
    let stored = match answer {
        Ok(stored) => stored,
        // The watch is about to bring the newer version, or the deletion.
        Err(error) if error.is_conflict() || error.is_not_found() => return Requeue::No,
        Err(error) => {
            shared.metrics.count_error(STATUS_QUEUE);
            tracing::warn!("cannot write the status of {kind} {key}: {error}");
            return Requeue::WithBackoff;
        }
    };
    if let Some(reported) = shared.state().reported.get_mut(subject) {
        let is_unchanged = Metadata::of(&stored).version() == update.resource_version;
        reported.no_op_write = is_unchanged.then_some(update.hash);
        reported.written = Some(started);
        reported.withdraw = false;
        reported.observe(&stored);
    }
    Requeue::No
}

/// Whether patching `old` with `new` would change nothing. The server omits an empty list.
fn is_same(new: &Value, old: &Value) -> bool {
    new.as_object().into_iter().flatten().all(|(field, value)| {
        old[field] == *value
            || (old[field].is_null() && value.as_array().is_some_and(Vec::is_empty))
    })
}

fn without_counts(mut status: Value) -> Value {
    for listener in items_mut(&mut status, "/listeners") {
        remove(listener, &["attachedRoutes"]);
    }
    status
}

/// `None` leaves the status as it is.
fn desired(
    shared: &Shared,
    state: &State,
    subject: &Subject,
    reported: &Reported,
    old: &Value,
) -> Option<Value> {
    let (kind, key) = subject;
    let now = format!("{:.0}", Timestamp::now());
    let stamp = Stamp {
        generation: reported.generation,
        now: &now,
    };
    match kind {
        Kind::GatewayClass => Some(status::class(state.engine.class(key)?, old, stamp)),
        Kind::Gateway if reported.withdraw && *state.engine.ownership(key) == Ownership::Theirs => {
            Some(status::withdrawn(old))
        }
        Kind::Gateway | Kind::ListenerSet if state.engine.proxy_of(*kind, key).is_none() => {
            let problem = state.engine.refusal_of_parent(subject)?;
            let refused = Condition::unless(Condition::ACCEPTED, Some(problem.clone()));
            Some(status::only_conditions(&[refused], old, stamp))
        }
        Kind::Gateway | Kind::ListenerSet => parent_status(shared, state, subject, old, &now),
        Kind::Backend => backend_status(state, key, old, stamp),
        _ if Kind::ROUTES.contains(kind) => Some(route_status(shared, state, subject, old, stamp)),
        _ => policy_status(shared, state, subject, old, stamp),
    }
}

/// Of a Gateway or ListenerSet. `None` until its proxy has been tried.
fn parent_status(
    shared: &Shared,
    state: &State,
    (kind, key): &Subject,
    old: &Value,
    now: &str,
) -> Option<Value> {
    let proxy = state.engine.proxy_of(*kind, key)?;
    let parent = proxy.frame.parent(*kind, key)?;
    let mut situation = situation(shared, state, proxy)?;
    if let Some(problem) = state.engine.decode_problem(*kind, key) {
        situation.refusal = Some(problem.clone());
    }
    if *kind == Kind::ListenerSet {
        return Some(status::listener_set(proxy, parent, &situation, old, now));
    }
    if let Some(member) = state.engine.member(key)
        && let Some(obstacle) = moving::obstacle(shared, state, member)
    {
        situation.problems.push(obstacle);
    }
    Some(status::gateway(proxy, parent, &situation, old, now))
}

fn route_status(
    shared: &Shared,
    state: &State,
    subject: &Subject,
    old: &Value,
    mut stamp: Stamp,
) -> Value {
    let (kind, key) = subject;
    let mut wanted = Vec::new();
    if let Some(resolved) = state.engine.route(*kind, key) {
        stamp.generation = resolved.route.meta.generation;
        for (index, conditions) in &resolved.parents {
            let reference = resolved.route.spec.parent_refs[*index].clone();
            wanted.push((reference, &**conditions));
        }
    }
    merge_entries(shared, state, subject, wanted, old, stamp)
}

/// A Backend's status does not say who wrote it, so only one that we use gets ours.
fn backend_status(state: &State, key: &ObjectKey, old: &Value, stamp: Stamp) -> Option<Value> {
    let verdict = state.engine.verdicts(Kind::Backend, key).next()?;
    Some(status::only_conditions(&verdict.conditions, old, stamp))
}

/// Of a policy or an EnvoyProxy. `None` while it cannot be told.
fn policy_status(
    shared: &Shared,
    state: &State,
    subject: &Subject,
    old: &Value,
    stamp: Stamp,
) -> Option<Value> {
    let (kind, key) = subject;
    let mut ancestors = state.engine.ancestors(*kind, key);
    if *kind == Kind::EnvoyProxy {
        let is_valid = |each: &&mut Condition| each.r#type == Condition::ACCEPTED && each.status;
        for ancestor in &mut ancestors {
            if let Some(valid) = ancestor.conditions.iter_mut().find(is_valid) {
                *valid = acceptance::condition(state, key, &ancestor.subject)?;
            }
        }
    }
    let wanted = ancestors
        .iter()
        .map(|ancestor| (ancestor.reference(), &*ancestor.conditions))
        .collect();
    Some(merge_entries(shared, state, subject, wanted, old, stamp))
}

/// Puts our entries among those of other controllers, and removes those that are no longer wanted.
fn merge_entries(
    shared: &Shared,
    state: &State,
    (kind, key): &Subject,
    wanted: Vec<(Reference, &[Condition])>,
    old: &Value,
    stamp: Stamp,
) -> Value {
    let entries = Entries {
        kind: *kind,
        namespace: &key.namespace,
        controller_name: &shared.installation.controller_name,
        wanted,
        speaks_for: &|parent, key| state.engine.speaks_for(parent, key),
    };
    entries.merge(old, stamp)
}

fn situation(shared: &Shared, state: &State, proxy: &Proxy) -> Option<Situation> {
    let id = &proxy.frame.blueprint.id;
    let report = state.progress.get(id)?.report_on(&proxy.frame)?;
    let health = state.health(id);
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
