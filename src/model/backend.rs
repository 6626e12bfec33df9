//! The backends that routes reach, as clusters.

use std::{fmt, net::SocketAddr, sync::Arc, time::Duration};

use envoy_types::pb::envoy::config::cluster::v3 as pb;

use super::ca::CaBundle;
use crate::{api::ObjectKey, envoy::Encoded};

/// A Service and its port, if the reference resolves, and a weight.
pub type WeightedService = (Option<(ObjectKey, u16)>, u32);

/// Named after all that it holds, so a cluster never changes: a new one is warmed up beside it.
#[derive(Debug, PartialEq)]
pub struct Cluster {
    pub name: Arc<str>,
    /// Only UDP has several, since Envoy cannot split it between clusters.
    pub members: Box<[WeightedService]>,
    pub upstream: Option<Box<Upstream>>,
}

impl Cluster {
    pub(crate) fn tls(&self) -> Option<&UpstreamTls> {
        self.upstream.as_ref()?.tls.as_ref()
    }
}

/// How a cluster differs from plain HTTP/1.1 or TCP.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Upstream {
    pub udp: bool,
    pub http2: bool,
    pub tls: Option<UpstreamTls>,
    pub connect_timeout: Option<Duration>,
    pub idle_timeout: Option<Duration>,
    pub max_connection_duration: Option<Duration>,
    /// Whatever else a policy sets.
    pub settings: Option<Arc<ClusterSettings>>,
}

#[derive(Debug, PartialEq)]
pub struct ClusterSettings {
    pub fields: Encoded<pb::Cluster>,
    /// The policy, if the settings keep state that its routes must not share with another's.
    pub owner: Option<Arc<str>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct UpstreamTls {
    pub hostname: String,
    /// As [`CaBundle::short_text`].
    pub ca: Option<String>,
    /// `None` trusts the image's own.
    pub(crate) bundle: Option<Arc<CaBundle>>,
    pub dns_names: Vec<String>,
    pub uris: Vec<String>,
    /// The name of a [`Certificate`] to present.
    pub client_certificate: Option<Arc<str>>,
}

impl UpstreamTls {
    /// Whether the two differ at most in their client certificates.
    pub(crate) fn verifies_as(&self, other: &Self) -> bool {
        self.hostname == other.hostname
            && self.bundle == other.bundle
            && self.dns_names == other.dns_names
            && self.uris == other.uris
    }

    pub fn presenting(self, certificate: Option<&Certificate>) -> Self {
        Self {
            client_certificate: certificate.map(|certificate| certificate.name.clone()),
            ..self
        }
    }
}

#[derive(PartialEq, Eq)]
pub struct Certificate {
    pub name: Arc<str>,
    pub chain: String,
    pub key: String,
}

/// Leaves the key out.
impl fmt::Debug for Certificate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Certificate({})", self.name)
    }
}

/// The addresses of each member of a cluster.
pub type Endpoints = Box<[Box<[SocketAddr]>]>;
