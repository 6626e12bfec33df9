//! What a cluster has if it is more than the EndpointSlices of Services, under a name of theirs.

use std::{net::IpAddr, sync::Arc};

use serde::Serialize;

use super::{backend::tls::UpstreamTls, envoy_version::EnvoyVersion};
use crate::json::digest;

/// The first that can refuse an address that a name has resolved to.
pub const FILTERS_ADDRESSES: EnvoyVersion = EnvoyVersion(39);

/// Parts a cluster's name from its version, in the name of its endpoints. No name has it.
pub const BEFORE_VERSION: char = '#';

/// About what Envoy's messages add to an endpoint's texts, in bytes.
const HOST: usize = 64;
const DIGITS: usize = 32;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    pub resolution: Resolution,
    /// It carries HTTP to names, and refuses each request whose name has led to a local address.
    pub is_guarded: bool,
    /// Telemetry is sent to it, and no request waits for that.
    pub is_collector: bool,
    /// One for each of the cluster's.
    pub members: Box<[MemberPlan]>,
    /// What its statistics are named after.
    pub stat_name: Option<String>,
    /// The digest of its content, if that is not in its name. It is then changed in place.
    pub version: Option<String>,
}

/// How Envoy comes by a cluster's addresses.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Resolution {
    /// From us. That includes the addresses of a member's names.
    #[default]
    Eds,
    /// The endpoints are part of the cluster, and may be names.
    Dns,
    /// The request's Host, or the connection's SNI, is resolved.
    Dynamic,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct MemberPlan {
    /// `None` for the addresses in a Service's EndpointSlices.
    pub listed: Option<Arc<Listed>>,
    pub is_fallback: bool,
    /// Only if it differs from the cluster's.
    pub tls: Option<UpstreamTls>,
}

/// Endpoints that someone wrote down: a Backend's, or a Service's names.
#[derive(Debug)]
pub struct Listed {
    pub hosts: Box<[Host]>,
    pub digest: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Host {
    /// An IP address or a DNS name.
    pub address: String,
    pub port: u16,
    /// What it is called in requests, if that is not its address.
    pub hostname: Option<String>,
    pub zone: Arc<str>,
}

impl Listed {
    pub fn new(hosts: Vec<Host>) -> Arc<Self> {
        let text = serde_json::to_vec(&hosts).expect("hosts are plain data");
        Arc::new(Self {
            hosts: hosts.into(),
            digest: digest(text, DIGITS),
        })
    }

    /// Its hosts are either all names or all addresses.
    pub fn has_names(&self) -> bool {
        let first = self.hosts.first();
        first.is_some_and(|host| host.address.parse::<IpAddr>().is_err())
    }

    /// About how many bytes it adds to each cluster that has it.
    pub fn weight(&self) -> usize {
        let of_host = |host: &Host| {
            let hostname = host.hostname.as_ref().unwrap_or(&host.address);
            HOST + host.address.len() + 2 * hostname.len() + host.zone.len()
        };
        self.hosts.iter().map(of_host).sum()
    }
}

impl PartialEq for Listed {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}
