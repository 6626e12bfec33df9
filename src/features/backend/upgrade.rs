//! Which protocols a request may switch to: those in `httpUpgrade`, none with `requestBuffer`, and
//! otherwise the listener's WebSocket.

use std::collections::BTreeSet;

use envoy_types::pb::envoy::config::route::v3::route_action::{
    UpgradeConfig, upgrade_config::ConnectConfig,
};

use crate::{
    api::{Kind, section},
    envoy::flag,
    features::{
        context::Context,
        feature::{Feature, OnFailure, PolicyFields, PolicyPart},
        output::Output,
        request_buffer::RequestBuffer,
    },
    field_error::{FieldError, require},
};

pub const FEATURE: Feature = Feature {
    policy: Some(PolicyPart::of::<Fields>()),
    ..Feature::NONE
};

const WEBSOCKET: &str = "websocket";
const CONNECT: &str = "connect";

section! {
    Fields {
        /// The protocols that a request may switch to. Default: websocket.
        http_upgrade: Vec<Upgrade>,
        request_buffer: Option<RequestBuffer>,
    }
}

section! {
    /// One protocol.
    Upgrade {
        /// Such as websocket or spdy/3.1, in any case. With CONNECT, a rule takes only CONNECT requests.
        r#type: String,
        connect: Option<Connect>,
    }
}

section! {
    /// For the type CONNECT.
    Connect {
        /// The proxy answers the request itself, and passes only the tunnel's bytes to the backend.
        terminate: bool,
    }
}

impl PolicyFields for Fields {
    const KIND: Kind = Kind::BackendTrafficPolicy;
    const NAMES: &[&str] = &["httpUpgrade", "requestBuffer"];
    const ON_FAILURE: OnFailure = OnFailure::Skip;

    fn compile(self, _: &mut Context, output: &mut Output) -> Result<(), FieldError> {
        let route = &mut output.route;
        if let Some(buffer) = &self.request_buffer {
            // The buffer would wait for the end of an upgraded stream.
            let is_alone = self.http_upgrade.is_empty();
            require(is_alone, "requestBuffer", "excludes httpUpgrade")?;
            buffer.apply(route)?;
        } else if self.http_upgrade.is_empty() {
            return Ok(());
        }
        let mut listed = BTreeSet::new();
        for (index, upgrade) in self.http_upgrade.iter().enumerate() {
            let at = format!("httpUpgrade[{index}]");
            let config = upgrade.build().map_err(|error| error.within(&at))?;
            let is_new = listed.insert(config.upgrade_type.clone());
            require(is_new, &format!("{at}.type"), "is listed twice")?;
            route.action.upgrade_configs.push(config);
        }
        if !listed.contains(WEBSOCKET) {
            route.action.upgrade_configs.push(UpgradeConfig {
                upgrade_type: WEBSOCKET.into(),
                enabled: flag(false),
                connect_config: None,
            });
        }
        route.matches_connect = listed.contains(CONNECT);
        Ok(())
    }

    #[cfg(test)]
    fn example() -> serde_json::Value {
        serde_json::json!({ "httpUpgrade": [{ "type": "spdy/3.1" }, { "type": "WebSocket" }] })
    }
}

impl Upgrade {
    fn build(&self) -> Result<UpgradeConfig, FieldError> {
        let protocol = self.r#type.to_ascii_lowercase();
        let is_word = !protocol.is_empty() && protocol.bytes().all(|byte| byte.is_ascii_graphic());
        require(is_word, "type", "must be a protocol such as websocket")?;
        let fits = self.connect.is_none() || protocol == CONNECT;
        require(fits, "connect", "is only for the type CONNECT")?;
        let terminates = self.connect.as_ref().is_some_and(|spec| spec.terminate);
        Ok(UpgradeConfig {
            upgrade_type: protocol,
            enabled: None,
            connect_config: terminates.then(ConnectConfig::default),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::harness::{
        Answer, Live, Tunnel,
        traffic::{refusal, serve, set_policy},
    };

    #[test]
    fn a_mistake_is_named() {
        for (upgrades, expected) in [
            (
                json!([{ "type": "a\r\nb" }]),
                "[0].type: must be a protocol such as websocket",
            ),
            (
                json!([{ "type": "websocket" }, { "type": "WebSocket" }]),
                "[1].type: is listed twice",
            ),
            (
                json!([{ "type": "connect-udp", "connect": { "terminate": true } }]),
                "[0].connect: is only for the type CONNECT",
            ),
        ] {
            assert_eq!(
                refusal(json!({ "httpUpgrade": upgrades })),
                format!("spec.httpUpgrade{expected}")
            );
        }
        let both = json!({ "httpUpgrade": [{ "type": "a" }], "requestBuffer": { "limit": 1 } });
        assert_eq!(refusal(both), "spec.requestBuffer: excludes httpUpgrade");
    }

    #[test]
    fn the_listed_protocols_replace_websocket_on_the_policys_route_alone() {
        let spec = json!({ "httpUpgrade": [{ "type": "SPDY/3.1" }] });
        let Some((live, _)) = serve("none", spec) else {
            return;
        };
        let opens = |path, protocol| {
            let tunnel = Tunnel::upgrade(live.address(80), path, protocol);
            tunnel.is_ok_and(|mut tunnel| tunnel.is_open())
        };
        assert!(opens("/app", "spdy/3.1") && !opens("/app", "websocket"));
        assert!(!opens("/plain", "spdy/3.1") && opens("/plain", "websocket"));
    }

    fn connect(live: &Live, target: &str) -> Answer {
        let arguments = ["--request", "CONNECT", "--request-target", target];
        live.curl("http://a.test/", &arguments)
    }

    /// What a backend saw of a request that went through a CONNECT tunnel to `target`.
    fn through_tunnel(live: &Live, target: &str) -> Value {
        use std::io::{Read, Write};
        let mut stream = std::net::TcpStream::connect(live.address(80)).unwrap();
        write!(
            stream,
            "CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n\r\n"
        )
        .unwrap();
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            let mut byte = [0];
            stream.read_exact(&mut byte).unwrap();
            head.extend(byte);
        }
        assert!(head.starts_with(b"HTTP/1.1 200"));
        write!(stream, "GET /inner HTTP/1.0\r\n\r\n").unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        serde_json::from_str(response.split_once("\r\n\r\n").unwrap().1).unwrap()
    }

    #[test]
    fn a_connect_tunnel_leads_to_the_rules_backend_whatever_it_names() {
        let Some((mut live, _)) = serve("none", json!({})) else {
            return;
        };
        let other = crate::harness::Echo::start(live.host, "other");
        let target = other.address.to_string();
        assert_eq!(connect(&live, &target).status, 404);

        // With the same match as an ordinary rule, which keeps its requests.
        let same = json!({ "matches": [{ "path": { "value": "/plain" } }] });
        live.harness.route("app", same);
        let terminated = json!({ "type": "CONNECT", "connect": { "terminate": true } });
        set_policy(&mut live.harness, json!({ "httpUpgrade": [terminated] }));
        live.sync();
        let seen = through_tunnel(&live, &target);
        assert_eq!([&seen["name"], &seen["path"]], ["one", "/inner"]);
        assert_eq!(other.requests(), 0);
        assert_eq!(live.get("http://a.test/plain").status, 200);
    }

    #[test]
    fn connect_is_passed_on_unless_it_is_terminated() {
        let spec = json!({ "httpUpgrade": [{ "type": "CONNECT" }] });
        let Some((live, echo)) = serve("none", spec) else {
            return;
        };
        echo.set_status(407);
        let answer = connect(&live, "a.test:443");
        assert_eq!(answer.status, 407);
        assert_eq!(answer.json()["method"], "CONNECT");
        assert_eq!(live.get("http://a.test/app").status, 404);
    }

    #[test]
    fn a_policy_that_comes_changes_and_goes_leaves_another_routes_connection_open() {
        use crate::{features::parts, harness::merged, xds::Type};
        const OWN: [&str; 8] = [
            "faultInjection",
            "compressor",
            "responseOverride",
            "httpUpgrade",
            "bandwidthLimit",
            "telemetry",
            "retry",
            "timeout",
        ];
        let Some((mut live, _)) = serve("none", json!({})) else {
            return;
        };
        let listeners = live.harness.config.revision(Type::Listener);
        let mut tunnel = Tunnel::open(live.address(80), "/plain");
        let first = parts(Fields::KIND)
            .filter(|part| OWN.contains(&part.names[0]))
            .fold(json!({}), |spec, part| merged(spec, (part.example)()));
        assert_eq!(first.as_object().unwrap().len(), OWN.len());
        let answer = json!({ "statusCode": 200, "body": { "inline": "changed" } });
        let changes = json!({
            "faultInjection": { "abort": { "grpcStatus": null, "httpStatus": 418, "percentage": 100 } },
            "compressor": [{ "type": "Zstd", "zstd": {} }],
            "responseOverride": [{ "match": { "statusCodes": [{ "value": 418 }] }, "response": answer }],
            "httpUpgrade": null,
            "requestBuffer": { "limit": "1Mi" },
            "bandwidthLimit": { "request": null },
            "telemetry": { "tracing": null },
            "retry": { "numRetries": 1 },
            "timeout": { "http": { "requestTimeout": "1h" } },
        });
        let second = merged(first.clone(), changes);

        for (spec, expected) in [(first, "Not here"), (second, "changed")] {
            set_policy(&mut live.harness, spec);
            live.sync();
            assert_eq!(live.get("http://a.test/app?status=404").text(), expected);
            assert!(tunnel.is_open());
        }
        live.harness.put(Fields::KIND, "policy", Value::Null);
        live.sync();
        let restored = live.get("http://a.test/app?status=404");
        assert_eq!(restored.json()["name"], "one");
        assert!(tunnel.is_open());
        assert_eq!(live.harness.config.revision(Type::Listener), listeners);
        let updates = "listener_manager.listener_(modified|in_place_updated)";
        assert_eq!(live.statistic(updates), 0);

        // The control: a change to the listener does close it.
        let client = json!({ "path": { "disableMergeSlashes": true } });
        let gateway = (Kind::Gateway, "eg");
        live.harness
            .policy(Kind::ClientTrafficPolicy, "client", gateway, client);
        live.sync();
        assert_ne!(live.statistic(updates), 0);
        live.wait_until("the listener to drain", |_| !tunnel.is_open());
    }
}
