//! Where a live object differs from what we want. Fields that we do not set are not drift.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use crate::{api::units::quantity, json::items, merge::merge_key};

/// A path at which the live object lacks what we want.
pub struct Difference {
    pub path: String,
    pub live: Value,
}

pub fn between(desired: &Value, live: &Value) -> Vec<Difference> {
    let mut found = Vec::new();
    compare(desired, live, Place::default(), &mut found);
    found
}

/// Where in an object a value is.
#[derive(Clone, Copy, Default)]
struct Place<'a> {
    path: &'a str,
    /// The names of the last two fields on the path, which decide how values compare.
    parent: &'a str,
    field: &'a str,
}

fn compare(desired: &Value, live: &Value, place: Place, found: &mut Vec<Difference>) {
    match desired {
        Value::Object(fields) if !is_selector(place) => {
            for (name, value) in fields {
                let path = field_path(place.path, name);
                let inner = Place {
                    path: &path,
                    parent: place.field,
                    field: name,
                };
                compare(value, &live[name], inner, found);
            }
            return;
        }
        Value::Array(wanted) => {
            if let Some(key) = merge_key(place.parent, place.field) {
                compare_by_key(wanted, items(live), key, place, found);
                return;
            }
        }
        _ => {}
    }
    if !is_satisfied(desired, live, place) {
        found.push(Difference {
            path: place.path.to_owned(),
            live: live.clone(),
        });
    }
}

/// A selector is compared as a whole, since a foreign key in it changes what it selects.
fn is_selector(place: Place) -> bool {
    place.parent == "spec" && matches!(place.field, "selector" | "nodeSelector")
}

fn field_path(parent: &str, name: &str) -> String {
    if name.contains(['.', '/']) {
        format!("{parent}[{name}]")
    } else if parent.is_empty() {
        name.to_owned()
    } else {
        format!("{parent}.{name}")
    }
}

/// For a list whose items are told apart by their field `key`. Others' items are not drift.
fn compare_by_key(
    wanted: &[Value],
    live: &[Value],
    key: &str,
    place: Place,
    found: &mut Vec<Difference>,
) {
    // An item that names no protocol stands for the first with its key.
    let mut index = HashMap::new();
    for other in live {
        for protocol in [&other["protocol"], &Value::Null] {
            index.entry((&other[key], protocol)).or_insert(other);
        }
    }
    for item in wanted {
        let counterpart = index.get(&(&item[key], &item["protocol"]));
        let path = match &item[key] {
            Value::String(name) => format!("{}[{name}]", place.path),
            other => format!("{}[{other}]", place.path),
        };
        match counterpart {
            Some(other) => compare(
                item,
                other,
                Place {
                    path: &path,
                    ..place
                },
                found,
            ),
            None => found.push(Difference {
                path,
                live: Value::Null,
            }),
        }
    }
}

/// For a value that is compared as a whole.
fn is_satisfied(desired: &Value, live: &Value, place: Place) -> bool {
    match desired {
        Value::Object(_) => desired == live,
        Value::Array(wanted) if place.field == "finalizers" => {
            let present: HashSet<_> = items(live).iter().collect();
            wanted.iter().all(|item| present.contains(item))
        }
        Value::Array(wanted) => {
            let mut pairs = wanted.iter().zip(items(live));
            wanted.len() == items(live).len()
                && pairs.all(|(item, other)| between(item, other).is_empty())
        }
        // The server omits zero values.
        _ if live.is_null() => *desired == false || *desired == 0 || *desired == "",
        _ if desired == live => true,
        // It also respells quantities.
        _ => {
            matches!(place.parent, "limits" | "requests")
                && quantity(desired).is_some()
                && quantity(desired) == quantity(live)
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_port_is_compared_with_the_first_of_its_number_and_protocol() {
        let ports = |ports: Value| json!({ "spec": { "ports": ports } });
        let port = |protocol, name| json!({ "port": 53, "protocol": protocol, "name": name });
        let live = ports(json!([
            port("TCP", "a"),
            port("UDP", "b"),
            port("UDP", "c")
        ]));
        let differences = |wanted: Value| between(&ports(json!([wanted])), &live).len();
        assert_eq!(differences(port("UDP", "b")), 0);
        assert_eq!(differences(port("UDP", "c")), 1);
        assert_eq!(differences(port("SCTP", "a")), 1);
        assert_eq!(differences(json!({ "port": 53, "name": "a" })), 0);
        assert_eq!(differences(json!({ "port": 53, "name": "b" })), 1);
    }
}
