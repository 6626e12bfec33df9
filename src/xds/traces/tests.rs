use serde_json::{Value, json};

use crate::harness::{Harness, Live, merged, security::all_images};

const APP: &str = "http://a.test/app";

fn tracing(provider: Value, rest: Value) -> Value {
    let target = json!({
        "backendRefs": [{ "name": "spans", "port": 80 }],
        "backendSettings": { "tcpKeepalive": {} },
    });
    json!({ "tracing": merged(json!({ "provider": merged(target, provider) }), rest) })
}

#[test]
fn datadog_gets_spans() {
    let Some(mut live) = Live::start(Harness::new()) else {
        return;
    };
    let agent = live.collector("spans");
    let tags = json!({ "tags": { "team": "the-shop" } });
    live.harness
        .set_telemetry(&tracing(json!({ "type": "Datadog" }), tags));
    live.harness.envoy();
    live.echo("app", "one");
    assert!(live.get(APP).json()["headers"]["x-datadog-trace-id"].is_string());
    live.wait_until("spans", |_| {
        agent.has(&["/traces", "spans.ns.svc.cluster.local", "eg.ns", "the-shop"])
    });
}

#[test]
fn a_sampler_decides_in_place_of_the_rate() {
    let [oldest, ..] = all_images();
    let Some(mut live) = Live::start(Harness::with_flags(&["--proxy-image", &oldest])) else {
        return;
    };
    live.collector("spans");
    live.echo("app", "one");
    let none = json!({ "numerator": 0 });
    // With no parent, a sampled one, and one that is not.
    for (r#type, share, expected) in [
        ("AlwaysOn", &Value::Null, [true, true, true]),
        ("AlwaysOff", &Value::Null, [false, false, false]),
        ("TraceIdRatio", &Value::Null, [true, true, true]),
        ("TraceIdRatio", &none, [false, false, false]),
        ("ParentBasedAlwaysOn", &Value::Null, [true, true, false]),
        ("ParentBasedAlwaysOff", &Value::Null, [false, true, false]),
        ("ParentBasedTraceIdRatio", &none, [false, true, false]),
    ] {
        let sampler = json!({ "type": r#type, "samplingPercentage": share });
        let provider = json!({ "openTelemetry": { "sampler": sampler } });
        live.harness
            .set_telemetry(&tracing(provider, json!({ "samplingRate": 0 })));
        live.sync();
        let is_sampled = |flags: Option<&str>| {
            let ids = "0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331";
            let parent = flags.map_or("x-none: 1".into(), |it| {
                format!("traceparent: 00-{ids}-{it}")
            });
            let seen = live.curl(APP, &["-H", &parent]).json();
            seen["headers"]["traceparent"]
                .as_str()
                .unwrap()
                .ends_with("-01")
        };
        let seen = [None, Some("01"), Some("00")].map(is_sampled);
        assert_eq!(seen, expected, "{sampler}");
    }
    live.harness.envoy();
}

#[test]
fn a_request_id_has_the_part_in_sampling_that_it_is_given() {
    let Some(mut live) = Live::start(Harness::new()) else {
        return;
    };
    live.collector("spans");
    live.echo("app", "one");
    // A UUID's version is 4, and Envoy makes it 9 in a request that it traces. Without sampling by
    // ID, it traces all.
    for (action, rate, version, sampled) in [
        ("PackAndSample", 100, "9", "1"),
        ("Sample", 100, "4", "1"),
        ("Sample", 0, "4", "0"),
        ("Pack", 0, "4", "1"),
        ("Disable", 0, "4", "1"),
    ] {
        let id = json!({ "requestID": { "tracing": action } });
        let zipkin = tracing(json!({ "type": "Zipkin" }), json!({ "samplingRate": rate }));
        live.harness.set_telemetry(&merged(zipkin, id));
        live.sync();
        let seen = live.get(APP).json();
        let header = |name: &str| seen["headers"][name].as_str().unwrap();
        let found = (&header("x-request-id")[14..15], header("x-b3-sampled"));
        assert_eq!(found, (version, sampled), "{action}");
    }
    live.harness.envoy();
}

#[test]
fn span_names_are_as_released_unless_they_are_envoy_gateways() {
    for (mode, expected) in [("none", ["s", "c"]), ("envoy-gateway", ["c", "s"])] {
        let mut harness = Harness::with_flags(&["--compatibility", mode]);
        let provider = json!({ "host": "a.test" });
        let names = json!({ "client": "c", "server": "s" });
        harness.set_telemetry(&json!({ "tracing": { "provider": provider, "spanName": names } }));
        let built = harness.envoy().manager(80).tracing.unwrap();
        assert_eq!([built.operation, built.upstream_operation], expected);
    }
}
