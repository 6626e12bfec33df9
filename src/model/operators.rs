//! Envoy's command operators, such as `%REQ(HOST)%`. One that Envoy does not know would make it
//! reject a whole listener.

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

pub fn check(format: &str) -> Result<(), String> {
    let mut rest = format;
    while let Some((_, after)) = rest.split_once('%') {
        if let Some(after) = after.strip_prefix('%') {
            rest = after;
            continue;
        }
        let (name, tail) = after.split_at(
            after
                .find(|c: char| !(c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_'))
                .unwrap_or(after.len()),
        );
        if !PLAIN.contains(&name) && !FAMILIES.iter().any(|family| name.starts_with(family)) {
            return Err(format!(
                "%{name} is not one of Envoy's command operators; write %% for a percent sign"
            ));
        }
        // Arguments may hold percent signs and brackets of their own.
        let mut ends: Vec<&str> = tail
            .match_indices(')')
            .map(|(index, _)| &tail[index + 1..])
            .collect();
        if !tail.starts_with('(') {
            if NEED_ARGUMENTS.contains(&name) {
                return Err(format!("%{name} needs an argument in brackets"));
            }
            ends = vec![tail];
        }
        let closed = ends.into_iter().find_map(|end| {
            end.trim_start_matches(|c: char| c == ':' || c.is_ascii_digit())
                .strip_prefix('%')
        });
        rest = closed.ok_or_else(|| format!("%{name} lacks its closing %"))?;
    }
    Ok(())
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
