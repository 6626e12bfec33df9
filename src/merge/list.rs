//! Finding and ordering the items of a list that is merged by key.

use std::collections::HashMap;

use serde_json::Value;

use super::work::Work;
use crate::{field_error::FieldError, json::weight};

/// The positions of a list's items, by the value of their field `key`.
pub struct Index<'a> {
    key: &'a str,
    positions: HashMap<&'a Value, Vec<usize>>,
}

impl<'a> Index<'a> {
    pub fn of(list: &'a [Value], key: &'a str) -> Self {
        let mut index = Self {
            key,
            positions: HashMap::new(),
        };
        for (position, item) in list.iter().enumerate() {
            index.add(item, position);
        }
        index
    }

    pub fn add(&mut self, item: &'a Value, position: usize) {
        let positions = self.positions.entry(&item[self.key]).or_default();
        positions.push(position);
    }

    /// The positions with `entry`'s key, in order. The price covers comparing `entry` with each.
    pub fn candidates(&self, entry: &Value, work: &mut Work) -> Result<&[usize], FieldError> {
        let key = &entry[self.key];
        let found = self.positions.get(key).map_or(&[][..], Vec::as_slice);
        let comparison = weight(key) + weight(&entry["protocol"]);
        work.spend(comparison.saturating_mul(found.len() + 1))?;
        Ok(found)
    }
}

/// Whether an entry of a patch is about `item`. One that names no protocol is about a port of any.
pub fn selects(entry: &Value, item: &Value, key: &str) -> bool {
    if entry["protocol"].is_null() {
        entry[key] == item[key]
    } else {
        is_same(entry, item, key)
    }
}

pub fn is_same(one: &Value, other: &Value, key: &str) -> bool {
    one[key] == other[key] && protocol(one) == protocol(other)
}

fn protocol(item: &Value) -> &str {
    item["protocol"].as_str().unwrap_or("TCP")
}

/// The first of the `positions` in `list` whose item passes `test`.
pub fn find(list: &[Value], positions: &[usize], test: impl Fn(&Value) -> bool) -> Option<usize> {
    positions.iter().copied().find(|&at| test(&list[at]))
}

/// For `$setElementOrder`.
pub fn reorder(
    list: Vec<Value>,
    order: &[Value],
    key: &str,
    work: &mut Work,
) -> Result<Vec<Value>, FieldError> {
    let index = Index::of(&list, key);
    let mut is_taken = vec![false; list.len()];
    let mut ordered = Vec::new();
    for entry in order {
        let mut candidates = index.candidates(entry, work)?.iter();
        if let Some(&at) = candidates.find(|&&at| !is_taken[at] && selects(entry, &list[at], key)) {
            is_taken[at] = true;
            ordered.push(work.copy(&list[at])?);
        }
    }
    let origins = origins(&list, &index, &ordered, work)?;
    Ok(interleave(list, ordered, &origins))
}

/// Where in `old` each of the `patched` items was.
pub fn origins(
    old: &[Value],
    index: &Index,
    patched: &[Value],
    work: &mut Work,
) -> Result<Vec<Option<usize>>, FieldError> {
    let mut origins = Vec::new();
    for item in patched {
        let candidates = index.candidates(item, work)?;
        origins.push(find(old, candidates, |old| is_same(old, item, index.key)));
    }
    Ok(origins)
}

/// Merges a list whose items are their own keys.
pub fn unite(old: Vec<Value>, changes: &[Value]) -> Vec<Value> {
    let mut positions = HashMap::new();
    for (position, item) in old.iter().enumerate() {
        positions.entry(item).or_insert(position);
    }
    let origins: Vec<_> = changes
        .iter()
        .map(|change| positions.get(change).copied())
        .collect();
    interleave(old, changes.to_vec(), &origins)
}

/// Kubernetes' order: patched items as the patch has them, and each untouched item before the
/// first patched one that it used to precede.
pub fn interleave(old: Vec<Value>, patched: Vec<Value>, origins: &[Option<usize>]) -> Vec<Value> {
    let mut is_touched = vec![false; old.len()];
    for &origin in origins.iter().flatten() {
        is_touched[origin] = true;
    }
    let mut untouched = old
        .into_iter()
        .enumerate()
        .filter(|(position, _)| !is_touched[*position])
        .peekable();
    let mut result = Vec::new();
    for (item, origin) in patched.into_iter().zip(origins) {
        let before = origin.unwrap_or(0);
        while let Some((_, earlier)) = untouched.next_if(|(position, _)| *position < before) {
            result.push(earlier);
        }
        result.push(item);
    }
    result.extend(untouched.map(|(_, item)| item));
    result
}
