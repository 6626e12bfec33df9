//! Real admission control, standing in for a platform's webhooks.

use serde_json::{Value, json};

use crate::{World, api, wait_until};

/// In force until it is dropped.
pub struct Rule {
    kind: &'static str,
    name: String,
}

impl Drop for Rule {
    fn drop(&mut self) {
        api::delete(&format!("{}Binding", self.kind), "", &self.name);
        api::delete(self.kind, "", &self.name);
    }
}

/// A policy takes a moment to load. Each also acts on a ConfigMap of its own name, which shows when
/// it has.
fn install(
    world: &World,
    kind: &'static str,
    name: &str,
    when: &str,
    spec: Value,
    binding: Value,
) -> Rule {
    let name = format!("{}-{name}", world.ns);
    let namespaces = json!({ "matchExpressions": [{ "key": "kubernetes.io/metadata.name", "operator": "In", "values": [world.ns, world.system] }] });
    let operations = if kind.starts_with("Mutating") {
        json!(["CREATE", "UPDATE"])
    } else {
        json!(["*"])
    };
    let resources = json!([
        "services",
        "configmaps",
        "deployments",
        "replicasets",
        "events",
        "gateways/status",
        "httproutes/status"
    ]);
    let common = json!({
        "matchConstraints": { "namespaceSelector": namespaces, "resourceRules": [{ "apiGroups": ["*"], "apiVersions": ["*"], "operations": operations, "resources": resources }] },
        "matchConditions": [{ "name": "applies", "expression": format!("request.name == '{name}' || ({when})") }],
    });
    api::apply(
        kind,
        "",
        &name,
        json!({ "spec": crate::merged(common, spec) }),
    );
    api::apply(
        &format!("{kind}Binding"),
        "",
        &name,
        json!({ "spec": crate::merged(binding, json!({ "policyName": name })) }),
    );
    wait_until("the admission policy to load", || {
        let probe = api::object("ConfigMap", &world.ns, &name, json!({}));
        match api::call(
            "POST",
            &format!("{}?dryRun=All", api::path("ConfigMap", &world.ns, "")),
            "json",
            &probe,
        ) {
            Ok(stored) => stored["data"]["mutated"] == "yes",
            Err((_, message)) => message.contains("refused by the platform"),
        }
    });
    Rule { kind, name }
}

/// Refuses the controller's requests for which the CEL expression `when` holds.
pub fn refuse(world: &World, name: &str, when: &str) -> Rule {
    let spec =
        json!({ "validations": [{ "expression": "false", "message": "refused by the platform" }] });
    let when = format!(
        "request.userInfo.username == '{}' && ({when})",
        world.user()
    );
    install(
        world,
        "ValidatingAdmissionPolicy",
        name,
        &when,
        spec,
        json!({ "validationActions": ["Deny"] }),
    )
}

/// Sets `path` to the CEL expression `value` in objects for which `when` holds.
pub fn mutate(world: &World, name: &str, when: &str, path: &str, value: &str) -> Rule {
    let mark = "[JSONPatch{op: 'add', path: '/data', value: {'mutated': 'yes'}}]";
    let expression = format!(
        "request.name == '{}-{name}' ? {mark} : [JSONPatch{{op: 'add', path: '{path}', value: {value}}}]",
        world.ns
    );
    let spec = json!({ "reinvocationPolicy": "Never", "mutations": [{ "patchType": "JSONPatch", "jsonPatch": { "expression": expression } }] });
    install(
        world,
        "MutatingAdmissionPolicy",
        name,
        when,
        spec,
        json!({}),
    )
}
