//! The part of a route's rule that is the same on every listener.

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

#[derive(Debug, PartialEq, Eq)]
pub struct RouteMatch {
    pub path_kind: PathKind,
    pub path: Box<str>,
    /// The method is one of them, as in HTTP/2.
    pub headers: Box<[NamedValue]>,
    pub query_parameters: Box<[NamedValue]>,
    pub specificity: Specificity,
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
    pub query_parameters: usize,
}

#[derive(Debug, PartialEq, Eq)]
pub struct NamedValue {
    pub name: Box<str>,
    pub value: Box<str>,
    pub is_regex: bool,
}

/// What Gateway API's filters change in a request and its response.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Edits {
    pub request: HeaderEdits,
    pub response: HeaderEdits,
    pub host: Option<String>,
    pub path: Option<PathEdit>,
    pub redirect: Option<Redirect>,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct HeaderEdits {
    pub written: Vec<HeaderWrite>,
    pub removed: Vec<String>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct HeaderWrite {
    pub name: String,
    pub value: String,
    /// Otherwise it replaces the header's other values.
    pub appends: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum PathEdit {
    ReplaceAll(String),
    ReplacePrefix(String),
}

#[derive(Debug, PartialEq, Eq)]
pub struct Redirect {
    pub scheme: Option<String>,
    pub host: Option<String>,
    pub port: Option<u16>,
    pub path: Option<PathEdit>,
    pub status: Option<u16>,
}
