//! Where a live object differs from what we want. Fields that we do not set are not drift.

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
    for item in wanted {
        let counterpart = live.iter().find(|other| {
            other[key] == item[key]
                && (item["protocol"].is_null() || other["protocol"] == item["protocol"])
        });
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
            wanted.iter().all(|item| items(live).contains(item))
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
