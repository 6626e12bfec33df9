//! How long the proxy waits for a client.

use crate::{
    api::{Kind, section},
    features::{
        context::Context,
        feature::{Feature, OnFailure, PolicyFields, PolicyPart},
        output::Output,
        text::envoy_duration,
    },
    field_error::FieldError,
};

pub const FEATURE: Feature = Feature {
    policy: Some(PolicyPart::of::<Fields>()),
    ..Feature::NONE
};

section! {
    Fields {
        timeout: ClientTimeouts,
    }
}

section! {
    /// Timeouts towards clients.
    ClientTimeouts {
        http: ClientHttpTimeouts,
        tcp: ClientTcpTimeouts,
    }
}

section! {
    /// For HTTP and HTTPS listeners.
    ClientHttpTimeouts {
        /// Time to receive a whole request.
        request_received_timeout: Option<String>,
        /// Time to receive a request's headers.
        request_headers_received_timeout: Option<String>,
        /// Time that a connection may have no request. Default: 1h.
        idle_timeout: Option<String>,
        /// Time that a request may have no activity. Default: 5m.
        stream_idle_timeout: Option<String>,
    }
}

section! {
    /// For connections.
    ClientTcpTimeouts {
        /// Time that a TCP or TLS route's connection may carry nothing. Default: 1h.
        idle_timeout: Option<String>,
        /// Time to finish the TLS handshake.
        tls_handshake_timeout: Option<String>,
        /// Time to send the PROXY header or the TLS hello. Default: 15s.
        connection_inspection_timeout: Option<String>,
    }
}

impl PolicyFields for Fields {
    const KIND: Kind = Kind::ClientTrafficPolicy;
    const NAMES: &[&str] = &["timeout"];
    const ON_FAILURE: OnFailure = OnFailure::Skip;

    fn compile(self, _: &mut Context, output: &mut Output) -> Result<(), FieldError> {
        let ClientTimeouts { http, tcp } = self.timeout;
        let read = |field: &str, text: Option<String>| {
            envoy_duration(&format!("timeout.{field}"), text.as_deref())
        };
        let listener = &mut output.listener;
        let manager = &mut listener.manager;
        manager.request_timeout =
            read("http.requestReceivedTimeout", http.request_received_timeout)?;
        manager.request_headers_timeout = read(
            "http.requestHeadersReceivedTimeout",
            http.request_headers_received_timeout,
        )?;
        let options = manager.common_http_protocol_options.get_or_insert_default();
        options.idle_timeout = read("http.idleTimeout", http.idle_timeout)?;
        manager.stream_idle_timeout = read("http.streamIdleTimeout", http.stream_idle_timeout)?;
        listener.tcp_proxy.idle_timeout = read("tcp.idleTimeout", tcp.idle_timeout)?;
        listener.tls_chain.transport_socket_connect_timeout =
            read("tcp.tlsHandshakeTimeout", tcp.tls_handshake_timeout)?;
        listener.port.listener_filters_timeout = read(
            "tcp.connectionInspectionTimeout",
            tcp.connection_inspection_timeout,
        )?;
        Ok(())
    }

    #[cfg(test)]
    fn example() -> serde_json::Value {
        serde_json::json!({ "timeout": {
            "http": {
                "requestReceivedTimeout": "1s",
                "requestHeadersReceivedTimeout": "2s",
                "idleTimeout": "3s",
                "streamIdleTimeout": "4s",
            },
            "tcp": { "idleTimeout": "5s", "tlsHandshakeTimeout": "6s", "connectionInspectionTimeout": "7s" },
        } })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::harness::Harness;

    #[test]
    fn each_timeout_reaches_its_own_field() {
        let envoy = Harness::with_policy(Fields::KIND, Fields::example()).envoy();
        let (listener, manager) = (envoy.listener(443), envoy.manager(443));
        let timeouts = [
            manager.request_timeout,
            manager.request_headers_timeout,
            manager.common_http_protocol_options.unwrap().idle_timeout,
            manager.stream_idle_timeout,
            envoy.tcp_proxy().idle_timeout,
            listener.filter_chains[0].transport_socket_connect_timeout,
            listener.listener_filters_timeout,
        ];
        assert_eq!(
            timeouts.map(|timeout| timeout.unwrap().seconds),
            [1, 2, 3, 4, 5, 6, 7]
        );
        assert_eq!(
            envoy.listener(80).filter_chains[0].transport_socket_connect_timeout,
            None
        );

        let refused = Harness::with_policy(
            Fields::KIND,
            json!({ "timeout": { "tcp": { "idleTimeout": "5" } } }),
        );
        assert!(
            refused
                .refusal(Fields::KIND)
                .starts_with("spec.timeout.tcp.idleTimeout: ")
        );
    }
}
