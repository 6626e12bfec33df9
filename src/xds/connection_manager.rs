//! The HTTP connection manager. Nothing in it depends on routes, because a change to it drains the
//! listener's connections.

use envoy_types::pb::envoy::{
    config::core::v3::Http2ProtocolOptions,
    extensions::filters::{
        http::router::v3::Router,
        network::http_connection_manager::v3::{
            HttpConnectionManager, HttpFilter, Rds,
            http_connection_manager::{RouteSpecifier, ServerHeaderTransformation, UpgradeConfig},
        },
    },
};

use super::{resource::Phase, tables::table_name};
use crate::{
    envoy::{ads, any, http_filter, number},
    model::{Listener, ListenerEffects},
};

// Envoy's advice for a proxy at the edge.
const MAX_STREAMS: u32 = 100;
const STREAM_WINDOW: u32 = 64 * 1024;
const CONNECTION_WINDOW: u32 = 1024 * 1024;

pub fn stat_prefix(listener: &Listener) -> String {
    format!(
        "{}-{}",
        listener.protocol.map_or("", |protocol| protocol.name()),
        listener.port()
    )
}

/// The fields that differ from listener to listener.
pub fn start(listener: &Listener) -> HttpConnectionManager {
    let table = Rds {
        config_source: Some(ads()),
        route_config_name: table_name(listener),
    };
    HttpConnectionManager {
        stat_prefix: stat_prefix(listener),
        route_specifier: Some(RouteSpecifier::Rds(table)),
        ..Default::default()
    }
}

/// The fields that the listeners of one policy have in common.
pub fn settings(
    effects: &ListenerEffects,
    row: Vec<HttpFilter>,
    phase: Phase,
) -> HttpConnectionManager {
    let mut manager = HttpConnectionManager {
        http2_protocol_options: Some(Http2ProtocolOptions {
            max_concurrent_streams: number(MAX_STREAMS),
            initial_stream_window_size: number(STREAM_WINDOW),
            initial_connection_window_size: number(CONNECTION_WINDOW),
            ..Default::default()
        }),
        server_header_transformation: ServerHeaderTransformation::PassThrough.into(),
        upgrade_configs: vec![UpgradeConfig {
            upgrade_type: "websocket".into(),
            ..Default::default()
        }],
        ..Default::default()
    };
    effects.manager.merge_into(&mut manager);

    if phase >= Phase::Draining {
        manager
            .common_http_protocol_options
            .get_or_insert_default()
            .max_requests_per_connection = number(1);
    }
    if phase == Phase::Unhealthy {
        for filter in &mut manager.http_filters {
            if let Some(failing) = effects
                .unhealthy_filters
                .iter()
                .find(|failing| failing.name == filter.name)
            {
                filter.clone_from(failing);
            }
        }
    }
    manager.http_filters.extend(row);
    let router = Router {
        suppress_envoy_headers: true,
        ..Default::default()
    };
    manager
        .http_filters
        .push(http_filter("envoy.filters.http.router", any(&router)));
    manager
}
