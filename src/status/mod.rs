//! What each object's status should be, given what it is now. Other writers' parts stay, and an
//! unchanged condition keeps its time, so the result equals the input unless something changed.

mod features;
mod gateway;
mod merge;

pub use gateway::{Situation, class, gateway, listener_set, withdrawn};
pub use merge::{Entries, Stamp};
