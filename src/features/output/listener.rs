//! What features set on a listener.

use std::collections::BTreeMap;

use envoy_types::pb::envoy::{
    config::listener::v3::{FilterChain, Listener},
    extensions::filters::{
        http::{
            header_mutation::v3::{HeaderMutation, Mutations},
            router::v3::Router,
        },
        network::{
            connection_limit::v3::ConnectionLimit,
            http_connection_manager::v3::{HttpConnectionManager, HttpFilter},
            tcp_proxy::v3::TcpProxy,
        },
    },
};

use crate::{
    envoy::{Encoded, any, http_filter},
    model::{ListenerEffects, ListenerTls},
};

/// [`ListenerEffects`] says what each field is for.
#[derive(Default)]
pub struct ListenerOutput {
    pub port: Listener,
    pub tls_chain: FilterChain,
    pub tls: ListenerTls,
    pub connection_limit: ConnectionLimit,
    /// Its filters come before the row.
    pub manager: HttpConnectionManager,
    pub first_filters: Vec<HttpFilter>,
    pub fixed_filters: BTreeMap<&'static str, bool>,
    pub router: Router,
    pub has_default_host: bool,
    pub hides_limit_headers: bool,
    pub tcp_proxy: TcpProxy,
    pub unhealthy_filters: Vec<HttpFilter>,
}

impl ListenerOutput {
    /// Adds one of the first filters.
    pub fn mutate_headers(&mut self, name: &str, mutations: Mutations) {
        let config = HeaderMutation {
            mutations: Some(mutations),
            ..Default::default()
        };
        self.first_filters.push(http_filter(name, any(&config)));
    }

    pub(super) fn finish(self) -> ListenerEffects {
        ListenerEffects {
            port: Encoded::of(&self.port),
            tls_chain: Encoded::of(&self.tls_chain),
            tls: self.tls,
            connection_limit: Encoded::of(&self.connection_limit),
            manager: Encoded::of(&self.manager),
            limits_idle_streams: self.manager.stream_idle_timeout.is_some(),
            hides_limit_headers: self.hides_limit_headers,
            first_filters: self.first_filters.into(),
            fixed_filters: self.fixed_filters,
            router: Encoded::of(&self.router),
            has_default_host: self.has_default_host,
            tcp_proxy: Encoded::of(&self.tcp_proxy),
            unhealthy_filters: self.unhealthy_filters.into(),
        }
    }
}
