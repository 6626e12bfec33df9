//! Sharing a status with other writers.

use gatewright::{
    api::Reference,
    model::{Condition, Problem},
    status::{Entries, Stamp},
};

use crate::*;

fn merge(old: &Value, parents: &[&str], accepted: bool, now: &str) -> Value {
    let conditions = [Condition::unless(
        "Accepted",
        (!accepted).then(|| Problem::new("No", "")),
    )];
    let wanted = parents
        .iter()
        .map(|name| (Reference::to(Kind::Gateway, &key(name)), &conditions[..]))
        .collect();
    let entries = Entries {
        kind: Kind::HTTPRoute,
        namespace: "ns",
        controller_name: "ours",
        wanted,
        speaks_for: &|_, key| &*key.name != "out-of-scope",
    };
    entries.merge(old, Stamp { generation: 1, now })
}

#[test]
fn only_our_own_parents_entries_are_written_or_removed() {
    let entry = |name: &str, controller: &str| json!({ "parentRef": { "name": name }, "controllerName": controller, "conditions": [{ "type": "Theirs" }] });
    let old = json!({ "parents": [entry("detached", "ours"), entry("eg", "other"), entry("eg", "ours"), entry("out-of-scope", "ours")] });
    let new = merge(&old, &["eg"], true, "t1");
    assert_eq!(
        [&new["parents"][0], &new["parents"][2], &new["parents"][3]],
        [&old["parents"][1], &old["parents"][3], &Value::Null]
    );
    assert_eq!(
        [0, 1].map(|index| &new["parents"][1]["conditions"][index]["type"]),
        ["Theirs", "Accepted"]
    );
    assert_eq!(merge(&new, &["eg"], true, "t2"), new);
    assert_eq!(
        merge(&new, &["eg"], false, "t2")["parents"][1]["conditions"][1]["lastTransitionTime"],
        "t2"
    );
}

#[test]
fn entries_are_capped_and_a_foreign_route_gets_none() {
    let names: Vec<_> = (0..50).map(|index| format!("g{index}")).collect();
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    assert_eq!(
        merge(&Value::Null, &names, true, "t")["parents"]
            .as_array()
            .unwrap()
            .len(),
        32
    );
    assert_eq!(merge(&Value::Null, &[], true, "t"), json!({}));
}

#[test]
fn an_envoyproxys_entry_passes_to_its_gateways_controller_and_only_its_author_removes_it() {
    let merge = |controller_name, old: &Value, users: &[&str]| {
        let conditions = [Condition::unless("Accepted", None)];
        let wanted = users
            .iter()
            .map(|name| (Reference::to(Kind::Gateway, &key(name)), &conditions[..]))
            .collect();
        let entries = Entries {
            kind: Kind::EnvoyProxy,
            namespace: "ns",
            controller_name,
            wanted,
            speaks_for: &|_, _| true,
        };
        entries.merge(
            old,
            Stamp {
                generation: 1,
                now: "t",
            },
        )
    };
    let unsigned = json!({ "ancestors": [{ "ancestorRef": { "name": "eg" }, "conditions": [{ "type": "Accepted", "status": "True" }] }] });
    assert_eq!(merge("first", &unsigned, &[]), unsigned);
    let first = merge("first", &unsigned, &["eg"]);
    assert_eq!(merge("second", &first, &[]), first);
    let second = merge("second", &first, &["eg"]);
    assert_eq!(second, merge("second", &Value::Null, &["eg"]));
    assert_eq!(merge("first", &second, &[]), second);
    assert_eq!(merge("second", &second, &[]), json!({ "ancestors": [] }));
}
