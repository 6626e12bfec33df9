//! Fields that are accepted and kept but not acted on. They are typed so that a typo is rejected.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde_json::Value;

use super::{extensions::LocalFile, sinks::CollectorRef};
use crate::api::{
    route::Fraction,
    schema::{any, standard},
    section,
};

section! { Empty {} }

section! {
    /// With Envoy Gateway compatibility, routes share the cluster of a backend; without it they always do. A selector is not acted on, and nothing is then shared.
    MergeBackends { #[schemars(schema_with = "standard::<LabelSelector>")] selector: Value, }
}

section! {
    /// Not acted on.
    Host { envoy_version: String, }
}

section! {
    /// For TLS to backends. A Backend's own fields, and the Gateway's client certificate, take precedence.
    BackendTls {
        client_certificate_ref: SecretRef,
        min_version: String,
        max_version: String,
        ciphers: Vec<String>,
        ecdh_curves: Vec<String>,
        signature_algorithms: Vec<String>,
        alpn_protocols: Vec<String>,
        fingerprints: Vec<String>,
    }
}

section! { SecretRef { group: String, kind: String, name: String, namespace: String, } }

section! {
    /// The databases for a SecurityPolicy's clientIPGeoLocations. Each must be a file in the proxy's container.
    GeoIp { provider: GeoIpProvider, }
}

section! { GeoIpProvider { r#type: String, max_mind: MaxMind, } }
section! { Database { local: LocalFile, } }

section! {
    MaxMind {
        city_db_source: Database,
        country_db_source: Database,
        asn_db_source: Database,
        isp_db_source: Database,
        anonymous_ip_db_source: Database,
    }
}

section! {
    /// Not acted on.
    RequestId { tracing: String, }
}

section! {
    /// Not acted on.
    Sampler { r#type: String, sampling_percentage: Option<Fraction>, }
}

section! {
    /// Not acted on.
    Als {
        backend_ref: CollectorRef,
        backend_refs: Vec<CollectorRef>,
        backend_settings: BackendSettings,
        r#type: String,
        log_name: String,
        http: AlsHeaders,
    }
}

section! { AlsHeaders { request_headers: Vec<String>, response_headers: Vec<String>, response_trailers: Vec<String>, } }

section! {
    /// Not acted on.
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
