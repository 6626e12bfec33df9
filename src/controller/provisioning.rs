//! The provisioning queue: takes a snapshot for one proxy, runs a pass, and files the result.

use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    acceptance, events, moving,
    queue::{Lane, Outcome},
    state::{Shared, State},
};
use crate::{
    api::{Kind, ObjectKey},
    model::{Frame, Problem, ProxyId, reason},
    provision::{
        Acceptance, Action, Cause, Health, Job, Memo, Pass, Record, Report, Retirement, takeover,
    },
};

/// Another controller that keeps undoing our writes gets this many answers in each window.
const MAX_EDITS: u32 = 20;
const EDIT_WINDOW: Duration = Duration::from_secs(10);

/// For what no watch event will announce, and costs no request to check.
const SOON: Outcome = Outcome::After(Duration::from_millis(500));

#[derive(Default)]
pub struct Progress {
    pub memo: Memo,
    pub report: Report,
    pub acceptance: Acceptance,
    /// What `report` and `acceptance` are about.
    frame: Option<Arc<Frame>>,
    /// When that frame was first tried.
    pub since: Option<Instant>,
    edits: Option<(Instant, u32)>,
}

impl Progress {
    /// Status waits for this, or it would call a generation done that has not been tried.
    pub fn report_on(&self, current: &Frame) -> Option<&Report> {
        self.frame
            .as_ref()
            .filter(|frame| {
                frame.blueprint == current.blueprint && frame.candidate == current.candidate
            })
            .map(|_| &self.report)
    }
}

pub async fn run(shared: Arc<Shared>) {
    let resync = async {
        loop {
            tokio::time::sleep(shared.options.resync).await;
            let mut state = shared.state();
            state
                .progress
                .values_mut()
                .for_each(|progress| progress.memo = Memo::default());
            all_proxies(&state).for_each(|id| shared.provisioning.push(id.clone(), Lane::Later));
        }
    };
    tokio::join!(
        resync,
        shared
            .provisioning
            .clone()
            .run([16, 8, 4], |id| reconcile(shared.clone(), id))
    );
}

fn all_proxies(state: &State) -> impl Iterator<Item = &ProxyId> {
    let wanted = state
        .engine
        .proxies()
        .map(|proxy| &proxy.frame.blueprint.id);
    wanted
        .chain(state.records.keys())
        .chain(state.inventory.proxies())
        .collect::<BTreeSet<_>>()
        .into_iter()
}

pub fn revisit_all(shared: &Shared, state: &State) {
    for id in all_proxies(state) {
        let is_missing = |entry: &crate::provision::Entry| {
            state.inventory.find(entry.kind, &entry.key).is_none()
        };
        let needs_healing = state
            .records
            .get(id)
            .is_some_and(|record| record.objects.iter().any(is_missing));
        shared.provisioning.push(
            id.clone(),
            if needs_healing {
                Lane::Urgent
            } else {
                Lane::Normal
            },
        );
    }
}

/// A new leader trusts nothing that it remembers from an earlier term.
pub fn start_term(shared: &Shared) {
    let mut state = shared.state();
    state.progress.clear();
    revisit_all(shared, &state);
    state
        .reported
        .keys()
        .for_each(|subject| shared.report(subject.clone()));
    shared.trust_changed.notify_one();
}

pub fn health(state: &State, id: &ProxyId) -> Health {
    let Some(proxy) = state.engine.proxy(id) else {
        return Health::default();
    };
    let (blueprint, record) = (&proxy.frame.blueprint, state.records.get(id));
    Health::of(state.inventory.of(id), &blueprint.namespace, |object| {
        object.marked_for.as_deref() == Some(&blueprint.owner)
            || record.is_some_and(|record| record.holds(&object.uid))
    })
}

enum Task {
    /// With the reason why a takeover would have to wait.
    Provision(Box<Job>, Option<Problem>),
    Retire(Retirement),
}

/// Whether a watch that this proxy's objects depend on has yet to catch up. A fleet's do not wait for one
/// member's namespace, whose tenant could then stop all healing.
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

/// `Err` is the outcome when there is nothing to run.
fn prepare(shared: &Shared, state: &mut State, id: &ProxyId) -> Result<(Task, Record), Outcome> {
    if shared.client.is_leader() && is_in_doubt(shared, state, id) {
        return Err(SOON);
    }
    let record = state.records.get(id).map(|record| Record::clone(record));
    let Some(proxy) = state.engine.proxy(id) else {
        if record.as_ref().is_none_or(|record| record.stored.is_none())
            && !shared.client.is_leader()
        {
            shared.forget_proxy(state, id);
        }
        shared.forget_progress(state, id);
        let record = record
            .or_else(|| rebuilt_record(shared, state, id))
            .filter(|_| shared.client.is_leader() && !state.newer_records.contains(id))
            .ok_or(Outcome::Done)?;
        return Ok((
            Task::Retire(moving::retirement(shared, state, &record)?),
            record,
        ));
    };
    // Becoming leader, and the CA's arrival, queue everything again.
    if !shared.client.is_leader() || state.authorities.is_empty() {
        return Err(Outcome::Done);
    }
    let frame = proxy.frame.clone();
    let too_new = state.newer_records.contains(id).then(|| {
        Problem::new(
            reason::NEWER_RECORD,
            "a later release of Gatewright wrote this proxy's record; upgrade again",
        )
    });
    if too_new.is_some() || (frame.settings.is_none() && record.is_none()) {
        let report = Report {
            problems: too_new.into_iter().collect(),
            ..Report::default()
        };
        state.progress.insert(
            id.clone(),
            Progress {
                report,
                frame: Some(frame),
                ..Progress::default()
            },
        );
        shared.report_proxy(state, id);
        acceptance::report(shared, state, id, &Acceptance::Pending);
        return Err(Outcome::Done);
    }
    if let Some((since, _)) = state
        .progress
        .get(id)
        .and_then(|progress| progress.edits)
        .filter(|(since, count)| *count >= MAX_EDITS && since.elapsed() < EDIT_WINDOW)
    {
        return Err(Outcome::After(EDIT_WINDOW.saturating_sub(since.elapsed())));
    }
    let record = record.unwrap_or_else(|| Record::new(id.clone(), frame.blueprint.owner.clone()));
    let to_adopt =
        !takeover::legacy_objects(&shared.installation, &record, state.inventory.of(id)).is_empty();
    let unacknowledged = frame.gateways().filter(|_| to_adopt).find_map(|gateway| {
        takeover::unacknowledged(&gateway.meta, &state.engine.losses(&gateway.meta.key))
    });
    let job = Job {
        blueprint: frame.blueprint.clone(),
        candidate: frame.candidate.clone(),
        ca_bundle: state.authorities.bundle().into(),
        gateways: moving::roster(shared, state, &frame),
        answers: shared.hub.answers(id),
    };
    Ok((Task::Provision(Box::new(job), unacknowledged), record))
}

/// Stands in for a lost record, so that what it covered can still be swept.
fn rebuilt_record(shared: &Shared, state: &State, id: &ProxyId) -> Option<Record> {
    let gateway_uid = if let ProxyId::Gateway(key) = id {
        state.engine.gateway_uid(key)
    } else {
        None
    };
    let mut marked = state
        .inventory
        .of(id)
        .iter()
        .filter(|object| Kind::GENERATED.contains(&object.kind) && !object.deleting);
    let owner = marked.find_map(|object| {
        object.marked_for.as_deref().filter(|owner| {
            *object.key.namespace == *shared.installation.namespace || Some(*owner) == gateway_uid
        })
    });
    owner.map(|owner| Record::new(id.clone(), owner.into()))
}

async fn reconcile(shared: Arc<Shared>, id: ProxyId) -> Outcome {
    let started = Instant::now();
    let on_save = |record: &Record| shared.keep_record(&mut shared.state(), record);
    let (task, frame, mut pass) = {
        let mut state = shared.settled();
        let (task, record) = match prepare(&shared, &mut state, &id) {
            Ok(work) => work,
            Err(outcome) => return outcome,
        };
        let memo = state
            .progress
            .get_mut(&id)
            .map(|progress| std::mem::take(&mut progress.memo))
            .unwrap_or_default();
        let frame = state.engine.proxy(&id).map(|proxy| proxy.frame.clone());
        (
            task,
            frame,
            Pass::new(
                &shared.client,
                &shared.installation,
                record,
                state.inventory.of(&id).to_vec(),
                memo,
                &on_save,
            ),
        )
    };
    let mut acceptance = Acceptance::Pending;
    match task {
        Task::Provision(job, unacknowledged) => {
            if pass.take_over(&job.blueprint, unacknowledged).await {
                pass.provision(&job).await;
            }
            acceptance = pass.acceptance(&job);
        }
        Task::Retire(why) => {
            if pass.retire(why).await {
                let mut state = shared.state();
                shared.forget_proxy(&mut state, &id);
                super::reporting::withdraw(&shared, &mut state, &id);
                return Outcome::Done;
            }
            // The caches will catch up with what the live read showed, or the other way round.
            pass.report.retry = true;
        }
    }
    shared
        .metrics
        .reconcile_time
        .observe(started.elapsed().as_secs_f64());
    let Pass {
        report,
        actions,
        memo,
        ..
    } = pass;
    let is_waiting = frame
        .as_ref()
        .is_some_and(|frame| moving::is_being_left(&shared.state(), frame));
    let outcome = if report.retry {
        Outcome::Failed
    } else if report.recheck {
        SOON
    } else if is_waiting {
        moving::RECHECK
    } else {
        Outcome::Done
    };
    let frame = if report.is_postponed { None } else { frame };
    let gateways = file(
        &shared,
        &id,
        Progress {
            memo,
            report,
            acceptance,
            frame,
            ..Progress::default()
        },
        &actions,
    );
    actions
        .iter()
        .for_each(|action| events::announce(&shared, &gateways, action));
    outcome
}

/// Returns the Gateways that Events about this proxy go to, with their UIDs.
fn file(
    shared: &Shared,
    id: &ProxyId,
    mut new: Progress,
    actions: &[Action],
) -> Vec<(ObjectKey, Box<str>)> {
    let mut state = shared.state();
    let (progress, report) = (state.progress.entry(id.clone()).or_default(), &new.report);
    if report
        .problems
        .iter()
        .any(|problem| problem.reason == reason::WRITE_FAILED)
    {
        shared
            .metrics
            .errors
            .get_or_create(&vec![("queue", "provision")])
            .inc();
    }
    if progress.report != *report {
        let notable = report
            .rejected
            .iter()
            .chain(&report.problems)
            .filter(|problem| !matches!(problem.reason, reason::TERMINATING | reason::PAUSED));
        notable.for_each(
            |problem| tracing::warn!(proxy = %id, reason = problem.reason, "{}", problem.message),
        );
    }
    if actions.iter().any(|action| {
        matches!(
            action.cause,
            Cause::Edited | Cause::Deleted | Cause::Immutable
        )
    }) {
        let (since, count) = progress
            .edits
            .filter(|(since, _)| since.elapsed() < EDIT_WINDOW)
            .unwrap_or((Instant::now(), 0));
        progress.edits = Some((since, count + 1));
    }
    new.edits = progress.edits;
    new.since = progress
        .since
        .filter(|_| progress.frame == new.frame)
        .or(Some(Instant::now()));
    let has_news = progress.acceptance != new.acceptance || progress.frame != new.frame;
    let old = std::mem::replace(progress, new);
    if has_news {
        acceptance::report(shared, &state, id, &old.acceptance);
    }
    shared.report_proxy(&state, id);
    let gateways = state
        .engine
        .proxy(id)
        .into_iter()
        .flat_map(|proxy| proxy.frame.gateways());
    gateways
        .take(10)
        .map(|gateway| (gateway.meta.key.clone(), gateway.meta.uid.clone()))
        .collect()
}
