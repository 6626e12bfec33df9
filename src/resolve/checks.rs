//! What Envoy would reject in a route, found first: its rejection would stop a whole route table.

use regex_syntax::ast::{self, Ast};

use crate::api::{
    envoy_proxy::MatchType,
    policy::ClientTraffic,
    route::{Filter, Header, HeaderFilter, Match, Method, PathModifier},
    units::{duration_in, quantity},
};

type Checked = Result<(), String>;

/// Accepts the syntax that RE2 and the regex crate share.
pub fn regex(pattern: &str) -> Checked {
    let refuse = |why: &str| format!("{pattern:?} is not an RE2 expression: {why}");
    let tree =
        ast::parse::ParserBuilder::new().nest_limit(100).build().parse(pattern).map_err(|error| refuse(&error.kind().to_string()))?;
    regex_syntax::Parser::new().parse(pattern).map_err(|_| refuse("unknown class or character"))?;
    match weight(&tree, 1) {
        _ if pattern.is_empty() => Err(refuse("it is empty")),
        Ok(weight) if weight <= 20_000 => Ok(()),
        Ok(_) => Err(refuse("it is too large")),
        Err(why) => Err(refuse(why)),
    }
}

/// A rough size of the compiled program, or the feature that RE2 lacks.
fn weight(tree: &Ast, copies: u64) -> Result<u64, &'static str> {
    let flags = |flags: &ast::Flags| {
        use ast::{Flag, FlagsItemKind};
        let foreign =
            flags.items.iter().any(|item| matches!(item.kind, FlagsItemKind::Flag(Flag::Unicode | Flag::CRLF | Flag::IgnoreWhitespace)));
        if foreign { Err("only the flags i, m, s and U exist") } else { Ok(0) }
    };
    match tree {
        Ast::Empty(_) | Ast::Dot(_) | Ast::ClassPerl(_) => Ok(copies),
        Ast::Flags(set) => flags(&set.flags),
        Ast::Literal(literal) => literal_weight(literal).map(|weight| weight * copies),
        Ast::ClassUnicode(class) => unicode_weight(class).map(|weight| weight * copies),
        Ast::ClassBracketed(class) => match &class.kind {
            ast::ClassSet::Item(item) => class_weight(item).map(|weight| weight * copies),
            ast::ClassSet::BinaryOp(_) => Err("set operations do not exist"),
        },
        Ast::Assertion(assertion) => {
            use ast::AssertionKind::{EndLine, EndText, NotWordBoundary, StartLine, StartText, WordBoundary};
            let known = matches!(assertion.kind, StartLine | EndLine | StartText | EndText | WordBoundary | NotWordBoundary);
            if known { Ok(copies) } else { Err("unknown word boundary") }
        }
        Ast::Repetition(repetition) => {
            use ast::{RepetitionKind::Range, RepetitionRange::*};
            let count = match repetition.op.kind {
                Range(Exactly(count) | AtLeast(count) | Bounded(_, count)) => u64::from(count.max(1)),
                _ => 1,
            };
            match *repetition.ast {
                Ast::Repetition(_) => Err("a repetition cannot be repeated"),
                _ if copies * count > 1000 => Err("more than 1000 repetitions"),
                _ => weight(&repetition.ast, copies * count),
            }
        }
        Ast::Group(group) => {
            let odd_name = matches!(&group.kind, ast::GroupKind::CaptureName { name, .. } if !name.name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'));
            if odd_name {
                return Err("a group's name must be a word");
            }
            Ok(group.flags().map_or(Ok(0), flags)? + weight(&group.ast, copies)?)
        }
        Ast::Alternation(all) => all.asts.iter().map(|tree| weight(tree, copies)).sum(),
        Ast::Concat(all) => all.asts.iter().map(|tree| weight(tree, copies)).sum(),
    }
}

fn literal_weight(literal: &ast::Literal) -> Result<u64, &'static str> {
    use ast::{HexLiteralKind, LiteralKind};
    match literal.kind {
        LiteralKind::HexFixed(ref kind) | LiteralKind::HexBrace(ref kind) if *kind != HexLiteralKind::X => {
            Err("write \\x{...} instead of \\u")
        }
        _ => Ok(1),
    }
}

/// RE2 has general categories by their short names only; scripts are left out for want of a common list.
fn unicode_weight(class: &ast::ClassUnicode) -> Result<u64, &'static str> {
    let is_category = |name: &str| matches!(name.as_bytes(), [b'A'..=b'Z'] | [b'A'..=b'Z', b'a'..=b'z']) && name != "Cn";
    match &class.kind {
        ast::ClassUnicodeKind::OneLetter(letter) if letter.is_ascii_uppercase() => Ok(400),
        ast::ClassUnicodeKind::Named(name) if is_category(name) => Ok(400),
        _ => Err("only short Unicode categories, such as \\p{Lu}, are supported"),
    }
}

fn class_weight(item: &ast::ClassSetItem) -> Result<u64, &'static str> {
    use ast::ClassSetItem as Item;
    match item {
        Item::Literal(literal) => literal_weight(literal).map(|_| 0),
        Item::Range(range) => literal_weight(&range.start).and(literal_weight(&range.end)),
        Item::Unicode(class) => unicode_weight(class),
        Item::Bracketed(_) => Err("classes do not nest"),
        Item::Union(all) => all.items.iter().map(class_weight).sum(),
        Item::Empty(_) | Item::Ascii(_) | Item::Perl(_) => Ok(1),
    }
}

fn text(field: &str, value: &str) -> Checked {
    if value.chars().any(|c| c.is_control() && c != '\t') { Err(format!("{field}: has a control character")) } else { Ok(()) }
}

fn header_name(field: &str, name: &str) -> Checked {
    http::HeaderName::from_bytes(name.as_bytes()).map(drop).map_err(|_| format!("{field}: {name:?} is not a header name"))
}

fn pattern(field: &str, r#type: Option<&str>, value: &str) -> Checked {
    match r#type {
        None | Some("Exact") => Ok(()),
        Some("RegularExpression") => regex(value).map_err(|error| format!("{field}: {error}")),
        Some(other) => Err(format!("{field}.type: {other} is not supported")),
    }
}

pub fn matcher(matcher: &Match) -> Checked {
    if let Some(path) = &matcher.path {
        let value = path.value.as_deref().unwrap_or("/");
        match path.r#type.as_deref() {
            None | Some("PathPrefix" | "Exact")
                if !value.starts_with('/') || value.contains(['?', '#']) || value.contains(char::is_control) =>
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
    if let Some(Method::Grpc { r#type, service, method }) = matcher.method.as_deref() {
        service.iter().chain(method).try_for_each(|part| pattern("method", r#type.as_deref(), part))?;
    }
    Ok(())
}

fn header_changes<'a>(field: &str, mut written: impl Iterator<Item = &'a Header>, removed: &[String]) -> Checked {
    let name = |name: &str| {
        header_name(field, name)?;
        if name.eq_ignore_ascii_case("host") { Err(format!("{field}: Host can only be changed by URLRewrite")) } else { Ok(()) }
    };
    removed.iter().try_for_each(|removed| name(removed))?;
    written.try_for_each(|header| name(&header.name).and_then(|()| text(field, &header.value)))
}

/// Checks a filter's own values; `on_backend` if it sits on a `backendRefs` entry.
pub fn filter(filter: &Filter, on_backend: bool) -> Checked {
    let missing = || format!("the settings of {} are missing", filter.r#type);
    let headers = |field, changes: &Option<Box<HeaderFilter>>| {
        let changes = changes.as_ref().ok_or_else(missing)?;
        header_changes(field, changes.set.iter().chain(&changes.add), &changes.remove)
    };
    let target = |hostname: &Option<String>, path: &Option<PathModifier>| {
        let paths: Vec<_> = path.iter().flat_map(|path| path.replace_full_path.iter().chain(&path.replace_prefix_match)).collect();
        if path.is_some() && paths.is_empty() {
            return Err("path.type: not supported".to_owned());
        }
        hostname.iter().try_for_each(|hostname| text("hostname", hostname))?;
        paths.into_iter().try_for_each(|path| text("path", path))
    };
    match &*filter.r#type {
        "RequestHeaderModifier" => headers("requestHeaderModifier", &filter.request_header_modifier),
        "ResponseHeaderModifier" => headers("responseHeaderModifier", &filter.response_header_modifier),
        "URLRewrite" => match filter.url_rewrite.as_deref().ok_or_else(missing)? {
            rewrite if on_backend && rewrite.path.is_some() => Err("urlRewrite.path: not supported on a backend".into()),
            rewrite => target(&rewrite.hostname, &rewrite.path),
        },
        other if on_backend => Err(format!("{other} is not supported on a backend")),
        "RequestRedirect" => match filter.request_redirect.as_deref().ok_or_else(missing)? {
            redirect if !matches!(redirect.status_code, None | Some(301 | 302 | 303 | 307 | 308)) => {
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
            [&cors.allow_origins, &cors.allow_methods, &cors.allow_headers, &cors.expose_headers]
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
        ("http.requestReceivedTimeout", &http.request_received_timeout),
        ("http.requestHeadersReceivedTimeout", &http.request_headers_received_timeout),
        ("http.idleTimeout", &http.idle_timeout),
        ("http.streamIdleTimeout", &http.stream_idle_timeout),
        ("tcp.idleTimeout", &tcp.idle_timeout),
        ("tcp.tlsHandshakeTimeout", &tcp.tls_handshake_timeout),
        ("tcp.connectionInspectionTimeout", &tcp.connection_inspection_timeout),
    ] {
        duration_in(&format!("spec.timeout.{field}"), value.as_deref())?;
    }
    if policy.connection.buffer_limit.iter().any(|limit| quantity(limit).is_none_or(|bytes| !(1.0..=f64::from(u32::MAX)).contains(&bytes)))
    {
        return Err("spec.connection.bufferLimit: must be between 1 byte and 4Gi".into());
    }
    let detection = &policy.client_ip_detection;
    if detection.x_forwarded_for.iter().flat_map(|header| &header.trusted_cidrs).any(|range| range.parse::<ipnet::IpNet>().is_err()) {
        return Err("spec.clientIPDetection.xForwardedFor.trustedCIDRs: not a CIDR".into());
    }
    detection.custom_header.iter().try_for_each(|header| header_name("spec.clientIPDetection.customHeader.name", &header.name))?;
    let early = &policy.headers.early_request_headers;
    let field = "spec.headers.earlyRequestHeaders";
    for pattern in &early.remove_on_match {
        match pattern.r#type {
            _ if pattern.value.is_empty() => return Err(format!("{field}.removeOnMatch: needs a value")),
            MatchType::RegularExpression => regex(&pattern.value).map_err(|error| format!("{field}.removeOnMatch: {error}"))?,
            _ => {}
        }
    }
    header_changes(field, early.set.iter().chain(&early.add).chain(&early.add_if_absent), &early.remove)
}

#[cfg(test)]
mod tests {
    use super::regex;

    #[test]
    fn expressions_that_re2_would_reject_are_caught() {
        for good in ["company_id=.*(666|111)$", r"^/v[0-9]+/\w{1,64}", r"(?i)[[:alpha:]\-]\p{Lu}", "(?P<id>a)"] {
            assert_eq!(regex(good), Ok(()), "{good}");
        }
        for bad in
            ["", "(", "(?=a)", r"(a)\1", "a{1001}", "(a{100}){100}", "a**", "(?x)a b", r"\u0041", "[a&&b]", r"\p{Alphabetic}", r"\pL{900}"]
        {
            assert!(regex(bad).is_err(), "{bad}");
        }
    }
}
