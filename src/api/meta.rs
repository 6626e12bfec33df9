//! Names, metadata, references and selectors.

use std::{collections::BTreeMap, fmt, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{kind::Kind, size};

/// The limit of a DNS subdomain.
const MAX_NAME: usize = 253;

/// Stands in for labels that were too many to keep. No real label has this key.
const UNKNOWN_LABELS: &str = "*";

pub type Labels = BTreeMap<String, String>;

fn unknown_labels() -> Labels {
    [(UNKNOWN_LABELS.into(), String::new())].into()
}

pub fn are_unknown(labels: &Labels) -> bool {
    labels.contains_key(UNKNOWN_LABELS)
}

/// An object's name. The namespace of a cluster-scoped object is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ObjectKey {
    pub namespace: Arc<str>,
    pub name: Arc<str>,
}

impl ObjectKey {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self {
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    pub fn global(name: &str) -> Self {
        Self::new("", name)
    }

    /// Whether an object can have this name. Any other must not reach a URL.
    pub fn has_valid_name(&self) -> bool {
        let (name, is_plain) = (&self.name, |c: char| {
            c.is_ascii_lowercase() || c.is_ascii_digit()
        });
        name.len() <= MAX_NAME
            && name.starts_with(is_plain)
            && name.ends_with(is_plain)
            && name.chars().all(|c| is_plain(c) || c == '-' || c == '.')
    }

    pub fn of(object: &Value) -> Self {
        let text = |field: &str| object["metadata"][field].as_str().unwrap_or_default();
        Self::new(text("namespace"), text("name"))
    }
}

impl fmt::Display for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.namespace {
            "" => f.write_str(&self.name),
            namespace => write!(f, "{namespace}/{}", self.name),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Meta {
    pub key: ObjectKey,
    pub uid: Box<str>,
    pub generation: i64,
    /// RFC 3339 in UTC, so it sorts as text.
    pub created: Box<str>,
    pub labels: Labels,
    /// Only `gatewright.dev/*` and `gateway.envoyproxy.io/*`: the others can be large and mean
    /// nothing to us.
    pub annotations: Labels,
    pub deleting: bool,
}

impl Meta {
    pub fn of(object: &Value) -> Self {
        let meta = &object["metadata"];
        let strings = |field: &str, prefix: &str| -> Labels {
            let entries = meta[field].as_object().into_iter().flatten();
            entries
                .filter(|(key, _)| key.starts_with(prefix))
                .filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned())))
                .collect()
        };
        // An object that was cut down may have lost any of them.
        let labels = match object.get(size::UNREAD) {
            Some(_) => unknown_labels(),
            None => strings("labels", ""),
        };
        let mut annotations = strings("annotations", "gatewright.dev/");
        annotations.extend(strings("annotations", "gateway.envoyproxy.io/"));
        Self {
            key: ObjectKey::of(object),
            uid: meta["uid"].as_str().unwrap_or_default().into(),
            generation: meta["generation"].as_i64().unwrap_or_default(),
            created: meta["creationTimestamp"]
                .as_str()
                .unwrap_or_default()
                .into(),
            labels,
            annotations,
            deleting: meta["deletionTimestamp"].is_string(),
        }
    }

    /// Of the labels and annotations.
    pub(crate) fn size(&self) -> usize {
        let entries = self.labels.iter().chain(&self.annotations);
        size::of_text(entries.flat_map(<[_; 2]>::from))
    }

    /// For a stub, which has to be small.
    pub(crate) fn cut_down(mut self) -> Self {
        self.annotations.clear();
        if self.size() > size::ORDINARY {
            self.labels = unknown_labels();
        }
        self
    }

    /// If so, any selector may match.
    pub(crate) fn has_unknown_labels(&self) -> bool {
        are_unknown(&self.labels)
    }

    /// Gateway API settles conflicts in this order: the oldest, then the first by name.
    pub fn seniority(&self) -> (&str, &ObjectKey) {
        (&self.created, &self.key)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Object<S> {
    pub meta: Meta,
    pub spec: S,
}

/// The common shape of Gateway API's references. Each use has its own default group and kind.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Reference {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<Box<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<Box<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<Box<str>>,
    pub name: Box<str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub section_name: Option<Box<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<u16>,
}

impl Reference {
    pub fn to(kind: Kind, key: &ObjectKey) -> Self {
        Self {
            group: Some(kind.group().into()),
            kind: Some(kind.name().into()),
            namespace: kind.is_namespaced().then(|| (*key.namespace).into()),
            name: (*key.name).into(),
            ..Self::default()
        }
    }

    pub fn key(&self, local_namespace: &str) -> ObjectKey {
        ObjectKey::new(
            self.namespace.as_deref().unwrap_or(local_namespace),
            &self.name,
        )
    }

    /// The kind referred to, if it is one that we know.
    pub fn kind_or(&self, default: Kind) -> Option<Kind> {
        let group = match self.group.as_deref() {
            Some("core") => "",
            group => group.unwrap_or(default.group()),
        };
        Kind::find(group, self.kind.as_deref().unwrap_or(default.name()))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LabelSelector {
    pub match_labels: Labels,
    pub match_expressions: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Requirement {
    key: String,
    operator: String,
    #[serde(default)]
    values: Vec<String>,
}

impl Requirement {
    /// One that is not matches nothing.
    pub(super) fn is_valid(&self) -> bool {
        match self.operator.as_str() {
            "In" | "NotIn" => !self.values.is_empty(),
            operator => matches!(operator, "Exists" | "DoesNotExist"),
        }
    }
}

impl LabelSelector {
    pub fn matches(&self, labels: &Labels) -> bool {
        let holds = |requirement: &Requirement| {
            let value = labels.get(&requirement.key);
            let listed = value.is_some_and(|value| requirement.values.contains(value));
            match requirement.operator.as_str() {
                "In" => listed,
                "NotIn" => !listed,
                "Exists" => value.is_some(),
                "DoesNotExist" => value.is_none(),
                _ => false,
            }
        };
        self.match_labels
            .iter()
            .all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(holds)
    }
}
