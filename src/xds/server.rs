//! The ADS endpoint. A stream gets the configuration of the proxy that its token proves, whatever
//! its node metadata says.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use envoy_types::pb::envoy::service::discovery::v3::{
    DeltaDiscoveryRequest, DeltaDiscoveryResponse,
};
use futures::{SinkExt, channel::mpsc};
use prometheus_client::metrics::{
    counter::Counter,
    gauge::Gauge,
    histogram::{Histogram, exponential_buckets},
};
use tokio::{
    sync::watch,
    time::{Instant, sleep_until},
};
use tonic::{Status, Streaming};

use super::{
    config::{Config, Phase},
    stream::Stream,
};
use crate::{
    api::ObjectKey,
    model::{Answer, Answers, Changes, Proxy, ProxyId, Settings, envoy_error},
};

/// How long a standby keeps a stream that the leader needs to hear from. A new pod gets ready meanwhile.
const HAND_OVER_TIME: Duration = Duration::from_secs(2);

#[derive(Clone, Debug)]
pub struct Peer {
    pub proxy: ProxyId,
    pub pod: ObjectKey,
}

#[derive(Clone, Copy, PartialEq)]
pub enum PodState {
    Running,
    Stopping,
    Gone,
}

/// What the server needs from the cluster.
#[tonic::async_trait]
pub trait Gatekeeper: Send + Sync + 'static {
    async fn authenticate(&self, token: &str) -> Result<Peer, String>;
    fn pod_state(&self, peer: &Peer) -> PodState;
    /// Called when [`Hub::rejection`] may have changed.
    fn rejection_changed(&self, proxy: &ProxyId);
    fn is_leader(&self) -> bool;
    /// How long ago a stopping pod was told to stop.
    fn time_stopping(&self, _: &Peer) -> Duration {
        Duration::ZERO
    }
    /// Whether the proxy's parameters wait for Envoy to take them.
    fn is_on_trial(&self, _: &ProxyId) -> bool {
        false
    }
    /// Called when a pod has answered to the proxy's settings, or has changed its answer.
    fn answer_changed(&self, _: &ProxyId) {}
}

pub struct Meters {
    pub encode_time: Histogram,
    pub connected: Gauge,
    pub pushes: Counter,
    pub rejections: Counter,
    pub refused: Counter,
}

impl Meters {
    /// Buckets from 50 µs to 13 s.
    pub fn timer() -> Histogram {
        Histogram::new(exponential_buckets(0.000_05, 2.0, 19))
    }
}

impl Default for Meters {
    fn default() -> Self {
        Self {
            encode_time: Self::timer(),
            connected: Gauge::default(),
            pushes: Counter::default(),
            rejections: Counter::default(),
            refused: Counter::default(),
        }
    }
}

/// The configuration of every proxy, shared between translation and streams.
#[derive(Default)]
pub struct Hub {
    proxies: Mutex<HashMap<ProxyId, Published>>,
    pub meters: Meters,
}

#[derive(Default)]
struct Published {
    config: Config,
    changed: watch::Sender<()>,
    rejections: BTreeMap<ObjectKey, Arc<str>>,
    /// What `config` was made with, and what the connected pods have said to that.
    answers: Answers,
}

impl Hub {
    fn proxies(&self) -> MutexGuard<'_, HashMap<ProxyId, Published>> {
        self.proxies.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A proxy that is withdrawn, or has no settings, keeps what it has: it is never sent an empty configuration.
    pub fn publish(&self, id: &ProxyId, update: Option<(&Proxy, Changes)>, cluster_domain: &str) {
        let mut proxies = self.proxies();
        let Some((proxy, changes, settings)) = update
            .and_then(|(proxy, changes)| Some((proxy, changes, proxy.frame.settings.as_ref()?)))
        else {
            proxies.remove(id);
            return;
        };
        let published = proxies.entry(id.clone()).or_default();
        let has_new_settings = published
            .answers
            .settings
            .as_ref()
            .is_none_or(|old| !Arc::ptr_eq(old, settings));
        if has_new_settings {
            published.answers = Answers {
                settings: Some(settings.clone()),
                pods: Vec::new(),
            };
        }
        if published
            .config
            .update(proxy, settings, &changes, cluster_domain)
            || has_new_settings
        {
            published.changed.send_replace(());
        }
    }

    pub(crate) fn answers(&self, id: &ProxyId) -> Answers {
        self.proxies()
            .get(id)
            .map(|published| published.answers.clone())
            .unwrap_or_default()
    }

    /// Envoy keeps its configuration, and reconnects.
    pub(crate) fn end_streams(&self) {
        for published in self.proxies().values_mut() {
            published.changed = watch::Sender::default();
        }
    }

    /// Makes the proxy's streams look at their pods again.
    pub fn wake(&self, id: &ProxyId) {
        if let Some(published) = self.proxies().get(id) {
            published.changed.send_replace(());
        }
    }

    pub fn rejection(&self, id: &ProxyId) -> Option<Arc<str>> {
        self.proxies().get(id)?.rejections.values().next().cloned()
    }
}

#[derive(Clone)]
pub(super) struct Service {
    pub hub: Arc<Hub>,
    pub gatekeeper: Arc<dyn Gatekeeper>,
}

pub(super) type Item = Result<DeltaDiscoveryResponse, Status>;

impl Service {
    fn note_rejection(&self, peer: &Peer, rejection: Option<&Arc<str>>) {
        let changed = self
            .hub
            .proxies()
            .get_mut(&peer.proxy)
            .is_some_and(|published| {
                let old = match rejection {
                    Some(message) => published
                        .rejections
                        .insert(peer.pod.clone(), message.clone()),
                    None => published.rejections.remove(&peer.pod),
                };
                old.as_ref() != rejection
            });
        if changed {
            self.gatekeeper.rejection_changed(&peer.proxy);
        }
    }

    /// Returns whether the pod has answered to the current configuration.
    fn note_answer(&self, peer: &Peer, stream: &Stream) -> bool {
        let mut proxies = self.hub.proxies();
        let Some(published) = proxies.get_mut(&peer.proxy) else {
            return false;
        };
        let Some(answer) = stream.answer(&published.config) else {
            return false;
        };
        let answer = Answer {
            pod: peer.pod.clone(),
            rejection: answer
                .err()
                .map(|message| envoy_error::concise(message).into()),
        };
        if !published.answers.pods.contains(&answer) {
            published
                .answers
                .pods
                .retain(|earlier| earlier.pod != peer.pod);
            published.answers.pods.push(answer);
            // The gatekeeper may lock the hub.
            drop(proxies);
            self.gatekeeper.answer_changed(&peer.proxy);
        }
        true
    }

    fn forget(&self, peer: &Peer) {
        self.note_rejection(peer, None);
        if let Some(published) = self.hub.proxies().get_mut(&peer.proxy) {
            published
                .answers
                .pods
                .retain(|answer| answer.pod != peer.pod);
            // The pod may have a newer stream already, which has to say its part again.
            published.changed.send_replace(());
        }
    }

    /// How long a stopping pod is still to pass health checks.
    fn time_left_healthy(&self, peer: &Peer) -> Duration {
        let delay = |settings: &Arc<Settings>| settings.health_check_failure_delay;
        let delay = self
            .hub
            .proxies()
            .get(&peer.proxy)
            .and_then(|published| published.answers.settings.as_ref().map(delay));
        delay
            .unwrap_or_default()
            .saturating_sub(self.gatekeeper.time_stopping(peer))
    }

    async fn converse(
        &self,
        peer: &Peer,
        requests: &mut Streaming<DeltaDiscoveryRequest>,
        outbox: &mut mpsc::Sender<Item>,
    ) -> Result<(), Status> {
        let withdrawn = || Status::unavailable("this proxy has no configuration here");
        let mut changed = self
            .hub
            .proxies()
            .get(&peer.proxy)
            .ok_or_else(withdrawn)?
            .changed
            .subscribe();
        let mut stream = Stream::default();
        let mut has_answered = false;
        let mut hand_over = None;
        loop {
            let mut turns_unhealthy = None;
            match self.gatekeeper.pod_state(peer) {
                PodState::Gone => return Err(Status::unauthenticated("the pod is gone")),
                PodState::Stopping => match self.time_left_healthy(peer) {
                    Duration::ZERO => stream.enter(Phase::Unhealthy),
                    left => {
                        stream.enter(Phase::Draining);
                        turns_unhealthy = Some(Instant::now() + left);
                    }
                },
                PodState::Running => {}
            }
            let started = Instant::now();
            let responses = stream.responses(
                &self
                    .hub
                    .proxies()
                    .get(&peer.proxy)
                    .ok_or_else(withdrawn)?
                    .config,
            );
            if !responses.is_empty() {
                self.hub
                    .meters
                    .encode_time
                    .observe(started.elapsed().as_secs_f64());
            }
            for response in responses {
                self.hub.meters.pushes.inc();
                outbox
                    .send(Ok(response))
                    .await
                    .map_err(|_| Status::cancelled("closed"))?;
            }
            self.note_rejection(peer, stream.rejection());
            has_answered |= self.note_answer(peer, &stream);
            // Only the leader can act on what Envoy says, so a standby sends the proxy to look for it.
            let has_news = stream.rejection().is_some()
                || (has_answered && self.gatekeeper.is_on_trial(&peer.proxy));
            let is_misplaced = has_news && !self.gatekeeper.is_leader();
            hand_over = is_misplaced.then(|| hand_over.unwrap_or(Instant::now() + HAND_OVER_TIME));
            tokio::select! {
                request = requests.message() => {
                    let Some(request) = request? else { return Ok(()) };
                    if stream.receive(request) {
                        self.hub.meters.rejections.inc();
                        tracing::warn!(proxy = %peer.proxy, pod = %peer.pod, "Envoy rejected its configuration");
                    }
                }
                result = changed.changed() => result.map_err(|_| withdrawn())?,
                () = sleep_until(turns_unhealthy.unwrap_or_else(Instant::now)), if turns_unhealthy.is_some() => {}
                () = sleep_until(hand_over.unwrap_or_else(Instant::now)), if hand_over.is_some() => return Err(Status::unavailable("try the leader")),
            }
        }
    }

    /// Starts a conversation, if the token proves a proxy. The last item says how it ended.
    pub async fn open(
        self,
        token: &str,
        mut requests: Streaming<DeltaDiscoveryRequest>,
    ) -> Result<mpsc::Receiver<Item>, Status> {
        let peer = self
            .gatekeeper
            .authenticate(token)
            .await
            .map_err(|reason| {
                self.hub.meters.refused.inc();
                tracing::debug!(reason, "refused an xDS client");
                Status::unauthenticated(reason)
            })?;
        // Tokio's channel would allocate 32 slots at once.
        let (mut outbox, responses) = mpsc::channel(1);
        tokio::spawn(async move {
            self.hub.meters.connected.inc();
            let result = self.converse(&peer, &mut requests, &mut outbox).await;
            self.hub.meters.connected.dec();
            self.forget(&peer);
            let _ = outbox
                .send(Err(result.err().unwrap_or_else(|| Status::ok(""))))
                .await;
        });
        Ok(responses)
    }
}
