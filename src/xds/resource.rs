//! The types of Envoy resource, tables of them, and the phases of a pod.

use std::{
    ops::{Index, IndexMut},
    sync::Arc,
};

use immutable_chunkmap::map::Map;

/// In the order of delivery.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Type {
    Cluster,
    Endpoints,
    Secret,
    /// The configuration of an HTTP filter, by ECDS.
    Filter,
    Listener,
    Routes,
}

impl Type {
    pub const ALL: [Type; 6] = [
        Type::Cluster,
        Type::Endpoints,
        Type::Secret,
        Type::Filter,
        Type::Listener,
        Type::Routes,
    ];

    pub fn url(self) -> &'static str {
        match self {
            Type::Cluster => "type.googleapis.com/envoy.config.cluster.v3.Cluster",
            Type::Endpoints => "type.googleapis.com/envoy.config.endpoint.v3.ClusterLoadAssignment",
            Type::Secret => "type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.Secret",
            Type::Filter => "type.googleapis.com/envoy.config.core.v3.TypedExtensionConfig",
            Type::Listener => "type.googleapis.com/envoy.config.listener.v3.Listener",
            Type::Routes => "type.googleapis.com/envoy.config.route.v3.RouteConfiguration",
        }
    }

    /// Whether Envoy takes all resources of the type. It asks for the others by name.
    pub(super) fn is_wildcard(self) -> bool {
        matches!(self, Type::Cluster | Type::Listener)
    }
}

/// Its copies share the chunks that have not changed since. Each pod's stream may be delivering
/// another copy, so whole ones would grow with pods times resources.
pub type ByName<T> = Map<Arc<str>, T, CHUNK_LENGTH>;

/// Short, since even a proxy's one listener takes a whole chunk.
const CHUNK_LENGTH: usize = 16;

#[derive(Clone, Default)]
pub struct ByType<T>([T; Type::ALL.len()]);

impl<T> ByType<T> {
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter()
    }
}

impl<T> Index<Type> for ByType<T> {
    type Output = T;

    fn index(&self, r#type: Type) -> &T {
        &self.0[r#type as usize]
    }
}

impl<T> IndexMut<Type> for ByType<T> {
    fn index_mut(&mut self, r#type: Type) -> &mut T {
        &mut self.0[r#type as usize]
    }
}

/// How far a pod has come in stopping. Each phase has listeners of its own.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub enum Phase {
    #[default]
    Serving,
    /// Each connection ends after its next request, so that clients move to other pods.
    Draining,
    /// Health checks fail as well, so that load balancers move too.
    Unhealthy,
}

impl Phase {
    pub const ALL: [Phase; 3] = [Phase::Serving, Phase::Draining, Phase::Unhealthy];
}
