//! Places that telemetry is sent to.

use crate::api::section;

section! {
    /// A Service or a Backend.
    CollectorRef {
        /// Empty, or gateway.envoyproxy.io for a Backend.
        group: Option<String>,
        /// Default: Service.
        kind: Option<String>,
        /// The object's name.
        name: String,
        /// Default: the EnvoyProxy's namespace. Another needs a ReferenceGrant, unless this is a Service and the first entry.
        namespace: Option<String>,
        /// A Service's port.
        port: Option<u16>,
        /// Its share of the exports. Default: 1.
        weight: Option<u32>,
        /// Send to it only while the others are unhealthy.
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
