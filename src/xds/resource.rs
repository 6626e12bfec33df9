//! The types of Envoy resource, and one encoded resource.

use std::{
    ops::{Index, IndexMut},
    sync::Arc,
};

use prost::Message;

use crate::{envoy, model::Shared};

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

#[derive(Default)]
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

/// Versions come from content, so every replica agrees on them and a reconnect pushes nothing.
#[derive(Clone, Default, PartialEq)]
pub struct Resource {
    pub version: u64,
    pub bytes: Box<[u8]>,
}

impl Resource {
    pub fn of<M: Message + Default>(message: &M) -> Self {
        let bytes = envoy::encode(message);
        Self {
            version: envoy::version(&bytes),
            bytes: bytes.into(),
        }
    }

    pub fn of_shared(shared: &Arc<Shared>) -> Self {
        Self {
            version: shared.version,
            bytes: shared.bytes.clone(),
        }
    }
}

/// The version of a resource that is made of parts is the sum of theirs, so that one part is
/// replaced in constant time.
pub fn replace_part(total: u64, old: Option<u64>, new: Option<u64>) -> u64 {
    total
        .wrapping_sub(old.unwrap_or(0))
        .wrapping_add(new.unwrap_or(0))
}
