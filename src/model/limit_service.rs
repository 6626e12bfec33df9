//! The service that counts global rate limits.

use std::time::Duration;

/// All policies' limits are in one of the service's domains.
pub const LIMIT_DOMAIN: &str = "gatewright";

/// Its port, as in the chart.
pub const LIMIT_PORT: u16 = 8081;

pub struct LimitService {
    pub host: String,
    pub timeout: Duration,
    pub fails_closed: bool,
    /// `None` until the controller has made them.
    pub credentials: Option<LimitCredentials>,
}

/// What a proxy needs to speak to the service, in PEM. It has no `Debug`, so that it cannot reach a
/// log.
#[derive(Clone, PartialEq)]
pub struct LimitCredentials {
    pub service_certificate: String,
    pub certificate: String,
    pub key: String,
}
