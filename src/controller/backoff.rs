//! Pauses between attempts.

use std::time::{Duration, Instant};

use crate::client::Error;

/// A failure after this long without one starts again at the shortest pause.
const RESET_AFTER: Duration = Duration::from_mins(1);

/// Doubled for each failure in a row, up to `MAX_DOUBLINGS` times.
const BASE_PAUSE: Duration = Duration::from_millis(50);
const MAX_DOUBLINGS: u32 = 6;

/// Between half of `pause` and all of it, so that what failed together does not retry together.
pub fn jittered(pause: Duration) -> Duration {
    pause.mul_f64(0.5 + fastrand::f64() / 2.0)
}

/// Logs a failure once, however often it repeats, and paces the retries.
#[derive(Default)]
pub struct Backoff {
    logged: String,
    failures: u32,
    last_failure: Option<Instant>,
}

impl Backoff {
    pub async fn fail(&mut self, action: &str, error: &Error) {
        // Time resets the pause, and success does not: a list that works before each watch that
        // fails would make a tight loop.
        if self
            .last_failure
            .is_some_and(|last| last.elapsed() > RESET_AFTER)
        {
            *self = Self::default();
        }
        self.last_failure = Some(Instant::now());
        let line = format!("cannot {action}: {error}");
        if line != self.logged {
            tracing::warn!("{line}");
            self.logged = line;
        }
        self.failures = (self.failures + 1).min(MAX_DOUBLINGS);
        tokio::time::sleep(jittered(BASE_PAUSE * 2u32.pow(self.failures))).await;
    }

    /// Lets the next failure be logged even if it is the same. Returns whether one had been logged.
    pub fn recover(&mut self) -> bool {
        !std::mem::take(&mut self.logged).is_empty()
    }
}
