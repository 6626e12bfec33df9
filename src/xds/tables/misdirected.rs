//! Routes that answer 421 to a request for another HTTPS listener's hostname.

use envoy_types::pb::envoy::{
    config::{
        common::mutation_rules::v3 as mutation_rules,
        core::v3::{TypedExtensionConfig, header_value_option::HeaderAppendAction},
        route::v3::{HeaderMatcher, RouteMatch, route_match::PathSpecifier},
    },
    extensions::http::early_header_mutation::header_mutation::v3::HeaderMutation,
    r#type::matcher::v3::string_matcher::MatchPattern,
};
use http::StatusCode;

use crate::{
    envoy::{Rope, extension, formatted_header, header_matcher, matching, regex},
    model::{Frame, Listener, covers, ports::Protocol},
    xds::{matches, routes},
};

/// The header in which an HTTPS listener tells its routes a request's protocol.
pub const PROTOCOL_HEADER: &str = "x-gatewright-protocol";

/// Sets [`PROTOCOL_HEADER`] before a request is routed. No match of Envoy's tests the protocol.
pub fn protocol_marker() -> TypedExtensionConfig {
    let overwrite = HeaderAppendAction::OverwriteIfExistsOrAdd;
    let header = formatted_header(PROTOCOL_HEADER, "%PROTOCOL%", overwrite);
    let mutations = vec![mutation_rules::HeaderMutation {
        action: Some(mutation_rules::header_mutation::Action::Append(header)),
    }];
    extension("gatewright.protocol", &HeaderMutation { mutations })
}

/// Whether the listener treats an HTTP/1 request for another's hostname like any other request.
pub fn spares_http1(frame: &Frame, listener: &Listener) -> bool {
    listener.protocol == Some(Protocol::Https) && !frame.compatibility.misdirects_http1()
}

/// The only route of a virtual host that stands for another listener.
pub fn for_any_host(frame: &Frame) -> Rope {
    let is_for_all = frame.compatibility.misdirects_http1();
    route((!is_for_all).then(not_http1).into_iter().collect())
}

/// What a wildcard's routes start with where HTTP/1 is spared. The hostnames of narrower listeners
/// have no virtual hosts then, which would each need a copy of the wildcard's routes.
pub fn ahead_of(wildcard: &str, frame: &Frame, listener: &Listener) -> Vec<Rope> {
    if !wildcard.starts_with('*') || !spares_http1(frame, listener) {
        return Vec::new();
    }
    let for_host = |host: &str| {
        let literals: Vec<_> = host.split('*').map(regex_syntax::escape).collect();
        let pattern = format!(r"(?i){}(:\d*)?", literals.join(".+"));
        let authority = matching(MatchPattern::SafeRegex(regex(&pattern)));
        route(vec![not_http1(), header_matcher(":authority", authority)])
    };
    let others = frame.listeners_on(listener.socket()).map(Listener::host);
    others
        .filter(|host| is_narrower(host, wildcard))
        .map(for_host)
        .collect()
}

pub fn is_narrower(host: &str, other: &str) -> bool {
    host != other && covers(other, host)
}

fn not_http1() -> HeaderMatcher {
    let http1 = matching(MatchPattern::Prefix("HTTP/1".into()));
    HeaderMatcher {
        invert_match: true,
        treat_missing_header_as_empty: true,
        ..header_matcher(PROTOCOL_HEADER, http1)
    }
}

fn route(headers: Vec<HeaderMatcher>) -> Rope {
    let r#match = RouteMatch {
        headers,
        ..matches::by_path(PathSpecifier::Prefix("/".into()))
    };
    routes::entry(&routes::answering(r#match, StatusCode::MISDIRECTED_REQUEST))
}
