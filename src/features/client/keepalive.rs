//! TCP keepalive towards clients. Towards backends it has the same fields.

use envoy_types::pb::{
    envoy::config::core::v3::{self as core, socket_option},
    google::protobuf::UInt32Value,
};

use crate::{
    api::{Kind, section, units::duration_at},
    envoy::number,
    features::{
        context::Context,
        feature::{Feature, OnFailure, PolicyFields, PolicyPart},
        numbers::number_in,
        output::Output,
    },
    field_error::FieldError,
};

pub const FEATURE: Feature = Feature {
    policy: Some(PolicyPart::of::<Fields>()),
    ..Feature::NONE
};

// Linux's limits. Past them every socket would fail.
const MAX_PROBES: u32 = 127;
const MAX_SECONDS: u32 = 32767;

// The levels and names of Linux's socket options.
const SO_KEEPALIVE: (i64, i64) = (1, 9);
const TCP_KEEPIDLE: (i64, i64) = (6, 4);
const TCP_KEEPINTVL: (i64, i64) = (6, 5);
const TCP_KEEPCNT: (i64, i64) = (6, 6);

section! {
    Fields {
        tcp_keepalive: Option<TcpKeepalive>,
    }
}

section! {
    /// Probes idle connections, and closes dead ones. A zero in any field turns it off.
    TcpKeepalive {
        /// Unanswered probes after which a connection is dead. Default: the node's, usually 9.
        probes: Option<u32>,
        /// Idle time before the first probe. Default: the node's, usually 2h.
        idle_time: Option<String>,
        /// Time between probes. Default: the node's, usually 75s.
        interval: Option<String>,
    }
}

impl TcpKeepalive {
    /// `None` if it is off.
    pub fn compile(&self) -> Result<Option<core::TcpKeepalive>, FieldError> {
        let probes = number_in("tcpKeepalive.probes", self.probes, 0..=MAX_PROBES)?;
        let idle = seconds("tcpKeepalive.idleTime", self.idle_time.as_deref())?;
        let interval = seconds("tcpKeepalive.interval", self.interval.as_deref())?;
        let is_on = ![probes, idle, interval].contains(&number(0));
        Ok(is_on.then_some(core::TcpKeepalive {
            keepalive_probes: probes,
            keepalive_time: idle,
            keepalive_interval: interval,
        }))
    }
}

/// Rounded up.
fn seconds(field: &str, text: Option<&str>) -> Result<Option<UInt32Value>, FieldError> {
    let Some(time) = duration_at(field, text)? else {
        return Ok(None);
    };
    match u32::try_from(time.as_millis().div_ceil(1000)) {
        Ok(seconds @ 0..=MAX_SECONDS) => Ok(number(seconds)),
        _ => Err(FieldError::new(
            field,
            format!("must be at most {MAX_SECONDS}s"),
        )),
    }
}

impl PolicyFields for Fields {
    const KIND: Kind = Kind::ClientTrafficPolicy;
    const NAMES: &[&str] = &["tcpKeepalive"];
    const ON_FAILURE: OnFailure = OnFailure::Skip;

    fn compile(self, _: &mut Context, output: &mut Output) -> Result<(), FieldError> {
        if let Some(spec) = &self.tcp_keepalive
            && let Some(keepalive) = spec.compile()?
        {
            output.listener.port.socket_options = socket_options(&keepalive);
        }
        Ok(())
    }

    #[cfg(test)]
    fn example() -> serde_json::Value {
        serde_json::json!({ "tcpKeepalive": { "probes": 3, "idleTime": "20m", "interval": "1m" } })
    }
}

/// For the listening socket, whose connections inherit them.
fn socket_options(keepalive: &core::TcpKeepalive) -> Vec<core::SocketOption> {
    let all = [
        (SO_KEEPALIVE, number(1)),
        (TCP_KEEPCNT, keepalive.keepalive_probes),
        (TCP_KEEPIDLE, keepalive.keepalive_time),
        (TCP_KEEPINTVL, keepalive.keepalive_interval),
    ];
    let option = |((level, name), setting): (_, Option<UInt32Value>)| {
        Some(core::SocketOption {
            level,
            name,
            value: Some(socket_option::Value::IntValue(setting?.value.into())),
            ..Default::default()
        })
    };
    all.into_iter().filter_map(option).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::harness::{
        Harness, Tunnel,
        pool::{Pool, assert_refused, is_kept_alive},
    };

    #[test]
    fn what_linux_would_refuse_is_refused() {
        let spec = |keepalive| json!({ "tcpKeepalive": keepalive });
        let cases = [
            (
                spec(json!({ "probes": 128 })),
                "tcpKeepalive.probes: must be between 0 and 127",
            ),
            (
                spec(json!({ "idleTime": "10h" })),
                "tcpKeepalive.idleTime: must be at most 32767s",
            ),
            (
                spec(json!({ "interval": "5" })),
                "tcpKeepalive.interval: \"5\" is not a duration",
            ),
        ];
        assert_refused(Kind::ClientTrafficPolicy, &cases);
        assert_refused(Kind::BackendTrafficPolicy, &cases);
    }

    #[test]
    fn times_are_rounded_up_and_a_zero_turns_it_off() {
        let options = |keepalive| {
            let harness = Harness::with_policy(Fields::KIND, json!({ "tcpKeepalive": keepalive }));
            let options = harness.envoy().listener(9000).socket_options.into_iter();
            options
                .map(|option| ((option.level, option.name), option.value))
                .collect::<Vec<_>>()
        };
        let of = |value| Some(socket_option::Value::IntValue(value));
        assert_eq!(
            options(json!({ "probes": 3, "interval": "500ms" })),
            [
                (SO_KEEPALIVE, of(1)),
                (TCP_KEEPCNT, of(3)),
                (TCP_KEEPINTVL, of(1))
            ]
        );
        assert_eq!(options(json!({ "probes": 3, "idleTime": "0s" })), []);
    }

    #[test]
    fn a_clients_connection_is_kept_alive() {
        let Some(mut pool) = Pool::start(&[], 1) else {
            return;
        };
        let address = pool.live.address(80);
        let mut earlier = Tunnel::open(address, "/app");
        assert!(earlier.is_open() && !is_kept_alive(address));
        pool.apply_as(Fields::KIND, Fields::example());
        let mut tunnels = Vec::new();
        // The earlier socket takes some connections until it has drained.
        pool.live.wait_until("a keepalive timer", |_| {
            tunnels.extend(Tunnel::upgrade(address, "/app", "websocket"));
            is_kept_alive(address)
        });
    }
}
