use std::{convert::Infallible, net::TcpListener};

use http::{Request, Response};
use http_body_util::Empty;
use hyper::{
    body::{Bytes, Incoming},
    server::conn::http2,
    service::service_fn,
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde_json::json;

use super::*;
use crate::harness::{
    Tunnel, certificate,
    pool::{OLDEST_ENVOY, Pool},
    runtime,
};

const URL: &str = "http://a.test/app";

fn mark_port(pool: &mut Pool, service: &str, protocol: Option<&str>) {
    let ports = json!([{ "port": 80, "appProtocol": protocol }]);
    let harness = &mut pool.live.harness;
    harness.put(
        Kind::Service,
        service,
        json!({ "spec": { "ports": ports } }),
    );
    pool.live.sync();
}

#[test]
fn a_backend_can_be_spoken_to_as_the_client_speaks() {
    let Some(mut pool) = Pool::start(&[], 1) else {
        return;
    };
    let versions = |pool: &Pool| {
        ["--http1.1", "--http2-prior-knowledge"]
            .map(|version| pool.live.curl(URL, &[version]).json()["protocol"].clone())
    };
    assert_eq!(versions(&pool), ["HTTP/1.1", "HTTP/1.1"]);
    mark_port(&mut pool, "app", Some("kubernetes.io/h2c"));
    assert_eq!(versions(&pool), ["HTTP/2.0", "HTTP/2.0"]);
    pool.apply(Fields::example());
    assert_eq!(versions(&pool), ["HTTP/1.1", "HTTP/2.0"]);
}

#[test]
fn a_backend_is_told_the_windows() {
    let Some(mut pool) = Pool::start(&[], 0) else {
        return;
    };
    let (listener, address) = pool.listen();
    pool.live.endpoint("app", "raw", address);
    mark_port(&mut pool, "app", Some("kubernetes.io/h2c"));
    let larger =
        json!({ "initialStreamWindowSize": "128Ki", "initialConnectionWindowSize": "2Mi" });
    for (http2, stream, connection) in [
        (json!({}), 1_u32 << 16, 1_u32 << 20),
        (larger, 1 << 17, 1 << 21),
    ] {
        let timeout = json!({ "http": { "requestTimeout": "500ms" } });
        pool.apply(json!({ "timeout": timeout, "http2": http2 }));
        assert_eq!(pool.live.get(URL).status, 504);
        // The connection's window is raised from the protocol's own, after the settings.
        let heard = pool.overhear(&listener, &(connection - 65_535).to_be_bytes());
        let setting = [&[0, 4], &stream.to_be_bytes()[..]].concat();
        assert!(heard.windows(6).any(|bytes| bytes == setting));
    }
}

#[test]
fn a_tls_backend_gets_http2_by_alpn_but_its_websockets_do_not() {
    let Some(mut pool) = Pool::start(OLDEST_ENVOY, 1) else {
        return;
    };
    // The Gateway's own HTTPS listener offers HTTP/2, and takes no WebSocket over it.
    mark_port(&mut pool, "secure", None);
    let harness = &mut pool.live.harness;
    let ca = &certificate()["stringData"]["tls.crt"];
    harness.put(Kind::ConfigMap, "ca", json!({ "data": { "ca.crt": ca } }));
    let references = json!([{ "group": "", "kind": "ConfigMap", "name": "ca" }]);
    let validation = json!({ "hostname": "a.test", "caCertificateRefs": references });
    let targets = json!([{ "group": "", "kind": "Service", "name": "secure" }]);
    let policy = json!({ "targetRefs": targets, "validation": validation });
    harness.put(Kind::BackendTLSPolicy, "tls", json!({ "spec": policy }));
    let path = json!({ "type": "ReplaceFullPath", "replaceFullPath": "/app" });
    let rule = json!({
        "backendRefs": [{ "name": "secure", "port": 80 }],
        "filters": [{ "type": "URLRewrite", "urlRewrite": { "path": path } }],
    });
    harness.route("secure", rule);
    pool.live
        .endpoint("secure", "secure", pool.live.address(443));

    let connections = |pool: &Pool| {
        [1, 2].map(|version| {
            pool.live
                .statistic(&format!("ns/secure.*upstream_cx_http{version}_total"))
        })
    };
    pool.send("http://a.test/secure", 1, &[]);
    assert_eq!(connections(&pool), [0, 1]);
    assert!(Tunnel::open(pool.live.address(80), "/secure").is_open());
    pool.send("http://a.test/secure", 1, &[]);
    assert_eq!(connections(&pool), [1, 1]);

    // Every Envoy takes a PROXY header before a negotiated version.
    pool.apply(json!({ "proxyProtocol": { "version": "V2" } }));
    let socket = pool
        .live
        .harness
        .envoy()
        .cluster_of("secure")
        .transport_socket
        .clone();
    assert!(socket.unwrap().name.ends_with("proxy_protocol"));
}

/// Speaks only HTTP/2, and takes WebSockets over it.
async fn serve_only_http2(listener: TcpListener) {
    let answer = |request: Request<Incoming>| async move {
        tokio::spawn(async move {
            let stream = TokioIo::new(hyper::upgrade::on(request).await.ok()?);
            let (mut reader, mut writer) = tokio::io::split(stream);
            tokio::io::copy(&mut reader, &mut writer).await.ok()
        });
        Ok::<_, Infallible>(Response::new(Empty::<Bytes>::new()))
    };
    listener.set_nonblocking(true).unwrap();
    let listener = tokio::net::TcpListener::from_std(listener).unwrap();
    while let Ok((socket, _)) = listener.accept().await {
        let mut http = http2::Builder::new(TokioExecutor::new());
        http.enable_connect_protocol();
        tokio::spawn(http.serve_connection(TokioIo::new(socket), service_fn(answer)));
    }
}

#[test]
fn a_websocket_reaches_an_h2c_port_in_whichever_version_it_takes() {
    for flags in [OLDEST_ENVOY, &["--compatibility", "envoy-gateway"]] {
        let Some(mut pool) = Pool::start(flags, 0) else {
            return;
        };
        mark_port(&mut pool, "app", Some("kubernetes.io/h2c"));
        let gateway = pool.live.address(80);

        // The Gateway's own listener speaks both versions, and takes WebSockets over HTTP/1.1.
        mark_port(&mut pool, "inner", None);
        pool.live.echo("inner", "inner");
        let to_inner = json!({ "backendRefs": [{ "name": "inner", "port": 80 }] });
        pool.live.harness.route("inner", to_inner);
        let path = json!({ "type": "ReplacePrefixMatch", "replacePrefixMatch": "/inner" });
        let filters = json!([{ "type": "URLRewrite", "urlRewrite": { "path": path } }]);
        pool.live
            .harness
            .route("app", json!({ "filters": filters }));
        pool.live.endpoint("app", "endpoint", gateway);
        assert!(Tunnel::open(gateway, "/app").is_open());
        assert_eq!(pool.live.statistic("ns/app.*upstream_cx_http2_total"), 0);
        pool.send(URL, 1, &[]);
        assert_eq!(pool.live.statistic("ns/app.*upstream_cx_http2_total"), 1);

        let (listener, address) = pool.listen();
        runtime().spawn(serve_only_http2(listener));
        pool.live.endpoint("app", "endpoint", address);
        pool.apply(json!({ "admissionControl": { "minRequestRate": 100 } }));
        assert!(Tunnel::open(gateway, "/app").is_open());
        assert!(pool.live.statistic("admission_control.rq_success") > 0);
    }
}
