//! How those who read objects share the thread and the memory.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::{OnceCell, Semaphore, SemaphorePermit},
    time::Instant,
};

/// Long enough that a burst of small objects is still resolved in batches.
const TIME_SLICE: Duration = Duration::from_millis(2);

/// Keeps a reader whose next object has always arrived already from holding the thread.
pub struct Pace(Instant);

impl Pace {
    pub fn start() -> Self {
        Self(Instant::now())
    }

    pub async fn between_objects(&mut self) {
        if self.0.elapsed() >= TIME_SLICE {
            tokio::task::yield_now().await;
            self.0 = Instant::now();
        }
    }
}

static LARGE_OBJECTS: Semaphore = Semaphore::const_new(1);

tokio::task_local! {
    static TURN: Arc<OnceCell<Option<SemaphorePermit<'static>>>>;
}

/// Runs a job that keeps objects while it waits for other requests. Many such jobs run at once, so
/// one that comes upon a large object waits until the last one that did has ended.
pub fn keeping_objects<F: Future>(job: F) -> impl Future<Output = F::Output> {
    TURN.scope(Arc::default(), job)
}

/// Returns at once outside `keeping_objects`.
pub async fn before_large_object() {
    if let Ok(turn) = TURN.try_with(Arc::clone) {
        turn.get_or_init(|| async { LARGE_OBJECTS.acquire().await.ok() })
            .await;
    }
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, future::pending};

    use super::*;

    #[tokio::test]
    async fn a_reader_yields_once_its_time_is_up() {
        let mut pace = Pace(Instant::now() - TIME_SLICE);
        assert!(pace.between_objects().now_or_never().is_none());
    }

    #[tokio::test]
    async fn one_job_at_a_time_keeps_large_objects_and_no_other_waits() {
        let twice = || async {
            before_large_object().await;
            before_large_object().await;
        };
        let mut first = Box::pin(keeping_objects(twice().then(|()| pending::<()>())));
        assert!((&mut first).now_or_never().is_none());
        assert!(keeping_objects(twice()).now_or_never().is_none());
        assert!(keeping_objects(async {}).now_or_never().is_some());
        assert!(twice().now_or_never().is_some());
        drop(first);
        assert!(keeping_objects(twice()).now_or_never().is_some());
    }
}
