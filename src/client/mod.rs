//! The API server, as JSON. Every write passes the leadership gate.

mod connection;
mod watching;

use std::{
    collections::HashMap,
    fmt,
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use http::Method;
use kube::core::Status;
use serde_json::{Value, json};

use self::connection::Throttle;
pub(crate) use self::watching::{Definition, Selection};
use crate::{
    api::{Kind, ObjectKey, envoy_proxy::IpFamily},
    flags::Installation,
    json::{items, text},
};

pub const FIELD_MANAGER: &str = "gatewright";

/// Longer than an admission webhook's default timeout, so that its error is the one we see.
const TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}{}", .0.message, remedy(.0))]
    Api(Box<Status>),
    #[error("cannot reach the API server: {0}")]
    Transport(String),
    #[error("this replica does not hold the Lease")]
    NotLeader,
}

fn remedy(status: &Status) -> &'static str {
    if status.code == 403 && status.message.contains("\" cannot ") {
        "; grant this with RBAC, as the chart does"
    } else {
        ""
    }
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn code(&self) -> u16 {
        if let Self::Api(status) = self {
            status.code
        } else {
            0
        }
    }

    /// Each invalid field, and what is wrong with it.
    pub fn causes(&self) -> impl Iterator<Item = (&str, &str)> {
        let details = if let Self::Api(status) = self {
            status.details.as_ref()
        } else {
            None
        };
        details
            .into_iter()
            .flat_map(|details| &details.causes)
            .map(|cause| (cause.field.as_str(), cause.message.as_str()))
    }

    /// The server understood the object and will not have it.
    pub fn is_refusal(&self) -> bool {
        // An apply with an unknown field is answered with 500.
        matches!(self.code(), 400 | 403 | 413 | 422)
            || self
                .to_string()
                .contains("failed to create typed patch object")
    }
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::Api(status),
            other => {
                let chain =
                    std::iter::successors(Some(&other as &dyn std::error::Error), |error| {
                        error.source()
                    });
                Self::Transport(chain.last().map(ToString::to_string).unwrap_or_default())
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Write,
    DryRun,
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "fieldManager={FIELD_MANAGER}{}",
            if *self == Self::DryRun {
                "&dryRun=All"
            } else {
                ""
            }
        )
    }
}

pub struct Client {
    kube: kube::Client,
    /// What further connections are made from.
    config: Option<Arc<kube::Config>>,
    throttle: Arc<Throttle>,
    versions: Arc<Mutex<HashMap<Kind, &'static str>>>,
    /// Checked as each write starts, so that a leader that was frozen starts none when it wakes.
    leads_until: Mutex<Option<Instant>>,
}

impl Client {
    pub fn new(kube: kube::Client) -> Self {
        Self {
            kube,
            config: None,
            throttle: Arc::default(),
            versions: Arc::default(),
            leads_until: Mutex::default(),
        }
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
            ..client
        })
    }

    pub fn kube(&self) -> kube::Client {
        self.kube.clone()
    }

    pub fn lead_until(&self, deadline: Option<Instant>) {
        *self
            .leads_until
            .lock()
            .unwrap_or_else(PoisonError::into_inner) = deadline;
    }

    pub fn is_leader(&self) -> bool {
        self.leads_until
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .is_some_and(|deadline| Instant::now() < deadline)
    }

    pub fn version(&self, kind: Kind) -> &'static str {
        self.versions
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .get(&kind)
            .copied()
            .unwrap_or(kind.versions()[0])
    }

    /// Finds the version that a custom kind is served at. False if it is not installed.
    pub async fn discover(&self, kind: Kind) -> Result<bool> {
        for version in kind.versions() {
            let served = self
                .read(&format!("/apis/{}/{version}", kind.group()))
                .await?
                .unwrap_or_default();
            if items(&served["resources"])
                .iter()
                .any(|resource| resource["name"] == kind.plural())
            {
                self.versions
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .insert(kind, version);
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn collection(&self, kind: Kind, namespace: &str) -> String {
        let root = if kind.group().is_empty() {
            "api"
        } else {
            "apis"
        };
        let scope = if namespace.is_empty() {
            String::new()
        } else {
            format!("/namespaces/{}", escape(namespace))
        };
        format!(
            "/{root}/{}{scope}/{}",
            kind.api_version_at(self.version(kind)),
            kind.plural()
        )
    }

    fn path(&self, kind: Kind, key: &ObjectKey) -> String {
        format!(
            "{}/{}",
            self.collection(kind, &key.namespace),
            escape(&key.name)
        )
    }

    async fn send(
        &self,
        method: Method,
        url: &str,
        content_type: &str,
        body: Option<&Value>,
    ) -> Result<Value> {
        self.throttle.wait().await;
        in_time(self.kube.request(request(method, url, content_type, body)?)).await
    }

    async fn write(
        &self,
        kind: Kind,
        method: Method,
        url: &str,
        content_type: &str,
        body: &Value,
    ) -> Result<Value> {
        // Before the gate: the Lease may run out meanwhile.
        self.throttle.wait().await;
        if kind != Kind::Lease && !self.is_leader() {
            return Err(Error::NotLeader);
        }
        in_time(
            self.kube
                .request(request(method, url, content_type, Some(body))?),
        )
        .await
    }

    /// The last lines that a container wrote.
    pub(crate) async fn log(&self, pod: &ObjectKey, container: &str) -> Result<String> {
        let url = format!(
            "{}/log?container={container}&tailLines=2000&limitBytes=262144",
            self.path(Kind::Pod, pod)
        );
        self.throttle.wait().await;
        in_time(
            self.kube
                .request_text(request(Method::GET, &url, "application/json", None)?),
        )
        .await
    }

    /// The family that a Service gets if it asks for none, which the API server's own Service has.
    pub(crate) async fn primary_ip_family(&self) -> Result<IpFamily> {
        let service = self
            .send(
                Method::GET,
                &self.path(Kind::Service, &ObjectKey::new("default", "kubernetes")),
                "application/json",
                None,
            )
            .await?;
        Ok(if service["spec"]["ipFamilies"][0] == "IPv6" {
            IpFamily::IPv6
        } else {
            IpFamily::IPv4
        })
    }

    /// The status of a TokenReview. It stores nothing, so any replica may ask.
    pub(crate) async fn review_token(&self, token: &str, audience: &str) -> Result<Value> {
        let review = json!({ "spec": { "token": token, "audiences": [audience] } });
        let answer = self
            .send(
                Method::POST,
                "/apis/authentication.k8s.io/v1/tokenreviews",
                "application/json",
                Some(&review),
            )
            .await?;
        Ok(answer["status"].clone())
    }

    /// `None` only on the server's own word that it does not exist.
    pub async fn read(&self, url: &str) -> Result<Option<Value>> {
        match self.send(Method::GET, url, "application/json", None).await {
            Err(error) if error.code() == 404 => Ok(None),
            result => result.map(Some),
        }
    }

    pub async fn get(&self, kind: Kind, key: &ObjectKey) -> Result<Option<Value>> {
        self.read(&self.path(kind, key)).await
    }

    /// `selector` is a query parameter and its value, such as `("labelSelector", "a=b")`.
    pub async fn list(
        &self,
        kind: Kind,
        namespace: &str,
        selector: Option<(&str, &str)>,
    ) -> Result<Vec<Value>> {
        let filter = selector
            .map(|(parameter, value)| format!("&{parameter}={}", escape(value)))
            .unwrap_or_default();
        let (mut all, mut token) = (Vec::new(), String::new());
        loop {
            let url = format!(
                "{}?limit=500{filter}&continue={token}",
                self.collection(kind, namespace)
            );
            let mut page = self
                .send(Method::GET, &url, "application/json", None)
                .await?;
            token = escape(text(&page, &["metadata", "continue"]));
            all.append(
                page.get_mut("items")
                    .and_then(Value::as_array_mut)
                    .unwrap_or(&mut Vec::new()),
            );
            if token.is_empty() {
                return Ok(all);
            }
        }
    }

    /// Lists in every namespace that the installation watches.
    pub async fn list_watched(
        &self,
        installation: &Installation,
        kind: Kind,
        selector: Option<(&str, &str)>,
    ) -> Result<Vec<Value>> {
        let mut all = Vec::new();
        for scope in installation.scopes(kind) {
            all.extend(
                self.list(kind, scope.as_deref().unwrap_or_default(), selector)
                    .await?,
            );
        }
        Ok(all)
    }

    /// From the API server's cache, which may be a moment behind. A consistent list can decode every
    /// object in the namespace to find a few.
    pub async fn list_cached(
        &self,
        kind: Kind,
        namespace: &str,
        labels: &str,
    ) -> Result<Vec<Value>> {
        let url = format!(
            "{}?resourceVersion=0&labelSelector={}",
            self.collection(kind, namespace),
            escape(labels)
        );
        Ok(items(
            &self
                .send(Method::GET, &url, "application/json", None)
                .await?["items"],
        )
        .to_vec())
    }

    pub async fn apply(&self, kind: Kind, object: &Value, mode: Mode) -> Result<Value> {
        let url = format!(
            "{}?force=true&{mode}",
            self.path(kind, &ObjectKey::of(object))
        );
        self.write(
            kind,
            Method::PATCH,
            &url,
            "application/apply-patch+yaml",
            object,
        )
        .await
    }

    pub async fn create(&self, kind: Kind, object: &Value, mode: Mode) -> Result<Value> {
        let url = format!(
            "{}?{mode}",
            self.collection(kind, &ObjectKey::of(object).namespace)
        );
        self.write(kind, Method::POST, &url, "application/json", object)
            .await
    }

    pub async fn replace(&self, kind: Kind, object: &Value) -> Result<Value> {
        self.write(
            kind,
            Method::PUT,
            &format!(
                "{}?{}",
                self.path(kind, &ObjectKey::of(object)),
                Mode::Write
            ),
            "application/json",
            object,
        )
        .await
    }

    pub async fn patch(
        &self,
        kind: Kind,
        key: &ObjectKey,
        patch: &Value,
        mode: Mode,
    ) -> Result<Value> {
        self.write(
            kind,
            Method::PATCH,
            &format!("{}?{mode}", self.path(kind, key)),
            "application/strategic-merge-patch+json",
            patch,
        )
        .await
    }

    /// A JSON merge patch, for custom kinds, which take no strategic one.
    pub(crate) async fn merge(&self, kind: Kind, key: &ObjectKey, patch: &Value) -> Result<Value> {
        self.write(
            kind,
            Method::PATCH,
            &format!("{}?{}", self.path(kind, key), Mode::Write),
            "application/merge-patch+json",
            patch,
        )
        .await
    }

    pub async fn patch_status(
        &self,
        kind: Kind,
        key: &ObjectKey,
        resource_version: &str,
        status: Value,
    ) -> Result<Value> {
        let patch =
            json!({ "metadata": { "resourceVersion": resource_version }, "status": status });
        self.write(
            kind,
            Method::PATCH,
            &format!("{}/status?{}", self.path(kind, key), Mode::Write),
            "application/merge-patch+json",
            &patch,
        )
        .await
    }

    /// Deletes exactly the object with this UID. With `orphan`, what it owns stays.
    pub async fn delete(&self, kind: Kind, key: &ObjectKey, uid: &str, orphan: bool) -> Result<()> {
        let options = json!({ "preconditions": { "uid": uid }, "propagationPolicy": if orphan { "Orphan" } else { "Background" } });
        match self
            .write(
                kind,
                Method::DELETE,
                &self.path(kind, key),
                "application/json",
                &options,
            )
            .await
        {
            Err(error) if error.code() != 404 => Err(error),
            _ => Ok(()),
        }
    }
}

fn request(
    method: Method,
    url: &str,
    content_type: &str,
    body: Option<&Value>,
) -> Result<http::Request<Vec<u8>>> {
    let body = body
        .map(|body| body.to_string().into_bytes())
        .unwrap_or_default();
    let request = http::Request::builder()
        .method(method)
        .uri(url)
        .header("content-type", content_type)
        .body(body);
    request.map_err(|error| Error::Transport(error.to_string()))
}

async fn in_time<T>(answer: impl Future<Output = kube::Result<T>>) -> Result<T> {
    Ok(tokio::time::timeout(TIMEOUT, answer)
        .await
        .map_err(|_| Error::Transport("no answer in time".into()))??)
}

/// Names come from users' references, and must stay one path segment.
fn escape(text: &str) -> String {
    percent_encoding::utf8_percent_encode(
        text,
        const { &percent_encoding::NON_ALPHANUMERIC.remove(b'-') },
    )
    .to_string()
}
