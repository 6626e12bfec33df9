//! A user's header value or body as one of Envoy's format strings.
//!
//! Envoy reads `%NAME%` as a command operator. Some operators show the proxy's environment or what
//! other tenants' filters have stored, and one that it does not know fails a whole route table.

use crate::compatibility::Compatibility;

/// These take no argument, and describe only the request itself and its two connections.
const PLAIN: &[&str] = &[
    "BYTES_RECEIVED",
    "BYTES_SENT",
    "CONNECTION_ID",
    "CONNECTION_TERMINATION_DETAILS",
    "DOWNSTREAM_DIRECT_LOCAL_ADDRESS",
    "DOWNSTREAM_DIRECT_LOCAL_ADDRESS_WITHOUT_PORT",
    "DOWNSTREAM_DIRECT_LOCAL_PORT",
    "DOWNSTREAM_DIRECT_REMOTE_ADDRESS",
    "DOWNSTREAM_DIRECT_REMOTE_ADDRESS_WITHOUT_PORT",
    "DOWNSTREAM_DIRECT_REMOTE_PORT",
    "DOWNSTREAM_LOCAL_ADDRESS",
    "DOWNSTREAM_LOCAL_ADDRESS_WITHOUT_PORT",
    "DOWNSTREAM_LOCAL_DNS_SAN",
    "DOWNSTREAM_LOCAL_IP_SAN",
    "DOWNSTREAM_LOCAL_PORT",
    "DOWNSTREAM_LOCAL_SUBJECT",
    "DOWNSTREAM_LOCAL_URI_SAN",
    "DOWNSTREAM_PEER_CERT",
    "DOWNSTREAM_PEER_CERT_V_END",
    "DOWNSTREAM_PEER_CERT_V_START",
    "DOWNSTREAM_PEER_CHAIN_FINGERPRINTS_1",
    "DOWNSTREAM_PEER_CHAIN_FINGERPRINTS_256",
    "DOWNSTREAM_PEER_CHAIN_SERIALS",
    "DOWNSTREAM_PEER_DNS_SAN",
    "DOWNSTREAM_PEER_EMAIL_SAN",
    "DOWNSTREAM_PEER_FINGERPRINT_1",
    "DOWNSTREAM_PEER_FINGERPRINT_256",
    "DOWNSTREAM_PEER_IP_SAN",
    "DOWNSTREAM_PEER_ISSUER",
    "DOWNSTREAM_PEER_OTHERNAME_SAN",
    "DOWNSTREAM_PEER_SERIAL",
    "DOWNSTREAM_PEER_SUBJECT",
    "DOWNSTREAM_PEER_URI_SAN",
    "DOWNSTREAM_REMOTE_ADDRESS",
    "DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT",
    "DOWNSTREAM_REMOTE_PORT",
    "DOWNSTREAM_TLS_CIPHER",
    "DOWNSTREAM_TLS_SESSION_ID",
    "DOWNSTREAM_TLS_VERSION",
    "DURATION",
    "GRPC_STATUS",
    "GRPC_STATUS_NUMBER",
    "HOSTNAME",
    "LOCAL_REPLY_BODY",
    "PATH",
    "PROTOCOL",
    "REQUESTED_SERVER_NAME",
    "REQUEST_DURATION",
    "REQUEST_HEADERS_BYTES",
    "REQUEST_TX_DURATION",
    "RESPONSE_CODE",
    "RESPONSE_CODE_DETAILS",
    "RESPONSE_DURATION",
    "RESPONSE_FLAGS",
    "RESPONSE_FLAGS_LONG",
    "RESPONSE_HEADERS_BYTES",
    "ROUTE_NAME",
    "START_TIME",
    "STREAM_ID",
    "TLS_JA3_FINGERPRINT",
    "TLS_JA4_FINGERPRINT",
    "TRACE_ID",
    "UNIQUE_ID",
    "UPSTREAM_CLUSTER",
    "UPSTREAM_HOST",
    "UPSTREAM_HOST_NAME",
    "UPSTREAM_LOCAL_ADDRESS",
    "UPSTREAM_LOCAL_ADDRESS_WITHOUT_PORT",
    "UPSTREAM_LOCAL_PORT",
    "UPSTREAM_PROTOCOL",
    "UPSTREAM_REMOTE_ADDRESS",
    "UPSTREAM_REMOTE_ADDRESS_WITHOUT_PORT",
    "UPSTREAM_REMOTE_PORT",
    "UPSTREAM_REQUEST_ATTEMPT_COUNT",
    "UPSTREAM_TLS_CIPHER",
    "UPSTREAM_TLS_VERSION",
    "UPSTREAM_TRANSPORT_FAILURE_REASON",
];

/// Each can repeat a whole header, so without a limit a short request could fill the proxy's
/// memory.
const MAX_OPERATORS: usize = 32;
/// It bounds the search for an operator's end.
const MAX_OPERATOR_LENGTH: usize = 256;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Format {
    /// In Envoy's syntax.
    pub text: String,
    /// If not, `text` stands for one fixed value.
    pub has_operators: bool,
    /// What stays text here, and would not under Envoy Gateway.
    pub warning: Option<String>,
}

impl Format {
    pub fn new(value: &str, compatibility: Compatibility) -> Self {
        let expands = compatibility.expands_operators();
        let mut format = Self::default();
        let (mut rest, mut expanded) = (value, 0);
        while let Some(start) = rest.find('%') {
            format.text.push_str(&rest[..start]);
            rest = &rest[start..];
            let length = if rest.starts_with("%%") {
                format.text.push_str("%%");
                if !expands {
                    format.text.push_str("%%");
                    format.warn("%%", "stays two percent signs without compatibility");
                }
                "%%".len()
            } else if let Some(operator) = Operator::at_start_of(rest) {
                if !expands {
                    format.keep(&operator, "operators are expanded only with compatibility");
                } else if !operator.is_listed() {
                    format.keep(&operator, "it is not among the operators that are expanded");
                } else if expanded == MAX_OPERATORS {
                    let limit = format!("only {MAX_OPERATORS} operators in a value are expanded");
                    format.keep(&operator, &limit);
                } else {
                    format.text.push_str(operator.whole);
                    expanded += 1;
                }
                operator.whole.len()
            } else {
                format.text.push_str("%%");
                "%".len()
            };
            rest = &rest[length..];
        }
        format.text.push_str(rest);
        format.has_operators = expanded > 0;
        format
    }

    /// The format string for bytes that are not text, and so have no operators.
    pub fn of_binary(bytes: &[u8]) -> Vec<u8> {
        let parts: Vec<_> = bytes.split(|byte| *byte == b'%').collect();
        parts.join(&b"%%"[..])
    }

    fn keep(&mut self, operator: &Operator, why: &str) {
        self.text.push_str(&operator.whole.replace('%', "%%"));
        self.warn(operator.whole, &format!("stays text: {why}"));
    }

    fn warn(&mut self, subject: &str, what: &str) {
        self.warning
            .get_or_insert_with(|| format!("{subject} {what}"));
    }
}

/// `%NAME(ARGUMENT):LIMIT%`.
struct Operator<'a> {
    whole: &'a str,
    name: &'a str,
    argument: Option<&'a str>,
    limit: Option<&'a str>,
}

impl<'a> Operator<'a> {
    fn at_start_of(text: &'a str) -> Option<Self> {
        let text = &text[..text.floor_char_boundary(MAX_OPERATOR_LENGTH)];
        let is_in_name = |c: char| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_';
        let (name, tail) = split_while(text.strip_prefix('%')?, is_in_name);
        // Percent-encoding, as in `%C3%A9`, is not meant as one.
        if name.bytes().take_while(u8::is_ascii_uppercase).count() < 3 {
            return None;
        }
        let closed = |argument: Option<&'a str>, tail: &'a str| {
            let (limit, tail) = match tail.strip_prefix(':') {
                Some(tail) => {
                    let (digits, tail) = split_while(tail, |c| c.is_ascii_digit());
                    (Some(digits), tail)
                }
                None => (None, tail),
            };
            let after = tail.strip_prefix('%')?;
            Some(Self {
                whole: &text[..text.len() - after.len()],
                name,
                argument,
                limit,
            })
        };
        let Some(inside) = tail.strip_prefix('(') else {
            return closed(None, tail);
        };
        inside
            .match_indices(')')
            .find_map(|(end, _)| closed(Some(&inside[..end]), &inside[end + 1..]))
    }

    fn is_listed(&self) -> bool {
        let Some(argument) = self.argument else {
            return self.limit.is_none() && PLAIN.contains(&self.name);
        };
        let has_valid_limit = self
            .limit
            .is_none_or(|digits| digits.parse::<u16>().is_ok());
        match self.name {
            "REQ" | "RESP" => has_valid_limit && argument.splitn(2, '?').all(is_header_name),
            "QUERY_PARAM" => has_valid_limit && is_word(argument),
            "PATH" => has_valid_limit && is_path_option(argument),
            "DYNAMIC_METADATA" => has_valid_limit && is_extensions_metadata(argument),
            "START_TIME" => self.limit.is_none() && is_time_format(argument),
            _ => false,
        }
    }
}

fn split_while(text: &str, holds: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|c| !holds(c)).unwrap_or(text.len()))
}

fn is_word(text: &str) -> bool {
    !text.is_empty()
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

fn is_header_name(text: &str) -> bool {
    is_word(text.strip_prefix(':').unwrap_or(text))
}

/// Envoy's own filters and ours store what a Gateway's login has found, such as a token's claims.
fn is_extensions_metadata(text: &str) -> bool {
    let is_reserved = ["envoy", "gatewright"]
        .iter()
        .any(|it| text.starts_with(it));
    let is_name = text.starts_with(|c: char| c.is_ascii_alphanumeric());
    is_name && !is_reserved && text.split(':').all(is_word)
}

fn is_path_option(text: &str) -> bool {
    let (query, source) = text.split_once(':').unwrap_or((text, "PATH"));
    ["WQ", "NQ"].contains(&query) && ["ORIG", "PATH", "ORIG_OR_PATH"].contains(&source)
}

/// Without `%n`, which is a line break, and without widths, which can be any size.
fn is_time_format(text: &str) -> bool {
    let is_literal = |text: &str| {
        text.chars()
            .all(|c| c.is_ascii_alphanumeric() || " -_.,:/=+".contains(c))
    };
    let is_field = |text: &str| {
        let is_fraction = matches!(text.as_bytes(), [b'1'..=b'9', b'f', ..]);
        let is_letter = text.starts_with(|c| "aAbBdDeFfHIjmMpsSTyYzZ".contains(c));
        (is_fraction || is_letter) && is_literal(text)
    };
    let mut parts = text.split('%');
    !text.is_empty() && parts.next().is_some_and(is_literal) && parts.all(is_field)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::harness::{Harness, Live};

    const WITH_ARGUMENTS: &[&str] = &[
        "%REQ(X-A?:PATH):10%",
        "%RESP(content-type)%",
        "%QUERY_PARAM(id):8%",
        "%DYNAMIC_METADATA(io.example:a:b):8%",
        "%PATH(NQ)%",
        "%PATH(WQ:ORIG_OR_PATH):9%",
        "%START_TIME(t=%s.%3f)%",
    ];

    fn setting(values: &[impl AsRef<str>]) -> Value {
        let header =
            |(index, value): (usize, &str)| json!({ "name": format!("x-{index}"), "value": value });
        let set: Vec<_> = values
            .iter()
            .map(AsRef::as_ref)
            .enumerate()
            .map(header)
            .collect();
        json!({ "filters": [{ "type": "RequestHeaderModifier", "requestHeaderModifier": { "set": set } }] })
    }

    #[test]
    fn every_envoy_takes_every_listed_operator() {
        let mut all: Vec<_> = PLAIN.iter().map(|name| format!("%{name}%")).collect();
        all.extend(WITH_ARGUMENTS.iter().map(ToString::to_string));
        let mut harness = Harness::with_flags(&["--compatibility", "envoy-gateway"]);
        harness.route("app", setting(&all));
        let headers = harness
            .envoy()
            .routes("app")
            .remove(0)
            .request_headers_to_add;
        let sent: Vec<_> = headers
            .into_iter()
            .map(|each| each.header.unwrap().value)
            .collect();
        assert_eq!(sent, all);
    }

    #[test]
    fn other_operators_stay_text_with_a_warning() {
        for value in [
            "%ENVIRONMENT(HOME)%",
            "%CEL(size(request.path))%",
            "%DYNAMIC_METADATA(envoy.filters.http.jwt_authn:id)%",
            "%FILTER_STATE(a)%",
            "%NOPE%",
            "%REQ%",
            "%REQ(a?b?c)%",
            "%REQ(a):99999999999999999999%",
            "%REQ(a%ENVIRONMENT(HOME)%",
            "%PROTOCOL:3%",
            "%PATH(ALL)%",
            "%START_TIME(%n)%",
            "%START_TIME(%999999Y)%",
        ] {
            let format = Format::new(value, Compatibility::EnvoyGateway);
            assert_eq!(format.text, value.replace('%', "%%"));
            assert!(format.warning.unwrap().starts_with(value) && !format.has_operators);
        }
    }

    #[test]
    fn percent_signs_that_are_no_operator_need_no_warning() {
        for compatibility in [Compatibility::None, Compatibility::EnvoyGateway] {
            for value in ["100%", "a%20b%C3%A9", "width: 5%; é", "%REQ(unclosed"] {
                let format = Format::new(value, compatibility);
                assert_eq!(
                    (format.text, format.warning),
                    (value.replace('%', "%%"), None)
                );
            }
        }
    }

    #[test]
    fn a_value_expands_a_limited_number_of_operators() {
        let format = Format::new(&"%PATH%".repeat(33), Compatibility::EnvoyGateway);
        assert_eq!(format.text, "%PATH%".repeat(32) + "%%PATH%%");
        assert!(format.warning.unwrap().contains("only 32 operators"));
    }

    #[test]
    fn a_backend_gets_operators_expanded_only_with_compatibility() {
        // Envoy rewrites this older syntax before it parses a header's value.
        let older = r#"%DYNAMIC_METADATA(["\u0025PROTOCOL\u0025"])%"#;
        let written = ["%REQ(:METHOD)% 5%%", "%ENVIRONMENT(PATH)%", older];
        for (mode, first, warning) in [
            (
                "none",
                written[0],
                "set[0].value: %REQ(:METHOD)% stays text",
            ),
            (
                "envoy-gateway",
                "GET 5%",
                "set[1].value: %ENVIRONMENT(PATH)% stays text",
            ),
        ] {
            let mut harness = Harness::with_flags(&["--compatibility", mode]);
            harness.route("app", setting(&written));
            let message = harness.route_message("app", "gatewright.dev/Warning");
            assert!(message.contains(warning), "{message}");
            let Some(mut live) = Live::start(harness) else {
                return;
            };
            live.echo("app", "one");
            let seen = live.get("http://a.test/app").json();
            let values = ["x-0", "x-1", "x-2"].map(|name| seen["headers"][name].clone());
            assert_eq!(values, [first, written[1], older]);
        }
    }
}
