//! A policy's targets, read entry by entry. What cannot be read is taken to mean all that it could
//! have meant, since a policy that found nothing would protect nothing.

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{
    decode::parse,
    gateway::Namespaces,
    kind::Kind,
    meta::{LabelSelector, Reference, Requirement},
    policy::TargetSelector,
};
use crate::{field_error::FieldError, json::items};

/// The fields of a spec that say where it applies.
pub const FIELDS: [&str; 3] = ["targetRef", "targetRefs", "targetSelectors"];

/// What a target of unknown kind could be.
const TARGETABLE: [Kind; 8] = [
    Kind::Gateway,
    Kind::ListenerSet,
    Kind::HTTPRoute,
    Kind::GRPCRoute,
    Kind::TLSRoute,
    Kind::TCPRoute,
    Kind::UDPRoute,
    Kind::Service,
];

/// More guesses than this become one for each kind.
const MAX_GUESSES: usize = 128;

#[derive(Clone, Default, PartialEq)]
pub struct Targets {
    /// Sorted by name.
    pub references: Vec<Reference>,
    pub selectors: Vec<TargetSelector>,
}

#[derive(Default)]
pub struct Reading {
    pub targets: Targets,
    /// What the entries that cannot be read could have meant.
    pub guesses: Targets,
    /// About the first such entry.
    pub error: Option<FieldError>,
}

impl Targets {
    /// All that a policy can reach: its own namespace, and those that grant it access.
    pub fn anything() -> Self {
        Self::selecting(TARGETABLE.iter().map(|kind| kind.name()), "All")
    }

    /// Every object of the kinds that these target. It is small, however many these are.
    pub fn widened(&self) -> Self {
        let has = |kind: &&str| {
            let is_named = |reference: &Reference| reference.kind.as_deref() == Some(kind);
            self.references.iter().any(is_named)
                || self.selectors.iter().any(|selector| selector.kind == *kind)
        };
        let goes_elsewhere = self.selectors.iter().any(TargetSelector::selects_elsewhere);
        let kinds = TARGETABLE.iter().map(|kind| kind.name()).filter(has);
        Self::selecting(kinds, if goes_elsewhere { "All" } else { "Same" })
    }

    fn selecting<'a>(kinds: impl Iterator<Item = &'a str>, from: &str) -> Self {
        let selector = |kind: &str| TargetSelector {
            kind: kind.into(),
            labels: LabelSelector::default(),
            namespaces: Namespaces {
                from: Some(from.into()),
                selector: None,
            },
        };
        Self {
            references: Vec::new(),
            selectors: kinds.map(selector).collect(),
        }
    }

    pub fn extend(&mut self, other: Self) {
        self.references.extend(other.references);
        self.selectors.extend(other.selectors);
        self.sort();
    }

    pub fn named(&self, name: &str) -> &[Reference] {
        let references = &self.references;
        let first = references.partition_point(|reference| *reference.name < *name);
        let end = references.partition_point(|reference| *reference.name <= *name);
        &references[first..end]
    }

    fn sort(&mut self) {
        self.references
            .sort_by(|one, other| one.name.cmp(&other.name));
        self.references.shrink_to_fit();
        self.selectors.shrink_to_fit();
    }
}

impl Reading {
    /// `policy` is the kind that `spec` belongs to.
    pub fn of(policy: Kind, spec: &Value) -> Self {
        let mut reading = Self::default();
        let [single, references, selectors] = FIELDS;
        if !spec[single].is_null() {
            reading.add_reference(policy, &spec[single], "spec.targetRef");
        }
        for (entry, at) in entries(spec, references) {
            reading.add_reference(policy, entry, &at);
        }
        for (entry, at) in entries(spec, selectors) {
            reading.add_selector(entry, &at);
        }
        reading.targets.sort();
        reading.guesses.sort();
        reading
    }

    fn add_reference(&mut self, policy: Kind, entry: &Value, at: &str) {
        let error = match parse::<Reference>(entry, at) {
            Ok(reference) if reference.kind.is_some() || policy == Kind::BackendTLSPolicy => {
                return self.targets.references.push(reference);
            }
            Ok(_) => FieldError::new(format!("{at}.kind"), "required"),
            Err(error) => error,
        };
        let Some(name) = entry["name"].as_str() else {
            let all = Targets::selecting(possible_kinds(entry).into_iter(), "Same");
            self.guesses.selectors.extend(all.selectors);
            return self.note(error);
        };
        for kind in possible_kinds(entry) {
            self.guesses.references.push(Reference {
                kind: Some(kind.into()),
                name: name.into(),
                section_name: entry["sectionName"].as_str().map(Into::into),
                ..Reference::default()
            });
        }
        self.note(error);
    }

    fn add_selector(&mut self, entry: &Value, at: &str) {
        let error = match checked_selector(entry, at) {
            Ok(selector) => return self.targets.selectors.push(selector),
            Err(error) => error,
        };
        let (labels, namespaces) = (widest_labels(entry), widest_namespaces(entry));
        for kind in possible_kinds(entry) {
            self.guesses.selectors.push(TargetSelector {
                kind: kind.into(),
                labels: labels.clone(),
                namespaces: namespaces.clone(),
            });
        }
        self.note(error);
    }

    fn note(&mut self, error: FieldError) {
        self.error.get_or_insert(error);
        if self.guesses.references.len() + self.guesses.selectors.len() > MAX_GUESSES {
            self.guesses = self.guesses.widened();
        }
    }
}

/// Those of a list, with their paths. What is not a list counts as its only entry.
fn entries<'a>(spec: &'a Value, field: &'a str) -> impl Iterator<Item = (&'a Value, String)> {
    let all = match &spec[field] {
        Value::Null => &[],
        Value::Array(all) => all.as_slice(),
        other => std::slice::from_ref(other),
    };
    let with_path = move |(index, entry)| (entry, format!("spec.{field}[{index}]"));
    all.iter().enumerate().map(with_path)
}

fn possible_kinds(entry: &Value) -> Vec<&str> {
    match entry["kind"].as_str() {
        Some(kind) => vec![kind],
        None => TARGETABLE.iter().map(|kind| kind.name()).collect(),
    }
}

fn checked_selector(entry: &Value, at: &str) -> Result<TargetSelector, FieldError> {
    // By itself first, since an error in a flattened field has no path.
    check_labels(&parse(entry, at)?, at)?;
    let selector: TargetSelector = parse(entry, at)?;
    let at = format!("{at}.namespaces");
    let Namespaces { from, selector: by } = &selector.namespaces;
    match (from.as_deref(), by) {
        (None | Some("Same" | "All"), _) => {}
        (Some("Selector"), Some(labels)) => check_labels(labels, &format!("{at}.selector"))?,
        (Some("Selector"), None) => {
            return Err(FieldError::new(format!("{at}.selector"), "required"));
        }
        (Some(_), _) => {
            let message = "must be Same, All or Selector";
            return Err(FieldError::new(format!("{at}.from"), message));
        }
    }
    Ok(selector)
}

fn check_labels(labels: &LabelSelector, at: &str) -> Result<(), FieldError> {
    for (index, requirement) in labels.match_expressions.iter().enumerate() {
        if !requirement.is_valid() {
            return Err(FieldError::new(
                format!("{at}.matchExpressions[{index}]"),
                "needs the operator Exists or DoesNotExist, or In or NotIn with values",
            ));
        }
    }
    Ok(())
}

/// Keeps the requirements that can be read. A label whose value cannot must still be there.
fn widest_labels(selector: &Value) -> LabelSelector {
    let mut widest = LabelSelector::default();
    for (key, value) in selector["matchLabels"].as_object().into_iter().flatten() {
        if let Some(value) = value.as_str() {
            widest.match_labels.insert(key.clone(), value.into());
        } else {
            let exists = json!({ "key": key, "operator": "Exists" });
            widest.match_expressions.extend(readable(&exists));
        }
    }
    let requirements = items(&selector["matchExpressions"]).iter();
    let valid = requirements
        .filter_map(readable)
        .filter(Requirement::is_valid);
    widest.match_expressions.extend(valid);
    widest
}

fn widest_namespaces(entry: &Value) -> Namespaces {
    let written = &entry["namespaces"];
    let from = match written["from"].as_str() {
        _ if written.is_null() => "Same",
        Some(from @ ("Same" | "Selector")) => from,
        _ => "All",
    };
    Namespaces {
        from: Some(from.into()),
        selector: Some(widest_labels(&written["selector"])),
    }
}

fn readable<T: DeserializeOwned>(value: &Value) -> Option<T> {
    Deserialize::deserialize(value).ok()
}
