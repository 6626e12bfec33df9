//! Regular expressions in a `jsonPath`. These functions take the place of the library's, which
//! compile theirs again for each value.

#![allow(
    clippy::needless_pass_by_value,
    reason = "the library's attribute fixes the signatures"
)]

use std::{borrow::Cow, cell::RefCell, collections::HashMap};

use regex::{Captures, Regex, RegexBuilder};
use serde_json::Value;
use serde_json_path::functions::{LogicalType, ValueType};

/// Of a compiled expression, in bytes.
const MAX_SIZE: usize = 8 << 20;

/// More than one query can spell out. Any further one comes from the document, and matches nothing.
const MAX_PATTERNS: usize = 16;

thread_local! {
    /// Those of the query that is running. An invalid one matches nothing.
    static COMPILED: RefCell<HashMap<String, Option<Regex>>> = RefCell::default();
}

/// For when a query has run.
pub fn forget() {
    COMPILED.take();
}

fn is_found(text: &ValueType, pattern: &ValueType, (start, end): (&str, &str)) -> LogicalType {
    let (Some(Value::String(text)), Some(Value::String(pattern))) =
        (text.as_value(), pattern.as_value())
    else {
        return LogicalType::False;
    };
    let pattern = format!("{start}(?:{pattern}){end}");
    COMPILED.with_borrow_mut(|all| {
        if all.len() < MAX_PATTERNS && !all.contains_key(&pattern) {
            let compiled = RegexBuilder::new(&pattern).size_limit(MAX_SIZE).build();
            all.insert(pattern.clone(), compiled.ok());
        }
        let regex = all.get(&pattern).and_then(Option::as_ref);
        regex.is_some_and(|regex| regex.is_match(text)).into()
    })
}

#[serde_json_path::function(name = "match")]
fn is_whole_match(text: ValueType, pattern: ValueType) -> LogicalType {
    is_found(&text, &pattern, ("^", "$"))
}

#[serde_json_path::function]
fn search(text: ValueType, pattern: ValueType) -> LogicalType {
    is_found(&text, &pattern, ("", ""))
}

/// Envoy Gateway also takes `@.name =~ "pattern"` and `@.name =~ /pattern/`, which RFC 9535 lacks.
pub fn in_standard_form(query: &str) -> Cow<'_, str> {
    const OPERATOR: &str = r#"(@[\w.]*)\s*=~\s*(?:("[^"]*"|'[^']*')|/((?:\\.|[^/])*)/)"#;
    if !query.contains("=~") {
        return query.into();
    }
    let operator = Regex::new(OPERATOR).expect("it is valid");
    operator.replace_all(query, |parts: &Captures| {
        let pattern = match parts.get(3) {
            Some(bare) => Value::from(bare.as_str()).to_string(),
            None => parts[2].to_owned(),
        };
        format!("search({}, {pattern})", &parts[1])
    })
}
