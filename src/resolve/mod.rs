//! Objects to model: ownership, parameters, attachment and references.
//!
//! Work is split into units: a class, a Gateway, a proxy's frame, a route, a cluster's endpoints.
//! Each is a pure function of what it reads through a [`reader::Reader`], which notes those reads.
//! A change reruns exactly the units that read the changed thing.

mod attach;
mod backends;
mod checks;
mod dependencies;
mod engine;
mod frame;
mod listeners;
mod ownership;
mod parameters;
mod policies;
mod reader;
mod rules;
mod store;
mod tls;

pub use attach::ResolvedRoute;
pub use engine::{Engine, Outcome};
pub use ownership::{Accepted, Member, Ownership};
pub use reader::Verdict;
pub use store::Fetched;
