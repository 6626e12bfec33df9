//! TLS, HTTP/2 and gRPC under the ADS endpoint.
//!
//! The generated server is not used, because its buffers cannot be sized: it holds 16 KiB for each
//! proxy, whose messages are mostly acknowledgements of a few bytes.

use std::{convert::Infallible, sync::Arc, time::Duration};

use envoy_types::pb::envoy::service::discovery::v3::{DeltaDiscoveryRequest, DeltaDiscoveryResponse};
use hyper::{server::conn::http2, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::{
    net::{TcpListener, TcpStream},
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;
use tonic::{
    Status,
    codec::{BufferSettings, Codec},
    server::Grpc,
};
use tonic_prost::{ProstDecoder, ProstEncoder};

use super::server::{Gatekeeper, Hub, Service};

const DELTA_ADS: &str = "/envoy.service.discovery.v3.AggregatedDiscoveryService/DeltaAggregatedResources";

/// For a handshake, between pings, and for a ping's answer.
const PATIENCE: Duration = Duration::from_secs(10);

/// A reconnecting proxy lists every resource that it holds.
const MAX_REQUEST: usize = 64 << 20;

struct SmallBuffers;

impl SmallBuffers {
    /// They grow when they must.
    fn settings() -> BufferSettings {
        BufferSettings::new(256, 32 << 10)
    }
}

impl Codec for SmallBuffers {
    type Encode = DeltaDiscoveryResponse;
    type Decode = DeltaDiscoveryRequest;
    type Encoder = ProstEncoder<Self::Encode>;
    type Decoder = ProstDecoder<Self::Decode>;

    fn encoder(&mut self) -> Self::Encoder {
        ProstEncoder::new(Self::settings())
    }

    fn decoder(&mut self) -> Self::Decoder {
        ProstDecoder::new(Self::settings())
    }
}

pub async fn serve(listener: TcpListener, tls: TlsAcceptor, hub: Arc<Hub>, gatekeeper: Arc<dyn Gatekeeper>) {
    let service = Service { hub, gatekeeper };
    loop {
        match listener.accept().await {
            Ok((socket, _)) => drop(tokio::spawn(connect(socket, tls.clone(), service.clone()))),
            // Out of descriptors, most likely.
            Err(_) => sleep(Duration::from_millis(100)).await,
        }
    }
}

async fn connect(socket: TcpStream, tls: TlsAcceptor, service: Service) {
    let _ = socket.set_nodelay(true);
    let Ok(Ok(connection)) = timeout(PATIENCE, tls.accept(socket)).await else { return };
    let answer = service_fn(move |request: http::Request<hyper::body::Incoming>| {
        let service = service.clone();
        async move {
            Ok::<_, Infallible>(if request.uri().path() == DELTA_ADS {
                // Boxed, so that the stream's task does not keep room for it.
                Box::pin(Grpc::new(SmallBuffers).max_decoding_message_size(MAX_REQUEST).streaming(service, request)).await
            } else {
                Status::unimplemented("only delta ADS is served").into_http()
            })
        }
    });
    let mut http = http2::Builder::new(TokioExecutor::new());
    http.timer(TokioTimer::new()).keep_alive_interval(PATIENCE).keep_alive_timeout(PATIENCE).max_concurrent_streams(4);
    // In a task of its own, which frees the handshake's state.
    tokio::spawn(http.serve_connection(TokioIo::new(connection), answer));
}
