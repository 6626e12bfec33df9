//! The place of the filter that [checks a rerouted request](crate::features::rerouting): behind all
//! that can change a route.

use crate::features::{feature::Feature, rerouting};

pub const FEATURE: Feature = Feature {
    row_filters: &[rerouting::guard],
    ..Feature::NONE
};
