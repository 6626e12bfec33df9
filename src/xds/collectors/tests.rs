use std::{
    env, fs,
    net::Ipv4Addr,
    process::{Child, Command, Stdio},
    sync::Arc,
    time::{Duration, Instant},
};

use rustls::{ServerConfig, pki_types::PrivateKeyDer};
use serde_json::{Value, json};

use super::testing::Sink;
use crate::{
    api::Kind,
    harness::{Authority, Harness, Live, Tunnel, curl, merged, runtime, to_backend},
    xds::{
        Type,
        testing::{Server, alias},
    },
};

const ENABLED: &[&str] = &["--enable-backend"];

fn otel_log(collector: &Value) -> Value {
    let sink = json!({ "type": "OpenTelemetry", "openTelemetry": collector });
    json!({ "accessLog": { "settings": [{ "sinks": [sink] }] } })
}

/// A collector whose certificate is for `name`. Its CA is in ConfigMap `ca`.
fn with_tls(harness: &mut Harness, host: Ipv4Addr, name: &str) -> Sink {
    let authority = Authority::new("ca");
    let ca = json!({ "data": { "ca.crt": authority.pem } });
    harness.put(Kind::ConfigMap, "ca", ca);
    let identity = authority.issue(name, 1);
    let key = PrivateKeyDer::try_from(identity.key.serialize_der()).unwrap();
    #[expect(deprecated, reason = "it is the one provider that we build")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder = ServerConfig::builder_with_provider(provider);
    let builder = builder.with_safe_default_protocol_versions().unwrap();
    let chain = vec![identity.certificate.der().clone()];
    let config = builder.with_no_client_auth().with_single_cert(chain, key);
    Sink::start(runtime(), host, Some(config.unwrap()))
}

fn trusting_ca() -> Value {
    json!({ "caCertificateRefs": [{ "group": "", "kind": "ConfigMap", "name": "ca" }] })
}

#[test]
fn logs_and_spans_reach_a_backend_by_name_and_over_tls() {
    let flags = [ENABLED, &["--compatibility", "envoy-gateway"]].concat();
    let Some(mut live) = Live::start(Harness::with_flags(&flags)) else {
        return;
    };
    let name = format!("{}.ip.test", live.host.to_string().replace('.', "-"));
    let sink = with_tls(&mut live.harness, live.host, &name);
    let endpoint = json!({ "fqdn": { "hostname": name, "port": sink.address.port() } });
    let backend = json!({ "spec": { "endpoints": [endpoint], "tls": trusting_ca() } });
    live.harness.put(Kind::Backend, "far", backend);
    let collector = json!({ "backendRefs": [to_backend("far")] });
    let tracing = json!({ "tracing": { "provider": collector } });
    live.harness
        .set_telemetry(&merged(otel_log(&collector), tracing));
    live.echo("app", "one");
    assert_eq!(live.harness.gateway_warning(), "");
    let [logs, spans] = ["logs.v1.LogsService", "trace.v1.TraceService"]
        .map(|service| format!("{name}/opentelemetry.proto.collector.{service}/Export"));
    live.wait_until("exports", |live| {
        live.get("http://a.test/app/logged");
        sink.has(&[&logs, &spans, "/app/logged", "k8s.pod.name"])
    });
    for cluster in ["accesslog_otel_0_0", "tracing"] {
        assert!(live.statistic(&format!(r"cluster\.{cluster}\.ssl\.handshake")) > 0);
    }
}

#[test]
fn a_fallback_gets_the_logs_once_a_health_check_fails() {
    let Some(mut live) = Live::start(Harness::with_flags(ENABLED)) else {
        return;
    };
    let (main, spare) = (live.collector("main"), live.collector("spare"));
    let check = json!({ "type": "TCP", "interval": "1s", "unhealthyThreshold": 1 });
    let log = live.file("health", "");
    let events =
        json!({ "healthCheckLog": { "sinks": [{ "type": "File", "file": { "path": log } }] } });
    let collector = json!({
        "backendRefs": [{ "name": "main", "port": 80 }, { "name": "spare", "port": 80, "fallback": true }],
        "backendSettings": { "healthCheck": { "active": check } },
    });
    live.harness
        .set_telemetry(&merged(otel_log(&collector), events));
    live.echo("app", "one");
    let mut tunnel = Tunnel::open(live.address(80), "/app");
    live.wait_until("the first to be used", |live| {
        live.get("http://a.test/app/early");
        main.has(&["/app/early"])
    });
    assert!(!spare.has(&["/app/early"]));

    // Nothing listens on the discard port.
    live.endpoint("main", "main", (live.host, 9).into());
    live.wait_until("the fallback to be used", |live| {
        live.get("http://a.test/app/late");
        spare.has(&["/app/late"])
    });
    assert!(tunnel.is_open());
    live.wait_until("health events", |live| {
        let admin = live.address(19000);
        curl(admin, "http://admin/reopen_logs", &["-X", "POST"]);
        let events = fs::read_to_string(&log).unwrap();
        let after_type = events.split_once("health_checker_type");
        after_type.is_some_and(|(_, rest)| rest.contains("accesslog_otel_0_0/backend/-1"))
    });
}

#[test]
fn a_collector_that_is_missing_or_breaks_disturbs_no_traffic() {
    let mut harness = Harness::with_flags(ENABLED);
    let missing = json!({ "type": "Zipkin", "backendRefs": [to_backend("gone")] });
    let service = json!({ "backendRefs": [{ "name": "logs", "port": 80 }, to_backend("far")] });
    let checked = json!({ "healthCheck": { "active": { "type": "TCP" } } });
    let nameless = json!({ "backendRefs": [to_backend("nameless")], "backendSettings": checked });
    let endpoint = json!({ "fqdn": { "hostname": "nowhere.test", "port": 80 } });
    let spec = json!({ "spec": { "endpoints": [endpoint] } });
    harness.put(Kind::Backend, "nameless", spec);
    let rest = json!({
        "tracing": { "provider": missing },
        "metrics": { "sinks": [{ "openTelemetry": nameless }] },
    });
    harness.set_telemetry(&merged(otel_log(&service), rest));
    let warning = harness.gateway_warning();
    for expected in [
        "tracing.provider.backendRefs[0]: Backend ns/gone does not exist",
        "sinks[0].openTelemetry.backendRefs[0]: Service ns/logs does not exist",
        "sinks[0].openTelemetry.backendRefs[1]: Backend ns/far does not exist",
    ] {
        assert!(warning.contains(expected), "{warning}");
    }
    let Some(mut live) = Live::start(harness) else {
        return;
    };
    live.echo("app", "one");
    let listeners = live.harness.config.revision(Type::Listener);
    let sink = live.collector("logs");
    live.wait_until("the new Service to be used", |live| {
        assert_eq!(live.get("http://a.test/app/found").status, 200);
        sink.has(&["/app/found"])
    });
    let target = (Kind::Service, "logs");
    let validation = merged(trusting_ca(), json!({ "hostname": "logs.test" }));
    let spec = json!({ "validation": validation });
    live.harness
        .policy(Kind::BackendTLSPolicy, "tls", target, spec);
    live.sync();
    assert_eq!(live.get("http://a.test/app").status, 200);
    assert!(
        live.harness
            .gateway_warning()
            .contains("TLS settings are not valid")
    );
    assert_eq!(live.harness.config.revision(Type::Listener), listeners);
}

struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// The rendered sinks and their clusters, with the test's xDS server.
fn bootstrap_with_sinks(harness: &Harness, server: &Server) -> Value {
    let rendered = harness.bootstrap();
    let socket = json!({ "address": server.address.ip(), "port_value": server.address.port() });
    let endpoint = json!({ "endpoint": { "address": { "socket_address": socket } } });
    let xds = json!({
        "name": "xds_cluster",
        "http2_protocol_options": {},
        "load_assignment": { "cluster_name": "xds", "endpoints": [{ "lb_endpoints": [endpoint] }] },
    });
    json!({
        "node": { "id": "test", "cluster": "test" },
        "stats_flush_interval": "0.2s",
        "stats_sinks": rendered["stats_sinks"],
        "dynamic_resources": rendered["dynamic_resources"],
        "static_resources": { "clusters": [rendered["static_resources"]["clusters"][1], xds] },
    })
}

/// A [`Live`] has a bootstrap of its own, and sinks can only be there.
#[test]
fn statistics_reach_a_service_over_tls_through_a_static_cluster() {
    let binaries = env::var_os("TEST_ENVOYS").unwrap_or_default();
    let binaries = env::split_paths(&binaries).filter(|path| path.is_file());
    for (binary, last) in binaries.zip((0..=254).rev()) {
        let [.., high, low] = std::process::id().to_be_bytes();
        let host = Ipv4Addr::new(127, high, low, last);
        let mut harness = Harness::new();
        let sink = with_tls(&mut harness, host, "metrics.test");
        let slice = json!({
            "metadata": { "labels": { "kubernetes.io/service-name": "app" } },
            "ports": [{ "port": sink.address.port() }],
            "endpoints": [{ "addresses": [alias(host)] }],
        });
        harness.put(Kind::EndpointSlice, "app", slice);
        let validation = merged(trusting_ca(), json!({ "hostname": "metrics.test" }));
        let spec = json!({ "validation": validation });
        harness.policy(Kind::BackendTLSPolicy, "tls", (Kind::Service, "app"), spec);
        let collector = json!({ "backendRefs": [{ "name": "app", "port": 80 }] });
        harness.set_telemetry(&json!({ "metrics": { "sinks": [{ "openTelemetry": collector }] } }));

        let mut server = Server::start(runtime(), host);
        let bootstrap = bootstrap_with_sinks(&harness, &server).to_string();
        let mut command = Command::new(binary);
        command.args(["--concurrency", "1", "--disable-hot-restart"]);
        command.args(["--log-level", "error", "--config-yaml", &bootstrap]);
        let mut envoy = Process(command.stdout(Stdio::null()).spawn().unwrap());
        let deadline = Instant::now() + Duration::from_mins(2);
        while !sink.has(&["MetricsService/Export", "server.uptime"]) {
            assert!(envoy.0.try_wait().unwrap().is_none() && Instant::now() < deadline);
            server.exchange(&harness.config);
        }
    }
}
