//! How a cluster speaks HTTP.

use std::collections::HashMap;

use envoy_types::pb::{
    envoy::{
        config::core::v3 as core,
        extensions::{
            filters::network::http_connection_manager::v3::HttpFilter,
            upstreams::http::v3::{
                HttpProtocolOptions,
                http_protocol_options::{
                    AutoHttpConfig, ExplicitHttpConfig, UpstreamProtocolOptions,
                    UseDownstreamHttpConfig, explicit_http_config::ProtocolConfig,
                },
            },
        },
    },
    google::protobuf::Any,
};

use crate::{
    envoy::{Encoded, any, duration, number, upstream_codec},
    model::{HTTP2_CONNECTION_WINDOW, HTTP2_STREAM_WINDOW, HttpSettings, HttpVersion, Upstream},
};

/// For a cluster's `typed_extension_protocol_options`. Empty for plain HTTP/1.1.
pub fn options(upstream: &Upstream) -> HashMap<String, Any> {
    let settings = &upstream.cluster_settings().http;
    let options = HttpProtocolOptions {
        common_http_protocol_options: Some(core::HttpProtocolOptions {
            idle_timeout: upstream.idle_timeout.map(duration),
            max_connection_duration: upstream.max_connection_duration.map(duration),
            max_requests_per_connection: settings.max_requests_per_connection.and_then(number),
            ..Default::default()
        }),
        upstream_protocol_options: Some(version(upstream)),
        http_filters: filters(settings),
        ..Default::default()
    };
    let plain = HttpProtocolOptions {
        common_http_protocol_options: Some(core::HttpProtocolOptions::default()),
        upstream_protocol_options: Some(version(&Upstream::default())),
        ..Default::default()
    };
    if options == plain {
        return HashMap::new();
    }
    HashMap::from([(
        "envoy.extensions.upstreams.http.v3.HttpProtocolOptions".to_owned(),
        any(&options),
    )])
}

/// Envoy refuses a gRPC health check on any other cluster.
pub fn may_speak_http2(upstream: &Upstream) -> bool {
    !matches!(
        version(upstream),
        UpstreamProtocolOptions::ExplicitHttpConfig(ExplicitHttpConfig {
            protocol_config: Some(ProtocolConfig::HttpProtocolOptions(_))
        })
    )
}

fn version(upstream: &Upstream) -> UpstreamProtocolOptions {
    let settings = &upstream.cluster_settings().http;
    let http1 = settings.http1.decode();
    // Envoy's own windows would let one slow client hold megabytes.
    let mut http2 = core::Http2ProtocolOptions {
        initial_stream_window_size: number(HTTP2_STREAM_WINDOW),
        initial_connection_window_size: number(HTTP2_CONNECTION_WINDOW),
        ..Default::default()
    };
    settings.http2.merge_into(&mut http2);
    let only = |protocol| {
        UpstreamProtocolOptions::ExplicitHttpConfig(ExplicitHttpConfig {
            protocol_config: Some(protocol),
        })
    };
    if settings.version == HttpVersion::OfClient {
        UpstreamProtocolOptions::UseDownstreamProtocolConfig(UseDownstreamHttpConfig {
            http_protocol_options: Some(http1),
            http2_protocol_options: Some(http2),
            ..Default::default()
        })
    } else if upstream.http2 || settings.version == HttpVersion::NotHttp {
        only(ProtocolConfig::Http2ProtocolOptions(http2))
    } else if upstream.negotiates_version() {
        UpstreamProtocolOptions::AutoConfig(AutoHttpConfig {
            http_protocol_options: Some(http1),
            http2_protocol_options: Some(http2),
            ..Default::default()
        })
    } else {
        only(ProtocolConfig::HttpProtocolOptions(http1))
    }
}

fn filters(settings: &HttpSettings) -> Vec<HttpFilter> {
    let mut filters: Vec<_> = settings.filters.iter().map(Encoded::decode).collect();
    if !filters.is_empty() {
        filters.push(upstream_codec());
    }
    filters
}
