use std::{
    io::{Read, Write},
    net::TcpListener,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
};

use rustls::{ServerConfig, ServerConnection, StreamOwned, pki_types::PrivateKeyDer};

use super::*;
use crate::{
    client::ApiServer,
    controller::{certificates::crypto, outbound::Guard},
    model::{CaBundle, CaEntry},
};

const ENDPOINTS: &str = r#"{"authorization_endpoint":"https://id.test/a","token_endpoint":"https://id.test/t","more":1}"#;

fn guard() -> Guard {
    Guard::from(ApiServer {
        service: vec!["10.96.0.1".parse().unwrap(), "fd00::1".parse().unwrap()],
        endpoints: vec!["192.0.2.1:6443".parse().unwrap()],
    })
}

#[test]
fn the_guard_refuses_loopback_link_local_and_the_api_server_however_they_are_spelt() {
    for (address, is_allowed) in [
        ("127.0.0.1:80", false),
        ("127.9.9.9:443", false),
        ("0.0.0.0:80", false),
        ("[::1]:80", false),
        ("[::]:80", false),
        ("[::ffff:127.0.0.1]:80", false),
        ("169.254.0.9:80", false),
        ("[::ffff:169.254.0.9]:80", false),
        ("[fe80::1]:80", false),
        ("10.96.0.1:443", false),
        ("10.96.0.1:80", false),
        ("[::ffff:10.96.0.1]:443", false),
        ("[fd00::1]:443", false),
        ("192.0.2.1:6443", false),
        ("[::ffff:192.0.2.1]:6443", false),
        ("192.0.2.1:443", true),
        ("10.96.0.2:443", true),
        ("[2001:db8::1]:443", true),
    ] {
        assert_eq!(
            guard().allows(address.parse().unwrap()),
            is_allowed,
            "{address}"
        );
    }
}

/// A server on loopback that gives each connection to `serve`.
struct Provider {
    address: SocketAddr,
    connections: Arc<AtomicUsize>,
}

impl Provider {
    fn start(serve: impl Fn(std::net::TcpStream) + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, connections) = (
            listener.local_addr().unwrap(),
            Arc::new(AtomicUsize::new(0)),
        );
        let counter = connections.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                counter.fetch_add(1, Ordering::SeqCst);
                serve(stream);
            }
        });
        Self {
            address,
            connections,
        }
    }

    fn answering(head: String, body: String) -> Self {
        Self::start(move |stream| answer(stream, &head, &body))
    }

    fn issuer(&self, scheme: &str, host: &str) -> Issuer {
        Issuer {
            namespace: "ns".into(),
            url: format!("{scheme}://{host}:{}/realm", self.address.port()),
            ca: None,
        }
    }

    /// With a guard that allows this server alone.
    async fn ask(&self, issuer: &Issuer) -> Result<LoginEndpoints, String> {
        endpoints(issuer, |address| address == self.address).await
    }
}

fn answer(mut stream: impl Read + Write, head: &str, body: &str) {
    let mut request = [0; 1024];
    if stream.read(&mut request).is_ok() {
        assert!(request.starts_with(b"GET /realm/.well-known/openid-configuration "));
        let length = body.len();
        let _ = write!(
            stream,
            "HTTP/1.1 {head}\r\ncontent-length: {length}\r\n\r\n{body}"
        );
    }
}

#[tokio::test]
async fn a_server_on_loopback_gets_no_connection_by_address_or_by_name() {
    let provider = Provider::answering("200 OK".into(), ENDPOINTS.into());
    let issuers = ["127.0.0.1", "localhost", "127.1", "[::ffff:127.0.0.1]"]
        .map(|host| provider.issuer("http", host));
    for issuer in &issuers {
        let refusal = endpoints(issuer, |address| guard().allows(address))
            .await
            .unwrap_err();
        assert!(refusal.starts_with("it leads to loopback"), "{refusal}");
    }
    assert_eq!(provider.connections.load(Ordering::SeqCst), 0);
    // The control.
    assert_eq!(
        provider.ask(&issuers[1]).await.unwrap().token_endpoint,
        "https://id.test/t"
    );
}

#[tokio::test]
async fn a_redirect_is_not_followed_and_a_bad_answer_is_not_quoted() {
    let other = Provider::answering("200 OK".into(), ENDPOINTS.into());
    let padded = ENDPOINTS.to_owned() + &" ".repeat(MAX_ANSWER);
    for (head, body, error) in [
        (
            format!("302 Found\r\nlocation: http://{}/", other.address),
            "private",
            "it answers 302",
        ),
        ("200 OK".into(), "private", "its answer is not JSON"),
        (
            "200 OK".into(),
            &ENDPOINTS.replace("https://id.test/t", "private"),
            "one of its endpoints is not",
        ),
        ("200 OK".into(), &padded, "its answer is longer than 64 KiB"),
        (
            format!("200 OK\r\nprivate: {}", "a".repeat(4 * MAX_ANSWER)),
            ENDPOINTS,
            "its answer is not HTTP",
        ),
    ] {
        let provider = Provider::answering(head, body.into());
        let is_ours = |address| [provider.address, other.address].contains(&address);
        let refusal = endpoints(&provider.issuer("http", "127.0.0.1"), is_ours)
            .await
            .unwrap_err();
        assert!(
            refusal.starts_with(error) && !refusal.contains("private"),
            "{refusal}"
        );
    }
    assert_eq!(other.connections.load(Ordering::SeqCst), 0);
}

#[tokio::test]
async fn a_server_that_never_finishes_is_given_up() {
    let provider = Provider::start(|mut stream| {
        stream.read_exact(&mut [0]).unwrap();
        write!(stream, "HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\n{{").unwrap();
        let _ = stream.read_to_end(&mut Vec::new());
    });
    let refusal = provider
        .ask(&provider.issuer("http", "127.0.0.1"))
        .await
        .unwrap_err();
    assert_eq!(refusal, "it gave no answer within 5 s");
}

#[tokio::test]
async fn a_certificate_needs_the_backends_ca_and_the_issuers_name() {
    let pair = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
    let key = PrivateKeyDer::Pkcs8(pair.signing_key.serialize_der().into());
    let builder = ServerConfig::builder_with_provider(crypto())
        .with_safe_default_protocol_versions()
        .unwrap();
    let config = Arc::new(
        builder
            .with_no_client_auth()
            .with_single_cert(vec![pair.cert.der().clone()], key)
            .unwrap(),
    );
    let provider = Provider::start(move |stream| {
        let tls = ServerConnection::new(config.clone()).unwrap();
        answer(StreamOwned::new(tls, stream), "200 OK", ENDPOINTS);
    });
    let ca = Arc::new(CaBundle::new(vec![Arc::new(CaEntry::new(
        "",
        pair.cert.pem(),
    ))]));
    for (host, ca, is_trusted) in [
        ("localhost", Some(&ca), true),
        ("127.0.0.1", Some(&ca), false),
        ("localhost", None, false),
    ] {
        let issuer = Issuer {
            ca: ca.cloned(),
            ..provider.issuer("https", host)
        };
        let refusal = provider.ask(&issuer).await.err();
        assert_eq!(
            refusal.is_some_and(|why| why.starts_with("TLS failed")),
            !is_trusted,
            "{host}"
        );
    }
}
