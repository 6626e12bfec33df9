//! The parts that backends' clusters share with those of collectors and identity providers.

use std::{collections::HashMap, time::Duration};

use envoy_types::pb::{
    envoy::{
        config::{
            cluster::v3::{Cluster, cluster},
            core::v3::{
                Http2ProtocolOptions, TransportSocket, data_source::Specifier,
                transport_socket::ConfigType,
            },
            endpoint::v3 as endpoint,
        },
        extensions::filters::{
            http::upstream_codec::v3::UpstreamCodec,
            network::http_connection_manager::v3::HttpFilter,
        },
        extensions::transport_sockets::tls::v3::{
            common_tls_context::{CombinedCertificateValidationContext, ValidationContextType},
            subject_alt_name_matcher::SanType,
            tls_parameters::TlsProtocol,
            {self as tls},
        },
        extensions::upstreams::http::v3::{
            HttpProtocolOptions,
            http_protocol_options::{
                ExplicitHttpConfig, UpstreamProtocolOptions, explicit_http_config::ProtocolConfig,
            },
        },
    },
    google::protobuf::Any,
};
use prost::Name;

use super::{
    encode::any,
    sds::by_sds,
    values::{address, duration, exactly, flag, http_filter, socket_address, source},
};

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

const SYSTEM_BUNDLE: &str = "/etc/ssl/certs/ca-certificates.crt";

pub fn lb_endpoint(host: &str, port: u16) -> endpoint::LbEndpoint {
    let target = endpoint::Endpoint {
        address: Some(address(socket_address(host, port))),
        ..Default::default()
    };
    endpoint::LbEndpoint {
        host_identifier: Some(endpoint::lb_endpoint::HostIdentifier::Endpoint(target)),
        ..Default::default()
    }
}

/// A cluster of whatever `host` resolves to.
pub fn dns_cluster(name: &str, host: &str, port: u16) -> Cluster {
    let hosts = endpoint::LocalityLbEndpoints {
        lb_endpoints: vec![lb_endpoint(host, port)],
        ..Default::default()
    };
    Cluster {
        name: name.into(),
        cluster_discovery_type: Some(cluster::ClusterDiscoveryType::Type(
            cluster::DiscoveryType::StrictDns.into(),
        )),
        connect_timeout: Some(duration(CONNECT_TIMEOUT)),
        // Routes wait for new clusters, and must not wait for DNS.
        wait_for_warm_on_init: flag(false),
        load_assignment: Some(endpoint::ClusterLoadAssignment {
            cluster_name: name.into(),
            endpoints: vec![hosts],
            ..Default::default()
        }),
        ..Default::default()
    }
}

/// What a server's certificate must satisfy.
pub struct Trust<'a> {
    /// The name of an SDS secret; `None` trusts the image's own bundle.
    pub ca: Option<&'a str>,
    /// It needs one of these names.
    pub names: Vec<(SanType, &'a str)>,
}

impl Trust<'_> {
    pub fn validation(&self) -> ValidationContextType {
        let name_matcher = |(san_type, name): &(SanType, &str)| tls::SubjectAltNameMatcher {
            san_type: (*san_type).into(),
            matcher: Some(exactly(name)),
            ..Default::default()
        };
        let mut rules = tls::CertificateValidationContext {
            match_typed_subject_alt_names: self.names.iter().map(name_matcher).collect(),
            ..Default::default()
        };
        if let Some(ca) = self.ca {
            trusting(ca, rules)
        } else {
            rules.trusted_ca = Some(source(Specifier::Filename(SYSTEM_BUNDLE.into())));
            ValidationContextType::ValidationContext(rules)
        }
    }
}

/// `rules`, with the CAs of the SDS secret `ca`. A bundle is then sent once, however many use it.
pub fn trusting(ca: &str, rules: tls::CertificateValidationContext) -> ValidationContextType {
    ValidationContextType::CombinedValidationContext(CombinedCertificateValidationContext {
        default_validation_context: Some(rules),
        validation_context_sds_secret_config: Some(by_sds(ca)),
        ..Default::default()
    })
}

/// `certificates` are the names of SDS secrets.
pub fn tls_context(
    certificates: &[&str],
    validation: Option<ValidationContextType>,
    alpn: &[&str],
) -> tls::CommonTlsContext {
    tls::CommonTlsContext {
        tls_params: Some(tls::TlsParameters {
            tls_minimum_protocol_version: TlsProtocol::TlSv12.into(),
            tls_maximum_protocol_version: TlsProtocol::TlSv13.into(),
            ..Default::default()
        }),
        tls_certificate_sds_secret_configs: certificates.iter().copied().map(by_sds).collect(),
        validation_context_type: validation,
        alpn_protocols: alpn.iter().map(|protocol| (*protocol).to_owned()).collect(),
        ..Default::default()
    }
}

/// The last of a cluster's HTTP filters, if it has any.
pub fn upstream_codec() -> HttpFilter {
    http_filter("envoy.filters.http.upstream_codec", any(&UpstreamCodec {}))
}

pub fn tls_socket(context: Any) -> TransportSocket {
    TransportSocket {
        name: "envoy.transport_sockets.tls".into(),
        config_type: Some(ConfigType::TypedConfig(context)),
    }
}

pub fn upstream_tls(
    sni: &str,
    trust: &Trust,
    client_certificate: Option<&str>,
    alpn: &[&str],
) -> TransportSocket {
    tls_socket(any(&tls::UpstreamTlsContext {
        common_tls_context: Some(tls_context(
            client_certificate.as_slice(),
            Some(trust.validation()),
            alpn,
        )),
        sni: sni.into(),
        ..Default::default()
    }))
}

/// The protocol options of a cluster that speaks gRPC, and has no other settings.
pub fn http2_only() -> HashMap<String, Any> {
    let version = ExplicitHttpConfig {
        protocol_config: Some(ProtocolConfig::Http2ProtocolOptions(
            Http2ProtocolOptions::default(),
        )),
    };
    let options = HttpProtocolOptions {
        upstream_protocol_options: Some(UpstreamProtocolOptions::ExplicitHttpConfig(version)),
        ..Default::default()
    };
    [(HttpProtocolOptions::full_name(), any(&options))].into()
}
