//! A proxy's access logs and tracing, as its listeners take them.

use envoy_types::pb::envoy::{
    config::{
        accesslog::v3::{
            AccessLog, AccessLogFilter, ResponseFlagFilter, access_log_filter::FilterSpecifier,
        },
        cluster::v3::Cluster,
        listener::v3::Listener,
    },
    extensions::filters::network::{
        http_connection_manager::v3::HttpConnectionManager, tcp_proxy::v3::TcpProxy,
    },
};

use super::{access_log, collectors::Collectors, traces};
use crate::{
    api::envoy_proxy::{AccessLogSetting, FileSink, LogScope, LogSink},
    envoy::Rope,
    model::{Frame, Settings},
};

/// Envoy's response flag for a connection that no filter chain takes.
const NO_ROUTE: &str = "NR";

#[derive(Default)]
pub struct Telemetry {
    pub request_logs: Vec<AccessLog>,
    /// Its fields of each listener, HTTP connection manager and TCP proxy, which all share them.
    pub of_listener: Rope,
    pub of_manager: Rope,
    pub of_tcp_proxy: Rope,
    /// Of the collectors that these send to.
    pub clusters: Vec<Cluster>,
}

impl Telemetry {
    pub fn new(frame: &Frame, settings: &Settings, cluster_domain: &str) -> Self {
        let id = &frame.blueprint.id;
        let mut logs = Logs::default();
        let mut collectors = Collectors::new(cluster_domain);
        for setting in log_settings(settings) {
            for sink in &setting.sinks {
                if let Some(log) = access_log::build(&setting.format, sink, &mut collectors) {
                    logs.add(setting.r#type, log);
                }
            }
        }
        let tracing = settings.spec.telemetry.tracing.as_ref();
        Self {
            of_listener: Rope::of(&Listener {
                access_log: logs.listener_logs,
                ..Default::default()
            }),
            of_manager: Rope::of(&HttpConnectionManager {
                access_log: logs.request_logs.clone(),
                tracing: tracing.and_then(|tracing| traces::build(id, tracing, &mut collectors)),
                ..Default::default()
            }),
            of_tcp_proxy: Rope::of(&TcpProxy {
                access_log: logs.request_logs.clone(),
                ..Default::default()
            }),
            request_logs: logs.request_logs,
            clusters: collectors.clusters(),
        }
    }
}

#[derive(Default)]
struct Logs {
    request_logs: Vec<AccessLog>,
    listener_logs: Vec<AccessLog>,
}

impl Logs {
    fn add(&mut self, scope: Option<LogScope>, log: AccessLog) {
        match scope {
            Some(LogScope::Route) => self.request_logs.push(log),
            Some(LogScope::Listener) => self.listener_logs.push(log),
            Some(LogScope::Upstream) => {}
            None => {
                // Requests, and the connections that never get as far as one.
                let unmatched = FilterSpecifier::ResponseFlagFilter(ResponseFlagFilter {
                    flags: vec![NO_ROUTE.into()],
                });
                let filter = Some(AccessLogFilter {
                    filter_specifier: Some(unmatched),
                });
                self.listener_logs.push(AccessLog {
                    filter,
                    ..log.clone()
                });
                self.request_logs.push(log);
            }
        }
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
