//! Envoy Gateway's HTTPRouteFilter, which a route names in an `ExtensionRef` filter.

use super::Header;
use crate::api::{Reference, choice, schema, section};

section! {
    /// What Gateway API's own filters cannot do. Routes in this namespace name it in an
    /// `ExtensionRef` filter.
    FilterSpec {
        /// Changes a request's host or path on its way to the backend.
        url_rewrite: Option<UrlRewrite>,
        /// Answers in place of the backend.
        direct_response: Option<DirectResponse>,
        /// Adds a secret header to requests for the backend.
        credential_injection: Option<CredentialInjection>,
        /// A request must meet one of these, as well as one of the rule's own matches.
        #[schemars(length(max = 8))]
        matches: Vec<CookieMatches>,
    }
}

section! {
    /// A new host, a new path, or both.
    UrlRewrite {
        /// Where the new Host header comes from.
        hostname: Option<HostRewrite>,
        /// The change to the path. The query stays.
        path: Option<PathRewrite>,
        /// Whether X-Forwarded-Host gets the host that is replaced. Default: true.
        append_x_forwarded_host: Option<bool>,
    }
}

section! {
    /// The source of a new Host header.
    HostRewrite {
        /// A request header, the backend's DNS name, or the request's path.
        r#type: Option<HostSource>,
        /// For the type Header: the header's name.
        header: Option<String>,
        /// For the type PathRegex: what makes a host of the path.
        path_regex: Option<Substitution>,
    }
}

choice!(HostSource: Header | Backend | PathRegex);

section! {
    /// A change to the path.
    PathRewrite {
        /// There is only one.
        r#type: PathRewriteType,
        /// Replaces each part of the path that matches.
        replace_regex_match: Option<Substitution>,
    }
}

choice!(PathRewriteType: ReplaceRegexMatch);

section! {
    /// A search and its replacement.
    Substitution {
        /// An RE2 expression.
        #[schemars(length(min = 1))]
        pattern: String,
        /// What replaces each match. `\1` to `\9` stand for the pattern's groups.
        substitution: String,
    }
}

section! {
    /// A response that the proxy gives itself.
    DirectResponse {
        /// The Content-Type header. Default: text/plain.
        content_type: Option<String>,
        /// The body. Default: none.
        body: Option<Body>,
        /// From 200 to 599, and for a GRPCRoute at least 300. Default: 200.
        status_code: Option<i64>,
        /// More response headers.
        header: ResponseHeaders,
    }
}

section! {
    /// The body of a response.
    Body {
        /// Which of the other two fields has it.
        r#type: BodyType,
        /// The text itself.
        inline: Option<String>,
        /// A ConfigMap in this namespace, with the body under `response.body` or as its only value.
        #[schemars(schema_with = "schema::any")]
        value_ref: Option<Reference>,
    }
}

choice!(BodyType: Inline | ValueRef);

section! {
    /// The headers of a response.
    ResponseHeaders {
        /// Each replaces the header's other values.
        set: Vec<Header>,
        /// Each joins the header's other values.
        add: Vec<Header>,
        /// Must be empty.
        remove: Vec<String>,
    }
}

section! {
    /// A header whose value comes from a Secret.
    CredentialInjection {
        /// The header's name. Default: Authorization.
        header: Option<String>,
        /// Whether it replaces a value that the request has. Default: false.
        overwrite: Option<bool>,
        /// The header's value.
        credential: CredentialSource,
    }
}

section! {
    /// Where a credential is kept.
    CredentialSource {
        /// A Secret with the whole value under `credential`. In another namespace, it needs a
        /// ReferenceGrant.
        #[schemars(schema_with = "schema::any")]
        value_ref: Option<Reference>,
    }
}

section! {
    /// One way for a request to match.
    CookieMatches {
        /// All of them must match.
        #[schemars(length(min = 1, max = 16))]
        cookies: Vec<CookieMatch>,
    }
}

section! {
    /// A cookie that a request must have.
    CookieMatch {
        /// How the value is compared.
        r#type: CookieMatchType,
        /// The cookie's name.
        #[schemars(length(min = 1, max = 256))]
        name: String,
        /// Its value, or an RE2 expression for all of it.
        #[schemars(length(min = 1, max = 4096))]
        value: String,
    }
}

choice!(CookieMatchType: Exact | RegularExpression);
