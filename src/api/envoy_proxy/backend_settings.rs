//! How the proxy speaks to a collector.

use serde_json::Value;

use crate::api::{schema::any, section};

section! {
    /// These fields of a BackendTrafficPolicy, for the connections to the collector.
    #[derive(serde::Serialize)]
    BackendSettings {
        #[schemars(schema_with = "any")] circuit_breaker: Value,
        #[schemars(schema_with = "any")] connection: Value,
        #[schemars(schema_with = "any")] dns: Value,
        #[schemars(schema_with = "any")] health_check: Value,
        #[schemars(schema_with = "any")] http2: Value,
        #[schemars(schema_with = "any")] load_balancer: Value,
        #[schemars(schema_with = "any")] proxy_protocol: Value,
        #[schemars(schema_with = "any")] retry: Value,
        #[schemars(schema_with = "any")] tcp_keepalive: Value,
        #[schemars(schema_with = "any")] timeout: Value,
    }
}
