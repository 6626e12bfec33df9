//! Code that the controller downloads, and that proxies then fetch from it.

use std::{fmt, sync::Arc};

use super::ca::CaBundle;
use crate::json::digest;

/// Envoy drops a longer answer to a request of its own.
pub const MAX_MODULE: usize = 32 << 20;

/// On the xDS port. The module's SHA-256 follows.
pub const MODULE_PATH: &str = "/modules/";

/// Starts the name of a cluster that only makes Envoy fetch a module. The module's SHA-256 follows.
pub const MODULE_HOLDER: &str = "module:";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ModuleFormat {
    Wasm,
    SharedLibrary,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Origin {
    Url(String),
    Image(Image),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Image {
    /// A host, and perhaps a port.
    pub registry: String,
    pub repository: String,
    /// A tag, or `sha256:` and a digest.
    pub reference: String,
}

/// Which code is meant.
#[derive(Clone, Debug, PartialEq)]
pub struct ModuleName {
    /// Of the policy. No namespace gets a module that was downloaded for another.
    pub namespace: Arc<str>,
    pub format: ModuleFormat,
    pub origin: Origin,
    /// Of a URL's content, or of an image's manifest.
    pub sha256: Option<String>,
}

/// What it takes to get at the code.
#[derive(Clone, Default, PartialEq)]
pub struct Access {
    /// `None` trusts the controller's own roots.
    pub ca: Option<Arc<CaBundle>>,
    /// For a registry: `USER:PASSWORD` in base64.
    pub login: Option<String>,
}

/// Leaves the login out.
impl fmt::Debug for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Access").finish_non_exhaustive()
    }
}

/// One policy's wish for a module.
#[derive(Clone, Debug, PartialEq)]
pub struct ModuleSource {
    pub name: ModuleName,
    pub access: Access,
    /// Its name and UID.
    pub policy: String,
    /// If the module is to be downloaded again with each edit: what differs after one.
    pub edition: Option<String>,
}

impl ModuleSource {
    /// Differs whenever they do. It never leaves the process.
    pub fn id(&self) -> String {
        let Access { ca, login } = &self.access;
        let ca = ca.as_ref().map(|ca| &ca.name);
        digest(format!("{self:?} {ca:?} {login:?}"), 32)
    }
}

/// A module that this replica can serve.
#[derive(Clone, Debug, PartialEq)]
pub struct Module {
    pub sha256: String,
    /// Goes up a few times a day. Envoy forgets code that no new configuration has named for a day.
    pub renewal: u64,
    /// Why this is an earlier download, if it is.
    pub failure: Option<String>,
}
