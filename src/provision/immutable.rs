//! The fields that cannot change in place, and their hash.

use std::fmt;

use http::StatusCode;
use serde_json::{Map, Value, json};

use super::{drift, fields::we_own};
use crate::{
    api::Kind,
    client::Error,
    flags::Installation,
    json::{digest, get, items_mut, map_at, remove, set},
};

const HASH_DIGITS: usize = 64;

/// An immutable field whose live value is not the wanted one.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub path: &'static [&'static str],
    pub from: Value,
    pub to: Value,
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.path != ["spec", "selector"] {
            return write!(f, "{} ({} to {})", self.path.join("."), self.from, self.to);
        }
        let (from, to) = (&self.from["matchLabels"], &self.to["matchLabels"]);
        let mut edits = labels_only_in(from, to, '-');
        edits.extend(labels_only_in(to, from, '+'));
        write!(f, "spec.selector ({})", edits.join(" "))
    }
}

/// The labels of `one` that `other` lacks, each as `sign` and `key=value`.
fn labels_only_in(one: &Value, other: &Value, sign: char) -> Vec<String> {
    let labels = one.as_object().into_iter().flatten();
    labels
        .filter(|(key, value)| other[*key] != **value)
        .map(|(key, value)| format!("{sign}{key}={}", value.as_str().unwrap_or_default()))
        .collect()
}

fn paths(kind: Kind) -> &'static [&'static [&'static str]] {
    match kind {
        Kind::Deployment | Kind::DaemonSet => &[&["spec", "selector"]],
        Kind::Service => &[
            &["spec", "clusterIP"],
            &["spec", "clusterIPs"],
            &["spec", "ipFamilies"],
            &["spec", "loadBalancerClass"],
            &["spec", "healthCheckNodePort"],
        ],
        Kind::ConfigMap => &[&["immutable"]],
        _ => &[],
    }
}

/// Only the first of a Service's addresses and families is fixed.
fn value(object: &Value, path: &[&str]) -> Value {
    match get(object, path) {
        Value::Array(items) => items.first().cloned().unwrap_or_default(),
        other => other.clone(),
    }
}

fn hash_of(object: &Value, paths: &[&[&str]]) -> String {
    let fields: Map<_, _> = paths
        .iter()
        .map(|path| (path.join("."), value(object, path)))
        .filter(|(_, value)| !value.is_null())
        .collect();
    digest(Value::Object(fields).to_string(), HASH_DIGITS)
}

/// The hash of the immutable fields that `desired` sets. The annotation only records it: decisions
/// compare with the live fields, so a new form of the hash can never recreate anything.
pub fn hash(kind: Kind, desired: &Value) -> String {
    hash_of(desired, paths(kind))
}

pub fn needs_health_check_port(service: &Value) -> bool {
    service["spec"]["type"] == "LoadBalancer" && service["spec"]["externalTrafficPolicy"] == "Local"
}

/// Whether we set the field, or did set it and now drop it, where the server would refuse the
/// change.
fn is_binding(path: &[&str], desired: &Value, live: &Value) -> bool {
    let we_set = !get(desired, path).is_null();
    let both = |test: fn(&Value) -> bool| test(desired) && test(live);
    match path {
        ["spec", "loadBalancerClass"] => {
            (we_set || we_own(live, path))
                && both(|service| service["spec"]["type"] == "LoadBalancer")
        }
        ["spec", "healthCheckNodePort"] => we_set && both(needs_health_check_port),
        ["immutable"] => {
            live["immutable"] == true && !drift::between(&desired["data"], &live["data"]).is_empty()
        }
        // A headless Service stays headless when an apply drops the field, so that needs a
        // recreate.
        ["spec", "clusterIP"] if live["spec"]["clusterIP"] == "None" => {
            desired["spec"]["clusterIPs"].is_null() && desired["spec"]["type"] != "ExternalName"
        }
        // The server keeps an allocation that an apply drops.
        _ => we_set && !get(live, path).is_null(),
    }
}

pub fn changes(kind: Kind, desired: &Value, live: &Value) -> Vec<Change> {
    let binding: Vec<_> = paths(kind)
        .iter()
        .copied()
        .filter(|path| is_binding(path, desired, live))
        .collect();
    if hash_of(desired, &binding) == hash_of(live, &binding) {
        return Vec::new();
    }
    binding
        .into_iter()
        .map(|path| Change {
            path,
            from: value(live, path),
            to: value(desired, path),
        })
        .filter(|change| change.from != change.to)
        .collect()
}

/// Puts the live values back, so that the rest of `desired` can be applied.
pub fn hold(desired: &mut Value, live: &Value, changes: &[Change]) {
    for Change { path, from, .. } in changes {
        if we_own(live, path) || *path == ["spec", "selector"] {
            set(desired, path, get(live, path).clone());
        } else {
            remove(desired, path);
        }
        match path {
            ["spec", "selector"] => map_at(desired, &["spec", "template", "metadata", "labels"])
                .extend(from["matchLabels"].as_object().cloned().unwrap_or_default()),
            ["spec", "ipFamilies"] => {
                remove(desired, &["spec", "ipFamilyPolicy"]);
            }
            ["spec", "clusterIP"] if from == "None" => keep_headless(desired),
            ["immutable"] => set(desired, &["data"], live["data"].clone()),
            _ => {}
        }
    }
}

/// Only a Service of type ClusterIP can be headless.
fn keep_headless(service: &mut Value) {
    let spec = map_at(service, &["spec"]);
    spec.insert("type".into(), "ClusterIP".into());
    spec.retain(|field, _| {
        !field.starts_with("loadBalancer")
            && !matches!(
                field.as_str(),
                "externalTrafficPolicy" | "allocateLoadBalancerNodePorts" | "healthCheckNodePort"
            )
    });
    for port in items_mut(service, "/spec/ports") {
        remove(port, &["nodePort"]);
    }
}

/// Going back to the cluster's family has to be spelled out, since the server keeps one that an
/// apply drops.
pub fn spell_out_family(desired: &mut Value, live: &Value, installation: &Installation) {
    let (primary, other) = if installation.is_ipv6_first() {
        ("IPv6", "IPv4")
    } else {
        ("IPv4", "IPv6")
    };
    if desired["spec"]["ipFamilies"].is_null()
        && live["spec"]["ipFamilies"][0] == other
        && we_own(live, &["spec", "ipFamilies"])
    {
        set(desired, &["spec", "ipFamilies"], json!([primary]));
    }
}

/// Whether the API server refuses because a field is immutable, which it words in three ways. No
/// other refusal may lead to a delete.
pub fn is_refusal_to_change(error: &Error) -> bool {
    error.code() == StatusCode::UNPROCESSABLE_ENTITY
        && error.causes().any(|(field, message)| {
            message.contains("field is immutable")
                || message.contains("may not change once set")
                || field == "spec.clusterIPs[0]"
        })
}
