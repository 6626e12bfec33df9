//! GatewayClass, Gateway, ListenerSet and ReferenceGrant.

use serde::Deserialize;

use super::meta::{LabelSelector, Labels, Object, Reference};

pub type GatewayClass = Object<ClassSpec>;
pub type Gateway = Object<GatewaySpec>;
pub type ListenerSet = Object<ListenerSetSpec>;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClassSpec {
    pub controller_name: String,
    pub parameters_ref: Option<Reference>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GatewaySpec {
    pub gateway_class_name: String,
    pub listeners: Box<[Listener]>,
    #[serde(default)]
    pub addresses: Box<[Address]>,
    #[serde(default)]
    pub infrastructure: Infrastructure,
    pub allowed_listeners: Option<Box<Allowed>>,
    pub tls: Option<Box<GatewayTls>>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Address {
    pub r#type: Option<String>,
    #[serde(default)]
    pub value: String,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Infrastructure {
    pub labels: Labels,
    pub annotations: Labels,
    pub parameters_ref: Option<Reference>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Listener {
    pub name: String,
    pub hostname: Option<String>,
    pub port: u16,
    pub protocol: String,
    pub tls: Option<ListenerTls>,
    #[serde(default)]
    pub allowed_routes: Allowed,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ListenerTls {
    pub mode: Option<String>,
    pub certificate_refs: Box<[Reference]>,
}

/// `allowedRoutes` or `allowedListeners`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Allowed {
    pub namespaces: Namespaces,
    pub kinds: Box<[GroupKind]>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct Namespaces {
    pub from: Option<String>,
    pub selector: Option<LabelSelector>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct GroupKind {
    pub group: Option<String>,
    pub kind: String,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct GatewayTls {
    pub backend: BackendTls,
    pub frontend: FrontendTls,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BackendTls {
    pub client_certificate_ref: Option<Reference>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FrontendTls {
    pub default: PortTls,
    pub per_port: Box<[PerPort]>,
}

impl FrontendTls {
    pub fn validation(&self, port: u16) -> Option<&ClientValidation> {
        let own = self.per_port.iter().find(|entry| entry.port == port);
        own.map_or(&self.default, |entry| &entry.tls)
            .validation
            .as_ref()
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct PerPort {
    pub port: u16,
    pub tls: PortTls,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct PortTls {
    pub validation: Option<ClientValidation>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClientValidation {
    pub ca_certificate_refs: Box<[Reference]>,
    pub mode: Option<String>,
}

impl ClientValidation {
    pub fn is_optional(&self) -> bool {
        self.mode.as_deref() == Some("AllowInsecureFallback")
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ListenerSetSpec {
    pub parent_ref: Reference,
    pub listeners: Box<[Listener]>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct GrantSpec {
    pub from: Box<[GrantEntry]>,
    pub to: Box<[GrantEntry]>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct GrantEntry {
    #[serde(default)]
    pub group: String,
    pub kind: String,
    pub namespace: Option<String>,
    pub name: Option<String>,
}
