//! The HTTP connection manager. Nothing in it depends on routes, because a change to it drains the
//! listener's connections.

use envoy_types::pb::envoy::{
    config::{
        common::mutation_rules::v3::{self as rules, header_mutation::Action},
        core::v3::{
            Http1ProtocolOptions, Http2ProtocolOptions, Http3ProtocolOptions,
            header_value_option::HeaderAppendAction,
        },
    },
    extensions::filters::{
        http::header_mutation::v3::{HeaderMutation, Mutations},
        network::http_connection_manager::v3::{
            HttpConnectionManager, HttpFilter, Rds,
            http_connection_manager::{
                CodecType, RouteSpecifier, ServerHeaderTransformation, UpgradeConfig,
            },
        },
    },
};

use super::{resource::Phase, tables::table_name};
use crate::{
    envoy::{ads, any, http_filter, literal_header, number},
    model::{Listener, ListenerEffects},
};

// Envoy's advice for a proxy at the edge.
const MAX_STREAMS: u32 = 100;
const STREAM_WINDOW: u32 = 64 * 1024;
const CONNECTION_WINDOW: u32 = 1024 * 1024;

/// For how many seconds a client remembers that HTTP/3 is on offer.
const OFFER_LIFETIME: u32 = 24 * 60 * 60;

#[derive(Clone, Copy, PartialEq)]
pub enum Transport {
    Tcp,
    Quic,
}

/// The fields that differ from listener to listener.
pub fn start(
    listener: &Listener,
    effects: &ListenerEffects,
    transport: Transport,
) -> HttpConnectionManager {
    let table = Rds {
        config_source: Some(ads()),
        route_config_name: table_name(listener),
    };
    let mut manager = HttpConnectionManager {
        stat_prefix: listener.stat_prefix.to_string(),
        route_specifier: Some(RouteSpecifier::Rds(table)),
        ..Default::default()
    };
    if transport == Transport::Quic {
        manager.set_codec_type(CodecType::Http3);
        manager.http3_protocol_options = Some(Http3ProtocolOptions::default());
    }
    if let Some(host) = listener.exact_host().filter(|_| effects.has_default_host) {
        manager.http_protocol_options = Some(Http1ProtocolOptions {
            default_host_for_http_10: host.into(),
            ..Default::default()
        });
    }
    manager
}

/// The filter that tells clients of HTTP/3 on the UDP port `port`.
pub fn http3_offer(port: u16) -> HttpFilter {
    let value = format!("h3=\":{port}\"; ma={OFFER_LIFETIME}");
    let header = literal_header("alt-svc", &value, HeaderAppendAction::AppendIfExistsOrAdd);
    let mutations = Mutations {
        response_mutations: vec![rules::HeaderMutation {
            action: Some(Action::Append(header)),
        }],
        ..Default::default()
    };
    let config = HeaderMutation {
        mutations: Some(mutations),
        ..Default::default()
    };
    http_filter("gatewright.alt_svc", any(&config))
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
        http_filters: effects.first_filters.to_vec(),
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
    for mut filter in row {
        match effects.fixed_filters.get(filter.name.as_str()) {
            // Envoy ignores what a route says about a filter that is not there.
            Some(false) => continue,
            Some(true) => filter.disabled = false,
            None => {}
        }
        manager.http_filters.push(filter);
    }
    let router = effects.router.decode();
    manager
        .http_filters
        .push(http_filter("envoy.filters.http.router", any(&router)));
    manager
}
