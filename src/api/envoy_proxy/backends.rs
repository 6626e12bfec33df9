//! What an EnvoyProxy says about the backends of its routes.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde_json::Value;

use crate::api::{schema::standard, section};

section! {
    /// With Envoy Gateway compatibility, routes share the cluster of a Service; without it they always do. A selector limits that to the Services with these labels.
    MergeBackends { #[schemars(schema_with = "standard::<LabelSelector>")] selector: Value, }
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
        /// Not acted on: use a ClientTrafficPolicy's tls.fingerprints.
        fingerprints: Vec<String>,
    }
}

section! { SecretRef { group: String, kind: String, name: String, namespace: String, } }
