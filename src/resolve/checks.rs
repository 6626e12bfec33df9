//! What Envoy would reject in a route, found first: its rejection would stop a whole route table.

use crate::{
    api::{
        envoy_proxy::MatchType,
        policy::ClientTraffic,
        route::{Filter, Header, HeaderFilter, Match, Method, PathMatch, PathModifier},
        units::{duration_in, quantity},
    },
    re2,
};

type Checked = Result<(), String>;

fn text(field: &str, value: &str) -> Checked {
    if value.chars().any(|c| c.is_control() && c != '\t') {
        Err(format!("{field}: has a control character"))
    } else {
        Ok(())
    }
}

fn header_name(field: &str, name: &str) -> Checked {
    http::HeaderName::from_bytes(name.as_bytes())
        .map(drop)
        .map_err(|_| format!("{field}: {name:?} is not a header name"))
}

fn pattern(field: &str, r#type: Option<&str>, value: &str) -> Checked {
    match r#type {
        None | Some("Exact") => Ok(()),
        Some("RegularExpression") => re2::check(value).map_err(|error| format!("{field}: {error}")),
        Some(other) => Err(format!("{field}.type: {other} is not supported")),
    }
}

pub fn matcher(matcher: &Match) -> Checked {
    if let Some(path) = &matcher.path {
        let value = path.value.as_deref().unwrap_or("/");
        match path.r#type.as_deref() {
            None | Some("PathPrefix" | "Exact")
                if !value.starts_with('/')
                    || value.contains(['?', '#'])
                    || value.contains(char::is_control) =>
            {
                return Err(format!("path: {value:?} is not a path"));
            }
            Some("PathPrefix") => {}
            r#type => pattern("path", r#type, value)?,
        }
    }
    for header in &matcher.headers {
        header_name("headers", &header.name)?;
        pattern("headers", header.r#type.as_deref(), &header.value)?;
    }
    for parameter in &matcher.query_params {
        header_name("queryParams", &parameter.name)?;
        pattern("queryParams", parameter.r#type.as_deref(), &parameter.value)?;
    }
    if let Some(Method::Grpc {
        r#type,
        service,
        method,
    }) = matcher.method.as_deref()
    {
        service
            .iter()
            .chain(method)
            .try_for_each(|part| pattern("method", r#type.as_deref(), part))?;
    }
    matcher
        .method
        .iter()
        .filter_map(|method| method.path_pattern())
        .try_for_each(|whole| pattern("method", Some("RegularExpression"), &whole))
}

/// A valid match that takes at least the requests that `original` was meant to, ahead of any prefix.
pub fn widened(original: &Match) -> Match {
    if matcher(original).is_ok() {
        return original.clone();
    }
    let path = original.path.clone().unwrap_or_default();
    let value = path
        .value
        .as_deref()
        .filter(|value| !value.contains('|'))
        .unwrap_or_default();
    let mut literal: String = value
        .chars()
        .take_while(|c| c.is_ascii_alphanumeric() || "/-_".contains(*c))
        .collect();
    // The last character may be optional.
    literal.pop();
    Match {
        path: Some(PathMatch {
            r#type: Some("RegularExpression".into()),
            value: Some(format!("{literal}.*").into()),
        }),
        ..Match::default()
    }
}

fn header_changes<'a>(
    field: &str,
    mut written: impl Iterator<Item = &'a Header>,
    removed: &[String],
) -> Checked {
    let name = |name: &str| {
        header_name(field, name)?;
        if name.eq_ignore_ascii_case("host") {
            Err(format!("{field}: Host can only be changed by URLRewrite"))
        } else {
            Ok(())
        }
    };
    removed.iter().try_for_each(|removed| name(removed))?;
    written.try_for_each(|header| name(&header.name).and_then(|()| text(field, &header.value)))
}

/// Checks a filter's own values; `on_backend` if it sits on a `backendRefs` entry.
pub fn filter(filter: &Filter, on_backend: bool) -> Checked {
    let missing = || format!("the settings of {} are missing", filter.r#type);
    let headers = |field, changes: &Option<Box<HeaderFilter>>| {
        let changes = changes.as_ref().ok_or_else(missing)?;
        header_changes(
            field,
            changes.set.iter().chain(&changes.add),
            &changes.remove,
        )
    };
    let target = |hostname: &Option<String>, path: &Option<PathModifier>| {
        let paths: Vec<_> = path
            .iter()
            .flat_map(|path| {
                path.replace_full_path
                    .iter()
                    .chain(&path.replace_prefix_match)
            })
            .collect();
        if path.is_some() && paths.is_empty() {
            return Err("path.type: not supported".to_owned());
        }
        hostname
            .iter()
            .try_for_each(|hostname| text("hostname", hostname))?;
        paths.into_iter().try_for_each(|path| text("path", path))
    };
    match &*filter.r#type {
        "RequestHeaderModifier" => {
            headers("requestHeaderModifier", &filter.request_header_modifier)
        }
        "ResponseHeaderModifier" => {
            headers("responseHeaderModifier", &filter.response_header_modifier)
        }
        "URLRewrite" => match filter.url_rewrite.as_deref().ok_or_else(missing)? {
            rewrite if on_backend && rewrite.path.is_some() => {
                Err("urlRewrite.path: not supported on a backend".into())
            }
            rewrite => target(&rewrite.hostname, &rewrite.path),
        },
        other if on_backend => Err(format!("{other} is not supported on a backend")),
        "RequestRedirect" => match filter.request_redirect.as_deref().ok_or_else(missing)? {
            redirect
                if !matches!(
                    redirect.status_code,
                    None | Some(301 | 302 | 303 | 307 | 308)
                ) =>
            {
                Err("requestRedirect.statusCode: not supported".into())
            }
            redirect if !matches!(redirect.scheme.as_deref(), None | Some("http" | "https")) => {
                Err("requestRedirect.scheme: not supported".into())
            }
            redirect => target(&redirect.hostname, &redirect.path),
        },
        "RequestMirror" => filter.request_mirror.as_ref().map(drop).ok_or_else(missing),
        "CORS" => {
            let cors = filter.cors.as_deref().ok_or_else(missing)?;
            [
                &cors.allow_origins,
                &cors.allow_methods,
                &cors.allow_headers,
                &cors.expose_headers,
            ]
            .into_iter()
            .flatten()
            .try_for_each(|value| text("cors", value))
        }
        other => Err(format!("{other} is not supported")),
    }
}

pub fn client_traffic(policy: &ClientTraffic) -> Checked {
    let (http, tcp) = (&policy.timeout.http, &policy.timeout.tcp);
    for (field, value) in [
        (
            "http.requestReceivedTimeout",
            &http.request_received_timeout,
        ),
        (
            "http.requestHeadersReceivedTimeout",
            &http.request_headers_received_timeout,
        ),
        ("http.idleTimeout", &http.idle_timeout),
        ("http.streamIdleTimeout", &http.stream_idle_timeout),
        ("tcp.idleTimeout", &tcp.idle_timeout),
        ("tcp.tlsHandshakeTimeout", &tcp.tls_handshake_timeout),
        (
            "tcp.connectionInspectionTimeout",
            &tcp.connection_inspection_timeout,
        ),
    ] {
        duration_in(&format!("spec.timeout.{field}"), value.as_deref())?;
    }
    if policy.connection.buffer_limit.iter().any(|limit| {
        quantity(limit).is_none_or(|bytes| !(1.0..=f64::from(u32::MAX)).contains(&bytes))
    }) {
        return Err("spec.connection.bufferLimit: must be between 1 byte and 4Gi".into());
    }
    let detection = &policy.client_ip_detection;
    if detection
        .x_forwarded_for
        .iter()
        .flat_map(|header| &header.trusted_cidrs)
        .any(|range| range.parse::<ipnet::IpNet>().is_err())
    {
        return Err("spec.clientIPDetection.xForwardedFor.trustedCIDRs: not a CIDR".into());
    }
    detection.custom_header.iter().try_for_each(|header| {
        header_name("spec.clientIPDetection.customHeader.name", &header.name)
    })?;
    let early = &policy.headers.early_request_headers;
    let field = "spec.headers.earlyRequestHeaders";
    for pattern in &early.remove_on_match {
        match pattern.r#type {
            _ if pattern.value.is_empty() => {
                return Err(format!("{field}.removeOnMatch: needs a value"));
            }
            MatchType::RegularExpression => re2::check(&pattern.value)
                .map_err(|error| format!("{field}.removeOnMatch: {error}"))?,
            _ => {}
        }
    }
    header_changes(
        field,
        early
            .set
            .iter()
            .chain(&early.add)
            .chain(&early.add_if_absent),
        &early.remove,
    )
}
