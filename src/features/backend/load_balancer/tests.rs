use std::{
    collections::BTreeSet,
    io::{Read, Write},
    net::{SocketAddr, TcpStream, UdpSocket},
    thread,
    time::Duration,
};

use serde_json::{Value, json};

use super::*;
use crate::harness::{
    Echo, Harness, Tunnel, merged,
    pool::{OLDEST_ENVOY, Pool, assert_refused},
    traffic,
};
use crate::xds::testing::POD;

const URL: &str = "http://a.test/app";

fn balancer(settings: Value) -> Value {
    Value::from_iter([("loadBalancer", settings)])
}

fn hashing(hash: Value) -> Value {
    let r#type = "ConsistentHash".into();
    balancer(Value::from_iter([
        ("type", r#type),
        ("consistentHash", hash),
    ]))
}

fn all_types() -> [Value; 5] {
    let of = |name: &str| balancer(json!({ "type": name }));
    let by_header = hashing(json!({ "type": "Header", "header": { "name": "absent" } }));
    [
        of("RoundRobin"),
        of("LeastRequest"),
        of("Random"),
        of("BackendUtilization"),
        by_header,
    ]
}

#[test]
fn mistakes_are_refused_by_name() {
    let cookie = |cookie| hashing(json!({ "type": "Cookie", "cookie": cookie }));
    let zones = |zones| balancer(json!({ "zoneAware": { "weightedZones": zones } }));
    let zone = |weight: u32| json!({ "zone": "a", "weight": weight });
    let out_of_band = json!({ "outOfBand": { "port": 19000 } });
    let cases = [
        (
            balancer(json!({ "type": "ConsistentHash" })),
            "loadBalancer.consistentHash.type: required",
        ),
        (
            hashing(json!({ "type": "Header" })),
            "loadBalancer.consistentHash.header.name: required",
        ),
        (
            hashing(json!({ "type": "Headers", "headers": [{ "name": "a b" }] })),
            "loadBalancer.consistentHash.headers[0].name: ",
        ),
        (
            hashing(json!({ "type": "SourceIP", "tableSize": 49 })),
            "loadBalancer.consistentHash.tableSize: must be a prime",
        ),
        (
            hashing(json!({ "type": "SourceIP", "tableSize": 1 })),
            "loadBalancer.consistentHash.tableSize: must be between",
        ),
        (
            cookie(json!({ "name": "a=b" })),
            "loadBalancer.consistentHash.cookie.name: ",
        ),
        (
            cookie(json!({ "name": "a", "attributes": { "Path": "/; Domain=b" } })),
            "loadBalancer.consistentHash.cookie.attributes.Path: has a semicolon",
        ),
        (
            zones(json!([zone(1), zone(2)])),
            "loadBalancer.zoneAware.weightedZones[1].zone: is listed twice",
        ),
        (
            zones(json!([zone(u32::MAX)])),
            "loadBalancer.zoneAware.weightedZones: the weights add up",
        ),
        (
            balancer(json!({ "endpointOverride": { "extractFrom": [{}] } })),
            "loadBalancer.endpointOverride.extractFrom[0].header: ",
        ),
        (
            balancer(json!({ "type": "BackendUtilization", "backendUtilization": out_of_band })),
            "loadBalancer.backendUtilization.outOfBand.port: is Envoy's admin port",
        ),
    ];
    assert_refused(Fields::KIND, &cases);
}

#[test]
fn every_envoy_takes_each_type_with_all_settings_as_a_merge_may_leave_them() {
    let local = json!({ "force": {}, "minEndpointsThreshold": 1, "percentageEnabled": 50 });
    let everything = balancer(json!({
        "slowStart": { "window": "1m" },
        "zoneAware": { "preferLocal": local },
        "backendUtilization": {
            "blackoutPeriod": "1s",
            "weightExpirationPeriod": "0s",
            "weightUpdatePeriod": "1ms",
            "errorUtilizationPenaltyPercent": 150,
            "metricNamesForComputingUtilization": ["named_metrics.queue"],
        },
    }));
    for (name, hashes) in [
        ("RoundRobin", false),
        ("LeastRequest", false),
        ("Random", false),
        ("BackendUtilization", false),
        ("ConsistentHash", true),
    ] {
        let spec = merged(Fields::example(), everything.clone());
        let harness = traffic::with_policy("none", merged(spec, balancer(json!({ "type": name }))));
        assert_eq!(
            !harness.envoy().action("app").hash_policy.is_empty(),
            hashes
        );
        assert_eq!(traffic::warnings(&harness), "");
    }
}

#[test]
fn round_robin_takes_turns_and_least_request_spares_a_busy_endpoint() {
    let Some(mut pool) = Pool::start(&[], 2) else {
        return;
    };
    pool.apply(balancer(json!({ "type": "LeastRequest" })));
    let _held = Tunnel::open(pool.live.address(80), "/app");
    let busy = usize::from(pool.echoes[1].requests() == 1);
    // It gets a request only if both of two draws fall on it.
    assert!(pool.spread(URL, 400, &[])[busy] < 150);
    pool.apply(balancer(json!({ "type": "RoundRobin" })));
    let _held = Tunnel::open(pool.live.address(80), "/app");
    assert_eq!(pool.spread(URL, 40, &[]), [20, 20]);
}

#[test]
fn a_new_endpoint_starts_slowly() {
    let Some(mut pool) = Pool::start(&[], 1) else {
        return;
    };
    let check = json!({ "type": "TCP", "interval": "100ms", "timeout": "10s" });
    // An endpoint's share is the part of the window that it has run for, but at least a tenth.
    let spec = json!({
        "loadBalancer": { "type": "RoundRobin", "slowStart": { "window": "6s" } },
        "healthCheck": { "active": check },
    });
    traffic::set_policy(&mut pool.live.harness, spec);
    pool.live.sync();
    pool.live
        .wait_until("the first endpoint to have run for a while", |live| {
            live.statistic("health_check.success") > 20
        });
    let new = pool.live.echo("app", "1");
    pool.echoes.push(new);
    pool.live
        .wait_until("the new endpoint's first request", |live| {
            live.get(URL).json()["name"] == "1"
        });
    let spread = pool.spread(URL, 100, &[]);
    assert!(spread[1] < 48, "{spread:?}");
}

#[test]
fn requests_that_hash_alike_stay_together_and_others_spread() {
    let Some(mut pool) = Pool::start(OLDEST_ENVOY, 3) else {
        return;
    };
    let names = json!([{ "name": "absent" }, { "name": "key" }]);
    for (hash, option, value) in [
        (json!({ "type": "SourceIP" }), "--interface", "127.0.0."),
        (
            json!({ "type": "Header", "header": { "name": "Key" } }),
            "-H",
            "key: ",
        ),
        (
            json!({ "type": "Headers", "headers": names }),
            "-H",
            "key: ",
        ),
        (
            json!({ "type": "Cookie", "cookie": { "name": "key" } }),
            "--cookie",
            "key=",
        ),
        (
            json!({ "type": "QueryParams", "queryParams": names }),
            "--url-query",
            "key=",
        ),
    ] {
        pool.apply(hashing(hash));
        assert_sticks_and_spreads(&pool, URL, option, value);
    }
}

/// Each client is `option` with `value` and a number.
fn assert_sticks_and_spreads(pool: &Pool, url: &str, option: &str, value: &str) {
    let mut spreads = (1..=40).map(|client| {
        let value = format!("{value}{client}");
        let spread = pool.spread(url, 10, &[option, &value, "-H", "Connection: close"]);
        assert!(spread.contains(&10), "{option}: {spread:?}");
        spread
    });
    let first = spreads.next().unwrap();
    assert!(spreads.any(|spread| spread != first), "{option}");
}

#[test]
fn a_client_without_the_cookie_is_given_one() {
    let Some(mut pool) = Pool::start(&[], 3) else {
        return;
    };
    pool.apply(Fields::example());
    let first = pool.live.get(URL);
    let (cookie, attributes) = first.header("set-cookie").split_once("; ").unwrap();
    assert!(
        attributes.starts_with("Max-Age=60; SameSite=Strict"),
        "{attributes}"
    );
    let later = pool.send(URL, 10, &["--cookie", cookie]);
    assert!(
        later
            .iter()
            .all(|seen| seen["name"] == first.json()["name"])
    );
}

#[test]
fn tcp_and_udp_clients_stay_with_an_endpoint_by_their_address() {
    let Some(mut pool) = Pool::start(&[], 3) else {
        return;
    };
    let by_address = hashing(json!({ "type": "SourceIP" }));
    let not_for_udp = json!({
        "loadBalancer": { "endpointOverride": { "extractFrom": [{ "header": "to" }] } },
        "healthCheck": { "active": { "type": "TCP", "timeout": "10s" }, "panicThreshold": 0 },
    });
    pool.apply(merged(by_address, not_for_udp));
    assert_sticks_and_spreads(&pool, "http://a.test:9000/", "--interface", "127.0.0.");

    let gateway = serve_udp(&mut pool);
    let ask = |client: u8| {
        let socket = UdpSocket::bind(SocketAddr::from(([127, 0, 0, client], 0))).unwrap();
        socket
            .set_read_timeout(Some(Duration::from_mins(1)))
            .unwrap();
        socket.send_to(b"?", gateway).unwrap();
        let mut answer = [0];
        socket.recv(&mut answer).unwrap();
        answer
    };
    let first = ask(1);
    assert!((0..20).all(|_| ask(1) == first));
    assert_eq!((1..=60).map(ask).collect::<BTreeSet<_>>().len(), 2);
}

/// Gives the Gateway a UDP route to two endpoints, which answer with their numbers.
fn serve_udp(pool: &mut Pool) -> SocketAddr {
    let (host, alias) = (pool.live.host, pool.live.alias());
    let harness = &mut pool.live.harness;
    for index in 0..2 {
        let socket = UdpSocket::bind((host, 0)).unwrap();
        let slice = json!({
            "metadata": { "labels": { "kubernetes.io/service-name": "udp" } },
            "ports": [{ "port": socket.local_addr().unwrap().port(), "protocol": "UDP" }],
            "endpoints": [{ "addresses": [alias] }],
        });
        harness.put(Kind::EndpointSlice, &format!("udp-{index}"), slice);
        thread::spawn(move || {
            while let Ok((_, peer)) = socket.recv_from(&mut [0]) {
                socket.send_to(&[index], peer).unwrap();
            }
        });
    }
    harness.udp_route();
    pool.live.sync();
    pool.live.address(5300)
}

#[test]
fn an_override_reaches_only_the_backends_own_endpoints() {
    let Some(mut pool) = Pool::start(&[], 2) else {
        return;
    };
    let sources = json!({ "extractFrom": [{ "header": "X-To" }] });
    pool.apply(balancer(
        json!({ "type": "RoundRobin", "endpointOverride": sources }),
    ));
    let to = |address: &str| pool.spread(URL, 10, &["-H", &format!("x-to: {address}")]);
    assert_eq!(to(&pool.echoes[1].address.to_string()), [0, 10]);
    let stranger = Echo::start(pool.live.host, "stranger");
    assert_eq!(to(&stranger.address.to_string()), [5, 5]);
    assert_eq!(to("nonsense"), [5, 5]);
    assert_eq!(stranger.requests(), 0);
}

/// Answers each request with its name, and a report of this load.
fn report_load(pool: &mut Pool, name: &'static str, load: &'static str) {
    let (listener, address) = pool.listen();
    let converse = move |mut socket: TcpStream| {
        let response = format!(
            "HTTP/1.1 200 OK\r\ncontent-length: {}\r\nendpoint-load-metrics: TEXT cpu_utilization={load},rps_fractional=10\r\n\r\n{name}",
            name.len()
        );
        while socket.read(&mut [0; 4096]).is_ok_and(|length| length > 0) {
            socket.write_all(response.as_bytes()).unwrap();
        }
    };
    thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            thread::spawn(move || converse(socket));
        }
    });
    pool.live.endpoint("app", name, address);
}

#[test]
fn an_endpoint_that_reports_less_load_gets_more_and_reports_stay_inside() {
    let Some(mut pool) = Pool::start(OLDEST_ENVOY, 0) else {
        return;
    };
    report_load(&mut pool, "idle", "0.1");
    report_load(&mut pool, "busy", "0.9");
    let spec = |keeps: bool| {
        let settings = json!({ "blackoutPeriod": "1ms", "weightUpdatePeriod": "100ms", "keepResponseHeaders": keeps });
        balancer(json!({ "type": "BackendUtilization", "backendUtilization": settings }))
    };
    pool.apply(spec(false));
    pool.live
        .wait_until("the idle endpoint to get most", |live| {
            live.curl(URL, &[URL; 99]).text().matches("idle").count() >= 85
        });
    assert_eq!(pool.live.get(URL).header("endpoint-load-metrics"), "");
    pool.apply(spec(true));
    assert_ne!(pool.live.get(URL).header("endpoint-load-metrics"), "");
}

#[test]
fn reports_are_fetched_out_of_band_from_envoy_1_39() {
    let spec = |port: u16| {
        let settings = json!({ "outOfBand": { "reportingPeriod": "100ms", "port": port } });
        balancer(json!({ "type": "BackendUtilization", "backendUtilization": settings }))
    };
    let mut old = Harness::with_flags(OLDEST_ENVOY);
    traffic::set_policy(&mut old, spec(1));
    assert!(traffic::warnings(&old).contains("backendUtilization.outOfBand: needs Envoy 1.39"));

    let Some(mut pool) = Pool::start(&[], 1) else {
        return;
    };
    let reporter = Echo::start(pool.live.host, "reporter");
    pool.apply(spec(reporter.address.port()));
    pool.live.wait_until("a call", |_| reporter.requests() > 0);
}

#[test]
fn every_type_honours_the_weights_of_zones() {
    let Some(mut pool) = Pool::start(OLDEST_ENVOY, 3) else {
        return;
    };
    for (index, zone) in ["heavy", "unlisted", "closed"].into_iter().enumerate() {
        let slice = json!({
            "metadata": { "labels": { "kubernetes.io/service-name": "app" } },
            "ports": [{ "port": pool.echoes[index].address.port() }],
            "endpoints": [{ "addresses": [pool.live.alias()], "zone": zone }],
        });
        pool.live
            .harness
            .put(Kind::EndpointSlice, &index.to_string(), slice);
    }
    let zones = json!([{ "zone": "heavy", "weight": 7 }, { "zone": "closed", "weight": 0 }]);
    for spec in all_types() {
        pool.apply(merged(
            spec.clone(),
            balancer(json!({ "zoneAware": { "weightedZones": zones } })),
        ));
        let spread = pool.spread(URL, 200, &[]);
        assert!(
            (1..60).contains(&spread[1]) && spread[2] == 0,
            "{spec}: {spread:?}"
        );
    }
}

#[test]
fn every_type_honours_the_weights_of_backends_in_one_cluster() {
    let Some(mut pool) = Pool::start(&["--compatibility", "envoy-gateway"], 1) else {
        return;
    };
    let harness = &mut pool.live.harness;
    harness.put(
        Kind::Service,
        "other",
        json!({ "spec": { "ports": [{ "port": 80 }] } }),
    );
    let backend = |name: &str, weight: u32| json!({ "name": name, "port": 80, "weight": weight });
    harness.route(
        "app",
        json!({ "backendRefs": [backend("app", 7), backend("other", 1)] }),
    );
    let other = pool.live.echo("other", "1");
    pool.echoes.push(other);
    for spec in all_types() {
        pool.apply(spec.clone());
        let spread = pool.spread(URL, 200, &[]);
        assert!((1..60).contains(&spread[1]), "{spec}: {spread:?}");
    }
    assert_eq!(
        pool.live
            .statistic("httproute/ns/app/rule/0.membership_total"),
        2
    );
}

#[test]
fn a_pod_keeps_traffic_in_its_zone_while_that_has_healthy_endpoints() {
    let Some(mut pool) = Pool::start(OLDEST_ENVOY, 3) else {
        return;
    };
    for (index, zone) in ["a", "b", "b"].into_iter().enumerate() {
        let slice = json!({
            "metadata": { "labels": { "kubernetes.io/service-name": "app" } },
            "ports": [{ "port": pool.echoes[index].address.port() }],
            "endpoints": [{ "addresses": [pool.live.alias()], "zone": zone }],
        });
        pool.live
            .harness
            .put(Kind::EndpointSlice, &index.to_string(), slice);
    }
    let place = |pool: &mut Pool, slice: &str, zone: &str| {
        let pod = json!({ "zone": zone, "targetRef": { "name": POD } });
        let labels = pool.live.harness.frame().blueprint.id.labels();
        let object = json!({ "metadata": { "labels": labels }, "endpoints": [pod] });
        pool.live.harness.put(Kind::EndpointSlice, slice, object);
        pool.live.sync();
    };
    let spread = |pool: &mut Pool, local: Value| {
        let check = json!({
            "type": "HTTP", "http": { "path": "/" },
            "interval": "50ms", "timeout": "30s", "unhealthyThreshold": 1,
        });
        let settings = json!({ "type": "RoundRobin", "zoneAware": { "preferLocal": local } });
        pool.apply(merged(
            balancer(settings),
            json!({ "healthCheck": { "active": check } }),
        ));
        pool.spread(URL, 60, &[])
    };
    let forced = json!({ "minEndpointsThreshold": 3, "force": {} });
    place(&mut pool, "tenant/forged", "a");
    assert_eq!(spread(&mut pool, forced.clone()), [20, 20, 20]);
    place(&mut pool, "proxy", "b");
    assert_eq!(pool.spread(URL, 60, &[]), [0, 30, 30]);
    place(&mut pool, "proxy", "a");
    assert_eq!(pool.spread(URL, 60, &[]), [60, 0, 0]);
    assert_eq!(spread(&mut pool, json!({ "force": {} })), [20, 20, 20]);
    let mut partly = forced.clone();
    partly["percentageEnabled"] = 25.into();
    assert_eq!(spread(&mut pool, partly)[0], 30);

    spread(&mut pool, forced);
    pool.echoes[0].set_status(503);
    pool.live
        .wait_until("the other zone", |live| live.get(URL).status == 200);
    assert_eq!(pool.spread(URL, 60, &[]), [0, 30, 30]);
}
