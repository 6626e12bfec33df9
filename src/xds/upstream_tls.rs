//! TLS towards backends.

use envoy_types::pb::envoy::{
    config::core::v3::{TransportSocket, UpstreamHttpProtocolOptions},
    extensions::transport_sockets::tls::v3::{
        UpstreamTlsContext, subject_alt_name_matcher::SanType,
    },
};

use crate::{
    envoy::{Trust, any, tls_context, tls_socket},
    model::{Cluster, ServerName, UpstreamTls},
};

pub fn socket(tls: &UpstreamTls, http2: bool) -> TransportSocket {
    let options = &tls.options;
    let dns_names = tls.dns_names.iter();
    let dns_names = dns_names.map(|name| (SanType::Dns, name.as_str()));
    let uris = tls.uris.iter().map(|uri| (SanType::Uri, uri.as_str()));
    let trust = Trust {
        ca: tls.bundle.as_ref().map(|bundle| &*bundle.name),
        names: dns_names.chain(uris).collect(),
    };
    let verifies = !options.skips_verification;
    // Whatever else the backend chose, Envoy would speak HTTP/2 to it.
    let alpn = if http2 {
        vec!["h2"]
    } else {
        options.alpn.iter().map(String::as_str).collect()
    };
    let mut common = tls_context(
        tls.client_certificate.as_deref().as_slice(),
        verifies.then(|| trust.validation()),
        &alpn,
    );
    if let Some(parameters) = &options.parameters {
        common.tls_params = Some(parameters.decode());
    }
    tls_socket(any(&UpstreamTlsContext {
        common_tls_context: Some(common),
        sni: tls.hostname.clone(),
        auto_host_sni: options.server_name == ServerName::OfEndpoint,
        auto_sni_san_validation: verifies && options.server_name != ServerName::Fixed,
        ..Default::default()
    }))
}

/// `None` unless the name comes from the request.
pub fn name_from_request(cluster: &Cluster) -> Option<UpstreamHttpProtocolOptions> {
    let tls = cluster.all_tls().next()?;
    let is_dynamic = cluster.is_dynamic();
    (is_dynamic || tls.options.server_name == ServerName::OfRequest).then(|| {
        UpstreamHttpProtocolOptions {
            auto_sni: true,
            // Unlike the socket's own check, this one also takes a Host that is an address.
            auto_san_validation: is_dynamic && !tls.options.skips_verification,
            ..Default::default()
        }
    })
}
