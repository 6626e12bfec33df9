//! A proxy's access logs, tracing and gRPC statistics, as its listeners take them.

#[cfg(test)]
mod tests;

use envoy_types::pb::envoy::{
    config::{
        accesslog::v3::{
            AccessLog, AccessLogFilter, AndFilter, ExtensionFilter, ResponseFlagFilter,
            access_log_filter::FilterSpecifier, extension_filter,
        },
        cluster::v3::Cluster,
        listener::v3::Listener,
    },
    extensions::{
        access_loggers::filters::cel::v3::ExpressionFilter,
        filters::{
            http::{
                grpc_stats::v3::{self as grpc_stats, filter_config::PerMethodStatSpecifier},
                router::v3::{Router, router::UpstreamAccessLogOptions},
            },
            network::{
                http_connection_manager::v3::{
                    HttpConnectionManager, HttpFilter, http_filter::ConfigType,
                },
                tcp_proxy::v3::TcpProxy,
            },
        },
    },
};
use prost::{Message, Name};

use super::{access_log, collectors, traces};
use crate::{
    api::envoy_proxy::{AccessLogSetting, FileSink, LogScope, LogSink},
    envoy::{Rope, any, encode, flag, http_filter},
    model::{
        Frame, Settings,
        settings::{GRPC_STATS, GrpcStats},
    },
};

/// Envoy's response flag for a connection that no filter chain takes.
const NO_ROUTE: &str = "NR";

// The numbers of `HttpConnectionManager.http_filters` and `HttpFilter.typed_config`.
const HTTP_FILTERS: u32 = 5;
const TYPED_CONFIG: u32 = 4;

#[derive(Default)]
pub struct Telemetry {
    /// Its fields of each listener, HTTP connection manager and TCP proxy, which all share them.
    pub of_listener: Rope,
    pub of_manager: Rope,
    pub of_tcp_proxy: Rope,
    of_router: Option<Rope>,
    grpc_stats: Option<HttpFilter>,
    /// Of the collectors that are only a DNS name.
    pub clusters: Vec<Cluster>,
}

impl Telemetry {
    pub fn new(frame: &Frame, settings: &Settings, cluster_domain: &str) -> Self {
        let spec = &settings.spec.telemetry;
        let logs = Logs::of(frame, settings);
        let tracing = spec.tracing.as_ref();
        Self {
            of_listener: Rope::of(&Listener {
                access_log: logs.listener,
                ..Default::default()
            })
            .interned(),
            of_manager: Rope::of(&HttpConnectionManager {
                access_log: logs.request.clone(),
                tracing: tracing.and_then(|tracing| traces::build(frame, tracing)),
                request_id_extension: spec.request_id.as_ref().and_then(traces::request_id),
                ..Default::default()
            })
            .interned(),
            of_tcp_proxy: Rope::of(&TcpProxy {
                access_log: logs.request,
                ..Default::default()
            })
            .interned(),
            of_router: (!logs.upstream.is_empty()).then(|| of_router(logs.upstream)),
            grpc_stats: grpc_stats(settings.grpc_stats(frame.compatibility)),
            clusters: collectors::plain_clusters(spec, &frame.telemetry, cluster_domain),
        }
    }

    /// The same as a TCP proxy's. Few proxies need them, so they are not kept.
    pub fn logs_of_udp_proxy(&self) -> Vec<AccessLog> {
        let proxy = TcpProxy::decode(&*self.of_tcp_proxy.to_vec());
        proxy.expect("it was encoded here").access_log
    }

    /// Encodes a manager whose last filter is the router, with what telemetry adds to its filters.
    /// Those that `order` does not name come first.
    pub fn with_filters(&self, mut manager: HttpConnectionManager, order: &[&str]) -> Rope {
        let filters = &mut manager.http_filters;
        let router = filters.pop();
        filters.extend(self.grpc_stats.clone());
        filters.sort_by_cached_key(|filter| order.iter().position(|name| *name == filter.name));
        let (Some(mut router), Some(logs)) = (router.clone(), &self.of_router) else {
            filters.extend(router);
            return Rope::of(&manager);
        };
        let own = match router.config_type.take() {
            Some(ConfigType::TypedConfig(config)) => config.value,
            _ => Vec::new(),
        };
        let config = Rope::any(TYPED_CONFIG, &Router::type_url(), &own, vec![logs.clone()]);
        let router = Rope::field(HTTP_FILTERS, &encode(&router), vec![config]);
        Rope::new(encode(&manager), vec![router])
    }
}

fn of_router(upstream_log: Vec<AccessLog>) -> Rope {
    Rope::of(&Router {
        upstream_log,
        // As in Envoy Gateway, an attempt is also logged as it starts.
        upstream_log_options: Some(UpstreamAccessLogOptions {
            flush_upstream_log_on_upstream_stream: true,
            upstream_log_flush_interval: None,
        }),
        ..Default::default()
    })
}

/// A GRPCRoute turns it on, since adding it with the first of those would drain the listener.
fn grpc_stats(scope: GrpcStats) -> Option<HttpFilter> {
    let config = grpc_stats::FilterConfig {
        emit_filter_state: true,
        per_method_stat_specifier: flag(true).map(PerMethodStatSpecifier::StatsForAllMethods),
        ..Default::default()
    };
    (scope != GrpcStats::Nowhere).then(|| HttpFilter {
        disabled: scope == GrpcStats::OnGrpcRoutes,
        ..http_filter(GRPC_STATS, any(&config))
    })
}

#[derive(Default)]
struct Logs {
    request: Vec<AccessLog>,
    listener: Vec<AccessLog>,
    upstream: Vec<AccessLog>,
}

impl Logs {
    fn of(frame: &Frame, settings: &Settings) -> Self {
        let mut logs = Self::default();
        for (log, setting) in log_settings(settings).iter().enumerate() {
            let texts = frame.telemetry.conditions.get(log).into_iter().flatten();
            let conditions: Vec<_> = texts.map(|text| condition(text)).collect();
            for (sink, spec) in setting.sinks.iter().enumerate() {
                if let Some(built) = access_log::build(frame, &setting.format, spec, (log, sink)) {
                    logs.add(setting.r#type, &built, &conditions);
                }
            }
        }
        logs
    }

    fn add(&mut self, scope: Option<LogScope>, log: &AccessLog, conditions: &[FilterSpecifier]) {
        let only_if = |conditions: &[FilterSpecifier]| AccessLog {
            filter: all_of(conditions),
            ..log.clone()
        };
        match scope {
            Some(LogScope::Route) => self.request.push(only_if(conditions)),
            Some(LogScope::Listener) => self.listener.push(only_if(conditions)),
            Some(LogScope::Upstream) => self.upstream.push(only_if(conditions)),
            None => {
                // Requests, and the connections that never get as far as one.
                let unmatched = FilterSpecifier::ResponseFlagFilter(ResponseFlagFilter {
                    flags: vec![NO_ROUTE.into()],
                });
                self.listener
                    .push(only_if(&[conditions, &[unmatched]].concat()));
                self.request.push(only_if(conditions));
            }
        }
    }
}

fn condition(expression: &str) -> FilterSpecifier {
    let config = ExpressionFilter {
        expression: expression.into(),
        cel_config: None,
    };
    FilterSpecifier::ExtensionFilter(ExtensionFilter {
        name: "envoy.access_loggers.extension_filters.cel".into(),
        config_type: Some(extension_filter::ConfigType::TypedConfig(any(&config))),
    })
}

fn all_of(conditions: &[FilterSpecifier]) -> Option<AccessLogFilter> {
    let filter = |specifier: &FilterSpecifier| AccessLogFilter {
        filter_specifier: Some(specifier.clone()),
    };
    match conditions {
        [] => None,
        [only] => Some(filter(only)),
        _ => Some(filter(&FilterSpecifier::AndFilter(AndFilter {
            filters: conditions.iter().map(filter).collect(),
        }))),
    }
}

fn log_settings(settings: &Settings) -> Vec<AccessLogSetting> {
    let logs = &settings.spec.telemetry.access_log;
    if logs.disable {
        Vec::new()
    } else if logs.settings.is_empty() {
        let stdout = LogSink {
            file: Some(FileSink {
                path: "/dev/stdout".into(),
            }),
            ..Default::default()
        };
        vec![AccessLogSetting {
            sinks: vec![stdout],
            ..Default::default()
        }]
    } else {
        logs.settings.clone()
    }
}
