//! An EnvoyExtensionPolicy's `lua`. The controller only quotes a script: `lua/runner.lua` loads and
//! restricts it, inside Envoy.

#[cfg(test)]
#[path = "lua/tests.rs"]
mod tests;

use std::fmt::Write;

use envoy_types::pb::{envoy::extensions::filters::http::lua::v3 as pb, google::protobuf::Any};
use serde_json::{Value, json};

use crate::{
    api::{Kind, Reference, choice, envoy_proxy::extensions::LuaValidation, schema, section},
    envoy::{any, inline},
    features::{
        context::Context,
        extensions::{Entry, List},
        feature::{Feature, OnFailure, PolicyFields, PolicyPart},
        output::Output,
    },
    field_error::{FieldError, require},
    model::ExtensionRules,
};

pub const FEATURE: Feature = Feature {
    policy: Some(PolicyPart::of::<Fields>()),
    row_filters: &[
        || LIST.row_filter(0),
        || LIST.row_filter(1),
        || LIST.row_filter(2),
        || LIST.row_filter(3),
    ],
    ..Feature::NONE
};

const LIST: List = List {
    field: "lua",
    filters: [
        "envoy.filters.http.lua",
        "envoy.filters.http.lua/2",
        "envoy.filters.http.lua/3",
        "envoy.filters.http.lua/4",
    ],
};

const RUNNER: &str = include_str!("lua/runner.lua");
const KEY: &str = "lua";

/// Where a container has its settings and credentials.
const SYSTEM_PATHS: [&str; 6] = [
    "/certs",
    "/etc",
    "/proc",
    "/run/secrets",
    "/sys",
    "/var/run/secrets",
];

section! {
    Fields {
        /// Scripts that run in the proxy, in this order. At most 4. The installer has to turn Lua on.
        lua: Option<Vec<Script>>,
    }
}

section! {
    /// It defines envoy_on_request, envoy_on_response or both.
    Script {
        /// Which of the next two fields has the script. Default: Inline.
        r#type: SourceType,
        /// The script.
        inline: Option<String>,
        value_ref: Option<ConfigMapRef>,
        /// An object, which the script gets from filterContext().
        #[schemars(schema_with = "schema::any")]
        filter_context: Value,
    }
}

choice!(SourceType: Inline | ValueRef);

section! {
    /// A ConfigMap in this namespace, with the script under the key lua or as its only value.
    ConfigMapRef {
        /// The core group.
        group: String,
        /// ConfigMap.
        kind: String,
        /// Its name.
        name: String,
    }
}

impl PolicyFields for Fields {
    const KIND: Kind = Kind::EnvoyExtensionPolicy;
    const NAMES: &[&str] = &[LIST.field];
    const ON_FAILURE: OnFailure = OnFailure::Deny;

    fn compile(self, context: &mut Context, output: &mut Output) -> Result<(), FieldError> {
        LIST.compile(self.lua, context, output)
    }

    #[cfg(test)]
    fn example() -> Value {
        let context = json!({ "a": [1, -2.5e30, true], "b\n": { "end": "é]]\"\\" } });
        json!({ "lua": [{ "inline": "function envoy_on_request() end", "filterContext": context }] })
    }
}

impl Entry for Script {
    fn filter(
        &self,
        index: usize,
        context: &mut Context,
        _: &mut Output,
    ) -> Result<Any, FieldError> {
        let sources = context.sources();
        let sources = sources.map_err(|message| FieldError::new("", message))?;
        require(
            sources.allows_lua(),
            "",
            "Lua is off; the installer can turn it on with features.lua",
        )?;
        let is_lenient = sources.compatibility().is_lenient_with_scripts();
        let limits = limits(sources.extension_rules(), is_lenient);
        let is_object = self.filter_context.is_null() || self.filter_context.is_object();
        require(is_object, "filterContext", "must be an object")?;
        let script = json!({
            "name": LIST.path(index),
            "source": self.source(context)?,
            "context": self.filter_context,
            "limits": limits,
            "passes_errors": is_lenient,
        });
        let mut code = String::from("local script = ");
        write_literal(&mut code, &script);
        Ok(any(&pb::Lua {
            default_source_code: Some(inline(&format!("{code}\n{RUNNER}"))),
            ..Default::default()
        }))
    }
}

impl Script {
    fn source(&self, context: &mut Context) -> Result<String, FieldError> {
        match (self.r#type, &self.inline, &self.value_ref) {
            (SourceType::Inline, Some(text), None) => Ok(text.clone()),
            (SourceType::ValueRef, None, Some(ConfigMapRef { group, kind, name })) => {
                // Envoy Gateway's examples have the version in place of the group.
                let is_config_map = matches!(&**group, "" | "v1") && kind == "ConfigMap";
                require(is_config_map, "valueRef", "must be to a ConfigMap")?;
                let reference = Reference {
                    name: name.as_str().into(),
                    ..Reference::default()
                };
                let text = context.entry(&[LIST.field], Kind::ConfigMap, &reference, KEY);
                text.map_err(|message| FieldError::new("valueRef", message))
            }
            _ => Err(FieldError::new(
                "",
                "needs the one of inline and valueRef that its type names",
            )),
        }
    }
}

/// As the runner takes them. Null restricts nothing.
fn limits(rules: Option<&ExtensionRules>, is_lenient: bool) -> Value {
    if rules.is_some_and(|rules| rules.lua_validation != LuaValidation::Strict) {
        return Value::Null;
    }
    match rules.and_then(|rules| rules.lua_limits.as_ref()) {
        Some(limits) => {
            // A blank entry must not allow everything.
            let paths = limits.allowed_paths.iter();
            let paths = paths.map(|path| path.trim_end_matches('/'));
            let paths: Vec<_> = paths.filter(|path| path.starts_with('/')).collect();
            json!({ "paths": paths, "hidden": [], "variables": limits.allowed_env_vars })
        }
        None if is_lenient => json!({ "paths": [""], "hidden": SYSTEM_PATHS }),
        None => json!({ "paths": [], "hidden": [], "variables": [] }),
    }
}

/// Writes a Lua expression in which no text can be taken for code.
fn write_literal(code: &mut String, value: &Value) {
    match value {
        Value::Null => code.push_str("nil"),
        Value::Bool(_) | Value::Number(_) => code.push_str(&value.to_string()),
        Value::String(text) => write_text(code, text),
        Value::Array(items) => {
            code.push('{');
            for item in items {
                write_literal(code, item);
                code.push(',');
            }
            code.push('}');
        }
        Value::Object(fields) => {
            code.push('{');
            for (name, field) in fields {
                code.push('[');
                write_text(code, name);
                code.push_str("]=");
                write_literal(code, field);
                code.push(',');
            }
            code.push('}');
        }
    }
}

fn write_text(code: &mut String, text: &str) {
    code.push('"');
    for character in text.chars() {
        if character.is_ascii_control() || matches!(character, '"' | '\\') {
            let _ = write!(code, "\\{:03}", u32::from(character));
        } else {
            code.push(character);
        }
    }
    code.push('"');
}
