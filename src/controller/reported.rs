//! The status that each object has now, which a new one is compared with.

use std::time::{Duration, Instant};

use serde_json::Value;

use crate::api::{Kind, Metadata};

/// How far the watch may be behind the answer to our own write. After that, a lower resourceVersion
/// means that the cluster was restored from a backup.
const MAX_WATCH_LAG: Duration = Duration::from_mins(1);

/// An object's status as the watch, or the answer to our write, last showed it.
#[derive(Default)]
pub struct Reported {
    pub version: u64,
    pub generation: i64,
    /// JSON text, which is a tenth of the size of the tree.
    status: Box<str>,
    /// The hash of a write that changed nothing, as when an older CRD drops some of its fields. It
    /// is not sent again.
    pub no_op_write: Option<u64>,
    pub written: Option<Instant>,
    /// The Gateway has moved to another controller, and our conditions have yet to be removed.
    pub withdraw: bool,
}

impl Reported {
    pub fn is_kept_for(kind: Kind) -> bool {
        let is_unimplemented = matches!(kind, Kind::EnvoyExtensionPolicy | Kind::EnvoyPatchPolicy);
        kind.is_custom() && kind != Kind::ReferenceGrant && !is_unimplemented
    }

    pub fn status(&self) -> Value {
        serde_json::from_str(&self.status).unwrap_or_default()
    }

    /// False only if the status has no entry of this controller's.
    pub fn mentions(&self, controller_name: &str) -> bool {
        self.status.contains(controller_name)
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
        self.generation = metadata.generation.unwrap_or_default();
        self.status = object["status"].to_string().into();
    }
}
