//! Writes `docs/support.md`. Envoy Gateway's CRDs give the kinds and fields; ours, which are
//! generated from the list of features, give the support.

use std::{fmt::Write, fs, path::Path};

use gatewright_e2e::*;

use crate::their_crds::{PLURALS, our_definition, parts, spec_schema, their_definition};

const INTRODUCTION: &str = "\
# What is supported of Envoy Gateway

Every kind of Envoy Gateway v1.9.0, and every field of its `spec`. A field that is not supported is kept, and named in the
object's status. What a SecurityPolicy or EnvoyExtensionPolicy with such a field targets [is closed](policies.md#failing-closed).
[Migrating](migrating.md#what-differs-afterwards) lists where a supported field behaves differently.

`e2e/tests/cluster/support.rs` generates this page, and fails if it is out of date.

| Kind | Field | Supported |
|---|---|---|
";

/// How the description of a field starts that we take but do not implement.
const INERT: [&str; 2] = ["Not acted on", "Refused"];

fn is_supported(ours: &Value) -> bool {
    let description = text(ours, &["description"]);
    !ours.is_null() && !INERT.iter().any(|start| description.starts_with(start))
}

/// The paths inside a supported field that are not supported.
fn exceptions(theirs: &Value, ours: &Value, at: &str) -> Vec<String> {
    // A part that is passed on whole has no fields in our schema.
    let is_opaque =
        ours["x-kubernetes-preserve-unknown-fields"] == true && ours["properties"].is_null();
    let mut found = Vec::new();
    for (name, theirs, ours) in parts(theirs, ours).into_iter().filter(|_| !is_opaque) {
        let path = match (at, name) {
            (_, "*") => at.to_owned(),
            ("", _) => name.to_owned(),
            _ => format!("{at}.{name}"),
        };
        if is_supported(ours) {
            found.extend(exceptions(theirs, ours, &path));
        } else {
            found.push(format!("`{path}`"));
        }
    }
    found
}

fn support(theirs: &Value, ours: &Value) -> String {
    if !is_supported(ours) {
        return "No".into();
    }
    match exceptions(theirs, ours, "").join(", ") {
        none if none.is_empty() => "Yes".into(),
        some => format!("All but {some}"),
    }
}

fn page() -> String {
    let mut page = INTRODUCTION.to_owned();
    for plural in PLURALS {
        let theirs = their_definition(plural);
        let ours = our_definition(plural);
        let mut kind = text(&theirs, &["spec", "names", "kind"]);
        for (field, theirs, ours) in parts(spec_schema(&theirs), spec_schema(&ours)) {
            writeln!(page, "| {kind} | `{field}` | {} |", support(theirs, ours)).unwrap();
            kind = "";
        }
    }
    page
}

#[test]
fn the_table_of_supported_fields_is_current() {
    let kinds = fs::read_dir(setting("E2E_THEIR_CRDS")).unwrap().count();
    assert_eq!(kinds, PLURALS.len());
    let committed = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/support.md");
    let fresh = Path::new(env!("CARGO_TARGET_TMPDIR")).join("support.md");
    let page = page();
    fs::write(&fresh, &page).unwrap();
    assert!(
        fs::read_to_string(committed).is_ok_and(|committed| committed == page),
        "the page is out of date: cp {} docs",
        fresh.display()
    );
}
