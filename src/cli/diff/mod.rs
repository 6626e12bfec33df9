//! What applying some files would do to each generated object.

mod compare;
mod live;
mod offline;
mod report;

pub use self::{
    live::against_cluster,
    offline::against_files,
    report::{Effect, ObjectDiff, ProxyDiff},
};
