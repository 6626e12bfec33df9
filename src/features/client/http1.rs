//! HTTP/1 with clients, and what of it backends must share.

use envoy_types::pb::envoy::{
    config::core::v3::{
        Http1ProtocolOptions,
        http1_protocol_options::{HeaderKeyFormat, header_key_format::HeaderFormat},
    },
    extensions::http::header_formatters::preserve_case::v3::PreserveCaseFormatterConfig,
};

use crate::{
    api::{Kind, envoy_proxy::StringMatch, section},
    envoy::{Encoded, extension},
    features::{
        context::Context,
        feature::{Feature, OnFailure, PolicyFields, PolicyPart},
        numbers::at_most,
        output::Output,
        pattern::string_matcher,
    },
    field_error::FieldError,
};

pub const FEATURE: Feature = Feature {
    policy: Some(PolicyPart::of::<Fields>()),
    ..Feature::NONE
};

const IGNORED: &str = "http1.ignoredUpgradeTypes";
/// Each may be a regular expression to compile.
const MAX_IGNORED: usize = 64;

section! {
    Fields {
        http1: Http1,
    }
}

section! {
    /// HTTP/1 settings.
    Http1 {
        /// Pass trailers on, in both directions.
        enable_trailers: bool,
        /// Keep the letter case of header names, in both directions.
        preserve_header_case: bool,
        http10: Option<Http10>,
        /// At `maxConnectionDuration`, close an idle connection without waiting for one more request.
        disable_safe_max_connection_duration: bool,
        /// Serve a request for one of these upgrades as a plain one, and not with 403.
        ignored_upgrade_types: Vec<StringMatch>,
    }
}

section! {
    /// Serve HTTP/1.0 and HTTP/0.9.
    Http10 {
        /// Take a request without a Host to be for the listener's hostname.
        use_default_host: bool,
    }
}

impl PolicyFields for Fields {
    const KIND: Kind = Kind::ClientTrafficPolicy;
    const NAMES: &[&str] = &["http1"];
    const ON_FAILURE: OnFailure = OnFailure::Skip;

    fn compile(self, _: &mut Context, output: &mut Output) -> Result<(), FieldError> {
        let http1 = self.http1;
        let mut options = Http1ProtocolOptions {
            enable_trailers: http1.enable_trailers,
            header_key_format: http1.preserve_header_case.then(as_received),
            ..Default::default()
        };
        output.cluster.settings.http.http1 = Encoded::of(&options);

        options.accept_http_10 = http1.http10.is_some();
        at_most(
            IGNORED,
            http1.ignored_upgrade_types.len(),
            MAX_IGNORED,
            "entries",
        )?;
        for (index, pattern) in http1.ignored_upgrade_types.iter().enumerate() {
            let matcher = string_matcher(&format!("{IGNORED}[{index}]"), pattern)?;
            options.ignore_http_11_upgrade.push(matcher);
        }
        let listener = &mut output.listener;
        listener.has_default_host = http1.http10.is_some_and(|old| old.use_default_host);
        let manager = &mut listener.manager;
        manager.http1_safe_max_connection_duration = !http1.disable_safe_max_connection_duration;
        if options != Http1ProtocolOptions::default() {
            manager.http_protocol_options = Some(options);
        }
        Ok(())
    }

    #[cfg(test)]
    fn example() -> serde_json::Value {
        serde_json::json!({ "http1": {
            "enableTrailers": true,
            "preserveHeaderCase": true,
            "http10": { "useDefaultHost": true },
            "ignoredUpgradeTypes": [{ "type": "Prefix", "value": "TLS/" }, { "value": "h3c" }],
        } })
    }
}

fn as_received() -> HeaderKeyFormat {
    let formatter = extension("preserve_case", &PreserveCaseFormatterConfig::default());
    HeaderKeyFormat {
        header_format: Some(HeaderFormat::StatefulFormatter(formatter)),
    }
}

#[cfg(test)]
mod tests {
    use std::{io::Write, net::TcpListener, thread};

    use serde_json::json;

    use super::*;
    use crate::harness::{Harness, Live, connect, exchange, read_until};

    /// Port 80 has the example and an exact hostname. Port 8080 has neither.
    fn with_two_ports() -> Harness {
        let mut harness = Harness::new();
        let listeners = [
            json!({ "name": "own", "protocol": "HTTP", "port": 80, "hostname": "a.test" }),
            json!({ "name": "usual", "protocol": "HTTP", "port": 8080 }),
        ];
        harness.listeners(&listeners, json!({}));
        harness.client_policy("own", Fields::example());
        harness
    }

    #[test]
    fn case_and_trailers_pass_both_ways_only_on_the_policys_listener() {
        const REST: &str = "X-MiXed: a\r\nTransfer-Encoding: chunked\r\nConnection: close\r\n\r\n\
                            1\r\n.\r\n0\r\nX-LaSt: b\r\n\r\n";
        fn read_message(stream: &mut std::net::TcpStream) -> String {
            read_until(stream, ".\r\n0") + &read_until(stream, "\r\n\r\n")
        }
        let Some(mut live) = Live::start(with_two_ports()) else {
            return;
        };
        let backend = TcpListener::bind((live.host, 0)).unwrap();
        live.endpoint("app", "one", backend.local_addr().unwrap());
        for (port, is_kept) in [(80, true), (8080, false)] {
            let backend = backend.try_clone().unwrap();
            let request = thread::spawn(move || {
                let (mut stream, _) = backend.accept().unwrap();
                let request = read_message(&mut stream);
                write!(stream, "HTTP/1.1 200 OK\r\n{REST}").unwrap();
                request
            });
            let mut client = connect(live.address(port));
            write!(client, "POST /app HTTP/1.1\r\nHost: a.test\r\n{REST}").unwrap();
            let response = read_message(&mut client);
            assert!(response.starts_with("HTTP/1.1 200"), "{response}");
            for message in [response, request.join().unwrap()] {
                assert_eq!(message.contains("X-MiXed: a"), is_kept, "{message}");
                assert_eq!(
                    message.to_lowercase().contains("x-last: b"),
                    is_kept,
                    "{message}"
                );
            }
        }
    }

    #[test]
    fn old_requests_and_unknown_upgrades_are_served_only_if_asked_for() {
        let Some(mut live) = Live::start(with_two_ports()) else {
            return;
        };
        live.echo("app", "one");
        let upgrade = "HTTP/1.1\r\nHost: a.test\r\nConnection: upgrade\r\nUpgrade: h3c";
        for (rest, expected) in [("HTTP/1.0", ["200", "426"]), (upgrade, ["200", "403"])] {
            let status = |port| {
                let head = exchange(live.address(port), &format!("GET /app {rest}\r\n\r\n"));
                head.split(' ').nth(1).unwrap().to_owned()
            };
            assert_eq!([80, 8080].map(status), expected);
        }
    }

    #[test]
    fn a_default_host_needs_a_listener_with_an_exact_one() {
        let mut harness = with_two_ports();
        harness.client_policy("usual", Fields::example());
        assert_eq!(harness.listener_warnings("own"), "");
        assert!(
            harness
                .listener_warnings("usual")
                .contains("useDefaultHost")
        );
    }
}
