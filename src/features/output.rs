//! What features write to: Envoy's own messages, with only the fields that features own.
//!
//! A field belongs to one feature, which also sets its default. `xds` sets the rest.

mod cluster;
mod listener;
pub mod matcher;
mod route;

use std::{collections::BTreeMap, sync::Arc};

use envoy_types::pb::{
    envoy::{config::cluster::v3 as pb, extensions::transport_sockets::tls::v3::Secret},
    google::protobuf::Any,
};

pub use self::{cluster::*, listener::*, route::*};
use crate::{
    envoy::encode,
    model::{
        Checks, Cluster, DemandingField, Effects, EnvoyVersion, FILTERS_ADDRESSES, Prerequisite,
        Shared, SharedKey,
    },
};

#[derive(Default)]
pub struct Output {
    pub route: RouteOutput,
    pub cluster: ClusterOutput,
    pub listener: ListenerOutput,
    pub needs: Needs,
    /// A feature that keeps anyone out sets it. It is named later.
    pub checks: Option<Checks>,
}

/// What must exist for as long as the policy is in use. A cluster or secret is shared by name.
#[derive(Default)]
pub struct Needs {
    /// By the name of a shared filter in the row: this policy's part of its configuration, and the
    /// part's name. Under one name a part is replaced at once; under another it waits for routes.
    pub filter_parts: BTreeMap<&'static str, (Arc<str>, Any)>,
    pub clusters: Vec<pb::Cluster>,
    pub secrets: Vec<Secret>,
    /// Those that are encoded already, so that they share their pieces.
    pub encoded: Vec<Arc<Shared>>,
    backends: Vec<Arc<Cluster>>,
    demanding_fields: Vec<DemandingField>,
}

impl Output {
    pub fn checks(&mut self) -> &mut Checks {
        self.checks.get_or_insert_default()
    }

    pub(in crate::features) fn finish(self, identity: &Arc<str>) -> Effects {
        Effects {
            route: self.route.finish(),
            upstream: self.cluster.finish(identity),
            listener: self.listener.finish(),
            shared: self.needs.shared(),
            backends: self.needs.backends.into(),
            demanding_fields: self.needs.demanding_fields.into(),
            checks: self.checks.map(Arc::new),
        }
    }
}

impl Needs {
    /// Where `prerequisite` does not hold, the field at `path` is refused, and status names it.
    pub fn demand(&mut self, prerequisite: Prerequisite, path: &str) {
        let mut known = self.demanding_fields.iter();
        if known.all(|field| field.prerequisite != prerequisite) {
            let path = path.into();
            self.demanding_fields
                .push(DemandingField { path, prerequisite });
        }
    }

    pub fn envoy(&mut self, version: EnvoyVersion, path: &str) {
        self.demand(Prerequisite::Envoy(version), path);
    }

    /// A cluster from [`Context::callee`](super::context::Context::callee), which `field` refers to.
    pub fn backend(&mut self, cluster: Arc<Cluster>, field: &str) {
        if cluster.is_guarded() {
            self.envoy(FILTERS_ADDRESSES, field);
        }
        self.backends.push(cluster);
    }

    fn shared(&self) -> Box<[Arc<Shared>]> {
        let mut shared = self.encoded.clone();
        for (filter, (name, part)) in &self.filter_parts {
            let key = SharedKey::FilterPart {
                filter,
                policy: name.clone(),
            };
            shared.push(Shared::new(key, part.value.clone()));
        }
        for cluster in &self.clusters {
            shared.push(Shared::new(
                SharedKey::Cluster(cluster.name.as_str().into()),
                encode(cluster),
            ));
        }
        for secret in &self.secrets {
            shared.push(Shared::new(
                SharedKey::Secret(secret.name.as_str().into()),
                encode(secret),
            ));
        }
        shared.into()
    }
}
