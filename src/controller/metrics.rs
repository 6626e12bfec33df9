//! The controller's metrics. No label holds a user's name, so their number is bounded.

use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram},
    registry::Registry,
};

use crate::{accept::Alarms, xds::Meters};

/// The values of the `queue` label.
pub const PROVISION_QUEUE: &str = "provision";
pub const STATUS_QUEUE: &str = "status";

type Labelled<M> = Family<Vec<(&'static str, &'static str)>, M>;

pub struct Metrics {
    registry: Registry,
    pub heals: Labelled<Counter>,
    pub recreates: Labelled<Counter>,
    errors: Labelled<Counter>,
    pub reconcile_time: Histogram,
    pub resolve_time: Histogram,
    pub translate_time: Histogram,
    pub certificate_expiry: Gauge,
    pub blocked_recreates: Gauge,
    pub queue_depth: Labelled<Gauge>,
    pub leader: Gauge,
    pub watch_age: Labelled<Gauge>,
    pub stale_watches: Gauge,
    pub set_aside: Gauge,
    pub last_good_certificates: Gauge,
    pub alarms: Alarms,
}

impl Metrics {
    #[expect(clippy::too_many_lines, reason = "it is one list")]
    pub fn new(xds: &Meters) -> Self {
        let mut registry = Registry::with_prefix("gatewright");
        macro_rules! metric {
            ($name:literal, $help:literal, $metric:expr) => {{
                let metric = $metric;
                registry.register($name, $help, metric.clone());
                metric
            }};
        }
        let timer = Meters::timer;
        metric!(
            "xds_encode_duration_seconds",
            "Time to put together the responses for one stream",
            xds.encode_time.clone()
        );
        metric!(
            "xds_connected_proxies",
            "Envoy pods connected to this replica",
            xds.connected.clone()
        );
        metric!("xds_pushes", "xDS responses sent", xds.pushes.clone());
        metric!(
            "xds_rejections",
            "xDS responses that Envoy rejected",
            xds.rejections.clone()
        );
        metric!(
            "xds_refused_clients",
            "xDS streams that failed to authenticate",
            xds.refused.clone()
        );
        let alarms = Alarms::default();
        metric!(
            "limits_reached",
            "Connections, requests and objects that were cut short, by limit",
            alarms.counts.clone()
        );
        Self {
            alarms,
            set_aside: metric!(
                "set_aside",
                "Parts of objects that Envoy has rejected, and that are left out",
                Gauge::default()
            ),
            last_good_certificates: metric!(
                "last_good_certificates",
                "Listeners that serve an earlier certificate, because their Secret is bad",
                Gauge::default()
            ),
            heals: metric!(
                "heals",
                "Objects put right, by kind and cause",
                Labelled::<Counter>::default()
            ),
            recreates: metric!(
                "recreates",
                "Objects deleted and created anew, by kind and cause",
                Labelled::<Counter>::default()
            ),
            errors: metric!(
                "reconcile_errors",
                "Jobs that failed and will be retried, by queue",
                Labelled::<Counter>::default()
            ),
            reconcile_time: metric!(
                "reconcile_duration_seconds",
                "Time for one pass over a proxy's objects",
                timer()
            ),
            resolve_time: metric!(
                "resolve_duration_seconds",
                "Time to bring the model up to date after a change",
                timer()
            ),
            translate_time: metric!(
                "translate_duration_seconds",
                "Time to turn a change of the model into encoded Envoy resources",
                timer()
            ),
            certificate_expiry: metric!(
                "xds_certificate_expiry_timestamp_seconds",
                "When this replica's xDS certificate and its CA expire",
                Gauge::default()
            ),
            blocked_recreates: metric!(
                "blocked_recreates",
                "Recreates that are due but held back or given up",
                Gauge::default()
            ),
            queue_depth: metric!(
                "queue_depth",
                "Jobs waiting, by queue",
                Labelled::<Gauge>::default()
            ),
            leader: metric!(
                "leader",
                "1 if this replica holds the Lease",
                Gauge::default()
            ),
            watch_age: metric!(
                "watch_age_seconds",
                "Time since a watch was last known to be current",
                Labelled::<Gauge>::default()
            ),
            stale_watches: metric!(
                "stale_watches",
                "Watches that have failed and not yet caught up",
                Gauge::default()
            ),
            registry,
        }
    }

    pub fn count_error(&self, queue: &'static str) {
        self.errors.get_or_create(&vec![("queue", queue)]).inc();
    }

    /// In the OpenMetrics text format.
    pub fn encode(&self) -> String {
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }
}
