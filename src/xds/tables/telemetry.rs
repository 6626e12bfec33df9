//! What a virtual host has only for the EnvoyProxy's logs and statistics, as more of its fields.

use envoy_types::pb::envoy::config::route::v3::{self as pb, header_matcher::HeaderMatchSpecifier};

use crate::{
    envoy::Rope,
    model::{Frame, Listener, settings::Resource},
};

/// The same for all of a listener's.
pub fn metadata(frame: &Frame, listener: &Listener) -> Option<Rope> {
    let (kind, key) = &listener.parent;
    let resource = Resource {
        kind: *kind,
        key,
        section: Some(&listener.spec.name),
        annotations: Some(frame.telemetry.annotations.get(&listener.parent)?),
    };
    Some(Rope::of(&pb::VirtualHost {
        metadata: Some(resource.metadata()),
        ..Default::default()
    }))
}

/// Envoy counts by virtual cluster, so the host gets one that takes every request.
pub fn statistics(frame: &Frame, host: &str) -> Option<Rope> {
    let metrics = &frame.settings.as_ref()?.spec.telemetry.metrics;
    if !metrics.enable_virtual_host_stats {
        return None;
    }
    let any_request = pb::HeaderMatcher {
        name: ":authority".into(),
        header_match_specifier: Some(HeaderMatchSpecifier::PresentMatch(true)),
        ..Default::default()
    };
    Some(Rope::of(&pb::VirtualHost {
        virtual_clusters: vec![pb::VirtualCluster {
            // A dot would end the name.
            name: host.replace('.', "_"),
            headers: vec![any_request],
        }],
        ..Default::default()
    }))
}
