//! A stream's requests from the body of a gRPC call, within the port's budget of memory.
//!
//! Tonic's own reader would keep, for each stream, a buffer the size of its largest request.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError, Weak},
    time::Duration,
};

use envoy_types::pb::envoy::service::discovery::v3::DeltaDiscoveryRequest;
use futures::{SinkExt, Stream, StreamExt, channel::mpsc};
use http_body_util::BodyExt;
use hyper::body::{Bytes, Incoming};
use tokio::{
    sync::{Mutex as AsyncMutex, Semaphore},
    task::JoinSet,
    time::timeout,
};
use tonic::Status;

use super::decoding::decode;
use crate::{
    accept::{Alarms, Hangup},
    model::ProxyId,
    xds::gatekeeper::Peer,
};

/// A gRPC message starts with a flag for compression, and its length in four bytes.
const PREFIX_LENGTH: usize = 5;

/// Most requests are acknowledgements. Those up to this size never wait for another stream.
const SMALL_REQUEST: usize = 4096;

/// How many larger ones are held at once, of which one for each proxy.
const LARGE_REQUESTS: usize = 4;

/// From when a large request's turn has come until its stream has taken it.
const TIMEOUT: Duration = Duration::from_secs(10);

type Item = Result<Box<DeltaDiscoveryRequest>, Status>;

pub struct Budget {
    request_size: usize,
    large_requests: Semaphore,
    proxy_turns: Mutex<HashMap<ProxyId, Weak<AsyncMutex<()>>>>,
    alarms: Alarms,
}

impl Budget {
    pub fn new(request_size: usize, alarms: &Alarms) -> Arc<Self> {
        Arc::new(Self {
            request_size,
            large_requests: Semaphore::new(LARGE_REQUESTS),
            proxy_turns: Mutex::default(),
            alarms: alarms.clone(),
        })
    }

    fn turn_of(&self, proxy: &ProxyId) -> Arc<AsyncMutex<()>> {
        let mut turns = self
            .proxy_turns
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        turns.retain(|_, turn| turn.strong_count() > 0);
        let turn = turns.get(proxy).and_then(Weak::upgrade).unwrap_or_default();
        turns.insert(proxy.clone(), Arc::downgrade(&turn));
        turn
    }
}

pub fn read(
    body: Incoming,
    peer: Peer,
    budget: Arc<Budget>,
    hangup: Hangup,
) -> impl Stream<Item = Result<DeltaDiscoveryRequest, Status>> {
    let (outbox, items) = mpsc::channel(0);
    let reader = Reader {
        body,
        unread: Bytes::new(),
        peer,
        budget,
        hangup,
        outbox,
    };
    // In a task of its own, so that its deadline passes even while the stream waits to send.
    let mut task = JoinSet::new();
    task.spawn(reader.run());

    items.map(move |item: Item| {
        let _ends_with_the_stream = &task;
        item.map(|request| *request)
    })
}

struct Reader {
    body: Incoming,
    /// The rest of the last frame.
    unread: Bytes,
    peer: Peer,
    budget: Arc<Budget>,
    hangup: Hangup,
    outbox: mpsc::Sender<Item>,
}

impl Reader {
    async fn run(mut self) {
        if let Err(status) = self.forward_all().await {
            let _ = self.outbox.send(Err(status)).await;
        }
    }

    async fn forward_all(&mut self) -> Result<(), Status> {
        while let Some(prefix) = self.take(PREFIX_LENGTH).await? {
            let [0, a, b, c, d] = prefix[..] else {
                return Err(Status::unimplemented("a request may not be compressed"));
            };
            let length = u32::from_be_bytes([a, b, c, d]) as usize;
            if length > self.budget.request_size {
                return Err(self.too_large());
            } else if length > SMALL_REQUEST {
                Box::pin(self.forward_large(length)).await?;
            } else {
                self.forward(length).await?;
            }
        }
        Ok(())
    }

    async fn forward_large(&mut self, length: usize) -> Result<(), Status> {
        let budget = self.budget.clone();
        let _turn = budget.turn_of(&self.peer.proxy).lock_owned().await;
        let _room = budget.large_requests.acquire().await;
        if let Ok(result) = timeout(TIMEOUT, self.forward(length)).await {
            return result;
        }
        let what = format_args!("a request of pod {} took too long", self.peer.pod);
        budget.alarms.ring("xds-request-time", what);
        // A stream that is stuck would never see an error.
        self.hangup.request();
        Err(Status::deadline_exceeded("the request took too long"))
    }

    /// Returns once the stream has taken the request.
    async fn forward(&mut self, length: usize) -> Result<(), Status> {
        let Some(bytes) = self.take(length).await? else {
            return Err(Status::invalid_argument("the request broke off"));
        };
        let request = decode(&bytes, self.budget.request_size)
            .map_err(|error| Status::invalid_argument(error.to_string()))?
            .map(Box::new)
            .ok_or_else(|| self.too_large())?;
        drop(bytes);
        let sent = self.outbox.send(Ok(request)).await;
        sent.map_err(|_| Status::cancelled("closed"))
    }

    /// `None` if the body ends first.
    async fn take(&mut self, length: usize) -> Result<Option<Vec<u8>>, Status> {
        let mut bytes = Vec::with_capacity(length);
        loop {
            let wanted = self.unread.len().min(length - bytes.len());
            bytes.extend_from_slice(&self.unread.split_to(wanted));
            if bytes.len() == length {
                return Ok(Some(bytes));
            }
            let Some(frame) = self.body.frame().await else {
                return Ok(None);
            };
            let frame = frame.map_err(|error| Status::cancelled(error.to_string()))?;
            self.unread = frame.into_data().unwrap_or_default();
        }
    }

    fn too_large(&self) -> Status {
        let message = format!(
            "a request of pod {} is too large; the installer can raise limits.xdsRequestSize",
            self.peer.pod
        );
        let what = format_args!("{message}");
        self.budget.alarms.ring("xds-request-size", what);
        Status::resource_exhausted(message)
    }
}
