//! What features write to: Envoy's own messages, with only the fields that features own.
//!
//! A field belongs to one feature, which also sets its default. `xds` sets the rest.

use std::{collections::BTreeMap, sync::Arc};

use envoy_types::pb::{
    envoy::{
        config::{
            cluster::v3 as cluster,
            listener::v3::{FilterChain, Listener},
            route::v3::RouteAction,
        },
        extensions::{
            filters::network::{
                http_connection_manager::v3::{HttpConnectionManager, HttpFilter},
                tcp_proxy::v3::TcpProxy,
            },
            transport_sockets::tls::v3::Secret,
        },
    },
    google::protobuf::Any,
};

use crate::{
    envoy::{Encoded, encode},
    model::{
        Cluster, ClusterSettings, Effects, ListenerEffects, RouteEffects, Shared, SharedKey,
        Traffic, Upstream,
    },
};

#[derive(Default)]
pub struct Output {
    pub route: RouteOutput,
    pub cluster: ClusterOutput,
    pub listener: ListenerOutput,
    pub needs: Needs,
}

#[derive(Default)]
pub struct RouteOutput {
    pub action: RouteAction,
    /// By the name of a filter in the row. Giving it a configuration turns it on.
    pub filters: BTreeMap<&'static str, Any>,
    /// Timeouts and retries depend on each other, and a rule can override each of a policy's.
    pub traffic: Traffic,
}

/// For the clusters of a rule's backends.
#[derive(Default)]
pub struct ClusterOutput {
    /// For the timeouts that released cluster names are made from.
    pub upstream: Upstream,
    pub fields: cluster::Cluster,
    /// Set it for a circuit breaker or a health check, so that another policy's routes get a
    /// cluster of their own.
    pub keeps_state: bool,
}

#[derive(Default)]
pub struct ListenerOutput {
    /// For the whole port.
    pub port: Listener,
    /// For a filter chain that terminates TLS.
    pub tls_chain: FilterChain,
    /// Its filters come before the row.
    pub manager: HttpConnectionManager,
    pub tcp_proxy: TcpProxy,
    /// They replace the manager's filters of the same names once a stopping pod is to fail health
    /// checks.
    pub unhealthy_filters: Vec<HttpFilter>,
}

/// What must exist for as long as the policy is in use. A cluster or secret is shared by name.
#[derive(Default)]
pub struct Needs {
    /// By the name of a shared filter in the row: this policy's part of its configuration.
    pub filter_parts: BTreeMap<&'static str, Any>,
    pub clusters: Vec<cluster::Cluster>,
    pub secrets: Vec<Secret>,
    pub backends: Vec<Arc<Cluster>>,
}

impl Output {
    pub(super) fn finish(self, identity: &Arc<str>) -> Effects {
        Effects {
            route: self.route.finish(),
            upstream: self.cluster.finish(identity),
            listener: self.listener.finish(),
            shared: self.needs.shared(identity),
            backends: self.needs.backends.into(),
        }
    }
}

impl RouteOutput {
    pub(super) fn from_effects(effects: &RouteEffects) -> Self {
        Self {
            action: effects.action.decode(),
            filters: effects.filters.clone(),
            traffic: effects.traffic.clone(),
        }
    }

    pub(super) fn finish(self) -> RouteEffects {
        RouteEffects {
            action: Encoded::of(&self.action),
            filters: self.filters,
            traffic: self.traffic,
        }
    }
}

impl ClusterOutput {
    fn finish(mut self, identity: &Arc<str>) -> Upstream {
        let fields = Encoded::of(&self.fields);
        if !fields.bytes().is_empty() {
            let owner = self.keeps_state.then(|| identity.clone());
            self.upstream.settings = Some(Arc::new(ClusterSettings { fields, owner }));
        }
        self.upstream
    }
}

impl ListenerOutput {
    fn finish(self) -> ListenerEffects {
        ListenerEffects {
            port: Encoded::of(&self.port),
            tls_chain: Encoded::of(&self.tls_chain),
            manager: Encoded::of(&self.manager),
            tcp_proxy: Encoded::of(&self.tcp_proxy),
            unhealthy_filters: self.unhealthy_filters.into(),
        }
    }
}

impl Needs {
    fn shared(&self, identity: &Arc<str>) -> Box<[Arc<Shared>]> {
        let mut shared = Vec::new();
        for (filter, part) in &self.filter_parts {
            let key = SharedKey::FilterPart {
                filter,
                policy: identity.clone(),
            };
            shared.push(Shared::new(key, part.value.clone()));
        }
        for cluster in &self.clusters {
            shared.push(Shared::new(
                SharedKey::Cluster(cluster.name.as_str().into()),
                encode(cluster),
            ));
        }
        for secret in &self.secrets {
            shared.push(Shared::new(
                SharedKey::Secret(secret.name.as_str().into()),
                encode(secret),
            ));
        }
        shared.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cluster_settings_belong_to_their_policy_only_if_they_keep_state() {
        let upstream = |policy: &str, keeps_state| {
            let fields = cluster::Cluster {
                ignore_health_on_host_removal: true,
                ..Default::default()
            };
            ClusterOutput {
                fields,
                keeps_state,
                ..Default::default()
            }
            .finish(&policy.into())
        };
        assert_eq!(upstream("a", false), upstream("b", false));
        assert_ne!(upstream("a", true), upstream("b", true));
        assert_ne!(upstream("a", false), Upstream::default());
        assert_eq!(
            ClusterOutput::default().finish(&"a".into()),
            Upstream::default()
        );
    }
}
