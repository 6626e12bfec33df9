//! Everything that a proxy's objects depend on.

use std::collections::BTreeMap;

use crate::{
    flags::Installation,
    model::{Blueprint, Settings},
};

pub struct Inputs<'a> {
    pub installation: &'a Installation,
    pub blueprint: &'a Blueprint,
    pub settings: &'a Settings,
    /// What proxies trust the xDS server by.
    pub ca_bundle: &'a str,
    /// The bootstraps, by key, that pods of an earlier template still start from.
    pub older_bootstraps: &'a BTreeMap<String, String>,
}
