//! Which proxy an object belongs to, and the names and labels that say so.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    api::{Labels, ObjectKey},
    json::{self, digest},
};

/// Kubernetes' limit on a label's value, and on a Service's name.
const MAX_LABEL: usize = 63;

/// Label and annotation keys.
pub mod keys {
    pub const PREFIX: &str = "gatewright.dev/";
    pub const OWNING_PREFIX: &str = "gateway.envoyproxy.io/owning-";

    pub const APP_NAME: &str = "app.kubernetes.io/name";
    pub const COMPONENT: &str = "app.kubernetes.io/component";
    pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
    pub const OWNING_NAME: &str = "gateway.envoyproxy.io/owning-gateway-name";
    pub const OWNING_NAMESPACE: &str = "gateway.envoyproxy.io/owning-gateway-namespace";
    pub const OWNING_CLASS: &str = "gateway.envoyproxy.io/owning-gatewayclass";
    pub const GATEWAY_NAME: &str = "gateway.networking.k8s.io/gateway-name";
    pub const CLASS_NAME: &str = "gateway.networking.k8s.io/gateway-class-name";

    // Written by us.
    pub const IMMUTABLE_HASH: &str = "gatewright.dev/immutable-hash";
    pub const DESIRED_HASH: &str = "gatewright.dev/desired-hash";
    pub const TEMPLATE_HASH: &str = "gatewright.dev/template-hash";
    pub const INSTALLATION: &str = "gatewright.dev/installation";
    pub const OWNER: &str = "gatewright.dev/owner";
    pub const FULL_NAME: &str = "gatewright.dev/full-name";
    pub const BOOTSTRAP: &str = "gatewright.dev/bootstrap";
    pub const CARRIED: &str = "gatewright.dev/carried";
    pub const ADOPTED_AS: &str = "gatewright.dev/adopted-as";
    pub(crate) const KEPT_ADDRESS: &str = "gatewright.dev/kept-address";
    pub(crate) const BORROWED_BY: &str = "gatewright.dev/borrowed-by";
    pub(crate) const ADDED_LABELS: &str = "gatewright.dev/added-labels";
    pub const RECORD: &str = "gatewright.dev/record-of";

    // Written by a Gateway's author.
    pub const PAUSED: &str = "gatewright.dev/paused";
    pub const RECREATE: &str = "gatewright.dev/recreate";
    pub const SELECTOR: &str = "gatewright.dev/selector";
    pub(crate) const KEEP_ADDRESS: &str = "gatewright.dev/keep-address";
    pub const WAIVE: &str = "gatewright.dev/waive-policies";
    pub const ACKNOWLEDGE: &str = "gatewright.dev/acknowledge";

    // Written on a Gateway's SecurityPolicy.
    pub(crate) const MANDATORY: &str = "gatewright.dev/mandatory";
}

/// The unit of everything: one Gateway's proxy, or the fleet that a class's Gateways share.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ProxyId {
    Gateway(ObjectKey),
    Fleet(Arc<str>),
}

impl ProxyId {
    /// The proxy that an object's labels name. This is a claim, not proof of ownership.
    pub fn of(object: &Value) -> Option<Self> {
        let label = |key: &str| object["metadata"]["labels"][key].as_str();
        let full_name = json::annotation(object, keys::FULL_NAME);
        // A label holds a long name only in its shortened form.
        let name = |key: &str| {
            let value = label(key)?;
            if label_value(full_name) == value {
                Some(full_name)
            } else {
                Some(value)
            }
        };
        match (label(keys::OWNING_NAMESPACE), name(keys::OWNING_NAME)) {
            (Some(namespace), Some(name)) => Some(Self::Gateway(ObjectKey::new(namespace, name))),
            _ => name(keys::OWNING_CLASS).map(|class| Self::Fleet(class.into())),
        }
    }

    /// The name of the Gateway or class.
    pub fn name(&self) -> &str {
        match self {
            Self::Gateway(key) => &key.name,
            Self::Fleet(class) => class,
        }
    }

    /// Envoy Gateway's name for the proxy's objects, with dots replaced so that a Service can bear
    /// it.
    pub fn hashed_name(&self) -> String {
        const HASH_DIGITS: usize = 8;
        const MAX_STEM: usize = MAX_LABEL - "envoy--".len() - HASH_DIGITS;
        let key = self.to_string();
        let mut stem = key.replace(['/', '.'], "-");
        if stem.len() > MAX_STEM {
            stem.truncate(stem.floor_char_boundary(MAX_STEM));
            if stem.ends_with('-') {
                stem.pop();
            }
        }
        format!("envoy-{stem}-{}", digest(key, HASH_DIGITS))
    }

    pub fn labels(&self) -> Labels {
        let mut labels = Labels::from([
            (keys::APP_NAME.into(), "envoy".into()),
            (keys::COMPONENT.into(), "proxy".into()),
        ]);
        match self {
            Self::Gateway(key) => {
                labels.insert(keys::OWNING_NAME.into(), label_value(&key.name));
                labels.insert(keys::OWNING_NAMESPACE.into(), key.namespace.to_string());
            }
            Self::Fleet(class) => {
                labels.insert(keys::OWNING_CLASS.into(), label_value(class));
            }
        }
        labels
    }

    pub fn selector_for_any() -> String {
        format!("{}=envoy,{}=proxy", keys::APP_NAME, keys::COMPONENT)
    }

    pub fn label_selector(&self) -> String {
        self.labels()
            .iter()
            .map(|(key, value)| format!("{key}={value}"))
            .collect::<Vec<_>>()
            .join(",")
    }
}

impl fmt::Display for ProxyId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gateway(key) => key.fmt(f),
            Self::Fleet(class) => class.fmt(f),
        }
    }
}

/// A name as a label value. A shortened one has an underscore, which no name has, so no other
/// Gateway can be named to match it.
pub fn label_value(name: &str) -> String {
    const HASH_DIGITS: usize = 16;
    const MAX_STEM: usize = MAX_LABEL - "_".len() - HASH_DIGITS;
    if name.len() <= MAX_LABEL {
        return name.to_owned();
    }
    let stem = &name[..name.floor_char_boundary(MAX_STEM)];
    format!("{stem}_{}", digest(name, HASH_DIGITS))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_envoy_gateways() {
        let name =
            |namespace, name| ProxyId::Gateway(ObjectKey::new(namespace, name)).hashed_name();
        assert_eq!(name("tenant1-ns1", "eg"), "envoy-tenant1-ns1-eg-33b93dd6");
        assert_eq!(
            ProxyId::Fleet("eg".into()).hashed_name(),
            "envoy-eg-d8c59e83"
        );
        assert_eq!(
            name(
                "platform-networking-production",
                "public-internet-facing-gateway"
            ),
            "envoy-platform-networking-production-public-internet-f-87d3c539"
        );
        assert_ne!(name("a-b", "c"), name("a", "b-c"));
    }
}
