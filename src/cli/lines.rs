//! The line of a YAML document that a field is on.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::Spanned;

use crate::yaml;

/// The line of the field at `path`, such as `spec.rules[0]`, or of as much of the path as exists.
pub fn line_of(document: &str, path: &str) -> usize {
    let root: Node = serde_saphyr::from_str(document).unwrap_or_default();
    let mut node = &root;
    let mut line = 1;
    for step in path.split(['.', '[', ']']).filter(|step| !step.is_empty()) {
        let Some(child) = node.children.iter().find(|child| child.name == step) else {
            break;
        };
        line = child.line;
        node = &child.node;
    }
    line
}

/// A YAML value, reduced to where its keys or items are.
#[derive(Default)]
struct Node {
    children: Vec<Child>,
}

struct Child {
    /// A key, or an index.
    name: String,
    line: usize,
    node: Node,
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Node::default())
    }
}

/// Visits scalars, which have no children.
macro_rules! leaves {
    ($($method:ident($($type:ty)?)),*) => {
        $(fn $method<E>(self $(, _: $type)?) -> Result<Self, E> { Ok(self) })*
    };
}

impl<'de> Visitor<'de> for Node {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("YAML")
    }

    leaves!(
        visit_unit(),
        visit_none(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((key, node)) = map.next_entry::<Spanned<String>, Node>()? {
            self.children.push(Child {
                line: yaml::line_of(&key.referenced),
                name: key.value,
                node,
            });
        }
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut sequence: A) -> Result<Self, A::Error> {
        while let Some(item) = sequence.next_element::<Spanned<Node>>()? {
            self.children.push(Child {
                name: self.children.len().to_string(),
                line: yaml::line_of(&item.referenced),
                node: item.value,
            });
        }
        Ok(self)
    }
}
