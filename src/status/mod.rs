//! What each object's status should be, given what it is now. Other writers' parts stay, and an
//! unchanged condition keeps its time, so the result equals the input unless something changed.

mod conditions;
mod entries;
mod features;
mod gateway;

pub use conditions::Stamp;
pub use entries::Entries;
pub(crate) use gateway::only_conditions;
pub use gateway::{Situation, class, gateway, listener_set, withdrawn};
