//! Makes it known that a limit has been reached: each time in a metric, and now and then in the log.

use std::{
    collections::HashMap,
    fmt,
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use prometheus_client::metrics::{counter::Counter, family::Family};

/// For each limit. A client that keeps hitting one must not fill the log.
const LOG_INTERVAL: Duration = Duration::from_mins(1);

#[derive(Clone, Default)]
pub struct Alarms {
    pub counts: Family<[(&'static str, &'static str); 1], Counter>,
    logged: Arc<Mutex<HashMap<&'static str, Instant>>>,
}

impl Alarms {
    pub fn ring(&self, limit: &'static str, what: fmt::Arguments) {
        self.counts.get_or_create(&[("limit", limit)]).inc();
        let mut logged = self.logged.lock().unwrap_or_else(PoisonError::into_inner);
        if logged
            .get(limit)
            .is_none_or(|last| last.elapsed() >= LOG_INTERVAL)
        {
            logged.insert(limit, Instant::now());
            tracing::warn!(limit, "{what}");
        }
    }
}
