//! Places that telemetry is sent to.

use crate::api::section;

section! {
    /// A Service.
    CollectorRef {
        /// Empty.
        group: Option<String>,
        /// Service.
        kind: Option<String>,
        /// The Service's name.
        name: String,
        /// Default: the EnvoyProxy's namespace.
        namespace: Option<String>,
        /// The Service's port.
        port: Option<u16>,
        /// Has no effect on a single entry.
        weight: Option<u32>,
        /// Has no effect on a single entry.
        fallback: Option<bool>,
    }
}

impl CollectorRef {
    pub(crate) fn is_service(&self) -> bool {
        self.kind.as_deref().is_none_or(|kind| kind == "Service")
    }
}

section! {
    /// A file in the container.
    FileSink {
        /// Its path, such as /dev/stdout.
        path: String,
    }
}
