//! What a matched HTTP or gRPC rule does.

mod redirect;
mod rewrite;

use std::{collections::HashMap, sync::Arc, time::Duration};

use envoy_types::pb::envoy::config::{
    core::v3::{
        data_source::Specifier,
        header_value_option::HeaderAppendAction,
        substitution_format_string::Format,
        {self as core},
    },
    route::v3::{
        route_action::{self, ClusterNotFoundResponseCode, ClusterSpecifier},
        weighted_cluster::{ClusterWeight, RandomValueSpecifier, cluster_weight},
        {self as pb},
    },
};
use envoy_types::pb::google::protobuf::Any;
use http::StatusCode;

use crate::{
    api::Kind,
    envoy::{duration, flag, formatted_header, number, share, source},
    model::{
        Binding, Cluster, Effects, Listener, Rule, RuleAction,
        rule_body::{DirectResponse, Edits, HeaderWrite, HostEdit, Share},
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

/// All of a route but its name and match. `prefix` is the matched path.
pub fn route(listener: &Listener, binding: &Binding, rule: &Rule, prefix: &str) -> pb::Route {
    let Some(action) = &rule.action else {
        return pb::Route {
            action: Some(answer(StatusCode::INTERNAL_SERVER_ERROR)),
            ..Default::default()
        };
    };
    let no_edits = Edits::default();
    let edits = rule.body.edits.as_deref().unwrap_or(&no_edits);
    let is_grpc = binding.kind == Kind::GRPCRoute;
    let mut response_headers = Vec::new();
    let envoy_action = if let Some(response) = &edits.answer {
        response_headers = written(&response.headers);
        direct_response(response)
    } else if let Some(spec) = &edits.redirect {
        let (redirect, location) = redirect::build(listener, spec, prefix);
        response_headers.extend(location);
        pb::route::Action::Redirect(redirect)
    } else if let Some(target) = target(edits, &rule.body.shares, &action.backends) {
        pb::route::Action::Route(forward(target, action, edits, prefix, is_grpc))
    } else if is_grpc {
        // Envoy turns this into UNAVAILABLE, which Gateway API asks for.
        answer(StatusCode::SERVICE_UNAVAILABLE)
    } else {
        answer(StatusCode::INTERNAL_SERVER_ERROR)
    };
    response_headers.extend(written(&edits.response.written));
    let mut route = pb::Route {
        action: Some(envoy_action),
        request_headers_to_add: written(&edits.request.written),
        request_headers_to_remove: edits.request.removed.clone(),
        response_headers_to_add: response_headers,
        response_headers_to_remove: edits.response.removed.clone(),
        typed_per_filter_config: filters(action.effects.iter().map(Arc::as_ref)),
        ..Default::default()
    };
    for effects in &action.effects {
        effects.route.fields.merge_into(&mut route);
    }
    route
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
        ..effects.route.fields.decode()
    }
}

/// Of two configurations for one filter, the first counts.
fn filters<'a>(all: impl DoubleEndedIterator<Item = &'a Effects>) -> HashMap<String, Any> {
    all.rev()
        .flat_map(|effects| &effects.route.filters)
        .map(|(name, config)| ((*name).to_owned(), config.clone()))
        .collect()
}

/// The body is always a format: Envoy limits a plain one's size for the whole route table.
fn direct_response(response: &DirectResponse) -> pb::route::Action {
    let body = || core::SubstitutionFormatString {
        format: Some(Format::TextFormatSource(source(Specifier::InlineBytes(
            response.body.clone(),
        )))),
        ..Default::default()
    };
    pb::route::Action::DirectResponse(pb::DirectResponseAction {
        status: response.status.into(),
        body: None,
        body_format: (!response.body.is_empty()).then(body),
    })
}

fn written(headers: &[HeaderWrite]) -> Vec<core::HeaderValueOption> {
    let write = |header: &HeaderWrite| {
        let action = if header.appends {
            HeaderAppendAction::AppendIfExistsOrAdd
        } else {
            HeaderAppendAction::OverwriteIfExistsOrAdd
        };
        formatted_header(&header.name, &header.format, action)
    };
    headers.iter().map(write).collect()
}

/// `None` if no valid backend has a share.
fn target(
    edits: &Edits,
    shares: &[Share],
    backends: &[Option<Arc<Cluster>>],
) -> Option<ClusterSpecifier> {
    let weighted: Vec<_> = shares
        .iter()
        .zip(backends)
        .filter(|(share, _)| share.weight > 0)
        .collect();
    if weighted.iter().all(|(_, cluster)| cluster.is_none()) {
        return None;
    }
    // Backends that share a cluster have their weights inside it.
    if let (_, Some(only)) = weighted[0]
        && weighted.iter().all(|(_, cluster)| {
            cluster
                .as_ref()
                .is_some_and(|other| other.name == only.name)
        })
        && shares.iter().all(|share| share.edits.is_none())
    {
        return Some(ClusterSpecifier::Cluster(only.name.to_string()));
    }
    let clusters = weighted
        .into_iter()
        .map(|(share, cluster)| cluster_weight(edits, share, cluster.as_ref()))
        .collect();
    Some(ClusterSpecifier::WeightedClusters(pb::WeightedCluster {
        clusters,
        ..Default::default()
    }))
}

fn cluster_weight(of_rule: &Edits, share: &Share, cluster: Option<&Arc<Cluster>>) -> ClusterWeight {
    let no_edits = Edits::default();
    let edits = share.edits.as_deref().unwrap_or(&no_edits);
    let mut weight = ClusterWeight {
        name: cluster_name(cluster),
        weight: number(share.weight),
        request_headers_to_add: written(&edits.request.written),
        request_headers_to_remove: edits.request.removed.clone(),
        response_headers_to_add: written(&edits.response.written),
        response_headers_to_remove: edits.response.removed.clone(),
        ..Default::default()
    };
    if let Some(HostEdit::Literal(host)) = &edits.host {
        weight.host_rewrite_specifier = Some(
            cluster_weight::HostRewriteSpecifier::HostRewriteLiteral(host.clone()),
        );
        // Envoy has a switch for this only on the whole route.
        if of_rule.host.is_none() && !of_rule.hides_old_host {
            let append = HeaderAppendAction::AppendIfExistsOrAdd;
            let old_host = formatted_header("x-forwarded-host", "%REQ(:AUTHORITY)%", append);
            weight.request_headers_to_add.push(old_host);
        }
    }
    weight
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
        host_rewrite_specifier: edits.host.as_ref().map(rewrite::host),
        append_x_forwarded_host: edits.host.is_some() && !edits.hides_old_host,
        regex_rewrite: edits.path.as_ref().map(|path| rewrite::path(path, prefix)),
        ..Default::default()
    };
    for effects in &action.effects {
        effects.route.action.merge_into(&mut forward);
    }
    if let Some(ClusterSpecifier::WeightedClusters(split)) = &mut forward.cluster_specifier
        && !forward.hash_policy.is_empty()
    {
        // Or a client would keep its endpoint in each backend, but not its backend.
        split.random_value_specifier = flag(true).map(RandomValueSpecifier::UseHashPolicy);
    }
    if is_grpc {
        // Envoy's default of 15 s would cut streams off.
        forward.timeout.get_or_insert(duration(Duration::ZERO));
    }
    forward
}

fn mirror(cluster: &Cluster, per_million: u32) -> route_action::RequestMirrorPolicy {
    route_action::RequestMirrorPolicy {
        cluster: cluster.name.to_string(),
        runtime_fraction: Some(share(per_million)),
        disable_shadow_host_suffix_append: true,
        ..Default::default()
    }
}
