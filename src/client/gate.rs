//! The client, and what its requests pass on their way out: `Retry-After`, a timeout and, for a
//! write, the leadership gate.

use std::{
    collections::HashMap,
    pin::Pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use futures::{AsyncBufRead, TryFutureExt};
use kube::core::{ApiResource, DynamicObject, Request, Resource, request};
use serde::de::DeserializeOwned;

use super::{
    connection::{self, Throttle},
    error::{Error, Result},
    object::Decoder,
    tree::Omit,
};
use crate::api::Kind;

/// Longer than an admission webhook's default timeout, so that its error is the one we see.
const TIMEOUT: Duration = Duration::from_secs(20);

/// An answer that is read as it arrives.
pub type Body = Pin<Box<dyn AsyncBufRead + Send>>;

pub struct Client {
    pub(super) kube: kube::Client,
    /// What further connections are made from.
    config: Option<Arc<kube::Config>>,
    throttle: Arc<Throttle>,
    /// The version that each custom kind was discovered at.
    versions: Arc<Mutex<HashMap<Kind, &'static str>>>,
    /// Checked as each write starts, so that a leader that was frozen starts none when it wakes.
    leads_until: Mutex<Option<Instant>>,
    /// An object with more values is cut down.
    max_values: usize,
}

impl Client {
    pub fn new(kube: kube::Client) -> Self {
        Self {
            kube,
            config: None,
            throttle: Arc::default(),
            versions: Arc::default(),
            leads_until: Mutex::default(),
            max_values: usize::MAX,
        }
    }

    pub(crate) fn with_object_limit(self, max_values: usize) -> Self {
        Self { max_values, ..self }
    }

    pub(crate) fn connect(config: Arc<kube::Config>) -> anyhow::Result<Self> {
        let throttle = Arc::<Throttle>::default();
        let kube = connection::open(&config, throttle.clone())?;
        Ok(Self {
            config: Some(config),
            throttle,
            ..Self::new(kube)
        })
    }

    /// A client whose requests never queue behind this one's. It is never the leader.
    pub(crate) fn with_own_connection(&self) -> anyhow::Result<Self> {
        let client = match &self.config {
            Some(config) => Self::connect(config.clone())?,
            None => Self::new(self.kube()),
        };
        Ok(Self {
            versions: self.versions.clone(),
            max_values: self.max_values,
            ..client
        })
    }

    pub fn kube(&self) -> kube::Client {
        self.kube.clone()
    }

    /// Opens the leadership gate until `deadline`, or closes it.
    pub fn lead_until(&self, deadline: Option<Instant>) {
        *lock(&self.leads_until) = deadline;
    }

    pub fn is_leader(&self) -> bool {
        lock(&self.leads_until).is_some_and(|deadline| Instant::now() < deadline)
    }

    pub fn version(&self, kind: Kind) -> &'static str {
        let discovered = lock(&self.versions).get(&kind).copied();
        discovered.unwrap_or(kind.versions()[0])
    }

    pub(super) fn set_version(&self, kind: Kind, version: &'static str) {
        lock(&self.versions).insert(kind, version);
    }

    /// Builds requests for the objects of a kind in a namespace, or in all if that is empty.
    pub(super) fn collection(&self, kind: Kind, namespace: &str) -> Result<Request> {
        collection(kind, self.version(kind), namespace)
    }

    /// Runs a request that changes nothing.
    pub(super) async fn ungated<T>(
        &self,
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<T> {
        self.throttle.wait().await;
        with_timeout(request.err_into()).await
    }

    /// Runs a request that changes an object of this kind, if this replica leads when it can start.
    pub(super) async fn gated<T>(
        &self,
        kind: Kind,
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<T> {
        // Before the gate: the Lease may run out meanwhile.
        self.throttle.wait().await;
        // Writing the Lease is how a replica comes to lead.
        if kind != Kind::Lease && !self.is_leader() {
            return Err(Error::NotLeader);
        }
        with_timeout(request.err_into()).await
    }

    /// Sends a request that changes nothing, and decodes the answer.
    pub(super) async fn send<T: DeserializeOwned>(
        &self,
        request: http::Request<Vec<u8>>,
    ) -> Result<T> {
        self.ungated(self.kube.request(request)).await
    }

    /// Sends a request that changes nothing, and returns once the server has accepted it.
    pub(super) async fn stream(&self, request: http::Request<Vec<u8>>) -> Result<Body> {
        let body = self.ungated(self.kube.request_stream(request)).await?;
        Ok(Box::pin(body))
    }

    pub(super) fn decoder(&self, omit: Omit) -> Decoder {
        Decoder {
            omit,
            max_values: self.max_values,
        }
    }
}

impl From<request::Error> for Error {
    fn from(error: request::Error) -> Self {
        Self::bad_request(&error.to_string())
    }
}

/// Names and namespaces come from users' references, and must stay one path segment each. kube
/// refuses a name that would not, but only escapes a namespace, which leaves dots as they are.
fn collection(kind: Kind, version: &str, namespace: &str) -> Result<Request> {
    let namespace = match namespace {
        "" => None,
        "." | ".." => {
            let message = format!("a namespace may not be '{namespace}'");
            return Err(Error::bad_request(&message));
        }
        _ => Some(namespace),
    };
    let resource = ApiResource {
        group: kind.group().into(),
        version: version.into(),
        api_version: kind.api_version_at(version),
        kind: kind.name().into(),
        plural: kind.plural().into(),
    };
    Ok(Request::new(DynamicObject::url_path(&resource, namespace)))
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub async fn with_timeout<T>(request: impl Future<Output = Result<T>>) -> Result<T> {
    match tokio::time::timeout(TIMEOUT, request).await {
        Ok(answer) => answer,
        Err(_) => Err(Error::timed_out()),
    }
}

#[cfg(test)]
mod tests {
    use kube::api::GetParams;

    use super::*;

    fn url(kind: Kind, namespace: &str, name: &str) -> Result<String> {
        let request = collection(kind, "v1", namespace)?.get(name, &GetParams::default())?;
        Ok(request.uri().to_string())
    }

    #[test]
    fn a_users_name_stays_one_path_segment_or_is_refused() {
        assert_eq!(
            url(Kind::GatewayClass, "", "a.b").unwrap(),
            "/apis/gateway.networking.k8s.io/v1/gatewayclasses/a.b"
        );
        assert_eq!(
            url(Kind::Secret, "a/b", "c?d#e").unwrap(),
            "/api/v1/namespaces/a%2Fb/secrets/c%3Fd%23e"
        );
        for (namespace, name) in [("a", ""), ("a", ".."), ("a", "b/c"), ("..", "b")] {
            let error = url(Kind::Secret, namespace, name).unwrap_err();
            assert!(error.is_bad_request(), "{namespace} {name}");
        }
    }
}
