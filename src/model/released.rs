//! Paths that a release exported, of items that have since moved or been renamed.

pub use super::{backend::WeightedService as Member, routing::RuleAction as Action};
pub use crate::flags::{Installation, Naming, Placement, Recreate, SelectorMode};

pub mod json {
    pub use crate::json::{
        annotation, digest, get, items, items_mut, map_at, remove, set, text, uid, without_nulls,
    };
}

pub mod merge {
    pub use crate::merge::{merge_key, strategic};
}

pub mod re2 {
    pub use crate::re2::check;
}

pub mod yaml {
    pub use crate::yaml::{Error, MAX_DEPTH, depth, is_modest, parse, print};
}
