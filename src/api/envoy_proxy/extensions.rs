//! What an EnvoyProxy says about the code that policies may run in it.

use crate::api::{choice, section};

choice!(LuaValidation: Strict | InsecureSyntax | Disabled);

section! {
    /// What an EnvoyExtensionPolicy's scripts may do.
    Lua {
        /// Strict, the default, restricts scripts as they run. The others leave them all of Lua.
        validation_type: LuaValidation,
        strict_validation: LuaLimits,
    }
}

section! {
    /// What a restricted script may use.
    LuaLimits {
        /// Files and folders, by their absolute paths.
        allowed_paths: Vec<String>,
        /// Environment variables, by their names.
        allowed_env_vars: Vec<String>,
    }
}

section! {
    /// A shared library with HTTP filters.
    DynamicModule {
        /// What policies call it.
        name: String,
        /// Keep it loaded when no policy uses it any more.
        do_not_close: bool,
        /// Let other libraries use its symbols.
        load_globally: bool,
        source: ModuleSource,
    }
}

section! {
    /// Where it is.
    ModuleSource {
        /// Local, the default, or Remote.
        r#type: String,
        local: LocalFile,
        remote: RemoteFile,
    }
}

section! {
    /// A file in the proxy's container.
    LocalFile {
        /// Its absolute path.
        path: String,
    }
}

section! {
    /// A file that the controller downloads.
    RemoteFile {
        /// An http or https URL.
        url: String,
        /// The file's digest, in hex.
        sha256: String,
    }
}
