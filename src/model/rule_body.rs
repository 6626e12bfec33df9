//! The part of a route's rule that is the same on every listener.

use std::sync::Arc;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct RuleBody {
    pub name: Option<Box<str>>,
    /// Never empty.
    pub matches: Box<[RouteMatch]>,
    pub edits: Option<Box<Edits>>,
    /// One for each `backendRefs` entry.
    pub shares: Box<[Share]>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Share {
    pub weight: u32,
    /// `None` if the entry has no filters.
    pub edits: Option<Box<Edits>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RouteMatch {
    pub path_kind: PathKind,
    pub path: Box<str>,
    /// The method is one of them, as in HTTP/2.
    pub headers: Box<[NamedValue]>,
    pub query_parameters: Box<[NamedValue]>,
    pub cookies: Arc<[NamedValue]>,
    pub specificity: Specificity,
    pub origin: Origin,
}

/// A match that nobody wrote follows the one that it was made from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Written,
    /// It takes the CORS preflights for a match's method.
    Preflight,
    /// It takes the gRPC calls among the requests of a GRPCRoute's match.
    GrpcCalls,
}

/// From the least specific. Gateway API leaves regular expressions open. They beat prefixes, as in
/// Envoy Gateway, or a catch-all `/` would hide them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PathKind {
    Prefix,
    Regex,
    Exact,
}

/// Gateway API's precedence between matches. The greater wins, field by field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Specificity {
    pub path_kind: PathKind,
    /// For gRPC, the length of the service.
    pub path_length: usize,
    /// For gRPC, the length of the method. For HTTP, 1 if it names one.
    pub method: usize,
    pub headers: usize,
    pub cookies: usize,
    pub query_parameters: usize,
    /// False for a match that is not meant for all the requests that it would take.
    pub wins_ties: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NamedValue {
    pub name: Box<str>,
    pub value: Box<str>,
    pub is_regex: bool,
}

/// What filters change in a request and its response.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Edits {
    pub request: HeaderEdits,
    pub response: HeaderEdits,
    pub host: Option<HostEdit>,
    /// The host that is replaced is not added to X-Forwarded-Host.
    pub hides_old_host: bool,
    pub path: Option<PathEdit>,
    pub redirect: Option<Redirect>,
    /// It comes before a redirect.
    pub answer: Option<Arc<DirectResponse>>,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct HeaderEdits {
    pub written: Vec<HeaderWrite>,
    pub removed: Vec<String>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct HeaderWrite {
    pub name: String,
    /// The value, as one of Envoy's format strings.
    pub format: String,
    /// Otherwise it replaces the header's other values.
    pub appends: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum PathEdit {
    Whole(String),
    Prefix(String),
    Matches(Arc<RegexRewrite>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HostEdit {
    Literal(String),
    /// The value of this request header.
    Header(Arc<str>),
    /// The DNS name of the endpoint, if it has one.
    Backend,
    FromPath(Arc<RegexRewrite>),
}

#[derive(Debug, PartialEq, Eq)]
pub struct RegexRewrite {
    pub pattern: String,
    pub substitution: String,
}

#[derive(Debug, PartialEq, Eq)]
pub struct DirectResponse {
    pub status: u16,
    pub headers: Vec<HeaderWrite>,
    /// As one of Envoy's format strings.
    pub body: Vec<u8>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Redirect {
    pub scheme: Option<String>,
    pub host: Option<String>,
    pub port: Option<u16>,
    pub path: Option<PathEdit>,
    pub status: Option<u16>,
}
