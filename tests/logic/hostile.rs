//! Arbitrary input ends in a result or an error, never a panic.

mod costly;

use gatewright::{
    cli::Manifests,
    model::{merge, yaml},
};
use proptest::prelude::*;

use crate::*;

const WORDS: &[&str] = &[
    "$patch",
    "replace",
    "delete",
    "$retainKeys",
    "$setElementOrder/containers",
    "$deleteFromPrimitiveList/finalizers",
    "metadata",
    "labels",
    "annotations",
    "finalizers",
    "spec",
    "template",
    "containers",
    "name",
    "envoy",
    "ports",
    "port",
    "containerPort",
    "strategy",
    "rollingUpdate",
    "selector",
    "type",
    "externalIPs",
    "static_resources",
    "clusters",
    "xds_cluster",
    "dynamic_resources",
    "",
];

fn tree() -> impl Strategy<Value = Value> {
    let word = || prop::sample::select(WORDS);
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        (-1..3).prop_map(Value::from),
        word().prop_map(Value::from)
    ];
    leaf.prop_recursive(6, 40, 4, move |inner| {
        prop_oneof![1 => prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from), 3 => prop::collection::vec((word(), inner), 0..4).prop_map(Value::from_iter)]
    })
}

fn operation() -> impl Strategy<Value = Value> {
    let pointers = &[
        "",
        "/",
        "/admin",
        "/static_resources",
        "/static_resources/clusters",
        "/static_resources/clusters/1",
        "/static_resources/clusters/-",
        "x",
        "/admin/a",
    ][..];
    let queries = &[
        "$",
        "$..*",
        "..name",
        "[?@",
        "static_resources.clusters[*]",
        "$[9999999999999999999]",
    ][..];
    let ops = &["add", "remove", "replace", "move", "copy", "test"][..];
    (
        prop::sample::select(ops),
        prop::sample::select(pointers),
        prop::sample::select(pointers),
        prop::option::of(prop::sample::select(queries)),
        tree(),
    )
        .prop_map(|(op, path, from, query, value)| json!({ "op": op, "path": path, "from": from, "jsonPath": query, "value": value }))
}

fn assert_settles(parameters: Value) {
    let model = Model::new(parameters);
    if model.refusal().is_empty() {
        assert!(
            model
                .render()
                .iter()
                .all(|desired| ProxyId::of(&desired.object) == Some(proxy_id()))
        );
    } else {
        assert!(model.refusal().contains(": spec."), "{}", model.refusal());
    }
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn a_strategic_merge_gives_an_object_or_an_error(mut target in tree(), patch in tree()) {
        prop_assert!(merge::strategic(&mut target, &patch).is_err() || target.is_object());
    }

    #[test]
    fn any_patch_renders_our_proxy_or_names_a_field(inner in tree(), depth in 0..4_usize, r#type in prop::sample::select(&["StrategicMerge", "JSONMerge"][..])) {
        let value = ["spec", "template", "spec"][..depth].iter().rev().fold(inner, |inner, field| json!({ *field: inner }));
        let patch = json!({ "patch": { "type": r#type, "value": value } });
        assert_settles(deployment(patch.clone()));
        assert_settles(service(patch));
    }

    #[test]
    fn any_bootstrap_change_renders_or_names_a_field(value in tree(), operations in prop::collection::vec(operation(), 1..4)) {
        for r#type in ["Merge", "Replace"] {
            assert_settles(json!({ "bootstrap": { "type": r#type, "value": value.to_string() } }));
        }
        assert_settles(json!({ "bootstrap": { "type": "JSONPatch", "jsonPatches": operations } }));
    }

    #[test]
    fn a_damaged_manifest_is_read_or_refused_with_its_file_and_line(
        edits in prop::collection::vec((any::<prop::sample::Index>(), 0..12_usize, prop_oneof![
            prop::collection::vec(any::<u8>(), 0..3),
            prop::sample::select(&["\n---\n", "...", "&a ", "*a", "<<: ", "[", "{", "}", "\"", "'", "\t", "\r", "!!binary ", "|\n", "? ", "%", "\u{feff}", "- ", ": ", "items: ", ".inf"][..]).prop_map(Vec::from),
        ]), 1..6),
    ) {
        let mut bytes = include_bytes!("../../examples/quickstart.yaml").to_vec();
        for (index, cut, inserted) in edits {
            let start = index.index(bytes.len());
            bytes.splice(start..(start + cut).min(bytes.len()), inserted);
        }
        if let Err(error) = Manifests::default().add("file", &bytes, "ns") {
            prop_assert!(error.to_string().strip_prefix("file:").is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit())), "{error}");
        }
    }

    #[test]
    fn text_written_as_yaml_stays_text(text in prop_oneof!["\\PC{0,12}", "[ \n\t#:{}&*!|>'\"%@`a0-9._eExo+~-]{0,8}", "(y|N|on|off|null|0644|1e3|1_000|0x1f|12:30|<<|=)"]) {
        let value = json!({ "value": text, &text: [text] });
        prop_assert_eq!(yaml::parse(&yaml::print(&value)).map_err(|error| error.message), Ok(value));
    }
}
