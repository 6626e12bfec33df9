//! What a compiled policy does to Envoy's configuration. `xds` applies it without knowing the
//! features.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use envoy_types::pb::{
    envoy::{
        config::{listener::v3 as listener, route::v3::RouteAction},
        extensions::filters::network::{
            http_connection_manager::v3::{HttpConnectionManager, HttpFilter},
            tcp_proxy::v3::TcpProxy,
        },
    },
    google::protobuf::Any,
};

use super::{
    backend::{Cluster, Upstream},
    shared::Shared,
};
use crate::envoy::Encoded;

/// Immutable, and shared by all that the policy applies to.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Effects {
    pub route: RouteEffects,
    /// What the clusters of a rule's backends start from.
    pub upstream: Upstream,
    pub listener: ListenerEffects,
    pub shared: Box<[Arc<Shared>]>,
    /// The Services that its filters call.
    pub backends: Box<[Arc<Cluster>]>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RouteEffects {
    pub action: Encoded<RouteAction>,
    /// By the name of a filter in the row. Giving it a configuration turns it on.
    pub filters: BTreeMap<&'static str, Any>,
    /// What a rule's own timeouts and retry start from.
    pub traffic: Traffic,
}

/// Each message has only the fields that features own. `xds` sets the others.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ListenerEffects {
    /// For the whole port.
    pub port: Encoded<listener::Listener>,
    /// For a filter chain that terminates TLS.
    pub tls_chain: Encoded<listener::FilterChain>,
    pub manager: Encoded<HttpConnectionManager>,
    pub tcp_proxy: Encoded<TcpProxy>,
    /// They replace the manager's filters of the same names once a stopping pod is to fail health
    /// checks.
    pub unhealthy_filters: Box<[HttpFilter]>,
}

/// A rule's timeouts and retries, from the rule and from policy.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Traffic {
    pub request_timeout: Option<Duration>,
    pub attempt_timeout: Option<Duration>,
    pub idle_timeout: Option<Duration>,
    pub max_duration: Option<Duration>,
    pub retries: Option<u32>,
    pub retry_on: Vec<String>,
    pub retry_codes: Vec<u32>,
    pub backoff: Option<Duration>,
    pub max_backoff: Option<Duration>,
}

/// A place in the fixed row of HTTP filters. Every listener has the whole row, disabled, so that a
/// route can turn a filter on without a change to the listener.
#[derive(Debug, PartialEq)]
pub struct RowFilter {
    pub name: &'static str,
    /// Its configuration while no policy adds to it.
    pub config: Any,
    /// Policies add parts to its configuration, so that goes by ECDS.
    pub is_shared: bool,
    /// A route that turns it on must not be served without it.
    pub protects: bool,
}
