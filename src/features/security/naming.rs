//! The filter that tells a SecurityPolicy's [switches](crate::features::switch) which policy a
//! request is under.

use crate::features::{feature::Feature, switch};

pub const FEATURE: Feature = Feature {
    row_filters: &[|| switch::naming_filter(switch::SECURITY, true)],
    is_doubled: true,
    ..Feature::NONE
};
