//! TLS, HTTP/2 and gRPC under the ADS endpoint.
//!
//! Tonic's server is not used, because each of its streams keeps a buffer the size of the largest
//! response that it ever sent, and 16 KiB at the least.

use std::{convert::Infallible, sync::Arc, time::Duration};

use http::{Request, Response, header};
use hyper::{body::Incoming, server::conn::http2, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::{
    net::{TcpListener, TcpStream},
    time::timeout,
};
use tokio_rustls::TlsAcceptor;
use tonic::{Status, Streaming, body::Body, codec::BufferSettings, metadata::GRPC_CONTENT_TYPE};
use tonic_prost::ProstDecoder;

use super::{framing, gatekeeper::Gatekeeper, hub::Hub, server::Service};
use crate::accept;

const DELTA_ADS: &str =
    "/envoy.service.discovery.v3.AggregatedDiscoveryService/DeltaAggregatedResources";

/// For a handshake, between pings, and for a ping's answer.
const TIMEOUT: Duration = Duration::from_secs(10);

/// A reconnecting proxy lists every resource that it holds.
const MAX_REQUEST: usize = 64 << 20;

/// Most requests are acknowledgements. The buffer grows for the others.
const USUAL_REQUEST: usize = 256;

/// For each connection. A proxy needs only one at a time.
const MAX_STREAMS: u32 = 4;

pub async fn serve(
    listener: TcpListener,
    tls: TlsAcceptor,
    hub: Arc<Hub>,
    gatekeeper: Arc<dyn Gatekeeper>,
) {
    let service = Service { hub, gatekeeper };
    accept::serve_each(listener, move |socket| {
        connect(socket, tls.clone(), service.clone())
    })
    .await;
}

async fn connect(socket: TcpStream, tls: TlsAcceptor, service: Service) {
    let _ = socket.set_nodelay(true);
    let Ok(Ok(connection)) = timeout(TIMEOUT, tls.accept(socket)).await else {
        return;
    };
    let handler = service_fn(move |request| {
        // Boxed, so that the stream's task does not keep room for it.
        let answer = Box::pin(answer(service.clone(), request));
        async { Ok::<_, Infallible>(answer.await.unwrap_or_else(Status::into_http)) }
    });
    let mut http = http2::Builder::new(TokioExecutor::new());
    http.timer(TokioTimer::new())
        .keep_alive_interval(TIMEOUT)
        .keep_alive_timeout(TIMEOUT)
        .max_concurrent_streams(MAX_STREAMS);
    // In a task of its own, which frees the handshake's state.
    tokio::spawn(http.serve_connection(TokioIo::new(connection), handler));
}

async fn answer(service: Service, request: Request<Incoming>) -> Result<Response<Body>, Status> {
    let (head, body) = request.into_parts();
    if head.uri.path() != DELTA_ADS {
        return Err(Status::unimplemented("only delta ADS is served"));
    }
    let credentials = head
        .headers
        .get(header::AUTHORIZATION)
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default();
    let decoder = ProstDecoder::new(BufferSettings::new(USUAL_REQUEST, USUAL_REQUEST));
    let requests = Streaming::new_request(decoder, body, None, Some(MAX_REQUEST));
    let items = service
        .open(credentials.trim_start_matches("Bearer ").trim(), requests)
        .await?;
    let mut response = Response::new(framing::body(items));
    response
        .headers_mut()
        .insert(header::CONTENT_TYPE, GRPC_CONTENT_TYPE);
    Ok(response)
}
