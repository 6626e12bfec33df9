//! The status that each object has now, which a new one is compared with.

use std::time::{Duration, Instant};

use serde_json::Value;

use super::status_text::StatusText;
use crate::{
    api::{Kind, Metadata},
    model::ENVOY_REJECTED,
};

/// How far the watch may be behind the answer to our own write. After that, a lower resourceVersion
/// means that the cluster was restored from a backup.
const MAX_WATCH_LAG: Duration = Duration::from_mins(1);

/// Enough for a proxy to connect, and for what its Envoy rejects to be found.
const REJECTION_HOLD: Duration = Duration::from_secs(10);

/// An object's status as the watch, or the answer to our write, last showed it.
#[derive(Default)]
pub struct Reported {
    pub version: u64,
    pub generation: i64,
    status: StatusText,
    /// The hash of a write that changed nothing, as when an older CRD drops some of its fields. It
    /// is not sent again.
    pub no_op_write: Option<u64>,
    pub written: Option<Instant>,
    /// The Gateway has moved to another controller, and our conditions have yet to be removed.
    pub withdraw: bool,
    /// Since when the status of this generation keeps a rejection that the engine has forgotten.
    held_since: Option<Instant>,
}

impl Reported {
    pub fn is_kept_for(kind: Kind) -> bool {
        let has_no_status = matches!(kind, Kind::ReferenceGrant | Kind::HTTPRouteFilter);
        kind.is_custom() && !has_no_status
    }

    pub fn status(&self) -> Value {
        serde_json::from_str(&self.status.to_json()).unwrap_or_default()
    }

    /// False only if the status has no entry of this controller's.
    pub fn mentions(&self, controller_name: &str) -> bool {
        self.status.count(controller_name) > 0
    }

    /// What Envoy rejects is known only in memory. Status must not turn green while a new leader,
    /// or a new pod, finds it again.
    pub fn hold_rejection(&mut self) {
        let is_rejected = self.status.count(ENVOY_REJECTED) > 0;
        self.held_since = is_rejected.then(Instant::now);
    }

    /// How long `new` has to wait, if it would clear a rejection that is held.
    pub fn wait_before_clearing(&self, new: &Value) -> Option<Duration> {
        let wait = REJECTION_HOLD.checked_sub(self.held_since?.elapsed())?;
        let left = new.to_string().matches(ENVOY_REJECTED).count();
        (left < self.status.count(ENVOY_REJECTED)).then_some(wait)
    }

    /// Takes in a version of the object, unless it is older than the answer to our own write.
    pub fn observe(&mut self, object: &Value) {
        let metadata = Metadata::of(object);
        let version = metadata.version().parse().unwrap_or(self.version);
        let has_just_written = self
            .written
            .is_some_and(|written| written.elapsed() <= MAX_WATCH_LAG);
        if version < self.version && has_just_written {
            return;
        }
        self.version = version;
        let generation = metadata.generation.unwrap_or_default();
        if std::mem::replace(&mut self.generation, generation) != generation {
            self.held_since = None;
        }
        self.status = StatusText::new(&object["status"]);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_held_rejection_is_cleared_at_once_only_by_an_edit() {
        let object = |generation: i64| json!({ "metadata": { "generation": generation }, "status": [ENVOY_REJECTED] });
        let mut reported = Reported::default();
        reported.observe(&object(1));
        assert_eq!(reported.wait_before_clearing(&json!([])), None);
        reported.hold_rejection();
        assert!(reported.wait_before_clearing(&json!([])).is_some());
        assert_eq!(
            reported.wait_before_clearing(&json!([ENVOY_REJECTED, 1])),
            None
        );
        reported.observe(&object(2));
        assert_eq!(reported.wait_before_clearing(&json!([])), None);
    }
}
