//! Pauses between attempts.

use std::time::{Duration, Instant};

use crate::client::Error;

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
        // Not at the first success: a list that works before each watch that fails would make a tight loop.
        if self
            .last_failure
            .is_some_and(|last| last.elapsed() > Duration::from_secs(60))
        {
            *self = Self::default();
        }
        self.last_failure = Some(Instant::now());
        let line = format!("cannot {action}: {error}");
        if line != self.logged {
            tracing::warn!("{line}");
            self.logged = line;
        }
        self.failures = (self.failures + 1).min(6);
        tokio::time::sleep(jittered(Duration::from_millis(50 << self.failures))).await;
    }

    /// The next failure is news again. Returns whether one had been logged.
    pub fn recover(&mut self) -> bool {
        !std::mem::take(&mut self.logged).is_empty()
    }
}
