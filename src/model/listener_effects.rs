//! What a ClientTrafficPolicy does to a listener.

use std::{collections::BTreeMap, sync::Arc};

use envoy_types::pb::envoy::{
    config::listener::v3 as listener,
    extensions::{
        filters::{
            http::router::v3::Router,
            listener::tls_inspector::v3::TlsInspector,
            network::{
                connection_limit::v3::ConnectionLimit,
                http_connection_manager::v3::{HttpConnectionManager, HttpFilter},
                tcp_proxy::v3::TcpProxy,
            },
        },
        transport_sockets::tls::v3::DownstreamTlsContext,
    },
};

use super::shared::Shared;
use crate::envoy::Encoded;

/// Each message has only the fields that features own. `xds` sets the others.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ListenerEffects {
    /// For the whole port.
    pub port: Encoded<listener::Listener>,
    /// For a filter chain that terminates TLS.
    pub tls_chain: Encoded<listener::FilterChain>,
    pub tls: ListenerTls,
    /// Empty for no limit.
    pub connection_limit: Encoded<ConnectionLimit>,
    pub manager: Encoded<HttpConnectionManager>,
    /// Whether `manager` has a stream idle timeout, which a route's request timeout then leaves
    /// alone.
    pub limits_idle_streams: bool,
    /// Whether its rate limits send no headers unless a rule asks for them.
    pub hides_limit_headers: bool,
    /// They come before the manager's own, and so see every response last.
    pub first_filters: Box<[HttpFilter]>,
    /// The filters of the row that routes have no say in, by name: on for all, or left out.
    pub fixed_filters: BTreeMap<&'static str, bool>,
    pub router: Encoded<Router>,
    /// An HTTP/1.0 request that names no host is for the listener's hostname.
    pub has_default_host: bool,
    pub tcp_proxy: Encoded<TcpProxy>,
    /// They replace the manager's filters of the same names once a stopping pod is to fail health
    /// checks.
    pub unhealthy_filters: Box<[HttpFilter]>,
}

impl ListenerEffects {
    /// Whether the two do the same to a plain HTTP listener.
    pub fn is_alike_without_tls(&self, other: &Self) -> bool {
        let with_others_tls = Self {
            tls: other.tls.clone(),
            tls_chain: other.tls_chain.clone(),
            ..self.clone()
        };
        with_others_tls == *other
    }
}

/// What only HTTPS and TLS listeners use.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ListenerTls {
    /// Without certificates, protocols and validation.
    pub context: Encoded<DownstreamTlsContext>,
    /// `None` leaves them to the listener's protocol.
    pub alpn: Option<Box<[String]>>,
    pub validation: Option<Arc<ClientValidation>>,
    pub inspector: Encoded<TlsInspector>,
    pub offers_http3: bool,
}

#[derive(Debug, PartialEq)]
pub struct ClientValidation {
    /// Of its secret.
    pub name: Arc<str>,
    /// All of its CAs, revocation lists and rules. They change at once, and drain no listener.
    pub secret: Arc<Shared>,
    pub requires_certificate: bool,
    /// The policy's.
    pub namespace: Box<str>,
}
