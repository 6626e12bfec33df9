//! What a matched HTTP or gRPC rule does.

use std::{collections::HashMap, sync::Arc, time::Duration};

use envoy_types::pb::envoy::{
    config::{
        core::v3::{
            header_value_option::HeaderAppendAction,
            {self as core},
        },
        route::v3::{
            redirect_action::{PathRewriteSpecifier, RedirectResponseCode, SchemeRewriteSpecifier},
            route_action::{self, ClusterNotFoundResponseCode, ClusterSpecifier},
            weighted_cluster::{ClusterWeight, cluster_weight},
            {self as pb},
        },
    },
    r#type::{
        matcher::v3::RegexMatchAndSubstitute,
        v3::{FractionalPercent, fractional_percent::DenominatorType},
    },
};
use envoy_types::pb::google::protobuf::Any;
use http::StatusCode;

use crate::{
    api::Kind,
    envoy::{duration, literal_header, number, regex},
    model::{
        Binding, Cluster, Effects, Listener, Rule, RuleAction,
        ports::Protocol,
        rule_body::{Edits, HeaderEdits, HeaderWrite, PathEdit, Redirect, Share},
    },
};

/// Takes an invalid backend's share. No cluster has this name.
const NO_CLUSTER: &str = "invalid-backend";

pub fn cluster_name(cluster: Option<&Arc<Cluster>>) -> String {
    cluster
        .map_or(NO_CLUSTER, |cluster| &cluster.name)
        .to_owned()
}

pub fn answer(status: StatusCode) -> pb::route::Action {
    pb::route::Action::DirectResponse(pb::DirectResponseAction {
        status: status.as_u16().into(),
        ..Default::default()
    })
}

/// All of a route but its match. `prefix` is the matched path.
pub fn route(listener: &Listener, binding: &Binding, rule: &Rule, prefix: &str) -> pb::Route {
    let name = match &rule.body.name {
        Some(rule) => format!("{}/{}/{rule}", binding.kind, binding.route_key()),
        None => format!("{}/{}", binding.kind, binding.route_key()),
    };
    let Some(action) = &rule.action else {
        return pb::Route {
            name,
            action: Some(answer(StatusCode::INTERNAL_SERVER_ERROR)),
            ..Default::default()
        };
    };
    let no_edits = Edits::default();
    let edits = rule.body.edits.as_deref().unwrap_or(&no_edits);
    let is_grpc = binding.kind == Kind::GRPCRoute;
    let envoy_action = if let Some(redirect) = &edits.redirect {
        pb::route::Action::Redirect(redirection(listener, redirect, prefix))
    } else if let Some(target) = target(&rule.body.shares, &action.backends) {
        pb::route::Action::Route(forward(target, action, edits, prefix, is_grpc))
    } else if is_grpc {
        // Envoy turns this into UNAVAILABLE, which Gateway API asks for.
        answer(StatusCode::SERVICE_UNAVAILABLE)
    } else {
        answer(StatusCode::INTERNAL_SERVER_ERROR)
    };
    pb::Route {
        name,
        action: Some(envoy_action),
        request_headers_to_add: written(&edits.request),
        request_headers_to_remove: edits.request.removed.clone(),
        response_headers_to_add: written(&edits.response),
        response_headers_to_remove: edits.response.removed.clone(),
        typed_per_filter_config: filters(action.effects.iter().map(Arc::as_ref)),
        ..Default::default()
    }
}

/// All but the match of a route that has only what a policy gives it.
pub fn of_policy(effects: &Effects, cluster: &str) -> pb::Route {
    let forward = pb::RouteAction {
        cluster_specifier: Some(ClusterSpecifier::Cluster(cluster.into())),
        ..effects.route.action.decode()
    };
    pb::Route {
        action: Some(pb::route::Action::Route(forward)),
        typed_per_filter_config: filters([effects].into_iter()),
        ..Default::default()
    }
}

fn filters<'a>(all: impl Iterator<Item = &'a Effects>) -> HashMap<String, Any> {
    all.flat_map(|effects| &effects.route.filters)
        .map(|(name, config)| ((*name).to_owned(), config.clone()))
        .collect()
}

fn written(edits: &HeaderEdits) -> Vec<core::HeaderValueOption> {
    let write = |header: &HeaderWrite| {
        let action = if header.appends {
            HeaderAppendAction::AppendIfExistsOrAdd
        } else {
            HeaderAppendAction::OverwriteIfExistsOrAdd
        };
        literal_header(&header.name, &header.value, action)
    };
    edits.written.iter().map(write).collect()
}

/// `None` if no valid backend has a share.
fn target(shares: &[Share], backends: &[Option<Arc<Cluster>>]) -> Option<ClusterSpecifier> {
    let weighted: Vec<_> = shares
        .iter()
        .zip(backends)
        .filter(|(share, _)| share.weight > 0)
        .collect();
    if weighted.iter().all(|(_, cluster)| cluster.is_none()) {
        return None;
    }
    if let [(_, Some(only))] = weighted[..]
        && shares.iter().all(|share| share.edits.is_none())
    {
        return Some(ClusterSpecifier::Cluster(only.name.to_string()));
    }
    let clusters = weighted
        .into_iter()
        .map(|(share, cluster)| cluster_weight(share, cluster.as_ref()))
        .collect();
    Some(ClusterSpecifier::WeightedClusters(pb::WeightedCluster {
        clusters,
        ..Default::default()
    }))
}

fn cluster_weight(share: &Share, cluster: Option<&Arc<Cluster>>) -> ClusterWeight {
    let no_edits = Edits::default();
    let edits = share.edits.as_deref().unwrap_or(&no_edits);
    ClusterWeight {
        name: cluster_name(cluster),
        weight: number(share.weight),
        request_headers_to_add: written(&edits.request),
        request_headers_to_remove: edits.request.removed.clone(),
        response_headers_to_add: written(&edits.response),
        response_headers_to_remove: edits.response.removed.clone(),
        host_rewrite_specifier: edits
            .host
            .clone()
            .map(cluster_weight::HostRewriteSpecifier::HostRewriteLiteral),
        ..Default::default()
    }
}

fn forward(
    target: ClusterSpecifier,
    action: &RuleAction,
    edits: &Edits,
    prefix: &str,
    is_grpc: bool,
) -> pb::RouteAction {
    let not_found = if is_grpc {
        ClusterNotFoundResponseCode::ServiceUnavailable
    } else {
        ClusterNotFoundResponseCode::InternalServerError
    };
    let mut forward = pb::RouteAction {
        cluster_specifier: Some(target),
        cluster_not_found_response_code: not_found.into(),
        request_mirror_policies: action
            .mirrors
            .iter()
            .map(|(cluster, share)| mirror(cluster, *share))
            .collect(),
        host_rewrite_specifier: edits
            .host
            .clone()
            .map(route_action::HostRewriteSpecifier::HostRewriteLiteral),
        regex_rewrite: edits.path.as_ref().map(|path| path_rewrite(path, prefix)),
        ..Default::default()
    };
    for effects in &action.effects {
        effects.route.action.merge_into(&mut forward);
    }
    if is_grpc {
        // Envoy's default of 15 s would cut streams off.
        forward.timeout.get_or_insert(duration(Duration::ZERO));
    }
    forward
}

fn mirror(cluster: &Cluster, per_million: u32) -> route_action::RequestMirrorPolicy {
    let share = FractionalPercent {
        numerator: per_million,
        denominator: DenominatorType::Million.into(),
    };
    route_action::RequestMirrorPolicy {
        cluster: cluster.name.to_string(),
        runtime_fraction: Some(core::RuntimeFractionalPercent {
            default_value: Some(share),
            ..Default::default()
        }),
        disable_shadow_host_suffix_append: true,
        ..Default::default()
    }
}

fn path_rewrite(edit: &PathEdit, prefix: &str) -> RegexMatchAndSubstitute {
    let prefix = regex_syntax::escape(prefix.trim_end_matches('/'));
    let (pattern, substitution) = match edit {
        PathEdit::ReplaceAll(path) if path.is_empty() => ("^/.*$".to_owned(), "/"),
        PathEdit::ReplaceAll(path) => ("^/.*$".to_owned(), path.as_str()),
        PathEdit::ReplacePrefix(replacement) => match replacement.trim_end_matches('/') {
            "" => (format!("^{prefix}/*"), "/"),
            replacement => (format!("^{prefix}"), replacement),
        },
    };
    // A backslash would refer to a group.
    RegexMatchAndSubstitute {
        pattern: Some(regex(&pattern)),
        substitution: substitution.replace('\\', r"\\"),
    }
}

fn redirection(listener: &Listener, spec: &Redirect, prefix: &str) -> pb::RedirectAction {
    let code = match spec.status {
        Some(301) => RedirectResponseCode::MovedPermanently,
        Some(303) => RedirectResponseCode::SeeOther,
        Some(307) => RedirectResponseCode::TemporaryRedirect,
        Some(308) => RedirectResponseCode::PermanentRedirect,
        _ => RedirectResponseCode::Found,
    };
    pb::RedirectAction {
        host_redirect: spec.host.clone().unwrap_or_default(),
        port_redirect: redirect_port(listener, spec).unwrap_or_default().into(),
        scheme_rewrite_specifier: spec
            .scheme
            .clone()
            .map(SchemeRewriteSpecifier::SchemeRedirect),
        path_rewrite_specifier: spec.path.as_ref().map(|edit| match edit {
            PathEdit::ReplaceAll(path) => PathRewriteSpecifier::PathRedirect(path.clone()),
            PathEdit::ReplacePrefix(_) => {
                PathRewriteSpecifier::RegexRewrite(path_rewrite(edit, prefix))
            }
        }),
        response_code: code.into(),
        ..Default::default()
    }
}

/// `None` where the Location needs no port.
fn redirect_port(listener: &Listener, spec: &Redirect) -> Option<u16> {
    let usual_port = |scheme: &str| if scheme == "https" { 443 } else { 80 };
    let own_scheme = listener.protocol.map_or("http", Protocol::name);
    let scheme = spec.scheme.as_deref().unwrap_or(own_scheme);
    let port = spec
        .port
        .or(spec.scheme.as_deref().map(usual_port))
        .unwrap_or(listener.port());
    // Unless the host is replaced, Envoy keeps the port of the request's Host.
    let would_keep_a_port = spec.host.is_none() && listener.port() != usual_port(own_scheme);
    (port != usual_port(scheme) || would_keep_a_port).then_some(port)
}
