//! A service that a policy's filter calls: Envoy Gateway's `backendRefs` and `backendSettings`.

use std::{sync::Arc, time::Duration};

use envoy_types::pb::envoy::{
    config::{
        cluster::v3 as pb,
        core::v3::{
            BackoffStrategy, Http1ProtocolOptions, HttpUri, RetryPolicy, http_uri::HttpUpstreamType,
        },
    },
    extensions::{
        filters::network::http_connection_manager::v3::HttpFilter,
        upstreams::http::v3::{
            HttpProtocolOptions,
            http_protocol_options::{
                ExplicitHttpConfig, UpstreamProtocolOptions, explicit_http_config::ProtocolConfig,
            },
        },
    },
};
use prost::Name;
use serde_json::Value;

use super::{
    context::{Call, Callee, Context},
    numbers::at_most,
    output::Needs,
    remote::Server,
};
use crate::{
    api::{Kind, Reference, section},
    envoy::{any, duration, encode, upstream_codec},
    field_error::{FieldError, require},
    json::digest,
    model::{Cluster, Effects, Upstream},
};

pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
/// As for a route's rule.
pub const MAX_BACKENDS: usize = 16;
pub const MAX_WEIGHT: u32 = 1_000_000;
/// The settings that need a Service or Backend.
const ONLY_FOR_BACKENDS: [&str; 5] = [
    "dns",
    "healthCheck",
    "http2",
    "loadBalancer",
    "proxyProtocol",
];

section! {
    /// A Service or a Backend.
    BackendRef {
        /// Default: the core group.
        group: Option<Box<str>>,
        /// Default: Service.
        kind: Option<Box<str>>,
        /// Another namespace needs a ReferenceGrant.
        namespace: Option<Box<str>>,
        /// The object's name.
        name: Box<str>,
        /// A Service's port.
        port: Option<u16>,
        /// Its share of the calls. Default: 1.
        weight: Option<u32>,
        /// Call it only while the others are unhealthy.
        fallback: bool,
    }
}

impl BackendRef {
    fn callee(&self) -> Callee {
        Callee {
            reference: Reference {
                group: self.group.clone(),
                kind: self.kind.clone(),
                namespace: self.namespace.clone(),
                name: self.name.clone(),
                section_name: None,
                port: self.port,
            },
            weight: self.weight.unwrap_or(1).min(MAX_WEIGHT),
            is_fallback: self.fallback,
        }
    }
}

/// The fields that name a service, and where they are.
pub struct Spec<'a> {
    /// Of the object that has them, as far as the first list on the way.
    pub path: &'a [&'a str],
    /// The same, as errors spell it, to its end.
    pub field: &'a str,
    /// In the name of its cluster's statistics, such as `extauth/0`.
    pub purpose: &'a str,
    pub single: Option<&'a BackendRef>,
    pub list: &'a [BackendRef],
    pub settings: &'a Value,
    pub speaks_grpc: bool,
}

pub struct Service {
    /// `None` if the spec names no backend.
    pub backend: Option<Arc<Cluster>>,
    /// Of the policy that has the last word on any of its fields.
    namespace: String,
    settings: Effects,
}

impl Spec<'_> {
    /// Error paths start inside the object.
    pub fn resolve(&self, context: &mut Context, needs: &mut Needs) -> Result<Service, FieldError> {
        let (list, field) = match self.single {
            Some(single) if self.list.is_empty() => (std::slice::from_ref(single), "backendRef"),
            _ => (self.list, "backendRefs"),
        };
        at_most(field, list.len(), MAX_BACKENDS, "entries")?;
        let settings = self.settings(context, needs)?;
        // No field can be inherited from inside a list.
        let is_in_list = self.field.ends_with(']') || self.field.contains("].");
        let path = [
            self.path,
            if is_in_list {
                &[]
            } else {
                std::slice::from_ref(&field)
            },
        ]
        .concat();
        let mut service = Service {
            backend: None,
            namespace: context.namespace_of(self.path).into(),
            settings,
        };
        if list.is_empty() {
            for name in ONLY_FOR_BACKENDS
                .iter()
                .filter(|name| !self.settings[name].is_null())
            {
                let field = format!("{}.backendSettings.{name}", self.field);
                context.warn(FieldError::new(field, "has no effect without backendRefs"));
            }
            return Ok(service);
        }
        let upstream = service.settings.upstream.clone();
        let mut call = Call {
            callees: list.iter().map(BackendRef::callee).collect(),
            upstream: upstream.for_route(Kind::HTTPRoute, None, &Upstream::default()),
            name: format!("{}/{}", context.identity().to_lowercase(), self.purpose),
        };
        call.upstream.http2 = self.speaks_grpc;
        let cluster = context.callee(&path, &call).map_err(|error| match field {
            "backendRef" => FieldError::new(field, error.message),
            _ => error.within(field),
        })?;
        needs.backend(cluster.clone(), self.field);
        service.backend = Some(cluster);
        Ok(service)
    }

    fn settings(&self, context: &mut Context, needs: &mut Needs) -> Result<Effects, FieldError> {
        if self.settings.is_null() {
            return Ok(Effects::default());
        }
        require(
            self.settings.is_object(),
            "backendSettings",
            "must be an object",
        )?;
        let field = format!("{}.backendSettings", self.field);
        let settings = context.settings(&field, self.settings);
        let settings = settings.map_err(|error| error.within("backendSettings"))?;
        for each in &settings.demanding_fields {
            needs.demand(each.prerequisite.clone(), &format!("{field}.{}", each.path));
        }
        Ok(settings)
    }
}

impl Service {
    /// Whether it may be sent what a policy in `namespace` keeps in a Secret. A route's policy must
    /// not be able to inherit its parent's Secret, and name a service of its own.
    pub fn may_get_secrets_of(&self, namespace: &str, context: &Context) -> bool {
        namespace == self.namespace || namespace == context.namespace_of(&[])
    }

    pub fn timeout(&self) -> Duration {
        let set = self.settings.route.traffic.request_timeout;
        set.unwrap_or(DEFAULT_TIMEOUT)
    }

    pub fn retry(&self) -> Option<RetryPolicy> {
        let policy = self.settings.route.action.decode().retry_policy?;
        Some(RetryPolicy {
            retry_back_off: policy.retry_back_off.map(|pause| BackoffStrategy {
                base_interval: pause.base_interval,
                max_interval: pause.max_interval,
            }),
            num_retries: policy.num_retries,
            retry_on: policy.retry_on,
            ..Default::default()
        })
    }

    /// Where to send a request for `url`: to the backend, or else to the URL's own host.
    pub fn at(&self, url: &str, needs: &mut Needs) -> Result<HttpUri, String> {
        let server = Server::at(url)?;
        let cluster = if let Some(backend) = &self.backend {
            backend.name.to_string()
        } else {
            let mut cluster = server.cluster()?;
            let upstream = &self.settings.upstream;
            if *upstream != Upstream::default() {
                upstream.cluster_settings().fields.merge_into(&mut cluster);
                let connect = upstream.connect_timeout.filter(|time| !time.is_zero());
                cluster.connect_timeout = connect.map(duration).or(cluster.connect_timeout);
                let own = [self.namespace.as_bytes(), &encode(&cluster)].concat();
                cluster.name = format!("{}:{}", cluster.name, digest(own, 16));
            }
            needs.clusters.push(cluster.clone());
            cluster.name
        };
        Ok(http_uri(url, cluster, self.timeout()))
    }
}

pub fn http_uri(url: &str, cluster: String, timeout: Duration) -> HttpUri {
    HttpUri {
        uri: url.into(),
        timeout: Some(duration(timeout)),
        http_upstream_type: Some(HttpUpstreamType::Cluster(cluster)),
    }
}

/// A cluster that nothing is sent to, and that exists for what its filters make Envoy ask for. All
/// with the same `statistics` have one set.
pub fn idle_cluster(name: String, statistics: &str, mut filters: Vec<HttpFilter>) -> pb::Cluster {
    filters.push(upstream_codec());
    let protocol = ExplicitHttpConfig {
        protocol_config: Some(ProtocolConfig::HttpProtocolOptions(
            Http1ProtocolOptions::default(),
        )),
    };
    let options = HttpProtocolOptions {
        upstream_protocol_options: Some(UpstreamProtocolOptions::ExplicitHttpConfig(protocol)),
        http_filters: filters,
        ..Default::default()
    };
    pb::Cluster {
        name,
        alt_stat_name: statistics.into(),
        typed_extension_protocol_options: [(HttpProtocolOptions::full_name(), any(&options))]
            .into(),
        ..Default::default()
    }
}

/// What a call's Host is.
pub fn authority(cluster: &Cluster) -> String {
    let named = cluster.listed(0).filter(|listed| listed.has_names());
    if let Some(host) = named.and_then(|listed| listed.hosts.first()) {
        return format!("{}:{}", host.address, host.port);
    }
    match cluster.members.first() {
        Some((Some((key, 0)), _)) => format!("{}.{}", key.name, key.namespace),
        Some((Some((key, port)), _)) => format!("{}.{}:{port}", key.name, key.namespace),
        _ => String::new(),
    }
}
