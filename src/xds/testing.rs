//! For tests: an ADS server in plain text, which speaks to one Envoy only when the test lets it.

use std::{
    convert::Infallible,
    net::{Ipv4Addr, SocketAddr},
    sync::mpsc::{Receiver, Sender, channel},
    time::Duration,
};

use envoy_types::pb::envoy::{
    config::{core::v3::CidrRange, listener::v3::Listener},
    service::discovery::v3::DeltaDiscoveryRequest,
};
use futures::{SinkExt, channel::mpsc};
use http::{Request, header};
use http_body_util::BodyExt;
use hyper::{body::Incoming, server::conn::http2, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::Message;
use tokio::{net::TcpListener, runtime::Handle};
use tonic::metadata::GRPC_CONTENT_TYPE;

use super::{
    config::Config,
    conversation::{Conversation, Step},
    framing,
    resource::Type,
    response::{Named, Response},
    server::Item,
};
use crate::{
    envoy::{Rope, address, encode, number, socket_address},
    model::Rejection,
};

/// A gRPC message starts with a flag and its length.
const PREFIX: usize = 5;

/// The one that Envoy stands for.
pub const POD: &str = "envoy";

const QUIET: Duration = Duration::from_millis(10);

/// No backend may be on loopback. So objects name this reserved address, which is as long when
/// written, and Envoy is sent the real one.
pub fn alias(host: Ipv4Addr) -> Ipv4Addr {
    let [_, b, c, d] = host.octets();
    Ipv4Addr::new(240, b, c, d)
}

pub struct Server {
    pub address: SocketAddr,
    /// What Envoy has rejected, for the test to set aside. While it is `None`, a rejection panics.
    pub culprits: Option<Vec<Rejection>>,
    host: Ipv4Addr,
    requests: Receiver<DeltaDiscoveryRequest>,
    responses: mpsc::Sender<Item>,
    conversation: Conversation,
}

impl Server {
    /// Envoy's listeners are bound to `host` too, so that tests can use the same ports at once.
    pub fn start(runtime: &Handle, host: Ipv4Addr) -> Self {
        let listener = std::net::TcpListener::bind((host, 0)).unwrap();
        listener.set_nonblocking(true).unwrap();
        let (inbox, requests) = channel();
        let (responses, outbox) = mpsc::channel(64);
        let address = listener.local_addr().unwrap();
        runtime.spawn(serve(listener, inbox, outbox));
        Self {
            address,
            culprits: None,
            host,
            requests,
            responses,
            conversation: Conversation::with(POD.into()),
        }
    }

    /// Takes Envoy's requests in, and sends what is due. Returns whether Envoy has taken all.
    pub fn exchange(&mut self, config: &Config) -> bool {
        let mut is_quiet = true;
        while let Ok(request) = self.requests.recv_timeout(QUIET) {
            is_quiet = false;
            if let (Some(error), None) = (&request.error_detail, &self.culprits) {
                panic!("Envoy rejects {}: {}", request.type_url, error.message);
            }
            self.conversation.receive(&request.into());
        }
        let responses = match self.conversation.step(config) {
            Step::Send(responses) => responses,
            Step::SetAside(culprits) => {
                self.culprits = Some(culprits);
                return false;
            }
        };
        is_quiet &= responses.is_empty() && !self.conversation.is_inquiring();
        for mut response in responses {
            if response.r#type == Type::Listener {
                self.bind_to_host(&mut response);
            }
            self.replace_alias(&mut response);
            narrow_loopback(&mut response);
            futures::executor::block_on(self.responses.send(Ok(response))).unwrap();
        }
        is_quiet && self.conversation.stream.is_answered() && !self.conversation.is_inquiring()
    }

    fn replace_alias(&self, response: &mut Response) {
        let [alias, host] = [alias(self.host), self.host].map(|address| address.to_string());
        replace(response, alias.as_bytes(), host.as_bytes());
    }

    fn bind_to_host(&self, response: &mut Response) {
        let mut socket = socket_address(&self.host.to_string(), 0);
        socket.port_specifier = None;
        // Protobuf lays a later message over an earlier one.
        let moved = Listener {
            address: Some(address(socket)),
            ..Default::default()
        };
        for Named { content, .. } in &mut response.resources {
            *content = Rope::new([content.to_vec(), encode(&moved)].concat(), Vec::new());
        }
    }
}

/// Envoy refuses names that resolve to loopback. In tests only 127.0.0.x counts as that, so that a
/// name can lead to a backend.
fn narrow_loopback(response: &mut Response) {
    let [whole, part] = [8, 24].map(|bits| {
        encode(&CidrRange {
            address_prefix: "127.0.0.0".into(),
            prefix_len: number(bits),
        })
    });
    replace(response, &whole, &part);
}

/// `new` is as long as `old`.
fn replace(response: &mut Response, old: &[u8], new: &[u8]) {
    for Named { content, .. } in &mut response.resources {
        let mut bytes = content.to_vec();
        for start in 0..bytes.len() {
            if bytes[start..].starts_with(old) {
                bytes[start..][..new.len()].copy_from_slice(new);
            }
        }
        *content = Rope::new(bytes, Vec::new());
    }
}

async fn serve(
    listener: std::net::TcpListener,
    inbox: Sender<DeltaDiscoveryRequest>,
    outbox: mpsc::Receiver<Item>,
) {
    let listener = TcpListener::from_std(listener).unwrap();
    let (socket, _) = listener.accept().await.unwrap();
    socket.set_nodelay(true).unwrap();
    let outbox = std::sync::Mutex::new(Some(outbox));
    let handler = service_fn(move |request: Request<Incoming>| {
        tokio::spawn(read(request.into_body(), inbox.clone()));
        let outbox = outbox.lock().unwrap().take().expect("one stream");
        let response = http::Response::builder().header(header::CONTENT_TYPE, GRPC_CONTENT_TYPE);
        async { Ok::<_, Infallible>(response.body(framing::body(outbox)).unwrap()) }
    });
    let http = http2::Builder::new(TokioExecutor::new());
    // It ends in an error when the test stops Envoy.
    let _ = http.serve_connection(TokioIo::new(socket), handler).await;
}

async fn read(mut body: Incoming, inbox: Sender<DeltaDiscoveryRequest>) {
    let mut buffer = Vec::new();
    while let Some(Ok(frame)) = body.frame().await {
        buffer.extend(frame.into_data().unwrap_or_default());
        while let Some([_, length @ ..]) = buffer.first_chunk::<PREFIX>()
            && let end = PREFIX + u32::from_be_bytes(*length) as usize
            && let Some(message) = buffer.get(PREFIX..end)
        {
            let _ = inbox.send(DeltaDiscoveryRequest::decode(message).unwrap());
            buffer.drain(..end);
        }
    }
}
