//! What all policy kinds share: which targets they attach to, how two merge, and what their status
//! says.

mod attach;
mod compiled;
mod index;
mod merge;
mod object;
pub mod status;

pub use attach::{Attached, Rank, Reach, Target, attached};
pub use compiled::{Compiled, Reduction, Restriction};
pub use index::{Index, Lookup};
pub use merge::{Merged, asks_to_merge};
pub use object::{Body, Policy, PolicyKey, WAS_IN_FORCE, has_large_targets};
