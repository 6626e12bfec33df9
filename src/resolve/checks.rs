//! What Envoy would reject in a route, found first: its rejection would stop a whole route table.

use crate::{
    api::route::{Filter, HeaderFilter, Match, Method, PathMatch, PathModifier, Redirect},
    features::{
        self,
        text::{check_header_edits, check_header_name, check_regex, check_text},
    },
    field_error::{FieldError, require},
};

type Checked = Result<(), FieldError>;

const REGEX: &str = "RegularExpression";

/// Short enough for any limit that Envoy may have on the size of an expression.
const MAX_LITERAL: usize = 64;

pub fn matches(matches: &[Match]) -> Checked {
    for (index, entry) in matches.iter().enumerate() {
        one_match(entry).map_err(|error| error.within(&format!("matches[{index}]")))?;
    }
    Ok(())
}

fn one_match(entry: &Match) -> Checked {
    if let Some(path) = &entry.path {
        path_match(path)?;
    }
    for (field, values) in [
        ("headers", &entry.headers),
        ("queryParams", &entry.query_params),
    ] {
        for named in values {
            check_header_name(field, &named.name)?;
            value_match(field, named.r#type.as_deref(), &named.value)?;
        }
    }
    if let Some(Method::Grpc {
        r#type,
        service,
        method,
    }) = entry.method.as_deref()
    {
        for part in service.iter().chain(method) {
            value_match("method", r#type.as_deref(), part)?;
        }
    }
    match entry.method.as_deref().and_then(Method::path_pattern) {
        Some(whole) => check_regex("method", &whole),
        None => Ok(()),
    }
}

fn path_match(path: &PathMatch) -> Checked {
    let value = path.value.as_deref().unwrap_or("/");
    match path.r#type.as_deref() {
        None | Some("PathPrefix" | "Exact") => {
            let is_path = value.starts_with('/')
                && !value.contains(['?', '#'])
                && !value.contains(char::is_control);
            if is_path {
                Ok(())
            } else {
                Err(FieldError::new("path", format!("{value:?} is not a path")))
            }
        }
        r#type => value_match("path", r#type, value),
    }
}

fn value_match(field: &str, r#type: Option<&str>, value: &str) -> Checked {
    match r#type {
        None | Some("Exact") => Ok(()),
        Some(REGEX) => check_regex(field, value),
        Some(other) => Err(FieldError::new(
            format!("{field}.type"),
            format!("{other} is not supported"),
        )),
    }
}

/// A valid match that takes at least the requests that `original` was meant to.
pub fn widened(original: &Match) -> Match {
    if one_match(original).is_ok() {
        return original.clone();
    }
    by_path_alone(original)
}

/// The same, for when anything but a plain path may be at fault.
pub fn by_path_alone(original: &Match) -> Match {
    let is_plain =
        |path: &&PathMatch| path.r#type.as_deref() != Some(REGEX) && path_match(path).is_ok();
    match original.path.as_ref().filter(is_plain) {
        Some(path) => Match {
            path: Some(path.clone()),
            ..Match::default()
        },
        None => covering(std::slice::from_ref(original)),
    }
}

/// Whether a match takes only a part of a hostname's paths.
pub fn is_narrow(spec: &Match) -> bool {
    literal_start(spec).len() > "/".len()
}

/// One match by path alone that takes at least the requests of all `originals`, ahead of any
/// prefix.
pub fn covering(originals: &[Match]) -> Match {
    let common = |one: String, other: String| {
        let pairs = one.chars().zip(other.chars());
        pairs
            .map_while(|(one, other)| (one == other).then_some(one))
            .collect()
    };
    let literal: String = originals
        .iter()
        .map(literal_start)
        .reduce(common)
        .unwrap_or_default();
    Match {
        path: Some(PathMatch {
            r#type: Some(REGEX.into()),
            value: Some(format!("{literal}.*").into()),
        }),
        ..Match::default()
    }
}

/// What every path that the match takes starts with.
fn literal_start(original: &Match) -> String {
    let path = original.path.as_ref();
    let value = path
        .and_then(|path| path.value.as_deref())
        .unwrap_or_default();
    // Alternatives need not share a start.
    if value.contains('|') {
        return String::new();
    }
    let is_literal = |c: &char| c.is_ascii_alphanumeric() || "/-_".contains(*c);
    let mut literal: String = value
        .chars()
        .take_while(is_literal)
        .take(MAX_LITERAL)
        .collect();
    // The last character may be optional.
    literal.pop();
    literal
}

/// Where a filter stands.
#[derive(Clone, Copy, PartialEq)]
pub enum Position {
    Rule,
    Backend,
}

/// Checks a filter's own values.
pub fn filter(filter: &Filter, position: Position) -> Checked {
    let missing = || FieldError::new("", format!("the settings of {} are missing", filter.r#type));
    match &*filter.r#type {
        "RequestHeaderModifier" => headers(
            "requestHeaderModifier",
            filter
                .request_header_modifier
                .as_deref()
                .ok_or_else(missing)?,
        ),
        "ResponseHeaderModifier" => headers(
            "responseHeaderModifier",
            filter
                .response_header_modifier
                .as_deref()
                .ok_or_else(missing)?,
        ),
        "URLRewrite" => {
            let rewrite = filter.url_rewrite.as_deref().ok_or_else(missing)?;
            require(
                position == Position::Rule || rewrite.path.is_none(),
                "urlRewrite.path",
                "not supported on a backend",
            )?;
            destination(rewrite.hostname.as_deref(), rewrite.path.as_ref())
                .map_err(|error| error.within("urlRewrite"))
        }
        other if position == Position::Backend => Err(FieldError::new(
            "",
            format!("{other} is not supported on a backend"),
        )),
        "RequestRedirect" => redirect(filter.request_redirect.as_deref().ok_or_else(missing)?)
            .map_err(|error| error.within("requestRedirect")),
        "RequestMirror" if filter.request_mirror.is_none() => Err(missing()),
        "RequestMirror" => Ok(()),
        other if features::has_route_filter(other) => Ok(()),
        other => Err(FieldError::new("", format!("{other} is not supported"))),
    }
}

/// Checks a filter that has an `extensionRef`.
pub fn extension(filter: &Filter) -> Checked {
    let alone = Filter {
        r#type: filter.r#type.clone(),
        extension_ref: filter.extension_ref.clone(),
        ..Filter::default()
    };
    require(
        *filter == alone,
        "",
        "has other settings beside extensionRef",
    )
}

fn headers(field: &str, edits: &HeaderFilter) -> Checked {
    check_header_edits(field, edits.set.iter().chain(&edits.add), &edits.remove)
}

fn redirect(redirect: &Redirect) -> Checked {
    require(
        matches!(
            redirect.status_code,
            None | Some(301 | 302 | 303 | 307 | 308)
        ),
        "statusCode",
        "not supported",
    )?;
    require(
        matches!(redirect.scheme.as_deref(), None | Some("http" | "https")),
        "scheme",
        "not supported",
    )?;
    destination(redirect.hostname.as_deref(), redirect.path.as_ref())
}

fn destination(hostname: Option<&str>, path: Option<&PathModifier>) -> Checked {
    check_text("hostname", hostname.unwrap_or_default())?;
    let Some(path) = path else { return Ok(()) };
    require(
        path.replace_full_path.is_some() || path.replace_prefix_match.is_some(),
        "path.type",
        "not supported",
    )?;
    for replacement in path
        .replace_full_path
        .iter()
        .chain(&path.replace_prefix_match)
    {
        check_text("path", replacement)?;
    }
    Ok(())
}
