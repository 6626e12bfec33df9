use std::{fs, net::TcpStream};

use envoy_types::pb::envoy::{
    config::listener::v3::{Listener, listener_filter::ConfigType},
    extensions::filters::udp::udp_proxy::v3::UdpProxyConfig,
};
use serde_json::{Value, json};

use crate::{
    api::Kind,
    harness::{Harness, Live, curl, merged, runtime, security::all_images, unpack},
    model::Condition,
    xds::{Type, collectors::testing::Sink},
};

const COMPATIBLE: &[&str] = &["--compatibility", "envoy-gateway"];

impl Harness {
    pub(crate) fn set_telemetry(&mut self, telemetry: &Value) {
        self.set_parameters(&json!({ "telemetry": telemetry }));
    }

    pub(crate) fn gateway_warning(&self) -> String {
        let conditions = self.frame().parents[0].conditions.iter();
        let warnings = conditions.filter(|it| it.r#type == Condition::WARNING);
        warnings.map(|it| &*it.message).collect()
    }
}

impl Live {
    /// Starts a collector behind port 80 of a new Service.
    pub(in crate::xds) fn collector(&mut self, service: &str) -> Sink {
        let sink = Sink::start(runtime(), self.host, None);
        let spec = json!({ "spec": { "ports": [{ "port": 80 }] } });
        self.harness.put(Kind::Service, service, spec);
        self.endpoint(service, service, sink.address);
        sink
    }

    fn log_once_it_has(&mut self, path: &str, text: &str) -> String {
        self.wait_until(text, |live| {
            // Envoy otherwise writes every ten seconds.
            let admin = live.address(19000);
            curl(admin, "http://admin/reopen_logs", &["-X", "POST"]);
            fs::read_to_string(path).unwrap().contains(text)
        });
        fs::read_to_string(path).unwrap()
    }
}

fn to_file(path: &str, text: &str, rest: Value) -> Value {
    let sink = json!({ "type": "File", "file": { "path": path } });
    merged(json!({ "format": { "text": text }, "sinks": [sink] }), rest)
}

fn logs(settings: &[Value]) -> Value {
    json!({ "accessLog": { "settings": settings } })
}

#[test]
fn an_entry_is_written_where_its_type_says_if_all_its_matches_hold() {
    let Some(mut live) = Live::start(Harness::new()) else {
        return;
    };
    let path = live.file("log", "");
    let both = ["'x-log' in request.headers", "response.code >= 400"];
    let attempts = json!({ "type": "Upstream", "matches": ["request.path.endsWith('retried')"] });
    let attempt = "%ACCESS_LOG_TYPE% %RESPONSE_CODE% %REQ(:PATH)%";
    live.harness.set_telemetry(&logs(&[
        to_file(&path, "request %REQ(:PATH)%", json!({ "matches": both })),
        to_file(&path, attempt, attempts),
    ]));
    let retry = json!({ "retry": { "attempts": 1, "codes": [503] } });
    live.harness.route("app", retry);
    live.echo("app", "one");
    live.get("http://a.test/app?status=503&retried");
    live.curl("http://a.test/app?status=200", &["-H", "x-log: 1"]);
    live.curl("http://a.test/app?status=418", &["-H", "x-log: 1"]);
    let log = live.log_once_it_has(&path, "418");
    let mut lines: Vec<_> = log.lines().collect();
    lines.sort_unstable();
    let (start, end) = (
        "UpstreamPoolReady 0 /app?status=503&retried",
        "UpstreamEnd 503 /app?status=503&retried",
    );
    assert_eq!(lines, [end, end, start, start, "request /app?status=418"]);
    assert_eq!(live.harness.gateway_warning(), "");
}

#[test]
fn a_match_that_envoy_would_reject_is_named_and_left_out() {
    let usable = [
        "size(a) > 1 && a.size() > 1 && a.contains('a') || !startsWith(a, 'a')",
        "has(a.b) ? {'a': 1}['a'] in [int(a), -1] : a.matches('^a+$')",
        "timestamp(a).getHours('UTC') % 2 == 0 && re.extract(a, 'a', 'b') != ''",
    ];
    let unusable = [
        "a ==",
        "nope(1)",
        "_nope(1)",
        "[{1: a.size(1)}]",
        "string(a) == 'a'",
        "a.matches('[')",
        "a.exists(b, b)",
        "a.?b",
    ];
    let mut harness = Harness::new();
    let matches = json!({ "matches": ([&usable[..], &unusable].concat()) });
    harness.set_telemetry(&logs(&[to_file("/dev/null", "a", matches)]));
    assert_eq!(harness.frame().telemetry.conditions, [usable]);
    harness.envoy();
    let expected = "EnvoyProxy ns/proxy: spec.telemetry.accessLog.settings[0].matches[4]: is left \
                    out: Envoy has no function nope";
    assert!(harness.gateway_warning().contains(expected));
    assert!(harness.losses().contains(expected));

    let many = json!({ "matches": vec!["true"; 5000] });
    harness.set_telemetry(&logs(&[to_file("/dev/null", "a", many)]));
    assert!(harness.frame().telemetry.conditions[0].len() < 1000);
    assert!(harness.gateway_warning().contains("all matches may have"));
}

#[test]
fn a_format_can_read_which_objects_served_a_request() {
    let [oldest, _, newest] = all_images();
    for (mode, image, cluster) in [
        ("none", oldest, "Service"),
        ("envoy-gateway", newest, "HTTPRoute"),
    ] {
        let flags = ["--compatibility", mode, "--proxy-image", &image];
        let Some(mut live) = Live::start(Harness::with_flags(&flags)) else {
            return;
        };
        assert_eq!(live.harness.envoy().routes("app")[0].metadata, None);
        let path = live.file("log", "");
        let read = |part: &str| format!("%METADATA({part}:envoy-gateway:resources)%");
        let parts = ["ROUTE", "VIRTUAL_HOST", "CLUSTER", "UPSTREAM_HOST"];
        let format = format!("[{}] end", parts.map(read).join(","));
        let log = to_file(&path, &format, json!({ "type": "Route" }));
        live.harness.set_telemetry(&logs(&[log]));
        let annotated = |team: &str| json!({ "annotations": { "gateway.envoyproxy.io/team": team, "other": "b" } });
        live.harness.gateway(annotated("edge"));
        let listeners = live.harness.config.revision(Type::Listener);
        let rule = json!({ "name": "main", "backendRefs": [{ "name": "app", "port": 80 }] });
        let spec = json!({ "parentRefs": [{ "name": "eg" }], "rules": [rule] });
        let route = json!({ "metadata": annotated("shop"), "spec": spec });
        live.harness.put(Kind::HTTPRoute, "app", route);
        assert_eq!(live.harness.config.revision(Type::Listener), listeners);
        live.echo("app", "one");
        live.get("http://a.test/app");

        let log = live.log_once_it_has(&path, " end");
        let seen: Value = serde_json::from_str(log.trim_end_matches(" end\n")).expect(&log);
        let object = |kind: &str, name: &str, section: &str, team: &str| {
            json!([{
                "kind": kind, "namespace": "ns", "name": name, "sectionName": section,
                "annotations": { "team": team },
            }])
        };
        assert_eq!(seen[0], object("HTTPRoute", "app", "main", "shop"));
        assert_eq!(seen[1], object("Gateway", "eg", "http", "edge"));
        assert_eq!(seen[2][0]["kind"], cluster);
        let service = json!([{ "kind": "Service", "namespace": "ns", "name": "app" }]);
        assert_eq!(seen[3], service);
    }
}

#[test]
fn an_access_log_service_gets_requests_and_connections() {
    let Some(mut live) = Live::start(Harness::new()) else {
        return;
    };
    let (requests, connections) = (live.collector("requests"), live.collector("connections"));
    let als = |service: &str, rest: Value| {
        let target = json!({
            "backendRefs": [{ "name": service, "port": 80 }],
            "backendSettings": { "tcpKeepalive": {} },
        });
        json!({ "type": "ALS", "als": merged(target, rest) })
    };
    let headers = json!({ "requestHeaders": ["x-asked"], "responseHeaders": ["x-told"] });
    live.harness.set_telemetry(&logs(&[json!({ "sinks": [
        als("requests", json!({ "type": "HTTP", "http": headers })),
        als("connections", json!({ "type": "TCP", "logName": "streams" })),
    ] })]));
    live.harness.envoy();
    live.echo("app", "one");
    let asked = ["-H", "x-asked: question", "-H", "x-other: unasked"];
    live.curl("http://a.test/app?header=x-told:answer", &asked);
    drop(TcpStream::connect(live.address(9000)).unwrap());
    live.wait_until("entries", |_| {
        let of_request = ["StreamAccessLogs", "ns/proxy", "question", "\u{6}answer"];
        requests.has(&of_request) && connections.has(&["streams", "ns/app/80"])
    });
    assert!(!requests.has(&["unasked"]) && !connections.has(&["question"]));
}

#[test]
fn hostnames_and_grpc_methods_are_counted_where_they_are_asked_to_be() {
    let on = json!({ "enableVirtualHostStats": true, "enableGRPCStats": true });
    let Some(mut live) = Live::start(Harness::with_flags(COMPATIBLE)) else {
        return;
    };
    let listeners = live.harness.config.revision(Type::Listener);
    let rule = json!({
        "matches": [{ "method": { "service": "rpc" } }],
        "backendRefs": [{ "name": "app", "port": 80 }],
    });
    let spec = json!({ "parentRefs": [{ "name": "eg" }], "rules": [rule] });
    live.harness
        .put(Kind::GRPCRoute, "rpc", json!({ "spec": spec }));
    assert_eq!(live.harness.config.revision(Type::Listener), listeners);
    live.echo("app", "one");
    for (method, metrics, expected) in [
        ("Usual", json!({}), [1, 0, 0]),
        ("Off", json!({ "enableGRPCStats": false }), [0, 0, 0]),
        ("On", on, [1, 1, 2]),
    ] {
        live.harness.set_telemetry(&json!({ "metrics": metrics }));
        live.harness.envoy();
        live.sync();
        for service in ["rpc", "app"] {
            let url = format!("http://a.test/{service}/{method}?header=grpc-status:0");
            let call = ["-H", "content-type: application/grpc", "--data", ""];
            assert_eq!(live.curl(&url, &call).status, 200);
        }
        let counts = [
            format!(r"grpc\.rpc\.{method}.*\.total"),
            format!(r"grpc\.app\.{method}.*\.total"),
            r"vhost\.ns/eg/http/\*\.vcluster\.\*\.upstream_rq_total".into(),
        ];
        assert_eq!(counts.map(|it| live.statistic(&it)), expected, "{method}");
    }
}

#[test]
fn a_udp_listener_has_the_same_access_logs_as_an_http_one() {
    let mut harness = Harness::new();
    harness.udp_route();

    let envoy = harness.envoy();
    let is_udp = |listener: &&Listener| listener.name.starts_with("udp/");
    let filter = &envoy
        .listeners
        .iter()
        .find(is_udp)
        .unwrap()
        .listener_filters[0];
    let Some(ConfigType::TypedConfig(config)) = &filter.config_type else {
        panic!("{filter:?}");
    };
    let logs = unpack::<UdpProxyConfig>(config).access_log;
    assert!(logs.len() == 1 && logs == envoy.manager(80).access_log);
}

#[test]
fn what_the_first_release_took_is_still_taken_and_named() {
    let mut harness = Harness::new();
    let provider = json!({ "host": "a.test", "openTelemetry": { "sampler": { "type": "Some" } } });
    let service = json!({ "name": "logs", "port": 80 });
    let sinks = json!({ "sinks": [
        { "type": "ALS" },
        { "type": "ALS", "als": { "type": "UDP" } },
        { "type": "ALS", "als": { "type": "TCP", "backendRefs": [service], "backendRef": service } },
    ] });
    let telemetry =
        json!({ "requestID": { "tracing": "Yes" }, "tracing": { "provider": provider } });
    harness.set_parameters(&json!({
        "backendTLS": { "fingerprints": ["JA3"] },
        "telemetry": merged(telemetry, logs(&[sinks])),
    }));
    harness.envoy();
    let (warning, losses) = (harness.gateway_warning(), harness.losses());
    for field in [
        "sinks[0].als",
        "sinks[1].als",
        "sinks[2].als.backendRef",
        "sampler",
        "requestID.tracing",
    ] {
        assert!(warning.contains(field) && losses.contains(field), "{field}");
    }
    assert!(warning.contains("fingerprints") && !losses.contains("fingerprints"));
}
