//! Access logs, traces and statistics, as far as their collectors.

use gatewright_e2e::*;

use crate::*;

fn statistic(gateway: &Gateway, name: &str) -> f64 {
    let pod = gateway
        .all("Pod")
        .into_iter()
        .find(api::is_ready)
        .unwrap_or_default();
    let page = http::get(
        text(&pod, &["status", "podIP"]),
        19001,
        "/stats/prometheus",
        &[],
    )
    .body;
    page.lines()
        .filter(|line| name.split(' ').all(|part| line.contains(part)))
        .filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok())
        .sum()
}

#[test]
fn every_supported_envoy_accepts_the_telemetry_and_reaches_its_collectors() {
    let world = World::new("telemetry");
    let collector = |port: u16| json!({ "backendRefs": [{ "name": "echo", "port": port }] });
    let otel = merged(
        collector(81),
        json!({ "headers": [{ "name": "X-Key", "value": "100%" }], "resourceAttributes": { "a": "1", "b": "2" } }),
    );
    let (stdout, remote) = (
        json!({ "type": "File", "file": { "path": "/dev/stdout" } }),
        json!({ "type": "OpenTelemetry", "openTelemetry": otel }),
    );
    let logs = json!([
        { "format": { "type": "Text", "text": "TEXT %RESPONSE_CODE% %REQ_WITHOUT_QUERY(:PATH)%" }, "sinks": [stdout, remote] },
        { "format": { "type": "JSON", "json": { "code": "%RESPONSE_CODE%", "quote\"d": "a: b", "host": "%CEL(request.host)%" } }, "sinks": [stdout, remote] },
    ]);
    let metrics = json!({ "sinks": [{ "type": "OpenTelemetry", "openTelemetry": otel }], "prometheus": { "compression": { "type": "Gzip" } }, "enablePerEndpointStats": true });
    let tracing = json!({ "samplingRate": 100, "tags": { "path": "%REQ(:PATH)%" }, "customTags": { "team": { "type": "Literal", "literal": { "value": "a" } } } });
    let parameters = |image: &str, provider: Value| {
        let telemetry = json!({ "accessLog": { "settings": logs }, "metrics": metrics, "tracing": merged(tracing.clone(), json!({ "provider": provider })) });
        let rest = json!({ "telemetry": telemetry, "logging": { "level": { "default": "warn", "http": "error" } }, "extraArgs": ["--file-flush-interval-msec", "100"], "routingType": "Service" });
        merged(
            deployment(
                json!({ "container": { "image": image, "resources": { "limits": { "memory": "512Mi" } } } }),
            ),
            rest,
        )
    };
    let open_telemetry = merged(
        collector(81),
        json!({ "type": "OpenTelemetry", "openTelemetry": { "resourceAttributes": { "a": "1", "b": "2" } } }),
    );
    let gateway = world.serving(parameters(&envoy_images()[0], open_telemetry.clone()));
    for image in envoy_images() {
        gateway.set_parameters(parameters(&image, open_telemetry.clone()));
        gateway.wait_pods(1, |pod| pod["spec"]["containers"][0]["image"] == image);
        let wait_sent = |statistic_name: &str| {
            wait_until(statistic_name, || {
                gateway.request("/logged?secret").status == 200
                    && statistic(&gateway, statistic_name) > 0.0
            });
        };
        // The echo server stands in for a collector, and logs what it is asked.
        for service in [
            "TraceService/Export",
            "LogsService/Export",
            "MetricsService/Export",
        ] {
            let exports = || {
                api::logs(&world.get("Pod", "echo"))
                    .matches(service)
                    .count()
            };
            let before = exports();
            wait_until(service, || {
                gateway.request("/logged?secret").status == 200 && exports() > before
            });
        }
        let log = api::logs(&gateway.all("Pod")[0]);
        assert!(
            log.contains("TEXT 200 /logged\n")
                && log.contains(r#""quote\"d":"a: b""#)
                && log.contains(r#""host":"test""#),
            "{log}"
        );
        gateway.set_parameters(parameters(
            &image,
            merged(collector(80), json!({ "type": "Zipkin" })),
        ));
        wait_sent("zipkin_spans_sent");
    }
    assert_eq!(world.metric("xds_rejections"), 0.0);
}
