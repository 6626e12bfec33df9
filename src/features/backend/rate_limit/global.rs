//! Limits that the rate limit service counts for all pods. Each rule is a part of Envoy's
//! configuration, which makes descriptors, and a part of the service's, which knows their limits.

use envoy_types::pb::{
    envoy::{
        config::{
            cluster::v3::{Cluster, cluster::DnsLookupFamily},
            core::v3::{ApiVersion, GrpcService, grpc_service},
            ratelimit::v3::RateLimitServiceConfig,
            route::v3::{
                self as route,
                rate_limit::{
                    Override,
                    action::{ActionSpecifier, GenericKey},
                    r#override,
                },
            },
        },
        extensions::{
            filters::http::ratelimit::v3::{self as pb, rate_limit::XRateLimitHeadersRfcVersion},
            transport_sockets::tls::v3::{
                CertificateValidationContext, Secret, TlsCertificate, secret,
            },
        },
        r#type::metadata::v3::{
            MetadataKey,
            metadata_key::{PathSegment, path_segment::Segment},
        },
    },
    ratelimit::config::ratelimit::v3::{
        RateLimitConfig, RateLimitDescriptor, RateLimitPolicy, RateLimitUnit,
    },
    xds::r#type::matcher::v3::matcher::OnMatch,
};

use super::rule::{self, FULL_RULES, Limit, Unit};
use crate::{
    compatibility::Compatibility,
    envoy::{Trust, any, dns_cluster, duration, encode, http2_only, inline, upstream_tls},
    features::{
        output::{Needs, Output},
        switch,
    },
    field_error::FieldError,
    model::{LIMIT_DOMAIN, LIMIT_PORT, LimitCredentials, LimitService, Shared, SharedKey},
};

/// Envoy Gateway's.
const CLUSTER: &str = "ratelimit_cluster";
const OWN_CERTIFICATE: &str = "ratelimit:proxy";
const SERVICE_CERTIFICATE: &str = "ratelimit:service";

/// One question to the service. A response has the headers of the first that a request matches.
struct Call<'a> {
    /// The policy, if it is only for that one's shared limits.
    shared_by: Option<&'a str>,
    descriptors: Vec<route::RateLimit>,
}

/// What a listener with `x-ratelimit-` headers runs, and what one without does.
pub fn build(
    limits: &[Limit],
    service: &LimitService,
    compatibility: Compatibility,
    output: &mut Output,
) -> Result<[OnMatch; 2], FieldError> {
    let mut calls = Vec::<Call>::new();
    for limit in limits {
        // The service ends a label of its metrics at a dot. No name has an underscore.
        let name = format!("{}/rule/{}", limit.policy.replace('.', "_"), limit.place);
        let is_apart = limit.spec.shared && compatibility.asks_for_shared_limits_apart();
        let shared_by = is_apart.then_some(&*limit.policy);
        let descriptors = descriptors(limit, &name, &mut output.needs)?;
        match calls.iter_mut().find(|call| call.shared_by == shared_by) {
            Some(call) => call.descriptors.extend(descriptors),
            None => calls.push(Call {
                shared_by,
                descriptors,
            }),
        }
        let part = encode(&for_service(limit, &name));
        output
            .needs
            .encoded
            .push(Shared::new(SharedKey::Limit(name.into()), part));
    }
    // Without them the cluster is missing, which for a request is as if the service were down.
    if let Some(credentials) = &service.credentials {
        output.needs.clusters.push(cluster(&service.host));
        output.needs.secrets.extend(secrets(credentials));
    }
    let target = grpc_service::EnvoyGrpc {
        cluster_name: CLUSTER.into(),
        ..Default::default()
    };
    let filter = pb::RateLimit {
        domain: LIMIT_DOMAIN.into(),
        rate_limit_service: Some(RateLimitServiceConfig {
            grpc_service: Some(GrpcService {
                target_specifier: Some(grpc_service::TargetSpecifier::EnvoyGrpc(target)),
                ..Default::default()
            }),
            transport_api_version: ApiVersion::V3.into(),
        }),
        timeout: Some(duration(service.timeout)),
        failure_mode_deny: service.fails_closed,
        disable_x_envoy_ratelimited_header: true,
        ..Default::default()
    };
    let case = |headers: XRateLimitHeadersRfcVersion| {
        let making = |call: &Call| {
            any(&pb::RateLimit {
                enable_x_ratelimit_headers: headers.into(),
                rate_limits: call.descriptors.clone(),
                ..filter.clone()
            })
        };
        switch::running(calls.iter().map(making).collect())
    };
    Ok([
        XRateLimitHeadersRfcVersion::DraftVersion03,
        XRateLimitHeadersRfcVersion::Off,
    ]
    .map(case))
}

/// One for the request, and one more if the response has a cost.
fn descriptors(
    limit: &Limit,
    name: &str,
    needs: &mut Needs,
) -> Result<Vec<route::RateLimit>, FieldError> {
    let first = if limit.spec.shared {
        ActionSpecifier::GenericKey(GenericKey {
            descriptor_key: name.into(),
            descriptor_value: "shared".into(),
            ..Default::default()
        })
    } else {
        rule::by_counter(name)
    };
    let mut on_request = limit.descriptor(first)?;
    if let Some(at) = &limit.spec.limit.from_metadata {
        let field = format!("{}.limit.fromMetadata", limit.field);
        at.check(&field)?;
        needs.envoy(FULL_RULES, &field);
        on_request.limit = Some(found_at(at));
    }
    let on_response = limit
        .hits("response", limit.spec.cost.response.as_ref())?
        .map(|hits| route::RateLimit {
            hits_addend: Some(hits),
            apply_on_stream_done: true,
            ..on_request.clone()
        });
    Ok([on_request].into_iter().chain(on_response).collect())
}

fn found_at(at: &rule::MetadataKey) -> Override {
    let key = MetadataKey {
        key: at.namespace.clone(),
        path: vec![PathSegment {
            segment: Some(Segment::Key(at.key.clone())),
        }],
    };
    Override {
        override_specifier: Some(r#override::OverrideSpecifier::DynamicMetadata(
            r#override::DynamicMetadata {
                metadata_key: Some(key),
            },
        )),
    }
}

/// The service counts each value of an entry that has none here apart.
fn for_service(limit: &Limit, name: &str) -> RateLimitConfig {
    let unit = match limit.unit {
        Unit::Second => RateLimitUnit::Second,
        Unit::Minute => RateLimitUnit::Minute,
        Unit::Hour => RateLimitUnit::Hour,
        Unit::Day => RateLimitUnit::Day,
        Unit::Week => RateLimitUnit::Week,
        Unit::Month => RateLimitUnit::Month,
        Unit::Year => RateLimitUnit::Year,
    };
    let mut rate = Some(RateLimitPolicy {
        unit: unit.into(),
        requests_per_unit: limit.requests,
        ..Default::default()
    });
    let conditions = limit
        .conditions
        .iter()
        .map(|each| (each.key.clone(), each.value()));
    let entries = [(name.to_owned(), String::new())]
        .into_iter()
        .chain(conditions);
    // Each entry holds the next, and the last has the limit.
    let mut descriptors = Vec::new();
    for (key, value) in entries.rev() {
        descriptors = vec![RateLimitDescriptor {
            key,
            value,
            rate_limit: rate.take(),
            shadow_mode: limit.spec.shadow_mode,
            descriptors,
            ..Default::default()
        }];
    }
    RateLimitConfig {
        descriptors,
        ..Default::default()
    }
}

fn cluster(host: &str) -> Cluster {
    // The service's own certificate is the only one that is trusted, so no name is needed.
    let trust = Trust {
        ca: Some(SERVICE_CERTIFICATE),
        names: Vec::new(),
    };
    Cluster {
        dns_lookup_family: DnsLookupFamily::V4Preferred.into(),
        typed_extension_protocol_options: http2_only(),
        transport_socket: Some(upstream_tls(host, &trust, Some(OWN_CERTIFICATE), &["h2"])),
        ..dns_cluster(CLUSTER, host, LIMIT_PORT)
    }
}

fn secrets(credentials: &LimitCredentials) -> [Secret; 2] {
    let own = secret::Type::TlsCertificate(TlsCertificate {
        certificate_chain: Some(inline(&credentials.certificate)),
        private_key: Some(inline(&credentials.key)),
        ..Default::default()
    });
    let trusted = secret::Type::ValidationContext(CertificateValidationContext {
        trusted_ca: Some(inline(&credentials.service_certificate)),
        ..Default::default()
    });
    [(OWN_CERTIFICATE, own), (SERVICE_CERTIFICATE, trusted)].map(|(name, content)| Secret {
        name: name.into(),
        r#type: Some(content),
    })
}
