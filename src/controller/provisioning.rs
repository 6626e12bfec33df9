//! The provisioning queue: runs a pass for one proxy, and stores its result.

use std::{collections::BTreeSet, net::IpAddr, sync::Arc, time::Instant};

use super::{
    acceptance, events, external_ips,
    metrics::PROVISION_QUEUE,
    moving,
    preparation::{self, Preparation, SOON, Task},
    progress::Shown,
    queue::{Lane, Requeue, Slots},
    reporting,
    state::{Shared, State},
};
use crate::{
    client::keeping_objects,
    model::{Frame, ProxyId, reason},
    provision::{Acceptance, Cause, Entry, Memo, Pass, ProxyEvent, Record, Report},
};

const SLOTS: Slots = Slots {
    urgent: 16,
    normal: 8,
    later: 4,
};

pub async fn run(shared: Arc<Shared>) {
    let queue = shared.provisioning.clone();
    tokio::join!(
        resync(&shared),
        queue.run(SLOTS, |id| keeping_objects(reconcile(shared.clone(), id)))
    );
}

/// Has every generated object read again from time to time, in case a watch missed something.
async fn resync(shared: &Shared) {
    loop {
        tokio::time::sleep(shared.options.resync).await;
        let mut state = shared.state();
        for progress in state.progress.values_mut() {
            progress.memo = Memo::default();
        }
        for id in all_proxies(&state) {
            shared.provisioning.push(id.clone(), Lane::Later);
        }
    }
}

/// Those that are wanted, and those that have left a record or an object behind.
fn all_proxies(state: &State) -> BTreeSet<&ProxyId> {
    let wanted = state
        .engine
        .proxies()
        .map(|proxy| &proxy.frame.blueprint.id);
    wanted
        .chain(state.records.keys())
        .chain(state.inventory.proxies())
        .collect()
}

pub fn revisit_all(shared: &Shared, state: &State) {
    let is_missing = |entry: &Entry| state.inventory.find(entry.kind, &entry.key).is_none();
    for id in all_proxies(state) {
        let needs_healing = state
            .records
            .get(id)
            .is_some_and(|record| record.objects.iter().any(is_missing));
        let lane = if needs_healing {
            Lane::Urgent
        } else {
            Lane::Normal
        };
        shared.provisioning.push(id.clone(), lane);
    }
}

/// A new leader trusts nothing that it remembers from an earlier term.
pub fn start_term(shared: &Shared) {
    let mut state = shared.state();
    state.progress.clear();
    state.hold_rejections();
    revisit_all(shared, &state);
    for subject in state.reported.keys() {
        shared.report_unless_foreign(&state, subject.clone());
    }
    shared.trust_changed.notify_one();
}

/// What a pass leaves behind, besides its record.
struct PassResult {
    /// The frame that it worked from, unless it was to retire the proxy.
    frame: Option<Arc<Frame>>,
    memo: Memo,
    report: Report,
    acceptance: Acceptance,
    actions: Vec<ProxyEvent>,
}

async fn reconcile(shared: Arc<Shared>, id: ProxyId) -> Requeue {
    let started = Instant::now();
    let on_save = |record: &Record| shared.keep_record(&mut shared.state(), record);
    let arbiter = |wanted: &[IpAddr]| external_ips::arbitrate(&mut shared.state(), &id, wanted);
    let (task, frame, mut pass) = {
        let mut state = shared.settled().await;
        let (task, record) = match preparation::prepare(&shared, &mut state, &id) {
            Preparation::Run(task, record) => (task, record),
            Preparation::Skip(requeue) => return requeue,
        };
        let memo = match state.progress.get_mut(&id) {
            Some(progress) => std::mem::take(&mut progress.memo),
            None => Memo::default(),
        };
        let frame = state.engine.proxy(&id).map(|proxy| proxy.frame.clone());
        let observed = state.inventory.of(&id).to_vec();
        let pass = Pass::new(
            &shared.client,
            &shared.installation,
            *record,
            observed,
            memo,
            &on_save,
        );
        (task, frame, pass)
    };
    pass.arbiter = &arbiter;
    let acceptance = match task {
        Task::Provision {
            job,
            unacknowledged,
        } => {
            if pass.take_over(&job.blueprint, unacknowledged).await {
                pass.provision(&job).await;
            }
            pass.acceptance(&job)
        }
        Task::Retire(why) => {
            if pass.retire(why).await {
                forget_proxy(&shared, &id);
                return Requeue::No;
            }
            // The caches will catch up with what the live read showed, or the other way round.
            pass.report.retry = true;
            Acceptance::Pending
        }
    };
    shared
        .metrics
        .reconcile_time
        .observe(started.elapsed().as_secs_f64());
    let result = PassResult {
        frame,
        memo: pass.memo,
        report: pass.report,
        acceptance,
        actions: pass.actions,
    };
    conclude(&shared, &id, result)
}

fn forget_proxy(shared: &Shared, id: &ProxyId) {
    let mut state = shared.state();
    preparation::forget_progress(shared, &mut state, id);
    shared.forget_record(&mut state, id);
    reporting::withdraw(shared, &mut state, id);
}

/// Stores a pass's result, and makes it known in the log, metrics, status and Events.
fn conclude(shared: &Arc<Shared>, id: &ProxyId, mut result: PassResult) -> Requeue {
    let problems = &result.report.problems;
    if problems
        .iter()
        .any(|problem| problem.reason == reason::WRITE_FAILED)
    {
        shared.metrics.count_error(PROVISION_QUEUE);
    }
    let actions = std::mem::take(&mut result.actions);
    let mut state = shared.state();
    let requeue = requeue(&state, &result);
    if actions.iter().any(undoes_a_change) {
        let progress = state.progress.entry(id.clone()).or_default();
        progress.heals.count(Instant::now());
    }
    store_progress(shared, &mut state, id, result);
    let recipients = events::recipients(&state, id);
    drop(state);
    for action in &actions {
        events::announce(shared, &recipients, action);
    }
    requeue
}

fn undoes_a_change(action: &ProxyEvent) -> bool {
    matches!(
        action.cause,
        Cause::Edited | Cause::Deleted | Cause::Immutable
    )
}

fn requeue(state: &State, result: &PassResult) -> Requeue {
    if result.report.retry {
        Requeue::WithBackoff
    } else if result.report.recheck {
        SOON
    } else if let Some(frame) = &result.frame
        && moving::is_being_left(state, frame)
    {
        Requeue::After(moving::RECHECK_INTERVAL)
    } else {
        Requeue::No
    }
}

fn store_progress(shared: &Shared, state: &mut State, id: &ProxyId, result: PassResult) {
    let progress = state.progress.entry(id.clone()).or_default();
    if progress.report != result.report {
        log_problems(id, &result.report);
    }
    // A postponed pass has not tried its frame.
    let tried = if result.report.is_postponed {
        None
    } else {
        result.frame
    };
    let is_new_frame = progress.frame != tried;
    if is_new_frame || progress.since.is_none() {
        progress.since = Some(Instant::now());
        progress.listener_sets = Shown::default();
    }
    progress.frame = tried;
    progress.memo = result.memo;
    progress.report = result.report;
    let old_acceptance = std::mem::replace(&mut progress.acceptance, result.acceptance);
    if is_new_frame || progress.acceptance != old_acceptance {
        acceptance::report(shared, state, id, &old_acceptance);
    }
    reporting::after_pass(shared, state, id);
}

fn log_problems(id: &ProxyId, report: &Report) {
    for problem in report.rejected.iter().chain(&report.problems) {
        let is_routine = matches!(problem.reason, reason::TERMINATING | reason::PAUSED);
        if !is_routine {
            tracing::warn!(proxy = %id, reason = problem.reason, "{}", problem.message);
        }
    }
}
