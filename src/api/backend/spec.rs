//! `Backend`, field for field as Envoy Gateway v1.9 has it. Doc comments become `kubectl explain`.

use crate::api::{Reference, choice, section};

pub const MAX_ENDPOINTS: usize = 256;
pub const MAX_CA_REFERENCES: usize = 8;
pub const MAX_NAME: usize = 253;

pub const H2C: &str = "gateway.envoyproxy.io/h2c";
pub const WS: &str = "gateway.envoyproxy.io/ws";
pub const WSS: &str = "gateway.envoyproxy.io/wss";

section! {
    /// A destination that is not a Service. It is off unless the installer turns it on.
    BackendSpec {
        /// Endpoints (default), or DynamicResolver, which sends to the request's Host or the connection's SNI.
        r#type: BackendType,
        /// All IP addresses, or all DNS names.
        #[schemars(length(max = MAX_ENDPOINTS))]
        endpoints: Vec<BackendEndpoint>,
        /// h2c is HTTP/2; ws and wss are HTTP/1.1 alone.
        #[schemars(extend("items" = { "type": "string", "enum": [H2C, WS, WSS] }))]
        app_protocols: Vec<String>,
        /// It gets traffic only while too few endpoints of the rule's other backends are healthy.
        fallback: bool,
        tls: Option<BackendTlsSpec>,
    }
}

choice!(BackendType: Endpoints | DynamicResolver);

section! {
    /// Exactly one of fqdn and ip.
    BackendEndpoint {
        /// Its name in health checks, rewritten hosts and SNI.
        #[schemars(length(min = 1, max = MAX_NAME))]
        hostname: Option<String>,
        fqdn: Option<FqdnEndpoint>,
        ip: Option<IpEndpoint>,
        unix: Option<UnixEndpoint>,
        /// For load balancing by zone.
        zone: String,
    }
}

section! {
    /// A name that the proxy resolves.
    FqdnEndpoint {
        #[schemars(length(min = 1, max = MAX_NAME))]
        hostname: String,
        port: u16,
    }
}

section! {
    /// It cannot be a loopback, unspecified or link-local address.
    IpEndpoint {
        address: String,
        port: u16,
    }
}

section! {
    /// Refused.
    UnixEndpoint {
        path: String,
    }
}

section! {
    /// TLS to the endpoints. A BackendTLSPolicy's CAs and hostname take precedence.
    BackendTlsSpec {
        /// ConfigMaps, Secrets or ClusterTrustBundles.
        #[schemars(length(max = MAX_CA_REFERENCES))]
        ca_certificate_refs: Vec<CertificateRef>,
        /// System trusts the CAs of the proxy's image.
        #[serde(rename = "wellKnownCACertificates")]
        well_known: Option<String>,
        /// Take any certificate, whatever a BackendTLSPolicy says.
        insecure_skip_verify: bool,
        /// The name to send, and to find in the certificate. Default: the request's Host.
        #[schemars(length(min = 1, max = MAX_NAME))]
        sni: Option<String>,
        /// Use each endpoint's hostname in place of sni.
        #[serde(rename = "autoSNIFromEndpointHostname")]
        auto_sni_from_endpoint_hostname: bool,
        /// A Secret to present, in place of the Gateway's or the EnvoyProxy's.
        client_certificate_ref: Option<CertificateRef>,
        /// Default: the EnvoyProxy's, or 1.2.
        #[schemars(extend("enum" = ["Auto", "1.0", "1.1", "1.2", "1.3"]))]
        min_version: Option<String>,
        /// Default: the EnvoyProxy's, or 1.3.
        #[schemars(extend("enum" = ["Auto", "1.0", "1.1", "1.2", "1.3"]))]
        max_version: Option<String>,
        /// For TLS 1.2 and below.
        ciphers: Vec<String>,
        ecdh_curves: Vec<String>,
        signature_algorithms: Vec<String>,
        alpn_protocols: Vec<String>,
        /// Not acted on.
        fingerprints: Vec<String>,
    }
}

section! {
    /// An object in the Backend's namespace.
    CertificateRef {
        group: Option<String>,
        kind: Option<String>,
        name: String,
        namespace: Option<String>,
    }
}

impl CertificateRef {
    pub fn reference(&self) -> Reference {
        Reference {
            group: self.group.as_deref().map(Box::from),
            kind: self.kind.as_deref().map(Box::from),
            name: self.name.as_str().into(),
            ..Reference::default()
        }
    }
}
