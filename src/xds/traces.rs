//! Tracing.

#[cfg(test)]
mod tests;

use envoy_types::pb::{
    envoy::{
        config::{core::v3::TypedExtensionConfig, trace::v3 as trace},
        extensions::{
            filters::network::http_connection_manager::v3::{
                RequestIdExtension, http_connection_manager::Tracing,
            },
            request_id::uuid::v3::UuidRequestIdConfig,
            tracers::opentelemetry::{
                resource_detectors::v3::StaticConfigResourceDetectorConfig,
                samplers::v3 as samplers,
            },
        },
        r#type::{
            tracing::v3::{CustomTag, custom_tag},
            v3::Percent,
        },
    },
    google::protobuf::Any,
};

use super::collectors;
use crate::{
    api::{
        envoy_proxy::{
            RequestId, Sampler, Sampling, SpanName, TagType, Tracer, TracerType, {self as spec},
        },
        route::Fraction,
    },
    envoy::{MILLIONTHS_IN_A_PERCENT, any, extension, flag, millionths},
    model::{
        Frame, ProxyId,
        settings::{Link, Signal},
    },
};

pub fn build(frame: &Frame, tracing: &spec::Tracing) -> Option<Tracing> {
    let link = frame.telemetry.links.get(&Signal::Traces)?;
    let (id, spec) = (&frame.blueprint.id, &tracing.provider);
    let (name, config) = match spec.r#type {
        TracerType::OpenTelemetry => (
            "envoy.tracers.opentelemetry",
            open_telemetry(id, spec, link),
        ),
        TracerType::Zipkin => ("envoy.tracers.zipkin", zipkin(spec, link)),
        TracerType::Datadog => ("envoy.tracers.datadog", datadog(id, spec, link)),
    };
    let provider = trace::tracing::Http {
        name: name.into(),
        config_type: Some(trace::tracing::http::ConfigType::TypedConfig(config)),
    };
    let SpanName { client, server } = tracing.span_name.clone().unwrap_or_default();
    let (operation, upstream_operation) = if frame.compatibility.names_spans_after_peers() {
        (client, server)
    } else {
        (server, client)
    };
    // A sampler has to see every request.
    let random_sampling = match sampling(spec) {
        Some(_) => percent(None, 100),
        None => percent(
            tracing.sampling_fraction,
            tracing.sampling_rate.unwrap_or(100),
        ),
    };
    Some(Tracing {
        provider: Some(provider),
        random_sampling: Some(random_sampling),
        client_sampling: Some(percent(tracing.client_sampling_fraction, 0)),
        overall_sampling: Some(percent(tracing.overall_sampling_fraction, 100)),
        custom_tags: tags(tracing),
        spawn_upstream_span: flag(true),
        operation,
        upstream_operation,
        ..Default::default()
    })
}

/// Without `x-request-id`'s usual part in sampling. `None` leaves it as it is.
pub fn request_id(spec: &RequestId) -> Option<RequestIdExtension> {
    let id_use = spec.id_use().filter(|it| !(it.packs && it.samples))?;
    Some(RequestIdExtension {
        typed_config: Some(any(&UuidRequestIdConfig {
            pack_trace_reason: flag(id_use.packs),
            use_request_id_for_trace_sampling: flag(id_use.samples),
        })),
    })
}

fn service_name(id: &ProxyId, provider: &Tracer) -> String {
    match (&provider.service_name, id) {
        (Some(name), _) => name.clone(),
        (None, ProxyId::Gateway(key)) => format!("{}.{}", key.name, key.namespace),
        (None, ProxyId::Fleet(class)) => class.to_string(),
    }
}

fn sampling(provider: &Tracer) -> Option<Sampling> {
    let sampler = provider.open_telemetry.sampler.as_ref();
    let sampling = sampler.and_then(Sampler::sampling);
    sampling.filter(|_| provider.r#type == TracerType::OpenTelemetry)
}

fn sampler(sampling: Sampling) -> TypedExtensionConfig {
    let name = |name: &str| format!("envoy.tracers.opentelemetry.samplers.{name}");
    let own = match sampling.per_million {
        None => extension(&name("always_on"), &samplers::AlwaysOnSamplerConfig {}),
        Some(numerator) => {
            let sampling_percentage = Some(millionths(numerator));
            let config = samplers::TraceIdRatioBasedSamplerConfig {
                sampling_percentage,
            };
            extension(&name("trace_id_ratio_based"), &config)
        }
    };
    if !sampling.follows_parent {
        return own;
    }
    let config = samplers::ParentBasedSamplerConfig {
        wrapped_sampler: Some(own),
    };
    extension(&name("parent_based"), &config)
}

fn open_telemetry(id: &ProxyId, provider: &Tracer, link: &Link) -> Any {
    let mut config = trace::OpenTelemetryConfig {
        grpc_service: Some(collectors::grpc(link, &provider.open_telemetry.headers)),
        service_name: service_name(id, provider),
        sampler: sampling(provider).map(sampler),
        ..Default::default()
    };
    let attributes = &provider.open_telemetry.resource_attributes;
    if !attributes.is_empty() {
        let detector = StaticConfigResourceDetectorConfig {
            attributes: attributes.clone().into_iter().collect(),
        };
        config.resource_detectors.push(extension(
            "envoy.tracers.opentelemetry.resource_detectors.static_config",
            &detector,
        ));
    }
    any(&config)
}

fn datadog(id: &ProxyId, provider: &Tracer, link: &Link) -> Any {
    // Envoy rejects an empty one, which the first release took.
    let name = Some(service_name(id, provider)).filter(|name| !name.is_empty());
    any(&trace::DatadogConfig {
        collector_cluster: link.cluster.clone(),
        collector_hostname: link.authority.clone(),
        service_name: name.unwrap_or_else(|| id.to_string()),
        remote_config: None,
    })
}

fn zipkin(provider: &Tracer, link: &Link) -> Any {
    any(&trace::ZipkinConfig {
        collector_cluster: link.cluster.clone(),
        collector_hostname: link.authority.clone(),
        collector_endpoint: "/api/v2/spans".into(),
        collector_endpoint_version: trace::zipkin_config::CollectorEndpointVersion::HttpJson.into(),
        trace_id_128bit: provider.zipkin.enable_128_bit_trace_id,
        shared_span_context: flag(!provider.zipkin.disable_shared_span_context),
        ..Default::default()
    })
}

fn percent(share: Option<Fraction>, default_percent: u32) -> Percent {
    let share = share.unwrap_or(Fraction {
        numerator: default_percent,
        denominator: None,
    });
    Percent {
        value: f64::from(share.per_million()) / MILLIONTHS_IN_A_PERCENT,
    }
}

/// One of `tags` wins over one of `customTags` with the same name.
fn tags(tracing: &spec::Tracing) -> Vec<CustomTag> {
    let mut tags = Vec::new();
    for (name, format) in &tracing.tags {
        tags.push(CustomTag {
            tag: name.clone(),
            r#type: Some(custom_tag::Type::Value(format.clone())),
        });
    }
    for (name, tag) in &tracing.custom_tags {
        if !tracing.tags.contains_key(name) {
            tags.push(CustomTag {
                tag: name.clone(),
                r#type: Some(tag_source(tag)),
            });
        }
    }
    tags
}

fn tag_source(spec: &spec::CustomTag) -> custom_tag::Type {
    use custom_tag::{Environment, Header, Literal, Type};
    let (variable, header) = (spec.environment.clone(), spec.request_header.clone());
    match spec.r#type {
        TagType::Literal => Type::Literal(Literal {
            value: spec.literal.value.clone(),
        }),
        TagType::Environment => Type::Environment(Environment {
            name: variable.name,
            default_value: variable.default_value,
        }),
        TagType::RequestHeader => Type::RequestHeader(Header {
            name: header.name,
            default_value: header.default_value,
        }),
    }
}
