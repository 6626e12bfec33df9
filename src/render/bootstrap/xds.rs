//! How Envoy reaches our xDS server, trusts it, and proves who it is.

use serde_json::{Value, json};

use super::{
    clusters,
    parts::{extension, from_ads, typed},
};
use crate::{
    flags::Installation,
    json::items,
    model::{XDS_CLUSTER, XDS_PORT},
};

pub const CONFIG_DIRECTORY: &str = "/etc/gatewright";
pub const TOKEN_DIRECTORY: &str = "/var/run/secrets/gatewright";

const CA_BUNDLE_FILE: &str = "ca.crt";
const CA_SECRET_FILE: &str = "xds-ca.json";
const TOKEN_SECRET_FILE: &str = "xds-token.json";

/// The ConfigMap's keys besides the bootstraps. Envoy reloads them when they change.
pub const FILES: [&str; 3] = [CA_BUNDLE_FILE, CA_SECRET_FILE, TOKEN_SECRET_FILE];

const CA_SECRET: &str = "xds_trusted_ca";
const TOKEN_SECRET: &str = "xds_token";

/// The name and content of each of [`FILES`].
pub fn files(installation: &Installation, ca_bundle: &str) -> [(String, String); 3] {
    let ca = json!({
        "name": CA_SECRET,
        "validation_context": {
            "trusted_ca": { "filename": format!("{CONFIG_DIRECTORY}/{CA_BUNDLE_FILE}") },
            "match_typed_subject_alt_names": [
                { "san_type": "DNS", "matcher": { "exact": installation.xds_name() } },
            ],
        },
    });
    let token = json!({
        "name": TOKEN_SECRET,
        "generic_secret": { "secret": { "filename": format!("{TOKEN_DIRECTORY}/token") } },
    });
    [
        (CA_BUNDLE_FILE.to_owned(), ca_bundle.to_owned()),
        (CA_SECRET_FILE.to_owned(), secret_file(ca)),
        (TOKEN_SECRET_FILE.to_owned(), secret_file(token)),
    ]
}

fn secret_file(secret: Value) -> String {
    let secret = typed("extensions.transport_sockets.tls.v3.Secret", secret);
    json!({ "resources": [secret] }).to_string()
}

fn secret_from_file(name: &str, file: &str) -> Value {
    json!({
        "name": name,
        "sds_config": {
            "path_config_source": { "path": format!("{CONFIG_DIRECTORY}/{file}") },
            "resource_api_version": "V3",
        },
    })
}

pub fn dynamic_resources() -> Value {
    // Envoy's own pause between attempts grows to 30 s, and endpoints are stale meanwhile.
    let back_off = json!({ "base_interval": "0.25s", "max_interval": "3s" });
    json!({
        "ads_config": {
            "api_type": "DELTA_GRPC",
            "transport_api_version": "V3",
            "grpc_services": [{ "envoy_grpc": {
                "cluster_name": XDS_CLUSTER,
                "retry_policy": { "retry_back_off": back_off },
            }}],
            "set_node_on_first_message_only": true,
        },
        "lds_config": from_ads(),
        "cds_config": from_ads(),
    })
}

pub fn cluster(installation: &Installation) -> Value {
    let server_name = installation.xds_name();
    let host = format!("{server_name}.{}.", installation.cluster_domain);
    let mut cluster = clusters::build(XDS_CLUSTER, "STRICT_DNS", &host, XDS_PORT);
    let tls = json!({
        "sni": server_name,
        "common_tls_context": {
            "alpn_protocols": ["h2"],
            "tls_params": {
                "tls_minimum_protocol_version": "TLSv1_3",
                "tls_maximum_protocol_version": "TLSv1_3",
            },
            "validation_context_sds_secret_config": secret_from_file(CA_SECRET, CA_SECRET_FILE),
        },
    });
    cluster["transport_socket"] = extension(
        "envoy.transport_sockets.tls",
        "extensions.transport_sockets.tls.v3.UpstreamTlsContext",
        tls,
    );
    let options = json!({
        "explicit_http_config": { "http2_protocol_options": {
            "connection_keepalive": { "interval": "10s", "timeout": "10s" },
        }},
        "http_filters": token_filters(),
        // Each new stream gets a new connection, and so a new pick among the controller's replicas.
        "common_http_protocol_options": { "max_requests_per_connection": 1 },
    });
    clusters::set_http_options(&mut cluster, options);
    cluster
}

/// The upstream filters that add the pod's token to each request.
fn token_filters() -> [Value; 2] {
    let token = extension(
        "envoy.http.injected_credentials.generic",
        "extensions.http.injected_credentials.generic.v3.Generic",
        json!({ "credential": secret_from_file(TOKEN_SECRET, TOKEN_SECRET_FILE) }),
    );
    let injector = extension(
        "envoy.filters.http.credential_injector",
        "extensions.filters.http.credential_injector.v3.CredentialInjector",
        json!({ "overwrite": true, "credential": token }),
    );
    let codec = extension(
        "envoy.filters.http.upstream_codec",
        "extensions.filters.http.upstream_codec.v3.UpstreamCodec",
        json!({}),
    );
    [injector, codec]
}

/// Whether a bootstrap, after the user's changes, still takes listeners and clusters from us.
pub fn uses_our_xds(installation: &Installation, bootstrap: &Value) -> bool {
    let dynamic = &bootstrap["dynamic_resources"];
    let server = &dynamic["ads_config"]["grpc_services"][0]["envoy_grpc"]["cluster_name"];
    let is_ours = |cluster: &Value| {
        cluster["name"] == *server && clusters::host(cluster).starts_with(&installation.xds_name())
    };
    let all = items(&bootstrap["static_resources"]["clusters"]);
    all.iter().any(is_ours)
        && dynamic["lds_config"]["ads"].is_object()
        && dynamic["cds_config"]["ads"].is_object()
}
