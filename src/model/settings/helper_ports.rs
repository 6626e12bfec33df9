//! The default ports of Envoy's own listeners, which no Gateway's listener is bound on.

pub const ADMIN: u16 = 19000;
pub const METRICS: u16 = 19001;
pub const READINESS: u16 = 19003;
