//! A work queue with one entry for each key, three lanes, and capped backoff.

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    hash::Hash,
    ops::{Index, IndexMut},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::{
    sync::Notify,
    task::JoinHandle,
    time::{Instant, sleep_until, timeout},
};

use super::backoff::jittered;

const FIRST_BACKOFF: Duration = Duration::from_millis(50);
const MAX_BACKOFF: Duration = Duration::from_secs(20);

/// A job that takes longer gives its slot up, so that a hanging webhook delays no other key. A lane
/// has only as many such jobs as it has slots, so that a slow API server is not sent ever more.
const SLOT_TIME: Duration = Duration::from_millis(500);

/// An empty queue frees its tables if a burst has made them larger than this.
const MAX_IDLE_CAPACITY: usize = 256;

/// Ordered from the most pressing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    Urgent,
    Normal,
    Later,
}

#[derive(Clone, Copy, Default)]
pub struct PerLane<T> {
    pub urgent: T,
    pub normal: T,
    pub later: T,
}

impl<T> Index<Lane> for PerLane<T> {
    type Output = T;

    fn index(&self, lane: Lane) -> &T {
        match lane {
            Lane::Urgent => &self.urgent,
            Lane::Normal => &self.normal,
            Lane::Later => &self.later,
        }
    }
}

impl<T> IndexMut<Lane> for PerLane<T> {
    fn index_mut(&mut self, lane: Lane) -> &mut T {
        match lane {
            Lane::Urgent => &mut self.urgent,
            Lane::Normal => &mut self.normal,
            Lane::Later => &mut self.later,
        }
    }
}

/// How many jobs may run at once in each lane.
pub type Slots = PerLane<usize>;

/// Whether a job is to run again without being pushed.
#[derive(Clone, Copy)]
pub enum Requeue {
    No,
    /// It failed.
    WithBackoff,
    After(Duration),
}

pub struct Queue<K> {
    inner: Mutex<Inner<K>>,
    changed: Notify,
}

struct Inner<K> {
    /// A lane may also hold stale entries, for keys that have since moved up.
    lanes: PerLane<VecDeque<K>>,
    waiting: HashMap<K, Lane>,
    running: HashMap<K, Running>,
    /// How many jobs hold a slot.
    busy: PerLane<usize>,
    /// How many have outlasted `SLOT_TIME`.
    slow: PerLane<usize>,
    /// The keys of `timers`, by when they are due.
    schedule: BTreeSet<(Instant, K)>,
    timers: HashMap<K, Timer>,
    failures: HashMap<K, u32>,
}

#[derive(Default)]
struct Running {
    /// The lane to return to, if the key was pushed meanwhile.
    again: Option<Lane>,
}

struct Timer {
    due: Instant,
    lane: Lane,
}

impl<K> Default for Queue<K> {
    fn default() -> Self {
        let inner = Inner {
            lanes: PerLane::default(),
            waiting: HashMap::new(),
            running: HashMap::new(),
            busy: PerLane::default(),
            slow: PerLane::default(),
            schedule: BTreeSet::new(),
            timers: HashMap::new(),
            failures: HashMap::new(),
        };
        Self {
            inner: Mutex::new(inner),
            changed: Notify::new(),
        }
    }
}

fn backoff(earlier_failures: u32) -> Duration {
    let pause = FIRST_BACKOFF.saturating_mul(2u32.saturating_pow(earlier_failures));
    jittered(pause.min(MAX_BACKOFF))
}

impl<K: Clone + Ord + Hash> Inner<K> {
    fn push(&mut self, key: K, lane: Lane) {
        if let Some(running) = self.running.get_mut(&key) {
            if running.again.is_none_or(|other| lane < other) {
                running.again = Some(lane);
            }
        } else if self.waiting.get(&key).is_none_or(|other| lane < *other) {
            self.waiting.insert(key.clone(), lane);
            self.lanes[lane].push_back(key);
        }
    }

    fn next_due(&self) -> Option<Instant> {
        self.schedule.first().map(|(due, _)| *due)
    }

    fn fire_timers(&mut self, now: Instant) {
        while self.next_due().is_some_and(|due| due <= now) {
            if let Some((_, key)) = self.schedule.pop_first()
                && let Some(timer) = self.timers.remove(&key)
            {
                self.push(key, timer.lane);
            }
        }
    }

    fn set_timer(&mut self, key: &K, due: Instant, lane: Lane) {
        self.schedule.insert((due, key.clone()));
        self.timers.insert(key.clone(), Timer { due, lane });
    }

    fn has_room(&self, lane: Lane, slots: Slots) -> bool {
        // While urgent work runs the other lanes run one job each, which leaves the API server to
        // it.
        let limit = if lane != Lane::Urgent && self.busy.urgent > 0 {
            1
        } else {
            slots[lane]
        };
        self.busy[lane] < limit && self.busy[lane] + self.slow[lane] < 2 * slots[lane]
    }

    /// Takes the next key that may run, and a slot for it.
    fn start(&mut self, slots: Slots, now: Instant) -> Option<(K, Lane)> {
        self.fire_timers(now);
        for lane in [Lane::Urgent, Lane::Normal, Lane::Later] {
            if !self.has_room(lane, slots) {
                continue;
            }
            while let Some(key) = self.lanes[lane].pop_front() {
                if self.waiting.get(&key) == Some(&lane) {
                    self.waiting.remove(&key);
                    self.running.insert(key.clone(), Running::default());
                    self.busy[lane] += 1;
                    return Some((key, lane));
                }
            }
        }
        if self.waiting.is_empty() && self.waiting.capacity() > MAX_IDLE_CAPACITY {
            self.waiting = HashMap::new();
            self.lanes = PerLane::default();
        }
        None
    }

    fn count_as_slow(&mut self, lane: Lane) {
        self.busy[lane] -= 1;
        self.slow[lane] += 1;
    }

    fn finish(&mut self, key: K, lane: Lane, requeue: Requeue, now: Instant) {
        if let Some(timer) = self.timers.remove(&key) {
            self.schedule.remove(&(timer.due, key.clone()));
        }
        let failures = self.failures.remove(&key).unwrap_or(0);
        match requeue {
            Requeue::No => {}
            Requeue::After(delay) => self.set_timer(&key, now + delay, lane),
            Requeue::WithBackoff => {
                self.failures
                    .insert(key.clone(), failures.saturating_add(1));
                self.set_timer(&key, now + backoff(failures), Lane::Later);
            }
        }
        if let Some(Running { again: Some(lane) }) = self.running.remove(&key) {
            self.push(key, lane);
        }
    }
}

impl<K: Clone + Ord + Hash + Send + 'static> Queue<K> {
    fn inner(&self) -> MutexGuard<'_, Inner<K>> {
        self.inner.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn push(&self, key: K, lane: Lane) {
        self.inner().push(key, lane);
        self.changed.notify_one();
    }

    pub fn depth(&self) -> usize {
        self.inner().waiting.len()
    }

    /// Runs `work` for each key, never twice at once.
    pub async fn run<F: Future<Output = Requeue> + Send + 'static>(
        self: Arc<Self>,
        slots: Slots,
        work: impl Fn(K) -> F,
    ) {
        loop {
            let started = self.inner().start(slots, Instant::now());
            let Some((key, lane)) = started else {
                self.wait_for_change().await;
                continue;
            };
            // A task of its own, so that a panic fails one key and not the queue. But see
            // `Shared::state`.
            let job = tokio::spawn(work(key.clone()));
            tokio::spawn(self.clone().supervise(key, lane, job));
        }
    }

    async fn wait_for_change(&self) {
        let next_due = self.inner().next_due();
        match next_due {
            Some(due) => tokio::select! {
                () = self.changed.notified() => {}
                () = sleep_until(due) => {}
            },
            None => self.changed.notified().await,
        }
    }

    /// Frees a job's slot when it ends or turns out to be slow, and requeues it as it asks.
    async fn supervise(self: Arc<Self>, key: K, lane: Lane, mut job: JoinHandle<Requeue>) {
        let ended = if let Ok(ended) = timeout(SLOT_TIME, &mut job).await {
            self.inner().busy[lane] -= 1;
            ended
        } else {
            self.inner().count_as_slow(lane);
            self.changed.notify_one();
            let ended = job.await;
            self.inner().slow[lane] -= 1;
            ended
        };
        let requeue = ended.unwrap_or(Requeue::WithBackoff);
        self.inner().finish(key, lane, requeue, Instant::now());
        self.changed.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SLOTS: Slots = Slots {
        urgent: 9,
        normal: 9,
        later: 9,
    };

    #[test]
    fn urgent_keys_go_first_and_each_key_runs_once_at_a_time() {
        let (queue, now) = (Queue::default(), Instant::now());
        queue.push("a", Lane::Normal);
        queue.push("b", Lane::Normal);
        queue.push("a", Lane::Normal);
        queue.push("b", Lane::Urgent);
        let mut inner = queue.inner();
        assert_eq!(inner.start(SLOTS, now), Some(("b", Lane::Urgent)));
        assert_eq!(inner.start(SLOTS, now), Some(("a", Lane::Normal)));
        inner.push("b", Lane::Urgent);
        assert_eq!(inner.start(SLOTS, now), None);
        inner.finish("b", Lane::Urgent, Requeue::No, now);
        assert_eq!(inner.start(SLOTS, now), Some(("b", Lane::Urgent)));
    }

    #[test]
    fn hanging_jobs_make_room_for_others_but_only_up_to_a_bound() {
        let (queue, now) = (Queue::default(), Instant::now());
        (0..100).for_each(|key| queue.push(key, Lane::Normal));
        let mut inner = queue.inner();
        while let Some((_, lane)) = inner.start(SLOTS, now) {
            inner.count_as_slow(lane);
        }
        assert_eq!(inner.running.len(), 18);
        inner.push(100, Lane::Urgent);
        assert_eq!(inner.start(SLOTS, now), Some((100, Lane::Urgent)));
    }

    #[test]
    fn keys_that_fail_together_are_not_retried_together() {
        let (queue, now) = (Queue::default(), Instant::now());
        let mut inner = queue.inner();
        (0..20).for_each(|key| inner.finish(key, Lane::Normal, Requeue::WithBackoff, now));
        let times: BTreeSet<_> = inner.schedule.iter().map(|(time, _)| *time).collect();
        assert!(
            times.len() > 10
                && times
                    .iter()
                    .all(|time| (now + FIRST_BACKOFF / 2..=now + FIRST_BACKOFF).contains(time))
        );
    }

    #[test]
    fn a_failing_key_is_retried_for_ever_with_capped_backoff_and_flat_memory() {
        let (queue, mut now) = (Queue::default(), Instant::now());
        queue.push("a", Lane::Normal);
        let mut inner = queue.inner();
        for _ in 0..1000 {
            let (key, lane) = inner.start(SLOTS, now).expect("a retry");
            inner.busy = PerLane::default();
            inner.finish(key, lane, Requeue::WithBackoff, now);
            assert_eq!(inner.start(SLOTS, now), None);
            now += MAX_BACKOFF;
        }
        assert_eq!(
            (
                inner.timers.len(),
                inner.schedule.len(),
                inner.failures.len()
            ),
            (1, 1, 1)
        );
    }
}
