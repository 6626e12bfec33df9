//! TLS, HTTP/2 and gRPC under the ADS endpoint, and beside it the modules that proxies fetch.
//!
//! Tonic's server is not used, because each of its streams keeps a buffer the size of the largest
//! response that it ever sent, and 16 KiB at the least.

mod admission;
mod modules;
mod requests;

use std::{convert::Infallible, net::IpAddr, sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use http::{Request, Response, StatusCode, header};
use http_body_util::{BodyExt, StreamBody};
use hyper::{body::Incoming, server::conn::http2, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::{net::TcpStream, sync::watch, time::timeout};
use tokio_rustls::TlsAcceptor;
use tonic::{Status, body::Body, metadata::GRPC_CONTENT_TYPE};

use self::{admission::Admission, requests::Budget};
use super::{
    framing,
    gatekeeper::{Gatekeeper, Peer},
    hub::Hub,
    server::Service,
};
use crate::{
    accept::{self, Alarms, Hangup, Port, Seat},
    model::MODULE_PATH,
};

const DELTA_ADS: &str =
    "/envoy.service.discovery.v3.AggregatedDiscoveryService/DeltaAggregatedResources";
const WHOLE_ADS: &str =
    "/envoy.service.discovery.v3.AggregatedDiscoveryService/StreamAggregatedResources";

/// Between pings, for a ping's answer, and for a connection to go without a proved stream.
const TIMEOUT: Duration = Duration::from_secs(10);

/// For each connection. A proxy needs only one at a time.
const MAX_STREAMS: u32 = 4;

/// What a stream may send that has not been read.
const STREAM_WINDOW: u32 = 16 * 1024;

/// h2 closes a connection whose unread small frames would take half of this to keep, at 256 bytes
/// each. A stream's window can be full of such frames, since Envoy answers each of its certificates
/// and route tables in one of about 70 bytes.
const CONNECTION_WINDOW: u32 = 8 * STREAM_WINDOW;

/// The next chunk of a response is made only when less than this waits to be written.
const SEND_BUFFER: usize = 1024;

/// A token has about 1 KiB.
const MAX_HEADERS: u32 = 16 * 1024;

struct Server {
    tls: TlsAcceptor,
    service: Service,
    admission: Admission,
    budget: Arc<Budget>,
    alarms: Alarms,
}

struct Connection {
    server: Arc<Server>,
    client: IpAddr,
    hangup: Hangup,
    proved_streams: watch::Sender<usize>,
}

/// Counts a stream as proved for as long as it lives.
struct Proof(Arc<Connection>);

impl Proof {
    fn new(connection: Arc<Connection>) -> Self {
        connection.proved_streams.send_modify(|count| *count += 1);
        Self(connection)
    }
}

impl Drop for Proof {
    fn drop(&mut self) {
        self.0.proved_streams.send_modify(|count| *count -= 1);
    }
}

/// `port` is a `TcpListener`, or one with limits.
pub async fn serve(
    port: impl Into<Port>,
    tls: TlsAcceptor,
    hub: Arc<Hub>,
    gatekeeper: Arc<dyn Gatekeeper>,
) {
    let port = port.into();
    let server = Arc::new(Server {
        tls,
        service: Service { hub, gatekeeper },
        admission: Admission::new(port.connections, &port.alarms),
        budget: Budget::new(port.request_size, &port.alarms),
        alarms: port.alarms,
    });
    accept::serve_each(port.listener, move |socket, client| {
        let connection = Arc::new(Connection {
            server: server.clone(),
            client,
            hangup: Hangup::default(),
            proved_streams: watch::Sender::new(0),
        });
        async move {
            tokio::select! {
                () = connection.run(socket) => {}
                () = connection.hangup.requested() => {}
            }
        }
    })
    .await;
}

impl Connection {
    async fn run(self: &Arc<Self>, socket: TcpStream) {
        let waiting = self
            .server
            .admission
            .wait_for_seat(self.client, &self.hangup);
        let Some(seat) = self.in_time(waiting).await else {
            return;
        };
        tokio::select! {
            _ = self.speak(socket) => {}
            () = self.until_unwelcome(seat) => {}
        }
    }

    async fn in_time<T>(&self, step: impl Future<Output = T>) -> Option<T> {
        let result = timeout(TIMEOUT, step).await;
        if result.is_err() {
            let what = format_args!("closed a connection of {}: it proved no token", self.client);
            self.server.alarms.ring("xds-unproved-time", what);
        }
        result.ok()
    }

    /// A connection is a stranger's until it has a proved stream, and again when its last one ends.
    async fn until_unwelcome(&self, first_seat: Seat<IpAddr>) {
        let mut streams = self.proved_streams.subscribe();
        let mut next_seat = Some(first_seat);
        while let Some(seat) = next_seat {
            let proved = streams.wait_for(|count| *count > 0);
            if self.in_time(proved).await.is_none() {
                return;
            }
            drop(seat);
            drop(streams.wait_for(|count| *count == 0).await);
            next_seat = self
                .server
                .admission
                .seat_stranger(self.client, &self.hangup);
        }
    }

    async fn speak(self: &Arc<Self>, socket: TcpStream) -> Option<()> {
        let _ = socket.set_nodelay(true);
        let connection = self.clone();
        let handler = service_fn(move |request| {
            // Boxed, so that the stream's task does not keep room for it.
            let answer = Box::pin(connection.clone().answer(request));
            async { Ok::<_, Infallible>(answer.await.unwrap_or_else(Status::into_http)) }
        });
        // Each step is boxed, so that a connection has room only for the one that it is at.
        let http = Box::pin(async {
            let stream = self.server.tls.accept(socket).await.ok()?;
            let mut http = http2::Builder::new(TokioExecutor::new());
            http.timer(TokioTimer::new())
                .keep_alive_interval(TIMEOUT)
                .keep_alive_timeout(TIMEOUT)
                .max_concurrent_streams(MAX_STREAMS)
                .initial_connection_window_size(CONNECTION_WINDOW)
                .initial_stream_window_size(STREAM_WINDOW)
                .max_send_buf_size(SEND_BUFFER)
                .max_header_list_size(MAX_HEADERS);
            Some(Box::pin(
                http.serve_connection(TokioIo::new(stream), handler),
            ))
        });
        let http = http.await?;
        http.await.ok()
    }

    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Result<Response<Body>, Status> {
        let (head, body) = request.into_parts();
        let credentials = head
            .headers
            .get(header::AUTHORIZATION)
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default();
        let token = credentials.trim_start_matches("Bearer ").trim();
        let Server { service, .. } = &*self.server;
        if head.uri.path() == WHOLE_ADS && service.gatekeeper.is_limit_service(token) {
            return Ok(self.serve_limits(body));
        }
        let module = head.uri.path().strip_prefix(MODULE_PATH);
        if head.uri.path() != DELTA_ADS && module.is_none() {
            return Err(Status::unimplemented("only delta ADS is served"));
        }
        // Nothing of the body is read, and no session starts, before the pod has a seat.
        let peer = service.gatekeeper.authenticate(token).await;
        let peer = peer.map_err(|reason| {
            service.hub.meters.refused.inc();
            tracing::debug!(reason, "refused an xDS client");
            Status::unauthenticated(reason)
        })?;
        if let Some(sha256) = module {
            return Ok(self.serve_module(&peer, sha256).await);
        }
        let Some(seats) = self.server.admission.seat_proxy(&peer, &self.hangup) else {
            return Err(Status::resource_exhausted(
                "too many proxies are connected; the installer can raise limits.xdsConnections",
            ));
        };
        let proof = Proof::new(self.clone());
        let budget = self.server.budget.clone();
        let body = body.into_data_stream().boxed();
        let requests = requests::read(body, peer.clone(), budget, self.hangup.clone());
        let items = service.clone().open(peer, requests);
        let body = framing::body(items).map_frame(move |frame| {
            let _end_with_the_stream = (&seats, &proof);
            frame
        });
        Ok(grpc_response(Body::new(body)))
    }

    /// Envoy tries again after an error, and may then reach another replica.
    async fn serve_module(self: Arc<Self>, peer: &Peer, sha256: &str) -> Response<Body> {
        let Some(file) = self.server.service.gatekeeper.module(peer, sha256) else {
            return empty_response(StatusCode::NOT_FOUND);
        };
        let proof = Proof::new(self.clone());
        let Some(seat) = self
            .server
            .admission
            .seat_transfer(peer, &self.hangup)
            .await
        else {
            return empty_response(StatusCode::SERVICE_UNAVAILABLE);
        };
        let frames = modules::frames(file).inspect(move |_| {
            let _end_with_the_stream = (&seat, &proof);
        });
        Response::new(Body::new(StreamBody::new(frames)))
    }

    fn serve_limits(self: Arc<Self>, mut requests: Incoming) -> Response<Body> {
        // They only acknowledge. What the service rejects is in its own log and metrics.
        tokio::spawn(async move { while let Some(Ok(_)) = requests.frame().await {} });
        let responses = self.server.service.hub.limits().responses();
        let proof = Proof::new(self);
        let end = Status::unavailable("try another replica");
        let messages = responses.map(|response| Ok(response.into()));
        let messages = messages.chain(stream::iter([Err(end)]));
        grpc_response(framing::of_messages(messages.inspect(move |_| {
            let _ends_with_the_stream = &proof;
        })))
    }
}

fn empty_response(status: StatusCode) -> Response<Body> {
    let mut response = Response::new(Body::empty());
    *response.status_mut() = status;
    response
}

fn grpc_response(body: Body) -> Response<Body> {
    let mut response = Response::new(body);
    response
        .headers_mut()
        .insert(header::CONTENT_TYPE, GRPC_CONTENT_TYPE);
    response
}
