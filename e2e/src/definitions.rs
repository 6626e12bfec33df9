//! Adding and removing CRDs.

use serde_json::Value;

use crate::{api, condition, run, try_run, wait_until};

const KIND: &str = "CustomResourceDefinition";

/// Null if it does not exist.
pub fn get(name: &str) -> Value {
    api::get(KIND, "", name)
}

/// Applies the CRD and waits until it is served.
pub fn apply(manager: &str, definition: &Value) {
    api::try_apply(manager, definition).unwrap();
    wait_served(api::name(definition));
}

/// Applies the CRDs in a file or a folder and waits until they are served. Returns their names.
pub fn apply_files(path: &str) -> Vec<String> {
    let arguments = ["apply", "--server-side", "--output=name", "-f", path];
    let names: Vec<String> = run("kubectl", &arguments, "")
        .lines()
        .map(|line| line.split_once('/').expect(line).1.to_owned())
        .collect();
    for name in &names {
        wait_served(name);
    }
    names
}

/// Waits until the CRD is gone. Discovery may list its kind a moment longer.
pub fn remove(name: &str) {
    api::delete(KIND, "", name);
    wait_until(&format!("the CRD {name} to go"), || get(name).is_null());
}

/// `kubectl wait` will not do: it fails on a new CRD, whose conditions are null at first.
pub fn wait_served(name: &str) {
    wait_until(&format!("the CRD {name} to be served"), || {
        is_established(name) && is_discovered(name)
    });
}

fn is_established(name: &str) -> bool {
    condition(&get(name)["status"], "Established")["status"] == "True"
}

/// kubectl, Helm and the controller find kinds through discovery, which trails the condition.
fn is_discovered(name: &str) -> bool {
    let (_, resources) = try_run("kubectl", &["api-resources", "--output=name"], "");
    resources.lines().any(|resource| resource == name)
}
