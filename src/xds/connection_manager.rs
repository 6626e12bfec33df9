//! The HTTP connection manager: edge defaults, and what a ClientTrafficPolicy changes about them.
//!
//! Nothing here depends on routes, because a change to it drains the listener's connections.

use envoy_types::pb::envoy::{
    config::{
        common::mutation_rules::v3 as mutation,
        core::v3::{
            header_value_option::HeaderAppendAction,
            http_protocol_options::HeadersWithUnderscoresAction,
            {self as core},
        },
    },
    extensions::{
        filters::{
            http::{cors::v3::Cors, health_check::v3::HealthCheck, router::v3::Router},
            network::http_connection_manager::v3::{
                http_connection_manager as manager, {self as pb},
            },
        },
        http::{
            early_header_mutation::header_mutation::v3::HeaderMutation,
            original_ip_detection::{custom_header::v3::CustomHeaderConfig, xff::v3 as xff},
        },
    },
    r#type::{matcher::v3::string_matcher::MatchPattern, v3 as types},
};

use super::{
    config::Phase,
    hosts::header_matcher,
    proto::{
        ads, any, exactly, extension, flag, literal_header, matching, number, regex,
        written_duration,
    },
    telemetry::Telemetry,
};
use crate::api::{
    envoy_proxy::MatchType,
    policy::{ClientIpDetection, ClientTraffic, EarlyHeaders, EscapedSlashes, Underscores},
};

pub const CORS_FILTER: &str = "envoy.filters.http.cors";

pub fn build(
    stat_prefix: String,
    table: &str,
    client: &ClientTraffic,
    telemetry: &Telemetry,
    phase: Phase,
) -> pb::HttpConnectionManager {
    let filter = |name: &str, config| pb::HttpFilter {
        name: name.into(),
        config_type: Some(pb::http_filter::ConfigType::TypedConfig(config)),
        ..Default::default()
    };
    let health_check = client.health_check.as_ref().map(|check| {
        // The filter answers 503 if it depends on a cluster that does not exist.
        let absent_cluster = (phase == Phase::Unhealthy).then(|| {
            (
                "gatewright-stopping".to_owned(),
                types::Percent { value: 100.0 },
            )
        });
        let config = HealthCheck {
            cluster_min_healthy_percentages: absent_cluster.into_iter().collect(),
            pass_through_mode: flag(false),
            headers: vec![header_matcher(":path", exactly(&check.path))],
            ..Default::default()
        };
        filter("envoy.filters.http.health_check", any(config))
    });
    let router = filter(
        "envoy.filters.http.router",
        any(Router {
            suppress_envoy_headers: true,
            ..Default::default()
        }),
    );
    let detection = address_detection(&client.client_ip_detection);
    let timeouts = &client.timeout.http;
    pb::HttpConnectionManager {
        stat_prefix,
        route_specifier: Some(manager::RouteSpecifier::Rds(pb::Rds {
            config_source: ads(),
            route_config_name: table.into(),
        })),
        http_filters: health_check
            .into_iter()
            .chain([filter(CORS_FILTER, any(Cors {})), router])
            .collect(),
        use_remote_address: flag(detection.is_none()),
        original_ip_detection_extensions: detection.into_iter().collect(),
        early_header_mutation_extensions: early_headers(&client.headers.early_request_headers)
            .into_iter()
            .collect(),
        normalize_path: flag(true),
        merge_slashes: !client.path.disable_merge_slashes,
        path_with_escaped_slashes_action: match client.path.escaped_slashes_action {
            EscapedSlashes::UnescapeAndRedirect => {
                manager::PathWithEscapedSlashesAction::UnescapeAndRedirect
            }
            EscapedSlashes::KeepUnchanged => manager::PathWithEscapedSlashesAction::KeepUnchanged,
            EscapedSlashes::RejectRequest => manager::PathWithEscapedSlashesAction::RejectRequest,
            EscapedSlashes::UnescapeAndForward => {
                manager::PathWithEscapedSlashesAction::UnescapeAndForward
            }
        }
        .into(),
        common_http_protocol_options: Some(core::HttpProtocolOptions {
            headers_with_underscores_action: match client.headers.with_underscores_action {
                Underscores::RejectRequest => HeadersWithUnderscoresAction::RejectRequest,
                Underscores::Allow => HeadersWithUnderscoresAction::Allow,
                Underscores::DropHeader => HeadersWithUnderscoresAction::DropHeader,
            }
            .into(),
            idle_timeout: written_duration(&timeouts.idle_timeout),
            max_requests_per_connection: if phase == Phase::Serving {
                None
            } else {
                number(1)
            },
            ..Default::default()
        }),
        http2_protocol_options: Some(core::Http2ProtocolOptions {
            max_concurrent_streams: number(100),
            initial_stream_window_size: number(64 * 1024),
            initial_connection_window_size: number(1024 * 1024),
            ..Default::default()
        }),
        request_timeout: written_duration(&timeouts.request_received_timeout),
        request_headers_timeout: written_duration(&timeouts.request_headers_received_timeout),
        stream_idle_timeout: written_duration(&timeouts.stream_idle_timeout),
        server_header_transformation: manager::ServerHeaderTransformation::PassThrough.into(),
        upgrade_configs: vec![manager::UpgradeConfig {
            upgrade_type: "websocket".into(),
            ..Default::default()
        }],
        access_log: telemetry.request_logs.clone(),
        tracing: telemetry.tracing.clone(),
        ..Default::default()
    }
}

fn address_detection(detection: &ClientIpDetection) -> Option<core::TypedExtensionConfig> {
    if let Some(header) = &detection.custom_header {
        let config = CustomHeaderConfig {
            header_name: header.name.clone(),
            allow_extension_to_set_address_as_trusted: true,
            reject_with_status: header.fail_closed.then_some(types::HttpStatus {
                code: types::StatusCode::Forbidden.into(),
            }),
        };
        return Some(extension(
            "envoy.http.original_ip_detection.custom_header",
            config,
        ));
    }
    let header = detection.x_forwarded_for.as_ref()?;
    let ranges = header
        .trusted_cidrs
        .iter()
        .filter_map(|range| range.parse::<ipnet::IpNet>().ok());
    let cidrs: Vec<_> = ranges
        .map(|range| core::CidrRange {
            address_prefix: range.addr().to_string(),
            prefix_len: number(range.prefix_len().into()),
        })
        .collect();
    // The policy counts the client's own entry; Envoy counts only those after it.
    let hops = header
        .num_trusted_hops
        .and_then(|hops| hops.checked_sub(1))
        .filter(|_| cidrs.is_empty());
    let config = xff::XffConfig {
        xff_num_trusted_hops: hops.unwrap_or(0),
        skip_xff_append: flag(header.disable_x_forwarded_for_append),
        xff_trusted_cidrs: (!cidrs.is_empty()).then_some(xff::XffTrustedCidrs { cidrs }),
    };
    (hops.is_some() || config.xff_trusted_cidrs.is_some())
        .then(|| extension("envoy.http.original_ip_detection.xff", config))
}

fn early_headers(early: &EarlyHeaders) -> Option<core::TypedExtensionConfig> {
    use mutation::header_mutation::{Action, RemoveOnMatch};
    let written = [
        (&early.set, HeaderAppendAction::OverwriteIfExistsOrAdd),
        (&early.add, HeaderAppendAction::AppendIfExistsOrAdd),
        (&early.add_if_absent, HeaderAppendAction::AddIfAbsent),
    ];
    let written = written.into_iter().flat_map(|(headers, action)| {
        headers
            .iter()
            .map(move |header| Action::Append(literal_header(header, action)))
    });
    let by_pattern = early.remove_on_match.iter().map(|pattern| {
        let text = pattern.value.to_lowercase();
        let pattern = match pattern.r#type {
            MatchType::Exact => MatchPattern::Exact(text),
            MatchType::Prefix => MatchPattern::Prefix(text),
            MatchType::Suffix => MatchPattern::Suffix(text),
            MatchType::RegularExpression => MatchPattern::SafeRegex(regex(&pattern.value)),
        };
        Action::RemoveOnMatch(RemoveOnMatch {
            key_matcher: Some(matching(pattern)),
        })
    });
    let actions = written
        .chain(early.remove.iter().cloned().map(Action::Remove))
        .chain(by_pattern);
    let mutations: Vec<_> = actions
        .map(|action| mutation::HeaderMutation {
            action: Some(action),
        })
        .collect();
    (!mutations.is_empty()).then(|| {
        extension(
            "envoy.http.early_header_mutation.header_mutation",
            HeaderMutation { mutations },
        )
    })
}
