//! Empties the clusters that were sent only to make Envoy fetch a module.
//!
//! Such a cluster runs the module too, in VMs of its own. Once the real filter has the code, the
//! cluster is sent again under the same version, without the module.

use envoy_types::pb::envoy::config::cluster::v3::Cluster;

use super::Stream;
use crate::{
    envoy::Rope,
    xds::{resource::Type, response::Response, snapshot::Snapshot},
};

impl Stream {
    pub(super) fn empty_holders(&mut self, config: &Snapshot) -> Option<Response> {
        let is_due = !self.full_holders.is_empty()
            && self.rejection().is_none()
            && self.routes_are_current(config);
        if !is_due {
            return None;
        }
        let mut names = Vec::from_iter(std::mem::take(&mut self.full_holders));
        names.retain(|name| config.get(Type::Cluster, self.phase, name).is_some());
        if names.is_empty() {
            return None;
        }
        let mut response = self.respond(Type::Cluster, config, names, &[]);
        self.full_holders.clear();
        for holder in &mut response.resources {
            holder.content = Rope::of(&Cluster {
                name: holder.name.to_string(),
                alt_stat_name: "modules".into(),
                ..Default::default()
            });
        }
        Some(response)
    }
}
