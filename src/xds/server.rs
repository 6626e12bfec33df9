//! The ADS endpoint. A stream gets the configuration of the proxy that its token proves, whatever
//! its node metadata says.

use std::{sync::Arc, time::Duration};

use futures::{SinkExt, Stream, TryStreamExt, channel::mpsc};
use tokio::time::{Instant, sleep_until};
use tonic::Status;

use super::{
    conversation::{Conversation, Step},
    gatekeeper::{Gatekeeper, Peer, PodState},
    hub::Hub,
    request::Request,
    resource::Phase,
    response::Response,
    stream::Reply,
};
use crate::model::{Answer, envoy_error};

/// How long a standby keeps a stream that the leader needs to hear from. A new pod gets ready
/// meanwhile.
const HAND_OVER_TIME: Duration = Duration::from_secs(2);

/// A search that takes longer is stuck, and holds the pod's changes back.
const INQUIRY_TIME: Duration = Duration::from_mins(1);

/// An author waits for the status of what was set aside, and each new stream picks a replica at
/// random. So the first so many come sooner.
const QUICK_HAND_OVERS: u32 = 32;
const QUICK_HAND_OVER_TIME: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub(super) struct Service {
    pub hub: Arc<Hub>,
    pub gatekeeper: Arc<dyn Gatekeeper>,
}

pub(super) type Item = Result<Response, Status>;

impl Service {
    /// Starts a session for a pod that has proved who it is. The last item says how it ended.
    pub fn open(
        self,
        peer: Peer,
        mut requests: impl Stream<Item = Result<Request, Status>> + Send + Unpin + 'static,
    ) -> mpsc::Receiver<Item> {
        let Self { hub, gatekeeper } = self;
        // Tokio's channel would allocate 32 slots at once.
        let (mut outbox, responses) = mpsc::channel(1);
        let mut session = Session {
            hub,
            gatekeeper,
            conversation: Conversation::with(peer.pod.name.clone()),
            peer,
            has_replied: false,
            hand_over_at: None,
            give_up_at: None,
        };
        tokio::spawn(async move {
            session.hub.meters.connected.inc();
            let result = session.run(&mut requests, &mut outbox).await;
            session.hub.meters.connected.dec();
            session.end();
            let _ = outbox
                .send(Err(result.err().unwrap_or_else(|| Status::ok(""))))
                .await;
        });
        responses
    }
}

/// One pod's stream.
struct Session {
    hub: Arc<Hub>,
    gatekeeper: Arc<dyn Gatekeeper>,
    peer: Peer,
    conversation: Conversation,
    /// Whether Envoy has ever accepted or rejected its clusters and listeners on this stream.
    has_replied: bool,
    hand_over_at: Option<Instant>,
    give_up_at: Option<Instant>,
}

impl Session {
    async fn run(
        &mut self,
        requests: &mut (impl Stream<Item = Result<Request, Status>> + Unpin),
        outbox: &mut mpsc::Sender<Item>,
    ) -> Result<(), Status> {
        let mut changed = self
            .hub
            .with(&self.peer.proxy, |published| published.changed.subscribe())
            .ok_or_else(withdrawn)?;
        loop {
            let turns_unhealthy_at = self.follow_pod()?;
            match self.step()? {
                Step::Send(responses) => self.send(responses, outbox).await?,
                Step::SetAside(culprits) => {
                    self.hub
                        .with(&self.peer.proxy, |published| published.hand_overs = 0);
                    self.give_up_at = None;
                    self.gatekeeper.set_aside(&self.peer, culprits).await;
                    continue;
                }
            }
            if self.conversation.is_inquiring() {
                self.hand_over_at = None;
                self.give_up_at.get_or_insert(Instant::now() + INQUIRY_TIME);
            } else {
                self.give_up_at = None;
                self.publish_rejection(self.conversation.stream.rejection());
                self.publish_reply();
                self.plan_hand_over();
            }
            tokio::select! {
                request = requests.try_next() => match request? {
                    Some(request) => self.receive(&request),
                    None => return Ok(()),
                },
                result = changed.changed() => result.map_err(|_| withdrawn())?,
                () = wait_for(turns_unhealthy_at) => {}
                () = wait_for(self.give_up_at) => return Err(Status::deadline_exceeded("probes went unanswered")),
                () = wait_for(self.hand_over_at) => return Err(Status::unavailable("try the leader")),
            }
        }
    }

    /// Puts the stream in its pod's phase. Returns when a stopping pod is to start failing health
    /// checks.
    fn follow_pod(&mut self) -> Result<Option<Instant>, Status> {
        match self.gatekeeper.pod_state(&self.peer) {
            PodState::Gone => return Err(Status::unauthenticated("the pod is gone")),
            PodState::Running => return Ok(None),
            PodState::Stopping => {}
        }
        let settings = self
            .hub
            .with(&self.peer.proxy, |published| {
                published.answers.settings.clone()
            })
            .flatten();
        let delay = settings
            .map(|settings| settings.health_check_failure_delay)
            .unwrap_or_default();
        let time_left = delay.saturating_sub(self.gatekeeper.time_stopping(&self.peer));
        if time_left.is_zero() {
            self.conversation.stream.enter(Phase::Unhealthy);
            Ok(None)
        } else {
            self.conversation.stream.enter(Phase::Draining);
            Ok(Some(Instant::now() + time_left))
        }
    }

    fn step(&mut self) -> Result<Step, Status> {
        let step = self.hub.with(&self.peer.proxy, |published| {
            let config = &published.config;
            if self.conversation.stream.is_overgrown(&config.snapshot) {
                return Err(Status::resource_exhausted(
                    "it names too many resources that do not exist",
                ));
            }
            let started = Instant::now();
            let step = self.conversation.step(config);
            if matches!(&step, Step::Send(responses) if !responses.is_empty()) {
                self.hub
                    .meters
                    .encode_time
                    .observe(started.elapsed().as_secs_f64());
            }
            Ok(step)
        });
        step.ok_or_else(withdrawn)?
    }

    async fn send(
        &self,
        responses: Vec<Response>,
        outbox: &mut mpsc::Sender<Item>,
    ) -> Result<(), Status> {
        for response in responses {
            self.hub.meters.pushes.inc();
            outbox
                .send(Ok(response))
                .await
                .map_err(|_| Status::cancelled("closed"))?;
        }
        Ok(())
    }

    fn receive(&mut self, request: &Request) {
        if self.conversation.receive(request) {
            self.hub.meters.rejections.inc();
            tracing::warn!(proxy = %self.peer.proxy, pod = %self.peer.pod, "Envoy rejected its configuration");
        }
    }

    fn publish_rejection(&self, rejection: Option<&Arc<str>>) {
        let Peer { proxy, pod } = &self.peer;
        if self
            .hub
            .with(proxy, |published| published.set_rejection(pod, rejection))
            == Some(true)
        {
            self.gatekeeper.rejection_changed(proxy);
        }
    }

    fn publish_reply(&mut self) {
        let Peer { proxy, pod } = &self.peer;
        let is_news = self.hub.with(proxy, |published| {
            let rejection = match self.conversation.stream.reply(&published.config.snapshot) {
                Reply::Pending => return false,
                Reply::Accepted => None,
                Reply::Rejected(message) => Some(envoy_error::concise(message).into()),
            };
            self.has_replied = true;
            published.set_answer(Answer {
                pod: pod.clone(),
                rejection,
            })
        });
        if is_news == Some(true) {
            self.gatekeeper.answer_changed(proxy);
        }
    }

    /// Only the leader can act on what Envoy says, so a standby sends the proxy to look for it.
    fn plan_hand_over(&mut self) {
        let proxy = &self.peer.proxy;
        let has_set_aside = self.gatekeeper.has_set_aside(proxy);
        let has_news = has_set_aside
            || self.conversation.stream.rejection().is_some()
            || (self.has_replied && self.gatekeeper.is_on_trial(proxy));
        if !has_news || self.gatekeeper.is_leader() {
            self.hand_over_at = None;
        } else if self.hand_over_at.is_none() {
            let count = self.hub.with(proxy, |published| {
                published.hand_overs = published.hand_overs.saturating_add(1);
                published.hand_overs
            });
            let is_quick = has_set_aside && count <= Some(QUICK_HAND_OVERS);
            let time = if is_quick {
                QUICK_HAND_OVER_TIME
            } else {
                HAND_OVER_TIME
            };
            self.hand_over_at = Some(Instant::now() + time);
        }
    }

    fn end(&self) {
        self.publish_rejection(None);
        self.hub.with(&self.peer.proxy, |published| {
            published.forget_answer(&self.peer.pod);
            // The pod may have a newer stream already, which then has to publish its answer again.
            published.changed.send_replace(());
        });
    }
}

fn withdrawn() -> Status {
    Status::unavailable("this proxy has no configuration here")
}

/// Without a deadline, it never ends.
async fn wait_for(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => sleep_until(deadline).await,
        None => std::future::pending().await,
    }
}
