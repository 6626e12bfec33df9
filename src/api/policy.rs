//! Policies: Gateway API's BackendTLSPolicy, and those of Envoy Gateway.

use serde::Deserialize;
use serde_json::Value;

use super::{
    Kind, LabelSelector, Object, Reference, choice, crd::quantity, decode, decode_noting_unknown,
    gateway::Namespaces, route::Header, section,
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

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct TargetSelector {
    pub kind: String,
    #[serde(flatten)]
    pub labels: LabelSelector,
    #[serde(default)]
    pub namespaces: Namespaces,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Targets {
    target_ref: Option<Reference>,
    target_refs: Vec<Reference>,
    target_selectors: Vec<TargetSelector>,
}

impl PolicySpec {
    pub fn patches_class(&self, class: &str) -> bool {
        self.targets
            .iter()
            .any(|target| target.kind.as_deref() == Some("GatewayClass") && *target.name == *class)
    }

    /// Whether it can apply outside its own namespace.
    pub fn reaches_far(&self) -> bool {
        let selects_far = |selector: &TargetSelector| {
            selector
                .namespaces
                .from
                .as_deref()
                .is_some_and(|from| from != "Same")
        };
        self.selectors.iter().any(selects_far)
            || self
                .targets
                .iter()
                .any(|target| target.kind.as_deref() == Some("GatewayClass"))
    }

    pub fn of(kind: Kind, spec: &Value) -> Result<Self, String> {
        let Targets {
            target_ref,
            mut target_refs,
            target_selectors,
        } = decode(spec, "spec")?;
        target_refs.extend(target_ref);
        let body =
            match kind {
                Kind::BackendTLSPolicy => decode(&spec["validation"], "spec.validation")
                    .map(|body| (Body::BackendTls(body), Vec::new())),
                Kind::ClientTrafficPolicy => decode_noting_unknown(spec, "spec")
                    .map(|(body, rest)| (Body::Client(body), rest)),
                Kind::BackendTrafficPolicy => decode_noting_unknown(spec, "spec")
                    .map(|(body, rest)| (Body::Backend(body), rest)),
                _ => Ok((Body::Unimplemented, Vec::new())),
            };
        let ignored = body
            .iter()
            .flat_map(|(_, rest)| rest)
            .filter(|path| !path.starts_with("spec.target"))
            .cloned()
            .collect();
        let restricts = matches!(kind, Kind::SecurityPolicy | Kind::EnvoyExtensionPolicy)
            || (kind == Kind::ClientTrafficPolicy && !spec["tls"]["clientValidation"].is_null());
        Ok(Self {
            kind,
            targets: target_refs,
            selectors: target_selectors,
            body: body.map(|(body, _)| body),
            ignored,
            restricts,
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BackendValidation {
    pub ca_certificate_refs: Vec<Reference>,
    #[serde(rename = "wellKnownCACertificates")]
    pub well_known: Option<String>,
    pub hostname: String,
    pub subject_alt_names: Vec<SubjectAltName>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct SubjectAltName {
    pub hostname: Option<String>,
    pub uri: Option<String>,
}

section! {
    /// How the proxy treats its clients. Fields not listed here are kept and named in a status warning.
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
    /// Expect the PROXY protocol from a load balancer.
    ProxyProtocol {
        /// Also serve connections that do not use it.
        optional: bool,
    }
}

section! {
    /// Where the client's address comes from. Default: the connection.
    ClientIpDetection {
        x_forwarded_for: Option<ForwardedFor>,
        custom_header: Option<AddressHeader>,
    }
}

section! {
    /// Take the address from X-Forwarded-For.
    ForwardedFor {
        /// The position of the client's address, counted from the right.
        num_trusted_hops: Option<u32>,
        /// The ranges of the proxies in front of this one.
        #[serde(rename = "trustedCIDRs")]
        trusted_cidrs: Vec<String>,
        /// Do not add the peer's address to the header.
        disable_x_forwarded_for_append: bool,
    }
}

section! {
    /// Take the address from a header of its own.
    AddressHeader {
        /// The header's name.
        name: String,
        /// Answer 403 when the header is missing or is no address.
        fail_closed: bool,
    }
}

section! {
    /// A path that the proxy answers itself, for a load balancer's checks.
    HealthCheck {
        /// The exact path.
        path: String,
    }
}

section! {
    /// Request header handling.
    HeaderSettings {
        early_request_headers: EarlyHeaders,
        /// What to do with header names that have an underscore. Default: RejectRequest.
        with_underscores_action: Underscores,
    }
}

choice!(Underscores: RejectRequest | Allow | DropHeader);

section! {
    /// Changes made before routing and before client address detection.
    EarlyHeaders {
        /// Headers to overwrite.
        set: Vec<Header>,
        /// Headers to append.
        add: Vec<Header>,
        /// Headers to add unless the request has them.
        add_if_absent: Vec<Header>,
        /// Names of headers to remove.
        remove: Vec<String>,
        /// Patterns for the names of headers to remove.
        remove_on_match: Vec<super::envoy_proxy::StringMatch>,
    }
}

section! {
    /// Path normalisation.
    PathSettings {
        /// Keep repeated slashes.
        disable_merge_slashes: bool,
        /// What to do with %2F and %5C. Default: UnescapeAndRedirect.
        escaped_slashes_action: EscapedSlashes,
    }
}

choice!(EscapedSlashes: UnescapeAndRedirect | KeepUnchanged | RejectRequest | UnescapeAndForward);

section! {
    /// Timeouts towards clients.
    ClientTimeouts {
        http: ClientHttpTimeouts,
        tcp: ClientTcpTimeouts,
    }
}

section! {
    /// For HTTP and HTTPS listeners.
    ClientHttpTimeouts {
        /// Time to receive a whole request.
        request_received_timeout: Option<String>,
        /// Time to receive a request's headers.
        request_headers_received_timeout: Option<String>,
        /// Time that a connection may have no request. Default: 1h.
        idle_timeout: Option<String>,
        /// Time that a request may have no activity. Default: 5m.
        stream_idle_timeout: Option<String>,
    }
}

section! {
    /// For connections.
    ClientTcpTimeouts {
        /// Time that a TCP or TLS route's connection may carry nothing. Default: 1h.
        idle_timeout: Option<String>,
        /// Time to finish the TLS handshake.
        tls_handshake_timeout: Option<String>,
        /// Time to send the PROXY header or the TLS hello. Default: 15s.
        connection_inspection_timeout: Option<String>,
    }
}

section! {
    /// Connection settings.
    Connection {
        /// Bytes buffered for each connection. Default: 32Ki.
        #[schemars(schema_with = "quantity")]
        buffer_limit: Option<Value>,
    }
}

section! {
    /// How the proxy treats backends. Fields not listed here are kept and named in a status warning.
    BackendTraffic {
        /// On a route's policy: StrategicMerge or JSONMerge fills unset fields from the Gateway's policy.
        merge_type: Option<String>,
        timeout: BackendTimeouts,
        retry: Option<BackendRetry>,
    }
}

section! {
    /// Timeouts towards backends.
    BackendTimeouts {
        http: BackendHttpTimeouts,
        tcp: BackendTcpTimeouts,
    }
}

section! {
    /// For HTTP and gRPC routes.
    BackendHttpTimeouts {
        /// Time for a whole response; 0s is no limit. A rule's own timeouts take precedence. Default: 15s.
        request_timeout: Option<String>,
        /// Time that a request may have no activity.
        stream_idle_timeout: Option<String>,
        /// Time that a request may last.
        max_stream_duration: Option<String>,
        /// Time that a backend connection may have no request. Default: 1h.
        connection_idle_timeout: Option<String>,
        /// Time that a backend connection may last.
        max_connection_duration: Option<String>,
    }
}

section! {
    /// For connections.
    BackendTcpTimeouts {
        /// Time to connect. Default: 10s.
        connect_timeout: Option<String>,
    }
}

section! {
    /// Retries. A rule's own `retry` takes precedence.
    BackendRetry {
        /// How many. Default: 2.
        num_retries: Option<u32>,
        retry_on: RetryOn,
        per_retry: PerRetry,
    }
}

section! {
    /// What is retried. Default: failures to connect, and 503.
    RetryOn {
        /// Envoy's retry conditions, such as 5xx or reset.
        triggers: Vec<String>,
        /// Status codes, for the trigger retriable-status-codes.
        http_status_codes: Vec<u32>,
    }
}

section! {
    /// Each attempt.
    PerRetry {
        /// Time for one attempt.
        timeout: Option<String>,
        back_off: BackOff,
    }
}

section! {
    /// The pause between attempts.
    BackOff {
        /// The first pause.
        base_interval: Option<String>,
        /// The longest pause. Default: ten times the first.
        max_interval: Option<String>,
    }
}
