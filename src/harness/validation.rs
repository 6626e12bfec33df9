//! Asks real Envoy whether it would take a configuration.
//!
//! `envoy --mode validate` reads only a bootstrap, so route tables and shared filters are put
//! inside their listeners.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use envoy_types::pb::envoy::{
    config::{
        bootstrap::v3::{
            Bootstrap,
            bootstrap::{DynamicResources, StaticResources},
        },
        cluster::v3::Cluster,
        core::v3::{
            ApiConfigSource, ApiVersion, GrpcService, Node, api_config_source::ApiType,
            grpc_service,
        },
        listener::v3::{Listener, filter},
    },
    extensions::filters::network::http_connection_manager::v3::{
        HttpConnectionManager, http_connection_manager::RouteSpecifier, http_filter,
    },
};
use prost::Name;

use super::output::{Envoy, unpack};
use crate::{
    envoy::{any, dns_cluster, encode, flag},
    model::{EnvoyVersion, SECRET_HOLDER},
};

/// Paths of Envoy binaries, joined as in `PATH`. `make test` sets it.
pub const BINARIES: &str = "TEST_ENVOYS";

pub fn validate(envoy: &Envoy, oldest: EnvoyVersion) {
    if let Err(reason) = check_from(envoy, oldest) {
        panic!("{reason}");
    }
}

pub fn check(envoy: &Envoy) -> Result<(), String> {
    check_from(envoy, EnvoyVersion(0))
}

/// As e2e/unit names its folder.
pub fn version_of(binary: &Path) -> Option<EnvoyVersion> {
    let folder = binary.parent()?.file_name()?.to_str()?;
    EnvoyVersion::of_image(&folder.replacen('-', ":", 1))
}

fn check_from(envoy: &Envoy, oldest: EnvoyVersion) -> Result<(), String> {
    let Some(binaries) = env::var_os(BINARIES) else {
        return Ok(());
    };
    let file = env::temp_dir().join(format!("gatewright-{:x}.pb", fastrand::u128(..)));
    fs::write(&file, encode(&bootstrap(envoy))).unwrap();
    let is_new_enough = |binary: &PathBuf| version_of(binary).is_none_or(|it| it >= oldest);
    let mut binaries = env::split_paths(&binaries).filter(is_new_enough);
    let result = binaries.try_for_each(|binary| {
        let mut command = Command::new(&binary);
        let output = command
            .args([
                "--mode",
                "validate",
                "--log-level",
                "error",
                "--config-path",
            ])
            .arg(&file)
            .output()
            .unwrap();
        if output.status.success() {
            return Ok(());
        }
        Err(format!(
            "{} rejects it: {}",
            binary.display(),
            String::from_utf8_lossy(&output.stderr)
        ))
    });
    fs::remove_file(file).unwrap();
    result
}

fn bootstrap(envoy: &Envoy) -> Bootstrap {
    // Endpoints and secrets still refer to ADS. Validation connects to nothing.
    let target = grpc_service::EnvoyGrpc {
        cluster_name: "xds".into(),
        ..Default::default()
    };
    let ads = ApiConfigSource {
        api_type: ApiType::DeltaGrpc.into(),
        transport_api_version: ApiVersion::V3.into(),
        grpc_services: vec![GrpcService {
            target_specifier: Some(grpc_service::TargetSpecifier::EnvoyGrpc(target)),
            ..Default::default()
        }],
        ..Default::default()
    };
    Bootstrap {
        node: Some(Node {
            id: "test".into(),
            cluster: "test".into(),
            ..Default::default()
        }),
        dynamic_resources: Some(DynamicResources {
            ads_config: Some(ads),
            ..Default::default()
        }),
        static_resources: Some(StaticResources {
            listeners: envoy
                .listeners
                .iter()
                .map(|listener| self_contained(listener.clone(), envoy))
                .collect(),
            clusters: envoy
                .clusters
                .iter()
                .map(as_static)
                .chain([dns_cluster("xds", "127.0.0.1", 18000)])
                .collect(),
            secrets: envoy.secrets.clone(),
        }),
        ..Default::default()
    }
}

/// A bootstrap's cluster that waits for no look-up would ask for its secrets before ADS is there.
fn as_static(cluster: &Cluster) -> Cluster {
    if !cluster.name.starts_with(SECRET_HOLDER) {
        return cluster.clone();
    }
    Cluster {
        typed_extension_protocol_options: cluster.typed_extension_protocol_options.clone(),
        wait_for_warm_on_init: None,
        ..dns_cluster(&cluster.name, "holder.test", 80)
    }
}

fn self_contained(mut listener: Listener, envoy: &Envoy) -> Listener {
    for filter in listener
        .filter_chains
        .iter_mut()
        .flat_map(|chain| &mut chain.filters)
    {
        if let Some(filter::ConfigType::TypedConfig(config)) = &mut filter.config_type
            && config.type_url == HttpConnectionManager::type_url()
        {
            let mut manager = unpack(config);
            inline_references(&mut manager, envoy);
            *config = any(&manager);
        }
    }
    listener
}

fn inline_references(manager: &mut HttpConnectionManager, envoy: &Envoy) {
    if let Some(RouteSpecifier::Rds(rds)) = &manager.route_specifier {
        let mut table = envoy
            .tables
            .iter()
            .find(|table| table.name == rds.route_config_name)
            .unwrap()
            .clone();
        // As for a table that comes by RDS: an invalid backend's share goes to a cluster that does
        // not exist.
        table.validate_clusters = flag(false);
        manager.route_specifier = Some(RouteSpecifier::RouteConfig(table));
    }
    for filter in &mut manager.http_filters {
        if let Some(http_filter::ConfigType::ConfigDiscovery(_)) = filter.config_type {
            let shared = envoy
                .filters
                .iter()
                .find(|shared| shared.name == filter.name)
                .unwrap();
            filter.config_type = shared
                .typed_config
                .clone()
                .map(http_filter::ConfigType::TypedConfig);
        }
    }
}
