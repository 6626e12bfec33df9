//! Decides whether a proxy gets a pass now, and takes the snapshot that the pass works from.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    acceptance,
    moving::{self, Disposal},
    progress::Progress,
    queue::Requeue,
    state::{Shared, State},
};
use crate::{
    api::Kind,
    model::{Frame, Problem, ProxyId, reason},
    provision::{Acceptance, Job, Record, Report, Retirement, takeover},
};

/// For what no watch event will announce, and costs no request to check.
pub const SOON: Requeue = Requeue::After(Duration::from_millis(500));

pub enum Preparation {
    /// A pass, and the record that it starts from.
    Run(Task, Box<Record>),
    Skip(Requeue),
}

pub enum Task {
    Provision {
        job: Box<Job>,
        /// Why a takeover would have to wait.
        unacknowledged: Option<Problem>,
    },
    Retire(Retirement),
}

pub fn prepare(shared: &Shared, state: &mut State, id: &ProxyId) -> Preparation {
    if shared.client.is_leader() && is_in_doubt(shared, state, id) {
        return Preparation::Skip(SOON);
    }
    match state.engine.proxy(id) {
        Some(proxy) => {
            let frame = proxy.frame.clone();
            prepare_provisioning(shared, state, id, frame)
        }
        None => prepare_retirement(shared, state, id),
    }
}

/// Whether a watch that this proxy's objects depend on has yet to catch up. A fleet's do not wait
/// for one member's namespace, whose tenant could then stop all healing.
fn is_in_doubt(shared: &Shared, state: &State, id: &ProxyId) -> bool {
    let is_its_gateways =
        |namespace: &str| matches!(id, ProxyId::Gateway(key) if *key.namespace == *namespace);
    state
        .freshness
        .stale_since(|namespace| {
            namespace == shared.installation.namespace || is_its_gateways(namespace)
        })
        .is_some()
}

fn prepare_provisioning(
    shared: &Shared,
    state: &mut State,
    id: &ProxyId,
    frame: Arc<Frame>,
) -> Preparation {
    // Becoming leader, and the CA's arrival, queue everything again.
    if !shared.client.is_leader() || state.authorities.is_empty() {
        return Preparation::Skip(Requeue::No);
    }
    if state.newer_records.contains(id) {
        let problem = Problem::new(
            reason::NEWER_RECORD,
            "a later release of Gatewright wrote this proxy's record; upgrade again",
        );
        report_without_pass(shared, state, id, frame, vec![problem]);
        return Preparation::Skip(Requeue::No);
    }
    // It has never had valid parameters, so there is nothing to make or to keep in shape.
    if frame.settings.is_none() && !state.records.contains_key(id) {
        report_without_pass(shared, state, id, frame, Vec::new());
        return Preparation::Skip(Requeue::No);
    }
    if let Some(progress) = state.progress.get(id)
        && let Some(pause) = progress.heals.pause(Instant::now())
    {
        return Preparation::Skip(Requeue::After(pause));
    }
    let record = match state.records.get(id) {
        Some(record) => Record::clone(record),
        None => Record::new(id.clone(), frame.blueprint.owner.clone()),
    };
    let unacknowledged = unacknowledged_losses(shared, state, &frame, &record);
    let job = Box::new(Job {
        blueprint: frame.blueprint.clone(),
        candidate: frame.candidate.clone(),
        ca_bundle: state.authorities.bundle().into(),
        gateways: moving::roster(shared, state, &frame),
        answers: shared.hub.answers(id),
    });
    Preparation::Run(
        Task::Provision {
            job,
            unacknowledged,
        },
        Box::new(record),
    )
}

/// Status waits for a report on the current frame, so a proxy that gets no pass needs one too.
fn report_without_pass(
    shared: &Shared,
    state: &mut State,
    id: &ProxyId,
    frame: Arc<Frame>,
    problems: Vec<Problem>,
) {
    let progress = Progress {
        report: Report {
            problems,
            ..Report::default()
        },
        frame: Some(frame),
        ..Progress::default()
    };
    state.progress.insert(id.clone(), progress);
    shared.report_proxy(state, id);
    acceptance::report(shared, state, id, &Acceptance::Pending);
}

/// What would stop working if Envoy Gateway's objects were adopted, and has not been acknowledged.
fn unacknowledged_losses(
    shared: &Shared,
    state: &State,
    frame: &Frame,
    record: &Record,
) -> Option<Problem> {
    let observed = state.inventory.of(&frame.blueprint.id);
    if takeover::legacy_objects(&shared.installation, record, observed).is_empty() {
        return None;
    }
    frame.gateways().find_map(|gateway| {
        takeover::unacknowledged(&gateway.meta, &state.engine.losses(&gateway.meta.key))
    })
}

fn prepare_retirement(shared: &Shared, state: &mut State, id: &ProxyId) -> Preparation {
    forget_progress(shared, state, id);
    if !shared.client.is_leader() {
        // A standby keeps a record for as long as the cluster does.
        let is_stored = state
            .records
            .get(id)
            .is_some_and(|record| record.stored.is_some());
        if !is_stored {
            shared.forget_record(state, id);
        }
        return Preparation::Skip(Requeue::No);
    }
    if state.newer_records.contains(id) {
        return Preparation::Skip(Requeue::No);
    }
    let known = state.records.get(id).map(|record| Record::clone(record));
    let Some(record) = known.or_else(|| rebuilt_record(shared, state, id)) else {
        return Preparation::Skip(Requeue::No);
    };
    match moving::disposal(shared, state, &record) {
        Disposal::Retire(why) => Preparation::Run(Task::Retire(why), Box::new(record)),
        Disposal::AwaitMove => Preparation::Skip(Requeue::After(moving::RECHECK_INTERVAL)),
        Disposal::Keep => Preparation::Skip(Requeue::No),
    }
}

pub fn forget_progress(shared: &Shared, state: &mut State, id: &ProxyId) {
    if let Some(progress) = state.progress.swap_remove(id) {
        acceptance::report(shared, state, id, &progress.acceptance);
    }
}

/// Stands in for a lost record, so that what it covered can still be swept.
fn rebuilt_record(shared: &Shared, state: &State, id: &ProxyId) -> Option<Record> {
    let gateway_uid = match id {
        ProxyId::Gateway(key) => state.engine.gateway_uid(key),
        ProxyId::Fleet(_) => None,
    };
    for object in state.inventory.of(id) {
        if !Kind::GENERATED.contains(&object.kind) || object.deleting {
            continue;
        }
        let Some(owner) = object.marked_for.as_deref() else {
            continue;
        };
        // Outside our own namespace anyone can write the marks, so they must name the live Gateway.
        if *object.key.namespace == *shared.installation.namespace || Some(owner) == gateway_uid {
            return Some(Record::new(id.clone(), owner.into()));
        }
    }
    None
}
