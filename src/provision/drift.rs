//! Where a live object differs from what we want. Fields that we do not set are not drift.

use serde_json::Value;

use crate::{api::units::quantity, json::items, merge::merge_key};

/// Each path at which `live` lacks what `desired` has, with the live value.
pub fn between(desired: &Value, live: &Value) -> Vec<(String, Value)> {
    let mut found = Vec::new();
    compare(desired, live, ("", ""), "", &mut found);
    found
}

fn compare(
    desired: &Value,
    live: &Value,
    (parent, field): (&str, &str),
    path: &str,
    found: &mut Vec<(String, Value)>,
) {
    let same = match desired {
        // A foreign key in a selector changes what it selects.
        Value::Object(_) if matches!(field, "selector" | "nodeSelector") && parent == "spec" => {
            desired == live
        }
        Value::Object(fields) => {
            for (name, value) in fields {
                let path = if name.contains(['.', '/']) {
                    format!("{path}[{name}]")
                } else if path.is_empty() {
                    name.clone()
                } else {
                    format!("{path}.{name}")
                };
                compare(value, &live[name], (field, name), &path, found);
            }
            true
        }
        Value::Array(wanted) => match merge_key(parent, field) {
            Some(key) => {
                for item in wanted {
                    let counterpart = items(live).iter().find(|other| {
                        other[key] == item[key]
                            && (item["protocol"].is_null() || other["protocol"] == item["protocol"])
                    });
                    let path = format!(
                        "{path}[{}]",
                        item[key]
                            .as_str()
                            .map_or_else(|| item[key].to_string(), str::to_owned)
                    );
                    match counterpart {
                        Some(other) => compare(item, other, (parent, field), &path, found),
                        None => found.push((path, Value::Null)),
                    }
                }
                true
            }
            None if field == "finalizers" => wanted.iter().all(|item| items(live).contains(item)),
            None => {
                wanted.len() == items(live).len()
                    && wanted
                        .iter()
                        .zip(items(live))
                        .all(|(item, other)| between(item, other).is_empty())
            }
        },
        // The server omits zero values, and respells quantities.
        _ if live.is_null() => *desired == false || *desired == 0 || *desired == "",
        _ => {
            desired == live
                || (matches!(parent, "limits" | "requests")
                    && quantity(desired).is_some()
                    && quantity(desired) == quantity(live))
        }
    };
    if !same {
        found.push((path.to_owned(), live.clone()));
    }
}
