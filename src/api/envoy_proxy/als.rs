//! Envoy's gRPC access log service.

use super::{backend_settings::BackendSettings, sinks::CollectorRef};
use crate::api::section;

section! {
    /// Envoy's gRPC access log service. Its entries have fixed fields, whatever the format.
    Als {
        /// Not acted on: use backendRefs.
        backend_ref: CollectorRef,
        /// Its Services or Backends.
        backend_refs: Vec<CollectorRef>,
        backend_settings: BackendSettings,
        /// HTTP or TCP: the kind of entries.
        r#type: String,
        /// Default: the EnvoyProxy's NAMESPACE/NAME.
        log_name: String,
        http: AlsHeaders,
    }
}

section! {
    /// What HTTP entries also hold.
    AlsHeaders {
        /// Names of request headers.
        request_headers: Vec<String>,
        /// Names of response headers.
        response_headers: Vec<String>,
        /// Names of response trailers.
        response_trailers: Vec<String>,
    }
}

impl Als {
    pub(crate) const HTTP: &str = "HTTP";
    pub(crate) const TCP: &str = "TCP";

    /// The first release took any value here, so one that is not is left out, and not refused.
    pub(crate) fn is_complete(&self) -> bool {
        [Self::HTTP, Self::TCP].contains(&self.r#type.as_str()) && !self.backend_refs.is_empty()
    }

    pub(crate) fn has_singular_reference(&self) -> bool {
        self.backend_ref != CollectorRef::default()
    }
}
