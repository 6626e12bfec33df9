//! A SecurityPolicy's `extAuth`: another service decides on each request.

#[cfg(test)]
#[path = "ext_auth/tests.rs"]
mod tests;

use std::{collections::HashMap, sync::Arc, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use envoy_types::pb::envoy::{
    config::{
        common::mutation_rules::v3::HeaderMutationRules,
        core::v3::{ApiVersion, GrpcService, RetryPolicy, grpc_service},
        route::v3::Route,
    },
    extensions::filters::http::ext_authz::v3::{
        self as pb, ext_authz::Services, ext_authz_per_route::Override,
    },
    r#type::{
        matcher::v3::{ListStringMatcher, StringMatcher},
        v3::{HttpStatus, StatusCode},
    },
};
use serde_json::Value;

use crate::{
    api::{Kind, Meta, Reference, choice, schema, section, units::duration_at},
    envoy::{Encoded, any, duration, exactly, flag},
    features::{
        context::Context,
        feature::{Feature, OnFailure, PolicyFields, PolicyPart},
        numbers::at_most,
        output::Output,
        rerouting,
        service::{self, BackendRef, Service},
        switch::Switch,
        text::{check_header_name, trimmed},
    },
    field_error::{FieldError, require},
    model::{
        Cluster, Effects, EnvoyVersion,
        settings::{METADATA_NAMESPACE, Resource},
    },
};

pub const FEATURE: Feature = Feature {
    policy: Some(PolicyPart::of::<Fields>()),
    row_filters: &[|| SWITCH.row_filter()],
    is_doubled: true,
    ..Feature::NONE
};

const SWITCH: Switch = Switch::of_security_policy("envoy.filters.http.ext_authz");
const OVERRIDES_PATHS: EnvoyVersion = EnvoyVersion(39);

const MAX_HEADERS: usize = 256;
const MAX_CONTEXT_ENTRIES: usize = 64;
/// Each route has a copy.
const MAX_CONTEXT_VALUE: usize = 16 << 10;

section! {
    Fields {
        ext_auth: Option<ExtAuth>,
    }
}

section! {
    /// A service decides on each request. It needs exactly one of grpc and http.
    ExtAuth {
        grpc: Option<Grpc>,
        http: Option<Http>,
        /// The request headers to send. Default: all over gRPC, and only Host and Authorization over HTTP.
        headers_to_ext_auth: Vec<String>,
        body_to_ext_auth: Option<Body>,
        /// How long to wait for the decision. Default: 10s.
        timeout: Option<String>,
        /// Serve the request if the service fails or cannot be reached.
        fail_open: bool,
        /// The status if it does, without failOpen. Default: 403.
        status_on_error: Option<i32>,
        /// Look for the route again, with the headers that the service has set.
        recompute_route: bool,
        /// Tell a gRPC service the route's kind, name and gateway.envoyproxy.io/ annotations.
        include_route_metadata: bool,
        /// Further values for a gRPC service.
        context_extensions: Vec<ContextEntry>,
    }
}

section! {
    /// A service that speaks Envoy's authorization protocol.
    Grpc {
        backend_ref: Option<BackendRef>,
        /// Where it is.
        backend_refs: Vec<BackendRef>,
        /// How to call it, in a BackendTrafficPolicy's fields.
        #[schemars(schema_with = "schema::any")]
        backend_settings: Value,
    }
}

section! {
    /// A service that allows a request by answering 200. Any other answer goes to the client.
    Http {
        backend_ref: Option<BackendRef>,
        /// Where it is.
        backend_refs: Vec<BackendRef>,
        /// How to call it, in a BackendTrafficPolicy's fields.
        #[schemars(schema_with = "schema::any")]
        backend_settings: Value,
        /// Goes before the request's path.
        path: String,
        /// Replaces the request's path.
        path_override: String,
        /// The headers of its answer that are set on the request.
        headers_to_backend: Vec<String>,
    }
}

section! {
    /// Send the request's body too.
    Body {
        /// A larger one gets 413.
        max_request_bytes: u32,
    }
}

section! {
    /// A name, with a value or a reference to one.
    ContextEntry {
        /// The entry's name.
        name: String,
        /// Which of the other two fields has the value. Default: Value.
        r#type: ValueType,
        /// The value.
        value: String,
        value_ref: KeyRef,
    }
}

choice!(ValueType: Value | ValueRef);

section! {
    /// A key of a ConfigMap or Secret in this namespace.
    KeyRef {
        /// The core group.
        group: String,
        /// ConfigMap or Secret.
        kind: String,
        /// The object's name.
        name: String,
        /// The key in it.
        key: String,
    }
}

impl PolicyFields for Fields {
    const KIND: Kind = Kind::SecurityPolicy;
    const NAMES: &[&str] = &["extAuth"];
    const ON_FAILURE: OnFailure = OnFailure::Deny;

    fn compile(self, context: &mut Context, output: &mut Output) -> Result<(), FieldError> {
        let Some(spec) = self.ext_auth else {
            return Ok(());
        };
        spec.compile(context, output)
            .map_err(|error| error.within("extAuth"))
    }

    #[cfg(test)]
    fn example() -> Value {
        serde_json::json!({ "extAuth": {
            "grpc": {
                "backendRefs": [{ "name": "auth", "port": 80 }],
                "backendSettings": { "retry": { "numRetries": 1 }, "circuitBreaker": { "maxParallelRequests": 9 } },
            },
            "headersToExtAuth": ["x-token"],
            "bodyToExtAuth": { "maxRequestBytes": 64 },
            "timeout": "30s",
            "statusOnError": 503,
            "includeRouteMetadata": true,
            "contextExtensions": [{ "name": "tier", "value": "gold" }],
        } })
    }
}

impl ExtAuth {
    fn compile(&self, context: &mut Context, output: &mut Output) -> Result<(), FieldError> {
        let (services, service) = self.services(context, output)?;
        let mut config = pb::ExtAuthz {
            failure_mode_allow: self.fail_open,
            status_on_error: self.status_on_error.map(status).transpose()?,
            allowed_headers: header_list("headersToExtAuth", &self.headers_to_ext_auth)?,
            ..asking(services)
        };
        if let Some(body) = &self.body_to_ext_auth {
            let limit = body.max_request_bytes;
            require(
                limit > 0,
                "bodyToExtAuth.maxRequestBytes",
                "must be at least 1",
            )?;
            config.with_request_body = Some(pb::BufferSettings {
                max_request_bytes: limit,
                ..Default::default()
            });
        }
        if self.include_route_metadata {
            config.route_metadata_context_namespaces = vec![METADATA_NAMESPACE.into()];
            output.checks().read_route_metadata = true;
        }
        if self.recompute_route {
            rerouting::ask_for(output, "extAuth.recomputeRoute");
            // Filters before this one have decided on the path and host.
            config.decoder_header_mutation_rules = Some(HeaderMutationRules {
                disallow_system: flag(true),
                ..Default::default()
            });
        }
        let on_route = pb::CheckSettings {
            context_extensions: self.context_values(&service, context)?,
            ..Default::default()
        };
        SWITCH.run(output, context.version(), vec![any(&config)]);
        let on_route = pb::ExtAuthzPerRoute {
            r#override: Some(Override::CheckSettings(on_route)),
        };
        output.route.filters.insert(SWITCH.filter, any(&on_route));
        output.checks().has_login = true;
        Ok(())
    }

    fn services(
        &self,
        context: &mut Context,
        output: &mut Output,
    ) -> Result<(Services, Service), FieldError> {
        let (name, single, list, settings) = match (&self.grpc, &self.http) {
            (Some(grpc), None) => (
                "grpc",
                &grpc.backend_ref,
                &grpc.backend_refs,
                &grpc.backend_settings,
            ),
            (None, Some(http)) => (
                "http",
                &http.backend_ref,
                &http.backend_refs,
                &http.backend_settings,
            ),
            _ => return Err(FieldError::new("", "needs exactly one of grpc and http")),
        };
        let spec = service::Spec {
            path: &["extAuth", name],
            field: &format!("extAuth.{name}"),
            purpose: "extauth/0",
            single: single.as_ref(),
            list,
            settings,
            speaks_grpc: self.grpc.is_some(),
        };
        let service = spec
            .resolve(context, &mut output.needs)
            .map_err(|error| error.within(name))?;
        let Some(cluster) = &service.backend else {
            return Err(FieldError::new("backendRefs", "required").within(name));
        };
        let timeout = duration_at("timeout", self.timeout.as_deref())?;
        let call = Call {
            cluster,
            timeout: timeout.unwrap_or(service.timeout()),
            retry: service.retry(),
        };
        let Some(http) = &self.http else {
            return Ok((call.over_grpc(), service));
        };
        let is_one = http.path.is_empty() || http.path_override.is_empty();
        require(is_one, "http", "can have only one of path and pathOverride")?;
        if !http.path_override.is_empty() {
            output
                .needs
                .envoy(OVERRIDES_PATHS, "extAuth.http.pathOverride");
        }
        let to_backend = header_list("http.headersToBackend", &http.headers_to_backend)?;
        let services = Services::HttpService(pb::HttpService {
            path_prefix: checked_path("http.path", &http.path)?,
            path_override: checked_path("http.pathOverride", &http.path_override)?,
            ..call.over_http(to_backend)
        });
        Ok((services, service))
    }

    fn context_values(
        &self,
        service: &Service,
        context: &mut Context,
    ) -> Result<HashMap<String, String>, FieldError> {
        let entries = &self.context_extensions;
        at_most(
            "contextExtensions",
            entries.len(),
            MAX_CONTEXT_ENTRIES,
            "entries",
        )?;
        let read = |(index, entry): (usize, &ContextEntry)| {
            let at = format!("contextExtensions[{index}]");
            let value = match entry.r#type {
                ValueType::Value => entry.value.clone(),
                ValueType::ValueRef => (entry.value_ref.read(index, service, context))
                    .map_err(|message| FieldError::new("valueRef", message).within(&at))?,
            };
            at_most(&at, value.len(), MAX_CONTEXT_VALUE, "bytes")?;
            Ok((entry.name.clone(), value))
        };
        // All are read before any fails, so that what is needed never depends on what is held.
        let values: Vec<_> = entries.iter().enumerate().map(read).collect();
        values.into_iter().collect()
    }
}

impl KeyRef {
    fn read(
        &self,
        index: usize,
        service: &Service,
        context: &mut Context,
    ) -> Result<String, String> {
        let kind = match &*self.kind {
            "ConfigMap" => Kind::ConfigMap,
            "Secret" => Kind::Secret,
            _ => return Err("must be to a ConfigMap or a Secret".into()),
        };
        let author = context.author_of_entry(&["extAuth", "contextExtensions"], index);
        let namespace = author.map_or("", |(policy, _)| policy.namespace());
        if kind == Kind::Secret && !service.may_get_secrets_of(namespace, context) {
            return Err(
                "a Secret from another namespace's policy is sent only to that policy's service"
                    .into(),
            );
        }
        let decodes_twice =
            kind == Kind::Secret && context.compatibility().decodes_context_secrets_twice();
        let reference = Reference {
            name: self.name.as_str().into(),
            ..Reference::default()
        };
        let object =
            context
                .sources()?
                .contents((Kind::SecurityPolicy, namespace), kind, &reference)?;
        let value = object.get(&self.key);
        let value = value
            .ok_or_else(|| format!("{kind} {namespace}/{} has no key {}", self.name, self.key))?;
        if !decodes_twice {
            return Ok(value.into());
        }
        let bytes = BASE64_STANDARD.decode(trimmed(value)).ok();
        let text = bytes.and_then(|bytes| String::from_utf8(bytes).ok());
        text.ok_or_else(|| {
            "with compatibility, the Secret's value must itself be text in base64".into()
        })
    }
}

/// How a service is reached.
pub struct Call<'a> {
    pub cluster: &'a Cluster,
    pub timeout: Duration,
    pub retry: Option<RetryPolicy>,
}

impl Call<'_> {
    pub fn over_grpc(self) -> Services {
        Services::GrpcService(self.grpc_service())
    }

    pub fn grpc_service(self) -> GrpcService {
        let target = grpc_service::EnvoyGrpc {
            cluster_name: self.cluster.name.to_string(),
            authority: service::authority(self.cluster),
            ..Default::default()
        };
        GrpcService {
            target_specifier: Some(grpc_service::TargetSpecifier::EnvoyGrpc(target)),
            timeout: Some(duration(self.timeout)),
            retry_policy: self.retry,
            ..Default::default()
        }
    }

    /// `to_backend` are the headers of its answer that are set on the request.
    pub fn over_http(self, to_backend: Option<ListStringMatcher>) -> pb::HttpService {
        let url = format!("http://{}", service::authority(self.cluster));
        pb::HttpService {
            server_uri: Some(service::http_uri(
                &url,
                self.cluster.name.to_string(),
                self.timeout,
            )),
            authorization_response: Some(pb::AuthorizationResponse {
                allowed_upstream_headers: to_backend,
                ..Default::default()
            }),
            retry_policy: self.retry,
            ..Default::default()
        }
    }
}

pub fn asking(services: Services) -> pb::ExtAuthz {
    pb::ExtAuthz {
        services: Some(services),
        transport_api_version: ApiVersion::V3.into(),
        // The service may be any tenant's.
        validate_mutations: true,
        ..Default::default()
    }
}

/// `None` for no names.
pub fn header_list(field: &str, names: &[String]) -> Result<Option<ListStringMatcher>, FieldError> {
    at_most(field, names.len(), MAX_HEADERS, "entries")?;
    let mut patterns = Vec::new();
    for name in names {
        check_header_name(field, name.strip_prefix(':').unwrap_or(name))?;
        patterns.push(StringMatcher {
            ignore_case: true,
            ..exactly(name)
        });
    }
    Ok((!patterns.is_empty()).then_some(ListStringMatcher { patterns }))
}

pub fn checked_path(field: &str, path: &str) -> Result<String, FieldError> {
    let is_path = path.starts_with('/') && path.bytes().all(|byte| byte.is_ascii_graphic());
    require(
        path.is_empty() || is_path,
        field,
        "must start with / and have only visible ASCII",
    )?;
    Ok(path.into())
}

fn status(code: i32) -> Result<HttpStatus, FieldError> {
    let is_known = code >= 200 && StatusCode::try_from(code).is_ok();
    require(
        is_known,
        "statusOnError",
        "is not a status that Envoy knows",
    )?;
    Ok(HttpStatus { code })
}

/// What `includeRouteMetadata` tells of a route, and of the rule if that has a name.
pub fn route_metadata(kind: Kind, route: &Meta, rule: Option<&str>) -> Arc<Effects> {
    let resource = Resource {
        kind,
        key: &route.key,
        section: rule,
        annotations: Some(&route.annotations),
    };
    let mut effects = Effects::default();
    effects.route.fields = Encoded::of(&Route {
        metadata: Some(resource.whole_metadata()),
        ..Default::default()
    });
    Arc::new(effects)
}
