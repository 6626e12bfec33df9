//! What features set on the clusters of a rule's backends.

use std::sync::Arc;

use envoy_types::pb::envoy::config::cluster::v3 as cluster;

use crate::{
    envoy::Encoded,
    model::{ClusterSettings, Upstream},
};

#[derive(Default)]
pub struct ClusterOutput {
    /// For the timeouts that released cluster names are made from.
    pub upstream: Upstream,
    pub fields: cluster::Cluster,
    /// What `xds` has to fit to each cluster. Its `fields` and `owner` are set from here.
    pub settings: ClusterSettings,
    /// Set it for a circuit breaker or a health check, so that another policy's routes get a
    /// cluster of their own.
    pub keeps_state: bool,
}

impl ClusterOutput {
    pub(super) fn finish(self, identity: &Arc<str>) -> Upstream {
        self.upstream.with_settings(|settings| {
            *settings = ClusterSettings {
                fields: Encoded::of(&self.fields),
                owner: self.keeps_state.then(|| identity.clone()),
                ..self.settings
            };
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cluster_settings_belong_to_their_policy_only_if_they_keep_state() {
        let upstream = |policy: &str, keeps_state| {
            let fields = cluster::Cluster {
                ignore_health_on_host_removal: true,
                ..Default::default()
            };
            ClusterOutput {
                fields,
                keeps_state,
                ..Default::default()
            }
            .finish(&policy.into())
        };
        assert_eq!(upstream("a", false), upstream("b", false));
        assert_ne!(upstream("a", true), upstream("b", true));
        assert_ne!(upstream("a", false), Upstream::default());
        assert_eq!(
            ClusterOutput::default().finish(&"a".into()),
            Upstream::default()
        );
    }
}
