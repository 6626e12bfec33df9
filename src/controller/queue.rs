//! A work queue with one entry for each key, three lanes, and capped backoff.

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    hash::Hash,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::{
    sync::Notify,
    time::{Instant, sleep_until, timeout},
};

use super::backoff::jittered;

const FIRST_BACKOFF: Duration = Duration::from_millis(50);
const MAX_BACKOFF: Duration = Duration::from_secs(20);

/// A job that takes longer gives its slot up, so that a hanging webhook delays no other key. A lane has
/// only as many such jobs as it has slots, so that a slow API server is not sent ever more.
const SLOT_TIME: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    Urgent,
    Normal,
    Later,
}

pub enum Outcome {
    Done,
    Failed,
    After(Duration),
}

pub struct Queue<K> {
    inner: Mutex<Inner<K>>,
    changed: Notify,
}

struct Inner<K> {
    /// A lane may also hold stale entries, for keys that have since moved up.
    lanes: [VecDeque<K>; 3],
    waiting: HashMap<K, Lane>,
    /// With the lane to return to, if it was pushed meanwhile.
    running: HashMap<K, Option<Lane>>,
    slots: [usize; 3],
    /// Jobs that have outlasted `SLOT_TIME`.
    slow: [usize; 3],
    timers: BTreeSet<(Instant, K)>,
    due: HashMap<K, (Instant, Lane)>,
    failures: HashMap<K, u32>,
}

impl<K> Default for Queue<K> {
    fn default() -> Self {
        let inner = Inner {
            lanes: Default::default(),
            waiting: HashMap::new(),
            running: HashMap::new(),
            slots: [0; 3],
            slow: [0; 3],
            timers: BTreeSet::new(),
            due: HashMap::new(),
            failures: HashMap::new(),
        };
        Self {
            inner: Mutex::new(inner),
            changed: Notify::new(),
        }
    }
}

impl<K: Clone + Ord + Hash> Inner<K> {
    fn push(&mut self, key: K, lane: Lane) {
        if let Some(again) = self.running.get_mut(&key) {
            *again = Some(again.map_or(lane, |other| other.min(lane)));
        } else if self.waiting.get(&key).is_none_or(|other| lane < *other) {
            self.waiting.insert(key.clone(), lane);
            self.lanes[lane as usize].push_back(key);
        }
    }

    fn start(&mut self, limits: [usize; 3], now: Instant) -> Option<(K, Lane)> {
        while self.timers.first().is_some_and(|(time, _)| *time <= now) {
            let (_, key) = self.timers.pop_first()?;
            let (_, lane) = self.due.remove(&key)?;
            self.push(key, lane);
        }
        for lane in [Lane::Urgent, Lane::Normal, Lane::Later] {
            // While urgent work runs the rest only trickles, which leaves the API server to it.
            let limit = if lane != Lane::Urgent && self.slots[0] > 0 {
                1
            } else {
                limits[lane as usize]
            };
            while self.slots[lane as usize] < limit
                && self.slots[lane as usize] + self.slow[lane as usize] < 2 * limits[lane as usize]
            {
                let Some(key) = self.lanes[lane as usize].pop_front() else {
                    break;
                };
                if self.waiting.get(&key) == Some(&lane) {
                    self.waiting.remove(&key);
                    self.running.insert(key.clone(), None);
                    self.slots[lane as usize] += 1;
                    return Some((key, lane));
                }
            }
        }
        if self.waiting.is_empty() && self.waiting.capacity() > 256 {
            (self.waiting, self.lanes) = Default::default();
        }
        None
    }

    fn count_as_slow(&mut self, lane: Lane) {
        self.slots[lane as usize] -= 1;
        self.slow[lane as usize] += 1;
    }

    fn finish(&mut self, key: K, lane: Lane, outcome: Outcome, now: Instant) {
        if let Some((time, _)) = self.due.remove(&key) {
            self.timers.remove(&(time, key.clone()));
        }
        let failures = self.failures.remove(&key).unwrap_or(0);
        let timer = match outcome {
            Outcome::Done => None,
            Outcome::After(delay) => Some((now + delay, lane)),
            Outcome::Failed => {
                self.failures
                    .insert(key.clone(), failures.saturating_add(1));
                Some((
                    now + jittered((FIRST_BACKOFF * (1 << failures.min(16))).min(MAX_BACKOFF)),
                    Lane::Later,
                ))
            }
        };
        if let Some((time, lane)) = timer {
            self.timers.insert((time, key.clone()));
            self.due.insert(key.clone(), (time, lane));
        }
        if let Some(Some(lane)) = self.running.remove(&key) {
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

    /// Runs `work` for each key, never twice at once, with `limits` slots in each lane.
    pub async fn run<F: Future<Output = Outcome> + Send + 'static>(
        self: Arc<Self>,
        limits: [usize; 3],
        work: impl Fn(K) -> F,
    ) {
        loop {
            let started = self.inner().start(limits, Instant::now());
            let Some((key, lane)) = started else {
                let next = self.inner().timers.first().map(|(time, _)| *time);
                tokio::select! {
                    () = self.changed.notified() => {}
                    () = sleep_until(next.unwrap_or_else(Instant::now)), if next.is_some() => {}
                }
                continue;
            };
            // A task of its own, so that a panic fails one key and not the queue. But see `Shared::state`.
            let mut job = tokio::spawn(work(key.clone()));
            let queue = self.clone();
            tokio::spawn(async move {
                let early = timeout(SLOT_TIME, &mut job).await;
                let outcome = if let Ok(outcome) = early {
                    queue.inner().slots[lane as usize] -= 1;
                    outcome
                } else {
                    queue.inner().count_as_slow(lane);
                    queue.changed.notify_one();
                    let outcome = job.await;
                    queue.inner().slow[lane as usize] -= 1;
                    outcome
                };
                queue.inner().finish(
                    key,
                    lane,
                    outcome.unwrap_or(Outcome::Failed),
                    Instant::now(),
                );
                queue.changed.notify_one();
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMITS: [usize; 3] = [9, 9, 9];

    #[test]
    fn urgent_keys_go_first_and_each_key_runs_once_at_a_time() {
        let (queue, now) = (Queue::default(), Instant::now());
        [
            ("a", Lane::Normal),
            ("b", Lane::Normal),
            ("a", Lane::Normal),
            ("b", Lane::Urgent),
        ]
        .into_iter()
        .for_each(|(key, lane)| queue.push(key, lane));
        let mut inner = queue.inner();
        assert_eq!(inner.start(LIMITS, now), Some(("b", Lane::Urgent)));
        assert_eq!(inner.start(LIMITS, now), Some(("a", Lane::Normal)));
        inner.push("b", Lane::Urgent);
        assert_eq!(inner.start(LIMITS, now), None);
        inner.finish("b", Lane::Urgent, Outcome::Done, now);
        assert_eq!(inner.start(LIMITS, now), Some(("b", Lane::Urgent)));
    }

    #[test]
    fn hanging_jobs_make_room_for_others_but_only_up_to_a_bound() {
        let (queue, now) = (Queue::default(), Instant::now());
        (0..100).for_each(|key| queue.push(key, Lane::Normal));
        let mut inner = queue.inner();
        while let Some((_, lane)) = inner.start(LIMITS, now) {
            inner.count_as_slow(lane);
        }
        assert_eq!(inner.running.len(), 18);
        inner.push(100, Lane::Urgent);
        assert_eq!(inner.start(LIMITS, now), Some((100, Lane::Urgent)));
    }

    #[test]
    fn keys_that_fail_together_are_not_retried_together() {
        let (queue, now) = (Queue::default(), Instant::now());
        let mut inner = queue.inner();
        (0..20).for_each(|key| inner.finish(key, Lane::Normal, Outcome::Failed, now));
        let times: BTreeSet<_> = inner.timers.iter().map(|(time, _)| *time).collect();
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
            let (key, lane) = inner.start(LIMITS, now).expect("a retry");
            inner.slots = [0; 3];
            inner.finish(key, lane, Outcome::Failed, now);
            assert_eq!(inner.start(LIMITS, now), None);
            now += MAX_BACKOFF;
        }
        assert_eq!(
            (inner.timers.len(), inner.due.len(), inner.failures.len()),
            (1, 1, 1)
        );
    }
}
