//! How many connections clients get, for how long, and how much is buffered for each.

use envoy_types::pb::google::protobuf::{Duration, UInt64Value};
use serde_json::Value;

use crate::{
    api::{Kind, schema::quantity, section, units},
    envoy::number,
    features::{
        context::Context,
        feature::{Feature, OnFailure, PolicyFields, PolicyPart},
        output::{ListenerOutput, Output},
        text::envoy_duration,
    },
    field_error::{FieldError, require},
};

pub const FEATURE: Feature = Feature {
    policy: Some(PolicyPart::of::<Fields>()),
    ..Feature::NONE
};

const DEFAULT_BUFFER_LIMIT: u32 = 32 * 1024;

section! {
    Fields {
        connection: Connection,
    }
}

section! {
    /// Connection settings.
    Connection {
        /// Bytes buffered for each connection. Default: 32Ki.
        #[schemars(schema_with = "quantity")]
        buffer_limit: Option<Value>,
        connection_limit: Limits,
        /// How many connections a thread accepts before it does other work; 0 is all. Default: 1.
        max_accept_per_socket_event: Option<u32>,
    }
}

section! {
    /// Limits on connections. Default: none.
    Limits {
        /// How many a listener may have open in each pod.
        #[schemars(range(min = 1))]
        value: Option<u64>,
        /// How long one past `value` is held before it is closed.
        close_delay: Option<String>,
        /// The age at which an HTTP connection is ended gracefully.
        max_connection_duration: Option<String>,
        /// The number of requests after which an HTTP connection is ended gracefully.
        max_requests_per_connection: Option<u32>,
        /// The age at which a request is reset.
        max_stream_duration: Option<String>,
    }
}

impl PolicyFields for Fields {
    const KIND: Kind = Kind::ClientTrafficPolicy;
    const NAMES: &[&str] = &["connection"];
    const ON_FAILURE: OnFailure = OnFailure::Skip;

    fn compile(self, _: &mut Context, output: &mut Output) -> Result<(), FieldError> {
        let limit = match &self.connection.buffer_limit {
            Some(limit) => bytes(limit).ok_or_else(|| {
                FieldError::new("connection.bufferLimit", "must be between 1 byte and 4Gi")
            })?,
            None => DEFAULT_BUFFER_LIMIT,
        };
        output.listener.port.per_connection_buffer_limit_bytes = number(limit);
        let at_once = self.connection.max_accept_per_socket_event.unwrap_or(1);
        if at_once > 0 {
            output
                .listener
                .port
                .max_connections_to_accept_per_socket_event = number(at_once);
        }
        let limits = self.connection.connection_limit;
        limits
            .set(&mut output.listener)
            .map_err(|error| error.within("connection.connectionLimit"))
    }

    #[cfg(test)]
    fn example() -> serde_json::Value {
        serde_json::json!({ "connection": {
            "bufferLimit": "4Ki",
            "maxAcceptPerSocketEvent": 2,
            "connectionLimit": {
                "value": 3,
                "closeDelay": "4s",
                "maxConnectionDuration": "5s",
                "maxRequestsPerConnection": 6,
                "maxStreamDuration": "7s",
            },
        } })
    }
}

impl Limits {
    fn set(self, listener: &mut ListenerOutput) -> Result<(), FieldError> {
        require(self.value != Some(0), "value", "must be at least 1")?;
        let is_delay_of_use = self.value.is_some() || self.close_delay.is_none();
        require(is_delay_of_use, "closeDelay", "needs a value")?;
        // Zero means none. Envoy would end each connection at once.
        let read = |field: &str, text: Option<String>| -> Result<_, FieldError> {
            let duration = envoy_duration(field, text.as_deref())?;
            Ok(duration.filter(|duration| *duration != Duration::default()))
        };
        listener.connection_limit.max_connections = self.value.map(|value| UInt64Value { value });
        listener.connection_limit.delay = read("closeDelay", self.close_delay)?;
        let options = &mut listener.manager.common_http_protocol_options;
        let options = options.get_or_insert_default();
        options.max_connection_duration =
            read("maxConnectionDuration", self.max_connection_duration)?;
        options.max_stream_duration = read("maxStreamDuration", self.max_stream_duration)?;
        options.max_requests_per_connection = self.max_requests_per_connection.and_then(number);
        Ok(())
    }
}

#[expect(
    clippy::cast_possible_truncation,
    clippy::cast_sign_loss,
    reason = "the range is checked"
)]
fn bytes(limit: &Value) -> Option<u32> {
    let amount = units::quantity(limit)?;
    (1.0..=f64::from(u32::MAX))
        .contains(&amount)
        .then_some(amount as u32)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::harness::{Harness, Live, Tunnel, exchange};

    #[test]
    fn a_limit_out_of_range_is_refused_and_leaves_the_default() {
        let with = |limit| {
            Harness::with_policy(
                Fields::KIND,
                json!({ "connection": { "bufferLimit": limit } }),
            )
        };
        assert_eq!(
            with("4Ki")
                .envoy()
                .listener(80)
                .per_connection_buffer_limit_bytes,
            number(4096)
        );
        let refused = with("5Gi");
        assert_eq!(
            refused.refusal(Fields::KIND),
            "spec.connection.bufferLimit: must be between 1 byte and 4Gi"
        );
        assert_eq!(
            refused
                .envoy()
                .listener(80)
                .per_connection_buffer_limit_bytes,
            number(DEFAULT_BUFFER_LIMIT)
        );
    }

    #[test]
    fn a_connection_past_the_limit_is_closed_and_counted() {
        let limits =
            json!({ "value": 1, "maxRequestsPerConnection": 1, "maxConnectionDuration": "0s" });
        let spec = json!({ "connection": { "connectionLimit": limits } });
        let Some(mut live) = Live::start(Harness::with_policy(Fields::KIND, spec)) else {
            return;
        };
        live.echo("app", "one");
        for (port, name) in [(80, "http-80"), (9000, "tcp-9000")] {
            let mut held = Tunnel::open(live.address(port), "/app");
            assert_eq!(live.get(&format!("http://a.test:{port}/app")).status, 0);
            assert!(held.is_open());
            assert_eq!(
                live.statistic(&format!("connection_limit.{name}.limited")),
                1
            );
        }
        live.wait_until("the connections to end", |live| {
            live.statistic("connection_limit.*active") == 0
        });
        let head = exchange(
            live.address(80),
            "GET /app HTTP/1.1\r\nHost: a.test\r\n\r\n",
        );
        assert!(head.contains("connection: close"), "{head}");
    }

    #[test]
    fn each_limit_reaches_its_own_field_or_is_refused() {
        let envoy = Harness::with_policy(Fields::KIND, Fields::example()).envoy();
        assert_eq!(
            envoy
                .listener(80)
                .max_connections_to_accept_per_socket_event,
            number(2)
        );
        let options = envoy.manager(80).common_http_protocol_options.unwrap();
        let durations = [options.max_connection_duration, options.max_stream_duration];
        assert_eq!(durations.map(|duration| duration.unwrap().seconds), [5, 7]);
        for (limits, message) in [
            (json!({ "value": 0 }), "value: must be at least 1"),
            (json!({ "closeDelay": "1s" }), "closeDelay: needs a value"),
        ] {
            let spec = json!({ "connection": { "connectionLimit": limits } });
            assert_eq!(
                Harness::with_policy(Fields::KIND, spec).refusal(Fields::KIND),
                format!("spec.connection.connectionLimit.{message}")
            );
        }
    }
}
