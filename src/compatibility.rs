//! What cannot be right both ways: as Gatewright was released, and as Envoy Gateway has it.
//!
//! No other module asks which mode is on. Each asks here about one behaviour.

use clap::ValueEnum;

use crate::api::{Kind, ObjectKey};

#[derive(Clone, Copy, Debug, Default, PartialEq, ValueEnum)]
pub enum Compatibility {
    #[default]
    None,
    EnvoyGateway,
    /// With Envoy Gateway's second name scheme
    #[value(name = "envoy-gateway-v2")]
    EnvoyGatewayV2,
}

impl Compatibility {
    fn follows_envoy_gateway(self) -> bool {
        self != Self::None
    }

    /// Whether status mentions a field that works as documented, but not as in Envoy Gateway.
    pub fn warns_of_differences(self) -> bool {
        self.follows_envoy_gateway()
    }

    pub fn has_clusters_for_rules(self) -> bool {
        self.follows_envoy_gateway()
    }

    /// What a rule's clusters and routes are named after. `None` if clusters are named after their
    /// backends, and shared between rules.
    pub fn rule_name(self, kind: Kind, route: &ObjectKey, index: usize) -> Option<String> {
        if !self.follows_envoy_gateway() {
            return None;
        }
        let prefix = format!("{}/{route}/rule", kind.name().to_lowercase());
        Some(match kind {
            Kind::HTTPRoute | Kind::GRPCRoute => format!("{prefix}/{index}"),
            _ => format!("{prefix}/-1"),
        })
    }

    /// The port in the names of a listener's statistics.
    pub fn port_in_statistics(self, listener_port: u16, container_port: u16) -> u16 {
        match self {
            Self::EnvoyGateway => container_port,
            Self::None | Self::EnvoyGatewayV2 => listener_port,
        }
    }

    /// As [`Self::port_in_statistics`], for TCP and TLS listeners.
    pub fn port_in_stream_statistics(self, listener_port: u16, container_port: u16) -> u16 {
        if self.follows_envoy_gateway() {
            container_port
        } else {
            listener_port
        }
    }

    /// The one name of all UDP listeners' statistics, if they share one.
    pub fn udp_statistics(self) -> Option<&'static str> {
        self.follows_envoy_gateway().then_some("service")
    }

    /// Whether the statistics of a TLS listener say if it terminates TLS or passes it through.
    pub fn names_tls_modes(self) -> bool {
        self.follows_envoy_gateway()
    }

    /// Whether even a collector that is one Service has a cluster named after what it is sent.
    pub fn names_collectors_by_signal(self) -> bool {
        self.follows_envoy_gateway()
    }

    /// Whether the calls of a GRPCRoute are counted by method, unless the EnvoyProxy decides.
    pub fn counts_grpc_routes(self) -> bool {
        self.follows_envoy_gateway()
    }

    /// Whether each OpenTelemetry log entry has the name and namespace of the proxy's pod.
    pub fn names_pod_in_logs(self) -> bool {
        self.follows_envoy_gateway()
    }

    /// Whether an EnvoyProxy's `spanName.client` is for the span of the client's request, and not
    /// for the one in which the proxy is the client.
    pub fn names_spans_after_peers(self) -> bool {
        self.follows_envoy_gateway()
    }

    /// Whether `%OPERATOR%` in a header's value is expanded.
    pub fn expands_operators(self) -> bool {
        self.follows_envoy_gateway()
    }

    /// Whether a request that none of its hostname's routes match is offered to a wider hostname's.
    pub fn falls_back_to_wider_hosts(self) -> bool {
        !self.follows_envoy_gateway()
    }

    /// Whether an HTTP/1.1 request for another HTTPS listener's hostname gets 421, and not 404.
    pub fn misdirects_http1(self) -> bool {
        !self.follows_envoy_gateway()
    }

    /// Whether any request timeout lets a stream be idle for an hour or more, and not only a long one.
    pub fn lets_timed_streams_idle(self) -> bool {
        self.follows_envoy_gateway()
    }

    /// Whether the proxy follows a response override's redirect itself, and sends no `Location`.
    pub fn follows_override_redirects(self) -> bool {
        self.follows_envoy_gateway()
    }

    /// Whether a TCP, TLS or UDP route's BackendTrafficPolicy is merged into its parent's unasked.
    pub fn streams_inherit_fields(self) -> bool {
        self.follows_envoy_gateway()
    }

    /// Whether a whole Gateway's SecurityPolicy leaves its logins off TCP, TLS and UDP routes, and
    /// does not close them.
    pub fn spares_streams_from_logins(self) -> bool {
        self.follows_envoy_gateway()
    }

    /// Whether a request goes on after its Lua script has failed, and whether a restricted script may
    /// read what its EnvoyProxy says nothing about.
    pub fn is_lenient_with_scripts(self) -> bool {
        self.follows_envoy_gateway()
    }

    /// Whether a BackendTrafficPolicy whose `rateLimit` is invalid closes its routes.
    pub fn closes_without_rate_limit(self) -> bool {
        self.follows_envoy_gateway()
    }

    /// Whether a request that no local rate limit selects gets `x-ratelimit-` headers all the same.
    pub fn counts_unlimited_requests(self) -> bool {
        self.follows_envoy_gateway()
    }

    /// Whether each policy's shared global limits have a call to the service of their own.
    pub fn asks_for_shared_limits_apart(self) -> bool {
        self.follows_envoy_gateway()
    }

    /// Whether the value that an `extAuth` context takes from a Secret is itself in base64.
    pub fn decodes_context_secrets_twice(self) -> bool {
        self.follows_envoy_gateway()
    }

    /// Whether a Gateway with no valid parameters has its listeners in its status.
    pub fn lists_unserved_listeners(self) -> bool {
        !self.follows_envoy_gateway()
    }

    /// What a virtual host is called in statistics, where a dot would end the name. `listener` is
    /// `NAMESPACE/GATEWAY/LISTENER`.
    pub fn virtual_host_name(self, listener: &str, host: &str) -> String {
        match self {
            Self::None => host.into(),
            Self::EnvoyGateway => format!("{listener}/{}", host.replace('.', "_")),
            Self::EnvoyGatewayV2 => host.replace('.', "_"),
        }
    }

    /// Whether resources have the names and the layout that an EnvoyPatchPolicy addresses.
    pub fn takes_patches(self) -> bool {
        self.follows_envoy_gateway()
    }

    /// What a patch calls a port's listener. `first` is as for [`Self::virtual_host_name`].
    pub fn listener_name(self, first: String, is_udp: bool, port: u16) -> String {
        match self {
            Self::EnvoyGatewayV2 if is_udp => format!("udp-{port}"),
            Self::EnvoyGatewayV2 => format!("tcp-{port}"),
            Self::None | Self::EnvoyGateway => first,
        }
    }

    /// As [`Self::listener_name`], for the route table of a port's plain HTTP listeners.
    pub fn http_table_name(self, first: String, port: u16) -> String {
        match self {
            Self::EnvoyGatewayV2 => format!("http-{port}"),
            Self::None | Self::EnvoyGateway => first,
        }
    }

    /// Whether a route that names a listener's hostname comes before one that only covers it.
    pub fn ranks_routes_by_hostname(self) -> bool {
        !self.follows_envoy_gateway()
    }

    pub fn has_envoy_gateways_retry_defaults(self) -> bool {
        self.follows_envoy_gateway()
    }

    /// Whether a NodePort Service is published at its nodes' external addresses.
    pub fn publishes_external_node_addresses(self) -> bool {
        self.follows_envoy_gateway()
    }

    /// Whether `proxy.managedBy` labels every generated object and a borrowed account, and not only pods.
    pub fn labels_all_as_pods(self) -> bool {
        self.follows_envoy_gateway()
    }
}
