mod live;

use serde_json::{Value, json};

use super::*;
use crate::{
    api::Kind,
    harness::{Harness, key, security},
    model::Condition,
};

const KIND: Kind = Kind::EnvoyPatchPolicy;
const ON: [&str; 3] = [
    "--enable-envoy-patch-policy",
    "--compatibility",
    "envoy-gateway",
];
const HTTP: &str = "ns/eg/http";
const RULE: &str = "httproute/ns/app/rule/0";
const MANAGER: &str = "/default_filter_chain/filters/0/typed_config";

fn edit(r#type: Type, name: &str, operation: Value) -> Value {
    let mut edit = json!({ "type": r#type.url(), "name": name });
    edit["operation"] = operation;
    edit
}

fn add(r#type: Type, name: &str, path: &str, value: Value) -> Value {
    let mut operation = json!({ "op": "add", "path": path });
    operation["value"] = value;
    edit(r#type, name, operation)
}

fn header(name: &str) -> Value {
    json!({ "header": { "key": name, "value": "set" } })
}

fn adding_header(name: &str) -> Value {
    let path = "/virtual_hosts/0/response_headers_to_add/-";
    add(Type::Routes, HTTP, path, header(name))
}

fn put(harness: &mut Harness, name: &str, priority: i32, edits: &[Value]) {
    let target = json!({ "kind": "Gateway", "name": "eg" });
    let spec = json!({ "targetRef": target, "type": "JSONPatch", "priority": priority, "jsonPatches": edits });
    harness.put(KIND, name, json!({ "spec": spec }));
}

/// The first condition that is false, as its reason and message. Empty if it is in force.
fn failure(harness: &Harness, name: &str) -> String {
    let key = key(KIND, name);
    let verdict = harness
        .engine
        .verdicts(KIND, &key)
        .next()
        .expect("a status");
    let Some(failed) = verdict.conditions.iter().find(|it| !it.status) else {
        assert_eq!(verdict.conditions[1].r#type, Condition::PROGRAMMED);
        return String::new();
    };
    format!("{}: {}", failed.reason, failed.message)
}

fn versions(harness: &Harness) -> Vec<(Arc<str>, u64)> {
    let all = Type::ALL
        .into_iter()
        .flat_map(|it| harness.config.versions(it, false));
    all.map(|(name, version)| (name.clone(), version)).collect()
}

#[test]
fn it_is_off_unless_the_installer_asks_for_it_and_for_compatibility() {
    for flags in [&ON[..1], &ON[1..]] {
        let mut harness = Harness::with_flags(flags);
        let before = versions(&harness);
        put(&mut harness, "patch", 0, &[adding_header("x")]);
        assert!(failure(&harness, "patch").starts_with("Disabled: patches are off"));
        assert_eq!(versions(&harness), before);
        assert!(harness.config.patches.is_none() && harness.losses().contains("ns/patch"));
    }
}

#[test]
fn a_policy_with_one_mistake_changes_nothing_and_names_the_field() {
    let bomb = edit(
        Type::Routes,
        HTTP,
        json!({ "op": "copy", "from": "/virtual_hosts", "path": "/virtual_hosts/-" }),
    );
    let table = |operation| vec![edit(Type::Routes, HTTP, operation)];
    let cases = [
        (
            vec![add(Type::Cluster, "absent", "/alt_stat_name", json!("x"))],
            "ResourceNotFound: spec.jsonPatches[1].name: the proxy has no Cluster absent",
        ),
        (
            vec![add(Type::Cluster, RULE, "/connect_timeuot", json!("1s"))],
            "Invalid: spec.jsonPatches[1]: the result is not valid",
        ),
        (
            vec![add(Type::Cluster, RULE, "/name", json!("other"))],
            "spec.jsonPatches[1].operation: must not change the resource's name",
        ),
        (
            vec![add(Type::Cluster, RULE, "", json!({ "name": RULE }))],
            "spec.jsonPatches[1].operation.value: must be a resource with a name",
        ),
        (
            vec![add(Type::Cluster, "new", "", json!(7))],
            "spec.jsonPatches[1].operation.value: must be an object",
        ),
        (
            vec![add(Type::Filter, "x", "/name", json!("x"))],
            "spec.jsonPatches[1].type",
        ),
        (
            table(json!({ "op": "test", "path": "/name", "value": "other" })),
            "spec.jsonPatches[1].operation: /name",
        ),
        (
            table(json!({ "op": "remove", "jsonPath": "$.absent" })),
            "spec.jsonPatches[1].operation: jsonPath matches nothing",
        ),
        (
            table(
                json!({ "op": "remove", "jsonPath": format!("${}", "[*,*,*,*,*,*,*,*]".repeat(12)) }),
            ),
            "limits.patchWork",
        ),
        (
            table(json!({ "op": "add", "path": "/x" })),
            "spec.jsonPatches[1].operation.value: required",
        ),
        (
            table(json!({ "op": "remove", "jsonpath": "$.name" })),
            "spec.jsonPatches[1].operation.jsonpath: is not a field",
        ),
        (vec![bomb; 30], "limits.patchWork"),
    ];
    let mut harness = Harness::with_flags(&ON);
    let before = versions(&harness);
    for (mistakes, expected) in cases {
        // One of these is applied before any mistake in the table, and one after any in a cluster.
        let factor = add(
            Type::Endpoints,
            RULE,
            "/policy/overprovisioning_factor",
            json!(150),
        );
        let edits = [vec![adding_header("x")], mistakes, vec![factor]].concat();
        put(&mut harness, "patch", 0, &edits);
        let failure = failure(&harness, "patch");
        assert!(failure.contains(expected), "{failure}");
        assert_eq!(versions(&harness), before, "{expected}");
    }
    put(&mut harness, "patch", 0, &[adding_header("x")]);
    assert!(versions(&harness) != before && harness.losses().is_empty());
    harness.put(KIND, "patch", Value::Null);
    assert!(versions(&harness) == before && harness.config.patches.is_none());
}

#[test]
fn a_mistake_in_a_secret_quotes_nothing_of_it() {
    let mut harness = Harness::with_flags(&ON);
    let from = "/tls_certificate/private_key/inline_string";
    let operation = json!({ "op": "copy", "from": from, "path": "/tls_certificate/password" });
    put(
        &mut harness,
        "patch",
        0,
        &[edit(Type::Secret, "ns/tls", operation)],
    );
    assert_eq!(
        failure(&harness, "patch"),
        "Invalid: spec.jsonPatches[0]: the result is not valid at tls_certificate.password"
    );
}

#[test]
fn a_mistake_quotes_no_value_that_was_copied() {
    let mut harness = Harness::with_flags(&ON);
    let operation = json!({ "op": "copy", "from": "/name", "path": "/validate_clusters" });
    put(
        &mut harness,
        "patch",
        0,
        &[edit(Type::Routes, "ns/eg/http", operation)],
    );
    assert_eq!(
        failure(&harness, "patch"),
        "Invalid: spec.jsonPatches[0]: the result is not valid at validate_clusters"
    );
}

#[test]
fn policies_apply_by_priority_and_follow_what_they_patch() {
    let mut harness = Harness::with_flags(&ON);
    let second_rule = add(
        Type::Cluster,
        "httproute/ns/two/rule/1",
        "/alt_stat_name",
        json!("patched"),
    );
    put(&mut harness, "a", 1, &[adding_header("late")]);
    put(
        &mut harness,
        "b",
        -1,
        &[adding_header("early"), second_rule],
    );
    let headers = |harness: &Harness| -> Vec<String> {
        let added = harness
            .envoy()
            .tables
            .remove(0)
            .virtual_hosts
            .remove(0)
            .response_headers_to_add;
        added.into_iter().map(|it| it.header.unwrap().key).collect()
    };
    assert_eq!(headers(&harness), ["late"]);

    // These clusters' names end in a hash.
    let rule = |path| json!({ "matches": [{ "path": { "value": path } }], "backendRefs": [{ "name": "app", "port": 80 }] });
    let spec = json!({ "parentRefs": [{ "name": "eg" }], "rules": [rule("/0"), rule("/1")] });
    harness.put(Kind::HTTPRoute, "two", json!({ "spec": spec }));
    assert_eq!(failure(&harness, "b"), "");
    assert_eq!(headers(&harness), ["early", "late"]);
    let clusters = harness.envoy().clusters;
    let patched = clusters.iter().filter(|it| it.alt_stat_name == "patched");
    let names: Vec<_> = patched.map(|it| &it.name).collect();
    assert!(matches!(names[..], [name] if name.starts_with("httproute/ns/two/rule/1/")));
}

#[test]
fn a_policy_that_comes_before_its_route_applies_when_that_has_come() {
    let mut harness = Harness::with_flags(&ON);
    harness.put(Kind::HTTPRoute, "app", Value::Null);
    put(&mut harness, "patch", 0, &[adding_header("x")]);
    assert!(failure(&harness, "patch").contains("a virtual host with no domains"));
    harness.route("app", json!({}));
    assert_eq!(failure(&harness, "patch"), "");
}

#[test]
fn a_position_among_http_filters_skips_the_disabled_ones() {
    let filters = [false, true, true, false].map(|disabled| json!({ "disabled": disabled }));
    let listener = json!({ "m": { "http_filters": filters } });
    for (written, inserts, meant) in [
        ("0", true, "0"),
        ("1", true, "3"),
        ("5", true, "3"),
        ("-", true, "3"),
        ("-2", true, "3"),
        ("-2", false, "0"),
        ("1/name", true, "3/name"),
        ("2", false, "4"),
    ] {
        let [written, meant] = [written, meant].map(|it| format!("/m/http_filters/{it}"));
        assert_eq!(layout::filter_pointer(&listener, &written, inserts), meant);
    }
}

#[test]
fn each_name_scheme_finds_its_resources() {
    for (scheme, listeners, tables) in [
        (
            "envoy-gateway",
            [HTTP, "ns/eg/https", "ns/eg/tcp"],
            [HTTP, "ns/eg/https"],
        ),
        (
            "envoy-gateway-v2",
            ["tcp-80", "tcp-443", "tcp-9000"],
            ["http-80", "ns/eg/https"],
        ),
    ] {
        let mut harness = Harness::with_flags(&[ON[0], ON[1], scheme]);
        let mut edits =
            Vec::from(listeners.map(|it| add(Type::Listener, it, "/stat_prefix", json!("x"))));
        edits.extend(
            tables.map(|it| add(Type::Routes, it, "/response_headers_to_add/-", header("x"))),
        );
        edits.push(add(
            Type::Endpoints,
            RULE,
            "/policy/overprovisioning_factor",
            json!(150),
        ));
        let has_key = json!({ "op": "copy", "from": "/tls_certificate/private_key", "path": "/tls_certificate/private_key" });
        edits.push(edit(Type::Secret, "ns/tls", has_key));
        let chain = "$.filter_chains[?(@.name == 'ns/eg/https')].filters[0].typed_config";
        let operation = json!({ "op": "add", "jsonPath": chain, "path": "via", "value": "x" });
        edits.push(edit(Type::Listener, listeners[1], operation));
        put(&mut harness, "patch", 0, &edits);
        assert_eq!(failure(&harness, "patch"), "", "{scheme}");
        let envoy = harness.envoy();
        assert!(envoy.listeners.iter().all(|it| it.stat_prefix == "x"));
        assert!(
            envoy
                .tables
                .iter()
                .all(|it| it.response_headers_to_add.len() == 1)
        );
        assert_eq!(envoy.manager(443).via, "x");
    }
}

#[test]
fn positions_are_envoy_gateways_and_what_is_hidden_comes_back() {
    let mut harness = security::harness(&ON);
    harness.put(Kind::HTTPRoute, "app", Value::Null);
    for (name, path) in [("a", "/"), ("z", "/longer")] {
        let rule = json!({ "matches": [{ "path": { "value": path } }], "backendRefs": [{ "name": "app", "port": 80 }] });
        let spec = json!({ "parentRefs": [{ "name": "eg" }], "hostnames": [format!("{name}.test")], "rules": [rule] });
        harness.put(Kind::HTTPRoute, name, json!({ "spec": spec }));
    }
    harness.policy(
        Kind::SecurityPolicy,
        "login",
        (Kind::HTTPRoute, "z"),
        security::basic(),
    );
    let before = harness.envoy().tables.remove(0);
    let test = |path, value: &str| {
        edit(
            Type::Routes,
            HTTP,
            json!({ "op": "test", "path": path, "value": value }),
        )
    };
    let named = "..routes[?match(@.name, '.*z_test')]";
    let timeout = json!({ "op": "add", "jsonPath": named, "path": "route/timeout", "value": "7s" });
    let edits = [
        test("/virtual_hosts/0/domains/0", "z.test"),
        test("/virtual_hosts/-1/domains/0", "a.test"),
        edit(Type::Routes, HTTP, timeout),
    ];
    put(&mut harness, "patch", 0, &edits);
    assert_eq!(failure(&harness, "patch"), "");

    let envoy = harness.envoy();
    assert_eq!(envoy.action("z").timeout.unwrap().seconds, 7);
    let (after, before) = (&envoy.tables[0].virtual_hosts, &before.virtual_hosts);
    assert_eq!(after[0].routes[1], before[2].routes[1], "the refusal");
    assert_eq!((&after[1], &after[2]), (&before[1], &before[0]));
}

#[test]
fn a_fleet_takes_the_patches_of_its_class_and_no_gateways() {
    let mut harness = Harness::with_flags(&ON);
    let spec =
        json!({ "targetRef": { "kind": "GatewayClass", "name": "class" }, "type": "JSONPatch" });
    harness.put(KIND, "class", json!({ "spec": spec }));
    put(&mut harness, "gateway", 0, &[]);
    assert!(failure(&harness, "class").starts_with("Invalid: spec.targetRef"));
    assert_eq!(failure(&harness, "gateway"), "");

    harness.put(
        Kind::EnvoyProxy,
        "fleet",
        json!({ "spec": { "mergeGateways": true } }),
    );
    let reference = json!({ "namespace": "ns", "name": "fleet" });
    let spec = json!({ "controllerName": "gatewright.dev/controller", "parametersRef": reference });
    harness.put(Kind::GatewayClass, "class", json!({ "spec": spec }));
    let frames = harness.engine.proxies().map(|proxy| &proxy.frame);
    let applied: Vec<_> = frames
        .flat_map(|it| &it.patches)
        .map(|it| &*it.key.name)
        .collect();
    assert_eq!(applied, ["class"]);
    assert!(failure(&harness, "gateway").starts_with("Invalid: spec.targetRef"));
}

#[test]
fn a_pod_need_not_take_a_table_that_no_listener_asks_for() {
    let mut harness = Harness::with_flags(&ON);
    put(
        &mut harness,
        "patch",
        0,
        &[add(Type::Routes, "spare", "", json!({}))],
    );
    let snapshot = &harness.config.snapshot;
    assert!(snapshot.serving(Type::Routes).get("spare").is_some());
    let used: Vec<_> = snapshot.used_tables().map(|(name, _)| &**name).collect();
    assert_eq!(used, ["http/80", "https/443/*"]);
}
