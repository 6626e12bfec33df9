//! The backends that routes reach, as clusters.

pub(super) mod tls;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use envoy_types::pb::envoy::config::cluster::v3::{self as pb, cluster::DnsLookupFamily};

pub use self::tls::{Certificate, Handshake, ServerName, TlsOptions, UpstreamTls};
use super::{
    cluster_plan::{BEFORE_VERSION, Host, Listed, MemberPlan, Plan, Resolution},
    cluster_settings::ClusterSettings,
    settings::MetadataUse,
};
use crate::{
    api::{LabelSelector, ObjectKey},
    envoy::Encoded,
};

/// A Service or Backend and its port, if the reference resolves, and a weight.
pub type WeightedService = (Option<(ObjectKey, u16)>, u32);

/// Most are named after all that they hold, so they never change: a new one is warmed up beside the
/// old. The others have a [`Plan::version`].
#[derive(Clone, Debug, PartialEq)]
pub struct Cluster {
    pub name: Arc<str>,
    /// Each is a locality, which carries its weight.
    pub members: Box<[WeightedService]>,
    pub upstream: Option<Box<Upstream>>,
    pub(crate) plan: Option<Box<Plan>>,
}

impl Cluster {
    pub(crate) fn tls(&self) -> Option<&UpstreamTls> {
        self.upstream.as_ref()?.tls.as_ref()
    }

    /// The cluster's own, and that of each member that differs.
    pub(crate) fn all_tls(&self) -> impl Iterator<Item = &UpstreamTls> + Clone {
        let of_members = self.member_plans().iter().flat_map(|member| &member.tls);
        self.tls().into_iter().chain(of_members)
    }

    /// One for each member, or none.
    pub(crate) fn member_plans(&self) -> &[MemberPlan] {
        self.plan.as_ref().map_or(&[], |plan| &plan.members)
    }

    pub(crate) fn listed(&self, member: usize) -> Option<&Listed> {
        self.member_plans().get(member)?.listed.as_deref()
    }

    /// A member's names, if we look them up.
    pub(crate) fn names_to_look_up(&self, member: usize) -> Option<&[Host]> {
        let listed = self.listed(member)?;
        (self.resolution() == Resolution::Eds && listed.has_names()).then_some(&listed.hosts)
    }

    pub(crate) fn resolution(&self) -> Resolution {
        let plan = self.plan.as_ref();
        plan.map_or(Resolution::Eds, |plan| plan.resolution)
    }

    pub(crate) fn is_dynamic(&self) -> bool {
        self.resolution() == Resolution::Dynamic
    }

    pub(crate) fn is_guarded(&self) -> bool {
        self.plan.as_ref().is_some_and(|plan| plan.is_guarded)
    }

    pub(crate) fn is_collector(&self) -> bool {
        self.plan.as_ref().is_some_and(|plan| plan.is_collector)
    }

    pub(crate) fn is_udp(&self) -> bool {
        self.upstream.as_ref().is_some_and(|upstream| upstream.udp)
    }

    pub(crate) fn weighs_members(&self) -> bool {
        self.is_udp() || self.members.len() > 1
    }

    /// Of its EDS resource. Each version has its own, or the one that still serves would get the
    /// endpoints of the one that is warming up.
    pub(crate) fn endpoints_name(&self) -> Arc<str> {
        match self.plan.as_ref().and_then(|plan| plan.version.as_ref()) {
            Some(version) => format!("{}{BEFORE_VERSION}{version}", self.name).into(),
            None => self.name.clone(),
        }
    }

    /// About how many bytes its plan adds to Envoy's configuration.
    pub(crate) fn weight(&self) -> usize {
        let of_member = |member: &MemberPlan| {
            let names = member.tls.iter();
            let names = names.flat_map(|tls| tls.ca.iter().chain(&tls.dns_names).chain(&tls.uris));
            member.listed.as_deref().map_or(0, Listed::weight)
                + names.map(String::len).sum::<usize>()
        };
        let stat_name = self.plan.iter().flat_map(|plan| &plan.stat_name);
        let alpn = self.all_tls().flat_map(|tls| &tls.options.alpn);
        self.member_plans().iter().map(of_member).sum::<usize>()
            + stat_name.chain(alpn).map(String::len).sum::<usize>()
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

impl Upstream {
    /// Edits the fields that go to Envoy's cluster as they are.
    pub(crate) fn with_cluster_fields(mut self, edit: impl FnOnce(&mut pb::Cluster)) -> Self {
        let settings = Arc::make_mut(self.settings.get_or_insert_default());
        let mut fields = settings.fields.decode();
        edit(&mut fields);
        settings.fields = Encoded::of(&fields);
        self
    }
}

/// What a Gateway's EnvoyProxy says about the backends of its routes.
#[derive(Debug, Default, PartialEq)]
pub struct BackendDefaults {
    pub handshake: Handshake,
    /// The pattern in `clusterStatName`.
    pub stat_name: Option<String>,
    pub merges_backends: bool,
    /// Of the Services that it merges. `None` for all.
    pub merge_selector: Option<LabelSelector>,
    pub counts_grpc_routes: bool,
    pub metadata_use: MetadataUse,
    pub dns_family: Option<DnsLookupFamily>,
}

/// The addresses of each member of a cluster.
pub type Endpoints = Box<[Box<[SocketAddr]>]>;

/// The zone of each of those addresses. Empty unless the cluster balances by zone.
pub type EndpointZones = Box<[Box<[Arc<str>]>]>;
