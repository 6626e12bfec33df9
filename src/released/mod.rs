//! Items that a release exported and that the controller has outgrown. Their old paths lead here.

pub mod crd;
pub mod policy;
