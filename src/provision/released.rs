//! Paths that a release exported, of items that have since been renamed.

pub type Action = super::report::ProxyEvent;
