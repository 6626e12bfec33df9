//! The parts of a JSON map or list, as text.
//!
//! serde_json's `raw_value` feature does this too. But it makes every `Value` in the program take
//! the string under one special key for more JSON, and tenants choose keys.

use serde::de::{DeserializeOwned, Error, IgnoredAny};
use serde_json::{Deserializer, Result};

/// Calls `visit` with the name and text of each field of a map. A list's items have no name, and
/// null has no members.
pub fn for_each_member<'a>(
    text: &'a str,
    mut visit: impl FnMut(&str, &'a str) -> Result<()>,
) -> Result<()> {
    let mut rest = Rest(text);
    if rest.skip("null") {
        return Ok(());
    }
    let is_map = rest.skip("{");
    if !is_map {
        rest.require("[")?;
    }
    let end = if is_map { "}" } else { "]" };
    if rest.skip(end) {
        return Ok(());
    }
    loop {
        let mut name = String::new();
        if is_map {
            (name, _) = rest.value()?;
            rest.require(":")?;
        }
        let (IgnoredAny, member) = rest.value()?;
        visit(&name, member)?;
        if !rest.skip(",") {
            return rest.require(end);
        }
    }
}

/// The text that has not been read yet.
struct Rest<'a>(&'a str);

impl<'a> Rest<'a> {
    fn skip(&mut self, token: &str) -> bool {
        let after = self.0.trim_ascii_start().strip_prefix(token);
        self.0 = after.unwrap_or(self.0);
        after.is_some()
    }

    fn require(&mut self, token: &str) -> Result<()> {
        if self.skip(token) {
            return Ok(());
        }
        Err(Error::custom(format_args!("expected `{token}`")))
    }

    /// The next value, and its text.
    fn value<T: DeserializeOwned>(&mut self) -> Result<(T, &'a str)> {
        let start = self.0.trim_ascii_start();
        let mut values = Deserializer::from_str(start).into_iter();
        let Some(value) = values.next().transpose()? else {
            return Err(Error::custom("expected a value"));
        };
        let (text, rest) = start.split_at(values.byte_offset());
        self.0 = rest;
        Ok((value, text))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn members(text: &str) -> Result<Vec<String>> {
        let mut found = Vec::new();
        for_each_member(text, |name, text| {
            found.push(format!("{name}={text}"));
            Ok(())
        })?;
        Ok(found)
    }

    #[test]
    fn members_keep_their_text() {
        let map = r#" { "a\"" : [1, {"b":"}"}] ,"é":-1.5e3,"c":null}"#;
        let expected = [r#"a"=[1, {"b":"}"}]"#, "é=-1.5e3", "c=null"];
        assert_eq!(members(map).unwrap(), expected);
        assert_eq!(members(r#"["],",1]"#).unwrap(), [r#"="],""#, "=1"]);
        for empty in ["{}", "[ ]", "null"] {
            assert!(members(empty).unwrap().is_empty());
        }
    }

    #[test]
    fn anything_but_a_whole_map_or_list_is_an_error() {
        for text in ["", "1", "[1", "[1,]", "[1 2]", "[1}", "{1:2}", r#"{"a"}"#] {
            assert!(members(text).is_err(), "{text}");
        }
    }

    /// Any dependency could turn `raw_value` or `arbitrary_precision` on for all.
    #[test]
    fn no_key_changes_what_stored_text_means() {
        for key in ["RawValue", "Number"] {
            let value = json!({ format!("$serde_json::private::{key}"): "1" });
            let parsed: Value = serde_json::from_str(&value.to_string()).unwrap();
            assert_eq!(parsed, value);
        }
    }
}
