//! Every kind that Gatewright reads or writes, and where the API server keeps it.

use std::fmt;

use serde::{Deserialize, Serialize};

pub const GATEWAY_GROUP: &str = "gateway.networking.k8s.io";
pub const ENVOY_GROUP: &str = "gateway.envoyproxy.io";

macro_rules! kinds {
    ($($kind:ident $group:expr, $plural:literal, $versions:expr;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub enum Kind { $($kind),* }

        impl Kind {
            pub const ALL: &[Kind] = &[$(Kind::$kind),*];

            pub fn name(self) -> &'static str {
                match self { $(Kind::$kind => stringify!($kind)),* }
            }

            pub fn group(self) -> &'static str {
                match self { $(Kind::$kind => $group),* }
            }

            pub fn plural(self) -> &'static str {
                match self { $(Kind::$kind => $plural),* }
            }

            /// The versions that decode into our types, best first.
            pub fn versions(self) -> &'static [&'static str] {
                match self { $(Kind::$kind => &$versions),* }
            }
        }
    };
}

kinds! {
    GatewayClass GATEWAY_GROUP, "gatewayclasses", ["v1"];
    Gateway GATEWAY_GROUP, "gateways", ["v1"];
    ListenerSet GATEWAY_GROUP, "listenersets", ["v1"];
    HTTPRoute GATEWAY_GROUP, "httproutes", ["v1"];
    GRPCRoute GATEWAY_GROUP, "grpcroutes", ["v1", "v1alpha2"];
    TLSRoute GATEWAY_GROUP, "tlsroutes", ["v1", "v1alpha3", "v1alpha2"];
    TCPRoute GATEWAY_GROUP, "tcproutes", ["v1", "v1alpha2"];
    UDPRoute GATEWAY_GROUP, "udproutes", ["v1", "v1alpha2"];
    ReferenceGrant GATEWAY_GROUP, "referencegrants", ["v1", "v1beta1"];
    BackendTLSPolicy GATEWAY_GROUP, "backendtlspolicies", ["v1", "v1alpha3"];
    EnvoyProxy ENVOY_GROUP, "envoyproxies", ["v1alpha1"];
    ClientTrafficPolicy ENVOY_GROUP, "clienttrafficpolicies", ["v1alpha1"];
    BackendTrafficPolicy ENVOY_GROUP, "backendtrafficpolicies", ["v1alpha1"];
    SecurityPolicy ENVOY_GROUP, "securitypolicies", ["v1alpha1"];
    EnvoyExtensionPolicy ENVOY_GROUP, "envoyextensionpolicies", ["v1alpha1"];
    EnvoyPatchPolicy ENVOY_GROUP, "envoypatchpolicies", ["v1alpha1"];
    Namespace "", "namespaces", ["v1"];
    Secret "", "secrets", ["v1"];
    EndpointSlice "discovery.k8s.io", "endpointslices", ["v1"];
    ServiceAccount "", "serviceaccounts", ["v1"];
    ConfigMap "", "configmaps", ["v1"];
    Deployment "apps", "deployments", ["v1"];
    DaemonSet "apps", "daemonsets", ["v1"];
    Service "", "services", ["v1"];
    HorizontalPodAutoscaler "autoscaling", "horizontalpodautoscalers", ["v2"];
    PodDisruptionBudget "policy", "poddisruptionbudgets", ["v1"];
    ReplicaSet "apps", "replicasets", ["v1"];
    ControllerRevision "apps", "controllerrevisions", ["v1"];
    Pod "", "pods", ["v1"];
    Event "", "events", ["v1"];
    Lease "coordination.k8s.io", "leases", ["v1"];
    Backend ENVOY_GROUP, "backends", ["v1alpha1"];
    HTTPRouteFilter ENVOY_GROUP, "httproutefilters", ["v1alpha1"];
    ClusterTrustBundle "certificates.k8s.io", "clustertrustbundles", ["v1", "v1beta1"];
    Node "", "nodes", ["v1"];
}

impl Kind {
    pub const ROUTES: [Kind; 5] = [
        Kind::HTTPRoute,
        Kind::GRPCRoute,
        Kind::TLSRoute,
        Kind::TCPRoute,
        Kind::UDPRoute,
    ];

    pub const POLICIES: [Kind; 6] = [
        Kind::BackendTLSPolicy,
        Kind::ClientTrafficPolicy,
        Kind::BackendTrafficPolicy,
        Kind::SecurityPolicy,
        Kind::EnvoyExtensionPolicy,
        Kind::EnvoyPatchPolicy,
    ];

    /// Those that do nothing until another object refers to their spec.
    pub(crate) const REFERENTS: [Kind; 3] = [
        Kind::Backend,
        Kind::HTTPRouteFilter,
        Kind::ClusterTrustBundle,
    ];

    /// What a proxy is made of, in the order of writing.
    pub const GENERATED: [Kind; 7] = [
        Kind::ServiceAccount,
        Kind::ConfigMap,
        Kind::Deployment,
        Kind::DaemonSet,
        Kind::Service,
        Kind::HorizontalPodAutoscaler,
        Kind::PodDisruptionBudget,
    ];

    pub fn find(group: &str, name: &str) -> Option<Kind> {
        Kind::ALL
            .iter()
            .copied()
            .find(|kind| kind.name() == name && kind.group() == group)
    }

    pub fn api_version(self) -> String {
        self.api_version_at(self.versions()[0])
    }

    pub fn api_version_at(self, version: &str) -> String {
        match self.group() {
            "" => version.to_owned(),
            group => format!("{group}/{version}"),
        }
    }

    pub fn is_custom(self) -> bool {
        matches!(self.group(), GATEWAY_GROUP | ENVOY_GROUP)
    }

    /// Whether a cluster may not serve it.
    pub(crate) fn is_optional(self) -> bool {
        self.is_custom() || self == Kind::ClusterTrustBundle
    }

    pub fn is_namespaced(self) -> bool {
        !matches!(
            self,
            Kind::GatewayClass | Kind::Namespace | Kind::ClusterTrustBundle | Kind::Node
        )
    }

    pub fn is_workload(self) -> bool {
        matches!(self, Kind::Deployment | Kind::DaemonSet)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
