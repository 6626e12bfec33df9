//! `api::policy`: whole specs, from before each feature had its own fields.

use serde::Deserialize;
use serde_json::Value;

use crate::api::{
    Kind, Object, Reference, decode, decode_noting_unknown,
    policy::{BackendValidation, TargetSelector},
    section,
};
pub use crate::features::{
    backend_timeout::{BackendHttpTimeouts, BackendTcpTimeouts, BackendTimeouts},
    client_headers::{Edits as EarlyHeaders, HeaderSettings, Underscores},
    client_ip::{AddressHeader, ClientIpDetection, ForwardedFor},
    client_timeout::{ClientHttpTimeouts, ClientTcpTimeouts, ClientTimeouts},
    connection::Connection,
    health_check::HealthCheck,
    path::{EscapedSlashes, PathSettings},
    proxy_protocol::ProxyProtocol,
    retry::{BackOff, BackendRetry, PerRetry, RetryOn},
};

pub type Policy = Object<PolicySpec>;

#[derive(Clone, Debug, PartialEq)]
pub struct PolicySpec {
    pub kind: Kind,
    pub targets: Vec<Reference>,
    pub selectors: Vec<TargetSelector>,
    pub body: Result<Body, String>,
    /// The fields that we do not act on.
    pub ignored: Vec<String>,
    /// It restricts who is served, in a way that we do not implement.
    pub restricts: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Body {
    BackendTls(BackendValidation),
    Client(Box<ClientTraffic>),
    Backend(Box<BackendTraffic>),
    Unimplemented,
}

impl PolicySpec {
    pub fn patches_class(&self, class: &str) -> bool {
        self.targets
            .iter()
            .any(|target| is_class(target) && *target.name == *class)
    }

    /// Whether it can apply outside its own namespace.
    pub fn reaches_far(&self) -> bool {
        self.selectors.iter().any(TargetSelector::selects_elsewhere)
            || self.targets.iter().any(is_class)
    }

    pub fn of(kind: Kind, spec: &Value) -> Result<Self, String> {
        let Targets {
            single,
            mut references,
            selectors,
        } = decode(spec, "spec")?;
        references.extend(single);
        let (body, mut ignored) = match body(kind, spec) {
            Ok((body, unknown)) => (Ok(body), unknown),
            Err(error) => (Err(error), Vec::new()),
        };
        ignored.retain(|path| !path.starts_with("spec.target"));
        let restricts = matches!(kind, Kind::SecurityPolicy | Kind::EnvoyExtensionPolicy)
            || (kind == Kind::ClientTrafficPolicy && !spec["tls"]["clientValidation"].is_null());
        Ok(Self {
            kind,
            targets: references,
            selectors,
            body,
            ignored,
            restricts,
        })
    }
}

fn is_class(target: &Reference) -> bool {
    target.kind.as_deref() == Some(Kind::GatewayClass.name())
}

/// With the paths of the fields that it does not have.
fn body(kind: Kind, spec: &Value) -> Result<(Body, Vec<String>), String> {
    match kind {
        Kind::BackendTLSPolicy => decode(&spec["validation"], "spec.validation")
            .map(|body| (Body::BackendTls(body), Vec::new())),
        Kind::ClientTrafficPolicy => {
            decode_noting_unknown(spec, "spec").map(|(body, rest)| (Body::Client(body), rest))
        }
        Kind::BackendTrafficPolicy => {
            decode_noting_unknown(spec, "spec").map(|(body, rest)| (Body::Backend(body), rest))
        }
        _ => Ok((Body::Unimplemented, Vec::new())),
    }
}

section! {
    /// How the proxy treats its clients.
    ClientTraffic {
        /// Require the PROXY protocol. `proxyProtocol` takes precedence.
        enable_proxy_protocol: bool,
        proxy_protocol: Option<ProxyProtocol>,
        #[serde(rename = "clientIPDetection")]
        client_ip_detection: ClientIpDetection,
        health_check: Option<HealthCheck>,
        headers: HeaderSettings,
        path: PathSettings,
        timeout: ClientTimeouts,
        connection: Connection,
    }
}

section! {
    /// How the proxy treats backends.
    BackendTraffic {
        /// On a route's policy: StrategicMerge or JSONMerge fills unset fields from the Gateway's policy.
        merge_type: Option<String>,
        timeout: BackendTimeouts,
        retry: Option<BackendRetry>,
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Targets {
    #[serde(rename = "targetRef")]
    single: Option<Reference>,
    #[serde(rename = "targetRefs")]
    references: Vec<Reference>,
    #[serde(rename = "targetSelectors")]
    selectors: Vec<TargetSelector>,
}
