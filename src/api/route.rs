//! One shape for all five route kinds: each is a subset of it.

pub(crate) mod extension;

use serde::Deserialize;

use super::meta::{Object, Reference};

pub type Route = Object<RouteSpec>;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RouteSpec {
    pub parent_refs: Box<[Reference]>,
    pub hostnames: Box<[Box<str>]>,
    pub rules: Box<[Rule]>,
    /// Why the route is refused or did not decode. It still knows its parents, so it can be told.
    #[serde(skip)]
    pub undecodable: Option<Box<str>>,
    /// The names of the rules that such a route has lost, which policies may target.
    #[serde(skip)]
    pub rule_names: Box<[Box<str>]>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Rule {
    pub name: Option<Box<str>>,
    pub matches: Box<[Match]>,
    pub filters: Box<[Filter]>,
    pub backend_refs: Box<[BackendRef]>,
    pub timeouts: Option<Box<Timeouts>>,
    pub retry: Option<Box<Retry>>,
    pub session_persistence: Option<Box<serde_json::Value>>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Match {
    pub path: Option<PathMatch>,
    pub headers: Box<[NamedMatch]>,
    pub query_params: Box<[NamedMatch]>,
    pub method: Option<Box<Method>>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct PathMatch {
    pub r#type: Option<Box<str>>,
    pub value: Option<Box<str>>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct NamedMatch {
    pub r#type: Option<Box<str>>,
    pub name: Box<str>,
    pub value: Box<str>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(untagged)]
pub enum Method {
    Http(String),
    Grpc {
        r#type: Option<String>,
        service: Option<String>,
        method: Option<String>,
    },
}

impl Method {
    /// A gRPC match as an expression for the whole path.
    pub fn path_pattern(&self) -> Option<String> {
        let Self::Grpc {
            r#type,
            service,
            method,
        } = self
        else {
            return None;
        };
        let part = |part: &Option<String>| match part {
            // An anchor could not match in the middle of the path.
            Some(pattern) if r#type.as_deref() == Some("RegularExpression") => {
                let pattern = pattern.strip_prefix('^').unwrap_or(pattern);
                format!(
                    "(?:{})",
                    pattern
                        .strip_suffix('$')
                        .filter(|rest| !rest.ends_with('\\'))
                        .unwrap_or(pattern)
                )
            }
            Some(text) => regex_syntax::escape(text),
            None => "[^/]+".to_owned(),
        };
        Some(format!("/{}/{}", part(service), part(method)))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Filter {
    pub r#type: Box<str>,
    pub request_header_modifier: Option<Box<HeaderFilter>>,
    pub response_header_modifier: Option<Box<HeaderFilter>>,
    pub request_mirror: Option<Box<Mirror>>,
    pub request_redirect: Option<Box<Redirect>>,
    pub url_rewrite: Option<Box<Rewrite>>,
    pub cors: Option<Box<Cors>>,
    pub extension_ref: Option<Box<Reference>>,
    pub(crate) external_auth: Option<Box<ExternalAuth>>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ExternalAuth {
    pub protocol: String,
    pub backend_ref: Reference,
    pub grpc: AuthRequest,
    pub http: AuthRequest,
    pub forward_body: ForwardBody,
}

/// For gRPC only `allowed_headers` counts.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct AuthRequest {
    pub path: String,
    pub allowed_headers: Vec<String>,
    pub allowed_response_headers: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ForwardBody {
    pub max_size: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct HeaderFilter {
    pub set: Box<[Header]>,
    pub add: Box<[Header]>,
    pub remove: Box<[String]>,
}

/// An HTTP header.
#[derive(Clone, Debug, PartialEq, Deserialize, schemars::JsonSchema)]
pub struct Header {
    /// The header's name.
    pub name: String,
    /// The header's value.
    pub value: String,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Mirror {
    pub backend_ref: Reference,
    pub percent: Option<u32>,
    pub fraction: Option<Fraction>,
}

/// A share, at most 1.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, schemars::JsonSchema)]
pub struct Fraction {
    /// The part.
    pub numerator: u32,
    /// The whole. Default: 100.
    #[schemars(range(min = 1))]
    pub denominator: Option<u32>,
}

impl Fraction {
    pub fn per_million(self) -> u32 {
        const MILLION: u32 = 1_000_000;
        let whole = self.denominator.unwrap_or(100).max(1);
        let share = u64::from(self.numerator.min(whole)) * u64::from(MILLION) / u64::from(whole);
        share.try_into().unwrap_or(MILLION)
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Redirect {
    pub scheme: Option<String>,
    pub hostname: Option<String>,
    pub path: Option<PathModifier>,
    pub port: Option<u16>,
    pub status_code: Option<u16>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Rewrite {
    pub hostname: Option<String>,
    pub path: Option<PathModifier>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PathModifier {
    pub replace_full_path: Option<String>,
    pub replace_prefix_match: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Cors {
    pub allow_origins: Vec<String>,
    pub allow_credentials: bool,
    pub allow_methods: Vec<String>,
    pub allow_headers: Vec<String>,
    pub expose_headers: Vec<String>,
    pub max_age: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct BackendRef {
    #[serde(flatten)]
    pub target: Reference,
    pub weight: Option<u32>,
    #[serde(default)]
    pub filters: Box<[Filter]>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Timeouts {
    pub request: Option<String>,
    pub backend_request: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Retry {
    pub codes: Vec<u32>,
    pub attempts: Option<u32>,
    pub backoff: Option<String>,
}
