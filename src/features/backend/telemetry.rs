//! A route's own tracing settings and statistics.

use std::collections::BTreeMap;

use envoy_types::pb::envoy::{
    config::route::v3 as pb,
    r#type::{
        tracing::v3::{self as tags, custom_tag},
        v3::FractionalPercent,
    },
};

use crate::{
    api::{
        Kind,
        envoy_proxy::{CustomTag, TagType},
        route::{Fraction, Rule},
        section,
    },
    envoy::millionths,
    features::{
        context::Context,
        feature::{Feature, OnFailure, PolicyFields, PolicyPart, RuleContext},
        numbers::at_most,
        output::{Output, RouteOutput},
        text::{Format, check_header_name, check_text},
    },
    field_error::{FieldError, require},
};

pub const FEATURE: Feature = Feature {
    policy: Some(PolicyPart::of::<Fields>()),
    rule: Some(apply_rule),
    ..Feature::NONE
};

/// Each is worked out for every traced request.
const MAX_TAGS: usize = 64;
const MAX_STAT_NAME: usize = 256;
const PLACEHOLDERS: [&str; 4] = [
    "%ROUTE_KIND%",
    "%ROUTE_NAMESPACE%",
    "%ROUTE_NAME%",
    "%ROUTE_RULE_NAME%",
];

section! {
    Fields {
        telemetry: Telemetry,
    }
}

section! {
    /// Tracing and statistics of the targets' routes.
    Telemetry {
        tracing: Option<Tracing>,
        metrics: Metrics,
    }
}

section! {
    /// It replaces the EnvoyProxy's sampling, and adds to its tags. The provider is the EnvoyProxy's.
    Tracing {
        /// The share of requests to trace. Default: all.
        sampling_fraction: Option<Fraction>,
        /// The share of requests with x-client-trace-id to trace. Default: none.
        client_sampling_fraction: Option<Fraction>,
        /// A cap over all reasons to trace.
        overall_sampling_fraction: Option<Fraction>,
        /// Span tags. They win over customTags.
        tags: BTreeMap<String, String>,
        /// Span tags from a literal or a header. One from the environment is left out.
        custom_tags: BTreeMap<String, CustomTag>,
        span_name: SpanName,
    }
}

section! {
    /// Span names. Default: the EnvoyProxy's.
    SpanName {
        /// For the span of the client's request.
        client: String,
        /// For the span towards the backend.
        server: String,
    }
}

section! {
    /// Statistics.
    Metrics {
        /// Counts each route's requests under this name, which may hold %ROUTE_KIND%, %ROUTE_NAMESPACE%, %ROUTE_NAME% and %ROUTE_RULE_NAME%.
        route_stat_name: String,
    }
}

impl PolicyFields for Fields {
    const KIND: Kind = Kind::BackendTrafficPolicy;
    const NAMES: &[&str] = &["telemetry"];
    const ON_FAILURE: OnFailure = OnFailure::Skip;

    fn compile(self, context: &mut Context, output: &mut Output) -> Result<(), FieldError> {
        let Telemetry { tracing, metrics } = self.telemetry;
        let route = &mut output.route.fields;
        if let Some(tracing) = tracing {
            route.tracing = Some(tracing.build(context)?);
        }
        check_stat_name(&metrics.route_stat_name)?;
        // Each rule fills the placeholders in.
        route.stat_prefix = metrics.route_stat_name;
        Ok(())
    }

    #[cfg(test)]
    fn example() -> serde_json::Value {
        let header = serde_json::json!({ "name": "x-user", "defaultValue": "nobody" });
        serde_json::json!({ "telemetry": {
            "tracing": {
                "samplingFraction": { "numerator": 1, "denominator": 3 },
                "clientSamplingFraction": { "numerator": 50 },
                "overallSamplingFraction": { "numerator": 90 },
                "tags": { "team": "a" },
                "customTags": {
                    "tier": { "literal": { "value": "web" } },
                    "user": { "type": "RequestHeader", "requestHeader": header },
                },
                "spanName": { "client": "in", "server": "out" },
            },
            "metrics": { "routeStatName": "%ROUTE_NAMESPACE%/%ROUTE_NAME%" },
        } })
    }
}

fn check_stat_name(pattern: &str) -> Result<(), FieldError> {
    const FIELD: &str = "telemetry.metrics.routeStatName";
    at_most(FIELD, pattern.len(), MAX_STAT_NAME, "bytes")?;
    check_text(FIELD, pattern)?;
    let known = format!("has a % outside {}", PLACEHOLDERS.join(", "));
    require(!fill(pattern, ["x"; 4]).contains('%'), FIELD, &known)
}

/// `values` are in the order of [`PLACEHOLDERS`].
fn fill(pattern: &str, values: [&str; 4]) -> String {
    let mut name = pattern.to_owned();
    for (placeholder, value) in PLACEHOLDERS.into_iter().zip(values) {
        name = name.replace(placeholder, value);
    }
    name
}

#[expect(clippy::unnecessary_wraps, reason = "every rule hook has this type")]
fn apply_rule(
    rule: &Rule,
    context: &RuleContext,
    route: &mut RouteOutput,
) -> Result<(), FieldError> {
    let values = [
        context.kind.name(),
        &context.route.namespace,
        &context.route.name,
        rule.name.as_deref().unwrap_or("-"),
    ];
    route.fields.stat_prefix = fill(&route.fields.stat_prefix, values);
    Ok(())
}

impl Tracing {
    fn build(&self, context: &mut Context) -> Result<pb::Tracing, FieldError> {
        let none = Fraction {
            numerator: 0,
            denominator: None,
        };
        let SpanName { client, server } = &self.span_name;
        Ok(pb::Tracing {
            random_sampling: self.sampling_fraction.map(share),
            client_sampling: Some(share(self.client_sampling_fraction.unwrap_or(none))),
            overall_sampling: self.overall_sampling_fraction.map(share),
            custom_tags: self.all_tags(context)?,
            operation: format("telemetry.tracing.spanName.client", client, context)?,
            upstream_operation: format("telemetry.tracing.spanName.server", server, context)?,
        })
    }

    fn all_tags(&self, context: &mut Context) -> Result<Vec<tags::CustomTag>, FieldError> {
        let count = self.tags.len() + self.custom_tags.len();
        at_most("telemetry.tracing", count, MAX_TAGS, "tags")?;
        let mut all = BTreeMap::new();
        for (name, tag) in &self.custom_tags {
            let at = format!("telemetry.tracing.customTags.{name}");
            require(!name.is_empty(), &at, "needs a name")?;
            match tag_source(tag).map_err(|error| error.within(&at))? {
                Some(source) => {
                    all.insert(name, source);
                }
                None => warn_of_environment(&at, context),
            }
        }
        for (name, value) in &self.tags {
            let at = format!("telemetry.tracing.tags.{name}");
            require(!name.is_empty(), &at, "needs a name")?;
            // As text, it would hide the EnvoyProxy's tag of this name, which can read it.
            if value.contains("%ENVIRONMENT(") {
                warn_of_environment(&at, context);
            } else {
                all.insert(name, custom_tag::Type::Value(format(&at, value, context)?));
            }
        }
        let entry = |(name, source): (&String, _)| tags::CustomTag {
            tag: name.clone(),
            r#type: Some(source),
        };
        Ok(all.into_iter().map(entry).collect())
    }
}

fn warn_of_environment(field: &str, context: &mut Context) {
    let message = "is left out: only an EnvoyProxy can read the proxy's environment";
    context.warn(FieldError::new(field, message));
}

/// `None` for the environment.
fn tag_source(tag: &CustomTag) -> Result<Option<custom_tag::Type>, FieldError> {
    let source = match tag.r#type {
        TagType::Environment => return Ok(None),
        TagType::Literal => {
            let value = tag.literal.value.clone();
            require(!value.is_empty(), "literal.value", "required")?;
            custom_tag::Type::Literal(custom_tag::Literal { value })
        }
        TagType::RequestHeader => {
            let name = &tag.request_header.name;
            check_header_name("requestHeader.name", name.strip_prefix(':').unwrap_or(name))?;
            custom_tag::Type::RequestHeader(custom_tag::Header {
                name: name.clone(),
                default_value: tag.request_header.default_value.clone(),
            })
        }
    };
    Ok(Some(source))
}

fn format(field: &str, value: &str, context: &mut Context) -> Result<String, FieldError> {
    check_text(field, value)?;
    let format = Format::new(value, context.compatibility());
    if let Some(warning) = format.warning {
        context.warn(FieldError::new(field, warning));
    }
    Ok(format.text)
}

fn share(fraction: Fraction) -> FractionalPercent {
    millionths(fraction.per_million())
}

#[cfg(test)]
mod tests {
    use std::net::TcpStream;

    use serde_json::{Value, json};

    use super::*;
    use crate::harness::traffic::{refusal, serve, warnings, with_policy};

    fn stat_name(pattern: &str) -> Value {
        json!({ "telemetry": { "metrics": { "routeStatName": pattern } } })
    }

    fn tracing(tracing: &Value) -> Value {
        json!({ "telemetry": { "tracing": tracing } })
    }

    #[test]
    fn a_mistake_is_named() {
        let many: BTreeMap<_, _> = (0..=MAX_TAGS).map(|tag| (tag.to_string(), "a")).collect();
        for (spec, expected) in [
            (
                stat_name("%ROUTE_NAME%/%NOPE%"),
                "metrics.routeStatName: has a % outside %ROUTE_KIND%",
            ),
            (
                stat_name(&"a".repeat(257)),
                "metrics.routeStatName: has more than 256 bytes",
            ),
            (
                tracing(&json!({ "tags": many })),
                "tracing: has more than 64 tags",
            ),
            (
                tracing(&json!({ "customTags": { "a": {} } })),
                "tracing.customTags.a.literal.value: required",
            ),
            (
                tracing(&json!({ "customTags": { "a": { "type": "RequestHeader" } } })),
                r#"tracing.customTags.a.requestHeader.name: "" is not a header name"#,
            ),
        ] {
            let refusal = refusal(spec);
            let expected = format!("spec.telemetry.{expected}");
            assert!(refusal.starts_with(&expected), "{refusal}");
        }
    }

    #[test]
    fn no_tag_or_span_name_reads_the_environment() {
        let variable = json!({ "type": "Environment", "environment": { "name": "HOME" } });
        let spec = tracing(&json!({
            "customTags": { "a": variable, "c": { "literal": { "value": "hidden" } } },
            "tags": { "b": "%ENVIRONMENT(HOME)%", "c": "%PROTOCOL%" },
            "spanName": { "client": "%ENVIRONMENT(HOME)%", "server": "%PROTOCOL%" },
        }));
        let harness = with_policy("envoy-gateway", spec);
        let built = harness.envoy().routes("app").remove(0).tracing.unwrap();
        let only = tags::CustomTag {
            tag: "c".into(),
            r#type: Some(custom_tag::Type::Value("%PROTOCOL%".into())),
        };
        assert_eq!(built.custom_tags, [only]);
        assert_eq!(
            [built.operation, built.upstream_operation],
            ["%%ENVIRONMENT(HOME)%%", "%PROTOCOL%"]
        );
        let warnings = warnings(&harness);
        for field in [
            "customTags.a: is left",
            "tags.b: is left",
            "spanName.client",
        ] {
            assert!(warnings.contains(field), "{warnings}");
        }
    }

    #[test]
    fn a_routes_sampling_replaces_the_proxys() {
        let spec = tracing(&json!({ "samplingFraction": { "numerator": 100 } }));
        let Some((mut live, _)) = serve("none", spec) else {
            return;
        };
        let provider = json!({ "type": "Zipkin", "host": live.alias(), "port": 9411 });
        let never = json!({ "samplingRate": 0, "provider": provider });
        let spec = json!({ "telemetry": { "tracing": never } });
        live.harness.set_parameters(&spec);
        live.sync();
        let sampled = |url| live.get(url).json()["headers"]["x-b3-sampled"].clone();
        assert_eq!(sampled("http://a.test/app"), "1");
        assert_eq!(sampled("http://a.test/plain"), "0");
    }

    #[test]
    fn requests_and_connections_are_counted_under_the_routes_name() {
        let spec = stat_name("%ROUTE_KIND%/%ROUTE_NAMESPACE%/%ROUTE_NAME%/%ROUTE_RULE_NAME%");
        let Some((mut live, _)) = serve("none", spec.clone()) else {
            return;
        };
        live.harness.route("plain", json!({ "name": "main" }));
        live.harness
            .policy(Fields::KIND, "wide", (Kind::Gateway, "eg"), spec);
        live.sync();
        for url in ["http://a.test/app", "http://a.test/plain"] {
            assert_eq!(live.get(url).status, 200);
        }
        TcpStream::connect(live.address(9000)).unwrap();
        for name in [
            "route.HTTPRoute/ns/app/-.upstream_rq_total",
            "route.HTTPRoute/ns/plain/main.upstream_rq_total",
            "tcp.TCPRoute/ns/stream/-.downstream_cx_total",
        ] {
            live.wait_until(name, |live| live.statistic(name) == 1);
        }
    }
}
