//! One ConfigMap for each proxy, in the controller's namespace, where tenants cannot edit it.
//!
//! This is a stored format: a field may be added with a default, and anything else needs a new
//! `version` and a migration.

use std::{collections::BTreeMap, net::IpAddr, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{address::Granted, allocations::Allocations, carried::PathValue, observed::Observed};
use crate::{
    api::{Kind, Metadata, ObjectKey},
    flags::{Installation, Recreate},
    json::{annotation, digest, text, uid},
    model::{Blueprint, ProxyId, Roster, Settings, keys, ports::Bound},
};

const VERSION: u64 = 1;

/// The length of the hash in the ConfigMap's name.
const NAME_HASH_DIGITS: usize = 20;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    version: u64,
    pub proxy: ProxyId,
    pub owner: String,
    /// The parameters in force. They are stored under a key of their own.
    #[serde(skip)]
    pub settings: Option<Arc<Settings>>,
    /// Set until Envoy has taken those parameters.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) trial: Option<Box<Trial>>,
    /// The parameters that are asked for, if Envoy has rejected them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) rejected: Option<Box<Rejected>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub gateways: Roster,
    #[serde(default)]
    pub objects: Vec<Entry>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub allocations: Option<Box<Allocations>>,
    /// The load balancer's address, under `keepAddress`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) address: Option<Box<Granted>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) container_ports: Vec<Bound>,
    /// Those that no other proxy may take, even while the Service is missing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) external_ips: Vec<IpAddr>,
    #[serde(default)]
    pub bootstrap: String,
    /// By key, while pods still start from them, so that a healed ConfigMap has them too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub older_bootstraps: BTreeMap<String, String>,
    /// The accounts that this proxy's pods run as: one, or more during a rollout.
    #[serde(default)]
    pub service_accounts: Vec<ObjectKey>,
    /// The objects' name, if they were taken over from Envoy Gateway.
    #[serde(default, skip_serializing_if = "is_default")]
    pub adopted_as: Option<String>,
    /// The ConfigMap's UID and resourceVersion; `None` if it has to be written.
    #[serde(skip)]
    pub stored: Option<(String, u64)>,
}

/// An object that is ours.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub kind: Kind,
    #[serde(flatten)]
    pub key: ObjectKey,
    pub uid: String,
    /// A digest of how admission changed what we last wrote. That difference is not drift.
    #[serde(default, skip_serializing_if = "is_default")]
    pub admitted: Option<String>,
    /// An immutable hash that creating the object did not achieve. It is not tried again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unreachable: Option<String>,
    /// The replica count that the parameters last declared.
    #[serde(default, skip_serializing_if = "is_default")]
    pub declared_replicas: Option<i64>,
    /// An autoscaler has since taken the count over.
    #[serde(default, skip_serializing_if = "is_default")]
    pub autoscaled: bool,
    /// Set from before a recreate's delete until after its create.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replacing: Option<Box<Replacing>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Replacing {
    /// What changed, for the Event.
    pub changes: String,
    /// Other writers' labels and annotations, by path.
    pub carried: Vec<PathValue>,
}

/// What had the name of an object that is about to be created.
pub enum Predecessor {
    None,
    /// Someone else deleted it.
    Deleted,
    /// We deleted it, to recreate it.
    Replaced(Replacing),
}

/// Parameters that Envoy has yet to take.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Trial {
    /// The source of the last settings that worked. A new proxy has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fallback: Option<String>,
    /// What Envoy was rejecting before the trial, which is not the new parameters' fault.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub earlier_rejections: Vec<String>,
}

/// Parameters that Envoy rejected. They are stored so that a restart does not try them again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rejected {
    pub digest: String,
    pub reason: String,
}

#[derive(Debug, PartialEq)]
pub enum RecordError {
    /// Written by a later release. Its proxy must be left alone.
    Newer(ProxyId),
    /// It cannot be read, and is treated as lost.
    Damaged,
}

impl Entry {
    pub fn new(kind: Kind, key: ObjectKey, uid: &str) -> Self {
        Self {
            kind,
            key,
            uid: uid.into(),
            admitted: None,
            unreachable: None,
            declared_replicas: None,
            autoscaled: false,
            replacing: None,
        }
    }

    pub(super) fn is_for(&self, kind: Kind, key: &ObjectKey) -> bool {
        self.kind == kind && self.key == *key
    }
}

impl Record {
    pub fn new(proxy: ProxyId, owner: String) -> Self {
        Self {
            version: VERSION,
            proxy,
            owner,
            settings: None,
            trial: None,
            rejected: None,
            gateways: Roster::default(),
            objects: Vec::new(),
            allocations: None,
            address: None,
            container_ports: Vec::new(),
            external_ips: Vec::new(),
            bootstrap: String::new(),
            older_bootstraps: BTreeMap::new(),
            service_accounts: Vec::new(),
            adopted_as: None,
            stored: None,
        }
    }

    pub fn key(installation: &Installation, proxy: &ProxyId) -> ObjectKey {
        ObjectKey::new(
            &installation.namespace,
            &format!(
                "{}-record-{}",
                installation.name,
                digest(proxy.to_string(), NAME_HASH_DIGITS)
            ),
        )
    }

    pub fn label_selector(installation: &Installation) -> String {
        format!("{}={}", keys::RECORD, installation.name)
    }

    /// `settings` turns the stored parameters into settings.
    pub fn decode(
        config_map: &Value,
        settings: impl FnOnce(&Value) -> Result<Arc<Settings>, String>,
    ) -> Result<Self, RecordError> {
        let part = |key| serde_json::from_str::<Value>(text(config_map, &["data", key])).ok();
        let body = part("record.json").ok_or(RecordError::Damaged)?;
        if body["version"].as_u64() > Some(VERSION) {
            return Err(ProxyId::deserialize(&body["proxy"])
                .map_or(RecordError::Damaged, RecordError::Newer));
        }
        let mut record = Self::deserialize(&body).map_err(|_| RecordError::Damaged)?;
        record.objects.shrink_to_fit();
        record.settings = part("parameters.json").and_then(|spec| settings(&spec).ok());
        record.mark_stored(config_map);
        Ok(record)
    }

    pub fn mark_stored(&mut self, config_map: &Value) {
        let metadata = Metadata::of(config_map);
        let version = metadata
            .resource_version
            .and_then(|version| version.parse().ok());
        self.stored = Some((metadata.uid.into(), version.unwrap_or_default()));
    }

    /// The UID of the record's own ConfigMap.
    pub(super) fn stored_uid(&self) -> Option<&str> {
        self.stored.as_ref().map(|(uid, _)| uid.as_str())
    }

    pub fn encode(&self, installation: &Installation) -> Value {
        let key = Self::key(installation, &self.proxy);
        let parameters = self
            .settings
            .as_ref()
            .map_or("", |settings| &settings.source);
        json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": { "name": key.name, "namespace": key.namespace, "labels": { keys::RECORD: installation.name, keys::MANAGED_BY: "gatewright" } },
            "data": { "record.json": json!(self).to_string(), "parameters.json": parameters },
        })
    }

    /// The blueprint with the ports and bootstrap that the proxy has, and under the name that the
    /// objects were adopted with.
    pub fn adapt(&self, blueprint: &Blueprint) -> Blueprint {
        Blueprint {
            name: self.adopted_as.clone().unwrap_or(blueprint.name.clone()),
            adopted: self.adopted_as.is_some(),
            earlier_bootstrap: self.bootstrap.clone(),
            earlier_ports: self.container_ports.clone(),
            ..blueprint.clone()
        }
    }

    /// What may be recreated, given what a Gateway's annotation asks for.
    pub fn policy(&self, installation: &Installation, asked: Option<Recreate>) -> Recreate {
        // A taken-over load balancer's address is in DNS already.
        let ceiling = if self.adopted_as.is_some() {
            Recreate::Workloads
        } else {
            Recreate::Always
        };
        asked.unwrap_or(installation.recreate.min(ceiling))
    }

    /// Enters the objects that a backup has brought back, and what they know that a lost record
    /// does not. Only those in the proxy's own `namespace` count: anyone can put the marks on an
    /// object elsewhere.
    pub(crate) fn reclaim(&mut self, namespace: &str, observed: &[Arc<Observed>]) {
        let at_home: Vec<_> = observed
            .iter()
            .filter(|object| *object.key.namespace == *namespace)
            .cloned()
            .collect();
        self.recover(&at_home);
        for object in at_home {
            if object.is_restored(&self.owner) {
                self.claim(object.kind, &object.key, &object.uid);
            }
        }
    }

    /// Takes from the live objects what a lost record knew and nothing else can tell.
    pub fn recover(&mut self, observed: &[Arc<Observed>]) {
        if !self.objects.is_empty() || self.adopted_as.is_some() {
            return;
        }
        let ours = observed.iter().filter(|object| {
            object.marked_for.as_deref() == Some(&self.owner) || object.is_restored(&self.owner)
        });
        // A takeover gives one of two names. Any other is forged.
        let is_possible =
            |name: &&str| *name == self.proxy.name() || *name == self.proxy.hashed_name();
        self.adopted_as = ours
            .filter_map(|object| object.adopted_as.as_deref())
            .find(is_possible)
            .map(str::to_owned);
    }

    pub fn entry(&self, kind: Kind, key: &ObjectKey) -> Option<&Entry> {
        self.objects.iter().find(|entry| entry.is_for(kind, key))
    }

    /// What went before an object that is absent.
    pub(super) fn predecessor(&self, kind: Kind, key: &ObjectKey) -> Predecessor {
        let Some(entry) = self.entry(kind, key) else {
            return Predecessor::None;
        };
        match entry.replacing.as_deref() {
            Some(replacing) => Predecessor::Replaced(replacing.clone()),
            None => Predecessor::Deleted,
        }
    }

    /// Notes that the object with this UID is ours.
    pub fn claim(&mut self, kind: Kind, key: &ObjectKey, uid: &str) -> &mut Entry {
        let known = self
            .objects
            .iter()
            .position(|entry| entry.is_for(kind, key));
        let index = known.unwrap_or(self.objects.len());
        if known.is_none() {
            self.objects.push(Entry::new(kind, key.clone(), uid));
        }
        let entry = &mut self.objects[index];
        uid.clone_into(&mut entry.uid);
        entry
    }

    pub fn holds(&self, uid: &str) -> bool {
        !uid.is_empty() && self.objects.iter().any(|entry| entry.uid == uid)
    }

    /// Whether this is the second owner that we give a workload's children.
    pub fn is_anchor(&self, uid: &str) -> bool {
        self.anchors().any(|anchor| anchor == uid)
    }

    /// The UIDs that such an owner can have: the Gateway's, and the record's own.
    pub(super) fn anchors(&self) -> impl Iterator<Item = &str> {
        [Some(self.owner.as_str()), self.stored_uid()]
            .into_iter()
            .flatten()
    }

    /// For a backup that was taken while the object's labels were stripped. No watch shows such an
    /// object, but the hash in its name says whose it is.
    pub(super) fn was_restored_without_labels(
        &self,
        installation: &Installation,
        object: &Value,
    ) -> bool {
        ProxyId::of(object).is_none()
            && *ObjectKey::of(object).name == self.proxy.hashed_name()
            && annotation(object, keys::INSTALLATION) == installation.id()
            && Metadata::of(object).owner_references.is_empty()
    }

    /// Whether the object is ours, by its UID or by its annotations. A matching name is not enough.
    pub fn proves(&self, installation: &Installation, object: &Value) -> bool {
        self.holds(uid(object))
            || (annotation(object, keys::INSTALLATION) == installation.id()
                && annotation(object, keys::OWNER) == self.owner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::provision::observed::sample;

    #[test]
    fn a_config_map_names_a_new_fleets_objects_only_from_its_namespace_and_as_a_takeover_would() {
        let adopted_as = |fleets_namespace: &str, name: &str| {
            let marks = json!({ keys::INSTALLATION: "installation", keys::OWNER: "GatewayClass/eg", keys::ADOPTED_AS: name });
            let planted = json!({ "metadata": { "annotations": marks } });
            let mut record = Record::new(ProxyId::Fleet("eg".into()), "GatewayClass/eg".into());
            record.reclaim(
                fleets_namespace,
                &[sample(Kind::ConfigMap, "any", &planted)],
            );
            record.adopted_as
        };
        assert_eq!(adopted_as("ns", "eg"), Some("eg".into()));
        assert_eq!(adopted_as("system", "eg"), None);
        assert_eq!(adopted_as("ns", "chosen"), None);
    }
}
