//! What Deployments and DaemonSets have in common.

use std::sync::LazyLock;

use serde_json::Value;

use crate::{
    api::envoy_proxy::{Container, Deployment, Kubernetes, Patch, Pod},
    json,
    model::envoy_version::EnvoyVersion,
};

pub struct Workload<'a> {
    /// Its section of `spec.provider.kubernetes`.
    pub field: &'static str,
    pub name: Option<&'a str>,
    pub strategy: &'a Value,
    pub pod: &'a Pod,
    pub container: &'a Container,
    pub patch: Option<&'a Patch>,
}

impl<'a> Workload<'a> {
    pub(super) fn of(kubernetes: &'a Kubernetes) -> Self {
        static DEFAULT: LazyLock<Deployment> = LazyLock::new(Deployment::default);
        if let Some(daemon_set) = &kubernetes.envoy_daemon_set {
            return Self {
                field: "envoyDaemonSet",
                name: daemon_set.name.as_deref(),
                strategy: &daemon_set.strategy,
                pod: &daemon_set.pod,
                container: &daemon_set.container,
                patch: daemon_set.patch.as_ref(),
            };
        }
        let deployment = kubernetes.envoy_deployment.as_ref().unwrap_or(&DEFAULT);
        Self {
            field: "envoyDeployment",
            name: deployment.name.as_deref(),
            strategy: &deployment.strategy,
            pod: &deployment.pod,
            container: &deployment.container,
            patch: deployment.patch.as_ref(),
        }
    }

    /// The patch's entry for the container called `name`.
    /// Before any patch. `default` is the installer's.
    pub(crate) fn image(&self, default: &str) -> String {
        if let Some(image) = &self.container.image {
            return image.clone();
        }
        let Some(repository) = &self.container.image_repository else {
            return default.to_owned();
        };
        // A colon before the last slash belongs to the registry's port.
        let name = default.rsplit('/').next().unwrap_or(default);
        let tag_or_digest = name.find([':', '@']).map_or("", |start| &name[start..]);
        format!("{repository}{tag_or_digest}")
    }

    /// `None` if the image's tag does not say.
    pub(crate) fn envoy_version(&self, default_image: &str) -> Option<EnvoyVersion> {
        let patched = self.patched_container("envoy");
        match patched.and_then(|container| container["image"].as_str()) {
            Some(image) => EnvoyVersion::of_image(image),
            None => EnvoyVersion::of_image(&self.image(default_image)),
        }
    }

    pub(super) fn patched_container(&self, name: &str) -> Option<&'a Value> {
        let containers = &self.patch?.value["spec"]["template"]["spec"]["containers"];
        json::items(containers)
            .iter()
            .find(|container| container["name"] == name)
    }
}
