//! HTTP/2 towards clients. Towards backends it has the same fields.

use std::{ops::RangeInclusive, time::Duration};

use envoy_types::pb::envoy::config::core::v3::{Http2ProtocolOptions, KeepaliveSettings};
use serde_json::Value;

use crate::{
    api::{Kind, choice, schema::quantity, section},
    envoy::{duration, flag, number},
    features::{
        context::Context,
        feature::{Feature, OnFailure, PolicyFields, PolicyPart},
        numbers::{PERIODS, bytes_in, clamped_duration, number_in, percent},
        output::Output,
        text::nonzero_duration,
    },
    field_error::FieldError,
    model::{HTTP2_CONNECTION_WINDOW, HTTP2_STREAM_WINDOW},
};

pub const FEATURE: Feature = Feature {
    policy: Some(PolicyPart::of::<Fields>()),
    ..Feature::NONE
};

/// The greatest number that the protocol has room for.
const MAX_SETTING: u32 = i32::MAX.cast_unsigned();
const WINDOWS: RangeInclusive<u32> = 65_535..=MAX_SETTING;
const DEFAULT_CLIENT_STREAMS: u32 = 100;
/// As in gRPC. Envoy has none.
const DEFAULT_PING_TIMEOUT: Duration = Duration::from_secs(20);

section! {
    Fields {
        http2: Http2,
    }
}

section! {
    /// HTTP/2 settings.
    Http2 {
        /// Bytes that the peer may send ahead on one stream. Default: 64Ki.
        #[schemars(schema_with = "quantity")]
        initial_stream_window_size: Option<Value>,
        /// Bytes that the peer may send ahead on one connection. Default: 1Mi.
        #[schemars(schema_with = "quantity")]
        initial_connection_window_size: Option<Value>,
        /// Streams on one connection. Default: 100 for clients, Envoy's own for backends.
        #[schemars(range(min = 1, max = 2_147_483_647))]
        max_concurrent_streams: Option<u32>,
        /// What an invalid message ends. Default: TerminateConnection.
        on_invalid_message: Option<OnInvalidMessage>,
        connection_keepalive: Option<Pings>,
    }
}

choice!(OnInvalidMessage: TerminateConnection | TerminateStream);

section! {
    /// Sends PING frames, and closes a connection that does not answer.
    Pings {
        /// Time between pings.
        interval: Option<String>,
        /// Time for the answer. Default: 20s.
        timeout: Option<String>,
        /// The most that is added to each interval at random, in percent. Default: 15.
        #[schemars(range(max = 100))]
        interval_jitter: Option<u32>,
        /// A connection that has been idle for this long is pinged before its next stream.
        idle_interval: Option<String>,
    }
}

impl Http2 {
    /// Has only what is set.
    pub fn compile(&self, context: &mut Context) -> Result<Http2ProtocolOptions, FieldError> {
        let pings = self.connection_keepalive.as_ref();
        Ok(Http2ProtocolOptions {
            initial_stream_window_size: bytes_in(
                "http2.initialStreamWindowSize",
                self.initial_stream_window_size.as_ref(),
                WINDOWS,
            )?,
            initial_connection_window_size: bytes_in(
                "http2.initialConnectionWindowSize",
                self.initial_connection_window_size.as_ref(),
                WINDOWS,
            )?,
            max_concurrent_streams: number_in(
                "http2.maxConcurrentStreams",
                self.max_concurrent_streams,
                1..=MAX_SETTING,
            )?,
            override_stream_error_on_invalid_http_message: self
                .on_invalid_message
                .and_then(|action| flag(action == OnInvalidMessage::TerminateStream)),
            connection_keepalive: pings.map(|pings| pings.compile(context)).transpose()?,
            ..Default::default()
        })
    }
}

impl Pings {
    fn compile(&self, context: &mut Context) -> Result<KeepaliveSettings, FieldError> {
        let at = |field| format!("http2.connectionKeepalive.{field}");
        let timeout = nonzero_duration(&at("timeout"), self.timeout.as_deref())?;
        let (interval, idle) = (self.interval.as_deref(), self.idle_interval.as_deref());
        Ok(KeepaliveSettings {
            interval: clamped_duration(context, &at("interval"), interval, PERIODS)?,
            timeout: timeout.or(Some(duration(DEFAULT_PING_TIMEOUT))),
            interval_jitter: percent(&at("intervalJitter"), self.interval_jitter)?,
            connection_idle_interval: nonzero_duration(&at("idleInterval"), idle)?,
        })
    }
}

impl PolicyFields for Fields {
    const KIND: Kind = Kind::ClientTrafficPolicy;
    const NAMES: &[&str] = &["http2"];
    const ON_FAILURE: OnFailure = OnFailure::Skip;

    fn compile(self, context: &mut Context, output: &mut Output) -> Result<(), FieldError> {
        let set = self.http2.compile(context)?;
        output.listener.manager.http2_protocol_options = Some(Http2ProtocolOptions {
            max_concurrent_streams: set
                .max_concurrent_streams
                .or(number(DEFAULT_CLIENT_STREAMS)),
            initial_stream_window_size: set
                .initial_stream_window_size
                .or(number(HTTP2_STREAM_WINDOW)),
            initial_connection_window_size: set
                .initial_connection_window_size
                .or(number(HTTP2_CONNECTION_WINDOW)),
            ..set
        });
        Ok(())
    }

    #[cfg(test)]
    fn example() -> Value {
        serde_json::json!({ "http2": {
            "initialStreamWindowSize": "128Ki",
            "initialConnectionWindowSize": "2Mi",
            "maxConcurrentStreams": 7,
            "onInvalidMessage": "TerminateStream",
            "connectionKeepalive": { "interval": "30s", "timeout": "5s", "intervalJitter": 10, "idleInterval": "1m" },
        } })
    }
}

#[cfg(test)]
mod tests {
    use std::{
        io::{Read, Write},
        net::TcpStream,
    };

    use serde_json::json;

    use super::*;
    use crate::harness::pool::{Pool, assert_refused};

    #[test]
    fn what_the_protocol_does_not_allow_is_refused() {
        let spec = |http2| json!({ "http2": http2 });
        let cases = [
            (
                spec(json!({ "initialStreamWindowSize": "63Ki" })),
                "http2.initialStreamWindowSize: must be between 65535 and",
            ),
            (
                spec(json!({ "initialConnectionWindowSize": "2Gi" })),
                "http2.initialConnectionWindowSize: must be between",
            ),
            (
                spec(json!({ "maxConcurrentStreams": 0 })),
                "http2.maxConcurrentStreams: must be between 1",
            ),
            (
                spec(json!({ "connectionKeepalive": { "timeout": "0s" } })),
                "http2.connectionKeepalive.timeout: must be more than zero",
            ),
            (
                spec(json!({ "connectionKeepalive": { "intervalJitter": 101 } })),
                "http2.connectionKeepalive.intervalJitter: must be",
            ),
        ];
        assert_refused(Kind::ClientTrafficPolicy, &cases);
        assert_refused(Kind::BackendTrafficPolicy, &cases);
    }

    const SETTINGS: u8 = 4;
    const PING: u8 = 6;

    /// The payload of the first frame of this type that a new client gets.
    fn first_frame(pool: &Pool, r#type: u8) -> Vec<u8> {
        let mut socket = TcpStream::connect(pool.live.address(80)).unwrap();
        socket
            .set_read_timeout(Some(Duration::from_mins(1)))
            .unwrap();
        socket
            .write_all(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0")
            .unwrap();
        loop {
            let mut head = [0; 9];
            socket.read_exact(&mut head).unwrap();
            let mut payload = vec![0; u16::from_be_bytes([head[1], head[2]]).into()];
            socket.read_exact(&mut payload).unwrap();
            if head[3] == r#type {
                return payload;
            }
        }
    }

    #[test]
    fn a_client_is_told_the_settings_and_is_pinged() {
        let Some(mut pool) = Pool::start(&[], 0) else {
            return;
        };
        let streams_and_window = |pool: &Pool| {
            let settings = first_frame(pool, SETTINGS);
            [3, 4].map(|id| {
                let setting = settings.chunks(6).find(|setting| setting[1] == id).unwrap();
                u32::from_be_bytes(setting[2..].try_into().unwrap())
            })
        };
        assert_eq!(streams_and_window(&pool), [100, 64 * 1024]);
        let http2 = json!({
            "maxConcurrentStreams": 7,
            "initialStreamWindowSize": "128Ki",
            "connectionKeepalive": { "interval": "100ms" },
        });
        pool.apply_as(Fields::KIND, json!({ "http2": http2 }));
        assert_eq!(streams_and_window(&pool), [7, 128 * 1024]);
        assert_eq!(first_frame(&pool, PING).len(), 8);
    }
}
