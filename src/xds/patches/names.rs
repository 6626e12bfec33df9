//! The resources that Envoy Gateway's names stand for.

use std::{collections::BTreeMap, ops::Bound, sync::Arc};

use serde_json::Value;

use crate::{
    api::envoy_proxy::JsonPatch,
    model::{
        BEFORE_VERSION, Frame, Listener,
        ports::{Protocol, Socket},
    },
    xds::{listener::Port, resource::Type, snapshot::Snapshot, tables},
};

/// Of the hash that a cluster's name may end in.
const HASH_DIGITS: usize = 16;

#[derive(Default)]
pub struct Names {
    /// Our names of listeners and route tables, by Envoy Gateway's.
    ours: BTreeMap<(Type, String), Arc<str>>,
    /// By our name of a listener.
    sockets: BTreeMap<Arc<str>, Socket>,
}

/// In Envoy Gateway, an HTTP listener's route table and filter chain have the same name.
pub fn of_chain(frame: &Frame, listener: &Listener) -> String {
    let own = tables::full_name(listener);
    if listener.protocol == Some(Protocol::Http) {
        frame.compatibility.http_table_name(own, listener.port())
    } else {
        own
    }
}

impl Names {
    pub fn of(frame: &Frame, ports: &BTreeMap<Socket, Port>) -> Self {
        let mut names = Self::default();
        let serving = |socket| frame.listeners_on(socket).filter(|it| it.is_serving());
        for (socket, port) in ports {
            names.sockets.insert(port.name.clone(), *socket);
            let over_tcp = Socket {
                udp: false,
                ..*socket
            };
            let over_quic = || {
                let first = serving(over_tcp).find(|listener| listener.serves_http3)?;
                Some(format!("{}-quic", tables::full_name(first)))
            };
            let first = serving(*socket).next().map(tables::full_name);
            if let Some(first) = first.or_else(over_quic) {
                let compatibility = frame.compatibility;
                let name = compatibility.listener_name(first, socket.udp, socket.port);
                names.ours.insert((Type::Listener, name), port.name.clone());
            }
            for listener in serving(*socket).filter(|listener| listener.speaks_http()) {
                let table = tables::table_name(listener).into();
                let name = of_chain(frame, listener);
                names.ours.insert((Type::Routes, name), table);
                // The plain HTTP listeners of a port share the first one's.
                if listener.protocol == Some(Protocol::Http) {
                    break;
                }
            }
        }
        names
    }

    pub fn socket_of(&self, listener: &str) -> Option<Socket> {
        self.sockets.get(listener).copied()
    }

    /// A rule can have several clusters, one for each listener's policy.
    pub fn find(&self, r#type: Type, name: &str, snapshot: &Snapshot) -> Vec<Arc<str>> {
        if let Some(ours) = self.ours.get(&(r#type, name.into())) {
            return vec![ours.clone()];
        }
        let has_versions = matches!(r#type, Type::Cluster | Type::Endpoints);
        let from_name = (Bound::Included(name), Bound::Unbounded);
        let following = snapshot.serving(r#type).range::<str, _>(from_name);
        following
            .map_while(|(ours, _)| Some((ours, ours.strip_prefix(name)?)))
            .filter(|(_, rest)| rest.is_empty() || (has_versions && is_version(rest)))
            .map(|(ours, _)| ours.clone())
            .collect()
    }

    /// With our names for the clusters and route tables that its value refers to.
    pub fn translate(&self, patch: &JsonPatch, snapshot: &Snapshot) -> JsonPatch {
        let mut patch = patch.clone();
        let pointer = patch.path.as_deref().unwrap_or_default();
        let field = pointer.rsplit('/').next().unwrap_or_default();
        if let Some(value) = &mut patch.value {
            self.translate_value(field, value, snapshot);
        }
        patch
    }

    fn translate_value(&self, field: &str, value: &mut Value, snapshot: &Snapshot) {
        match value {
            Value::String(name) => {
                let r#type = match field {
                    "cluster" | "cluster_name" | "clusterName" => Type::Cluster,
                    "route_config_name" | "routeConfigName" => Type::Routes,
                    _ => return,
                };
                if let Some(ours) = self.find(r#type, name, snapshot).first() {
                    *name = ours.to_string();
                }
            }
            Value::Array(items) => {
                for item in items {
                    self.translate_value(field, item, snapshot);
                }
            }
            Value::Object(fields) => {
                for (inner, value) in fields {
                    let is_weighted = field == "clusters" && inner == "name";
                    let inner = if is_weighted { "cluster" } else { inner };
                    self.translate_value(inner, value, snapshot);
                }
            }
            _ => {}
        }
    }
}

fn is_version(suffix: &str) -> bool {
    let hash = suffix
        .strip_prefix(['/', BEFORE_VERSION])
        .unwrap_or_default();
    hash.len() == HASH_DIGITS && hash.chars().all(|digit| digit.is_ascii_hexdigit())
}
