//! A backend for a live Envoy.

use std::{
    convert::Infallible,
    net::{Ipv4Addr, SocketAddr},
    sync::{
        Arc, LazyLock,
        atomic::{AtomicU16, AtomicUsize, Ordering},
    },
    time::Duration,
};

use http::{Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Full};
use hyper::{
    body::{Bytes, Incoming},
    server::conn::{http1, http2},
    service::service_fn,
    upgrade::OnUpgrade,
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde_json::{Map, Value, json};
use tokio::{
    net::{TcpListener, TcpStream},
    runtime::{Builder, Handle},
};

/// It runs on a thread of its own, for all tests.
pub fn runtime() -> &'static Handle {
    static HANDLE: LazyLock<Handle> = LazyLock::new(|| {
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        let handle = runtime.handle().clone();
        std::thread::spawn(move || runtime.block_on(std::future::pending::<()>()));
        handle
    });
    &HANDLE
}

/// Speaks HTTP/1.1 and HTTP/2, and answers with what it saw: its `name`, and the request's
/// `method`, `path`, `protocol`, `headers`, `bodyLength` and `peer`. After an upgrade it sends back
/// what it gets.
///
/// A request's query may ask for a `status`, a `delay` in milliseconds, a `padding` of so many
/// bytes, and a response `header=NAME:VALUE`.
#[derive(Clone)]
pub struct Echo {
    pub address: SocketAddr,
    name: Arc<str>,
    status: Arc<AtomicU16>,
    requests: Arc<AtomicUsize>,
}

impl Echo {
    pub fn start(host: Ipv4Addr, name: &str) -> Self {
        let listener = std::net::TcpListener::bind((host, 0)).unwrap();
        listener.set_nonblocking(true).unwrap();
        let echo = Self {
            address: listener.local_addr().unwrap(),
            name: name.into(),
            status: Arc::new(200.into()),
            requests: Arc::default(),
        };
        runtime().spawn(echo.clone().accept(listener));
        echo
    }

    /// For requests that ask for none.
    pub fn set_status(&self, status: u16) {
        self.status.store(status, Ordering::SeqCst);
    }

    /// How many have begun.
    pub fn requests(&self) -> usize {
        self.requests.load(Ordering::SeqCst)
    }

    async fn accept(self, listener: std::net::TcpListener) {
        let listener = TcpListener::from_std(listener).unwrap();
        while let Ok((socket, peer)) = listener.accept().await {
            tokio::spawn(self.clone().converse(socket, peer));
        }
    }

    async fn converse(self, socket: TcpStream, peer: SocketAddr) -> Option<()> {
        let mut start = [0; 3];
        socket.set_nodelay(true).ok()?;
        socket.peek(&mut start).await.ok()?;
        let handler = service_fn(move |request| self.clone().answer(request, peer));
        let io = TokioIo::new(socket);
        if start == *b"PRI" {
            let mut http = http2::Builder::new(TokioExecutor::new());
            http.enable_connect_protocol();
            http.serve_connection(io, handler).await.ok()
        } else {
            let connection = http1::Builder::new().serve_connection(io, handler);
            connection.with_upgrades().await.ok()
        }
    }

    async fn answer(
        self,
        mut request: Request<Incoming>,
        peer: SocketAddr,
    ) -> Result<Response<Full<Bytes>>, Infallible> {
        self.requests.fetch_add(1, Ordering::SeqCst);
        if let Some(protocol) = request.headers().get(header::UPGRADE).cloned() {
            tokio::spawn(send_back(hyper::upgrade::on(&mut request)));
            let response = Response::builder()
                .status(StatusCode::SWITCHING_PROTOCOLS)
                .header(header::CONNECTION, "upgrade")
                .header(header::UPGRADE, protocol);
            return Ok(response.body(Full::default()).unwrap());
        }
        let (head, body) = request.into_parts();
        let body = body.collect().await.unwrap_or_default().to_bytes();
        let mut headers = Map::new();
        for name in head.headers.keys() {
            let values = head.headers.get_all(name).iter();
            let values: Vec<_> = values.map(|value| value.to_str().unwrap()).collect();
            headers.insert(name.to_string(), values.join(",").into());
        }
        let mut seen = json!({
            "name": *self.name,
            "method": head.method.as_str(),
            "path": head.uri.path_and_query().map(ToString::to_string),
            "protocol": format!("{:?}", head.version),
            "headers": headers,
            "bodyLength": body.len(),
            "peer": peer,
        });
        let mut response = Response::builder()
            .status(self.status.load(Ordering::SeqCst))
            .header(header::CONTENT_TYPE, "application/json");
        let query = head.uri.query().unwrap_or_default();
        for (name, value) in query.split('&').filter_map(|pair| pair.split_once('=')) {
            match name {
                "status" => response = response.status(value),
                "delay" => tokio::time::sleep(Duration::from_millis(value.parse().unwrap())).await,
                "padding" => seen["padding"] = Value::from(" ".repeat(value.parse().unwrap())),
                "header" => {
                    let (name, value) = value.split_once(':').unwrap();
                    let name: header::HeaderName = name.parse().unwrap();
                    response
                        .headers_mut()
                        .unwrap()
                        .insert(name, value.parse().unwrap());
                }
                _ => {}
            }
        }
        Ok(response.body(seen.to_string().into()).unwrap())
    }
}

async fn send_back(upgrade: OnUpgrade) -> Option<u64> {
    let (mut reader, mut writer) = tokio::io::split(TokioIo::new(upgrade.await.ok()?));
    tokio::io::copy(&mut reader, &mut writer).await.ok()
}
