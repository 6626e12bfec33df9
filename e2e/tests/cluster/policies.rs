//! Envoy Gateway's policies: the ones that we act on, and the ones that close a route.

use std::io::Write;

use gatewright_e2e::*;

use crate::*;

const LOCKED: &str = "gatewright.dev/Locked";

#[test]
fn a_policy_that_we_cannot_enforce_closes_its_target_until_it_is_waived() {
    let world = World::uninstalled("closed");
    world.backend("echo");
    let gateway = world.gateway("eg");
    world.apply("Secret", "tls", certificate("tls.test"));
    gateway.set_parameters(json!({}));
    gateway.apply(json!({ "spec": { "listeners": [http_listener("http", 80), https("tls", "tls.test"), { "name": "tcp", "protocol": "TCP", "port": 81 }] } }));
    gateway.route("echo", json!({}));
    gateway.route("admin", json!({ "hostnames": ["admin.test"] }));
    world.apply("TCPRoute", "tcp", json!({ "spec": { "parentRefs": [{ "name": "eg" }], "rules": [{ "backendRefs": to("echo") }] } }));
    world.apply(
        "SecurityPolicy",
        "login",
        json!({ "spec": { "targetRef": target("HTTPRoute", "admin"), "fromTheFuture": {} } }),
    );
    world.install(json!({}));
    wait_until("the first answer", || {
        let status = gateway.request("admin.test/").status;
        assert_ne!(status, 200, "served without its login");
        status == 500
    });
    gateway.wait_serving();
    let address = gateway.address();
    assert!(
        gateway
            .wait_entry("HTTPRoute", "admin", LOCKED, "UnsupportedPolicy")
            .contains(&format!("SecurityPolicy/{}/login", world.ns))
    );
    gateway.wait_entry("HTTPRoute", "admin", "Accepted", "Accepted");
    gateway.annotate(
        "waive-policies",
        Some(&format!("SecurityPolicy/{}/login", world.ns)),
    );
    gateway.wait_status("admin.test/", 200);

    world.apply(
        "EnvoyExtensionPolicy",
        "wasm",
        json!({ "spec": { "targetSelectors": [{ "kind": "HTTPRoute", "matchLabels": { "guard": "yes" } }] } }),
    );
    world.patch(
        "HTTPRoute",
        "admin",
        json!({ "metadata": { "labels": { "guard": "yes" } } }),
    );
    gateway.wait_status("admin.test/", 500);

    let listener = |name: &str| {
        json!([merged(
            target("Gateway", "eg"),
            json!({ "sectionName": name })
        )])
    };
    assert_eq!(
        (
            curl(&address, "tls.test"),
            http::get(&address, 81, "/", &[]).status
        ),
        ("200".into(), 200)
    );
    world.apply(
        "ClientTrafficPolicy",
        "mtls",
        json!({ "spec": { "targetRefs": listener("tls"), "tls": { "clientValidation": { "optional": false } } } }),
    );
    world.apply(
        "SecurityPolicy",
        "allowlist",
        json!({ "spec": { "targetRefs": listener("tcp") } }),
    );
    wait_until("both listeners to close", || {
        curl(&address, "tls.test") == "000" && http::get(&address, 81, "/", &[]).status == 0
    });
    wait_until("the listener's status", || {
        text(
            condition(&gateway.get()["status"]["listeners"][1], LOCKED),
            &["message"],
        )
        .contains("ClientTrafficPolicy")
    });
    world.while_stopped(|| ());
    world.wait_renewals(2);
    assert_eq!(
        (
            gateway.address(),
            gateway.request("/").status,
            gateway.request("admin.test/").status
        ),
        (address, 200, 500)
    );
}

#[test]
fn a_client_traffic_policy_fits_the_proxy_behind_a_load_balancer() {
    let world = World::new("client");
    let format =
        json!({ "type": "Text", "text": "CLIENT %DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%" });
    let log = json!({ "settings": [{ "format": format, "sinks": [{ "type": "File", "file": { "path": "/dev/stdout" } }] }] });
    let gateway = world.serving(json!({ "telemetry": { "accessLog": log }, "extraArgs": ["--file-flush-interval-msec", "100"] }));
    let address = gateway.address();
    let set = |name: &str, spec| {
        drop(world.apply(
            "ClientTrafficPolicy",
            name,
            json!({ "spec": merged(json!({ "targetRefs": [target("Gateway", "eg")] }), spec) }),
        ));
    };
    let wait_client = |client: &str, headers: &[&str]| {
        wait_until(client, || {
            http::get(&address, 80, "/", headers).status == 200
                && api::logs(&gateway.all("Pod")[0]).contains(&format!("CLIENT {client}\n"))
        });
    };
    let proxied = || {
        let mut connection = http::Connection::open(&address, 80).unwrap();
        connection
            .0
            .get_mut()
            .write_all(b"PROXY TCP4 192.0.2.9 192.0.2.1 1 80\r\n")
            .unwrap();
        connection.get("/", &[]).unwrap_or_default().json()["headers"]["X-Forwarded-For"][0]
            == "192.0.2.9"
    };
    set("edge", json!({ "enableProxyProtocol": true }));
    wait_until("the PROXY protocol to be required", || {
        proxied() && gateway.request("/").status == 0
    });
    set("edge", json!({ "proxyProtocol": { "optional": true } }));
    wait_until("it to be optional", || {
        proxied() && gateway.request("/").status == 200
    });

    let chain = ["X-Forwarded-For: 192.0.2.1, 192.0.2.2, 192.0.2.3"];
    set(
        "edge",
        json!({ "clientIPDetection": { "xForwardedFor": { "numTrustedHops": 2 } } }),
    );
    wait_client("192.0.2.2", &chain);
    set(
        "edge",
        json!({ "clientIPDetection": { "xForwardedFor": { "trustedCIDRs": ["10.0.0.0/8", "192.0.2.2/31"] } } }),
    );
    wait_client("192.0.2.1", &chain);
    set(
        "edge",
        json!({ "clientIPDetection": { "customHeader": { "name": "x-client", "failClosed": true } } }),
    );
    wait_client("192.0.2.7", &["X-Client: 192.0.2.7"]);
    assert_eq!(gateway.request("/").status, 403);

    set(
        "edge",
        json!({
            "healthCheck": { "path": "/lb-health" },
            "headers": { "earlyRequestHeaders": { "set": [{ "name": "x-early", "value": "5%" }], "remove": ["x-secret"], "removeOnMatch": [{ "type": "Prefix", "value": "x-internal" }] } },
            "path": { "disableMergeSlashes": true, "escapedSlashesAction": "KeepUnchanged" },
            "timeout": { "http": { "requestHeadersReceivedTimeout": "2s" } },
            "connection": { "bufferLimit": "4Ki" },
            "fromTheFuture": {},
        }),
    );
    wait_until("the health check", || {
        Some(gateway.request("/lb-health"))
            .is_some_and(|answer| answer.status == 200 && answer.body.is_empty())
    });
    let seen = http::get(
        &address,
        80,
        "/a//b%2Fc",
        &["X-Secret: 1", "X-Internal-Role: 1"],
    )
    .json();
    assert_eq!(
        (&seen["path"], &seen["headers"]["X-Early"][0]),
        (&json!("/a//b%2Fc"), &json!("5%"))
    );
    assert!(seen["headers"]["X-Secret"].is_null() && seen["headers"]["X-Internal-Role"].is_null());
    let mut stalled = http::Connection::open(&address, 80).unwrap();
    stalled
        .0
        .get_mut()
        .write_all(b"GET / HTTP/1.1\r\nHost: test\r\n")
        .unwrap();
    let mut answer = String::new();
    std::io::BufRead::read_line(&mut stalled.0, &mut answer).unwrap();
    assert!(answer.contains("408"), "{answer}");
    assert!(
        gateway
            .wait_entry(
                "ClientTrafficPolicy",
                "edge",
                "gatewright.dev/Warning",
                "UnsupportedField"
            )
            .ends_with("spec.fromTheFuture")
    );

    // The older of two policies wins, and a listener's wins over the Gateway's.
    set("later", json!({ "healthCheck": { "path": "/later" } }));
    gateway.wait_entry("ClientTrafficPolicy", "later", "Accepted", "Conflicted");
    set(
        "later",
        json!({ "targetRefs": [merged(target("Gateway", "eg"), json!({ "sectionName": "http" }))] }),
    );
    gateway.wait_backend("/lb-health", "echo");
    assert_eq!(world.metric("xds_rejections"), 0.0);
}

#[test]
fn a_backend_traffic_policy_sets_timeouts_and_retries() {
    let world = World::new("backend");
    let gateway = world.serving(json!({}));
    let set = |name: &str, on: Value, spec| {
        drop(world.apply(
            "BackendTrafficPolicy",
            name,
            json!({ "spec": merged(json!({ "targetRefs": [on] }), spec) }),
        ));
    };
    let timeout = |limit: &str| json!({ "timeout": { "http": { "requestTimeout": limit } } });
    set("all", target("Gateway", "eg"), timeout("1s"));
    gateway.wait_status("/?delay=2s", 504);
    // A route's policy replaces the Gateway's, unless it asks to be merged.
    let retry = json!({ "retry": { "numRetries": 3, "retryOn": { "httpStatusCodes": [502] }, "perRetry": { "backOff": { "baseInterval": "10ms" } } }, "fromTheFuture": {} });
    set("route", target("HTTPRoute", "echo"), retry.clone());
    gateway.wait_status("/?delay=2s", 200);
    let flaky = |id: &str, failures: u32| {
        gateway
            .request(&format!(
                "/retry/x?uuid={id}&responseCode=502&succeedAfter={failures}"
            ))
            .status
    };
    assert_eq!((flaky("a", 3), flaky("b", 4)), (200, 502));
    assert!(
        gateway
            .wait_entry(
                "BackendTrafficPolicy",
                "route",
                "gatewright.dev/Warning",
                "UnsupportedField"
            )
            .contains("spec.fromTheFuture")
    );
    set(
        "route",
        target("HTTPRoute", "echo"),
        merged(retry, json!({ "mergeType": "StrategicMerge" })),
    );
    gateway.wait_status("/?delay=2s", 504);
    // Longer than Envoy's own default of 15 s.
    set("route", target("HTTPRoute", "echo"), timeout("0s"));
    gateway.wait_status("/?delay=2s", 200);
    assert_eq!(gateway.request("/?delay=16s").status, 200);

    set(
        "route",
        target("HTTPRoute", "echo"),
        json!({ "retry": { "numRetries": 5_000_000_000_u64 } }),
    );
    assert!(
        gateway
            .wait_entry("BackendTrafficPolicy", "route", "Accepted", "Invalid")
            .contains("spec.retry.numRetries")
    );
    gateway.wait_status("/?delay=2s", 504);
}
