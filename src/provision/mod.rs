//! Makes the cluster's objects match a rendering: plan each one (pure), then carry the plan out.
//!
//! All state is in the cluster, so healing, recreating and resuming after a crash are one path.
//! Start at `converge`, which lists the steps of a pass, and at `plan`, which decides for one
//! object.

// What is known: the watched objects, the stored record, and what a pass remembers and reports.
mod detail;
mod health;
mod inventory;
mod memo;
mod observed;
mod record;
mod report;

// Decisions. These do no I/O.
mod address;
mod allocations;
mod borrowed;
mod carried;
mod children;
mod drift;
mod fields;
mod immutable;
mod plan;
mod pruning;
mod quota;
mod recording;
mod size;
mod templates;
mod trial;

// `Pass` and its steps, which talk to the API server.
mod adoption;
mod converge;
mod create;
mod dry_run;
mod external_ips;
mod load_balancer;
mod object;
mod pass;
mod removal;
mod settings;
pub mod takeover;

mod released;

pub use detail::Detail;
pub(crate) use external_ips::{Claim, Standing};
pub use health::Health;
pub use inventory::Inventory;
pub use memo::Memo;
pub use observed::Observed;
pub use pass::{Job, Pass};
pub(crate) use plan::describe_clash;
pub use plan::{Context, Plan, Step, plan};
pub use record::{Entry, Record, RecordError};
pub use released::*;
pub use removal::Retirement;
pub use report::{Cause, ProxyEvent, Report};
pub(crate) use trial::Acceptance;
