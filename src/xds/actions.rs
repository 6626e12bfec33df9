//! What a matched HTTP or gRPC rule does.

use std::time::Duration;

use envoy_types::pb::envoy::{
    config::{
        core::v3::{
            header_value_option::HeaderAppendAction,
            {self as core},
        },
        route::v3::{
            redirect_action as redirect, route_action, weighted_cluster, {self as pb},
        },
    },
    extensions::{
        filters::http::cors::v3::CorsPolicy,
        retry::host::previous_hosts::v3::PreviousHostsPredicate,
    },
    r#type::{
        matcher::v3::{RegexMatchAndSubstitute, string_matcher::MatchPattern},
        v3::{FractionalPercent, fractional_percent::DenominatorType},
    },
};

use super::{
    connection_manager::CORS_FILTER,
    proto::{any, duration, flag, literal_header, matching, number, regex},
};
use crate::{
    api::{
        Kind,
        route::{
            Filter, HeaderFilter, {self as spec},
        },
    },
    model::{Action, Binding, Listener, Rule, Traffic, ports::Protocol},
};

/// Takes an invalid backend's share. No cluster has this name.
pub const NO_CLUSTER: &str = "invalid-backend";

pub fn answer(status: u32) -> pb::route::Action {
    pb::route::Action::DirectResponse(pb::DirectResponseAction {
        status,
        ..Default::default()
    })
}

/// All of a route but its match. `prefix` is the matched path.
pub fn route(listener: &Listener, binding: &Binding, rule: &Rule, prefix: &str) -> pb::Route {
    let source = &binding.route.spec.rules[rule.index];
    let name = format!("{}/{}", binding.kind, binding.route.meta.key);
    let name = source
        .name
        .as_ref()
        .map_or(name.clone(), |rule| format!("{name}/{rule}"));
    let Some(action) = &rule.action else {
        return pb::Route {
            name,
            action: Some(answer(500)),
            ..Default::default()
        };
    };
    let filters = &source.filters;
    let (request_headers_to_add, request_headers_to_remove) =
        header_changes(filters, |filter| filter.request_header_modifier.as_deref());
    let (response_headers_to_add, response_headers_to_remove) =
        header_changes(filters, |filter| filter.response_header_modifier.as_deref());
    let grpc = binding.kind == Kind::GRPCRoute;
    let action = match filters
        .iter()
        .find_map(|filter| filter.request_redirect.as_deref())
    {
        Some(redirect) => pb::route::Action::Redirect(redirection(listener, redirect, prefix)),
        // gRPC clients are to see UNAVAILABLE, which is Envoy's translation of 503.
        None => forward(source, action, prefix, grpc).map_or(
            answer(if grpc { 503 } else { 500 }),
            pb::route::Action::Route,
        ),
    };
    pb::Route {
        name,
        action: Some(action),
        request_headers_to_add,
        request_headers_to_remove,
        response_headers_to_add,
        response_headers_to_remove,
        typed_per_filter_config: filters
            .iter()
            .find_map(|filter| filter.cors.as_deref())
            .map(|spec| (CORS_FILTER.into(), any(cors(spec))))
            .into_iter()
            .collect(),
        ..Default::default()
    }
}

fn header_changes(
    filters: &[Filter],
    select: fn(&Filter) -> Option<&HeaderFilter>,
) -> (Vec<core::HeaderValueOption>, Vec<String>) {
    let (mut written, mut removed) = (Vec::new(), Vec::new());
    for changes in filters.iter().filter_map(select) {
        written.extend(
            changes
                .set
                .iter()
                .map(|header| literal_header(header, HeaderAppendAction::OverwriteIfExistsOrAdd)),
        );
        written.extend(
            changes
                .add
                .iter()
                .map(|header| literal_header(header, HeaderAppendAction::AppendIfExistsOrAdd)),
        );
        removed.extend_from_slice(&changes.remove);
    }
    (written, removed)
}

fn rewrite_of(filters: &[Filter]) -> Option<&spec::Rewrite> {
    filters
        .iter()
        .find_map(|filter| filter.url_rewrite.as_deref())
}

fn forward(
    source: &spec::Rule,
    action: &Action,
    prefix: &str,
    grpc: bool,
) -> Option<pb::RouteAction> {
    let weighted = source
        .backend_refs
        .iter()
        .zip(&action.backends)
        .filter(|(backend, _)| backend.weight != Some(0));
    let clusters: Vec<_> = weighted
        .map(|(backend, cluster)| {
            let (request_headers_to_add, request_headers_to_remove) =
                header_changes(&backend.filters, |filter| {
                    filter.request_header_modifier.as_deref()
                });
            let (response_headers_to_add, response_headers_to_remove) =
                header_changes(&backend.filters, |filter| {
                    filter.response_header_modifier.as_deref()
                });
            let hostname =
                rewrite_of(&backend.filters).and_then(|rewrite| rewrite.hostname.clone());
            weighted_cluster::ClusterWeight {
                name: cluster
                    .as_ref()
                    .map_or(NO_CLUSTER, |cluster| &cluster.name)
                    .into(),
                weight: number(backend.weight.unwrap_or(1)),
                request_headers_to_add,
                request_headers_to_remove,
                response_headers_to_add,
                response_headers_to_remove,
                host_rewrite_specifier: hostname.map(
                    weighted_cluster::cluster_weight::HostRewriteSpecifier::HostRewriteLiteral,
                ),
                ..Default::default()
            }
        })
        .collect();
    let target = match &clusters[..] {
        all if all.iter().all(|cluster| cluster.name == NO_CLUSTER) => return None,
        [only]
            if source
                .backend_refs
                .iter()
                .all(|backend| backend.filters.is_empty()) =>
        {
            route_action::ClusterSpecifier::Cluster(only.name.clone())
        }
        _ => route_action::ClusterSpecifier::WeightedClusters(pb::WeightedCluster {
            clusters,
            ..Default::default()
        }),
    };
    let mirrors = action
        .mirrors
        .iter()
        .map(|(cluster, share)| route_action::RequestMirrorPolicy {
            cluster: cluster.name.to_string(),
            runtime_fraction: Some(core::RuntimeFractionalPercent {
                default_value: Some(FractionalPercent {
                    numerator: *share,
                    denominator: DenominatorType::Million.into(),
                }),
                ..Default::default()
            }),
            disable_shadow_host_suffix_append: true,
            ..Default::default()
        });
    let rewrite = rewrite_of(&source.filters);
    let traffic = action.traffic.as_deref().cloned().unwrap_or_default();
    let not_found = if grpc {
        route_action::ClusterNotFoundResponseCode::ServiceUnavailable
    } else {
        route_action::ClusterNotFoundResponseCode::InternalServerError
    };
    Some(pb::RouteAction {
        cluster_specifier: Some(target),
        cluster_not_found_response_code: not_found.into(),
        request_mirror_policies: mirrors.collect(),
        host_rewrite_specifier: rewrite
            .and_then(|rewrite| rewrite.hostname.clone())
            .map(route_action::HostRewriteSpecifier::HostRewriteLiteral),
        regex_rewrite: rewrite
            .and_then(|rewrite| rewrite.path.as_ref())
            .map(|path| path_rewrite(path, prefix)),
        // Envoy's default of 15 s would cut gRPC streams off.
        timeout: traffic
            .request_timeout
            .or(grpc.then_some(Duration::ZERO))
            .map(duration),
        idle_timeout: traffic.idle_timeout.map(duration),
        max_stream_duration: traffic
            .max_duration
            .map(|limit| route_action::MaxStreamDuration {
                max_stream_duration: Some(duration(limit)),
                ..Default::default()
            }),
        retry_policy: retry(&traffic),
        ..Default::default()
    })
}

fn retry(traffic: &Traffic) -> Option<pb::RetryPolicy> {
    let per_try_timeout = traffic.attempt_timeout.map(duration);
    let Some(retries) = traffic.retries else {
        return per_try_timeout.is_some().then(|| pb::RetryPolicy {
            per_try_timeout,
            num_retries: number(0),
            ..Default::default()
        });
    };
    let elsewhere = pb::retry_policy::RetryHostPredicate {
        name: "envoy.retry_host_predicates.previous_hosts".into(),
        config_type: Some(
            pb::retry_policy::retry_host_predicate::ConfigType::TypedConfig(any(
                PreviousHostsPredicate {},
            )),
        ),
    };
    let backoff = (traffic.backoff.is_some() || traffic.max_backoff.is_some()).then(|| {
        let base = traffic
            .backoff
            .unwrap_or(Duration::from_millis(25))
            .max(Duration::from_millis(1));
        pb::retry_policy::RetryBackOff {
            base_interval: Some(duration(base)),
            max_interval: traffic.max_backoff.map(|most| duration(most.max(base))),
        }
    });
    Some(pb::RetryPolicy {
        retry_on: match &traffic.retry_on[..] {
            [] => {
                "connect-failure,refused-stream,reset,unavailable,cancelled,retriable-status-codes"
                    .into()
            }
            triggers => triggers.join(","),
        },
        num_retries: number(retries),
        retriable_status_codes: traffic.retry_codes.clone(),
        per_try_timeout,
        retry_back_off: backoff,
        retry_host_predicate: vec![elsewhere],
        host_selection_retry_max_attempts: 5,
        ..Default::default()
    })
}

fn path_rewrite(path: &spec::PathModifier, prefix: &str) -> RegexMatchAndSubstitute {
    let prefix = regex_syntax::escape(prefix.trim_end_matches('/'));
    let (pattern, substitution) = match (
        &path.replace_full_path,
        path.replace_prefix_match
            .as_deref()
            .unwrap_or_default()
            .trim_end_matches('/'),
    ) {
        (Some(full), _) => ("^/.*$".to_owned(), if full.is_empty() { "/" } else { full }),
        (None, "") => (format!("^{prefix}/*"), "/"),
        (None, replacement) => (format!("^{prefix}"), replacement),
    };
    RegexMatchAndSubstitute {
        pattern: Some(regex(&pattern)),
        substitution: substitution.replace('\\', r"\\"),
    }
}

fn redirection(listener: &Listener, spec: &spec::Redirect, prefix: &str) -> pb::RedirectAction {
    use redirect::RedirectResponseCode as Code;
    let usual_port = |scheme: &str| if scheme == "https" { 443 } else { 80 };
    let own_scheme = listener.protocol.map_or("http", Protocol::name);
    let scheme = spec.scheme.as_deref().unwrap_or(own_scheme);
    let port = spec
        .port
        .or(spec.scheme.as_deref().map(usual_port))
        .unwrap_or(listener.spec.port);
    // Left unset, the port of the request's Host stays, unless the host is replaced.
    let goes_without_saying = port == usual_port(scheme)
        && (spec.hostname.is_some() || listener.spec.port == usual_port(own_scheme));
    pb::RedirectAction {
        host_redirect: spec.hostname.clone().unwrap_or_default(),
        port_redirect: if goes_without_saying { 0 } else { port.into() },
        scheme_rewrite_specifier: spec
            .scheme
            .clone()
            .map(redirect::SchemeRewriteSpecifier::SchemeRedirect),
        path_rewrite_specifier: spec
            .path
            .as_ref()
            .map(|path| match &path.replace_full_path {
                Some(full) => redirect::PathRewriteSpecifier::PathRedirect(full.clone()),
                None => redirect::PathRewriteSpecifier::RegexRewrite(path_rewrite(path, prefix)),
            }),
        response_code: match spec.status_code {
            Some(301) => Code::MovedPermanently,
            Some(303) => Code::SeeOther,
            Some(307) => Code::TemporaryRedirect,
            Some(308) => Code::PermanentRedirect,
            _ => Code::Found,
        }
        .into(),
        ..Default::default()
    }
}

fn cors(spec: &spec::Cors) -> CorsPolicy {
    let origin = |origin: &String| {
        let wildcard = if origin == "*" { ".*" } else { "[^/:]+" };
        matching(MatchPattern::SafeRegex(regex(
            &origin
                .split('*')
                .map(regex_syntax::escape)
                .collect::<Vec<_>>()
                .join(wildcard),
        )))
    };
    let list = |values: &[String]| {
        if values.iter().any(|value| value == "*") {
            "*".to_owned()
        } else {
            values.join(", ")
        }
    };
    CorsPolicy {
        allow_origin_string_match: spec.allow_origins.iter().map(origin).collect(),
        allow_methods: list(&spec.allow_methods),
        allow_headers: list(&spec.allow_headers),
        expose_headers: spec.expose_headers.join(", "),
        max_age: spec.max_age.unwrap_or(5).to_string(),
        allow_credentials: flag(spec.allow_credentials),
        forward_not_matching_preflights: flag(false),
        ..Default::default()
    }
}
