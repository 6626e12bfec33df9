//! A cluster that nothing is sent to, and that refers to a login's secrets.
//!
//! A filter that comes by ECDS never asks for its secrets, but shares those that a cluster has
//! asked for. A route's configuration would ask, but is freed on a worker thread, which crashes
//! Envoy 1.39 (envoyproxy/envoy#47631).

use envoy_types::pb::envoy::{
    config::{cluster::v3::Cluster, core::v3::Http1ProtocolOptions},
    extensions::upstreams::http::v3::{
        HttpProtocolOptions,
        http_protocol_options::{
            ExplicitHttpConfig, UpstreamProtocolOptions, explicit_http_config::ProtocolConfig,
        },
    },
};
use prost::Name;

use crate::{
    envoy::{any, upstream_codec},
    features::credential_injection,
    model::SECRET_HOLDER,
};

pub fn cluster(version: &str, secrets: &[&str]) -> Cluster {
    let referring = |secret: &&str| credential_injection::filter(secret, "authorization", false);
    let protocol = ExplicitHttpConfig {
        protocol_config: Some(ProtocolConfig::HttpProtocolOptions(
            Http1ProtocolOptions::default(),
        )),
    };
    let options = HttpProtocolOptions {
        upstream_protocol_options: Some(UpstreamProtocolOptions::ExplicitHttpConfig(protocol)),
        http_filters: secrets
            .iter()
            .map(referring)
            .chain([upstream_codec()])
            .collect(),
        ..Default::default()
    };
    Cluster {
        name: format!("{SECRET_HOLDER}{version}"),
        // One set of statistics for all.
        alt_stat_name: "oauth2_secrets".into(),
        typed_extension_protocol_options: [(HttpProtocolOptions::full_name(), any(&options))]
            .into(),
        ..Default::default()
    }
}
