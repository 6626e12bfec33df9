//! The statistics of a GRPCRoute's calls.

use std::sync::{Arc, LazyLock};

use envoy_types::pb::{envoy::config::route::v3::FilterConfig, google::protobuf::Any};

use crate::{
    envoy::any,
    model::{Effects, settings::GRPC_STATS},
};

/// Turns on the filter that counts gRPC calls.
pub fn counting_calls() -> Arc<Effects> {
    static TURNED_ON: LazyLock<Arc<Effects>> = LazyLock::new(|| {
        // The filter has no settings for a route.
        let config = FilterConfig {
            config: Some(Any::default()),
            ..Default::default()
        };
        let mut effects = Effects::default();
        effects.route.filters.insert(GRPC_STATS, any(&config));
        Arc::new(effects)
    });
    TURNED_ON.clone()
}
