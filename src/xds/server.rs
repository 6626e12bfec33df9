//! The ADS endpoint. A stream gets the configuration of the proxy that its token proves, whatever
//! its node metadata says.

use std::{sync::Arc, time::Duration};

use envoy_types::pb::envoy::service::discovery::v3::{
    DeltaDiscoveryRequest, DeltaDiscoveryResponse,
};
use futures::{SinkExt, channel::mpsc};
use tokio::time::{Instant, sleep_until};
use tonic::{Status, Streaming};

use super::{
    gatekeeper::{Gatekeeper, Peer, PodState},
    hub::Hub,
    resource::Phase,
    stream::{Reply, Stream},
};
use crate::model::{Answer, envoy_error};

/// How long a standby keeps a stream that the leader needs to hear from. A new pod gets ready
/// meanwhile.
const HAND_OVER_TIME: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(super) struct Service {
    pub hub: Arc<Hub>,
    pub gatekeeper: Arc<dyn Gatekeeper>,
}

pub(super) type Item = Result<DeltaDiscoveryResponse, Status>;

impl Service {
    /// Starts a session, if the token proves a proxy. The last item says how it ended.
    pub async fn open(
        self,
        token: &str,
        mut requests: Streaming<DeltaDiscoveryRequest>,
    ) -> Result<mpsc::Receiver<Item>, Status> {
        let Self { hub, gatekeeper } = self;
        let peer = gatekeeper.authenticate(token).await.map_err(|reason| {
            hub.meters.refused.inc();
            tracing::debug!(reason, "refused an xDS client");
            Status::unauthenticated(reason)
        })?;
        // Tokio's channel would allocate 32 slots at once.
        let (mut outbox, responses) = mpsc::channel(1);
        let mut session = Session {
            hub,
            gatekeeper,
            peer,
            stream: Stream::default(),
            has_replied: false,
            hand_over_at: None,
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
        Ok(responses)
    }
}

/// One pod's stream.
struct Session {
    hub: Arc<Hub>,
    gatekeeper: Arc<dyn Gatekeeper>,
    peer: Peer,
    stream: Stream,
    /// Whether Envoy has ever accepted or rejected its clusters and listeners on this stream.
    has_replied: bool,
    hand_over_at: Option<Instant>,
}

impl Session {
    async fn run(
        &mut self,
        requests: &mut Streaming<DeltaDiscoveryRequest>,
        outbox: &mut mpsc::Sender<Item>,
    ) -> Result<(), Status> {
        let mut changed = self
            .hub
            .with(&self.peer.proxy, |published| published.changed.subscribe())
            .ok_or_else(withdrawn)?;
        loop {
            let turns_unhealthy_at = self.follow_pod()?;
            for response in self.responses()? {
                self.hub.meters.pushes.inc();
                outbox
                    .send(Ok(response))
                    .await
                    .map_err(|_| Status::cancelled("closed"))?;
            }
            self.publish_rejection(self.stream.rejection());
            self.publish_reply();
            self.plan_hand_over();
            tokio::select! {
                request = requests.message() => match request? {
                    Some(request) => self.receive(request),
                    None => return Ok(()),
                },
                result = changed.changed() => result.map_err(|_| withdrawn())?,
                () = wait_for(turns_unhealthy_at) => {}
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
            self.stream.enter(Phase::Unhealthy);
            Ok(None)
        } else {
            self.stream.enter(Phase::Draining);
            Ok(Some(Instant::now() + time_left))
        }
    }

    fn responses(&mut self) -> Result<Vec<DeltaDiscoveryResponse>, Status> {
        let started = Instant::now();
        let responses = self
            .hub
            .with(&self.peer.proxy, |published| {
                self.stream.responses(&published.config)
            })
            .ok_or_else(withdrawn)?;
        if !responses.is_empty() {
            self.hub
                .meters
                .encode_time
                .observe(started.elapsed().as_secs_f64());
        }
        Ok(responses)
    }

    fn receive(&mut self, request: DeltaDiscoveryRequest) {
        if self.stream.receive(request) {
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
            let rejection = match self.stream.reply(&published.config) {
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
        let has_news = self.stream.rejection().is_some()
            || (self.has_replied && self.gatekeeper.is_on_trial(&self.peer.proxy));
        if has_news && !self.gatekeeper.is_leader() {
            self.hand_over_at
                .get_or_insert(Instant::now() + HAND_OVER_TIME);
        } else {
            self.hand_over_at = None;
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
