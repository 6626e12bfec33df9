use std::{fs, sync::mpsc, thread};

use envoy_types::pb::envoy::config::core::v3::health_check::HealthChecker;
use serde_json::{Value, json};

use super::*;
use crate::harness::{
    Harness, curl, merged,
    pool::{OLDEST_ENVOY, Pool, assert_refused},
    traffic,
};

const URL: &str = "http://a.test/app";

fn active(settings: Value) -> Value {
    let base = json!({ "type": "HTTP", "interval": "100ms", "timeout": "10s", "http": { "path": "/healthz" } });
    json!({ "healthCheck": { "active": merged(base, settings) } })
}

#[test]
fn mistakes_are_refused_by_name() {
    let http = |http| active(json!({ "http": http }));
    let text = |text: &str| json!({ "type": "Text", "text": text });
    let cases = [
        (
            active(json!({ "type": null })),
            "healthCheck.active.type: required",
        ),
        (
            active(json!({ "http": null })),
            "healthCheck.active.http.path: required",
        ),
        (
            active(json!({ "healthyThreshold": 0 })),
            "healthCheck.active.healthyThreshold: must be at least 1",
        ),
        (
            active(json!({ "overrides": { "port": 19000 } })),
            "healthCheck.active.overrides.port: is Envoy's admin port",
        ),
        (
            active(json!({ "healthCheckLog": { "matches": ["All"] } })),
            "healthCheck.active.healthCheckLog.matches: must be",
        ),
        (
            http(json!({ "path": "/\r\nA: b" })),
            "healthCheck.active.http.path: has a control character",
        ),
        (
            http(json!({ "hostname": "a b" })),
            "healthCheck.active.http.hostname: is not a DNS name",
        ),
        (
            http(json!({ "method": "CONNECT" })),
            "healthCheck.active.http.method: must be GET",
        ),
        (
            http(json!({ "expectedStatuses": [600] })),
            "healthCheck.active.http.expectedStatuses: must be between",
        ),
        (
            http(json!({ "requestBody": text("a") })),
            "healthCheck.active.http.requestBody: needs method",
        ),
        (
            http(json!({ "expectedResponse": text(&"a".repeat(4097)) })),
            "healthCheck.active.http.expectedResponse: has more than 4096",
        ),
        (
            http(json!({ "expectedResponse": { "type": "Binary", "binary": "?" } })),
            "healthCheck.active.http.expectedResponse.binary: is not base64",
        ),
        (
            json!({ "healthCheck": { "panicThreshold": 101 } }),
            "healthCheck.panicThreshold: must be",
        ),
        (
            json!({ "healthCheck": { "passive": { "baseEjectionTime": "0s" } } }),
            "healthCheck.passive.baseEjectionTime: must be",
        ),
    ];
    assert_refused(Fields::KIND, &cases);
}

#[test]
fn a_policy_can_neither_hold_up_the_proxy_nor_write_to_its_files() {
    let log = json!({ "sinks": [{ "type": "File", "file": { "path": "/tmp/events" } }] });
    let spec =
        json!({ "timeout": "1h", "initialJitter": "1h", "interval": "1ms", "healthCheckLog": log });
    let harness = traffic::with_policy("none", active(spec));
    let check = harness.envoy().cluster_of("app").health_checks[0].clone();
    let millis = [check.timeout, check.initial_jitter, check.interval]
        .map(|time| time.map(|time| time.seconds * 1000 + i64::from(time.nanos / 1_000_000)));
    assert_eq!(millis, [10_000, 5000, 100].map(Some));
    let sink = &check.event_logger[0].typed_config.as_ref().unwrap().value;
    assert!(sink.ends_with(b"/dev/stdout"));
    let warnings = traffic::warnings(&harness);
    for part in [
        "timeout: out of range, so 10s",
        "initialJitter",
        "interval",
        "file.path",
    ] {
        assert!(warnings.contains(part), "{warnings}");
    }
}

#[test]
fn a_grpc_check_is_left_out_only_where_envoy_would_reject_it() {
    let mut harness = Harness::with_policy(Fields::KIND, active(json!({ "type": "GRPC" })));
    let clusters = harness.envoy().clusters.into_iter();
    let checks: Vec<_> = clusters.flat_map(|cluster| cluster.health_checks).collect();
    // That of the TCP route.
    assert_eq!(checks.len(), 1);
    assert!(matches!(
        checks[0].health_checker,
        Some(HealthChecker::GrpcHealthCheck(_))
    ));
    let ports = json!([{ "port": 80, "appProtocol": "grpc" }]);
    harness.put(Kind::Service, "app", json!({ "spec": { "ports": ports } }));
    let clusters = harness.envoy().clusters.into_iter();
    // With that of the HTTP route, and its variant for upgrades.
    assert_eq!(
        clusters.flat_map(|cluster| cluster.health_checks).count(),
        3
    );
}

#[test]
fn an_unhealthy_endpoint_gets_no_traffic_unless_too_few_are_left() {
    let Some(mut pool) = Pool::start(&[], 2) else {
        return;
    };
    let url = "http://a.test/app?status=200";
    pool.echoes[0].set_status(500);
    assert!(!pool.spread(url, 40, &[]).contains(&0));
    let never_panics = json!({ "healthCheck": { "panicThreshold": 0 } });
    pool.apply(merged(active(json!({})), never_panics));
    assert_eq!(pool.spread(url, 20, &[]), [0, 20]);
    pool.echoes[1].set_status(500);
    pool.live
        .wait_until("a refusal", |live| live.get(url).status == 503);
    pool.apply(active(json!({})));
    assert!(!pool.spread(url, 40, &[]).contains(&0));
    assert!(pool.live.statistic("lb_healthy_panic") > 0);
}

#[test]
fn a_check_asks_for_the_routes_host_on_the_port_that_it_is_given() {
    let Some(mut pool) = Pool::start(OLDEST_ENVOY, 1) else {
        return;
    };
    let rules = json!([{ "backendRefs": [{ "name": "app", "port": 80 }] }]);
    let spec = json!({ "parentRefs": [{ "name": "eg" }], "hostnames": ["b.test"], "rules": rules });
    pool.live
        .harness
        .put(Kind::HTTPRoute, "app", json!({ "spec": spec }));
    let body = json!({ "type": "Text", "text": "100%END%" });
    for (hostname, host) in [(None, "b.test"), (Some("c.test"), "c.test")] {
        let (listener, address) = pool.listen();
        let check = json!({
            "timeout": "500ms",
            "overrides": { "port": address.port() },
            "http": { "method": "put", "hostname": hostname, "requestBody": body },
        });
        traffic::set_policy(&mut pool.live.harness, active(check));
        pool.live.sync();
        let request = String::from_utf8(pool.overhear(&listener, b"100%END%")).unwrap();
        assert!(
            request.starts_with("PUT /healthz HTTP/1.1\r\n"),
            "{request}"
        );
        assert!(request.contains(&format!("host: {host}\r\n")), "{request}");
    }
}

#[test]
fn a_tcp_check_wants_its_answer() {
    let Some(mut pool) = Pool::start(&[], 2) else {
        return;
    };
    pool.echoes[1].set_status(500);
    let text = |text| json!({ "type": "Text", "text": text });
    let tcp = json!({ "send": text("GET / HTTP/1.0\r\n\r\n"), "receive": text("200 OK") });
    pool.apply(active(json!({ "type": "TCP", "tcp": tcp })));
    assert_eq!(
        pool.spread("http://a.test:9000/", 20, &["-H", "Connection: close"]),
        [20, 0]
    );
}

#[test]
fn an_endpoint_that_fails_requests_is_ejected() {
    let Some(mut pool) = Pool::start(&[], 2) else {
        return;
    };
    pool.echoes[0].set_status(500);
    let passive =
        json!({ "consecutive5XxErrors": 2, "maxEjectionPercent": 50, "baseEjectionTime": "1h" });
    pool.apply(json!({ "healthCheck": { "passive": passive } }));
    pool.live.wait_until("an ejection", |live| {
        live.curl(URL, &[URL; 9]);
        live.statistic("ejections_active") == 1
    });
    assert_eq!(pool.spread(URL, 30, &[]), [0, 30]);
}

#[test]
fn an_envoy_proxy_logs_the_checks_of_all_policies() {
    let Some(mut pool) = Pool::start(&[], 1) else {
        return;
    };
    let path = pool.live.folder.join("events");
    let log = json!({ "sinks": [{ "type": "File", "file": { "path": path } }] });
    let spec = json!({ "telemetry": { "healthCheckLog": log } });
    pool.live.harness.set_parameters(&spec);
    pool.apply(active(json!({})));
    pool.live.wait_until("an event", |_| {
        let events = fs::read_to_string(&path).unwrap_or_default();
        events.contains("successful_health_check_event")
    });
}

#[test]
fn a_change_of_policy_fails_no_request() {
    for compatibility in ["none", "envoy-gateway"] {
        let Some(mut pool) = Pool::start(&["--compatibility", compatibility], 2) else {
            return;
        };
        let address = pool.live.address(80);
        let url = "http://a.test/app?delay=2";
        let never_panics = json!({ "healthCheck": { "panicThreshold": 0 } });
        let slow = json!({ "http": { "path": "/healthz?delay=200" }, "healthyThreshold": 5 });
        let changes = [
            merged(active(slow), never_panics.clone()),
            merged(active(json!({ "initialJitter": "200ms" })), never_panics),
            json!({ "admissionControl": {}, "loadBalancer": { "type": "Random" } }),
            json!({}),
        ];
        thread::scope(|scope| {
            let (running, end) = mpsc::channel::<()>();
            let load = scope.spawn(move || {
                let mut batches = 0;
                while end.try_recv() == Err(mpsc::TryRecvError::Empty) {
                    let answers = curl(address, url, &[url; 19]).text();
                    assert_eq!(answers.matches("bodyLength").count(), 20, "{answers}");
                    batches += 1;
                }
                batches
            });
            for spec in changes {
                pool.apply(spec);
            }
            drop(running);
            assert!(load.join().unwrap() > 0);
        });
    }
}
