use envoy_types::pb::envoy::config::cluster::v3::Cluster;

use crate::{
    features::{credential_injection, service::idle_cluster},
    model::SECRET_HOLDER,
};

pub fn cluster(version: &str, secrets: &[&str]) -> Cluster {
    let referring = |secret: &&str| credential_injection::filter(secret, "authorization", false);
    let filters = secrets.iter().map(referring).collect();
    idle_cluster(
        format!("{SECRET_HOLDER}{version}"),
        "oauth2_secrets",
        filters,
    )
}
