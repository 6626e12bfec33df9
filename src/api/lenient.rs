//! Reads parts of a live object into types, one field at a time, so that a missing or odd field
//! takes its default and leaves its neighbours intact.
//!
//! Use these only on a `Value`: a streaming deserializer cannot go on after an error.

use serde::{Deserialize, Deserializer};
use serde_json::Value;

pub fn read<'a, T: Deserialize<'a> + Default>(value: &'a Value) -> T {
    T::deserialize(value).unwrap_or_default()
}

/// For `deserialize_with`: the default stands in for a value of another type.
#[expect(clippy::unnecessary_wraps, reason = "serde prescribes the signature")]
pub fn or_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Ok(T::deserialize(deserializer).unwrap_or_default())
}

/// For `deserialize_with`: a list, without the items of another type.
pub fn list<'de, D, T>(deserializer: D) -> Result<Vec<T>, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de>,
{
    let items: Vec<Item<T>> = or_default(deserializer)?;
    Ok(items.into_iter().filter_map(|item| item.0).collect())
}

struct Item<T>(Option<T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Item<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(T::deserialize(deserializer).ok()))
    }
}
