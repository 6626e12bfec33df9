//! The result of a diff. These types are also its JSON output.

use serde::Serialize;

use crate::{
    api::{Kind, ObjectKey},
    cli::{budget, preview::Loss},
};

/// What would happen to one object.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Effect {
    Unchanged,
    Apply,
    Recreate,
    Create,
    Delete,
    /// Something is in the way.
    Blocked,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ObjectDiff {
    pub kind: Kind,
    #[serde(flatten)]
    pub key: ObjectKey,
    #[serde(rename = "action")]
    pub effect: Effect,
    /// The fields that differ; for a recreate, the immutable ones.
    pub fields: Vec<String>,
    /// What it costs, or what is in the way.
    pub note: Option<String>,
    pub pods_roll: bool,
    /// A unified diff of what Gatewright sets.
    pub diff: String,
}

impl ObjectDiff {
    /// With no details yet.
    pub fn new(kind: Kind, key: &ObjectKey, effect: Effect) -> Self {
        Self {
            kind,
            key: key.clone(),
            effect,
            fields: Vec::new(),
            note: None,
            pods_roll: false,
            diff: String::new(),
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ProxyDiff {
    pub proxy: String,
    pub pods_roll: bool,
    pub notes: Vec<String>,
    pub objects: Vec<ObjectDiff>,
    pub unsupported: Vec<Loss>,
}

impl ProxyDiff {
    pub fn changes_anything(&self) -> bool {
        self.objects
            .iter()
            .any(|object| object.effect != Effect::Unchanged)
    }
}

/// The diffs so far.
#[derive(Default)]
pub struct Report {
    pub proxies: Vec<ProxyDiff>,
    size: budget::Output,
}

impl Report {
    pub fn push(&mut self, proxy: ProxyDiff) -> anyhow::Result<()> {
        // Each line is indented, and maybe coloured, in the text that it becomes.
        const LINE_MARGIN: usize = 32;
        let lines: usize = proxy
            .objects
            .iter()
            .map(|object| object.fields.len() + object.diff.lines().count())
            .sum();
        let json = serde_json::to_string(&proxy)?;
        self.size.add(json.len() + lines * LINE_MARGIN)?;
        self.proxies.push(proxy);
        Ok(())
    }
}
