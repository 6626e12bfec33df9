//! A redirect, and the port in its Location.

use envoy_types::pb::envoy::config::{
    core::v3::{HeaderValueOption, header_value_option::HeaderAppendAction},
    route::v3::{
        RedirectAction,
        redirect_action::{PathRewriteSpecifier, RedirectResponseCode, SchemeRewriteSpecifier},
    },
};

use super::rewrite;
use crate::{
    envoy::formatted_header,
    model::{
        Listener,
        ports::Protocol,
        rule_body::{PathEdit, Redirect},
    },
};

const LOCATION_WITHOUT_PORT: &str =
    r"%CEL(re.extract(response.headers['location'], r'^(\w+://[^/]*):\d+(.*)$', r'\1\2'))%";

/// Also returns a header for the response, if it needs one. `prefix` is the matched path.
pub fn build(
    listener: &Listener,
    spec: &Redirect,
    prefix: &str,
) -> (RedirectAction, Option<HeaderValueOption>) {
    let code = match spec.status {
        Some(301) => RedirectResponseCode::MovedPermanently,
        Some(303) => RedirectResponseCode::SeeOther,
        Some(307) => RedirectResponseCode::TemporaryRedirect,
        Some(308) => RedirectResponseCode::PermanentRedirect,
        _ => RedirectResponseCode::Found,
    };
    let usual_port = |scheme: &str| if scheme == "https" { 443 } else { 80 };
    let own_scheme = listener.protocol.map_or("http", Protocol::name);
    let named_port = spec.port.or(spec.scheme.as_deref().map(usual_port));
    let port = named_port.unwrap_or(listener.port());
    let is_usual = port == usual_port(spec.scheme.as_deref().unwrap_or(own_scheme));
    // Envoy drops the port of a request's Host only for another host or port. So the usual port is
    // put in, and then taken out of the finished header.
    let is_taken_out = is_usual && spec.host.is_none() && named_port.is_some();
    let action = RedirectAction {
        host_redirect: spec.host.clone().unwrap_or_default(),
        port_redirect: if is_taken_out || !is_usual {
            port.into()
        } else {
            0
        },
        scheme_rewrite_specifier: spec
            .scheme
            .clone()
            .map(SchemeRewriteSpecifier::SchemeRedirect),
        path_rewrite_specifier: spec.path.as_ref().map(|edit| match edit {
            PathEdit::Whole(path) => PathRewriteSpecifier::PathRedirect(path.clone()),
            _ => PathRewriteSpecifier::RegexRewrite(rewrite::path(edit, prefix)),
        }),
        response_code: code.into(),
        ..Default::default()
    };
    let overwrite = HeaderAppendAction::OverwriteIfExistsOrAdd;
    let location = || formatted_header("location", LOCATION_WITHOUT_PORT, overwrite);
    (action, is_taken_out.then(location))
}
