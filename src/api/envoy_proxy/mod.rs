//! `EnvoyProxy`, field for field as Envoy Gateway v1.9 has it. Doc comments become `kubectl explain`.
//!
//! Standard Kubernetes types stay JSON: they are copied into generated objects, so a field newer
//! than this build must not be dropped on the way.

mod als;
mod backend_settings;
mod backends;
pub(crate) mod extensions;
pub(crate) mod filter_order;
mod geo_ip;
mod health_log;
mod kubernetes;
mod sampling;
mod sinks;
mod telemetry;
mod unused;

use std::collections::BTreeMap;

pub(crate) use als::Als;
pub(crate) use backend_settings::BackendSettings;
pub(crate) use health_log::HealthCheckLog;
pub use kubernetes::*;
pub(crate) use sampling::{RequestId, Sampler, Sampling};
use serde_json::Value;
pub use sinks::*;
pub use telemetry::*;

use super::{choice, schema::any, section, units::DURATION_PATTERN};

section! {
    /// The shape of the Envoy proxy of each Gateway that refers to this object, directly or through its class.
    EnvoyProxySpec {
        provider: Provider,
        logging: Logging,
        bootstrap: Option<Bootstrap>,
        /// Envoy's worker threads. Default: one for each CPU that the container may use.
        concurrency: Option<i32>,
        /// Further arguments for Envoy.
        extra_args: Vec<String>,
        shutdown: Shutdown,
        /// On a GatewayClass's EnvoyProxy: one fleet, in the controller's namespace, serves all its Gateways.
        merge_gateways: bool,
        /// On a Gateway's EnvoyProxy: how it combines with the class's. Default: Replace.
        merge_type: MergeType,
        /// The address families of listeners and of the Service. Default: the cluster's primary one.
        ip_family: IpFamily,
        /// Endpoint (default) sends to pods; Service sends to the cluster IP.
        routing_type: Option<String>,
        telemetry: Telemetry,
        /// Match rules in the order written instead of by Gateway API's precedence.
        preserve_route_order: bool,
        merge_backends: Option<backends::MergeBackends>,
        #[serde(rename = "backendTLS")]
        backend_tls: Option<backends::BackendTls>,
        /// Changes to the order of HTTP filters, which apply one after another.
        filter_order: Vec<filter_order::FilterPosition>,
        /// An older name for lua.validationType.
        lua_validation: Option<extensions::LuaValidation>,
        lua: Option<extensions::Lua>,
        /// The modules that an EnvoyExtensionPolicy may load.
        dynamic_modules: Vec<extensions::DynamicModule>,
        #[serde(rename = "geoIP")]
        geo_ip: Option<geo_ip::GeoIp>,
    }
}

choice!(MergeType: Replace | StrategicMerge | JSONMerge);
choice!(IpFamily: IPv4 | IPv6 | DualStack);
choice!(ProviderType: Kubernetes | Host);
choice!(BootstrapType: Replace | Merge | JSONPatch);

section! {
    /// Where the proxy runs.
    Provider {
        /// Only Kubernetes is supported.
        r#type: ProviderType,
        kubernetes: Kubernetes,
        host: Option<unused::Host>,
    }
}

section! {
    /// Envoy's own log.
    Logging {
        /// The level for each of Envoy's components, and for `default` (warn).
        level: BTreeMap<String, LogLevel>,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum LogLevel {
    Trace,
    Debug,
    Info,
    Warn,
    Error,
    Critical,
    Off,
}

impl LogLevel {
    /// As it is spelt in a manifest, and on Envoy's command line.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Trace => "trace",
            Self::Debug => "debug",
            Self::Info => "info",
            Self::Warn => "warn",
            Self::Error => "error",
            Self::Critical => "critical",
            Self::Off => "off",
        }
    }
}

section! {
    /// Changes to Envoy's bootstrap. Any change rolls the pods.
    Bootstrap {
        /// Default: Replace.
        r#type: BootstrapType,
        /// YAML, for Merge and Replace.
        value: Option<String>,
        /// Operations, for JSONPatch.
        json_patches: Vec<JsonPatch>,
    }
}

section! {
    /// One RFC 6902 operation.
    JsonPatch {
        /// add, remove, replace, move, copy or test.
        #[schemars(extend("enum" = ["add", "remove", "replace", "move", "copy", "test"]))]
        op: String,
        /// A JSON pointer; relative to each match of `jsonPath`, if that is set.
        path: Option<String>,
        /// An RFC 9535 query.
        json_path: Option<String>,
        /// The source, for move and copy.
        from: Option<String>,
        /// The value, for add, replace and test.
        #[schemars(schema_with = "any")]
        value: Option<Value>,
    }
}

section! {
    /// How a pod stops. It keeps serving for the longer of the two durations, and asks clients to reconnect.
    Shutdown {
        /// Default: 60s.
        #[schemars(regex(pattern = DURATION_PATTERN))]
        drain_timeout: Option<String>,
        /// Default: 10s, or `drainTimeout` if that is shorter.
        #[schemars(regex(pattern = DURATION_PATTERN))]
        min_drain_duration: Option<String>,
        /// How long it still passes a ClientTrafficPolicy's `healthCheck`. Default: 0s.
        #[schemars(regex(pattern = DURATION_PATTERN))]
        health_check_failure_delay: Option<String>,
    }
}
