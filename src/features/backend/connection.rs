//! Connections to backends: their buffers, keepalive, PROXY header, and opening them ahead of need.

use envoy_types::pb::{
    envoy::config::{
        cluster::v3::{UpstreamConnectionOptions, cluster::PreconnectPolicy},
        core::v3::proxy_protocol_config::Version,
    },
    google::protobuf::DoubleValue,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    api::{Kind, choice, schema::quantity, section},
    features::{
        client_keepalive::TcpKeepalive,
        context::Context,
        feature::{Feature, OnFailure, PolicyFields, PolicyPart},
        numbers::{bytes_in, in_range},
        output::Output,
    },
    field_error::FieldError,
};

pub const FEATURE: Feature = Feature {
    policy: Some(PolicyPart::of::<Fields>()),
    ..Feature::NONE
};

section! {
    Fields {
        connection: BackendConnection,
        tcp_keepalive: Option<TcpKeepalive>,
        proxy_protocol: Option<ProxyHeader>,
    }
}

section! {
    /// Connections to backends.
    BackendConnection {
        /// Bytes buffered for each connection. Default: 32Ki.
        #[schemars(schema_with = "quantity")]
        buffer_limit: Option<Value>,
        preconnect: Preconnect,
    }
}

section! {
    /// Opens connections before they are needed.
    Preconnect {
        /// Connections to each endpoint, in percent of those that its requests need.
        #[schemars(range(min = 100, max = 300))]
        per_endpoint_percent: Option<u32>,
        /// The same across endpoints, at most 300. Only for RoundRobin and Random.
        #[schemars(range(min = 100))]
        predictive_percent: Option<u32>,
    }
}

/// Starts each connection with a PROXY header, which names the client.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
pub struct ProxyHeader {
    /// V1 is text, and V2 binary.
    version: ProxyVersion,
}

choice!(ProxyVersion: V1 | V2);

impl PolicyFields for Fields {
    const KIND: Kind = Kind::BackendTrafficPolicy;
    const NAMES: &[&str] = &["connection", "tcpKeepalive", "proxyProtocol"];
    const ON_FAILURE: OnFailure = OnFailure::Skip;

    fn compile(self, _: &mut Context, output: &mut Output) -> Result<(), FieldError> {
        let cluster = &mut output.cluster;
        let BackendConnection {
            buffer_limit,
            preconnect,
        } = self.connection;
        cluster.fields.per_connection_buffer_limit_bytes = bytes_in(
            "connection.bufferLimit",
            buffer_limit.as_ref(),
            1..=u32::MAX,
        )?;
        if preconnect != Preconnect::default() {
            cluster.fields.preconnect_policy = Some(preconnect.compile()?);
        }
        if let Some(keepalive) = &self.tcp_keepalive {
            cluster.fields.upstream_connection_options = Some(UpstreamConnectionOptions {
                tcp_keepalive: keepalive.compile()?,
                ..Default::default()
            });
        }
        cluster.settings.proxy_protocol = self.proxy_protocol.map(|header| match header.version {
            ProxyVersion::V1 => Version::V1,
            ProxyVersion::V2 => Version::V2,
        });
        Ok(())
    }

    #[cfg(test)]
    fn example() -> Value {
        serde_json::json!({
            "connection": {
                "bufferLimit": "4Ki",
                "preconnect": { "perEndpointPercent": 150, "predictivePercent": 200 },
            },
            "tcpKeepalive": { "probes": 3, "idleTime": "20m", "interval": "1m" },
            "proxyProtocol": { "version": "V2" },
        })
    }
}

impl Preconnect {
    fn compile(&self) -> Result<PreconnectPolicy, FieldError> {
        let ratio = |field, percent| -> Result<_, FieldError> {
            let percent = in_range(field, percent, 100..=300)?;
            Ok(percent.map(|percent| DoubleValue {
                value: f64::from(percent) / 100.0,
            }))
        };
        Ok(PreconnectPolicy {
            per_upstream_preconnect_ratio: ratio(
                "connection.preconnect.perEndpointPercent",
                self.per_endpoint_percent,
            )?,
            predictive_preconnect_ratio: ratio(
                "connection.preconnect.predictivePercent",
                self.predictive_percent,
            )?,
            ..Default::default()
        })
    }
}

#[cfg(test)]
mod tests {
    use std::{io::Write, net::TcpStream};

    use serde_json::json;

    use super::*;
    use crate::{
        envoy::number,
        harness::{
            Harness,
            pool::{Pool, assert_refused, is_kept_alive},
        },
    };

    #[test]
    fn settings_reach_the_cluster_unless_they_are_out_of_range() {
        let envoy = Harness::with_policy(Fields::KIND, Fields::example()).envoy();
        let cluster = envoy.cluster_of("app");
        assert_eq!(cluster.per_connection_buffer_limit_bytes, number(4096));
        let preconnect = cluster.preconnect_policy.as_ref().unwrap();
        assert_eq!(
            preconnect.per_upstream_preconnect_ratio,
            Some(DoubleValue { value: 1.5 })
        );
        assert_refused(
            Fields::KIND,
            &[
                (
                    json!({ "connection": { "bufferLimit": "4Gi" } }),
                    "connection.bufferLimit: must be between",
                ),
                (
                    json!({ "connection": { "preconnect": { "predictivePercent": 301 } } }),
                    "connection.preconnect.predictivePercent: must be between 100 and 300",
                ),
                (
                    json!({ "proxyProtocol": {} }),
                    "proxyProtocol: missing field `version`",
                ),
            ],
        );
    }

    #[test]
    fn connections_are_opened_ahead_and_kept_alive() {
        let Some(mut pool) = Pool::start(&[], 1) else {
            return;
        };
        let backend = pool.echoes[0].address;
        let connections = |pool: &Pool| pool.live.statistic("cluster.ns/app.*upstream_cx_active");
        pool.send("http://a.test/app", 1, &[]);
        assert!(connections(&pool) == 1 && !is_kept_alive(backend));
        let preconnect = json!({ "perEndpointPercent": 300 });
        pool.apply(json!({ "connection": { "preconnect": preconnect }, "tcpKeepalive": {} }));
        pool.send("http://a.test/app", 1, &[]);
        assert!(connections(&pool) >= 3);
        pool.live
            .wait_until("a keepalive timer", |_| is_kept_alive(backend));
    }

    #[test]
    fn a_backend_learns_the_clients_address_on_http_and_tcp_routes() {
        let Some(mut pool) = Pool::start(&[], 0) else {
            return;
        };
        let (backend, address) = pool.listen();
        pool.live.endpoint("app", "raw", address);
        let call = |pool: &Pool, port| {
            let mut client = TcpStream::connect(pool.live.address(port)).unwrap();
            client
                .write_all(b"GET /app HTTP/1.1\r\nHost: a.test\r\n\r\n")
                .unwrap();
            client
        };
        pool.apply(json!({ "proxyProtocol": { "version": "V1" } }));
        for port in [80, 9000] {
            let client = call(&pool, port);
            let (from, to) = (client.local_addr().unwrap(), client.peer_addr().unwrap());
            let (addresses, ports) = ([from.ip(), to.ip()], [from.port(), to.port()]);
            assert_eq!(
                String::from_utf8(pool.overhear(&backend, b"GET")).unwrap(),
                format!(
                    "PROXY TCP4 {} {} {} {}\r\nGET",
                    addresses[0], addresses[1], ports[0], ports[1]
                )
            );
        }
        pool.apply(json!({ "proxyProtocol": { "version": "V2" } }));
        let _client = call(&pool, 80);
        assert!(
            pool.overhear(&backend, b"GET")
                .starts_with(b"\r\n\r\n\0\r\nQUIT\n")
        );
    }
}
