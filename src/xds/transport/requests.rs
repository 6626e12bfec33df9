//! A stream's requests from the body of a gRPC call, within the port's budget of memory.
//!
//! Tonic's own reader would keep, for each stream, a buffer the size of its largest request.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError, Weak},
    time::Duration,
};

use futures::{SinkExt, Stream, StreamExt, channel::mpsc, stream::BoxStream};
use hyper::body::Bytes;
use tokio::{
    sync::{Mutex as AsyncMutex, Semaphore},
    task::JoinSet,
    time::timeout,
};
use tonic::Status;

use crate::{
    accept::{Alarms, Hangup},
    model::ProxyId,
    xds::{gatekeeper::Peer, request::Request},
};

/// A gRPC message starts with a flag for compression, and its length in four bytes.
const PREFIX_LENGTH: usize = 5;

/// Most requests are acknowledgements. Those up to this size never wait for another stream.
const SMALL_REQUEST: usize = 4096;

/// How many larger ones are held at once, of which one for each proxy.
const LARGE_REQUESTS: usize = 4;

/// Once its turn has come, a large request has this long for each [`STEP`], and then for its stream
/// to take it.
const TIMEOUT: Duration = Duration::from_secs(10);

/// A stream's window is small, so this takes 64 round trips.
const STEP: usize = 1024 * 1024;

type Body = BoxStream<'static, hyper::Result<Bytes>>;
type Item = Result<Box<Request>, Status>;

pub struct Budget {
    request_size: usize,
    timeout: Duration,
    large_requests: Semaphore,
    proxy_turns: Mutex<HashMap<ProxyId, Weak<AsyncMutex<()>>>>,
    alarms: Alarms,
}

impl Budget {
    pub fn new(request_size: usize, alarms: &Alarms) -> Arc<Self> {
        Arc::new(Self {
            request_size,
            timeout: TIMEOUT,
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
    body: Body,
    peer: Peer,
    budget: Arc<Budget>,
    hangup: Hangup,
) -> impl Stream<Item = Result<Request, Status>> {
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
    body: Body,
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
        let mut prefix = Vec::new();
        while self.fill(&mut prefix, PREFIX_LENGTH).await? {
            let [0, a, b, c, d] = prefix[..] else {
                return Err(Status::unimplemented("a request may not be compressed"));
            };
            prefix.clear();
            let length = u32::from_be_bytes([a, b, c, d]) as usize;
            if length > self.budget.request_size {
                return Err(self.too_large());
            } else if length > SMALL_REQUEST {
                Box::pin(self.forward_large(length)).await?;
            } else {
                let mut bytes = Vec::with_capacity(length);
                self.read_on(&mut bytes, length).await?;
                self.forward(bytes).await?;
            }
        }
        Ok(())
    }

    async fn forward_large(&mut self, length: usize) -> Result<(), Status> {
        let budget = self.budget.clone();
        let _turn = budget.turn_of(&self.peer.proxy).lock_owned().await;
        let _room = budget.large_requests.acquire().await;
        let mut bytes = Vec::with_capacity(length);
        while bytes.len() < length {
            let end = length.min(bytes.len() + STEP);
            let step = timeout(budget.timeout, self.read_on(&mut bytes, end)).await;
            step.map_err(|_| self.too_slow())??;
        }
        let forwarded = timeout(budget.timeout, self.forward(bytes)).await;
        forwarded.map_err(|_| self.too_slow())?
    }

    /// Returns once the stream has taken the request.
    async fn forward(&mut self, bytes: Vec<u8>) -> Result<(), Status> {
        let request = Request::decode_within(bytes.into(), self.budget.request_size)
            .map_err(|error| Status::invalid_argument(error.to_string()))?
            .map(Box::new)
            .ok_or_else(|| self.too_large())?;
        let sent = self.outbox.send(Ok(request)).await;
        sent.map_err(|_| Status::cancelled("closed"))
    }

    /// Within a request, where the body may not end.
    async fn read_on(&mut self, bytes: &mut Vec<u8>, length: usize) -> Result<(), Status> {
        if self.fill(bytes, length).await? {
            Ok(())
        } else {
            Err(Status::invalid_argument("the request broke off"))
        }
    }

    /// Reads until `bytes` has this length. Returns false if the body ends first.
    async fn fill(&mut self, bytes: &mut Vec<u8>, length: usize) -> Result<bool, Status> {
        loop {
            let wanted = self.unread.len().min(length - bytes.len());
            bytes.extend_from_slice(&self.unread.split_to(wanted));
            if bytes.len() == length {
                return Ok(true);
            }
            let Some(frame) = self.body.next().await else {
                return Ok(false);
            };
            self.unread = frame.map_err(|error| Status::cancelled(error.to_string()))?;
        }
    }

    fn too_slow(&self) -> Status {
        let what = format_args!("a request of pod {} took too long", self.peer.pod);
        self.budget.alarms.ring("xds-request-time", what);
        // A stream that is stuck would never see an error.
        self.hangup.request();
        Status::deadline_exceeded("the request took too long")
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

#[cfg(test)]
mod tests {
    use futures::stream;
    use prost::Message;
    use tokio::time::{Instant, sleep_until};

    use super::*;
    use crate::api::ObjectKey;

    const PATIENCE: Duration = Duration::from_millis(20);

    /// Reads a request of six steps, of which so many come, each in half the time allowed.
    async fn read_slowly(steps: usize) -> Result<Request, Status> {
        let mut request = Request::default();
        request.response_nonce = "n".repeat(6 * STEP - 100);
        let length = u32::try_from(request.encoded_len()).unwrap().to_be_bytes();
        let prefix = Bytes::from([&[0][..], &length].concat());
        let bytes = request.encode_to_vec();
        let frames: Vec<_> = bytes.chunks(STEP).map(Bytes::copy_from_slice).collect();
        let start = Instant::now();
        let frames = (0..).zip([prefix].into_iter().chain(frames).take(1 + steps));
        let body = stream::iter(frames).then(move |(number, frame)| async move {
            sleep_until(start + PATIENCE / 2 * number).await;
            Ok(frame)
        });

        let mut budget = Budget::new(6 * STEP, &Alarms::default());
        Arc::get_mut(&mut budget).unwrap().timeout = PATIENCE;
        let pod = ObjectKey::new("ns", "eg");
        let proxy = ProxyId::Gateway(pod.clone());
        let body = body.chain(stream::pending()).boxed();
        let mut requests = read(body, Peer { proxy, pod }, budget, Hangup::default());
        requests.next().await.unwrap()
    }

    #[tokio::test]
    async fn a_large_request_may_take_long_but_may_not_stall() {
        let whole = read_slowly(6).await.unwrap();
        assert_eq!(whole.response_nonce.len(), 6 * STEP - 100);
        let stalled = read_slowly(5).await.map(drop).unwrap_err();
        assert_eq!(stalled.code(), tonic::Code::DeadlineExceeded);
    }
}
