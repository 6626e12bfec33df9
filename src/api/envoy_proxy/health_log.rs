//! The log of health checks, which an EnvoyProxy or a BackendTrafficPolicy asks for.

use super::sinks::FileSink;
use crate::api::section;

section! {
    /// Logs the results of active health checks, as JSON.
    HealthCheckLog {
        /// Failure logs every failed check, and FailureSeriesStart the first in a row. Success logs every passed check, and HealthyTransition only a recovery. Default: everything.
        matches: Vec<String>,
        /// Default: /dev/stdout.
        sinks: Vec<HealthCheckSink>,
    }
}

section! {
    /// Where events are written.
    HealthCheckSink {
        /// File.
        r#type: String,
        file: FileSink,
    }
}
