//! What JSON takes up in memory, which its text does not tell: `{"a":1}` takes 700 bytes.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

/// The bytes that a weight of one stands for, which are those of a number.
pub const UNIT: usize = 32;
/// Of nested lists and objects.
pub const MAX_DEPTH: usize = 64;

/// An object with any field has room for eleven.
const OBJECT: usize = 20;
/// A list with any item has room for four, or for up to twice as many as it has.
const LIST: usize = 2;
const ITEM: usize = 1;

/// The memory that `value` takes, in [`UNIT`]s. The time to copy, compare or print it follows that.
pub fn weight(value: &Value) -> usize {
    1 + match value {
        Value::String(text) => text_weight(text),
        Value::Array(items) if !items.is_empty() => {
            LIST + items.iter().map(|item| ITEM + weight(item)).sum::<usize>()
        }
        Value::Object(fields) if !fields.is_empty() => {
            let field = |(name, value): (&String, _)| name_weight(name) + weight(value);
            OBJECT + fields.iter().map(field).sum::<usize>()
        }
        _ => 0,
    }
}

/// The path of the innermost field that holds most of the weight of `value`.
pub fn bulk(mut value: &Value) -> String {
    // Deep enough for a container's list in a patch.
    const MAX_STEPS: usize = 12;
    let half = weight(value) / 2;
    let mut path = Vec::new();
    while path.len() < MAX_STEPS
        && let Some(fields) = value.as_object()
        && let Some((name, field)) = fields.iter().find(|(_, field)| weight(field) > half)
    {
        path.push(name.as_str());
        value = field;
    }
    path.join(".")
}

pub fn text_weight(text: &str) -> usize {
    text.len().div_ceil(UNIT)
}

fn name_weight(name: &str) -> usize {
    1 + text_weight(name)
}

/// Decodes one value of any format, and fails before it is too heavy or too deep.
pub struct Builder {
    allowance: usize,
    weight: usize,
    depth: usize,
}

impl Builder {
    pub fn new(allowance: usize) -> Self {
        Self {
            allowance,
            weight: 0,
            depth: 0,
        }
    }

    /// Whether it failed for the value's weight.
    pub fn is_overweight(&self) -> bool {
        self.weight > self.allowance
    }

    fn add<E: Error>(&mut self, weight: usize) -> Result<(), E> {
        self.weight += weight;
        if self.is_overweight() {
            return Err(E::custom("too large"));
        }
        Ok(())
    }

    fn descend<E: Error>(&mut self) -> Result<(), E> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(E::custom(too_deep()));
        }
        Ok(())
    }
}

pub fn too_deep() -> String {
    format!("nested more than {MAX_DEPTH} levels deep")
}

impl<'de> DeserializeSeed<'de> for &mut Builder {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        self.add(1)?;
        deserializer.deserialize_any(self)
    }
}

/// Visits scalars that weigh no more than any value.
macro_rules! scalars {
    ($($method:ident($type:ty)),*) => {
        $(fn $method<E>(self, scalar: $type) -> Result<Value, E> { Ok(scalar.into()) })*
    };
}

impl<'de> Visitor<'de> for &mut Builder {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    scalars!(
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64)
    );

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Value, E> {
        self.add(text_weight(text))?;
        Ok(text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<Value, A::Error> {
        self.descend()?;
        let mut items = Vec::new();
        while let Some(item) = sequence.next_element_seed(&mut *self)? {
            self.add(if items.is_empty() { LIST + ITEM } else { ITEM })?;
            items.push(item);
        }
        self.depth -= 1;
        Ok(Value::Array(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        self.descend()?;
        let mut fields = Map::new();
        while let Some(name) = map.next_key::<String>()? {
            self.add(name_weight(&name) + if fields.is_empty() { OBJECT } else { 0 })?;
            fields.insert(name, map.next_value_seed(&mut *self)?);
        }
        self.depth -= 1;
        Ok(Value::Object(fields))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_is_built_with_exactly_its_weight_and_no_less() {
        let value = json!({ "a": [1, -1, 0.5, null, true, [], {}], "b": { "c": "d".repeat(99) } });
        let mut enough = Builder::new(weight(&value));
        assert_eq!(enough.deserialize(&value).unwrap(), value);
        let mut short = Builder::new(weight(&value) - 1);
        assert!(short.deserialize(&value).is_err() && short.is_overweight());
    }
}
