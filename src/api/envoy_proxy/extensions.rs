//! What an EnvoyProxy says about the code that policies may run in it.

use crate::api::{choice, section};

choice!(LuaValidation: Strict | InsecureSyntax | Disabled);

section! {
    /// Not acted on.
    Lua { validation_type: LuaValidation, strict_validation: LuaLimits, }
}

section! { LuaLimits { allowed_paths: Vec<String>, allowed_env_vars: Vec<String>, } }
section! { DynamicModule { name: String, do_not_close: bool, load_globally: bool, source: ModuleSource, } }
section! { ModuleSource { r#type: String, local: LocalFile, remote: RemoteFile, } }
section! { LocalFile { path: String, } }
section! { RemoteFile { url: String, sha256: String, } }
