//! Makes the cluster's objects match a rendering: plan each one (pure), then carry the plan out.
//!
//! All state is in the cluster, so healing, recreating and resuming after a crash are one path.

mod address;
mod allocations;
mod children;
mod drift;
mod fields;
mod immutable;
mod inventory;
mod object;
mod pass;
mod plan;
mod quota;
mod record;
mod removal;
pub mod takeover;
mod trial;

pub use inventory::{Detail, Health, Inventory, Observed};
pub use pass::{Action, Cause, Job, Memo, Pass, Report};
pub(crate) use plan::describe_clash;
pub use plan::{Context, Plan, Step, plan};
pub use record::{Entry, Record, RecordError};
pub use removal::Retirement;
pub(crate) use trial::Acceptance;
