//! How a policy's settings are fitted to one route, and read from one cluster.

use std::sync::{Arc, LazyLock};

use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::HttpFilter;

use super::{ClusterSettings, HttpSettings, HttpVersion};
use crate::{
    api::Kind,
    envoy::Encoded,
    model::backend::{Cluster, Upstream},
};

static NO_SETTINGS: LazyLock<ClusterSettings> = LazyLock::new(ClusterSettings::default);

impl Upstream {
    pub(crate) fn cluster_settings(&self) -> &ClusterSettings {
        self.settings.as_deref().unwrap_or(&NO_SETTINGS)
    }

    /// Settings that end up empty are dropped, so that the cluster keeps its plain name.
    pub(crate) fn with_settings(mut self, edit: impl FnOnce(&mut ClusterSettings)) -> Self {
        let mut settings = self.cluster_settings().clone();
        edit(&mut settings);
        if settings != *self.cluster_settings() {
            self.settings = (settings != *NO_SETTINGS).then(|| Arc::new(settings));
        }
        self
    }

    /// Adds an upstream HTTP filter, after those of the policy.
    pub(crate) fn with_http_filter(self, filter: &HttpFilter) -> Self {
        self.with_settings(|settings| settings.http.filters.push(Encoded::of(filter)))
    }

    /// What is left of a BackendTrafficPolicy's settings for a route of this kind, with what the
    /// `listener`'s ClientTrafficPolicy adds. `host` is what health checks ask for by default.
    pub(crate) fn for_route(self, kind: Kind, host: Option<&str>, listener: &Self) -> Self {
        let base = if kind == Kind::UDPRoute {
            Self {
                udp: true,
                settings: self.settings,
                ..Self::default()
            }
        } else {
            self
        };
        base.with_settings(|settings| {
            match kind {
                Kind::HTTPRoute | Kind::GRPCRoute => {
                    settings.http.http1 = listener.cluster_settings().http.http1.clone();
                }
                Kind::UDPRoute => {
                    *settings = ClusterSettings {
                        balancing: settings.balancing.clone(),
                        discovery: settings.discovery,
                        ..ClusterSettings::default()
                    };
                }
                _ => {
                    settings.http = HttpSettings::default();
                    if settings.active_check.is_some() {
                        settings.http.version = HttpVersion::NotHttp;
                    }
                }
            }
            if let Some(check) = &mut settings.active_check
                && check.needs_host
            {
                check.route_host = host.map(Arc::from);
            }
        })
    }

    /// Whether ALPN decides between HTTP/1.1 and HTTP/2.
    pub(crate) fn negotiates_version(&self) -> bool {
        let http = &self.cluster_settings().http;
        self.tls.is_some()
            && !self.http2
            && http.version == HttpVersion::OfBackend
            && !http.is_for_websockets
            // Whoever keeps the case of headers expects HTTP/1.1.
            && http.http1.bytes().is_empty()
    }
}

impl Cluster {
    pub(crate) fn settings(&self) -> &ClusterSettings {
        self.upstream
            .as_deref()
            .map_or(&NO_SETTINGS, Upstream::cluster_settings)
    }

    /// The same endpoints, spoken to in another way, under this one's name and `suffix`.
    pub(crate) fn variant(&self, suffix: &str, edit: impl FnOnce(&mut HttpSettings)) -> Self {
        let upstream = self.upstream.clone().unwrap_or_default();
        let upstream = upstream.with_settings(|settings| edit(&mut settings.http));
        Self {
            name: format!("{}/{suffix}", self.name).into(),
            upstream: Some(upstream.into()),
            members: self.members.clone(),
            plan: self.plan.clone(),
        }
    }
}
