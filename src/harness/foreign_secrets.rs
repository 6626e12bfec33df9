//! Secrets that refer to an SDS server in the proxy's pod.

use std::{convert::Infallible, path::Path};

use envoy_types::pb::envoy::{
    extensions::transport_sockets::tls::v3::{
        CertificateValidationContext, Secret, TlsCertificate, secret,
    },
    service::discovery::v3::DiscoveryResponse,
};
use futures::{StreamExt, stream};
use http::{Response, header};
use http_body_util::StreamBody;
use hyper::{
    body::{Bytes, Frame},
    server::conn::http2,
    service::service_fn,
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde_json::{Value, json};
use tokio::net::UnixListener;

use super::{Authority, Harness, Live, https, pool::OLDEST_ENVOY, runtime};
use crate::{
    api::Kind,
    envoy::{any, encode, inline},
};

const ENABLED: &[&str] = &["--enable-sds-secret-ref"];

fn reference(url: &str) -> Value {
    // As `echo` leaves them.
    let data = json!({ "url": format!("{url}\n"), "secretName": "default\r\n" });
    json!({ "type": "gateway.envoyproxy.io/sds", "stringData": data })
}

/// Serves one secret, and gives a Secret that refers to it.
fn serve(socket: &Path, content: secret::Type) -> Value {
    let secret = any(&Secret {
        name: "default".into(),
        r#type: Some(content),
    });
    let message = encode(&DiscoveryResponse {
        type_url: secret.type_url.clone(),
        resources: vec![secret],
        ..Default::default()
    });
    let length = u32::try_from(message.len()).unwrap().to_be_bytes();
    let framed = Bytes::from([&[0], &length[..], &message].concat());
    let handler = service_fn(move |request| {
        let first = stream::iter([Ok::<_, Infallible>(Frame::data(framed.clone()))]);
        let rest = stream::once(async move {
            let _open = request;
            std::future::pending().await
        });
        let response = Response::builder().header(header::CONTENT_TYPE, "application/grpc");
        std::future::ready(response.body(StreamBody::new(first.chain(rest))))
    });
    let _context = runtime().enter();
    let listener = UnixListener::bind(socket).unwrap();
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let http = http2::Builder::new(TokioExecutor::new());
            tokio::spawn(http.serve_connection(TokioIo::new(socket), handler.clone()));
        }
    });
    reference(&format!("unix://{}", socket.display()))
}

#[test]
fn it_is_off_by_default_and_reaches_only_a_socket() {
    for (flags, url, expected) in [
        (&[][..], "unix:///run/sds.sock", "features.sdsSecretRef"),
        (ENABLED, "dns:///a.test:443", "url must be"),
        (ENABLED, "unix://a.test/sds", "url must be"),
        (ENABLED, "unix:///a#b", "url must be"),
    ] {
        let mut harness = Harness::with_flags(flags);
        harness.put(Kind::Secret, "tls", reference(url));
        let listener = harness.frame().listener("ns/eg/https").unwrap();
        assert!(
            listener
                .unresolved
                .as_ref()
                .unwrap()
                .message
                .contains(expected)
        );
        assert!(!listener.is_serving() && harness.losses().contains(expected));
    }
}

#[test]
fn a_listener_takes_its_certificate_and_its_clients_ca_from_the_server() {
    let Some(mut live) = Live::start(Harness::with_flags(&[ENABLED, OLDEST_ENVOY].concat())) else {
        return;
    };
    live.echo("app", "one");
    let ca = Authority::new("ours");
    let server = ca.issue("from-sds.test", 1);
    let pair = secret::Type::TlsCertificate(TlsCertificate {
        certificate_chain: Some(inline(&server.certificate.pem())),
        private_key: Some(inline(&server.key.serialize_pem())),
        ..Default::default()
    });
    let trust = secret::Type::ValidationContext(CertificateValidationContext {
        trusted_ca: Some(inline(&ca.pem)),
        ..Default::default()
    });
    for (name, content) in [("tls", pair), ("ca", trust)] {
        let secret = serve(&live.folder.join(name), content);
        live.harness.put(Kind::Secret, name, secret);
    }
    let validation = json!({ "caCertificateRefs": [{ "kind": "Secret", "name": "ca" }] });
    let frontend = json!({ "tls": { "frontend": { "default": { "validation": validation } } } });
    live.harness.listeners(&[https("a", json!({}))], frontend);
    live.sync();
    assert!(live.handshake("a.test", &[]).contains("from-sds.test"));
    let clients = [
        ca.issue("known", 2),
        Authority::new("other").issue("stranger", 2),
    ];
    let status = |client| live.get_as("https://a.test/app", Some(client)).status;
    assert_eq!(clients.each_ref().map(status), [200, 0]);
}
