//! Envoy's command operators, such as `%REQ(HOST)%`. One that Envoy does not know would make it
//! reject a whole listener.

use crate::field_error::FieldError;

const PLAIN: &[&str] = &[
    "ACCESS_LOG_TYPE",
    "BYTES_RECEIVED",
    "BYTES_RETRANSMITTED",
    "BYTES_SENT",
    "CEL",
    "CLUSTER_METADATA",
    "COMMON_DURATION",
    "CUSTOM_FLAGS",
    "DURATION",
    "DYNAMIC_METADATA",
    "EMIT_TIME",
    "EMIT_TIME_LOCAL",
    "ENVIRONMENT",
    "FILTER_CHAIN_NAME",
    "FILTER_STATE",
    "GRPC_STATUS",
    "GRPC_STATUS_NUMBER",
    "HOSTNAME",
    "LOCAL_REPLY_BODY",
    "METADATA",
    "PACKETS_RETRANSMITTED",
    "PATH",
    "PROTOCOL",
    "QUERY_PARAM",
    "QUERY_PARAMS",
    "REQ",
    "REQ_WITHOUT_QUERY",
    "REQUESTED_SERVER_NAME",
    "RESP",
    "ROUNDTRIP_DURATION",
    "ROUTE_NAME",
    "SPAN_ID",
    "START_TIME",
    "START_TIME_LOCAL",
    "STREAM_ID",
    "TLS_JA3_FINGERPRINT",
    "TLS_JA4_FINGERPRINT",
    "TRACE_ID",
    "TRAILER",
    "TYPED_CEL",
    "UNIQUE_ID",
    "VIRTUAL_CLUSTER_NAME",
    "VIRTUAL_HOST_NAME",
];

const NEED_ARGUMENTS: &[&str] = &[
    "CEL",
    "DYNAMIC_METADATA",
    "ENVIRONMENT",
    "FILTER_STATE",
    "METADATA",
    "QUERY_PARAM",
    "REQ",
    "REQ_WITHOUT_QUERY",
    "RESP",
    "TRAILER",
];

/// These families are large and grow with each release. A wrong member is left for Envoy to
/// reject, which status then shows.
const FAMILIES: &[&str] = &[
    "CONNECTION_",
    "DOWNSTREAM_",
    "REQUEST_",
    "RESPONSE_",
    "UPSTREAM_",
];

/// The error has no path: the caller knows which field holds the format.
pub fn check(format: &str) -> Result<(), FieldError> {
    let mut rest = format;
    while let Some((_, after_percent)) = rest.split_once('%') {
        rest = match after_percent.strip_prefix('%') {
            Some(after_escape) => after_escape,
            None => skip_operator(after_percent)?,
        };
    }
    Ok(())
}

/// `text` follows an operator's opening percent sign. Returns what follows its closing one.
fn skip_operator(text: &str) -> Result<&str, FieldError> {
    let is_in_name = |c: char| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_';
    let name_length = text.find(|c| !is_in_name(c)).unwrap_or(text.len());
    let (name, tail) = text.split_at(name_length);
    let mistake = |what: &str| FieldError::new("", format!("%{name} {what}"));

    if !PLAIN.contains(&name) && !FAMILIES.iter().any(|family| name.starts_with(family)) {
        return Err(mistake(
            "is not one of Envoy's command operators; write %% for a percent sign",
        ));
    }
    let rest = if tail.starts_with('(') {
        // Arguments may hold percent signs and brackets of their own, so any bracket may be the
        // last.
        tail.match_indices(')')
            .find_map(|(index, _)| skip_closing(&tail[index + 1..]))
    } else if NEED_ARGUMENTS.contains(&name) {
        return Err(mistake("needs an argument in brackets"));
    } else {
        skip_closing(tail)
    };
    rest.ok_or_else(|| mistake("lacks its closing %"))
}

/// Skips an optional length limit, such as `:10`, and the closing percent sign.
fn skip_closing(text: &str) -> Option<&str> {
    text.trim_start_matches(|c: char| c == ':' || c.is_ascii_digit())
        .strip_prefix('%')
}

#[cfg(test)]
mod tests {
    use super::check;

    #[test]
    fn operators_must_be_known_and_closed() {
        for good in [
            "plain",
            "100%%",
            "[%START_TIME(%s.%3f)%] %REQ(:PATH):10% %RESPONSE_CODE%",
            "%CEL(size(request.path))%",
        ] {
            assert_eq!(check(good), Ok(()), "{good}");
        }
        for bad in ["100%", "%NOPE%", "%REQ(x", "%REQ%", "%DURATION"] {
            assert!(check(bad).is_err(), "{bad}");
        }
    }
}
