//! Tracing.

use envoy_types::pb::{
    envoy::{
        config::trace::v3 as trace,
        extensions::{
            filters::network::http_connection_manager::v3::http_connection_manager::Tracing,
            tracers::opentelemetry::resource_detectors::v3::StaticConfigResourceDetectorConfig,
        },
        r#type::{
            tracing::v3::{CustomTag, custom_tag},
            v3::Percent,
        },
    },
    google::protobuf::Any,
};

use super::collectors::{Collectors, Destination};
use crate::{
    api::{
        envoy_proxy::{
            TagType, TracerType, {self as spec},
        },
        route::Fraction,
    },
    envoy::{any, extension, flag},
    model::ProxyId,
};

const MILLIONTHS_IN_A_PERCENT: f64 = 10_000.0;

/// `None` for a provider that has no effect.
pub fn build(
    id: &ProxyId,
    tracing: &spec::Tracing,
    collectors: &mut Collectors,
) -> Option<Tracing> {
    let (name, config) = match tracing.provider.r#type {
        TracerType::OpenTelemetry => (
            "envoy.tracers.opentelemetry",
            open_telemetry(id, tracing, collectors)?,
        ),
        TracerType::Zipkin => ("envoy.tracers.zipkin", zipkin(tracing, collectors)?),
        TracerType::Datadog => return None,
    };
    let provider = trace::tracing::Http {
        name: name.into(),
        config_type: Some(trace::tracing::http::ConfigType::TypedConfig(config)),
    };
    let names = tracing.span_name.clone().unwrap_or_default();
    Some(Tracing {
        provider: Some(provider),
        random_sampling: Some(percent(
            tracing.sampling_fraction,
            tracing.sampling_rate.unwrap_or(100),
        )),
        client_sampling: Some(percent(tracing.client_sampling_fraction, 0)),
        overall_sampling: Some(percent(tracing.overall_sampling_fraction, 100)),
        custom_tags: tags(tracing),
        spawn_upstream_span: flag(true),
        operation: names.server,
        upstream_operation: names.client,
        ..Default::default()
    })
}

fn open_telemetry(
    id: &ProxyId,
    tracing: &spec::Tracing,
    collectors: &mut Collectors,
) -> Option<Any> {
    let provider = &tracing.provider;
    let service_name = match (&provider.service_name, id) {
        (Some(name), _) => name.clone(),
        (None, ProxyId::Gateway(key)) => format!("{}.{}", key.name, key.namespace),
        (None, ProxyId::Fleet(class)) => class.to_string(),
    };
    let grpc_service =
        Some(collectors.grpc(&provider.location(), &provider.open_telemetry.headers)?);
    let mut config = trace::OpenTelemetryConfig {
        grpc_service,
        service_name,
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
    Some(any(&config))
}

fn zipkin(tracing: &spec::Tracing, collectors: &mut Collectors) -> Option<Any> {
    let provider = &tracing.provider;
    let Destination { cluster, authority } = collectors.http(&provider.location())?;
    Some(any(&trace::ZipkinConfig {
        collector_cluster: cluster,
        collector_hostname: authority,
        collector_endpoint: "/api/v2/spans".into(),
        collector_endpoint_version: trace::zipkin_config::CollectorEndpointVersion::HttpJson.into(),
        trace_id_128bit: provider.zipkin.enable_128_bit_trace_id,
        shared_span_context: flag(!provider.zipkin.disable_shared_span_context),
        ..Default::default()
    }))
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
